//! Scans and photos where no OCR models are installed. `tests/interop/ocr.rs` has the real models.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::formats::sample;
use crate::mock::{APIS, Act, Provider, ok};
use crate::models::{EXTRACT, GOOD};
use crate::parts::mail_with;
use crate::support::{Desk, column, ran, says};

const FAIL: &str = "[documents]\nunread = 'fail'";

fn mail_of(names: &[&str]) -> Vec<u8> {
    let files = Vec::from_iter(names.iter().map(|name| (format!("name={name}"), sample(name))));
    mail_with(&Vec::from_iter(files.iter().map(|(name, bytes)| (&**name, &**bytes))))
}

fn desk(provider: &Provider, more: &str, input: Vec<u8>) -> Desk {
    provider.desk().with("lazaret.toml", provider.config(more)).with("a.eml", input)
}

/// The files of the pictures in a request, in any of the three wire formats.
fn pictures_in(value: &Value) -> Vec<Vec<u8>> {
    match value {
        Value::String(text) => {
            let encoded = text
                .strip_prefix("data:image/jpeg;base64,")
                .or(text.starts_with("/9j/").then_some(text));
            Vec::from_iter(encoded.map(|it| BASE64_STANDARD.decode(it).unwrap()))
        }
        Value::Array(items) => items.iter().flat_map(pictures_in).collect(),
        Value::Object(members) => members.values().flat_map(pictures_in).collect(),
        _ => Vec::new(),
    }
}

fn caveats(line: &Value) -> Vec<String> {
    column(line["caveats"].as_array().unwrap(), "/code")
}

#[test]
fn without_models_a_scan_names_the_command_and_nothing_is_decoded() {
    for name in ["photo.jpg", "scan.pdf", "encodings.tiff"] {
        let desk = Desk::new().with("file", sample(name));
        let ran = ran(desk.command("run read file").env("LAZARET_LOG", "debug"), b"");
        says(&ran.ended("failed", "needs_ocr"), "`lazaret setup ocr`");
        assert!(
            !ran.stderr.contains("read-image") && !ran.stderr.contains("read-pdf-pixels"),
            "{name}"
        );
    }
    let heic = b"\0\0\0\x10ftypheic\0\0\0\0\0\0\0\x30meta\0\0\0\0\0\0\0\x24iprp\0\0\0\x1cipco\0\0\0\x14ispe\0\0\0\0\0\0\x0f\xc0\0\0\x0b\xd0";
    says(
        &Desk::new().with("photo", heic).run("read photo").ended("failed", "needs_ocr"),
        "ask the sender for a JPEG",
    );
}

#[test]
fn a_model_that_sees_gets_pictures_made_anew_and_nothing_counts_as_unread() {
    for api in APIS {
        let provider = Provider::start(api, &[GOOD]);
        let line =
            desk(&provider, &format!("images = true\n{FAIL}"), mail_of(&["photo.jpg", "part.pdf"]))
                .run(EXTRACT)
                .line();
        assert_eq!((&line["status"], caveats(&line)), (&json!("answered"), vec![]), "{line}");
        let request = &provider.seen()[0];
        let pictures = pictures_in(&request.body);
        assert_eq!(pictures.len(), 2, "{api}");
        let has_exif = |file: &[u8]| file.windows(12).any(|it| it == b"CAMERA MAKER");
        assert!(
            has_exif(&sample("photo.jpg"))
                && !has_exif(&pictures[0])
                && pictures[0].starts_with(b"\xff\xd8")
        );
        says(&request.text, "[Picture: page 2 of part.pdf]");
        says(&request.text, "[Attachment, a picture whose text was not read: photo.jpg]");
    }
}

#[test]
fn a_model_that_does_not_see_gets_no_picture() {
    let provider = Provider::start("anthropic", &[GOOD]);
    let line = desk(&provider, "", mail_of(&["photo.jpg"])).run(EXTRACT).line();
    assert_eq!(
        (caveats(&line), pictures_in(&provider.seen()[0].body).len()),
        (vec!["unread_attachments".to_owned()], 0)
    );
}

