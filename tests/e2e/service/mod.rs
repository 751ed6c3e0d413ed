//! `lazaret serve` and `lazaret mcp`. Workers need a server, so they are among the interop tests.

mod bad_requests;
mod kept;
mod mcp;
mod queue;
mod requests;
mod tenants;

use serde_json::{Value, json};

use crate::guests::{manifest, wat};
use crate::journal::shop::Shop;
use crate::support::Desk;
use crate::support::service::{Client, Running};

const TRIAGE: &str = "/v1/agents/triage/runs";
const SPIN: &str = "/v1/agents/spin/runs?input=true";
const CALM: &str = "/v1/agents/spin/runs";

/// On the input `true` it spins until it is stopped.
const SPINNER: &str =
    "limits = { fuel = '100000G', timeout = '10m' }\nagents.spin.wasm = 'spin.wasm'\n";

fn desk(config: &str) -> Desk {
    Desk::new()
        .at_home()
        .with("lazaret.toml", config)
        .with("spin.wasm", wat("spin", &manifest(json!({}))))
}

/// Each of the variables `A`, `B` and `C` holds a token: its own name, in lower case.
fn serve(desk: &Desk) -> (Running, Client) {
    Running::serving(desk.command("serve").envs([
        ("SHOP_KEY", "key"),
        ("A", "a"),
        ("B", "b"),
        ("C", "c"),
    ]))
}

/// `more` goes on from the middle of `[tools.pay]`.
fn shop_desk(shop: &Shop, more: &str) -> Desk {
    desk(&format!("serve.agents = ['desk']\n{}", shop.config(more)))
}

/// For the shop's desk: two model calls, with a write between them.
fn paying() -> Value {
    json!({"turns": [[["pay", {"amount": 20}]]], "say": {"paid": "@/0"}})
}
