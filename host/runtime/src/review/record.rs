//! All that a config grants, as the data that a lock holds.
//!
//! What is unset or false is left out, so that a key which a later release adds changes no lock.

use std::collections::BTreeMap;
use std::fmt::Write;

use lazaret_core::limits::Levels;
use lazaret_core::schema::ClosedUpTo;
use lazaret_core::scope::{Marking, RootScope};
use lazaret_core::text::steers_terminal;
use serde::Serialize;
use serde_json::{Value, json};

use crate::agent::{AgentBody, Definition};
use crate::children::{Child, Plan};
use crate::{Agent, Config, Error, Runtime, Schema, Sha, Task, prepare};

pub(super) fn of(runtime: &Runtime) -> Result<Value, Error> {
    let config = runtime.config();
    let RootScope { capabilities, accounts, classifications } = &config.scope;
    let Marking { account, classification, shared } = &config.marking;
    let ClosedUpTo { string, value } = config.closed;
    let (compiling, usual) = (config.compile_limits, crate::engine::CompileLimits::default());
    let agents = config.agents.keys().map(|name| Ok((name, agent(runtime, &runtime.task(name)?)?)));
    Ok(pruned(json!({
        "scope": {
            "allow": capabilities, "accounts": accounts,
            "classifications": unless_empty(classifications), "background": config.background,
        },
        "limits": limits(config.limits.levels()),
        "security": {
            "string_bits": string, "value_bits": value,
            "require_signatures": config.signers.are_required,
            "require_audit": config.requires_audit,
            "compile_timeout": (compiling.time != usual.time).then(|| compiling.time.to_string()),
            "compile_memory": (compiling.memory != usual.memory).then(|| compiling.memory.to_string()),
        },
        "documents": {
            "account": account, "classification": classification,
            "shared": shared, "trusted": config.trusts_documents,
        },
        "signers": each(&config.signers.by_name, |it| json!({"key": it.key.base64, "agents": it.agents})),
        "models": each(&config.models, |model| model.reviewed()),
        "servers": each(&config.servers, |server| server.reviewed()),
        "tools": each(&config.tools, |tool| tool.reviewed()),
        "files": each(&config.folders, |folder| folder.reviewed()),
        "agents": agents.collect::<Result<BTreeMap<_, _>, Error>>()?,
    })))
}

fn each<T>(named: &BTreeMap<String, T>, reviewed: impl Fn(&T) -> Value) -> Value {
    named.iter().map(|(name, thing)| (name, reviewed(thing))).collect()
}

pub(super) fn agent(runtime: &Runtime, task: &Task) -> Result<Value, Error> {
    let grant = prepare::root_grant(runtime, task)?;
    let Definition {
        name,
        body,
        plan,
        description,
        allow: _,
        accounts,
        classifications,
        model,
        bind,
        input_schema,
        output_schema,
        limits: stated,
        is_optional,
        in_background,
        unseals,
    } = &*task.definition;
    let rules = json!({
        "granted": grant.scope.capabilities(), "accounts": accounts, "classifications": classifications,
        "model": model, "bind": bind, "limits": limits(stated.levels()),
        "description": description.as_deref().map(readable),
        "input_schema": schema_text(input_schema), "output_schema": schema_text(output_schema),
        "optional": is_optional, "in_background": in_background, "unseal": unseals,
    });
    let body = match body {
        AgentBody::Component(agent) => component(runtime.config(), agent, name),
        AgentBody::Prompt { instructions, steps, is_sealed } => {
            json!({"instructions": readable(instructions), "steps": steps, "sealed": is_sealed})
        }
        AgentBody::Supervisor => json!({}),
    };
    let plan = match plan {
        Some(Plan::Branches { branches, agree }) => {
            json!({"branches": Vec::from_iter(branches.iter().map(child)), "agree": unless_empty(agree)})
        }
        Some(Plan::Race { alternatives, verifier }) => json!({
            "alternatives": Vec::from_iter(alternatives.iter().map(child)),
            "verifier": verifier.child().map(|judge| &judge.agent),
        }),
        None => json!({}),
    };
    let members = [rules, body, plan].into_iter().filter_map(|it| it.as_object().cloned());
    Ok(pruned(members.flatten().collect()))
}

fn component(config: &Config, agent: &Agent, name: &str) -> Value {
    if agent.is_builtin() {
        // Its digest changes with each release of Lazaret.
        return json!({"builtin": agent.name()});
    }
    let manifest = agent.manifest().map(|manifest| {
        json!({
            "name": manifest.name, "version": manifest.version, "content": manifest.content,
            "description": readable(&manifest.description), "capabilities": manifest.capabilities,
            "failure_codes": manifest.failure_codes, "limits": limits(manifest.limits.levels()),
            "input_schema": schema_text(&manifest.input_schema),
            "output_schema": schema_text(&manifest.output_schema),
        })
    });
    json!({
        "sha256": Sha(agent.digest()), "signer": config.signer_of(agent, name).ok(),
        "pinned": agent.is_pinned(), "trusted": agent.is_trusted(),
        "imports": Vec::from_iter(agent.imports().map(readable)), "manifest": manifest,
    })
}

fn child(child: &Child) -> Value {
    let text = |value: &Option<Value>| value.as_ref().map(|it| readable(&it.to_string()));
    json!({
        "agent": child.agent, "name": child.name, "allow": child.allow, "weight": child.weight,
        "accounts": child.accounts, "classifications": child.classifications,
        "limits": limits(child.limits.levels()),
        "input": text(&child.input), "assumptions": text(&child.assumptions),
    })
}

/// Spelt so that `[limits]` reads them back.
fn limits(levels: Levels) -> Value {
    let spelt = |shown: String| shown.replace(',', "_").replace(" bytes", "");
    levels.into_iter().map(|(key, level)| (key, level.map(|it| spelt(it.shown)))).collect()
}

pub(super) fn pruned(value: Value) -> Value {
    let is_unset = |it: &Value| matches!(it, Value::Null | Value::Bool(false)) || *it == json!({});
    match value {
        Value::Array(items) => items.into_iter().map(pruned).collect(),
        Value::Object(members) => {
            let members = members.into_iter().map(|(key, member)| (key, pruned(member)));
            members.filter(|(_, member)| !is_unset(member)).collect()
        }
        other => other,
    }
}

/// For a list that means the same whether it is empty or unset.
pub(crate) fn unless_empty(list: &impl Serialize) -> Option<Value> {
    Some(json!(list)).filter(|list| *list != json!([]))
}

/// TOML has no null, so a schema is kept as the text of its JSON.
pub(crate) fn schema_text(schema: &Option<Schema>) -> Option<String> {
    schema.as_ref().map(|schema| readable(&format!("{:#}", schema.as_json())))
}

/// Escapes what a pull request would hide or reorder, in a way that keeps JSON valid.
pub(crate) fn readable(text: &str) -> String {
    let is_hidden = |character: char| {
        steers_terminal(character) && !matches!(character, '\n' | '\t')
            || matches!(character, '\u{ad}' | '\u{34f}' | '\u{180e}' | '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{206f}'
                | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
    };
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_hidden(character) {
            character
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A password or a query may hold a key. Those are left out, and a digest stands for the whole.
pub(crate) fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let place = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = place.split_at(place.find('/').unwrap_or(place.len()));
    match format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default()) {
        plain if plain == url => plain,
        plain => format!("{plain} (in full, sha256:{})", Sha::of(&[url.as_bytes()])),
    }
}
