//! Tells the strings that a schema's author wrote from those that an agent did.
//!
//! A string is pinned when it equals an `enum` or `const` value of a subschema for its place.
//! Which branch of an `anyOf` it passed through does not matter: the words are the author's either
//! way. Every other string is untrusted.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use referencing::{Draft, Registry, Resolver};
use serde_json::Value;

use super::BadSchema;
use super::meter::Meter;
use crate::text::excerpt;

/// A schema's subschemas, with its references resolved. The first is the root.
pub(super) struct Pins(Vec<Subschema>);

#[derive(Default)]
struct Subschema {
    strings: BTreeSet<String>,
    /// Pinned arrays and objects, which pin every string inside them.
    wholes: Vec<Value>,
    /// Subschemas for the same value.
    alongside: Vec<usize>,
    named: BTreeMap<String, usize>,
    unnamed: Vec<usize>,
    any_key: Vec<usize>,
    leading: Vec<usize>,
    trailing: Vec<usize>,
}

struct Builder<'r> {
    draft: Draft,
    ids: HashMap<*const Value, usize>,
    found: Vec<(&'r Value, Resolver<'r>)>,
}

impl Pins {
    /// Also shows each subschema to `inspect`.
    pub(super) fn of(
        schema: &Value,
        draft: Draft,
        inspect: &mut dyn FnMut(&Value),
    ) -> Result<Self, BadSchema> {
        const BASE: &str = "json-schema:///";
        let registry = Registry::new().draft(draft).retriever(referencing::DefaultRetriever);
        let registry = registry.add(BASE, draft.create_resource_ref(schema))?.prepare()?;
        let mut builder = Builder { draft, ids: HashMap::new(), found: Vec::new() };
        builder.written(schema, &registry.resolver(referencing::uri::from_str(BASE)?))?;

        let mut subschemas = Vec::new();
        while let Some((schema, resolver)) = builder.found.get(subschemas.len()).cloned() {
            inspect(schema);
            subschemas.push(builder.subschema(schema, &resolver)?);
        }
        Ok(Self(subschemas))
    }
}

impl From<referencing::Error> for BadSchema {
    fn from(error: referencing::Error) -> Self {
        Self(excerpt(&error.to_string()))
    }
}

impl<'r> Builder<'r> {
    fn id(&mut self, schema: &'r Value, resolver: Resolver<'r>) -> usize {
        let next = self.found.len();
        *self.ids.entry(schema).or_insert_with(|| {
            self.found.push((schema, resolver));
            next
        })
    }

    /// A subschema that is written inside the one that `resolver` is for.
    fn written(&mut self, schema: &'r Value, resolver: &Resolver<'r>) -> Result<usize, BadSchema> {
        Ok(self.id(schema, resolver.in_subresource(self.draft.create_resource_ref(schema))?))
    }

    fn subschema(
        &mut self,
        schema: &'r Value,
        resolver: &Resolver<'r>,
    ) -> Result<Subschema, BadSchema> {
        let mut sub = Subschema::default();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let items = value.as_array().into_iter().flatten();
            let members = value.as_object().into_iter().flat_map(|members| members.values());
            let (list, schemas): (_, Vec<_>) = match keyword.as_str() {
                "const" | "enum" => {
                    let pinned = if keyword == "const" { vec![value] } else { items.collect() };
                    sub.strings.extend(
                        pinned.iter().filter_map(|value| value.as_str()).map(str::to_owned),
                    );
                    sub.wholes.extend(
                        pinned
                            .into_iter()
                            .filter(|value| value.is_array() || value.is_object())
                            .cloned(),
                    );
                    continue;
                }
                "$ref" | "$dynamicRef" => {
                    // The validator has refused each broken reference that it can reach.
                    if let Some(Ok(target)) =
                        value.as_str().map(|reference| resolver.lookup(reference))
                    {
                        let (schema, resolver, _) = target.into_inner();
                        sub.alongside.push(self.id(schema, resolver));
                    }
                    continue;
                }
                "properties" => {
                    for (name, schema) in value.as_object().into_iter().flatten() {
                        sub.named.insert(name.clone(), self.written(schema, resolver)?);
                    }
                    continue;
                }
                "allOf" | "anyOf" | "oneOf" => (&mut sub.alongside, items.collect()),
                "then" | "else" => (&mut sub.alongside, vec![value]),
                "dependentSchemas" => (&mut sub.alongside, members.collect()),
                "patternProperties" => (&mut sub.any_key, members.collect()),
                "additionalProperties" | "unevaluatedProperties" => (&mut sub.unnamed, vec![value]),
                "prefixItems" | "items" if value.is_array() => (&mut sub.leading, items.collect()),
                "items" | "additionalItems" | "unevaluatedItems" | "contains" => {
                    (&mut sub.trailing, vec![value])
                }
                _ => continue,
            };
            for schema in schemas {
                list.push(self.written(schema, resolver)?);
            }
        }
        Ok(sub)
    }
}

