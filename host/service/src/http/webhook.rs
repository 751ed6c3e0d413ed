//! Announces each call that waits for approval, as a message that a Slack webhook accepts.
//!
//! The message has only the operator's own names and a link, and nothing that a customer or an agent wrote.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::bail;
use axum::http::header::CONTENT_TYPE;
use lazaret::journal::{CallId, Journal};
use lazaret::{Sha, http};
use reqwest::{Client, Url};
use serde_json::json;

use crate::Service;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Webhook {
    client: Client,
    url: Url,
    /// Where people reach the console.
    origin: String,
    /// The name under which the journal keeps the number of the last audit entry that was looked at.
    cursor: Sha,
}

impl Webhook {
    pub(super) fn new(service: &Service, origin: String) -> anyhow::Result<Option<Self>> {
        let Some(url) = service.settings.console.webhook(&service.settings.policies)? else {
            return Ok(None);
        };
        let cursor = Sha::of_json(&("webhook", service.config_path()));
        Ok(Some(Self { client: http::client(&url, Default::default())?, url, origin, cursor }))
    }

    /// The journal says what is left to announce, so a call is not missed across a restart.
    async fn announce_new(&self, service: &Service) -> anyhow::Result<()> {
        let (name, unusable) =
            (self.cursor, |refusal: crate::refusal::Refusal| anyhow::anyhow!(refusal.message));
        let looking = service.journal(move |journal| {
            let seen = journal.cursor(name)?.unwrap_or(0);
            Ok((seen, journal.asked_after(seen)?))
        });
        let (seen, (calls, last)) = looking.await.map_err(unusable)?;
        for (entry, call) in calls {
            let found =
                service.journal(move |journal| names_of(journal, call)).await.map_err(unusable)?;
            if let Some([tenant, agent, tool]) =
                found.filter(|[tenant, ..]| service.tenant(tenant).is_some())
            {
                let link = format!("{}/console/approvals/{call}", self.origin);
                self.post(&format!(
                    "`{agent}` would call `{tool}` for `{tenant}`, and waits for approval: {link}"
                ))
                .await?;
                service
                    .journal(move |journal| journal.set_cursor(name, &entry))
                    .await
                    .map_err(unusable)?;
            }
        }
        if last != seen {
            service
                .journal(move |journal| journal.set_cursor(name, &last))
                .await
                .map_err(unusable)?;
        }
        Ok(())
    }

    async fn post(&self, text: &str) -> anyhow::Result<()> {
        let body = json!({"text": text, "unfurl_links": false}).to_string();
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        match request.timeout(TIMEOUT).body(body).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => bail!("it answered with HTTP {}", response.status().as_u16()),
            Err(error) => bail!("it cannot be reached: {}", http::root_cause(&error)),
        }
    }
}

/// The tenant, the root's agent and the tool, if the call still waits. A child's name can be a guest's choice.
fn names_of(journal: &Journal, call: CallId) -> Result<Option<[String; 3]>, lazaret::Error> {
    let asked = journal.questions(call.run())?.into_iter().find(|it| it.call == call && it.is_open);
    let found = asked.zip(journal.tree_status(call.run())?);
    Ok(found.and_then(|(asked, tree)| Some([tree.caller?, tree.agent, asked.question.tool])))
}

pub(super) async fn keep_announcing(service: &Service, webhook: Option<Webhook>) -> Infallible {
    let Some(webhook) = webhook else { return std::future::pending().await };
    let mut pause = BETWEEN_LOOKS;
    loop {
        pause = match webhook.announce_new(service).await {
            Ok(()) => BETWEEN_LOOKS,
            Err(error) => {
                tracing::warn!(cause = %error, "the webhook has not been told of a waiting call");
                (2 * pause).min(LONGEST_PAUSE)
            }
        };
        tokio::time::sleep(pause).await;
    }
}
