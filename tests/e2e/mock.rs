//! A model provider on loopback, in each of the three wire formats.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::Desk;

pub const APIS: [&str; 3] = ["openai-chat", "openai-responses", "anthropic"];

/// Every answer reports 100 tokens in and 20 out, and the config prices them at 1 and 2 micro-dollars.
pub const COST: u64 = 140;

#[derive(Clone)]
pub enum Act {
    Say(&'static str),
    SayWithoutUsage(&'static str),
    /// Reports far more output than the request allowed.
    Overrun(&'static str),
    CallTools,
    /// Calls this tool with `{}`, in the chat format.
    Call(&'static str),
    Refuse,
    Truncate,
    StopOddly,
    /// A status, extra header lines and a body.
    Raw(u16, String, String),
    Hang,
    HangUp,
    Flood,
}

pub fn status(code: u16, headers: &str, error: Value) -> Act {
    Act::Raw(code, headers.to_owned(), json!({"error": error}).to_string())
}

#[derive(Debug, Clone)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub at: Instant,
}

pub struct Provider {
    api: &'static str,
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Provider {
    /// Answers each request with the next act, and then with the last one again.
    pub fn start(api: &'static str, acts: &[Act]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider = Self {
            api,
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            seen: Arc::default(),
        };
        let (seen, acts) = (provider.seen.clone(), acts.to_vec());
        std::thread::spawn(move || {
            for (index, stream) in listener.incoming().enumerate() {
                let (stream, act) = (stream.unwrap(), acts[index.min(acts.len() - 1)].clone());
                seen.lock().unwrap().extend(read_request(&stream));
                // The client hangs up on a flood, which is the point of it.
                std::thread::spawn(move || drop(perform(api, &act, stream)));
            }
        });
        provider
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// What the host must have reserved for the first request.
    pub fn worst_case(&self) -> u64 {
        self.seen()[0].headers["content-length"].parse::<u64>().unwrap() + 512 + 2 * 200
    }

    /// A config with this provider as the priced model `default`. `more` goes into that model's table.
    pub fn config(&self, more: &str) -> String {
        format!(
            "[scope]\nallow = ['model:default']\n[limits]\ncost_usd = 1\n[models.default]\napi = '{}'\nbase_url = '{}'\n\
             model = 'mock-1'\nmax_output_tokens = 200\nusd_per_million_input = 1\nusd_per_million_output = 2\n{more}",
            self.api, self.url
        )
    }

    /// A desk with that config and `order.json`.
    pub fn desk(&self) -> Desk {
        let order = json!({"type": "object", "properties": {"order": {"type": "string", "pattern": "^[0-9]{5}$"}}, "required": ["order"], "additionalProperties": false});
        Desk::new().with("lazaret.toml", self.config("")).with("order.json", order.to_string())
    }
}

/// It is `None` if the client died before it had sent all of it.
pub fn read_request(stream: &TcpStream) -> Option<Seen> {
    let mut reader = BufReader::new(stream);
    let mut head =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let start = head.next()?.replace(" HTTP/1.1", "");
    let (method, path) = start.split_once(' ')?;
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let headers: BTreeMap<_, _> = head.map(header).collect::<Option<_>>()?;
    let body = match headers.get("content-length") {
        Some(length) => serde_json::from_reader(reader.take(length.parse().ok()?)).ok()?,
        None => Value::Null,
    };
    Some(Seen {
        method: method.to_owned(),
        path: path.to_owned(),
        headers,
        body,
        at: Instant::now(),
    })
}

fn perform(api: &str, act: &Act, mut stream: TcpStream) -> std::io::Result<()> {
    let (code, headers, body) = match act {
        Act::HangUp => return Ok(()),
        Act::Hang => return stream.read_to_end(&mut Vec::new()).map(drop),
        Act::Flood => {
            stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
            return (0..1_024).try_for_each(|_| stream.write_all(&[b' '; 1 << 16]));
        }
        Act::Raw(code, headers, body) => (*code, headers.as_str(), body.clone()),
        _ => (200, "", completion(api, act).to_string()),
    };
    let headers: String = headers.lines().map(|line| format!("{line}\r\n")).collect();
    write!(
        stream,
        "HTTP/1.1 {code} Mock\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
}

fn completion(api: &str, act: &Act) -> Value {
    let text = match act {
        Act::Say(text) | Act::SayWithoutUsage(text) | Act::Overrun(text) => text,
        // Even a usable text must not pass when the answer did not end well.
        _ => r#"{"order":"55107"}"#,
    };
    let output = if matches!(act, Act::Overrun(_)) { 50_000 } else { 20 };
    let mut body = match api {
        "openai-chat" => chat(act, text, output),
        "openai-responses" => responses(act, text, output),
        _ => messages(act, text, output),
    };
    if matches!(act, Act::SayWithoutUsage(_)) {
        body.as_object_mut().unwrap().remove("usage");
    }
    body
}

fn chat(act: &Act, text: &str, output: u64) -> Value {
    let call = |id: &str| json!({"id": id, "type": "function", "function": {"name": "lookup", "arguments": json!({"order": id}).to_string()}});
    let (message, reason) = match act {
        Act::CallTools => {
            (json!({"content": null, "tool_calls": [call("a"), call("b")]}), "tool_calls")
        }
        Act::Call(name) => {
            let call = json!({"id": "a", "type": "function", "function": {"name": name, "arguments": "{}"}});
            (json!({"content": null, "tool_calls": [call]}), "tool_calls")
        }
        Act::Refuse => (json!({"content": null, "refusal": "PROVIDER TEXT"}), "stop"),
        Act::Truncate => (json!({"content": text}), "length"),
        Act::StopOddly => (json!({"content": text}), "function_call"),
        _ => (json!({"content": text, "refusal": null}), "stop"),
    };
    let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 30}, "completion_tokens": output});
    json!({"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage})
}

fn responses(act: &Act, text: &str, output: u64) -> Value {
    let call = |id: &str| json!({"type": "function_call", "id": "fc", "call_id": id, "name": "lookup", "arguments": json!({"order": id}).to_string()});
    let message = |part| json!([{"type": "reasoning", "summary": []}, {"type": "message", "role": "assistant", "content": [part]}]);
    let said = message(json!({"type": "output_text", "text": text}));
    let (items, status, details) = match act {
        Act::CallTools => (json!([call("a"), call("b")]), "completed", Value::Null),
        Act::Refuse => (
            message(json!({"type": "refusal", "refusal": "PROVIDER TEXT"})),
            "completed",
            Value::Null,
        ),
        Act::Truncate => (said, "incomplete", json!({"reason": "max_output_tokens"})),
        Act::StopOddly => (said, "in_progress", Value::Null),
        _ => (said, "completed", Value::Null),
    };
    let usage = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 30}, "output_tokens": output});
    json!({"object": "response", "status": status, "incomplete_details": details, "output": items, "usage": usage})
}

fn messages(act: &Act, text: &str, output: u64) -> Value {
    let call =
        |id: &str| json!({"type": "tool_use", "id": id, "name": "lookup", "input": {"order": id}});
    let said = json!([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": text}]);
    let (content, reason) = match act {
        Act::CallTools => (json!([call("a"), call("b")]), "tool_use"),
        Act::Refuse => (said, "refusal"),
        Act::Truncate => (said, "max_tokens"),
        Act::StopOddly => (said, "pause_turn"),
        _ => (said, "end_turn"),
    };
    let usage = json!({"input_tokens": 60, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 10, "output_tokens": output});
    json!({"type": "message", "role": "assistant", "content": content, "stop_reason": reason, "usage": usage})
}
