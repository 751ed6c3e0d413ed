//! What XLS and XLSB share: records of little-endian fields, and styles that cells refer to by number.

use std::collections::BTreeMap;

use lazaret_reading::{RunStyle, SymbolFont};

use super::grid::Place;
use super::{CellStyle, NumberFormat};

/// A field past the end of its record reads as zero or as empty.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) kind: u16,
    pub(super) data: &'a [u8],
}

impl<'a> Record<'a> {
    pub(super) fn after(self, at: usize) -> &'a [u8] {
        self.data.get(at..).unwrap_or_default()
    }

    pub(super) fn u16(self, at: usize) -> u16 {
        self.after(at).first_chunk().map_or(0, |bytes| u16::from_le_bytes(*bytes))
    }

    pub(super) fn u32(self, at: usize) -> u32 {
        self.after(at).first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes))
    }

    pub(super) fn utf16(self, at: usize, length: usize) -> String {
        let units =
            self.after(at).as_chunks().0.iter().take(length).map(|unit| u16::from_le_bytes(*unit));
        char::decode_utf16(units).map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

/// A workbook's styles, gathered in the order of its records: fonts and formats come first.
#[derive(Default)]
pub(super) struct Styles {
    fonts: Vec<RunStyle>,
    pub(super) formats: BTreeMap<u16, String>,
    styles: Vec<CellStyle>,
    /// The style of each cell of the current sheet, as far as that has been read.
    pub(super) by_cell: BTreeMap<Place, u32>,
    general: CellStyle,
}

impl Styles {
    pub(super) fn add_font(&mut self, flags: u16, name: &str) {
        const STRUCK_OUT: u16 = 8;
        self.fonts.push(RunStyle {
            is_struck: flags & STRUCK_OUT != 0,
            font: SymbolFont::named(name),
            is_raised: false,
        });
    }

    pub(super) fn add_style(&mut self, font: u16, format: u16) {
        let format = self
            .formats
            .get(&format)
            .map_or_else(|| NumberFormat::built_in(format), |it| NumberFormat::of(it));
        self.styles.push(CellStyle {
            format,
            run: self.fonts.get(usize::from(font)).copied().unwrap_or_default(),
        });
    }

    pub(super) fn of_cell(&self, place: Place) -> &CellStyle {
        self.by_cell
            .get(&place)
            .and_then(|index| self.styles.get(*index as usize))
            .unwrap_or(&self.general)
    }
}
