//! Form fields and notes whose text is not among the page's glyphs.

use hayro_interpret::hayro_syntax::object::{self, Array, Dict, Name};
use hayro_interpret::hayro_syntax::page::Page;

const HIDDEN_OR_NOT_VIEWED: u32 = 0b10_0010;

pub(crate) fn undrawn(page: &Page<'_>) -> String {
    let Some(annotations) = page.raw().get::<Array<'_>>(b"Annots") else { return String::new() };
    let shown = annotations
        .iter::<Dict<'_>>()
        .filter(|note| note.get::<u32>(b"F").unwrap_or(0) & HIDDEN_OR_NOT_VIEWED == 0);
    shown
        .filter_map(|note| text_of(&note))
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn text_of(note: &Dict<'_>) -> Option<String> {
    let own = |note: &Dict<'_>, key: &[u8]| {
        note.get::<object::String<'_>>(key).map(|value| decoded(value.as_bytes()))
    };
    let inherited = |key| own(note, key).or_else(|| own(&note.get(b"Parent")?, key));
    let is =
        |key: &[u8], name: &[u8]| note.get::<Name<'_>>(key).is_some_and(|found| *found == *name);
    match () {
        // A tick is a drawing, so the box is given by its field's name.
        () if is(b"Subtype", b"Widget") && note.contains_key(b"AS") => Some(format!(
            "[{}] {}",
            if is(b"AS", b"Off") { ' ' } else { 'x' },
            inherited(b"TU").or_else(|| inherited(b"T"))?
        )),
        // Without a picture of its own, a viewer draws these itself.
        () if note.contains_key(b"AP") => None,
        () if is(b"Subtype", b"FreeText") => own(note, b"Contents"),
        () => inherited(b"V"),
    }
}

/// PDF's own encoding agrees with Latin-1 on letters, and has the euro at 0xA0.
fn decoded(bytes: &[u8]) -> String {
    match bytes {
        [0xfe, 0xff, units @ ..] => String::from_utf16_lossy(
            &units.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect::<Vec<_>>(),
        ),
        [0xef, 0xbb, 0xbf, text @ ..] => String::from_utf8_lossy(text).into_owned(),
        _ => bytes.iter().map(|&byte| if byte == 0xa0 { '€' } else { byte.into() }).collect(),
    }
}
