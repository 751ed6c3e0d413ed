//! A model, a read tool and a write tool on loopback, which a test can make fail.
//!
//! The model calls each tool that it is offered, once, with the number of its mail. Then it answers.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::mock::{Seen, read_request};
use crate::support::Desk;

/// In a mail, these make the model's first refund invalid. After the second, it tries again.
pub const GIVES_UP: &str = "GIVES-UP";
pub const CORRECTS_ITSELF: &str = "CORRECTS-ITSELF";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    /// The model, before any tool.
    Plan,
    Lookup,
    Refund,
    /// The model, after a tool.
    Answer,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub step: Step,
    pub mail: usize,
    /// Its idempotency key, if it has one.
    pub key: Option<String>,
    pub status: u16,
}

/// It gives the status with which a request fails, if it does.
type Rule = Arc<dyn Fn(Step, usize) -> Option<u16> + Send + Sync>;

#[derive(Clone)]
pub struct Refunds {
    address: SocketAddr,
    rule: Arc<Mutex<Rule>>,
    pub requests: Arc<Mutex<Vec<Request>>>,
}

/// It lasts for a time from its first request.
pub struct Outage(OnceLock<Instant>, Duration);

impl Outage {
    pub fn of_seconds(seconds: u64) -> Self {
        Self(OnceLock::new(), Duration::from_secs(seconds))
    }

    pub fn is_on(&self, may_begin: bool) -> bool {
        let start = if may_begin { Some(self.0.get_or_init(Instant::now)) } else { self.0.get() };
        start.is_some_and(|start| start.elapsed() < self.1)
    }
}

pub fn mail(number: usize) -> String {
    format!("From: ana@example.com\nSubject: Refund\n\nPlease refund ORDER-{number}-.\n")
}

impl Refunds {
    pub fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let rule: Rule = Arc::new(|_, _| None);
        let refunds = Self {
            address: listener.local_addr().unwrap(),
            rule: Arc::new(rule.into()),
            requests: Arc::default(),
        };
        let server = refunds.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || server.serve(stream));
            }
        });
        refunds
    }

    pub fn fail(&self, rule: impl Fn(Step, usize) -> Option<u16> + Send + Sync + 'static) {
        *self.rule.lock().unwrap() = Arc::new(rule);
    }

    pub fn recover(&self) {
        self.fail(|_, _| None);
    }

    pub fn requests(&self, step: Step) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|it| it.step == step).cloned().collect()
    }

    /// How often each mail was refunded.
    pub fn paid(&self) -> BTreeMap<usize, usize> {
        let mut paid = BTreeMap::new();
        self.requests(Step::Refund).iter().for_each(|it| *paid.entry(it.mail).or_default() += 1);
        paid
    }

    #[track_caller]
    pub fn assert_paid_once(&self, mails: impl IntoIterator<Item = usize>) {
        assert_eq!(self.paid(), mails.into_iter().map(|mail| (mail, 1)).collect());
    }

    /// `desk` refunds, `clerk` looks up, and `thinker` has no tool. `more` goes into `[models.default]`.
    pub fn config(&self, more: &str) -> String {
        let address = self.address;
        let agent = |name: &str, tools: &str| {
            format!(
                "[agents.{name}]\ninstructions = ''\nallow = ['model:default', {tools}]\n\
                 output_schema = {{ type = 'object', properties.done.type = 'boolean', additionalProperties = false }}\n"
            )
        };
        let (refund, lookup) = ("'tool:refund', 'effect:write'", "'tool:lookup', 'effect:read'");
        let mail = "input_schema.properties.mail.type = 'integer'";
        format!(
            "[scope]\nallow = ['model:default', {refund}, {lookup}]\n[limits]\ncost_usd = 1\n{}{}{}\
             [tools.lookup]\neffect = 'read'\nurl = 'http://{address}/lookup'\n{mail}\n\
             [tools.refund]\neffect = 'write'\napproval = 'never'\nurl = 'http://{address}/refund'\n{mail}\n\
             [models.default]\napi = 'openai-chat'\nbase_url = 'http://{address}/v1'\nmodel = 'mock-1'\n\
             max_output_tokens = 100\nusd_per_million_input = 1\nusd_per_million_output = 2\n{more}\n",
            agent("desk", refund),
            agent("clerk", lookup),
            agent("thinker", ""),
        )
    }

    /// With that config, a journal of its own, and this many mails in `in`.
    pub fn desk(&self, mails: usize, more: &str) -> Desk {
        let desk = Desk::new().with("lazaret.toml", self.config(more));
        (0..mails)
            .fold(desk, |desk, number| desk.with(&format!("in/{number:04}.eml"), mail(number)))
    }

    fn serve(&self, mut stream: TcpStream) -> Option<()> {
        let request = read_request(&stream)?;
        let (step, mail, body) = reply(&request);
        let rule = self.rule.lock().unwrap().clone();
        let key = request.headers.get("idempotency-key").cloned();
        // A refund counts as made once it has arrived, whatever becomes of the reply.
        let index = {
            let mut requests = self.requests.lock().unwrap();
            requests.push(Request { step, mail, key, status: 200 });
            requests.len() - 1
        };
        let status = rule(step, mail).unwrap_or(200);
        self.requests.lock().unwrap().get_mut(index).into_iter().for_each(|it| it.status = status);
        let body =
            if status == 200 { body } else { json!({"error": {"message": "no"}}) }.to_string();
        let head = format!(
            "HTTP/1.1 {status} Mock\r\nconnection: close\r\nretry-after: 0\r\ncontent-length: {}",
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
    }
}

fn reply(Seen { path, body, .. }: &Seen) -> (Step, usize, Value) {
    let Some(messages) = body["messages"].as_array() else {
        let step = if path == "/refund" { Step::Refund } else { Step::Lookup };
        let in_query = path.split_once("?mail=").and_then(|(_, mail)| mail.parse().ok());
        return (step, body["mail"].as_u64().or(in_query).unwrap() as usize, json!({}));
    };
    let text = body["messages"].to_string();
    let mail = text
        .split("ORDER-")
        .nth(1)
        .and_then(|rest| rest.split('-').next()?.parse().ok())
        .unwrap_or(0);
    let results = messages.iter().filter(|it| it["role"] == "tool").count();
    let (is_wrong_first, tries) = (
        text.contains(GIVES_UP) || text.contains(CORRECTS_ITSELF),
        1 + usize::from(text.contains(CORRECTS_ITSELF)),
    );
    let mut tools =
        body["tools"].as_array().into_iter().flatten().map(|it| &it["function"]["name"]);
    let (message, reason) = match tools.find(|name| *name == "refund" || *name == "lookup") {
        Some(name) if results < tries => {
            let arguments = if is_wrong_first && results == 0 {
                json!({"mail": "mine"})
            } else {
                json!({"mail": mail})
            };
            let function = json!({"name": name, "arguments": arguments.to_string()});
            (
                json!({"tool_calls": [{"id": "a", "type": "function", "function": function}]}),
                "tool_calls",
            )
        }
        _ => (json!({"content": r#"{"done":true}"#}), "stop"),
    };
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 20});
    let step = if results == 0 { Step::Plan } else { Step::Answer };
    (
        step,
        mail,
        json!({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}),
    )
}
