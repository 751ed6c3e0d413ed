//! Decides who a mail is from. The reader parses the headers, and this module says which to believe.

use std::collections::BTreeMap;

use serde::Deserialize;

/// Microsoft 365 writes its header with this name, or with none.
const MICROSOFT: &str = "mx.microsoft.com";

/// These servers write one header, above all others. Any below it came with the mail.
const WITH_ONE_HEADER: [&str; 2] = ["mx.google.com", MICROSOFT];

/// The first word of the `Authentication-Results` header that a mail server writes.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct ServerName(String);

impl TryFrom<String> for ServerName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = |it: char| it.is_ascii_graphic() && !";:=()\"".contains(it);
        (!name.is_empty() && name.chars().all(is_plain)).then_some(Self(name)).ok_or(
            "`authenticated_by` is the one word that follows `Authentication-Results:`, such as mx.google.com",
        )
    }
}

impl From<ServerName> for String {
    fn from(ServerName(name): ServerName) -> Self {
        name
    }
}

/// The keys of a reader's JSON that come from a mail's headers. Those of its attachments are not read.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Mail {
    kind: String,
    from: Option<Address>,
    has_several_senders: bool,
    authentication_results: Vec<Header>,
    to: Vec<Address>,
    pub(crate) reply_to: Vec<Address>,
    /// The subject.
    pub subject: Option<String>,
    /// The id that its sender chose, without the angle brackets.
    pub message_id: Option<String>,
    in_reply_to: Vec<String>,
    references: Vec<String>,
    /// The headers that tell a machine's mail from a person's, by their names in lower case.
    pub(crate) headers: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Address {
    pub(crate) address: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct Header {
    server: Option<String>,
    results: Vec<Verdict>,
    is_malformed: bool,
}

#[derive(Debug, Clone, Deserialize)]
struct Verdict {
    method: String,
    result: String,
    from: Option<String>,
}

impl Mail {
    /// Reads a reader's JSON. Returns `None` if the document is not a mail.
    pub fn from_json(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok().filter(|it: &Self| it.kind == "mail")
    }

    /// The address that the mail claims to be from, unless anything in it says that it is forged.
    pub fn claimed_sender(&self) -> Option<&str> {
        let mut verdicts = self.authentication_results.iter().flat_map(|it| it.of("dmarc"));
        self.only_sender().filter(|_| !verdicts.any(|verdict| verdict.result == "fail"))
    }

    /// The sender's address in lower case, if `server` found that it passed DMARC. The error says why not.
    pub fn verified_sender(&self, server: &str) -> Result<String, &'static str> {
        let address =
            self.only_sender().ok_or("the mail does not have exactly one From address")?;
        let header = self.deciding_header(server);
        let header = header.ok_or("the mail has no DMARC result from `authenticated_by`")?;
        let mut verdicts = header.of("dmarc");
        let (Some(verdict), None, false) = (verdicts.next(), verdicts.next(), header.is_malformed)
        else {
            return Err("the mail server's header does not have one clear DMARC result");
        };
        let domains =
            address.split_once('@').map(|(_, domain)| domain).zip(verdict.from.as_deref());
        match domains {
            _ if verdict.result != "pass" => Err("the mail did not pass DMARC"),
            Some((own, passed)) if own.eq_ignore_ascii_case(passed) => {
                Ok(address.to_ascii_lowercase())
            }
            _ => Err("DMARC passed for another domain than that of the From address"),
        }
    }

    /// The ids of the mails that it claims to follow, oldest first. Any that is not well formed is left out.
    pub fn earlier_ids(&self) -> Vec<&str> {
        let parent = self.in_reply_to.first().filter(|id| !self.references.contains(id));
        self.references
            .iter()
            .chain(parent)
            .map(String::as_str)
            .filter(|id| is_message_id(id))
            .collect()
    }

    /// Whether `address` is in its To header.
    pub fn is_to(&self, address: &str) -> bool {
        self.to
            .iter()
            .filter_map(|to| to.address.as_ref())
            .any(|to| to.eq_ignore_ascii_case(address))
    }

    /// The address in its From header, if there is exactly one. Nothing vouches for it.
    pub fn only_sender(&self) -> Option<&str> {
        self.from.as_ref()?.address.as_deref().filter(|_| !self.has_several_senders)
    }

    /// The first of the server's headers that has its last word on DMARC. A sender can put headers
    /// with the server's name below it.
    fn deciding_header(&self, server: &str) -> Option<&Header> {
        let is = |name: &str| name.eq_ignore_ascii_case(server);
        let count = if WITH_ONE_HEADER.into_iter().any(is) { 1 } else { usize::MAX };
        let headers = self.authentication_results.iter().take(count);
        let mut own = headers.filter(|header| is(header.server.as_deref().unwrap_or(MICROSOFT)));
        // A header with both SPF and DKIM is from a server that puts all of its results in one.
        own.find(|it| {
            it.is_malformed || it.has("dmarc") || it.has("none") || it.has("spf") && it.has("dkim")
        })
    }
}

/// Whether `id` can stand between angle brackets in a header, and between quotes in an IMAP command.
pub(crate) fn is_message_id(id: &str) -> bool {
    (1..=250).contains(&id.len())
        && id.chars().all(|it| it.is_ascii_graphic() && !"<>\"\\".contains(it))
}

impl Header {
    fn of(&self, method: &'static str) -> impl Iterator<Item = &Verdict> {
        self.results.iter().filter(move |verdict| verdict.method == method)
    }

    fn has(&self, method: &'static str) -> bool {
        self.of(method).next().is_some()
    }
}
