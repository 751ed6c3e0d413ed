//! Decides what follows from each mail's result, and finds the mails that a crash or a person left open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lazaret::journal::RunState;
use lazaret::{Code, Failure, Report, RunId, Sha};
use lazaret_mail::Account;
use serde_json::{Value, json};

use super::Printer;
use super::filing::filed;
use super::intake::Intake;
use super::ledger::{Entry, Ledger, Progress, Stage};
use crate::Service;
use crate::refusal::Refusal;
use crate::service::RunMode;
use crate::tenant::Tenant;

/// A mail's failed result is final after this many tries that no outage was to blame for.
const MAX_LONE_FAILURES: u32 = 3;
/// A mail fails after this many tries to fetch it, if the server hands over other mail meanwhile.
const MAX_FETCHES: u32 = 5;
const LONGEST_DELAY: Duration = Duration::from_secs(600);

pub(super) struct Ended {
    pub(super) entry: Entry,
    pub(super) ending: RunEnding,
}

pub(super) enum RunEnding {
    Result(Arc<Report>),
    /// No agent can be given the mail, so this is its result.
    Unrun(Failure),
    /// The server did not hand the mail over, for this cause.
    Withheld(String),
    /// The run could not start. The mail stays open.
    Refused(Refusal),
    /// Something else has started the run. A later review finds its result.
    Elsewhere,
}

impl RunEnding {
    pub(super) fn mail_is_gone() -> Self {
        Self::Unrun(Failure::new(Code::InvalidInput, "the mail left its folder before it was read"))
    }
}

pub(super) enum Todo {
    Restart(Entry),
    File(Entry),
}

pub(super) struct Results {
    service: Arc<Service>,
    tenant: Arc<Tenant>,
    account: Arc<Account>,
    print: Printer,
    once: bool,
    /// The runs that have ended, until `settle` prints and stores their results.
    pub(super) ended: Vec<Ended>,
    /// Entries whose results have been given, until the ledger has taken them.
    unsaved: Vec<Entry>,
    released: Vec<Sha>,
    pub(super) to_file: Vec<Entry>,
    /// When each mail that failed may be tried again. With `None`, it waits for the next start.
    not_before: HashMap<Sha, Option<Instant>>,
    /// Each mail that the server has withheld since it last handed one over, with the cause.
    withheld: HashMap<Sha, String>,
    has_fetched: bool,
    /// How many mails the last review left for later.
    pub(super) left_open: usize,
    pub(super) cannot_print: bool,
}

impl Results {
    pub(super) fn new(
        service: &Arc<Service>,
        tenant: &Arc<Tenant>,
        account: &Arc<Account>,
        print: Printer,
        once: bool,
    ) -> Self {
        let (ended, unsaved, released, to_file, not_before, withheld) = Default::default();
        let (service, tenant, account) = (service.clone(), tenant.clone(), account.clone());
        Self {
            service,
            tenant,
            account,
            print,
            once,
            ended,
            unsaved,
            released,
            to_file,
            not_before,
            withheld,
            has_fetched: false,
            left_open: 0,
            cannot_print: false,
        }
    }

    /// The `source` of a mail's result.
    pub(super) fn source(&self, uid: u32) -> String {
        format!("{}/{}/{uid}", self.tenant.name, self.account.mailbox.folder)
    }

    pub(super) fn note_fetch(&mut self) {
        self.withheld.clear();
        self.has_fetched = true;
    }

    /// Why the server gave no mail, if it has withheld each one since the last that it gave.
    pub(super) fn cause_of_withholding(&self) -> Option<&str> {
        self.withheld.values().next().map(String::as_str)
    }

    pub(super) fn note_gone(&mut self, mail: &Sha) {
        self.withheld.remove(mail);
    }

    /// Whether the server has handed over another mail since it last withheld this one.
    fn is_withheld_alone(&self, Entry { sha256, progress, .. }: &Entry) -> bool {
        let was_tried = progress.as_ref().is_some_and(|it| it.tries > 0);
        was_tried && self.has_fetched && !self.withheld.contains_key(sha256)
    }

