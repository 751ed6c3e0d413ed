//! The defaults that `provider = "..."` sets. Keys that the operator writes override them.

use reqwest::Url;
use serde::Deserialize;

use super::Api;

/// Large enough for reasoning, and accepted by every current model.
pub(super) const MAX_OUTPUT_TOKENS: u32 = 8_192;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Provider {
    OpenAi,
    Anthropic,
    Gemini,
    Azure,
    OpenRouter,
    Ollama,
}

impl Provider {
    pub(super) fn api(self, base_url: &Url) -> Api {
        // Azure's older addresses name a deployment, and do not serve Responses.
        let path = base_url.path();
        let is_chat = path.contains("/deployments/") || path.ends_with(Api::OpenAiChat.path());
        match self {
            Self::OpenAi | Self::Azure if !is_chat => Api::OpenAiResponses,
            Self::Anthropic => Api::Anthropic,
            _ => Api::OpenAiChat,
        }
    }

    /// The default `base_url`. Azure has none, since each resource has its own host.
    pub(super) fn base_url(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some("https://api.openai.com"),
            Self::Anthropic => Some("https://api.anthropic.com"),
            Self::Gemini => Some("https://generativelanguage.googleapis.com"),
            Self::Azure => None,
            Self::OpenRouter => Some("https://openrouter.ai"),
            Self::Ollama => Some("http://127.0.0.1:11434"),
        }
    }

    /// Appends the API's version path, such as `/v1`, to a `base_url` that lacks it.
    pub(super) fn complete(self, base_url: &mut Url) {
        let path = match self {
            Self::OpenAi | Self::Anthropic | Self::Ollama => "/v1",
            Self::Gemini => "/v1beta/openai",
            Self::Azure => "/openai/v1",
            Self::OpenRouter => "/api/v1",
        };
        if path.starts_with(&format!("{}/", base_url.path().trim_end_matches('/'))) {
            base_url.set_path(path);
        }
    }

    pub(super) fn key_env(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some("OPENAI_API_KEY"),
            Self::Anthropic => Some("ANTHROPIC_API_KEY"),
            Self::Gemini => Some("GEMINI_API_KEY"),
            Self::Azure => Some("AZURE_OPENAI_API_KEY"),
            Self::OpenRouter => Some("OPENROUTER_API_KEY"),
            Self::Ollama => None,
        }
    }
}
