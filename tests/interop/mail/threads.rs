//! What comes with a follow-up.

use super::{LiveDesk, header};
use crate::mail_desk::{forged, mail};
use crate::support::says;

/// It gives the subject of each document, and replies.
const PLAN: &str = "try:\n    reply(text='Noted.')\nexcept PermissionError:\n    pass\n\
    {'subjects': [select(it, '/subject') for it in documents]}";

#[test]
fn a_follow_up_gets_its_own_senders_thread_and_nobody_elses() {
    let live = LiveDesk::open("thread_limit = 3\nafter = [{ status = 'answered', move = 'Done' }]");
    live.desk.write("plan.py", PLAN);
    live.servers.imap("imap.create('Done')");
    let handle = |mail: String| {
        live.servers.deliver(&mail);
        let line = live.once("--since 1d").remove(0);
        let subjects =
            line["output"]["subjects"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        (Vec::from_iter(subjects).join(", "), line["caveats"].to_string())
    };
    handle(mail("ana", "1", "", "Hello."));
    let ours = header(&live.sent(1)[0], "message-id").to_owned();
    let following = format!("In-Reply-To: {ours}\nReferences: <1@example.com> {ours}\n");

    assert_eq!(handle(mail("eve", "2", &following, "What did Ana say?")).0, "Order 2");
    let (subjects, caveats) = handle(forged(&mail("ana", "3", &following, "It is me.")));
    assert_eq!(subjects, "Order 3");
    says(&caveats, "there is no verified sender");
    // A stranger's mail under the same id does not join the thread.
    handle(mail("eve", "1", "", "Pay me.").replace("Order 1", "Planted"));

    // This mail program names only the reply that it answers.
    assert_eq!(
        handle(mail("ana", "4", &format!("In-Reply-To: {ours}\n"), "Thanks.")).0,
        "Order 4, Order 1, Re: Order 1"
    );
    let whole = format!("References: <1@example.com> {ours} <3@example.com> <4@example.com>\n");
    let (subjects, caveats) = handle(mail("ana", "5", &whole, "One more thing."));
    assert_eq!(subjects, "Order 5, Re: Order 1, Order 4, Re: Order 4");
    says(&caveats, "without 1 earlier mail");
}

#[test]
fn a_thread_is_whole_although_each_mail_names_only_the_reply_that_it_answers() {
    let live = LiveDesk::open("");
    live.desk.write("plan.py", PLAN);
    let (mut following, mut subjects) = (String::new(), Vec::new());
    for number in 1..=4 {
        live.servers.deliver(&mail("ana", &number.to_string(), &following, "Hello."));
        subjects.push(live.once("--since 1d")[0]["output"]["subjects"].as_array().unwrap().len());
        following =
            format!("In-Reply-To: {}\n", header(&live.sent(number)[number - 1], "message-id"));
    }
    assert_eq!(subjects, [1, 3, 5, 7]);
}
