//! Outlook's files, and archives.

use std::io::{Cursor, Write};

use super::*;

/// 2026-03-03T08:15:00Z, as Windows counts.
const SENT: u64 = 134_169_993_000_000_000;

fn unicode(text: &str) -> Vec<u8> {
    utf16(text).split_off(2)
}

fn compound(streams: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut file =
        cfb::CompoundFile::create_with_version(cfb::Version::V3, Cursor::new(Vec::new())).unwrap();
    for (path, bytes) in streams {
        file.create_storage_all(path.rsplit_once('/').map_or("/", |(folder, _)| folder)).unwrap();
        file.create_stream(path).unwrap().write_all(bytes).unwrap();
    }
    file.flush().unwrap();
    file.into_inner().into_inner()
}

fn fixed(folder: &str, header: usize, properties: &[(u32, u64)]) -> (String, Vec<u8>) {
    let entries = properties
        .iter()
        .flat_map(|(tag, value)| [&tag.to_le_bytes()[..], &[0; 4], &value.to_le_bytes()].concat());
    (
        format!("{folder}__properties_version1.0"),
        vec![0; header].into_iter().chain(entries).collect(),
    )
}

fn property(folder: &str, tag: u32, bytes: impl Into<Vec<u8>>) -> (String, Vec<u8>) {
    (format!("{folder}__substg1.0_{tag:08X}"), bytes.into())
}

#[test]
fn an_outlook_message_reads_like_any_mail() {
    let (recipient, file) = ("__recip_version1.0_#00000000/", "__attach_version1.0_#00000000/");
    let inner = "__attach_version1.0_#00000001/__substg1.0_3701000D/";
    let msg = compound(&[
        fixed("", 32, &[(0x0039_0040, SENT), (0x3ffd_0003, 1251)]),
        property("", 0x0037_001e, *b"\xc4\xe0"),
        property("", 0x0c1a_001f, unicode("Ana")),
        property("", 0x0065_001f, unicode("/O=EXCHANGE/CN=ANA")),
        property("", 0x5d01_001f, unicode("ana@example.com")),
        property("", 0x1000_001f, unicode("plain")),
        property("", 0x1013_0102, "<p>Größe<b hidden>x</b>"),
        fixed(recipient, 8, &[(0x0c15_0003, 2)]),
        property(recipient, 0x39fe_001f, unicode("copy@example.com")),
        property(file, 0x3707_001f, unicode("note.txt")),
        property(file, 0x3701_0102, "attached"),
        fixed(inner, 24, &[(0x0039_0040, SENT)]),
        property(inner, 0x1009_0102, compressed_rtf::compress_rtf(r"{\rtf1 forwarded}").unwrap()),
    ]);
    let part = read(&msg);
    assert_eq!(
        [&part["kind"], &part["subject"], &part["text"], &part["date"]],
        ["mail", "Да", "Größe", "2026-03-03T08:15:00Z"]
    );
    assert_eq!(
        (&part["from"], &part["cc"][0]["address"]),
        (&json!({"name": "Ana", "address": "ana@example.com"}), &json!("copy@example.com"))
    );
    assert_eq!(of_attachments(&part, "text"), ["attached", "forwarded"]);
    assert_eq!(
        [&part["attachments"][0]["name"], &part["attachments"][1]["date"]],
        ["note.txt", "2026-03-03T08:15:00Z"]
    );
    survives_damage(&msg);
}

#[test]
fn other_compound_files_are_told_apart() {
    for (stream, unread) in [
        ("EncryptedPackage", Unread::Encrypted),
        ("Workbook", Unread::ForOfficeReader),
        ("WordDocument", Unread::ForDocReader),
        ("PowerPoint Document", Unread::Unsupported),
    ] {
        assert_eq!(try_read(compound(&[(stream.to_owned(), vec![1])])), Err(unread));
    }
}

#[test]
fn winmail_gives_its_body_and_attachments() {
    let attribute = |name: u16, value: &[u8]| {
        [
            &[1],
            &name.to_le_bytes()[..],
            &[0; 2],
            &(value.len() as u32).to_le_bytes(),
            value,
            &[0; 2],
        ]
        .concat()
    };
    let counted = |tag: u32, value: &[u8]| {
        let padding = vec![0; value.len().next_multiple_of(4) - value.len()];
        [
            &tag.to_le_bytes(),
            &1_u32.to_le_bytes(),
            &(value.len() as u32).to_le_bytes(),
            value,
            &padding,
        ]
        .concat()
    };
    let named = [&0x8001_0003_u32.to_le_bytes()[..], &[9; 16], &[0; 4], &[7; 4], &[1; 4]].concat();
    let body = counted(0x1009_0102, &compressed_rtf::compress_rtf(r"{\rtf1 Hello}").unwrap());
    let winmail = [
        b"\x78\x9f\x3e\x22\0\0".to_vec(),
        attribute(0x9003, &[vec![2, 0, 0, 0], named, body].concat()),
        attribute(0x9002, &[0; 14]),
        attribute(0x8010, b"GROSSE~1.TXT\0"),
        attribute(0x800f, b"attached"),
        attribute(
            0x9005,
            &[vec![1, 0, 0, 0], counted(0x3707_001f, &unicode("Größe.txt\0"))].concat(),
        ),
    ]
    .concat();
    let part = read(&winmail);
    assert_eq!(
        [&part["text"], &part["attachments"][0]["name"], &part["attachments"][0]["text"]],
        ["Hello", "Größe.txt", "attached"]
    );
    assert_eq!(warnings(&read(&winmail[..winmail.len() - 9])), ["damaged"]);
    survives_damage(&winmail);
}

#[test]
fn an_archives_members_are_its_parts() {
    let mut gzip =
        flate2::GzBuilder::new().filename("inner.txt").write(Vec::new(), Default::default());
    gzip.write_all(b"twice packed").unwrap();
    let mbox = b"From a Tue Mar  3 08:15:00 2026\nFrom: a@b\nTo: c@d\n\n>From one\n\nFrom a Tue Mar  3 08:16:00 2026\nFrom: a@b\nTo: c@d\n\ntwo\n";
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("../up.txt", &b"plain"[..]),
        ("__MACOSX/._up", b"x"),
        ("a/b.gz", &gzip.finish().unwrap()),
        ("mail", mbox),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    let zip = zip.finish().unwrap().into_inner();

    let part = read(&zip);
    assert_eq!(of_attachments(&part, "name"), ["../up.txt", "a/b.gz", "mail"]);
    assert_eq!(
        [
            &part["attachments"][1]["attachments"][0]["name"],
            &part["attachments"][1]["attachments"][0]["text"]
        ],
        ["inner.txt", "twice packed"]
    );
    assert_eq!(of_attachments(&part["attachments"][2], "text"), ["From one", "two"]);
    assert_eq!(try_read(&zip[..zip.len() / 2]), Err(Unread::Corrupt));
    survives_damage(&zip);
}
