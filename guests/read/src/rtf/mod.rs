//! Rich Text Format, and the HTML that Outlook wraps in it.

mod tokens;

use std::collections::BTreeMap;

use lazaret_reading::{
    Flow, Kind, Links, Part, RunStyle, SymbolFont, Unread, Warning, Warnings, hyperlink_in,
};

use self::tokens::{Token, Tokens};
use crate::{html, text};

/// Groups that hold no text for the page, though they are not marked with `\*`.
#[rustfmt::skip]
const NOT_TEXT: [&[u8]; 14] = [
    b"colortbl", b"stylesheet", b"info", b"pict", b"objdata", b"fldinst", b"listtable", b"listoverridetable",
    b"revtbl", b"nonshppict", b"shprslt", b"sp", b"xe", b"tc",
];
/// Groups that are marked as safe to skip, and do hold text.
const TEXT_AFTER_ALL: [&[u8]; 4] = [b"shpinst", b"shptxt", b"footnote", b"annotation"];

/// A font's character set, and its code page.
#[rustfmt::skip]
const CHARACTER_SETS: [(i32, u32); 13] = [
    (77, 10_000), (128, 932), (129, 949), (134, 936), (136, 950), (161, 1253), (162, 1254), (163, 1258),
    (177, 1255), (178, 1256), (186, 1257), (204, 1251), (238, 1250),
];

/// What a group inherits, and gives back when it closes.
#[derive(Clone, Copy, Default)]
struct State {
    is_skipped: bool,
    in_font_table: bool,
    is_hidden: bool,
    is_deleted: bool,
    is_raised: bool,
    is_struck: bool,
    in_instruction: bool,
    in_table: bool,
    /// In wrapped HTML: a stand-in that only an RTF reader is to show.
    is_stand_in: bool,
    font: i32,
    /// How many bytes follow a Unicode character, for readers that lack it.
    fallback_length: usize,
}

#[derive(Default)]
struct Reader {
    state: State,
    outer: Vec<State>,
    flow: Flow,
    in_cell: bool,
    is_html: bool,
    has_picture: bool,
    hid_text: bool,
    code_page: Option<u32>,
    default_font: i32,
    font_code_pages: BTreeMap<i32, u32>,
    symbol_fonts: BTreeMap<i32, SymbolFont>,
    /// The instruction of the latest field, and the depth of the open link's group.
    instruction: String,
    link_depth: usize,
    /// Text not yet decoded. A character may take several bytes, or two UTF-16 units.
    bytes: Vec<u8>,
    units: Vec<u16>,
    fallback_left: usize,
}

pub(crate) fn read(bytes: &[u8]) -> Result<Part, Unread> {
    let mut warnings = Warnings::default();
    let reader = Reader::over(bytes);
    let unread = match (reader.outer.is_empty(), reader.has_picture) {
        (false, _) => Unread::Corrupt,
        (true, true) => Unread::NeedsOcr,
        (true, false) => Unread::Empty,
    };
    let (text, links) = reader.into_text(&mut warnings);
    Part::new(Kind::Rtf, text, warnings).with_links(links).with_text_or(unread)
}

pub(crate) fn to_text(bytes: &[u8], warnings: &mut Warnings) -> (String, Links) {
    Reader::over(bytes).into_text(warnings)
}

impl Reader {
    fn over(bytes: &[u8]) -> Self {
        let mut reader = Self {
            state: State { fallback_length: 1, ..State::default() },
            code_page: Some(1252),
            ..Self::default()
        };
        let mut is_optional = false;
        for token in Tokens(bytes.trim_ascii_start()) {
            match token {
                Token::Byte(_) if reader.fallback_left > 0 => reader.fallback_left -= 1,
                Token::Byte(byte) => reader.bytes.push(byte),
                Token::Word(b"*", _) => is_optional = true,
                Token::Word(b"u", Some(unit)) if reader.bytes.is_empty() => reader.unit(unit),
                Token::Word(word, number) => {
                    reader.word(word, number, std::mem::take(&mut is_optional))
                }
                Token::Open => {
                    reader.flush();
                    reader.outer.push(reader.state);
                }
                Token::Close => {
                    reader.flush();
                    if reader.outer.len() == reader.link_depth {
                        reader.flow.close_link();
                    }
                    reader.state = reader.outer.pop().unwrap_or_default();
                    if reader.outer.is_empty() {
                        break;
                    }
                }
            }
        }
        reader.flush();
        reader
    }

    fn into_text(mut self, warnings: &mut Warnings) -> (String, Links) {
        if self.hid_text {
            warnings.add(Warning::HiddenText);
        }
        if !self.outer.is_empty() {
            warnings.add(Warning::Damaged);
        }
        let text = self.flow.take_text();
        if self.is_html { html::to_text(&text, warnings) } else { (text, self.flow.links) }
    }

