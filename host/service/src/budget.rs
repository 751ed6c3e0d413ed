//! Budgets that many runs share and that survive a restart: a token's, or a batch's on workers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use lazaret::front::RunTicket;
use lazaret::{Code, Failure, Usd};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// A spending limit on one budget record.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The name of the budget record.
    #[serde(rename = "purse")]
    pub record_name: String,
    /// The most that may be spent.
    pub limit_usd: Usd,
    /// The current period, such as `2026-03`. Spend resets when this sorts after the stored period.
    #[serde(default)]
    pub period: String,
    /// The setting to raise, for messages.
    pub setting: String,
}

/// The stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BudgetRecord {
    format: u32,
    period: String,
    spent_micros: u64,
    /// The amounts of each attempt in progress. They are overwritten, so a repeated update counts once.
    open: BTreeMap<String, Draw>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Draw {
    settled_micros: u64,
    held_micros: u64,
}

#[derive(Debug, PartialEq)]
enum DrawOutcome {
    Granted,
    /// The call would fit but for the reservations of calls in flight, which usually cost less.
    Wait,
    Insufficient(Usd),
}

/// Storage for a budget record.
pub(crate) trait BudgetStore: Sync {
    /// The change is stored before this returns. It may be tried more than once.
    fn change<T: Send>(
        &self,
        change: impl Fn(&mut BudgetRecord) -> T + Send + Sync,
    ) -> impl Future<Output = anyhow::Result<T>> + Send;
}

/// A budget record in a file under Lazaret's home, locked by one process.
pub(crate) struct BudgetFile {
    path: PathBuf,
    record: tokio::sync::Mutex<BudgetRecord>,
    _lock: File,
}

impl Default for BudgetRecord {
    fn default() -> Self {
        Self { format: FORMAT, period: String::new(), spent_micros: 0, open: BTreeMap::new() }
    }
}

impl BudgetRecord {
    pub(crate) fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let record: Self =
            serde_json::from_slice(bytes).context("the record of its spend is damaged")?;
        ensure!(
            record.format == FORMAT,
            "the record of its spend is from a newer version of Lazaret"
        );
        Ok(record)
    }

    /// Tries to reserve `worst_case`. `own` already includes it, so it is subtracted unless granted.
    fn draw(&mut self, budget: &Budget, attempt: &str, own: Draw, worst_case: u64) -> DrawOutcome {
        if budget.period > self.period {
            (self.period, self.spent_micros) = (budget.period.clone(), 0);
        }
        let without = Draw { held_micros: own.held_micros.saturating_sub(worst_case), ..own };
        self.open.insert(attempt.to_owned(), without);
        let sum =
            |part: fn(&Draw) -> u64| self.open.values().map(part).fold(0, u64::saturating_add);
        let settled = self.spent_micros.saturating_add(sum(|it| it.settled_micros));
        let unspent = budget.limit_usd.0.saturating_sub(settled);
        if worst_case > unspent {
            DrawOutcome::Insufficient(Usd(unspent))
        } else if worst_case > unspent.saturating_sub(sum(|it| it.held_micros)) {
            DrawOutcome::Wait
        } else {
            self.open.insert(attempt.to_owned(), own);
            DrawOutcome::Granted
        }
    }

    fn close(&mut self, attempt: &str, cost: u64) {
        if self.open.remove(attempt).is_some() {
            self.spent_micros = self.spent_micros.saturating_add(cost);
        }
    }

    /// Counts the reservations of lost attempts as spent, since their calls may have been made.
    pub(crate) fn write_off(&mut self, is_lost: impl Fn(&str) -> bool) {
        for (_, draw) in self.open.extract_if(.., |attempt, _| is_lost(attempt)) {
            let all = draw.settled_micros.saturating_add(draw.held_micros);
            self.spent_micros = self.spent_micros.saturating_add(all);
        }
    }
}

