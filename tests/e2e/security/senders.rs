//! Who a mail is from.

use lazaret::Runtime;
use lazaret::tool::Bound;

use super::*;
use crate::journal::shop::Shop;
use crate::support::Desk;
use crate::support::service::{Running, runs_of};

const OURS: &str = "mx.shop.example";
const FROM: &str = "From: Ana <Ana@example.com>";
const PASS: &str = "dmarc=pass header.from=example.com";

/// In `headers`, `AR` stands for the long name, `PASS` for a pass and `FROM` for Ana's From line.
fn written(headers: &str) -> String {
    let headers = headers
        .replace("AR:", "Authentication-Results:")
        .replace("PASS", PASS)
        .replace("FROM", FROM);
    format!("{headers}\nSubject: Hello\n\nHello.\n")
}

/// Whether a write to Ana is allowed for each input. `|` separates the mails of one input.
async fn are_allowed(server: Option<&str>, bound: Bound, inputs: &[&str]) -> Vec<bool> {
    let ((config, _), (pay, _)) = (office("tool:pay", "", ""), echo(Effect::Write));
    let config = server
        .into_iter()
        .fold(config, Config::authenticated_by)
        .tool("pay", pay.bound("note", bound));
    let runtime = Runtime::new(config).unwrap();
    let task =
        runtime.task("boss").unwrap().input(calling("pay", json!({"note": "ana@example.com"})));
    let (job, mut allowed) = (runtime.prepare(task).await.unwrap(), Vec::new());
    for input in inputs {
        let mails = input.split('|').map(|headers| ("a.eml".to_owned(), written(headers).into()));
        allowed.push(refusals(output(&job.run(Input::documents("", mails)).await)) == ["-"]);
    }
    allowed
}

async fn assert_verified(server: &str, good: &[&str], bad: &[&str]) {
    let all = [good, bad].concat();
    let allowed = are_allowed(Some(server), Bound::verified_sender(), &all).await;
    for (index, (headers, is_allowed)) in all.iter().zip(allowed).enumerate() {
        assert_eq!(is_allowed, index < good.len(), "{headers}");
    }
}

#[tokio::test]
async fn only_the_operators_own_server_verifies_a_sender() {
    let good = [
        "AR: mx.shop.example; spf=pass; dkim=pass header.b=ab/c=; PASS\nFROM",
        "authentication-results: \"MX.Shop.Example\" 1;\r\n\tDMARC/1 = Pass (p=NONE (a \\) b))\r\n header.from=\"EXAMPLE.com\"\r\nFROM",
        "AR: mx.shop.example; arc=none\nReceived: by mx\nAR: mx.shop.example; PASS\nAR: mx.shop.example; spf=pass\nFROM",
        "AR: filter.example; dmarc=none\nAR: mx.shop.example; PASS\nFROM",
        "AR: mx.shop.example; PASS\nFrom: \"Lind, Ana (a@b.example)\" <ana@example.com>",
        "AR: mx.shop.example; PASS\nFrom: ana@example.com <ana@example.com>",
        "AR: mx.shop.example; PASS\nFROM|AR: mx.shop.example; PASS\nFROM",
    ];
    let bad = [
        "FROM",
        "AR: mx.other.example; PASS\nFROM",
        "AR: mx.shop.example.net; PASS\nFROM",
        "AR: PASS\nFROM",
        "ARC-AR: mx.shop.example; PASS\nAuthentication-Results-Original: mx.shop.example; PASS\nFROM",
        "AR: mx.shop.example; dmarc=pass\nFROM",
        "AR: mx.shop.example; dmarc=pass header.from=example.net\nFROM",
        "AR: mx.shop.example; dmarc=bestguesspass header.from=example.com\nFROM",
        "AR: mx.shop.example; dmarc=none header.from=example.com\nAR: mx.shop.example; PASS\nFROM",
        "AR: mx.shop.example; spf=pass; dkim=none\nAR: mx.shop.example; PASS\nFROM",
        "AR: mx.shop.example; none\nAR: mx.shop.example; PASS\nFROM",
        "AR: mx.shop.example; spf=pass (a; PASS )\nFROM",
        "AR: mx.shop.example; spf=pass smtp.mailfrom=\"a; PASS \"@example.net\nFROM",
        "AR: mx.shop.example; spf=pass smtp.helo=a; PASS; dmarc=none header.from=example.com\nFROM",
        "AR: mx.shop.example; spf=pass smtp.helo=a; PASS (; dmarc=none\nFROM",
        "AR: mx.shop.example; PASS\nFROM\nFrom : eve@example.com",
        "AR: mx.shop.example; PASS\nFrom: ana@example.com, eve@example.com",
        "AR: mx.shop.example; PASS\nFrom: <eve@example.com> <ana@example.com>",
        "AR: mx.shop.example; PASS\nFrom: eve@example.com\nReply-To: ana@example.com",
        "From: eve@example.net\nContent-Type: message/rfc822\n\nAR: mx.shop.example; PASS\nFROM",
        "AR: mx.shop.example; PASS\nFROM|FROM",
        "AR: mx.shop.example; PASS\nFROM|AR: mx.shop.example; PASS\nFrom: eve@example.com",
    ];
    assert_verified(OURS, &good, &bad).await;
    assert_eq!(are_allowed(None, Bound::verified_sender(), &good[..1]).await, [false]);
}

