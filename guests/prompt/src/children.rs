//! Other agents, as tools.

use lazaret_guest::Failure;
use lazaret_guest::children::{self, Child, Denial, Running};
use lazaret_guest::model::{Request, ToolCall};
use lazaret_guest::tools::Offer;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Kit, Pending, refusal, with_arguments};

const MANAGE: &str = "background_child";
const FOLLOW_UP: &str = "follow_up";

/// The kit of the `children` import.
#[derive(Default)]
pub(crate) struct Children {
    /// The agents that take a follow-up.
    follow_ups: Vec<String>,
    /// Whether one of those has answered. Until then, the model is not offered `follow_up`.
    can_follow_up: bool,
    offers_follow_up: bool,
    offers: Vec<Offer>,
    in_background: Vec<Running>,
    unreported: Vec<Denial>,
}

#[derive(Deserialize, JsonSchema)]
struct Manage {
    // This puts `id` last in the schema. Recorded runs have it there, and must offer the same on resume.
    #[schemars(skip_serializing_if = "unused")]
    id: usize,
    action: Action,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Poll,
    Join,
    Cancel,
}

#[derive(Deserialize, JsonSchema)]
struct FollowUp {
    agent: String,
    question: String,
    /// Which of your calls to that agent, counted from 0. The default is the latest.
    call: Option<usize>,
}

impl Kit for Children {
    fn offer(&mut self, request: &Request) -> Vec<String> {
        self.offers = children::offers();
        let mut names = Vec::new();
        for offer in &self.offers {
            request.offer(offer);
            names.push(offer.name.clone());
        }
        if self.has_background() {
            let purpose = "Polls, joins (waits for) or cancels an agent that returned an `id`.";
            request.tool::<Manage>(MANAGE, purpose);
            names.push(MANAGE.to_owned());
        }
        names
    }

    fn finish(&mut self, turn: &mut [Pending]) {
        let (mut awaited, mut results) = (Vec::new(), Vec::new());
        for Pending { call, result } in turn.iter_mut() {
            if call.name == FOLLOW_UP && self.offers_follow_up {
                match self.follow_up(call) {
                    Ok(child) => {
                        awaited.push(child);
                        results.push(result);
                    }
                    Err(message) => *result = Some(Ok(refusal("invalid_input", &message))),
                }
                continue;
            }
            let Some(offer) = self.offers.iter().find(|offer| offer.name == call.name) else {
                continue;
            };
            match Child::for_call(call) {
                Err(failure) => *result = Some(Err(failure)),
                Ok(child) if offer.background => {
                    *result = Some(children::check(&child).map(|()| {
                        self.in_background.push(children::background(child));
                        json!({"id": self.in_background.len(), "status": "running"})
                    }));
                }
                Ok(child) => {
                    awaited.push(child);
                    results.push(result);
                }
            }
        }
        for (result, outcome) in results.into_iter().zip(children::call_all(&awaited)) {
            *result = Some(outcome);
        }
        for Pending { call, result } in turn {
            self.can_follow_up |=
                self.follow_ups.contains(&call.name) && matches!(result, Some(Ok(_)));
            if call.name == MANAGE && self.has_background() {
                *result = Some(with_arguments(call, |order| self.manage(order)));
            }
        }
    }

    fn offer_more(&mut self, request: &Request) -> Vec<String> {
        if !self.can_follow_up || std::mem::replace(&mut self.offers_follow_up, true) {
            return Vec::new();
        }
        let purpose = format!(
            "Asks a further question of an agent that has answered you. It remembers its work. The agents are: {}.",
            self.follow_ups.join(", ")
        );
        request.tool::<FollowUp>(FOLLOW_UP, &purpose);
        vec![FOLLOW_UP.to_owned()]
    }
}

impl Children {
    pub(crate) fn new(follow_ups: &[String]) -> Self {
        Self { follow_ups: follow_ups.to_vec(), ..Self::default() }
    }

    fn follow_up(&self, call: &ToolCall) -> Result<Child, String> {
        let FollowUp { agent, question, call } =
            serde_json::from_str(&call.arguments).map_err(|error| error.to_string())?;
        if !self.follow_ups.contains(&agent) {
            return Err(format!("the agents are: {}", self.follow_ups.join(", ")));
        }
        Ok(call.into_iter().fold(Child::new(&agent).follow_up(&question), Child::follows))
    }

    fn has_background(&self) -> bool {
        self.offers.iter().any(|offer| offer.background)
    }

    fn manage(&mut self, Manage { id, action }: Manage) -> Result<Value, Failure> {
        let Some(child) = id.checked_sub(1).and_then(|index| self.in_background.get(index)) else {
            return Ok(refusal("invalid_input", "no agent was started with that id"));
        };
        let outcome: Option<Result<Value, _>> = match action {
            Action::Poll => child.poll(),
            Action::Join => Some(child.join()),
            Action::Cancel => {
                child.cancel();
                Some(child.join())
            }
        };
        let mut state = match outcome {
            None => json!({"status": "running"}),
            Some(Ok(output)) => json!({"status": "answered", "output": output}),
            Some(Err(failure)) => refusal(failure.code(), &failure.to_string()),
        };
        self.unreported.extend(children::denials());
        let mut others: Vec<_> = self.in_background.iter().map(Running::id).collect();
        others.remove(id - 1);
        let denied = self.unreported.extract_if(.., |denial| !others.contains(&denial.run));
        let denied: Vec<_> = denied.map(|denial| denial.tool).collect();
        if !denied.is_empty() {
            state["denied_for_want_of_approval"] = denied.into();
        }
        Ok(state)
    }
}
