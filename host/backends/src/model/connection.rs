//! The kernel's [`ModelBackend`]: encodes a prompt, sends it and prices the reply.

use std::num::NonZeroU16;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use lazaret_core::{Caveat, Code, Cost, Error, Failure, Size};
use lazaret_kernel::{
    BackendError, ModelBackend, ModelRequest, ModelTurn, ModelUsage, Permit, Prompt, ReadyModel,
    Sent, SharedBreaker,
};

use super::api::MAX_STATE;
use super::completion::{Completion, NoAnswer, Usage};
use super::dialect::WireSchema;
use super::http::Client;
use super::price::Price;
use super::request_failure::{PROMPT_TOO_LONG, RequestFailure, malformed};
use super::{Model, ModelSource};

/// The input estimate is one token per byte of the request, plus this many for what the provider adds.
const UNSEEN_TOKENS: u64 = 512;

/// A model whose key has been read.
pub struct ModelConnection {
    name: String,
    source: ModelSource<Client>,
    price: Price,
    max_output_tokens: u32,
    max_input_size: Size,
    concurrent: Option<NonZeroU16>,
    tokens_per_image: Option<u32>,
    /// Tags provider state as belonging to this model. The tag stays the same across a resume.
    state_owner: String,
}

/// A prompt with its encoded request body, rewritten schema and worst-case cost.
struct EncodedPrompt {
    model: Arc<ModelConnection>,
    prompt: Prompt,
    schema: Option<WireSchema>,
    body: String,
    worst_case: u64,
}

impl ModelConnection {
    /// Reads the model's key and builds its client. This blocks, since it may load the system's certificates.
    pub fn open(name: &str, model: &Model) -> Result<Self, Error> {
        let (name, price) = (name.to_owned(), model.price.unwrap_or_default());
        let (source, state_owner) = match &model.backend {
            ModelSource::Http(endpoint) => {
                let owner = format!("{name} {} {}", endpoint.api.path(), endpoint.model);
                (ModelSource::Http(Client::new(endpoint)?), owner)
            }
            ModelSource::Scripted(script) => (ModelSource::Scripted(script.clone()), name.clone()),
        };
        let Model { max_output_tokens, max_input_size, concurrent, tokens_per_image, .. } = *model;
        Ok(Self {
            name,
            source,
            price,
            max_output_tokens,
            max_input_size,
            concurrent,
            tokens_per_image,
            state_owner,
        })
    }

    pub fn into_ready(self, breaker: Arc<SharedBreaker>) -> ReadyModel {
        // A scripted model has no outages, so it needs no circuit breaker.
        let breaker = matches!(self.source, ModelSource::Http(_)).then_some(breaker);
        let model = Arc::new(self);
        ReadyModel::new(&model.name, model.clone(), model.concurrent, breaker)
    }

