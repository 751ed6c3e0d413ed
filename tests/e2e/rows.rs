//! Workbooks, a row for each item of a list, and a result for each attachment.

use calamine::{Data, Reader, Xlsx};
use serde_json::json;

use crate::journal::shop::Shop;
use crate::support::{Desk, column, repository, says};

const EACH: &str = "invoices inbox --each-attachment";

/// A copy of the example, which has one mail with three invoices.
fn invoices() -> Desk {
    let (desk, example) = (Desk::new().at_home(), repository().join("examples/invoices"));
    for name in ["lazaret.toml", "instructions.md", "invoice.schema.json", "inbox/march.eml"] {
        desk.write(name, std::fs::read(example.join(name)).unwrap());
    }
    desk
}

/// Its `extract` gives `output` for every input.
fn answering(schema: serde_json::Value, output: serde_json::Value) -> Desk {
    let config = format!(
        "scope.allow = ['model:default']\nmodels.default = {{ api = 'scripted', replies = [{{ text = '''{output}''' }}] }}"
    );
    Desk::new().with("lazaret.toml", config).with("schema.json", schema.to_string())
}

/// The cells of a workbook's column, below its heading.
fn cells(desk: &Desk, file: &str, heading: &str) -> Vec<Data> {
    let mut workbook: Xlsx<_> = calamine::open_workbook(desk.path(file)).unwrap();
    assert!(workbook.worksheet_formula("Sheet1").unwrap().is_empty());
    let sheet = workbook.worksheet_range("Sheet1").unwrap();
    let headings = sheet.headers().unwrap();
    let index = headings.iter().position(|it| it == heading);
    let index = index.unwrap_or_else(|| panic!("no `{heading}` in {headings:?}"));
    sheet.rows().skip(1).map(|row| row[index].clone()).collect()
}

fn texts(desk: &Desk, file: &str, heading: &str) -> Vec<String> {
    cells(desk, file, heading).iter().map(Data::to_string).collect()
}

#[test]
fn three_invoices_in_one_mail_become_typed_rows() {
    let desk = invoices();
    desk.run(&format!("{EACH} --rows /lines --out out.xlsx")).exited(0, &[]);
    let numbers = ["HT-2041", "HT-2041", "HT-2057", "HT-2063", "HT-2063", "HT-2063"];
    assert_eq!(texts(&desk, "out.xlsx", "number"), numbers);
    assert_eq!(
        texts(&desk, "out.xlsx", "source"),
        numbers.map(|it| format!("inbox/march.eml#{it}.txt"))
    );
    assert_eq!(
        cells(&desk, "out.xlsx", "lines.amount"),
        [540.0, 21.5, 96.0, 312.0, 35.0, 25.0].map(Data::Float)
    );
    assert_eq!(texts(&desk, "out.xlsx", "seller.name"), ["Harbour Timber"; 6]);
    assert!(
        matches!(cells(&desk, "out.xlsx", "date")[0], Data::DateTime(it) if it.as_f64() == 46_085.0)
    );
    assert_eq!(cells(&desk, "out.xlsx", "due")[0], Data::Empty);
}

#[test]
fn the_examples_quotations_and_checks_refuse_a_wrong_invoice_and_no_other() {
    let desk = invoices();
    desk.edit("lazaret.toml", "\"total\": 115.2", "\"total\": 96.0");
    desk.edit("lazaret.toml", "Walnut veneer", "Teak veneer");
    desk.edit("lazaret.toml", "\nwhen = \"HT-2063\"", "");
    let lines = desk.run(EACH).exited(1, &[]).lines();
    assert_eq!(column(&lines, "/error/code"), ["-", "invalid_output", "invalid_output"]);
}

