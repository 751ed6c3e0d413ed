//! Tries what WASI offers. It is built for `wasm32-wasip2`, with nothing sealed.

use std::hash::{BuildHasher, RandomState};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, fs, io, thread};

use lazaret_guest::{Failure, File, agent};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Attempt {
    Files(String),
    Sockets(SocketAddr),
    Environment,
    Clock,
    Sleep(u64),
    SleepForEver,
    Random,
    Exit,
}

#[agent]
fn stock(attempt: Attempt, _: Vec<File>) -> Result<Value, Failure> {
    println!("GUEST TEXT");
    Ok(match attempt {
        Attempt::Files(path) => json!({
            "read": fs::read(&path).is_ok(), "write": fs::write(&path, "").is_ok(),
            "list": fs::read_dir("/").is_ok() || fs::read_dir(".").is_ok(),
        }),
        Attempt::Sockets(address) => json!({
            "connect": TcpStream::connect(address).is_ok(),
            "listen": TcpListener::bind((address.ip(), 0)).is_ok(),
            "udp": UdpSocket::bind((address.ip(), 0)).is_ok(),
            "look_up": ("localhost", address.port()).to_socket_addrs().is_ok(),
        }),
        Attempt::Environment => json!({
            "variables": env::vars().count(), "arguments": env::args().count(),
            "stdin": io::read_to_string(io::stdin()).unwrap_or_default(),
        }),
        Attempt::Clock => json!(UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs())),
        Attempt::Sleep(seconds) => {
            let start = Instant::now();
            thread::sleep(Duration::from_secs(seconds));
            json!(start.elapsed().as_secs())
        }
        Attempt::SleepForEver => loop {
            thread::sleep(Duration::from_secs(1));
        },
        Attempt::Random => json!(RandomState::new().hash_one(0).to_string()),
        Attempt::Exit => std::process::exit(0),
    })
}
