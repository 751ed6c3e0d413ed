//! What an MCP server says of a tool. Those are a stranger's words until the operator pins them.

use lazaret_core::json;
use lazaret_core::text::{Escaped, excerpt, suggestion};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Tool;
use crate::{Error, Schema};

/// The operator's description and schemas stand. A pinned server's fill in for those not given.
pub(super) fn fill_in(
    tool: &mut Tool,
    listing: &[rmcp::model::Tool],
    name: &str,
    pin: Option<&str>,
) -> Result<(), Error> {
    let listed = listing.iter().find(|listed| listed.name == name).ok_or_else(|| {
        let near = excerpt(&suggestion(name, listing.iter().map(|listed| &*listed.name)));
        Error::new(format_args!("its server has no tool `{}`{near}", excerpt(name)))
    })?;
    let mut words = json!({
        "name": name, "description": listed.description,
        "inputSchema": *listed.input_schema, "outputSchema": listed.output_schema.as_deref(),
    });
    let text = json::canonical(&words);
    let digest = Sha256::digest(&text);
    let to_review = |cause: &str| {
        let (digest, text) = (crate::hex(&digest), Escaped(&text));
        Error::new(format_args!(
            "{cause} read the following and set `sha256 = \"{digest}\"`: {text}"
        ))
    };
    match pin {
        None if tool.input_schema.is_some() => return Ok(()),
        None => {
            return Err(to_review(
                "a server's words reach no model until you pin them; give an `input_schema`, or",
            ));
        }
        Some(pin) if !crate::is_pinned_by(&digest, pin) => {
            return Err(to_review(
                "what its server says of it is not what `sha256` pins; to accept that,",
            ));
        }
        Some(_) => {}
    }
    tool.description =
        tool.description.take().or_else(|| listed.description.as_deref().map(str::to_owned));
    for (own, key, theirs) in [
        (&mut tool.input_schema, "input_schema", words["inputSchema"].take()),
        (&mut tool.output_schema, "output_schema", words["outputSchema"].take()),
    ] {
        if own.is_none() && theirs != Value::Null {
            *own = Some(Schema::from_manifest(theirs).map_err(|error| {
                Error::new(format_args!(
                    "the server's schema cannot be used, so give an `{key}`: {error}"
                ))
            })?);
        }
    }
    Ok(())
}
