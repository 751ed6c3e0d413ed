//! Turns a task into a job: every check that can be made before the first input is read.

use std::sync::Arc;

use lazaret_core::capability::{Kind, UNSEAL};
use lazaret_core::manifest::Content;
use lazaret_core::schema::{self, Rejection};
use lazaret_core::scope::Ask;
use lazaret_core::taint::{Provenance, Taint};
use lazaret_core::text::excerpt;
use serde_json::Value;

use crate::admission::{self, Grant, GrantSource, import_named};
use crate::agent::Definition;
use crate::children::{Child, Plan, check_harmless};
use crate::gate::Import;
use crate::job::{Root, Steps};
use crate::reading::Readers;
use crate::sandbox::Sandbox;
use crate::sealed::OutputRules;
use crate::{Error, Failure, Runtime, Task};

/// What the agents of a tree need between them.
#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) text: bool,
    /// Whether the host itself will look at a document's text.
    reading: bool,
    handles: bool,
    pub(crate) bytes: bool,
    pub(crate) model: bool,
    pub(crate) tools: bool,
    /// The most slots of the pool that one of them takes.
    pub(crate) width: u32,
    /// The most that can be one another's ancestors, the root included.
    pub(crate) generations: u32,
}

struct Preparing<'a> {
    runtime: &'a Runtime,
    task: &'a Task,
    has_budget: bool,
    needs: Needs,
}

/// Also gives the root's grant, which a job that is refused has too.
pub(crate) async fn steps(
    runtime: &Runtime,
    task: &Task,
) -> Result<(Arc<Grant>, Result<Steps, Failure>), Error> {
    let (config, definition) = (runtime.config(), &task.definition);
    let input = if task.is_rehearsal { String::new() } else { checked_task(task)? };
    let (_, limits) = config.narrowed(&task.narrowings);
    let has_budget = limits.cost.or(task.total_cost).or(definition.limits.cost_usd).is_some();
    if config.fuel_price.is_some_and(|price| price.0 > 0) && !has_budget {
        let remedy = "set `cost_usd` under [limits], or --max-cost";
        return Err(
            config.error(format_args!("[fuel]: it has a price, so it needs a budget; {remedy}"))
        );
    }
    if definition.is_reader() {
        let rules = task.output_schema.as_ref().map(|_| root_grant(runtime, task)).transpose()?;
        let readers = Readers::new(runtime, &limits).await?;
        return Ok((readers.grant(), Ok(Steps::Read(readers, rules.map(|grant| grant.output)))));
    }
    task.model.as_deref().map(|model| config.model_named(model)).transpose()?;

    let grant = Arc::new(root_grant(runtime, task)?);
    let sandbox = match runtime.admit(&grant, admission::by_flag).await? {
        Ok(sandbox) => sandbox,
        Err(refusal) => return Ok((grant, Err(refusal))),
    };

    let mut preparing = Preparing { runtime, task, has_budget, needs: Needs::default() };
    preparing.connect(&grant, sandbox.as_deref(), "[scope]").await?;
    if grant.delegates() {
        preparing.descendants(&grant).await?;
    }
    let needs = preparing.needs;
    // A document's handle opens to its text, unless the agents of the tree all work on bytes.
    let readers = if needs.text || needs.reading || needs.handles && !needs.bytes {
        Some(Readers::new(runtime, &limits).await?)
    } else {
        None
    };
    Ok((grant.clone(), Ok(Steps::Run(Root { grant, sandbox, input, readers, needs }))))
}

/// The faults that are the caller's own. It gives the input as the agent is handed it.
pub(crate) fn checked_task(task: &Task) -> Result<String, Error> {
    let (definition, name) = (&task.definition, &task.definition.name);
    if task.output_schema.is_none() && definition.lacks_output_schema() {
        return Err(Error::new(format_args!(
            "`{name}` has no output schema of its own; give one with --schema FILE"
        )));
    }
    if !definition.is_reader() {
        return checked_input(&task.input, definition, "--input");
    }
    match task.input.as_object() {
        Some(input) if input.is_empty() => Ok(String::new()),
        _ => Err(Error::new(format_args!("invalid_input: `{name}` takes no --input"))),
    }
}

/// What the operator's scope gives a task's agent.
pub(crate) fn root_grant(runtime: &Runtime, task: &Task) -> Result<Grant, Error> {
    root_grant_within(runtime, task, task.resumes.as_ref().map(|resumed| &resumed.scope))
}

/// The same, and no more than a resumed root `had`.
pub(crate) fn root_grant_within(
    runtime: &Runtime,
    task: &Task,
    had: Option<&Ask>,
) -> Result<Grant, Error> {
    let (config, definition) = (runtime.config(), &task.definition);
    let (scope, limits) = config.narrowed(&task.narrowings);
    let had = had.map(|had| scope.narrow(had).scope);
    let source = GrantSource {
        scope: &had.unwrap_or(scope),
        limits: &limits,
        ceiling: &config.limits,
        model: task.model.as_deref(),
    };
    let output = OutputRules::new(definition, task.output_schema.as_ref(), config.closed)?;
    let grant = Grant::new(source, definition, &Child::new(&definition.name), Arc::new(output));
    let mut grant = grant.map_err(|excess| {
        config.error_under(Kind::Agent, &definition.name, format_args!("{excess} under [limits]"))
    })?;
    if task.narrowings.iter().any(|narrowing| narrowing.distrusts_input) {
        grant.provenance.absorb(&Provenance::new(Some(Taint::Input), None));
    }
    Ok(grant)
}