#[test]
fn text_stays_text_in_a_workbook() {
    let hostile = [
        "=1+1",
        "00123",
        "@SUM(A1)",
        "<r><t>x</t></r>",
        "_x0041_",
        "https://example.com",
        " a\n\tb ",
        "TRUE",
    ];
    let schema = json!({"properties": {"items": {"type": "array"}, "id": {}, "is": {}}});
    let desk =
        answering(schema, json!({"items": hostile, "id": 12_345_678_901_234_567_u64, "is": true}));
    desk.run("extract a.eml --schema schema.json --rows items --out out.XLSX").exited(0, &[]);
    assert_eq!(cells(&desk, "out.XLSX", "items"), hostile.map(|it| Data::String(it.to_owned())));
    assert_eq!(cells(&desk, "out.XLSX", "id")[0], Data::String("12345678901234567".to_owned()));
    assert_eq!(cells(&desk, "out.XLSX", "is")[0], Data::Bool(true));
}

#[test]
fn a_csv_file_keeps_its_columns_and_gains_the_nested_ones_and_an_empty_list_keeps_its_row() {
    let schema =
        json!({"properties": {"to": {"properties": {"city": {}}}, "tags": {"type": "array"}}});
    let desk = answering(schema, json!({"to": {"city": "=Cork"}, "tags": []}));
    desk.run("extract a.eml --schema schema.json --out plain.csv").exited(0, &[]);
    let plain = desk.read("plain.csv");
    says(&plain, "source,status,tags,to,output,error_code,");
    says(&plain, "cost_usd,to.city\r\n");
    assert!(plain.ends_with(",'=Cork\r\n"), "{plain}");

    desk.run("extract a.eml --schema schema.json --rows /tags --out rows.csv").exited(0, &[]);
    assert_eq!(desk.read("rows.csv").lines().count(), 2);
    desk.run("extract a.eml --schema schema.json --rows /to --out x.csv")
        .refused(&["no list at `/to`", "/tags"]);
    desk.run("extract a.eml --schema schema.json --rows /tags").refused(&["--rows"]);
    assert!(!desk.path("x.csv").exists());
}

#[test]
fn each_kind_of_file_is_resumed_with_only_the_new_mail() {
    for (file, flags, rows) in [
        ("out.xlsx", "--rows /lines", 6),
        ("out.csv", "--rows /lines", 6),
        ("out.csv", "", 3),
        ("out.jsonl", "", 3),
    ] {
        let desk = invoices();
        let count = || match file {
            "out.xlsx" => cells(&desk, file, "source").len(),
            _ => desk.read(file).matches("inbox/").count(),
        };
        let command = format!("{EACH} {flags} --out {file} --resume");
        desk.run(&command).exited(0, &[]);
        desk.write(
            "inbox/more.eml",
            desk.read("inbox/march.eml").replace("March\nMIME", "May\nMIME"),
        );
        for _ in 0..2 {
            desk.run(&command).exited(0, &[]);
            assert_eq!(count(), 2 * rows, "{file} {flags}");
        }
        assert_eq!(
            desk.lazaret("runs --json").line()["runs"].as_array().unwrap().len(),
            2,
            "{file} {flags}"
        );
        desk.run(&command.replace("--each-attachment", "")).refused(&[]);
    }
}

#[test]
fn rows_that_a_kill_cut_off_come_back_whole() {
    let desk = invoices();
    let command = format!("{EACH} --rows /lines --out out.csv --resume");
    desk.run(&command).exited(0, &[]);
    let whole = desk.read("out.csv");
    desk.write("out.csv", &whole[..whole.find("Sandpaper").unwrap()]);
    desk.run(&command).exited(0, &[]);
    let resumed = desk.read("out.csv");
    assert_eq!(
        ["Oak plank", "Walnut", "Sandpaper", "Delivery"].map(|it| resumed.matches(it).count()),
        [1; 4],
        "{resumed}"
    );
}

