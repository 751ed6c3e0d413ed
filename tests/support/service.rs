//! A command that keeps running, and a client of it that hides nothing of HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

/// It is killed when this is dropped.
pub struct Running {
    pub process: Child,
    log: NamedTempFile,
}

#[derive(Clone)]
pub struct Client {
    pub address: String,
    headers: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

/// Asks until there is an answer. The limit is only there to end a test that would hang.
#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(180), "it never came to pass that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let command =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen().unwrap());
        Self { process: command.spawn().unwrap(), log }
    }

    /// For `lazaret serve`.
    pub fn serving(command: &mut Command) -> (Self, Client) {
        let mut running = Self::start(command.args(["--listen", "127.0.0.1:0"]));
        let address = running.logged("listening")["address"].as_str().unwrap().to_owned();
        (running, Client::of(&address))
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// Waits for a line of its log that has these words.
    #[track_caller]
    pub fn logged(&mut self, words: &str) -> Value {
        eventually(words, || {
            let (has_ended, log) = (self.process.try_wait().unwrap().is_some(), self.log());
            let line =
                log.split_inclusive('\n').find(|line| line.contains(words) && line.ends_with('\n'));
            assert!(line.is_some() || !has_ended, "it ended without `{words}`: {log}");
            Some(serde_json::from_str(line?).unwrap_or_default())
        })
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("it exited", || self.process.try_wait().unwrap()).code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("{}", &log[log.ceil_char_boundary(log.len().saturating_sub(1_500))..]);
        }
    }
}

impl Client {
    pub fn of(address: &str) -> Self {
        Self { address: address.to_owned(), headers: format!("host: {address}\r\n") }
    }

    /// The same, with one more header, which replaces any of its name.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let others = self
            .headers
            .split_inclusive('\n')
            .filter(|line| !line.starts_with(&format!("{name}:")));
        Self {
            address: self.address.clone(),
            headers: format!("{}{name}: {value}\r\n", String::from_iter(others)),
        }
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn for_an_id(&self) -> Self {
        self.with("prefer", "respond-async")
    }

    /// Sends a request's head, for a body of this length.
    pub fn begin(&self, method: &str, path: &str, length: Option<usize>) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(180))).unwrap();
        let length = length
            .map_or("transfer-encoding: chunked".to_owned(), |it| format!("content-length: {it}"));
        let head = format!(
            "{method} {path} HTTP/1.1\r\n{}connection: close\r\n{length}\r\n\r\n",
            self.headers
        );
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    /// Posts, and does not wait for the reply.
    pub fn send(&self, path: &str, body: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = self.begin("POST", path, Some(body.as_ref().len()));
        stream.write_all(body.as_ref()).unwrap();
        stream
    }

    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        Reply::of(self.send(path, body))
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::of(self.begin("GET", path, Some(0)))
    }

    /// Each part is what follows `name=` in its heading, and its content.
    pub fn form(&self, path: &str, parts: &[(&str, &str)]) -> Reply {
        let part = |(name, content): &(&str, &str)| {
            format!("--b\r\ncontent-disposition: form-data; name={name}\r\n\r\n{content}\r\n")
        };
        let body = String::from_iter(parts.iter().map(part)) + "--b--\r\n";
        self.with("content-type", "multipart/form-data; boundary=b").post(path, body)
    }

    /// Polls for its result.
    pub fn result(&self, run: &Value) -> Value {
        eventually("it had a result", || {
            Some(self.get(&path_of(run))).filter(|it| it.status != 202)
        })
        .json(200)
    }

    pub fn metric(&self, name: &str) -> f64 {
        let text = self.get("/metrics").body;
        text.lines()
            .find_map(|line| line.strip_prefix(&format!("lazaret_{name} "))?.parse().ok())
            .unwrap_or(0.0)
    }
}

pub fn path_of(run: &Value) -> String {
    format!("/v1/runs/{}", run["run"].as_str().unwrap())
}

/// The route that starts an agent, with its input in the query.
pub fn runs_of(agent: &str, input: &Value) -> String {
    let input = String::from_iter(input.to_string().bytes().map(|byte| format!("%{byte:02x}")));
    format!("/v1/agents/{agent}/runs?name=a.eml&input={input}")
}

impl Reply {
    pub fn of(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, mut rest) =
            text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no reply: {text}"));
        let (head, mut body) = (head.to_lowercase(), String::new());
        while head.contains("transfer-encoding: chunked")
            && let Some((size, more)) = rest.split_once("\r\n")
        {
            let (chunk, more) = more.split_at(usize::from_str_radix(size, 16).unwrap());
            body += chunk;
            rest = more.trim_start_matches("\r\n");
        }
        Self { status: head[9..12].parse().unwrap(), head, body: body + rest }
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        assert!(self.head.contains("content-type: application/json"), "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// Gives the cause.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> String {
        let error = &self.json(status)["error"];
        assert_eq!(error["code"], code, "{self:?}");
        error["message"].as_str().unwrap().to_owned()
    }

    /// The result's code, or `answered`.
    #[track_caller]
    pub fn ending(&self) -> String {
        ending(&self.json(200))
    }
}

pub fn ending(line: &Value) -> String {
    line["error"]["code"].as_str().or(line["status"].as_str()).unwrap().to_owned()
}

/// A result, less what differs from one run to the next.
pub fn without_ids(mut line: Value) -> Value {
    let mut pending = vec![&mut line];
    while let Some(run) = pending.pop().and_then(Value::as_object_mut) {
        run.retain(|key, _| !["run", "parent", "started_unix_ms"].contains(&key.as_str()));
        pending.extend(run.get_mut("children").and_then(Value::as_array_mut).into_iter().flatten());
    }
    line
}
