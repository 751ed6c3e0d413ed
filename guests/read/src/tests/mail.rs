use super::*;

const HEAD: &str = "From: ana@example.com\nMIME-Version: 1.0\n";

fn multipart(kind: &str, parts: &[&str]) -> String {
    let boundary = format!("{kind}{}", parts.concat().len());
    let parts: String = parts.iter().map(|part| format!("--{boundary}\n{part}\n")).collect();
    format!("Content-Type: multipart/{kind}; boundary=\"{boundary}\"\n\n{parts}--{boundary}--\n")
}

fn mail(rest: &str) -> Value {
    read(format!("{HEAD}{rest}"))
}

#[test]
fn gives_the_envelope() {
    let part = read(
        "From: =?iso-8859-1?Q?Ren=E9e?= <renee@example.org>\nTo: a@example.com, Team: B <b@example.com>;\n\
         Cc: c@example.com\nSubject: Two\n lines\nDate: Tue, 3 Mar 2026 00:15:00 +0100\nMessage-ID: <3@x>\n\
         In-Reply-To: <2@x>\nReferences: <1@x>\n <2@x>\nAuto-Submitted: no\n\nHello",
    );
    assert_eq!(part["from"], json!({"name": "Renée", "address": "renee@example.org"}));
    assert_eq!(
        part["to"],
        json!([{"name": null, "address": "a@example.com"}, {"name": "B", "address": "b@example.com"}])
    );
    assert_eq!(part["cc"][0]["address"], "c@example.com");
    assert_eq!(
        [&part["subject"], &part["date"], &part["text"]],
        ["Two lines", "2026-03-02T23:15:00Z", "Hello"]
    );
    assert_eq!(
        [&part["message_id"], &part["in_reply_to"], &part["references"]],
        [&json!("3@x"), &json!(["2@x"]), &json!(["1@x", "2@x"])]
    );
    assert_eq!(part["headers"], json!({"auto-submitted": "no"}));
}

#[test]
fn a_mail_reads_the_same_however_it_was_saved() {
    let clean = format!(
        "{HEAD}Subject: Größe\n{}",
        multipart("mixed", &["Content-Type: text/plain; charset=utf-8\n\nSchön\ngut"])
    );
    let windows = clean.replace('\n', "\r\n");
    let exported = format!("From ana@example.com Tue Mar  3 08:15:00 2026\n{clean}");
    for saved in [
        format!("\u{feff}{windows}").into_bytes(),
        utf16(&windows),
        format!("\n\n{clean}").into(),
        exported.into(),
        clean.replace('\n', "\r").into(),
    ] {
        assert_eq!(read(saved), read(&clean));
    }
}

#[test]
fn a_date_that_does_not_exist_is_not_guessed() {
    for date in ["31 Feb 2026 10:00:00 +0000", "yesterday"] {
        let part = mail(&format!("Date: {date}\n\nHello"));
        assert_eq!((&part["date"], warnings(&part)), (&Value::Null, vec!["bad_date"]), "{date}");
    }
}

#[test]
fn of_two_subjects_the_first_is_given_with_a_warning() {
    let part = mail("Subject: one\nSubject: two\n\nHello");
    assert_eq!((part["subject"].as_str(), warnings(&part)), (Some("one"), vec!["repeated_header"]));
}

#[test]
fn a_character_may_be_split_between_encoded_words() {
    for subject in [
        "=?utf-8?Q?Gr=C3?=\n =?UTF-8?q?=B6=C3=9Fe?=",
        "=?utf-8?B?R3LD?= =?utf-8?B?tsOfZQ==?=",
        "=?utf-8?B?Rw==?= =?utf-8?B?csM=?= =?utf-8?B?tsOfZQ==?=",
    ] {
        assert_eq!(mail(&format!("Subject: {subject}\n\nHello"))["subject"], "Größe", "{subject}");
    }
    assert_eq!(mail("Subject: =?utf-8?Q?a?= and =?utf-8?Q?b?=\n\nHello")["subject"], "a and b");
}