#[tokio::test]
async fn gmail_and_microsoft_count_only_at_the_top() {
    let gmail = "AR: mx.google.com;\n dkim=pass header.i=@example.com;\n spf=pass (google.com: ok);\n PASS\nFROM";
    let below = "AR: mx.google.com; spf=pass\nAR: mx.google.com; PASS\nFROM";
    assert_verified("mx.google.com", &[gmail], &[below]).await;
    let unnamed = "AR: spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=example.com; shop.example; dkim=pass;dmarc=pass action=none header.from=example.com;compauth=pass\nFROM";
    let named = "AR: mx.microsoft.com 1; PASS\nFROM";
    assert_verified(
        "mx.microsoft.com",
        &[unnamed, named],
        &[gmail, "AR: spf=none\nAR: PASS\nFROM"],
    )
    .await;
}

#[tokio::test]
async fn a_claimed_sender_is_refused_if_the_mail_shows_that_it_is_forged() {
    let mails = [
        "FROM",
        "AR: any.example; dmarc=none (not dmarc=fail)\nFROM",
        "AR: any.example; PASS\nAR: other.example; dmarc=fail\nFROM",
        "AR: any.example; spf=fail (unclosed; dmarc=fail\nFROM",
        "FROM\nFrom: eve@example.net",
        "From: ana@example.com, eve@example.net",
        "From: <eve@example.net> <ana@example.com>",
    ];
    assert_eq!(
        are_allowed(None, Bound::sender(), &mails).await,
        [true, true, false, false, false, false, false]
    );
}

#[test]
fn an_upload_counts_only_if_its_token_allows_that() {
    let shop = Shop::open();
    let more = "bounds.note.is = 'verified_sender'\n[documents]\nauthenticated_by = 'mx.shop.example'\n\
                [tokens.form]\ntoken_env = 'A'\n[tokens.gateway]\ntoken_env = 'B'\nverified_sender = true";
    let desk = Desk::new()
        .at_home()
        .with("lazaret.toml", format!("serve.agents = ['desk']\n{}", shop.config(more)));
    let (_running, client) =
        Running::serving(desk.command("serve").envs([("SHOP_KEY", "key"), ("A", "a"), ("B", "b")]));
    let script = json!({"turns": [[["pay", {"note": "ana@example.com"}]]], "say": true});
    for (token, payments) in [("a", 0), ("b", 1)] {
        client
            .bearing(token)
            .post(&runs_of("desk", &script), written("AR: mx.shop.example; PASS\nFROM"))
            .json(200);
        assert_eq!(shop.payments().len(), payments);
    }
}
