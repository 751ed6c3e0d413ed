//! Shows which words of a text have changed.

use std::time::Duration;

use lazaret_backends::readable;
use similar::{DiffTag, TextDiff};

/// How many words and spaces are kept on each side of a change.
const CONTEXT: usize = 12;

/// After this the comparison takes whole stretches as changed, so a large text cannot stall it.
const PATIENCE: Duration = Duration::from_secs(1);

/// Marks removed and added words as `git diff --word-diff` does. Long stretches with no change are left out.
pub(super) fn changed_words(old: &str, new: &str) -> String {
    let (old, new) = (readable(old), readable(new));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_words(old.as_str(), new.as_str());
    let passages = diff.grouped_ops(CONTEXT).into_iter().map(|group| {
        String::from_iter(group.iter().map(|step| {
            let (tag, removed, added) = step.as_tag_tuple();
            let removed = String::from_iter(removed.filter_map(|index| diff.old_slice(index)));
            let added = String::from_iter(added.filter_map(|index| diff.new_slice(index)));
            match tag {
                DiffTag::Equal => removed,
                DiffTag::Delete => format!("[-{removed}-]"),
                DiffTag::Insert => format!("{{+{added}+}}"),
                DiffTag::Replace => format!("[-{removed}-]{{+{added}+}}"),
            }
        }))
    });
    Vec::from_iter(passages).join("\n…\n").trim_end().to_owned()
}
