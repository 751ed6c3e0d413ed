//! Converts a schema's keywords into a [`Shape`].
//!
//! Keywords only restrict values, so ignoring one that is hard to count can only overestimate, which is safe.

use std::collections::HashMap;
use std::rc::Rc;

use referencing::{Draft, Resolver};
use serde_json::{Map, Value};

use super::bits::Bits;
use super::numbers::Numbers;
use super::shape::{Arrays, Combiner, Inner, Objects, Shape};
use super::{strings, too_complex};
use crate::schema::compile::{Compiled, with_resolver};
use crate::schema::{BadSchema, QUOTE};
use crate::text::excerpt;

const MAX_CHAIN: usize = 1_000;

/// Keywords that do not restrict values.
const ANNOTATIONS: [&str; 10] = [
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "$comment",
    "$defs",
    QUOTE,
];

struct Reader<'a> {
    draft: Draft,
    formats: &'a [String],
    combiner: &'a mut Combiner,
    /// The shape of each subschema seen so far. `None` marks one in progress, to detect cycles.
    read: HashMap<*const Value, Option<Rc<Shape>>>,
    chain: usize,
}

pub(super) fn shape_of(schema: &Compiled, combiner: &mut Combiner) -> Result<Rc<Shape>, BadSchema> {
    let (source, draft) = (&schema.source, schema.validator.draft());
    // A custom dialect can disable keywords, and the validator would then not enforce them.
    let declared = Draft::default().detect(source);
    if declared == Draft::Unknown || declared != draft || inside(source).any(names_dialect) {
        return Shape::doubted(OTHER_DIALECT).finish();
    }
    let mut reader =
        Reader { draft, formats: &schema.formats, combiner, read: HashMap::new(), chain: 0 };
    with_resolver(source, draft, |resolver| reader.nested(source, resolver))
}

const OTHER_DIALECT: &str = "only a standard `$schema`, at the top, can be relied on";

fn inside(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(Map::values))
}

fn names_dialect(value: &Value) -> bool {
    value.get("$schema").is_some_and(Value::is_string) || inside(value).any(names_dialect)
}