#[test]
fn a_workbook_that_a_person_changed_is_kept_and_old_json_lines_go_on_as_those() {
    let desk = Desk::new().with("b.eml", "Subject: Second\n\nHello.\n");
    desk.run("read a.eml --out out.xlsx").exited(0, &[]);
    let changed = [std::fs::read(desk.path("out.xlsx")).unwrap(), vec![0]].concat();
    desk.write("out.xlsx", &changed);
    desk.run("read a.eml b.eml --out out.xlsx --resume").exited(0, &["out.edited-1.xlsx"]);
    assert_eq!(std::fs::read(desk.path("out.edited-1.xlsx")).unwrap(), changed);
    assert_eq!(texts(&desk, "out.xlsx", "source"), ["a.eml", "b.eml"]);

    desk.run("read a.eml --out old.jsonl").exited(0, &[]);
    for ending in ["", ".resume"] {
        std::fs::rename(
            desk.path(&format!("old.jsonl{ending}")),
            desk.path(&format!("old.xlsx{ending}")),
        )
        .unwrap();
    }
    desk.run("read a.eml b.eml --out old.xlsx --resume").exited(0, &[]);
    assert_eq!(
        desk.read("old.xlsx").lines().filter(|line| line.starts_with("{\"source\"")).count(),
        2
    );
}

#[test]
fn attachments_share_their_mails_totals_and_its_budget() {
    let (desk, shop) = (invoices(), Shop::open());
    let allow = "allow = ['tool:pay', 'effect:write']";
    let config = format!(
        "scope.{allow}\nagents.invoices = {{ plan = 'plan.py', {allow} }}\n\
         [tools.pay]\neffect = 'write'\nurl = '{}/pay'\ninput_schema.properties.amount.type = 'integer'\nbounds.amount.total = 100",
        shop.url()
    );
    desk.write("lazaret.toml", &config);
    desk.write("plan.py", "pay(amount=40)\n{}");
    let lines = desk.run(EACH).lines();
    assert_eq!(column(&lines, "/error/code"), ["-", "-", "permission_denied"]);
    assert_eq!(shop.payments().len(), 2);

    desk.write("lazaret.toml", format!("limits.tool_calls = 1\n{}", config.replace("100", "500")));
    assert_eq!(
        column(&desk.run(EACH).lines(), "/error/code"),
        ["-", "budget_exceeded", "budget_exceeded"]
    );
}

#[test]
fn a_mail_with_no_attachment_has_its_usual_result() {
    let line = Desk::new().run("triage a.eml --each-attachment").line();
    assert_eq!((&line["source"], &line["output"]["topic"]), (&json!("a.eml"), &json!("refund")));
}

#[test]
fn instructions_reach_the_model_from_a_flag_or_a_file() {
    use crate::mock::{Act, Provider};
    let provider = Provider::start("openai-chat", &[Act::Say("{}")]);
    let config = format!(
        "scope.allow = ['model:default']\n\
         agents.own = {{ instructions_file = 'notes.md', output_schema = {{}}, allow = ['model:default'] }}\n\
         [models.default]\napi = 'openai-chat'\nbase_url = '{}'\nmodel = 'm'\nusd_per_million_input = 0\nusd_per_million_output = 0",
        provider.url
    );
    let desk = Desk::new()
        .with("lazaret.toml", config)
        .with("schema.json", "{}")
        .with("notes.md", "\u{feff}Prices are net.\r\n");
    for command in [
        "extract a.eml --schema schema.json --instructions Prices_are_net.",
        "extract a.eml --schema schema.json --instructions @notes.md",
        "own a.eml",
    ] {
        desk.run(command).output();
        let system =
            provider.seen().pop().unwrap().body["messages"][0].to_string().replace('_', " ");
        says(&system, "Prices are net.");
        assert_eq!(
            system.contains("Leave out whatever the document does not say"),
            command.starts_with("extract")
        );
        assert!(!system.contains('\u{feff}'));
    }
    desk.lazaret("lock").exited(0, &[]);
    desk.write("notes.md", "Prices are gross.");
    desk.run("own a.eml").refused(&["lock"]);
    desk.run("triage a.eml --instructions x").refused(&["is for `extract`"]);
}