impl Budget {
    /// Reserves a call's worst-case cost in the budget record, or refuses the call.
    pub(crate) async fn draw(
        &self,
        store: &impl BudgetStore,
        attempt: &str,
        ticket: &RunTicket,
        worst_case: u64,
    ) -> Result<(), Failure> {
        if worst_case == 0 {
            return Ok(());
        }
        loop {
            let limit = ticket.spend_limit();
            let own = Draw {
                settled_micros: limit.committed() - limit.held(),
                held_micros: limit.held(),
            };
            let verdict = store.change(|record| record.draw(self, attempt, own, worst_case)).await;
            match verdict.map_err(storage_failure)? {
                DrawOutcome::Granted => return Ok(()),
                DrawOutcome::Wait => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(25..100))).await
                }
                DrawOutcome::Insufficient(left) => {
                    let message = format!(
                        "the next call could cost {}, and {left} is left, so it was not sent; raise {}",
                        Usd(worst_case),
                        self.setting
                    );
                    return Err(Failure::new(Code::BudgetExceeded, message));
                }
            }
        }
    }
}

/// Releases an attempt's unspent reservation. If this fails, the record overstates spend, which is safe.
pub(crate) async fn close(store: &impl BudgetStore, attempt: &str, ticket: &RunTicket) {
    let cost = ticket.spend_limit().committed();
    if let Err(error) = store.change(|record| record.close(attempt, cost)).await {
        tracing::warn!(cause = format!("{error:#}"), "unspent money could not be given back");
    }
}

pub(crate) fn storage_failure(error: anyhow::Error) -> Failure {
    tracing::error!(cause = format!("{error:#}"), "a call could not be recorded");
    Failure::of_storage("a call could not be recorded, so it was not made")
}

impl BudgetFile {
    pub(crate) fn open(folder: &Path, name: &str) -> anyhow::Result<Self> {
        fs::create_dir_all(folder)?;
        let lock = File::create(folder.join(format!("{name}.lock")))?;
        lock.try_lock().context("another service with the same home has this budget")?;
        let path = folder.join(format!("{name}.json"));
        let mut record = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => BudgetRecord::default(),
            read => BudgetRecord::parse(&read?).with_context(|| path.display().to_string())?,
        };
        record.write_off(|_| true);
        Ok(Self { path, record: record.into(), _lock: lock })
    }
}

impl BudgetStore for BudgetFile {
    async fn change<T: Send>(
        &self,
        change: impl Fn(&mut BudgetRecord) -> T + Send + Sync,
    ) -> anyhow::Result<T> {
        let mut record = self.record.lock().await;
        let mut changed = record.clone();
        let answer = change(&mut changed);
        if changed != *record {
            // Not `spawn_blocking`, whose task could outlive its caller and overwrite a later change.
            tokio::task::block_in_place(|| replace(&self.path, &changed))?;
            *record = changed;
        }
        Ok(answer)
    }
}

fn replace(path: &Path, record: &BudgetRecord) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&serde_json::to_vec(record)?)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    lazaret::text_file::sync_folder_of(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(period: &str) -> Budget {
        Budget {
            record_name: "p".into(),
            limit_usd: Usd(10),
            period: period.into(),
            setting: String::new(),
        }
    }

    fn ask(record: &mut BudgetRecord, period: &str, attempt: &str, amount: u64) -> DrawOutcome {
        record.draw(
            &budget(period),
            attempt,
            Draw { settled_micros: 0, held_micros: amount },
            amount,
        )
    }

    #[test]
    fn a_call_waits_for_those_in_flight_and_is_refused_once_they_have_spent_it() {
        let record = &mut BudgetRecord::default();
        assert_eq!(ask(record, "", "a", 6), DrawOutcome::Granted);
        assert_eq!(ask(record, "", "a", 6), DrawOutcome::Granted, "a repeat counts once");
        assert_eq!(ask(record, "", "b", 6), DrawOutcome::Wait);
        record.close("a", 3);
        record.close("a", 3);
        assert_eq!(ask(record, "", "b", 6), DrawOutcome::Granted);
        record.write_off(|attempt| attempt == "b");
        assert_eq!(ask(record, "", "c", 2), DrawOutcome::Insufficient(Usd(1)));
    }

    #[test]
    fn only_a_later_period_forgets_the_spend() {
        let record = &mut BudgetRecord::parse(
            br#"{"format":1,"period":"2026-03","spent_micros":9,"open":{}}"#,
        )
        .unwrap();
        assert_eq!(ask(record, "2026-02", "a", 2), DrawOutcome::Insufficient(Usd(1)));
        assert_eq!(ask(record, "2026-03", "a", 2), DrawOutcome::Insufficient(Usd(1)));
        assert_eq!(ask(record, "2026-04", "a", 10), DrawOutcome::Granted);
    }
}
