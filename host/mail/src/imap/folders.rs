//! Finds and opens folders, and files mail in them.

use async_imap::error::Error as ImapError;
use async_imap::imap_proto::{MailboxDatum, NameAttribute, Response, ResponseCode};
use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};
use lazaret_core::{excerpt, suggestion};

use super::connect::servers_words;
use super::{Imap, quoted};
use crate::error::{MailError, setup};
use crate::filing::Filing;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folder {
    /// As the server spells it, in modified UTF-7.
    name: String,
    role: Option<Role>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Drafts,
    Sent,
    /// Gmail's "All Mail" counts as this too.
    Archive,
}

/// What the server says of a folder as it opens it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Selected {
    /// When this changes, the folder's UIDs no longer mean what they did.
    pub uid_validity: u32,
    pub count: u32,
}

impl Role {
    /// For a server that does not mark its special folders. The first is the name to create one under.
    fn usual_names(self) -> &'static [&'static str] {
        match self {
            Self::Drafts => &["Drafts", "INBOX.Drafts"],
            Self::Sent => &["Sent", "Sent Items", "Sent Messages", "INBOX.Sent"],
            Self::Archive => &["Archive", "INBOX.Archive"],
        }
    }
}

impl Imap {
    /// Asks the server which folders there are now.
    pub async fn list_folders(&mut self) -> Result<(), MailError> {
        let mut folders = Vec::new();
        self.command(r#"LIST "" "*""#, |response| {
            let Response::MailboxData(MailboxDatum::List(listed)) = response else { return };
            let role = listed.name_attributes.iter().find_map(|attribute| match attribute {
                NameAttribute::Drafts => Some(Role::Drafts),
                NameAttribute::Sent => Some(Role::Sent),
                NameAttribute::All | NameAttribute::Archive => Some(Role::Archive),
                _ => None,
            });
            if !listed.name_attributes.contains(&NameAttribute::NoSelect) {
                folders.push(Folder { name: listed.name.to_string(), role });
            }
        })
        .await?;
        self.folders = folders;
        Ok(())
    }

    /// The folder with this name. Another letter case will do, if there is no exact match.
    pub fn folder(&self, name: &str) -> Result<Folder, MailError> {
        let (wanted, mut all) = (modified_utf7(name), self.folders.iter());
        let found = all
            .clone()
            .find(|it| it.name == wanted)
            .or_else(|| all.find(|it| it.name.eq_ignore_ascii_case(&wanted)));
        found.cloned().ok_or_else(|| {
            let near = excerpt(&suggestion(&wanted, self.folders.iter().map(|it| &*it.name)));
            setup(format_args!("{} has no folder `{}`{near}", self.server, excerpt(name)))
        })
    }

    /// The folder that the config names for `role`, or else the one that the server has for it.
    pub fn special_folder(
        &self,
        role: Role,
        named: Option<&str>,
    ) -> Result<Option<Folder>, MailError> {
        let marked = self.folders.iter().find(|it| it.role == Some(role)).cloned();
        let usual = || role.usual_names().iter().find_map(|name| self.folder(name).ok());
        named.map_or_else(|| Ok(marked.or_else(usual)), |name| self.folder(name).map(Some))
    }

    /// Like [`special_folder`](Self::special_folder), and creates the folder if there is none.
    pub(crate) async fn special_folder_or_new(
        &mut self,
        role: Role,
        named: Option<&str>,
    ) -> Result<Folder, MailError> {
        if let Some(folder) = self.special_folder(role, named)? {
            return Ok(folder);
        }
        let name = role.usual_names().first().copied().unwrap_or_default();
        // Another run may be creating it too, so only the listing says whether this worked.
        let created = self.command(&format!("CREATE {}", quoted(name)), |_| {}).await;
        self.list_folders().await?;
        self.folder(name).map_err(|missing| created.err().unwrap_or(missing))
    }

    pub async fn open(
        &mut self,
        folder: &Folder,
        is_writable: bool,
    ) -> Result<Selected, MailError> {
        let (verb, mut selected) =
            (if is_writable { "SELECT" } else { "EXAMINE" }, Selected::default());
        self.command(&format!("{verb} {}", quoted(&folder.name)), |response| match response {
            Response::MailboxData(MailboxDatum::Exists(count)) => selected.count = *count,
            Response::Data { outcome, .. }
                if let Some(ResponseCode::UidValidity(number)) = outcome.code =>
            {
                selected.uid_validity = number
            }
            _ => {}
        })
        .await?;
        Ok(selected)
    }

    pub(crate) fn can_move(&self) -> bool {
        self.can("MOVE") || self.can("UIDPLUS")
    }

    /// Flags and moves mails of the open folder. A mail that is no longer there is passed over.
    pub async fn file(
        &mut self,
        uids: &[u32],
        Filing { flag, folder }: &Filing,
    ) -> Result<(), MailError> {
        let uids = super::fetch::uid_set(uids);
        let mut commands = Vec::from_iter(
            flag.iter().map(|flag| format!("UID STORE {uids} +FLAGS.SILENT ({flag})")),
        );
        match folder.as_deref().map(|name| self.folder(name)).transpose()? {
            None => {}
            Some(to) if self.can("MOVE") => {
                commands.push(format!("UID MOVE {uids} {}", quoted(&to.name)))
            }
            // A plain EXPUNGE would also remove mail that a person had marked as deleted.
            Some(to) if self.can("UIDPLUS") => commands.extend([
                format!("UID COPY {uids} {}", quoted(&to.name)),
                format!("UID STORE {uids} +FLAGS.SILENT (\\Deleted)"),
                format!("UID EXPUNGE {uids}"),
            ]),
            Some(_) => {
                return Err(setup(format_args!("{} has neither MOVE nor UIDPLUS", self.server)));
            }
        }
        for command in commands {
            self.command(&command, |_| {}).await?;
        }
        Ok(())
    }

    /// After [`MailError::Connection`] the mail may have been stored. After any other error, it was not.
    pub(crate) async fn append(
        &mut self,
        folder: &Folder,
        flags: &str,
        mail: &[u8],
    ) -> Result<(), MailError> {
        let appended = self.session.append(&folder.name, Some(flags), None, mail).await;
        let refusal =
            |said: &str| format!("{} did not store the mail: {}", self.server, excerpt(said));
        appended.map_err(|error| match error {
            ImapError::Bad(said) => MailError::Refused(refusal(servers_words(&said))),
            // The mail is the host's own, so the cause is the server's state, such as a full mailbox.
            ImapError::No(said) => MailError::Deferred(refusal(servers_words(&said))),
            ImapError::Append => MailError::Deferred(refusal("it would not take it")),
            error => self.lost(error),
        })
    }
}

/// How IMAP spells a folder's name (RFC 3501, section 5.1.3).
fn modified_utf7(name: &str) -> String {
    const BASE64: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::IMAP_MUTF7, general_purpose::NO_PAD);
    let (is_plain, characters) =
        (|it: &char| matches!(it, ' '..='~'), Vec::from_iter(name.chars()));
    let encode = |run: &[char]| match String::from_iter(run) {
        text if run.iter().all(is_plain) => text.replace('&', "&-"),
        text => format!(
            "&{}-",
            BASE64.encode(Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes)))
        ),
    };
    characters.chunk_by(|one, next| is_plain(one) == is_plain(next)).map(encode).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_folders_name_is_spelt_as_imap_spells_it() {
        let spelt = ["Done", "Q&A", "Entwürfe", "日本語/x"].map(super::modified_utf7);
        assert_eq!(spelt, ["Done", "Q&-A", "Entw&APw-rfe", "&ZeVnLIqe-/x"]);
    }
}
