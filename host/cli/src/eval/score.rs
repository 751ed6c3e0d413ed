//! Checks each result against its label, and adds the checks up by field.

use std::collections::BTreeMap;
use std::time::Duration;

use lazaret::{Failure, Report};
use serde::Serialize;
use serde_json::{Value, json};

use super::cases::Cases;
use super::cell::{agrees, is_absent};
use super::labels::{Label, Place};
use super::statistics::interval;
use crate::output::sheet::as_text;

/// How one config did.
#[derive(Default, Serialize)]
pub(super) struct Score {
    pub(super) config: String,
    pub(super) cases: usize,
    /// The cases in which every labelled value is right.
    pub(super) cases_right: usize,
    pub(super) cost_micros: u64,
    pub(super) seconds: f64,
    /// All fields together.
    pub(super) all: Tally,
    pub(super) fields: BTreeMap<String, Tally>,
    /// The values that are wrong or missing, in the cases that answered.
    pub(super) mistakes: Vec<Check>,
    /// The cases that gave no answer.
    pub(super) errors: Vec<CaseError>,
    pub(super) withheld_calls: Vec<Value>,
    /// Every check of each case, by the case's source.
    #[serde(skip)]
    pub(super) checks: BTreeMap<String, Vec<Check>>,
    #[serde(skip)]
    pub(super) labels_without_attachment: Vec<String>,
    #[serde(skip)]
    pub(super) attachments_without_label: Vec<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Tally {
    pub(super) right: usize,
    pub(super) wrong: usize,
    /// The label has a value and the result has none. This includes `errors`.
    pub(super) missing: usize,
    /// The values of cases that gave no answer.
    pub(super) errors: usize,
    pub(super) accuracy: f64,
    pub(super) interval: [f64; 2],
    /// For an enum, how often each label got each answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) confusions: Vec<Confusion>,
}

#[derive(Serialize)]
pub(super) struct Confusion {
    pub(super) expected: Value,
    pub(super) found: Value,
    pub(super) count: usize,
}

#[derive(Clone, Serialize)]
pub(super) struct Check {
    pub(super) source: String,
    /// It has an index where the field's pointer has `*`.
    pub(super) pointer: String,
    pub(super) expected: Value,
    pub(super) found: Value,
    #[serde(skip)]
    pub(super) is_right: bool,
}

#[derive(Serialize)]
pub(super) struct CaseError {
    pub(super) source: String,
    #[serde(flatten)]
    pub(super) error: Failure,
}

impl Tally {
    pub(super) fn count(&self) -> usize {
        self.right + self.wrong + self.missing
    }

    fn add(&mut self, check: &Check, has_answered: bool) {
        self.errors += usize::from(!has_answered);
        *match check {
            Check { is_right: true, .. } => &mut self.right,
            Check { found, .. } if is_absent(found) => &mut self.missing,
            _ => &mut self.wrong,
        } += 1;
    }

    fn confuse(&mut self, Check { expected, found, .. }: &Check) {
        match self.confusions.iter_mut().find(|it| it.expected == *expected && it.found == *found) {
            Some(known) => known.count += 1,
            None => self.confusions.push(Confusion {
                expected: expected.clone(),
                found: found.clone(),
                count: 1,
            }),
        }
    }

    fn finish(&mut self) {
        (self.accuracy, self.interval) =
            (self.right as f64 / self.count().max(1) as f64, interval(self.right, self.count()));
        self.confusions.sort_by_key(|it| {
            (std::cmp::Reverse(it.count), as_text(&it.expected), as_text(&it.found))
        });
    }

    /// The confusions in which the answer is not the label.
    pub(super) fn mix_ups(&self) -> impl Iterator<Item = &Confusion> {
        self.confusions.iter().filter(|it| !agrees(&it.expected, &it.found))
    }
}

impl Score {
    pub(super) fn new(config: &str) -> Self {
        Self { config: config.to_owned(), ..Self::default() }
    }