#[test]
fn file_names_are_decoded_in_every_form() {
    for parameter in [
        "filename=\"Größe 43.txt\"",
        "filename*=iso-8859-1'de'Gr%F6%DFe%2043.txt",
        "filename*0*=utf-8''Gr%C3;\n filename*1*=%B6%C3%9Fe;\n filename*2=\" 43.txt\"",
        "filename*1*=%9Fe%2043.txt; filename*0*=UTF-8''Gr%C3%B6%C3",
        "filename=\"=?utf-8?Q?Gr=C3?= =?utf-8?Q?=B6=C3=9Fe_43.txt?=\"",
    ] {
        let part = mail(&multipart(
            "mixed",
            &["\nHello", &format!("Content-Disposition: attachment; {parameter}\n\nx")],
        ));
        assert_eq!(of_attachments(&part, "name"), ["Größe 43.txt"], "{parameter}");
    }
}

#[test]
fn a_wrong_or_missing_charset_does_not_garble() {
    let text = "Grüße aus Köln, für die schönen Stühle";
    let legacy = encoding_rs::WINDOWS_1252.encode(text).0;
    for (charset, body) in [
        ("us-ascii", text.as_bytes()),
        ("utf-8", &legacy),
        ("no-such", &legacy),
        ("ISO-8859-1", &legacy),
    ] {
        let head = format!("{HEAD}Content-Type: text/plain; charset={charset}\nSubject: ");
        let part = read([head.as_bytes(), body, b"\n\n", body].concat());
        assert_eq!([&part["subject"], &part["text"]], [text; 2], "{charset}");
    }
}

#[test]
fn outlooks_name_for_korean_means_its_superset() {
    let text = "똠양꿍 주문";
    let head = format!("{HEAD}Content-Type: text/plain; charset=ks_c_5601-1987\n\n");
    assert_eq!(read([head.as_bytes(), &encoding_rs::EUC_KR.encode(text).0].concat())["text"], text);
}

#[test]
fn the_body_is_the_alternative_that_a_client_shows() {
    let (plain, html) =
        ("Content-Type: text/plain\n\nplain", "Content-Type: text/html\n\n<p>shown</p>");
    assert_eq!(mail(&multipart("alternative", &[plain, html]))["text"], "shown");
    assert_eq!(
        mail(&multipart("alternative", &[html, "Content-Type: text/plain\n\n \n"]))["text"],
        "shown"
    );
    assert_eq!(
        mail(&multipart("alternative", &[plain, "Content-Type: text/html\n\n<img src=x>"]))["text"],
        "plain"
    );
}

#[test]
fn attachments_keep_their_order_and_text_around_them_joins_the_body() {
    let logo = "Content-Type: image/png\nContent-ID: <logo>\nContent-Transfer-Encoding: base64\n\nAAECAw==";
    let related = multipart("related", &["Content-Type: text/html\n\nbefore", logo]);
    let named = |name: &str| format!("Content-Type: text/plain; name={name}\n\nin {name}");
    let part = mail(&multipart("mixed", &[&related, &named("b.txt"), "\nafter", &named("a.txt")]));
    assert_eq!(part["text"], "before\n\nafter");
    assert_eq!(of_attachments(&part, "text"), ["", "in b.txt", "in a.txt"]);
    assert_eq!(of_attachments(&part, "inline"), [true, false, false]);
    assert_eq!(
        (&part["attachments"][0]["size"], &part["attachments"][0]["error"]["code"]),
        (&json!(4), &json!("unsupported"))
    );
}

#[test]
fn a_forwarded_message_is_read_with_its_own_attachments() {
    let inner = format!(
        "{HEAD}Subject: inner\n{}",
        multipart("mixed", &["\ninner body", "Content-Type: text/plain; name=n.txt\n\ndeep"])
    );
    let part = mail(&multipart(
        "mixed",
        &[
            "\nouter",
            &format!("Content-Type: message/rfc822\n\n{inner}"),
            "Content-Type: text/plain; name=last\n\nz",
        ],
    ));
    let forwarded = &part["attachments"][0];
    assert_eq!(
        [&part["text"], &forwarded["subject"], &forwarded["text"]],
        ["outer", "inner", "inner body"]
    );
    assert_eq!(
        [&forwarded["attachments"][0]["text"], &part["attachments"][1]["text"]],
        ["deep", "z"]
    );
    assert!(warnings(&part).is_empty() && warnings(forwarded).is_empty());
}

