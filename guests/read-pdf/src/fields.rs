//! Form fields that a viewer draws itself, because the file holds no picture of them.

use hayro_interpret::hayro_syntax::object::{self, Array, Dict};
use hayro_interpret::hayro_syntax::page::Page;

const HIDDEN_OR_NOT_VIEWED: u32 = 0b10_0010;

pub(crate) fn undrawn(page: &Page<'_>) -> String {
    let Some(annotations) = page.raw().get::<Array<'_>>(b"Annots") else { return String::new() };
    let is_undrawn = |field: &Dict<'_>| {
        !field.contains_key(b"AP")
            && field.get::<u32>(b"F").unwrap_or(0) & HIDDEN_OR_NOT_VIEWED == 0
    };
    let values = annotations.iter::<Dict<'_>>().filter(is_undrawn).filter_map(|field| {
        let own = |field: &Dict<'_>| {
            field.get::<object::String<'_>>(b"V").map(|value| decoded(value.as_bytes()))
        };
        own(&field).or_else(|| own(&field.get(b"Parent")?)).filter(|value| !value.is_empty())
    });
    values.collect::<Vec<_>>().join("\n")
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
