//! Finds what the readers could not read, and reports it so that an agent cannot hide the gap.
//!
//! A caveat holds counts and codes, and never a name that the sender chose.

use std::collections::BTreeSet;

use lazaret_core::{Caveat, Code, Failure};
use serde_json::Value;

use super::entry::{is_logo, items};
use crate::policy::UnreadMode;
use crate::run::{HeldPicture, Tree};

#[derive(Default)]
struct Gaps<'a> {
    attachments: usize,
    causes: BTreeSet<&'a str>,
    pages: usize,
    is_damaged: bool,
}

/// Adds a caveat for each kind of gap, or fails if the operator has set `unread = "fail"`.
///
/// A page that is kept as a picture is no gap yet, since a model may be shown it.
pub(super) fn report(
    tree: &Tree,
    document: &Value,
    pictures: &mut [HeldPicture],
) -> Result<(), Failure> {
    let Gaps { attachments, causes, pages, is_damaged } = Gaps::of(document);
    let were = |count, noun: &str| {
        if count == 1 { format!("1 {noun} was") } else { format!("{count} {noun}s were") }
    };
    let causes = Vec::from_iter(causes).join(", ");
    let unread = [
        (attachments > 0).then(|| {
            (
                "unread_attachments",
                format!("{} not read ({causes})", were(attachments, "attachment")),
            )
        }),
        (pages > 0).then(|| {
            ("unread_pages", format!("{} not read (needs_ocr)", were(pages, "scanned page")))
        }),
    ];
    // A resumed agent that had started passed this check, and is given the text that it had then.
    let had_started =
        tree.recording().is_some_and(|it| it.history.rows.openings.contains_key(&(tree.id, 0)));
    if tree.policy().unread == UnreadMode::Fail && !had_started {
        if let Some((_, gap)) = unread.iter().flatten().next() {
            return Err(refusal(gap));
        }
        for held in pictures.iter_mut().filter(|held| held.is_unread) {
            held.if_left_out =
                Some(refusal("a picture was not read (needs_ocr), and not shown to the model"));
        }
    }
    if is_damaged {
        tree.add_caveat(Caveat::new(
            "damaged",
            "a file is damaged, so some of its text may be missing or wrong",
        ));
    }
    unread
        .into_iter()
        .flatten()
        .for_each(|(code, message)| tree.add_caveat(Caveat::new(code, message)));
    Ok(())
}

fn refusal(gap: &str) -> Failure {
    let advice = if gap.contains("needs_ocr") {
        "; OCR is not set up (`lazaret setup ocr`), is turned off, or found no legible text"
    } else {
        ""
    };
    let message = format!("{gap}, and `unread` under [documents] is \"fail\"{advice}");
    Failure::new(Code::Declared("unread".to_owned()), message)
}

impl<'a> Gaps<'a> {
    fn of(document: &'a Value) -> Self {
        let (mut gaps, mut pending) = (Self::default(), vec![document]);
        while let Some(part) = pending.pop() {
            let is_kept = |page: &&Value| items(part, "pictures").any(|it| it["page"] == **page);
            if let Some(cause) =
                part["error"]["code"].as_str().filter(|_| !has_pictures(part) && !is_logo(part))
            {
                gaps.attachments += 1;
                gaps.causes.insert(cause);
                continue;
            }
            for warning in items(part, "warnings") {
                match warning["code"].as_str() {
                    Some("needs_ocr") => {
                        gaps.pages += items(warning, "pages").filter(|it| !is_kept(it)).count()
                    }
                    Some("damaged" | "too_deep") => gaps.is_damaged = true,
                    _ => {}
                }
            }
            pending.extend(items(part, "attachments"));
        }
        gaps
    }
}

/// Whether a picture is kept of this part, or of one inside it.
pub(crate) fn has_pictures(part: &Value) -> bool {
    part.get("pictures").is_some() || items(part, "attachments").any(has_pictures)
}
