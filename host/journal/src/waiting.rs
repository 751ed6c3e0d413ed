//! Decisions that need a person: approving a call, and settling whether a write took effect.

use lazaret_core::{Error, ErrorKind, Scope, Status};
use lazaret_engine::Sha;
use lazaret_kernel::{
    ApprovalAnswer, CallId, CallRow, CallState, Event, History, Page, QuestionRow, RunId,
};
use serde::Serialize;
use serde_json::Value;

use crate::append::write_page;
use crate::claim::Claim;
use crate::error::JournalError;
use crate::history::{content, entries, unconfirmed};
use crate::{Journal, root_of, rows};

/// A call that waits for approval in a suspended run. It serialises as a line of `lazaret approvals --json`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Waiting {
    /// The id to approve or deny.
    pub call: CallId,
    /// The root of its tree.
    pub run: RunId,
    /// Where the input came from. This is untrusted text.
    pub source: String,
    /// The name of the run that makes the call.
    pub agent: String,
    /// The tool's name, or `files:NAME:write` for a folder.
    pub tool: String,
    /// Exactly what the tool will get, with sealed text in place. This is untrusted text.
    pub arguments: Value,
    /// What tainted the run, if anything did.
    pub tainted_by: Option<String>,
    /// The rules that the call does not meet, and where any sealed text in it came from.
    pub reasons: Vec<String>,
    /// After this the call can only be denied.
    pub expires_unix_ms: u64,
}

/// The operator's verdict on an unconfirmed write.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Finding {
    /// The write took effect. With `None`, the agent is told that it succeeded and its result was lost.
    Done(Option<Value>),
    /// The write did not take effect, so a resume repeats it with the same idempotency key.
    NotDone,
}

impl Journal {
    /// The calls that wait for approval, oldest first.
    pub fn approvals(&self) -> Result<Vec<Waiting>, Error> {
        self.read(|database| {
            let mut suspended =
                database.prepare("SELECT tree FROM trees WHERE status = ? ORDER BY tree")?;
            let mut waiting = Vec::new();
            for tree in suspended.query_map([Status::Suspended.as_str()], |row| row.get(0))? {
                let run = RunId::from_bytes(tree?);
                let calls = rows::all::<CallRow>(database, run)?;
                for (key, question) in rows::all(database, run)? {
                    if is_open(&question, calls.get(&key)) {
                        let QuestionRow {
                            source,
                            agent,
                            tool,
                            arguments,
                            tainted_by,
                            reasons,
                            expires_unix_ms,
                            ..
                        } = question;
                        let call = CallId::from_key(key);
                        waiting.push(Waiting {
                            call,
                            run,
                            source,
                            agent,
                            tool,
                            arguments,
                            tainted_by,
                            reasons,
                            expires_unix_ms,
                        });
                    }
                }
            }
            Ok(waiting)
        })
    }

    /// Records an approval answer in the claimed tree of `history`, and marks the tree as resumed with
    /// `scope`.
    ///
    /// Both are in one transaction, so a crash cannot leave a tree `suspended` with no question to answer.
    #[doc(hidden)]
    pub fn answer(
        &self,
        history: &mut History,
        (call, is_approved): (CallId, bool),
        scope: &Scope,
    ) -> Result<(), Error> {
        let (key, rows) = (call.key(), &mut history.rows);
        let question = rows.questions.remove(&key).filter(|it| is_open(it, rows.calls.get(&key)));
        let mut question = question.ok_or_else(|| {
            ErrorKind::Run.because(format_args!("the call {call} does not wait for an answer; `lazaret approvals` lists those that do, and `lazaret resume` goes on with a run that was answered"))
        })?;
        if is_approved && question.has_expired() {
            return Err(ErrorKind::Run.because(format_args!(
                "the question about {call} has expired, so it can only be denied"
            )));
        }
        question.is_approved = Some(is_approved);
        let (target, arguments_sha256) =
            (question.target.clone(), Sha::of_json(&question.arguments));
        let answer = if is_approved { ApprovalAnswer::Approved } else { ApprovalAnswer::Refused };
        let page = Page::new(history.tree, true).audit(
            call.run(),
            &Event::Approval { call, target: &target, arguments_sha256, answer },
        );
        let page = page.put_row(key.0, key.1, || question.clone());
        self.change(|database| {
            write_page(page.audit(history.tree, &Event::Resumed { scope }), database)
        })?;
        rows.questions.insert(key, question);
        Ok(())
    }

    /// Records the outcome of a write that ended its run as `outcome_unknown`, or whose process died. If the
    /// run was recorded, returns its root, which can then be resumed.
    pub fn settle(&self, call: CallId, finding: Finding) -> Result<Option<RunId>, Error> {
        self.change(|database| {
            let tree = root_of(database, call.run())?;
            let entries = entries(database, tree)?;
            if !unconfirmed(&entries).contains_key(&call) {
                return Err(JournalError::refusal(format_args!(
                    "{call} is not a write that waits to be settled"
                )));
            }
            let is_recorded = content(&entries) == "recorded";
            let _claim = is_recorded.then(|| Claim::on(&self.path, tree)).transpose()?;
            let event = Event::Settled { call, took_effect: finding != Finding::NotDone };
            let mut page = Page::new(Some(tree), is_recorded).audit(call.run(), &event);
            page = page.settling_quotas(call, finding == Finding::NotDone);
            if let Some(begun) = rows::all::<CallRow>(database, tree)?.remove(&call.key()) {
                let state = match finding {
                    Finding::Done(result) => result.map_or(CallState::Made, CallState::Answered),
                    Finding::NotDone => CallState::Unmade,
                };
                page = page.put_row(call.run(), call.key().1, || CallRow { state, ..begun });
            }
            write_page(page, database).map(|()| is_recorded.then_some(tree))
        })
    }
}

/// Whether a question still needs an answer. It does not once its call was denied or answered at a terminal.
pub(crate) fn is_open(question: &QuestionRow, call: Option<&CallRow>) -> bool {
    question.is_approved.is_none()
        && call.is_none_or(|call| matches!(call.state, CallState::Unmade))
}
