//! A shape is a superset of the JSON values that a schema allows.
//!
//! Operations may add values but never drop one, so any imprecision classifies a field as text, not closed.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::bits::Bits;
use super::numbers::Numbers;
use super::too_complex;
use crate::json::MAX_DEPTH;
use crate::schema::BadSchema;

const MAX_STEPS: usize = 500_000;

/// The shape of an array item or object member. `None` allows any value.
pub(super) type Inner = Option<Rc<Shape>>;

#[derive(Clone)]
pub(super) struct Shape {
    pub(super) null: bool,
    /// Whether `false` can occur, and whether `true` can.
    pub(super) booleans: [bool; 2],
    pub(super) numbers: Numbers,
    pub(super) strings: Bits,
    /// The most characters in a string. Used to compare text fields, never to make one closed.
    pub(super) longest: f64,
    pub(super) arrays: Option<Arrays>,
    pub(super) objects: Option<Objects>,
    /// Why part of the schema was ignored, and how to fix that.
    pub(super) ignored_because: Option<Rc<str>>,
    height: usize,
}

#[derive(Clone)]
pub(super) struct Arrays {
    pub(super) leading: Vec<Inner>,
    pub(super) rest: Inner,
    pub(super) least: f64,
    pub(super) most: f64,
}

#[derive(Clone)]
pub(super) struct Objects {
    pub(super) named: BTreeMap<Rc<str>, Inner>,
    pub(super) required: BTreeSet<Rc<str>>,
    pub(super) is_open: bool,
}

/// Combines shapes. A small schema can ask for exponential work, so the steps are counted.
#[derive(Default)]
pub(super) struct Combiner {
    steps: usize,
}

impl Shape {
    pub(super) const NOTHING: Self = Self {
        null: false,
        booleans: [false; 2],
        numbers: Numbers::NONE,
        strings: Bits::NONE,
        longest: 0.0,
        arrays: None,
        objects: None,
        ignored_because: None,
        height: 0,
    };

    pub(super) const ANYTHING: Self = Self {
        null: true,
        booleans: [true; 2],
        numbers: Numbers::ALL,
        strings: Bits::UNBOUNDED,
        longest: f64::INFINITY,
        arrays: Some(Arrays::ALL),
        objects: Some(Objects::ALL),
        ignored_because: None,
        height: 0,
    };

    pub(super) fn doubted(why: &str) -> Self {
        Self { ignored_because: Some(why.into()), ..Self::ANYTHING }
    }

    pub(super) fn only(value: &Value) -> Self {
        let (mut shape, inner) = (Self::NOTHING, |value| Some(Rc::new(Self::only(value))));
        match value {
            Value::Null => shape.null = true,
            Value::Bool(truth) => shape.booleans = [!truth, *truth],
            Value::Number(_) => shape.numbers = Numbers::ONE,
            Value::String(text) => {
                (shape.strings, shape.longest) = (Bits::ONE, text.chars().count() as f64)
            }
            Value::Array(items) => {
                let (leading, length) = (items.iter().map(inner).collect(), items.len() as f64);
                shape.arrays = Some(Arrays { leading, rest: None, least: length, most: length });
            }
            Value::Object(members) => {
                let named: BTreeMap<Rc<str>, _> = members
                    .iter()
                    .map(|(key, value)| (key.as_str().into(), inner(value)))
                    .collect();
                let required = named.keys().cloned().collect();
                shape.objects = Some(Objects { named, required, is_open: false });
            }
        }
        shape
    }

    pub(super) fn is_nothing(&self) -> bool {
        !self.null
            && self.booleans == [false; 2]
            && self.numbers.count().or(self.strings) == Bits::NONE
            && self.arrays.is_none()
            && self.objects.is_none()
    }

    /// Computes the nesting height and wraps the shape in an `Rc`. Fails if it is nested too deeply.
    pub(super) fn finish(mut self) -> Result<Rc<Self>, BadSchema> {
        let items = self.arrays.iter().flat_map(|it| it.leading.iter().chain([&it.rest]));
        let members = self.objects.iter().flat_map(|it| it.named.values());
        let heights = items.chain(members).flatten().map(|inner| inner.height.saturating_add(1));
        self.height = heights.max().unwrap_or(0);
        if self.height > MAX_DEPTH {
            return Err(too_complex(MAX_DEPTH, "levels of nesting"));
        }
        Ok(Rc::new(self))
    }
}

impl Arrays {
    pub(super) const ALL: Self =
        Self { leading: Vec::new(), rest: None, least: 0.0, most: f64::INFINITY };

    /// The shape of the item at `index`, or `None` if no array can be that long.
    fn item(&self, index: usize) -> Option<&Inner> {
        ((index as f64) < self.most).then(|| self.leading.get(index).unwrap_or(&self.rest))
    }
}

impl Objects {
    pub(super) const ALL: Self =
        Self { named: BTreeMap::new(), required: BTreeSet::new(), is_open: true };

    /// The shape of the member `key`, or `None` if that key is not allowed.
    fn member(&self, key: &str) -> Option<&Inner> {
        self.named.get(key).or(self.is_open.then_some(&None))
    }
}

