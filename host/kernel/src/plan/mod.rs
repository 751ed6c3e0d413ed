//! The host's side of a plan: the functions that it has, what its failures mean, and the planner's prompt.

mod fault;
mod functions;
mod planner;

pub(crate) use self::fault::PlanFault;
pub use self::functions::stub_for;
pub(crate) use self::functions::{functions_granted, functions_wanted};
pub(crate) use self::planner::Planner;
