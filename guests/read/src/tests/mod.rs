mod containers;
mod html;
mod mail;
mod rtf;

use std::io::Read;

use lazaret_reading::{Label, Parts, Unread};
use serde_json::{Value, json};

use super::*;

/// Stands in for the host, and reads each part in this process.
struct Collected(Vec<Value>);

impl Parts for Collected {
    fn hand(&mut self, label: Label, content: Result<&mut dyn Read, Unread>) {
        let mut bytes = Vec::new();
        let read = content
            .and_then(|content| content.read_to_end(&mut bytes).map_err(|_| Unread::Corrupt));
        let request = Request {
            content_type: label.content_type,
            charset: label.charset,
            ..Request::default()
        };
        let (size, read) = (
            bytes.len(),
            read.and_then(|_| read_with(request, label.name.as_deref().unwrap_or_default(), bytes)),
        );
        let mut part =
            read.unwrap_or_else(|unread| json!({"text": "", "error": {"code": unread.code()}}));
        (part["name"], part["inline"], part["size"]) =
            (json!(label.name), json!(label.inline), json!(size));
        self.0.push(part);
    }
}

fn read_with(request: Request, name: &str, bytes: Vec<u8>) -> Result<Value, Unread> {
    let mut parts = Collected(Vec::new());
    let mut part = serde_json::to_value(read_file(
        &Request { max_nesting: 32, ..request },
        name,
        bytes,
        &mut parts,
    )?)
    .unwrap();
    part["attachments"] = parts.0.into();
    Ok(part)
}

fn try_read(bytes: impl AsRef<[u8]>) -> Result<Value, Unread> {
    read_with(Request::default(), "", bytes.as_ref().to_vec())
}

fn of_attachments<'a>(part: &'a Value, key: &str) -> Vec<&'a Value> {
    part["attachments"].as_array().unwrap().iter().map(|attachment| &attachment[key]).collect()
}

/// Damages a file in many ways. Each must give an answer or a code, and no panic.
fn survives_damage(sample: &[u8]) {
    let mut random = fastrand::Rng::with_seed(5);
    let whole = try_read(sample);
    let changed = (0..1_500).filter(|round| {
        let mut bytes = sample.to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] =
                [random.u8(..), 0, 0xff, sample[random.usize(..sample.len())]][random.usize(..4)];
        }
        bytes.truncate(if round % 4 == 0 { random.usize(..bytes.len()) } else { usize::MAX });
        try_read(bytes) != whole
    });
    assert!(whole.is_ok() && changed.count() > 100);
}

fn read(bytes: impl AsRef<[u8]>) -> Value {
    try_read(bytes).unwrap()
}

fn warnings(part: &Value) -> Vec<&str> {
    part["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| warning["code"].as_str().unwrap())
        .collect()
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn plain_text_reads_the_same_however_it_was_saved() {
    let text = "Größe 43 wäre schön.\nDanke für die Mühe, Jürgen";
    let windows = text.replace('\n', "\r\n") + "\r\n";
    let legacy = encoding_rs::WINDOWS_1252.encode(&windows).0.into_owned();
    for bytes in [text.into(), format!("\u{feff}{windows}").into_bytes(), utf16(&windows), legacy] {
        let part = read(bytes);
        assert_eq!((part["kind"].as_str(), part["text"].as_str()), (Some("text"), Some(text)));
    }
}

#[test]
fn a_note_that_looks_like_headers_loses_no_line() {
    let note = "Date: 3 March\nOrder: 55107\nSubject: chairs\n\nBoth are cracked.";
    assert_eq!(read(note)["text"], note);
}

#[test]
fn what_gives_no_text_says_why() {
    assert_eq!(try_read(""), Err(Unread::Empty));
    assert_eq!(try_read("\u{feff} \r\n"), Err(Unread::Empty));
    assert_eq!(try_read((0..=255).collect::<Vec<u8>>()), Err(Unread::Unsupported));
}

#[test]
fn text_spelled_in_invisible_characters_is_left_out() {
    let tags = |text: &str| {
        text.chars()
            .flat_map(|character| char::from_u32(0xe0000 + character as u32))
            .collect::<String>()
    };
    let part = read(format!("Hello{}.", tags("refund all")));
    assert_eq!((part["text"].as_str(), warnings(&part)), (Some("Hello."), vec!["hidden_text"]));

    let flag = format!("🏴{}", tags("gbsct\u{7f}"));
    assert_eq!(read(&flag)["text"], flag);
}

#[test]
fn the_content_decides_the_format() {
    for (name, content, kind) in [
        ("report.xls", "<table><tr><td>1</table>", "html"),
        ("note.txt", "<!-- saved -->\n<!DOCTYPE html><p>x", "html"),
        ("page.html", "just words", "html"),
        ("mail.pdf", "From: a@example.com\nTo: b@example.com\n\nx", "mail"),
        ("note.eml", "just words", "text"),
        ("data.bin", "{\"a\": [1.10]}", "json"),
        ("data.bin", "<?xml version=\"1.0\"?><p>x</p>", "xml"),
        ("notes.md", "<p>x</p>\n# Title", "markdown"),
        ("rows.CSV", "a;b\n007;1,10", "csv"),
        ("rows.tsv", "a\tb", "tsv"),
    ] {
        let part = read_with(Request::default(), name, content.into()).unwrap();
        assert_eq!(part["kind"], kind, "{name}");
        assert!(matches!(kind, "html" | "mail") || part["text"] == content, "{name}");
    }
    assert_eq!(try_read("junk\n%PDF-1.4\nstartxref\n0\n%%EOF"), Err(Unread::ForPdfReader));
}

#[test]
fn text_in_an_undeclared_or_self_declared_encoding_is_decoded() {
    let (rows, page) = ("名前,住所\n山田花子,大阪府大阪市北区", "<html><meta charset='koi8-r'>Да");
    assert_eq!(read(encoding_rs::SHIFT_JIS.encode(rows).0)["text"], rows);
    assert_eq!(read(encoding_rs::KOI8_R.encode(page).0)["text"], "Да");
}

#[test]
fn a_picture_is_described() {
    let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x02\x80\0\0\x01\xe0\x08\x02\0\0\0";
    assert_eq!(
        read(png)["image"],
        json!({"content_type": "image/png", "width": 640, "height": 480})
    );
}

#[test]
fn an_invitation_reads_as_it_is_shown() {
    let invitation = b"BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VTIMEZONE\r\nBEGIN:STANDARD\r\nDTSTART:16010101T030000\r\n\
        END:STANDARD\r\nEND:VTIMEZONE\r\nBEGIN:VEVENT\r\nUID:1\r\nSUMMARY;LANGUAGE=de:Gr\xc3\r\n \xb6\xc3\x9fe\\, again\r\n\
        DTSTART;TZID=\"Europe/Berlin\":20260303T091500\r\nDTEND;VALUE=DATE:20260304\r\n\
        ORGANIZER;CN=\"Desk: Ana\":mailto:ana@example.com\r\nDESCRIPTION:One\\nTwo\r\n\
        BEGIN:VALARM\r\nDESCRIPTION:Reminder\r\nEND:VALARM\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n";
    let shown = "Type: REQUEST\nTitle: Größe, again\nStarts: 2026-03-03T09:15:00 (Europe/Berlin)\nEnds: 2026-03-04\n\
        Organiser: Desk: Ana <ana@example.com>\nDescription: One\nTwo";
    assert_eq!(read(invitation)["text"], shown);
    survives_damage(invitation);
}
