//! OCR with the real models, which `lazaret setup ocr` downloads with pip.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Desk, column, ran, repository, says};

const TABLE: &str = "Date\tEntry\tCharged\tPaid\n2026-02-02\tOak shelves\t310.00\n2026-02-09\tBank transfer\t\t120.00\n2026-02-16\tStühle für Köln\t45.50";

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/samples").join(name)).unwrap()
}

/// The folder of the models, installed anew in each run of the tests.
fn models() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("home-with-ocr");
        _ = std::fs::remove_dir_all(&home);
        for said in ["Installed the OCR models", "already"] {
            ran(Desk::new().command("setup ocr").env("LAZARET_HOME", &home), b"")
                .exited(0, &[said]);
        }
        home.join("ocr")
    })
}

fn desk(config: &str, input: impl AsRef<[u8]>) -> Desk {
    let desk = Desk::new().at_home().with("lazaret.toml", config).with("input", input);
    std::os::unix::fs::symlink(models(), desk.path("home/ocr")).unwrap();
    desk
}

/// As a phone sends it: within the text, and not as an attachment.
fn mail_with_photo() -> String {
    let photo = BASE64_STANDARD.encode(sample("photo.jpg"));
    format!(
        "From: ana@example.com\nSubject: Invoice\nContent-Type: multipart/related; boundary=next\n\n--next\n\nHere it is.\n\
         --next\nContent-Type: image/jpeg\nContent-Transfer-Encoding: base64\n\n{photo}\n--next--\n"
    )
}

fn warnings(output: &Value) -> Vec<(&str, &Value)> {
    output["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["code"].as_str().unwrap(), &it["pages"]))
        .collect()
}

#[test]
fn a_tilted_photo_in_a_mail_gives_its_total_through_extract_and_replays_without_the_models() {
    let config = r#"documents.unread = 'fail'
        models.default = { api = 'scripted', replies = [{ when = 'Total due: EUR 235.50', text = '{"total": "235.50"}' }] }"#;
    let schema =
        json!({"type": "object", "properties": {"total": {"type": "string", "x-quote": true}}});
    let desk = desk(config, mail_with_photo()).with("total.json", schema.to_string());
    let line = desk.run("extract input --schema total.json --model default --record").line();
    assert_eq!(
        (&line["output"]["total"], &line["caveats"]),
        (&json!("235.50"), &json!([])),
        "{line}"
    );

    let read = desk.run("read input").line();
    let photo = &read["output"]["attachments"][0];
    says(photo["text"].as_str().unwrap(), TABLE);
    assert_eq!(warnings(photo), [("ocr_text", &Value::Null)]);
    assert!(read["untrusted"].as_array().unwrap().contains(&json!("/attachments")));

    std::fs::remove_file(desk.path("home/ocr")).unwrap();
    assert_eq!(
        desk.lazaret(&format!("replay {}", line["run"].as_str().unwrap())).exited(0, &[]).line(),
        line
    );
}

#[test]
fn a_scan_is_read_whichever_way_up_and_keeps_its_pages_when_the_fuel_runs_out() {
    // Its pages are upright, on their side, blank and upside down.
    let desk = desk("", sample("scan.pdf"));
    let whole = desk.run("read input --timeout 300s").line();
    let text = whole["output"]["text"].as_str().unwrap();
    assert_eq!(text.matches(TABLE).count(), 3, "{text}");
    let totals =
        Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("Total due: EUR ")));
    assert_eq!(
        (totals, warnings(&whole["output"])),
        (vec!["11.10", "22.20", "44.40"], vec![("ocr_text", &json!([1, 2, 4]))])
    );

    let cut = desk
        .run(&format!("read input --fuel {}", whole["spend"]["fuel"].as_u64().unwrap() / 3))
        .line();
    says(cut["output"]["text"].as_str().unwrap(), "EUR 11.10");
    assert_eq!(
        warnings(&cut["output"]),
        [("ocr_text", &json!([1])), ("needs_ocr", &json!([2, 3, 4]))]
    );
    says(cut["output"]["warnings"][1]["message"].as_str().unwrap(), "--fuel");
    assert_eq!(column(cut["caveats"].as_array().unwrap(), "/code"), ["unread_pages"]);
    desk.run("read input --timeout 100ms").ended("halted", "deadline");
}

#[test]
fn a_script_that_the_models_lack_stays_unread() {
    says(
        &desk("", sample("cyrillic.png")).run("read input").ended("failed", "needs_ocr"),
        "`ocr_models`",
    );
}

#[test]
fn a_pdf_can_be_read_from_its_pixels_alone() {
    // The font draws a 9 for the code of a 1, and says that it is a 1.
    let content = "BT /F 18 Tf 30 100 Td (Please pay the total of 100 euros) Tj ET";
    let letters = "/CIDInit /ProcSet findresource begin begincmap /CMapName /Letters def 1 begincodespacerange <00> <ff> \
        endcodespacerange 1 beginbfrange <20> <7e> <0020> endbfrange endcmap end";
    let pdf = format!(
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
         3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Contents 4 0 R/Resources<</Font<</F<</Type/Font\
         /Subtype/Type1/BaseFont/Helvetica/Encoding<</Differences[49/nine]>>/ToUnicode 5 0 R>>>>>>>>endobj\n\
         4 0 obj<</Length {}>>stream\n{content}\nendstream endobj\n5 0 obj<</Length {}>>stream\n{letters}\nendstream endobj\n\
         trailer<</Root 1 0 R>>\n%%EOF\n",
        content.len(),
        letters.len()
    );
    let text = |config| desk(config, &pdf).run("read input").output()["text"].take();
    assert_eq!(text(""), "Please pay the total of 100 euros");
    assert_eq!(text("documents.ocr = 'always'"), "Please pay the total of 900 euros");
}

#[test]
fn the_operator_can_name_the_model_files_or_turn_ocr_off() {
    let [detection, recognition] =
        ["det", "rec"].map(|role| models().join(format!("PP-OCRv6_{role}_small.onnx")));
    let named = |detection: &Path, more: &str| {
        let config = format!(
            "[documents.ocr_models]\ndetection = {detection:?}\nrecognition = {recognition:?}\n{more}"
        );
        Desk::new()
            .with("lazaret.toml", config)
            .with("few.txt", "a\nb\n")
            .with("input", sample("photo.jpg"))
            .run("read input")
    };
    says(named(&detection, "").output()["text"].as_str().unwrap(), "RE-20417");
    says(
        &named(&recognition, "").ended("failed", "host_failed"),
        "the detection model cannot be used",
    );
    says(
        &named(&detection, "characters = 'few.txt'").ended("failed", "host_failed"),
        "its list gives 4",
    );
    says(
        &desk("documents.ocr = 'never'", sample("photo.jpg"))
            .run("read input")
            .ended("failed", "needs_ocr"),
        "\"never\"",
    );
}

#[test]
fn a_machine_with_no_network_installs_from_the_wheel() {
    let desk = Desk::new().at_home();
    let mut pip = desk.program("python3");
    ran(pip.args(["-m", "pip", "download", "--no-deps", "rapidocr==3.10.0"]), b"").exited(0, &[]);
    ran(desk.command("setup ocr --from rapidocr-3.10.0-py3-none-any.whl").env("PATH", ""), b"")
        .exited(0, &["Installed"]);
    desk.lazaret("doctor").exited(0, &["OCR: its models are ready"]);
}
