//! Posts mail to a service from several clients at once, and checks each answer.
//!
//! usage: `load ADDRESS INBOX CLIENTS REQUESTS TOKEN`, or `load spinner` for a guest that spins.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};

const MANIFEST: &str = r#"{"manifest_version": 1, "name": "spin", "version": "1", "content": "bytes", "output_schema": {}}"#;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [address, inbox, clients, requests, token] = arguments.as_slice() else {
        let spin = include_str!("../tests/guests/wat/spin.wat");
        let frame = include_str!("../tests/guests/wat/frame.wat").replace("(;guest;)", spin);
        let manifest = format!("(component (@custom \"lazaret:manifest\" {MANIFEST:?})\n");
        return Ok(std::io::stdout().write_all(&wat::parse_str(frame.replacen(
            "(component\n",
            &manifest,
            1,
        ))?)?);
    };
    let mut posts = Vec::new();
    for entry in std::fs::read_dir(inbox)? {
        let mail = std::fs::read(entry?.path())?;
        let head = format!(
            "POST /v1/agents/read/runs?name=mail.eml HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\ncontent-length: {}\r\n\r\n",
            mail.len()
        );
        posts.push([head.into_bytes(), mail].concat());
    }

    let (clients, requests, next, started) =
        (clients.parse()?, requests.parse()?, AtomicUsize::new(0), Instant::now());
    let client = || {
        let (mut stream, mut times) = (BufReader::new(TcpStream::connect(address)?), Vec::new());
        while let Some(number) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|it| *it < requests)
        {
            let sent = Instant::now();
            stream.get_mut().write_all(&posts[number % posts.len()])?;
            let body = reply(&mut stream)?;
            let took = sent.elapsed().as_secs_f64() * 1e3;
            let result: Value = serde_json::from_slice(&body)?;
            times.extend(
                result["output"]["text"].as_str().filter(|text| !text.is_empty()).map(|_| took),
            );
        }
        anyhow::Ok(times)
    };
    let times = std::thread::scope(|scope| {
        let all = Vec::from_iter((0..clients).map(|_: usize| scope.spawn(client)));
        all.into_iter()
            .map(|it| it.join().map_err(|_| anyhow!("a client panicked"))?)
            .collect::<Result<Vec<_>>>()
    });
    let (seconds, mut times) = (started.elapsed().as_secs_f64(), times?.concat());
    times.sort_by(f64::total_cmp);
    println!(
        "{}",
        json!({"answered": times.len(), "seconds": seconds, "p99_ms": times.get(times.len() * 99 / 100)})
    );
    Ok(())
}

fn reply(stream: &mut BufReader<TcpStream>) -> Result<Vec<u8>> {
    let mut length = None;
    for line in stream.by_ref().lines() {
        match line?.as_str() {
            "" => {
                let mut body = vec![0; length.context("a reply has no length")?];
                return Ok(stream.read_exact(&mut body).map(|()| body)?);
            }
            line => {
                length =
                    length.or(line.strip_prefix("content-length: ").and_then(|it| it.parse().ok()))
            }
        }
    }
    bail!("the service hung up")
}