    /// Checks the model's server and describes its state, without making a paid call.
    pub async fn probe(&self) -> Result<&'static str, String> {
        match &self.source {
            ModelSource::Http(client) => client.probe().await,
            ModelSource::Scripted(_) => Ok("it is scripted"),
        }
    }

    fn audited(&self, usage: Usage, served: Option<String>) -> ModelUsage {
        let asked = match &self.source {
            ModelSource::Http(client) => Some(client.endpoint.model.clone()),
            ModelSource::Scripted(_) => None,
        };
        let counted = |tokens: u64| Some(tokens).filter(|it| usage.is_complete || *it > 0);
        ModelUsage {
            served_model: served.filter(|name| Some(name) != asked.as_ref()),
            provider_model: asked,
            input_tokens: counted(usage.input),
            cached_tokens: Some(usage.cached).filter(|it| *it > 0),
            output_tokens: counted(usage.output),
        }
    }

    fn no_answer(&self, why: NoAnswer) -> BackendError {
        BackendError::Failed(match why {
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
}

impl ModelBackend for ModelConnection {
    fn prepare(self: Arc<Self>, mut prompt: Prompt) -> Result<Box<dyn ModelRequest>, Failure> {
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
        let ((body, schema), marked) = match &self.source {
            ModelSource::Http(client) => {
                let marked = client.endpoint.marks_for_caching().then(|| prompt.size_of_preamble());
                (client.encode(&prompt, self.max_output_tokens), marked.unwrap_or(0))
            }
            ModelSource::Scripted(_) => Default::default(),
        };
        // A picture is billed by its size in pixels, and not by its Base64.
        let encoded: usize = prompt.pictures().map(|picture| picture.jpeg.len() / 3 * 4).sum();
        let pictures =
            prompt.pictures().count() as u64 * u64::from(self.tokens_per_image.unwrap_or(0));
        let input =
            body.len().saturating_sub(encoded).max(prompt.size()) as u64 + pictures + UNSEEN_TOKENS;
        let worst_case = self.price.worst_case(input, marked as u64, self.max_output_tokens.into());
        Ok(Box::new(EncodedPrompt { model: self, prompt, schema, body, worst_case }))
    }

    fn takes_pictures(&self) -> bool {
        self.tokens_per_image.is_some()
    }
}

impl ModelRequest for EncodedPrompt {
    fn worst_case(&self) -> u64 {
        self.worst_case
    }

    fn send(&self, permit: Permit) -> BoxFuture<'_, Sent<ModelTurn>> {
        Box::pin(async move {
            let Self { model, prompt, body, .. } = self;
            // A request that is cut off is audited too.
            permit.report_usage(model.audited(Usage::default(), None));
            let sent = match &model.source {
                ModelSource::Http(client) => client.post(body.clone()).await,
                ModelSource::Scripted(script) => {
                    script(prompt).play(prompt, model.max_output_tokens).await
                }
            };
            let Completion { mut said, usage, model: served } = match sent {
                Ok(completion) => completion,
                Err(RequestFailure { cause, cost, usage, retry, symptom }) => {
                    tracing::debug!(cause, "no completion");
                    permit.report_usage(model.audited(usage, None));
                    let error = match symptom {
                        Some(symptom) => BackendError::ServiceFault(symptom, retry, cause),
                        None => BackendError::Failed(cause),
                    };
                    return (Err(error), self.cost_of(usage, cost));
                }
            };
            tracing::debug!(?usage, "completed");
            permit.report_usage(model.audited(usage, served));
            if let Ok(ModelTurn { state: Some(state), .. }) = &mut said {
                state.owner.clone_from(&model.state_owner);
            }
            if usage.is_complete && seems_truncated(prompt, usage) {
                let message = "the model's server counted far fewer tokens than were sent, so it may have cut the document";
                permit.add_caveat(Caveat::new("input_may_be_cut", message));
            }
            (said.map_err(|why| model.no_answer(why)), self.cost_of(usage, Cost::Unknown))
        })
    }

    fn restore(&self, answer: &str) -> Option<String> {
        self.schema.as_ref()?.restore(answer)
    }
}

impl EncodedPrompt {
    /// The cost of `usage`. Incomplete usage is used only if it already exceeds the worst case.
    fn cost_of(&self, usage: Usage, otherwise: Cost) -> Cost {
        let cost = self.model.price.of(usage);
        if usage.is_complete || cost > self.worst_case { Cost::Known(cost) } else { otherwise }
    }
}

/// Guesses whether the server silently truncated the prompt, as some local servers do. Prose has about four
/// bytes per token. The signs are over eight bytes per token in a large prompt, or over four with a token
/// count at or just under a power of two, the usual size of a context window.
fn seems_truncated(prompt: &Prompt, usage: Usage) -> bool {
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
            seems_truncated(
                &{
                    let mut prompt = Prompt::default();
                    prompt.instruct(&"x".repeat(bytes));
                    prompt
                },
                Usage { input, ..Usage::default() },
            )
        };
        assert!(cut(31_000, 4_096) && cut(15_000, 2_047) && cut(100_000, 5_000));
        assert!(!cut(31_000, 7_000) && !cut(8_000, 2_048) && !cut(500, 10));
    }
}
