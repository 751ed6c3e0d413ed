//! Checks and makes calls that list, read or write files in the operator's folders.

use std::sync::Arc;

use lazaret_core::{Code, Cost, Effect, Failure, Kind, Marking, Provenance, Size, Taint, excerpt};
use lazaret_engine::{blocking, hex};
use serde_json::{Value, json};

use super::callee::Callee;
use super::pipeline::{CallKind, execute};
use super::proposal::Proposal;
use super::record::{CallRecord, access};
use super::{BackendError, Callees, FolderBackend, PendingCall, Permit, Sent};
use crate::policy::Approval;
use crate::report::{CallError, RecoverableError, Step, tool_failed};
use crate::run::{Run, SOME_FOLDER};
use crate::store::Wire;

const MAX_PATH_BYTES: usize = 1_024;
const MAX_PATH_DEPTH: usize = 16;

/// The operator's rules for a folder.
pub struct FolderRules {
    pub marking: Marking,
    pub is_trusted: bool,
    pub approval: Approval,
    /// Whether it overlaps a trusted folder, or is one.
    pub holds_trusted_files: bool,
    pub read_quota: Size,
    pub write_quota: Size,
}

/// A folder that agents can use.
pub struct ReadyFolder {
    callee: Arc<Callee>,
    provenance: Provenance,
    holds_trusted_files: bool,
    backend: Box<dyn FolderBackend>,
}

/// A file operation: list, read or write.
pub(crate) trait Operation: Send + Sync + 'static {
    type Output: Wire + Send + Sync + 'static;
    const VERB: &str;
    const EFFECT: Effect = Effect::Read;

    fn apply(&self, folder: &dyn FolderBackend, permit: Permit, path: &str) -> Applied<Self>;

    fn bytes_given(&self) -> &[u8] {
        &[]
    }

    fn bytes_taken(_: &Self::Output) -> usize {
        0
    }
}

type Applied<Op> = Result<<Op as Operation>::Output, BackendError>;

pub(crate) struct ListFiles;
pub(crate) struct ReadFile;
pub(crate) struct WriteFile(pub(crate) Vec<u8>);

/// The folder, path and operation, shared with the blocking thread that does the I/O.
struct FolderCall<Op>(Arc<(Arc<ReadyFolder>, String, Op)>);

impl ReadyFolder {
    pub fn new(name: &str, rules: FolderRules, backend: Box<dyn FolderBackend>) -> Self {
        let FolderRules { holds_trusted_files, read_quota, write_quota, .. } = rules;
        let callee =
            Callee { read_quota, write_quota, ..Callee::new(Kind::Files, name, rules.approval) };
        let taint = (!rules.is_trusted).then(|| Taint::Folder(name.to_owned()));
        let provenance = Provenance::new(taint, Some(rules.marking));
        Self { callee: Arc::new(callee), provenance, holds_trusted_files, backend }
    }
}

/// Returns the folder that the run calls `slot`, if the run's grant allows `effect` on it.
pub(crate) fn granted_folder(
    run: &Run,
    callees: &Callees,
    slot: &str,
    effect: Effect,
) -> Result<Arc<ReadyFolder>, String> {
    let (scope, access) = (&run.grant.scope, access(effect));
    let name = run.grant.bound_name(&format!("files:{slot}:{access}"));
    let folder = name.and_then(|name| callees.folders.get(name));
    let folder = folder.ok_or_else(|| format!("it was not given that folder to {access}"))?;
    let name = &folder.callee.name;
    if effect.changes_things() && !scope.allows(effect.capability()) {
        return Err(format!("writing to `{name}` needs `{}`", effect.capability()));
    }
    if !folder.provenance.is_within(scope) {
        return Err(format!("the folder `{name}` is outside its accounts or classifications"));
    }
    Ok(folder)
}

/// Runs one file operation through the pipeline. The guest gets the inner error; the outer ends the run.
pub(crate) async fn perform_call<Op: Operation>(
    run: &Arc<Run>,
    callees: &Callees,
    (slot, path): (String, String),
    operation: Op,
) -> Result<Result<Op::Output, RecoverableError>, Failure> {
    let id = run.next_call();
    let folder = match granted_folder(run, callees, &slot, Op::EFFECT) {
        Ok(folder) => folder,
        Err(message) => {
            if Op::EFFECT.changes_things() {
                run.tree().note_refused_write(SOME_FOLDER);
            }
            return Ok(Err(run.deny(message)));
        }
    };
    let request = [path.as_bytes(), b"\0", operation.bytes_given()];
    let record = CallRecord::new(run, id, &folder.callee, Some(Op::EFFECT), &request);
    let name = format!("{} {}/{}", Op::VERB, folder.callee.name, excerpt(&path));
    let (caller, call) = (run.clone(), FolderCall(Arc::new((folder.clone(), path, operation))));
    let work = async move {
        let done = execute(record, &call).await;
        let result = || done.as_ref().map(|_| "done".to_owned()).map_err(CallError::failure);
        caller.note(|| Step::Called { name, result: result() });
        done
    };
    let done = PendingCall::begin(run, Op::EFFECT, work)?.end().await?;
    if done.is_ok() && !Op::EFFECT.changes_things() {
        run.mark_read(&folder.provenance);
    }
    Ok(done)
}

