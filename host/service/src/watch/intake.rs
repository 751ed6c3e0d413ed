//! Fetches a folder's new mail in batches, over one IMAP connection.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, bail};
use lazaret::{Runtime, Sha, Size};
use lazaret_core::text::{excerpt, suggestion};
use lazaret_mail::{Account, Fetched, Imap, MailError, Part};

use super::cursor::{Age, Cursor, after};
use super::ledger::Ledger;

/// A mailbox that is ready to be watched.
pub struct Intake {
    pub(super) name: String,
    pub(super) account: Arc<Account>,
    pub(super) ledger: Ledger,
    /// It is loaded at each connection, so a change that was not stored is undone with the connection.
    pub(super) cursor: Cursor,
    pub(super) imap: Option<Imap>,
    /// The UIDs that are known and not yet fetched, in order.
    pub(super) backlog: VecDeque<u32>,
    /// When the server last listed its new mail.
    pub(super) checked: Option<SystemTime>,
    since: Option<SystemTime>,
    lock: Option<File>,
    /// After a batch fails, its mails are fetched singly, so that a bad one costs only itself.
    singly_up_to: u32,
}

/// What the server gave for one UID.
pub(super) struct Arrival {
    pub(super) uid: u32,
    pub(super) sha256: Sha,
    pub(super) content: Content,
}

pub(super) enum Content {
    Bytes(Vec<u8>),
    /// It was not fetched. Its digest is its fingerprint.
    TooLarge,
    /// The server did not hand it over, for this cause.
    Withheld(String),
}

/// How much to fetch.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) mails: usize,
    /// The first mail is fetched even if it is larger.
    pub(super) bytes: u64,
    pub(super) largest: Size,
}

impl Intake {
    /// Checks a mailbox, and marks where its new mail begins. This comes before any agent is compiled, so
    /// that mail which arrives meanwhile counts as new.
    ///
    /// A server that cannot be reached is an error only with `must_connect`. A wrong password, folder or
    /// certificate always is.
    pub async fn open(
        runtime: &Runtime,
        name: &str,
        since: Option<SystemTime>,
        must_connect: bool,
    ) -> anyhow::Result<Self> {
        let Some(account) = runtime.mail_accounts().get(name).cloned() else {
            let (near, name) = (
                suggestion(name, runtime.mail_accounts().keys().map(String::as_str)),
                excerpt(name),
            );
            bail!("there is no mailbox `{name}`; define [mailboxes.{name}] in lazaret.toml{near}");
        };
        // A config that departs from its lock must not be able to send the password elsewhere.
        runtime.check_policies_and_lock(&runtime.task(&account.mailbox.agent)?)?;
        if let Err(cause) = runtime.check_replies(name) {
            tracing::warn!("[mailboxes.{name}]: {cause}");
        }
        let ledger = Ledger::new(runtime.journal()?, account.mailbox.folder_id());
        let (cursor, imap, backlog, checked, lock) = Default::default();
        let mut intake = Self {
            name: name.to_owned(),
            account,
            ledger,
            cursor,
            imap,
            backlog,
            checked,
            since,
            lock,
            singly_up_to: 0,
        };
        let ready = async {
            runtime.check_mailbox(name).await?;
            intake.connect().await
        };
        match ready.await {
            Err(error)
                if !must_connect
                    && matches!(error.downcast_ref(), Some(MailError::Connection(_))) =>
            {
                tracing::error!(mailbox = name, cause = %error, "the mailbox cannot be reached yet");
            }
            ready => ready.with_context(|| format!("[mailboxes.{name}]"))?,
        }
        Ok(intake)
    }

    /// Whether this process is the folder's one watcher.
    pub(super) fn has_lock(&self) -> bool {
        self.lock.is_some()
    }

    /// Does nothing while another process has the folder's lock.
    pub(super) async fn connect(&mut self) -> anyhow::Result<()> {
        if self.lock.is_none() {
            self.lock = self.ledger.journal(|journal| journal.lock_folder(self.ledger.folder))?;
        }
        if self.lock.is_some() {
            self.imap = Some(self.account.imap().await?);
            self.poll().await?;
        }
        Ok(())
    }

    /// Opens the folder again, which also shows whether it was renumbered, and lists its new mail.
    pub(super) async fn poll(&mut self) -> anyhow::Result<()> {
        let (mailbox, imap) = (&self.account.mailbox, connected(&mut self.imap)?);
        let selected = imap.open(&imap.folder(&mailbox.folder)?, mailbox.files_mail()).await?;
        self.cursor = Cursor::align(imap, &self.ledger, selected.uid_validity, self.since).await?;
        self.search().await
    }

