mod html;
mod mail;

use serde_json::Value;

use super::*;

fn try_read(bytes: impl AsRef<[u8]>) -> Result<Value, Unread> {
    let part = read_part(bytes.as_ref(), Declared { is_mail: false, charset: None }, 0)?;
    Ok(serde_json::to_value(part).unwrap())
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
