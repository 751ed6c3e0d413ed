//! Fields, form controls and symbols: what Word shows without having it as text.

use crate::xml::Attributes;

#[derive(Default)]
pub(super) struct Fields {
    /// For each open field, whether its instruction is still going on.
    open: Vec<bool>,
    is_checked: bool,
    chosen: u32,
    entries: u32,
}

impl Fields {
    /// An instruction may hold text, which is never shown.
    pub(super) fn in_instruction(&self) -> bool {
        self.open.last() == Some(&true)
    }

    /// What the element shows, if anything.
    pub(super) fn open(&mut self, element: &str, attributes: Attributes<'_>) -> Option<String> {
        match element {
            "fldChar" if attributes.is("fldCharType", &["begin"]) => self.open.push(true),
            "fldChar" => {
                self.open.pop();
                if attributes.is("fldCharType", &["separate"]) {
                    self.open.push(self.in_instruction());
                }
            }
            "ffData" => (self.is_checked, self.chosen, self.entries) = (false, 0, 0),
            "default" | "checked" => {
                self.is_checked = !attributes.is("val", &["0", "false", "off"])
            }
            "result" => self.chosen = attributes.number("val").unwrap_or(0),
            "listEntry" => {
                self.entries += 1;
                return attributes
                    .get("val")
                    .filter(|_| self.entries - 1 == self.chosen)
                    .map(Into::into);
            }
            _ => {}
        }
        None
    }

    pub(super) fn check_box(&self) -> &'static str {
        if self.is_checked { "☑" } else { "☐" }
    }
}

/// A character of a symbol font. One that is not known still leaves a mark.
pub(super) fn symbol(attributes: Attributes<'_>) -> char {
    let code = attributes
        .get("char")
        .and_then(|digits| u32::from_str_radix(&digits, 16).ok())
        .unwrap_or(0) as u8;
    let greek = |letters: &str, first: u8| letters.chars().nth(usize::from(code - first));
    let known =
        match (attributes.is("font", &["Symbol"]), attributes.is("font", &["Wingdings"]), code) {
            (true, _, b'a'..=b'z') => greek("αβχδεφγηιϕκλμνοπθρστυϖωξψζ", b'a'),
            (true, _, b'A'..=b'Z') => greek("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", b'A'),
            (true, _, _) => [
                (0x2d, '-'),
                (0xa3, '≤'),
                (0xae, '→'),
                (0xb0, '°'),
                (0xb1, '±'),
                (0xb3, '≥'),
                (0xb4, '×'),
                (0xb7, '•'),
            ]
            .into_iter()
            .find(|(known, _)| *known == code)
            .map(|(_, sign)| sign),
            (_, true, 0xfb) => Some('✗'),
            (_, true, 0xfc) => Some('✓'),
            (_, true, 0xfd | 0x78) => Some('☒'),
            (_, true, 0xfe) => Some('☑'),
            (_, true, 0xa8 | 0x6f | 0x71) => Some('☐'),
            _ => None,
        };
    known.unwrap_or(char::REPLACEMENT_CHARACTER)
}
