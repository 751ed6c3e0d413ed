//! One tenant's MCP sessions. Many clients never close theirs, so idle sessions are evicted.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use lazaret::lock;
use rmcp::transport::streamable_http_server::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use crate::refusal::{Kind, Refusal};

/// A session also closes after five minutes with no request and no open stream.
const MAX_SESSIONS: usize = 256;

#[derive(Default)]
pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    activity: Mutex<HashMap<Arc<str>, Activity>>,
    /// Sessions are opened one at a time, so that two cannot take the same free slot.
    opening: tokio::sync::Mutex<()>,
}

struct Activity {
    last_request: Instant,
    /// Each request holds a clone until it has been answered.
    in_use: Arc<()>,
}

impl Sessions {
    /// Records activity on a session. The session is not evicted while the returned guard is held.
    pub(super) async fn use_session(&self, id: &str) -> Option<Arc<()>> {
        let id = self.manager.sessions.read().await.get_key_value(id)?.0.clone();
        let mut all = lock(&self.activity);
        let in_use = all.remove(&id).map(|it| it.in_use).unwrap_or_default();
        all.insert(id, Activity { last_request: Instant::now(), in_use: in_use.clone() });
        Some(in_use)
    }

    /// At the session limit, closes the session that has been idle for longest.
    /// Hold the returned guard until the new session is open.
    pub(super) async fn make_room(&self) -> Result<impl Drop + '_, Refusal> {
        let turn = self.opening.lock().await;
        let idlest = {
            let open = self.manager.sessions.read().await;
            let mut activity = lock(&self.activity);
            activity.retain(|id, _| open.contains_key(id));
            if open.len() < MAX_SESSIONS {
                return Ok(turn);
            }
            let is_idle = |id: &&Arc<str>| {
                activity.get(*id).is_none_or(|it| Arc::strong_count(&it.in_use) == 1)
            };
            open.keys()
                .filter(is_idle)
                .min_by_key(|id| activity.get(*id).map(|it| it.last_request))
                .cloned()
        };
        let busy = || {
            Kind::Busy.retryable_because(
                "this token has too many MCP sessions, all with a call under way",
            )
        };
        // The session is removed even if closing its worker fails.
        _ = self.manager.close_session(&idlest.ok_or_else(busy)?).await;
        Ok(turn)
    }
}
