//! What a Word document's styles say of hiding, striking out and numbering.

use std::collections::BTreeMap;

use lazaret_reading::{SymbolFont, Unread};

use super::colors::{Color, Ground};
use crate::package::Package;
use crate::xml::Attributes;

#[derive(Default)]
pub(super) struct Styles(BTreeMap<String, Style>);

/// Formatting, as a style or a paragraph or a run states it.
#[derive(Default, Clone)]
pub(super) struct Style {
    based_on: Option<String>,
    pub(super) is_hidden: Option<bool>,
    pub(super) is_raised: Option<bool>,
    pub(super) is_struck: Option<bool>,
    pub(super) is_struck_twice: Option<bool>,
    /// The inner `None` is an ordinary font, and an automatic colour.
    pub(super) font: Option<Option<SymbolFont>>,
    pub(super) color: Option<Option<Color>>,
    pub(super) ground: Option<Ground>,
    pub(super) list: Option<u32>,
    pub(super) level: Option<u32>,
}

impl Style {
    pub(super) fn on(ground: Ground) -> Self {
        Self { ground: Some(ground), ..Self::default() }
    }

    pub(super) fn take(&mut self, element: &str, attributes: Attributes<'_>) {
        let is_on = || Some(!attributes.is("val", &["0", "false", "off"]));
        match element {
            "basedOn" | "pStyle" | "rStyle" | "tblStyle" => {
                self.based_on = attributes.get("val").map(Into::into)
            }
            "vanish" => self.is_hidden = is_on(),
            "strike" => self.is_struck = is_on(),
            "dstrike" => self.is_struck_twice = is_on(),
            "rFonts" if let Some(name) = attributes.get("ascii") => {
                self.font = Some(SymbolFont::named(&name))
            }
            "color" => self.color = Some(attributes.get("val").and_then(|it| Color::parse(&it))),
            // An outline or a shadow shows a letter of any colour, and a table's style shades some of its rows.
            "outline" | "shadow" | "tblStylePr" if is_on() == Some(true) => {
                self.ground = Some(Ground::Unknown)
            }
            "highlight" if !attributes.is("val", &["none", "white"]) => {
                self.ground = Some(Ground::Unknown)
            }
            "shd" if self.ground != Some(Ground::Unknown) => {
                self.ground = Ground::of_shading(attributes)
            }
            // Sizes are in half points, and one point cannot be read.
            "sz" if attributes.number("val").is_some_and(|size| size <= 2) => {
                self.is_hidden = Some(true)
            }
            "vertAlign" => self.is_raised = Some(!attributes.is("val", &["baseline"])),
            "numId" => self.list = attributes.number("val"),
            "ilvl" => self.level = attributes.number("val"),
            _ => {}
        }
    }
}

impl Styles {
    pub(super) fn read(package: &mut Package<'_>, part: &str) -> Result<Self, Unread> {
        let mut styles = Vec::<(String, Style)>::new();
        package.elements(part, |element, attributes| match (element, styles.last_mut()) {
            ("style", _) => styles
                .push((attributes.get("styleId").unwrap_or_default().into(), Style::default())),
            (_, Some((_, style))) => style.take(element, attributes),
            (_, None) => {}
        })?;
        Ok(Self(styles.into_iter().collect()))
    }

    /// The nearest statement of something, from `style` up through those that it is based on.
    pub(super) fn inherited<T>(
        &self,
        style: &Style,
        stated: impl Fn(&Style) -> Option<T>,
    ) -> Option<T> {
        let line = std::iter::successors(Some(style), |style| self.0.get(style.based_on.as_ref()?));
        line.take(16).find_map(stated)
    }
}
