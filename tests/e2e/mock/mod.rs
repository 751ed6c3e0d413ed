//! A model provider on loopback, in each of the three wire formats.

pub mod replies;
pub mod strict;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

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
    /// Answers after this long.
    Slowly(Duration, &'static str),
    CallTools,
    /// Reasons, and calls this tool. The next request has to bring that reasoning back.
    Reason(&'static str),
    /// Calls this tool with `{}`.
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

/// A reply of this body, with the status 200.
pub fn ok(body: Value) -> Act {
    Act::Raw(200, String::new(), body.to_string())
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
    /// The body as it was sent, with its keys in their order.
    pub text: String,
    pub at: Instant,
}

pub struct Provider {
    api: &'static str,
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Provider {
    /// Answers each request with the next act, and then with the last one again. A request that a real
    /// provider would refuse gets a 400 instead.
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
                let request = read_request(&stream);
                let fault = request.as_ref().and_then(|request| strict::fault(api, request));
                let act = fault.map_or(act, |code| status(400, "", json!({"code": code})));
                seen.lock().unwrap().extend(request);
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
        let first = &self.seen()[0];
        let cached = first.body["system"][0]["text"].as_str().unwrap_or_default().len();
        (first.text.len() + cached.div_ceil(4) + 512 + 2 * 200) as u64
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
    let mut bytes = vec![0; headers.get("content-length").map_or(Some(0), |it| it.parse().ok())?];
    reader.read_exact(&mut bytes).ok()?;
    let text = String::from_utf8(bytes).ok()?;
    let body = if text.is_empty() { Value::Null } else { serde_json::from_str(&text).ok()? };
    Some(Seen {
        method: method.to_owned(),
        path: path.to_owned(),
        headers,
        body,
        text,
        at: Instant::now(),
    })
}

fn perform(api: &str, act: &Act, mut stream: TcpStream) -> std::io::Result<()> {
    if let Act::Slowly(delay, _) = act {
        std::thread::sleep(*delay);
    }
    let (code, headers, body) = match act {
        Act::HangUp => return Ok(()),
        Act::Hang => return stream.read_to_end(&mut Vec::new()).map(drop),
        Act::Flood => {
            stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
            return (0..1_024).try_for_each(|_| stream.write_all(&[b' '; 1 << 16]));
        }
        Act::Raw(code, headers, body) => (*code, headers.as_str(), body.clone()),
        _ => (200, "", replies::completion(api, act).to_string()),
    };
    let headers: String = headers.lines().map(|line| format!("{line}\r\n")).collect();
    write!(
        stream,
        "HTTP/1.1 {code} Mock\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
}
