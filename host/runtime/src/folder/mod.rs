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
use crate::approval::{Approval, Request};
use crate::effect::{self, Mishap, Stop, Underway, denied, denied_with_remedy};
use crate::journal::Turn;
use crate::owned;
use crate::tape::Wire;
use crate::told::Told;
use crate::tree::{Node, SOME_FOLDER, Step};
use crate::{Size, lock};

const MAX_PATH_BYTES: usize = 1_024;
const MAX_PATH_DEPTH: usize = 16;

/// A directory that no path can lead out of.
pub(crate) struct Opened {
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
pub(crate) struct Usage {
    read: u64,
    written: u64,
}

/// What a tree may still read or write. Bytes are claimed before they move.
pub(crate) struct Quota {
    node: Arc<Node>,
    folder: Arc<Opened>,
    is_for_writing: bool,
}

pub(crate) enum Trouble {
    Quota(Failure),
    Io(io::Error),
    NotAFile,
}

fn access<Op: Operation>() -> &'static str {
    if Op::EFFECT.changes_things() { "write" } else { "read" }
}

/// The folder that a run knows as `slot`, if it may do `Op` there.
pub(crate) fn reach<Op: Operation>(node: &Node, slot: &str) -> Result<Arc<Opened>, String> {
    let (scope, access) = (&node.grant.scope, access::<Op>());
    let name = node.grant.bound_name(&format!("files:{slot}:{access}"));
    let folder = name.and_then(|name| node.tree().runtime().folder(name).ok());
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
    node: &Arc<Node>,
    slot: &str,
    path: String,
    operation: Op,
) -> Result<Result<Op::Output, Told>, Failure> {
    let id = node.next_call();
    let folder = match reach::<Op>(node, slot) {
        Ok(folder) => folder,
        Err(message) => {
            if Op::EFFECT.changes_things() {
                node.tree().note_refused_write(SOME_FOLDER);
            }
            return Ok(Err(denied(node, message)));
        }
    };
    let (caller, taint, provenance) = (node.clone(), node.taint(), folder.provenance.clone());
    let target = format!("files:{}:{}", folder.name, access::<Op>());
    let turn = Turn::new(
        node,
        id,
        target,
        Some(Op::EFFECT),
        &[path.as_bytes(), b"\0", operation.bytes_given()],
    );
    let work = async move {
        let name = format!("{} {}/{}", Op::VERB, folder.name, excerpt(&path));
        let done = perform(&turn, taint.taint(), folder, path, operation).await;
        let result = || done.as_ref().map(|_| "done".to_owned()).map_err(Stop::failure);
        caller.note(|| Step::Called { name, result: result() });
        done.iter().for_each(|output| turn.moves(Op::bytes_taken(output)));
        turn.end(&done, Wire::to_json).await;
        done
    };
    let done = Underway::begin(node, Op::EFFECT, work)?.end().await?;
    if done.is_ok() && !Op::EFFECT.changes_things() {
        node.note_read(&provenance);
    }
    Ok(done)
}

/// What a write must pass beyond the scope.
async fn clear_write<Op: Operation>(
    turn: &Turn,
    taint: Option<&Taint>,
    folder: &Opened,
    path: &str,
    operation: &Op,
) -> Result<(), Stop> {
    let (node, name) = (&turn.node, &folder.name);
    if lock(&node.vault).is_named_in(&String::from_utf8_lossy(operation.bytes_given())) {
        return Err(Told::new(Code::InvalidInput, "a handle cannot be written to a file").into());
    }
    // No approval helps here, since the next reader would take the text for the operator's.
    if let Some(taint) = taint.filter(|_| folder.holds_trusted_files) {
        let message = format!("a tainted run cannot write to `{name}`, which holds trusted files");
        return Err(
            denied_with_remedy(node, message, &format!(". It was tainted by {taint}")).into()
        );
    }
    let (tool, table) = (&turn.target, &format!("files.{name}"));
    let request = Request { turn, tool, table, approval: folder.approval, is_risky: true, taint };
    request.clear(|| operation.arguments(path)).await
}

async fn perform<Op: Operation>(
    turn: &Turn,
    taint: Option<&Taint>,
    folder: Arc<Opened>,
    path: String,
    operation: Op,
) -> Result<Op::Output, Stop> {
    let (node, subject) = (&turn.node, format!("the folder `{}`", folder.name));
    let quota = Quota { node: node.clone(), folder, is_for_writing: Op::EFFECT.changes_things() };
    if let Some(result) = turn.recalled()? {
        // A write has no result, whatever the operator settled it with.
        let result = result.filter(|_| !quota.is_for_writing).unwrap_or(&serde_json::Value::Null);
        return Ok(Op::Output::from_json(result)
            .ok_or_else(|| node.diverge("makes another call than it did"))?);
    }
    let outside = || {
        denied(
            node,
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
    turn.would_send(|| operation.arguments(&path));
    if Op::EFFECT.changes_things() {
        clear_write(turn, taint, &quota.folder, &path, &operation).await?;
    }
    turn.moves(operation.bytes_given().len());
    let blocking = move || {
        operation.apply(&quota.folder.dir, if path.is_empty() { "." } else { &path }, &quota)
    };
    let work = async {
        owned::blocking(blocking).await.map_err(|_| Mishap::Unconfirmed("it panicked".to_owned()))
    };
    effect::perform(turn, &subject, Op::EFFECT, work).await?.map_err(|trouble| match trouble {
        Trouble::Quota(failure) => failure.into(),
        Trouble::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => outside().into(),
        Trouble::Io(error) if error.kind() == io::ErrorKind::NotFound => {
            Mishap::NotFound(error.kind().to_string()).into_stop(&subject)
        }
        Trouble::Io(error) => effect::failed(format!("{subject} gave no result: {}", error.kind())),
        Trouble::NotAFile => {
            effect::failed(format!("{subject} gave no result: that is not a file"))
        }
    })
}

impl Usage {
    pub(crate) fn of(&mut self, is_write: bool) -> &mut u64 {
        if is_write { &mut self.written } else { &mut self.read }
    }
}

impl Quota {
    fn claim(&self, bytes: u64) -> Result<(), Trouble> {
        let (mut usage, folder) = (lock(&self.node.tree().file_usage), &self.folder);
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
            Trouble::Quota(Failure::new(Code::LimitExceeded, message))
        })?;
        Ok(())
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
