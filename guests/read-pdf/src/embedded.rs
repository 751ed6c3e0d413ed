//! Files inside a PDF, such as the XML of an e-invoice or the members of a portfolio.

use std::collections::BTreeSet;

use flate2::bufread::ZlibDecoder;
use hayro_interpret::hayro_syntax::Filter;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, Stream};
use hayro_interpret::hayro_syntax::page::Page;
use lazaret_reading::{Label, Parts, Unread};

use crate::annotations;
use crate::strings::text_at;

/// Hands each file to the host once, and returns how many there were.
pub(crate) fn hand_over(catalog: &Dict<'_>, pages: &[Page<'_>], parts: &mut dyn Parts) -> usize {
    let pinned =
        pages.iter().flat_map(annotations::shown_on).filter_map(|it| it.get::<Dict<'_>>(b"FS"));
    let mut handed = BTreeSet::new();
    for file in named(catalog).into_iter().chain(dicts_at(catalog, b"AF")).chain(pinned) {
        let content = file
            .get::<Dict<'_>>(b"EF")
            .and_then(|it| it.get::<Stream<'_>>(b"F").or_else(|| it.get(b"UF")));
        let Some(content) = content.filter(|it| handed.insert(it.obj_id())) else { continue };
        let content_type = content.dict().get::<Name<'_>>(b"Subtype");
        let label = Label {
            name: text_at(&file, b"UF").or_else(|| text_at(&file, b"F")),
            content_type: String::from_utf8_lossy(
                content_type.as_deref().unwrap_or(b"application/octet-stream"),
            )
            .into(),
            ..Label::default()
        };
        // The usual filter is undone piece by piece, so that a file which expands without end fails alone.
        if content.filters()[..] == [Filter::FlateDecode]
            && !content.dict().contains_key(b"DecodeParms")
        {
            parts.hand(label, Ok(&mut ZlibDecoder::new(&*content.raw_data())));
            continue;
        }
        match content.decoded() {
            Ok(bytes) => parts.hand(label, Ok(&mut &*bytes)),
            Err(_) => parts.hand(label, Err(Unread::Corrupt)),
        }
    }
    handed.len()
}

fn dicts_at<'a>(dict: &Dict<'a>, key: &[u8]) -> Vec<Dict<'a>> {
    dict.get::<Array<'_>>(key).unwrap_or_default().filter_iter().collect()
}

/// The files in the catalog's tree of names, in order.
fn named<'a>(catalog: &Dict<'a>) -> Vec<Dict<'a>> {
    let root =
        catalog.get::<Dict<'_>>(b"Names").and_then(|names| names.get::<Dict<'_>>(b"EmbeddedFiles"));
    let (mut pending, mut visited, mut files) = (Vec::from_iter(root), BTreeSet::new(), Vec::new());
    while let Some(node) = pending.pop() {
        // A node can name itself as its child.
        if visited.insert((node.obj_id(), node.data().to_vec())) {
            files.extend(dicts_at(&node, b"Names"));
            pending.extend(dicts_at(&node, b"Kids").into_iter().rev());
        }
    }
    files
}
