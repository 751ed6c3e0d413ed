//! Compound files, of which `.msg` is the one that is read here (MS-OXMSG).

use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use cfb::CompoundFile;
use lazaret_reading::{Part, Parts, Request, Unread, Warnings};

use super::Message;
use super::properties::{Properties, id, kind};

type File<'a> = CompoundFile<Cursor<&'a [u8]>>;

const FIXED_PROPERTIES: &str = "__properties_version1.0";
const EMBEDDED_MESSAGE: &str = "__substg1.0_3701000D";

/// The bytes before the first fixed property.
const MESSAGE_HEADER: usize = 32;
const EMBEDDED_HEADER: usize = 24;
const CHILD_HEADER: usize = 8;

pub(crate) fn compound_file(
    bytes: &[u8],
    request: &Request,
    parts: &mut dyn Parts,
) -> Result<Part, Unread> {
    let mut file = CompoundFile::open(Cursor::new(bytes)).map_err(|_| Unread::Corrupt)?;
    let has = |name: &str| file.exists(name);
    match () {
        () if has("EncryptedPackage") => Err(Unread::Encrypted),
        () if has("Workbook") || has("Book") => Err(Unread::ForOfficeReader),
        () if has("WordDocument") => Err(Unread::ForDocReader),
        () if file.walk().any(|entry| {
            entry.path().iter().count() as u64 / 2 > request.max_nesting.saturating_add(1)
        }) =>
        {
            Err(Unread::TooDeep)
        }
        () if has(FIXED_PROPERTIES) => Ok(message(&mut file)
            .map_err(|_| Unread::Corrupt)?
            .into_part(Warnings::default(), parts)),
        () => Err(Unread::Unsupported),
    }
}

fn message(file: &mut File<'_>) -> io::Result<Message> {
    let mut message = Message {
        properties: properties(file, Path::new("/"), MESSAGE_HEADER)?,
        ..Message::default()
    };
    for child in file.read_root_storage().filter(cfb::Entry::is_storage).collect::<Vec<_>>() {
        if child.name().starts_with("__recip_") {
            message.recipients.push(properties(file, child.path(), CHILD_HEADER)?);
        } else if child.name().starts_with("__attach_") {
            let mut attachment = properties(file, child.path(), CHILD_HEADER)?;
            let embedded = child.path().join(EMBEDDED_MESSAGE);
            if file.is_stream(embedded.join(FIXED_PROPERTIES)) {
                attachment.set(id::ATTACHED_DATA, kind::BINARY, as_own_file(file, &embedded)?);
            }
            message.attachments.push(attachment);
        }
    }
    Ok(message)
}

fn stream(file: &mut File<'_>, path: &Path) -> io::Result<Vec<u8>> {
    let mut stream = file.open_stream(path)?;
    let mut bytes = Vec::with_capacity(stream.len().min(1 << 27) as usize);
    stream.read_to_end(&mut bytes).map(|_| bytes)
}

fn properties(file: &mut File<'_>, storage: &Path, header: usize) -> io::Result<Properties> {
    let mut properties = Properties::default();
    for entry in file.read_storage(storage)?.filter(cfb::Entry::is_stream).collect::<Vec<_>>() {
        let tag = entry
            .name()
            .strip_prefix("__substg1.0_")
            .and_then(|digits| u32::from_str_radix(digits, 16).ok());
        if let Some(tag) = tag {
            properties.set((tag >> 16) as u16, tag as u16, stream(file, entry.path())?);
        } else if entry.name() == FIXED_PROPERTIES {
            for fixed in
                stream(file, entry.path())?.get(header..).unwrap_or_default().chunks_exact(16)
            {
                let (kind, id) = (
                    u16::from_le_bytes([fixed[0], fixed[1]]),
                    u16::from_le_bytes([fixed[2], fixed[3]]),
                );
                if matches!(kind, kind::INTEGER | kind::TIME) {
                    properties.set(id, kind, fixed[8..].to_vec());
                }
            }
        }
    }
    Ok(properties)
}

/// A forwarded message is a folder within this file. It becomes a file, to get its own sandbox.
fn as_own_file(file: &mut File<'_>, root: &Path) -> io::Result<Vec<u8>> {
    let mut own = CompoundFile::create(Cursor::new(Vec::new()))?;
    for entry in file.walk_storage(root)?.skip(1).collect::<Vec<_>>() {
        let path = entry.path().strip_prefix(root).map_err(io::Error::other)?;
        if entry.is_storage() {
            own.create_storage(path)?;
            continue;
        }
        let mut copy = own.create_stream(path)?;
        if path == Path::new(FIXED_PROPERTIES) {
            copy.write_all(&[0; MESSAGE_HEADER - EMBEDDED_HEADER])?;
        }
        copy.write_all(&stream(file, entry.path())?)?;
    }
    own.flush()?;
    Ok(own.into_inner().into_inner())
}
