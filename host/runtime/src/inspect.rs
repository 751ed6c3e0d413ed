//! What there is to know of an agent before it runs.

use serde::Serialize;
use serde_json::{Value, json};

use crate::admission::{Grant, code_for, import_named};
use crate::{Agent, Error, Field, Schema};

/// It serialises as `lazaret inspect --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The agent's name.
    pub agent: String,
    /// Its component's digest, in hexadecimal. An agent that only has branches has none.
    pub sha256: Option<String>,
    /// What the component imports.
    pub imports: Vec<Imported>,
    /// The fields of its output.
    pub fields: Vec<Field>,
    /// The most that one output can say to a parent once its text is sealed.
    pub closed_bits: f64,
    /// Whether it has a manifest that you have not pinned. A parent is then shown nothing of that,
    /// and only your own schema can close a field.
    pub is_unpinned: bool,
    /// All that pinning lets a parent see of its manifest. This is its author's text.
    pub manifest_words: Option<Value>,
}

/// One import of a component.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// Its full name.
    pub name: String,
    /// What grants it, if anything can.
    pub capability: Option<String>,
}

impl Inspection {
    pub(crate) fn of(grant: &Grant) -> Result<Self, Error> {
        let (code, classes) = (code_for(grant)?, grant.output.contract.classes());
        let wanted = grant.definition.wants().unwrap_or_default();
        let imported = |name: &str| {
            let capability = import_named(name).map(|import| {
                let asked = wanted.iter().find(|capability| import.is_granted_by(capability));
                asked.map_or(import.capability(), |capability| capability.as_str())
            });
            let capability = capability.or(name.starts_with("wasi:").then_some("wasi:inert"));
            Imported { name: name.to_owned(), capability: capability.map(str::to_owned) }
        };
        Ok(Self {
            agent: grant.name().to_string(),
            sha256: code.as_ref().map(|agent| crate::hex(&agent.digest())),
            imports: code.iter().flat_map(Agent::imports).map(imported).collect(),
            fields: classes.fields(),
            closed_bits: classes.bits(),
            is_unpinned: grant.definition.unvouched_manifest().is_some(),
            manifest_words: grant.definition.manifest().map(|manifest| {
                json!({
                    "description": manifest.description,
                    "input_schema": manifest.input_schema.as_ref().map(Schema::as_json),
                    "output_schema": manifest.output_schema.as_ref().map(Schema::as_json),
                    "failure_codes": manifest.failure_codes,
                })
            }),
        })
    }
}
