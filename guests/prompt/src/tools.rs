//! The operator's tools.

use lazaret_guest::model::Request;
use lazaret_guest::tools::{self, Call};

use crate::{Kit, Pending};

/// The kit of the `tools` import.
#[derive(Default)]
pub(crate) struct Tools {
    names: Vec<String>,
    begun: Vec<Option<Call>>,
}

impl Kit for Tools {
    fn offer(&mut self, request: &Request) -> Vec<String> {
        for offer in tools::offers() {
            request.offer(&offer);
            self.names.push(offer.name);
        }
        self.names.clone()
    }

    fn begin(&mut self, turn: &[Pending]) {
        let begin = |Pending { call, .. }: &Pending| {
            self.names.contains(&call.name).then(|| tools::start(&call.name, &call.arguments))
        };
        self.begun = turn.iter().map(begin).collect();
    }

    fn finish(&mut self, turn: &mut [Pending]) {
        for (pending, call) in turn.iter_mut().zip(self.begun.drain(..)) {
            if let Some(call) = call {
                pending.result = Some(call.wait());
            }
        }
    }
}
