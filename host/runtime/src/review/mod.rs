//! Review of agents and configs: inspect, diff, lock and check. Nothing here compiles or runs a guest.
//!
//! Apart from [`Inspection`], this serves the command line and is not a stable API.

mod check;
mod diff;
mod inspection;
mod lock;
mod plan;
mod reach;
mod record;
mod wording;

pub use self::check::{CheckFinding, Rule, check};
pub use self::diff::{Change, diff};
pub use self::inspection::{Imported, Inspection, Limit, Right, Signed, Survey, survey};
pub use self::lock::{Renewed, renew_lock};
pub use self::plan::{InspectedPlan, stub};
pub use self::reach::{Carried, Guards, Holder, Sink, TextRoute};
pub use lazaret_backends::readable;
