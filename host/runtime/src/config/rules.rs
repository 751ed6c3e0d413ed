//! Checks that the bounds, rules and quotas of each tool name things that exist.

use std::collections::BTreeSet;
use std::fmt::Display;

use lazaret_core::Kind;
use lazaret_core::rule::Uses;
use lazaret_kernel::{QuotaRow, ToolRules, check_declared};

use crate::text_file::KeyPlaces;
use crate::{Config, Error};

impl Config {
    pub(super) fn check_rules(&self) -> Result<(), Error> {
        for (name, tool) in &self.tools {
            let rules = &tool.rules;
            for (argument, bound) in &rules.bounds {
                if let Some(fault) = self.fault_in(&bound.uses(), rules) {
                    let message = format_args!("the bound on `{argument}`: {fault}");
                    return Err(self.error_at(name, ["bounds", argument], message));
                }
            }
            for (index, rule) in rules.rules.iter().enumerate() {
                if let Some(fault) = self.fault_in(rule.require.uses(), rules) {
                    let message = format_args!("rule {}: {fault}", index + 1);
                    return Err(self.error_at(name, ["rules", &index.to_string()], message));
                }
            }
            self.check_quotas(name, rules)?;
        }
        Ok(())
    }

    fn check_quotas(&self, name: &str, rules: &ToolRules) -> Result<(), Error> {
        let mut ids = BTreeSet::new();
        for (index, quota) in rules.quotas.iter().enumerate() {
            let fault = if !rules.effect.changes_things() {
                Some("a quota counts writes, and this tool's `effect` is \"read\"".to_owned())
            } else if !ids.insert(QuotaRow::new(name, quota).id()) {
                Some("an earlier quota counts the same thing".to_owned())
            } else {
                quota.expressions().find_map(|it| self.fault_in(it.uses(), rules))
            };
            if let Some(fault) = fault {
                let message = format_args!("quota {}: {fault}", index + 1);
                return Err(self.error_at(name, ["quotas", &index.to_string()], message));
            }
        }
        Ok(())
    }

    /// If only the tool's server has its schema, the arguments are checked when that is connected.
    fn fault_in(&self, uses: &Uses, rules: &ToolRules) -> Option<String> {
        let undeclared =
            |argument: &String| check_declared(rules.input_schema.as_ref()?, argument).err();
        let unknown_tool = uses.results.iter().find_map(|tool| self.unknown(Kind::Tool, tool));
        unknown_tool.or_else(|| Some(uses.arguments.iter().find_map(undeclared)?.to_string()))
    }

    /// An error under a tool, with the line of the entry if it is in the config's text.
    fn error_at(&self, tool: &str, [key, entry]: [&str; 2], message: impl Display) -> Error {
        let source = self.source();
        match KeyPlaces::of(source.text).offsets_of(&["tools", tool, key, entry]).get(3) {
            Some(at) => source.error(Some(*at..*at), format!("[tools.{tool}]: {message}")),
            None => self.policy.error_under(Kind::Tool, tool, message),
        }
    }
}
