//! The loop that watches one mailbox: it takes new mail, starts its runs, and waits for either to move.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use lazaret::front::{input_too_large, unix_ms};
use lazaret::{RunId, Sha, Size, lock};
use lazaret_mail::MailError;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::intake::{Arrival, Content, Intake, Room, connected};
use super::ledger::{Entry, Progress, Stage};
use super::results::{Ended, Results, RunEnding, Todo};
use super::thread::{Thread, Threads};
use super::{Ending, Options};
use crate::service::{MailRun, RunMode};
use crate::tenant::{MailboxState, Tenant};
use crate::{Service, Upload};

/// How often the ledger is read for what others have done, such as an approver.
const BETWEEN_REVIEWS: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// No more mail is fetched while this much is in memory.
const MAX_BYTES_IN_FLIGHT: u64 = 32 << 20;
const MAX_BATCH: usize = 128;

/// With `--once`, a watcher gives up after this many faults in a row.
const MAX_FAULTS: u32 = 3;

pub(super) struct Watcher {
    service: Arc<Service>,
    tenant: Arc<Tenant>,
    intake: Intake,
    results: Results,
    threads: Option<Arc<Threads>>,
    once: bool,
    jobs: usize,
    mode: RunMode,
    largest: Size,
    runs: JoinSet<Ended>,
    /// The size of each mail whose run this watcher is waiting for, by its digest.
    in_flight: HashMap<Sha, u64>,
    /// What the last review found to do.
    todo: VecDeque<Todo>,
    next_review: Instant,
    next_poll: Instant,
    /// Nothing is fetched before this, after a fault or a run that was refused.
    paused_until: Instant,
    /// How many faults there have been since anything went well.
    faults: u32,
    /// Set when a run is refused, as in an outage. Mails then go one at a time, until one has a result.
    is_probing: bool,
    /// Whether no run has started since the folder was last polled.
    is_drained: bool,
}

impl Watcher {
    pub(super) async fn new(
        service: &Arc<Service>,
        intake: Intake,
        Options { once, print }: Options,
    ) -> anyhow::Result<Self> {
        let (tenant, mailbox) = (
            service.tenant(&intake.name).context("it is not served")?.clone(),
            &intake.account.mailbox,
        );
        let agent =
            tenant.agent(&mailbox.agent).map_err(|refusal| anyhow::anyhow!(refusal.message))?;
        let mut threads = None;
        if mailbox.thread_limit > 0 && !agent.takes_one_document() {
            threads = Some(Arc::new(
                Threads::new(service.runtime(), &intake.name, &intake.account).await?,
            ));
        }
        let mode = service.mode_for(&tenant, mailbox.record);
        if service.has_workers() && mode != RunMode::OnWorkers {
            tracing::warn!(
                "`{}` may wait for approval, so the mail of `{}` is run here and not by workers",
                mailbox.agent,
                intake.name
            );
        }
        let now = Instant::now();
        Ok(Self {
            results: Results::new(service, &tenant, &intake.account, print, once),
            jobs: tenant.capacity.all_run_slots,
            mode,
            largest: agent.input_size(),
            service: service.clone(),
            runs: JoinSet::new(),
            in_flight: HashMap::new(),
            todo: VecDeque::new(),
            next_review: now,
            next_poll: now,
            paused_until: now,
            faults: 0,
            is_probing: false,
            is_drained: false,
            tenant,
            intake,
            threads,
            once,
        })
    }

    pub(super) async fn run(mut self) -> Ending {
        let draining = self.service.draining.clone();
        let ending = loop {
            match draining.run_until_cancelled(self.step()).await {
                None => break Ending::Interrupted,
                Some(Ok(Some(ending))) => break ending,
                Some(Ok(None)) => {}
                Some(Err(error))
                    if self.results.cannot_print || self.once && self.faults + 1 >= MAX_FAULTS =>
                {
                    break Ending::Failed(error);
                }
                Some(Err(error)) => {
                    self.intake.imap = None;
                    self.pause(&format!("{error:#}"), Duration::ZERO);
                }
            }
        };
        while let Some(ended) = self.runs.join_next().await {
            self.results.ended.extend(ended);
            // Whatever is not stored now is found in the journal at the next start.
            _ = self.results.settle(&self.intake.ledger).await;
        }
        if let Some(imap) = self.intake.imap.take().filter(|_| matches!(ending, Ending::Done(_))) {
            imap.close().await;
        }
        ending
    }

