//! Turns the journal's JSON into readable text. Callers must escape the text before showing it.

use std::fmt::Display;

use jiff::Timestamp;
use lazaret::{Count, Spend, Usd};
use lazaret_core::text::counted;
use serde::Deserialize;
use serde_json::Value;

/// A string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array, or an empty one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A moment in UTC.
pub fn time(unix_ms: u64) -> String {
    let time = i64::try_from(unix_ms).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
    time.unwrap_or(Timestamp::MAX).strftime("%F %T UTC").to_string()
}

/// What a run is called: its own name, or else its agent's.
pub fn name(run: &Value) -> &str {
    run["name"].as_str().unwrap_or(text(&run["agent"]))
}

/// A run's status and spend, such as "failed, trap (1,200 fuel, $0.00)".
pub fn ending(run: &Value) -> String {
    let code = run["code"]
        .as_str()
        .or(run["error"]["code"].as_str())
        .filter(|code| run["status"] != *code);
    let spend = Spend::deserialize(&run["spend"]).map(|spend| format!(" ({})", spent(spend)));
    format!(
        "{}{}{}",
        text(&run["status"]),
        code.map(|code| format!(", {code}")).unwrap_or_default(),
        spend.unwrap_or_default()
    )
}

/// One run's audit, as pairs of a label and a text.
pub fn audited(run: &Value) -> Vec<(&str, String)> {
    let listed = |labels: &Value| {
        let [capabilities, accounts, classes] = ["capabilities", "accounts", "classifications"]
            .map(|key| items(&labels[key]).iter().map(text));
        rights(capabilities, accounts, classes)
    };
    let mut lines = vec![("run", text(&run["run"]).to_owned())];
    let facts = [
        ("version", "version"),
        ("signer", "signer"),
        ("component", "component_sha256"),
        ("plan file", "plan_sha256"),
        ("instructions", "instructions_sha256"),
        ("follows", "follows"),
    ];
    lines.extend(
        facts.into_iter().filter_map(|(label, key)| Some((label, run[key].as_str()?.to_owned()))),
    );
    // A child has the same config and policies as its root.
    if run["parent"].is_null() {
        lines.extend(run["config_sha256"].as_str().map(|digest| ("config", digest.to_owned())));
        lines.extend(
            items(&run["policies_sha256"]).iter().map(|digest| ("policy", text(digest).to_owned())),
        );
    }
    lines.extend(
        (run["on_worker"] == true)
            .then(|| ("worker", "the rest of its audit is in a worker's journal".to_owned())),
    );
    lines.push(("granted", listed(&run["scope"]).unwrap_or_else(|| "nothing".to_owned())));
    lines.extend(listed(&run["dropped"]).map(|dropped| ("dropped", dropped)));
    for event in items(&run["events"]) {
        let (call, target) = (text(&event["call"]), text(&event["target"]));
        let by = event["by"].as_str().map(|name| format!(", by {name}")).unwrap_or_default();
        lines.push(match text(&event["event"]) {
            "model_called" => {
                let most = if event["cost_is_known"] == true { "" } else { "at most " };
                let cost = Usd(event["cost_micros"].as_u64().unwrap_or(0));
                (
                    "called",
                    format!("model:{}, for {most}{cost}{}", text(&event["model"]), usage(event)),
                )
            }
            "write_began" => ("began", format!("{target}, as {call}")),
            "called" => {
                ("called", format!("{target}: {}", event["code"].as_str().unwrap_or("done")))
            }
            "call_failed" => {
                let (code, reason) = (text(&event["code"]), text(&event["reason"]));
                (
                    "failed",
                    format!("{}: {code}, {reason}", event["target"].as_str().unwrap_or("a call")),
                )
            }
            "withheld" => ("withheld", format!("{target}, since this is an evaluation")),
            "waived" => {
                let spend = spent(Spend::deserialize(&event["spend"]).unwrap_or_default());
                ("waived", format!("attempts on {target} during an outage ({spend})"))
            }
            "denied" => {
                let rule = event["rule"].as_str().map(|rule| format!(" [{rule}]"));
                ("denied", format!("{}{}", text(&event["reason"]), rule.unwrap_or_default()))
            }
            "approval" => ("approval", format!("{target}: {}{by}", text(&event["answer"]))),
            "retried" => ("retried", format!("as {}{by}", text(&event["new_run"]))),
            kind @ ("unsealed" | "planned") => (kind, text(&event["sha256"]).to_owned()),
            "settled" if event["took_effect"] == true => {
                ("settled", format!("{call} took effect{by}"))
            }
            "settled" => ("settled", format!("{call} did not take effect{by}")),
            "resumed" => (
                "resumed",
                format!("with {}", listed(&event["scope"]).unwrap_or_else(|| "nothing".to_owned())),
            ),
            other => (other, time(event["unix_ms"].as_u64().unwrap_or(0))),
        });
    }
    lines.extend(
        (run["tainted"] == true)
            .then(|| ("tainted", "by text that it or an ancestor read".to_owned())),
    );
    lines
}

