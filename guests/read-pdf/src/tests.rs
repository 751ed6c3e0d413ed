use serde_json::{Value, json};

use super::*;

const SCAN: &str = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q ";

/// A PDF with these content streams as its pages. It has no index, which viewers rebuild.
fn pdf(pages: &[&str], on_each_page: &str) -> String {
    let font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>/ExtGState<</Clear<</ca 0.01>>/Marker<</BM/Multiply>>>>>>";
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)).collect();
    let mut file = format!(
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[{kids}]/Count {}>>endobj\n",
        pages.len()
    );
    for (id, content) in (3..).step_by(2).zip(pages) {
        file += &format!(
            "{id} 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}{on_each_page}/Contents {} 0 R>>endobj\n",
            id + 1
        );
        file += &format!(
            "{} 0 obj<</Length {}>>stream\n{content}\nendstream endobj\n",
            id + 1,
            content.len()
        );
    }
    file + "trailer<</Root 1 0 R>>\n%%EOF\n"
}

fn at(x: i32, y: i32, text: &str) -> String {
    format!("BT /F 12 Tf {x} {y} Td ({text}) Tj ET ")
}

fn try_read(file: &str) -> Result<Value, Unread> {
    read(&Request { max_pages: 5, ..Request::default() }, file.into())
        .map(|part| serde_json::to_value(part).unwrap())
}

fn page(content: &str) -> (String, Vec<String>) {
    let part = try_read(&pdf(&[content], "")).unwrap();
    let codes = part["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| warning["code"].as_str().unwrap().to_owned());
    (part["text"].as_str().unwrap().to_owned(), codes.collect())
}

#[test]
fn placed_glyphs_become_words_cells_and_lines() {
    let kerned = "BT /F 12 Tf 50 700 Td [(W) 80 (ords) -280 (apart)] TJ ET ";
    let content = [
        kerned,
        &at(300, 700, "cell"),
        &at(50, 686, "bold  book"),
        &at(50, 686, "bold  book"),
        &at(50, 600, "\\256ne"),
    ]
    .concat();
    assert_eq!(page(&content), ("Words apart\tcell\nbold book\n\nfine".to_owned(), vec![]));
    assert_eq!(
        page("BT /F 12 Tf 0 1 -1 0 99 99 Tm (turned on) Tj 0 -14 Td (its side) Tj ET").0,
        "turned on\nits side"
    );
}

#[test]
fn what_cannot_be_seen_is_left_out_with_a_warning() {
    let secret = at(50, 500, "secret");
    for hidden in [
        format!("3 Tr {secret}"),
        format!("1 g {secret}"),
        format!("/Clear gs {secret}"),
        format!("0 0 1 rg 0 400 600 200 re f {secret}"),
        format!("{secret} 40 490 100 30 re f"),
        format!("0 0 9 9 re W n {secret}"),
        format!("0.05 0 0 0.05 0 0 cm {secret}"),
        at(-500, 500, "secret"),
    ] {
        assert_eq!(
            page(&format!("q {hidden} Q {}", at(50, 700, "seen"))),
            ("seen".to_owned(), vec!["hidden_text".to_owned()]),
            "{hidden}"
        );
    }
}

#[test]
fn what_only_seems_hidden_is_kept() {
    let seen = at(50, 500, "seen");
    for shown in [
        format!("0 400 600 200 re f 1 g {seen}"),
        format!("40 w 0 505 m 600 505 l S 1 g {seen}"),
        format!("{seen} /Marker gs 1 1 0 rg 40 490 100 30 re f"),
        format!("40 490 100 30 re 41 491 98 28 re f* {seen}"),
        format!("{seen} 40 503 100 1 re f"),
    ] {
        assert_eq!(page(&shown), ("seen".to_owned(), vec![]), "{shown}");
    }
}

#[test]
fn a_scan_is_no_success_and_a_partial_one_names_its_pages() {
    let (typed, stamped) =
        (at(50, 700, "typed"), format!("{SCAN}{}", at(50, 780, &"Fax header ".repeat(8))));
    assert_eq!(try_read(&pdf(&[SCAN, &stamped], "")), Err(Unread::NeedsOcr));
    assert_eq!(try_read(&pdf(&[SCAN, " "], "")), Err(Unread::NeedsOcr));
    let warning = try_read(&pdf(&[&typed, SCAN, " ", SCAN], "")).unwrap()["warnings"][0].take();
    assert_eq!((&warning["code"], &warning["pages"]), (&json!("needs_ocr"), &json!([2, 4])));
    assert!(warning["message"].as_str().unwrap().starts_with("pages 2, 4: "));
    assert_eq!(page(&format!("{SCAN}{typed}")), ("typed".to_owned(), vec!["needs_ocr".to_owned()]));
    assert_eq!(
        page(&format!("3 Tr {typed}{SCAN}")),
        ("typed".to_owned(), vec!["ocr_text".to_owned()])
    );
}

#[test]
fn a_form_field_is_read_even_if_it_was_never_drawn() {
    let fields = "/Annots[<</Subtype/Widget/V(K\\366ln)>> <</Subtype/Widget/F 2/V(hidden)>> <</Subtype/Widget/Parent<</V<FEFF0414>>>>>]";
    assert_eq!(try_read(&pdf(&[" "], fields)).unwrap()["text"], "Köln\nД");
    let notes = "/Annots[<</Subtype/FreeText/Contents(PAID)>> <</Subtype/Widget/T(gift)/AS/Yes>> <</Subtype/Widget/T(post)/AS/Off>>]";
    assert_eq!(try_read(&pdf(&[" "], notes)).unwrap()["text"], "PAID\n[x] gift\n[ ] post");
}

#[test]
fn what_gives_no_text_says_why() {
    assert_eq!(try_read(&pdf(&[" "], "")), Err(Unread::Empty));
    assert_eq!(try_read("%PDF-1.4\nnothing more"), Err(Unread::Corrupt));
    assert_eq!(try_read(&pdf(&[" "; 6], "")), Err(Unread::TooManyPages));
}