    /// Prints the results, and then stores that. Returns the digests of the mails that are no longer in flight.
    ///
    /// If the process dies between the two, those results are printed again at the next start.
    pub(super) async fn settle(&mut self, ledger: &Ledger) -> anyhow::Result<Vec<Sha>> {
        self.report_the_unrun().await;
        let reports = self.ended.iter().filter_map(|it| {
            if let RunEnding::Result(report) = &it.ending { Some(report.clone()) } else { None }
        });
        let reports = Vec::from_iter(reports);
        if !reports.is_empty() {
            tokio::task::block_in_place(|| (self.print)(&reports))
                .inspect_err(|_| self.cannot_print = true)?;
        }
        for Ended { entry, ending } in std::mem::take(&mut self.ended) {
            match ending {
                RunEnding::Result(report) => {
                    self.withheld.remove(&entry.sha256);
                    let entry = self.after_result(entry, &report, ledger);
                    self.unsaved.push(entry);
                }
                RunEnding::Withheld(cause) => {
                    let is_alone = self.is_withheld_alone(&entry);
                    self.withheld.insert(entry.sha256, cause);
                    let entry = self.for_later(entry, is_alone, Duration::from_secs(1));
                    self.unsaved.push(entry);
                }
                _ => self.released.push(entry.sha256),
            }
        }
        if !self.unsaved.is_empty() {
            ledger.change(|ledger| {
                self.unsaved.iter_mut().try_for_each(|entry| {
                    // The folder may have been renumbered while the run went on.
                    if let Some(progress) = &mut entry.progress
                        && let Some(Progress { uid_validity, uid, .. }) =
                            ledger.get(entry.sha256)?.and_then(|it| it.progress)
                    {
                        (progress.uid_validity, progress.uid) = (uid_validity, uid);
                    }
                    ledger.put(entry)
                })
            })?;
        }
        for entry in self.unsaved.drain(..) {
            self.released.push(entry.sha256);
            let must_be_filed =
                matches!(entry.progress, Some(Progress { stage: Stage::Filing { .. }, .. }));
            self.to_file.extend(must_be_filed.then_some(entry));
        }
        Ok(std::mem::take(&mut self.released))
    }

    /// Gives a result of its own to each mail that no agent will be given.
    async fn report_the_unrun(&mut self) {
        for index in 0..self.ended.len() {
            let Some(Ended { entry: entry @ Entry { progress: Some(progress), .. }, ending }) =
                self.ended.get(index)
            else {
                continue;
            };
            let is_its_fault = progress.lone_failures > 0 || self.is_withheld_alone(entry);
            let failure = match ending {
                RunEnding::Unrun(failure) => failure.clone(),
                RunEnding::Withheld(cause) if is_its_fault && progress.tries + 1 >= MAX_FETCHES => {
                    Failure::new(
                        Code::InvalidInput,
                        format!(
                            "the mail could not be fetched in {} tries: {cause}",
                            progress.tries + 1
                        ),
                    )
                }
                _ => continue,
            };
            let report = Report::new(
                &self.source(progress.uid),
                RunId::fresh(),
                &self.account.mailbox.agent,
                Err(failure),
            );
            let report = self.service.report_unrun(&self.tenant, report).await;
            self.ended
                .get_mut(index)
                .into_iter()
                .for_each(|it| it.ending = RunEnding::Result(report.clone()));
        }
    }

    fn after_result(&mut self, mut entry: Entry, report: &Report, ledger: &Ledger) -> Entry {
        let Some(Progress { stage, tries, lone_failures, .. }) = entry.progress.clone() else {
            return entry;
        };
        // A mail that fails again when nothing else is down is the likely cause of its own failure.
        let is_alone = !report.bookkeeping.was_interrupted
            || tries > 0 && self.service.runtime().outages().is_empty();
        let may_retry = report.is_retryable()
            && !report.bookkeeping.is_resumable
            && lone_failures + u32::from(is_alone) < MAX_LONE_FAILURES;
        let new_run = match stage {
            Stage::Running(RunMode::Unrecorded) if may_retry => Some(entry.run),
            // The journal gives a person who retries it the same new run, so the mail runs only once.
            Stage::Running(RunMode::Recorded) if may_retry => Some(
                ledger.journal(|it| it.retry(entry.run, None)).map_or(entry.run, |it| it.new_run),
            ),
            _ => None,
        };
        if let Some(run) = new_run {
            entry.run = run;
            return self.for_later(entry, is_alone, Duration::from_secs(5));
        }
        self.not_before.remove(&entry.sha256);
        let result = if self.account.mailbox.files_mail() { json!(report) } else { Value::Null };
        self.concluded(
            entry,
            &result,
            report.bookkeeping.is_resumable && stage == Stage::Running(RunMode::Recorded),
        )
    }

    /// The delay doubles with each try. With `--once`, a mail that was run is left for the next start.
    fn for_later(&mut self, mut entry: Entry, is_alone: bool, first_delay: Duration) -> Entry {
        if let Some(progress) = &mut entry.progress {
            let when = match self.once {
                true if (progress.tries + 1).is_multiple_of(MAX_FETCHES) => None,
                true => (progress.stage == Stage::Unfetched).then(Instant::now),
                false => Some(
                    Instant::now()
                        + (first_delay * 2_u32.pow(progress.tries.min(10))).min(LONGEST_DELAY),
                ),
            };
            self.not_before.insert(entry.sha256, when);
            (progress.tries, progress.lone_failures) =
                (progress.tries + 1, progress.lone_failures + u32::from(is_alone));
        }
        entry
    }

