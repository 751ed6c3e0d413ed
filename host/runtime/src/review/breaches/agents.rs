//! The breaches that come from an agent: from its code, or from where it can send what it reads.

use std::collections::BTreeSet;

use lazaret_core::{Capability, Kind, listed, revealed};
use lazaret_kernel::{AgentBody, Approval, Definition, Grant, PlanSource, table_name};

use crate::company_policy::{Breach, CompanyPolicy, PolicyRule};
use crate::config::Destination;
use crate::review::{Carried, reach};
use crate::{Config, Error, Runtime, Task};

pub(super) fn of_config(runtime: &Runtime, policy: &CompanyPolicy) -> Result<Vec<Breach>, Error> {
    let (config, mut found) = (runtime.config(), Vec::new());
    found.extend(config.policy.agents.values().flat_map(|agent| of_code(config, policy, agent)));
    if config.is_for_a_test {
        return Ok(found);
    }
    let (looks_for_writes, mut known) =
        (can_have_unguarded_writes(config, policy), BTreeSet::new());
    let has_rules = looks_for_writes || !policy.rules.classifications.is_empty();
    for definition in config.policy.agents.values().filter(|_| has_rules) {
        let task = Task::of(definition.clone());
        let grant = runtime.root_grant(&task)?;
        found.extend(classifications(config, policy, &grant));
        if looks_for_writes {
            found.extend(unguarded_writes(runtime, policy, &task, &grant, &mut known)?);
        }
    }
    found.extend(classified_documents(config, policy));
    Ok(found)
}

/// A task can bring its own component, another model, or labels for its documents.
pub(super) fn of_task(
    runtime: &Runtime,
    policy: &CompanyPolicy,
    task: &Task,
) -> Result<Vec<Breach>, Error> {
    let (config, spec, mut found) = (runtime.config(), &task.spec, Vec::new());
    if spec.is_given_by_path {
        found.extend(of_code(config, policy, &spec.definition));
    }
    if config.is_for_a_test {
        return Ok(found);
    }
    if spec.is_given_by_path && can_have_unguarded_writes(config, policy) {
        found.extend(unguarded_writes(
            runtime,
            policy,
            task,
            &runtime.root_grant(task)?,
            &mut BTreeSet::new(),
        )?);
    }
    let has_labels = spec.narrowings.iter().any(|it| it.documents.classification.is_some());
    let is_builtin = spec.definition.component().is_some_and(crate::Agent::is_builtin);
    let differs =
        if is_builtin { has_labels } else { spec.is_given_by_path || spec.model.is_some() };
    if differs && !policy.rules.classifications.is_empty() {
        let root = runtime.root_grant(task)?;
        let below = crate::grants::descendant_grants(runtime, task, &root)?;
        found.extend(
            below.iter().chain([&root]).flat_map(|grant| classifications(config, policy, grant)),
        );
    }
    Ok(found)
}

pub(super) fn of_code(
    config: &Config,
    policy: &CompanyPolicy,
    definition: &Definition,
) -> Vec<Breach> {
    let (rules, name, mut found) = (&policy.rules, &*definition.name, Vec::new());
    let breach = |rule, key, what: &str| {
        policy.breach(rule, &["agents", name, key], &format!("the agent `{name}` {what}"))
    };
    let component = definition.component().filter(|agent| !agent.is_builtin());
    if !rules.revoked.is_empty()
        && definition.digest().is_some_and(|digest| rules.revokes_digest(digest))
    {
        found.push(breach(PolicyRule::Revoked, "wasm", "has a digest that is revoked by"));
    }
    if rules.revokes_key(component.and_then(|agent| agent.signature()?.key_id())) {
        found.push(breach(PolicyRule::Revoked, "wasm", "is signed with a key that is revoked by"));
    }
    if config.is_for_a_test {
        return found;
    }

    let mut excusable = Vec::new();
    if let Some(agent) = component {
        let signer = || config.policy.signers.by_name.get(config.signer_of(agent, name).ok()??);
        if rules.limits_signers() && signer().is_some_and(|it| !rules.names_signer(&it.key)) {
            found.push(breach(
                PolicyRule::Signers,
                "wasm",
                "is signed with a key that is not among the `signers` of",
            ));
        }
        if rules.has(PolicyRule::Signatures) && signer().is_none() {
            excusable.push(breach(
                PolicyRule::Signatures,
                "wasm",
                "is not signed by one of the config's [signers], as is required by",
            ));
        }
        if rules.has(PolicyRule::TrustedCode) && agent.is_trusted() {
            excusable.push(breach(
                PolicyRule::TrustedCode,
                "trusted",
                "is `trusted`, which is forbidden by",
            ));
        }
    }
    let has_no_model = matches!(definition.plan(), Some(PlanSource::File(_)));
    let usual = if has_no_model { revealed::WITHOUT_A_MODEL } else { revealed::WITH_A_MODEL };
    if rules.has(PolicyRule::RaisedBits)
        && definition.revealed_bits.is_some_and(|bits| bits > usual)
    {
        excusable.push(breach(
            PolicyRule::RaisedBits,
            "revealed_bits",
            "raises `revealed_bits`, which is forbidden by",
        ));
    }
    found.extend(excusable.into_iter().map(|it| policy.excusing(it, definition, None)));
    found
}