/// What a parent's request gives a child, in a task's tree.
pub(crate) fn child_grant(
    runtime: &Runtime,
    task: &Task,
    parent: &Grant,
    request: &Child,
) -> Result<Grant, Error> {
    let (config, name) = (runtime.config(), request.agent.as_str());
    let definition = config.definition(name)?;
    let fault = |cause: &dyn std::fmt::Display| config.error_under(Kind::Agent, name, cause);
    if definition.is_reader() {
        return Err(
            config.error("`read` cannot be a child; an agent that takes text is given its result")
        );
    }
    if definition.lacks_output_schema() {
        return Err(fault(&"a child needs an `output_schema`"));
    }
    if definition.in_background && config.background.is_none() {
        return Err(fault(&crate::children::NO_BACKGROUND_POLICY));
    }
    let output = runtime.output_rules(&definition)?;
    Grant::new(parent.for_children(task.model.as_deref()), &definition, request, output)
        .map_err(|excess| fault(&format_args!("{excess} of its parent `{}`", parent.name())))
}

impl Preparing<'_> {
    /// Scopes only narrow, so every agent that the tree can start is named in its root's scope, and
    /// holds the most that it ever can as the root's own child.
    async fn descendants(&mut self, root: &Grant) -> Result<(), Error> {
        let mut grants = Vec::new();
        for name in agents_in(root) {
            let grant = self.child_of(root, &Child::new(name))?;
            match self.runtime.admit(&grant, admission::through_ancestors).await? {
                Ok(sandbox) => {
                    self.connect(&grant, sandbox.as_deref(), &format!("`{}`", root.name())).await?
                }
                Err(refusal) => tracing::warn!("`{name}` cannot start: {}", refusal.message),
            }
            warn_if_unvouched(&grant.definition);
            grants.push(grant);
        }
        for parent in grants.iter().chain([root]).filter(|grant| grant.delegates()) {
            for name in agents_in(parent) {
                self.child_of(parent, &Child::new(name))?;
            }
            self.check_plan(parent)?;
        }

        let parents = grants.iter().filter(|grant| grant.delegates()).count() as u64;
        self.needs.generations = root.limits.depth.0.min(parents + 1).min(32) as u32 + 1;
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

    fn child_of(&self, parent: &Grant, request: &Child) -> Result<Grant, Error> {
        child_grant(self.runtime, self.task, parent, request)
    }

    fn check_plan(&self, parent: &Grant) -> Result<(), Error> {
        for request in parent.definition.plan.iter().flat_map(|plan| plan.children()) {
            let child = self.child_of(parent, request)?;
            warn_of_dropped_labels(&child, &format!("`{}`", parent.name()));
            if matches!(parent.definition.plan, Some(Plan::Race { .. })) {
                check_harmless(&child).map_err(|refusal| {
                    self.runtime.config().error_under(Kind::Agent, parent.name(), refusal.message)
                })?;
            }
            if let Some(input) = &request.input {
                checked_input(input, &child.definition, "`input`").map_err(|error| {
                    self.runtime.config().error_under(Kind::Agent, parent.name(), error)
                })?;
            }
        }
        Ok(())
    }

    /// Makes ready the models, tools and folders that an agent can reach.
    async fn connect(
        &mut self,
        grant: &Grant,
        sandbox: Option<&Sandbox>,
        parent: &str,
    ) -> Result<(), Error> {
        let (runtime, config, definition) =
            (self.runtime, self.runtime.config(), &grant.definition);
        // What a caller gave up is no fault of the config's.
        let is_whole = self.task.narrowings.iter().all(|it| it.allow.is_none());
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
        if !agent.is_builtin() && agent.signature().is_none() && config.signers.cover(grant.name())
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
        self.needs.reading |= grant.output.contract.has_quotations() || grant.scope.allows(UNSEAL);

        let reachable = |kind, import: Import| -> Vec<&str> {
            let is_imported =
                sandbox.agent.imports().any(|name| import_named(name) == Some(import));
            grant.slots(kind).map(|(_, name)| name).filter(|_| is_imported).collect()
        };
        for name in reachable(Kind::Model, Import::Model) {
            let has_budget = self.has_budget || definition.limits.cost_usd.is_some();
            let priced = config.model_named(name)?.suits_budget(has_budget);
            priced.map_err(|error| config.error_under(Kind::Model, name, error))?;
            runtime.model(name)?;
            self.needs.model = true;
        }
        for name in reachable(Kind::Tool, Import::Tools) {
            runtime.toolbox().make_ready(config, name).await?;
            let tool = config.tool_named(name)?;
            self.needs.tools = true;
            self.needs.reading |= tool.is_bound_to_sender();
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
        for name in reachable(Kind::Files, Import::Files) {
            runtime.folder(name)?;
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

pub(crate) fn agents_in(grant: &Grant) -> Vec<&str> {
    grant.scope.capabilities().iter().filter_map(|held| held.name_of(Kind::Agent)).collect()
}

/// The input is the operator's own, so a refusal may point into it.
fn checked_input(input: &Value, definition: &Definition, subject: &str) -> Result<String, Error> {
    let (input, schemas) = (input.to_string(), Vec::from_iter(definition.input_schemas().cloned()));
    let started = std::time::Instant::now();
    let cause = match schema::check(&input, &schemas, &|| started.elapsed().as_secs() >= 10) {
        Ok(_) => return Ok(input),
        Err(Rejection::Unfit { detail, .. }) => detail,
        Err(Rejection::TooCostly | Rejection::OutOfTime) => {
            "checking it takes too much work".to_owned()
        }
    };
    Err(Error::new(format_args!(
        "invalid_input: {subject} does not fit the input schema of `{}`: {cause}",
        definition.name
    )))
}
