//! Each hostile guest is stopped with the right code, beside a control that passes.

use lazaret::{Agent, Config, Count, Input, Runtime, Schema, Size, Task};
use serde_json::json;

use crate::guests::{GUEST_TEXT, desk_with, manifest, ok_schema, wat};
use crate::support::{ran, says, shared_home};

/// Runs the control, the attack and the control again, on one pool of sandboxes.
fn is_stopped(guest: &str, control: &str, status: &str, code: &str, cause: &str) {
    let mut config = Config::default().home(shared_home());
    (config.limits.fuel, config.limits.memory) = (Count(50_000_000), Size::mib(64));
    let runtime = Runtime::new(config).unwrap();
    let executor = tokio::runtime::Runtime::new().unwrap();
    let run = |name: &str, is_hostile: bool| {
        let task =
            Task::new(Agent::from_bytes(name, wat(name, "")).unwrap()).input(json!(is_hostile));
        let task = task.output_schema(Schema::new(ok_schema()).unwrap());
        executor.block_on(async {
            runtime.prepare(task).await.unwrap().run(Input::document("a", "mail")).await
        })
    };

    let (before, attack, after) = (run(control, false), run(guest, true), run(control, false));
    let failure = attack.outcome.as_ref().unwrap_err();
    assert_eq!((attack.status().as_str(), failure.code.as_str()), (status, code));
    says(&failure.message, cause);
    assert!(!serde_json::to_string(&attack).unwrap().contains(GUEST_TEXT));
    assert_eq!(before.outcome.as_ref().unwrap().output(), &json!({"ok": true}));
    assert_eq!((after.outcome, after.spend), (before.outcome, before.spend));
}

macro_rules! stopped {
    ($($guest:ident $(beside $control:ident)?: $status:ident $code:ident $cause:literal;)*) => {$(
        #[test]
        fn $guest() {
            let control = [$(stringify!($control),)? stringify!($guest)][0];
            is_stopped(stringify!($guest), control, stringify!($status), stringify!($code), $cause);
        }
    )*};
}

stopped! {
    spin: halted out_of_fuel "50,000,000 units of fuel";
    spin_at_start beside answer: halted out_of_fuel "raise it with `Limits::fuel`";
    hoard: halted out_of_memory "more than 64 MiB";
    hoard_over_many: halted out_of_memory "more than 64 MiB";
    hoard_in_table: halted out_of_memory "a table";
    overflow_stack: failed trap "overflowed its stack";
    flood_output: halted limit_exceeded "limit of 1 MiB";
    duplicate_key: failed invalid_output "a duplicate key";
    extra_key: failed invalid_output "a key that the schema does not allow";
    own_failure: failed guest_failed "does not declare";
    pose_as_host: failed guest_failed "does not declare";
    bad_string: failed trap "broke the rules";
}

#[test]
fn the_deadline_stops_a_guest_with_fuel_to_spare_and_what_it_burnt_is_counted() {
    for guest in ["spin", "spin_at_start"] {
        let ran = desk_with(wat(guest, ""))
            .run("guest.wasm --schema ok.json --input true --fuel 1e18 --timeout 1s");
        says(&ran.ended("halted", "deadline"), "within 1s");
        assert!(ran.line()["spend"]["fuel"].as_u64().unwrap() > 1_000_000, "{ran:?}");
    }
}

/// A guest yields on fuel once in ten million units, so that alone would not have stopped this one in time.
#[test]
fn the_deadline_stops_work_that_takes_almost_no_fuel() {
    let transcoding = include_str!("../guests/wat/transcode_for_ever.wat");
    let ran = desk_with(wat("answer", transcoding)).run("guest.wasm --schema ok.json --timeout 1s");
    says(&ran.ended("halted", "deadline"), "within 1s");
    assert!(ran.line()["spend"]["fuel"].as_u64().unwrap() < 5_000_000, "{ran:?}");
}

#[test]
fn a_run_that_is_out_of_fuel_has_spent_exactly_its_limit() {
    let ran =
        desk_with(wat("spin", "")).run("guest.wasm --schema ok.json --input true --fuel 12345");
    assert_eq!(ran.line()["spend"]["fuel"], 12_345);
    says(&ran.ended("halted", "out_of_fuel"), "raise it with --fuel");
}

#[test]
fn reading_and_the_agent_share_one_inputs_fuel() {
    let desk = desk_with("");
    let fuel = |arguments: &str| desk.run(arguments).line()["spend"]["fuel"].as_u64().unwrap();
    let (to_read, in_all) = (fuel("read a.eml"), fuel("triage a.eml"));
    assert!(in_all > to_read);
    desk.run(&format!("triage a.eml --fuel {}", in_all + 100)).output();
    desk.run(&format!("triage a.eml --fuel {}", in_all - to_read / 2))
        .ended("halted", "out_of_fuel");
}

#[test]
fn no_state_survives_between_runs() {
    let desk = desk_with(wat("count_runs", "")).with("any.json", "true");
    let ran = desk.run(&format!("guest.wasm --schema any.json --jobs 1 {}", "a.eml ".repeat(20)));
    assert_eq!(
        ran.lines().iter().map(|line| line["output"].as_u64().unwrap()).collect::<Vec<_>>(),
        [3; 20]
    );
}

#[test]
fn a_manifest_can_lower_a_limit_and_cannot_raise_one() {
    let with_memory =
        |size: &str| desk_with(wat("hoard", &manifest(json!({"limits": {"memory": size}}))));
    says(
        &with_memory("1GiB")
            .run("guest.wasm --input true --memory 64MiB")
            .ended("halted", "out_of_memory"),
        "64 MiB",
    );
    with_memory("1GiB").run("guest.wasm --input true").output();
    says(&with_memory("512KiB").run("guest.wasm").ended("halted", "out_of_memory"), "512 KiB");
}

#[test]
fn more_sandboxes_than_the_pool_holds_wait_their_turn() {
    let many = "(core module $spare (memory 0)) ".to_owned()
        + &"(core instance (instantiate $spare))".repeat(100);
    let desk = desk_with(wat("spin", &many));
    let ran = desk.run(&format!(
        "guest.wasm --schema ok.json --input true --fuel 30M --jobs 8 {}",
        "a.eml ".repeat(8)
    ));
    assert_eq!(
        ran.lines().iter().filter(|line| line["error"]["code"] == "out_of_fuel").count(),
        8,
        "{ran:?}"
    );
}

#[test]
fn a_component_that_no_sandbox_can_hold_is_refused() {
    for spare in [
        "(core module $spare (memory 0) (memory 0))",
        "(core module $spare (table 1000000 funcref))",
    ] {
        let many = spare.to_owned() + &"(core instance (instantiate $spare))".repeat(70);
        desk_with(wat("answer", &many))
            .run("guest.wasm --schema ok.json")
            .ended("halted", "out_of_memory");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn with_little_address_space_sandboxes_are_made_on_demand_under_the_same_limits() {
    let desk = desk_with(wat("hoard_over_many", ""));
    let run = |input: &str| {
        let script = format!(
            "ulimit -v 4000000 && exec $LAZARET run guest.wasm --schema ok.json --memory 64MiB --input {input}"
        );
        ran(desk.program("sh").args(["-c", &script]), b"")
    };
    let control = run("false");
    assert_eq!(
        (control.output(), control.stderr.matches("made on demand").count()),
        (json!({"ok": true}), 1)
    );
    run("true").ended("halted", "out_of_memory");
}
