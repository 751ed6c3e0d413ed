//! Finds the fields of a value that its schema marks as quotations.
//!
//! A field is a quotation if any subschema for it has `x-quote`, whichever `anyOf` branch the value
//! matched. The one exception is a value listed by a plain `enum` or `const` branch of the same
//! `anyOf` or `oneOf`. So one schema can never remove another schema's mark.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use referencing::{Draft, Resolver};
use serde_json::Value;

use super::compile::with_resolver;
use super::meter::Meter;
use super::{BadSchema, QUOTE, push_key};
use crate::json;

/// A schema's subschemas, root first, with references resolved. Empty if the schema has no `x-quote`.
pub(super) struct Marks(Vec<Subschema>);

#[derive(Default)]
struct Subschema {
    is_marked: bool,
    listed: BTreeSet<String>,
    /// Other subschemas that apply to the same value, such as through `$ref` or `allOf`.
    alongside: Vec<usize>,
    /// The branches of its `anyOf` and of its `oneOf`.
    choices: Vec<Vec<usize>>,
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

/// A quotation: a field whose text must appear in one of the documents.
pub(super) struct Marked {
    pub(super) pointer: String,
    pub(super) words: String,
    /// Whether the pointer has a key that the agent chose, because the schema does not name it.
    pub(super) has_agent_keys: bool,
}

impl Marks {
    /// Collects the schema's `x-quote` marks, and calls `inspect` on each subschema.
    pub(super) fn of(
        schema: &Value,
        draft: Draft,
        inspect: &mut dyn FnMut(&Value),
    ) -> Result<Self, BadSchema> {
        with_resolver(schema, draft, |resolver| {
            let mut builder = Builder { draft, ids: HashMap::new(), found: Vec::new() };
            builder.nested(schema, resolver)?;
            let mut subschemas = Vec::new();
            while let Some((schema, resolver)) = builder.found.get(subschemas.len()).cloned() {
                inspect(schema);
                subschemas.push(builder.subschema(schema, &resolver)?);
            }
            let has_any = subschemas.iter().any(|subschema| subschema.is_marked);
            Ok(Self(if has_any { subschemas } else { Vec::new() }))
        })
    }

    pub(super) fn has_any(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether a subschema lists `words` in `enum` or `const`, and has no mark, reference or combinator.
    fn only_lists(&self, id: usize, words: &str) -> bool {
        self.0.get(id).is_some_and(|sub| {
            let is_bare = !sub.is_marked && sub.alongside.is_empty() && sub.choices.is_empty();
            is_bare && sub.listed.contains(words)
        })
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

    /// The id of a subschema nested directly in the one that `resolver` belongs to.
    fn nested(&mut self, schema: &'r Value, resolver: &Resolver<'r>) -> Result<usize, BadSchema> {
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
                QUOTE => {
                    let not_boolean = || BadSchema(format!("`{QUOTE}` is true or false"));
                    sub.is_marked = value.as_bool().ok_or_else(not_boolean)?;
                    continue;
                }
                "const" | "enum" => {
                    let listed = if keyword == "const" { vec![value] } else { items.collect() };
                    sub.listed.extend(listed.into_iter().filter_map(words));
                    continue;
                }
                "$ref" | "$dynamicRef" => {
                    // A broken reference can be skipped: compiling already failed if it was reachable.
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
                        sub.named.insert(name.clone(), self.nested(schema, resolver)?);
                    }
                    continue;
                }
                "anyOf" | "oneOf" => {
                    let branches = items.map(|schema| self.nested(schema, resolver));
                    sub.choices.push(branches.collect::<Result<_, _>>()?);
                    continue;
                }
                "allOf" => (&mut sub.alongside, items.collect()),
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
                list.push(self.nested(schema, resolver)?);
            }
        }
        Ok(sub)
    }
}

/// The text of a string or a number.
fn words(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) => Some(json::canonical(value)),
        _ => None,
    }
}

/// Lists the quotations in `value`. A mark on an array or object applies to every string and number
/// inside it.
pub(super) fn quotations<'m>(
    value: &Value,
    schemas: impl Iterator<Item = &'m Marks>,
    meter: &Meter,
) -> Vec<Marked> {
    let mut walk = Walk { meter, pointer: String::new(), marked: Vec::new() };
    walk.visit(value, schemas.map(|marks| (marks, 0)).collect(), Inherited::default());
    walk.marked
}

struct Walk<'a> {
    meter: &'a Meter<'a>,
    pointer: String,
    marked: Vec<Marked>,
}

/// State inherited from the enclosing arrays and objects.
#[derive(Clone, Copy, Default)]
struct Inherited {
    is_marked: bool,
    has_agent_keys: bool,
}

impl Walk<'_> {
    fn visit(&mut self, value: &Value, entry: Vec<(&Marks, usize)>, mut inherited: Inherited) {
        let words = words(value);
        let applying = self.applicable_subschemas(entry, words.as_deref());
        inherited.is_marked |= applying.iter().any(|(_, sub)| sub.is_marked);
        match value {
            _ if applying.is_empty() && !inherited.is_marked => {}
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.descend(item, &index.to_string(), &applying, inherited, |sub| {
                        let own = sub.leading.get(index);
                        [own.map_or(sub.trailing.as_slice(), std::slice::from_ref), &[]]
                    });
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    let is_named = applying.iter().any(|(_, sub)| sub.named.contains_key(key));
                    let inherited = Inherited {
                        has_agent_keys: inherited.has_agent_keys || !is_named,
                        ..inherited
                    };
                    self.descend(member, key, &applying, inherited, |sub| {
                        let own = sub.named.get(key);
                        [own.map_or(sub.unnamed.as_slice(), std::slice::from_ref), &sub.any_key]
                    });
                }
            }
            _ => {
                if let Some(words) = words.filter(|_| inherited.is_marked) {
                    self.meter.keep(&self.pointer);
                    let (pointer, has_agent_keys) =
                        (self.pointer.clone(), inherited.has_agent_keys);
                    self.marked.push(Marked { pointer, words, has_agent_keys });
                }
            }
        }
    }

    fn descend<'p>(
        &mut self,
        child: &Value,
        key: &str,
        applying: &[(&'p Marks, &'p Subschema)],
        inherited: Inherited,
        for_child: impl Fn(&'p Subschema) -> [&'p [usize]; 2],
    ) {
        self.meter.step(applying.len());
        let parent_length = self.pointer.len();
        push_key(&mut self.pointer, key);
        let entry = applying.iter().flat_map(|&(marks, sub)| {
            for_child(sub).into_iter().flatten().map(move |&id| (marks, id))
        });
        self.visit(child, entry.collect(), inherited);
        self.pointer.truncate(parent_length);
    }

    fn applicable_subschemas<'p>(
        &self,
        mut pending: Vec<(&'p Marks, usize)>,
        words: Option<&str>,
    ) -> Vec<(&'p Marks, &'p Subschema)> {
        let mut seen = BTreeSet::new();
        let mut applying = Vec::new();
        while let Some((marks, id)) = pending.pop() {
            self.meter.step(1);
            if let Some(sub) = marks.0.get(id).filter(|sub| seen.insert(std::ptr::from_ref(*sub))) {
                let is_exempt = |branches: &&Vec<usize>| {
                    self.meter.step(branches.len());
                    words
                        .is_some_and(|words| branches.iter().any(|id| marks.only_lists(*id, words)))
                };
                let branches = sub.choices.iter().filter(|it| !is_exempt(it)).flatten();
                pending.extend(sub.alongside.iter().chain(branches).map(|&id| (marks, id)));
                applying.push((marks, sub));
            }
        }
        applying
    }
}
