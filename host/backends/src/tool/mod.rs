//! Tools: Rust functions, HTTP endpoints and MCP servers.

mod connected;
mod endpoint;
mod listing;
#[cfg_attr(not(feature = "mcp"), path = "without_mcp.rs")]
mod mcp;
#[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "no server is started"))]
mod pinned_files;
mod reply;
mod reviewed;
#[cfg_attr(
    not(feature = "mcp"),
    allow(dead_code, reason = "a config that has a server is still read")
)]
mod server;
mod servers;
mod table;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lazaret_core::bound::Bound;
use lazaret_core::reply::ReplyRules;
use lazaret_core::{Effect, Schema, Size};
use lazaret_kernel::{Approval, CallId, RunId, ToolRules};
use lazaret_rules::{Quota, Rule};
use serde_json::Value;

use self::endpoint::HttpTool;
pub use self::listing::are_pinned_by;
pub use self::server::Server;
pub use self::servers::Servers;
pub use self::table::{ServerTable, ToolTable};

/// A tool, with the rules that the kernel enforces on each call.
#[derive(Debug, Clone)]
#[must_use]
pub struct Tool {
    source: ToolSource,
    #[doc(hidden)]
    pub rules: ToolRules,
}

#[derive(Debug, Clone)]
enum ToolSource {
    Function(Function),
    Http(HttpTool),
    /// `name` is the server's name for the tool.
    Mcp {
        server: String,
        name: String,
        /// The expected digest of the server's definition of the tool.
        pin: Option<String>,
    },
    /// A reply to mail. Its rules name the mailbox, and `lazaret-mail` has its backend.
    Reply,
}

#[derive(Clone)]
struct Function(Arc<dyn Fn(Call) -> BoxFuture<'static, Result<Value, Fault>> + Send + Sync>);

/// A tool call that has passed the kernel's checks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// The run that makes it. `Runtime::parent` can give that run children.
    pub run: RunId,
    /// An idempotency key. It is the same only if this very call is made again, after a resume.
    pub id: CallId,
    /// The arguments. They fit the tool's schema and bounds and the run's accounts, but the agent chose them.
    pub arguments: Value,
}

/// Why a function gave no result. The agent reads the message, so it is static and holds no customer data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing was changed.
    Failed(&'static str),
    /// The call may have taken effect. For a write, the run and its ancestors end as `outcome_unknown`.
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
        let rules = ToolRules { input_schema: Some(input_schema), ..ToolRules::new(effect) };
        Self { source: ToolSource::Function(function), rules }
    }

    fn with(mut self, change: impl FnOnce(&mut ToolRules)) -> Self {
        change(&mut self.rules);
        self
    }

    /// Sets the description that a model sees.
    pub fn description(self, description: &str) -> Self {
        self.with(|rules| rules.description = Some(description.to_owned()))
    }

    /// Requires results to match a schema. Their closed fields then reach an untainted run unsealed.
    pub fn output_schema(self, schema: Schema) -> Self {
        self.with(|rules| rules.output_schema = Some(schema))
    }

    /// Says which argument names an account. A run can name only the accounts in its scope.
    pub fn account_argument(self, name: &str) -> Self {
        self.with(|rules| rules.account_argument = Some(name.to_owned()))
    }

    /// Sets the class of data that the tool returns. Only a run that may see that class can call it.
    pub fn classification(self, classification: &str) -> Self {
        self.with(|rules| rules.classification = Some(classification.to_owned()))
    }

    /// Says when its calls need a person's approval.
    pub fn approval(self, approval: Approval) -> Self {
        self.with(|rules| rules.approval = approval)
    }

    /// Says that its arguments reach someone else, as a web search's do. A tainted run's call then
    /// needs approval, as a write does.
    pub fn sends_data_out(self) -> Self {
        self.with(|rules| rules.sends_data_out = true)
    }

    /// Declares that the tool's results hold no untrusted text, so they are not sealed and taint no run.
    pub fn trusted(self) -> Self {
        self.with(|rules| rules.is_trusted = true)
    }

    /// Lets an argument take a handle to sealed text. The tool receives the text itself.
    pub fn sealed_argument(self, name: &str) -> Self {
        self.with(|rules| _ = rules.sealed_arguments.insert(name.to_owned()))
    }

    /// Limits an argument, for every run and whatever a person approves.
    pub fn bound(self, argument: &str, bound: Bound) -> Self {
        self.with(|rules| _ = rules.bounds.insert(argument.to_owned(), bound))
    }

    /// Adds a rule, which holds for every run and whatever a person approves, unless it [asks](Rule::or_ask).
    pub fn rule(self, rule: Rule) -> Self {
        self.with(|rules| rules.rules.push(rule.0))
    }

    /// Adds a quota. Only a tool that changes things can have one, and it needs a journal.
    pub fn quota(self, quota: Quota) -> Self {
        self.with(|rules| rules.quotas.push(quota.0))
    }

    /// Limits each call. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|rules| rules.timeout = timeout)
    }

    /// Refuses a larger result. The default is 1 MiB.
    pub fn max_result_size(self, max_result_size: Size) -> Self {
        self.with(|rules| rules.max_result_size = max_result_size)
    }

    /// Also keeps each result as a document of the calling run, for the children that it starts
    /// later. It carries the call's account and the tool's classification.
    pub fn as_document(self) -> Self {
        self.with(|rules| rules.as_document = true)
    }

    /// Declares that the tool serves every account. The result of a call that names no account is visible to
    /// all accounts, and the tool accepts handles from any account.
    pub fn shared(self) -> Self {
        self.with(|rules| rules.is_shared = true)
    }

    #[doc(hidden)]
    pub fn pin(&self) -> Option<&str> {
        match &self.source {
            ToolSource::Mcp { pin, .. } => pin.as_deref(),
            _ => None,
        }
    }

    /// Its rules, if it sends real replies to mail. A stand-in for such a tool does not.
    #[doc(hidden)]
    pub fn reply(&self) -> Option<&ReplyRules> {
        self.rules.reply.as_ref().filter(|_| matches!(self.source, ToolSource::Reply))
    }

    /// The arguments that its `url` has a place for.
    #[doc(hidden)]
    pub fn placeholders(&self) -> Vec<&str> {
        if let ToolSource::Http(endpoint) = &self.source {
            endpoint.placeholders()
        } else {
            Vec::new()
        }
    }

    /// The host of its `url`, if it has one.
    #[doc(hidden)]
    pub fn host(&self) -> Option<String> {
        if let ToolSource::Http(endpoint) = &self.source { Some(endpoint.host()) } else { None }
    }

    #[doc(hidden)]
    pub fn server(&self) -> Option<&str> {
        match &self.source {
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
