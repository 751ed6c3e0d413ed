//! The operator's folders: who may reach one, and how much a tree may move through it.

mod operation;
mod table;

use std::io;
use std::sync::Arc;

use lazaret_core::outcome::{Code, Failure};
use lazaret_core::taint::{Provenance, Taint};
use lazaret_core::text::excerpt;

pub(crate) use self::operation::{List, Operation, Read, Write};
pub(crate) use self::table::Folder;
use crate::approval::{Approval, ApprovalRequest};
use crate::effect::{self, BackendError, CallError, PendingCall, denied, denied_with_remedy};
use crate::journal::CallRecord;
use crate::owned;
use crate::tape::Wire;
use crate::told::RecoverableError;
use crate::tree::{Run, SOME_FOLDER, Step};
use crate::{Size, lock};

const MAX_PATH_BYTES: usize = 1_024;
const MAX_PATH_DEPTH: usize = 16;

/// A directory that no path can lead out of.
pub(crate) struct OpenFolder {
    name: String,
    dir: cap_std::fs::Dir,
    provenance: Provenance,
    approval: Approval,
    /// Under this name or another.
    holds_trusted_files: bool,
    read_quota: Size,
    write_quota: Size,
}

/// The bytes that one tree has moved through one folder.
#[derive(Default)]
pub(crate) struct FolderUsage {
    read: u64,
    written: u64,
}

/// What a tree may still read or write. Bytes are claimed before they move.
pub(crate) struct Quota {
    run: Arc<Run>,
    folder: Arc<OpenFolder>,
    is_for_writing: bool,
}

pub(crate) enum FolderError {
    Quota(Failure),
    Io(io::Error),
    NotAFile,
}

fn access<Op: Operation>() -> &'static str {
    if Op::EFFECT.changes_things() { "write" } else { "read" }
}

/// The folder that a run knows as `slot`, if it may do `Op` there.
pub(crate) fn reach<Op: Operation>(run: &Run, slot: &str) -> Result<Arc<OpenFolder>, String> {
    let (scope, access) = (&run.grant.scope, access::<Op>());
    let name = run.grant.bound_name(&format!("files:{slot}:{access}"));
    let folder = name.and_then(|name| run.tree().runtime().folder(name).ok());
    let folder = folder.ok_or_else(|| format!("it was not given that folder to {access}"))?;
    if Op::EFFECT.changes_things() && !scope.allows(Op::EFFECT.capability()) {
        return Err(format!("writing to `{}` needs `{}`", folder.name, Op::EFFECT.capability()));
    }
    if !folder.provenance.is_within(scope) {
        return Err(format!(
            "the folder `{}` is outside its accounts or classifications",
            folder.name
        ));
    }
    Ok(folder)
}

/// The outer failure ends the run.
pub(crate) async fn carry_out<Op: Operation>(
    run: &Arc<Run>,
    slot: &str,
    path: String,
    operation: Op,
) -> Result<Result<Op::Output, RecoverableError>, Failure> {
    let id = run.next_call();
    let folder = match reach::<Op>(run, slot) {
        Ok(folder) => folder,
        Err(message) => {
            if Op::EFFECT.changes_things() {
                run.tree().note_refused_write(SOME_FOLDER);
            }
            return Ok(Err(denied(run, message)));
        }
    };
    let (caller, taint, provenance) = (run.clone(), run.taint(), folder.provenance.clone());
    let target = format!("files:{}:{}", folder.name, access::<Op>());
    let record = CallRecord::new(
        run,
        id,
        target,
        Some(Op::EFFECT),
        &[path.as_bytes(), b"\0", operation.bytes_given()],
    );
    let work = async move {
        let name = format!("{} {}/{}", Op::VERB, folder.name, excerpt(&path));
        let done = perform(&record, taint.taint(), folder, path, operation).await;
        let result = || done.as_ref().map(|_| "done".to_owned()).map_err(CallError::failure);
        caller.note(|| Step::Called { name, result: result() });
        done.iter().for_each(|output| record.moves(Op::bytes_taken(output)));
        record.end(&done, Wire::to_json).await;
        done
    };
    let done = PendingCall::begin(run, Op::EFFECT, work)?.end().await?;
    if done.is_ok() && !Op::EFFECT.changes_things() {
        run.mark_read(&provenance);
    }
    Ok(done)
}

