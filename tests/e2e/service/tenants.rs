//! Tokens, and what each is held to.

use serde_json::json;

use super::{CALM, SPIN, SPINNER, Shop, TRIAGE, desk, paying, serve, shop_desk};
use crate::mock::COST;
use crate::support::service::{Reply, Running, path_of, runs_of};
use crate::support::{MAIL, says};

/// The second is the digest of `b`.
const TWO: &str = "[tokens.a]\ntoken_env = 'A'
[tokens.b]\nsha256 = '3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d'\n";

#[test]
fn with_a_token_set_only_health_and_the_description_are_open() {
    let desk = desk("");
    let (service, client) =
        Running::serving(desk.command("serve").env("LAZARET_TOKEN", "sesame\r\n"));
    for caller in
        [client.clone(), client.bearing("sesam"), client.with("authorization", "Basic sesame")]
    {
        for reply in [
            caller.post(TRIAGE, MAIL),
            caller.post("/mcp", "{}"),
            caller.get("/metrics"),
            caller.get("/v1/agents"),
        ] {
            reply.refused(401, "unauthorized");
            says(&reply.head, "www-authenticate: bearer");
        }
    }
    client.get("/healthz").json(200);
    assert!(
        client.get("/openapi.json").json(200)["paths"]["/v1/agents/{agent}/runs"]["post"]
            .is_object()
    );
    let proxied = client.bearing("sesame").with("host", "shop.example");
    assert_eq!(proxied.post(TRIAGE, MAIL).ending(), "answered");
    proxied.get("/v1/approvals").refused(403, "forbidden");
    assert!(!service.log().contains("sesam"));
}

#[test]
fn a_tenant_has_its_own_runs_keys_and_room() {
    let desk =
        desk(&format!("{SPINNER}serve = {{ running = 2, queue = 0 }}\n{TWO}agents = ['triage']"));
    let (_service, client) = serve(&desk);
    let [a, b] = ["a", "b"].map(|token| client.bearing(token).with("idempotency-key", "k"));
    let spinning = a.for_an_id().post(SPIN, "").json(202);
    a.with("idempotency-key", "l").post(TRIAGE, MAIL).refused(429, "busy");
    b.post(CALM, "a").refused(404, "not_found");
    let ended = b.post(TRIAGE, MAIL).json(200);
    assert_eq!(ended["status"], "answered");

    for (stranger, run) in [(&b, path_of(&spinning)), (&a, path_of(&ended))] {
        for rest in ["", "/events", "/tree"] {
            stranger.get(&format!("{run}{rest}")).refused(404, "not_found");
        }
        stranger.post(&format!("{run}/cancel"), "").refused(404, "not_found");
    }
    a.get(&path_of(&spinning)).json(202);
}

#[test]
fn a_tokens_scope_binds_its_children_and_its_requests() {
    let shop = Shop::open();
    let allow = "allow = ['model:default', 'agent:delegate', 'agent:clerk', 'tool:pay']\naccounts = ['acme']";
    let desk = shop_desk(&shop, &format!("approval = 'never'\n{TWO}{allow}"));
    let (_service, client) = serve(&desk);
    let route = runs_of("desk", &json!({"turns": [[["clerk", paying()]]], "say": {}}));
    let child = client.bearing("b").post(&route, MAIL).json(200)["children"][0].take();
    assert_eq!((&child["scope"]["accounts"], &child["withheld"]), (&json!(["acme"]), &json!(0)));
    assert_eq!((&child["status"], shop.payments().len()), (&json!("answered"), 0));
    for wider in ["allow=effect:write", "accounts=other"] {
        client.bearing("b").post(&format!("{route}&{wider}"), MAIL).refused(403, "scope_exceeded");
    }
    assert_eq!(client.bearing("a").post(&route, MAIL).ending(), "answered");
    assert_eq!(shop.payments().len(), 1);
}

#[test]
fn a_tokens_budget_holds_across_requests_at_once_and_across_a_restart() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, &format!("approval = 'never'\n{TWO}total_cost_usd = 0.01"));
    desk.edit("lazaret.toml", "key_env", "max_output_tokens = 100\nkey_env");
    let ((service, client), route) = (serve(&desk), runs_of("desk", &json!({"say": 1})));
    let at_once = Vec::from_iter((0..80).map(|_| client.bearing("b").send(&route, MAIL)));
    let endings = Vec::from_iter(at_once.into_iter().map(|stream| Reply::of(stream).ending()));
    let answered = endings.iter().filter(|it| *it == "answered").count();
    assert_eq!(endings.iter().filter(|it| *it == "budget_exceeded").count(), 80 - answered);
    assert!(
        answered == shop.seen("/v1").len() && (5_000..=10_000).contains(&(answered as u64 * COST)),
        "{answered}"
    );

    drop(service);
    let (_service, client) = serve(&desk);
    let line = client.bearing("b").post(&route, MAIL).json(200);
    says(line["error"]["message"].as_str().unwrap(), "`total_cost_usd` under [tokens.b]");
    assert_eq!(client.bearing("a").post(&route, MAIL).ending(), "answered");
}
