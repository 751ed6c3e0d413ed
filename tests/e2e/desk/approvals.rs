//! Answering a waiting call, in the console and through the API.

use serde_json::{Value, json};

use super::Mailroom;
use super::fixture::{Person, forged, mail, page_of_call, page_of_run, runs_with, waiting_call};
use crate::mock::{Act, Provider};
use crate::support::service::{Client, Reply, Running, eventually, path_of};
use crate::support::{column, says};

const WORDS: &str = "My <b>chairs</b> broke. I want 480 euros.";

/// A desk at which one large refund waits.
fn waiting(more: &str) -> (Mailroom, Running, Client, Value) {
    let room = Mailroom::open(more);
    let (service, client) = room.serve();
    room.deliver(&mail("bo", "55200", "", &format!("{WORDS}\n> Your chairs are on their way.")));
    let call = waiting_call(&client);
    runs_with(&client, "suspended", 1);
    (room, service, client, call)
}

fn route_of(call: &Value) -> String {
    format!("/v1/approvals/{}", call["call"].as_str().unwrap())
}

#[test]
fn an_approver_sees_the_call_the_rule_the_mail_and_where_each_value_came_from() {
    let (room, _service, client, call) = waiting("");
    let lead = Person::sign_in(&client, "lead");
    let queue = lead.page("/console");
    for words in
        ["More than 50 needs a colleague", "Waiting ", "bo@example.com", &page_of_call(&call)]
    {
        says(&queue, words);
    }
    let page = lead.page(&page_of_call(&call));
    for words in [
        "args.amount &lt;= 50",
        "Verified sender",
        "My &lt;b&gt;chairs&lt;/b&gt; broke. I want <mark title=\"Used as amount\">480</mark> euros.",
        "<span class=\"quoted\">&gt; Your chairs are on their way.",
        "Appears in <a href=\"#document-0\">the mail</a>",
        "Has text that was copied from",
        "<strong>look</strong>",
    ] {
        says(&page, words);
    }
    assert_eq!(room.shop.payments().len(), 0);

    assert_eq!(lead.submit(&page_of_call(&call), "action=approve").status, 303);
    runs_with(&client, "answered", 1);
    assert_eq!((room.shop.payments().len(), room.drafts().len()), (1, 1));
    assert_eq!(column(&room.audit("approval"), "/by"), ["-", "lead"]);
    says(&lead.page("/console"), "Nothing waits for you.");
    room.lazaret("audit verify").exited(0, &[]);
}

#[test]
fn a_sender_who_is_not_verified_is_shown_as_that() {
    let room = Mailroom::open("");
    let (_service, client) = room.serve();
    room.deliver(&forged(&mail("bo", "1", "", WORDS)));
    let page = Person::sign_in(&client, "lead").page(&page_of_call(&waiting_call(&client)));
    says(&page, "Not verified");
    assert!(!page.contains("Verified sender"));
}

#[test]
fn a_token_that_only_approves_does_not_see_the_mail() {
    let (_room, _service, client, call) = waiting("");
    let (blind, api) = (Person::sign_in(&client, "blind"), client.bearing("blind"));
    let pages = ["/console", &page_of_call(&call), "/console/runs", "/console/overview"];
    let seen = String::from_iter(pages.map(|path| blind.page(path)));
    says(&seen, "The mail is hidden.");
    let seen = seen + &api.get(&route_of(&call)).body + &api.get("/v1/runs?tenant=support").body;
    assert!(!seen.contains("chairs") && !seen.contains("bo@example.com"), "{seen}");
    assert_eq!(blind.0.get(&page_of_run(&call)).status, 404);
    api.get(&path_of(&call)).refused(404, "not_found");

    says(&client.bearing("lead").get(&route_of(&call)).json(200)["evidence"].to_string(), "chairs");
    assert_eq!(blind.submit(&page_of_call(&call), "action=approve").status, 303);
    runs_with(&client, "answered", 1);
}

