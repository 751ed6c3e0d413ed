//! `wasi:inert`, tried from a stock WASI 0.2 component.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::guests::{GUEST_TEXT, desk_with};
use crate::support::{Desk, Ran, ran, repository, says};

static STOCK: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let target = env!("LAZARET_GUEST_TARGET_DIR");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository().join("tests/guests"));
    cargo.args(["build", "--locked", "--example", "stock", "--target", "wasm32-wasip2"]);
    cargo.args(["--target-dir", target, "--profile", "guest"]);
    for setting in ["inherits='release'", "lto=true", "codegen-units=1", "strip='debuginfo'"] {
        cargo.arg(format!("--config=profile.guest.{setting}"));
    }
    ran(&mut cargo, b"").exited(0, &[]);
    std::fs::read(Path::new(target).join("wasm32-wasip2/guest/examples/stock.wasm")).unwrap()
});

fn desk() -> Desk {
    desk_with(&*STOCK).with("any.json", "true")
}

fn attempt(desk: &Desk, what: Value, flags: &str) -> Ran {
    desk.write("input.json", what.to_string());
    desk.run(&format!(
        "guest.wasm --schema any.json --input @input.json --allow wasi:inert {flags}"
    ))
}

#[test]
fn a_stock_component_needs_the_capability() {
    let message = desk().run("guest.wasm --schema any.json").ended("blocked", "import_denied");
    says(&message, "wasi:inert");
}

#[test]
fn there_are_no_files() {
    let desk = desk();
    let before = desk.read("a.eml");
    for path in [desk.path("a.eml"), "a.eml".into()] {
        let found = attempt(&desk, json!({"files": path}), "").output();
        assert_eq!(found, json!({"read": false, "write": false, "list": false}));
    }
    assert_eq!(desk.read("a.eml"), before);
}

#[test]
fn there_are_no_sockets() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let found = attempt(&desk(), json!({"sockets": listener.local_addr().unwrap()}), "").output();
    assert_eq!(found, json!({"connect": false, "listen": false, "udp": false, "look_up": false}));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn there_is_no_environment_and_no_terminal() {
    let ran = attempt(&desk(), json!("environment"), "");
    assert_eq!(ran.output(), json!({"variables": 0, "arguments": 0, "stdin": ""}));
    assert!(!format!("{ran:?}").contains(GUEST_TEXT), "{ran:?}");
}

#[test]
fn the_clock_starts_in_1970_and_a_sleep_only_moves_it() {
    assert_eq!(attempt(&desk(), json!("clock"), "").output(), 0);
    assert_eq!(attempt(&desk(), json!({"sleep": 86_400}), "--timeout 30s").output(), 86_400);
}

#[test]
fn endless_sleep_ends_at_the_deadline_or_with_the_fuel() {
    let sleep = |flags| attempt(&desk(), json!("sleep_for_ever"), flags);
    sleep("--timeout 200ms --fuel 1000000000000000").ended("halted", "deadline");
    sleep("--fuel 5000000").ended("halted", "out_of_fuel");
}

#[test]
fn an_exit_ends_the_guest_and_not_the_host() {
    attempt(&desk(), json!("exit"), "").ended("failed", "trap");
}

#[test]
fn every_run_is_the_same_and_replays() {
    let desk = desk();
    let [first, second] = [(); 2].map(|()| attempt(&desk, json!("random"), "--record").line());
    assert!(first["output"].is_string(), "{first}");
    assert_eq!(
        (&first["output"], &first["spend"]["fuel"]),
        (&second["output"], &second["spend"]["fuel"])
    );
    desk.lazaret(&format!("replay {}", first["run"].as_str().unwrap())).exited(0, &[]);
}

#[test]
fn inspect_flags_the_fixed_random_stream() {
    let desk = desk();
    let found = desk.lazaret("inspect guest.wasm --json").line();
    assert_eq!(found["has_fixed_randomness"], true);
    desk.lazaret("inspect guest.wasm").exited(0, &["wasi:inert", "fixed"]);
    assert_eq!(desk.lazaret("inspect extract --json").line()["has_fixed_randomness"], false);
}
