//! The part of a config's `inspect` report that lists its tokens, mailboxes and servers.

use lazaret::review::Survey;
use serde_json::{Map, Value};

use super::sheet::{Block, Flagged, note};

/// The keys that each column after the first shows.
type Columns = &'static [&'static [&'static str]];

pub(super) fn blocks(survey: &Survey) -> Vec<Block> {
    let no_tokens = "There is none, so `lazaret serve` answers any process on its machine, unless LAZARET_TOKEN is set.";
    let sections: [(_, _, _, &[_], Columns); 3] = [
        (
            "Tokens",
            &survey.tokens,
            no_tokens,
            &["Token", "Held by", "May run", "May approve and read"],
            &[
                &["token_env", "people"],
                &[
                    "agents",
                    "allow",
                    "accounts",
                    "classifications",
                    "limits",
                    "total_cost_usd",
                    "resets",
                    "verified_sender",
                ],
                &["approves", "reads", "folders", "links_to"],
            ],
        ),
        (
            "Mailboxes",
            &survey.mailboxes,
            "There is none.",
            &["Mailbox", "Servers", "Mail"],
            &[&["imap", "smtp", "user"], &["address", "folder", "agent", "authenticated_by"]],
        ),
        (
            "Servers",
            &survey.servers,
            "There is none.",
            &["Server", "Reached by", "Gets", "Pinned"],
            &[&["url", "command", "args"], &["key_env", "pass_env", "env"], &["files"]],
        ),
    ];
    let each = sections.into_iter().flat_map(|(title, all, if_none, heading, columns)| {
        [
            Block::Heading(title),
            if all.is_empty() {
                note(if_none)
            } else {
                Block::WideTable(heading, rows(all, columns))
            },
        ]
    });
    each.collect()
}

fn rows(all: &Map<String, Value>, columns: Columns) -> Vec<Flagged<Vec<String>>> {
    let cell = |table: &Value, keys: &[&str]| {
        let set =
            keys.iter().filter_map(|key| Some(format!("{key} = {}", shown(key, table.get(key)?))));
        match Vec::from_iter(set).join("; ") {
            none if none.is_empty() && keys == ["files"] => "nothing".to_owned(),
            all => all,
        }
    };
    let row = |(name, table): (&String, &Value)| {
        Flagged(
            [name.clone()]
                .into_iter()
                .chain(columns.iter().map(|keys| cell(table, keys)))
                .collect(),
            false,
        )
    };
    all.iter().map(row).collect()
}

/// The names in `env` and `files` are enough, without their digests.
fn shown(key: &str, value: &Value) -> String {
    match value {
        Value::Object(members) if key != "limits" => {
            Value::from_iter(members.keys().cloned()).to_string()
        }
        other => other.to_string(),
    }
}
