use std::io::{Read, Write};

use lazaret_reading::Label;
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

/// Stands in for the host. It keeps each embedded file's name and text.
struct Embedded(Vec<Value>);

impl Parts for Embedded {
    fn hand(&mut self, label: Label, content: Result<&mut dyn Read, Unread>) {
        self.0.push(json!([label.name, std::io::read_to_string(content.unwrap()).unwrap()]));
    }
}

fn try_read(file: impl AsRef<[u8]>) -> Result<Value, Unread> {
    let (request, mut files) =
        (Request { max_pages: 5, ..Request::default() }, Embedded(Vec::new()));
    let mut answer =
        serde_json::to_value(read(&request, file.as_ref().into(), &mut files)?).unwrap();
    answer["attachments"] = files.0.into();
    Ok(answer)
}

/// A PDF of one page, with more in its catalog and more objects.
fn with_catalog(content: &str, entries: &str, objects: &[u8]) -> Vec<u8> {
    let file = pdf(&[content], "").replace("/Type/Catalog", &format!("/Type/Catalog{entries}"));
    let (start, end) = file.split_at(file.find("trailer").unwrap());
    [start.as_bytes(), objects, end.as_bytes()].concat()
}

fn stream(id: u32, entries: &str, content: &[u8]) -> Vec<u8> {
    let head = format!("{id} 0 obj<</Length {}{entries}>>stream\n", content.len());
    [head.as_bytes(), content, b"\nendstream endobj\n"].concat()
}