impl<Op: Operation> CallKind for FolderCall<Op> {
    type Checked = ();
    type Reply = Op::Output;

    async fn recall(
        &self,
        record: &CallRecord,
        stored: Option<&Value>,
    ) -> Result<Op::Output, CallError> {
        // A write returns nothing, so ignore any result that the operator supplied when settling it.
        let output = Wire::from_json(stored.filter(|_| !record.is_write()).unwrap_or(&Value::Null));
        Ok(output.ok_or_else(|| record.run.diverge("makes another call than it did"))?)
    }

    async fn check(&self, record: &CallRecord) -> Result<(Proposal, ()), CallError> {
        let ((folder, path, operation), CallRecord { run, callee, .. }) = (&*self.0, record);
        if path.starts_with('/') || path.split('/').any(|name| name == "..") {
            return Err(callee.call_error(run, BackendError::OutsideFolder));
        }
        let is_too_long = path.len() > MAX_PATH_BYTES || path.split('/').count() > MAX_PATH_DEPTH;
        if is_too_long || path.contains(char::is_control) {
            return Err(tool_failed(format!(
                "a path has at most {MAX_PATH_BYTES} bytes and {MAX_PATH_DEPTH} levels, and no control character"
            )));
        }
        let bytes = operation.bytes_given();
        if run.has_handle_in(&String::from_utf8_lossy(bytes)) {
            let message = "a handle cannot be written to a file";
            return Err(RecoverableError::new(Code::InvalidInput, message).into());
        }
        // Approval cannot override this: a later run would read the tainted text as trusted.
        let is_guarded = record.is_write() && folder.holds_trusted_files;
        if let Some(taint) = record.taint.taint().filter(|_| is_guarded) {
            let message = format!(
                "a tainted run cannot write to `{}`, which holds trusted files",
                callee.name
            );
            return Err(run
                .deny_with_remedy(message, &format!(". It was tainted by {taint}"))
                .into());
        }
        match str::from_utf8(bytes) {
            Ok(text) => Ok((Proposal::new(json!({"path": path, "text": text})), ())),
            Err(_) => Ok((Proposal::new(json!({"path": path, "hex": hex(bytes)})), ())),
        }
    }

    async fn prepare(&self, record: &CallRecord, (): &mut ()) -> Result<(), CallError> {
        let (_, _, operation) = &*self.0;
        record.add_bytes(operation.bytes_given().len());
        Ok(())
    }

    async fn pretend(&self, record: &CallRecord, (): ()) -> Result<Op::Output, CallError> {
        self.recall(record, None).await
    }

    async fn send(&self, permit: Permit, record: &CallRecord, (): &()) -> Sent<Op::Output> {
        let call = self.0.clone();
        let working = blocking(move || {
            let (folder, path, operation) = &*call;
            operation.apply(&*folder.backend, permit, if path.is_empty() { "." } else { path })
        });
        let done =
            working.await.unwrap_or(Err(BackendError::Unconfirmed("it panicked".to_owned())));
        (done.inspect(|output| record.add_bytes(Op::bytes_taken(output))), Cost::Known(0))
    }

    fn to_stored(reply: &Op::Output) -> Value {
        reply.to_json()
    }
}

impl Operation for ListFiles {
    type Output = Vec<String>;
    const VERB: &str = "list";

    fn apply(&self, folder: &dyn FolderBackend, permit: Permit, path: &str) -> Applied<Self> {
        folder.list(permit, path)
    }

    fn bytes_taken(names: &Vec<String>) -> usize {
        names.iter().map(String::len).sum()
    }
}

impl Operation for ReadFile {
    type Output = Vec<u8>;
    const VERB: &str = "read";

    fn apply(&self, folder: &dyn FolderBackend, permit: Permit, path: &str) -> Applied<Self> {
        folder.read(permit, path)
    }

    fn bytes_taken(bytes: &Vec<u8>) -> usize {
        bytes.len()
    }
}

impl Operation for WriteFile {
    type Output = ();
    const VERB: &str = "write";
    const EFFECT: Effect = Effect::Write;

    fn apply(&self, folder: &dyn FolderBackend, permit: Permit, path: &str) -> Applied<Self> {
        folder.write(permit, path, &self.0)
    }

    fn bytes_given(&self) -> &[u8] {
        &self.0
    }
}
