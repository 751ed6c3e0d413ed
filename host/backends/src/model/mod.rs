//! Models: a provider's over HTTP, or a scripted one for tests.

mod api;
mod completion;
mod connection;
mod dialect;
mod endpoint;
mod error_reply;
mod extra;
mod http;
mod preset;
mod price;
mod request_failure;
mod scripted;
mod table;

use std::fmt;
use std::num::NonZeroU16;
use std::sync::Arc;

use lazaret_core::{Error, Setting, Size, Usd};
use lazaret_kernel::Prompt;
use serde_json::{Value, json};

pub use self::connection::ModelConnection;
pub use self::endpoint::Endpoint;
use self::price::Price;
pub use self::scripted::Reply;
pub use self::table::ModelTable;

/// A wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// OpenAI Chat Completions, which llama.cpp, Ollama and vLLM also serve.
    OpenAiChat,
    /// OpenAI Responses.
    OpenAiResponses,
    /// Anthropic Messages.
    Anthropic,
}

/// A model, with its price and its limits.
#[derive(Debug, Clone)]
#[must_use]
pub struct Model {
    backend: ModelSource<Endpoint>,
    price: Option<Price>,
    max_output_tokens: u32,
    max_input_size: Size,
    /// The most requests that it is sent at once.
    concurrent: Option<NonZeroU16>,
    /// The most that one picture can cost, in tokens. `None` if it takes no pictures.
    tokens_per_image: Option<u32>,
}

#[derive(Clone)]
enum ModelSource<Http> {
    Http(Http),
    Scripted(Arc<dyn Fn(&Prompt) -> Reply + Send + Sync>),
}

impl Model {
    /// A model behind an HTTP endpoint.
    pub fn http(endpoint: Endpoint) -> Self {
        Self::new(ModelSource::Http(endpoint), None)
    }

    /// A stand-in for tests, which answers with `script`. It is free unless given a price, and its
    /// calls are budgeted and checked like any other's.
    pub fn scripted(script: impl Fn(&Prompt) -> Reply + Send + Sync + 'static) -> Self {
        Self::new(ModelSource::Scripted(Arc::new(script)), Some(Price::default()))
    }

    fn new(backend: ModelSource<Endpoint>, price: Option<Price>) -> Self {
        Self {
            backend,
            price,
            max_output_tokens: 1_024,
            max_input_size: Size::mib(4),
            concurrent: None,
            tokens_per_image: None,
        }
    }

    /// Sets what a million tokens cost, in and out. A free model states zero.
    pub fn price(mut self, per_million_input: Usd, per_million_output: Usd) -> Self {
        let (input, output) = (per_million_input, per_million_output);
        self.price = Some(Price { input, output, ..self.price.unwrap_or_default() });
        self
    }

    /// Caps each answer, reasoning included. The default is 1,024.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.max_output_tokens = tokens;
        self
    }

    /// Refuses to send a longer prompt. The default is 4 MiB.
    pub fn max_input_size(mut self, size: Size) -> Self {
        self.max_input_size = size;
        self
    }

    /// Whether `images = true` is set.
    #[doc(hidden)]
    pub fn takes_pictures(&self) -> bool {
        self.tokens_per_image.is_some()
    }

    /// Whether a prompt leaves this machine.
    #[doc(hidden)]
    pub fn is_remote(&self) -> bool {
        matches!(&self.backend, ModelSource::Http(endpoint) if !crate::http::is_loopback(&endpoint.url))
    }

    /// The host that gets its prompts, or `None` for a scripted model.
    #[doc(hidden)]
    pub fn host(&self) -> Option<String> {
        let ModelSource::Http(endpoint) = &self.backend else { return None };
        Some(crate::http::host_of(&endpoint.url))
    }

    /// The provider's name for the model, or `None` for a scripted model.
    #[doc(hidden)]
    pub fn providers_name(&self) -> Option<&str> {
        if let ModelSource::Http(endpoint) = &self.backend { Some(&endpoint.model) } else { None }
    }

    /// A copy for `lazaret doctor --call`, which shows the server's errors in full. `None` for a scripted
    /// model.
    #[doc(hidden)]
    pub fn for_test_call(&self) -> Option<Self> {
        let ModelSource::Http(endpoint) = &self.backend else { return None };
        let endpoint = Endpoint { is_test_call: true, ..endpoint.clone() };
        Some(Self { backend: ModelSource::Http(endpoint), ..self.clone() })
    }

    /// The model as the lock file records it.
    #[doc(hidden)]
    pub fn reviewed(&self) -> Value {
        let Self {
            backend,
            price,
            max_output_tokens,
            max_input_size,
            concurrent: _,
            tokens_per_image,
        } = self;
        let mut all = match backend {
            ModelSource::Http(endpoint) => endpoint.reviewed(),
            ModelSource::Scripted(_) => json!({"scripted": true}),
        };
        let mut record = |key: &str, pick: fn(Price) -> Option<Usd>| {
            all[key] = json!(price.and_then(pick).map(|price| price.to_string()));
        };
        record("usd_per_million_input", |price| Some(price.input));
        record("usd_per_million_output", |price| Some(price.output));
        record("usd_per_million_cached_input", |price| price.cached_input);
        record("usd_per_million_cache_write", |price| price.cache_write);
        all["max_output_tokens"] = json!(max_output_tokens);
        all["images"] = json!(tokens_per_image.is_some());
        all["tokens_per_image"] = json!(tokens_per_image);
        all["max_input_size"] = json!(max_input_size.to_string());
        all
    }

    /// Checks that a paid model has a money budget, and that a model under a money budget states its price.
    #[doc(hidden)]
    pub fn suits_budget(&self, has_budget: bool) -> Result<(), Error> {
        match self.price {
            None if has_budget => Err(Error::new(
                "there is a money budget, but this model states no price; \
                 set `usd_per_million_input` and `usd_per_million_output` (0 if it is free)",
            )),
            Some(price) if !price.is_free() && !has_budget => Err(Error::new(format_args!(
                "this model has a price, so it needs a budget; set `cost_usd` under [limits], or {}",
                Setting::MaxCost
            ))),
            _ => Ok(()),
        }
    }
}

impl<Http: fmt::Debug> fmt::Debug for ModelSource<Http> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(endpoint) => endpoint.fmt(f),
            Self::Scripted(_) => f.write_str("Scripted"),
        }
    }
}
