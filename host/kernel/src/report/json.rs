//! A [`Report`] as JSON, the form in which it is printed, sent and stored.

use lazaret_core::json::even_if_null;
use lazaret_core::{Answer, Caveat, Failure, Spend};
use serde::de::{Deserializer, Error};
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Report, RunId};

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_map(None)?;
        line.serialize_entry("source", &self.source)?;
        line.serialize_entry("run", &self.run)?;
        line.serialize_entry("agent", &self.agent)?;
        line.serialize_entry("status", &self.status())?;
        match &self.outcome {
            Ok(answer) => line.serialize_entry("output", answer.output())?,
            Err(failure) => line.serialize_entry("error", failure)?,
        }
        line.serialize_entry(
            "untrusted",
            self.outcome.as_ref().map_or(&[][..], |answer| answer.untrusted()),
        )?;
        if let Some(answer) = self.outcome.as_ref().ok().filter(|it| !it.quotes().is_empty()) {
            line.serialize_entry("quotes", answer.quotes())?;
        }
        line.serialize_entry("caveats", &self.caveats)?;
        line.serialize_entry("spend", &self.spend)?;
        if !self.children.is_empty() {
            line.serialize_entry("children", &self.children)?;
        }
        self.stored_fields.iter().try_for_each(|(key, value)| line.serialize_entry(key, value))?;
        line.end()
    }
}

#[derive(Deserialize)]
struct StoredReport {
    source: String,
    run: RunId,
    agent: String,
    #[serde(default, deserialize_with = "even_if_null")]
    output: Option<Value>,
    error: Option<Failure>,
    untrusted: Vec<String>,
    caveats: Vec<Caveat>,
    spend: Spend,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Report {
    /// Reads a result that Lazaret stored. This is not `Deserialize`, because it does not check the output
    /// again.
    #[doc(hidden)]
    pub fn from_stored<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let mut it = StoredReport::deserialize(json)?;
        it.other.remove("status");
        let outcome = match (it.output, it.error) {
            (Some(output), None) => Ok(Answer::from_stored(output, it.untrusted)),
            (None, Some(failure)) => Err(failure),
            _ => return Err(Error::custom("a result has either an `output` or an `error`")),
        };
        let report = Self::new(&it.source, it.run, &it.agent, outcome);
        Ok(Self { caveats: it.caveats, spend: it.spend, stored_fields: it.other, ..report })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_result_is_written_again_as_it_was() {
        let common = json!({
            "source": "a.eml", "run": RunId::fresh(), "agent": "desk", "untrusted": [],
            "caveats": [{"code": "write_sent", "message": "m"}],
            "spend": {"fuel": 1, "cost_micros": 2, "model_calls": 3, "tool_calls": 4},
        });
        let with = |fields: Value| {
            let mut line = common.clone();
            line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            line
        };
        let quote = json!({"field": "/a", "document": 0, "part": "/text", "start": 1, "end": 2});
        let error = json!({"code": "deadline", "message": "m", "retryable": true});
        for line in [
            json!({"status": "answered", "output": null}),
            json!({"status": "answered", "output": {"a": "b"}, "untrusted": ["/a"], "quotes": [quote]}),
            json!({"status": "halted", "error": error, "children": [{"way": "from a later version"}]}),
        ] {
            let line = with(line);
            assert_eq!(json!(Report::from_stored(&line).unwrap()), line);
        }
        assert!(Report::from_stored(with(json!({"status": "answered"}))).is_err());
        assert!(Report::from_stored(with(json!({"output": 1, "error": error}))).is_err());
    }
}
