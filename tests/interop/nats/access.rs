//! Credentials and TLS.

use super::Cluster;
use crate::support::{Desk, ran};
use crate::tls::CERTIFICATES;

const CONFIG: &str = "[nats]\nuser = 'ana'\npassword_env = 'A'\nca_file = 'ca.pem'\ncert_file = 'worker.pem'\nkey_file = 'worker.key'";

#[test]
fn a_server_that_wants_a_password_and_a_certificate_gets_both() {
    let desk = Desk::new().with("lazaret.toml", CONFIG);
    ran(desk.program("sh").args(["-ec", CERTIFICATES]), b"").exited(0, &[]);
    let flags = "--user ana --pass a --tlsverify --tlscert server.pem --tlskey server.key --tlscacert ca.pem";
    let cluster = Cluster::start(desk, flags);
    let _worker = cluster.worker("");
    cluster.run("triage a.eml").exited(0, &[]);
    for (old, new, cause) in [
        ("'A'", "'B'", "authorization"),
        ("ca_file", "#", "certificate"),
        ("key_file", "#", "go together"),
    ] {
        cluster.desk.write("lazaret.toml", CONFIG.replace(old, new));
        cluster.run("triage a.eml").refused(&[cause]);
    }
}

#[test]
fn a_token_can_be_in_the_url_and_is_never_shown_or_sent_where_tls_is_required() {
    let cluster = Cluster::start(Desk::new(), "--auth sesame");
    let run = |token: &str| {
        cluster.desk.run(&format!(
            "triage gone.eml a.eml --max-cost 1 --nats nats://{token}@127.0.0.1:{}",
            cluster.port
        ))
    };
    let refused = run("sesam");
    refused.refused(&["cannot connect to NATS at 127.0.0.1"]);
    assert!(!refused.stderr.contains("sesam"), "{refused:?}");
    cluster.desk.write("worker.toml", "nats.token_env = 'TOKEN'");
    let mut worker = crate::support::service::Running::start(
        cluster.command("worker --config worker.toml").env("TOKEN", "sesame"),
    );
    worker.logged("ready");
    assert_eq!(run("sesame").lines()[1]["status"], "answered");
    cluster.desk.write("lazaret.toml", "nats.require_tls = true");
    run("sesame").refused(&["cannot connect"]);
}
