//! The answers of a scripted model.

use std::time::Duration;

use lazaret_core::Cost;
use lazaret_kernel::{ModelTurn, Prompt, ToolCall};

use super::completion::{Completion, NoAnswer, Usage};
use super::request_failure::RequestFailure;

const BYTES_PER_TOKEN: usize = 4;

/// What a [scripted model](super::Model::scripted) answers.
///
/// Its usage is one token for every four bytes.
#[derive(Debug, Clone)]
#[must_use]
pub struct Reply {
    /// `None` if no rule of the script matched the prompt.
    said: Option<Result<ModelTurn, NoAnswer>>,
    delay: Duration,
}

impl Reply {
    /// An answer in words or JSON.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            said: Some(Ok(ModelTurn { text: text.into(), ..ModelTurn::default() })),
            delay: Duration::ZERO,
        }
    }

    /// A refusal to answer.
    pub fn refusal() -> Self {
        Self { said: Some(Err(NoAnswer::Refused)), delay: Duration::ZERO }
    }

    /// Adds a request for a tool. `arguments` is JSON.
    pub fn tool_call(mut self, name: &str, arguments: &str) -> Self {
        if let Some(Ok(ModelTurn { tool_calls, .. })) = &mut self.said {
            let id = format!("call_{}", tool_calls.len());
            tool_calls.push(ToolCall {
                id,
                name: name.to_owned(),
                arguments: arguments.to_owned(),
            });
        }
        self
    }

    /// Delays the reply by this long.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub(super) fn unscripted() -> Self {
        Self { said: None, delay: Duration::ZERO }
    }

    pub(super) async fn play(
        self,
        prompt: &Prompt,
        max_output_tokens: u32,
    ) -> Result<Completion, RequestFailure> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let unscripted = || RequestFailure {
            cost: Cost::Known(0),
            ..RequestFailure::unusable("none of its `replies` matches".to_owned())
        };
        let said = self.said.ok_or_else(unscripted)?;
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let (written, cap) =
            (tokens(said.as_ref().map_or(0, ModelTurn::size)), u64::from(max_output_tokens));
        Ok(Completion {
            model: None,
            said: if written > cap { Err(NoAnswer::Truncated) } else { said },
            usage: Usage {
                input: tokens(prompt.size()),
                output: written.min(cap),
                is_complete: true,
                ..Usage::default()
            },
        })
    }
}
