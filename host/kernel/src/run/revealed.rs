//! Counts what a run learns of untrusted text without reading it, and taints the run past its limit.

use lazaret_core::{Provenance, Taint};

use super::Run;
use crate::policy::Grant;

/// Counts of bits.
#[derive(Default, Clone, Copy)]
pub(super) struct Revealed {
    /// What its parent had learned when it started. The parent can pass all of that on.
    inherited: f64,
    own: f64,
}

impl Revealed {
    pub(super) fn for_a_child(self) -> Self {
        Self { inherited: self.inherited + self.own, own: 0.0 }
    }

    pub(super) fn own(self) -> f64 {
        self.own
    }

    pub(super) fn add(&mut self, bits: f64) {
        self.own += bits;
    }

    /// Tainted if the count is past the grant's limit.
    pub(super) fn provenance(self, grant: &Grant) -> Provenance {
        let total = self.inherited + self.own;
        let limit = (total > 0.0).then(|| grant.revealed_bits()).filter(|it| total > *it as f64);
        let taint = limit.map(|limit| Taint::Revealed { agent: grant.name().to_string(), limit });
        Provenance::new(taint, None)
    }
}

impl Run {
    /// Adds to the count. Call it before the run is given the answer that it is for.
    pub(crate) fn learn(&self, bits: f64) {
        let mut state = self.state();
        state.revealed.add(bits);
        if state.provenance.taint().is_none() {
            let past_the_limit = state.revealed.provenance(&self.grant);
            state.provenance.absorb(&past_the_limit);
        }
    }

    /// The bits that it has learned itself, and so its parent does not know.
    pub(crate) fn learned(&self) -> f64 {
        self.state().revealed.own
    }

    /// The provenance, for this run, of free text that an untainted child wrote. That text can spell out all
    /// that the child learned. It counts as untrusted if that is more than this run may still learn.
    pub(crate) fn admit_text_of(&self, child: &Self) -> Provenance {
        let (bits, mut state) = (child.learned(), self.state());
        let mut after = state.revealed;
        after.add(bits);
        let provenance = after.provenance(&self.grant);
        if provenance.taint().is_none() {
            state.revealed = after;
        }
        provenance
    }
}
