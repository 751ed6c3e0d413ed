//! `lazaret init` and `lazaret doctor`.

use serde_json::json;

use crate::mock::{Act, Provider, status};
use crate::support::{Desk, ran};

/// The starter config with every setting taken up, and this provider as its model.
fn filled_in(provider: &Provider) -> Desk {
    let desk = Desk::new();
    desk.lazaret("init").exited(0, &["lazaret doctor"]);
    let (config, url) = (desk.read("lazaret.toml"), "http://127.0.0.1:8080/v1");
    let (heading, settings) = config.split_once("\n\n").unwrap();
    desk.with(
        "lazaret.toml",
        format!("{heading}\n{}", settings.replace("\n# ", "\n").replace(url, &provider.url)),
    )
}

#[test]
fn the_starter_config_works_as_it_is_and_is_never_written_over() {
    let desk = Desk::new();
    desk.lazaret("doctor")
        .exited(0, &["`lazaret init` writes one", "ok   cache", "ok   address space"]);
    desk.lazaret("init").exited(0, &[]);
    desk.lazaret("doctor").exited(0, &["ok   config: lazaret.toml"]);
    assert_eq!(desk.run("triage a.eml").output()["topic"], "refund");
    desk.write("lazaret.toml", "[limit]");
    desk.lazaret("init").refused(&["it exists"]);
    desk.lazaret("doctor").exited(1, &["FIX  config", "did you mean `limits`", "ok   cache"]);
}

#[test]
fn the_doctor_checks_a_models_key_and_server_without_paying_it() {
    let listed = Act::Raw(200, String::new(), json!({"data": [{"id": "your-model"}]}).to_string());
    let provider = Provider::start(
        "openai-chat",
        &[status(401, "", json!({})), listed, Act::Say(r#"{"wants": "refund"}"#)],
    );
    let desk = filled_in(&provider);
    ran(desk.command("doctor").env_remove("MODEL_API_KEY"), b"")
        .exited(1, &["FIX  model `default`", "MODEL_API_KEY"]);
    let with_key = |arguments| ran(desk.command(arguments).env("MODEL_API_KEY", "key"), b"");
    with_key("doctor").exited(1, &["refuses the key"]);
    with_key("doctor").exited(0, &["its server lists it", "ok   agent `clerk`"]);
    assert!(provider.seen().iter().all(|it| (&*it.method, &*it.path) == ("GET", "/v1/models")));
    assert_eq!(with_key("run clerk a.eml").output(), json!({"wants": "refund"}));
}

#[test]
fn with_no_home_and_little_address_space_it_runs_and_says_why_once_and_the_doctor_says_what_to_change()
 {
    let desk = crate::guests::desk_with(crate::guests::wat("answer", ""));
    let cramped = |arguments: &str| {
        let script =
            format!("ulimit -v 4000000 && LAZARET_HOME=a.eml/home exec $LAZARET {arguments}");
        ran(desk.program("sh").args(["-c", &script]), b"")
    };
    let said = cramped("run guest.wasm a.eml ok.json --schema ok.json").exited(0, &[]).stderr;
    assert_eq!(
        ["cannot be cached", "too little address space"].map(|cause| said.matches(cause).count()),
        [1, 1]
    );
    cramped("doctor").exited(
        1,
        &["FIX  cache", "LAZARET_HOME", "FIX  journal", "FIX  address space", "ulimit -v"],
    );
}

#[test]
fn the_doctor_finds_fault_with_a_server_that_fails_or_redirects() {
    for status in [301, 500, 503] {
        let provider =
            Provider::start("openai-chat", &[Act::Raw(status, String::new(), "{}".into())]);
        provider.desk().lazaret("doctor").exited(1, &["FIX  model `default`", &status.to_string()]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn many_threads_leave_room_for_sandboxes_and_a_lack_of_it_is_not_the_agents_fault() {
    let cramped = |desk: &Desk, arguments: &str| {
        let script = format!(
            "ulimit -v 800000 && exec $LAZARET run guest.wasm --schema ok.json {arguments}"
        );
        ran(desk.program("sh").args(["-c", &script]).env("TOKIO_WORKER_THREADS", "16"), b"")
    };
    let desk = crate::guests::desk_with(crate::guests::wat("answer", ""));
    assert_eq!(
        cramped(&desk, &format!("--jobs 16 {}", "a.eml ".repeat(200))).exited(0, &[]).lines().len(),
        200
    );

    let gibibyte = "(core module $large (memory 16384)) (core instance (instantiate $large))";
    let desk = crate::guests::desk_with(crate::guests::wat("answer", gibibyte));
    let message = cramped(&desk, "--memory 2GiB").ended("failed", "host_failed");
    crate::support::says(&message, "lift `ulimit -v`");
}
