//! The operator's folders: who may reach one, and how much a tree may move through it.

mod operation;
mod table;

use std::io;
use std::sync::Arc;

use lazaret_core::outcome::{Code, Failure};
use lazaret_core::scope::Marking;
use lazaret_core::text::excerpt;

pub(crate) use self::operation::{List, Operation, Read, Write};
pub(crate) use self::table::Folder;
use crate::Size;
use crate::effect::{self, Mishap, Stop, Underway, denied};
use crate::told::Told;
use crate::tree::{Node, Step, lock};

const MAX_PATH_BYTES: usize = 1_024;
const MAX_PATH_DEPTH: usize = 16;

/// A directory that no path can lead out of.
pub(crate) struct Opened {
    name: String,
    dir: cap_std::fs::Dir,
    marking: Marking,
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

/// The folder that a run knows as `slot`, if it may do `Op` there.
pub(crate) fn reach<Op: Operation>(node: &Node, slot: &str) -> Result<Arc<Opened>, String> {
    let (scope, access) =
        (&node.grant.scope, if Op::EFFECT.changes_things() { "write" } else { "read" });
    let name = node.grant.behind(&format!("files:{slot}:{access}"));
    let folder = name.and_then(|name| node.tree().runtime().folder(name).ok());
    let folder = folder.ok_or_else(|| format!("it was not given that folder to {access}"))?;
    if Op::EFFECT.changes_things() && !scope.allows(Op::EFFECT.capability()) {
        return Err(format!("writing to `{}` needs `{}`", folder.name, Op::EFFECT.capability()));
    }
    if !scope.may_see(&folder.marking) {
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
    let folder = match reach::<Op>(node, slot) {
        Ok(folder) => folder,
        Err(message) => return Ok(Err(denied(node, message))),
    };
    let caller = node.clone();
    let work = async move {
        let name = format!("{} {}/{}", Op::VERB, folder.name, excerpt(&path));
        let done = perform(&caller, folder, path, operation).await;
        let result = || done.as_ref().map(|_| "done".to_owned()).map_err(Stop::failure);
        caller.note(|| Step::Called { name, result: result() });
        done
    };
    Underway::begin(node, Op::EFFECT, work)?.end().await
}

async fn perform<Op: Operation>(
    node: &Arc<Node>,
    folder: Arc<Opened>,
    path: String,
    operation: Op,
) -> Result<Op::Output, Stop> {
    let subject = format!("the folder `{}`", folder.name);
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
    let quota = Quota { node: node.clone(), folder, is_for_writing: Op::EFFECT.changes_things() };
    let blocking = move || {
        operation.apply(&quota.folder.dir, if path.is_empty() { "." } else { &path }, &quota)
    };
    let work = async {
        tokio::task::spawn_blocking(blocking)
            .await
            .map_err(|_| Mishap::Unconfirmed("it panicked".to_owned()))
    };
    effect::perform(node, &subject, Op::EFFECT, work).await?.map_err(|trouble| match trouble {
        Trouble::Quota(failure) => failure.into(),
        Trouble::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => outside().into(),
        Trouble::Io(error) => effect::failed(format!("{subject} gave no result: {}", error.kind())),
        Trouble::NotAFile => {
            effect::failed(format!("{subject} gave no result: that is not a file"))
        }
    })
}

impl Quota {
    fn claim(&self, bytes: u64) -> Result<(), Trouble> {
        let (mut usage, folder) = (lock(&self.node.tree().file_usage), &self.folder);
        let usage = usage.entry(folder.name.clone()).or_default();
        let (used, limit, key) = match self.is_for_writing {
            true => (&mut usage.written, folder.write_quota, "write_quota"),
            false => (&mut usage.read, folder.read_quota, "read_quota"),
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