impl Reader<'_> {
    /// The shape of a subschema nested directly in the one that `resolver` belongs to.
    fn nested(&mut self, schema: &Value, resolver: &Resolver<'_>) -> Result<Rc<Shape>, BadSchema> {
        self.cached_shape(schema, &resolver.in_subresource(self.draft.create_resource_ref(schema))?)
    }

    fn cached_shape(
        &mut self,
        schema: &Value,
        resolver: &Resolver<'_>,
    ) -> Result<Rc<Shape>, BadSchema> {
        match self.read.get(&std::ptr::from_ref(schema)) {
            Some(Some(shape)) => return Ok(shape.clone()),
            Some(None) => {
                return Shape::doubted("it refers to itself; write the levels out").finish();
            }
            None if self.chain == MAX_CHAIN => {
                return Err(too_complex(MAX_CHAIN, "subschemas in a chain"));
            }
            None => self.read.insert(schema, None),
        };
        self.chain = self.chain.saturating_add(1);
        let shape = match schema {
            Value::Object(keywords) => {
                stacker::maybe_grow(1 << 20, 4 << 20, || self.subschema(keywords, resolver))
            }
            Value::Bool(false) => Shape::NOTHING.finish(),
            _ => Shape::ANYTHING.finish(),
        }?;
        self.chain = self.chain.saturating_sub(1);
        self.read.insert(schema, Some(shape.clone()));
        Ok(shape)
    }

    fn subschema(
        &mut self,
        keywords: &Map<String, Value>,
        resolver: &Resolver<'_>,
    ) -> Result<Rc<Shape>, BadSchema> {
        let is_known = |key: &str| self.draft.is_known_keyword(key) || ANNOTATIONS.contains(&key);
        if let Some(unknown) = keywords.keys().find(|key| !is_known(key)) {
            return Shape::doubted(&format!("`{}` is not a keyword; remove it", excerpt(unknown)))
                .finish();
        }
        let mut parts = Vec::new();
        if let Some(reference) = keywords.get("$ref").and_then(Value::as_str) {
            let referred = self.referred(reference, resolver)?;
            // Draft 7 and earlier ignore the other keywords next to a `$ref`.
            if self.draft <= Draft::Draft7 {
                return Ok(referred);
            }
            parts.push(referred);
        }
        let list = |key| keywords.get(key).and_then(Value::as_array);
        for schema in list("allOf").into_iter().flatten() {
            parts.push(self.nested(schema, resolver)?);
        }
        for choices in ["anyOf", "oneOf"].into_iter().filter_map(list) {
            parts.push(self.any_of(choices, |this, schema| this.nested(schema, resolver))?);
        }
        let listed = list("enum").map(Vec::as_slice).into_iter();
        for values in listed.chain(keywords.get("const").map(std::slice::from_ref)) {
            parts.push(self.any_of(values, |_, value| Shape::only(value).finish())?);
        }
        let own = self.own(keywords, resolver)?.finish()?;
        parts.iter().try_fold(own, |all, part| self.combiner.both(&all, part))
    }

    fn referred(&mut self, to: &str, resolver: &Resolver<'_>) -> Result<Rc<Shape>, BadSchema> {
        match resolver.lookup(to).map(|target| target.into_inner()) {
            Ok((schema, resolver, draft)) if draft == self.draft => {
                self.cached_shape(schema, &resolver)
            }
            _ => Shape::doubted(OTHER_DIALECT).finish(),
        }
    }

    fn any_of(
        &mut self,
        choices: &[Value],
        read: impl Fn(&mut Self, &Value) -> Result<Rc<Shape>, BadSchema>,
    ) -> Result<Rc<Shape>, BadSchema> {
        choices.iter().try_fold(Shape::NOTHING.finish()?, |any, choice| {
            read(self, choice).and_then(|shape| self.combiner.either(&any, &shape))
        })
    }

    /// The shape allowed by `type` and the type-specific keywords, such as `maxLength` and `properties`.
    fn own(
        &mut self,
        keywords: &Map<String, Value>,
        resolver: &Resolver<'_>,
    ) -> Result<Shape, BadSchema> {
        let has = |name: &str| {
            keywords
                .get("type")
                .is_none_or(|types| types == name || inside(types).any(|it| it == name))
        };
        let mut shape = Shape::NOTHING;
        (shape.null, shape.booleans) = (has("null"), [has("boolean"); 2]);
        if has("number") || has("integer") {
            let step = if has("number") { 0.0 } else { 1.0 };
            shape.numbers = numbers(keywords).both(Numbers::multiples_of(step));
        }
        if has("string") {
            shape.longest = number(keywords, "maxLength").unwrap_or(f64::INFINITY);
            shape.strings = self.strings(keywords, shape.longest);
        }
        if has("array") {
            shape.arrays = Some(self.arrays(keywords, resolver)?);
        }
        if has("object") {
            shape.objects = Some(self.objects(keywords, resolver)?);
        }
        Ok(shape)
    }

    /// Counts the strings allowed by `pattern` and `format`. `maxLength` alone never makes a string
    /// closed, since even two characters can be a command.
    fn strings(&self, keywords: &Map<String, Value>, max_length: f64) -> Bits {
        let text = |key| keywords.get(key).and_then(Value::as_str);
        let format = text("format").filter(|format| self.formats.iter().any(|it| it == format));
        let bounds = text("pattern").map(|pattern| strings::matching(pattern, max_length));
        bounds.into_iter().chain(format.map(strings::in_format)).fold(Bits::UNBOUNDED, Bits::min)
    }

    fn arrays(
        &mut self,
        keywords: &Map<String, Value>,
        resolver: &Resolver<'_>,
    ) -> Result<Arrays, BadSchema> {
        let (leading, rest) = match (keywords.get("prefixItems"), keywords.get("items")) {
            (None, Some(Value::Array(_))) if self.draft >= Draft::Draft202012 => (None, None),
            (None, Some(list @ Value::Array(_))) => (Some(list), keywords.get("additionalItems")),
            pair => pair,
        };
        let mut read = |schema| self.nested(schema, resolver).map(Some);
        let leading = leading.and_then(Value::as_array).into_iter().flatten();
        let leading: Vec<_> = leading.map(&mut read).collect::<Result<_, _>>()?;
        let rest: Inner = rest.map_or(Ok(None), read)?;
        let mut most = number(keywords, "maxItems").unwrap_or(f64::INFINITY);
        if rest.as_ref().is_some_and(|rest| rest.is_nothing()) {
            most = most.min(leading.len() as f64);
        }
        Ok(Arrays { leading, rest, least: number(keywords, "minItems").unwrap_or(0.0), most })
    }

    fn objects(
        &mut self,
        keywords: &Map<String, Value>,
        resolver: &Resolver<'_>,
    ) -> Result<Objects, BadSchema> {
        let mut objects = Objects::ALL;
        for (key, schema) in
            keywords.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            objects.named.insert(key.as_str().into(), Some(self.nested(schema, resolver)?));
        }
        let required = keywords.get("required").and_then(Value::as_array).into_iter().flatten();
        objects.required = required.filter_map(Value::as_str).map(Into::into).collect();
        objects.is_open = keywords.get("additionalProperties") != Some(&Value::Bool(false))
            || keywords.contains_key("patternProperties");
        Ok(objects)
    }
}

fn number(keywords: &Map<String, Value>, key: &str) -> Option<f64> {
    keywords.get(key).and_then(Value::as_f64)
}

fn numbers(keywords: &Map<String, Value>) -> Numbers {
    let rules = [
        number(keywords, "minimum").map(|bound| Numbers::from(bound, false)),
        number(keywords, "exclusiveMinimum").map(|bound| Numbers::from(bound, true)),
        number(keywords, "maximum").map(|bound| Numbers::up_to(bound, false)),
        number(keywords, "exclusiveMaximum").map(|bound| Numbers::up_to(bound, true)),
        number(keywords, "multipleOf").map(Numbers::multiples_of),
    ];
    rules.into_iter().flatten().fold(Numbers::ALL, Numbers::both)
}
