use std::io::Read;

use lazaret_guest::__private::bindings::lazaret::agent::parts;

use crate::Unread;

/// What a document says of a file inside it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Label {
    pub name: Option<String>,
    pub content_type: String,
    pub charset: Option<String>,
    pub inline: bool,
    /// The size that it claims, where that is known before it is expanded.
    pub size: Option<u64>,
}

/// Takes the files inside a document.
pub trait Parts {
    fn hand(&mut self, label: Label, content: Result<&mut dyn Read, Unread>);
}

/// The `parts` import.
pub struct Host;

impl Parts for Host {
    /// In pieces, so that a member of an archive is never whole in this sandbox.
    fn hand(&mut self, label: Label, content: Result<&mut dyn Read, Unread>) {
        let part = parts::Part::new(
            label.name.as_deref(),
            &label.content_type,
            label.charset.as_deref(),
            label.inline,
        );
        let content = match content {
            Ok(_) if label.size.is_some_and(|size| !part.announce(size)) => return,
            Ok(content) => content,
            Err(unread) => return part.give_up(unread.code()),
        };
        let mut piece = Vec::new();
        loop {
            piece.clear();
            match content.take(1 << 18).read_to_end(&mut piece) {
                Ok(1..) if part.write(&piece) => {}
                Ok(_) => return,
                Err(_) => return part.give_up(Unread::Corrupt.code()),
            }
        }
    }
}
