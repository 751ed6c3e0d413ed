//! The operator's rules for calls to one tool.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lazaret_core::bound::Bound;
use lazaret_core::plan::Signature;
use lazaret_core::quota::Quota;
use lazaret_core::reply::ReplyRules;
use lazaret_core::rule::{Expression, Otherwise, Rule, Uses};
use lazaret_core::{Effect, Schema, Scope, Size};

use super::Approval;

/// One tool's rules. Each field is documented on the matching method of `Tool`, in `host/backends`.
#[derive(Debug, Clone)]
pub struct ToolRules {
    pub effect: Effect,
    pub description: Option<String>,
    pub input_schema: Option<Schema>,
    pub output_schema: Option<Schema>,
    pub account_argument: Option<String>,
    pub classification: Option<String>,
    pub approval: Approval,
    pub sends_data_out: bool,
    pub is_trusted: bool,
    pub sealed_arguments: BTreeSet<String>,
    pub bounds: BTreeMap<String, Bound>,
    pub rules: Vec<Rule>,
    pub quotas: Vec<Quota>,
    pub timeout: Duration,
    pub max_result_size: Size,
    pub as_document: bool,
    pub is_shared: bool,
    /// Set if the tool replies to mail.
    pub reply: Option<ReplyRules>,
}

impl ToolRules {
    pub fn new(effect: Effect) -> Self {
        Self {
            effect,
            description: None,
            input_schema: None,
            output_schema: None,
            account_argument: None,
            classification: None,
            approval: Approval::default(),
            sends_data_out: false,
            is_trusted: false,
            sealed_arguments: BTreeSet::new(),
            bounds: BTreeMap::new(),
            rules: Vec::new(),
            quotas: Vec::new(),
            timeout: Duration::from_secs(30),
            max_result_size: Size::mib(1),
            as_document: false,
            is_shared: false,
            reply: None,
        }
    }

    pub fn has_no_account_rule(&self) -> bool {
        self.account_argument.is_none() && !self.is_shared
    }

    /// The expressions in its rules and quotas.
    pub fn expressions(&self) -> impl Iterator<Item = &dyn Expression> {
        let conditions = self.rules.iter().map(|rule| &*rule.require);
        conditions.chain(self.quotas.iter().flat_map(Quota::expressions))
    }

    /// All that its bounds, rules and quotas read.
    pub fn uses(&self) -> Uses {
        let mut uses = Uses::default();
        self.bounds.values().for_each(|bound| uses.extend(&bound.uses()));
        self.expressions().for_each(|expression| uses.extend(expression.uses()));
        uses
    }

    /// The arguments that take a handle with nobody asked.
    pub fn handle_arguments(&self) -> BTreeSet<&str> {
        let bounded =
            self.bounds.iter().filter(|(_, bound)| bound.takes_handles()).map(|(key, _)| key);
        self.sealed_arguments.iter().chain(bounded).map(String::as_str).collect()
    }

    /// The declared arguments that take no handle, and that no bound, rule or account restricts.
    pub fn free_arguments(&self, scope: &Scope) -> Vec<&str> {
        let ruled = self.rules.iter().flat_map(|rule| &rule.require.uses().arguments);
        let account = self.account_argument.iter().filter(|_| scope.accounts().is_some());
        let held = BTreeSet::from_iter(
            ruled.chain(account).chain(self.bounds.keys()).chain(&self.sealed_arguments),
        );
        let declared =
            self.input_schema.as_ref().and_then(|it| it.as_json()["properties"].as_object());
        let declared = declared.into_iter().flatten().map(|(name, _)| name);
        declared.filter(|name| !held.contains(name)).map(String::as_str).collect()
    }

    /// The tool as a plan sees it.
    pub fn signature(&self, name: &str) -> Signature {
        Signature {
            name: name.to_owned(),
            description: self.description.clone().unwrap_or_default(),
            input: self.input_schema.clone(),
            output: self.output_schema.clone(),
            handle_arguments: Some(
                self.handle_arguments().into_iter().map(str::to_owned).collect(),
            ),
        }
    }

    /// Whether a person is asked about a handle in an argument that takes none. If not, it is refused.
    pub fn asks_about_a_handle_in(&self, argument: &str) -> bool {
        let asks_about_it = |rule: &Rule| {
            rule.otherwise == Otherwise::Ask && rule.require.uses().arguments.contains(argument)
        };
        self.approval == Approval::Always
            || self.bounds.get(argument).is_some_and(|bound| bound.otherwise() == Otherwise::Ask)
            || self.rules.iter().any(asks_about_it)
    }

    /// Whether one of its bounds or rules can lead to a question.
    pub fn has_rules_that_ask(&self) -> bool {
        let bounds = self.bounds.values().map(Bound::otherwise);
        bounds.chain(self.rules.iter().map(|rule| rule.otherwise)).any(|it| it == Otherwise::Ask)
    }

    /// Checks that the scope allows the tool's effect and classification. Does not check `tool:NAME`.
    pub fn check_scope(&self, name: &str, scope: &Scope) -> Result<(), String> {
        let effect = self.effect.capability();
        if !scope.allows(effect) {
            return Err(format!("`{name}` needs `{effect}`"));
        }
        match self.classification.as_ref().filter(|class| !scope.allows_classification(class)) {
            Some(class) => Err(format!("`{name}` needs the classification `{class}`")),
            None => Ok(()),
        }
    }
}
