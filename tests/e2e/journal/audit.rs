//! The chain, and what is and is not in it.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{KEY, Office, Shop, paying};
use crate::support::{Desk, MAIL, column, says};

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn it_has_lineage_rights_effects_and_spend_and_no_content() {
    let shop = Shop::open();
    let mut script = paying();
    script["turns"][0][0][1]["turns"] = json!([[["pay", {"amount": 900}]]]);
    let office = Office::of(&shop, "", &script);
    office.edit_config("[agents.clerk]\n", "[agents.clerk]\nclassifications = ['health']\n");
    let line = office.ask("run desk a.eml --input @script.json").line();

    let mut entries = office.entries();
    assert_eq!(entries.extract_if(.., |it| it["event"] == "model_called").count(), 5);
    assert_eq!(
        column(&entries, "/event"),
        ["started", "started", "denied", "ended", "write_began", "called", "ended"]
    );
    let [root, clerk, denied, clerks_end, began, _, end] = entries.try_into().unwrap();
    assert_eq!(root["documents_sha256"], json!([hex(&Sha256::digest(MAIL))]));
    assert_eq!(root["component_sha256"], office.ask("inspect desk --json").line()["sha256"]);
    assert_eq!(root["input_sha256"], hex(&Sha256::digest(script.to_string())));
    assert_eq!((&clerk["parent"], &clerk["scope"]), (&line["run"], &line["children"][0]["scope"]));
    assert_eq!(clerk["dropped"]["classifications"], json!(["health"]));
    says(denied["reason"].as_str().unwrap(), "`pay` needs approval in a tainted run");
    assert_eq!((&clerks_end["tainted"], &end["tainted"]), (&json!(true), &json!(false)));
    assert_eq!(began["arguments_sha256"], hex(&Sha256::digest(shop.payments()[0].to_string())));
    assert_eq!(began["call"], shop.seen("/pay")[0].headers["idempotency-key"]);
    assert_eq!((&end["status"], &end["spend"]), (&line["status"], &line["spend"]));
    assert_eq!(end["output_sha256"], hex(&Sha256::digest(line["output"].to_string())));
    for words in ["order 55107", "a.eml", "ana@example.com", "customer's own words", KEY] {
        assert!(!office.holds(words), "{words}");
    }
    assert_eq!(office.journal().metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn unsealing_and_a_refused_agent_are_audited() {
    let shop = Shop::open();
    let office = Office::of(&shop, "", &paying());
    office.edit_config("content = 'sealed'\n", "content = 'sealed'\nunseal = true\n");
    office.ask("run desk a.eml --input @script.json --allow text:unseal");
    assert!(column(&office.entries(), "/event").contains(&"unsealed".to_owned()));

    let office = Office::new(Desk::new());
    office.ask("run summarize a.eml").ended("blocked", "import_denied");
    let [start, end] = office.entries().try_into().unwrap();
    assert_eq!(
        (&start["dropped"]["capabilities"], &end["code"]),
        (&json!(["model:default"]), &json!("import_denied"))
    );
}

#[test]
fn an_export_can_be_checked_without_lazaret() {
    let office = Office::new(Desk::new());
    office.ask("run triage a.eml a.eml");
    let (export, mut hash) = (office.ask("audit export").stdout, vec![0; 32]);
    for line in export.lines() {
        let entry = line.split_once(r#""entry":"#).unwrap().1.strip_suffix('}').unwrap();
        hash = Sha256::new_with_prefix(&hash).chain_update(entry).finalize().to_vec();
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["sha256"], hex(&hash));
    }
    assert_eq!(office.ask("audit verify --json").line()["head"], format!("4:{}", hex(&hash)));
}

fn with_three_runs() -> (Office, String) {
    let office = Office::new(Desk::new());
    office.ask("run triage a.eml a.eml a.eml --jobs 1");
    let head = office.ask("audit verify --json").line()["head"].as_str().unwrap().to_owned();
    (office, head)
}

#[test]
fn an_entry_that_was_edited_removed_or_moved_is_found() {
    for (change, fault) in [
        (
            "UPDATE entries SET body = replace(body, 'triage', 'triagE') WHERE seq = 3",
            "entry 3 was edited",
        ),
        ("UPDATE entries SET tree = NULL WHERE seq = 2", "entry 2 was edited"),
        ("DELETE FROM entries WHERE seq = 3", "entry 3 is missing"),
        ("DELETE FROM entries WHERE seq = 1", "entry 1 is missing"),
        ("DELETE FROM entries WHERE seq = 6", "the chain ends at 5"),
        (
            "UPDATE entries SET seq = seq - 10 WHERE seq IN (3, 4); UPDATE entries SET seq = -3 - seq WHERE seq < 0",
            "entry 3 was edited or moved",
        ),
        ("UPDATE trees SET status = 'failed' WHERE first = 3", "does not agree with entry 4"),
        ("DELETE FROM trees WHERE first = 3", "does not agree with entry 3"),
    ] {
        let (office, _) = with_three_runs();
        office.sql(change);
        let verified = office.ask("audit verify");
        assert_eq!(verified.code, 1, "{change}");
        says(&verified.stdout, fault);
    }
}

#[test]
fn only_a_kept_head_shows_a_chain_that_was_cut_short_or_written_anew() {
    let (office, head) = with_three_runs();
    let against_it = || office.ask(&format!("audit verify --head {head}"));
    office.ask("run triage a.eml");
    assert_eq!(against_it().code, 0);
    office.sql("DELETE FROM entries WHERE seq > 4; DELETE FROM trees WHERE first > 4");
    office.verifies();
    says(&against_it().stdout, "the chain ends at entry 4, and the head that you kept is entry 6");
    office.ask("run triage a.eml a.eml");
    says(&against_it().stdout, "is not the one whose head you kept");
    office.ask("audit verify --head 6").refused(&["NUMBER:HASH"]);
}

#[test]
fn several_processes_make_one_journal_and_one_chain() {
    let office =
        Office::new((0..20).fold(Desk::new(), |desk, n| desk.with(&format!("in/{n}.eml"), MAIL)));
    let start = |flag| {
        office
            .command(&format!("run read in {flag}"))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for process in ["", "--record", "", "--record", "--no-journal"].map(start) {
        let output = process.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    assert_eq!(office.runs("--all --status answered").len(), 80);
    office.verifies();
}
