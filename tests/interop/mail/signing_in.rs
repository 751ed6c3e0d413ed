//! TLS, passwords and OAuth, and what is said when one of them is wrong.

use serde_json::json;

use super::{LiveDesk, header};
use crate::mail_desk::mail;
use crate::support::{column, ran, says};

#[test]
fn a_wrong_password_folder_or_certificate_is_named_by_doctor_and_at_the_start() {
    let live = LiveDesk::open("folder = 'INBOX'");
    live.lazaret("doctor").exited(0, &["announces new mail", "SMTP server accepts it"]);
    let check = |variable: &str, value: &str, cause: &str| {
        for (arguments, code) in
            [("doctor", 1), ("watch support", 2), ("serve --listen 127.0.0.1:0", 2)]
        {
            let said = ran(live.command(arguments).env(variable, value), b"")
                .exited(code, &["support", cause]);
            assert!(!format!("{said:?}").contains("hunter2"), "{said:?}");
        }
    };
    check("MAIL_PASSWORD", "hunter2", "refused the password of `help@shop.example`");
    check("SSL_CERT_FILE", "worker.pem", "the TLS certificate of imaps://");
    live.desk.edit("lazaret.toml", "smtps://127.0.0.1", "smtps://localhost");
    check("UNUSED", "", "the TLS certificate of smtps://");
    live.desk.edit("lazaret.toml", "'INBOX'", "'Suport'");
    check("UNUSED", "", "has no folder `Suport`");
}

#[test]
fn starttls_is_used_off_loopback_and_a_server_without_it_is_refused() {
    let live = LiveDesk::open("");
    let elsewhere = |service| live.servers.address(service).replace("127.0.0.1", "127.0.0.2");
    for (scheme, old, new) in [("imap", "imaps", "imap"), ("smtp", "submissions", "submission")] {
        let old = format!("{scheme}s://{}", live.servers.address(old));
        live.desk.edit("lazaret.toml", &old, &format!("{scheme}://{}", elsewhere(new)));
    }
    live.servers.deliver(&mail("ana", "1", "", "Hello."));
    assert_eq!(live.once("--since 1d")[0]["output"]["result"], "replied");
    ran(live.command("doctor").env("SSL_CERT_FILE", "worker.pem"), b"").exited(1, &["certificate"]);

    live.desk.edit("lazaret.toml", &elsewhere("submission"), &elsewhere("smtp"));
    live.lazaret("doctor").exited(1, &["does not offer STARTTLS"]);
}

#[test]
fn oauth_works_with_either_grant_and_outlives_a_replaced_or_revoked_token() {
    let live = LiveDesk::open("");
    let oauth = format!(
        "oauth = {{ token_url = 'http://{}/token', client_id = 'desk', client_secret_env = 'SECRET', scope = 'mail', refresh_token_env = 'REFRESH' }}",
        live.servers.address("oauth")
    );
    live.desk.edit("lazaret.toml", "password_env = 'MAIL_PASSWORD'", &oauth);
    let watch = |secret: &str, refresh: &str| {
        ran(
            live.command("watch support --once --since 1d")
                .env("SECRET", secret)
                .env("REFRESH", refresh),
            b"",
        )
    };
    let answer = |id: &str| {
        live.servers.deliver(&mail("ana", id, "", "Hello."));
        assert_eq!(watch("client secret", "first-refresh-token").output()["result"], "replied");
    };
    // The second start needs the refresh token that the first was given.
    answer("1");
    answer("2");
    watch("client secret", "expired").refused(&["invalid_grant", "The token has expired."]);
    watch("wrong", "first-refresh-token").refused(&["invalid_client"]);

    live.desk.edit("lazaret.toml", ", refresh_token_env = 'REFRESH'", "");
    let mut watcher = crate::support::service::Running::start(
        live.command("watch support").env("SECRET", "client secret"),
    );
    watcher.logged("Watching");
    live.desk.write("revoke", "");
    live.servers.deliver(&mail("ana", "3", "", "Hello."));
    live.sent(3);
    let requests = live.lines("tokens.jsonl", 6);
    assert_eq!(column(&requests[4..6], "/grant_type"), ["client_credentials"; 2]);
    assert_eq!(requests[4]["scope"], "mail");
}

#[test]
fn a_reply_has_one_recipient_whatever_its_text_and_a_refused_one_is_not_in_doubt() {
    let live = LiveDesk::open("");
    let text = r"Grüße\r\n.\r\nRCPT TO:<thief@example.net>\r.\rDATA\n.\nBcc: thief@example.net";
    live.desk.write("plan.py", format!("reply(text='{text}')\n{{}}"));
    live.servers.deliver(
        &mail("ana", "1", "Cc: eve@example.net\n", "Hello.")
            .replace("Order 1", "=?utf-8?q?St=C3=BChle=0ATo:_x@y?="),
    );
    live.once("--since 1d");
    let [sent] = live.sent(1).try_into().unwrap();
    assert_eq!(
        (&sent["from"], &sent["to"]),
        (&json!("help@shop.example"), &json!(["ana@example.com"]))
    );
    assert_eq!(header(&sent, "subject"), "Re: Stühle To: x@y");
    assert_eq!(
        sent["text"].as_str().unwrap().trim_end(),
        "Grüße\n.\nRCPT TO:<thief@example.net>\n.\nDATA\n.\nBcc: thief@example.net"
    );
    assert_eq!(live.servers.flags("Sent"), ["\\Seen"]);

    live.desk.write("reject", "");
    live.servers.deliver(&mail("bo", "2", "", "Hello."));
    says(&live.lazaret("watch support --once").ended("failed", "tool_failed"), "refused the reply");
    assert_eq!(live.servers.flags("Sent").len(), 1);
}

#[test]
fn a_reply_waits_for_a_server_that_is_down_or_defers_it_and_the_refund_is_paid_once() {
    let live = LiveDesk::open("");
    live.desk.write("defer", "");
    live.servers.deliver(&mail("ana", "1", "", "Please send 20 euros."));
    let deferred = live.lazaret("watch support --once --since 1d");
    let line = deferred.lines().remove(0);
    says(&deferred.ended("suspended", "suspended"), "cannot take the reply now");

    // The SMTP server speaks no TLS, so this is a server that cannot be used.
    let (working, broken) = (live.servers.address("submissions"), live.servers.address("smtp"));
    live.desk.edit("lazaret.toml", &working, &broken);
    let resume = format!("resume {}", line["run"].as_str().unwrap());
    says(&live.lazaret(&resume).ended("suspended", "suspended"), "cannot be reached");

    live.desk.edit("lazaret.toml", &broken, &working);
    std::fs::remove_file(live.desk.path("defer")).unwrap();
    live.lazaret("watch support --once").exited(0, &[]);
    assert_eq!((live.sent(1).len(), live.shop.payments().len()), (1, 1));
}

#[test]
fn a_draft_goes_to_the_folder_that_the_server_marks_and_needs_no_smtp() {
    let live = LiveDesk::open("");
    live.desk.edit("lazaret.toml", "smtp = ", "# ");
    live.desk.edit("lazaret.toml", "mailbox = 'support'", "mailbox = 'support'\ndraft = true");
    live.servers.deliver(&mail("ana", "1", "", "Hello."));
    live.once("--since 1d");
    assert_eq!(
        (live.servers.flags("Entw&APw-rfe"), live.sent(0).len()),
        (vec!["\\Draft".to_owned()], 0)
    );
}