#[test]
fn flowed_lines_are_joined() {
    let part =
        mail("Content-Type: text/plain; format=flowed\n\norder \n55107\n> quoted \n> on\n-- \nAna");
    assert_eq!(part["text"], "order 55107\n> quoted on\n-- \nAna");
}

#[test]
fn faulty_encodings_lose_no_text() {
    let sloppy =
        mail("Content-Transfer-Encoding: quoted-printable\n\nsee x?a=b&c=d f=C3=BCr Köln so=\nft");
    assert_eq!(sloppy["text"], "see x?a=b&c=d für Köln soft");
    let with_footer = mail("Content-Transfer-Encoding: base64\n\nSGVsbG8=\n-- list footer --\n");
    assert_eq!(
        (with_footer["text"].as_str(), warnings(&with_footer)),
        (Some("Hello"), vec!["damaged"])
    );
    assert_eq!(
        mail("Subject: x\nNo empty line came first.\nNote: this too")["text"],
        "No empty line came first.\nNote: this too"
    );
}

#[test]
fn a_mail_that_is_cut_short_says_so() {
    let whole = multipart(
        "mixed",
        &["\nHello", "Content-Type: text/plain; name=a.txt\n\nthe start and the end"],
    );
    let part = mail(&whole[..whole.find(" and the end").unwrap()]);
    assert_eq!((part["text"].as_str(), warnings(&part)), (Some("Hello"), vec!["damaged"]));
    assert_eq!(of_attachments(&part, "text"), ["the start"]);
}

#[test]
fn signed_mail_is_read_and_encrypted_mail_is_not() {
    let signed =
        mail(&multipart("signed", &["\nHello", "Content-Type: application/pgp-signature\n\nxyz"]));
    assert_eq!((&signed["text"], &signed["attachments"]), (&json!("Hello"), &json!([])));
    assert_eq!(warnings(&signed), ["signature_not_checked"]);
    assert_eq!(
        try_read(format!("{HEAD}{}", multipart("encrypted", &["\nVersion: 1", "\nxyz"]))),
        Err(Unread::Encrypted)
    );
}

#[test]
fn nesting_has_a_limit() {
    let nested = (0..100).fold("\nHello".to_owned(), |inner, _| multipart("mixed", &[&inner]));
    assert_eq!(try_read(format!("{HEAD}{nested}")), Err(Unread::TooDeep));
}

#[test]
fn a_header_lists_only_so_many_addresses() {
    let part = mail(&format!("To: {}\n\nHello", "a@b, ".repeat(1_500)));
    assert_eq!(
        (part["to"].as_array().unwrap().len(), warnings(&part)),
        (1_000, vec!["long_header"])
    );
}

#[test]
fn any_text_comes_back_from_quoted_printable() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..500 {
        let text: String = (0..random.usize(..30))
            .map(|_| random.choice(['a', '3', 'D', '=', ' ', 'ü', '배', '\n']).unwrap())
            .collect();
        let encoded: String = format!("[{text}]")
            .bytes()
            .map(|byte| match (byte, random.u8(..6)) {
                (_, 0) => format!("={}\r\n={byte:02x}", " ".repeat(random.usize(..2))),
                (b'=' | 0x80.., _) => format!("={byte:02X}"),
                _ => char::from(byte).to_string(),
            })
            .collect();
        assert_eq!(
            mail(&format!("Content-Transfer-Encoding: quoted-printable\n\n{encoded}="))["text"],
            format!("[{text}]")
        );
    }
    assert_eq!(mail("Content-Transfer-Encoding: quoted-printable\n\n1 = ü=")["text"], "1 = ü");
}

