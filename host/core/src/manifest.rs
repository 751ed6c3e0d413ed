//! An agent's manifest: its name, its schemas and the capabilities that it requests. It grants nothing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::capability::Capability;
use crate::json;
use crate::limits::StatedLimits;
use crate::outcome::Code;
use crate::schema::{OrderedJson, Schema};
use crate::text::{NAME_RULE, excerpt, is_name};
use crate::units::Size;

/// The custom section that holds a component's manifest.
pub const SECTION: &str = "lazaret:manifest";

const VERSION: u64 = 1;
const MAX_SIZE: Size = Size::mib(1);
const MAX_LISTED: usize = 256;

/// A manifest that has been checked, with its schemas compiled.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Manifest {
    /// The agent's name in results.
    pub name: String,
    /// The author's version of the agent.
    pub version: String,
    /// What the author says that it does.
    pub description: String,
    /// The capabilities wanted. Models are named as slots, which the operator binds.
    pub capabilities: BTreeSet<Capability>,
    /// The schema for `input`. Without one, any JSON is accepted.
    pub input_schema: Option<Schema>,
    /// The schema for the output. Without one, the operator must supply it.
    pub output_schema: Option<Schema>,
    /// The codes that the agent may fail with.
    pub failure_codes: BTreeSet<String>,
    /// The agent's own limits, which can only lower the operator's.
    pub limits: StatedLimits,
    /// The form in which it takes documents.
    pub content: Content,
}

/// The form in which an agent takes documents.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    /// The reader's JSON.
    #[default]
    Text,
    /// The file itself.
    Bytes,
    /// A handle that stands for the document.
    Sealed,
}

/// Why a manifest was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("its manifest {0}")]
pub struct BadManifest(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawManifest {
    #[serde(rename = "manifest_version")]
    _checked_first: u64,
    name: String,
    version: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    capabilities: BTreeSet<Capability>,
    input_schema: Option<OrderedJson>,
    output_schema: Option<OrderedJson>,
    #[serde(default)]
    failure_codes: BTreeSet<String>,
    #[serde(default)]
    limits: StatedLimits,
    #[serde(default)]
    content: Content,
}

impl Manifest {
    /// Reads the content of the manifest section.
    pub fn parse(section: &[u8]) -> Result<Self, BadManifest> {
        let written = RawManifest::parse(section).map_err(BadManifest)?;
        written.check().map_err(BadManifest)?;
        let compile = |key: &str, schema: Option<OrderedJson>| {
            let compiled = schema.map(Schema::from_manifest).transpose();
            compiled.map_err(|error| BadManifest(format!("has a bad `{key}`: {error}")))
        };
        Ok(Self {
            input_schema: compile("input_schema", written.input_schema)?,
            output_schema: compile("output_schema", written.output_schema)?,
            name: written.name,
            version: written.version,
            description: written.description,
            capabilities: written.capabilities,
            failure_codes: written.failure_codes,
            limits: written.limits,
            content: written.content,
        })
    }
}

impl RawManifest {
    fn parse(section: &[u8]) -> Result<Self, String> {
        if section.len() > MAX_SIZE.bytes() {
            return Err(format!("is larger than {MAX_SIZE}"));
        }
        let text = str::from_utf8(section).map_err(|_| "is not UTF-8")?;
        let value = json::parse(text).map_err(|error| format!("is not valid JSON: {error}"))?;
        // The version comes first, since a newer manifest may differ in any other way.
        match value.get("manifest_version").and_then(Value::as_u64) {
            Some(VERSION) => {}
            Some(newer @ 2..) => {
                return Err(format!(
                    "is of version {newer}, and this Lazaret reads version {VERSION}; upgrade Lazaret"
                ));
            }
            _ => return Err(format!("lacks `\"manifest_version\": {VERSION}`")),
        }
        serde_json::from_str(text)
            .map_err(|error| format!("is malformed: {}", excerpt(&error.to_string())))
    }

    fn check(&self) -> Result<(), String> {
        if !is_name(&self.name) {
            return Err(format!("has a bad `name`: {NAME_RULE}"));
        }
        if self.version.len() > 64
            || !self.version.chars().all(|character| character.is_ascii_graphic())
        {
            return Err("has a bad `version`: write one like 1.2.0".to_owned());
        }
        if self.capabilities.len().max(self.failure_codes.len()) > MAX_LISTED {
            return Err(format!("lists more than {MAX_LISTED} capabilities or failure codes"));
        }
        self.failure_codes.iter().try_for_each(|code| match code {
            _ if !is_name(code) => {
                Err(format!("has a bad failure code, `{}`: {NAME_RULE}", excerpt(code)))
            }
            _ if Code::is_reserved(code) => {
                Err(format!("declares the failure code `{code}`, which is the host's own"))
            }
            _ => Ok(()),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(key: &str, value: Value) -> Result<Manifest, BadManifest> {
        let mut manifest = json!({"manifest_version": 1, "name": "clerk", "version": "1.0.0"});
        manifest[key] = value;
        Manifest::parse(manifest.to_string().as_bytes())
    }

    #[test]
    fn the_least_manifest_asks_for_nothing_and_takes_text() {
        let manifest = with("name", json!("clerk")).unwrap();
        assert!(manifest.capabilities.is_empty() && manifest.failure_codes.is_empty());
        assert_eq!(manifest.content, Content::Text);
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (key, value, cause) in [
            ("manifest_version", json!(2), "is of version 2, and this Lazaret reads version 1"),
            ("manifest_version", json!(null), "lacks `\"manifest_version\": 1`"),
            ("name", json!("two words"), "has a bad `name`"),
            ("version", json!("1\u{1b}"), "has a bad `version`"),
            ("capabilities", json!(["model:*"]), "no wildcards"),
            ("failure_codes", json!(["out_of_fuel"]), "`out_of_fuel`, which is the host's own"),
            ("failure_codes", json!(["child_failed"]), "the host's own"),
            ("failure_codes", json!(["Refund them all"]), "has a bad failure code"),
            ("content", json!("raw"), "unknown variant `raw`"),
            ("limits", json!({"fuell": 1}), "unknown field `fuell`"),
            ("grants", json!([]), "unknown field `grants`"),
            ("output_schema", json!({"type": "strng"}), "has a bad `output_schema`"),
            (
                "input_schema",
                json!({"allOf": vec![json!({"$ref": "#"}); 1_001]}),
                "1000 references",
            ),
            ("description", json!("x".repeat(1 << 20)), "is larger than 1 MiB"),
        ] {
            let message = with(key, value).unwrap_err().to_string();
            assert!(message.contains(cause), "{key}: {message}");
        }
    }
}
