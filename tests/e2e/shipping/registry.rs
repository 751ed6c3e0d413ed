//! `lazaret pull`, from a registry that misbehaves. A real one is in the interop tests.

use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{keygen, sign, signed_desk, tiny};
use crate::mock::{Seen, read_request};
use crate::support::{Desk, Ran, ran};

/// `ana:secret`, as HTTP and Docker's config write it.
const LOGIN: &str = "YW5hOnNlY3JldA==";

struct Registry {
    host: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Registry {
    /// `answer` gives the bytes of a whole response.
    fn start(answer: impl Fn(&Seen) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry =
            Self { host: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let seen = registry.seen.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read_request(&stream) else { continue };
                let response = answer(&request);
                seen.lock().unwrap().push(request);
                // The client hangs up on a body that is too large.
                stream.write_all(&response).ok();
            }
        });
        registry
    }

    fn holding(manifest: &Value, blob: Vec<u8>) -> Self {
        let manifest = ok(manifest.to_string());
        Self::start(move |seen| {
            if seen.path.contains("/manifests/") { &manifest } else { &blob }.clone()
        })
    }

    fn pull(&self, desk: &Desk, pin: &str) -> Ran {
        std::fs::create_dir_all(desk.path("got")).unwrap();
        self.lazaret(desk, &format!("pull HOST/acme/tiny{pin} --out got/tiny.wasm"))
    }

    fn lazaret(&self, desk: &Desk, arguments: &str) -> Ran {
        let mut command = desk.command(&arguments.replace("HOST", &self.host));
        ran(
            command
                .env("DOCKER_CONFIG", desk.path("docker"))
                .env("REGISTRY_AUTH_FILE", desk.path("none")),
            b"",
        )
    }

    fn authorizations(&self) -> Vec<Option<String>> {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .map(|seen| seen.headers.get("authorization").cloned())
            .collect()
    }
}

fn response(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status}\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

fn ok(body: impl AsRef<[u8]>) -> Vec<u8> {
    response("200 OK", "", body.as_ref())
}

fn redirect(to: &str) -> Vec<u8> {
    response("307 Temporary Redirect", &format!("location: {to}\r\n"), b"")
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", lazaret::hex(&Sha256::digest(bytes)))
}

/// The OCI manifest and the layer of the desk's `tiny.wasm`.
fn artifact(desk: &Desk) -> (Value, Vec<u8>) {
    let bytes = std::fs::read(desk.path("tiny.wasm")).unwrap();
    let layer =
        json!({"mediaType": "application/wasm", "digest": digest(&bytes), "size": bytes.len()});
    (
        json!({"layers": [layer], "annotations": {"lazaret.minisig": desk.read("tiny.wasm.minisig")}}),
        bytes,
    )
}

fn installed(desk: &Desk) -> usize {
    std::fs::read_dir(desk.path("got")).unwrap().count()
}

#[test]
fn a_pull_brings_the_signature_and_prints_the_pin() {
    let desk = signed_desk();
    let (manifest, bytes) = artifact(&desk);
    let registry = Registry::holding(&manifest, ok(bytes));
    let pin = format!("@{}", digest(manifest.to_string()));
    registry.pull(&desk, ":1").exited(0, &[&pin]);
    registry.pull(&desk, &pin).exited(0, &[]);
    desk.lazaret("verify got/tiny.wasm").exited(0, &["acme"]);
    assert_eq!(desk.run("got/tiny.wasm").output(), json!({"ok": true}));
}

#[test]
fn whatever_is_wrong_with_an_artifact_is_named_and_nothing_is_written() {
    let desk = signed_desk();
    let (good, bytes) = artifact(&desk);
    let layer = |key: &str, value: Value| {
        let mut manifest = good.clone();
        manifest["layers"][0][key] = value;
        manifest
    };
    let whole = ok(&bytes);
    let mut changed = bytes.clone();
    changed[20] ^= 1;
    for (manifest, blob, cause) in [
        (json!("<html>"), whole.clone(), "sent no OCI manifest"),
        (json!({"padding": "x".repeat(1 << 20)}), whole.clone(), "is larger than 1 MiB"),
        (layer("mediaType", json!("application/x-tar")), whole.clone(), "not a Wasm artifact"),
        (layer("urls", json!(["elsewhere"])), whole.clone(), "kept outside the registry"),
        (layer("digest", json!("../../x")), whole.clone(), "has no SHA-256 digest"),
        (layer("size", json!(1_u64 << 40)), whole.clone(), "larger than the limit"),
        (good.clone(), ok(vec![0; 1 << 20]), "against what the manifest says"),
        (good.clone(), ok(changed), "does not have the digest"),
        (good.clone(), whole[..whole.len() - 9].to_vec(), "the transfer broke off"),
        (good.clone(), redirect("/again"), "redirects more than 5"),
        (good.clone(), redirect("file:///a.eml"), "not https"),
    ] {
        Registry::holding(&manifest, blob).pull(&desk, ":1").refused(&[cause]);
        assert_eq!(installed(&desk), 0, "{cause}");
    }
    let pin = format!("@{}", digest("another"));
    Registry::holding(&good, whole).pull(&desk, &pin).refused(&["sent another artifact"]);
    assert_eq!(installed(&desk), 0);
}

