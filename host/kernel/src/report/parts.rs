//! What a result holds beside its own outcome: a result for each attachment, and the calls that were withheld.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::Report;

const ATTACHMENTS: &str = "attachments";
const WITHHELD: &str = "withheld_calls";

impl Report {
    /// The `source` of each of `parts` is its attachment's name.
    pub(crate) fn with_attachments(mut self, parts: &[Self]) -> Self {
        self.stored_fields
            .extend((!parts.is_empty()).then(|| (ATTACHMENTS.to_owned(), json!(parts))));
        self
    }

    pub(crate) fn with_withheld_calls(mut self, calls: &[Value]) -> Self {
        self.stored_fields.extend((!calls.is_empty()).then(|| (WITHHELD.to_owned(), calls.into())));
        self
    }

    /// The calls that an evaluation did not make. Each has `tool`, `arguments` and `needs_approval`.
    #[doc(hidden)]
    pub fn withheld_calls(&self) -> &[Value] {
        self.stored_fields.get(WITHHELD).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// Whether the agent was run on each of the input's attachments.
    #[doc(hidden)]
    pub fn is_by_attachment(&self) -> bool {
        self.stored_fields.contains_key(ATTACHMENTS)
    }

    /// A result for each attachment, if the agent was run on those, and otherwise this result.
    ///
    /// Each has the mail's run id and caveats. The first also has what it took to read the mail.
    #[doc(hidden)]
    pub fn each_result(&self) -> Vec<Cow<'_, Self>> {
        let stored = self.stored_fields.get(ATTACHMENTS).and_then(Value::as_array);
        let parts: Option<Vec<_>> =
            stored.and_then(|all| all.iter().map(|it| Self::from_stored(it).ok()).collect());
        let Some(mut parts) = parts else { return vec![Cow::Borrowed(self)] };
        let mut rest = self.spend;
        for part in &mut parts {
            (part.source, part.caveats) =
                (format!("{}#{}", self.source, part.source), self.caveats.clone());
            part.outcome
                .as_mut()
                .err()
                .into_iter()
                .for_each(|it| it.retryable &= self.is_retryable());
            rest.fuel = rest.fuel.saturating_sub(part.spend.fuel);
            rest.cost_micros = rest.cost_micros.saturating_sub(part.spend.cost_micros);
            rest.model_calls = rest.model_calls.saturating_sub(part.spend.model_calls);
            rest.tool_calls = rest.tool_calls.saturating_sub(part.spend.tool_calls);
        }
        parts.first_mut().into_iter().for_each(|first| first.spend += rest);
        parts.into_iter().map(Cow::Owned).collect()
    }
}
