//! Markup that the sample files in `tests/samples` do not have.

use std::io::{Cursor, Read, Write};

use lazaret_reading::Label;

use super::*;
use crate::sheets::NumberFormat;

struct Names(Vec<String>);

impl Parts for Names {
    fn hand(&mut self, label: Label, _: Result<&mut dyn Read, Unread>) {
        self.0.extend(label.name);
    }
}

fn package(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn links(links: &[(&str, &str)]) -> String {
    let links: String = links
        .iter()
        .map(|(kind, target)| {
            format!("<Relationship Id='{target}' Type='x/{kind}' Target='{target}'/>")
        })
        .collect();
    format!("<Relationships>{links}</Relationships>")
}

fn docx(body: &str, others: &[(&str, &str, &str)]) -> Vec<u8> {
    let (root, main) = (
        links(&[("officeDocument", "/word/main.xml")]),
        format!("<w:document><w:body>{body}</w:body></w:document>"),
    );
    let own = links(
        &others
            .iter()
            .map(|(kind, name, _)| (*kind, name.trim_start_matches("word/")))
            .collect::<Vec<_>>(),
    );
    let files = [
        ("_rels/.rels", root.as_str()),
        ("word/main.xml", &main),
        ("word/_rels/main.xml.rels", &own),
    ];
    package(
        &files
            .into_iter()
            .chain(others.iter().map(|(_, name, content)| (*name, *content)))
            .collect::<Vec<_>>(),
    )
}

fn text(file: &[u8]) -> Result<String, Unread> {
    read(
        &Request { max_cells: 1_000, max_expanded: 100_000, ..Request::default() },
        file,
        &mut Names(Vec::new()),
    )
    .map(|part| part.text)
}

fn run(text: &str) -> String {
    format!("<w:r><w:t>{text}</w:t></w:r>")
}

#[test]
fn word_gives_each_visible_word_once() {
    let (a, b) = (run("a"), run("b"));
    let text_box = format!("<w:txbxContent><w:p>{b}</w:p></w:txbxContent>");
    for (body, shown) in [
        (format!("<w:p>{}</w:p>", run("&lt;&#228;&amp;&unknown;")), "<ä&"),
        (format!("<w:p>{}<w:r><w:rPr><w:vertAlign w:val='superscript'/></w:rPr><w:t>3</w:t></w:r></w:p>", run("10")), "10^3"),
        (format!("<w:p><m:num>{}</m:num><m:den>{}</m:den></w:p>", run("1"), run("2")), "1/2"),
        (format!("<w:p>{a}<w:sym w:font='Symbol' w:char='F06D'/><w:sym w:font='Wingdings' w:char='F0FE'/></w:p>"), "aμ☑"),
        (format!("<w:tr><w:tc><w:gridSpan w:val='2'/>{a}</w:tc><w:tc>{b}</w:tc></w:tr><w:tr><w:trPr><w:del/></w:trPr><w:tc>{a}</w:tc></w:tr>"), "a\t\tb"),
        (format!("<w:p><w:fldChar w:fldCharType='begin'/>{a}<w:fldChar w:fldCharType='separate'/>{b}<w:fldChar w:fldCharType='end'/></w:p>"), "b"),
        ("<w:ffData><w:ddList><w:result w:val='1'/><w:listEntry w:val='Red'/><w:listEntry w:val='Blue'/></w:ddList></w:ffData>".to_owned(), "Blue"),
        ("<w:ffData><w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox></w:ffData>".to_owned(), "☑"),
        (format!("<w:p><w:moveFrom>{a}</w:moveFrom><w:moveTo>{b}</w:moveTo></w:p>"), "b"),
        (format!("<w:p><w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{a}</w:p><w:p>{b}</w:p>"), "ab"),
        (format!("<w:p><w:pPr><w:tabs><w:tab/></w:tabs><w:rPr><w:vanish/></w:rPr></w:pPr>{a}</w:p>"), "a"),
        ("<w:p><w:r><w:rPr><w:vanish w:val='0'/><w:rPrChange><w:vanish/></w:rPrChange></w:rPr><w:t>a</w:t></w:r></w:p>".to_owned(), "a"),
        (format!("<w:p><w:r><w:rPr><w:vanish/></w:rPr><w:tab/><w:br/></w:r><w:r><w:instrText>PAGE</w:instrText></w:r>{a}</w:p>"), "a"),
        (format!("<w:p>{a}<mc:Choice>{text_box}</mc:Choice><mc:Fallback>{text_box}</mc:Fallback></w:p>"), "a\nb"),
    ] {
        assert_eq!(text(&docx(&body, &[])).unwrap(), shown, "{body}");
    }
}

#[test]
fn word_reads_the_stories_that_are_used_and_hands_over_an_imported_file() {
    let story = |words: &str| format!("<x><w:p>{}</w:p></x>", run(words));
    let body = format!(
        "<w:p>{}</w:p><w:altChunk r:id='in.html'/><w:headerReference r:id='h1.xml'/><w:headerReference w:type='first' r:id='h2.xml'/>",
        run("body")
    );
    let (used, unused, note) = (story("used"), story("unused"), story("note"));
    let scan = "GIF89a\x7f\x07\x7f\x07    ";
    let others = [
        ("header", "word/h1.xml", &*used),
        ("header", "word/h2.xml", &unused),
        ("footnotes", "word/f.xml", &note),
        ("aFChunk", "word/in.html", "x"),
        ("image", "word/media/logo", "x"),
        ("image", "word/media/scan", scan),
    ];
    let mut handed = Names(Vec::new());
    let part = read(&Request::default(), &docx(&body, &others), &mut handed).unwrap();
    assert_eq!(
        (part.text.as_str(), handed.0),
        (
            "used\n\nbody\n\nFootnotes:\nnote",
            vec!["word/in.html".to_owned(), "word/media/scan".to_owned()]
        )
    );
}

#[test]
fn word_counts_its_lists() {
    let level = |level, format, pattern| {
        format!(
            "<w:lvl w:ilvl='{level}'><w:start w:val='1'/><w:numFmt w:val='{format}'/><w:lvlText w:val='{pattern}'/></w:lvl>"
        )
    };
    let (outer, inner) = (level(0, "upperRoman", "%1."), level(1, "lowerLetter", "%1.%2)"));
    let numbering = format!(
        "<x><w:abstractNum w:abstractNumId='7'>{outer}{inner}</w:abstractNum><w:num w:numId='1'><w:abstractNumId w:val='7'/></w:num></x>"
    );
    let item = |level| {
        format!(
            "<w:p><w:pPr><w:numPr><w:ilvl w:val='{level}'/><w:numId w:val='1'/></w:numPr></w:pPr>{}</w:p>",
            run("x")
        )
    };
    let file =
        docx(&[0, 1, 1, 0, 0, 0, 1].map(item).concat(), &[("numbering", "word/n.xml", &numbering)]);
    assert_eq!(text(&file).unwrap(), "I. x\nI.a) x\nI.b) x\nII. x\nIII. x\nIV. x\nIV.a) x");
}

#[test]
fn what_gives_no_text_says_why() {
    assert_eq!(text(&docx("<w:p/>", &[])), Err(Unread::Empty));
    assert_eq!(
        text(&docx("<w:p/>", &[("image", "word/media/scan.png", "")])),
        Err(Unread::NeedsOcr)
    );
    assert_eq!(text(&docx("<w:p>", &[])), Err(Unread::Corrupt));
    assert_eq!(text(&docx(&" ".repeat(100_000), &[])), Err(Unread::TooLargeExpanded));
    assert_eq!(
        text(&package(&[("content.xml", "?"), ("META-INF/manifest.xml", "<m:encryption-data/>")])),
        Err(Unread::Encrypted)
    );
}

#[test]
fn a_repeated_cell_is_counted_before_it_is_written() {
    let sheet = |rows: u32| {
        let row = format!(
            "<table-row number-rows-repeated='{rows}'><table-cell number-columns-repeated='2'><p>x</p></table-cell></table-row>"
        );
        text(&package(&[(
            "content.xml",
            &format!("<body><spreadsheet><table name='S'>{row}</table></spreadsheet></body>"),
        )]))
    };
    assert_eq!(sheet(2).unwrap(), "# Sheet: S\nx\tx\nx\tx");
    assert_eq!(sheet(u32::MAX), Err(Unread::TooManyCells));
}

#[test]
fn a_format_adds_to_a_number_and_takes_nothing_away() {
    for (code, number, shown) in [
        ("General", 1234.5, "1234.5"),
        ("0.00", 1.005, "1.005"),
        ("#,##0.00\\ [$€-407];[Red]-0", -1234.5, "-1234.50 €"),
        ("0\\%", 5.0, "5%"),
        ("\"HK$\"0.00_)", 5.0, "HK$5.00"),
        ("_-* #,##0.00\\ \"EUR\"_-", 5.0, "5.00 EUR"),
        ("\"No. 00\"000", 7.0, "No. 00007"),
        ("#,##0.0,\"K\"", 1500.0, "1500"),
        ("0.0%", 0.07, "7.0%"),
        ("0.00E+00", 12_345.0, "12345"),
        ("[$-409]0", 9_007_199_254_740_992.0, "9007199254740992"),
    ] {
        assert_eq!(NumberFormat::of(code).show(number), shown, "{code}");
    }
    for cents in (1..1_000_000_000_u64).step_by(999_983) {
        let written = format!("{}.{:02}", cents / 100, cents % 100);
        assert_eq!(NumberFormat::of("0.00").show(cents as f64 * 0.01), written);
    }
}

#[test]
fn text_in_the_colour_of_its_ground_is_hidden() {
    let white = "<w:r><w:rPr><w:color w:val='FFFFFF'/></w:rPr><w:t>white</w:t></w:r>";
    let shaded = |fill: &str| format!("<w:shd w:val='clear' w:fill='{fill}'/>");
    let cell = |properties: &str| {
        format!(
            "<w:tbl><w:tr><w:tc><w:tcPr>{properties}</w:tcPr><w:p>{white}</w:p></w:tc></w:tr></w:tbl>"
        )
    };
    let table_style =
        "<w:styles><w:style w:styleId='T'><w:tblStylePr w:type='firstRow'/></w:style></w:styles>";
    for (body, is_shown) in [
        (format!("<w:p>{white}</w:p>"), false),
        (cell(&shaded("auto")), false),
        (cell(&shaded("FEFEFE")), false),
        (cell(&shaded("1F3864")), true),
        (cell(&shaded("1F3864")).replace(white, "") + &format!("<w:p>{white}</w:p>"), false),
        (cell("").replace("<w:tbl>", "<w:tbl><w:tblPr><w:tblStyle w:val='T'/></w:tblPr>"), true),
        (format!("<w:p><w:pPr>{}</w:pPr>{white}</w:p>", shaded("000000")), true),
        (format!("<w:p><w:r><w:txbxContent><w:p>{white}</w:p></w:txbxContent></w:r></w:p>"), true),
        (format!("<w:p><w:r><wp:anchor behindDoc='1'/></w:r>{white}</w:p>"), true),
    ] {
        let file = docx(
            &format!("<w:p>{}</w:p>{body}", run("seen")),
            &[("styles", "word/styles.xml", table_style)],
        );
        assert_eq!(text(&file).unwrap().contains("white"), is_shown, "{body}");
    }
}

#[test]
fn a_binary_workbook_has_its_formats_and_comments() {
    fn record(kind: u16, fields: &[&[u8]]) -> Vec<u8> {
        let kind =
            if kind < 128 { vec![kind as u8] } else { vec![kind as u8 | 128, (kind >> 7) as u8] };
        [kind, vec![fields.concat().len() as u8], fields.concat()].concat()
    }
    let wide = |text: &str| {
        Vec::from_iter(
            (text.len() as u32)
                .to_le_bytes()
                .into_iter()
                .chain(text.encode_utf16().flat_map(u16::to_le_bytes)),
        )
    };
    let cell = |column: u8, value: f64| {
        record(5, &[&[column, 0, 0, 0, column, 0, 0, 0], &value.to_le_bytes()])
    };
    let style = |format: u8| record(47, &[&[0, 0, format], &[0; 13]]);
    let count = |kind, count: u32| record(kind, &[&count.to_le_bytes()]);
    let styles = [
        count(615, 1),
        record(44, &[&[164, 0], &wide("00000")]),
        count(617, 2),
        style(164),
        style(10),
    ];
    let sheet = [
        record(148, &[&[0; 16]]),
        record(145, &[]),
        record(0, &[&[0; 25]]),
        cell(0, 1_067.0),
        cell(1, 0.125),
        record(146, &[]),
    ];
    let comments =
        [record(635, &[&[0; 12], &[1, 0, 0, 0]]), record(637, &[&[0], &wide("Too high")])];
    let workbook_links = "<Relationships><Relationship Id='rId1' Type='x/worksheet' Target='worksheets/1.bin'/>\
        <Relationship Id='rId2' Type='x/styles' Target='styles.bin'/></Relationships>";
    // The second is how the first builds of Excel 2007 start a sheet's record.
    for start in [&[0; 8][..], &[0; 12]] {
        let workbook = [
            record(156, &[start, &wide("rId1"), &wide("Rates")]),
            record(144, &[]),
            record(157, &[]),
        ];
        let file = package(&[
            ("_rels/.rels", links(&[("officeDocument", "xl/workbook.bin")]).into_bytes()),
            ("xl/_rels/workbook.bin.rels", workbook_links.into()),
            (
                "xl/worksheets/_rels/1.bin.rels",
                links(&[("comments", "../comments.bin")]).into_bytes(),
            ),
            ("xl/workbook.bin", workbook.concat()),
            ("xl/styles.bin", styles.concat()),
            ("xl/worksheets/1.bin", sheet.concat()),
            ("xl/comments.bin", comments.concat()),
        ]);
        assert_eq!(
            text(&file).unwrap(),
            "# Sheet: Rates\n01067\t12.50%\n[Comment on B1: Too high]"
        );
    }
}

#[test]
fn struck_words_within_a_cell_are_marked_in_shared_and_inline_strings() {
    let runs = "<r><t xml:space='preserve'>Pets are </t></r><r><rPr><strike/></rPr><t>not</t></r>\
                <r><rPr><strike val='0'/></rPr><t xml:space='preserve'> allowed</t></r>";
    let link = |id: &str, kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!("<Relationship Id='{id}' Type='{kinds}/{kind}' Target='{target}'/>")
    };
    let links = [
        link("a", "worksheet", "worksheets/a.xml"),
        link("b", "sharedStrings", "sharedStrings.xml"),
    ];
    let cells = format!(
        "<c r='A1' t='s'><v>0</v></c><c r='B1' t='s'><v>1</v></c><c r='C1' t='inlineStr'><is>{runs}</is></c>"
    );
    let file = package(&[
        ("[Content_Types].xml", "<Types/>"),
        (
            "_rels/.rels",
            &format!(
                "<Relationships>{}</Relationships>",
                link("w", "officeDocument", "xl/workbook.xml")
            ),
        ),
        (
            "xl/_rels/workbook.xml.rels",
            &format!("<Relationships>{}</Relationships>", links.concat()),
        ),
        (
            "xl/workbook.xml",
            "<workbook><sheets><sheet name='S' sheetId='1' r:id='a'/></sheets></workbook>",
        ),
        (
            "xl/sharedStrings.xml",
            &format!("<sst><si><t>Pets are not allowed</t></si><si>{runs}</si></sst>"),
        ),
        (
            "xl/worksheets/a.xml",
            &format!("<worksheet><sheetData><row r='1'>{cells}</row></sheetData></worksheet>"),
        ),
    ]);
    let marked = "Pets are ~~not~~ allowed";
    assert_eq!(
        text(&file).unwrap(),
        format!("# Sheet: S\nPets are not allowed\t{marked}\t{marked}")
    );
}
