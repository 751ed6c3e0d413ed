//! The backend of a tool that replies to mail. It sends the reply, or leaves it in Drafts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use lazaret_core::{Caveat, Error, Timeout, lock};
use lazaret_kernel::{BackendError, Permit, ToolBackend, ToolSession};
use serde_json::{Map, Value, json};

use crate::account::Account;
use crate::compose::compose;
use crate::error::{MailError, within};
use crate::imap::{Folder, Imap, Role};
use crate::smtp::Smtp;

/// These put a copy of each mail in the sender's Sent folder themselves.
const KEEP_THEIR_OWN_COPY: [&str; 4] =
    ["smtp.gmail.com", "smtp.googlemail.com", "smtp.office365.com", "smtp-mail.outlook.com"];

const COPY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct ReplyTool {
    name: String,
    account: Arc<Account>,
    is_draft: bool,
    timeout: Duration,
}

/// The connections for one reply. They are made before the write begins, so that little can fail after that.
enum Route {
    Draft(Imap, Folder),
    /// With the folder that gets a copy, unless the server keeps its own.
    Send(Box<Smtp>, Option<Result<(Imap, Folder), MailError>>),
}

impl ReplyTool {
    /// Fails if a variable that the mailbox needs is not set.
    pub fn new(
        name: &str,
        account: Arc<Account>,
        is_draft: bool,
        timeout: Duration,
    ) -> Result<Self, Error> {
        account.credentials.check()?;
        Ok(Self { name: name.to_owned(), account, is_draft, timeout })
    }

    async fn folder(&self, role: Role) -> Result<(Imap, Folder), MailError> {
        let mut imap = self.account.imap().await?;
        let folder = imap.special_folder_or_new(role, self.account.folder_for(role)).await?;
        Ok((imap, folder))
    }

    async fn route(&self) -> Result<Route, MailError> {
        if self.is_draft {
            return self
                .folder(Role::Drafts)
                .await
                .map(|(imap, folder)| Route::Draft(imap, folder));
        }
        let needs_a_copy =
            self.account.mailbox.smtp.iter().all(|it| !KEEP_THEIR_OWN_COPY.contains(&&*it.host));
        let sent = async {
            needs_a_copy.then_some(())?;
            Some(within(COPY_TIMEOUT, "the IMAP server", self.folder(Role::Sent)).await)
        };
        let (smtp, sent) = tokio::join!(self.account.smtp(), sent);
        Ok(Route::Send(smtp?.into(), sent))
    }

    /// Runs `write` within the tool's timeout. The server's error can quote an address, so it goes to the
    /// operator's log and not to the agent.
    async fn in_time(
        &self,
        permit: &Permit,
        write: impl Future<Output = Result<(), MailError>>,
    ) -> Result<(), BackendError> {
        let too_slow = |_| {
            BackendError::Unconfirmed(format!(
                "the mail server did not answer within {}",
                Timeout(self.timeout)
            ))
        };
        tokio::time::timeout(self.timeout, write).await.map_err(too_slow)?.map_err(|error| {
            permit.log(&self.name, &error.to_string());
            match error {
                MailError::Refused(_) => {
                    BackendError::Failed("the mail server refused the reply".to_owned())
                }
                MailError::Deferred(_) => {
                    BackendError::Deferred("the mail server cannot take the reply now".to_owned())
                }
                _ => BackendError::Unconfirmed(
                    "the connection to the mail server was lost".to_owned(),
                ),
            }
        })
    }
}

impl ToolBackend for ReplyTool {
    fn connect(&self) -> BoxFuture<'_, Result<Option<ToolSession>, String>> {
        Box::pin(async {
            let route = self.route().await.map_err(|error| error.to_string());
            let fault =
                route.as_ref().err().map(|cause| format!("`{}` cannot reply: {cause}", self.name));
            fault.iter().for_each(|fault| tracing::warn!("{fault}"));
            *lock(&self.account.reply_fault) = fault;
            let route = route?;
            Ok(Some(Arc::new(Mutex::new(Some(route))) as ToolSession))
        })
    }

    fn send(
        &self,
        permit: Permit,
        session: Option<ToolSession>,
        arguments: Map<String, Value>,
    ) -> BoxFuture<'_, Result<Value, BackendError>> {
        Box::pin(async move {
            let failed = |cause: &str| BackendError::Failed(cause.to_owned());
            let route =
                session.and_then(|it| lock(it.downcast_ref::<Mutex<Option<Route>>>()?).take());
            let (Some(route), Some(reply), Some(Value::String(text))) =
                (route, permit.reply(), arguments.get("text"))
            else {
                return Err(failed("it is not a reply to a mail"));
            };
            let message = compose(&self.account.mailbox.from, reply, text, permit.call_id())
                .map_err(failed)?;
            let bytes = message.formatted();
            match route {
                Route::Draft(mut imap, drafts) => {
                    self.in_time(&permit, imap.append(&drafts, r"(\Draft)", &bytes)).await?;
                    tokio::spawn(imap.close());
                }
                Route::Send(mut smtp, sent) => {
                    self.in_time(&permit, smtp.send(&message, &bytes)).await?;
                    tokio::spawn(smtp.close());
                    let copying = async {
                        let Some((mut imap, folder)) = sent.transpose()? else { return Ok(()) };
                        imap.append(&folder, r"(\Seen)", &bytes).await?;
                        tokio::spawn(imap.close());
                        Ok(())
                    };
                    if let Err(error) = within(COPY_TIMEOUT, "the IMAP server", copying).await {
                        permit.log(&self.name, &error.to_string());
                        let message =
                            "a reply was sent, and no copy of it could be put in the Sent folder";
                        permit.add_caveat(Caveat::new("reply_not_filed", message));
                    }
                }
            }
            Ok(json!({"reply": if self.is_draft { "drafted" } else { "sent" }}))
        })
    }
}