    /// Does the next thing that is due, or waits until something is.
    async fn step(&mut self) -> anyhow::Result<Option<Ending>> {
        if Instant::now() < self.paused_until {
            self.wait(self.paused_until).await?;
        }
        if let Some(ending) = self.collect().await? {
            return Ok(Some(ending));
        }
        if Instant::now() < self.paused_until {
            return Ok(None);
        }
        if self.intake.imap.is_none() {
            self.todo.clear();
            self.intake.connect().await?;
            self.next_review = Instant::now();
        }
        if !self.intake.has_lock() {
            self.report_health(MailboxState::Standby, None);
            self.paused_until = Instant::now() + BETWEEN_REVIEWS;
            return Ok(self.once.then_some(Ending::Standby));
        }
        self.look().await?;
        self.file().await?;
        if self.fetch().await? {
            return Ok(None);
        }
        let is_idle = self.in_flight.is_empty()
            && self.intake.backlog.is_empty()
            && !self.service.has_live_runs();
        if self.once && is_idle {
            if std::mem::replace(&mut self.is_drained, true) {
                return Ok(Some(Ending::Done(self.results.left_open)));
            }
            (self.next_poll, self.next_review) = (Instant::now(), Instant::now());
            return Ok(None);
        }
        if self.intake.backlog.is_empty() && !self.once {
            connected(&mut self.intake.imap)?.listen().await?;
        }
        self.is_drained = false;
        self.wait(self.next_review.min(self.next_poll)).await?;
        Ok(None)
    }

    /// Waits until `until`, or until a run ends or the server has news.
    async fn wait(&mut self, until: Instant) -> Result<(), MailError> {
        let wants_news = self.intake.backlog.is_empty() && until != self.paused_until;
        let imap = self.intake.imap.as_mut().filter(|_| wants_news);
        tokio::select! {
            Some(ended) = self.runs.join_next() => self.results.ended.extend(ended),
            Some(news) = async { Some(imap?.news().await) } => news?,
            () = tokio::time::sleep_until(until) => {}
        }
        Ok(())
    }

    /// Gives the results of the runs that have ended, and stores what follows from them.
    async fn collect(&mut self) -> anyhow::Result<Option<Ending>> {
        while let Some(ended) = self.runs.try_join_next() {
            self.results.ended.push(ended?);
        }
        let refusal = self.results.ended.iter().find_map(|it| {
            if let RunEnding::Refused(refusal) = &it.ending { Some(refusal.clone()) } else { None }
        });
        let has_result =
            self.results.ended.iter().any(|it| matches!(it.ending, RunEnding::Result(_)));
        for sha256 in self.results.settle(&self.intake.ledger).await? {
            self.in_flight.remove(&sha256);
        }
        self.todo.extend(self.results.to_file.drain(..).map(Todo::File));
        self.is_probing = refusal.is_some() || self.is_probing && !has_result;
        match refusal {
            Some(refusal) if self.once => {
                return Ok(Some(Ending::Failed(anyhow::anyhow!(refusal.message))));
            }
            Some(refusal) if Instant::now() >= self.paused_until => {
                self.pause(&refusal.message, refusal.retry_after.unwrap_or_default())
            }
            _ => {}
        }
        Ok(None)
    }

    fn pause(&mut self, cause: &str, at_least: Duration) {
        let pause = (Duration::from_millis(250) * 2_u32.pow(self.faults.min(8))).min(LONGEST_PAUSE);
        (self.paused_until, self.faults) = (Instant::now() + pause.max(at_least), self.faults + 1);
        self.report_health(MailboxState::Failing, Some(cause));
    }

    fn note_success(&mut self) {
        if self.intake.imap.is_some() && !self.is_probing {
            self.faults = 0;
            let reply_fault = self.intake.account.reply_fault();
            match self.results.cause_of_withholding().or(reply_fault.as_deref()) {
                None => self.report_health(MailboxState::Watching, None),
                cause => self.report_health(MailboxState::Failing, cause),
            }
        }
    }

