//! The audit says what an agent did, as which version, under which rules and on whose word.

use lazaret::Sha;
use serde_json::{Value, json};

use crate::journal::shop::Shop;
use crate::shipping::signed_desk;
use crate::support::{Desk, Ran, column, ran, says};

fn entries(desk: &Desk, flags: &str) -> Vec<Value> {
    let lines = desk.lazaret(&format!("audit export {flags}")).exited(0, &[]).lines();
    lines.into_iter().map(|mut line| line["entry"].take()).collect()
}

fn first(entries: &[Value], event: &str) -> Value {
    entries.iter().find(|it| it["event"] == event).unwrap().clone()
}

fn digest(text: &str) -> String {
    Sha::of(&[text.as_bytes()]).to_string()
}

/// Runs `desk`, which has `clerk` ask for a payment.
fn with_a_waiting_payment(shop: &Shop) -> (Desk, String) {
    let config = shop
        .config("")
        .replace("[agents.clerk]\ninstructions = ''", "[agents.clerk]\ninstructions = 'Pay.'");
    let desk = Desk::new()
        .at_home()
        .with("lazaret.toml", config)
        .with("policy.toml", "hosts = ['127.0.0.1']");
    let paying = json!({"turns": [[["pay", {"amount": 20}]]], "say": {}});
    desk.write("in.json", json!({"turns": [[["clerk", paying]]], "say": {}}).to_string());
    let run =
        lazaret(&desk, "run desk a.eml --input @in.json --record --policy policy.toml").line();
    assert_eq!(run["status"], "suspended");
    (desk, run["run"].as_str().unwrap().to_owned())
}

fn lazaret(desk: &Desk, arguments: &str) -> Ran {
    ran(desk.command(arguments).env("SHOP_KEY", "key").env_remove("SUDO_USER"), b"")
}

#[test]
fn a_run_names_its_instructions_config_policy_model_and_approver() {
    let shop = Shop::open();
    let (desk, run) = with_a_waiting_payment(&shop);
    let before = desk.read("lazaret.toml");
    desk.write("lazaret.toml", format!("{before}# edited"));
    lazaret(&desk, &format!("approve {run}")).output();

    let all = entries(&desk, "");
    let clerk = all.iter().find(|it| it["agent"] == "clerk").unwrap();
    assert_eq!(clerk["instructions_sha256"], digest("Pay."));
    assert_eq!(clerk["config_sha256"], digest(&before));
    assert_eq!(clerk["policies_sha256"], json!([digest("hosts = ['127.0.0.1']")]));
    assert_eq!(first(&all, "resumed")["config_sha256"], digest(&desk.read("lazaret.toml")));
    let call = first(&all, "model_called");
    assert_eq!(
        json!([call["provider_model"], call["input_tokens"], call["output_tokens"]]),
        json!(["puppet", 100, 20])
    );

    let account = ran(desk.program("id").arg("-un"), b"").stdout;
    let approved = all.iter().find(|it| it["answer"] == "approved").unwrap();
    assert_eq!(approved["by"], format!("user:{}", account.trim()));
    desk.lazaret(&format!("show {run}"))
        .exited(0, &["(puppet, 100 tokens in and 20 out)", "approved, by user:"]);
    desk.lazaret("audit verify").exited(0, &[]);
}

#[test]
fn a_component_has_its_version_and_signer() {
    let desk = signed_desk().at_home();
    desk.run("tiny.wasm").output();
    let (started, found) =
        (first(&entries(&desk, ""), "started"), desk.lazaret("inspect tiny.wasm --json").line());
    assert_eq!((&started["version"], &started["signer"]), (&found["version"], &json!("acme")));
    assert_eq!(started["signer_key_id"], found["signature"]["key_id"]);
}

#[test]
fn runs_and_entries_are_found_by_any_part_of_their_tree() {
    let shop = Shop::open();
    let (desk, run) = with_a_waiting_payment(&shop);
    let other = desk.run("triage a.eml").line()["run"].take();
    let runs = |flags: &str| {
        desk.lazaret(&format!("runs --json {flags}")).line()["runs"].as_array().unwrap().clone()
    };
    let roots = |flags: &str| {
        let entries = entries(&desk, flags)
            .into_iter()
            .filter(|it| it["event"] == "started" && it["parent"].is_null());
        column(&Vec::from_iter(entries), "/run")
    };

    let by_digest = format!("--digest sha256:{}", digest("Pay.").to_uppercase());
    for flags in [
        "--agent clerk",
        "--agent desk",
        "--tool pay",
        "--tool tool:pay --agent clerk --since 1h",
        &by_digest,
        &by_digest[..30],
    ] {
        assert_eq!(
            (column(&runs(flags), "/run"), roots(flags)),
            (vec![run.clone()], vec![run.clone()]),
            "{flags}"
        );
    }
    for flags in [
        "--agent scribe",
        "--agent cler",
        "--tool look",
        "--agent triage --tool pay",
        "--until 1h",
        "--since 2999-01-01",
    ] {
        assert_eq!((runs(flags), entries(&desk, flags)), (vec![], vec![]), "{flags}");
    }
    assert_eq!(roots("--agent triage"), [other.as_str().unwrap()]);

    let child = entries(&desk, "").into_iter().find(|it| it["agent"] == "clerk").unwrap();
    assert_eq!(runs("--agent clerk")[0]["children"], json!([child["run"]]));
    says(&desk.lazaret("runs --agent clerk").stdout, "desk > clerk");
    desk.lazaret("runs --digest abc").refused(&["at least its first 12 digits"]);
}
