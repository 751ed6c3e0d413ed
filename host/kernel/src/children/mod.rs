//! Starts child agents, under their parent's scope, budget and deadline.
//!
//! A guest, a declared group and the embedding program all start them through `supervisor`, so the same
//! bounds hold for each.

mod as_tool;
mod attachment;
mod branches;
mod follow_up;
mod group;
mod handle;
mod handover;
mod helpers;
mod race;
mod recall;
mod supervisor;
mod wording;

pub(crate) use self::as_tool::{call, check, offers};
pub(crate) use self::attachment::start_on_attachment;
pub(crate) use self::branches::branches;
pub use self::handle::{Branch, Race, RunHandle};
pub(crate) use self::helpers::{ask, compute};
pub(crate) use self::race::speculate;
pub(crate) use self::supervisor::start_one;
pub use self::wording::code_for_a_parent;
pub(crate) use self::wording::{branches_as_json, error_for_parent, race_as_json, seen_by};
