//! Walks a mail's MIME tree as a mail client does, and sorts it into body and attachments.

use std::borrow::Cow;

use lazaret_reading::{Label, Links, Unread, Warning, Warnings, drop_invisible};
use mail_parser::{ContentType, Message, MessagePart, MimeHeaders, PartType};

use super::{names, transfer};
use crate::{html, sniff, text};

#[derive(Default)]
pub(super) struct Body<'a> {
    pub(super) text: String,
    pub(super) links: Links,
    pub(super) enclosed: Vec<(Label, Cow<'a, [u8]>)>,
}

pub(super) fn read<'a>(
    message: &'a Message<'a>,
    max_nesting: u64,
    warnings: &mut Warnings,
) -> Result<Body<'a>, Unread> {
    Walk { message, max_nesting, warnings }.part(message.root_part(), Place::Root, 0)
}

struct Walk<'a, 'w> {
    message: &'a Message<'a>,
    max_nesting: u64,
    warnings: &'w mut Warnings,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Where a text part is the body even if it has a name.
    Root,
    Sibling,
    /// An image or a style sheet of an HTML body.
    Related,
    /// One of several messages, which need not say that they are.
    Digest,
}

impl Body<'_> {
    fn append(&mut self, other: Self) {
        let text = other.text.trim_end();
        if !self.text.is_empty() && !text.is_empty() {
            self.text.push_str("\n\n");
        }
        self.text.push_str(text);
        self.links.append(other.links);
        self.enclosed.extend(other.enclosed);
    }
}

