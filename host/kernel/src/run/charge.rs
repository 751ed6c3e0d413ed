//! Charges model and tool requests to a run's budget, and records the charges in the journal.

use std::sync::Mutex;

use lazaret_core::ledger::Call;
use lazaret_core::{Cost, Failure, Spend, lock};

use super::funds::MoneyReservation;
use super::recording::Recording;
use super::{Durability, Run};
use crate::store::{ChargeRow, Event, ModelUsage};

/// The recipient of a request.
#[derive(Clone, Copy)]
pub(crate) enum Payee<'a> {
    Model {
        name: &'a str,
        worst_case: u64,
        /// An extra amount to reserve, if the run can afford it, because an earlier call cost too much.
        margin: u64,
        /// What the backend has reported of the request, for the audit.
        usage: &'a Mutex<ModelUsage>,
    },
    Tool,
}

/// The charge for one request. If it is dropped unsettled, the worst-case cost counts as spent.
pub(crate) struct Charge<'a> {
    run: &'a Run,
    payee: Payee<'a>,
    number: u64,
    hold: Option<MoneyReservation>,
    worst_case: u64,
    cost: Cost,
}

/// A request that has been settled, and can still be waived.
pub(crate) struct Receipt {
    number: u64,
    charge: ChargeRow,
}

impl<'a> Charge<'a> {
    /// Counts the request against the run and its ancestors. A recorded tree stores a model call's worst-case
    /// cost before the request is sent, so that a crash cannot hide the spend.
    pub(crate) async fn open(run: &'a Run, payee: Payee<'a>) -> Result<Self, Failure> {
        run.check_running()?;
        let (call, worst_case) = match payee {
            Payee::Tool => (Call::Tool, 0),
            Payee::Model { worst_case, margin: 0, .. } => (Call::Model, worst_case),
            Payee::Model { worst_case, margin, .. } => {
                let left = run.account.left().cost_micros.unwrap_or(u64::MAX);
                (Call::Model, worst_case.saturating_add(margin).min(left).max(worst_case))
            }
        };
        let hold = Some(run.account.reserve(call, worst_case).await?);
        let number = run.recording().map_or(0, Recording::next_charge);
        let charge = Self { run, payee, number, hold, worst_case, cost: Cost::Unknown };
        let Some(journal) = &run.tree().journal else { return Ok(charge) };
        let page = journal.page().put_row(run.id, number, || charge.to_row());
        if call == Call::Tool {
            journal.add(page);
            return Ok(charge);
        }
        let page = page.spending(run.tree().job.spec.batch, 0, worst_case);
        let Err(error) = run.tree().store(page, Durability::SurvivesKill).await else {
            return Ok(charge);
        };
        charge.settle(Cost::Known(0));
        Err(Failure::of_storage(format!(
            "a model call could not be recorded, so it was not sent: {error}"
        )))
    }

    pub(crate) fn settle(mut self, cost: Cost) -> Receipt {
        self.cost = cost;
        Receipt { number: self.number, charge: self.to_row() }
    }

    fn to_row(&self) -> ChargeRow {
        let mut spend = Spend::default();
        match self.payee {
            Payee::Model { .. } => spend.model_calls = 1,
            Payee::Tool => spend.tool_calls = 1,
        }
        spend.cost_micros = if let Cost::Known(cost) = self.cost { cost } else { self.worst_case };
        ChargeRow { spend, is_known: self.cost != Cost::Unknown || spend.tool_calls > 0 }
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take() {
            hold.settle(self.cost);
        }
        let (run, charge) = (self.run, self.to_row());
        let Payee::Model { name: model, usage, .. } = self.payee else { return };
        let usage = std::mem::take(&mut *lock(usage));
        let (cost_micros, cost_is_known) = (charge.spend.cost_micros, charge.is_known);
        run.append(|page| {
            page.spending(run.tree().job.spec.batch, self.worst_case, cost_micros)
                .audit(run.id, &Event::ModelCalled { model, cost_micros, cost_is_known, usage })
                .put_row(run.id, self.number, || charge)
        });
    }
}

impl Run {
    /// Refunds this run for requests that failed in an outage. They still count towards the batch's total.
    pub(crate) fn waive(&self, target: &str, receipts: Vec<Receipt>) {
        if receipts.is_empty() {
            return;
        }
        let mut spend = Spend::default();
        receipts.iter().for_each(|receipt| spend += receipt.charge.spend);
        lock(&self.tree().ledger).waive(self.account.id, spend);
        let unknown_costs = receipts.iter().filter(|it| it.charge.is_estimate()).count();
        self.tree().note_waived(spend, unknown_costs);
        let nothing = || ChargeRow { spend: Spend::default(), is_known: true };
        self.append(|page| {
            let page = page.audit(self.id, &Event::Waived { target, spend });
            receipts
                .iter()
                .fold(page, |page, receipt| page.put_row(self.id, receipt.number, nothing))
        });
    }
}
