//! The proof that the kernel has allowed one request.

use std::sync::{Arc, Mutex};

use lazaret_core::reply::ReplyHeaders;
use lazaret_core::{Caveat, Code, Failure, lock};

use super::count_tool_call;
use crate::call::backend::BackendError;
use crate::call::callee::Callee;
use crate::call::record::CallRecord;
use crate::report::CallId;
use crate::run::Run;
use crate::store::ModelUsage;

/// A backend needs one to send anything. Only the pipeline can make one, and it cannot be copied.
pub struct Permit {
    run: Arc<Run>,
    callee: Arc<Callee>,
    call: CallId,
    is_write: bool,
    reply: Option<ReplyHeaders>,
    usage: Arc<Mutex<ModelUsage>>,
}

impl Permit {
    pub(super) fn new(record: &CallRecord) -> Self {
        let (run, callee, usage) =
            (record.run.clone(), record.callee.clone(), record.usage.clone());
        Self { run, callee, call: record.id, is_write: record.is_write(), reply: None, usage }
    }

    pub(in crate::call) fn for_reply(self, reply: Option<ReplyHeaders>) -> Self {
        Self { reply, ..self }
    }

    /// The recipient and the headers that the kernel chose, if the call is a reply to mail.
    pub fn reply(&self) -> Option<&ReplyHeaders> {
        self.reply.as_ref()
    }

    /// The call's id. It is the same after a resume, so it serves as an idempotency key.
    pub fn call_id(&self) -> CallId {
        self.call
    }

    /// Logs the server's text under `name`. Only the operator sees the log; agents do not.
    pub fn log(&self, name: &str, text: &str) {
        self.run.log(name, text);
    }

    /// Tells the audit which model a request went to, and what it used. The last report counts.
    pub fn report_usage(&self, usage: ModelUsage) {
        *lock(&self.usage) = usage;
    }

    /// Adds a caveat to the input's result.
    pub fn add_caveat(&self, caveat: Caveat) {
        self.run.tree().add_caveat(caveat);
    }

    /// Counts another tool call, for a backend that has to send a read again.
    pub async fn count_retry(&self) -> Result<(), Failure> {
        count_tool_call(&self.run).await
    }

    /// Counts bytes against a folder's quota, or refuses them.
    pub fn claim_bytes(&self, bytes: u64) -> Result<(), BackendError> {
        let (mut usage, name) = (lock(&self.run.tree().file_usage), &self.callee.name);
        let used = usage.entry((name.clone(), self.is_write)).or_default();
        let (limit, key) = match self.is_write {
            true => (self.callee.write_quota, "write_quota"),
            false => (self.callee.read_quota, "read_quota"),
        };
        *used = used.checked_add(bytes).filter(|all| *all <= limit.0).ok_or_else(|| {
            let message =
                format!("the quota of {limit} would be passed; raise `{key}` under [files.{name}]");
            BackendError::Fatal(Failure::new(Code::LimitExceeded, message))
        })?;
        Ok(())
    }
}
