//! Runs agents on untrusted content, each in a fresh, metered WebAssembly sandbox.
//!
//! A [`Config`] is what the operator grants. A [`Runtime`] admits a [`Task`] under it, which gives a
//! [`Job`]. Running the job on an [`Input`] always gives a [`Report`]: checked output, or a code.
//!
//! ```
//! use lazaret::{Agent, Config, Input, Runtime, Task};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let runtime = Runtime::new(Config::default())?;
//! let job = runtime.prepare(Task::new(Agent::builtin("triage")?)).await?;
//!
//! let mail = "From: ana@example.com\nSubject: Refund\n\nPlease refund order 55107.";
//! let report = job.run(Input::document("ana.eml", mail)).await;
//! assert_eq!(report.outcome?.output()["topic"], "refund");
//! # Ok(()) }
//! ```
//!
//! The feature `mcp`, which is on by default, brings tools on MCP servers. The HTTP and MCP servers
//! and NATS are the command's, and are never built with this crate.

mod admission;
mod agent;
mod approval;
mod batch;
mod capped;
mod checking;
mod checkup;
pub mod children;
mod config;
#[cfg(test)]
#[path = "../../../tests/containment/mod.rs"]
mod containment;
mod digest;
mod document;
mod effect;
mod engine;
mod error;
mod failures;
mod folder;
#[doc(hidden)]
pub mod front;
mod gate;
#[doc(hidden)]
pub mod http;
mod input;
mod job;
pub mod journal;
pub mod model;
mod mutex;
mod outage;
mod owned;
mod perform;
mod prepare;
mod reading;
mod recent;
mod replay;
mod report;
mod resume;
#[doc(hidden)]
pub mod review;
mod runtime;
mod sandbox;
mod sealed;
mod tape;
mod task;
mod test_call;
#[doc(hidden)]
pub mod text_file;
mod told;
pub mod tool;
mod tree;

pub use agent::Agent;
pub use approval::Question;
pub use batch::Reports;
#[doc(hidden)]
pub use checkup::Diagnosis;
pub use config::{Config, LogLine};
#[doc(hidden)]
pub use digest::{Hashing, Sha, hex};
pub use document::Document;
pub use engine::serve_as_compiler;
pub use error::Error;
pub use input::Input;
#[doc(hidden)]
pub use input::Splitting;
pub use job::Job;
pub use lazaret_core::ledger::Spend;
pub use lazaret_core::limits::{Limits, StatedLimits};
pub use lazaret_core::outcome::{Answer, Caveat, Code, Failure, Status};
pub use lazaret_core::schema::{BadSchema, Class, Field, Quote, Schema};
pub use lazaret_core::units::{BadAmount, Count, Size, Timeout, Usd};
#[doc(hidden)]
pub use mutex::lock;
#[doc(hidden)]
pub use recent::Recent;
#[doc(hidden)]
pub use report::Bookkeeping;
pub use report::{Report, RunId};
pub use review::{Imported, Inspection};
pub use runtime::Runtime;
pub use task::Task;
