//! All that a config grants, as the data that a lock holds.
//!
//! What is unset or false is left out, so that a key which a later release adds changes no lock.

use std::collections::BTreeMap;

use lazaret_backends::{readable, reviewed_rules, schema_text, unless_empty};
use lazaret_core::Marking;
use lazaret_core::limits::Levels;
use lazaret_core::schema::ClosedUpTo;
use lazaret_core::scope::RootScope;
use lazaret_engine::CompileLimits;
use lazaret_kernel::{AgentBody, Child, ChildGroup, Definition, PlanSource};
use serde_json::{Value, json};

use crate::{Agent, Config, Error, Runtime, Sha, Task};

pub(super) fn of(runtime: &Runtime) -> Result<Value, Error> {
    let config = runtime.config();
    let RootScope { capabilities, accounts, classifications } = &config.policy.scope;
    let Marking { account, classification, shared } = &config.policy.marking;
    let ClosedUpTo { string, value } = config.policy.closed;
    let (compiling, usual) = (config.engine.compile_limits, CompileLimits::default());
    let agents =
        config.policy.agents.keys().map(|name| Ok((name, agent(runtime, &runtime.task(name)?)?)));
    Ok(pruned(json!({
        "scope": {
            "allow": capabilities, "accounts": accounts,
            "classifications": unless_empty(classifications), "background": config.policy.background,
        },
        "limits": limits(config.limits.levels()),
        "security": {
            "string_bits": string, "value_bits": value,
            "require_signatures": config.policy.signers.are_required,
            "require_audit": config.policy.requires_audit,
            "compile_timeout": (compiling.time != usual.time).then(|| compiling.time.to_string()),
            "compile_memory": (compiling.memory != usual.memory).then(|| compiling.memory.to_string()),
        },
        "documents": {
            "account": account, "classification": classification,
            "shared": shared, "trusted": config.policy.trusts_documents,
            "authenticated_by": config.policy.authenticated_by,
            "ocr": unless_default(config.policy.ocr), "unread": unless_default(config.policy.unread),
            "ocr_models": {
                "detection": config.ocr_models.detection, "recognition": config.ocr_models.recognition,
                "characters": config.ocr_models.characters,
            },
        },
        "journal": {"keep_sources": config.policy.keeps_sources},
        "signers": each(&config.policy.signers.by_name, |it| json!({"key": it.key.base64, "agents": it.agents})),
        "models": each(&config.models, |model| model.reviewed()),
        "servers": each(&config.servers, |server| server.reviewed()),
        "tools": each(&config.tools, |tool| tool.reviewed()),
        "mailboxes": each(&config.mailboxes, |mailbox| mailbox.reviewed()),
        "files": each(&config.folders, |folder| folder.reviewed()),
        "agents": agents.collect::<Result<BTreeMap<_, _>, Error>>()?,
    })))
}

fn unless_default<T: Default + PartialEq>(setting: T) -> Option<T> {
    Some(setting).filter(|it| *it != T::default())
}

fn each<T>(named: &BTreeMap<String, T>, reviewed: impl Fn(&T) -> Value) -> Value {
    named.iter().map(|(name, thing)| (name, reviewed(thing))).collect()
}

pub(super) fn agent(runtime: &Runtime, task: &Task) -> Result<Value, Error> {
    let grant = runtime.root_grant(task)?;
    let Definition {
        name,
        body,
        group,
        description,
        allow: _,
        accounts,
        classifications,
        model,
        bind,
        input_schema,
        output_schema,
        checks,
        limits: stated,
        is_optional,
        in_background,
        unseals,
        revealed_bits,
        is_helper: _,
    } = &*task.spec.definition;
    let rules = json!({
        "granted": grant.scope.capabilities(), "accounts": accounts, "classifications": classifications,
        "model": model, "bind": bind, "limits": limits(stated.levels()),
        "description": description.as_deref().map(readable),
        "input_schema": schema_text(input_schema), "output_schema": schema_text(output_schema),
        "checks": reviewed_rules(checks),
        "optional": is_optional, "in_background": in_background, "unseal": unseals,
        "revealed_bits": revealed_bits,
    });
    let body = match body {
        AgentBody::Component(agent) => component(runtime.config(), agent, name),
        AgentBody::Prompt { instructions, steps, is_sealed } => {
            json!({"instructions": readable(instructions), "steps": steps, "sealed": is_sealed})
        }
        AgentBody::Plan { source: PlanSource::File(file), is_sealed } => {
            json!({"plan": readable(&file.source), "plan_sha256": file.sha256, "sealed": is_sealed})
        }
        AgentBody::Plan { source: PlanSource::Planner(instructions), is_sealed } => {
            json!({"instructions": readable(instructions), "planner": true, "sealed": is_sealed})
        }
        AgentBody::Plan { source: PlanSource::Piece(..), .. } | AgentBody::Supervisor => json!({}),
    };
    let group = match group {
        Some(ChildGroup::Branches { branches, agree }) => {
            json!({"branches": Vec::from_iter(branches.iter().map(child)), "agree": unless_empty(agree)})
        }
        Some(ChildGroup::Race { alternatives, verifier }) => json!({
            "alternatives": Vec::from_iter(alternatives.iter().map(child)),
            "verifier": verifier.child().map(|judge| &judge.agent),
        }),
        None => json!({}),
    };
    let members = [rules, body, group].into_iter().filter_map(|it| it.as_object().cloned());
    Ok(pruned(members.flatten().collect()))
}

fn component(config: &Config, agent: &Agent, name: &str) -> Value {
    if agent.is_builtin() {
        // Lock a built-in by name, since its digest changes with each release of Lazaret.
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

/// Formats limits in the syntax of `[limits]`, so that they can be parsed back.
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
