//! `lazaret eval`.

use serde_json::{Value, json};

use crate::journal::shop::Shop;
use crate::support::{Desk, closed_address, column, says};

const EVAL: &str = "eval extract inbox --schema schema.json";

const LABELS: &str = "source,wants,amount,day\n1.eml,refund,1234.50,2026-03-25\n2.eml,refund,20,\n\
    3.eml,exchange,7.25,2026-03-01\n4.eml,exchange,1,2026-03-02\n";

/// The first mail is answered rightly, the second with a wrong `wants`, the third with no `day`, and the last not at all.
fn desk() -> Desk {
    let config = r#"scope.allow = ['model:default']
        limits.cost_usd = 1
        [models.default]
        api = 'scripted'
        usd_per_million_input = 1
        usd_per_million_output = 1
        replies = [
          { when = 'Case 1', text = '{"wants": "refund", "amount": 1234.5, "day": "2026-03-25"}' },
          { when = 'Case 2', text = '{"wants": "exchange", "amount": 20}' },
          { when = 'Case 3', text = '{"wants": "exchange", "amount": 7.25}' },
          { refuse = true },
        ]"#;
    let properties = json!({"wants": {"enum": ["refund", "exchange"]}, "amount": {"type": "number"}, "day": {"type": "string", "format": "date"}});
    let schema = json!({"type": "object", "properties": properties, "additionalProperties": false});
    let desk =
        Desk::new().at_home().with("lazaret.toml", config).with("schema.json", schema.to_string());
    (1..=4).for_each(|it| {
        desk.write(&format!("inbox/{it}.eml"), format!("Subject: Case {it}\n\nHello.\n"))
    });
    desk.with("labels.csv", LABELS)
}

fn scored(desk: &Desk, flags: &str) -> Value {
    serde_json::from_str(&desk.lazaret(&format!("{EVAL} --json {flags}")).exited(0, &[]).stdout)
        .unwrap()
}

/// Right, wrong and missing, for each field.
fn counts(score: &Value) -> Value {
    let fields = score["fields"].as_object().unwrap().iter();
    fields
        .map(|(pointer, it)| (pointer.clone(), json!([it["right"], it["wrong"], it["missing"]])))
        .collect()
}

#[test]
fn each_field_is_scored_and_errors_are_counted_apart() {
    let desk = desk();
    let score = scored(&desk, "--expected labels.csv");
    assert_eq!(
        counts(&score),
        json!({"/wants": [2, 1, 1], "/amount": [3, 0, 1], "/day": [2, 0, 2]})
    );
    assert_eq!((&score["cases"], &score["fields"]["/day"]["errors"]), (&json!(4), &json!(1)));
    assert_eq!(column(score["errors"].as_array().unwrap(), "/code"), ["model_failed"]);
    assert_eq!(
        score["mistakes"][0],
        json!({"source": "2.eml", "pointer": "/wants", "expected": "refund", "found": "exchange"})
    );
    assert!(score["cost_micros"].as_u64().unwrap() > 0);

    desk.lazaret(&format!("{EVAL} --expected labels.csv --min 0.58"))
        .exited(0, &["/wants", "2.eml", "model_failed", "15.0% to 85.0%"]);
    desk.lazaret(&format!("{EVAL} --expected labels.csv --min 0.59")).exited(1, &["7 of the 12"]);
}

