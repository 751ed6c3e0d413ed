//! Files that only hold other files. A member's name is a label, and never a path.

use std::io::{Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use lazaret_reading::{Kind, Label, Part, Parts, Unread, Warning, Warnings};
use zip::{CompressionMethod, ZipArchive};

use crate::{mail, text};

fn archive() -> Part {
    Part::new(Kind::Archive, String::new(), Warnings::default())
}

fn label(name: String, size: Option<u64>) -> Label {
    Label {
        name: Some(name),
        content_type: "application/octet-stream".to_owned(),
        size,
        ..Label::default()
    }
}

pub(crate) fn zip(bytes: &[u8], parts: &mut dyn Parts) -> Result<Part, Unread> {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|_| Unread::Corrupt)?;
    let has = |name| zip.index_for_name(name).is_some();
    if (has("[Content_Types].xml") && has("_rels/.rels"))
        || (has("content.xml") && (has("mimetype") || has("META-INF/manifest.xml")))
    {
        return Err(Unread::ForOfficeReader);
    }
    let mut is_empty = true;
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index).map_err(|_| Unread::Corrupt)?;
        // Windows writes names in the local code page and does not say which.
        let name = text::decode(entry.name_raw(), None).into_owned();
        let (is_encrypted, size) = (entry.encrypted(), entry.size());
        let is_known =
            matches!(entry.compression(), CompressionMethod::Stored | CompressionMethod::Deflated);
        if entry.is_dir() || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store") {
            continue;
        }
        drop(entry);
        is_empty = false;
        let mut member = zip.by_index(index);
        let content = match &mut member {
            _ if is_encrypted => Err(Unread::Encrypted),
            _ if !is_known => Err(Unread::Unsupported),
            Ok(member) => Ok(member as &mut dyn Read),

            Err(_) => Err(Unread::Corrupt),
        };
        parts.hand(label(name, Some(size)), content);
    }
    if is_empty { Err(Unread::Empty) } else { Ok(archive()) }
}

pub(crate) fn gzip(name: &str, bytes: &[u8], parts: &mut dyn Parts) -> Result<Part, Unread> {
    let mut member = MultiGzDecoder::new(bytes);
    let own_name = member.header().ok_or(Unread::Corrupt)?.filename();
    let name = own_name
        .map_or(name.trim_end_matches(".gz").into(), |name| text::decode(name, None))
        .into_owned();
    parts.hand(label(name, None), Ok(&mut member));
    Ok(archive())
}

/// A file inside a signature, as `.p7m`.
pub(crate) fn signed(name: &str, bytes: &[u8], parts: &mut dyn Parts) -> Result<Part, Unread> {
    let content = mail::signed_content(bytes)?;
    parts.hand(label(name.trim_end_matches(".p7m").to_owned(), None), Ok(&mut content.as_slice()));
    let mut part = archive();
    part.warnings.add(Warning::SignatureNotChecked);
    Ok(part)
}

/// An mbox inside something else. The host splits one that it is given directly.
pub(crate) fn mailbox(bytes: &[u8], parts: &mut dyn Parts) -> Part {
    for message in mail::messages(bytes.trim_ascii_start()) {
        let lines = message.split_inclusive(|&byte| byte == b'\n');
        let is_escaped = |line: &[u8]| {
            line.starts_with(b">")
                && line[line.iter().take_while(|&&byte| byte == b'>').count()..]
                    .starts_with(b"From ")
        };
        let message =
            lines.map(|line| &line[usize::from(is_escaped(line))..]).collect::<Vec<_>>().concat();
        parts.hand(
            Label { content_type: "message/rfc822".to_owned(), ..Label::default() },
            Ok(&mut message.as_slice()),
        );
    }
    archive()
}
