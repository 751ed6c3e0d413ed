//! Every call that leaves a sandbox for a model, a tool or a folder.
//!
//! All three go through `pipeline`. `model`, `tool` and `folder` hold the checks specific to each,
//! and `backend` has the traits that send the request.

mod approval;
mod arguments;
mod backend;
mod callee;
mod expected;
pub(crate) mod folder;
mod model;
mod outage;
mod pending;
mod pipeline;
mod prompt;
mod proposal;
mod ready_tool;
mod record;
mod rules;
pub(crate) mod tool;
mod vision;

use std::sync::OnceLock;

pub use self::backend::{
    BackendError, FolderBackend, ModelBackend, ModelRequest, Sent, ToolBackend, ToolSession,
    result_too_large,
};
pub(crate) use self::expected::Expected;
pub use self::folder::{FolderRules, ReadyFolder};
pub(crate) use self::folder::{ListFiles, Operation, ReadFile, WriteFile};
pub use self::model::ReadyModel;
pub use self::outage::{Availability, Breakers, Outage, Retry, SharedBreaker, Symptom};
pub(crate) use self::pending::PendingCall;
pub use self::pipeline::Permit;
pub use self::prompt::{OfferedTool, Prompt};
pub use self::ready_tool::{ReadyTool, check_declared, takes_undeclared_arguments};
pub(crate) use self::tool::{Offer, ToolResult};
pub use self::vision::{Vision, VisionBackend};
use crate::by_name::ByName;
pub use crate::run::{ModelTurn, ProviderState, ToolCall, Turn};

/// The models, tools and folders that are ready to call, by their names in the config.
#[derive(Default)]
pub struct Callees {
    pub models: ByName<ReadyModel>,
    pub tools: ByName<ReadyTool>,
    pub folders: ByName<ReadyFolder>,
    pub breakers: Breakers,
    pub vision: OnceLock<Vision>,
}
