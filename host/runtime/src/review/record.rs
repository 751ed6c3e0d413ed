//! All that a config grants, as the data that a lock holds.
//!
//! What is unset or false is left out, so that a key which a later release adds changes no lock. Every other
//! setting is here, unless it is in [`EXEMPT`].

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use lazaret_backends::{readable, reviewed_rules, schema_text, unless_empty};
use lazaret_core::Marking;
use lazaret_core::limits::Levels;
use lazaret_core::schema::ClosedUpTo;
use lazaret_core::scope::RootScope;
use lazaret_engine::CompileLimits;
use lazaret_kernel::{AgentBody, Child, ChildGroup, Definition, PlanSource};
use serde_json::{Value, json};

use crate::{Agent, Config, Error, Runtime, Sha, Task, Timeout};

/// The settings that the lock leaves out. They say how long to wait or how much to do at once, and grant nothing.
/// A scripted model's replies are here too, since no check depends on what a model says.
pub const EXEMPT: [&str; 17] = [
    "limits.outage_timeout",
    "models.outage_timeout",
    "models.concurrent",
    "models.prompt_caching",
    "models.replies",
    "tools.outage_timeout",
    "servers.start_timeout",
    "servers.stop_timeout",
    "mailboxes.poll",
    "serve.running",
    "serve.queue",
    "serve.buffer",
    "serve.client_timeout",
    "serve.drain_timeout",
    "nats.replicas",
    "nats.claim_timeout",
    "nats.attempts",
];

pub(super) fn of(runtime: &Runtime) -> Result<Value, Error> {
    let config = runtime.config();
    let RootScope { capabilities, accounts, classifications } = &config.policy.scope;
    let Marking { account, classification, shared } = &config.policy.marking;
    let ClosedUpTo { string, value } = config.policy.closed;
    let (compiling, usual) = (config.engine.compile_limits, CompileLimits::default());
    let agents =
        config.policy.agents.keys().map(|name| Ok((name, agent(runtime, &runtime.task(name)?)?)));
    let folder = |it: &lazaret_backends::Folder| {
        let mut table = it.reviewed();
        table["links_to"] = json!(link_target(config, it.written_path()));
        table
    };
    let mut record = json!({
        "scope": {
            "allow": capabilities, "accounts": accounts,
            "classifications": unless_empty(classifications), "background": config.policy.background,
        },
        "limits": limits(config.limits.levels()),
        "fuel": {"usd_per_billion": config.policy.fuel_price.map(|price| price.to_string())},
        "security": {
            "approval_timeout": config.policy.approval_timeout.map(|time| Timeout(time).to_string()),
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
        "files": each(&config.folders, folder),
        "agents": agents.collect::<Result<BTreeMap<_, _>, Error>>()?,
    });
    for (section, table) in &config.front_tables {
        record[section] = match json!(table) {
            Value::Object(all) if section == "tokens" => {
                all.into_iter().map(|(name, it)| (name, front_table(config, section, it))).collect()
            }
            table => front_table(config, section, table),
        };
    }
    Ok(pruned(record))
}

/// A table that only a front end understands is recorded as it is written, so a new key is locked at once.
fn front_table(config: &Config, section: &str, table: Value) -> Value {
    let Value::Object(mut table) = table else { return Value::Null };
    table.retain(|key, _| !EXEMPT.contains(&&*format!("{section}.{key}")));
    let folders = table.get("folders").and_then(Value::as_array).into_iter().flatten();
    let links =
        Vec::from_iter(folders.filter_map(|it| link_target(config, Path::new(it.as_str()?))));
    table.insert("links_to".to_owned(), json!(unless_empty(&links)));
    tidied(table.into())
}

/// Sorts lists, whose order means nothing there, and escapes hidden characters.
fn tidied(value: Value) -> Value {
    match value {
        Value::String(text) => readable(&text).into(),
        Value::Object(members) => members.into_iter().map(|(key, it)| (key, tidied(it))).collect(),
        Value::Array(mut items) => {
            items.sort_by_key(Value::to_string);
            items.into_iter().map(tidied).collect()
        }
        other => other,
    }
}

/// Where a path in the config really leads, if there is a link along it.
fn link_target(config: &Config, written: &Path) -> Option<String> {
    let base = config.folder().join(".").canonicalize().ok()?;
    let (real, mut plain) = (base.join(written).canonicalize().ok()?, PathBuf::new());
    for part in base.join(written).components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    // A place in the project is recorded from there, so that it is the same in every checkout.
    (real != plain).then(|| match real.starts_with(&base) {
        true => format!("./{}", path_from(&base, &real)),
        false => real.to_string_lossy().into_owned(),
    })
}

/// The path from one absolute path to another, with `/` separators on every system.
pub(super) fn path_from(from: &Path, to: &Path) -> String {
    let shared = from.iter().zip(to).take_while(|(own, other)| own == other).count();
    let up = from.iter().skip(shared).map(|_| "..".into());
    Vec::from_iter(up.chain(to.iter().skip(shared).map(|it| it.to_string_lossy()))).join("/")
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
            "verifier_timeout": Timeout(verifier.time_limit()).to_string(),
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
