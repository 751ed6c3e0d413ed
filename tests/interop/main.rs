//! Against real servers, which `make test-interop` installs.

#![allow(
    unreachable_pub,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "test support"
)]

mod browser;
mod docs;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../e2e/guests.rs"]
mod guests;
mod llama;
mod mail;
#[path = "../e2e/desk/fixture.rs"]
mod mail_desk;
mod mcp;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../e2e/mock/mod.rs"]
mod mock;
mod nats;
mod ocr;
mod old_mcp;
mod provider_types;
mod publishing;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../e2e/trees/puppet.rs"]
mod puppet;
mod python;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../e2e/recovery/refunds.rs"]
mod refunds;
mod service;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../e2e/journal/shop.rs"]
mod shop;
#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod tls;
mod toolchains;

/// Where the end-to-end tests have it.
mod trees {
    pub(crate) use crate::puppet;
}

use std::net::TcpListener;
use std::path::PathBuf;

fn installed() -> PathBuf {
    std::env::var_os("LAZARET_TOOLS").expect("run this through `make test-interop`").into()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
