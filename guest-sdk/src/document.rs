use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

/// A newsletter has hundreds of long links, so a prompt gets only the first few short ones.
const LINKS_SHOWN: usize = 20;
const LONGEST_URL_SHOWN: usize = 500;

/// A file as the built-in reader saw it. Everything in it was written by the sender.
///
/// Its `Display` form is the whole document as plain text, attachments included, fit for a prompt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Document {
    /// The file's name. Empty in an attachment, which has its own [`Attachment::name`].
    #[serde(skip)]
    pub file_name: String,
    /// What the file is, such as `mail`, `pdf` or `xlsx`. More kinds may come.
    pub kind: String,
    /// What a person sees on opening the file. For mail, the body.
    pub text: String,
    /// What the reader left out or had doubts about.
    pub warnings: Vec<Notice>,
    /// The links in the text, with the addresses that they lead to.
    pub links: Vec<Link>,
    /// The pictures and scanned pages that a model can be [shown](crate::model::Request::pictures).
    pub pictures: Vec<Picture>,
    /// The attachments, in order.
    pub attachments: Vec<Attachment>,
    /// The subject of a mail.
    pub subject: Option<String>,
    /// Who a mail says it is from.
    pub from: Option<Address>,
    /// The recipients.
    pub to: Vec<Address>,
    /// The recipients of copies.
    pub cc: Vec<Address>,
    /// The recipients of blind copies, where the file kept them.
    pub bcc: Vec<Address>,
    /// Where the sender wants replies.
    pub reply_to: Vec<Address>,
    /// When the mail says it was sent, in UTC, as `2026-03-03T08:15:00Z`.
    pub date: Option<String>,
    /// The mail's id, without angle brackets.
    pub message_id: Option<String>,
    /// The ids of the mails that this one answers.
    pub in_reply_to: Vec<String>,
    /// The ids of the thread, oldest first.
    pub references: Vec<String>,
    /// The headers that say how a mail was sent, such as `auto-submitted`, by lower-case name.
    pub headers: BTreeMap<String, String>,
}

/// A link.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Link {
    /// The words that a person clicks on. Empty for a picture.
    pub text: String,
    /// Where it leads.
    pub url: String,
}

/// A picture or a scanned page. The host keeps its pixels.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Picture {
    /// The name by which the host knows it.
    pub id: String,
    /// The page of its file, from 1.
    pub page: u32,
}

/// A sender or recipient.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Address {
    /// The display name.
    pub name: Option<String>,
    /// The mail address.
    pub address: Option<String>,
}

/// A file inside a document.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Attachment {
    /// The name that the sender gave it.
    pub name: Option<String>,
    /// The media type that the sender gave it.
    pub content_type: String,
    /// Its size in bytes, decoded.
    pub size: u64,
    /// Whether it is shown within the body, as a logo is.
    pub inline: bool,
    /// Why it was not read, if it was not.
    pub error: Option<Notice>,
    /// What was read of it.
    #[serde(flatten)]
    pub content: Document,
}

/// A warning or an error from the reader.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Notice {
    /// A stable name, such as `unsupported`.
    pub code: String,
    /// The cause in plain words.
    pub message: String,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.name, &self.address) {
            (Some(name), Some(address)) => write!(f, "{name} <{address}>"),
            (Some(only), None) | (None, Some(only)) => f.write_str(only),
            (None, None) => Ok(()),
        }
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |addresses: &[Address]| {
            addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")
        };
        let headers = [
            ("From", list(self.from.as_slice())),
            ("Reply-To", list(&self.reply_to)),
            ("To", list(&self.to)),
            ("Cc", list(&self.cc)),
            ("Date", self.date.clone().unwrap_or_default()),
            ("Subject", self.subject.clone().unwrap_or_default()),
        ];
        let mut gap = "";
        for (name, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
            writeln!(f, "{name}: {value}")?;
            gap = "\n";
        }
        write!(f, "{gap}{}", self.text)?;
        for Link { text, url } in self.links.iter().take(LINKS_SHOWN) {
            if url.len() <= LONGEST_URL_SHOWN && !self.text.contains(url) {
                write!(f, "\n[Link: {text} <{url}>]")?;
            }
        }
        for attachment in &self.attachments {
            let name = attachment.name.as_ref().unwrap_or(&attachment.content_type);
            match attachment.error {
                Some(_) if !attachment.content.pictures.is_empty() => {
                    write!(f, "\n\n[Attachment, a picture whose text was not read: {name}]")?
                }
                Some(_) => write!(f, "\n\n[Attachment, not read: {name}]")?,
                None => write!(
                    f,
                    "\n\n[Attachment: {name}]\n{}\n[End of attachment]",
                    attachment.content
                )?,
            }
        }
        Ok(())
    }
}
