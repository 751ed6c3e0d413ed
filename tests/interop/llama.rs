//! Against a real llama.cpp server.
//!
//! The model is tiny, so these assert shape, usage and spend, and ask no more of it than to copy.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::mock::{Provider, ok};
use crate::support::{Desk, MAIL, column, repository, says};
use crate::{free_port, installed};

/// A server on loopback that stops when this is dropped.
struct Llama {
    process: Child,
    port: u16,
}

impl Llama {
    fn start() -> Self {
        let (tools, port) = (installed(), free_port());
        let process = Command::new(tools.join("llama/bin/llama-server"))
            .args(format!("--host 127.0.0.1 --port {port} -c 2048 -np 1 --temp 0").split(' '))
            .args(["--jinja", "--chat-template-file"])
            .arg(repository().join("tests/interop/tools.jinja"))
            .arg("-m")
            .arg(tools.join("model.gguf"))
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(tools.join("llama.log")).unwrap())
            .spawn()
            .unwrap();
        let server = Self { process, port };
        let is_up = (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(200));
            server.health().is_ok_and(|reply| reply.starts_with("HTTP/1.1 200"))
        });
        assert!(is_up, "llama-server did not start; see {}", tools.join("llama.log").display());
        server
    }

    fn health(&self) -> std::io::Result<String> {
        let (mut stream, mut reply) =
            (TcpStream::connect(("127.0.0.1", self.port))?, String::new());
        stream
            .write_all(b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")?;
        stream.read_to_string(&mut reply).map(|_| reply)
    }

    /// Each token costs one micro-dollar, so the spend is the usage.
    fn desk(&self, api: &str, max_output_tokens: u32) -> Desk {
        let config = format!(
            "scope.allow = ['model:default']\nlimits = {{ cost_usd = 1, timeout = '5m' }}\n[models.default]\napi = '{api}'\n\
             base_url = 'http://127.0.0.1:{}/v1'\nmodel = 'smol'\nmax_output_tokens = {max_output_tokens}\n\
             usd_per_million_input = 1\nusd_per_million_output = 1",
            self.port
        );
        // Sent as they are, `\d` and an unanchored pattern each make llama.cpp fail the request.
        let schema = json!({
            "type": "object",
            "properties": {
                "wants": {"enum": ["refund", "exchange", "other"]},
                "order": {"type": "string", "pattern": "^\\d{5}$"},
                "word": {"type": "string", "maxLength": 20, "pattern": ".*"},
            },
            "required": ["wants", "order"],
            "additionalProperties": false,
        });
        Desk::new().with("lazaret.toml", config).with("order.json", schema.to_string())
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

const EXTRACT: &str = "extract a.eml --schema order.json";

#[test]
fn extract_gets_a_fitting_answer_with_its_usage() {
    let ran = Llama::start().desk("openai-chat", 200).run(EXTRACT);
    let (output, line) = (ran.output(), ran.line());
    assert!(["refund", "exchange", "other"].contains(&output["wants"].as_str().unwrap()));
    assert_eq!(output["order"].as_str().unwrap().bytes().filter(u8::is_ascii_digit).count(), 5);
    assert_eq!((&line["spend"]["model_calls"], &line["caveats"]), (&json!(1), &json!([])));
    assert!((100..600).contains(&line["spend"]["cost_micros"].as_u64().unwrap()), "{line}");
}

#[test]
fn a_cut_answer_and_a_long_document_are_told_apart() {
    let server = Llama::start();
    says(
        &server.desk("openai-chat", 3).run(EXTRACT).ended("failed", "model_failed"),
        "truncated at 3 tokens",
    );
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        let desk = server.desk(api, 200).with("a.eml", format!("{MAIL}{}", "word ".repeat(5_000)));
        says(&desk.run(EXTRACT).ended("failed", "model_failed"), "too long for its context window");
    }
}

/// These two routes ignore the schema, so the host's check is all that holds the answer to it.
#[test]
fn the_other_two_formats_are_understood_both_ways() {
    let server = Llama::start();
    for api in ["openai-responses", "anthropic"] {
        let line = server.desk(api, 150).run(EXTRACT).line();
        let message = line["error"]["message"].as_str().unwrap_or_default();
        assert!(
            line["status"] == "answered"
                || line["error"]["code"] == "invalid_output"
                || message.contains("truncated"),
            "{line}"
        );
        assert!(
            line["spend"]["cost_micros"].as_u64().unwrap() > 100 && line["caveats"] == json!([]),
            "{line}"
        );
    }
}

#[test]
fn the_model_calls_a_tool_and_answers_with_its_result() {
    let server = Llama::start();
    let shop = Provider::start("openai-chat", &[ok(json!({"state": "lost in Oslo"}))]);
    let allow = "allow = ['model:default', 'tool:find_order', 'effect:read']";
    let desk = server.desk("openai-chat", 60);
    let config = desk.read("lazaret.toml").replace("allow = ['model:default']", allow);
    let tables = format!(
        "[agents.clerk]\n{allow}\n\
         instructions = 'Call the tool find_order once. Then answer with the state that it gave.'\n\
         output_schema = {{ type = 'object', properties.state.type = 'string', required = ['state'] }}\n\
         [tools.find_order]\neffect = 'read'\ntrusted = true\nurl = '{}/orders/{{order}}'\n\
         description = 'Gives the state of an order.'\ninput_schema.properties.order.type = 'string'",
        shop.url
    );
    let desk = desk.with("lazaret.toml", format!("{config}\n{tables}"));

    let ran = desk.run(r#"clerk --input {"order":"55107"}"#);
    assert_eq!(ran.output()["state"], "lost in Oslo");
    assert_eq!(Vec::from_iter(shop.seen().into_iter().map(|it| it.path)), ["/v1/orders/55107"]);
    desk.lazaret("doctor --call").exited(0, &["call to `default`: it called a tool"]);
}

#[test]
fn four_mails_share_the_servers_one_slot() {
    let server = Llama::start();
    let desk = server.desk("openai-chat", 200);
    desk.edit("lazaret.toml", "model = 'smol'", "model = 'smol'\nconcurrent = 1");
    let ran = desk.run(&format!("{EXTRACT} a.eml a.eml a.eml --jobs 4"));
    assert_eq!(column(&ran.lines(), "/status"), ["answered"; 4]);
}
