//! The targets of a document's links.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Warning, Warnings, drop_invisible};

/// The bytes of all the links of one file. A newsletter's must not push its text past the limit on output.
const MAX_BYTES: usize = 128 << 10;
const LONGEST_TEXT: usize = 300;

/// These lead to a place in the same file, or run code.
const NOT_ADDRESSES: [&str; 5] = ["#", "cid:", "data:", "javascript:", "about:"];

#[derive(Default, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Links {
    listed: Vec<Link>,
    #[serde(skip)]
    known: BTreeSet<Link>,
    #[serde(skip)]
    bytes: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
struct Link {
    text: String,
    url: String,
}

impl Links {
    /// Adds a link, unless the same one is there.
    pub fn add(&mut self, text: &str, url: &str) {
        let url = url.trim();
        let starts_with =
            |it: &&str| url.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it));
        if url.is_empty() || NOT_ADDRESSES.iter().any(starts_with) || self.bytes > MAX_BYTES {
            return;
        }
        let text = &text[..text.floor_char_boundary(LONGEST_TEXT)];
        let link = Link {
            text: text.split_whitespace().collect::<Vec<_>>().join(" "),
            url: url.to_owned(),
        };
        if self.known.insert(link.clone()) {
            self.bytes += size_of::<Link>() + link.text.len() + link.url.len();
            self.listed.extend((self.bytes <= MAX_BYTES).then_some(link));
        }
    }

    pub fn append(&mut self, other: Self) {
        other.listed.iter().for_each(|link| self.add(&link.text, &link.url));
        self.bytes = self.bytes.max(other.bytes);
    }

    pub(crate) fn tidy(&mut self, warnings: &mut Warnings) {
        if self.bytes > MAX_BYTES {
            warnings.add(Warning::ManyLinks);
        }
        for Link { text, url } in &mut self.listed {
            [text, url].into_iter().for_each(|text| drop_invisible(text, warnings));
        }
    }
}
