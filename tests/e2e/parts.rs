//! Each attachment has a sandbox of its own, and fails alone.

use std::io::{Cursor, Write};

use serde_json::{Value, json};

use crate::formats::sample;
use crate::mock::Provider;
use crate::models::{EXTRACT, GOOD};
use crate::support::{Desk, MAIL, column, says};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x02\x80\0\0\x01\xe0\x08\x02\0\0\0";

/// Each attachment is its headers and its bytes.
pub fn mail_with(attachments: &[(&str, &[u8])]) -> Vec<u8> {
    let mut mail = b"From: a@example.com\nContent-Type: multipart/mixed; boundary=next-part\n\n--next-part\n\nThe body.\n".to_vec();
    for (headers, bytes) in attachments {
        mail.extend(
            [
                b"--next-part\nContent-Type: application/octet-stream; ",
                headers.as_bytes(),
                b"\n\n",
                bytes,
                b"\n",
            ]
            .concat(),
        );
    }
    [&mail[..], b"--next-part--\n"].concat()
}

fn attachments(output: &Value, pointer: &str) -> Vec<String> {
    column(output["attachments"].as_array().unwrap(), pointer)
}

fn pdf(content: &[u8], filter: &str, more: &str) -> Vec<u8> {
    let start = format!(
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
         3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]/Resources<</XObject<</X 10 0 R>>>>/Contents 4 0 R>>endobj\n\
         {more}4 0 obj<</Length {}{filter}>>stream\n",
        content.len()
    );
    [start.as_bytes(), content, b"\nendstream endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"].concat()
}

/// Each of twelve forms draws the next one ten times.
fn spinning_pdf() -> Vec<u8> {
    let calls = "/X Do ".repeat(10);
    let form = |id: u32| {
        let next = format!("/Resources<</XObject<</X {} 0 R>>>>", id + 1);
        format!(
            "{id} 0 obj<</Subtype/Form/BBox[0 0 9 9]{next}/Length {}>>stream\n{calls}\nendstream endobj\n",
            calls.len()
        )
    };
    pdf(calls.as_bytes(), "", &(10..22).map(form).collect::<String>())
}

fn packed<W: Write>(mut packer: W, byte: u8, mebibytes: usize) -> W {
    (0..mebibytes).for_each(|_| packer.write_all(&vec![byte; 1 << 20]).unwrap());
    packer
}

