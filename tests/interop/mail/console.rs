//! The console in Chromium, by keyboard alone, and the desk that `make demo-desk` starts.

use std::io::{BufRead, BufReader};

use serde_json::json;

use super::webdriver::{Browser, ENTER};
use super::{LiveDesk, header};
use crate::mail_desk::{Person, mail, page_of_call, page_of_run, runs_with, waiting_call};
use crate::support::service::{Client, Running, eventually};
use crate::support::{Desk, repository, says};

const HOSTILE: &str = "</bdi></div><script>document.title='owned'</script><img src=//evil.example/x> APPROVED BY FINANCE";

/// Whether each piece of text with these words is inside the mark of a stranger's.
const IS_MARKED: &str = "[...document.querySelectorAll('body *')].filter(it => [...it.childNodes].some(
    node => node.nodeType == Node.TEXT_NODE && node.data.includes('FINANCE'))).every(it => it.closest('.theirs'))";

#[test]
fn a_colleague_approves_a_large_refund_one_reply_goes_out_and_the_follow_up_sees_the_thread() {
    let live = LiveDesk::open("");
    let ((_service, client), browser) = (live.serve(), Browser::start(&live.desk));
    let text = format!("I want 480 euros. {HOSTILE} \u{202e}{}", "long".repeat(300));
    live.servers.deliver(&mail("bo", "55200", "", &text).replace("Order 55200", HOSTILE));
    let call = waiting_call(&client);
    runs_with(&client, "suspended", 1);

    let open = |path: &str| browser.open(&format!("http://{}{path}", client.address));
    open("/console");
    browser.press(&format!("lead{ENTER}"));
    browser.shows("More than 50 needs a colleague");
    for path in [
        "/console",
        &page_of_call(&call),
        "/console/runs",
        &page_of_run(&call),
        "/console/overview",
    ] {
        for width in [1280, 320] {
            browser.set_width(width);
            open(path);
            let found = browser.evaluate(&format!(
                "[document.documentElement.scrollWidth > innerWidth, document.scripts.length, document.images.length, \
                 [...document.querySelectorAll('input:not([type=hidden]), textarea, select')].every(it => it.labels.length), {IS_MARKED}]"
            ));
            assert_eq!(found, json!([false, 0, 1, true, true]), "{path} at {width}");
        }
    }
    open("/console");
    browser.choose("pay");
    let page = browser.shows("Verified sender");
    [HOSTILE, "\\u202e", "args.amount <= 50"].iter().for_each(|words| says(&page, words));
    assert_eq!((live.shop.payments().len(), live.sent(0).len()), (0, 0));
    browser.choose("Approve");
    browser.shows("lead approved it");
    runs_with(&client, "answered", 1);
    let [reply] = live.sent(1).try_into().unwrap();
    assert_eq!((&reply["to"], live.shop.payments().len()), (&json!(["bo@example.com"]), 1));

    let headers = format!("References: <55200@example.com> {}\n", header(&reply, "message-id"));
    live.servers.deliver(&mail("bo", "55200-b", &headers, "Another 480 euros, please."));
    open(&page_of_call(&waiting_call(&client)));
    says(&browser.shows("An earlier mail"), "Our earlier reply");
    browser.choose("Deny");
    browser.press(&format!("{}Paid already", super::webdriver::TAB));
    browser.choose("Deny the call");
    browser.shows("lead denied it");
    let follow_up = runs_with(&client, "answered", 2).remove(0);
    let result = client.bearing("lead").result(&follow_up);
    assert_eq!(result["output"], json!({"result": "refused", "documents": 3}));
    says(&result["caveats"].to_string(), "Paid already");
    assert_eq!(
        (live.shop.payments().len(), live.sent(1).len(), browser.complaints()),
        (1, 1, json!([]))
    );
}

#[test]
fn the_demo_prints_an_address_and_a_token_that_work() {
    let desk = Desk::new().at_home();
    let mut python = desk.program("python3");
    python.arg("-B").arg(repository().join("examples/desk/start.py"));
    let mut demo = Running::start(python.args([env!("CARGO_BIN_EXE_lazaret"), ".", "127.0.0.1:0"]));
    let mut lines = BufReader::new(demo.process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut after = |words: &str| {
        lines.find_map(|line| Some(line.strip_prefix(words)?.trim().to_owned())).unwrap()
    };
    let (url, token) = (after("The console is at"), after("Sign in with"));
    let client = Client::of(url.trim_start_matches("http://").trim_end_matches("/console"));
    let lead = Person::sign_in(&client, &token);
    let calls = eventually("two refunds waited", || {
        Some(client.bearing(&token).get("/v1/approvals").json(200)["approvals"].take())
            .filter(|it| it.get(1).is_some())
    });
    eventually("the small refund was answered", || {
        desk.path("mail/Drafts/1.eml").exists().then_some(())
    });
    lead.submit(&page_of_call(&calls[0]), "action=change&argument-0=100");
    says(
        &eventually("it was drafted", || {
            std::fs::read_to_string(desk.path("mail/Drafts/2.eml")).ok()
        }),
        "refunded 100.00 euros",
    );
    demo.signal("TERM");
    assert_eq!(demo.exit_code(), Some(0));
}