#[test]
fn a_denial_keeps_its_reason_for_colleagues() {
    let (room, _service, client, call) = waiting("");
    let lead = Person::sign_in(&client, "lead");
    lead.submit(&page_of_call(&call), "action=deny&reason=Third+claim+%3Cthis%3E+month");
    runs_with(&client, "answered", 1);
    let result = client.bearing("lead").result(&call);
    assert_eq!((&result["output"]["result"], room.shop.payments().len()), (&json!("refused"), 0));
    says(&result["caveats"].to_string(), "Third claim <this> month");
    says(&lead.page(&page_of_call(&call)), "lead denied it");
    says(&lead.page(&page_of_call(&call)), "Third claim &lt;this&gt; month");
    let answer = room.audit("approval").pop().unwrap();
    assert_eq!((&answer["answer"], &answer["by"]), (&json!("refused"), &json!("lead")));
    assert!(!room.lazaret("audit export").stdout.contains("Third claim"));
}

#[test]
fn a_changed_call_passes_every_check_again_and_takes_the_place_of_the_first() {
    let (room, _service, client, call) = waiting("");
    let (lead, path) = (Person::sign_in(&client, "lead"), page_of_call(&call));
    for (typed, cause) in [
        ("5000", "Nobody is paid more than 1000"),
        ("99.5", "amount/type"),
        ("1%2C5", "must be a number"),
        ("480", "No argument was changed"),
    ] {
        let refused = lead.submit(&path, &format!("action=change&argument-0={typed}"));
        assert_eq!(refused.status, 422, "{refused:?}");
        says(&refused.body, cause);
        assert_eq!(waiting_call(&client)["arguments"], call["arguments"]);
    }
    assert_eq!(room.shop.payments().len(), 0);

    assert_eq!(lead.submit(&path, "action=change&argument-0=240").status, 303);
    let run = runs_with(&client, "answered", 1).remove(0);
    assert_eq!(room.shop.payments(), [json!({"amount": 240, "note": "Order 55200"})]);
    let result = client.bearing("lead").result(&run);
    assert_eq!(column(result["caveats"].as_array().unwrap(), "/code"), ["call_changed"]);
    says(&lead.page(&path), "lead changed and approved it");
    let (asked, made) = (room.audit("approval").remove(0), room.audit("write_began").remove(0));
    assert_ne!(asked["arguments_sha256"], made["arguments_sha256"]);
    room.lazaret(&format!("replay {}", run["run"].as_str().unwrap())).exited(0, &[]);
    room.lazaret("audit verify").exited(0, &[]);
}

#[test]
fn an_approver_is_told_when_a_quota_refuses_the_approved_call() {
    let room = Mailroom::open("");
    room.desk.edit(
        "lazaret.toml",
        "rules = [",
        "quotas = [{ sum = 'args.amount', maximum = 100 }]\nrules = [",
    );
    let (_service, client) = room.serve();
    room.deliver(&mail("bo", "1", "", WORDS));
    let (lead, call) = (Person::sign_in(&client, "lead"), waiting_call(&client));
    lead.submit(&page_of_call(&call), "action=approve");
    runs_with(&client, "answered", 1);
    let queue = format!("/console/approvals?answered={}", call["call"].as_str().unwrap());
    for page in [queue, page_of_call(&call)].map(|path| lead.page(&path)) {
        for words in ["notice bad", "The call failed.", "would go over its quota"] {
            says(&page, words);
        }
    }
    assert_eq!(room.shop.payments().len(), 0);
}

