//! One call to a model: reserve, send, settle, and try again if that may help.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lazaret_core::outcome::{Caveat, Code, Failure};
use lazaret_core::spend_limit::Cost;
use tracing::Instrument;

use super::api::MAX_STATE;
use super::conversation::{Completion, ModelTurn, NoAnswer, Prompt, Usage};
use super::dialect::WireSchema;
use super::expected::SchemaMismatch;
use super::http::Client;
use super::request_failure::{PROMPT_TOO_LONG, RequestFailure, malformed};
use super::{Model, ModelSource, Price};
use crate::effect::CallError;
use crate::failures::host_failed;
use crate::journal::{CallRecord, Charge, Payee};
use crate::outage::{Attempts, FailedAttempt, Sent, Slots};
use crate::owned;
use crate::tape::Wire;
use crate::tree::Run;
use crate::{Error, Size, Usd};

const MAX_ATTEMPTS: u32 = 4;

/// A token is at least a byte of the request. These are for what a provider adds of its own.
const UNSEEN_TOKENS: u64 = 512;

/// A model that is ready to be called.
pub(crate) struct Connection {
    pub(crate) name: String,
    backend: ModelSource<Client>,
    price: Price,
    max_output_tokens: u32,
    max_input_size: Size,
    /// The most that a call has cost above its worst case. Later calls reserve that much more.
    margin: AtomicU64,
    slots: Slots,
    /// What marks provider state as this model's. It stays the same across a resume.
    state_owner: String,
}

/// A prompt with what was derived from it for the wire.
struct Outgoing {
    prompt: Prompt,
    schema: Option<WireSchema>,
    body: String,
    /// The most that one request can cost.
    worst_case: u64,
}

impl Connection {
    pub(crate) fn open(name: &str, model: &Model) -> Result<Self, Error> {
        let price = model.price.unwrap_or_default();
        let (backend, state_owner) = match &model.backend {
            ModelSource::Http(endpoint) => {
                let owner = format!("{name} {} {}", endpoint.api.path(), endpoint.model);
                (ModelSource::Http(Client::new(endpoint)?), owner)
            }
            ModelSource::Scripted(script) => {
                (ModelSource::Scripted(script.clone()), name.to_owned())
            }
        };
        let Model { max_output_tokens, max_input_size, .. } = *model;
        Ok(Self {
            name: name.to_owned(),
            backend,
            price,
            max_output_tokens,
            max_input_size,
            margin: 0.into(),
            slots: Slots::new(model.concurrent),
            state_owner,
        })
    }

