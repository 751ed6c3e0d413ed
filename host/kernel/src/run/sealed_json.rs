//! Sealed JSON once it has been parsed. Its parts are shared, so selecting one copies nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

pub(crate) struct SealedJson {
    /// A lower bound on the length of its text, so that a part that is too large is refused unwritten.
    pub(super) size: usize,
    shape: Shape,
}

enum Shape {
    Scalar(Value),
    List(Vec<Arc<SealedJson>>),
    Object(BTreeMap<String, Arc<SealedJson>>),
}

impl SealedJson {
    pub(super) fn new(value: Value) -> Arc<Self> {
        let shape = match value {
            Value::Array(items) => Shape::List(items.into_iter().map(Self::new).collect()),
            Value::Object(members) => {
                Shape::Object(members.into_iter().map(|(key, it)| (key, Self::new(it))).collect())
            }
            scalar => Shape::Scalar(scalar),
        };
        let inside = match &shape {
            Shape::Scalar(value) => value.as_str().map_or(0, str::len),
            Shape::List(items) => items.iter().map(|it| it.size).sum(),
            Shape::Object(members) => members.iter().map(|(key, it)| key.len() + it.size).sum(),
        };
        Arc::new(Self { size: inside + 1, shape })
    }

    /// The member or the item that one step of a JSON pointer names.
    pub(super) fn get(&self, step: &str) -> Option<&Arc<Self>> {
        match &self.shape {
            Shape::Scalar(_) => None,
            Shape::List(items) => items.get(step.parse::<usize>().ok()?),
            Shape::Object(members) => members.get(step),
        }
    }

    pub(super) fn items(&self) -> Option<&[Arc<Self>]> {
        if let Shape::List(items) = &self.shape { Some(items) } else { None }
    }
}

impl Serialize for SealedJson {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.shape {
            Shape::Scalar(value) => value.serialize(out),
            Shape::List(items) => items.serialize(out),
            Shape::Object(members) => members.serialize(out),
        }
    }
}
