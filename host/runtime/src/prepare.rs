//! Turns a task into a job: every check that can be made before the first input is read.

use std::sync::Arc;

use lazaret_core::capability::{SELECT, UNSEAL};
use lazaret_core::manifest::Content;
use lazaret_core::{Kind, excerpt};
use lazaret_engine::{blocking, try_blocking};
use lazaret_journal::Claimed;
use lazaret_kernel::{
    AgentBody, ChildGroup, Definition, Grant, Import, Needs, Observer, OcrMode, RunHandle, Sandbox,
    import_named, through_ancestors,
};
use serde_json::Value;
use tracing::Instrument;

use crate::grants::{child_grant, descendant_grants};
use crate::job::PreparedJob;
use crate::runtime::no_journal;
use crate::{Error, Failure, Input, Job, Report, Runtime, Setting, Task};

/// The purpose that a job is prepared for.
pub(crate) enum Purpose<'a> {
    Run,
    /// The job is never run, so its input is not checked.
    DryRun,
    /// The job resumes one tree, which may be part of a batch.
    Resume(Claimed, Option<&'a Job>),
}

struct Preparing<'a> {
    runtime: &'a Runtime,
    task: &'a Task,
    has_budget: bool,
    needs: Needs,
}

impl Runtime {
    /// Admits a task's agent and every agent that it may start, compiles those that are not cached, and
    /// starts the tool servers that they need.
    ///
    /// An agent that is refused for its imports or its signer still gives a job, whose runs are all
    /// `blocked`. A mismatch with the config's lock file is an error.
    pub async fn prepare(&self, task: Task) -> Result<Job, Error> {
        self.prepare_for(task, Purpose::Run).await
    }

    /// Prepares a task in advance, without checking the input and schema that callers will supply later.
    #[doc(hidden)]
    pub async fn dry_run(&self, task: Task) -> Result<(), Error> {
        self.prepare_for(task, Purpose::DryRun).await.map(drop)
    }

    /// Runs a tree whose root is `supervisor`, the caller's own code, with all of the root scope.
    ///
    /// What `supervisor` returns is the result's output, under the agent name `name`. It is dropped if
    /// the time runs out or a required child fails, and no child outlives it.
    pub async fn supervise<Led>(
        &self,
        name: &str,
        input: Input,
        supervisor: impl FnOnce(RunHandle) -> Led,
    ) -> Result<Report, Error>
    where
        Led: Future<Output = Result<Value, Failure>>,
    {
        let job =
            self.prepare(Task::of(Arc::new(Definition::new(name, AgentBody::Supervisor)))).await?;
        Ok(job.admitted().run_with_host_root(job.loaded(input, None).await, supervisor).await)
    }

    pub(crate) async fn prepare_for(&self, task: Task, purpose: Purpose<'_>) -> Result<Job, Error> {
        let (runtime, is_dry_run) = (self.clone(), matches!(purpose, Purpose::DryRun));
        let checking = try_blocking(move || {
            let excused_until = runtime.check_policies_and_lock(&task)?;
            if runtime.config().policy.ocr != OcrMode::Never {
                runtime.ocr().check_present()?;
            }
            Ok((if is_dry_run { String::new() } else { task.spec.check()? }, task, excused_until))
        });
        let ((input, task, excused_until), config) = (checking.await?, self.config());
        let (spec, (_, limits)) = (&task.spec, config.policy.narrowed(&task.spec.narrowings));
        let has_budget =
            limits.cost.or(spec.total_cost).or(spec.definition.limits.cost_usd).is_some();
        if config.policy.fuel_price.is_some_and(|price| price.0 > 0) && !has_budget {
            return Err(config.policy.error(format_args!(
                "[fuel]: it has a price, so it needs a budget; set `cost_usd` under [limits], or {}",
                Setting::MaxCost
            )));
        }
        let model = spec.model.as_deref().filter(|_| !spec.definition.is_reader());
        model.map(|model| config.model_named(model)).transpose()?;

        let mut preparing =
            Preparing { runtime: self, task: &task, has_budget, needs: Needs::default() };
        let connect = |root: Arc<Grant>, sandbox: Option<Arc<Sandbox>>| async move {
            preparing.connect(&root, sandbox.as_deref(), "[scope]").await?;
            if root.starts_children() {
                preparing.descendants(&root).await?;
            }
            if preparing.task.spec.each_attachment {
                preparing.for_attachments(&root)?;
            }
            Ok(preparing.needs)
        };
        let (claimed, part_of) = match purpose {
            Purpose::Resume(claimed, batch) => (Some(claimed), batch.map(Job::admitted)),
            Purpose::Run | Purpose::DryRun => (None, None),
        };
        let observer = task.hooks.clone().map(|hooks| Arc::new(hooks) as Arc<dyn Observer>);
        let admitting = self.kernel().admit_job((spec.clone(), input), observer, part_of, connect);
        let span = tracing::info_span!("admit", agent = &*spec.definition.name);
        let admitted = admitting.instrument(span).await?;

        let needs_journal = spec.is_recorded || config.requires_audit() && !is_dry_run;
        if self.writer().is_none() {
            let runtime = self.clone();
            blocking(move || runtime.open_writer(needs_journal)).await.map_err(Error::new)?;
        }
        if needs_journal {
            let writer = self.writer().cloned().unwrap_or_else(|| Err(no_journal()))?;
            writer.fault_in_opening().map_or(Ok(()), Err)?;
        }
        Ok(Job(Arc::new(PreparedJob {
            runtime: self.clone(),
            admitted,
            hooks: task.hooks,
            claimed,
            excused_until,
        })))
    }
}