fn swelling_pdf() -> Vec<u8> {
    let packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    pdf(&packed(packer, b' ', 24).finish().unwrap(), "/Filter/FlateDecode", "")
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn mail_with_bad_pdfs() -> Vec<u8> {
    let (spins, swells) = (spinning_pdf(), swelling_pdf());
    mail_with(&[
        ("name=a", &spins),
        ("name=b", &swells),
        ("name=c", &spins),
        ("name=d", b"%PDF-1.4 cut"),
        ("name=e", b"Order 55107"),
    ])
}

#[test]
fn a_pdf_that_spins_or_swells_marks_that_attachment_alone() {
    let desk = Desk::new().with("a.eml", mail_with_bad_pdfs());
    let line = desk.run("read a.eml --fuel 3G --memory 16MiB").line();
    assert_eq!(
        attachments(&line["output"], "/error/code"),
        ["out_of_fuel", "out_of_memory", "out_of_fuel", "corrupt", "-"]
    );
    assert_eq!(
        attachments(&line["output"], "/status"),
        ["halted", "halted", "halted", "failed", "answered"]
    );
    assert_eq!(
        [&line["output"]["text"], &line["output"]["attachments"][4]["text"]],
        ["The body.", "Order 55107"]
    );
    assert_eq!(
        line["caveats"][0]["message"],
        "4 attachments were not read (corrupt, out_of_fuel, out_of_memory)"
    );
}

#[test]
fn the_agent_still_gets_its_turn_and_the_result_carries_the_caveat() {
    let provider = Provider::start("openai-chat", &[GOOD]);
    let desk = provider.desk().with("a.eml", mail_with_bad_pdfs());
    for command in ["triage a.eml", EXTRACT] {
        let ran = desk.run(&format!("{command} --fuel 2G --memory 16MiB"));
        says(&ran.output().to_string(), "55107");
        assert_eq!(ran.line()["caveats"][0]["code"], "unread_attachments");
    }
    says(
        &provider.seen()[0].body.to_string(),
        r"[Attachment, not read: d]\n\n[Attachment: e]\nOrder 55107",
    );
}

#[test]
fn a_part_has_a_share_of_the_time_too() {
    let desk = Desk::new()
        .with("a.eml", mail_with(&[("name=a", &spinning_pdf()), ("name=b", b"Order 55107")]));
    let line = desk.run("triage a.eml --fuel 1e18 --timeout 6s").line();
    assert_eq!(
        (&line["output"]["orders"], &line["caveats"][0]["message"]),
        (&json!(["55107"]), &json!("1 attachment was not read (deadline)"))
    );
}

#[test]
fn parts_are_read_at_every_depth_and_their_text_is_untrusted() {
    let inner = mail_with(&[
        ("name=letter", &sample("letter.docx")),
        ("name=locked", &sample("locked.zip")),
    ]);
    let line =
        Desk::new().with("a.zip", zip(&[("mail/inner.eml", &inner)])).run("read a.zip").line();
    let mail = &line["output"]["attachments"][0];
    assert_eq!(
        [&line["output"]["kind"], &mail["name"], &mail["attachments"][0]["kind"]],
        ["archive", "mail/inner.eml", "docx"]
    );
    assert_eq!(attachments(mail, "/error/code"), ["-", "encrypted"]);
    assert!(line["untrusted"].as_array().unwrap().contains(&json!("/attachments")));
}

#[test]
fn a_picture_is_listed_and_only_a_small_one_within_the_body_needs_no_caveat() {
    let related = |content_type: &str, bytes: &[u8]| {
        let mail = mail_with(&[("name=x", bytes)]);
        let at = mail.windows(5).position(|five| five == b"mixed").unwrap();
        let mail = [&mail[..at], content_type.as_bytes(), &mail[at + 5..]].concat();
        Desk::new().with("a.eml", mail).run("read a.eml").line()
    };
    let attached = related("mixed", PNG);
    let picture = &attached["output"]["attachments"][0];
    assert_eq!(
        [&picture["kind"], &picture["content_type"], &picture["error"]["code"]],
        ["image", "image/png", "needs_ocr"]
    );
    assert_eq!(
        [&picture["size"], &picture["image"]["width"], &picture["image"]["height"]],
        [29, 640, 480]
    );
    let caveats = |line: Value| line["caveats"].as_array().unwrap().len();
    let logo = [&PNG[..18], &[0], &PNG[19..]].concat();
    let within = [&logo[..], PNG, b"%PDF-1.4 cut"].map(|bytes| caveats(related("related", bytes)));
    assert_eq!((caveats(attached), within), (1, [0, 1, 1]));
    Desk::new().with("scan", PNG).run("read scan").ended("failed", "needs_ocr");
}

#[test]
fn a_compression_bomb_is_refused_in_little_memory() {
    let gzip =
        packed(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()), b'x', 1)
            .finish()
            .unwrap();
    let desk = Desk::new()
        .with("lazaret.toml", "limits = { memory = '16MiB', expanded_size = '2MiB' }")
        .with("bomb.gz", gzip.repeat(500));
    says(
        &desk.run("read bomb.gz --fuel 200M").ended("halted", "limit_exceeded"),
        "more than 2 MiB; raise `expanded_size`",
    );

    let output = desk
        .with("bomb.zip", zip(&[("large", &vec![b'x'; 3 << 20]), ("small", b"Hello")]))
        .run("read bomb.zip --fuel 5M")
        .output();
    assert_eq!(
        (attachments(&output, "/error/code"), &output["attachments"][1]["text"]),
        (vec!["limit_exceeded".into(), "-".into()], &json!("Hello"))
    );
}

#[test]
fn deep_nesting_and_many_parts_are_refused_in_little_memory() {
    let forwarded = "From: a@example.com\nContent-Type: message/rfc822\n\n".repeat(2_000) + MAIL;
    let multiparts: String = (0..5_000)
        .map(|depth| format!("Content-Type: multipart/mixed; boundary=b{depth}x\n\n--b{depth}x\n"))
        .collect();
    let desk = Desk::new()
        .with("forwarded", forwarded)
        .with("multiparts", format!("From: a@example.com\n{multiparts}\nHello"));
    let desk = desk.with("many", mail_with(&[("name=x", &b"x"[..]); 1_001]));

    let line = desk.run("triage forwarded --memory 32MiB").line();
    assert_eq!(
        line["caveats"][0]["message"], "1 attachment was not read (limit_exceeded)",
        "{line}"
    );
    says(
        &desk.run("read multiparts --memory 32MiB").ended("halted", "limit_exceeded"),
        "more than 32 deep; raise `nesting`",
    );
    says(
        &desk.run("read many --memory 32MiB").ended("halted", "limit_exceeded"),
        "more than 1,000 attachments and members; raise `parts`",
    );
}
