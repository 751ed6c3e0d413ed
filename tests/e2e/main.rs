//! End-to-end tests. They are one binary, since linking the engine is slow.

#![allow(unreachable_pub, clippy::unwrap_used, clippy::panic, reason = "test support")]

mod admission;
mod bad_setup;
mod batches;
mod budgets;
mod cache;
mod desk;
mod evaluation;
mod formats;
mod guests;
mod hooks;
mod imports;
mod journal;
mod library;
mod limits;
mod links;
mod mock;
mod model_agents;
mod models;
mod parts;
mod pictures;
mod plans;
mod recovery;
mod released;
mod resume;
mod review;
mod rows;
mod sdk;
mod security;
mod service;
mod setup;
mod shipping;
#[path = "../support/mod.rs"]
mod support;
mod trees;