    /// Logs each change of state once.
    fn report_health(&self, state: MailboxState, cause: Option<&str>) {
        let Some(mut health) = self.tenant.mailbox.as_ref().map(lock) else { return };
        let name = &self.intake.name;
        match (health.state, state, cause) {
            (_, _, Some(cause)) if health.cause.as_deref() != Some(cause) => {
                tracing::warn!("the mailbox `{name}` waits, and will be tried again: {cause}")
            }
            (MailboxState::Failing, MailboxState::Watching, _) => {
                tracing::warn!("the mailbox `{name}` is watched again")
            }
            (before, MailboxState::Standby, _) if before != state && !self.once => tracing::warn!(
                "another process watches the mailbox `{name}`; this one takes over if that stops"
            ),
            (before, MailboxState::Watching, _) if before != state => {
                tracing::info!(mailbox = name, "watching")
            }
            _ => {}
        }
        (health.state, health.cause, health.backlog) =
            (state, cause.map(str::to_owned), self.intake.backlog.len());
        if state == MailboxState::Watching {
            health.checked_unix_ms = health.checked_unix_ms.max(self.intake.checked.map(unix_ms));
        }
    }

    /// Asks the server for new mail and reads the ledger, as far as either is due.
    async fn look(&mut self) -> anyhow::Result<()> {
        if Instant::now() >= self.next_poll {
            let before = self.intake.cursor.uid_validity;
            self.intake.poll().await?;
            self.next_poll = Instant::now() + self.intake.account.mailbox.poll;
            if self.intake.cursor.uid_validity != before {
                self.todo.clear();
            }
        } else if self.intake.backlog.is_empty() && connected(&mut self.intake.imap)?.take_news() {
            self.intake.search().await?;
        }
        if Instant::now() >= self.next_review && self.todo.is_empty() {
            self.todo = self
                .results
                .review(&self.intake, |sha256| self.in_flight.contains_key(sha256))?
                .into();
            self.next_review = Instant::now() + BETWEEN_REVIEWS;
        }
        if self.todo.is_empty() && self.intake.backlog.is_empty() {
            self.note_success();
        }
        Ok(())
    }

    /// Flags and moves the mails that wait for that.
    async fn file(&mut self) -> anyhow::Result<()> {
        let mut due = Vec::new();
        for todo in std::mem::take(&mut self.todo) {
            match todo {
                Todo::File(entry) => due.push(entry),
                other => self.todo.push_back(other),
            }
        }
        super::filing::file_all(&mut self.intake, due).await
    }

    /// Fetches mail and starts its runs, if there is any and there is room. Returns whether it did anything.
    async fn fetch(&mut self) -> anyhow::Result<bool> {
        let (most, bytes) =
            (if self.is_probing { 1 } else { self.jobs }, self.in_flight.values().sum::<u64>());
        let mails = most.saturating_sub(self.in_flight.len()).min(MAX_BATCH);
        if mails == 0 || bytes >= MAX_BYTES_IN_FLIGHT {
            return Ok(!self.results.ended.is_empty());
        }
        let room = Room { mails, bytes: MAX_BYTES_IN_FLIGHT - bytes, largest: self.largest };
        if let Some(Todo::Restart(entry)) = self.todo.pop_front() {
            self.restart(entry, room).await?;
        } else if !self.intake.backlog.is_empty() {
            let arrivals = self.intake.take(room).await?;
            self.enter(arrivals, None)?;
        } else {
            return Ok(!self.results.ended.is_empty());
        }
        self.is_drained = false;
        self.note_success();
        Ok(true)
    }

