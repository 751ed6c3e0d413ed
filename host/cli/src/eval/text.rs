//! An evaluation as titled tables of text, which the terminal and the page both show.

use std::io::{self, Write};

use lazaret::Usd;
use lazaret_core::text::{Escaped, counted, excerpt};
use serde_json::Value;

use super::Evaluation;
use super::cell::is_absent;
use super::comparison::Change;
use super::score::{Score, Tally};
use crate::output::columns;
use crate::output::sheet::as_text;

/// A terminal gets this many rows of each list of cases.
const MAX_ROWS: usize = 40;

pub(super) struct Listing {
    pub(super) title: &'static str,
    pub(super) heading: &'static [&'static str],
    pub(super) rows: Vec<Vec<String>>,
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub(super) fn value(value: &Value) -> String {
    if is_absent(value) { "(none)".to_owned() } else { excerpt(&as_text(value)) }
}

pub(super) fn field_name(pointer: &str) -> &str {
    if pointer.is_empty() { "(the whole)" } else { pointer }
}

impl Score {
    pub(super) fn summary(&self) -> String {
        let (all, cases) = (&self.all, counted(self.cases as u64, "case"));
        format!(
            "{}: {} of {} values are right ({}), and {} of {cases} wholly. {} gave no answer. It cost {} and took {:.1} s.",
            self.config,
            all.right,
            all.count(),
            percent(all.accuracy),
            self.cases_right,
            counted(self.errors.len() as u64, "case"),
            Usd(self.cost_micros),
            self.seconds,
        )
    }
}

impl Evaluation {
    pub(super) fn fields(&self) -> Listing {
        let row = |(pointer, it): (&String, &Tally)| {
            let mut row = vec![
                Escaped(field_name(pointer)).to_string(),
                percent(it.accuracy),
                it.interval.map(percent).join(" to "),
            ];
            row.extend(
                [it.right, it.wrong, it.missing - it.errors, it.errors]
                    .map(|count| count.to_string()),
            );
            row.extend(self.against.iter().map(|against| {
                against.other.fields.get(pointer).map_or("-".to_owned(), |it| percent(it.accuracy))
            }));
            row
        };
        let heading = &[
            "field",
            "accuracy",
            "95% interval",
            "right",
            "wrong",
            "missing",
            "errors",
            "other config",
        ];
        Listing {
            title: "Fields",
            heading: &heading[..7 + usize::from(self.against.is_some())],
            rows: self.score.fields.iter().map(row).collect(),
        }
    }

    pub(super) fn confusions(&self) -> Listing {
        let all = self
            .score
            .fields
            .iter()
            .flat_map(|(pointer, tally)| tally.mix_ups().map(move |it| (pointer, it)));
        let rows = all.map(|(pointer, it)| {
            vec![
                excerpt(field_name(pointer)),
                value(&it.expected),
                value(&it.found),
                it.count.to_string(),
            ]
        });
        Listing {
            title: "Confusions",
            heading: &["field", "expected", "found", "times"],
            rows: rows.collect(),
        }
    }

    pub(super) fn cases(&self) -> Vec<Listing> {
        let Score { mistakes, errors, withheld_calls, .. } = &self.score;
        let mistakes = mistakes.iter().map(|it| {
            vec![
                excerpt(&it.source),
                excerpt(field_name(&it.pointer)),
                value(&it.expected),
                value(&it.found),
            ]
        });
        let errors = errors.iter().map(|it| {
            vec![
                excerpt(&it.source),
                excerpt(it.error.code.as_str()),
                Escaped(&it.error.message).to_string(),
            ]
        });
        let calls = withheld_calls.iter().map(|it| {
            ["source", "tool", "needs_approval", "arguments"].map(|key| value(&it[key])).into()
        });
        let changes = |title, all: &[Change]| Listing {
            title,
            heading: &["source", "field", "expected", "other config", "this config"],
            rows: all
                .iter()
                .map(|it| {
                    vec![
                        excerpt(&it.source),
                        excerpt(field_name(&it.pointer)),
                        value(&it.expected),
                        value(&it.before),
                        value(&it.after),
                    ]
                })
                .collect(),
        };
        let mut all = vec![
            Listing {
                title: "Wrong or missing",
                heading: &["source", "field", "expected", "found"],
                rows: mistakes.collect(),
            },
            Listing {
                title: "Errors",
                heading: &["source", "code", "message"],
                rows: errors.collect(),
            },
            Listing {
                title: "Calls that were withheld",
                heading: &["source", "tool", "needs approval", "arguments"],
                rows: calls.collect(),
            },
        ];
        all.extend(
            self.against
                .iter()
                .flat_map(|it| [changes("Fixed", &it.fixed), changes("Broken", &it.broken)]),
        );
        all
    }

    /// The closing sentences.
    pub(super) fn conclusions(&self) -> Vec<String> {
        let against =
            self.against.iter().flat_map(|it| [it.other.summary(), it.verdict(&self.score)]);
        [self.score.summary()].into_iter().chain(against).collect()
    }
}

pub(super) fn write(out: &mut impl Write, evaluation: &Evaluation) -> io::Result<()> {
    let cases = evaluation.cases().into_iter().map(|it| (it, MAX_ROWS));
    for (Listing { title, heading, rows }, most) in
        cases.chain([evaluation.confusions(), evaluation.fields()].map(|it| (it, usize::MAX)))
    {
        if !rows.is_empty() {
            writeln!(out, "{title}")?;
            columns(
                out,
                heading.iter().map(|it| it.to_uppercase()),
                rows.iter().take(most).cloned(),
            )?;
            let more = rows.len().saturating_sub(most);
            writeln!(
                out,
                "{}",
                if more > 0 {
                    format!("and {more} more, which --json and --html list\n")
                } else {
                    String::new()
                }
            )?;
        }
    }
    evaluation.conclusions().iter().try_for_each(|line| writeln!(out, "{line}"))
}
