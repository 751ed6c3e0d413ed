//! `model`, `log`, `clock` and `random`, as a guest meets them.

use serde_json::json;

use crate::guests::{GUEST_TEXT, desk_with, rust};
use crate::support::{Desk, Ran, says};

const TWO_MODELS: &str = "
[models.default]
api = 'scripted'
replies = [{ text = 'from default' }]
[models.second]
api = 'scripted'
replies = [{ text = 'from second' }]
[models.unwilling]
api = 'scripted'
replies = [{ refuse = true }]
";

fn log(desk: Desk, line: &str, times: u32) -> Ran {
    desk.with("in.json", json!([line, times]).to_string()).run("guest.wasm --input @in.json")
}

#[test]
fn a_log_line_goes_to_the_operator_alone_and_is_escaped() {
    let ran = log(desk_with(rust("flood_log")), "GUEST \u{1b}[2J\nerror: forged", 1);
    assert_eq!(
        ran.stderr,
        format!(
            "log {} flood-log: GUEST \\u{{1b}}[2J\\nerror: forged\n",
            ran.line()["run"].as_str().unwrap()
        )
    );
    assert!(ran.code == 0 && !ran.stdout.contains(GUEST_TEXT));
}

#[test]
fn a_flood_of_log_is_stopped_by_lines_and_by_bytes() {
    let flood = |line: &str, times| log(desk_with(rust("flood_log")), line, times);
    let kibibyte = GUEST_TEXT.repeat(300)[..1_024].to_owned();
    assert_eq!([flood("", 1_000).code, flood(&kibibyte, 64).code], [0, 0]);
    for (ran, limit, lines) in
        [(flood("", 1_001), "1,000 calls", 1_000), (flood(&kibibyte, 65), "64 KiB", 64)]
    {
        says(&ran.ended("halted", "limit_exceeded"), limit);
        assert_eq!((ran.stderr.lines().count(), ran.stdout.contains(GUEST_TEXT)), (lines, false));
    }
}

#[test]
fn the_operator_can_withhold_log() {
    log(desk_with(rust("flood_log")).with("lazaret.toml", "[scope]\nlog = false"), "", 1)
        .ended("blocked", "import_denied");
}

#[test]
fn a_host_call_costs_fuel_by_the_call_and_by_the_byte() {
    let fuel = |line: &str, times| {
        log(desk_with(rust("flood_log")), line, times).line()["spend"]["fuel"].as_u64().unwrap()
    };
    let ten_more_calls = |line: &str| fuel(line, 21) - fuel(line, 11);
    assert!(ten_more_calls("") >= 10_000);
    assert_eq!(ten_more_calls(&"x".repeat(500)) - ten_more_calls(""), 5_000);
}

#[test]
fn the_clock_and_randomness_are_real_once_granted() {
    let desk = desk_with(rust("tell_time"));
    says(
        &desk.run("guest.wasm --input 16 --allow clock").ended("blocked", "import_denied"),
        "--allow random",
    );

    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let run = || desk.run("guest.wasm --input 16 --allow clock,random").output();
    let (before, first, second, after) = (now(), run(), run(), now());
    assert!((before..=after).contains(&first[0].as_u64().unwrap()));
    assert!(first[1].as_array().unwrap().len() == 16 && first[1] != second[1]);
    says(
        &desk
            .run("guest.wasm --input 4000000000 --allow clock,random")
            .ended("halted", "limit_exceeded"),
        "1 MiB",
    );
}

#[test]
fn a_model_that_was_not_given_cannot_be_called() {
    let desk = desk_with(rust("call_slot")).with("lazaret.toml", TWO_MODELS);
    let call = |slot: &str, flags: &str| {
        desk.run(&format!("guest.wasm --input \"{slot}\" --allow model:default {flags}"))
    };
    assert_eq!(call("default", "").output(), "from default");
    assert_eq!(call("second", "--allow model:second").output(), "from second");
    // Asked for and not granted, granted and not asked for, and unknown.
    for ran in
        [call("second", ""), call("unwilling", "--allow model:unwilling"), call(GUEST_TEXT, "")]
    {
        assert_eq!(
            ran.ended("blocked", "permission_denied"),
            "the agent called a model that it was not given; it has `default`"
        );
        assert_eq!(ran.line()["spend"]["model_calls"], 0);
    }
}

#[test]
fn the_operator_binds_a_slot_and_a_guest_can_survive_a_failed_call() {
    let desk = desk_with(rust("ask_model")).with("lazaret.toml", TWO_MODELS);
    assert_eq!(desk.run("guest.wasm --input 1 --model second").output(), json!(["from second"]));
    assert_eq!(
        desk.run("guest.wasm --input 2 --model unwilling").output(),
        json!(["model_failed", "model_failed"])
    );

    let ran = desk.run("guest.wasm --input 4 --model second");
    says(&ran.ended("halted", "budget_exceeded"), "3 model calls");
    assert_eq!(ran.line()["spend"]["model_calls"], 3);
}
