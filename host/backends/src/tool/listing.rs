//! The tool definitions that an MCP server lists. They are untrusted until the operator pins their digest.

use lazaret_core::schema::ordered::ORDER;
use lazaret_core::{Error, Escaped, OrderedJson, Schema, excerpt, json, suggestion};
use lazaret_engine::Sha;
use lazaret_kernel::ToolRules;
use serde_json::Value;

pub fn are_pinned_by(words: &Value, pin: &str) -> bool {
    Sha::of(&[json::canonical(words).as_bytes()]).is_pinned_by(pin)
}

/// The server's definition of a tool. Fails unless it matches `pin`.
pub(super) fn pinned_words(listing: &[Value], name: &str, pin: &str) -> Result<Value, Error> {
    match words(listing, name)? {
        words if are_pinned_by(&words, pin) => Ok(words),
        words => Err(to_review(
            "what its server says of it is not what `sha256` pins; to accept that,",
            &words,
        )),
    }
}

fn words(listing: &[Value], name: &str) -> Result<Value, Error> {
    listing.iter().find(|listed| listed["name"] == name).cloned().ok_or_else(|| {
        let near =
            excerpt(&suggestion(name, listing.iter().filter_map(|listed| listed["name"].as_str())));
        Error::new(format_args!("its server has no tool `{}`{near}", excerpt(name)))
    })
}

fn to_review(cause: &str, words: &Value) -> Error {
    let text = json::canonical(words);
    let (digest, text) = (Sha::of(&[text.as_bytes()]), Escaped(&text));
    Error::new(format_args!("{cause} read the following and set `sha256 = \"{digest}\"`: {text}"))
}

/// Fills in a missing description or schema from the server's pinned definition. The operator's own win.
pub(super) fn fill_in(
    tool: &mut ToolRules,
    listing: &[Value],
    name: &str,
    pin: Option<&str>,
) -> Result<(), Error> {
    let Some(pin) = pin else {
        let words = words(listing, name)?;
        let cause =
            "a server's words reach no model until you pin them; give an `input_schema`, or";
        return tool.input_schema.as_ref().map(drop).ok_or_else(|| to_review(cause, &words));
    };
    let mut words = pinned_words(listing, name, pin)?;
    tool.description =
        tool.description.take().or_else(|| words["description"].as_str().map(str::to_owned));
    for (own, key, theirs) in [
        (&mut tool.input_schema, "input_schema", words["inputSchema"].take()),
        (&mut tool.output_schema, "output_schema", words["outputSchema"].take()),
    ] {
        if own.is_none() && theirs != Value::Null {
            *own = Some(Schema::from_manifest(in_required_order(theirs)).map_err(|error| {
                Error::new(format_args!(
                    "the server's schema cannot be used, so give an `{key}`: {error}"
                ))
            })?);
        }
    }
    Ok(())
}

/// Orders properties as in `required`, which common SDKs write in parameter order. The server's key order is
/// not used, because a pin does not cover it.
fn in_required_order(mut schema: Value) -> OrderedJson {
    if let Some(required) = schema.get("required").cloned() {
        schema[ORDER] = required;
    }
    OrderedJson(schema)
}
