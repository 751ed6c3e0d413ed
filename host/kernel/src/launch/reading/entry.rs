//! Builds the JSON entry for an attachment in a parsed document.

use lazaret_core::{Code, Failure, Setting, Status};
use serde_json::{Value, json};

use crate::sandbox::FilePart;

/// The content of a part that was not read.
pub(super) fn nothing() -> Value {
    json!({"kind": "unknown", "text": "", "warnings": [], "attachments": []})
}

/// Rewords a fuel or time failure to say that the part used up its share, not the input's whole limit.
pub(super) fn reword_for_part(failure: Failure) -> Failure {
    match failure.code {
        Code::OutOfFuel => Failure::new(
            failure.code,
            format!("it used up its share of the fuel; raise it with {}", Setting::Fuel),
        ),
        Code::Deadline => Failure::new(
            failure.code,
            format!("it used up its share of the time; raise it with {}", Setting::Timeout),
        ),
        _ => failure,
    }
}

pub(super) fn of(part: FilePart, mut content: Value, failure: Option<Failure>) -> Value {
    let is_picture = content.get("image").is_some();
    content["name"] = json!(part.name);
    content["content_type"] =
        content.pointer("/image/content_type").cloned().unwrap_or(part.content_type.into());
    content["size"] = json!(part.size);
    // The sender controls the inline flag, so honour it only for pictures.
    content["inline"] = json!(part.inline && is_picture);
    content["status"] =
        json!(failure.as_ref().map_or(Status::Answered, |failure| failure.code.status()));
    if let Some(failure) = failure {
        content["error"] = json!(failure);
    }
    content
}
