//! Decisions that need a person: approving a call, and settling whether a write took effect.

use lazaret_core::{Error, ErrorKind, Scope, Status};
use lazaret_engine::Sha;
use lazaret_kernel::{
    ApprovalAnswer, ApprovalVerdict, CallId, CallRow, CallState, Event, Evidence, FileDigests,
    History, Page, QuestionRow, RunId,
};
use rusqlite::Connection;
use serde::Serialize;
use serde_json::Value;

use crate::append::{head, write_page};
use crate::claim::Claim;
use crate::error::JournalError;
use crate::history::{content, entries, has_ended, unconfirmed};
use crate::{Journal, find_root, root_of, rows};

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

/// A question, whether or not it still waits.
#[doc(hidden)]
#[derive(Clone)]
pub struct Asked {
    pub call: CallId,
    /// The root of its tree.
    pub run: RunId,
    pub question: QuestionRow,
    pub is_open: bool,
    pub outcome: CallOutcome,
}

/// What has become of a call that was asked about.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CallOutcome {
    NotMade,
    /// It is a write that has begun, and is not confirmed.
    Unconfirmed,
    Made,
    Failed(String),
}

/// A person's answer to the question about one call.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Decision {
    pub call: CallId,
    pub verdict: ApprovalVerdict,
    /// Who decided, for the audit.
    pub by: Option<String>,
}

impl From<Asked> for Waiting {
    fn from(Asked { call, run, question, .. }: Asked) -> Self {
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
        Self { call, run, source, agent, tool, arguments, tainted_by, reasons, expires_unix_ms }
    }
}

impl Journal {
    /// The calls that wait for approval, oldest first.
    pub fn approvals(&self) -> Result<Vec<Waiting>, Error> {
        Ok(self.open_questions(None, None, usize::MAX)?.into_iter().map(Waiting::from).collect())
    }

    /// The open questions of the first `runs` runs that have any, of those that started after `after`.
    #[doc(hidden)]
    pub fn open_questions(
        &self,
        caller: Option<&str>,
        after: Option<RunId>,
        runs: usize,
    ) -> Result<Vec<Asked>, Error> {
        let of_caller = if caller.is_some() { "caller = ?1" } else { "?1 IS NULL" };
        let query = format!(
            "SELECT tree FROM trees WHERE {of_caller} AND status = ?2 AND tree > ?3 ORDER BY tree"
        );
        let values =
            (caller, Status::Suspended.as_str(), after.map(RunId::bytes).unwrap_or_default());
        self.read(|database| {
            let (mut suspended, mut by_run) = (database.prepare(&query)?, Vec::new());
            for tree in suspended.query_map(values, |row| row.get(0).map(RunId::from_bytes))? {
                if by_run.len() == runs {
                    break;
                }
                let mut asked = questions(database, tree?)?;
                asked.retain(|it| it.is_open);
                by_run.extend((!asked.is_empty()).then_some(asked));
            }
            Ok(by_run.into_iter().flatten().collect())
        })
    }

    /// All the questions of the tree that `run` belongs to.
    #[doc(hidden)]
    pub fn questions(&self, run: RunId) -> Result<Vec<Asked>, Error> {
        self.read(|database| {
            find_root(database, run)?.map_or(Ok(Vec::new()), |tree| questions(database, tree))
        })
    }

    /// What was stored for the approver of a call. A question from version 0.1.0 has nothing.
    #[doc(hidden)]
    pub fn evidence(&self, call: CallId) -> Result<Option<Evidence>, Error> {
        self.read(|database| {
            Ok(rows::all(database, root_of(database, call.run())?)?.remove(&call.key()))
        })
    }

    /// The calls that were put to a person after the audit entry `after`, each with its entry's number, and
    /// the number of the last entry that was looked at.
    #[doc(hidden)]
    pub fn asked_after(&self, after: u64) -> Result<(Vec<(u64, CallId)>, u64), Error> {
        let query = r#"SELECT seq, body ->> 'call' FROM entries WHERE seq > ? AND instr(body, '"answer":"waiting"') ORDER BY seq"#;
        self.read(|database| {
            let mut query = database.prepare_cached(query)?;
            let rows = query.query_and_then([after], |row| {
                Ok::<_, JournalError>((row.get(0)?, row.get::<_, String>(1)?.parse()?))
            });
            Ok((rows?.collect::<Result<_, _>>()?, head(database)?.seq))
        })
    }

