//! OpenDocument text, presentations and spreadsheets.

mod spreadsheet;
mod text;

use std::collections::BTreeMap;

use lazaret_reading::{Kind, Part, Request, RunStyle, SymbolFont, Unread};

use crate::package::Package;
use crate::xml::{Attributes, Event, Then};

const CONTENT: &str = "content.xml";
const STYLES: &str = "styles.xml";

#[derive(Default)]
struct Styles {
    by_name: BTreeMap<String, Style>,
    /// For each numbered level of a list style, its first number.
    numbered: BTreeMap<(String, u32), u32>,
}

#[derive(Default)]
struct Style {
    parent: Option<String>,
    hides: Option<bool>,
    is_raised: Option<bool>,
    is_struck: Option<bool>,
    font: Option<Option<SymbolFont>>,
}

pub(crate) fn read(package: &mut Package<'_>, request: &Request) -> Result<Part, Unread> {
    const MANIFEST: &str = "META-INF/manifest.xml";
    let mut is_encrypted = false;
    if package.has(MANIFEST) {
        package.elements(MANIFEST, |element, _| is_encrypted |= element == "encryption-data")?;
    }
    if is_encrypted {
        return Err(Unread::Encrypted);
    }
    let mut styles = Styles::default();
    if package.has(STYLES) {
        styles.add(package, STYLES)?;
    }
    match styles.add(package, CONTENT)?.as_str() {
        "text" => text::read(package, Kind::Odt, &styles),
        "presentation" => text::read(package, Kind::Odp, &styles),
        "spreadsheet" => spreadsheet::read(package, &styles, request),
        _ => Err(Unread::Unsupported),
    }
}

impl Styles {
    /// Reads the styles at the head of a part, and gives the name of the body that follows them.
    fn add(&mut self, package: &mut Package<'_>, part: &str) -> Result<String, Unread> {
        let (mut current, mut in_body, mut body) = (None::<String>, false, String::new());
        package.xml(part, |event| {
            match event {
                Event::Open(element, _) if in_body => {
                    body = element.to_owned();
                    return Ok(Then::Stop);
                }
                Event::Open("body", _) => in_body = true,
                Event::Open("style", attributes) => {
                    current = attributes.get("name").map(Into::into);
                    self.by_name.extend(current.clone().map(|name| {
                        (
                            name,
                            Style {
                                parent: attributes.get("parent-style-name").map(Into::into),
                                ..Style::default()
                            },
                        )
                    }));
                }
                Event::Open("list-style", attributes) => {
                    current = attributes.get("name").map(Into::into)
                }
                Event::Open("list-level-style-number", attributes) => {
                    let level = current.clone().zip(attributes.number("level"));
                    self.numbered.extend(
                        level.map(|level| (level, attributes.number("start-value").unwrap_or(1))),
                    );
                }
                Event::Close("style" | "list-style") => current = None,
                Event::Open(_, attributes)
                    if let Some(style) =
                        current.as_ref().and_then(|it| self.by_name.get_mut(it)) =>
                {
                    let says = |name, test: fn(&str) -> bool| {
                        attributes.get(name).map(|value| test(&value))
                    };
                    style.hides =
                        says("display", |it| matches!(it, "none" | "false")).or(style.hides);
                    style.is_raised =
                        says("text-position", |it| !it.starts_with('0')).or(style.is_raised);
                    style.is_struck =
                        says("text-line-through-style", |it| it != "none").or(style.is_struck);
                    style.font =
                        attributes.get("font-name").map(|it| SymbolFont::named(&it)).or(style.font);
                }
                _ => {}
            }
            Ok(Then::Enter)
        })?;
        Ok(body)
    }

    /// What the style that an element names says of something, itself or through its parents.
    fn stated<T>(&self, element: Attributes<'_>, pick: fn(&Style) -> Option<T>) -> Option<T> {
        let first = element.get("style-name").and_then(|name| self.by_name.get(&*name));
        std::iter::successors(first, |style| self.by_name.get(style.parent.as_ref()?))
            .take(16)
            .find_map(pick)
    }

    fn hide(&self, element: Attributes<'_>) -> bool {
        self.stated(element, |style| style.hides).unwrap_or(false)
    }

    /// The formatting of an element's text, within text that has the formatting `outer`.
    fn run_style(&self, element: Attributes<'_>, outer: RunStyle) -> RunStyle {
        RunStyle {
            is_raised: self.stated(element, |style| style.is_raised).unwrap_or(outer.is_raised),
            is_struck: self.stated(element, |style| style.is_struck).unwrap_or(outer.is_struck),
            font: self.stated(element, |style| style.font).unwrap_or(outer.font),
        }
    }
}