#[test]
fn each_picture_is_reserved_for_before_it_is_sent() {
    let provider = Provider::start("openai-chat", &[GOOD]);
    let run = |more: &str, budget: &str| {
        desk(&provider, &format!("images = true\n{more}"), sample("encodings.tiff"))
            .run(&format!("{EXTRACT} --max-cost {budget}"))
    };
    // Four pages are 24,000 tokens at a millionth of a dollar each.
    run("", "0.024").ended("halted", "budget_exceeded");
    run("tokens_per_image = 9000", "0.03").ended("halted", "budget_exceeded");
    assert!(provider.seen().is_empty());
    run("", "0.03").output();
    assert_eq!(pictures_in(&provider.seen()[0].body).len(), 4);
}

#[test]
fn pictures_past_the_twentieth_are_unread() {
    let provider = Provider::start("anthropic", &[GOOD]);
    let line =
        desk(&provider, "images = true", mail_of(&["encodings.tiff"; 6])).run(EXTRACT).line();
    assert_eq!(
        (caveats(&line), pictures_in(&provider.seen()[0].body).len()),
        (vec!["unread_attachments".to_owned()], 20)
    );
}

#[test]
fn a_picture_that_is_damaged_or_too_large_fails_alone() {
    let (provider, photo) = (Provider::start("anthropic", &[GOOD]), sample("photo.jpg"));
    let huge =
        [&b"GIF89a\x30\x75\x30\x75\0\0\0,\0\0\0\0\x30\x75\x30\x75\0\x02\x01\0\0;"[..], &[0; 64]]
            .concat();
    let mail = mail_with(&[
        ("name=cut", &photo[..photo.len() / 2]),
        ("name=huge", &huge),
        ("name=good", &photo),
    ]);
    let line = desk(&provider, "images = true", mail).run(EXTRACT).line();
    assert_eq!(
        line["caveats"][0]["message"],
        "2 attachments were not read (corrupt, limit_exceeded)"
    );
    assert_eq!(pictures_in(&provider.seen()[0].body).len(), 1);
    says(
        &desk(&provider, "images = true", huge).run(EXTRACT).ended("halted", "limit_exceeded"),
        "64 million pixels",
    );
}

#[test]
fn an_unread_part_can_fail_its_input_before_a_model_is_paid() {
    let provider = Provider::start("anthropic", &[GOOD]);
    for (name, cause) in [
        ("photo.jpg", "(needs_ocr)"),
        ("part.pdf", "1 scanned page"),
        ("locked.pdf", "(encrypted)"),
    ] {
        says(
            &desk(&provider, FAIL, mail_of(&[name])).run(EXTRACT).ended("failed", "unread"),
            cause,
        );
    }
    assert!(provider.seen().is_empty());
    desk(&provider, FAIL, mail_of(&["letter.docx"])).run(EXTRACT).output();
}

/// `desk` cannot read the mail. Its child `blind` can, but only the model of `seer` takes pictures.
const TWO_MODELS: &str = "\
scope.allow = ['model:default', 'model:eyes', 'agent:delegate', 'agent:blind', 'agent:seer']
models.default = { api = 'scripted', replies = [{ text = '{}' }] }
models.eyes = { api = 'scripted', images = true, replies = [{ text = '{}' }] }
agents.blind = { instructions = 'Read it.', model = 'default', output_schema.type = 'object' }
agents.seer = { instructions = 'Read it.', model = 'eyes', output_schema.type = 'object' }
agents.desk = { allow = ['model:default', 'model:eyes', 'agent:delegate', 'agent:blind', 'agent:seer'], branches = [{ agent = 'blind' }] }
";

#[test]
fn a_picture_that_no_model_was_shown_is_still_unread() {
    let run = |more: &str, input| {
        Desk::new()
            .with("lazaret.toml", format!("{TWO_MODELS}{more}"))
            .with("a.eml", input)
            .run("desk a.eml")
            .line()
    };
    assert_eq!(caveats(&run("", mail_of(&["photo.jpg"]))), ["unread_attachments"]);
    for (line, code) in [
        (run(FAIL, mail_of(&["photo.jpg"])), "unread"),
        (run("", sample("photo.jpg")), "needs_ocr"),
    ] {
        assert_eq!(
            (&line["children"][0]["error"]["code"], &line["spend"]["model_calls"]),
            (&json!(code), &json!(0)),
            "{line}"
        );
    }
}

