//! The two things that `#[agent]` exports: the run, and the manifest.

#![allow(missing_docs, reason = "only the attribute calls these")]

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use crate::__private::bindings::exports::lazaret::agent::agent::Document;
use crate::output::{readable_schema, writable_schema};
use crate::{Content, Failure, Output, field_order};

/// The part of a manifest that types cannot say.
pub struct Declaration {
    pub name: &'static str,
    pub version: &'static str,
    pub description: &'static str,
    pub capabilities: &'static [&'static str],
    pub failures: &'static [&'static str],
    /// A JSON object.
    pub limits: &'static str,
}

/// This agent takes no input.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoInput {}

pub fn run<I: DeserializeOwned, C: Content, O: Output>(
    agent: impl FnOnce(I, C) -> Result<O, Failure>,
    input: &str,
    documents: Vec<Document>,
) -> Result<String, String> {
    let answer = || {
        let input = serde_json::from_str(input).map_err(|_| Failure::new("guest_failed"))?;
        agent(input, C::receive(documents)?)?.into_json()
    };
    answer().map_err(|failure| failure.code)
}

pub fn describe<I: JsonSchema, C: Content, O: Output>(
    _agent: impl FnOnce(I, C) -> Result<O, Failure>,
    declared: &Declaration,
) -> String {
    let mut manifest = json!({
        "manifest_version": 1,
        "name": declared.name,
        "version": declared.version,
        "description": declared.description,
        "capabilities": declared.capabilities,
        "content": C::MODE,
        "input_schema": readable_schema::<I>(),
        "failure_codes": ([declared.failures, C::FAILURES].concat()),
        "limits": serde_json::from_str::<serde_json::Value>(declared.limits).ok(),
    });
    if let Some(schema) = O::schema() {
        manifest["output_schema"] = schema;
    }
    let guide =
        json!({"input_schema": writable_schema::<I>(), "output_schema": manifest["output_schema"]});
    field_order::to_string(&manifest, &guide)
}