/// JSON pointers to the strings of `value` that none of the schemas pins.
pub(super) fn unpinned_strings<'p>(
    value: &Value,
    schemas: impl Iterator<Item = &'p Pins>,
    meter: &Meter,
) -> Vec<String> {
    let mut walk = Walk { meter, pointer: String::new(), unpinned: Vec::new() };
    walk.visit(value, schemas.map(|pins| (pins, 0)).collect());
    walk.unpinned
}

struct Walk<'a> {
    meter: &'a Meter<'a>,
    pointer: String,
    unpinned: Vec<String>,
}

impl Walk<'_> {
    fn visit(&mut self, value: &Value, entry: Vec<(&Pins, usize)>) {
        let applying = self.with_those_alongside(entry);
        let pinned = |(_, sub): &(&Pins, &Subschema)| match value {
            Value::String(text) => sub.strings.contains(text),
            _ => sub.wholes.iter().inspect(|_| self.meter.step(1)).any(|whole| whole == value),
        };
        match value {
            _ if applying.iter().any(pinned) => {}
            Value::String(_) => {
                self.meter.keep(&self.pointer);
                self.unpinned.push(self.pointer.clone());
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let name = |pointer: &mut String| pointer.push_str(&index.to_string());
                    self.descend(item, name, &applying, |sub| {
                        [
                            sub.leading
                                .get(index)
                                .map_or(sub.trailing.as_slice(), std::slice::from_ref),
                            &[],
                        ]
                    });
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    let name = |pointer: &mut String| {
                        pointer.push_str(&key.replace('~', "~0").replace('/', "~1"))
                    };
                    self.descend(member, name, &applying, |sub| {
                        [
                            sub.named.get(key).map_or(sub.unnamed.as_slice(), std::slice::from_ref),
                            &sub.any_key,
                        ]
                    });
                }
            }
            _ => {}
        }
    }

    fn descend<'p>(
        &mut self,
        child: &Value,
        name: impl FnOnce(&mut String),
        applying: &[(&'p Pins, &'p Subschema)],
        for_child: impl Fn(&'p Subschema) -> [&'p [usize]; 2],
    ) {
        if !matches!(child, Value::String(_) | Value::Array(_) | Value::Object(_)) {
            return;
        }
        self.meter.step(applying.len());
        let parent_length = self.pointer.len();
        self.pointer.push('/');
        name(&mut self.pointer);
        let entry = applying.iter().flat_map(|&(pins, sub)| {
            for_child(sub).into_iter().flatten().map(move |&id| (pins, id))
        });
        self.visit(child, entry.collect());
        self.pointer.truncate(parent_length);
    }

    fn with_those_alongside<'p>(
        &self,
        mut pending: Vec<(&'p Pins, usize)>,
    ) -> Vec<(&'p Pins, &'p Subschema)> {
        let mut seen = BTreeSet::new();
        let mut applying = Vec::new();
        while let Some((pins, id)) = pending.pop() {
            self.meter.step(1);
            if let Some(sub) = pins.0.get(id).filter(|sub| seen.insert(std::ptr::from_ref(*sub))) {
                pending.extend(sub.alongside.iter().map(|&id| (pins, id)));
                applying.push((pins, sub));
            }
        }
        applying
    }
}
