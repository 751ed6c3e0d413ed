//! Mistakes in a mailbox's config, and what the lock holds of it.

use super::Mailroom;
use crate::support::ran;

#[test]
fn a_mistake_is_named_before_any_mail_is_read() {
    let room = Mailroom::open("");
    let config = room.desk.read("lazaret.toml");
    for (old, new, cause) in [
        ("imap://", "", "`imap` is a URL such as imaps://"),
        ("imap://", "imap://help:hunter2@", "names only a host and a port"),
        ("password_env", "password", "unknown key `password`"),
        ("'MAIL_PASSWORD'", "'UNSET_PASSWORD'", "UNSET_PASSWORD"),
        ("Shop <help@shop.example>", "help", "`address` is one mail address"),
        ("agent = 'desk'", "agent = 'dsek'", "`dsek`"),
        ("agent = 'desk'", "agent = 'desk'\nfolder = 'Inbx'", "has no folder `Inbx`"),
        (
            "agent = 'desk'",
            "agent = 'desk'\nafter = [{ flag = '\\Seen' }]",
            "never deleted or marked read",
        ),
        (
            "agent = 'desk'",
            "agent = 'desk'\nafter = [{ move = 'Drafts' }]",
            "neither MOVE nor UIDPLUS",
        ),
        ("agent = 'desk'", "agent = 'extract'", "a mailbox needs an agent with an `output_schema`"),
        ("mailbox = 'support'", "mailbox = 'suport'", "`suport`"),
        ("draft = true", "", "`smtp`"),
        ("draft = true", "draft = true\nurl = 'https://shop.example'", "[tools.reply]"),
        ("'write'\n        mailbox", "'read'\n        mailbox", "a reply is a write"),
    ] {
        room.desk.write("lazaret.toml", &config);
        room.desk.edit("lazaret.toml", old, new);
        let refused = room.lazaret("watch support --once");
        refused.refused(&[cause]);
        assert!(!refused.stderr.contains("hunter2"));
    }
    room.desk.write("lazaret.toml", &config);
    room.lazaret("watch suport").refused(&["no mailbox `suport`", "`support`"]);
    room.desk.edit("lazaret.toml", "reads = ['support']", "reads = ['suport']");
    room.lazaret("serve").refused(&["`reads` names `suport`"]);
}

#[test]
fn a_reply_tool_that_could_answer_nobody_is_named() {
    let room = Mailroom::open("");
    room.desk.edit("lazaret.toml", "authenticated_by", "# ");
    room.lazaret("doctor").exited(1, &["`reply` can answer nobody"]);
    room.lazaret("watch support --once").exited(0, &["`reply` can answer nobody"]);
}

#[test]
fn a_config_as_an_editor_on_windows_saves_it_works_the_same() {
    let room = Mailroom::open("");
    room.desk.write(
        "lazaret.toml",
        format!("\u{feff}{}", room.desk.read("lazaret.toml").replace('\n', "\r\n")),
    );
    ran(room.command("watch support --once").env("MAIL_PASSWORD", "any\r\n"), b"").exited(0, &[]);
}

#[test]
fn the_lock_holds_where_the_password_goes_and_who_is_answered() {
    let room = Mailroom::open("");
    room.lazaret("lock").exited(0, &[]);
    let config = room.desk.read("lazaret.toml");
    for (old, new, part) in [
        ("imap://127.0.0.1", "imap://localhost", "imap"),
        ("'mx.shop.example'", "'mx.other.example'", "authenticated_by"),
        ("draft = true", "draft = true\nunverified_senders = true", "unverified_senders"),
        ("draft = true", "draft = true\ncontact_forms = ['form@shop.example']", "contact_forms"),
        ("draft = true", "draft = true\nreplies_per_day = 1000", "reply"),
        ("draft = true", "draft = true\n[journal]\nkeep_sources = true", "journal"),
    ] {
        room.desk.write("lazaret.toml", &config);
        room.desk.edit("lazaret.toml", old, new);
        room.lazaret("check").exited(1, &[part]);
        room.lazaret("watch support --once").refused(&["lock"]);
    }
    room.desk.write("lazaret.toml", &config);
    room.lazaret("watch support --once").exited(0, &[]);
}
