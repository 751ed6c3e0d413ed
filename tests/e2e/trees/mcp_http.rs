//! MCP servers over HTTP that refuse calls and forget sessions. The interop tests have real ones.

use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use lazaret::Report;
use serde_json::{Value, json};

use super::puppet::*;
use crate::mock::{Seen, read_request};
use crate::support::says;

const RIGHTS: &str = "tool:pay effect:write";

/// A status and a body. A body with `content` is sent as the call's result.
type Answer = (u16, Value);

/// Calls the write tool `pay` once for each of `calls`, and gives the requests for it that the server saw.
async fn pay(answers: Vec<Answer>, calls: usize) -> (Report, Vec<Seen>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let tables = format!(
        "[tools.pay]\nserver = 'shop'\neffect = 'write'\ninput_schema = {{}}\ntrusted = true\n\
         [servers.shop]\nurl = 'http://{}'\nheaders.X-Toolsets = 'orders'\n",
        listener.local_addr().unwrap()
    );
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (list, mut answers) = (seen.clone(), answers.into_iter());
    std::thread::spawn(move || {
        for (number, mut stream) in listener.incoming().map(Result::unwrap).enumerate() {
            let Some(request) = read_request(&stream) else { continue };
            let result = |result: Value| json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result});
            let server = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}});
            let (status, body) = match request.body["method"].as_str() {
                Some("initialize") => (200, result(server)),
                Some("notifications/initialized") => (202, Value::Null),
                Some("tools/list") => {
                    (200, result(json!({"tools": [{"name": "pay", "inputSchema": {}}]})))
                }
                Some("tools/call") => {
                    list.lock().unwrap().push(request.clone());
                    let (status, body) = answers.next().unwrap();
                    (status, if body.get("content").is_some() { result(body) } else { body })
                }
                _ => (405, Value::Null),
            };
            let head = format!(
                "content-type: application/json\r\nmcp-session-id: s{number}\r\nconnection: close"
            );
            _ = write!(stream, "HTTP/1.1 {status} Mock\r\n{head}\r\n\r\n{body}");
        }
    });
    let config =
        config(RIGHTS, &(agent("boss", &format!("steps = 20\n{}", allow(RIGHTS))) + &tables));
    let report = run(config, "boss", json!({"turns": vec![json!([["pay", {}]]); calls]})).await;
    (report, seen.lock().unwrap().clone())
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn paid() -> Answer {
    (200, json!({"content": [text("paid")]}))
}

fn rpc_error(message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": message}})
}

#[tokio::test]
async fn a_4xx_is_a_failure_whatever_its_body_and_a_5xx_leaves_the_outcome_unknown() {
    for body in [rpc_error("SERVER TEXT"), json!("SERVER TEXT")] {
        let statuses = [400, 401, 403, 409, 413, 422, 429];
        let answers = statuses.iter().map(|status| (*status, body.clone())).chain([paid()]);
        let (report, seen) = pay(answers.collect(), 8).await;
        let results = &output(&report)["results"];
        for (index, status) in statuses.iter().enumerate() {
            assert_eq!(results[index]["error"]["code"], "tool_failed");
            says(results[index]["error"]["message"].as_str().unwrap(), &format!("HTTP {status}"));
        }
        assert_eq!((&results[7], seen.len()), (&json!("paid"), 8));
        assert_eq!(seen[0].headers["x-toolsets"], "orders");
        assert!(!results.to_string().contains("SERVER TEXT"));

        let (report, seen) = pay(vec![(500, body)], 1).await;
        says(ended(&report, "outcome_unknown"), "HTTP 500");
        assert_eq!(seen.len(), 1);
    }
}

#[tokio::test]
async fn a_call_in_a_session_that_the_server_forgot_is_sent_once_more_in_a_new_one() {
    let forgotten =
        [(404, Value::Null), (400, rpc_error("Bad Request: No valid session ID provided"))];
    for refusal in forgotten {
        let (report, seen) = pay(vec![refusal.clone(), paid()], 1).await;
        assert_eq!(output(&report)["results"], json!(["paid"]));
        assert_ne!(seen[0].headers["mcp-session-id"], seen[1].headers["mcp-session-id"]);
        let key = |it: &Seen| {
            it.body["params"]["_meta"]["lazaret/idempotency-key"].as_str().unwrap().to_owned()
        };
        assert_eq!(key(&seen[0]), key(&seen[1]));

        let (report, seen) = pay(vec![refusal.clone(), refusal, paid()], 2).await;
        assert_eq!(
            (refusals(output(&report)), seen.len()),
            (vec!["tool_failed".to_owned(), "-".to_owned()], 3)
        );
    }
}

#[tokio::test]
async fn the_text_of_a_result_is_kept_beside_links_and_resources() {
    let link = json!({"type": "resource_link", "uri": "shop://7", "name": "order"});
    let file = json!({"type": "resource", "resource": {"uri": "shop://7", "text": "its text"}});
    let image = json!({"type": "image", "data": "AA==", "mimeType": "image/png"});
    let contents = [
        json!([text("Found."), link, image]),
        json!([text("Found."), file]),
        json!([text(r#"{"order": 7}"#), link]),
        json!([link]),
        json!([image]),
        json!([text("{}"), file]),
    ];
    let (report, _) =
        pay(contents.map(|content| (200, json!({"content": content}))).into(), 6).await;
    let results = output(&report)["results"].as_array().unwrap();
    assert_eq!(
        results[..4],
        [json!("Found."), json!("Found.\nits text"), json!({"order": 7}), json!("shop://7")]
    );
    says(&results[4].to_string(), "neither text nor JSON");
    assert_eq!(results[5], "{}\nits text");
}