    /// The entry of a mail with this result. With `then_waits`, its run can go on.
    fn concluded(&self, entry: Entry, result: &Value, then_waits: bool) -> Entry {
        // A run that an outage stopped has an ordinary failure as its result, and is not over.
        let is_paused = then_waits
            && !["suspended", "outcome_unknown"].iter().any(|it| result["status"] == *it);
        let filing = self.account.mailbox.filing_for(result).filter(|_| !is_paused);
        let stage = Stage::Filing { filing: filing.clone().unwrap_or_default(), then_waits };
        let entry = Entry {
            is_waiting: false,
            progress: entry.progress.map(|it| Progress { stage, ..it }),
            ..entry
        };
        if filing.is_some() { entry } else { filed(entry) }
    }

    /// Looks at each open mail that is not `in_flight`. A result that nobody was given is added to `ended`.
    pub(super) fn review(
        &mut self,
        intake: &Intake,
        in_flight: impl Fn(&Sha) -> bool,
    ) -> anyhow::Result<Vec<Todo>> {
        let (ledger, mut todo, mut changed) = (&intake.ledger, Vec::new(), Vec::new());
        self.left_open = 0;
        for entry in ledger.read(|ledger| ledger.open::<Progress>())? {
            let is_busy = in_flight(&entry.sha256) || self.service.is_live(entry.run);
            let Some(Progress { uid_validity, stage, .. }) =
                entry.progress.clone().filter(|_| !is_busy)
            else {
                continue;
            };
            let is_renumbered = uid_validity != intake.cursor.uid_validity;
            if is_renumbered && intake.cursor.is_going_over() && !intake.backlog.is_empty() {
                continue;
            }
            let state = match stage {
                Stage::Running(RunMode::Recorded) => {
                    ledger.journal(|journal| journal.state(entry.run))?
                }
                _ => RunState::NeverStarted,
            };
            let ending = match (stage, state) {
                (Stage::Filing { .. } | Stage::Unfetched, _) if is_renumbered => {
                    changed.push(filed(entry));
                    continue;
                }
                (Stage::Filing { .. }, _) => {
                    todo.push(Todo::File(entry));
                    continue;
                }
                // Whoever answered or settled it has been given its result.
                (_, RunState::Ended(result)) if entry.is_waiting => {
                    let entry = self.concluded(entry, &result, false);
                    changed.push(entry.clone());
                    todo.push(Todo::File(entry));
                    continue;
                }
                (_, RunState::NeverStarted | RunState::Unknown | RunState::Settled { .. })
                    if entry.is_waiting =>
                {
                    changed.push(Entry { is_waiting: false, progress: None, ..entry });
                    continue;
                }
                (_, RunState::Ended(result)) => stored(result, false)?,
                (_, RunState::Waiting(result)) if !entry.is_waiting => stored(result, true)?,
                (_, RunState::Unknown | RunState::Settled { .. }) => {
                    RunEnding::Unrun(Failure::new(
                        Code::OutcomeUnknown,
                        "its run was erased or pruned before its result was given",
                    ))
                }
                (_, RunState::NeverStarted) if is_renumbered => RunEnding::mail_is_gone(),
                (stage, RunState::NeverStarted) if self.is_due(&entry, &stage) => {
                    todo.push(Todo::Restart(entry));
                    continue;
                }
                // The service's sweep resumes a run that was interrupted.
                _ => {
                    self.left_open += 1;
                    continue;
                }
            };
            self.ended.push(Ended { entry, ending });
        }
        if !changed.is_empty() {
            ledger.change(|ledger| changed.iter().try_for_each(|entry| ledger.put(entry)))?;
        }
        todo.sort_by_key(|(Todo::Restart(entry) | Todo::File(entry))| {
            entry.progress.as_ref().map(|it| it.uid)
        });
        Ok(todo)
    }

    /// A mail that was sent to workers may have run there, so it can go on only with them.
    fn is_due(&self, entry: &Entry, stage: &Stage) -> bool {
        let has_waited = self
            .not_before
            .get(&entry.sha256)
            .is_none_or(|when| when.is_some_and(|it| it <= Instant::now()));
        has_waited && (*stage != Stage::Running(RunMode::OnWorkers) || self.service.has_workers())
    }
}

fn stored(result: Value, is_resumable: bool) -> anyhow::Result<RunEnding> {
    let mut report = Report::from_stored(result)?;
    // The journal does not say whether an outage was to blame, so the mail gets the benefit of the doubt.
    (report.bookkeeping.is_resumable, report.bookkeeping.was_interrupted) = (is_resumable, true);
    Ok(RunEnding::Result(Arc::new(report)))
}
