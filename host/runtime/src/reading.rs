//! Carries the reader's gaps into the result, whatever the agent makes of the document.

use lazaret_core::outcome::{Answer, Caveat};
use serde_json::Value;

use crate::funds::Tree;

pub(crate) fn add_caveats(tree: &Tree, read: &Answer) {
    let mut unread = 0;
    let mut pending = vec![read.output()];
    while let Some(part) = pending.pop() {
        // A logo within the body is no gap in what the message says.
        unread += usize::from(part.get("error").is_some() && part["inline"] != true);
        if items(part, "warnings").any(|warning| warning["code"] == "damaged") {
            tree.add_caveat(Caveat::new(
                "damaged",
                "the document is damaged, so some of its text may be missing or wrong",
            ));
        }
        pending.extend(items(part, "attachments"));
    }
    let message = match unread {
        0 => return,
        1 => "1 attachment was not read".to_owned(),
        _ => format!("{unread} attachments were not read"),
    };
    tree.add_caveat(Caveat::new("unread_attachments", message));
}

fn items<'a>(part: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    part.get(key).and_then(Value::as_array).into_iter().flatten()
}
