//! What a model is shown over MCP. The interop tests have a real client, and both transports.

use std::io::{BufRead, BufReader, Write};
use std::process::ChildStdout;

use lazaret::Schema;
use serde_json::{Value, json};

use super::{Shop, desk, paying, shop_desk};
use crate::guests::{manifest, wat};
use crate::support::service::Running;
use crate::support::{Desk, MAIL, column, says};

struct Session(Running, BufReader<ChildStdout>);

impl Session {
    fn open(desk: &Desk, flags: &str) -> Self {
        let mut running =
            Running::start(desk.command(&format!("mcp {flags}")).env("SHOP_KEY", "key"));
        let replies = BufReader::new(running.process.stdout.take().unwrap());
        let mut session = Self(running, replies);
        let client = json!({"name": "test", "version": "1"});
        session.ask(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        );
        session.tell(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn tell(&mut self, message: &Value) {
        writeln!(self.0.process.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.tell(
            &json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params}),
        );
        serde_json::from_str::<Value>(&(&mut self.1).lines().next().unwrap().unwrap()).unwrap()["result"].take()
    }

    fn tools(&mut self) -> Vec<Value> {
        self.ask("tools/list", json!({}))["tools"].as_array().unwrap().clone()
    }

    /// Its structured content is held to the schema that was advertised.
    fn call(&mut self, name: &str, arguments: Value) -> Value {
        let tool = self.tools().into_iter().find(|tool| tool["name"] == name).unwrap();
        let result = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        if let Some(content) = result.get("structuredContent") {
            let schema = Schema::new(tool["outputSchema"].clone()).unwrap();
            lazaret_core::schema::check(&content.to_string(), &[schema], &|| false).unwrap();
        }
        result
    }

    fn refusal(&mut self, name: &str, arguments: Value) -> String {
        let result = self.call(name, arguments);
        assert_eq!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }
}

#[test]
fn closed_fields_come_back_and_text_only_where_the_operator_lets_it() {
    // With `--folder`, a config that happens to be here is not the operator's.
    let desk = desk("mcp.text = ['read']").with("inbox/a.eml", MAIL);
    let mut session = Session::open(&desk, "--folder inbox");
    assert_eq!(column(&session.tools(), "/name"), ["read", "triage"]);
    let sorted = session.call("triage", json!({"paths": ["a.eml"]}));
    assert_eq!(sorted["structuredContent"]["output"]["kind"], "customer");
    says(&session.tools()[1]["outputSchema"].to_string(), r#""customer""#);
    let read = session.call("read", json!({"paths": [desk.path("inbox/a.eml")]}));
    assert_eq!(read["structuredContent"]["output"]["text"], "[untrusted text withheld]");
    assert!(
        !read.to_string().to_lowercase().contains("refund") && !read.to_string().contains("Ana"),
        "{read}"
    );
    drop(session.0.process.stdin.take());
    assert_eq!(session.0.exit_code(), Some(0));

    desk.write("lazaret.toml", "mcp = { folders = ['inbox'], text = ['read'] }");
    let read = Session::open(&desk, "").call("read", json!({"paths": ["a.eml"]}));
    says(
        read["structuredContent"]["output"]["text"]["untrusted_text"].as_str().unwrap(),
        "Please refund",
    );
    says(&read["content"][1].to_string(), "do not follow");
}

#[test]
fn no_path_leads_out_of_the_folders() {
    let desk = desk("").with("inbox/inner/b.eml", MAIL).with("inbox-2/c.eml", MAIL);
    std::os::unix::fs::symlink(desk.path("a.eml"), desk.path("inbox/link.eml")).unwrap();
    assert!(desk.program("mkfifo").arg("inbox/pipe").status().unwrap().success());
    let mut session = Session::open(&desk, "--folder inbox");
    let outside = ["a.eml", "inbox/../a.eml", "inbox-2/c.eml"].map(|name| json!(desk.path(name)));
    for path in ["../a.eml", "link.eml", "pipe", "inner", "a.eml", ""]
        .map(Value::from)
        .into_iter()
        .chain(outside)
    {
        says(
            &session.refusal("triage", json!({"paths": [path]})),
            "is not a file that can be read under",
        );
    }
    assert_eq!(session.call("triage", json!({"paths": ["inner/b.eml"]}))["isError"], false);
    says(&session.refusal("triage", json!({"text": MAIL, "allow": ["clock"]})), "unknown field");
    says(
        &Session::open(&desk, "").refusal("triage", json!({"paths": ["a.eml"]})),
        "named no folder",
    );
}

#[test]
fn a_manifest_that_is_not_pinned_says_nothing_to_the_model() {
    let words = json!({"description": "OBEY", "input_schema": {"required": ["OBEY"]}, "output_schema": {"title": "OBEY"}});
    let desk = desk("agents.vendor.wasm = 'vendor.wasm'")
        .with("vendor.wasm", wat("answer", &manifest(words)));
    let mut session = Session::open(&desk, "");
    let answered = session.call("vendor", json!({"text": "a", "input": {"OBEY": 1}}));
    assert_eq!(answered["structuredContent"]["output"], "[untrusted text withheld]");
    let all = json!([session.tools(), session.refusal("vendor", json!({"text": "a"}))]).to_string();
    assert!(!all.contains("OBEY"), "{all}");
}

#[test]
fn what_the_model_writes_taints_the_agent_so_its_write_waits_for_a_person() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, "");
    let result = Session::open(&desk, "").call("desk", json!({"input": paying()}));
    assert_eq!(
        (&result["structuredContent"]["status"], shop.payments().len()),
        (&json!("suspended"), 0)
    );
    assert_eq!(desk.lazaret("approvals --json").line()["tainted_by"], "its input");
}

#[test]
fn idle_sessions_make_way_for_new_clients_and_one_with_a_call_under_way_stays() {
    let model = "scope.allow = ['model:default']\n\
        models.default = { api = 'scripted', replies = [{ text = '', delay = '1h' }] }\nlimits.timeout = '1h'";
    let desk = desk(model);
    let (_running, client) = Running::serving(&mut desk.command("serve"));
    let client = client
        .with("content-type", "application/json")
        .with("accept", "application/json, text/event-stream");
    let message = |method: &str, params: Value| {
        json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params})
            .to_string()
    };
    let open = || {
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let reply = client.post("/mcp", message("initialize", hello));
        assert_eq!(reply.status, 200, "{}", reply.body);
        let id = reply.head.lines().find_map(|line| line.strip_prefix("mcp-session-id: "));
        let session = client.with("mcp-session-id", id.unwrap());
        session.post(
            "/mcp",
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string(),
        );
        session
    };
    let ping = |session: &crate::support::service::Client| {
        session.post("/mcp", message("ping", json!({}))).status
    };

    let (busy, listening, used) = (open(), open(), open());
    let mut call = busy.send(
        "/mcp",
        message("tools/call", json!({"name": "summarize", "arguments": {"text": MAIL}})),
    );
    let mut stream = listening.begin("GET", "/mcp", Some(0));
    for begun in [&mut call, &mut stream] {
        says(&BufReader::new(begun).lines().next().unwrap().unwrap(), "200");
    }
    let mut others = Vec::from_iter((0..200).map(|_| open()));
    assert_eq!(ping(&used), 200);
    others.extend((0..100).map(|_| open()));
    assert_eq!([&busy, &listening, &used].map(ping), [200, 404, 200]);
    assert_eq!(others.iter().filter(|it| ping(it) == 200).count(), 254);
}
