//! The breaches that a config's own tables show, whatever its agents are.

use lazaret_core::limits::Level;
use lazaret_core::schema::ClosedUpTo;

use crate::company_policy::{Breach, CompanyPolicy, PolicyRule};
use crate::config::Lock;
use crate::review::lock::VERSION;
use crate::{Config, Sha};

pub(super) fn breaches(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    [hosts, limits, capabilities, commands, keys_and_pins, requirements, trust]
        .into_iter()
        .flat_map(|test| test(config, policy))
        .collect()
}

/// Every address counts, in scope or not: a flag can add a model to the scope, and `doctor` tries each one.
fn hosts(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    let Some(allowed) = &policy.rules.hosts else { return Vec::new() };
    let models = config
        .models
        .iter()
        .filter_map(|(name, it)| Some(("models", name, "base_url", it.host()?)));
    let tools =
        config.tools.iter().filter_map(|(name, it)| Some(("tools", name, "url", it.host()?)));
    let servers =
        config.servers.iter().filter_map(|(name, it)| Some(("servers", name, "url", it.host()?)));
    let mailboxes = config.mailboxes.iter().flat_map(|(name, mailbox)| {
        mailbox.hosts().into_iter().map(move |(key, host)| ("mailboxes", name, key, host))
    });
    let others = models
        .chain(tools)
        .chain(servers)
        .chain(mailboxes)
        .filter(|(.., host)| !allowed.allow(host));
    Vec::from_iter(others.map(|(table, name, key, host)| {
        let message =
            format!("[{table}.{name}] sends data to `{host}`, which is not among the `hosts` of");
        policy.breach(PolicyRule::Hosts, &[table, name, key], &message)
    }))
}

fn limits(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    let both = policy.rules.limits.levels().into_iter().zip(config.limits.levels());
    let raised = both.filter(|((_, most), (_, own))| Level::is_raised(most.as_ref(), own.as_ref()));
    Vec::from_iter(raised.filter_map(|((key, most), (_, own))| {
        let own = own.map_or("not set".to_owned(), |it| it.shown);
        let message =
            format!("[limits] `{key}` is {own}, and can be {} at most under", most?.shown);
        Some(policy.breach(PolicyRule::Limits, &["limits", key], &message))
    }))
}

/// `log` is left out: the command line grants it unasked, and only the operator reads a log.
fn capabilities(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    let Some(allowed) = &policy.rules.capabilities else { return Vec::new() };
    let held = config.policy.scope.capabilities.iter().filter(|it| it.as_str() != "log");
    Vec::from_iter(held.filter(|it| !allowed.iter().any(|pattern| pattern.matches(it))).map(|it| {
        let message =
            format!("[scope] `allow` has `{it}`, which is not among the `capabilities` of");
        policy.breach(PolicyRule::Capabilities, &["scope", "allow"], &message)
    }))
}

/// A variable such as `LD_PRELOAD` can make an allowed command run other code, so variables are listed too.
fn commands(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    let (Some(allowed), mut found) = (&policy.rules.commands, Vec::new()) else {
        return Vec::new();
    };
    for (name, server) in &config.servers {
        let mut add = |key, message: String| {
            found.push(policy.breach(
                PolicyRule::Commands,
                &["servers", name, key],
                &format!("[servers.{name}] {message}"),
            ));
        };
        if let Some(words) =
            server.command_line().filter(|words| !allowed.iter().any(|it| it.matches(words)))
        {
            add(
                "command",
                format!("runs `{}`, which is not among the `commands` of", words.join(" ")),
            );
        }
        for (key, variable) in server.variables() {
            if !policy.rules.server_env.contains(variable) {
                add(
                    key,
                    format!("gets the variable `{variable}`, which is not in the `server_env` of"),
                );
            }
        }
    }
    found
}