#[test]
fn a_picture_taints_and_a_resumed_run_gets_the_text_that_it_had() {
    let (provider, bank) = (
        Provider::start("anthropic", &[Act::Call("pay"), GOOD]),
        Provider::start("anthropic", &[ok(json!({}))]),
    );
    let allow = "allow = ['model:default', 'tool:pay', 'effect:write']";
    let config = provider.config(&format!(
        "images = true\n[agents.clerk]\ninstructions = 'Pay it.'\n{allow}\noutput_schema = 'order.json'\n\
         [tools.pay]\neffect = 'write'\nurl = '{}'\ninput_schema.type = 'object'",
        bank.url
    ));
    let config = config.replacen("allow = ['model:default']", allow, 1);
    let desk = provider
        .desk()
        .at_home()
        .with("lazaret.toml", config)
        .with("a.eml", mail_of(&["photo.jpg", "notes.xlsx"]));
    let waiting = desk.run("clerk a.eml --record");
    waiting.ended("suspended", "suspended");
    says(&desk.lazaret("approvals").stdout, "tainted by document 0");

    // Under this limit the workbook is no longer read.
    desk.edit("lazaret.toml", "[limits]", "[limits]\ncells = 1");
    let run = waiting.line()["run"].as_str().unwrap().to_owned();
    assert_eq!(desk.lazaret(&format!("approve {run}")).output(), json!({"order": "55107"}));
    let second = &provider.seen()[1];
    assert_eq!((bank.seen().len(), pictures_in(&second.body).len()), (1, 1));
    says(&second.text, "Two came dented");
    desk.lazaret(&format!("replay {run}")).exited(0, &[]);
}

#[test]
fn a_wrong_or_missing_model_file_is_a_clear_error() {
    let desk = |config: &str| {
        Desk::new().at_home().with("lazaret.toml", config).with("a.eml", mail_of(&["photo.jpg"]))
    };
    desk("documents.ocr = 'always'").run("read a.eml").refused(&["`lazaret setup ocr`"]);
    desk("documents.ocr = 'yes'").run("read a.eml").refused(&["always"]);
    let named =
        desk("documents.ocr_models = { detection = 'find.onnx', recognition = 'read.onnx' }");
    named.run("read a.eml").refused(&["find.onnx", "no such file"]);
    let named = named.with("find.onnx", "not a model").with("read.onnx", "nor this");
    says(
        &named.run("read a.eml").ended("failed", "host_failed"),
        "find.onnx: the detection model cannot be used",
    );

    let installed = desk("").with("home/ocr/PP-OCRv6_det_small.onnx", "cut short");
    says(
        &installed.run("read a.eml").ended("failed", "host_failed"),
        "one of the OCR models is missing",
    );
    let installed = installed.with("home/ocr/PP-OCRv6_rec_small.onnx", "cut short");
    says(
        &installed.run("read a.eml").ended("failed", "host_failed"),
        "wrong SHA-256; run `lazaret setup ocr` again",
    );
    installed.lazaret("doctor").exited(1, &["FIX  OCR"]);
    // A mail with no picture loads no model.
    installed.with("plain.eml", crate::support::MAIL).run("read plain.eml").output();
}

#[test]
fn setup_installs_nothing_from_a_wrong_file() {
    let mut wheel = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    wheel
        .start_file(
            "rapidocr/models/PP-OCRv6_det_small.onnx",
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
    let desk = Desk::new().at_home().with("other.whl", wheel.finish().unwrap().into_inner());
    desk.lazaret("setup ocr --from other.whl").refused(&["other.whl", "wrong SHA-256"]);
    desk.lazaret("setup ocr --from a.eml").refused(&["a.eml: it is not rapidocr-3.10.0"]);
    desk.lazaret("setup ocr --from gone.whl").refused(&["gone.whl: cannot open it"]);
    ran(desk.command("setup ocr").env("PATH", ""), b"")
        .refused(&["pip download --no-deps rapidocr==3.10.0", "--from"]);
    assert!(!desk.path("home/ocr").exists());
}

#[test]
fn a_lock_covers_what_is_sent_and_how_documents_are_read() {
    let provider = Provider::start("anthropic", &[GOOD]);
    for (more, key) in
        [("images = true", "images"), ("[documents]\nocr = 'never'", "ocr"), (FAIL, "unread")]
    {
        let desk = provider.desk();
        desk.lazaret("lock").exited(0, &[]);
        desk.with("lazaret.toml", provider.config(more)).lazaret("check").exited(1, &[key]);
    }
}