/// The provider's name for a call's model and its token counts, as far as the audit has them.
fn usage(call: &Value) -> String {
    let model =
        call["served_model"].as_str().or(call["provider_model"].as_str()).map(str::to_owned);
    let tokens = call["input_tokens"].as_u64().zip(call["output_tokens"].as_u64());
    let tokens = tokens
        .map(|(input, output)| format!("{} tokens in and {} out", Count(input), Count(output)));
    let known = Vec::from_iter(model.into_iter().chain(tokens));
    if known.is_empty() { String::new() } else { format!(" ({})", known.join(", ")) }
}

/// The kind and the text of each line of a run's transcript.
pub fn transcript(run: &Value) -> impl Iterator<Item = (&str, &str)> {
    items(&run["transcript"]).iter().map(|line| (text(&line["kind"]), text(&line["text"])))
}

/// The lines about the whole tree: its result and its unconfirmed writes.
pub fn conclusion(root: &Value) -> Vec<(&str, String)> {
    let mut lines = result(&root["result"]);
    let error = root["error_message"].as_str().filter(|_| root["result"].is_null());
    lines.extend(error.map(|message| ("error", message.to_owned())));
    for write in items(&root["unconfirmed_writes"]) {
        let (call, target) = (text(&write["call"]), text(&write["target"]));
        lines.push((
            "unconfirmed",
            format!("a write to {target}; settle it with `lazaret settle {call}`"),
        ));
    }
    lines
}

/// The output, the error and the caveats of a result line.
pub fn result(line: &Value) -> Vec<(&str, String)> {
    let output = line.get("output").map(|output| ("output", output.to_string()));
    let error = line.get("error").map(|error| ("error", text(&error["message"]).to_owned()));
    let caveats = items(&line["caveats"])
        .iter()
        .map(|caveat| ("caveat", text(&caveat["message"]).to_owned()));
    output.into_iter().chain(error).chain(caveats).collect()
}

/// A spend in words.
pub fn spent(spend: Spend) -> String {
    let calls = [(spend.model_calls, "model call"), (spend.tool_calls, "tool call")].into_iter();
    let calls = calls
        .filter(|(count, _)| *count > 0)
        .map(|(count, kind)| format!(", {}", counted(count, kind)));
    format!("{} fuel, {}{}", Count(spend.fuel), Usd(spend.cost_micros), String::from_iter(calls))
}

/// A scope in words, or `None` if it is empty.
pub fn rights(
    capabilities: impl IntoIterator<Item = impl Display>,
    accounts: impl IntoIterator<Item = impl Display>,
    classifications: impl IntoIterator<Item = impl Display>,
) -> Option<String> {
    let all = (capabilities.into_iter().map(|capability| capability.to_string()))
        .chain(accounts.into_iter().map(|account| format!("account {account}")))
        .chain(classifications.into_iter().map(|class| format!("classification {class}")));
    Some(all.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty())
}
