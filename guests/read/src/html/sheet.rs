//! A page's style sheets, and which of their declarations apply to an element.

use std::collections::BTreeMap;
use std::rc::Rc;

use cssparser::{Delimiter, Parser, Token};
use scraper::selector::Simple;
use scraper::{ElementRef, Html};
use selectors::matching::{
    self, MatchingContext, MatchingForInvalidation, MatchingMode, NeedsSelectorFlags, QuirksMode,
};
use selectors::parser::{Component, ParseRelative, Selector, SelectorList};

use super::css::{self, Declaration, Parsed, Value};

/// The page is read as a desktop mail client shows it.
const SCREEN_WIDTH: f32 = 900.0;
const MAX_NESTING: usize = 8;

/// Rules are filed under a class, id or tag that they need, so that an element meets few of them.
#[derive(Default)]
pub(super) struct Sheet {
    by_name: BTreeMap<String, Vec<Rule>>,
    count: usize,
    /// Without a doctype, classes and ids match in any case.
    has_quirks: bool,
}

struct Rule {
    selector: Selector<Simple>,
    order: usize,
    declarations: Rc<[Declaration]>,
}

impl Sheet {
    pub(super) fn of(page: &Html) -> Self {
        let mut sheet = Self {
            has_quirks: page.quirks_mode == html5ever::tree_builder::Quirks,
            ..Self::default()
        };
        let styles = page
            .root_element()
            .descendent_elements()
            .filter(|element| element.value().name() == "style");
        for style in styles.filter(|style| {
            style.attr("media").is_none_or(|query| is_for_screen(&mut Parser::new(query)))
        }) {
            sheet.add_rules(&mut Parser::new(&style.text().collect::<String>()), 0);
        }
        sheet
    }

    fn add_rules(&mut self, input: &mut Parser<'_>, depth: usize) {
        while !input.is_exhausted() {
            let start = input.state();
            let at_rule = match input.next() {
                Ok(Token::CDO | Token::CDC) => continue,
                Ok(Token::AtKeyword(name)) => Some(name.to_ascii_lowercase()),
                _ => None,
            };
            let Some(name) = at_rule else {
                input.reset(&start);
                self.add_style_rule(input);
                continue;
            };
            let condition =
                |prelude: &mut Parser<'_>| -> Parsed<bool> { Ok(is_for_screen(prelude)) };
            let holds = input
                .parse_until_before(Delimiter::CurlyBracketBlock | Delimiter::Semicolon, condition);
            let applies = (name == "media" && holds.is_ok_and(|holds| holds)) || name == "layer";
            if matches!(input.next(), Ok(Token::CurlyBracketBlock))
                && applies
                && depth < MAX_NESTING
            {
                _ = input.parse_nested_block(|block| -> Parsed<()> {
                    self.add_rules(block, depth + 1);
                    Ok(())
                });
            }
        }
    }

    fn add_style_rule(&mut self, input: &mut Parser<'_>) {
        let selectors =
            input.parse_until_before(Delimiter::CurlyBracketBlock, |prelude| -> Parsed<_> {
                // One by one, since a single pseudo-class that the matcher lacks would spoil a whole list.
                Ok(prelude.parse_comma_separated_ignoring_errors(|one| {
                    SelectorList::parse(&scraper::selector::Parser, one, ParseRelative::No)
                }))
            });
        if input.next().is_err() {
            return;
        }
        let block = input.parse_nested_block(|block| -> Parsed<_> { Ok(css::declarations(block)) });
        let declarations: Rc<[_]> = block.unwrap_or_default().into();
        let lists = selectors.unwrap_or_default();
        for selector in
            lists.iter().flat_map(SelectorList::slice).filter(|_| !declarations.is_empty())
        {
            let rule = Rule {
                selector: selector.clone(),
                order: self.count,
                declarations: declarations.clone(),
            };
            self.by_name.entry(needed_name(selector)).or_default().push(rule);
            self.count += 1;
        }
    }

    /// In the order of the cascade, so that a later one overrides an earlier one.
    pub(super) fn declarations_for(&self, element: ElementRef<'_>) -> Vec<Declaration> {
        let tag = element.value();
        let mut rules: Vec<&Rule> = Vec::new();
        if !self.by_name.is_empty() {
            let names = tag.classes().chain(tag.id()).chain([tag.name(), ""]);
            rules.extend(
                names
                    .filter_map(|name| self.by_name.get(&name.to_ascii_lowercase()))
                    .flatten()
                    .filter(|rule| matches(&rule.selector, element, self.has_quirks)),
            );
            rules.sort_by_key(|rule| (rule.selector.specificity(), rule.order));
        }
        let mut declarations: Vec<_> =
            rules.into_iter().flat_map(|rule| rule.declarations.iter().cloned()).collect();
        declarations.extend(
            tag.attr("style")
                .into_iter()
                .flat_map(|style| css::declarations(&mut Parser::new(style))),
        );
        declarations.sort_by_key(|declaration| declaration.is_important);
        declarations
    }
}

/// The last class, id or tag that a selector's subject must have, or nothing.
fn needed_name(selector: &Selector<Simple>) -> String {
    let names = selector.iter().filter_map(|component| match component {
        Component::Class(name) | Component::ID(name) => Some(name.0.to_string()),
        Component::LocalName(tag) => Some(tag.lower_name.0.to_string()),
        _ => None,
    });
    names.last().unwrap_or_default().to_ascii_lowercase()
}

fn matches(selector: &Selector<Simple>, element: ElementRef<'_>, has_quirks: bool) -> bool {
    let mut caches = Default::default();
    let (flags, invalidation) = (NeedsSelectorFlags::No, MatchingForInvalidation::No);
    let mut context = MatchingContext::new(
        MatchingMode::Normal,
        None,
        &mut caches,
        if has_quirks { QuirksMode::Quirks } else { QuirksMode::NoQuirks },
        flags,
        invalidation,
    );
    matching::matches_selector(selector, 0, None, &element, &mut context)
}

/// Whether any query of a media list holds on a desktop screen. One about anything else does not.
fn is_for_screen(list: &mut Parser<'_>) -> bool {
    let (mut any, mut holds, mut negated) = (false, true, false);
    while let Ok(token) = list.next().cloned() {
        match token {
            Token::Comma => (any, holds, negated) = (any || holds != negated, true, false),
            Token::Ident(word) if word.eq_ignore_ascii_case("not") => negated = true,
            Token::Ident(word) => {
                holds &= ["screen", "all", "only", "and"]
                    .iter()
                    .any(|known| word.eq_ignore_ascii_case(known))
            }
            Token::ParenthesisBlock => {
                holds &= list.parse_nested_block(width_holds).unwrap_or(false)
            }
            _ => holds = false,
        }
    }
    any || holds != negated
}

fn width_holds(feature: &mut Parser<'_>) -> Parsed<bool> {
    let name = feature.expect_ident()?.to_ascii_lowercase();
    feature.expect_colon()?;
    let width = match css::value(feature.next()?.clone(), feature) {
        Some(Value::Pixels(width)) => width,
        Some(Value::Relative(ems)) => ems * 16.0,
        _ => return Ok(false),
    };
    Ok(match name.as_str() {
        "min-width" | "min-device-width" => width <= SCREEN_WIDTH,
        "max-width" | "max-device-width" => width >= SCREEN_WIDTH,
        _ => false,
    })
}
