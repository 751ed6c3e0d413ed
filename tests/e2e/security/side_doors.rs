//! Text that could reach a parent's model by some other way than an output's fields.

use lazaret::Agent;
use sha2::{Digest, Sha256};

use super::*;
use crate::guests::{manifest, wat};
use crate::support::{Desk, says};

/// A stranger's agent with the words all over its manifest. On the input `true` it fails with a
/// code of its own.
fn stranger() -> Vec<u8> {
    let manifest = manifest(json!({
        "name": "REFUND", "description": WORDS, "failure_codes": ["GUEST_TEXT"],
        "input_schema": {"description": WORDS, "required": [WORDS], "type": ["object", "boolean"]},
        "output_schema": {"properties": {"ok": {"const": true}}, "title": WORDS},
    }));
    wat("declared_failure", &manifest)
}

fn digest() -> String {
    Sha256::digest(stranger()).iter().map(|byte| format!("{byte:02x}")).collect()
}

async fn prompts_with(more: &str) -> String {
    let desk = Desk::new().with("guest.wasm", stranger());
    let table =
        format!("[agents.guest]\nwasm = {:?}\noptional = true\n{more}", desk.path("guest.wasm"));
    let (config, prompts) = office("agent:guest", "", &table);
    let report =
        boss(config, &[json!({}), json!(true), json!(false)].map(|input| json!(["guest", input])))
            .await;
    assert_eq!(refusals(output(&report)), ["invalid_input", "child_failed", "-"]);
    prompts.text()
}

#[tokio::test]
async fn a_manifests_words_reach_no_model_until_they_are_pinned() {
    let (unpinned, pinned) =
        (prompts_with("").await, prompts_with(&format!("sha256 = '{}'", digest())).await);
    for words in [WORDS, "GUEST_TEXT", r#"{"ok":true}"#] {
        assert_eq!((unpinned.contains(words), pinned.contains(words)), (false, true), "{words}");
    }
    let supplied = prompts_with("description = 'OURS'\noutput_schema.properties.ok = {}").await;
    assert!(
        supplied.contains("OURS")
            && supplied.contains(r#"{"ok":true}"#)
            && !supplied.contains(WORDS)
    );
}

#[test]
fn a_pin_holds_for_one_file() {
    let agent = || Agent::from_bytes("", stranger()).unwrap();
    assert!(agent().pinned(&format!("sha256:{}", digest().to_uppercase())).is_ok());
    says(&agent().pinned("00").unwrap_err().to_string(), &digest());
}

#[tokio::test]
async fn names_subjects_caveats_and_a_validators_words_stay_out() {
    let (config, prompts) = office(
        "tool:pay agent:picky",
        "",
        &agent("picky", &format!("optional = true\n{}", allow("")))
            .replace("output_schema = {}", "output_schema.additionalProperties = false"),
    );
    let schema = r#"{"properties": {"note": {"additionalProperties": false}}}"#.parse().unwrap();
    let pay = Tool::function(Effect::Write, schema, |_| async { Ok(Value::Null) })
        .sealed_argument("note");
    let mail = format!(
        "Subject: {WORDS}\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nHello\n--b\n\
         Content-Type: application/pdf; name=\"{WORDS}\"\n\n%PDF-1.4\n--b--\n"
    );
    let odd_key = json!({"say": {WORDS: 1}});
    let script = json!({"turns": [[["picky", odd_key]], [["clerk", odd_key]], [["pay", {"note": "@/1"}]]], "say": 1});
    let report =
        run_on(config.tool("pay", pay), "boss", script, Input::document(WORDS, mail)).await;
    let codes = Vec::from_iter(report.caveats.iter().map(|caveat| &*caveat.code));
    assert_eq!(codes, ["unread_attachments", "child_unanswered", "write_not_made"]);
    says(&prompts.text(), "`picky` gave no answer (invalid_output)");
    says(&prompts.text(), "it has a key that the schema does not allow");
    assert!(!prompts.text().contains(WORDS));
}
