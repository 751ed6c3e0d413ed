//! Decides who a mail is from. The reader parses the headers, and this module says which to believe.

use serde::Deserialize;

/// Microsoft 365 writes its header with this name, or with none.
const MICROSOFT: &str = "mx.microsoft.com";

/// These servers write one header, above all others. Any below it came with the mail.
const WITH_ONE_HEADER: [&str; 2] = ["mx.google.com", MICROSOFT];

/// The keys of a reader's JSON that say who a mail is from. Those of its attachments are not read.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Mail {
    kind: String,
    from: Option<Address>,
    has_several_senders: bool,
    authentication_results: Vec<Header>,
}

#[derive(Debug, Deserialize)]
struct Address {
    address: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Header {
    server: Option<String>,
    results: Vec<Verdict>,
    is_malformed: bool,
}

#[derive(Debug, Deserialize)]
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

    fn only_sender(&self) -> Option<&str> {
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

impl Header {
    fn of(&self, method: &'static str) -> impl Iterator<Item = &Verdict> {
        self.results.iter().filter(move |verdict| verdict.method == method)
    }

    fn has(&self, method: &'static str) -> bool {
        self.of(method).next().is_some()
    }
}
