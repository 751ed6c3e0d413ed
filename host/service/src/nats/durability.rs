//! Checks whether the NATS server syncs each write to disk before it confirms it.
//!
//! By default the server syncs every two minutes. If its machines lose power together, replicas do not
//! help, and a job's record can lose the entry for a write that was made.

use std::time::Duration;

use serde_json::Value;

use super::NatsClient;

const VARZ_TIMEOUT: Duration = Duration::from_millis(500);

impl NatsClient {
    /// Warns if the server is known to confirm writes before syncing them.
    pub(super) async fn warn_unless_writes_are_synced(&self) {
        let client = &self.0.client;
        let remedy = match self.syncs_always().await {
            Some(false) => "set",
            None if !client.is_server_compatible(2, 10, 0) => {
                "upgrade it to 2.10 or later, and set"
            }
            Some(true) | None => return,
        };
        tracing::warn!(
            "the NATS server confirms writes before they are on its disk, so after a power cut a job can be \
             lost or run twice; {remedy} `sync_interval: always` under `jetstream` in its config"
        );
    }

    /// The server answers this request only if the system account has exported it to our account.
    async fn syncs_always(&self) -> Option<bool> {
        let client = &self.0.client;
        let subject = format!("$SYS.REQ.SERVER.{}.VARZ", client.server_info().server_id);
        let reply = tokio::time::timeout(VARZ_TIMEOUT, client.request(subject, "".into())).await;
        let reply: Value = serde_json::from_slice(&reply.ok()?.ok()?.payload).ok()?;
        Some(reply.pointer("/data/jetstream/config")?["sync_always"] == true)
    }
}