#[test]
fn a_failed_update_leaves_the_installed_agent_whole() {
    let desk = signed_desk();
    let (manifest, old) = artifact(&desk);
    Registry::holding(&manifest, ok(&old)).pull(&desk, ":1").exited(0, &[]);

    desk.write("tiny.wasm", tiny(json!({"version": "2"}), ""));
    keygen(&desk, "other");
    sign(&desk, "tiny.wasm", "other");
    let (manifest, new) = artifact(&desk);
    Registry::holding(&manifest, ok(&new)[..200].to_vec())
        .pull(&desk, ":2")
        .refused(&["broke off"]);
    Registry::holding(&manifest, ok(&new)).pull(&desk, ":2").exited(1, &["not a trusted one"]);

    assert_eq!((std::fs::read(desk.path("got/tiny.wasm")).unwrap(), installed(&desk)), (old, 2));
    desk.lazaret("verify got/tiny.wasm").exited(0, &["acme"]);
}

#[test]
fn a_login_buys_a_token_and_neither_follows_a_redirect() {
    let desk = signed_desk();
    let (manifest, bytes) = artifact(&desk);
    let storage = Registry::start(move |_| ok(&bytes));
    let blob = format!("http://{}/blob", storage.host);
    let registry = Registry::start(move |seen| {
        let challenge = format!(
            "www-authenticate: Bearer realm=\"http://{}/token\",service=\"shop\"\r\n",
            seen.headers["host"]
        );
        match (seen.path.as_str(), seen.headers.get("authorization").map(String::as_str)) {
            ("/token?service=shop&scope=repository%3Aacme%2Ftiny%3Apull", Some(login))
                if login.ends_with(LOGIN) =>
            {
                ok(r#"{"token": "T"}"#)
            }
            ("/v2/acme/tiny/manifests/1", Some("Bearer T")) => ok(manifest.to_string()),
            (_, Some("Bearer T")) => redirect(&blob),
            _ => response("401 Unauthorized", &challenge, b""),
        }
    });
    registry.pull(&desk, ":1").refused(&["log in with `docker login`"]);

    desk.write(
        "docker/config.json",
        json!({"auths": {&registry.host: {"auth": LOGIN}}}).to_string(),
    );
    registry.pull(&desk, ":1").exited(0, &[]);
    assert_eq!(storage.authorizations(), [None]);
}

#[test]
fn a_registrys_words_cannot_steer_the_terminal() {
    let error = json!({"errors": [{"message": "gone\u{1b}[2J"}]}).to_string();
    let registry = Registry::start(move |_| response("404 Not Found", "", error.as_bytes()));
    let ran = registry.pull(&Desk::new(), ":1").exited(2, &["404", "gone"]);
    assert!(!ran.stderr.contains('\u{1b}'), "{ran:?}");
}

#[test]
fn a_wider_or_an_older_agent_gets_a_warning_or_is_refused() {
    let desk = signed_desk().with("policy.toml", "");
    let publishing = |members| {
        desk.write("tiny.wasm", tiny(members, ""));
        sign(&desk, "tiny.wasm", "acme");
        let (manifest, bytes) = artifact(&desk);
        Registry::holding(&manifest, ok(bytes))
    };
    let installed = || std::fs::read(desk.path("got/tiny.wasm")).unwrap();
    publishing(json!({"version": "1.9"})).pull(&desk, ":1 --no-wider").exited(0, &[]);
    assert!(
        !publishing(json!({"version": "1.10"}))
            .pull(&desk, ":1 --no-wider")
            .exited(0, &[])
            .stderr
            .contains("warning")
    );

    for (members, concern) in [
        (json!({"version": "1.2"}), "older: the new one has version 1.2, against 1.10"),
        (json!({"version": "2", "capabilities": ["clock"]}), "more: the new one asks for `clock`"),
    ] {
        let (registry, before) = (publishing(members), installed());
        registry.pull(&desk, ":1 --no-wider").exited(1, &["--no-wider refuses", concern]);
        registry.pull(&desk, ":1 --policy policy.toml").exited(1, &["a policy refuses", concern]);
        assert_eq!(installed(), before);
        registry.pull(&desk, ":1").exited(0, &["warning: ", concern]);
        assert_ne!(installed(), before);
    }

    let registry = publishing(json!({"capabilities": ["clock", "random"]}));
    registry
        .lazaret(&desk, "diff got/tiny.wasm HOST/acme/tiny:3")
        .exited(1, &["asks for `random`"]);
    registry.lazaret(&desk, "diff oci://HOST/acme/tiny got/tiny.wasm").exited(0, &["less: "]);
}
