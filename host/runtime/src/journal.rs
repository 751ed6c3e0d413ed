//! The journal: one SQLite file that says what every run was allowed, did and cost.
//!
//! The audit holds no content, and is on by default. A [recorded](crate::Task::record) run also keeps
//! what it takes to [replay](crate::Runtime::replay) it and to [resume](crate::Runtime::resume) it.
//!
//! ```
//! use lazaret::{Agent, Config, Input, Runtime, Task};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let runtime = Runtime::new(Config::default().journal(folder.path().join("journal.sqlite")))?;
//! let job = runtime.prepare(Task::new(Agent::builtin("triage")?).record()).await?;
//! let report = job.run(Input::document("ana.eml", "Subject: Refund\n\nOrder 55107.")).await;
//!
//! assert_eq!(runtime.journal()?.history(report.run)?["status"], "answered");
//! assert_eq!(runtime.replay(report.run, None).await?.difference, None);
//! # Ok(()) }
//! ```

#[doc(hidden)]
pub use lazaret_journal::{
    About, Asked, CallOutcome, Decision, Involvement, LedgerError, MailLedger, Retry, RunState,
    TakenMail, Total, TreeStatus,
};
pub use lazaret_journal::{Filter, Finding, Head, Journal, Summary, Verified, Waiting};
pub use lazaret_kernel::CallId;

pub use crate::replay::{Difference, Engines, Replay};
