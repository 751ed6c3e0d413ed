//! What a lock of version 1 does not cover.

use serde_json::Value;

use super::NAMED;
use crate::review::record::pruned;

pub(in crate::review) const OLD_LOCK: &str = "the lock is of version 1, which does not cover [tokens], [serve], [mcp], \
    [nats], the price of fuel, `approval_timeout`, `verifier_timeout`, `max_tokens_field`, a folder that becomes a \
    link, or a server's files; review those, and then run `lazaret lock`";

/// The settings that Lazaret 0.1.0 had and did not lock. A later setting is not here, so using it departs from
/// such a lock.
const NOT_COVERED: [(&str, &str); 10] = [
    ("fuel", "usd_per_billion"),
    ("security", "approval_timeout"),
    ("serve", "agents"),
    ("mcp", "folders links_to text"),
    (
        "nats",
        "namespace credentials_file nkey_env token_env user password_env require_tls ca_file cert_file key_file retention",
    ),
    (
        "tokens",
        "token_env sha256 agents allow accounts classifications limits total_cost_usd resets share approves folders links_to",
    ),
    ("models", "max_tokens_field"),
    ("servers", "files"),
    ("files", "links_to"),
    ("agents", "verifier_timeout"),
];

/// Leaves those settings out of a record.
pub(in crate::review) fn as_version_1(mut record: Value) -> Value {
    for (section, keys) in NOT_COVERED {
        let tables = match record.get_mut(section) {
            Some(Value::Object(named)) if NAMED.contains(&section) => named.values_mut().collect(),
            single => Vec::from_iter(single),
        };
        for table in tables.into_iter().filter_map(Value::as_object_mut) {
            table.retain(|key, _| keys.split(' ').all(|it| it != key));
        }
    }
    pruned(record)
}
