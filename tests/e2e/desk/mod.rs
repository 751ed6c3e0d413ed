//! A mailbox and the console, on the demo's pretend IMAP server. The interop tests use a real one.

mod access;
mod approvals;
mod config;
mod fixture;
mod replies;
mod runs;

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::Value;

use self::fixture::{TOKENS, refund_desk};
use crate::journal::shop::Shop;
use crate::support::service::{Client, Running};
use crate::support::{Desk, Ran, ran, repository};

struct Mailroom {
    desk: Desk,
    shop: Shop,
    delivered: Cell<u32>,
    _server: Running,
}

impl Mailroom {
    /// `more` goes on from the middle of `[tools.reply]`.
    fn open(more: &str) -> Self {
        let shop = Shop::open();
        let servers =
            "imap = 'imap://127.0.0.1:PORT'\npassword_env = 'MAIL_PASSWORD'\npoll = '100ms'";
        let desk = refund_desk(&shop.url(), servers);
        let script = repository().join("examples/desk/imap_server.py");
        let mut server = Running::start(desk.program("python3").arg("-B").arg(script).arg("mail"));
        let port = BufReader::new(server.process.stdout.take().unwrap()).lines().next().unwrap();
        let config = desk.read("lazaret.toml").replace("PORT", &port.unwrap());
        desk.write("lazaret.toml", format!("{config}draft = true\n{more}\n"));
        Self { desk, shop, delivered: Cell::new(0), _server: server }
    }

    fn deliver(&self, mail: &str) {
        self.desk.write("arriving", mail);
        let name =
            format!("mail/INBOX/{:03}.eml", self.delivered.replace(self.delivered.get() + 1));
        std::fs::rename(self.desk.path("arriving"), self.desk.path(&name)).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.desk.command(arguments);
        command.env("MAIL_PASSWORD", "any").envs(TOKENS);
        command
    }

    fn lazaret(&self, arguments: &str) -> Ran {
        ran(&mut self.command(arguments), b"")
    }

    /// Delivers the mails, and gives their results in that order.
    fn handle(&self, mails: &[String]) -> Vec<Value> {
        mails.iter().for_each(|mail| self.deliver(mail));
        let ran = self.lazaret("watch support --once --since 2026-01-01 --jobs 1");
        assert_eq!(ran.lines().len(), mails.len(), "{ran:?}");
        ran.lines()
    }

    fn serve(&self) -> (Running, Client) {
        Running::serving(&mut self.command("serve"))
    }

    /// Oldest first.
    fn drafts(&self) -> Vec<String> {
        let read =
            |number| std::fs::read_to_string(self.desk.path(&format!("mail/Drafts/{number}.eml")));
        (1..).map_while(|number| read(number).ok()).map(|it| it.replace("\r\n", "\n")).collect()
    }

    fn audit(&self, event: &str) -> Vec<Value> {
        let entries =
            self.lazaret("audit export").lines().into_iter().map(|mut it| it["entry"].take());
        entries.filter(|entry| entry["event"] == event).collect()
    }
}
