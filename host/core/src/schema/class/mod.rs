//! Classifies each field of a schema as closed or text.
//!
//! A field is closed if its schema allows so few values that none can carry an instruction. Its capacity is
//! the number of those values, in bits. Every other field is text, as is any that cannot be counted.

mod bits;
mod keywords;
mod numbers;
mod places;
mod room;
mod sealed_schema;
mod shape;
mod strings;

use serde::Serialize;
use serde_json::{Map, Value};

use self::places::{Items, Members, Place, Places};
pub use self::room::{Widening, widenings};
use self::shape::{Combiner, Shape};
use super::meter::Meter;
use super::{BadSchema, Schema, push_key};
use crate::json;

/// In a sealed value, this key holds the members that the schema does not name.
pub const REST: &str = "$rest";

/// The most bits that count as closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClosedUpTo {
    /// The limit for one string.
    pub string: u32,
    /// The limit for a whole value.
    pub value: u32,
}

/// The class of each field of the values that fit some schemas.
pub struct Classes(Places);

/// One field, as a reviewer is shown it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Field {
    /// A JSON pointer, with `*` for any index, or for any key that the schema does not name.
    pub pointer: String,
    /// Whether it can hold text.
    pub class: Class,
    /// Its capacity in bits, if that is bounded.
    pub bits: Option<f64>,
    /// Advice on how to make the field closed, if it is text.
    pub remedy: Option<String>,
    /// How often it can occur in one value.
    #[doc(hidden)]
    #[serde(skip)]
    pub copies: f64,
    /// The most characters that it can hold.
    #[doc(hidden)]
    #[serde(skip)]
    pub longest: f64,
}

/// What a field can carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// One of a few values.
    Closed,
    /// Anything, an instruction included.
    Text,
}

/// The classification of one position in a concrete value.
enum Found<'a> {
    Closed,
    Text,
    Array(&'a [Value], &'a Items),
    Object(&'a Map<String, Value>, &'a Members),
}

impl Default for ClosedUpTo {
    fn default() -> Self {
        Self { string: 48, value: 256 }
    }
}

impl Classes {
    /// Classifies the fields of values that fit all of `schemas`. An empty list is treated as
    /// allowing any value.
    pub fn new(schemas: &[Schema], limits: ClosedUpTo) -> Result<Self, BadSchema> {
        Places::of(&*shape_of_all(schemas)?, limits).map(Self)
    }

    /// The most bits of information that one value can carry once its text is sealed.
    pub fn bits(&self) -> f64 {
        self.0.bits().0.max(0.0)
    }

    /// Every field, in the order of their pointers.
    pub fn fields(&self) -> Vec<Field> {
        let (mut fields, mut pending) = (Vec::new(), vec![0]);
        while let Some(place) = pending.pop().and_then(|index| self.0.0.get(index)) {
            let &Place { ref pointer, ref items, ref members, ref remedy, copies, .. } = place;
            let is_leaf = items.is_none() && members.is_none();
            if remedy.is_some() || is_leaf && place.capacity >= 0.0 {
                fields.push(Field {
                    pointer: pointer.clone(),
                    class: if remedy.is_some() { Class::Text } else { Class::Closed },
                    bits: Some(place.capacity).filter(|bits| bits.is_finite()),
                    remedy: remedy.clone(),
                    copies,
                    longest: place.longest,
                });
            }
            if place.is_demoted {
                continue;
            }
            if members.as_ref().is_some_and(|members| members.is_open) {
                let remedy = Some("for other keys, set `additionalProperties` to false".to_owned());
                let pointer = format!("{pointer}/*");
                let (class, longest) = (Class::Text, f64::INFINITY);
                fields.push(Field { pointer, class, bits: None, remedy, copies, longest });
            }
            let named = members.iter().flat_map(|it| it.named.values().map(|(place, _)| place));
            let items = items.iter().flat_map(|it| it.leading.iter().chain(&it.rest));
            pending.extend(items.chain(named).rev());
        }
        fields
    }

    /// Copies a valid value, replacing each text field with the result of calling `handle` on it.
    pub fn seal<E>(
        &self,
        value: &Value,
        handle: &mut dyn FnMut(&Value) -> Result<Value, E>,
    ) -> Result<Value, E> {
        self.seal_at(Some(0), value, handle)
    }

