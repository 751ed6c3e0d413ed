//! Tools behind HTTP.

use std::process::Stdio;
use std::time::Duration;

use lazaret::{Report, Status};
use serde_json::{Value, json};

use super::puppet::*;
use crate::mock::{Act, Provider};
use crate::support::{Desk, MAIL, column, ran, says};

const RIGHTS: &str = "tool:shop effect:read effect:write";

fn shop(acts: &[Act]) -> Provider {
    Provider::start("openai-chat", acts)
}

fn answer(status: u16, headers: &str, body: &str) -> Act {
    Act::Raw(status, headers.to_owned(), body.to_owned())
}

fn table(shop: &Provider, effect: &str) -> String {
    format!(
        "[tools.shop]\neffect = '{effect}'\nurl = '{}/orders/{{id}}?tenant=acme'\n\
         input_schema.properties = {{ id = {{}}, q = {{}}, tenant = {{}} }}\n",
        shop.url
    )
}

/// Makes the calls one after another.
async fn calls_to(table: &str, arguments: &[Value]) -> Report {
    let turns: Vec<_> = arguments.iter().map(|arguments| json!([["shop", arguments]])).collect();
    run(config(RIGHTS, &(agent("boss", &allow(RIGHTS)) + table)), "boss", json!({"turns": turns}))
        .await
}