    /// Says how it stands with the server, without a call that costs anything.
    pub(crate) async fn probe(&self) -> Result<&'static str, String> {
        match &self.backend {
            ModelSource::Http(client) => client.probe().await,
            ModelSource::Scripted(_) => Ok("it is scripted"),
        }
    }

    pub(crate) async fn call(
        self: &Arc<Self>,
        prompt: Prompt,
        run: &Arc<Run>,
    ) -> Result<(ModelTurn, Option<SchemaMismatch>), CallError> {
        // Schema work recurses, so it is kept off the guest's fiber and its small stack.
        let model = self.clone();
        let outgoing =
            owned::blocking(move || model.outgoing(prompt)).await.map_err(|_| host_failed())??;
        let span = tracing::info_span!("model", name = self.name);
        let record =
            CallRecord::new(run, run.next_call(), format!("model:{}", self.name), None, &[]);
        let said = self.once(&record, &outgoing).instrument(span).await;
        record.end(&said, ModelTurn::to_json).await;
        let mut said = said?;

        let Outgoing { prompt, schema, .. } = outgoing;
        let Some(expected) = prompt.expected.filter(|_| said.tool_calls.is_empty()) else {
            return Ok((said, None));
        };
        let run = run.clone();
        let fit = move || {
            expected.fit(&mut said.text, schema.as_ref(), &run).map(|mismatch| (said, mismatch))
        };
        Ok(owned::blocking(fit).await.map_err(|_| host_failed())??)
    }

    fn outgoing(&self, mut prompt: Prompt) -> Result<Outgoing, Failure> {
        if let Some(instruction) = prompt.expected.as_ref().map(|expected| expected.instruction()) {
            prompt.instruct(&instruction);
        }
        prompt.drop_state_of_other_models(&self.state_owner);
        if prompt.size() + prompt.size_of_state() > self.max_input_size.bytes() {
            let (name, limit) = (&self.name, self.max_input_size);
            let subject = match prompt.size() > limit.bytes() {
                true => "the document",
                false => "the prompt, with the reasoning that has to be sent back,",
            };
            let message = format!(
                "{subject} is too long for the model `{name}`, which takes {limit}; nothing was cut or sent; \
                 raise `max_input_size` if it takes more"
            );
            return Err(Failure::new(Code::LimitExceeded, message));
        }
        let ((body, schema), marked) = match &self.backend {
            ModelSource::Http(client) => {
                let marked = client.endpoint.marks_for_caching().then(|| prompt.size_of_preamble());
                (client.encode(&prompt, self.max_output_tokens), marked.unwrap_or(0))
            }
            ModelSource::Scripted(_) => Default::default(),
        };
        let input = body.len().max(prompt.size()) as u64 + UNSEEN_TOKENS;
        let worst_case = self.price.worst_case(input, marked as u64, self.max_output_tokens.into());
        Ok(Outgoing { prompt, schema, body, worst_case })
    }

    /// What was paid for before the tree was resumed is not asked for again.
    async fn once(&self, record: &CallRecord, outgoing: &Outgoing) -> Result<ModelTurn, CallError> {
        if let Some(said) = record.recalled()? {
            return Ok(said.and_then(ModelTurn::from_json).ok_or_else(host_failed)?);
        }
        record.begin().await?;
        let (run, worst_case) = (&record.run, outgoing.worst_case);
        let payee = || Payee::Model {
            name: &self.name,
            worst_case,
            margin: self.margin.load(Ordering::Relaxed),
        };
        let send = || self.send(outgoing, run);
        let said = match self.backend {
            ModelSource::Http(_) => {
                let attempts = Attempts::new(run, &record.target, Code::ModelFailed, MAX_ATTEMPTS);
                attempts.through(&self.slots).send(payee, send).await?
            }
            // A script has no outages.
            ModelSource::Scripted(_) => {
                let _slot = self.slots.take(run).await;
                let charge = Charge::open(run, payee()).await?;
                let (said, cost) = send().await;
                charge.settle(cost);
                said.map_err(|miss| Failure::new(Code::ModelFailed, miss.message))
            }
        };
        said.flatten().map_err(|failure| CallError::Recoverable(failure.into()))
    }

    async fn send(&self, outgoing: &Outgoing, run: &Run) -> Sent<Result<ModelTurn, Failure>> {
        let sent = match &self.backend {
            ModelSource::Http(client) => client.post(outgoing.body.clone()).await,
            ModelSource::Scripted(script) => {
                script(&outgoing.prompt).play(&outgoing.prompt, self.max_output_tokens).await
            }
        };
        let Completion { mut said, usage } = match sent {
            Ok(completion) => completion,
            Err(RequestFailure { cause, cost, usage, retry, symptom }) => {
                let cost = self.cost_of(usage, outgoing).map_or(cost, Cost::Known);
                tracing::debug!(cause, "no completion");
                let failure = self.failed(&cause);
                return match symptom {
                    Some(symptom) => {
                        (Err(FailedAttempt { symptom, retry, message: failure.message }), cost)
                    }
                    None => (Ok(Err(failure)), cost),
                };
            }
        };
        tracing::debug!(?usage, "completed");
        if let Ok(ModelTurn { state: Some(state), .. }) = &mut said {
            state.owner.clone_from(&self.state_owner);
        }
        if usage.is_complete && looks_cut(&outgoing.prompt, usage) {
            let message = "the model's server counted far fewer tokens than were sent, so it may have cut the document";
            run.tree().add_caveat(Caveat::new("input_may_be_cut", message));
        }
        let cost = self.cost_of(usage, outgoing).map_or(Cost::Unknown, Cost::Known);
        (Ok(said.map_err(|why| self.no_answer(why))), cost)
    }

    /// Incomplete usage counts only if it already passes the worst case.
    fn cost_of(&self, usage: Usage, outgoing: &Outgoing) -> Option<u64> {
        let cost = self.price.of(usage);
        let excess = cost.saturating_sub(outgoing.worst_case);
        if excess > self.margin.fetch_max(excess, Ordering::Relaxed) {
            tracing::warn!(
                "cost overrun: a call to the model `{}` cost {} above its worst case, so later calls reserve that much more; \
                 check that its server honours the cap on output tokens",
                self.name,
                Usd(excess)
            );
        }
        (usage.is_complete || excess > 0).then_some(cost)
    }

    fn no_answer(&self, why: NoAnswer) -> Failure {
        self.failed(&match why {
            NoAnswer::Refused => "it refused the request".to_owned(),
            NoAnswer::Truncated => {
                format!(
                    "its answer was truncated at {} tokens; raise `max_output_tokens`",
                    self.max_output_tokens
                )
            }
            NoAnswer::PromptTooLong => PROMPT_TOO_LONG.to_owned(),
            NoAnswer::Unfinished(field) => {
                format!("it stopped without finishing, with a `{field}` that is not a success")
            }
            NoAnswer::Malformed(field) => malformed(field),
            NoAnswer::TooMuchState(field) => format!(
                "the reasoning in `{field}` has to be sent back, and is larger than the limit of {MAX_STATE}; \
                 have it reason less, with `extra`"
            ),
        })
    }

    fn failed(&self, cause: &str) -> Failure {
        Failure::new(
            Code::ModelFailed,
            format!("the model `{}` gave no answer: {cause}", self.name),
        )
    }
}

/// Some local servers drop what does not fit their context and say nothing. Prose runs at about four
/// bytes a token. So the signs are far more than that, or more than that with a count that just
/// fills a context, whose size is a power of two.
fn looks_cut(prompt: &Prompt, usage: Usage) -> bool {
    let (bytes, tokens) = (prompt.size() as u64, usage.input);
    let fills_a_context = tokens > 1_024
        && tokens.checked_next_power_of_two().is_some_and(|context| context - tokens <= 8);
    (bytes > 16 << 10 && bytes / 8 > tokens) || (fills_a_context && bytes / 4 > tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_just_fills_a_context_is_a_sign_of_a_cut() {
        let cut = |bytes, input| {
            looks_cut(
                &Prompt { instructions: "x".repeat(bytes), ..Prompt::default() },
                Usage { input, ..Usage::default() },
            )
        };
        assert!(cut(31_000, 4_096) && cut(15_000, 2_047) && cut(100_000, 5_000));
        assert!(!cut(31_000, 7_000) && !cut(8_000, 2_048) && !cut(500, 10));
    }
}
