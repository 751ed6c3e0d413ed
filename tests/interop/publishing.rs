//! Signatures against `minisign`, and artifacts against `docker-registry` and `skopeo`.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::free_port;
use crate::guests::{manifest, wat};
use crate::support::{Desk, Ran, ran};

/// It wants a login, and stops when this is dropped.
pub struct Registry {
    process: Child,
    pub host: String,
}

impl Registry {
    pub fn start(desk: &Desk) -> Self {
        let host = format!("127.0.0.1:{}", free_port());
        shell(desk, "htpasswd -Bbc users ana secret", "").exited(0, &[]);
        let config = json!({
            "version": "0.1", "http": {"addr": host}, "storage": {"filesystem": {"rootdirectory": desk.path("store")}},
            "auth": {"htpasswd": {"realm": "test", "path": desk.path("users")}},
        });
        desk.write("registry.yml", config.to_string());
        let mut command = desk.program("docker-registry");
        let process = command
            .args(["serve", "registry.yml"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let registry = Self { process: process.unwrap(), host };
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(100));
            TcpStream::connect(&registry.host).is_ok()
        };
        assert!((0..300).any(is_up), "the registry did not start");
        registry
    }

    pub fn log_in(&self, desk: &Desk) {
        let login =
            format!("skopeo login --tls-verify=false -u ana --password-stdin {}", self.host);
        shell(desk, &login, "secret").exited(0, &[]);
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// Any program, with the desk's own store of logins.
fn command(desk: &Desk, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = match words.next().unwrap() {
        "lazaret" => desk.command(""),
        other => desk.program(other),
    };
    command.args(words).env("DOCKER_CONFIG", desk.path("docker"));
    command.env("REGISTRY_AUTH_FILE", desk.path("docker/config.json"));
    command
}

fn shell(desk: &Desk, line: &str, stdin: &str) -> Ran {
    ran(&mut command(desk, line), stdin.as_bytes())
}

fn tiny(members: Value) -> Vec<u8> {
    wat("answer", &manifest(members))
}

#[test]
fn minisign_and_lazaret_accept_each_others_keys_and_signatures() {
    let desk = Desk::new().with("tiny.wasm", tiny(json!({})));
    let lazaret =
        |line: &str| ran(desk.command(line).env("LAZARET_KEY_PASSWORD", "pass word"), b"");
    let minisign = |line: &str| shell(&desk, &format!("minisign {line}"), "pass word\npass word\n");

    lazaret("keygen ours").exited(0, &[]);
    lazaret("keygen ours-open --no-password").exited(0, &[]);
    minisign("-G -p theirs.pub -s theirs.key").exited(0, &[]);
    minisign("-G -W -p theirs-open.pub -s theirs-open.key").exited(0, &[]);
    for key in ["ours", "ours-open", "theirs", "theirs-open"] {
        lazaret(&format!("sign tiny.wasm --key {key}.key")).exited(0, &[]);
        minisign(&format!("-V -m tiny.wasm -p {key}.pub")).exited(0, &["verified"]);
        minisign(&format!("-S -m tiny.wasm -s {key}.key")).exited(0, &[]);
        lazaret(&format!("verify tiny.wasm --key {key}.pub")).exited(0, &["signed by"]);
    }

    let mut wrong = desk.command("sign tiny.wasm --key ours.key");
    ran(wrong.env("LAZARET_KEY_PASSWORD", "other"), b"").refused(&["password"]);
    desk.write("tiny.wasm", tiny(json!({"version": "2"})));
    minisign("-V -m tiny.wasm -p theirs-open.pub").exited(1, &[]);
    lazaret("verify tiny.wasm --key theirs-open.pub").exited(1, &[]);
}

#[test]
fn an_agent_goes_from_its_author_through_a_registry_to_a_locked_run() {
    let (author, operator) = (Desk::new(), Desk::new());
    let registry = Registry::start(&author);
    let place = format!("{}/acme/tiny", registry.host);
    let publish = |members: Value, key: &str, tag: &str| {
        author.write("tiny.wasm", tiny(members));
        author.lazaret(&format!("sign tiny.wasm --key {key}.key")).exited(0, &[]);
        shell(&author, &format!("lazaret push tiny.wasm {place}:{tag}"), "")
    };
    let [key, _] = ["acme", "other"]
        .map(|name| author.lazaret(&format!("keygen {name} --no-password")).stdout);

    publish(json!({}), "acme", "1").refused(&["log in with"]);
    for desk in [&author, &operator] {
        registry.log_in(desk);
    }
    let pinned = publish(json!({}), "acme", "1").exited(0, &[]).stdout;
    assert_eq!(shell(&author, &format!("lazaret push tiny.wasm {place}:1"), "").stdout, pinned);

    // What another tool copies is the same artifact, signature and all.
    let copy = format!("{}/mirror/tiny:1", registry.host);
    let skopeo = "skopeo --insecure-policy copy --src-tls-verify=false --dest-tls-verify=false";
    shell(&operator, &format!("{skopeo} docker://{place}:1 oci:layout:1"), "").exited(0, &[]);
    shell(&operator, &format!("{skopeo} oci:layout:1 docker://{copy}"), "").exited(0, &[]);
    operator.write(
        "lazaret.toml",
        format!("[signers.acme]\nkey = '{}'\nagents = ['tiny']", key.trim()),
    );
    let pull =
        |from: &str, to: &str| shell(&operator, &format!("lazaret pull {from} --out {to}"), "");
    pull(&copy, "tiny.wasm").exited(0, &[pinned.rsplit('@').next().unwrap()]);
    pull(&pinned, "tiny.wasm").exited(0, &[]);
    shell(&operator, &format!("minisign -V -m tiny.wasm -P {key}"), "").exited(0, &["verified"]);
    operator.lazaret("lock tiny.wasm").exited(0, &[]);
    assert_eq!(operator.run("tiny.wasm a.eml").output(), json!({"ok": true}));

    publish(json!({}), "other", "forged").exited(0, &[]);
    pull(&format!("{place}:forged"), "new.wasm").exited(1, &["not a trusted one"]);

    publish(json!({"capabilities": ["clock"]}), "acme", "2").exited(0, &[]);
    pull(&format!("{place}:2"), "new.wasm").exited(0, &[]);
    operator.lazaret("diff tiny.wasm new.wasm").exited(1, &["asks for `clock`"]);
    operator.run("new.wasm a.eml").refused(&["departs from the lock"]);

    let mut changed = std::fs::read(operator.path("tiny.wasm")).unwrap();
    let answer = changed.windows(4).position(|bytes| bytes == b"\"ok\"").unwrap();
    changed[answer + 1] ^= 1;
    operator.write("tiny.wasm", changed);
    operator.run("tiny.wasm a.eml").refused(&["departs from the lock"]);
    std::fs::remove_file(operator.path("lazaret.lock")).unwrap();
    operator.run("tiny.wasm a.eml").ended("blocked", "untrusted_signer");
}
