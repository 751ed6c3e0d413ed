//! Files as real programs write them, and mail as servers store it.

use serde_json::{Value, json};

use crate::support::{Desk, MAIL, Ran, column, ran, repository, says};

pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/samples").join(name)).unwrap()
}

/// Under a name that lies.
fn read(name: &str) -> Ran {
    Desk::new().with("file.txt", sample(name)).run("read file.txt")
}

fn text(name: &str) -> (String, Vec<String>) {
    let output = read(name).output();
    assert_eq!(output["kind"], name.split('.').next_back().unwrap());
    (
        output["text"].as_str().unwrap().to_owned(),
        column(output["warnings"].as_array().unwrap(), "/code"),
    )
}

#[test]
fn a_letter_has_what_is_on_its_page_and_not_what_is_vanished_or_deleted() {
    for name in ["letter.docx", "letter.odt", "letter.rtf"] {
        let (text, warnings) = text(name);
        for phrase in [
            "Oak & Co",
            "Complaint\nGröße 43 für €72.50, please. 배송 Привет\n",
            "Item\tQty\tSum\nChair\t\t92.10\nThe end.",
            "VAT DE123",
        ] {
            says(&text, phrase);
        }
        says(&text.split_whitespace().collect::<Vec<_>>().join(" "), "1. First 2. Second");
        assert_eq!(warnings, ["hidden_text"], "{name}");
    }
}

#[test]
fn a_workbook_keeps_its_rows_dates_and_digits() {
    for (name, formatted) in [
        ("orders.xlsx", "72.50\t00420\t19%"),
        ("orders.ods", "72.50\t00420\t19%"),
        ("orders.xls", "72.50\t00420\t19%"),
    ] {
        let (text, warnings) = text(name);
        says(&text, "# Sheet: Orders\nOrder\tDate\tTime\tSum\tZip\tRate\tLong\tPaid\n");
        says(
            &text,
            &format!("\n55107\t2026-02-17\t2026-02-17T08:15:00\t{formatted}\t123456789012345\t"),
        );
        says(
            &text,
            "\ntwo lines\t\t08:15:00\t0.3\t-3\t0.0000001\t1000000000000000000000\n\n# Sheet: Old (hidden)\n\tput away",
        );
        assert_eq!(warnings, ["hidden_sheet"], "{name}");
    }
}

#[test]
fn a_word_97_file_is_read() {
    let (text, _) = text("letter.doc");
    for phrase in [
        "Oak & Co",
        "Größe 43 für €72.50",
        "배송 Привет\n",
        "Item\tQty\tSum\nChair\t\t92.10\nThe end.",
        "1. First\n2. Second",
    ] {
        says(&text, phrase);
    }
}

#[test]
fn struck_out_text_check_boxes_and_links_keep_their_meaning() {
    for name in ["lease.docx", "lease.doc", "lease.odt", "lease.rtf"] {
        let output = read(name).output();
        assert_eq!(output["text"], "Pets are ~~not~~ allowed.\nSee the rules\n☑ Refund", "{name}");
        assert_eq!(
            output["links"],
            json!([{"text": "the rules", "url": "https://example.com/rules"}]),
            "{name}"
        );
    }
}

#[test]
fn a_sheet_has_its_comments_and_text_boxes() {
    for name in ["notes.xlsx", "notes.xls", "notes.ods"] {
        let (text, _) = text(name);
        says(&text, "Desk lamp\t~~12~~\t8\tCHF 49.50\nPhoto\n");
        says(&text, "[Comment on C1: Two came dented]");
        says(&text, "[Text box: Do not ship before April]");
    }
    for name in ["notes.xlsx", "notes.ods"] {
        assert_eq!(
            read(name).output()["links"],
            json!([{"text": "Photo", "url": "https://example.com/lamp"}])
        );
    }
}

#[test]
fn a_cell_in_the_far_corner_costs_no_more_than_a_near_one() {
    for name in ["far.xlsx", "far.ods"] {
        let output = Desk::new()
            .with("far", sample(name))
            .run("read far --memory 16MiB --fuel 20M")
            .output();
        assert!(output["text"].as_str().unwrap().ends_with("\n\n\t[XFD1048576] far"), "{output}");
    }
    assert_eq!(text("far.xlsx").1, ["not_calculated"]);
}

#[test]
fn slides_come_in_order_with_their_notes() {
    let slides = "# Slide 1\nOpening\nPoint one\nPoint two\n\nNotes:\nSay hello\n\n# Slide 2 (hidden)\nBackup\nPoint one\nPoint two";
    assert_eq!(text("deck.pptx"), (slides.to_owned(), vec!["hidden_slide".to_owned()]));
    says(&text("deck.odp").0, "- Point two\n\nNotes:\nSay hello\n\n# Slide 2\n");
}

#[test]
fn a_file_is_read_if_a_viewer_opens_it_without_a_password() {
    assert_eq!(text("owner-only.pdf").0, "Closing balance 1,904.33");
    read("locked.pdf").ended("failed", "encrypted");
    read("locked.zip").ended("failed", "encrypted");
}

#[test]
fn a_partly_scanned_pdf_names_its_pages_and_carries_a_caveat() {
    let line = read("part.pdf").line();
    assert_eq!(
        (&line["output"]["text"], &line["output"]["warnings"][0]["pages"]),
        (&json!("typed\n\nfilled in"), &json!([2]))
    );
    assert_eq!(
        line["caveats"],
        json!([{"code": "unread_pages", "message": "1 scanned page was not read (needs_ocr)"}])
    );
}

