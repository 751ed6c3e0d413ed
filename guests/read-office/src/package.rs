//! The ZIP file around an office document.

use std::io::{BufReader, Cursor, Read};

use lazaret_reading::{Label, Parts, Unread};
use zip::ZipArchive;

use crate::xml::{self, Event, Then};

/// In pixels.
const LARGE_PICTURE: usize = 200_000;
const MAX_PICTURES: usize = 100;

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
            let size = imagesize::blob_size(&start).ok()?;
            (size.width.saturating_mul(size.height) >= LARGE_PICTURE).then_some(name)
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
        // A binary workbook is the one main part that is not XML.
        if part.ends_with(".bin") {
            return Err(Unread::Unsupported);
        }
        let mut root = String::new();
        self.xml(part, |event| {
            let Event::Open(name, _) = event else { return Ok(Then::Enter) };
            root = name.to_owned();
            Ok(Then::Stop)
        })?;
        Ok(root)
    }

    /// What a part refers to within the package. The package's own name is empty.
    pub(crate) fn links(&mut self, part: &str) -> Result<Vec<Link>, Unread> {
        let (folder, file) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
        let (list, mut links) = (format!("{folder}_rels/{file}.rels"), Vec::new());
        if self.has(&list) {
            self.elements(&list, |_, attributes| {
                let link = || {
                    let kind = attributes.get("Type")?.rsplit('/').next()?.to_owned();
                    Some(Link {
                        id: attributes.get("Id")?.into_owned(),
                        kind,
                        target: resolved(folder, &attributes.get("Target")?),
                    })
                };
                links.extend(link().filter(|_| !attributes.is("TargetMode", &["External"])));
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
