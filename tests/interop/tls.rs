//! A model behind TLS, with a certificate from a company's own authority.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::mock::replies::completion;
use crate::mock::{Act, Provider};
use crate::support::{ran, says};

/// A shell script that makes `ca.pem`, and a certificate and a key each for `server` and `worker`.
pub const CERTIFICATES: &str =
    "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'
    $new -subj /CN=ca -keyout ca.key -out ca.pem && for name in server worker; do
    $new -subj /CN=$name -CA ca.pem -CAkey ca.key -keyout $name.key -out $name.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE; done";

/// Prints its port, and gives every request its first argument. It ends when its input is closed.
const SERVER: &str = "
import http.server, ssl, sys, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['content-length']))
        self.wfile.write(f'HTTP/1.0 200 OK\\r\\ncontent-length: {len(sys.argv[1])}\\r\\n\\r\\n{sys.argv[1]}'.encode())
server, tls = http.server.HTTPServer(('127.0.0.1', 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('server.pem', 'server.key')
server.socket = tls.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()";

#[test]
fn an_authority_is_trusted_once_the_environment_names_it() {
    let answer = Act::Say(r#"{"order": "55107"}"#);
    let plain = Provider::start("openai-chat", std::slice::from_ref(&answer));
    let desk = plain.desk();
    ran(desk.program("sh").args(["-ec", CERTIFICATES]), b"").exited(0, &[]);
    let mut server = (desk.program("python3"))
        .args(["-c", SERVER, &completion("openai-chat", &answer).to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    desk.edit("lazaret.toml", &plain.url, &format!("https://127.0.0.1:{port}/v1"));
    desk.write("authorities/ca.pem", desk.read("ca.pem"));

    let run = |variable: &str, path: &str| {
        let mut command = desk.command("run extract a.eml --schema order.json");
        command.env_remove("SSL_CERT_FILE").env_remove("SSL_CERT_DIR");
        ran(command.env(variable, path), b"")
    };
    assert_eq!(run("SSL_CERT_FILE", "ca.pem").output()["order"], "55107");
    assert_eq!(run("SSL_CERT_DIR", "authorities").output()["order"], "55107");
    says(&run("SSL_CERT_FILE", "worker.pem").ended("failed", "model_failed"), "certificate");
    assert!(server.wait().unwrap().success());
}