    pub(super) fn add(&mut self, report: &Report, cases: &Cases) {
        self.cost_micros += report.spend.cost_micros + report.bookkeeping.waived.cost_micros;
        let (results, labels) = (report.each_result(), cases.labels_of(&report.source));
        let name_of =
            |result: &Report| result.source.get(report.source.len() + 1..).map(str::to_lowercase);
        for (name, label) in labels {
            match &results[..] {
                // A label for the mail will do for its only attachment, and a mail that failed fails all its labels.
                [only] if name.is_none() || only.outcome.is_err() && !report.is_by_attachment() => {
                    self.add_case(only, label, cases)
                }
                all => match all.iter().find(|it| name_of(it) == *name) {
                    Some(result) => self.add_case(result, label, cases),
                    None => self.labels_without_attachment.push(label.source.clone()),
                },
            }
        }
        let has_no_label =
            |result: &Report| labels.iter().all(|(name, _)| *name != name_of(result));
        let unlabelled = results.iter().filter(|it| results.len() > 1 && has_no_label(it));
        self.attachments_without_label.extend(unlabelled.map(|it| it.source.clone()));
    }

    fn add_case(&mut self, result: &Report, label: &Label, cases: &Cases) {
        let (source, has_answered) = (&label.source, result.outcome.is_ok());
        let (output, mut calls) =
            (result.outcome.as_ref().map_or(&Value::Null, |it| it.output()), json!({}));
        for call in result.withheld_calls() {
            let of_tool = &mut calls[as_text(&call["tool"])];
            let mut arguments = of_tool["arguments"].take().as_array().cloned().unwrap_or_default();
            arguments.push(call["arguments"].clone());
            *of_tool = json!({"count": arguments.len(), "arguments": arguments});
            self.withheld_calls.push(json!({"source": source, "tool": call["tool"], "arguments": call["arguments"], "needs_approval": call["needs_approval"]}));
        }
        let mut checks = Vec::new();
        for (place, expected) in
            label.values.clone().into_iter().chain(extra_items(label, output, cases))
        {
            let found = match place.is_a_call && has_answered {
                true => {
                    calls.pointer(&place.pointer).cloned().or(place.is_a_count().then(|| 0.into()))
                }
                false => output.pointer(&place.pointer).cloned(),
            };
            let (found, pointer) = (
                found.unwrap_or_default(),
                if place.is_a_call { &place.field } else { &place.pointer }.clone(),
            );
            let is_right = has_answered && agrees(&expected, &found);
            let check = Check { source: source.clone(), pointer, expected, found, is_right };
            let tally = self.fields.entry(place.field).or_default();
            [&mut *tally, &mut self.all].into_iter().for_each(|it| it.add(&check, has_answered));
            if place.is_an_enum && has_answered {
                tally.confuse(&check);
            }
            checks.push(check);
        }
        self.cases += 1;
        self.cases_right += usize::from(has_answered && checks.iter().all(|it| it.is_right));
        self.mistakes.extend(checks.iter().filter(|it| has_answered && !it.is_right).cloned());
        self.errors.extend(
            result.outcome.clone().err().map(|error| CaseError { source: source.clone(), error }),
        );
        self.checks.insert(source.clone(), checks);
    }

    pub(super) fn finish(mut self, took: Duration) -> Self {
        self.fields.values_mut().chain([&mut self.all]).for_each(Tally::finish);
        Self { seconds: took.as_millis() as f64 / 1e3, ..self }
    }
}

/// The values in the items that an answer has beyond those of its label. The label expects none of them.
fn extra_items(label: &Label, output: &Value, cases: &Cases) -> Vec<(Place, Value)> {
    let mut extra = Vec::new();
    for (list, length) in label.lists.iter().filter(|(list, _)| !label.open_lists.contains(list)) {
        let items = output.pointer(&list.pointer).and_then(Value::as_array).into_iter().flatten();
        let is_labelled =
            cases.fields.iter().any(|field| field.starts_with(&format!("{}/*", list.field)));
        let mut pending = Vec::from_iter(
            items.enumerate().skip(*length).map(|(index, item)| (list.item(index), item)),
        );
        while let Some((place, value)) = pending.pop() {
            match value {
                Value::Object(members) => {
                    pending.extend(members.iter().map(|(key, it)| (place.member(key), it)))
                }
                _ if !is_absent(value) && (!is_labelled || cases.fields.contains(&place.field)) => {
                    extra.push((place, Value::Null))
                }
                _ => {}
            }
        }
    }
    extra.sort_by(|one, other| one.0.cmp(&other.0));
    extra
}