fn page(content: &str) -> (String, Vec<String>) {
    let part = try_read(pdf(&[content], "")).unwrap();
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
fn a_scan_has_no_text_and_names_its_pages() {
    let (typed, stamped) =
        (at(50, 700, "typed"), format!("{SCAN}{}", at(50, 780, &"Fax header ".repeat(8))));
    let scan = try_read(pdf(&[SCAN, &stamped], "")).unwrap();
    assert_eq!((&scan["text"], &scan["warnings"][0]["pages"]), (&json!(""), &json!([1, 2])));
    let scan = try_read(pdf(&[SCAN, " "], "")).unwrap();
    assert_eq!(
        [&scan["text"], &scan["pages"][0]["is_scan"], &scan["pages"][1]["is_scan"]],
        [&json!(""), &json!(true), &json!(false)]
    );
    let warning = try_read(pdf(&[&typed, SCAN, " ", SCAN], "")).unwrap()["warnings"][0].take();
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
    assert_eq!(try_read(pdf(&[" "], fields)).unwrap()["text"], "Köln\nД");
    let notes = "/Annots[<</Subtype/FreeText/Contents(PAID)>> <</Subtype/Widget/T(gift)/AS/Yes>> <</Subtype/Widget/T(post)/AS/Off>>]";
    assert_eq!(try_read(pdf(&[" "], notes)).unwrap()["text"], "PAID\n[x] gift\n[ ] post");
}

#[test]
fn what_gives_no_text_says_why() {
    assert_eq!(try_read(pdf(&[" "], "")), Err(Unread::Empty));
    assert_eq!(try_read("%PDF-1.4\nnothing more"), Err(Unread::Corrupt));
    assert_eq!(try_read(pdf(&[" "; 6], "")), Err(Unread::TooManyPages));
}

#[test]
fn a_value_stays_beside_its_label_wherever_it_comes_from() {
    let labels = [
        at(50, 700, "Order:"),
        at(50, 680, "Customer:"),
        at(50, 660, "Postcode:"),
        at(50, 640, "Gift"),
    ]
    .concat();
    let fields = "/Annots[<</Subtype/Widget/V(20457)/Rect[200 655 300 673]>> <</Subtype/Widget/T(gift)/AS/On/Rect[200 638 212 650]>>]";
    let text = &try_read(pdf(&[&(labels + &at(200, 700, "81140"))], fields)).unwrap()["text"];
    assert_eq!(text, "Order:\t81140\nCustomer:\nPostcode:\t20457\nGift\t[x]\n\n[x] gift");
    let blanks =
        [at(50, 700, "Name: ________ Town: ________"), at(92, 701, "Ann"), at(182, 701, "Hull")]
            .concat();
    assert_eq!(page(&blanks).0, "Name: ________ Ann Town: ________ Hull");
}

#[test]
fn comments_and_links_are_kept() {
    let notes = "/Annots[<</Subtype/Text/T(Accounts)/Contents(Pay \\240360)>> <</Subtype/Popup/Contents(again)>> \
        <</Subtype/Highlight/F 2/Contents(hidden)>> <</Subtype/Link/Rect[195 695 300 712]/A<</URI(https://example.com/t)>>>>]";
    let answer =
        try_read(pdf(&[&(at(50, 700, "See") + &at(200, 700, "the terms"))], notes)).unwrap();
    assert_eq!(answer["text"], "See\tthe terms\n\n[Comment by Accounts: Pay €360]");
    assert_eq!(answer["links"], json!([{"text": "the terms", "url": "https://example.com/t"}]));
}

#[test]
fn each_embedded_file_is_handed_over_once_however_it_is_listed() {
    let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(b"<Invoice/>").unwrap();
    let objects = [
        &b"20 0 obj<</F(invoice.xml)/EF<</F 21 0 R>>>>endobj\n22 0 obj<</Kids[22 0 R <</Names[(a) 20 0 R]>>]>>endobj\n"[..],
        &stream(21, "/Filter/FlateDecode", &packed.finish().unwrap()),
        &stream(23, "", b"a note"),
    ];
    let entries = "/Names<</EmbeddedFiles 22 0 R>>/AF[20 0 R <</UF(note.txt)/EF<</F 23 0 R>>>>]";
    let answer = try_read(with_catalog(" ", entries, &objects.concat())).unwrap();
    assert_eq!(
        answer["attachments"],
        json!([["invoice.xml", "<Invoice/>"], ["note.txt", "a note"]])
    );
}

#[test]
fn an_xfa_form_gives_its_values_or_is_unsupported() {
    let form = |data: &str| {
        let xml = format!(
            "<xdp><template><text>Serial</text></template><x:datasets><x:data>{data}</x:data></x:datasets></xdp>"
        );
        try_read(with_catalog(
            &at(50, 700, "Please wait"),
            "/AcroForm<</XFA[(all) 20 0 R]>>",
            &stream(20, "", xml.as_bytes()),
        ))
    };
    let filled = form("<claim><serial>7 &amp; 8</serial><empty/><fault><body><p>It</p><p>leaks</p></body></fault></claim>").unwrap();
    assert_eq!(filled["text"], "Please wait\n\nserial: 7 & 8\nfault: It leaks");
    assert_eq!(filled["warnings"][0]["code"], "xfa_form");
    assert_eq!(form(""), Err(Unread::Unsupported));
}

#[test]
fn a_pdf_that_is_read_from_pixels_gives_none_of_its_own_text() {
    let request = Request { is_all_scans: true, ..Request::default() };
    let answer =
        read(&request, pdf(&[&at(50, 700, "typed")], "").into(), &mut Embedded(Vec::new()))
            .unwrap();
    let answer = serde_json::to_value(answer).unwrap();
    assert!(
        answer["pages"][0]["is_scan"] == true && !answer.to_string().contains("typed"),
        "{answer}"
    );
}

#[test]
fn a_picture_pasted_below_a_few_words_is_a_scan_and_a_letterhead_is_not() {
    let with_picture = |width: u32, height: u32| {
        let picture = SCAN.replace("600 0 0 800", &format!("{width} 0 0 {height}"));
        page(&format!("{picture}{}", at(50, 700, "My receipt"))).1
    };
    assert_eq!(with_picture(300, 160), ["needs_ocr"]);
    assert!(with_picture(600, 100).is_empty() && with_picture(140, 140).is_empty());
}