/// What a write must pass beyond the scope.
async fn clear_write<Op: Operation>(
    record: &CallRecord,
    taint: Option<&Taint>,
    folder: &OpenFolder,
    path: &str,
    operation: &Op,
) -> Result<(), CallError> {
    let (run, name) = (&record.run, &folder.name);
    if lock(&run.handles).is_named_in(&String::from_utf8_lossy(operation.bytes_given())) {
        return Err(RecoverableError::new(
            Code::InvalidInput,
            "a handle cannot be written to a file",
        )
        .into());
    }
    // No approval helps here, since the next reader would take the text for the operator's.
    if let Some(taint) = taint.filter(|_| folder.holds_trusted_files) {
        let message = format!("a tainted run cannot write to `{name}`, which holds trusted files");
        return Err(
            denied_with_remedy(run, message, &format!(". It was tainted by {taint}")).into()
        );
    }
    let (tool, table) = (&record.target, &format!("files.{name}"));
    let request =
        ApprovalRequest { record, tool, table, approval: folder.approval, is_risky: true, taint };
    request.clear(|| operation.arguments(path)).await
}

async fn perform<Op: Operation>(
    record: &CallRecord,
    taint: Option<&Taint>,
    folder: Arc<OpenFolder>,
    path: String,
    operation: Op,
) -> Result<Op::Output, CallError> {
    let (run, subject) = (&record.run, format!("the folder `{}`", folder.name));
    let quota = Quota { run: run.clone(), folder, is_for_writing: Op::EFFECT.changes_things() };
    if let Some(result) = record.recalled()? {
        // A write has no result, whatever the operator settled it with.
        let result = result.filter(|_| !quota.is_for_writing).unwrap_or(&serde_json::Value::Null);
        return Ok(Op::Output::from_json(result)
            .ok_or_else(|| run.diverge("makes another call than it did"))?);
    }
    let outside = || {
        denied(
            run,
            format!("the path leads outside {subject}, or to something that it may not use"),
        )
    };
    if path.starts_with('/') || path.split('/').any(|name| name == "..") {
        return Err(outside().into());
    }
    if path.len() > MAX_PATH_BYTES
        || path.split('/').count() > MAX_PATH_DEPTH
        || path.contains(char::is_control)
    {
        let rule = format!(
            "a path has at most {MAX_PATH_BYTES} bytes and {MAX_PATH_DEPTH} levels, and no control character"
        );
        return Err(effect::failed(rule));
    }
    record.would_send(|| operation.arguments(&path));
    if Op::EFFECT.changes_things() {
        clear_write(record, taint, &quota.folder, &path, &operation).await?;
    }
    record.moves(operation.bytes_given().len());
    let blocking = move || {
        operation.apply(&quota.folder.dir, if path.is_empty() { "." } else { &path }, &quota)
    };
    let work = async {
        owned::blocking(blocking)
            .await
            .map_err(|_| BackendError::Unconfirmed("it panicked".to_owned()))
    };
    effect::perform(record, &subject, Op::EFFECT, work).await?.map_err(|trouble| match trouble {
        FolderError::Quota(failure) => failure.into(),
        FolderError::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            outside().into()
        }
        FolderError::Io(error) if error.kind() == io::ErrorKind::NotFound => {
            BackendError::NotFound(error.kind().to_string()).into_call_error(&subject)
        }
        FolderError::Io(error) => {
            effect::failed(format!("{subject} gave no result: {}", error.kind()))
        }
        FolderError::NotAFile => {
            effect::failed(format!("{subject} gave no result: that is not a file"))
        }
    })
}

impl FolderUsage {
    pub(crate) fn of(&mut self, is_write: bool) -> &mut u64 {
        if is_write { &mut self.written } else { &mut self.read }
    }
}

impl Quota {
    fn claim(&self, bytes: u64) -> Result<(), FolderError> {
        let (mut usage, folder) = (lock(&self.run.tree().file_usage), &self.folder);
        let used = usage.entry(folder.name.clone()).or_default().of(self.is_for_writing);
        let (limit, key) = match self.is_for_writing {
            true => (folder.write_quota, "write_quota"),
            false => (folder.read_quota, "read_quota"),
        };
        *used = used.checked_add(bytes).filter(|all| *all <= limit.0).ok_or_else(|| {
            let message = format!(
                "the quota of {limit} would be passed; raise `{key}` under [files.{}]",
                folder.name
            );
            FolderError::Quota(Failure::new(Code::LimitExceeded, message))
        })?;
        Ok(())
    }
}

impl From<io::Error> for FolderError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
