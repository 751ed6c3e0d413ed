//! Review of agents and configs: inspect, diff, lock, policies and check. Nothing here compiles or runs a guest.
//!
//! Apart from [`Inspection`], this serves the command line and is not a stable API.

mod breaches;
mod check;
mod diff;
mod faults;
mod inspection;
mod lock;
mod plan;
mod reach;
mod record;
mod ungranted;
mod way;
mod wording;

pub use self::check::{CheckFinding, Rule, check};
pub use self::diff::{Change, Snapshot, diff, diff_configs};
pub use self::inspection::{Imported, Inspection, Limit, Right, Signed, Survey, survey};
pub use self::lock::{Renewed, renew_lock};
pub use self::plan::{InspectedPlan, stub};
pub use self::reach::Holder;
pub use self::record::EXEMPT;
pub use self::way::{Carried, Guards, Sink, TextRoute};
pub use crate::company_policy::{CompanyPolicy, Policies, PolicyRule};
pub use lazaret_backends::readable;