fn keys_and_pins(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    let (rules, mut found) = (&policy.rules, Vec::new());
    let mut add = |rule, keys: [&str; 3], message: &str| {
        found.push(policy.breach(rule, &keys, &format!("[{}.{}] {message}", keys[0], keys[1])));
    };
    for (name, signer) in &config.policy.signers.by_name {
        if rules.revokes_key(signer.key.id()) {
            add(PolicyRule::Revoked, ["signers", name, "key"], "has a key that is revoked by");
        } else if !rules.names_signer(&signer.key) {
            add(
                PolicyRule::Signers,
                ["signers", name, "key"],
                "has a key that is not among the `signers` of",
            );
        }
    }
    for (name, tool) in &config.tools {
        if tool
            .pin()
            .and_then(|pin| Sha::as_typed(pin).ok())
            .is_some_and(|pin| rules.revokes_digest(pin))
        {
            add(PolicyRule::Revoked, ["tools", name, "sha256"], "pins a digest that is revoked by");
        }
    }
    for (name, server) in config.servers.iter().filter(|_| !rules.revoked.is_empty()) {
        for (file, _) in server
            .file_digests()
            .filter(|(_, it)| it.as_ref().is_ok_and(|it| rules.revokes_digest(*it)))
        {
            add(
                PolicyRule::Revoked,
                ["servers", name, "files"],
                &format!("runs `{file}`, whose digest is revoked by"),
            );
        }
    }
    found
}

fn requirements(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    let mut found = Vec::new();
    if policy.rules.has(PolicyRule::Lock) && Lock::path_of(config).is_none() {
        found.push(policy.breach(
            PolicyRule::Lock,
            &[],
            "there is no lock, and `lazaret lock` writes the one that is required by",
        ));
    }
    let is_current = |path| Lock::at(path).is_ok_and(|lock| lock.version == VERSION);
    if policy.rules.has(PolicyRule::CurrentLock) && !Lock::path_of(config).is_some_and(is_current) {
        found.push(policy.breach(
            PolicyRule::CurrentLock,
            &[],
            "there is no lock that covers every setting, and `lazaret lock` writes the one that is required by",
        ));
    }
    if policy.rules.has(PolicyRule::Audit) && config.find_journal().is_none() {
        found.push(policy.breach(
            PolicyRule::Audit,
            &[],
            "this is to keep no journal, and an audit is required by",
        ));
    }
    found
}

/// The settings that declare a stranger's text harmless, and so can hide an `unguarded-write`.
fn trust(config: &Config, policy: &CompanyPolicy) -> Vec<Breach> {
    let (closed, usual, mut set) = (config.policy.closed, ClosedUpTo::default(), Vec::new());
    set.extend(
        config
            .policy
            .trusts_documents
            .then(|| (PolicyRule::TrustedDocuments, vec!["documents"], "trusted")),
    );
    let folders = config.folders.iter().filter(|(_, it)| it.trusted);
    set.extend(
        folders.map(|(name, _)| (PolicyRule::TrustedDocuments, vec!["files", name], "trusted")),
    );
    let tools =
        config.tools.iter().filter(|(_, it)| it.rules.is_trusted && it.rules.reply.is_none());
    set.extend(tools.map(|(name, _)| (PolicyRule::TrustedResults, vec!["tools", name], "trusted")));
    let bits =
        [("string_bits", closed.string > usual.string), ("value_bits", closed.value > usual.value)];
    set.extend(
        bits.into_iter()
            .filter(|it| it.1)
            .map(|(key, _)| (PolicyRule::RaisedBits, vec!["security"], key)),
    );

    Vec::from_iter(set.into_iter().filter(|(rule, ..)| policy.rules.has(*rule)).map(
        |(rule, table, key)| {
            let verb = if rule == PolicyRule::RaisedBits { "raises" } else { "sets" };
            let message = format!("[{}] {verb} `{key}`, which is forbidden by", table.join("."));
            policy.breach(rule, &[&table[..], &[key]].concat(), &message)
        },
    ))
}
