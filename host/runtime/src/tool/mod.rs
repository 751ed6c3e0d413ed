//! The tools that agents can be given.
//!
//! MCP servers and HTTP endpoints are declared in the config file. A Rust function is added here:
//!
//! ```
//! use lazaret::tool::{Effect, Fault, Tool};
//! use serde_json::json;
//!
//! let schema = r#"{"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}"#;
//! let find_order = Tool::function(Effect::Read, schema.parse()?, |call| async move {
//!     match call.arguments["order"].as_u64() {
//!         Some(55107) => Ok(json!({"state": "shipped"})),
//!         _ => Err(Fault::NotFound("there is no such order")),
//!     }
//! });
//! let config = lazaret::Config::default()
//!     .tool("find_order", find_order.description("Looks an order up."))
//!     .allow("tool:find_order")?
//!     .allow("effect:read")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arguments;
mod call;
mod endpoint;
mod listing;
#[cfg_attr(not(feature = "mcp"), path = "without_mcp.rs")]
mod mcp;
mod reviewed;
#[cfg_attr(
    not(feature = "mcp"),
    allow(dead_code, reason = "a config that has a server is still read")
)]
mod server;
mod table;
mod toolbox;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use lazaret_core::bound::Bound;
pub use lazaret_core::capability::Effect;
use lazaret_core::scope::Scope;
use serde_json::Value;

pub(crate) use self::call::{ToolResult, begin, offers};
use self::endpoint::HttpTool;
pub(crate) use self::listing::are_pinned_by;
pub(crate) use self::server::Server;
pub(crate) use self::table::{ServerTable, ToolTable};
pub(crate) use self::toolbox::Toolbox;
pub use crate::approval::Approval;
use crate::journal::CallId;
use crate::{RunId, Schema, Size};

/// A tool, with the rules that the gate holds each call to.
#[derive(Debug, Clone)]
#[must_use]
pub struct Tool {
    backend: ToolSource,
    pub(crate) effect: Effect,
    description: Option<String>,
    input_schema: Option<Schema>,
    output_schema: Option<Schema>,
    account_argument: Option<String>,
    classification: Option<String>,
    pub(crate) approval: Approval,
    pub(crate) sends_data_out: bool,
    pub(crate) is_trusted: bool,
    pub(crate) sealed_arguments: BTreeSet<String>,
    bounds: BTreeMap<String, Bound>,
    timeout: Duration,
    max_result_size: Size,
    as_document: bool,
    is_shared: bool,
}

#[derive(Debug, Clone)]
enum ToolSource {
    Function(Function),
    Http(HttpTool),
    /// `name` is the server's name for the tool.
    Mcp {
        server: String,
        name: String,
        /// The digest of what the server says of it.
        pin: Option<String>,
    },
}

#[derive(Clone)]
struct Function(Arc<dyn Fn(Call) -> BoxFuture<'static, Result<Value, Fault>> + Send + Sync>);

/// One call that has passed the gate.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// The run that makes it. [`Runtime::parent`](crate::Runtime::parent) can give that run children.
    pub run: RunId,
    /// An idempotency key. It is the same only if this very call is made again, after a resume.
    pub id: CallId,
    /// They fit the tool's schema and bounds and the run's accounts, and are still the agent's choice.
    pub arguments: Value,
}