#[test]
fn labels_give_the_same_score_however_they_were_saved() {
    let desk = desk();
    let clean = counts(&scored(&desk, "--expected labels.csv"));
    let european = "Source;WANTS;Amount;Day;\r\n1.eml;Refund;1.234,50;25.03.2026;\r\n;;;;\r\n2.EML;REFUND ;20,00;;\r\n\r\n\
        ./3.eml;exchange;7,25;01.03.2026;\r\ninbox\\4.eml;Exchange;1;02.03.2026;\r\n";
    let tabs = format!("\u{feff}{}", LABELS.replace(',', "\t"));
    let lines = [
        json!({"source": "1.eml", "wants": "refund", "amount": 1234.5, "day": "2026-03-25"}),
        json!({"source": "2.eml", "wants": "refund", "amount": 20, "day": null}),
        json!({"source": "3.eml", "wants": "exchange", "amount": 7.25, "day": "2026-03-01"}),
        json!({"source": "4.eml", "wants": "exchange", "amount": 1, "day": "2026-03-02"}),
    ];
    for (name, bytes) in [
        ("european.csv", format!("\u{feff}{european}").into_bytes()),
        ("hint.csv", format!("sep=;\r\n{european}").into_bytes()),
        ("unicode.txt", tabs.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("labels.jsonl", lines.map(|it| format!("{it}\n\n")).concat().into_bytes()),
    ] {
        desk.write(name, bytes);
        assert_eq!(counts(&scored(&desk, &format!("--expected {name}"))), clean, "{name}");
    }
}

#[test]
fn a_result_file_works_as_labels_and_a_correction_in_it_counts() {
    let desk = desk();
    let all_right = json!({"/wants": [3, 0, 0], "/amount": [3, 0, 0], "/day": [3, 0, 0]});
    for file in ["out.csv", "out.jsonl", "out.xlsx"] {
        desk.run(&format!("extract inbox --schema schema.json --out {file}")).exited(1, &[]);
        let score = scored(&desk, &format!("--expected {file}"));
        assert_eq!(
            (counts(&score), &score["unknown_columns"]),
            (all_right.clone(), &json!([])),
            "{file}"
        );
    }
    desk.edit("out.csv", "7.25", "8");
    assert_eq!(counts(&scored(&desk, "--expected out.csv"))["/amount"], json!([2, 1, 0]));
}

#[test]
fn the_rows_of_a_list_and_of_attachments_work_as_labels() {
    let desk = Desk::new();
    let example = crate::support::repository().join("examples/invoices");
    let flags = format!(
        "invoices {0}/inbox --config {0}/lazaret.toml --each-attachment",
        example.display()
    );
    desk.run(&format!("{flags} --rows /lines --out out.csv")).exited(0, &[]);
    desk.edit("out.csv", "Sandpaper", "Emery cloth");
    let score = desk.lazaret(&format!("eval {flags} --expected out.csv --json")).line();
    assert_eq!((&score["cases"], &counts(&score)["/lines/*/item"]), (&json!(3), &json!([5, 1, 0])));
    assert_eq!(column(score["mistakes"].as_array().unwrap(), "/pointer"), ["/lines/1/item"]);
}

#[test]
fn what_is_left_out_is_named_and_a_label_that_cannot_be_read_is_refused() {
    let desk = desk().with("odd.csv", "source,wants,colour\n1.eml,refund,red\n9.eml,refund,\n");
    desk.lazaret(&format!("{EVAL} --expected odd.csv"))
        .exited(0, &["`colour`", "`9.eml`", "2.eml"]);
    for (labels, cause) in [
        ("source,day\n1.eml,03/04/2026\n", "ambiguous"),
        ("source,amount\n1.eml,lots\n", "row 2"),
        ("file,wants\n1.eml,refund\n", "`source`"),
        ("source,colour\n1.eml,red\n", "`colour`"),
        ("source,wants\n9.eml,refund\n", "no label has a file"),
        ("", "bad.csv"),
    ] {
        desk.write("bad.csv", labels);
        desk.lazaret(&format!("{EVAL} --expected bad.csv")).refused(&[cause]);
    }
    desk.lazaret(&format!("{EVAL} --expected labels.csv --nats nats://{}", closed_address()))
        .refused(&["--nats"]);
}

#[test]
fn two_configs_are_compared_case_by_case_and_the_page_keeps_text_as_text() {
    let desk = desk();
    let old = desk
        .read("lazaret.toml")
        .replace("1234.5", "1")
        .replace(r#""exchange", "amount": 20"#, r#""refund", "amount": 20"#);
    desk.write("old.toml", old);
    std::fs::rename(desk.path("inbox/2.eml"), desk.path("inbox/<b>.eml")).unwrap();
    desk.edit("labels.csv", "2.eml", "<b>.eml");
    let against =
        scored(&desk, "--expected labels.csv --against old.toml --html page.html")["against"]
            .take();
    let sources = |key: &str| column(against[key].as_array().unwrap(), "/source");
    assert_eq!(
        (sources("fixed"), sources("broken")),
        (vec!["1.eml".to_owned()], vec!["<b>.eml".to_owned()])
    );
    let page = desk.read("page.html");
    says(&page, "&#60;b&#62;.eml");
    assert!(page.contains("<svg") && !page.contains("<b>.eml") && !page.contains("<script"));
    desk.lazaret(&format!("{EVAL} --expected labels.csv --against old.toml"))
        .exited(0, &["old.toml", "chance"]);
}

#[test]
fn two_configs_share_the_total_cost() {
    let desk = desk();
    desk.write("old.toml", desk.read("lazaret.toml"));
    let over_budget = |flags: &str| {
        let score = scored(&desk, &format!("--expected labels.csv --jobs 1 {flags}"));
        let codes = column(score["errors"].as_array().unwrap(), "/code");
        codes.iter().filter(|code| *code == "budget_exceeded").count()
    };
    // The least of these that is enough for one config is under twice what it needs.
    let mut limits = (0..20).map(|doublings| f64::from(100 << doublings) / 1e6);
    let enough = limits.find(|usd| over_budget(&format!("--total-cost {usd}")) == 0).unwrap();
    assert!(over_budget(&format!("--total-cost {enough} --against old.toml")) > 0);
}

#[test]
fn no_write_is_made_no_quota_is_taken_and_labels_can_check_the_calls() {
    let shop = Shop::open();
    let (url, allow) = (
        shop.url(),
        "allow = ['tool:look', 'tool:pay', 'tool:post', 'tool:reboot', 'effect:read', 'effect:write', 'effect:host']",
    );
    let config = format!(
        "scope.{allow}\nagents.desk = {{ plan = 'plan.py', {allow} }}\n[tools]\n\
         look = {{ effect = 'read', url = '{url}/look', input_schema = {{}} }}\n\
         post = {{ effect = 'read', url = '{url}/post', input_schema = {{}}, sends_data_out = true }}\n\
         reboot = {{ effect = 'host', url = '{url}/reboot', input_schema = {{}} }}\n\
         [tools.pay]\neffect = 'write'\nurl = '{url}/pay'\ninput_schema.properties.amount.type = 'integer'\n\
         quotas = [{{ calls = 1 }}]\nrules = [{{ require = 'args.amount < 10', otherwise = 'ask' }}]"
    );
    let desk = desk()
        .with("lazaret.toml", config)
        .with("plan.py", "look()\npost()\nreboot()\npay(amount=40)\n{}");
    desk.write(
        "labels.csv",
        "source,calls.pay,calls.pay.amount\n1.eml,1,40\n2.eml,1,50\n3.eml,0,\n",
    );
    let score = desk.lazaret("eval desk inbox --expected labels.csv --json --record").line();
    assert_eq!(
        counts(&score),
        json!({"/calls/pay": [2, 1, 0], "/calls/pay/amount": [1, 2, 0]}),
        "{score}"
    );
    assert_eq!(
        column(&score["withheld_calls"].as_array().unwrap()[..3], "/tool"),
        ["post", "reboot", "pay"]
    );
    assert_eq!(score["withheld_calls"][2]["needs_approval"], true);
    assert_eq!(Vec::from_iter(shop.seen("/").into_iter().map(|it| it.path)), ["/look"; 3]);
    assert_eq!(desk.lazaret("approvals --json").stdout, "");

    // The quota's one call is still there.
    desk.write("plan.py", "pay(amount=1)\n{}");
    desk.run("desk inbox/1.eml").output();
}

#[test]
fn only_numbers_show_a_files_decimal_mark_and_a_question_mark_checks_nothing() {
    let lines = json!({"items": {"properties": {"a": {}, "b": {}}}});
    let schema = json!({"properties": {"ref": {"type": "string"}, "total": {"type": "number"}, "lines": lines, "rate": {}}});
    let answer = json!({"ref": "4.2", "total": 1250, "rate": 2500, "lines": [{"a": 1}, {"a": 2}]});
    let desk = desk().with("schema.json", schema.to_string());
    desk.edit("lazaret.toml", "replies = [", &format!("replies = [{{ text = '{answer}' }},"));
    desk.write("labels.csv", "source;ref;total;rate;lines.a\n1.eml;4.2;1.250;2.500;?\n2.eml;4.2;1250,00;2500;1\n2.eml;;;;2\n");
    let all_right = json!({"/ref": [2, 0, 0], "/total": [2, 0, 0], "/rate": [2, 0, 0], "/lines/*/a": [2, 0, 0]});
    assert_eq!(counts(&scored(&desk, "--expected labels.csv")), all_right);
}

#[test]
fn the_page_replaces_no_other_file_and_a_label_outside_its_enum_is_named() {
    let desk = desk();
    for (flags, cause) in [
        ("labels.csv", "is not a page"),
        ("x --out ./x", "the --out file"),
        ("no/x.html", "no file can be made"),
    ] {
        desk.lazaret(&format!("{EVAL} --expected labels.csv --html {flags}")).refused(&[cause]);
    }
    desk.edit("labels.csv", "1.eml,refund", "1.eml,refnud");
    for _ in 0..2 {
        desk.lazaret(&format!("{EVAL} --expected labels.csv --html page.html"))
            .exited(0, &["no answer can match the label `refnud`"]);
    }
}
