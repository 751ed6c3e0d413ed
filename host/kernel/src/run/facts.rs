//! Gathers what bounds, rules and quotas are checked against: the input, the sender and tools' results.

use std::collections::BTreeMap;
use std::sync::Arc;

use lazaret_core::reply::{Incoming, ReplyHeaders, ReplyRules};
use lazaret_core::rule::{Facts, Uses};
use lazaret_core::{Provenance, Size, json, lock};
use serde_json::Value;

use super::{Run, SharedDocument, Tree};

/// The most memory that one tree's kept results may take.
const MAX_KEPT: Size = Size::mib(64);

type KeptResult = (Arc<Value>, Provenance);

/// The results of the tools that a rule or a bound names.
#[derive(Default)]
pub(super) struct KeptResults {
    /// A tool has `None` once one of its results did not fit. A rule must not judge by the rest.
    by_tool: BTreeMap<String, Option<Vec<KeptResult>>>,
    bytes: usize,
}

/// The facts for one call, and why any that were wanted are missing.
#[derive(Default)]
pub(crate) struct GatheredFacts {
    pub(crate) facts: Facts,
    /// These are for the operator. They quote nothing.
    pub(crate) gaps: Vec<String>,
}

impl Tree {
    pub(crate) fn keep_result(&self, tool: &str, result: &Value, provenance: &Provenance) {
        if !self.policy().kept_results.contains(tool) {
            return;
        }
        let KeptResults { by_tool, bytes } = &mut *lock(&self.results);
        let kept = by_tool.entry(tool.to_owned()).or_insert(Some(Vec::new()));
        let with_it = *bytes + json::footprint(result);
        match kept.as_mut().filter(|_| with_it <= MAX_KEPT.bytes()) {
            Some(results) => {
                results.push((Arc::new(result.clone()), provenance.clone()));
                *bytes = with_it;
            }
            None => *kept = None,
        }
    }
}

impl Run {
    pub(crate) fn gather_facts(self: &Arc<Self>, uses: &Uses) -> GatheredFacts {
        let (GatheredFacts { mut facts, mut gaps }, spec) =
            (Default::default(), &self.tree().job.spec);
        if uses.input {
            let is_trusted = !spec.narrowings.iter().any(|it| it.distrusts_input);
            facts.input = is_trusted.then(|| spec.input.clone());
            gaps.extend((!is_trusted).then(|| "the input is not trusted".to_owned()));
        }
        if uses.sender {
            let documents = self.state().documents.clone();
            let senders = documents.iter().filter_map(|held| held.mail()?.claimed_sender());
            facts.senders = senders.map(str::to_owned).collect();
        }
        match uses.verified_sender.then(|| self.verified_sender()) {
            Some(Ok(address)) => facts.verified_sender = Some(address),
            Some(Err(cause)) => gaps.push(format!("there is no verified sender: {cause}")),
            None => {}
        }
        let kept = lock(&self.tree().results);
        for tool in &uses.results {
            let Some(all) = kept.by_tool.get(tool).map_or(Some(&[][..]), Option::as_deref) else {
                gaps.push(format!("the results of `{tool}` take more than {MAX_KEPT}"));
                continue;
            };
            let visible =
                all.iter().filter(|(_, provenance)| provenance.is_within(&self.grant.scope));
            facts.results.insert(tool.clone(), visible.map(|(result, _)| result.clone()).collect());
        }
        GatheredFacts { facts, gaps }
    }

    /// The documents that the input came with.
    pub(super) fn input_documents(self: &Arc<Self>) -> Vec<Arc<SharedDocument>> {
        let root = self.lineage().find(|run| run.origin.is_none());
        let given = |root: Arc<Self>| {
            root.state().documents.iter().take(root.documents_given).cloned().collect()
        };
        root.map(given).unwrap_or_default()
    }

    /// Only the input's own mails count, and all of them must agree.
    pub(super) fn verified_sender(self: &Arc<Self>) -> Result<String, &'static str> {
        let spec = &self.tree().job.spec;
        let server = self.policy().authenticating_server(spec.mailbox.as_deref());
        let server = server.ok_or(match spec.mailbox {
            Some(_) => "`authenticated_by` is not set for its mailbox",
            None => "`authenticated_by` is not set under [documents]",
        })?;
        if spec.mailbox.is_none() && !spec.narrowings.iter().all(|it| it.allows_verified_sender) {
            return Err(
                "the mail came from a token without `verified_sender = true`, or from a config without `authenticated_by`",
            );
        }
        let documents = self.input_documents();
        let mails = documents.iter().filter_map(|held| held.mail());
        let mut senders = mails.map(|mail| mail.verified_sender(server));
        let first = senders.next().ok_or("the input has no mail")??;
        senders.try_fold(first, |first, other| {
            (first == other?).then_some(first).ok_or("the input has mails from several senders")
        })
    }

    /// The headers of a reply to the input's first mail, or the reason why there can be none.
    pub(crate) fn reply_under(
        self: &Arc<Self>,
        rules: &ReplyRules,
    ) -> Result<ReplyHeaders, String> {
        let documents = self.input_documents();
        let incoming = Incoming {
            mail: documents.iter().find_map(|held| held.mail()).ok_or("the input has no mail")?,
            verification: self.verified_sender().map(drop),
            is_from_a_mailbox: self.tree().job.spec.mailbox.is_some(),
        };
        rules.reply_to(incoming, self.policy().mailboxes.values().map(|it| &*it.address))
    }
}