    async fn restart(&mut self, mut entry: Entry, room: Room) -> anyhow::Result<()> {
        let Some(Progress { uid, stage, .. }) = entry.progress.clone() else { return Ok(()) };
        let arrival = self.intake.fetch_one(uid, room).await?;
        match (stage, arrival) {
            (Stage::Unfetched, arrival)
                if arrival
                    .as_ref()
                    .is_none_or(|it| !matches!(it.content, Content::Withheld(_))) =>
            {
                self.results.note_gone(&entry.sha256);
                self.enter(Vec::from_iter(arrival), Some(Entry { progress: None, ..entry }))?;
            }
            (_, None) => self.end(entry, RunEnding::mail_is_gone()),
            (stage, Some(Arrival { content, .. })) => {
                // Only a recorded run or a worker's job is known by its id, and can be started under it again.
                if stage == Stage::Running(RunMode::Unrecorded) {
                    entry.run = RunId::fresh();
                    entry.progress.iter_mut().for_each(|it| it.stage = Stage::Running(self.mode));
                    self.intake.ledger.change(|ledger| ledger.put(&entry))?;
                }
                self.start(entry, content, true);
            }
        }
        Ok(())
    }

    /// Enters mails in the ledger together with the cursor and `replaced`, and starts the ones that are new to it.
    fn enter(&mut self, arrivals: Vec<Arrival>, replaced: Option<Entry>) -> anyhow::Result<()> {
        let (cursor, mode) = (&self.intake.cursor, self.mode);
        let uid_validity = cursor.uid_validity;
        let new = self.intake.ledger.change(|ledger| {
            let mut new = Vec::new();
            for Arrival { uid, sha256, content } in arrivals {
                match ledger.get::<Progress>(sha256)? {
                    None => {
                        let stage = if matches!(content, Content::Withheld(_)) {
                            Stage::Unfetched
                        } else {
                            Stage::Running(mode)
                        };
                        let progress =
                            Some(Progress { uid_validity, uid, stage, tries: 0, lone_failures: 0 });
                        let entry =
                            Entry { sha256, run: RunId::fresh(), is_waiting: false, progress };
                        ledger.put(&entry)?;
                        new.push((entry, content));
                    }
                    Some(mut entry) => {
                        if let Some(progress) =
                            entry.progress.as_mut().filter(|it| it.uid_validity != uid_validity)
                        {
                            (progress.uid_validity, progress.uid) = (uid_validity, uid);
                            ledger.put(&entry)?;
                        }
                    }
                }
            }
            replaced.iter().try_for_each(|entry| ledger.put(entry))?;
            ledger.set_cursor(cursor).map(|()| new)
        })?;
        new.into_iter().for_each(|(entry, content)| self.start(entry, content, false));
        Ok(())
    }

    fn end(&mut self, entry: Entry, ending: RunEnding) {
        self.in_flight.insert(entry.sha256, 0);
        self.results.ended.push(Ended { entry, ending });
    }

    fn start(&mut self, entry: Entry, content: Content, is_restart: bool) {
        let (bytes, Progress { uid, lone_failures, .. }, mode) = match (content, &entry.progress) {
            (
                Content::Bytes(bytes),
                Some(progress @ Progress { stage: Stage::Running(mode), .. }),
            ) => (bytes, progress.clone(), *mode),
            (Content::Withheld(cause), _) => return self.end(entry, RunEnding::Withheld(cause)),
            _ => return self.end(entry, RunEnding::Unrun(input_too_large(self.largest))),
        };
        self.results.note_fetch();
        self.in_flight.insert(entry.sha256, bytes.len() as u64);
        let (service, tenant, threads, account) = (
            self.service.clone(),
            self.tenant.clone(),
            self.threads.clone(),
            self.intake.account.clone(),
        );
        let (source, room) =
            (self.results.source(uid), Size(self.largest.0.saturating_sub(bytes.len() as u64)));
        self.runs.spawn(async move {
            let Thread { mut documents, caveats } = match threads {
                Some(threads) => threads.of(&bytes, room).await,
                None => Thread::default(),
            };
            documents.insert(0, (format!("{uid}.eml"), bytes));
            let (upload, has_failed_alone) = (Upload { source, documents }, lone_failures > 0);
            let mail =
                MailRun { run: entry.run, mode, upload, caveats, is_restart, has_failed_alone };
            let ending = match service.run_mail(&tenant, &account.mailbox.agent, mail).await {
                Ok(Some(report)) => RunEnding::Result(report),
                Ok(None) => RunEnding::Elsewhere,
                Err(refusal) => RunEnding::Refused(refusal),
            };
            Ended { entry, ending }
        });
    }
}
