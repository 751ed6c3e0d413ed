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

#![forbid(unsafe_code)]

mod batch;
mod checkup;
pub mod children;
mod company_policy;
mod config;
#[doc(hidden)]
pub mod front;
mod grants;
mod hooks;
mod input;
mod job;
pub mod journal;
#[cfg(test)]
mod laws;
pub mod model;
#[doc(hidden)]
pub mod ocr;
mod prepare;
mod replay;
mod resume;
#[doc(hidden)]
pub mod review;
mod runtime;
mod task;
mod test_call;
#[doc(hidden)]
pub mod text_file;
pub mod tool;

pub use batch::Reports;
#[doc(hidden)]
pub use checkup::Diagnosis;
pub use config::Config;
pub use input::Input;
#[doc(hidden)]
pub use input::Splitting;
pub use job::Job;
#[doc(hidden)]
pub use lazaret_backends::http;
pub use lazaret_core::schema::{BadSchema, Class, Field, Quote, Schema};
pub use lazaret_core::units::{BadAmount, Count, Size, Timeout, Usd};
pub use lazaret_core::{
    Answer, Caveat, Code, Error, ErrorKind, Failure, Limits, Spend, StatedLimits, Status,
};
#[doc(hidden)]
pub use lazaret_core::{Setting, lock};
#[doc(hidden)]
pub use lazaret_engine::write_precompiled;
pub use lazaret_engine::{Agent, serve_as_compiler};
#[doc(hidden)]
pub use lazaret_engine::{Hashing, Recent, Sha, hex};
#[doc(hidden)]
pub use lazaret_kernel::Bookkeeping;
pub use lazaret_kernel::{Document, LogLine, Question, Report, RunId};
pub use review::{Imported, Inspection};
pub use runtime::Runtime;
pub use task::Task;
