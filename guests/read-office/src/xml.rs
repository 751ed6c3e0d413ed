//! XML as a stream of events, so that neither size nor depth is held in memory.
//!
//! Names are matched without their prefix. No entity is expanded but XML's own five.

use std::borrow::Cow;
use std::io::BufRead;

use lazaret_reading::Unread;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event as Raw};
use quick_xml::{Reader, XmlVersion};

pub(crate) enum Event<'a> {
    Open(&'a str, Attributes<'a>),
    Close(&'a str),
    Text(&'a str),
}

#[derive(Clone, Copy)]
pub(crate) struct Attributes<'a>(&'a BytesStart<'a>);

/// What to do after an `Open`.
#[derive(PartialEq)]
pub(crate) enum Then {
    Enter,
    /// Pass over the element's content, and its `Close`.
    Skip,
    Stop,
}

impl<'a> Attributes<'a> {
    pub(crate) fn get(self, name: &str) -> Option<Cow<'a, str>> {
        self.find(|key| key.rsplit(':').next() == Some(name))
    }

    /// A reference to a relationship, which can stand beside a plain `id`.
    pub(crate) fn link(self) -> Option<Cow<'a, str>> {
        self.find(|key| key.ends_with(":id"))
    }

    pub(crate) fn is(self, name: &str, values: &[&str]) -> bool {
        self.get(name).is_some_and(|value| values.contains(&&*value))
    }

    pub(crate) fn number(self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    fn find(self, is_wanted: impl Fn(&str) -> bool) -> Option<Cow<'a, str>> {
        let mut attributes = self.0.attributes();
        let found = attributes
            .with_checks(false)
            .flatten()
            .find(|attribute| is_wanted(attribute.key.into_inner()))?;
        found.normalized_value(XmlVersion::Implicit1_0).ok()
    }
}

pub(crate) fn read(
    source: impl BufRead,
    mut take: impl FnMut(Event<'_>) -> Result<Then, Unread>,
) -> Result<(), Unread> {
    let mut reader = Reader::from_reader(source);
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut depth, mut skipping_at) = (Vec::new(), 0_usize, None);
    loop {
        buffer.clear();
        let then = match reader.read_event_into(&mut buffer).map_err(|_| Unread::Corrupt)? {
            Raw::Eof if depth > 0 => return Err(Unread::Corrupt),
            Raw::Eof => return Ok(()),
            Raw::Start(start) => {
                depth += 1;
                match skipping_at {
                    None => take(Event::Open(start.local_name().into_inner(), Attributes(&start)))?,
                    Some(_) => continue,
                }
            }
            Raw::End(end) => {
                let was_skipping = skipping_at.is_some();
                skipping_at.take_if(|at| *at == depth);
                depth = depth.saturating_sub(1);
                if was_skipping {
                    continue;
                } else {
                    take(Event::Close(end.local_name().into_inner()))?
                }
            }
            _ if skipping_at.is_some() => continue,
            Raw::Text(text) => take(Event::Text(&text))?,
            Raw::CData(text) => take(Event::Text(&text))?,
            Raw::GeneralRef(name) => match name.resolve_char_ref().ok().flatten() {
                Some(character) => take(Event::Text(character.encode_utf8(&mut [0; 4])))?,
                None => take(Event::Text(resolve_predefined_entity(&name).unwrap_or_default()))?,
            },
            _ => continue,
        };
        match then {
            Then::Enter => {}
            Then::Skip => skipping_at = Some(depth),
            Then::Stop => return Ok(()),
        }
    }
}