    /// Records a decision in the claimed tree of `history`, and marks the tree as resumed with `scope`.
    ///
    /// Both are in one transaction, so a crash cannot leave a tree `suspended` with no question to answer.
    #[doc(hidden)]
    pub fn answer(
        &self,
        history: &mut History,
        Decision { call, verdict, by }: Decision,
        scope: &Scope,
        digests: &FileDigests,
    ) -> Result<(), Error> {
        let (key, rows) = (call.key(), &mut history.rows);
        let question = rows.questions.remove(&key).filter(|it| is_open(it, rows.calls.get(&key)));
        let mut question = question.ok_or_else(|| {
            ErrorKind::Run.because(format_args!("the call {call} does not wait for an answer; `lazaret approvals` lists those that do, and `lazaret resume` goes on with a run that was answered"))
        })?;
        let is_approved = !matches!(verdict, ApprovalVerdict::Deny(_));
        if is_approved && question.has_expired() {
            return Err(ErrorKind::Run.because(format_args!(
                "the question about {call} has expired, so it can only be denied"
            )));
        }
        let asked = Sha::of_json(&question.arguments);
        let answers = match verdict {
            ApprovalVerdict::Approve => vec![(asked, ApprovalAnswer::Approved)],
            ApprovalVerdict::Deny(reason) => {
                question.denied_because = reason;
                vec![(asked, ApprovalAnswer::Refused)]
            }
            ApprovalVerdict::Change(_) if !question.is_about_a_tool() => {
                return Err(ErrorKind::Run
                    .because("a write to a folder can be approved or denied, and not changed"));
            }
            ApprovalVerdict::Change(arguments) => {
                let changed = Sha::of_json(question.changed_arguments.insert(arguments));
                vec![(asked, ApprovalAnswer::Changed), (changed, ApprovalAnswer::Approved)]
            }
        };
        (question.is_approved, question.answered_by) = (Some(is_approved), by);
        let (target, by) = (&*question.target, question.answered_by.as_deref());
        let page = answers.into_iter().fold(
            Page::new(history.tree, true),
            |page, (arguments_sha256, answer)| {
                page.audit(
                    call.run(),
                    &Event::Approval { call, target, arguments_sha256, answer, by },
                )
            },
        );
        let page = page.put_row(key.0, key.1, || question.clone());
        self.change(|database| {
            write_page(page.audit(history.tree, &Event::Resumed { scope, digests }), database)
        })?;
        rows.questions.insert(key, question);
        Ok(())
    }

    /// Records the outcome of a write that ended its run as `outcome_unknown`, or whose process died. If the
    /// run was recorded, returns its root, which can then be resumed.
    pub fn settle(&self, call: CallId, finding: Finding) -> Result<Option<RunId>, Error> {
        self.settle_as(call, finding, None)
    }

    /// Like [`settle`](Self::settle), and the audit says who did it.
    #[doc(hidden)]
    pub fn settle_as(
        &self,
        call: CallId,
        finding: Finding,
        by: Option<&str>,
    ) -> Result<Option<RunId>, Error> {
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
            let event = Event::Settled { call, took_effect: finding != Finding::NotDone, by };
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

pub(crate) fn questions(database: &Connection, run: RunId) -> Result<Vec<Asked>, JournalError> {
    let calls = rows::all::<CallRow>(database, run)?;
    // A tree that was cancelled while it waited keeps its questions.
    let can_go_on = !has_ended(database, run)?;
    let asked = |(key, question)| Asked {
        call: CallId::from_key(key),
        run,
        is_open: can_go_on && is_open(&question, calls.get(&key)),
        outcome: match calls.get(&key).map(|call| &call.state) {
            None | Some(CallState::Unmade) => CallOutcome::NotMade,
            Some(CallState::Begun) => CallOutcome::Unconfirmed,
            Some(CallState::Made | CallState::Answered(_)) => CallOutcome::Made,
            Some(CallState::Failed(error)) => CallOutcome::Failed(error.message().to_owned()),
        },
        question,
    };
    Ok(rows::all(database, run)?.into_iter().map(asked).collect())
}

/// Whether a question still needs an answer. It does not once its call was denied or answered at a terminal.
fn is_open(question: &QuestionRow, call: Option<&CallRow>) -> bool {
    question.is_approved.is_none()
        && call.is_none_or(|call| matches!(call.state, CallState::Unmade))
}
