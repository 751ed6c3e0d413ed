//! Who gets into the console, and what another site cannot make a browser do.

use super::Mailroom;
use super::fixture::{Person, between, mail, page_of_call, page_of_run, runs_with, waiting_call};
use crate::support::service::Running;
use crate::support::{column, says};

const SECRET: &str = "the-proxy-knows-this";

#[test]
fn a_token_opens_a_session_that_signing_out_ends() {
    let room = Mailroom::open("");
    let (_service, client) = room.serve();
    says(&client.get("/console/runs").body, "Your token");
    let wrong = client.post("/console/sign-in", "token=guess");
    assert!(wrong.status == 401 && !wrong.head.contains("set-cookie"), "{wrong:?}");

    for (next, location) in
        [("/console/runs", "/console/runs"), ("//evil.example/console/", "/console")]
    {
        let reply = client
            .with("x-forwarded-proto", "https")
            .post("/console/sign-in", format!("token=lead&next={next}"));
        assert_eq!(between(&reply.head, "location: ", "\r"), location);
        says(&reply.head, "httponly; samesite=lax; secure");
    }
    let lead = Person::sign_in(&client, "lead");
    let page = lead.0.get("/console");
    says(&page.head, "content-security-policy: default-src 'none'; style-src 'self'");
    says(&page.head, "cache-control: no-store");
    lead.0.get("/v1/runs").refused(401, "unauthorized");
    lead.0.post("/console/sign-out", format!("guard={}", lead.guard("/console")));
    says(&lead.page("/console"), "Your token");
}

#[test]
fn no_get_and_no_forged_form_answers_a_call() {
    let room = Mailroom::open("");
    let (_service, client) = room.serve();
    room.deliver(&mail("bo", "1", "", "I want 480 euros."));
    let (call, lead) = (waiting_call(&client), Person::sign_in(&client, "lead"));
    let path = page_of_call(&call);
    let form = format!("guard={}&action=approve", lead.guard(&path));
    lead.page(&format!("{path}?{form}"));
    lead.page(&format!("{}?{}", page_of_run(&call), form.replace("approve", "cancel")));
    assert_eq!(lead.0.get("/console/sign-out").status, 405);

    let anothers =
        format!("guard={}&action=approve", Person::sign_in(&client, "lead").guard(&path));
    for (sender, form, status) in [
        (&client, &*form, 401),
        (&lead.0, "action=approve", 403),
        (&lead.0, &anothers, 403),
        (&lead.0.with("origin", "https://evil.example"), &form, 403),
        (&lead.0.with("origin", "null"), &form, 403),
        (&lead.0.with("sec-fetch-site", "same-site"), &form, 403),
    ] {
        assert_eq!(sender.post(&path, form).status, status, "{form}");
    }
    assert_eq!(
        client.with("sec-fetch-site", "cross-site").post("/console/sign-in", "token=lead").status,
        403
    );
    assert_eq!((waiting_call(&client), room.shop.payments().len()), (call, 0));
    assert_eq!(lead.0.with("sec-fetch-site", "same-origin").post(&path, form).status, 303);
}

#[test]
fn a_proxys_header_counts_only_with_its_secret_and_the_audit_names_the_person() {
    let room = Mailroom::open("[console]\nproxy_secret_env = 'PROXY'");
    room.desk.edit("lazaret.toml", "token_env = 'DEPUTY'", "people = ['Kim@shop.example']");
    let (_service, client) = Running::serving(room.command("serve").env("PROXY", SECRET));
    room.deliver(&mail("bo", "1", "", "I want 480 euros."));
    let path = page_of_call(&waiting_call(&client));

    let named = client.with("x-forwarded-email", "kim@shop.example");
    says(&named.get(&path).body, "Your token");
    assert_eq!(named.with("x-lazaret-proxy-secret", "a guess").get(&path).status, 403);
    let kim = named.with("x-lazaret-proxy-secret", SECRET);
    assert_eq!(kim.with("x-forwarded-email", "lee@shop.example").get(&path).status, 403);
    assert_eq!(kim.with("X-Forwarded-Email", "kim@shop.example").get(&path).status, 403);
    assert_eq!(kim.post(&path, "action=approve").status, 403);

    assert_eq!(Person(kim).submit(&path, "action=approve").status, 303);
    assert_eq!(column(&room.audit("approval"), "/by"), ["-", "kim@shop.example"]);
}

#[test]
fn a_person_sees_only_the_tenants_of_their_token() {
    let room = Mailroom::open("");
    let (_service, client) = room.serve();
    room.deliver(&mail("bo", "1", "", "I want 480 euros."));
    let call = waiting_call(&client);
    runs_with(&client, "suspended", 1);
    let own = client
        .bearing("shop")
        .post("/v1/agents/desk/runs", mail("ana", "2", "", "Hello."))
        .json(200);

    let (shop, lead) = (Person::sign_in(&client, "shop"), Person::sign_in(&client, "lead"));
    assert_eq!(
        [page_of_call(&call), page_of_run(&call)].map(|path| shop.0.get(&path).status),
        [403, 404]
    );
    let cancel = format!("guard={}&action=cancel", shop.guard("/console/runs"));
    assert_eq!(shop.0.post(&page_of_run(&call), cancel).status, 404);
    assert_eq!(lead.0.get(&page_of_run(&own)).status, 404);
    for (token, run) in [("shop", &own), ("lead", &call)] {
        let page = client.bearing(token).get("/v1/runs").json(200);
        assert_eq!(
            column(page["runs"].as_array().unwrap(), "/run"),
            [run["run"].as_str().unwrap()]
        );
    }
    let by_id = format!("/v1/runs?search={}", call["run"].as_str().unwrap());
    assert_eq!(client.bearing("shop").get(&by_id).json(200)["runs"][0], serde_json::Value::Null);
    assert!(!shop.page("/console/overview").contains("support"));
}
