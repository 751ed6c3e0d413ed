//! Finds the cells of an XLSX sheet in which only some words are struck out. Calamine gives those as plain text.

use std::collections::BTreeMap;

use lazaret_reading::{Strikes, Unread};

use super::grid::{Place, place_named};
use crate::package::Package;
use crate::xml::{Event, Then};

const ELEMENT: &str = "strike";

/// The shared strings that have struck-out words, marked, by their index.
pub(super) struct StruckStrings(BTreeMap<usize, String>);

/// Collects one string from its runs.
#[derive(Default)]
struct RichText {
    text: String,
    strikes: Strikes,
    is_in_text: bool,
    is_struck: bool,
    has_struck_words: bool,
}

impl StruckStrings {
    pub(super) fn of(package: &mut Package<'_>, workbook: &str) -> Result<Self, Unread> {
        let (mut found, mut index, mut string) = (BTreeMap::new(), 0, RichText::default());
        let link = package.links(workbook)?.into_iter().find(|link| link.kind == "sharedStrings");
        if let Some(link) = link.filter(|link| package.mentions(&link.target, ELEMENT)) {
            package.xml(&link.target, |event| {
                if let Event::Close("si") = event {
                    found.extend(string.take_if_struck().map(|text| (index, text)));
                    index += 1;
                }
                Ok(string.add(event))
            })?;
        }
        Ok(Self(found))
    }

    /// The marked text of each such cell. Few sheets have one, and only those are parsed again.
    pub(super) fn cells(
        &self,
        package: &mut Package<'_>,
        sheet: &str,
    ) -> Result<BTreeMap<Place, String>, Unread> {
        let mut found = BTreeMap::new();
        if self.0.is_empty() && !package.mentions(sheet, ELEMENT) {
            return Ok(found);
        }
        let (mut place, mut is_shared, mut string) = (None, false, RichText::default());
        package.xml(sheet, |event| {
            match &event {
                Event::Open("c", attributes) => {
                    place = attributes.get("r").and_then(|name| place_named(&name));
                    is_shared = attributes.is("t", &["s"]);
                }
                Event::Text(index) if is_shared => {
                    let text = index.trim().parse().ok().and_then(|index| self.0.get(&index));
                    found.extend(place.zip(text.cloned()));
                }
                Event::Close("c") => found.extend(place.take().zip(string.take_if_struck())),
                _ => {}
            }
            Ok(string.add(event))
        })?;
        Ok(found)
    }
}

impl RichText {
    fn add(&mut self, event: Event<'_>) -> Then {
        match event {
            // A guide to pronunciation is not part of the text.
            Event::Open("rPh", _) => return Then::Skip,
            Event::Open(ELEMENT, attributes) => {
                self.is_struck = !attributes.is("val", &["0", "false"])
            }
            Event::Close("r") => self.is_struck = false,
            Event::Open("t", _) => self.is_in_text = true,
            Event::Close("t") => self.is_in_text = false,
            Event::Text(piece) if self.is_in_text && self.is_struck => {
                self.has_struck_words = true;
                self.strikes.push(&mut self.text, piece);
            }
            Event::Text(piece) if self.is_in_text => self.text.push_str(piece),
            _ => {}
        }
        Then::Enter
    }

    fn take_if_struck(&mut self) -> Option<String> {
        let Self { text, has_struck_words, .. } = std::mem::take(self);
        has_struck_words.then_some(text)
    }
}
