//! The ways of an `inspect` report, in words.

use lazaret::review::{Carried, Guards, Sink, TextRoute};
use lazaret_core::text::{counted, listed};
use serde_json::Value;

use super::sheet::{Block, Flagged, note};

pub(super) fn ways(all: &[TextRoute]) -> [Block; 3] {
    let row = |way: &TextRoute| {
        let route = format!("{} → {}", way.path.join(" → "), way.capability);
        let route = if way.if_granted { format!("{route} (if granted)") } else { route };
        let sources = Vec::from_iter(way.sources.iter().map(String::as_str)).join(", ");
        Flagged(
            vec![
                route,
                sources,
                carried(way).to_owned(),
                end(way),
                guard(way)
                    + &free_arguments(way)
                    + &described("Rules", &way.guards.rules, rule)
                    + &described("Quotas", &way.guards.quotas, quota)
                    + &way.guards.reply.as_ref().map(recipients).unwrap_or_default(),
            ],
            is_unguarded(way),
        )
    };
    let table = match all {
        [] => note("There is none."),
        all => Block::WideTable(
            &["Way", "From", "Carries", "Ends in", "Guard"],
            all.iter().map(row).collect(),
        ),
    };
    [
        Block::Heading("Ways from untrusted content to a write, or to data leaving"),
        Block::Picture(all.to_owned()),
        table,
    ]
}

pub(super) fn carried(way: &TextRoute) -> &'static str {
    match way.carries {
        Carried::Text => "untrusted text",
        Carried::Handles => "sealed text and closed values",
        Carried::ClosedValues => "closed values",
    }
}

pub(super) fn guard(way: &TextRoute) -> String {
    let Guards { bounds, rules, quotas, account_argument, reply: _, free_arguments: _ } =
        &way.guards;
    let count =
        |list: &Option<Value>, noun| Some(counted(list.as_ref()?.as_array()?.len() as u64, noun));
    let limits = [
        bounds.as_ref().map(|all| format!("the bounds {all}")),
        account_argument.as_ref().map(|name| format!("the agent's accounts in `{name}`")),
        count(rules, "rule"),
        count(quotas, "quota"),
    ];
    let limits = Some(Vec::from_iter(limits.into_iter().flatten()).join(", and "))
        .filter(|it| !it.is_empty());
    match (way.needs_approval, limits) {
        (true, Some(limits)) => format!("a person's approval, and {limits}"),
        (true, None) => "a person's approval".to_owned(),
        (false, Some(limits)) => format!("only {limits}"),
        (false, None) if way.if_granted && way.destination.is_none() => {
            "whatever the config sets".to_owned()
        }
        (false, None) if way.sink == Sink::RemoteModel => "your choice of provider".to_owned(),
        (false, None) => "no approval and no bound".to_owned(),
    }
}

pub(super) fn end(way: &TextRoute) -> String {
    let sink = match way.sink {
        Sink::Write => "a write",
        Sink::Host => "an act on a machine",
        Sink::DataOut => "data leaving",
        Sink::RemoteModel => "data leaving for the model's provider",
    };
    way.destination.as_ref().map_or(sink.to_owned(), |place| format!("{sink}: {place}"))
}

fn free_arguments(way: &TextRoute) -> String {
    let free = listed(way.guards.free_arguments.iter().map(String::as_str));
    if way.is_unguarded_write {
        format!(". It is an unguarded write, since nothing holds {free}")
    } else {
        String::new()
    }
}

fn recipients(reply: &Value) -> String {
    let sender = match reply["unverified_senders"] == true {
        true => "any sender, UNVERIFIED ones too",
        false => "the verified sender",
    };
    let forms = reply["contact_forms"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let forms = String::from_iter(
        forms.map(|form| format!(", and any Reply-To address in mail from {form}")),
    );
    let verb = if reply["draft"] == true { "drafts" } else { "sends" };
    format!(
        ". It {verb} a reply from the mailbox `{}` to {sender}{forms}",
        reply["mailbox"].as_str().unwrap_or_default()
    )
}

/// Numbers the items of a list, as denials and the audit do.
fn described(label: &str, list: &Option<Value>, describe: fn(&Value) -> String) -> String {
    let Some(Value::Array(items)) = list else { return String::new() };
    let items =
        items.iter().zip(1..).map(|(item, number)| format!("({number}) {}", describe(item)));
    format!(". {label}: {}", Vec::from_iter(items).join("; "))
}

fn rule(rule: &Value) -> String {
    let otherwise = if rule["otherwise"] == "ask" { ", or a person is asked" } else { "" };
    format!("{}{otherwise}", rule["require"].as_str().unwrap_or_default())
}

fn quota(quota: &Value) -> String {
    let limit = match quota["sum"].as_str() {
        Some(sum) => {
            format!("{sum} adds up to {} at most", quota["maximum"].as_f64().unwrap_or_default())
        }
        None => counted(quota["calls"].as_u64().unwrap_or_default(), "call"),
    };
    let per = quota["per"].as_str().map(|per| format!(" per {per}")).unwrap_or_default();
    let every =
        quota["every"].as_str().map_or("ever".to_owned(), |period| format!("each {period}"));
    format!("{limit}{per}, {every}")
}

/// A quota alone is no guard: it limits how often, and not what.
pub(super) fn is_unguarded(way: &TextRoute) -> bool {
    let has_limits = way.guards.bounds.is_some() || way.guards.rules.is_some();
    let is_bounded = has_limits && way.carries == Carried::ClosedValues;
    way.is_unguarded_write || !way.needs_approval && !is_bounded && way.sink != Sink::RemoteModel
}