/// A quick test that spares most configs the walk through their trees.
fn can_have_unguarded_writes(config: &Config, policy: &CompanyPolicy) -> bool {
    let mut tools =
        config.tools.values().map(|tool| &tool.rules).filter(|it| it.effect.changes_things());
    policy.rules.has(PolicyRule::UnguardedWrite)
        && (config.folders.values().any(|folder| folder.approval == Approval::Never)
            || tools.any(|it| it.approval == Approval::Never || !it.handle_arguments().is_empty()))
}

/// `known` has each agent and capability that has been reported, since an agent can be in several trees.
fn unguarded_writes(
    runtime: &Runtime,
    policy: &CompanyPolicy,
    task: &Task,
    root: &Grant,
    known: &mut BTreeSet<(String, String)>,
) -> Result<Vec<Breach>, Error> {
    let mut found = Vec::new();
    for way in reach::ways(runtime, task, root)? {
        let (Some(agent), Ok(capability)) = (way.path.last(), way.capability.parse::<Capability>())
        else {
            continue;
        };
        let Some((kind, name)) = capability.subject().filter(|_| way.is_unguarded_write) else {
            continue;
        };
        if !known.insert((agent.clone(), way.capability.clone())) {
            continue;
        }
        let (table, is_sealed) = (table_name(kind), way.carries == Carried::Handles);
        let message = format!(
            "[{table}.{name}] is an unguarded write: `{agent}` can {} with no approval, and no bound, origin or rule holds {}; `unguarded-write` is forbidden by",
            if is_sealed {
                "pass it a stranger's text by handle"
            } else {
                "call it after reading a stranger's text,"
            },
            listed(way.guards.free_arguments.iter().map(String::as_str)),
        );
        let breach = policy.breach(
            PolicyRule::UnguardedWrite,
            &[table, name, if is_sealed { "" } else { "approval" }],
            &message,
        );
        let definition = match way.path.len() {
            1 => root.definition.clone(),
            _ => runtime.config().definition(agent)?,
        };
        found.push(policy.excusing(breach, &definition, Some(&way.capability)));
    }
    Ok(found)
}

/// An agent that may see a classification can repeat it to all that its scope holds, through its children
/// too. A supervisor has no code that could.
fn classifications(config: &Config, policy: &CompanyPolicy, grant: &Grant) -> Vec<Breach> {
    let (name, definition, mut found) = (&**grant.name(), &grant.definition, Vec::new());
    let has_code = !matches!(definition.body, AgentBody::Supervisor);
    for class in grant.scope.classifications().iter().filter(|_| has_code) {
        for (capability, host) in other_hosts(config, policy, class, grant.scope.capabilities()) {
            let message = format!(
                "the agent `{name}` may see `{class}` data and holds `{capability}`, whose host `{host}` may not get that under"
            );
            let breach = policy.breach(
                PolicyRule::Classifications,
                &["agents", name, "classifications"],
                &message,
            );
            found.push(policy.excusing(breach, definition, Some(capability.as_str())));
        }
    }
    found
}

/// The built-in agents send documents to any model in the scope.
fn classified_documents(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    let Some(class) = &config.policy.marking.classification else { return Vec::new() };
    let hosts = other_hosts(config, policy, class, &config.policy.scope.capabilities);
    Vec::from_iter(hosts.filter(|(it, _)| it.name_of(Kind::Model).is_some()).map(|(capability, host)| {
        let message = format!(
            "[documents] are `{class}`, and `summarize` can send them to `{capability}`, whose host `{host}` may not get that under"
        );
        policy.breach(PolicyRule::Classifications, &["documents", "classification"], &message)
    }))
}

/// The capabilities that lead to a host which may not get `class`, each with that host.
fn other_hosts<'a>(
    config: &'a Config,
    policy: &'a CompanyPolicy,
    class: &str,
    capabilities: &'a BTreeSet<Capability>,
) -> impl Iterator<Item = (&'a Capability, String)> {
    let allowed = policy.rules.classifications.get(class);
    capabilities.iter().filter_map(move |capability| {
        let (allowed, (kind, name)) = (allowed?, capability.subject()?);
        match config.destination(kind, name)? {
            Destination::Host(host) if !allowed.allow(&host) => Some((capability, host)),
            _ => None,
        }
    })
}
