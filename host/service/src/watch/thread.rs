//! Finds the earlier mails of a follow-up, and our replies to them, in the mailbox itself.
//!
//! Anyone can name any mail in `References`. So a mail counts only if it is from the follow-up's own verified
//! sender, or is in the Sent folder and addressed to that sender.

use std::collections::BTreeSet;
use std::sync::Arc;

use lazaret::{Caveat, Job, Runtime, Size};
use lazaret_core::sender::Mail;
use lazaret_core::text::counted;
use lazaret_mail::{Account, Fetched, Folder, Imap, MailError, Part, Role};

/// The most ids that are searched for at once, and the most mails of one folder that are looked at.
const MAX_IDS: usize = 30;
const MAX_CANDIDATES: usize = 100;

pub(super) struct Threads {
    runtime: Runtime,
    mailbox: String,
    account: Arc<Account>,
    /// A job of `read`, which parses headers in a sandbox.
    reader: Job,
    /// A connection of its own, since it opens other folders than the one that is watched.
    imap: tokio::sync::Mutex<Option<Imap>>,
}

#[derive(Default)]
pub(super) struct Thread {
    /// Each mail's name and bytes, oldest first.
    pub(super) documents: Vec<(String, Vec<u8>)>,
    pub(super) caveats: Vec<Caveat>,
}

struct Member {
    folder: Folder,
    header: Fetched,
    mail: Mail,
    is_ours: bool,
}

impl Threads {
    pub(super) async fn new(
        runtime: &Runtime,
        mailbox: &str,
        account: &Arc<Account>,
    ) -> anyhow::Result<Self> {
        let reader = runtime.prepare(runtime.task("read")?).await?;
        Ok(Self {
            runtime: runtime.clone(),
            mailbox: mailbox.to_owned(),
            account: account.clone(),
            reader,
            imap: Default::default(),
        })
    }

