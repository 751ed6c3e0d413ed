//! The ZIP file around an office document.

use std::collections::BTreeMap;
use std::io::{BufReader, Cursor, Read, Write};

use lazaret_reading::{Label, MAX_PICTURES, Parts, Unread, is_large_picture};
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::xml::{self, Event, Then};

/// The root name of a binary workbook, which is the one main part that is not XML.
pub(crate) const BINARY: &str = ".bin";

pub(crate) struct Package<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
}

/// One part's reference to another.
pub(crate) struct Link {
    pub(crate) id: String,
    /// The last word of its type, such as `header`.
    pub(crate) kind: String,
    pub(crate) target: String,
}

impl<'a> Package<'a> {
    pub(crate) fn open(bytes: &'a [u8], max_expanded: u64) -> Result<Self, Unread> {
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|_| Unread::Corrupt)?;
        let mut expanded = 0_u64;
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(|_| Unread::Corrupt)?;
            expanded = expanded.saturating_add(entry.size());
            if entry.encrypted() {
                return Err(Unread::Encrypted);
            }
        }
        if expanded > max_expanded { Err(Unread::TooLargeExpanded) } else { Ok(Self { zip }) }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    pub(crate) fn has_picture(&self) -> bool {
        self.zip.file_names().flatten().any(|name| is_picture(&name))
    }

    /// Pictures that are large enough to be a pasted scan or a screenshot, and not a logo.
    pub(crate) fn large_pictures(&mut self) -> Vec<String> {
        let large = (0..self.zip.len()).filter_map(|index| {
            let entry = self.zip.by_index(index).ok()?;
            let name = entry.name().ok().filter(|name| is_picture(name))?.into_owned();
            let mut start = Vec::new();
            entry.take(128 << 10).read_to_end(&mut start).ok()?;
            is_large_picture(&start).then_some(name)
        });
        large.take(MAX_PICTURES).collect()
    }

    /// A part is read no further than the size that it declared, which the limit was held against.
    pub(crate) fn xml(
        &mut self,
        name: &str,
        take: impl FnMut(Event<'_>) -> Result<Then, Unread>,
    ) -> Result<(), Unread> {
        let part = self.zip.by_name(name).map_err(|_| Unread::Corrupt)?;
        let size = part.size();
        xml::read(BufReader::with_capacity(32 << 10, part.take(size.saturating_add(1))), take)
    }

    /// Whether a part has `word` anywhere in it. This is much cheaper than parsing the part.
    pub(crate) fn mentions(&mut self, name: &str, word: &str) -> bool {
        let Ok(part) = self.zip.by_name(name) else { return false };
        let (size, mut window) = (part.size(), Vec::new());
        let mut part = part.take(size);
        while (&mut part).take(64 << 10).read_to_end(&mut window).is_ok_and(|count| count > 0) {
            if memchr::memmem::find(&window, word.as_bytes()).is_some() {
                return true;
            }
            window.drain(..window.len().saturating_sub(word.len()));
        }
        false
    }

    /// Shows each element of a part that only describes things.
    pub(crate) fn elements(
        &mut self,
        name: &str,
        mut see: impl FnMut(&str, xml::Attributes<'_>),
    ) -> Result<(), Unread> {
        self.xml(name, |event| {
            if let Event::Open(name, attributes) = event {
                see(name, attributes);
            }
            Ok(Then::Enter)
        })
    }

    pub(crate) fn root_name(&mut self, part: &str) -> Result<String, Unread> {
        if part.ends_with(BINARY) {
            return Ok(BINARY.to_owned());
        }
        let mut root = String::new();
        self.xml(part, |event| {
            let Event::Open(name, _) = event else { return Ok(Then::Enter) };
            root = name.to_owned();
            Ok(Then::Stop)
        })?;
        Ok(root)
    }

    /// A whole part, up to the size that it declared.
    pub(crate) fn bytes(&mut self, name: &str) -> Result<Vec<u8>, Unread> {
        let (part, mut bytes) = (self.zip.by_name(name).map_err(|_| Unread::Corrupt)?, Vec::new());
        let size = part.size();
        part.take(size).read_to_end(&mut bytes).map_err(|_| Unread::Corrupt)?;
        Ok(bytes)
    }

    /// A copy of the file in which one part has other content.
    pub(crate) fn with_part(&mut self, name: &str, content: &[u8]) -> Result<Vec<u8>, Unread> {
        let (mut copy, replaced) =
            (ZipWriter::new(Cursor::new(Vec::new())), self.zip.index_for_name(name));
        let write = || -> ZipResult<_> {
            for index in (0..self.zip.len()).filter(|index| Some(*index) != replaced) {
                copy.raw_copy_file(self.zip.by_index_raw(index)?)?;
            }
            copy.start_file(
                name,
                SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored),
            )?;
            copy.write_all(content)?;
            Ok(copy.finish()?.into_inner())
        };
        write().map_err(|_| Unread::Corrupt)
    }

    /// What a part refers to within the package. The package's own name is empty.
    pub(crate) fn links(&mut self, part: &str) -> Result<Vec<Link>, Unread> {
        self.relationships(part, false)
    }

    /// The address of each hyperlink in a part, by its id.
    pub(crate) fn hyperlinks(&mut self, part: &str) -> Result<BTreeMap<String, String>, Unread> {
        let outside = self.relationships(part, true)?.into_iter();
        Ok(outside.filter(|it| it.kind == "hyperlink").map(|it| (it.id, it.target)).collect())
    }

    fn relationships(&mut self, part: &str, is_external: bool) -> Result<Vec<Link>, Unread> {
        let (folder, file) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
        let (list, mut links) = (format!("{folder}_rels/{file}.rels"), Vec::new());
        if self.has(&list) {
            self.elements(&list, |_, attributes| {
                let link = || {
                    let kind = attributes.get("Type")?.rsplit('/').next()?.to_owned();
                    let target = attributes.get("Target")?;
                    let target =
                        if is_external { target.into_owned() } else { resolved(folder, &target) };
                    Some(Link { id: attributes.get("Id")?.into_owned(), kind, target })
                };
                links.extend(
                    link().filter(|_| attributes.is("TargetMode", &["External"]) == is_external),
                );
            })?;
        }
        Ok(links)
    }

    pub(crate) fn hand_over(&mut self, name: &str, parts: &mut dyn Parts) {
        let label = Label {
            name: Some(name.to_owned()),
            content_type: "application/octet-stream".to_owned(),
            ..Label::default()
        };
        match self.zip.by_name(name) {
            Ok(mut content) => {
                parts.hand(Label { size: Some(content.size()), ..label }, Ok(&mut content))
            }
            Err(_) => parts.hand(label, Err(Unread::Corrupt)),
        }
    }
}

fn is_picture(name: &str) -> bool {
    name.contains("/media/") || name.starts_with("Pictures/")
}

fn resolved(folder: &str, target: &str) -> String {
    let mut path = Vec::new();
    for step in
        if target.starts_with('/') { "" } else { folder }.split('/').chain(target.split('/'))
    {
        match step {
            "" | "." => {}
            ".." => drop(path.pop()),
            _ => path.push(step),
        }
    }
    path.join("/")
}
