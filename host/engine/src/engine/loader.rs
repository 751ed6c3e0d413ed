//! Shares compiled components in memory while they are in use, and caches compile failures.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use lazaret_core::{Error, lock};
use tokio::sync::OnceCell;
use wasmtime::component::Component;

use super::LoadError;
use super::cache::Cache;
use crate::{Agent, Recent, blocking};

const REMEMBERED_REFUSALS: usize = 256;

type Digest = [u8; 32];
type Loaded = Result<Arc<Component>, LoadError>;

pub(super) struct Loader {
    pub(super) cache: Arc<Cache>,
    compile_timeout: Duration,
    state: Mutex<LoaderState>,
}

struct LoaderState {
    in_use: HashMap<Digest, Weak<Component>>,
    /// Concurrent loads of one agent share a cell, so it is compiled only once.
    loading: HashMap<Digest, Weak<OnceCell<Loaded>>>,
    refusals: Recent<Digest, CachedRefusal>,
}

#[derive(Clone)]
struct CachedRefusal {
    error: LoadError,
    /// When the agent may be compiled again, if ever.
    until: Option<Instant>,
}

impl Loader {
    pub(super) fn new(cache: Cache, compile_timeout: Duration) -> Self {
        let (in_use, loading) = Default::default();
        let state = LoaderState { in_use, loading, refusals: Recent::new(REMEMBERED_REFUSALS) };
        Self { cache: Arc::new(cache), compile_timeout, state: Mutex::new(state) }
    }

    pub(super) async fn load(&self, agent: &Agent) -> Loaded {
        let digest = agent.digest();
        let cell = {
            let mut state = lock(&self.state);
            if let Some(known) = state.known(&digest) {
                return known;
            }
            state.cell_for(digest)
        };
        cell.get_or_init(|| self.load_uncached(agent)).await.clone()
    }

    async fn load_uncached(&self, agent: &Agent) -> Loaded {
        let (cache, theirs, span) = (self.cache.clone(), agent.clone(), tracing::Span::current());
        let loading = blocking(move || span.in_scope(|| cache.load_or_compile(&theirs)));
        let crashed = |_| Err(LoadError::Invalid(Error::new("the compiler crashed on it")));
        let loaded = loading.await.unwrap_or_else(crashed).map(Arc::new);

        let (mut state, digest, now) = (lock(&self.state), agent.digest(), Instant::now());
        state.loading.remove(&digest);
        let (error, until) = match &loaded {
            Ok(code) => {
                state.in_use.insert(digest, Arc::downgrade(code));
                return loaded;
            }
            // Not cached: a failure other than a limit may be a temporary system fault.
            Err(LoadError::Invalid(_)) => return loaded,
            // Back off after a second timeout, or one agent could monopolise the compiler.
            Err(error @ LoadError::TimedOut(_)) => match state.refusals.get(&digest) {
                Some(_) => (error, now.checked_add(self.compile_timeout)),
                None => (error, Some(now)),
            },
            Err(error) => (error, None),
        };
        state.refusals.insert(digest, CachedRefusal { error: error.clone(), until });
        loaded
    }
}

impl LoaderState {
    fn known(&mut self, digest: &Digest) -> Option<Loaded> {
        let stands = |it: &CachedRefusal| it.until.is_none_or(|until| Instant::now() < until);
        let code = self.in_use.get(digest).and_then(Weak::upgrade).map(Ok);
        code.or_else(|| self.refusals.get(digest).filter(stands).map(|it| Err(it.error)))
    }

    fn cell_for(&mut self, digest: Digest) -> Arc<OnceCell<Loaded>> {
        self.in_use.retain(|_, code| code.strong_count() > 0);
        self.loading.retain(|_, cell| cell.strong_count() > 0);
        let cell = self.loading.get(&digest).and_then(Weak::upgrade).unwrap_or_default();
        self.loading.insert(digest, Arc::downgrade(&cell));
        cell
    }
}
