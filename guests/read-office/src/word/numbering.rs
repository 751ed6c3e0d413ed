//! The labels of numbered paragraphs, which a document does not store but counts.

use std::collections::BTreeMap;

use lazaret_reading::Unread;

use crate::package::Package;

const LEVELS: usize = 9;

#[derive(Default)]
pub(super) struct Numbering {
    definitions: BTreeMap<u32, Definition>,
    lists: BTreeMap<u32, List>,
}

#[derive(Default)]
struct Definition {
    levels: [Level; LEVELS],
    /// Lists that share a definition count on from one another.
    counts: [Option<u32>; LEVELS],
}

#[derive(Default)]
struct Level {
    start: u32,
    format: String,
    /// Such as `%1.%2)`.
    pattern: String,
}

#[derive(Default)]
struct List {
    definition: u32,
    restarts: [Option<u32>; LEVELS],
}

impl Numbering {
    pub(super) fn read(package: &mut Package<'_>, part: &str) -> Result<Self, Unread> {
        let mut numbering = Self::default();
        let (mut id, mut level, mut in_definition) = (0, 0, false);
        package.elements(part, |element, attributes| {
            let (number, text) = (attributes.number("val").unwrap_or(0), || {
                attributes.get("val").unwrap_or_default().chars().take(64).collect()
            });
            match element {
                "abstractNum" => {
                    (id, in_definition) = (attributes.number("abstractNumId").unwrap_or(0), true)
                }
                "num" => (id, in_definition) = (attributes.number("numId").unwrap_or(0), false),
                "lvl" | "lvlOverride" => {
                    level = attributes.number("ilvl").unwrap_or(0) as usize % LEVELS
                }
                "abstractNumId" => numbering.lists.entry(id).or_default().definition = number,
                "startOverride" => {
                    numbering.lists.entry(id).or_default().restarts[level] = Some(number)
                }
                "start" if in_definition => {
                    numbering.definitions.entry(id).or_default().levels[level].start = number
                }
                "numFmt" if in_definition => {
                    numbering.definitions.entry(id).or_default().levels[level].format = text()
                }
                "lvlText" if in_definition => {
                    numbering.definitions.entry(id).or_default().levels[level].pattern = text()
                }
                _ => {}
            }
        })?;
        Ok(numbering)
    }

    /// Counts one more paragraph, and gives its label.
    pub(super) fn next(&mut self, list: u32, level: u32) -> Option<String> {
        let (list, level) = (self.lists.get_mut(&list)?, level as usize % LEVELS);
        let Definition { levels, counts } = self.definitions.get_mut(&list.definition)?;
        let next = counts[level].map_or(levels[level].start, |count| count.saturating_add(1));
        counts[level] = Some(list.restarts[level].take().unwrap_or(next));
        counts[level + 1..].fill(None);
        if levels[level].format == "bullet" {
            return Some("-".to_owned());
        }
        let label = (0..=level).fold(levels[level].pattern.clone(), |label, outer| {
            label.replace(
                &format!("%{}", outer + 1),
                &spelled(counts[outer].unwrap_or(levels[outer].start), &levels[outer].format),
            )
        });
        Some(label).filter(|label| !label.is_empty())
    }
}

fn spelled(number: u32, format: &str) -> String {
    #[rustfmt::skip]
    const NUMERALS: [(u32, &str); 13] = [
        (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"),
        (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
    ];
    let lower = match (format, number) {
        ("none", _) => String::new(),
        ("lowerLetter" | "upperLetter", 1..=260) => char::from(b'a' + ((number - 1) % 26) as u8)
            .to_string()
            .repeat(number.div_ceil(26) as usize),
        ("lowerRoman" | "upperRoman", 1..4_000) => {
            let take = |(roman, left): (String, u32), (worth, numeral): (u32, &str)| {
                (roman + &numeral.repeat((left / worth) as usize), left % worth)
            };
            NUMERALS.into_iter().fold((String::new(), number), take).0
        }
        ("decimalZero", _) => format!("{number:02}"),
        _ => number.to_string(),
    };
    if format.starts_with("upper") { lower.to_uppercase() } else { lower }
}
