//! XFA forms. Their pages are made from XML by Adobe's viewer, and the PDF's own page only says so.

use hayro_interpret::hayro_syntax::object::{Array, Dict, Stream};
use lazaret_reading::Unread;
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

/// A longer value with no space in it is an encoded picture or signature.
const LONGEST_WORD: usize = 1_000;

/// A line for each value, or `None` if this is no such form. A form that also has ordinary fields shows its
/// values in those.
pub(crate) fn values(catalog: &Dict<'_>) -> Option<Result<String, Unread>> {
    let form = catalog.get::<Dict<'_>>(b"AcroForm").filter(|form| form.contains_key(b"XFA"))?;
    let has_fields = form
        .get::<Array<'_>>(b"Fields")
        .is_some_and(|it| it.filter_iter::<Dict<'_>>().next().is_some());
    if has_fields && catalog.get::<bool>(b"NeedsRendering") != Some(true) {
        return None;
    }
    let packets = form.get::<Array<'_>>(b"XFA").unwrap_or_default();
    let packets = packets.filter_iter::<Stream<'_>>().chain(form.get(b"XFA"));
    let xml: Vec<_> = packets.filter_map(|packet| packet.decoded().ok()).collect();
    Some(lines_of(&xml.concat()).filter(|lines| !lines.is_empty()).ok_or(Unread::Unsupported))
}

fn lines_of(xml: &[u8]) -> Option<String> {
    let (mut reader, mut lines) = (Reader::from_reader(xml), Vec::new());
    // The open elements, and the text in the innermost field. Rich text has elements of its own.
    let (mut path, mut value) = (Vec::<String>::new(), String::new());
    loop {
        match reader.read_event().ok()? {
            Event::Eof => return Some(lines.join("\n")),
            Event::Start(start) => path.push(start.local_name().into_inner().to_owned()),
            Event::Text(text) => value.push_str(&text),
            Event::CData(text) => value.push_str(&text),
            Event::GeneralRef(name) => match name.resolve_char_ref().ok()? {
                Some(character) => value.push(character),
                None => value.push_str(resolve_predefined_entity(&name).unwrap_or_default()),
            },
            Event::End(_) => {
                let name = path.pop()?;
                let is_in_data = path.windows(2).take(3).any(|pair| pair == ["datasets", "data"]);
                if is_in_data && matches!(&*name, "body" | "p" | "span") {
                    value.push(' ');
                    continue;
                }
                let words: Vec<_> =
                    value.split_whitespace().filter(|it| it.len() <= LONGEST_WORD).collect();
                if is_in_data && !words.is_empty() {
                    lines.push(format!("{name}: {}", words.join(" ")));
                }
                value.clear();
            }
            _ => {}
        }
    }
}