/// Why a function gave no result. The agent reads the text, so it cannot hold anyone's data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing was changed.
    Failed(&'static str),
    /// It may have taken effect. For a write, the whole line of runs ends as `outcome_unknown`.
    Unconfirmed(&'static str),
    /// What was asked for does not exist, and nothing was changed. A model is told `not_found`.
    NotFound(&'static str),
}

impl Tool {
    /// A Rust function. A panic in it, or its time running out, is taken as [`Fault::Unconfirmed`].
    pub fn function<Running>(
        effect: Effect,
        input_schema: Schema,
        function: impl Fn(Call) -> Running + Send + Sync + 'static,
    ) -> Self
    where
        Running: Future<Output = Result<Value, Fault>> + Send + 'static,
    {
        let function = Function(Arc::new(move |call| function(call).boxed()));
        Self {
            input_schema: Some(input_schema),
            ..Self::new(ToolSource::Function(function), effect)
        }
    }

    fn new(backend: ToolSource, effect: Effect) -> Self {
        Self {
            backend,
            effect,
            description: None,
            input_schema: None,
            output_schema: None,
            account_argument: None,
            classification: None,
            approval: Approval::default(),
            sends_data_out: false,
            is_trusted: false,
            sealed_arguments: BTreeSet::new(),
            bounds: BTreeMap::new(),
            timeout: Duration::from_secs(30),
            max_result_size: Size::mib(1),
            as_document: false,
            is_shared: false,
        }
    }

    /// Tells a model what it is for.
    pub fn description(self, description: &str) -> Self {
        Self { description: Some(description.to_owned()), ..self }
    }

    /// Holds its results to a schema. Their closed fields then reach an untainted run as they are.
    pub fn output_schema(self, schema: Schema) -> Self {
        Self { output_schema: Some(schema), ..self }
    }

    /// Says which argument names an account. A run can name only the accounts in its scope.
    pub fn account_argument(self, name: &str) -> Self {
        Self { account_argument: Some(name.to_owned()), ..self }
    }

    /// Says which class of data it gives. Only a run that may see that class can call it.
    pub fn classification(self, classification: &str) -> Self {
        Self { classification: Some(classification.to_owned()), ..self }
    }

    /// Says when its calls need a person's approval.
    pub fn approval(self, approval: Approval) -> Self {
        Self { approval, ..self }
    }

    /// Says that its arguments reach someone else, as a web search's do. A tainted run's call then
    /// needs approval, as a write does.
    pub fn sends_data_out(self) -> Self {
        Self { sends_data_out: true, ..self }
    }

    /// Says that no stranger wrote any of its results, so that they are not sealed and taint no run.
    pub fn trusted(self) -> Self {
        Self { is_trusted: true, ..self }
    }

    /// Lets an argument take a handle. The tool gets the text.
    pub fn sealed_argument(mut self, name: &str) -> Self {
        self.sealed_arguments.insert(name.to_owned());
        self
    }

    /// Limits an argument, for every run and whatever a person approves.
    pub fn bound(mut self, argument: &str, bound: Bound) -> Self {
        self.bounds.insert(argument.to_owned(), bound);
        self
    }

    /// Limits each call. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Refuses a larger result. The default is 1 MiB.
    pub fn max_result_size(self, max_result_size: Size) -> Self {
        Self { max_result_size, ..self }
    }

    /// Also keeps each result as a document of the calling run, for the children that it starts
    /// later. It carries the call's account and the tool's classification.
    pub fn as_document(self) -> Self {
        Self { as_document: true, ..self }
    }

    /// Says that it serves every account: where a call names none, its result is for all of them, and
    /// it may be given a handle of any.
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    pub(crate) fn has_no_account_rule(&self) -> bool {
        self.account_argument.is_none() && !self.is_shared
    }

    pub(crate) fn is_bound_to_sender(&self) -> bool {
        self.bounds.values().any(Bound::names_sender)
    }

    /// Whether a run with this scope may call it, given that it holds the tool itself.
    pub(crate) fn check_scope(&self, name: &str, scope: &Scope) -> Result<(), String> {
        let effect = self.effect.capability();
        if !scope.allows(effect) {
            return Err(format!("`{name}` needs `{effect}`"));
        }
        match self.classification.as_ref().filter(|class| !scope.allows_classification(class)) {
            Some(class) => Err(format!("`{name}` needs the classification `{class}`")),
            None => Ok(()),
        }
    }

    pub(crate) fn pin(&self) -> Option<&str> {
        match &self.backend {
            ToolSource::Mcp { pin, .. } => pin.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn server(&self) -> Option<&str> {
        match &self.backend {
            ToolSource::Mcp { server, .. } => Some(server),
            _ => None,
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
