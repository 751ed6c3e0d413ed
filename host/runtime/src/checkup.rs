//! The checks of `lazaret doctor`. None costs money or calls a tool: those checks are in `test_call`.

use std::fmt::Display;
use std::time::Duration;

use lazaret_core::Kind;

use crate::{Error, Runtime, Task};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// The result of one check.
#[derive(Debug)]
pub struct Diagnosis {
    /// What was checked.
    pub subject: String,
    /// The healthy state that was found, or the problem and its remedy.
    pub state: Result<String, String>,
}

pub(crate) fn diagnosis(
    subject: impl Display,
    state: Result<impl Display, impl Display>,
) -> Diagnosis {
    Diagnosis {
        subject: subject.to_string(),
        state: state.map(|it| it.to_string()).map_err(|it| it.to_string()),
    }
}

impl Runtime {
    /// Checks the cache, the journal, the address space and the OCR models.
    #[doc(hidden)]
    pub fn check_machine(&self) -> Vec<Diagnosis> {
        let cache = self.engine().check_cache().map(|folder| folder.display().to_string());
        let pool = match self.engine().is_pooled {
            true => Ok(format!("there is room for a pool of {} sandboxes", self.engine().capacity)),
            false => Err(
                "there is too little for a pool of sandboxes, so runs are slower; lift `ulimit -v` or `LimitAS`",
            ),
        };
        let journal = self.journal().and_then(|_| self.config().find_journal().transpose());
        let ocr = self.ocr().load().map(|models| match models {
            Some(_) => "its models are ready",
            None => "it is not installed, so scans and photos are not read; `lazaret setup ocr` installs it",
        });
        vec![
            diagnosis("cache", cache.map_err(|error| format!("{error}; every start compiles until LAZARET_HOME names a folder that you own"))),
            diagnosis("journal", journal.map(|file| file.unwrap_or_default().display().to_string())),
            diagnosis("address space", pool),
            diagnosis("OCR", ocr),
        ]
    }

    /// Checks each model's key and server, prepares each agent, and signs in to each mailbox.
    #[doc(hidden)]
    pub async fn check_config(&self) -> Vec<Diagnosis> {
        let (config, mut found) = (self.config(), Vec::new());
        // Nothing is connected to under a config that breaches a policy.
        if let Err(error) = self.check_policies() {
            let breaches = self.describe_breaches(None).unwrap_or_else(|_| vec![error.to_string()]);
            return breaches
                .iter()
                .map(|breach| diagnosis("policy", Err::<&str, _>(breach)))
                .collect();
        }
        for (name, model) in &config.models {
            let reached = async {
                let connection = self.open_model(name).await?;
                let answer = tokio::time::timeout(PROBE_TIMEOUT, connection.probe()).await;
                let answer = answer.unwrap_or(Err(
                    "its server did not answer in 10s; check `base_url`".to_owned(),
                ));
                let answer =
                    answer.map_err(|cause| config.policy.error_under(Kind::Model, name, cause))?;
                model
                    .suits_budget(config.limits.cost.is_some())
                    .map_err(|it| config.policy.error_under(Kind::Model, name, it))?;
                Ok::<_, Error>(answer)
            };
            let reached = reached.await;
            found.push(diagnosis(format_args!("model `{name}`"), reached));
        }
        for name in config.policy.agents.keys().map(String::as_str).chain(["read"]) {
            let ready = async { self.check_agent(self.task(name)?).await }.await;
            found.push(diagnosis(format_args!("agent `{name}`"), ready.map(|()| "it is ready")));
        }
        for name in config.mailboxes.keys() {
            let checked = self.check_mailbox(name).await.map_err(|error| error.to_string());
            let checked = checked
                .and_then(|found| self.check_replies(name).map(|()| found))
                .map_err(|error| config.policy.error(format_args!("[mailboxes.{name}]: {error}")));
            found.push(diagnosis(format_args!("mailbox `{name}`"), checked));
        }
        found
    }

    async fn check_agent(&self, task: Task) -> Result<(), Error> {
        match self.inspect(&task)?.refusal {
            Some(refusal) => Err(Error::new(refusal)),
            None => self.dry_run(task).await,
        }
    }
}
