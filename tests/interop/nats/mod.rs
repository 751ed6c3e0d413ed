//! Workers, on a real `nats-server`.

mod access;
mod guests;
mod jobs;
mod losses;
mod outages;
mod queues;
mod quotas;
mod settings;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::free_port;
use crate::shop::Shop;
use crate::support::service::Running;
use crate::support::{Desk, Ran, ran};

/// A server, and a folder with a config for its workers and their senders.
struct Cluster {
    desk: Desk,
    port: u16,
    flags: &'static str,
    server: Option<Running>,
}

impl Cluster {
    fn start(desk: Desk, flags: &'static str) -> Self {
        let mut cluster = Self { desk: desk.at_home(), port: free_port(), flags, server: None };
        cluster.start_server();
        cluster
    }

    /// With the shop's config, in which a silent worker soon loses its job.
    fn of(shop: &Shop, more: &str) -> Self {
        let config = format!(
            "nats.claim_timeout = '3s'\nserve.agents = ['desk', 'read']\n{}",
            shop.config(more)
        );
        let config = config.replace("key_env", "max_output_tokens = 100\nkey_env");
        Self::start(
            Desk::new().with("lazaret.toml", config).with("paying.json", paying().to_string()),
            "",
        )
    }

    fn start_server(&mut self) {
        let mut command = self.desk.program("nats-server");
        command.args(
            format!("-js -a 127.0.0.1 -p {} -sd store {}", self.port, self.flags)
                .split_whitespace(),
        );
        self.server.insert(Running::start(&mut command)).logged("Server is ready");
    }

    /// `lazaret`, with this server.
    fn command(&self, arguments: &str) -> Command {
        let mut command =
            self.desk.command(&format!("{arguments} --nats nats://127.0.0.1:{}", self.port));
        command.env("SHOP_KEY", "key").env("A", "a").env("B", "b");
        command
    }

    fn worker(&self, flags: &str) -> Running {
        let mut worker = Running::start(&mut self.command(&format!("worker {flags}")));
        worker.logged("ready");
        worker
    }

    /// A sender needs no model's key.
    fn run(&self, arguments: &str) -> Ran {
        ran(self.command(&format!("run {arguments}")).env_remove("SHOP_KEY"), b"")
    }

    /// A request in NATS's own protocol.
    fn request(&self, subject: &str, body: &str) -> Value {
        self.request_with("", subject, body)
    }

    /// Each line of `headers` has its line break.
    fn request_with(&self, headers: &str, subject: &str, body: &str) -> Value {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let head = format!("NATS/1.0\r\n{headers}\r\n");
        let command = match headers {
            "" => format!("PUB {subject} reply {}\r\n", body.len()),
            _ => {
                format!("HPUB {subject} reply {} {}\r\n{head}", head.len(), head.len() + body.len())
            }
        };
        let connect = r#"CONNECT {"verbose":false,"headers":true}"#;
        write!(stream, "{connect}\r\nSUB reply 1\r\n{command}{body}\r\n").unwrap();
        let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
        lines.find(|line| line.starts_with("MSG reply")).unwrap();
        serde_json::from_str(&lines.next().unwrap()).unwrap()
    }

    fn messages_in(&self, stream: &str) -> u64 {
        self.request(&format!("$JS.API.STREAM.INFO.lazaret_{stream}"), "")["state"]["messages"]
            .as_u64()
            .unwrap()
    }
}

/// For the shop's desk: two model calls, with a write between them.
fn paying() -> Value {
    json!({"turns": [[["pay", {"amount": 20}]]], "say": {"paid": "@/0"}})
}
