//! Describes a task, so that a front end can offer it to callers. Nothing is compiled, started or connected.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use lazaret_backends::Model;
use lazaret_core::Kind;
use lazaret_kernel::{
    Approval, Availability, Child, Grant, Page, by_operator, code_for_a_parent, refusal,
};
use serde_json::Value;

use crate::grants::{agents_in, child_grant};
use crate::{Code, Config, Error, Report, Runtime, Schema, Size, Task};

/// A description of a task's agent, for a front end's callers.
#[derive(Clone)]
pub struct Outline {
    grant: Arc<Grant>,
    /// Whether each of its runs would be `blocked`.
    pub is_refused: bool,
    /// Whether a call in its tree could need a person's approval.
    pub may_ask: bool,
}

impl Runtime {
    /// Outlines a task, whatever its input.
    #[doc(hidden)]
    pub fn outline(&self, task: &Task) -> Result<Outline, Error> {
        let (config, grant) = (self.config(), Arc::new(self.root_grant(task)?));
        let is_refused =
            !grant.definition.is_reader() && refusal(&config.policy, &grant, by_operator).is_some();
        Ok(Outline { is_refused, may_ask: may_ask(config, &grant), grant })
    }

    /// Whether the agent's models and tools are up, so that a front end should start or resume a run now.
    #[doc(hidden)]
    pub fn availability(&self, outline: &Outline) -> Availability {
        self.breakers().availability(&outline.grant.scope)
    }

    /// Lists a result that this process did not run, unless the journal has it already. This blocks.
    ///
    /// Such a result is a worker's, or else that of a mail that was not fetched, which has no content.
    #[doc(hidden)]
    pub fn list_result(
        &self,
        outline: &Outline,
        caller: &str,
        report: &Report,
        on_worker: bool,
    ) -> Result<(), Error> {
        let keeps_source = self.config().policy.keeps_sources || !on_worker;
        let whole = Page::listing(
            &self.config().policy,
            &outline.grant,
            caller,
            report,
            on_worker,
            keeps_source,
        );
        // A worker that shares this journal, and died in a write, has left its run unfinished there.
        let is_in_doubt =
            report.outcome.as_ref().is_err_and(|it| it.code == lazaret_core::Code::OutcomeUnknown);
        let ending = || Page::new(Some(report.run), false).ending_with(report, keeps_source);
        self.journal()?.add_result(report.run, whole, is_in_doubt.then(ending))
    }

    /// The model behind each slot of a task's agent and of all that it may start, by `AGENT/SLOT`.
    /// Results belong in one file only while these stay the same.
    #[doc(hidden)]
    pub fn models_of(&self, task: &Task) -> Result<BTreeMap<String, String>, Error> {
        let root = self.root_grant(task)?;
        let child = |name| child_grant(self, task, &root, &Child::new(name)).ok();
        let children = Vec::from_iter(agents_in(&root).into_iter().filter_map(child));
        let mut models = BTreeMap::new();
        for grant in children.iter().chain([&root]) {
            for (slot, name) in grant.slots(Kind::Model) {
                let model = match self.config().models.get(name).and_then(Model::providers_name) {
                    Some(model) => format!("{name} ({model})"),
                    None => name.to_owned(),
                };
                models.insert(format!("{}/{slot}", grant.name()), model);
            }
        }
        Ok(models)
    }

    /// Checks a task for the errors that can be found without compiling its agent. This blocks.
    #[doc(hidden)]
    pub fn check_task(&self, task: &Task) -> Result<(), Error> {
        if let Some(name) =
            task.spec.model.as_deref().filter(|name| !self.config().models.contains_key(*name))
        {
            return Err(Error::new(format_args!(
                "there is no model `{}`",
                lazaret_core::text::excerpt(name)
            )));
        }
        task.spec.check().map(drop)
    }
}

/// Whether any call in the tree could need approval. Scopes only narrow, so checking the root is enough.
fn may_ask(config: &Config, root: &Grant) -> bool {
    root.scope.capabilities().iter().filter_map(|held| Some((held, held.subject()?))).any(
        |(held, subject)| {
            let (approval, is_risky) = match subject {
                (Kind::Tool, name)
                    if config.tools.get(name).is_some_and(|it| it.rules.has_rules_that_ask()) =>
                {
                    return true;
                }
                (Kind::Tool, name) if let Some(tool) = config.tools.get(name) => (
                    tool.rules.approval,
                    tool.rules.effect.changes_things() || tool.rules.sends_data_out,
                ),
                (Kind::Files, name)
                    if let Some(folder) = config.folders.get(name)
                        && held.as_str().ends_with(":write") =>
                {
                    (folder.approval, true)
                }
                _ => return false,
            };
            approval == Approval::Always || is_risky && approval == Approval::WhenTainted
        },
    )
}

impl Outline {
    /// The agent's name.
    pub fn name(&self) -> &str {
        self.grant.name()
    }

    /// The agent's description. It never includes text from an unpinned manifest.
    pub fn description(&self) -> &str {
        self.grant.definition.description()
    }

    /// The input schema from the config, or else from the manifest.
    pub fn input_schema(&self) -> Option<&Schema> {
        self.grant.definition.input_schemas().next()
    }

    /// Like `input_schema`, but never from an unpinned manifest, so a model may be shown it.
    pub fn vouched_input_schema(&self) -> Option<&Schema> {
        self.grant.definition.vouched_input_schemas().next()
    }

    /// The output schema from the config, or else from the manifest.
    pub fn output_schema(&self) -> Option<&Schema> {
        self.grant.definition.output_schemas().next()
    }

    /// Whether the agent has an unpinned manifest, whose text must not be shown to a model.
    pub fn has_unvouched_words(&self) -> bool {
        self.grant.definition.unvouched_manifest().is_some()
    }

    /// Whether its caller has to give an output schema.
    pub fn needs_schema(&self) -> bool {
        self.grant.definition.lacks_output_schema()
    }

    /// Whether the agent or a descendant may make writes.
    pub fn may_write(&self) -> bool {
        self.grant.may_write()
    }

    /// Whether it can take no more than one document.
    pub fn takes_one_document(&self) -> bool {
        self.grant.definition.is_reader() || self.grant.definition.takes_one_document()
    }

    /// Whether its scope has this capability.
    pub fn is_allowed(&self, capability: &str) -> bool {
        self.grant.scope.allows(capability)
    }

    /// The limit on the total size of one input's documents.
    pub fn input_size(&self) -> Size {
        self.grant.limits.input_size
    }

    /// Seals an output as for a parent: each text field is replaced by what `handle` returns for it.
    pub fn seal(&self, output: &Value, handle: impl Fn(&Value) -> Value) -> Value {
        let sealed = self
            .grant
            .output
            .for_parent()
            .seal(output, &mut |text| Ok::<_, Infallible>(handle(text)));
        sealed.unwrap_or_else(|never| match never {})
    }

    /// The schema of what `seal` returns, given the schema of a handle.
    pub fn sealed_schema(&self, handle: &Value) -> Value {
        let definition = &self.grant.definition;
        let vouched = definition.vouched_manifest().and_then(|it| it.output_schema.as_ref());
        let original = definition.output_schema.as_ref().or(vouched).map(Schema::as_json);
        self.grant.output.for_parent().sealed_schema(original.unwrap_or(&Value::Bool(true)), handle)
    }

    /// The failure code that a parent would see in place of `code`.
    pub fn code_for_caller<'a>(&self, code: &'a Code) -> &'a str {
        code_for_a_parent(&self.grant.definition, code)
    }
}

impl fmt::Debug for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outline").field(self.grant.name()).finish()
    }
}
