//! Findings as SARIF 2.1.0, which code hosts show in a pull request.

use std::path::Path;

use lazaret::review::{CheckFinding, PolicyRule, Rule};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

const RULES: [(Rule, &str, &str); 9] = [
    (Rule::CannotRun, "cannot-run", "This would fail as soon as it was used."),
    (Rule::NoLock, "no-lock", "Nothing has been recorded as reviewed."),
    (
        Rule::Departure,
        "lock-departure",
        "A run would be refused, since this is not what was reviewed.",
    ),
    (Rule::UntrustedSigner, "untrusted-signer", "An agent lacks the signature that it needs."),
    (Rule::UnusedGrant, "unused-grant", "Nothing can put this grant to use."),
    (Rule::UnpinnedServer, "unpinned-server", "The lock covers none of this server's code."),
    (Rule::StaleLock, "stale-lock", "The lock still allows what the config no longer has."),
    (Rule::OldLock, "old-lock", "The lock is of a version that does not cover every setting."),
    (
        Rule::Excused,
        "policy-exception",
        "This breaches a policy, and an exception allows it for now.",
    ),
];

fn rules() -> impl Iterator<Item = (Rule, &'static str, &'static str)> {
    RULES
        .into_iter()
        .chain(PolicyRule::ALL.iter().map(|&(rule, id, words)| (Rule::Breach(rule), id, words)))
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub(super) fn level(rule: Rule) -> &'static str {
    match rule {
        Rule::Breach(_)
        | Rule::CannotRun
        | Rule::NoLock
        | Rule::Departure
        | Rule::UntrustedSigner => "error",
        Rule::UnusedGrant
        | Rule::UnpinnedServer
        | Rule::StaleLock
        | Rule::OldLock
        | Rule::Excused => "warning",
    }
}

pub(super) fn log(findings: &[CheckFinding]) -> Value {
    let described = rules().map(|(rule, id, words)| {
        json!({"id": id, "shortDescription": {"text": words}, "defaultConfiguration": {"level": level(rule)}})
    });
    let result = |CheckFinding { rule, message, file, line }: &CheckFinding| {
        json!({
            "ruleId": rules().find(|(known, ..)| known == rule).map(|(_, id, _)| id),
            "level": level(*rule),
            "message": {"text": plain(message)},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line}}}],
        })
    };
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "Lazaret", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(described)}},
            "results": Vec::from_iter(findings.iter().map(result)),
        }],
    })
}

/// Escapes a message, since SARIF reads brackets as links and braces as placeholders.
fn plain(message: &str) -> String {
    let escaped = |character| match character {
        '\\' | '[' | ']' => format!("\\{character}"),
        '{' | '}' => format!("{character}{character}"),
        _ => character.to_string(),
    };
    message.chars().map(escaped).collect()
}

fn uri(file: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let file = file.strip_prefix(here).or_else(|_| file.strip_prefix(".")).unwrap_or(file);
    let scheme = if file.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(file.as_os_str().as_encoded_bytes(), RESERVED))
}
