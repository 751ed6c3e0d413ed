//! A tenant is the holder of one token, or one mailbox, with its agents, its budget and its share of the machine.

mod capacity;
mod folders;
mod health;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use anyhow::Context;
use lazaret::Usd;
use lazaret::front::{Narrowing, Outline};
use lazaret_core::text::excerpt;

pub(crate) use self::capacity::{Capacity, Reservation};
pub(crate) use self::folders::Folders;
pub(crate) use self::health::{MailboxHealth, MailboxState};
use crate::budget::{Budget, BudgetFile};
use crate::refusal::{Kind, Refusal};
use crate::settings::{Credential, Resets, Settings, Token, TokenHolder};
use crate::spec::{JobCache, Spec};

pub(crate) struct Tenant {
    pub(crate) name: String,
    pub(crate) credential: Credential,
    /// In lower case.
    pub(crate) people: BTreeSet<String>,
    /// Set if the tenant is a mailbox.
    pub(crate) mailbox: Option<Mutex<MailboxHealth>>,
    pub(crate) narrowing: Narrowing,
    pub(crate) agents: BTreeMap<String, Outline>,
    /// The tenants whose calls it may see and answer.
    pub(crate) approves: BTreeSet<String>,
    /// The tenants whose runs and mail it may see.
    pub(crate) reads: BTreeSet<String>,
    pub(crate) folders: Folders,
    pub(crate) capacity: Capacity,
    /// Where its spend is stored, if it has a budget. With workers, the spend is stored in NATS instead.
    pub(crate) budget_record: Option<BudgetFile>,
    total: Option<(Usd, Option<Resets>)>,
}

/// The service-wide values that are needed to build each tenant.
pub(crate) struct TenantContext<'a> {
    pub(crate) prepared: &'a JobCache,
    pub(crate) settings: &'a Settings,
    pub(crate) model: Option<&'a str>,
    pub(crate) has_workers: bool,
    pub(crate) all_shares: usize,
}

impl Tenant {
    pub(crate) async fn new(
        TokenHolder { name, credential, token, is_mailbox }: TokenHolder,
        tenant_context: &TenantContext<'_>,
    ) -> anyhow::Result<Self> {
        let runtime = &tenant_context.prepared.runtime;
        let mut narrowing = token.narrowing();
        token.check(runtime, tenant_context.settings.served(is_mailbox))?;
        // Cap each run at the token's total. That also gives each run the cost limit that a priced
        // model needs.
        let caps = [narrowing.limits.cost_usd, token.total_cost_usd, runtime.limits().cost];
        narrowing.limits.cost_usd = caps.into_iter().flatten().min();

        let agents =
            offered(&token, &narrowing, is_mailbox.then_some(&name), tenant_context).await?;
        let runs_here = !tenant_context.has_workers || agents.values().any(|agent| agent.may_ask);
        let budget_record =
            token.total_cost_usd.filter(|_| !tenant_context.has_workers).map(|_| {
                BudgetFile::open(
                    &runtime
                        .home()
                        .context("a budget needs a home; set LAZARET_HOME")?
                        .join("budgets"),
                    &name,
                )
            });
        Ok(Self {
            capacity: Capacity::new(
                &name,
                token.weight(),
                runs_here,
                runtime.limits().input_size,
                tenant_context,
            )?,
            folders: Folders::open(&token.folders)?,
            budget_record: budget_record.transpose()?,
            total: token.total_cost_usd.map(|total| (total, token.resets)),
            approves: token.approves,
            reads: token.reads,
            people: token.people,
            mailbox: is_mailbox.then(Mutex::default),
            name,
            credential,
            narrowing,
            agents,
        })
    }

    pub(crate) fn agent(&self, name: &str) -> Result<&Outline, Refusal> {
        self.agents.get(name).ok_or_else(|| {
            let all = Vec::from_iter(self.agents.keys().map(String::as_str)).join(", ");
            Kind::NotFound.because(format_args!(
                "there is no agent `{}`; these are served: {all}",
                excerpt(name)
            ))
        })
    }

    /// Whether it may see the runs of the tenant with this name, and their results.
    pub(crate) fn sees(&self, name: &str) -> bool {
        self.name == name || self.reads.contains(name)
    }

    /// Whether it may cancel and retry the runs of the tenant with this name.
    pub(crate) fn manages(&self, name: &str) -> bool {
        self.name == name || self.settles(name)
    }

    /// Settling a write as not done makes it again, so this takes an approver who can see the run.
    pub(crate) fn settles(&self, name: &str) -> bool {
        self.sees(name) && self.approves.contains(name)
    }

    /// The tenant's budget for the current period.
    pub(crate) fn budget(&self) -> Option<Budget> {
        let (limit_usd, resets) = self.total?;
        let period = |format| jiff::Timestamp::now().strftime(format).to_string();
        Some(Budget {
            record_name: format!("token-{}", lazaret::hex(self.name.as_bytes())),
            limit_usd,
            period: match resets {
                None => String::new(),
                Some(Resets::Daily) => period("%Y-%m-%d"),
                Some(Resets::Monthly) => period("%Y-%m"),
            },
            setting: format!("`total_cost_usd` under [tokens.{}]", self.name),
        })
    }
}

/// The agents that a token may run. Each is checked now, so that config errors show at startup.
async fn offered(
    token: &Token,
    narrowing: &Narrowing,
    mailbox: Option<&String>,
    tenant_context: &TenantContext<'_>,
) -> anyhow::Result<BTreeMap<String, Outline>> {
    let (runtime, served) =
        (&tenant_context.prepared.runtime, tenant_context.settings.served(mailbox.is_some()));
    let (listed, mut agents) = (token.agents.as_ref().or(served), BTreeMap::new());
    for (name, is_builtin) in runtime.agent_names() {
        if listed.is_some_and(|listed| !listed.contains(name)) {
            continue;
        }
        let spec =
            Spec::named(name, tenant_context.model.map(str::to_owned), vec![narrowing.clone()]);
        let task = Spec { mailbox: mailbox.cloned(), ..spec }.task(runtime, None)?;
        // Nobody can give a mailbox's agent an input or a schema later.
        mailbox.map(|_| runtime.check_task(&task)).transpose()?;
        let (outline, is_optional) = (runtime.outline(&task)?, is_builtin && listed.is_none());
        if is_optional && outline.is_refused {
            continue;
        }
        let ready = match !tenant_context.has_workers || outline.may_ask {
            true => runtime.dry_run(task).await,
            false => runtime.check_policies_and_lock(&task).map(drop),
        };
        match ready {
            Err(error) if is_optional && name != "read" => {
                tracing::warn!(cause = %error, "`{name}` is not served")
            }
            ready => _ = agents.insert(name.to_owned(), ready.map(|()| outline)?),
        }
    }
    Ok(agents)
}
