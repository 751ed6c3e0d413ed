//! The operator's rules for calls to one tool.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lazaret_core::bound::Bound;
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
    pub timeout: Duration,
    pub max_result_size: Size,
    pub as_document: bool,
    pub is_shared: bool,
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
            timeout: Duration::from_secs(30),
            max_result_size: Size::mib(1),
            as_document: false,
            is_shared: false,
        }
    }

    pub fn has_no_account_rule(&self) -> bool {
        self.account_argument.is_none() && !self.is_shared
    }

    pub fn is_bound_to_sender(&self) -> bool {
        self.bounds.values().any(Bound::names_sender)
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
