//! A mailbox on Dovecot, with a real SMTP server behind it.

mod console;
mod signing_in;
mod story;
mod threads;
mod watching;
mod webdriver;

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::installed;
use crate::mail_desk::{TOKENS, refund_desk};
use crate::shop::Shop;
use crate::support::service::{Client, Running, eventually};
use crate::support::{Desk, Ran, ran, repository};
use crate::tls::CERTIFICATES;

pub const PASSWORD: &str = "pass \"wörd\"";

/// What `mail_servers.py` starts. They are stopped when this is dropped.
pub struct MailServers {
    process: Running,
    about: Value,
    delivered: Cell<u32>,
}

impl MailServers {
    pub fn start(desk: &Desk) -> Self {
        // Lazaret takes only 127.0.0.1 for loopback, so it insists on STARTTLS at the other address.
        let script = CERTIFICATES.replace("IP:127.0.0.1", "IP:127.0.0.1,IP:127.0.0.2");
        ran(desk.program("sh").args(["-ec", &script]), b"").exited(0, &[]);
        let mut python = desk.program(installed().join("venv/bin/python").to_str().unwrap());
        let mut process = Running::start(
            python.arg("-B").arg(repository().join("tests/interop/mail_servers.py")),
        );
        let about = BufReader::new(process.process.stdout.take().unwrap()).lines().next().unwrap();
        let servers = Self {
            process,
            about: serde_json::from_str(&about.unwrap()).unwrap(),
            delivered: Cell::new(0),
        };
        servers.imap("");
        servers
    }

    /// Such as `127.0.0.1:41993` for `imaps`.
    pub fn address(&self, service: &str) -> String {
        format!("127.0.0.1:{}", self.about[service])
    }

    fn path(&self, name: &str) -> PathBuf {
        PathBuf::from(self.about["root"].as_str().unwrap()).join(name)
    }

    /// Puts a mail in the Maildir, as a delivery agent does. The names sort in the order of delivery.
    pub fn deliver(&self, mail: &str) {
        let name = format!("{:010}.mail", self.delivered.replace(self.delivered.get() + 1));
        let (staged, owner) =
            (self.path("mail/tmp").join(&name), self.path("").metadata().unwrap());
        std::fs::write(&staged, mail).unwrap();
        std::os::unix::fs::chown(&staged, Some(owner.uid()), Some(owner.gid())).unwrap();
        std::fs::rename(staged, self.path("mail/new").join(name)).unwrap();
    }

    /// Runs Python with `imap`, which is another client of the mailbox, and gives what it prints.
    fn imap(&self, script: &str) -> String {
        let opening = "import imaplib, sys\nimap = imaplib.IMAP4('127.0.0.1', int(sys.argv[1]))\n\
            imap.authenticate('PLAIN', lambda _: f'\\0help@shop.example\\0{sys.argv[2]}'.encode())\nimap.select()";
        let arguments =
            ["-c", &format!("{opening}\n{script}"), &self.about["imap"].to_string(), PASSWORD];
        ran(Command::new("python3").args(arguments), b"").exited(0, &[]).stdout
    }

    /// The flags of each mail in the folder.
    fn flags(&self, folder: &str) -> Vec<String> {
        let script = format!(
            "imap.select('{folder}', readonly=True)\nfor line in filter(None, imap.uid('fetch', '1:*', 'FLAGS')[1]):\n    \
             print(*sorted(it.decode() for it in imaplib.ParseFlags(line) if it != b'\\\\Recent'))"
        );
        self.imap(&script).lines().map(str::to_owned).collect()
    }

    fn drop_connections(&self) {
        let mut doveadm = Command::new("doveadm");
        ran(
            doveadm.arg("-c").arg(self.path("dovecot.conf")).args(["kick", "help@shop.example"]),
            b"",
        )
        .exited(0, &[]);
    }
}

impl Drop for MailServers {
    fn drop(&mut self) {
        drop(self.process.process.stdin.take());
        _ = self.process.process.wait();
    }
}

/// The refund desk, on those servers.
struct LiveDesk {
    servers: MailServers,
    desk: Desk,
    shop: Shop,
}

impl LiveDesk {
    /// `more` goes into `[mailboxes.support]`.
    fn open(more: &str) -> Self {
        let shop = Shop::open();
        let desk =
            refund_desk(&shop.url(), &format!("SERVERS\npassword_env = 'MAIL_PASSWORD'\n{more}"));
        let servers = MailServers::start(&desk);
        let [imap, smtp] = ["imaps", "submissions"].map(|service| servers.address(service));
        desk.edit(
            "lazaret.toml",
            "SERVERS",
            &format!("imap = 'imaps://{imap}'\nsmtp = 'smtps://{smtp}'"),
        );
        Self { servers, desk, shop }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.desk.command(arguments);
        command.env("MAIL_PASSWORD", PASSWORD).env("SSL_CERT_FILE", "ca.pem").envs(TOKENS);
        command
    }

    fn lazaret(&self, arguments: &str) -> Ran {
        ran(&mut self.command(arguments), b"")
    }

    /// The results of `watch --once`.
    #[track_caller]
    fn once(&self, flags: &str) -> Vec<Value> {
        let ran = self.lazaret(&format!("watch support --once --jobs 1 {flags}"));
        assert!(ran.code < 2 && !ran.stderr.contains("error"), "{ran:?}");
        ran.lines()
    }

    /// A watcher, which appends its results to `results.jsonl`.
    fn watch(&self) -> Running {
        let mut shell = self.desk.program("sh");
        shell.envs(self.command("").get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut watcher =
            Running::start(shell.args(["-c", "exec $LAZARET watch support >> results.jsonl"]));
        watcher.logged("Watching `support`");
        watcher
    }

    fn serve(&self) -> (Running, Client) {
        Running::serving(&mut self.command("serve"))
    }

    /// The whole lines of a file of JSON, once it has at least `count`.
    #[track_caller]
    fn lines(&self, file: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{file} had {count} lines"), || {
            let text = std::fs::read_to_string(self.desk.path(file)).unwrap_or_default();
            let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            Some(Vec::from_iter(whole.map(|line| serde_json::from_str(line).unwrap())))
                .filter(|it| it.len() >= count)
        })
    }

    /// What the SMTP server has been given, once that is at least `count` mails.
    #[track_caller]
    fn sent(&self, count: usize) -> Vec<Value> {
        self.lines("sent.jsonl", count)
    }
}

fn header<'a>(sent: &'a Value, name: &str) -> &'a str {
    sent["headers"].as_array().unwrap().iter().find(|it| it[0] == name).unwrap()[1]
        .as_str()
        .unwrap()
}
