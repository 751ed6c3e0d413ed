//! `ReadyTool`: a tool's validated rules and schemas, together with its backend.

use std::collections::BTreeSet;
use std::sync::Arc;

use lazaret_core::plan::Signature;
use lazaret_core::rule::Uses;
use lazaret_core::schema::{Classes, ClosedUpTo};
use lazaret_core::{Error, Kind, OrderedJson, Schema, excerpt, listed, suggestion};

use super::callee::Callee;
use super::{SharedBreaker, ToolBackend};
use crate::policy::ToolRules;

/// Schema keywords that can allow arguments beyond those listed in `properties`.
const OTHER_SOURCES: [&str; 10] = [
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
];

/// A tool that agents can call.
pub struct ReadyTool {
    pub(super) callee: Arc<Callee>,
    pub(super) rules: Arc<ToolRules>,
    /// These two are worked out once from `rules`.
    pub(super) uses: Uses,
    pub(super) handle_arguments: BTreeSet<String>,
    pub(super) description: String,
    pub(super) input_schema: Schema,
    /// The classes of the fields in the tool's results, which decide what is sealed.
    pub(super) classes: Classes,
    pub(super) backend: Box<dyn ToolBackend>,
}

impl ReadyTool {
    pub fn new(
        name: &str,
        rules: ToolRules,
        backend: Box<dyn ToolBackend>,
        breaker: Arc<SharedBreaker>,
        closed_up_to: ClosedUpTo,
    ) -> Result<Self, Error> {
        let (input_schema, uses) =
            (Self::check_rules(&rules, &backend.required_arguments())?, rules.uses());
        let classes = Classes::new(rules.output_schema.as_slice(), closed_up_to)
            .map_err(|error| Error::new(format_args!("its output schema is refused: {error}")))?;
        let mut description = rules.description.clone().unwrap_or_default();
        let handle_arguments =
            BTreeSet::from_iter(rules.handle_arguments().into_iter().map(str::to_owned));
        if !handle_arguments.is_empty() {
            let arguments = listed(handle_arguments.iter().map(String::as_str));
            description =
                format!("{description} It takes a handle in {arguments}.").trim().to_owned();
        }
        let callee = Arc::new(Callee {
            sends_data_out: rules.sends_data_out,
            breaker: Some(breaker),
            ..Callee::new(Kind::Tool, name, rules.approval)
        });
        let rules = Arc::new(rules);
        Ok(Self {
            callee,
            rules,
            uses,
            handle_arguments,
            description,
            input_schema,
            classes,
            backend,
        })
    }

    /// Fails if `rules` cannot be enforced, and else returns the schema that calls are held to. It must declare
    /// each of the `required` arguments.
    pub fn check_rules(rules: &ToolRules, required: &[&str]) -> Result<Schema, Error> {
        let stated =
            rules.input_schema.clone().ok_or_else(|| Error::new("it has no `input_schema`"))?;
        let input_schema = closed(stated.as_ordered()).map_or(Ok(stated), Schema::from_ordered);
        let input_schema = input_schema.map_err(Error::new)?;
        if rules.output_schema.iter().chain([&input_schema]).any(Schema::has_quotations) {
            return Err(Error::new("`x-quote` is checked only in an agent's output"));
        }
        let uses = rules.uses();
        let ruled = rules.account_argument.iter().chain(&rules.sealed_arguments);
        let ruled = ruled.chain(rules.bounds.keys()).chain(&uses.arguments);
        for argument in required.iter().copied().chain(ruled.map(String::as_str)) {
            check_declared(&input_schema, argument)?;
        }
        if let Some((key, cause)) =
            rules.bounds.iter().find_map(|(key, it)| Some((key, it.fault()?)))
        {
            let key = excerpt(key);
            return Err(Error::new(format_args!("the bound on `{key}` is refused: {cause}")));
        }
        Ok(input_schema)
    }

    pub(crate) fn signature(&self) -> Signature {
        self.rules.signature(&self.callee.name)
    }

    /// Whether a handle in this argument can lead to a call, with a person's approval or without.
    pub(crate) fn can_take_a_handle_in(&self, argument: &str) -> bool {
        self.handle_arguments.contains(argument) || self.rules.asks_about_a_handle_in(argument)
    }
}

/// Adds `additionalProperties: false`, so that undeclared, unreviewed arguments are refused.
/// Returns `None` if the schema has no `properties`, or uses one of `OTHER_SOURCES`.
fn closed(schema: &OrderedJson) -> Option<OrderedJson> {
    let mut keywords = schema.0.as_object()?.clone();
    if !keywords.contains_key("properties")
        || OTHER_SOURCES.iter().any(|key| keywords.contains_key(*key))
    {
        return None;
    }
    keywords.insert("additionalProperties".to_owned(), false.into());
    Some(OrderedJson(keywords.into()))
}

/// Whether a call can have arguments that a tool's input schema does not list.
pub fn takes_undeclared_arguments(schema: &Schema) -> bool {
    let stated = schema.as_json();
    let is_closed =
        stated["additionalProperties"] == false && stated["patternProperties"].is_null();
    !is_closed && closed(schema.as_ordered()).is_none()
}

/// Fails unless a tool's input schema lists `argument`.
pub fn check_declared(schema: &Schema, argument: &str) -> Result<(), Error> {
    match schema.as_json()["properties"].as_object() {
        Some(properties) if properties.contains_key(argument) => Ok(()),
        properties => {
            let near = excerpt(&suggestion(
                argument,
                properties.into_iter().flatten().map(|(key, _)| key.as_str()),
            ));
            Err(Error::new(format_args!(
                "`{}` is not among its schema's `properties`{near}",
                excerpt(argument)
            )))
        }
    }
}