    /// The thread of the mail with these bytes. It takes no more than `room`.
    pub(super) async fn of(&self, bytes: &[u8], room: Size) -> Thread {
        let header = header_of(bytes);
        let lines = || header.split(|byte| *byte == b'\n');
        let has = |name: &[u8]| {
            lines()
                .any(|line| line.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name)))
        };
        // Most mail follows nothing, and is spared a sandbox.
        if !has(b"references") && !has(b"in-reply-to") {
            return Thread::default();
        }
        let Some(mail) = self.reader.read_header(header.to_vec()).await else {
            return Thread::default();
        };
        let Some(sender) = self.runtime.correspondent(&self.mailbox, &mail) else {
            return Thread::default();
        };
        let mut kept = self.imap.lock().await;
        // The server may have closed the connection since it was last used.
        let mut found = self.look_up(&mut kept, &mail, header, &sender, room).await;
        if found.is_err() {
            found = self.look_up(&mut kept, &mail, header, &sender, room).await;
        }
        found.unwrap_or_else(|error| {
            let message = format!("the earlier mails of its thread could not be fetched: {error}");
            Thread {
                documents: Vec::new(),
                caveats: vec![Caveat::new("thread_incomplete", message)],
            }
        })
    }

    /// The connection is put back in `kept` only if all went well.
    async fn look_up(
        &self,
        kept: &mut Option<Imap>,
        mail: &Mail,
        own_header: &[u8],
        sender: &str,
        room: Size,
    ) -> Result<Thread, MailError> {
        let mut imap = match kept.take() {
            Some(imap) => imap,
            None => self.account.imap().await?,
        };
        imap.list_folders().await?;
        let mut members = self.members(&mut imap, mail, sender).await?;
        // A mail can be in two folders, and can name itself.
        let mut seen = BTreeSet::from([own_header.trim_ascii_end().to_vec()]);
        members.retain(|it| seen.insert(it.header.bytes.trim_ascii_end().to_vec()));
        members.sort_by_key(|it| (it.header.arrived, it.mail.earlier_ids().len()));

        let (mut documents, mut room) = (Vec::new(), room.0);
        for (index, member) in members.iter().enumerate().rev() {
            if documents.len() == self.account.mailbox.thread_limit || member.header.size > room {
                continue;
            }
            imap.open(&member.folder, false).await?;
            let whole = imap.fetch(&[member.header.uid], Part::Whole(Size(room))).await?.pop();
            // The header is the one that was checked, unless the folder was renumbered just now.
            let is_it = |it: &Fetched| {
                it.bytes.len() as u64 <= room
                    && it.bytes.starts_with(member.header.bytes.trim_ascii_end())
            };
            if let Some(Fetched { bytes, .. }) = whole.filter(is_it) {
                room -= bytes.len() as u64;
                documents.push((
                    format!(
                        "{}-{}.eml",
                        if member.is_ours { "our-reply" } else { "earlier" },
                        index + 1
                    ),
                    bytes,
                ));
            }
        }
        *kept = Some(imap);
        documents.reverse();
        let left_out = (members.len() - documents.len()) as u64;
        let message = || {
            format!(
                "it was given its thread without {}; see `thread_limit` and `input_size`",
                counted(left_out, "earlier mail")
            )
        };
        Ok(Thread {
            documents,
            caveats: Vec::from_iter(
                (left_out > 0).then(|| Caveat::new("thread_incomplete", message())),
            ),
        })
    }

    async fn members(
        &self,
        imap: &mut Imap,
        mail: &Mail,
        sender: &str,
    ) -> Result<Vec<Member>, MailError> {
        let (mailbox, mut ids, mut members) = (&self.account.mailbox, ids_in([mail]), Vec::new());
        if let Some(sent) = imap.special_folder(Role::Sent, self.account.folder_for(Role::Sent))? {
            let is_ours = |it: &Mail| {
                it.only_sender().is_some_and(|from| from.eq_ignore_ascii_case(mailbox.address()))
                    && it.is_to(sender)
            };
            // Some mail programs name only the mail that they answer. Our replies then lead back, one by one.
            let mut new = ids.clone();
            while !new.is_empty() && members.len() <= mailbox.thread_limit {
                let mut found = self.search(imap, sent.clone(), true, &new, is_ours).await?;
                found.retain(|it| {
                    members.iter().all(|known: &Member| known.header.uid != it.header.uid)
                });
                new = ids_in(found.iter().map(|it| &it.mail));
                new.retain(|id| !ids.contains(id));
                members.extend(found);
                ids = ids_in(members.iter().rev().map(|it| &it.mail).chain([mail]));
            }
        }
        let named = mailbox
            .destinations()
            .chain([&*mailbox.folder])
            .filter_map(|name| imap.folder(name).ok());
        let mut folders = Vec::from_iter(named.chain(imap.special_folder(Role::Archive, None)?));
        while let Some(folder) = folders.pop() {
            folders.retain(|other| *other != folder);
            let is_theirs = |it: &Mail| {
                self.runtime.correspondent(&self.mailbox, it).as_deref() == Some(sender)
            };
            members.extend(self.search(imap, folder, false, &ids, is_theirs).await?);
        }
        Ok(members)
    }

    async fn search(
        &self,
        imap: &mut Imap,
        folder: Folder,
        is_ours: bool,
        ids: &[String],
        belongs: impl Fn(&Mail) -> bool,
    ) -> Result<Vec<Member>, MailError> {
        imap.open(&folder, false).await?;
        let mut uids = imap
            .uids_with(if is_ours { &["Message-ID", "In-Reply-To"] } else { &["Message-ID"] }, ids)
            .await?;
        // The oldest are kept, since copies of an id that a stranger sends come after the real one.
        uids.truncate(MAX_CANDIDATES);
        let mut members = Vec::new();
        for header in imap.fetch(&uids, Part::Header).await? {
            if let Some(mail) = self.reader.read_header(header.bytes.clone()).await.filter(&belongs)
            {
                members.push(Member { folder: folder.clone(), header, mail, is_ours });
            }
        }
        Ok(members)
    }
}

/// The ids that these mails name, without repeats. Of too many, the latest are kept.
fn ids_in<'a>(mails: impl IntoIterator<Item = &'a Mail>) -> Vec<String> {
    let (all, mut seen) =
        (Vec::from_iter(mails.into_iter().flat_map(Mail::earlier_ids)), BTreeSet::new());
    all.into_iter().rev().filter(|id| seen.insert(*id)).take(MAX_IDS).map(str::to_owned).collect()
}

/// The bytes up to the first empty line, with that line.
fn header_of(bytes: &[u8]) -> &[u8] {
    let mut length = 0;
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        length += line.len();
        if matches!(line, b"\n" | b"\r\n") {
            break;
        }
    }
    &bytes[..length]
}