impl Preparing<'_> {
    /// Admits and connects every agent that the tree can start.
    async fn descendants(&mut self, root: &Grant) -> Result<(), Error> {
        let grants = descendant_grants(self.runtime, self.task, root)?;
        for grant in &grants {
            let name = grant.name();
            match self.runtime.kernel().admit(grant, through_ancestors).await? {
                Ok(sandbox) => {
                    self.connect(grant, sandbox.as_deref(), &format!("`{}`", root.name())).await?
                }
                Err(refusal) => tracing::warn!("`{name}` cannot start: {}", refusal.message),
            }
            warn_if_unvouched(&grant.definition);
        }
        for parent in grants.iter().chain([root]).filter(|grant| grant.delegates()) {
            for request in parent.definition.group.iter().flat_map(ChildGroup::children) {
                let child = child_grant(self.runtime, self.task, parent, request)?;
                warn_of_dropped_labels(&child, &format!("`{}`", parent.name()));
            }
        }

        let parents = grants.iter().filter(|grant| grant.starts_children()).count() as u64;
        self.needs.generations = root.limits.depth.0.min(parents + 1).min(32) as u32 + 1;
        self.needs.generations += u32::from(self.task.spec.each_attachment);
        let (slots, capacity) =
            (self.needs.generations * self.needs.width, self.runtime.engine().capacity);
        if slots as usize > capacity {
            return Err(Error::new(format_args!(
                "one line of descent from `{}` can take {slots} sandboxes, and there is room for {capacity}; \
                 lower `depth` under [limits]",
                root.name()
            )));
        }
        Ok(())
    }

    /// The agent then runs one level down, under a root of the host's.
    fn for_attachments(&mut self, root: &Grant) -> Result<(), Error> {
        (self.needs.reading, self.needs.generations) = (true, self.needs.generations.max(2));
        match self.needs.bytes {
            true => Err(Error::new(format_args!(
                "`{}` or a child of it takes a file's bytes, and can be given only the text of an attachment",
                root.name()
            ))),
            false => Ok(()),
        }
    }

    /// Connects the models, tools and folders that an agent can reach.
    async fn connect(
        &mut self,
        grant: &Grant,
        sandbox: Option<&Sandbox>,
        parent: &str,
    ) -> Result<(), Error> {
        let (runtime, config, definition) =
            (self.runtime, self.runtime.config(), &grant.definition);
        // Do not warn about dropped capabilities if the caller narrowed the scope itself.
        let is_whole = self.task.spec.narrowings.iter().all(|it| it.allow.is_none());
        for capability in
            grant.dropped.capabilities.iter().filter(|_| is_whole && definition.allow.is_some())
        {
            tracing::warn!(
                "`{}` does not get `{capability}`, which {parent} does not hold",
                grant.name()
            );
        }
        warn_of_dropped_labels(grant, parent);
        let Some(sandbox) = sandbox else { return Ok(()) };
        let agent = &sandbox.agent;
        if !agent.is_builtin()
            && agent.signature().is_none()
            && config.policy.signers.cover(grant.name())
        {
            tracing::warn!(
                "`{}` has a signer and is not signed; to refuse that, set `require_signatures` under [security]",
                grant.name()
            );
        }
        self.needs.width = self.needs.width.max(sandbox.pool_slots);
        self.needs.text |= definition.content() == Content::Text;
        self.needs.bytes |= definition.content() == Content::Bytes;
        self.needs.handles |= definition.content() == Content::Sealed;
        let asks = Import::Ask.is_granted(grant);
        self.needs.reading |= grant.output.contract.has_quotations()
            || [UNSEAL, SELECT].iter().any(|capability| grant.scope.allows(capability))
            || asks;
        if definition.plan().is_some() {
            // A resumed run may have been granted less than the config would give it now.
            let is_whole = is_whole && self.task.spec.resumes.is_none();
            runtime.kernel().prepare_plan(grant, sandbox, is_whole).await?;
        }

        let reachable = |kind, is_through: fn(Import) -> bool| -> Vec<&str> {
            let is_imported = sandbox.agent.imports().filter_map(import_named).any(is_through);
            grant.slots(kind).map(|(_, name)| name).filter(|_| is_imported).collect()
        };
        for name in reachable(Kind::Model, Import::calls_a_model) {
            let has_budget = self.has_budget || definition.limits.cost_usd.is_some();
            let priced = config.model_named(name)?.suits_budget(has_budget);
            priced.map_err(|error| config.policy.error_under(Kind::Model, name, error))?;
            runtime.make_ready(Kind::Model, name).await?;
            self.needs.model = true;
            self.needs.pictures |= (asks || definition.content() == Content::Text)
                && config.model_named(name)?.takes_pictures();
        }
        for name in reachable(Kind::Tool, |it| it == Import::Tools) {
            runtime.make_ready(Kind::Tool, name).await?;
            let tool = &config.tool_named(name)?.rules;
            self.needs.tools = true;
            let uses = tool.uses();
            self.needs.reading |= uses.sender || uses.verified_sender;
            let needs_verified =
                uses.verified_sender || tool.reply.as_ref().is_some_and(|it| !it.allows_unverified);
            let mailbox = self.task.spec.mailbox.as_deref();
            // A desk with mailboxes also offers its agents to callers, whose uploads are not meant to be verified.
            let is_meant = mailbox.is_some() || config.mailboxes.is_empty();
            if needs_verified && is_meant && config.policy.authenticating_server(mailbox).is_none()
            {
                let table =
                    mailbox.map_or("documents".to_owned(), |name| format!("mailboxes.{name}"));
                tracing::warn!(
                    "`{name}` needs a verified sender, and no mail has one without `authenticated_by` under [{table}]"
                );
            }
            let effect = tool.effect.capability();
            if is_whole && !grant.scope.allows(effect) {
                tracing::warn!("`{}` cannot call `{name}` without `{effect}`", grant.name());
            }
            if grant.scope.accounts().is_some() && tool.has_no_account_rule() {
                tracing::warn!(
                    "`{}` is restricted to accounts, and nothing holds its calls to `{name}` to them; \
                     set `account_argument` or `shared` under [tools.{name}]",
                    grant.name()
                );
            }
        }
        for name in reachable(Kind::Files, |it| it == Import::Files) {
            runtime.make_ready(Kind::Files, name).await?;
        }
        Ok(())
    }
}

fn warn_of_dropped_labels(grant: &Grant, parent: &str) {
    for label in grant.dropped.accounts.iter().chain(&grant.dropped.classifications) {
        tracing::warn!(
            "`{}` does not get `{}`, which {parent} does not hold",
            grant.name(),
            excerpt(label)
        );
    }
}

fn warn_if_unvouched(child: &Definition) {
    if child.unvouched_manifest().is_some() && child.output_schema.is_none() {
        tracing::warn!(
            "`{0}` is not pinned, so a parent is shown nothing of its manifest, and its output has no closed field; \
             set `sha256` or `output_schema` under [agents.{0}]",
            child.name
        );
    }
}
