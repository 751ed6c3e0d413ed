//! The `after` rules of a mailbox, which flag or move a mail by its result.

use std::collections::BTreeMap;

use lazaret_core::{Status, excerpt, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const ENDED: [Status; 5] =
    [Status::Answered, Status::Halted, Status::Blocked, Status::Failed, Status::Cancelled];
const WAITING: [Status; 2] = [Status::Suspended, Status::OutcomeUnknown];

/// The system flags that a rule may set. The others would delete a mail, or mark it read.
const SYSTEM_FLAGS: [&str; 2] = ["\\Flagged", "\\Answered"];

/// What to do with one mail. A watcher stores this until it is done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filing {
    pub flag: Option<String>,
    pub folder: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { status = \"answered\", move = \"Done\" }"
)]
pub(crate) struct FilingRule {
    /// Without it, the rule is for every run that has ended.
    status: Option<String>,
    /// Fields of the output, each with the value that it must have.
    #[serde(default)]
    output: BTreeMap<String, Value>,
    /// The code of a caveat that the result must have.
    caveat: Option<String>,
    flag: Option<String>,
    #[serde(rename = "move")]
    pub(crate) folder: Option<String>,
}

impl FilingRule {
    pub(crate) fn check(&self) -> Result<(), String> {
        let has_status =
            |all: &[Status]| all.iter().any(|it| self.status.as_deref() == Some(it.as_str()));
        let is_keyword = |flag: &str| {
            !flag.is_empty()
                && flag.chars().all(|it| it.is_ascii_alphanumeric() || "$-_.".contains(it))
        };
        let is_allowed = |flag: &&String| {
            is_keyword(flag) || SYSTEM_FLAGS.iter().any(|it| it.eq_ignore_ascii_case(flag))
        };
        if let Some(status) =
            self.status.as_ref().filter(|_| !has_status(&ENDED) && !has_status(&WAITING))
        {
            let all = Vec::from_iter(ENDED.iter().chain(&WAITING).map(|it| it.as_str())).join(", ");
            return Err(format!("`{}` is not a status; they are {all}", excerpt(status)));
        }
        let fault = match (&self.flag, &self.folder) {
            (None, None) => "it needs a `flag`, a `move`, or both",
            (_, Some(_)) if has_status(&WAITING) => {
                "a mail whose run waits can be flagged, and is moved only when that run ends"
            }
            (Some(flag), _) if !is_allowed(&flag) => {
                r"`flag` is '\Flagged', '\Answered', or one word; mail is never deleted or marked read"
            }
            _ => return Ok(()),
        };
        Err(fault.to_owned())
    }

    /// `result` is a line of `lazaret run --json`.
    pub(crate) fn apply(&self, result: &Value) -> Option<Filing> {
        let has_status = match &self.status {
            Some(status) => result["status"] == *status,
            None => ENDED.iter().any(|it| result["status"] == it.as_str()),
        };
        let has_field = |(field, value): (&String, &Value)| {
            result["output"]
                .get(field)
                .is_some_and(|it| json::canonical(it) == json::canonical(value))
        };
        let has_caveat = |code: &String| {
            result["caveats"].as_array().into_iter().flatten().any(|it| it["code"] == *code)
        };
        (has_status && self.output.iter().all(has_field) && self.caveat.iter().all(has_caveat))
            .then(|| Filing { flag: self.flag.clone(), folder: self.folder.clone() })
    }
}