    fn unit(&mut self, unit: i32) {
        self.units.push(unit as u16);
        self.fallback_left = self.state.fallback_length;
    }

    fn flush(&mut self) {
        let (units, bytes) = (std::mem::take(&mut self.units), std::mem::take(&mut self.bytes));
        let code_page = self.font_code_pages.get(&self.state.font).copied().or(self.code_page);
        self.show(&String::from_utf16_lossy(&units));
        self.show(&text::decode_code_page(&bytes, code_page));
        self.fallback_left = 0;
    }

    fn is_on_the_page(&self) -> bool {
        !(self.state.is_skipped
            || self.state.in_font_table
            || (self.is_html && self.state.is_stand_in))
    }

    fn show(&mut self, text: &str) {
        if self.state.in_instruction {
            self.instruction.push_str(text);
        } else if self.state.in_font_table {
            self.symbol_fonts.extend(SymbolFont::named(text).map(|font| (self.state.font, font)));
        }
        if text.is_empty() || !self.is_on_the_page() {
            return;
        }
        if self.state.is_hidden || self.state.is_deleted {
            self.hid_text |= !text.trim().is_empty();
            return;
        }
        if self.state.in_table && !self.is_html {
            self.open_cell();
        }
        let State { is_raised, is_struck, font, .. } = self.state;
        let style = RunStyle { is_raised, is_struck, font: self.symbol_fonts.get(&font).copied() };
        // Wrapped HTML has its formatting in its own tags.
        self.flow.push_run(text, if self.is_html { RunStyle::default() } else { style });
    }

    fn open_cell(&mut self) {
        if !std::mem::replace(&mut self.in_cell, true) {
            self.flow.open_cell();
        }
    }

    fn word(&mut self, word: &[u8], number: Option<i32>, is_optional: bool) {
        self.flush();
        let (state, is_on, value) = (&mut self.state, number != Some(0), number.unwrap_or(0));
        self.has_picture |= matches!(word, b"pict");
        state.in_instruction |= word == b"fldinst";
        match word {
            b"fldrslt" => {
                hyperlink_in(&self.instruction)
                    .into_iter()
                    .for_each(|url| self.flow.open_link(url));
                (self.instruction, self.link_depth) = (String::new(), self.outer.len());
            }
            b"field" => self.instruction.clear(),
            b"htmltag" if self.is_html => state.is_stand_in = false,
            _ if NOT_TEXT.contains(&word) || (is_optional && !TEXT_AFTER_ALL.contains(&word)) => {
                state.is_skipped = true
            }
            b"u" => self.unit(value),
            b"uc" => state.fallback_length = value.try_into().unwrap_or(0),
            b"fonttbl" => state.in_font_table = true,
            b"ansicpg" => self.code_page = value.try_into().ok(),
            b"deff" => (self.default_font, state.font) = (value, value),
            b"f" => state.font = value,
            b"fcharset" => {
                let known = CHARACTER_SETS.into_iter().find(|(set, _)| *set == value);
                self.font_code_pages.extend(known.map(|(_, code_page)| (state.font, code_page)));
            }
            b"fromhtml" => self.is_html = true,
            b"htmlrtf" => state.is_stand_in = is_on,
            b"v" => state.is_hidden = is_on,
            b"deleted" => state.is_deleted = is_on,
            b"plain" => {
                (state.is_raised, state.is_struck) = (false, false);
                (state.is_hidden, state.is_deleted, state.font) = (false, false, self.default_font)
            }
            b"super" | b"sub" => state.is_raised = is_on,
            b"strike" | b"striked" => state.is_struck = is_on,
            b"nosupersub" => state.is_raised = false,
            b"pard" => state.in_table = false,
            b"intbl" => state.in_table = true,
            _ if self.is_on_the_page() => self.mark(word),
            _ => {}
        }
    }

    /// Words that stand for a break or a character.
    fn mark(&mut self, word: &[u8]) {
        match word {
            b"par" | b"line" | b"sect" | b"page" | b"nestcell" | b"shptxt" | b"annotation" => {
                self.flow.end_line()
            }
            b"tab" | b"footnote" => self.flow.gap('\t'),
            b"cell" => {
                self.open_cell();
                self.flow.close_cell();
                self.in_cell = false;
            }
            b"row" => self.flow.end_row(),
            b"~" | b"emspace" | b"enspace" => self.show(" "),
            b"_" => self.show("-"),
            b"emdash" => self.show("—"),
            b"endash" => self.show("–"),
            b"bullet" => self.show("•"),
            b"lquote" => self.show("‘"),
            b"rquote" => self.show("’"),
            b"ldblquote" => self.show("“"),
            b"rdblquote" => self.show("”"),
            _ => {}
        }
    }
}
