//! Builds the JSON entry for an attachment in a parsed document.

use lazaret_core::{Code, Failure, Setting, Status};
use serde_json::{Value, json};

use crate::sandbox::FilePart;

/// In pixels.
const LARGE_PICTURE: u64 = 200_000;

/// The content of a part that was not read.
pub(super) fn nothing() -> Value {
    json!({"kind": "unknown", "text": "", "warnings": [], "links": [], "attachments": []})
}

pub(super) fn items<'a>(part: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    part.get(key).and_then(Value::as_array).into_iter().flatten()
}

/// Whether this is too small to be a scan or a screenshot.
pub(super) fn is_small_picture(content: &Value) -> bool {
    let side = |key| content["image"][key].as_u64();
    side("width").zip(side("height")).is_some_and(|(width, height)| {
        let could_be_a_screenshot = width.max(height) >= 500 && width.min(height) >= 300;
        width.saturating_mul(height) < LARGE_PICTURE && !could_be_a_screenshot
    })
}

/// A small picture within the text is not read, and does not count as unread.
pub(crate) fn is_logo(entry: &Value) -> bool {
    entry["inline"] == true && is_small_picture(entry)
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
