//! Who gets a reply, and what is in it.

use serde_json::{Value, json};

use super::Mailroom;
use super::fixture::{between, forged, mail};
use crate::support::service::eventually;
use crate::support::{column, says};

fn recipients(room: &Mailroom) -> Vec<String> {
    room.drafts().iter().map(|draft| between(draft, "\nTo: ", "\n").to_owned()).collect()
}

fn caveats(line: &Value) -> String {
    line["caveats"].to_string()
}

#[test]
fn a_reply_goes_to_the_verified_sender_in_the_same_thread_and_opens_handles() {
    let room = Mailroom::open("");
    let headers =
        "Reply-To: thief@example.net\nCc: eve@example.net\nReferences: <first@example.com>\n";
    let lines = room.handle(&[mail("ana", "7", headers, "Please send 20 euros.")]);
    assert_eq!(lines[0]["source"], "support/INBOX/1");
    assert_eq!(room.shop.payments(), [json!({"amount": 20, "note": "Order 7"})]);

    let [draft] = room.drafts().try_into().unwrap();
    for line in [
        "From: Shop <help@shop.example>",
        "To: ana@example.com",
        "Subject: Re: Order 7",
        "In-Reply-To: <7@example.com>",
        "References: <first@example.com> <7@example.com>",
        "Auto-Submitted: auto-replied",
        "About Order 7: we paid 20.",
    ] {
        assert!(draft.lines().any(|it| it == line), "{line} is not in: {draft}");
    }
    assert!(!draft.contains("example.net"), "{draft}");
    let call = room.audit("write_began")[1]["call"].as_str().unwrap().to_owned();
    says(&draft, &format!("Message-ID: <{call}@shop.example>"));
    assert_eq!(column(&room.audit("write_began"), "/target"), ["tool:pay", "tool:reply"]);
}

#[test]
fn a_forged_sender_a_machine_and_the_desk_itself_get_no_reply() {
    let room = Mailroom::open("");
    let own = mail("help+x", "5", "", "Hello.").replace("example.com", "shop.example");
    let mails = [
        (forged(&mail("ana", "1", "", "Hello.")), "did not pass DMARC"),
        (
            mail("ana", "2", "Auto-Submitted: auto-replied\n", "Away."),
            "its `auto-submitted` header",
        ),
        (mail("ana", "3", "List-Id: <news.example.com>\n", "News."), "its `list-id` header"),
        (mail("ana", "4", "Return-Path: <>\n", "Not delivered."), "a machine or a list"),
        (own, "own addresses"),
        (mail("no-reply", "6", "", "Your code."), "a machine or a list"),
    ];
    let lines = room.handle(&mails.clone().map(|(mail, _)| mail));
    for (line, (_, cause)) in lines.iter().zip(mails) {
        assert_eq!(line["output"]["result"], "refused");
        says(&caveats(line), cause);
    }
    assert_eq!((room.drafts().len(), room.audit("write_began").len()), (0, 0));
}

#[test]
fn the_daily_cap_is_for_each_address_however_it_is_spelt() {
    let room = Mailroom::open("replies_per_day = 2");
    let names = ["ana", "ANA", "ana+again", "bo"];
    let lines = room.handle(&names.map(|name| mail(name, "1", "", "Hello.")));
    assert_eq!(column(&lines, "/output/result"), ["replied", "replied", "refused", "replied"]);
    says(&caveats(&lines[2]), "quota");
}

#[test]
fn the_operator_can_allow_unverified_senders_and_a_contact_form_and_inspect_says_so() {
    let unverified =
        |name, headers| mail(name, "1", headers, "Hello.").replace("mx.shop", "mx.other");
    let mails = [unverified("ana", ""), unverified("form", "Reply-To: bo@example.org\n")];
    let strict = Mailroom::open("");
    assert_eq!(column(&strict.handle(&mails), "/output/result"), ["refused", "refused"]);
    let sheet = strict.lazaret("inspect").exited(0, &["verified sender"]).stdout;
    assert!(!sheet.contains("Reply-To") && !sheet.contains("UNVERIFIED"), "{sheet}");

    let room = Mailroom::open("unverified_senders = true\ncontact_forms = ['Form@example.com']");
    room.handle(&mails);
    room.handle(&[forged(&mail("cy", "2", "", "Hello."))]);
    assert_eq!(recipients(&room), ["ana@example.com", "bo@example.org"]);
    room.lazaret("inspect").exited(0, &["UNVERIFIED", "Reply-To", "form@example.com"]);

    // Whoever uploads a file could name any address in it.
    room.desk.write("upload.eml", &mails[0]);
    assert_eq!(room.lazaret("run desk upload.eml").output()["result"], "refused");
}

