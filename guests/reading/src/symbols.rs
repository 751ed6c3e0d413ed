//! Fonts that draw a sign in place of a letter. Forms make their check boxes with these.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SymbolFont {
    Symbol,
    Wingdings,
    Wingdings2,
    Webdings,
}

impl SymbolFont {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim_matches([' ', ';', '\'', '"']);
        let all = [
            ("Symbol", Self::Symbol),
            ("Wingdings", Self::Wingdings),
            ("Wingdings 2", Self::Wingdings2),
            ("Webdings", Self::Webdings),
        ];
        all.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, font)| font)
    }

    /// What text in this font shows. Files give a sign by its byte, or by that byte in the private use area.
    pub fn show(self, text: &str) -> String {
        let show = |character: char| match u32::from(character) {
            code @ 0xf020..=0xf0ff => self.sign(code as u8).unwrap_or(char::REPLACEMENT_CHARACTER),
            code @ 0x21..=0xff => self.sign(code as u8).unwrap_or(character),
            _ => character,
        };
        text.chars().map(show).collect()
    }

    pub fn sign(self, code: u8) -> Option<char> {
        let greek = |letters: &str, first: u8| letters.chars().nth(usize::from(code - first));
        Some(match (self, code) {
            (_, b' ') => ' ',
            (Self::Symbol, b'a'..=b'z') => greek("αβχδεφγηιϕκλμνοπθρστυϖωξψζ", b'a')?,
            (Self::Symbol, b'A'..=b'Z') => greek("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", b'A')?,
            (Self::Symbol, b'%'..=b'&' | b'('..=b')' | b'+'..=b'?') => code.into(),
            (Self::Symbol, 0xa3) => '≤',
            (Self::Symbol, 0xae) | (Self::Wingdings, 0xe0 | 0xe8) => '→',
            (Self::Symbol, 0xb0) => '°',
            (Self::Symbol, 0xb1) => '±',
            (Self::Symbol, 0xb3) => '≥',
            (Self::Symbol, 0xb4) => '×',
            (Self::Symbol, 0xb7) | (Self::Wingdings, 0x9f | 0xa7 | 0xd8) => '•',
            (Self::Symbol, 0xd6)
            | (Self::Wingdings, 0xfc)
            | (Self::Wingdings2, 0x50)
            | (Self::Webdings, 0x61) => '✓',
            (Self::Wingdings, 0xfb) | (Self::Wingdings2, 0x4f) | (Self::Webdings, 0x72) => '✗',
            (Self::Wingdings, 0x6f..=0x72 | 0xa8)
            | (Self::Wingdings2, 0x2a | 0xa3)
            | (Self::Webdings, 0x63) => '☐',
            (Self::Wingdings, 0xfe) | (Self::Wingdings2, 0x52) => '☑',
            (Self::Wingdings, 0x78 | 0xfd) | (Self::Wingdings2, 0x51 | 0x53 | 0x54) => '☒',
            (Self::Wingdings, 0x6e) | (Self::Wingdings2, 0xa2) | (Self::Webdings, 0x67) => '■',
            (Self::Wingdings, 0x6d | 0xa1) | (Self::Wingdings2, 0x99) => '○',
            (Self::Wingdings, 0x6c | 0xa4) | (Self::Wingdings2, 0x98) => '●',
            (Self::Wingdings, 0x4a) => '☺',
            (Self::Wingdings, 0x4c) => '☹',
            _ => return None,
        })
    }
}
