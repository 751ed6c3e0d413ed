//! A request, and its result.

use serde_json::{Value, json};

use super::{SPIN, SPINNER, Shop, TRIAGE, desk, paying, serve, shop_desk};
use crate::support::service::{path_of, runs_of, without_ids};
use crate::support::{Desk, MAIL, closed_address, column, says};

#[test]
fn with_no_config_it_serves_what_needs_no_model_and_answers_as_the_command_does() {
    let desk = Desk::new().at_home();
    let (mut service, client) = serve(&desk);
    let agents = client.get("/v1/agents").json(200)["agents"].take();
    assert_eq!(column(agents.as_array().unwrap(), "/name"), ["read", "triage"]);
    assert_eq!(agents[1]["output_schema"]["type"], "object");
    assert_eq!(client.get("/healthz").json(200), json!({"status": "ok"}));

    for agent in ["read", "triage"] {
        let line = client.post(&format!("/v1/agents/{agent}/runs?name=a.eml"), MAIL).json(200);
        assert_eq!(
            without_ids(line.clone()),
            without_ids(desk.run(&format!("{agent} a.eml")).line())
        );
        client.get(&path_of(&line)).refused(404, "not_found");
        let tree = client.get(&format!("{}/tree", path_of(&line))).json(200);
        assert_eq!((&tree["content"], &tree["caller"]), (&json!("none"), &json!("default")));
    }
    assert_eq!(client.post(TRIAGE, "").ending(), "empty");
    assert_eq!(client.metric(r#"runs_total{agent="triage",status="answered"}"#), 1.0);
    assert_eq!(client.metric("live_instances"), 0.0);

    service.signal("TERM");
    assert_eq!(service.exit_code(), Some(0));
    let log = service.log();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    says(&log, r#""agent":"triage","status":"answered""#);
    let journal = std::fs::read(desk.path("home/journal.sqlite")).unwrap();
    for text in [&log, &*String::from_utf8_lossy(&journal)] {
        assert!(!text.contains("a.eml") && !text.contains("refund order"));
    }
}

#[test]
fn a_form_brings_documents_an_input_and_a_schema() {
    let replies = r#"[{ when = 'second mail', text = '{"order": "55107"}' }]"#;
    let config = format!(
        "scope.allow = ['model:default']\nmodels.default = {{ api = 'scripted', replies = {replies} }}\n\
         [agents.clerk]\ninstructions = ''\nmodel = 'default'\ninput_schema.required = ['shop']"
    );
    let desk = desk(&config);
    let (_service, client) = serve(&desk);
    let (route, schema) = ("/v1/agents/clerk/runs", "\u{feff}{\"required\": [\"order\"]}\r\n");
    let parts = [
        (r#"document; filename="../../etc/a.eml""#, MAIL),
        (r#"files; filename="b.txt""#, "second mail"),
        ("input", r#"{"shop": "Oak"}"#),
        ("schema", schema),
    ];
    let line = client.form(route, &parts).json(200);
    assert_eq!((&line["source"], &line["output"]), (&json!("a.eml"), &json!({"order": "55107"})));

    says(&client.form(route, &parts[..3]).refused(422, "invalid_input"), "a form's `schema`");
    says(&client.form(route, &[parts[0], parts[3]]).refused(422, "invalid_input"), "shop");
    says(&client.form(route, &[("input", "{")]).refused(422, "invalid_input"), "is not JSON");
    says(&client.form(route, &[("allow", "")]).refused(400, "bad_request"), "`allow`");
    let cut_short =
        client.with("content-type", "multipart/form-data; boundary=b").post(route, "--b\r\n");
    says(&cut_short.refused(400, "bad_request"), "malformed");
}

#[test]
fn a_files_name_is_only_a_label() {
    let desk = Desk::new().at_home();
    let (_service, client) = serve(&desk);
    let reply = client.post(&format!("{TRIAGE}?name=..%2F..%2Fx%0D%0Aset-cookie:%20y%C2%9B"), MAIL);
    assert_eq!(reply.json(200)["source"], "x\r\nset-cookie: y\u{9b}");
    assert!(!reply.head.contains("cookie") && !reply.body.contains('\u{9b}'), "{reply:?}");
}

#[test]
fn a_request_narrows_its_scope_and_limits_and_never_widens_them() {
    let shop = Shop::open();
    let desk = shop_desk(&shop, "approval = 'never'");
    let (_service, client) = serve(&desk);
    let with = |query: &str| client.post(&format!("{}&{query}", runs_of("desk", &paying())), MAIL);
    assert_eq!(with("allow=model:default,tool:pay").ending(), "answered");
    assert_eq!(shop.payments().len(), 0);
    assert_eq!(with("max_cost_micros=5").ending(), "budget_exceeded");
    assert_eq!(with("fuel=1000").ending(), "out_of_fuel");

    for wider in
        ["allow=clock", "classifications=secret", "max_cost_micros=1000001", "timeout_ms=60001"]
    {
        with(wider).refused(403, "scope_exceeded");
    }
    says(&with("alow=").refused(400, "bad_request"), "alow");
    says(&with("model=other").refused(422, "invalid_input"), "no model `other`");
    assert_eq!(
        (with("").json(200)["output"].take(), shop.payments().len()),
        (json!({"paid": true}), 1)
    );
}

#[test]
fn a_lower_limit_is_no_fault_where_an_agent_states_a_higher_one() {
    let desk = desk(&format!("{SPINNER}agents.spin.limits.timeout = '5m'"));
    let (_service, client) = serve(&desk);
    assert_eq!(client.post(&format!("{SPIN}&timeout_ms=200"), "").ending(), "deadline");
}

#[test]
fn a_request_that_can_never_run_is_not_told_to_retry() {
    let model = format!(
        "models.default = {{ api = 'openai-chat', base_url = 'http://{}/v1', model = 'm' }}",
        closed_address()
    );
    let desk = desk(&format!("scope.allow = ['model:default']\n{model}"));
    let (_service, client) = serve(&desk);
    let refused = client.post("/v1/agents/summarize/runs?max_cost_micros=5", MAIL);
    says(&refused.refused(422, "invalid_input"), "states no price");
}
