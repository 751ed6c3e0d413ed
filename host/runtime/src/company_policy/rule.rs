//! The names of a policy's rules.

use serde::Deserialize;

macro_rules! policy_rules {
    ($($rule:ident = $id:literal: $meaning:literal,)*) => {
        /// A rule that a config can breach.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum PolicyRule {
            $(#[doc = $meaning] $rule,)*
        }

        impl PolicyRule {
            /// Every rule, with its id and with what a breach of it means.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$rule, $id, $meaning),)*];
        }
    };
}

policy_rules! {
    Hosts = "policy-hosts": "Data goes to a host that a policy does not list.",
    Limits = "policy-limits": "A limit is above a policy's, or is not set.",
    Capabilities = "policy-capabilities": "The scope has a capability that a policy does not list.",
    Commands = "policy-commands": "A server has a command or a variable that a policy does not list.",
    Classifications = "policy-classifications": "Classified data can go to a host that may not get it.",
    Signers = "policy-signers": "A key is trusted that a policy does not name.",
    Revoked = "policy-revoked": "A key or a digest has been revoked.",
    Lock = "policy-lock": "A policy requires a lock.",
    CurrentLock = "policy-current-lock": "A policy requires a lock that covers every setting.",
    Signatures = "policy-signatures": "A policy requires each component to be signed.",
    Audit = "policy-audit": "A policy requires an audit.",
    UnguardedWrite = "unguarded-write": "A stranger's text can reach a write that nothing guards.",
    TrustedDocuments = "trusted-documents": "Documents or folders are declared to be trusted.",
    TrustedResults = "trusted-results": "A tool's results are declared to be trusted.",
    TrustedCode = "trusted-code": "A component is declared to be trusted.",
    RaisedBits = "raised-bits": "More of a stranger's text than usual leaves an agent untainted.",
}

/// Declares the rules that one key of a policy can name. A wrong name then gets the nearest as a suggestion.
macro_rules! some_rules {
    ($(#[$doc:meta])* $name:ident: $($rule:ident),*) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub(super) enum $name { $($rule,)* }

        impl $name {
            pub(super) fn rule(self) -> PolicyRule {
                match self { $(Self::$rule => PolicyRule::$rule,)* }
            }
        }
    };
}

some_rules!(Forbidden: UnguardedWrite, TrustedDocuments, TrustedResults, TrustedCode, RaisedBits);
some_rules!(Required: Lock, CurrentLock, Signatures, Audit);
some_rules! {
    /// The rules that are about one agent.
    Excusable: UnguardedWrite, Signatures, Classifications, TrustedCode, RaisedBits
}
