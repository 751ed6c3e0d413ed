//! A large refund from its mail to its follow-up, with the service killed at every step.

use serde_json::json;

use super::{LiveDesk, header};
use crate::mail_desk::{Person, mail, page_of_call, page_of_run, runs_with, waiting_call};
use crate::support::service::{Client, eventually};

/// Says in the console what became of the one write that is in doubt.
fn settle(client: &Client, action: &str) {
    let (run, lead) =
        (runs_with(client, "outcome_unknown", 1).remove(0), Person::sign_in(client, "lead"));
    // A service that has just started resumes the run, and shows no form until that has ended.
    let field = r#"name="call" value=""#;
    let page = eventually("the write could be settled", || {
        Some(lead.page(&page_of_run(&run))).filter(|page| page.contains(field))
    });
    let call = crate::mail_desk::between(&page, field, "\"");
    assert_eq!(
        lead.submit(&page_of_run(&run), &format!("action={action}&call={call}")).status,
        303
    );
}

fn wait_until_held(live: &LiveDesk) {
    eventually("the SMTP server held a mail", || std::fs::remove_file(live.desk.path("held")).ok());
}

#[test]
fn one_refund_is_paid_and_one_reply_is_sent() {
    let live = LiveDesk::open("");
    live.desk.edit("plan.py", "        reply(", "            look(paid=True)\n        reply(");

    // While it is down, and then while it looks the order up.
    drop(live.serve());
    live.servers.deliver(&mail("bo", "55200", "", "I want 480 euros."));
    live.shop.stall_at(Some(1));
    let service = live.serve();
    live.shop.wait_for(1, "/look");
    drop(service);

    // While the call waits.
    live.shop.stall_at(Some(3));
    let (service, client) = live.serve();
    let call = waiting_call(&client);
    drop(service);

    // While the approved refund is being paid.
    let (service, client) = live.serve();
    runs_with(&client, "suspended", 1);
    Person::sign_in(&client, "lead").submit(&page_of_call(&call), "action=approve");
    live.shop.wait_for(1, "/pay");
    drop(service);

    // Between the refund and the reply.
    live.shop.stall_at(Some(4));
    let (service, client) = live.serve();
    settle(&client, "done&result=true");
    live.shop.wait_for(3, "/look");
    drop(service);

    // While the reply is being sent.
    live.desk.write("hold-rcpt", "");
    let service = live.serve();
    wait_until_held(&live);
    drop(service);
    std::fs::remove_file(live.desk.path("hold-rcpt")).unwrap();
    let (service, client) = live.serve();
    settle(&client, "not-done");
    runs_with(&client, "answered", 1);
    drop(service);

    // While the follow-up's reply, which the server has taken, is not yet confirmed.
    let [first] = live.sent(1).try_into().unwrap();
    let headers = format!("In-Reply-To: {}\n", header(&first, "message-id"));
    live.servers.deliver(&mail("bo", "55200-b", &headers, "Thank you."));
    live.desk.write("hold-data", "");
    let service = live.serve();
    wait_until_held(&live);
    drop(service);
    std::fs::remove_file(live.desk.path("hold-data")).unwrap();
    let (_service, client) = live.serve();
    settle(&client, "done&result=%7B%22reply%22%3A%22sent%22%7D");

    let follow_up = runs_with(&client, "answered", 2).remove(0);
    assert_eq!(
        client.bearing("lead").result(&follow_up)["output"],
        json!({"result": "replied", "documents": 3})
    );
    assert_eq!(live.shop.payments(), [json!({"amount": 480, "note": "Order 55200"})]);
    let sent = live.sent(2);
    assert_eq!(
        Vec::from_iter(sent.iter().map(|it| header(it, "in-reply-to"))),
        ["<55200@example.com>", "<55200-b@example.com>"]
    );
    live.lazaret("audit verify").exited(0, &[]);
}