    pub(super) async fn search(&mut self) -> anyhow::Result<()> {
        let imap = connected(&mut self.imap)?;
        imap.take_news();
        self.backlog = imap.uids_from(self.cursor.next_uid).await?.into();
        self.checked = Some(SystemTime::now());
        Ok(())
    }

    /// Fetches the next new mails, and moves the cursor past them. The caller stores the cursor.
    pub(super) async fn take(&mut self, room: Room) -> anyhow::Result<Vec<Arrival>> {
        let is_suspect = self.backlog.front().is_some_and(|uid| *uid <= self.singly_up_to);
        let uids = Vec::from_iter(
            self.backlog.iter().take(if is_suspect { 1 } else { room.mails }).copied(),
        );
        let (arrivals, next) = match uids[..] {
            [uid] => (Vec::from_iter(self.fetch_one(uid, room).await?), after(&uids)),
            _ => self
                .fetch(&uids, room)
                .await
                .inspect_err(|_| self.singly_up_to = after(&uids) - 1)?,
        };
        self.backlog.drain(..self.backlog.partition_point(|uid| *uid < next));
        self.cursor.next_uid = next;
        Ok(arrivals)
    }

    /// Gives `None` if the mail is old, or has left the folder.
    pub(super) async fn fetch_one(
        &mut self,
        uid: u32,
        room: Room,
    ) -> anyhow::Result<Option<Arrival>> {
        let error = match self.fetch(&[uid], room).await {
            Ok((mut arrivals, _)) => return Ok(arrivals.pop()),
            Err(error) => error.downcast::<MailError>()?,
        };
        if !matches!(error, MailError::Refused(_)) {
            self.imap = None;
        }
        let sha256 = Sha::of_json(&("unfetched", self.cursor.uid_validity, uid));
        Ok(Some(Arrival { uid, sha256, content: Content::Withheld(error.to_string()) }))
    }

    /// Fetches as many of `uids` as there is room for. Also gives the first UID that it did not get to.
    async fn fetch(&mut self, uids: &[u32], room: Room) -> anyhow::Result<(Vec<Arrival>, u32)> {
        let (imap, cursor) = (connected(&mut self.imap)?, &self.cursor);
        let mut listed = imap.fetch(uids, Part::Nothing).await?;
        listed.retain(|mail| !matches!(cursor.age_of(mail.uid, mail.arrived), Age::Old));
        let may_be_old =
            |mail: &Fetched| matches!(cursor.age_of(mail.uid, mail.arrived), Age::Unknown);
        let is_large = |mail: &Fetched| mail.size > room.largest.0;
        let by_header = Vec::from_iter(
            listed.iter().filter(|it| may_be_old(it) || is_large(it)).map(|it| it.uid),
        );

        let mut arrivals = Vec::new();
        for header in imap.fetch(&by_header, Part::Header).await? {
            let (uid, sha256) = (header.uid, header.fingerprint());
            if may_be_old(&header) && self.ledger.read(|ledger| ledger.is_old(sha256))? {
                listed.retain(|mail| mail.uid != uid);
            } else if is_large(&header) {
                arrivals.push(Arrival { uid, sha256, content: Content::TooLarge });
            }
        }
        let (mut wanted, mut bytes, mut next) = (Vec::new(), 0, after(uids));
        for mail in listed.iter().filter(|mail| !is_large(mail)) {
            bytes += mail.size;
            if bytes > room.bytes && !wanted.is_empty() {
                next = mail.uid;
                break;
            }
            wanted.push(mail.uid);
        }
        for Fetched { uid, bytes, .. } in imap.fetch(&wanted, Part::Whole(room.largest)).await? {
            let sha256 = Sha::of(&[&bytes]);
            let content = if bytes.len() > room.largest.bytes() {
                Content::TooLarge
            } else {
                Content::Bytes(bytes)
            };
            arrivals.push(Arrival { uid, sha256, content });
        }
        arrivals.retain(|arrival| arrival.uid < next);
        // A mail that is listed and not handed over must not pass for one that has left.
        if listed.iter().any(|mail| mail.uid < next && arrivals.iter().all(|it| it.uid != mail.uid))
        {
            return Err(MailError::Refused(
                "the server lists a mail, and gives none of it".to_owned(),
            )
            .into());
        }
        arrivals.sort_by_key(|arrival| arrival.uid);
        Ok((arrivals, next))
    }
}

pub(super) fn connected(imap: &mut Option<Imap>) -> anyhow::Result<&mut Imap> {
    imap.as_mut().context("the connection to the mail server was lost")
}
