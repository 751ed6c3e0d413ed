//! The operator's limits on arguments.

use super::*;
use crate::mock::{Act, Provider};
use crate::support::{Desk, closed_address, says};

fn shop() -> Provider {
    Provider::start("openai-chat", &[Act::Raw(200, String::new(), "{}".to_owned())])
}

fn table(url: &str, more: &str) -> String {
    format!(
        "[tools.pay]\neffect = 'write'\nurl = '{url}'\ninput_schema.properties = {{ to = {{}}, amount = {{}} }}\n{more}\n"
    )
}

#[tokio::test]
async fn a_refund_is_held_to_its_maximum_and_its_total() {
    let shop = shop();
    let (config, _) =
        office("tool:pay", "", &table(&shop.url, "bounds.amount = { maximum = 50, total = 80 }"));
    let amounts = [json!(50.01), json!("5"), json!(-1), json!(50), json!(31), json!(30)];
    let mut calls = amounts.map(|amount| json!(["pay", {"amount": amount}])).to_vec();
    calls.push(json!(["pay", {}]));
    let report = boss(config, &calls).await;
    assert_eq!(
        refusals(output(&report)).iter().map(|code| code == "-").collect::<Vec<_>>(),
        [false, false, false, true, false, true, false]
    );
    assert_eq!(shop.seen().len(), 2);
    says(&caveats(&report)[0], "the `amount` of a call to `pay` must be a number from 0 to 50");
    says(&caveats(&report)[1], "may come to 80 at most");
}

#[tokio::test]
async fn calls_at_once_cannot_pass_a_total_together() {
    let shop = shop();
    let (config, _) = office("tool:pay", "", &table(&shop.url, "bounds.amount.total = 50"));
    run(config, "boss", json!({"turns": [vec![json!(["pay", {"amount": 20}]); 8]]})).await;
    assert_eq!(shop.seen().len(), 2);
}

#[tokio::test]
async fn a_reply_goes_only_to_the_sender() {
    let shop = shop();
    let (config, _) = office(
        "tool:pay",
        "",
        &table(&shop.url, "bounds.to.is = 'sender'\nsealed_arguments = ['to']"),
    );
    let address = |note| json!(["clerk", {"say": {"note": note}}]);
    let calls = [
        address("eve@example.net"),
        address("Ana@example.com"),
        json!(["pay", {"to": "@/0/note"}]),
        json!(["pay", {"to": "@/1/note"}]),
    ];
    assert_eq!(
        refusals(output(&boss(config.clone(), &calls).await)),
        ["-", "-", "permission_denied", "-"]
    );
    let without_mail = run(config, "boss", calling("pay", json!({"to": "ana@example.com"}))).await;
    assert_eq!(refusals(output(&without_mail)), ["permission_denied"]);
}

#[test]
fn a_rule_that_would_hold_nothing_is_an_error() {
    for (line, cause) in [
        ("bounds.amuont.maximum = 5", "did you mean `amount`?"),
        ("bounds.amount.max = 5", "did you mean `maximum`?"),
        ("bounds.amount = {}", "it is empty"),
        ("bounds.amount.maximum = nan", "not finite"),
        ("bounds.to.is = 'author'", "unknown value `author`"),
        ("sealed_arguments = ['text']", "`text` is not among"),
        ("approval = 'sometimes'", "when_tainted"),
    ] {
        let rights = allow("tool:pay effect:write");
        let model = "[models.default]\napi = 'scripted'\nreplies = []";
        let config = format!(
            "[scope]\n{rights}{}{}{model}",
            agent("boss", &rights),
            table(&format!("http://{}/", closed_address()), line)
        );
        Desk::new().with("lazaret.toml", config).run("boss").refused(&[cause]);
    }
}
