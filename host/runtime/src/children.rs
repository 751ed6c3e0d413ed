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

pub use lazaret_core::scope::{Dropped, Scope};
pub use lazaret_kernel::{
    BackgroundPolicy, Branch, Child, Denial, Race, Record, RunHandle, Step, Verdict, Verifier, Way,
    Winner,
};