#[test]
fn half_a_file_is_never_a_quiet_success() {
    for name in ["letter.docx", "letter.doc", "letter.rtf", "orders.xls", "orders.ods", "part.pdf"]
    {
        let whole = sample(name);
        let line = Desk::new().with("half", &whole[..whole.len() / 2]).run("read half").line();
        assert!(
            line["error"]["code"] == "corrupt" || line["caveats"][0]["code"] == "damaged",
            "{name}: {line}"
        );
    }
}

#[test]
fn past_a_limit_the_refusal_names_it_and_how_to_raise_it() {
    for (limit, name, message) in [
        ("pages = 1", "part.pdf", "more than 1 pages; raise `pages` under [limits]"),
        ("pages = 1", "deck.pptx", "raise `pages`"),
        ("cells = 9", "orders.xlsx", "more than 9 cells; raise `cells` under [limits]"),
        ("cells = 9", "orders.xls", "raise `cells`"),
        (
            "expanded_size = '8KiB'",
            "letter.docx",
            "more than 8 KiB; raise `expanded_size` under [limits]",
        ),
    ] {
        let desk =
            Desk::new().with("lazaret.toml", format!("limits.{limit}")).with("file", sample(name));
        says(&desk.run("read file").ended("halted", "limit_exceeded"), message);
    }
}

#[test]
fn a_small_mail_loads_no_other_reader() {
    let loaded = |file: &str| {
        let desk = Desk::new().with("a.pdf", sample("part.pdf"));
        ran(desk.command(&format!("run read {file}")).env("LAZARET_LOG", "debug"), b"")
            .stderr
            .contains("read-pdf")
    };
    assert_eq!((loaded("a.eml"), loaded("a.pdf")), (false, true));
}

fn mbox(bodies: &[&str]) -> String {
    bodies
        .iter()
        .map(|body| format!("From ana@example.com Tue Mar  3 08:15:00 2026\n{MAIL}{body}\n\n"))
        .collect()
}

fn endings(lines: &[Value]) -> Vec<String> {
    column(lines, "/output/text")
        .iter()
        .map(|text| text.lines().next_back().unwrap().to_owned())
        .collect()
}

#[test]
fn an_mbox_gives_a_result_for_each_message_from_a_file_or_a_pipe() {
    let three = mbox(&[">From one", &"x".repeat(2_000), "From here on, three"]);
    let desk = Desk::new()
        .with("lazaret.toml", "limits.input_size = '1KiB'")
        .with("box", three.replace('\n', "\r\n"))
        .with("one.eml", mbox(&["only"]));
    let lines =
        ran(&mut desk.command("run read box - one.eml"), format!("\n{three}").as_bytes()).lines();
    assert_eq!(
        column(&lines, "/source"),
        ["box#1", "box#2", "box#3", "-#1", "-#2", "-#3", "one.eml"]
    );
    assert_eq!(
        endings(&lines),
        ["From one", "-", "From here on, three", "From one", "-", "From here on, three", "only"]
    );
    assert_eq!(lines[1]["error"]["code"], "limit_exceeded");
}

#[cfg(unix)]
#[test]
fn a_maildir_gives_its_delivered_mail_and_a_link_loop_ends() {
    let names = [
        "cur/1:2,S",
        "new/2",
        "tmp/3",
        "dovecot-uidlist",
        "subscriptions.csv",
        ".Sent/cur/4:2,",
        ".Sent/new/5",
        ".Sent/maildirfolder",
    ];
    let desk = names.iter().fold(Desk::new(), |desk, name| desk.with(&format!("m/{name}"), MAIL));
    std::os::unix::fs::symlink(desk.path("m"), desk.path("m/new/loop")).unwrap();
    assert_eq!(
        column(&desk.run("read m").lines(), "/source"),
        [
            "m/.Sent/cur/4:2,",
            "m/.Sent/new/5",
            "m/cur/1:2,S",
            "m/new/2",
            "m/new/loop",
            "m/subscriptions.csv"
        ]
    );
}

#[test]
fn a_large_text_is_read_in_little_more_than_twice_its_size() {
    let desk = Desk::new().with("large", "Order 55107 came on Tuesday.\r\n".repeat(300_000));
    assert_eq!(
        desk.run("read large --memory 22MiB").output()["text"].as_str().unwrap().lines().count(),
        300_000
    );
}

/// Each has a tenth of the default memory, for a tenth of the largest such file that should fit.
#[test]
fn a_long_table_is_triaged_in_a_few_times_its_size() {
    let row = |at: u32| format!("<tr><td>{at}</td><td>shipped</td><td>7</td><td>12.50</td></tr>\n");
    let html = String::from_iter((0..15_000).map(row));
    let row = |at: u32| {
        format!(
            "{at}\t2\t1.25\t0.5\t7\tshipped\tc{at}@example.com\tINV-{at:06}\tRegards, customer {at}\n"
        )
    };
    let desk = Desk::new()
        .with(
            "table.eml",
            format!("Subject: Orders\nContent-Type: text/html\n\n<table>{html}</table>"),
        )
        .with("table.tsv", String::from_iter((0..45_000).map(row)));
    for file in ["table.eml", "table.tsv"] {
        assert_eq!(
            desk.run(&format!("triage {file} --memory 25MiB")).output()["topic"],
            "shipping"
        );
    }
}
