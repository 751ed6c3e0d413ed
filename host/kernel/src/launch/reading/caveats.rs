//! Adds caveats for content that the readers could not read, so that an agent cannot hide the gap.
//!
//! A caveat holds counts and codes, and never a name that the sender chose.

use std::collections::BTreeSet;

use lazaret_core::Caveat;
use serde_json::Value;

use crate::run::Tree;

pub(super) fn add(tree: &Tree, document: &Value) {
    let (mut unread, mut causes, mut scanned_pages) = (0, BTreeSet::new(), 0);
    let mut pending = vec![document];
    while let Some(part) = pending.pop() {
        // An inline picture, such as a logo, does not count as unread content.
        if let Some(cause) = part["error"]["code"].as_str().filter(|_| part["inline"] != true) {
            unread += 1;
            causes.insert(cause);
            continue;
        }
        for warning in items(part, "warnings") {
            match warning["code"].as_str() {
                Some("needs_ocr") => scanned_pages += items(warning, "pages").count(),
                Some("damaged" | "too_deep") => tree.add_caveat(Caveat::new(
                    "damaged",
                    "a file is damaged, so some of its text may be missing or wrong",
                )),
                _ => {}
            }
        }
        pending.extend(items(part, "attachments"));
    }
    let were = |count, noun: &str| {
        if count == 1 { format!("1 {noun} was") } else { format!("{count} {noun}s were") }
    };
    if unread > 0 {
        let causes = Vec::from_iter(causes).join(", ");
        tree.add_caveat(Caveat::new(
            "unread_attachments",
            format!("{} not read ({causes})", were(unread, "attachment")),
        ));
    }
    if scanned_pages > 0 {
        tree.add_caveat(Caveat::new(
            "unread_pages",
            format!("{} not read (needs_ocr)", were(scanned_pages, "scanned page")),
        ));
    }
}

fn items<'a>(part: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    part.get(key).and_then(Value::as_array).into_iter().flatten()
}