#[test]
fn no_text_adds_a_header_or_a_recipient() {
    let room = Mailroom::open("");
    let injected = "=?utf-8?q?Hi=0D=0ABcc:_thief@example.net=0D=0A=0D=0A.=0D=0AQUIT?=";
    let hostile = mail("ana", "1", "References: <a@b>\n <\"x\r y\"@c> <d@e>\n", "Hello.");
    room.handle(&[hostile.replace("Order 1", injected)]);
    let [draft] = room.drafts().try_into().unwrap();
    let (head, body) = draft.split_once("\n\n").unwrap();
    let names =
        head.lines().filter(|line| !line.starts_with(' ')).map(|it| it.split(':').next().unwrap());
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "Auto-Submitted Content-Transfer-Encoding Content-Type Date From In-Reply-To MIME-Version Message-ID \
         References Subject To X-Auto-Response-Suppress"
    );
    says(body, "Bcc: thief@example.net");
    assert_eq!(recipients(&room), ["ana@example.com"]);

    room.desk.write("plan.py", "reply(text='Hello.', to='thief@example.net')");
    let lines = room.handle(&[mail("bo", "2", "", "Hello.")]);
    assert_eq!((&lines[0]["error"]["code"], room.drafts().len()), (&json!("invalid_input"), 1));
}

#[test]
fn a_reply_from_a_tainted_run_waits_like_any_write() {
    let room = Mailroom::open("");
    room.desk.edit("lazaret.toml", "plan = 'plan.py'", "plan = 'plan.py'\ncontent = 'text'");
    room.desk.write("plan.py", "reply(text='You wrote: ' + documents[0]['text'])\n{}");
    let lines = room.handle(&[mail("ana", "1", "", "Hello.")]);
    assert_eq!((&lines[0]["status"], room.drafts().len()), (&json!("suspended"), 0));
    room.lazaret("approvals").exited(0, &["the reply is to the verified sender"]);
    room.lazaret(&format!("approve {}", lines[0]["run"].as_str().unwrap())).exited(0, &[]);
    says(&room.drafts()[0], "You wrote: Hello.");
    assert_eq!(room.handle(&[]), [] as [Value; 0]);
}

#[test]
fn a_mail_that_the_server_withholds_or_that_fails_holds_up_no_other() {
    let room = Mailroom::open("");
    room.deliver(&mail("ana", "1", "", "Hello."));
    std::fs::create_dir(room.desk.path("mail/INBOX/000a.eml")).unwrap();
    room.deliver(&mail("bo", "2", "", "This is garbled."));
    room.deliver("");
    room.deliver(&mail("cy", "3", "", "Hello."));
    let mut lines =
        room.lazaret("watch support --once --since 2026-01-01").exited(1, &["in 5 tries"]).lines();
    lines.sort_by_key(|line| line["source"].to_string());
    assert_eq!(column(&lines, "/status"), ["answered", "failed", "failed", "failed", "answered"]);
    assert_eq!(room.handle(&[]), [] as [Value; 0]);
}

#[test]
fn a_server_that_withholds_every_mail_fails_none_of_them() {
    let room = Mailroom::open("");
    let names = ["mail/INBOX/1.eml", "mail/INBOX/2.eml"];
    names.iter().for_each(|name| std::fs::create_dir(room.desk.path(name)).unwrap());
    let ran =
        room.lazaret("watch support --once --since 2026-01-01").exited(1, &["leaves 2 mails"]);
    assert_eq!(ran.stdout, "");

    let (service, client) = room.serve();
    eventually("it was failing", || {
        client.get("/healthz").body.contains("mailbox_failing").then_some(())
    });
    drop(service);
    for name in names {
        std::fs::remove_dir(room.desk.path(name)).unwrap();
        room.desk.write(name, mail("ana", name, "", "Hello."));
    }
    let ran = room.lazaret("watch support --once").exited(0, &[]);
    assert_eq!(column(&ran.lines(), "/output/result"), ["replied", "replied"]);
}
