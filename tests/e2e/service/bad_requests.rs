//! What is refused, and how.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{TRIAGE, desk, serve};
use crate::support::service::Reply;
use crate::support::{MAIL, ran, says};

#[test]
fn a_body_over_the_limit_is_refused_before_it_is_sent_or_once_it_passes() {
    let desk = desk("limits.input_size = '1MiB'");
    let (_service, client) = serve(&desk);
    says(
        &Reply::of(client.begin("POST", TRIAGE, Some(1 << 40))).refused(413, "too_large"),
        "1 MiB",
    );
    client.post(TRIAGE, vec![b'a'; 8 << 20]).refused(413, "too_large");

    let mut endless = client.begin("POST", TRIAGE, None);
    endless.write_all(format!("100001\r\n{}\r\n", "a".repeat(0x10_0001)).as_bytes()).unwrap();
    Reply::of(endless).refused(413, "too_large");
    let half = "a".repeat(600 << 10);
    client.form(TRIAGE, &[("document", &half), ("document", &half)]).refused(413, "too_large");
    assert_eq!(client.post(TRIAGE, MAIL).ending(), "answered");
}

#[test]
fn a_client_that_stalls_or_trickles_is_cut_off() {
    let desk = desk("serve = { client_timeout = '500ms', running = 1, queue = 0 }");
    let (_service, client) = serve(&desk);
    Reply::of(client.begin("POST", TRIAGE, Some(10))).refused(408, "too_slow");

    let trickling = client.begin("POST", TRIAGE, Some(1 << 20));
    let mut dripping = trickling.try_clone().unwrap();
    std::thread::spawn(move || {
        while dripping.write_all(b"a").is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    });
    Reply::of(trickling).refused(408, "too_slow");

    let mut headless = TcpStream::connect(&client.address).unwrap();
    headless.write_all(b"POST / HTTP/1.1\r\n").unwrap();
    assert_eq!(headless.read_to_end(&mut Vec::new()).unwrap(), 0);
    assert_eq!(client.post(TRIAGE, MAIL).ending(), "answered");
}

#[test]
fn every_refusal_is_json_with_a_code_and_a_cause() {
    let desk = desk("");
    let (_service, client) = serve(&desk);
    says(&client.post("/v1/agents/extract/runs", MAIL).refused(404, "not_found"), "read, triage");
    for path in
        ["/", "/v1/runs/7", "/v1/runs/%ff", "/v1/runs/01890000-0000-7000-8000-000000000000/events"]
    {
        client.get(path).refused(404, "not_found");
    }
    let wrong_method = client.get(TRIAGE);
    wrong_method.refused(405, "method_not_allowed");
    says(&wrong_method.head, "allow: post");
    client.post(&format!("{TRIAGE}?fuel=lots"), MAIL).refused(400, "bad_request");
    client
        .with("idempotency-key", &"k".repeat(256))
        .post(TRIAGE, MAIL)
        .refused(422, "invalid_input");
    assert_eq!(client.metric(r#"refusals_total{code="not_found"}"#), 5.0);
}

#[test]
fn without_a_token_only_this_machines_own_programs_are_served() {
    let desk = desk("");
    // A documentation address: it is refused before anything is bound.
    desk.lazaret("serve --listen 192.0.2.1:1").refused(&["only on loopback", "LAZARET_TOKEN"]);
    let (_service, client) = serve(&desk);
    for (header, value) in [
        ("host", "shop.example"),
        ("host", "localhost.shop.example"),
        ("origin", "http://shop.example"),
        ("origin", "null"),
    ] {
        for path in [TRIAGE, "/mcp"] {
            client.with(header, value).post(path, MAIL).refused(403, "forbidden");
        }
    }
    let own = client.with("host", "localhost:1").with("origin", "http://localhost:1");
    assert_eq!(own.post(TRIAGE, MAIL).ending(), "answered");
    client.get("/v1/approvals").refused(403, "forbidden");
}

#[test]
fn a_fault_in_the_services_tables_stops_it_from_starting() {
    let faults = [
        ("[serve]\nqueu = 1", "did you mean `queue`"),
        ("[serve]\nagents = ['triag']", "triag"),
        ("[tokens.a]\ntoken_env = 'UNSET_HERE'", "UNSET_HERE is not set"),
        ("[tokens.a]\ntoken_env = 'pasted-secret'", "variable in `token_env` is not set"),
        (
            "[tokens.a]\ntoken_env = '0123456789ABCDEF0123456789ABCDEF'",
            "variable in `token_env` is not set",
        ),
        ("[tokens.a]\nsha256 = 'ab'", "64 hexadecimal"),
        ("[tokens.a]\ntoken_env = 'A'\nallow = ['clock']", "can only narrow"),
        ("[tokens.a]\ntoken_env = 'A'\napproves = ['b']", "no such token"),
        ("[tokens.a]\ntoken_env = 'A'\n[tokens.b]\ntoken_env = 'A'", "the same token"),
        ("[mcp]\nfolders = ['nowhere']", "nowhere"),
    ];
    for (config, cause) in faults {
        ran(desk(config).command("serve --listen 127.0.0.1:0").env("A", "a"), b"")
            .refused(&[cause]);
    }
    ran(desk("").command("serve --listen 127.0.0.1:0").env("LAZARET_TOKEN", " "), b"")
        .refused(&["empty"]);
}
