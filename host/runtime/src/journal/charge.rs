//! Spend, as the journal learns of it.

use lazaret_core::ledger::Call;
use lazaret_core::purse::Cost;

use super::kept::Charge;
use super::{Event, Recording};
use crate::tree::{Hold, Node};
use crate::{Code, Failure, Spend};

/// One request to a model. Unless it is settled before it is dropped, its worst case stays spent.
pub(crate) struct ModelCharge<'a> {
    node: &'a Node,
    model: &'a str,
    number: u64,
    hold: Option<Hold>,
    worst_case: u64,
    cost: Cost,
}

impl<'a> ModelCharge<'a> {
    /// A recorded tree's journal has the worst case before the request leaves, so no kill hides it.
    pub(crate) async fn open(
        node: &'a Node,
        model: &'a str,
        worst_case: u64,
    ) -> Result<Self, Failure> {
        let hold = Some(node.account.reserve(Call::Model, worst_case).await?);
        let number = node.recording().map_or(0, Recording::next_charge);
        let charge = Self { node, model, number, hold, worst_case, cost: Cost::Unknown };
        let Some(trail) = &node.tree().trail else { return Ok(charge) };
        let page = trail.page().spending(node.tree().terms.batch, 0, worst_case);
        let Err(error) = trail.secure(page.keep(node.id, number, || charge.kept())).await else {
            return Ok(charge);
        };
        charge.settle(Cost::Known(0));
        Err(Failure::new(
            Code::HostFailed,
            format!("a model call could not be recorded, so it was not sent: {error}"),
        ))
    }

    pub(crate) fn settle(mut self, cost: Cost) {
        self.cost = cost;
    }

    fn kept(&self) -> Charge {
        let mut spend = Spend::default();
        spend.model_calls = 1;
        spend.cost_micros = if let Cost::Known(cost) = self.cost { cost } else { self.worst_case };
        Charge { spend, is_known: self.cost != Cost::Unknown }
    }
}

impl Drop for ModelCharge<'_> {
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take() {
            hold.settle(self.cost);
        }
        let (node, charge) = (self.node, self.kept());
        let event = Event::ModelCalled {
            model: self.model,
            cost_micros: charge.spend.cost_micros,
            cost_is_known: charge.is_known,
        };
        node.jot(|page| {
            let page =
                page.spending(node.tree().terms.batch, self.worst_case, charge.spend.cost_micros);
            page.audit(node.id, &event).keep(node.id, self.number, || charge)
        });
    }
}

impl Node {
    pub(crate) fn keep_tool_charge(&self) {
        if let Some(recording) = self.recording() {
            let mut spend = Spend::default();
            spend.tool_calls = 1;
            self.jot(|page| {
                page.keep(self.id, recording.next_charge(), || Charge { spend, is_known: true })
            });
        }
    }
}
