//! A queue for each tenant, so that one tenant's backlog is not in front of another's jobs.
//!
//! Each queue is a subject of the stream of jobs, with a consumer of its own.

use std::collections::HashSet;
use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use futures_util::TryStreamExt;
use lazaret::{Sha, lock};

use super::{NatsClient, REQUEST_TIMEOUT, with_retries};

const PREFIX: &str = "tenant-";

/// The subject on which workers are told that there is a new queue.
pub(super) const NEW_QUEUE: &str = "new_queue";

/// Deliveries are not limited. Attempts are counted in a job's record, so that the last one can leave a result.
pub(super) fn consumer(name: &str, subject: String, claim_timeout: Duration) -> pull::Config {
    pull::Config {
        durable_name: Some(name.to_owned()),
        filter_subject: subject,
        ack_wait: claim_timeout,
        max_ack_pending: 100_000,
        ..Default::default()
    }
}

impl NatsClient {
    /// Whether Lazaret 0.1.0 made the stream of jobs. Workers of that version may then still be running, and
    /// they know only one queue and jobs of format 1.
    pub(super) fn may_have_old_workers(&self) -> bool {
        !self.0.jobs.cached_info().config.subjects.contains(&self.subject("jobs.*"))
    }

    /// The subject to which a caller's jobs go. Creates the caller's queue if need be.
    pub(super) async fn queue_of(&self, caller: Option<&str>) -> anyhow::Result<String> {
        let Some(caller) = caller.filter(|_| !self.may_have_old_workers()) else {
            return Ok(self.subject("jobs"));
        };
        // A token's name can have characters that a subject cannot.
        let name = format!("{PREFIX}{}", lazaret::hex(&Sha::of(&[caller.as_bytes()]).0[..12]));
        let subject = self.subject(&format!("jobs.{name}"));
        if !lock(&self.0.known_queues).contains(&name) {
            with_retries(REQUEST_TIMEOUT, || async {
                let config = consumer(&name, subject.clone(), self.claim_timeout());
                Ok(self.0.jobs.get_or_create_consumer(&name, config).await?)
            })
            .await?;
            self.publish_notice(NEW_QUEUE, Default::default()).await;
            lock(&self.0.known_queues).insert(name);
        }
        Ok(subject)
    }

    /// The tenants' queues that are not in `seen`, which gains their names.
    pub(super) async fn new_queues(
        &self,
        seen: &mut HashSet<String>,
    ) -> Result<Vec<PullConsumer>, async_nats::Error> {
        let mut names: Vec<_> = self.0.jobs.consumer_names().try_collect().await?;
        names.retain(|name| name.starts_with(PREFIX) && !seen.contains(name));
        let mut queues = Vec::new();
        for name in &names {
            queues.push(self.0.jobs.get_consumer(name).await?);
        }
        seen.extend(names);
        Ok(queues)
    }
}
