//! The items of a policy's lists: hosts, capabilities, commands, keys and digests.

use lazaret_backends::http::parse_host;
use lazaret_core::{Capability, excerpt};
use lazaret_engine::SignerKey;
use serde::Deserialize;

use crate::Sha;

#[derive(Debug, Deserialize)]
pub(crate) struct Hosts(Vec<HostPattern>);

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
enum HostPattern {
    Exact(String),
    /// Any name that ends with this, which starts with a dot.
    Below(String),
}

/// A capability, whose name can be `*`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct CapabilityPattern {
    capability: Capability,
    is_for_any_name: bool,
}

/// The words of a command line. A last word of `*` stands for any further arguments.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct CommandPattern(Vec<String>);

/// A minisign public key, in Base64.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Key(pub(crate) String);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Revoked {
    KeyId(String),
    Digest([u8; 32]),
}

/// Stands in for `*` while a capability is parsed.
const ANY_NAME: &str = "any";

impl Hosts {
    pub(crate) fn allow(&self, host: &str) -> bool {
        self.0.iter().any(|pattern| match pattern {
            HostPattern::Exact(own) => own == host,
            HostPattern::Below(end) => host.ends_with(end),
        })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = match text.trim().strip_prefix("*.") {
            Some(domain) => parse_host(domain).map(|domain| Self::Below(format!(".{domain}"))),
            None => parse_host(&text).map(Self::Exact),
        };
        parsed.ok_or_else(|| {
            "a host is a name such as api.example.com or *.example.com, with no scheme and no path".to_owned()
        })
    }
}

impl CapabilityPattern {
    pub(crate) fn matches(&self, capability: &Capability) -> bool {
        match self.is_for_any_name {
            true => capability.renamed(ANY_NAME).as_ref() == Some(&self.capability),
            false => *capability == self.capability,
        }
    }
}

impl TryFrom<String> for CapabilityPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut words = Vec::from_iter(text.trim().split(':'));
        let name = words.get_mut(1).filter(|name| **name == "*");
        let is_for_any_name = name.map(|name| *name = ANY_NAME).is_some();
        match words.join(":").parse() {
            Ok(capability) => Ok(Self { capability, is_for_any_name }),
            Err(_) if text.contains('*') => Err(format!(
                "`{}`: a `*` stands for one whole name, as in tool:* or files:*:read",
                excerpt(&text)
            )),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl CommandPattern {
    pub(crate) fn matches(&self, command_line: &[&str]) -> bool {
        match self.0.split_last() {
            Some((last, start)) if last == "*" => command_line.iter().take(start.len()).eq(start),
            _ => command_line.iter().eq(&self.0),
        }
    }
}

impl TryFrom<String> for CommandPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let words = Vec::from_iter(text.split_whitespace().map(str::to_owned));
        let fixed = text.trim_end().strip_suffix(" *").unwrap_or(&text);
        match words.is_empty() || fixed.contains('*') {
            true => {
                Err("a command is a program and its arguments, and only its last word can be `*`")
            }
            false => Ok(Self(words)),
        }
    }
}

impl TryFrom<String> for Key {
    type Error = crate::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        SignerKey::new(&text).map(|key| Self(key.base64))
    }
}

impl TryFrom<String> for Revoked {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // minisign leaves out an id's leading zeros.
        let id = u64::from_str_radix(text.trim(), 16).ok().filter(|_| text.trim().len() >= 12);
        let id = id.map(|id| format!("{id:016X}")).or_else(|| SignerKey::new(&text).ok()?.id());
        let digest = || Sha::as_typed(&text).ok().map(|digest| Self::Digest(digest.0));
        id.map(Self::KeyId)
            .or_else(digest)
            .ok_or("what is revoked is a public key, a key's id or a SHA-256 digest")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed<T: TryFrom<String>>(text: &str) -> Option<T> {
        text.to_owned().try_into().ok()
    }

    #[test]
    fn a_host_matches_whole_labels_in_any_spelling() {
        let hosts = ["API.Example.com:443", " *.shop.example. ", "bücher.example", "::1"];
        let hosts = Hosts(hosts.map(|it| parsed(it).unwrap()).into());
        let allows = |host| hosts.allow(&parse_host(host).unwrap());
        for host in [
            "api.example.com:8443",
            "api.example.com.",
            "a.b.shop.example",
            "xn--bcher-kva.example",
            "[::1]:80",
        ] {
            assert!(allows(host), "{host}");
        }
        for host in [
            "shop.example",
            "myshop.example",
            "a.shop.example.net",
            "x.api.example.com",
            "localhost",
        ] {
            assert!(!allows(host), "{host}");
        }
        for text in
            ["", "*", "https://a.example", "a.example/v1", "a*.example", "a.example, b.example"]
        {
            assert!(parsed::<HostPattern>(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_star_stands_for_a_name_and_not_for_a_right() {
        let matches = |pattern, capability: &str| {
            parsed::<CapabilityPattern>(pattern).unwrap().matches(&capability.parse().unwrap())
        };
        assert!(matches("files:*:read", "files:in:read") && matches("clock", "clock"));
        assert!(
            !matches("files:*:read", "files:in:write") && !matches("agent:*", "agent:delegate")
        );
        assert!(
            !matches("tool:any", "tool:refund")
                && parsed::<CapabilityPattern>("effect:*").is_none()
        );
    }

    #[test]
    fn a_command_matches_word_for_word() {
        let matches =
            |pattern, line: &[&str]| parsed::<CommandPattern>(pattern).unwrap().matches(line);
        assert!(
            matches("python3 a.py", &["python3", "a.py"])
                && matches("python3 a.py *", &["python3", "a.py", "-v"])
        );
        assert!(
            !matches("python3", &["python3", "-c", "x"])
                && !matches("python3 a.py *", &["python3"])
        );
        assert!(
            !matches("python3 a.py", &["python3 a.py"]) && parsed::<CommandPattern>("*").is_none()
        );
    }
}
