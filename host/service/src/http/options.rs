//! What a request to start a run says in its query and its headers.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::time::Duration;

use axum::http::HeaderMap;
use lazaret::front::Narrowing;
use lazaret::{Count, Size, Timeout, Usd};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::refusal::{Kind, Refusal};

const MAX_KEY: usize = 255;

/// An unknown key is refused, since a misspelt restriction would otherwise run with more.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// The name of a raw document, whose extension can tell its kind.
    pub(super) name: Option<String>,
    /// The agent's input, as JSON. With an empty body, the run then has no document.
    pub(super) input: Option<String>,
    /// The model for every slot. It must be in the scope.
    pub(super) model: Option<String>,
    /// Keep only these capabilities, separated by commas.
    allow: Option<String>,
    /// Keep only these accounts. If that is one, the documents are taken to be its.
    accounts: Option<String>,
    /// Keep only these classifications.
    classifications: Option<String>,
    /// A lower limit on fuel.
    #[param(value_type = Option<u64>, maximum = 18446744073709551615u64)]
    fuel: Option<u64>,
    /// A lower limit on each sandbox's memory.
    #[param(value_type = Option<u64>, maximum = 18446744073709551615u64)]
    memory_bytes: Option<u64>,
    /// A lower limit on time. The wait in the queue does not count.
    #[param(value_type = Option<u64>, minimum = 1, maximum = 18446744073709551615u64)]
    timeout_ms: Option<NonZeroU64>,
    /// A lower limit on money, in millionths of a dollar.
    #[param(value_type = Option<u64>, maximum = 18446744073709551615u64)]
    max_cost_micros: Option<u64>,
}

impl Options {
    pub(super) fn narrowing(&self) -> Result<Narrowing, Refusal> {
        let list = |text: &Option<String>| -> Option<BTreeSet<String>> {
            Some(
                text.as_ref()?
                    .split(',')
                    .map(str::trim)
                    .filter(|it| !it.is_empty())
                    .map(str::to_owned)
                    .collect(),
            )
        };
        let allow =
            list(&self.allow).map(|all| all.iter().map(|it| it.parse()).collect::<Result<_, _>>());
        let mut narrowing = Narrowing {
            allow: allow
                .transpose()
                .map_err(|error| Kind::InvalidInput.because(format_args!("`allow`: {error}")))?,
            accounts: list(&self.accounts),
            classifications: list(&self.classifications),
            ..Narrowing::default()
        };
        narrowing.limits.fuel = self.fuel.map(Count);
        narrowing.limits.memory = self.memory_bytes.map(Size);
        narrowing.limits.timeout =
            self.timeout_ms.map(|ms| Timeout(Duration::from_millis(ms.get())));
        narrowing.limits.cost_usd = self.max_cost_micros.map(Usd);
        Ok(narrowing)
    }
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<Vec<u8>>, Refusal> {
    match headers.get("idempotency-key").map(|key| key.as_bytes()) {
        Some(key) if key.is_empty() || key.len() > MAX_KEY => Err(Kind::InvalidInput
            .because(format_args!("an Idempotency-Key has from 1 to {MAX_KEY} characters"))),
        key => Ok(key.map(<[u8]>::to_vec)),
    }
}

pub(super) fn prefers_an_id(headers: &HeaderMap) -> bool {
    let all = headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
    all.flat_map(|value| value.split(',')).any(|it| it.trim().eq_ignore_ascii_case("respond-async"))
}
