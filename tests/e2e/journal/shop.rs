//! A model and two tools on loopback, which outlive the process that calls them.
//!
//! The model plays the script in its agent's input, as the puppets do. An argument
//! `"$prompt"` stands for all that the model was first told.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

use crate::mock::{Seen, read_request};
use crate::trees::puppet::{allow, filled};

pub struct Shop {
    address: SocketAddr,
    state: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
struct State {
    seen: Vec<Seen>,
    /// Requests to the paths in this get no answer.
    stalled: Option<&'static str>,
    /// Nor does the request with this number, from 1.
    stalled_at: Option<usize>,
    unanswered: Vec<(TcpStream, String)>,
}

impl Shop {
    pub fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shop = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = shop.state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read_request(&stream) else { continue };
                let (body, mut held) = (reply(&request).to_string(), state.0.lock().unwrap());
                let is_stalled = held.stalled.is_some_and(|paths| paths.contains(&request.path))
                    || held.stalled_at == Some(held.seen.len() + 1);
                held.seen.push(request);
                let length = body.len();
                let reply = format!(
                    "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
                );
                match is_stalled {
                    true => held.unanswered.push((stream, reply)),
                    false => drop(std::thread::spawn(move || stream.write_all(reply.as_bytes()))),
                }
                state.1.notify_all();
            }
        });
        shop
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn stall(&self, path: Option<&'static str>) {
        self.state.0.lock().unwrap().stalled = path;
    }

    #[allow(dead_code, reason = "an interop test uses it")]
    pub fn answer_the_stalled(&self) {
        for (mut stream, reply) in self.state.0.lock().unwrap().unanswered.drain(..) {
            stream.write_all(reply.as_bytes()).unwrap();
        }
    }

    /// The requests whose path starts so, with all that a dead process had sent.
    pub fn seen(&self, path: &str) -> Vec<Seen> {
        let mut last = TcpStream::connect(self.address).unwrap();
        last.write_all(b"\r\n").unwrap();
        _ = last.read_to_end(&mut Vec::new());
        self.state
            .0
            .lock()
            .unwrap()
            .seen
            .iter()
            .filter(|it| it.path.starts_with(path))
            .cloned()
            .collect()
    }

    pub fn payments(&self) -> Vec<Value> {
        self.seen("/pay").into_iter().map(|it| it.body).collect()
    }

    pub fn wait_for(&self, count: usize, path: &str) {
        let is_early = |state: &mut State| {
            state.seen.iter().filter(|it| it.path.starts_with(path)).count() < count
        };
        let patience = std::time::Duration::from_secs(120);
        let waited =
            self.state.1.wait_timeout_while(self.state.0.lock().unwrap(), patience, is_early);
        assert!(!waited.unwrap().1.timed_out(), "request {count} to {path} never came");
    }

    pub fn stall_at(&self, request: Option<usize>) {
        self.state.0.lock().unwrap().stalled_at = request;
    }

    pub fn forget(&self) {
        self.state.0.lock().unwrap().seen.clear();
    }

    /// `more` goes into `[tools.pay]`.
    pub fn config(&self, more: &str) -> String {
        let writing = "tool:pay tool:look effect:read effect:write";
        let (all, writing) =
            (allow(&format!("{writing} agent:delegate agent:clerk agent:scribe")), allow(writing));
        let (address, any) =
            (self.address, "instructions = ''\ninput_schema = {}\noutput_schema = {}");
        format!(
            "[scope]\n{all}background = 'parent'\n[limits]\ncost_usd = 1\nmodel_calls = 40\n\
             [models.default]\napi = 'openai-chat'\nbase_url = 'http://{address}/v1'\nmodel = 'puppet'\nkey_env = 'SHOP_KEY'\n\
             usd_per_million_input = 1\nusd_per_million_output = 2\n\
             [agents.desk]\n{any}\ncontent = 'sealed'\n{all}\
             [agents.clerk]\ninstructions = ''\ninput_schema = {{}}\noutput_schema.properties.note = {{}}\n{writing}\
             [agents.scribe]\n{any}\ncontent = 'sealed'\nin_background = true\n{writing}\
             [tools.look]\neffect = 'read'\nurl = 'http://{address}/look'\ninput_schema = {{}}\n\
             [tools.pay]\neffect = 'write'\nurl = 'http://{address}/pay'\nsealed_arguments = ['note']\n\
             input_schema.properties = {{ amount = {{}}, note = {{}} }}\noutput_schema.type = 'boolean'\n{more}\n"
        )
    }
}

fn reply(request: &Seen) -> Value {
    let Some(messages) = request.body["messages"].as_array() else { return true.into() };
    let of = |role: &'static str| {
        messages.iter().filter(move |it| it["role"] == role).map(|it| &it["content"])
    };
    let opening = of("user").next().unwrap().as_str().unwrap().lines().next().unwrap();
    let script: Value =
        serde_json::from_str(opening.strip_prefix("Input: ").unwrap_or("{}")).unwrap();
    let results: Value = of("tool")
        .map(|it| serde_json::from_str(it.as_str().unwrap()).unwrap_or(it.clone()))
        .collect();
    let call = |(index, call): (usize, &Value)| {
        let prompt = of("user").next().unwrap().to_string();
        let arguments = filled(&call[1], &results).to_string().replace(r#""$prompt""#, &prompt);
        let function = json!({"name": call[0], "arguments": arguments});
        json!({"id": format!("call{index}"), "type": "function", "function": function})
    };
    let (message, reason) = match script["turns"][of("assistant").count()].as_array() {
        Some(calls) => (
            json!({"tool_calls": Vec::from_iter(calls.iter().enumerate().map(call))}),
            "tool_calls",
        ),
        None => (json!({"content": filled(&script["say"], &results).to_string()}), "stop"),
    };
    json!({"choices": [{"message": message, "finish_reason": reason}], "usage": {"prompt_tokens": 100, "completion_tokens": 20}})
}