    fn seal_at<E>(
        &self,
        place: Option<usize>,
        value: &Value,
        handle: &mut dyn FnMut(&Value) -> Result<Value, E>,
    ) -> Result<Value, E> {
        match self.find(place, value) {
            // Normalise numbers, since the choice between `1` and `1.0` could carry extra information.
            Found::Closed => Ok(json::normalize_numbers(value)),
            Found::Text => handle(value),
            Found::Array(values, items) => {
                let item = |(index, value)| self.seal_at(items.at(index), value, handle);
                values.iter().enumerate().map(item).collect()
            }
            Found::Object(values, members) => {
                let (mut sealed, mut rest) = (Map::new(), Map::new());
                for (key, value) in values {
                    match members.at(key) {
                        None => rest.insert(key.clone(), value.clone()),
                        place => sealed.insert(key.clone(), self.seal_at(place, value, handle)?),
                    };
                }
                if !rest.is_empty() {
                    sealed.insert(REST.to_owned(), handle(&rest.into())?);
                }
                sealed.sort_keys();
                Ok(sealed.into())
            }
        }
    }

    /// Whether a valid value has a text field.
    pub fn has_text(&self, value: &Value) -> bool {
        let mut has_text = false;
        self.list(Some(0), value, &mut String::new(), &mut |_| has_text = true);
        has_text
    }

    /// JSON pointers to the text fields of a valid value.
    pub(super) fn text_in(&self, value: &Value, meter: &Meter) -> Vec<String> {
        let mut found = Vec::new();
        self.list(Some(0), value, &mut String::new(), &mut |pointer| {
            meter.keep(pointer);
            found.push(pointer.to_owned());
        });
        found
    }

    fn list(
        &self,
        place: Option<usize>,
        value: &Value,
        pointer: &mut String,
        see: &mut dyn FnMut(&str),
    ) {
        let length = pointer.len();
        match self.find(place, value) {
            Found::Closed => {}
            Found::Text => see(pointer),
            Found::Array(values, items) => {
                for (index, value) in values.iter().enumerate() {
                    push_key(pointer, &index.to_string());
                    self.list(items.at(index), value, pointer, see);
                    pointer.truncate(length);
                }
            }
            Found::Object(values, members) => {
                for (key, value) in values {
                    push_key(pointer, key);
                    self.list(members.at(key), value, pointer, see);
                    pointer.truncate(length);
                }
            }
        }
    }

    fn find<'a>(&'a self, place: Option<usize>, value: &'a Value) -> Found<'a> {
        let place = place.and_then(|index| self.0.0.get(index));
        let Some(place) = place.filter(|place| !place.is_demoted) else { return Found::Text };
        let is_closed = match (value, &place.items, &place.members) {
            (Value::Array(values), Some(items), _) => return Found::Array(values, items),
            (Value::Object(values), _, Some(members)) => return Found::Object(values, members),
            (Value::Array(values), ..) => values.is_empty(),
            (Value::Object(values), ..) => values.is_empty(),
            (Value::String(_), ..) => place.closes_strings,
            (Value::Number(_), ..) => place.closes_numbers,
            (Value::Null | Value::Bool(_), ..) => true,
        };
        if is_closed { Found::Closed } else { Found::Text }
    }
}

impl Items {
    fn at(&self, index: usize) -> Option<usize> {
        self.leading.get(index).copied().or(self.rest)
    }
}

impl Members {
    fn at(&self, key: &str) -> Option<usize> {
        self.named.get(key).filter(|_| key != REST).map(|(place, _)| *place)
    }
}

fn shape_of_all(schemas: &[Schema]) -> Result<std::rc::Rc<Shape>, BadSchema> {
    let (mut combiner, mut all) = (Combiner::default(), Shape::ANYTHING.finish()?);
    for schema in schemas {
        let shape = keywords::shape_of(&schema.0, &mut combiner)?;
        all = combiner.both(&all, &shape)?;
    }
    Ok(all)
}

fn too_complex(limit: usize, things: &str) -> BadSchema {
    BadSchema(format!(
        "with its references followed it has more than {limit} {things}, the most that can be classed"
    ))
}
