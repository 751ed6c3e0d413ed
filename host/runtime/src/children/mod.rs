//! Children: agents that a run starts, under its scope, its budget and its deadline.
//!
//! The embedding program starts them through a [`RunHandle`], and a guest through the `children`
//! import. Both end in the same supervisor, so the same bounds hold.
//!
//! ```
//! use lazaret::children::Child;
//! use lazaret::{Config, Input, Runtime};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let runtime = Runtime::new(Config::default().allow("agent:delegate")?.allow("agent:triage")?)?;
//! let mail = Input::document("ana.eml", "Subject: Refund\n\nPlease refund order 55107.");
//! let report = runtime
//!     .supervise("desk", mail, |desk| async move {
//!         let sorted = desk.spawn(Child::new("triage"))?.join().await?;
//!         Ok(sorted.output()["topic"].clone())
//!     })
//!     .await?;
//! assert_eq!(report.outcome?.output(), "refund");
//! assert_eq!(report.children[0].agent, "triage");
//! # Ok(()) }
//! ```

mod as_tool;
mod branches;
mod handle;
mod handover;
#[cfg(test)]
mod laws;
mod plan;
mod race;
mod recall;
mod request;
mod supervisor;
mod wording;

pub use lazaret_core::scope::{Dropped, Scope};

pub(crate) use self::as_tool::{call, check, offers};
pub(crate) use self::branches::branches;
pub use self::handle::{Branch, Race, RunHandle, Winner};
pub(crate) use self::plan::{Findings, Plan};
pub use self::race::Verifier;
pub(crate) use self::race::{check_harmless, check_race, speculate};
pub use self::request::Child;
pub(crate) use self::request::ChildKey;
pub(crate) use self::supervisor::start_one;
pub(crate) use self::wording::{
    branches_as_json, code_for_a_parent, error_for_parent, race_as_json, seen_by,
};
pub use crate::tree::{Denial, Record, Step, Verdict, Way};

/// What becomes of a background child's call that needs approval. It is denied either way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BackgroundPolicy {
    /// Nothing more happens.
    Auto,
    /// The denial goes on a queue that the child's parent can read.
    Parent,
}

pub(crate) const NO_BACKGROUND_POLICY: &str = "a background child needs a policy for its approvals; \
    set `background` to \"auto\" or \"parent\" under [scope]";
