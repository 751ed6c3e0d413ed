//! A JSON wrapper that charges a [`Meter`] each time the validator accesses the value.

use std::borrow::Cow;
use std::ops::ControlFlow;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp, unique};
use serde_json::{Map, Number, Value, map};

use super::meter::Meter;

/// Tells `jsonschema` to compile validators that read [`Watched`] values.
pub(super) struct Metered;

/// A JSON value, collection or iterator, with the meter to charge for accessing it.
#[derive(Clone)]
pub(super) struct Watched<'a, T> {
    inner: T,
    /// `None` only for a string node that the validator creates through `with_string_node`.
    meter: Option<&'a Meter<'a>>,
}

type WatchedValue<'a> = Watched<'a, &'a Value>;

pub(super) fn watch<'a>(value: &'a Value, meter: &'a Meter<'a>) -> WatchedValue<'a> {
    Watched { inner: value, meter: Some(meter) }
}

impl<'a, T> Watched<'a, T> {
    fn at<U>(&self, inner: U) -> Watched<'a, U> {
        Watched { inner, meter: self.meter }
    }

    fn charge(&self, charge: impl FnOnce(&Meter)) {
        if let Some(meter) = self.meter {
            charge(meter);
        }
    }

    fn access(&self) -> &T {
        self.charge(|meter| meter.step(1));
        &self.inner
    }

    fn enter<U>(&self, members: U) -> Watched<'a, U> {
        self.charge(|meter| meter.enter());
        self.at(members)
    }
}

fn charge_for_whole(value: &Value, meter: &Meter) {
    meter.step(1);
    match value {
        Value::Array(items) => items.iter().for_each(|item| charge_for_whole(item, meter)),
        Value::Object(members) => members.iter().for_each(|(key, member)| {
            meter.step(key.len() / 16);
            charge_for_whole(member, meter);
        }),
        Value::String(text) => meter.step(text.len() / 16),
        _ => {}
    }
}

impl Json for Metered {
    type Node<'a> = WatchedValue<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), key: &str, visit: impl FnOnce(WatchedValue<'_>) -> T) -> T {
        SerdeJson::with_string_node(&mut (), key, |inner| visit(Watched { inner, meter: None }))
    }
}

impl<'a> Node<'a, Metered> for WatchedValue<'a> {
    type Object = Watched<'a, &'a Map<String, Value>>;
    type Array = Watched<'a, &'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        Value::as_object(self.access()).map(|members| self.enter(members))
    }

    fn as_array(&self) -> Option<Self::Array> {
        Value::as_array(self.access()).map(|items| self.enter(items.as_slice()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Value::as_str(self.access())
            .inspect(|text| self.charge(|meter| meter.read(text)))
            .map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<&'a Number> {
        Value::as_number(self.access())
    }

    fn as_boolean(&self) -> Option<bool> {
        Value::as_bool(self.access())
    }

    fn is_null(&self) -> bool {
        Value::is_null(self.access())
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(self.access())
    }

    /// The caller may copy or compare the whole value, so it pays for the whole value.
    fn to_value(&self) -> Cow<'a, Value> {
        self.charge(|meter| charge_for_whole(self.inner, meter));
        Cow::Borrowed(self.inner)
    }

    /// The comparison stops at the first difference, so the size of the schema bounds its cost.
    fn equals_value(&self, expected: &Value) -> bool {
        cmp::equal(self.access(), expected)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(self.access())
    }
}

impl<'a> Object<'a, Metered> for Watched<'a, &'a Map<String, Value>> {
    type Node = WatchedValue<'a>;
    type MemberName = &'a str;
    type MembersIter = Watched<'a, map::Iter<'a>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        Map::get(self.access(), key).map(|member| self.at(member))
    }

    fn members(&self) -> Self::MembersIter {
        self.at(self.inner.iter())
    }

    fn try_for_each_name_node<B>(
        &self,
        (): &mut (),
        mut visit: impl FnMut(WatchedValue<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let meter = self.meter;
        self.members().try_for_each(|(key, _)| {
            SerdeJson::with_string_node(&mut (), key, |inner| visit(Watched { inner, meter }))
        })
    }
}

impl<'a> Array<'a, Metered> for Watched<'a, &'a [Value]> {
    type Node = WatchedValue<'a>;
    type ElementsIter = Watched<'a, std::slice::Iter<'a, Value>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.at(self.inner.iter())
    }

    fn is_unique(&self) -> bool {
        self.charge(|meter| self.inner.iter().for_each(|item| charge_for_whole(item, meter)));
        unique::is_unique(self.inner)
    }
}

impl<'a> Iterator for Watched<'a, map::Iter<'a>> {
    type Item = (&'a str, WatchedValue<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (key, member) = self.inner.next()?;
        self.charge(|meter| meter.read(key));
        Some((key, self.at(member)))
    }
}

impl<'a> Iterator for Watched<'a, std::slice::Iter<'a, Value>> {
    type Item = WatchedValue<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.charge(|meter| meter.step(1));
        self.inner.next().map(|item| self.at(item))
    }
}
