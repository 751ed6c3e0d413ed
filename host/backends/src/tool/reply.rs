//! The fixed parts of a tool that replies to mail: its one argument, its result and its daily cap.

use std::collections::BTreeSet;

use lazaret_core::reply::{ReplyRules, is_plain_address};
use lazaret_core::{Effect, Error, excerpt};
use lazaret_kernel::ToolRules;

const INPUT: &str = r#"{"type": "object", "required": ["text"],
    "properties": {"text": {"type": "string", "pattern": "\\S", "maxLength": 50000}}}"#;
const OUTPUT: &str = r#"{"type": "object", "required": ["reply"], "additionalProperties": false,
    "properties": {"reply": {"enum": ["sent", "drafted"]}}}"#;

pub(super) fn contact_forms(listed: Vec<String>) -> Result<BTreeSet<String>, Error> {
    let each = |address: String| match is_plain_address(address.trim()) {
        true => Ok(address.trim().to_lowercase()),
        false => Err(Error::new(format_args!(
            "`contact_forms` lists mail addresses, and `{}` is not one",
            excerpt(&address)
        ))),
    };
    listed.into_iter().map(each).collect()
}

/// Adds to the operator's own `rules`. The cap is the last of the quotas.
pub(super) fn complete(
    mut rules: ToolRules,
    reply: ReplyRules,
    replies_per_day: u32,
) -> Result<ToolRules, Error> {
    if rules.effect != Effect::Write {
        return Err(Error::new("a reply is a write, so its `effect` must be \"write\""));
    }
    rules.description.get_or_insert_with(|| {
        "Replies to the mail, in plain text. Give only the body.".to_owned()
    });
    rules.input_schema = Some(INPUT.parse().map_err(Error::new)?);
    rules.output_schema = Some(OUTPUT.parse().map_err(Error::new)?);
    rules.sealed_arguments.insert("text".to_owned());
    rules.quotas.push(ReplyRules::daily_cap(replies_per_day));
    Ok(ToolRules { reply: Some(reply), is_trusted: true, ..rules })
}
