//! TIFF pages in a fax encoding. The `tiff` crate reads only Group 4, and only in one order of bits.

use hayro_ccitt::{DecodeSettings, EncodingMode};
use lazaret_reading::Unread;
use tiff::tags::Tag;

use crate::tiff_pages::{Tiff, number, unread};

const GROUP_3_OPTIONS: Tag = Tag::Unknown(292);

/// The encoding, and whether each row starts on a byte of its own.
pub(crate) fn encoding(tiff: &mut Tiff<'_>) -> Option<(EncodingMode, bool)> {
    match number(tiff, Tag::Compression, 1) {
        2 => Some((EncodingMode::Group3_1D, true)),
        3 if number(tiff, GROUP_3_OPTIONS, 0) & 1 == 1 => Some((EncodingMode::Group3_2D, false)),
        3 => Some((EncodingMode::Group3_1D, false)),
        4 => Some((EncodingMode::Group4, false)),
        _ => None,
    }
}

struct Rows<'a> {
    row: Vec<[u8; 3]>,
    /// The shade that a row starts in.
    paper: u8,
    push: &'a mut dyn FnMut(&[[u8; 3]]),
}

impl hayro_ccitt::Decoder for Rows<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        self.row.fill([self.paper; 3]);
        for run in changes.chunks(2) {
            let end = run.get(1).map_or(self.row.len(), |end| self.row.len().min(*end as usize));
            self.row.get_mut(run[0] as usize..end).unwrap_or_default().fill([!self.paper; 3]);
        }
        (self.push)(&self.row);
    }
}

pub(crate) fn decode(
    tiff: &mut Tiff<'_>,
    (encoding, rows_are_byte_aligned): (EncodingMode, bool),
    (width, height): (u32, u32),
    push: &mut dyn FnMut(&[[u8; 3]]),
) -> Result<(), Unread> {
    // A page in tiles has no strips.
    let starts = tiff.get_tag_u32_vec(Tag::StripOffsets).map_err(|_| Unread::Unsupported)?;
    let lengths = tiff.get_tag_u32_vec(Tag::StripByteCounts).map_err(unread)?;
    let per_strip = number(tiff, Tag::RowsPerStrip, height).clamp(1, height);
    let is_low_bit_first = number(tiff, Tag::FillOrder, 1) == 2;
    let paper = if number(tiff, Tag::PhotometricInterpretation, 0) == 0 { 255 } else { 0 };
    let (file, mut rows) =
        (*tiff.inner().get_ref(), Rows { row: vec![[0; 3]; width as usize], paper, push });
    let first_rows = (0..height).step_by(per_strip as usize);
    for ((start, length), first_row) in starts.into_iter().zip(lengths).zip(first_rows) {
        let strip = file.get(start as usize..).and_then(|rest| rest.get(..length as usize));
        let mut strip = strip.ok_or(Unread::Corrupt)?.to_vec();
        if is_low_bit_first {
            strip.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        let settings = DecodeSettings {
            columns: width,
            rows: per_strip.min(height - first_row),
            end_of_block: false,
            end_of_line: encoding != EncodingMode::Group4 && !rows_are_byte_aligned,
            rows_are_byte_aligned,
            encoding,
            strict: false,
            cancel: None,
        };
        hayro_ccitt::decode(&strip, &mut rows, &settings).map_err(|_| Unread::Corrupt)?;
    }
    Ok(())
}