#[test]
fn a_call_that_waits_beside_others_shows_what_became_of_them() {
    let room = Mailroom::open(
        "[agents.clerk]\ninstructions = 'Pay.'\ncontent = 'sealed'\noutput_schema = {}\n\
         allow = ['model:default', 'tool:pay', 'effect:write']",
    );
    room.desk.edit("lazaret.toml", "agent = 'desk'", "agent = 'clerk'");
    let calls = [20, 300, 400]
        .map(|it| format!("{{ name = 'pay', arguments = '{{\"amount\": {it}}}' }}"))
        .join(", ");
    room.desk.edit(
        "lazaret.toml",
        "replies = [",
        &format!("replies = [{{ tool_calls = [{calls}] }},"),
    );
    let (_service, client) = room.serve();
    room.deliver(&mail("bo", "1", "", "Hello."));
    runs_with(&client, "suspended", 1);
    let (lead, api) = (Person::sign_in(&client, "lead"), client.bearing("lead"));
    let waiting = api.get("/v1/approvals").json(200)["approvals"].take();
    let amounts_shown = || {
        let case = api.get(&route_of(&waiting[1])).json(200);
        Vec::from_iter(
            case["evidence"]["calls"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["arguments"]["amount"].clone()),
        )
    };
    says(&lead.page(&page_of_call(&waiting[1])), "It waits too.");
    assert_eq!(amounts_shown(), [20]);

    lead.submit(&page_of_call(&waiting[0]), "action=approve");
    eventually("the payment was shown", || (amounts_shown().len() == 2).then_some(()));
    says(&lead.page(&page_of_call(&waiting[1])), "Answered: lead approved it. The call was made.");
}

#[test]
fn of_two_answers_the_first_stands_and_the_second_person_is_told() {
    let (room, _service, client, call) = waiting("");
    let path = page_of_call(&call);
    let forms = [("lead", "approve"), ("deputy", "deny")].map(|(token, action)| {
        let person = Person::sign_in(&client, token);
        (format!("guard={}&action={action}", person.guard(&path)), person)
    });
    let [approval, denial] = forms.map(|(form, person)| person.0.send(&path, form)).map(Reply::of);
    runs_with(&client, "answered", 1);
    let (first, second, outcome, payments) = match approval.status {
        303 => (approval, denial, "lead approved it", 1),
        _ => (denial, approval, "deputy denied it", 0),
    };
    assert_eq!((first.status, second.status, room.shop.payments().len()), (303, 409, payments));
    says(&second.body, outcome);
    says(
        &client
            .bearing("blind")
            .post(&route_of(&call), r#"{"approve": true}"#)
            .refused(404, "not_found"),
        outcome,
    );
}

#[test]
fn the_api_changes_a_call_too() {
    let (room, _service, client, call) = waiting("");
    let answer = |body: Value| client.bearing("lead").post(&route_of(&call), body.to_string());
    answer(json!({"approve": false, "arguments": {}})).refused(422, "invalid_input");
    answer(json!({"approve": true, "arguments": {"amount": 60, "note": "Half"}})).json(202);
    runs_with(&client, "answered", 1);
    assert_eq!(room.shop.payments(), [json!({"amount": 60, "note": "Half"})]);
}

#[test]
fn the_webhook_gets_a_link_and_no_text_of_the_customers_once_it_is_up() {
    let acts = [503, 200].map(|status| Act::Raw(status, String::new(), "ok".to_owned()));
    let (slack, room) = (
        Provider::start("openai-chat", &acts),
        Mailroom::open("[console]\nurl = 'https://desk.shop.example'\nwebhook_env = 'HOOK'"),
    );
    let hook = format!("{}/secret-path", slack.url);
    let (service, client) = Running::serving(room.command("serve").env("HOOK", &hook));
    room.deliver(&mail("bo", "55200", "", WORDS));
    let (call, told) =
        (waiting_call(&client), eventually("it was told again", || slack.seen().get(1).cloned()));
    let link = format!("https://desk.shop.example{}", page_of_call(&call));
    let text = format!("`desk` would call `pay` for `support`, and waits for approval: {link}");
    assert_eq!(told.body, json!({"text": text, "unfurl_links": false}));
    assert!(!service.log().contains("secret-path") && !service.log().contains("bo@example"));
}