impl Combiner {
    /// The intersection of two shapes.
    pub(super) fn both(&mut self, a: &Shape, b: &Shape) -> Result<Rc<Shape>, BadSchema> {
        self.step(1)?;
        let mut shape = Shape {
            null: a.null && b.null,
            booleans: [a.booleans[0] && b.booleans[0], a.booleans[1] && b.booleans[1]],
            numbers: a.numbers.both(b.numbers),
            strings: a.strings.min(b.strings),
            longest: a.longest.min(b.longest),
            ignored_because: a.ignored_because.clone().or_else(|| b.ignored_because.clone()),
            ..Shape::NOTHING
        };
        if let (Some(a), Some(b)) = (&a.arrays, &b.arrays) {
            let (leading, rest) = self.items(a, b, Self::in_both)?;
            let (least, most) = (a.least.max(b.least), a.most.min(b.most));
            shape.arrays = Some(Arrays { leading, rest, least, most });
        }
        if let (Some(a), Some(b)) = (&a.objects, &b.objects) {
            shape.objects = Some(Objects {
                named: self.members(a, b, Self::in_both)?,
                required: &a.required | &b.required,
                is_open: a.is_open && b.is_open,
            });
        }
        shape.finish()
    }

    /// The union of two shapes. Two object shapes merge into one that has the keys of both.
    pub(super) fn either(&mut self, a: &Shape, b: &Shape) -> Result<Rc<Shape>, BadSchema> {
        self.step(1)?;
        let mut shape = Shape {
            null: a.null || b.null,
            booleans: [a.booleans[0] || b.booleans[0], a.booleans[1] || b.booleans[1]],
            numbers: a.numbers.either(b.numbers),
            strings: a.strings.or(b.strings),
            longest: a.longest.max(b.longest),
            ignored_because: a.ignored_because.clone().or_else(|| b.ignored_because.clone()),
            ..Shape::NOTHING
        };
        if let Some(one) = a.arrays.as_ref().or(b.arrays.as_ref()) {
            let (a, b) = (one, b.arrays.as_ref().filter(|_| a.arrays.is_some()));
            self.step(a.leading.len())?;
            shape.arrays = Some(match b {
                None => a.clone(),
                Some(b) => {
                    let (leading, rest) = self.items(a, b, Self::in_either)?;
                    Arrays { leading, rest, least: a.least.min(b.least), most: a.most.max(b.most) }
                }
            });
        }
        if let Some(one) = a.objects.as_ref().or(b.objects.as_ref()) {
            let (a, b) = (one, b.objects.as_ref().filter(|_| a.objects.is_some()));
            self.step(a.named.len().saturating_add(a.required.len()))?;
            shape.objects = Some(match b {
                None => a.clone(),
                Some(b) => Objects {
                    named: self.members(a, b, Self::in_either)?,
                    required: &a.required & &b.required,
                    is_open: a.is_open || b.is_open,
                },
            });
        }
        shape.finish()
    }

    fn in_both(&mut self, a: Option<&Inner>, b: Option<&Inner>) -> Result<Inner, BadSchema> {
        match (a, b) {
            (Some(Some(a)), Some(Some(b))) => self.both(a, b).map(Some),
            (Some(None), Some(only)) | (Some(only), Some(None)) => Ok(only.clone()),
            (None, _) | (_, None) => Ok(Some(Rc::new(Shape::NOTHING))),
        }
    }

    fn in_either(&mut self, a: Option<&Inner>, b: Option<&Inner>) -> Result<Inner, BadSchema> {
        match (a, b) {
            (Some(Some(a)), Some(Some(b))) => self.either(a, b).map(Some),
            (Some(None), _) | (_, Some(None)) => Ok(None),
            (Some(only), None) | (None, Some(only)) => Ok(only.clone()),
            (None, None) => Ok(Some(Rc::new(Shape::NOTHING))),
        }
    }

    fn items(
        &mut self,
        a: &Arrays,
        b: &Arrays,
        by: Rule,
    ) -> Result<(Vec<Inner>, Inner), BadSchema> {
        let leading = a.leading.len().max(b.leading.len());
        self.step(leading)?;
        let mut at = |index| by(self, a.item(index), b.item(index));
        Ok(((0..leading).map(&mut at).collect::<Result<_, _>>()?, at(leading)?))
    }

    fn members(
        &mut self,
        a: &Objects,
        b: &Objects,
        by: Rule,
    ) -> Result<BTreeMap<Rc<str>, Inner>, BadSchema> {
        let keys: BTreeSet<_> = a.named.keys().chain(b.named.keys()).collect();
        self.step(keys.len().saturating_add(a.required.len()).saturating_add(b.required.len()))?;
        let member = |key: &Rc<str>| Ok((key.clone(), by(self, a.member(key), b.member(key))?));
        keys.into_iter().map(member).collect()
    }

    fn step(&mut self, steps: usize) -> Result<(), BadSchema> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MAX_STEPS { Err(too_complex(MAX_STEPS, "combinations")) } else { Ok(()) }
    }
}

/// Combines two shapes for the same item or member. `None` means that it cannot occur on that side.
type Rule = fn(&mut Combiner, Option<&Inner>, Option<&Inner>) -> Result<Inner, BadSchema>;