impl<'a> Walk<'a, '_> {
    fn part(
        &mut self,
        part: &'a MessagePart<'a>,
        place: Place,
        depth: u64,
    ) -> Result<Body<'a>, Unread> {
        if depth > self.max_nesting {
            return Err(Unread::TooDeep);
        }
        let media_type = media_type(part, place);
        if depth == 0 && media_type == "multipart/encrypted" {
            return Err(Unread::Encrypted);
        }
        let PartType::Multipart(ids) = &part.body else {
            return Ok(self.leaf(part, media_type, place));
        };
        if !self.is_closed(part) {
            self.warnings.add(Warning::Damaged);
        }
        let children: Vec<_> = ids.iter().filter_map(|&id| self.message.part(id)).collect();
        match media_type.as_str() {
            "multipart/alternative" => self.best_alternative(&children, depth),
            "multipart/signed" if children.len() == 2 && is_signature(children[1]) => {
                self.warnings.add(Warning::SignatureNotChecked);
                self.part(children[0], Place::Root, depth + 1)
            }
            _ => {
                let start = part
                    .content_type()
                    .and_then(|header| header.attribute("start"))
                    .map(|id| id.trim_matches(['<', '>']));
                let root = children
                    .iter()
                    .position(|child| start.is_some() && child.content_id() == start)
                    .unwrap_or(0);
                let mut body = Body::default();
                for (index, child) in children.into_iter().enumerate() {
                    let place = match media_type.as_str() {
                        "multipart/related" if index == root => Place::Root,
                        "multipart/related" => Place::Related,
                        "multipart/digest" => Place::Digest,
                        _ => Place::Sibling,
                    };
                    body.append(self.part(child, place, depth + 1)?);
                }
                Ok(body)
            }
        }
    }

    /// Clients show the last alternative, usually the HTML. The sender can make the others say
    /// anything, so they count only where that one has no text, seen or hidden. Their attachments always count.
    fn best_alternative(
        &mut self,
        children: &[&'a MessagePart<'a>],
        depth: u64,
    ) -> Result<Body<'a>, Unread> {
        let mut best = Body::default();
        let (mut is_chosen, hid_before) = (false, self.warnings.has(Warning::HiddenText));
        for child in children.iter().rev() {
            let mut body = self.part(child, Place::Root, depth + 1)?;
            if !is_chosen {
                (best.text, best.links) = (body.text, body.links);
                is_chosen = !best.text.trim().is_empty()
                    || (!hid_before && self.warnings.has(Warning::HiddenText));
            }
            body.enclosed.append(&mut best.enclosed);
            best.enclosed = body.enclosed;
        }
        Ok(best)
    }

    fn leaf(&mut self, part: &'a MessagePart<'a>, media_type: String, place: Place) -> Body<'a> {
        let bytes = transfer::decoded(part, &self.message.raw_message, self.warnings);
        let attribute = |name| part.content_type().and_then(|header| header.attribute(name));
        let mut name = names::file_name(self.message, part);
        name.iter_mut().for_each(|name| drop_invisible(name, self.warnings));
        let is_attached = part.content_disposition().is_some_and(ContentType::is_attachment);
        let is_shown =
            !is_attached && (place == Place::Root || (place != Place::Related && name.is_none()));
        let decode = || text::decode(&bytes, attribute("charset"));
        let mut links = Links::default();
        let text = match media_type.as_str() {
            "text/html" if is_shown => {
                let own =
                    attribute("charset").is_none().then(|| sniff::own_charset(&bytes)).flatten();
                let source = text::decode(&bytes, attribute("charset").or(own.as_deref()));
                let text;
                (text, links) = html::to_text(&source, self.warnings);
                text
            }
            "text/plain"
                if is_shown
                    && attribute("format")
                        .is_some_and(|format| format.eq_ignore_ascii_case("flowed")) =>
            {
                unflowed(
                    &decode(),
                    attribute("delsp").is_some_and(|delete| delete.eq_ignore_ascii_case("yes")),
                )
            }
            "text/plain" if is_shown => decode().into_owned(),
            // Its boundary never came, so all there is to show is the source.
            multipart if multipart.starts_with("multipart/") => {
                self.warnings.add(Warning::Damaged);
                decode().into_owned()
            }
            _ => {
                // Some clients mark every attachment inline, but only a picture is shown in place.
                let is_picture = media_type.starts_with("image/") && part.content_id().is_some();
                let inline = !is_attached && (place == Place::Related || is_picture);
                let charset = attribute("charset").map(str::to_owned);
                let label = Label { name, content_type: media_type, charset, inline, size: None };
                return Body { enclosed: vec![(label, bytes)], ..Body::default() };
            }
        };
        if attribute("charset").is_some_and(|charset| text::cannot_decode(&bytes, charset)) {
            self.warnings.add(Warning::Damaged);
        }
        Body { text, links, enclosed: Vec::new() }
    }

    /// Whether a multipart's closing boundary is there, which it is not in a file that was cut short.
    fn is_closed(&self, part: &MessagePart<'_>) -> bool {
        let boundary =
            part.content_type().and_then(|header| header.attribute("boundary")).unwrap_or_default();
        let source = self
            .message
            .raw_message
            .get(part.offset_body as usize..part.offset_end as usize)
            .unwrap_or_default();
        let closing = format!("--{boundary}--");
        source.windows(closing.len()).rev().any(|window| window == closing.as_bytes())
    }
}

fn media_type(part: &MessagePart<'_>, place: Place) -> String {
    match part.content_type().map(|header| (header.ctype(), header.subtype())) {
        Some((kind, Some(subtype))) => format!("{kind}/{subtype}").to_lowercase(),
        None if place == Place::Digest => "message/rfc822".to_owned(),
        _ => "text/plain".to_owned(),
    }
}

fn is_signature(part: &MessagePart<'_>) -> bool {
    media_type(part, Place::Sibling).ends_with("-signature")
}

/// RFC 3676: a line that ends in a space goes on in the next line at the same depth of quotation.
fn unflowed(text: &str, delete_space: bool) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut open_depth = None;
    for line in text.lines() {
        let content = line.trim_start_matches('>');
        let depth = line.len() - content.len();
        let content = content.strip_prefix(' ').unwrap_or(content);
        if open_depth != Some(depth) {
            joined.push('\n');
            joined.push_str(&line[..depth]);
            joined.push_str(if depth > 0 { " " } else { "" });
        }
        let flows = content.ends_with(' ') && content != "-- ";
        joined.push_str(if flows && delete_space {
            &content[..content.len() - 1]
        } else {
            content
        });
        open_depth = flows.then_some(depth);
    }
    joined
}
