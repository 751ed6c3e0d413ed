//! OpenDocument text, presentations and spreadsheets.

mod spreadsheet;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use lazaret_reading::{Kind, Part, Request, Unread};

use crate::package::Package;
use crate::xml::{Attributes, Event, Then};

const CONTENT: &str = "content.xml";
const STYLES: &str = "styles.xml";

#[derive(Default)]
struct Styles {
    /// For each style, its parent and whether it says that it hides.
    by_name: BTreeMap<String, (Option<String>, Option<bool>)>,
    /// The styles that raise or lower text.
    raised: BTreeSet<String>,
    /// For each numbered level of a list style, its first number.
    numbered: BTreeMap<(String, u32), u32>,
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
                        (name, (attributes.get("parent-style-name").map(Into::into), None))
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
                Event::Open(_, attributes) => {
                    let is_raised = attributes
                        .get("text-position")
                        .is_some_and(|position| !position.starts_with('0'));
                    self.raised.extend(current.clone().filter(|_| is_raised));
                    if let Some((style, display)) = current
                        .as_ref()
                        .and_then(|name| self.by_name.get_mut(name))
                        .zip(attributes.get("display"))
                    {
                        style.1 = Some(matches!(&*display, "none" | "false"));
                    }
                }
                _ => {}
            }
            Ok(Then::Enter)
        })?;
        Ok(body)
    }

    /// Whether the style that an element names hides it.
    fn hide(&self, element: Attributes<'_>) -> bool {
        let first = element.get("style-name").and_then(|name| self.by_name.get(&*name));
        let line = std::iter::successors(first, |(parent, _)| self.by_name.get(parent.as_ref()?));
        line.take(16).find_map(|(_, hides)| *hides).unwrap_or(false)
    }
}
