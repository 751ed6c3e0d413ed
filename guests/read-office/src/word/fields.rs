//! Fields, form controls and symbols: what Word shows without having it as text.

use lazaret_reading::SymbolFont;

use crate::xml::Attributes;

#[derive(Default)]
pub(super) struct Fields {
    /// For each open field, whether its instruction is still going on.
    open: Vec<bool>,
    /// The instruction of the latest field.
    pub(super) instruction: String,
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
            "fldChar" if attributes.is("fldCharType", &["begin"]) => {
                self.open.push(true);
                self.instruction.clear();
            }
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
    let font = attributes.get("font").and_then(|name| SymbolFont::named(&name));
    font.and_then(|font| font.sign(code)).unwrap_or(char::REPLACEMENT_CHARACTER)
}