#[test]
fn an_opaque_signature_is_opened_and_an_envelope_is_not() {
    let wrapped = |kind: u8, content: &[u8]| {
        let head = format!(
            "{HEAD}Content-Type: application/pkcs7-mime\nContent-Transfer-Encoding: binary\n\n"
        );
        let identifier = |last| [0x06, 9, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 7, last];
        [
            head.as_bytes(),
            b"\x30\x80",
            &identifier(kind),
            b"\xa0\x80\x30\x80\x02\x01\x01\x31\0\x30\x80",
            &identifier(1),
            b"\xa0\x80",
            content,
            &[0; 8],
        ]
        .concat()
    };
    let (whole, in_pieces) = (
        wrapped(2, b"\x04\x81\x07\r\nHello"),
        wrapped(2, b"\x24\x80\x04\x04\r\nHe\x04\x03llo\0\0"),
    );
    for signed in [&whole, &in_pieces] {
        let part = read(signed);
        assert_eq!(
            (part["text"].as_str(), warnings(&part)),
            (Some("Hello"), vec!["signature_not_checked"])
        );
    }
    assert_eq!(try_read(wrapped(3, b"\x04\x01x")), Err(Unread::Encrypted));
    let bare = &whole[whole.iter().position(|byte| *byte == 0x80).unwrap() - 1..];
    assert_eq!(of_attachments(&read(bare), "text"), ["Hello"]);
    survives_damage(&in_pieces);
}

#[test]
fn damage_to_a_mail_panics_nothing() {
    let named = "Content-Disposition: attachment; filename*0*=utf-8''Gr%C3; filename*1*=%B6\nContent-Transfer-Encoding: base64\n\nSGk=";
    let html = "Content-Type: text/html\n\n<style>@media screen{.a{color:rgb(1,2,3)}}</style><ol><li class=a style='font:1em x'>ü</ol>";
    let flowed = "Content-Type: text/plain; format=flowed; delsp=yes\nContent-Transfer-Encoding: quoted-printable\n\n> =C3=BC \n> x";
    let head = format!(
        "{HEAD}Date: Tue, 3 Mar 2026 00:15:00 +0100\nSubject: =?utf-8?Q?=C3?= =?utf-8?Q?=B6?=\n"
    );
    survives_damage((head + &multipart("mixed", &[html, flowed, named])).as_bytes());
}

#[test]
fn a_charset_is_known_by_its_windows_number_and_by_its_own_page() {
    let part = mail(
        "Subject: =?cp949?B?uei82w==?=\nContent-Type: text/plain; charset=CP949\nContent-Transfer-Encoding: base64\n\nuei82w==",
    );
    assert_eq!([&part["subject"], &part["text"]], ["배송"; 2]);
    assert_eq!(
        mail(
            "Content-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n<meta charset=3Diso-8859-15>5 =A4"
        )["text"],
        "5 €"
    );
    assert_eq!(
        warnings(&mail("Content-Type: text/plain; charset=iso-2022-kr\n\nabc")),
        ["damaged"]
    );
}

#[test]
fn a_charset_is_read_as_mail_means_it_or_doubted() {
    let encoded = |charset: &str, base64: &str| {
        mail(&format!(
            "Content-Type: text/plain; charset={charset}\nContent-Transfer-Encoding: base64\n\n{base64}"
        ))
    };
    assert_eq!(
        [&encoded("utf-16", "AEgAaQ==")["text"], &encoded("utf-16", "//5IAGkA")["text"]],
        ["Hi"; 2]
    );
    assert_eq!(warnings(&encoded("ibm852", "naJkqw==")), ["damaged"]);
}

#[test]
fn what_the_html_hides_does_not_come_back_as_plain_text() {
    assert_eq!(
        mail(&multipart(
            "alternative",
            &["\nsecret", "Content-Type: text/html\n\n<p hidden>secret"]
        ))["text"],
        ""
    );
}

#[test]
fn a_typed_letter_that_looks_like_mail_loses_no_line() {
    assert_eq!(
        read("From: ana@example.com\nTo: Shop\nAmount: 20\n\nPlease pay.")["text"],
        "Amount: 20\nPlease pay."
    );
}

#[test]
fn inline_pgp_is_encrypted() {
    assert_eq!(
        try_read(format!("{HEAD}\n-----BEGIN PGP MESSAGE-----\n\nxyz")),
        Err(Unread::Encrypted)
    );
}