#[tokio::test]
async fn arguments_fill_the_blanks_and_cannot_change_the_rest() {
    let shop = shop(&[answer(200, "", r#"{"state": "shipped"}"#)]);
    let tries = [
        json!({"id": "../admin"}),
        json!({"id": ".."}),
        json!({"id": 1, "tenant": "globex"}),
        json!({"id": "a?b#c@d", "q": "x&tenant=globex"}),
    ];
    let report = calls_to(&table(&shop, "read"), &tries).await;
    assert_eq!(refusals(output(&report)), ["invalid_input", "invalid_input", "invalid_input", "-"]);
    assert_eq!(output(&report)["results"][3], json!({"state": "shipped"}));
    let seen: Vec<_> = shop.seen().iter().map(|it| format!("{} {}", it.method, it.path)).collect();
    assert_eq!(seen, ["GET /v1/orders/a%3Fb%23c%40d?tenant=acme&q=x%26tenant%3Dglobex"]);
}

#[tokio::test]
async fn a_read_that_is_redirected_cut_off_or_flooded_fails_alone() {
    let elsewhere = shop(&[answer(200, "", "1")]);
    let redirect = answer(302, &format!("location: {}", elsewhere.url), "");
    let acts = [
        redirect,
        answer(404, "", "SERVER TEXT"),
        Act::HangUp,
        Act::Flood,
        Act::Hang,
        answer(200, "", "plain"),
    ];
    let table = table(&shop(&acts), "read") + "timeout = '2s'";
    let report = calls_to(&table, &vec![json!({"id": 1}); 6]).await;
    let results = output(&report)["results"].as_array().unwrap();
    let causes = ["HTTP 302", "HTTP 404", "connection was lost", "`max_result_size`", "`timeout`"];
    column(results, "/error/message")
        .iter()
        .zip(causes)
        .for_each(|(message, cause)| says(message, cause));
    assert_eq!((&results[5], elsewhere.seen().len()), (&json!("plain"), 0));
    assert!(!output(&report).to_string().contains("SERVER TEXT"));
}

#[tokio::test]
async fn a_write_is_sent_once_and_is_in_doubt_unless_the_server_settles_it() {
    let acts = [
        (answer(201, "", ""), Status::Answered),
        (answer(409, "", ""), Status::Answered),
        (answer(502, "", ""), Status::OutcomeUnknown),
        (Act::HangUp, Status::OutcomeUnknown),
    ];
    for (act, status) in acts {
        let shop = shop(&[act]);
        let report = calls_to(&table(&shop, "write"), &[json!({"id": 7, "q": {"cents": 5}})]).await;
        let seen: Vec<_> = shop.seen().into_iter().map(|it| (it.method, it.body)).collect();
        assert_eq!(
            (report.status(), seen),
            (status, vec![("POST".to_owned(), json!({"q": {"cents": 5}}))])
        );
    }
}

/// `boss` makes one write for each mail, with a key.
fn writing_desk(shop: &Provider) -> Desk {
    let model = r#"[models.default]
        api = "scripted"
        replies = [{ when = "refund", tool_calls = [{ name = "shop", arguments = '{"id": 1}' }] }, { text = "1" }]"#;
    let (boss, tool) = (agent("boss", &allow(RIGHTS)), table(shop, "write"));
    let config = format!(
        "[scope]\n{}{boss}{tool}key_env = 'SHOP_KEY'\napproval = 'never'\n{model}",
        allow(RIGHTS)
    );
    Desk::new().with("lazaret.toml", config)
}

#[test]
fn the_key_goes_to_the_endpoint_and_nowhere_else() {
    let shop = shop(&[answer(200, "", "{}")]);
    let desk = writing_desk(&shop);
    desk.run("boss a.eml").refused(&["[tools.shop]", "SHOP_KEY is not set"]);
    let mut command = desk.command("run boss a.eml --trace");
    let ran = ran(command.env("SHOP_KEY", "SECRET").env("LAZARET_LOG", "trace"), b"");
    assert_eq!(
        (ran.output(), shop.seen()[0].headers["authorization"].as_str()),
        (json!(1), "Bearer SECRET")
    );
    assert!(!ran.stderr.contains("SECRET"));
}

#[test]
fn a_resume_does_not_repeat_a_write_that_a_kill_interrupted() {
    let shop = shop(&[Act::Hang, answer(200, "", "{}")]);
    let desk = writing_desk(&shop).with("b.eml", MAIL);
    let batch = |more: &str| {
        let mut command =
            desk.command(&format!("run boss a.eml b.eml --jobs 1 --out out.jsonl {more}"));
        command.env("SHOP_KEY", "k").stderr(Stdio::null());
        command
    };
    let mut killed = batch("").spawn().unwrap();
    assert!((0..6_000).any(|_| {
        std::thread::sleep(Duration::from_millis(20));
        shop.seen().len() == 1
    }));
    killed.kill().unwrap();
    killed.wait().unwrap();

    assert_eq!(ran(&mut batch("--resume"), b"").code, 1);
    assert_eq!(column(&crate::resume::results(&desk), "/status"), ["outcome_unknown", "answered"]);
    assert_eq!(shop.seen().len(), 2);
}

#[tokio::test]
async fn a_model_can_tell_not_found_from_broken() {
    let shop = shop(&[404, 410, 400, 500].map(|status| answer(status, "", "SERVER TEXT")));
    let report = calls_to(&table(&shop, "read"), &vec![json!({"id": 1}); 4]).await;
    assert_eq!(refusals(output(&report)), ["not_found", "not_found", "tool_failed", "tool_failed"]);
    let shop = self::shop(&[answer(404, "", "")]);
    let report = calls_to(&table(&shop, "write"), &[json!({"id": 1})]).await;
    assert_eq!(refusals(output(&report)), ["not_found"]);
    says(&caveats(&report).concat(), "write_not_made");
}

#[tokio::test]
async fn fixed_headers_go_with_each_call_and_replace_the_usual_ones() {
    let shop = shop(&[answer(200, "", "1")]);
    let headers = "headers = { Shop-Version = '2', Accept = 'text/csv', content-type = 'application/vnd.api+json' }";
    output(&calls_to(&(table(&shop, "write") + headers), &[json!({"id": 1})]).await);
    let sent = shop.seen().remove(0).headers;
    assert_eq!(
        ["shop-version", "accept", "content-type"].map(|it| &*sent[it]),
        ["2", "text/csv", "application/vnd.api+json"]
    );
    let fixed_key = table(&shop, "write") + "headers.Idempotency-Key = '1'";
    says(&fixed_key.parse::<lazaret::Config>().unwrap_err().to_string(), "Lazaret's to set");
}
