//! Compares two versions of an agent, to show whether the new one can do more.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

use lazaret_core::excerpt;
use lazaret_core::limits::Level;
use lazaret_core::manifest::Content;
use lazaret_core::schema::{Widening, widenings};
use lazaret_kernel::{Definition, import_named};
use serde_json::Value;

use super::Change;
use super::words::changed_words;
use crate::{Class, Error, Field, Inspection, Runtime, Schema, Task};

/// Bits are sums of logarithms, so two equal amounts can differ by this much.
const ROUNDING: f64 = 1e-9;

struct Version<'a> {
    definition: &'a Definition,
    inspection: Inspection,
}

/// Lists the differences between two agents, starting with those that let the new one do more.
pub fn diff(runtime: &Runtime, old: &Task, new: &Task) -> Result<Vec<Change>, Error> {
    let old = Version { inspection: runtime.inspect(old)?, definition: &old.spec.definition };
    let new = Version { inspection: runtime.inspect(new)?, definition: &new.spec.definition };
    let gained = beyond(&old, &new).into_iter().map(|it| (true, format!("more: the new one {it}")));
    let lost = beyond(&new, &old).into_iter().map(|it| (false, format!("less: the old one {it}")));
    let other =
        other_changes(&old.inspection, &new.inspection).map(|it| (false, format!("also: {it}")));
    let changes = gained.chain(lost).chain(other).map(|(is_wider, message)| Change {
        is_wider,
        message,
        words: None,
    });
    Ok(changes.chain(reworded(&old, &new)).collect())
}

/// Each thing that `this` can do and `other` cannot.
fn beyond(other: &Version<'_>, this: &Version<'_>) -> Vec<String> {
    [imports, capabilities, limits, revealed_bits, content, output]
        .into_iter()
        .flat_map(|test| test(other, this))
        .collect()
}

fn imports(other: &Version<'_>, this: &Version<'_>) -> Vec<String> {
    // The linker treats every patch release of an interface alike.
    let series = |name: &str| {
        let known = name.rsplit_once('.').filter(|_| import_named(name).is_some());
        known.map_or(name, |(series, _)| series).to_owned()
    };
    let mut held = BTreeMap::<_, BTreeSet<_>>::new();
    for import in &other.inspection.imports {
        held.entry(series(&import.name)).or_default().extend(&import.functions);
    }
    let mut found = Vec::new();
    for import in &this.inspection.imports {
        let name = excerpt(&import.name);
        match held.get(&series(&import.name)) {
            None => found.push(format!("imports `{name}`")),
            Some(known) => {
                let more = import.functions.iter().filter(|function| !known.contains(function));
                found.extend(more.map(|it| format!("imports `{}` from `{name}`", excerpt(it))));
            }
        }
    }
    found
}

fn capabilities(other: &Version<'_>, this: &Version<'_>) -> Vec<String> {
    match (other.definition.wants(), this.definition.wants()) {
        (Some(held), Some(wanted)) => {
            wanted.difference(&held).map(|it| format!("asks for `{it}`")).collect()
        }
        (Some(_), None) => {
            vec!["has no manifest, and so takes all that the scope holds".to_owned()]
        }
        (None, _) => Vec::new(),
    }
}

fn limits(other: &Version<'_>, this: &Version<'_>) -> Vec<String> {
    let stated = |side: &Version<'_>| {
        let own = side.definition.manifest().map(|it| it.limits).unwrap_or_default().levels();
        let both = own.into_iter().zip(side.definition.limits.levels());
        both.map(|((key, own), (_, operators))| (key, own.into_iter().chain(operators).min()))
    };
    let raised = |((key, held), (_, wanted)): ((_, Option<Level>), (_, Option<Level>))| {
        let is_raised = Level::is_raised(held.as_ref(), wanted.as_ref());
        let wanted = wanted.map_or("no limit of its own".to_owned(), |it| it.shown);
        held.filter(|_| is_raised)
            .map(|held| format!("has {wanted} for `{key}`, against {}", held.shown))
    };
    stated(other).zip(stated(this)).filter_map(raised).collect()
}

fn revealed_bits(other: &Version<'_>, this: &Version<'_>) -> Vec<String> {
    let both = other.inspection.revealed_bits.zip(this.inspection.revealed_bits);
    let raised = both.filter(|(held, wanted)| wanted > held);
    Vec::from_iter(
        raised.map(|(held, wanted)| format!("has {wanted} `revealed_bits`, against {held}")),
    )
}

fn content(other: &Version<'_>, this: &Version<'_>) -> Vec<String> {
    let more = match (other.inspection.content, this.inspection.content) {
        (Content::Sealed, Content::Text) => Some("reads the documents' text, and not only handles"),
        (Content::Sealed | Content::Text, Content::Bytes) => Some("reads the documents' raw bytes"),
        _ => None,
    };
    more.into_iter().map(str::to_owned).collect()
}

fn output(other: &Version<'_>, this: &Version<'_>) -> Vec<String> {
    let mut held = BTreeMap::<_, Vec<_>>::new();
    for field in &other.inspection.fields {
        held.entry(field.pointer.as_str()).or_default().push(field);
    }
    let wider = this.inspection.fields.iter().filter(|field| !is_covered(field, &held));
    let mut found: Vec<_> = wider
        .map(|field| {
            let place = if field.pointer.is_empty() { "the whole" } else { &field.pointer };
            let before = held.get(field.pointer.as_str()).and_then(|all| all.first());
            let before = before.map(|it| format!(", against {}", capacity(it))).unwrap_or_default();
            format!("has {} in its output at `{}`{before}", capacity(field), excerpt(place))
        })
        .collect();

    found.extend(wider_text_fields(other, this, &held));

    // Closing a text field, or bounding a list of them, adds closed bits but is not a widening.
    let (bits, before) = (this.inspection.closed_bits, other.inspection.closed_bits);
    if found.is_empty()
        && text_places(this) == text_places(other)
        && bits > before + ROUNDING
        && !has_only_text(other)
    {
        found.push(format!("can tell a parent {bits:.1} bits, against {before:.1}"));
    }
    let codes = |side: &Version<'_>| {
        side.definition.manifest().map(|it| it.failure_codes.clone()).unwrap_or_default()
    };
    found.extend(
        codes(this).difference(&codes(other)).map(|code| format!("can fail with `{code}`")),
    );
    found
}

fn text_places<'a>(side: &'a Version<'_>) -> BTreeSet<&'a str> {
    let text = side.inspection.fields.iter().filter(|it| it.class == Class::Text);
    text.map(|it| it.pointer.as_str()).collect()
}

/// Finds looser schema rules inside the text fields that passed the comparison by bits.
fn wider_text_fields(
    other: &Version<'_>,
    this: &Version<'_>,
    held: &BTreeMap<&str, Vec<&Field>>,
) -> Vec<String> {
    let schemas = |side: &Version<'_>| Vec::from_iter(side.definition.output_schemas().cloned());
    let Ok(widenings) = widenings(&schemas(other), &schemas(this)) else {
        let is_same = schemas(other)
            .iter()
            .map(Schema::as_json)
            .eq(schemas(this).iter().map(Schema::as_json));
        return Vec::from_iter(
            (!is_same).then(|| "has an output schema too intricate to compare".to_owned()),
        );
    };
    let passed =
        this.inspection.fields.iter().filter(|it| it.class == Class::Text && is_covered(it, held));
    let passed = BTreeSet::from_iter(passed.map(|it| it.pointer.as_str()));
    let said = |Widening { pointer, keyword }| {
        let mut ends = pointer.match_indices('/').map(|(end, _)| end).chain([pointer.len()]);
        let is_in_text = ends.any(|end| passed.contains(&pointer[..end]));
        let place = excerpt(if pointer.is_empty() { "the whole" } else { &pointer });
        match keyword {
            Some("x-quote") => Some(format!("need not quote the documents at `{place}`")),
            Some(keyword) => {
                is_in_text.then(|| format!("is not held to the other's `{keyword}` at `{place}`"))
            }
            None => is_in_text.then(|| format!("has more room for text at `{place}`")),
        }
    };
    widenings.into_iter().filter_map(said).collect()
}

fn has_only_text(side: &Version<'_>) -> bool {
    matches!(side.inspection.fields.as_slice(), [whole] if whole.pointer.is_empty() && whole.class == Class::Text)
}

fn is_covered(field: &Field, held: &BTreeMap<&str, Vec<&Field>>) -> bool {
    let holds_anything = |it: &&Field| it.bits.is_none() && it.longest.is_infinite();
    let holds_it = |it: &&Field| {
        let has_room = field.bits.zip(it.bits).is_some_and(|(new, old)| new <= old + ROUNDING);
        let is_no_longer = field.class == Class::Closed || field.longest <= it.longest;
        (has_room || it.bits.is_none() && is_no_longer)
            && (it.class == Class::Text || field.class == Class::Closed)
            && field.copies <= it.copies
    };
    if let Some(same) = held.get(field.pointer.as_str()) {
        return same.iter().any(holds_it);
    }
    // The field is covered by an ancestor that is free text, or that allows any key and does not name it.
    let is_free =
        |pointer: &str| held.get(pointer).is_some_and(|all| all.iter().any(holds_anything));
    let is_named = |pointer: &str| held.contains_key(pointer) || has_members(pointer, held);
    let mut pointer = field.pointer.as_str();
    while let Some((parent, _)) = pointer.rsplit_once('/') {
        if is_named(pointer) {
            return false;
        }
        if is_free(parent) && !has_members(parent, held) || is_free(&format!("{parent}/*")) {
            return true;
        }
        pointer = parent;
    }
    false
}

fn has_members(pointer: &str, held: &BTreeMap<&str, Vec<&Field>>) -> bool {
    let inside = format!("{pointer}/");
    let from = (Included(inside.as_str()), Unbounded);
    held.range::<str, _>(from).next().is_some_and(|(key, _)| key.starts_with(&inside))
}

fn capacity(field: &Field) -> String {
    let kind = if field.class == Class::Text { "text" } else { "a closed value" };
    let bits = match field.bits {
        Some(bits) => format!(" of {bits:.1} bits"),
        None if field.longest.is_finite() => format!(" of {} characters", field.longest),
        None => String::new(),
    };
    let copies =
        if field.copies > 1.0 { format!(" up to {} times", field.copies) } else { String::new() };
    format!("{kind}{bits}{copies}")
}

fn other_changes(old: &Inspection, new: &Inspection) -> impl Iterator<Item = String> {
    let key =
        |it: &Inspection| it.signature.as_ref().and_then(|signature| signature.key_id.clone());
    let plan = |it: &Inspection| it.plan.as_ref().and_then(|plan| plan.sha256.clone());
    let facts = [
        ("name", Some(old.agent.clone()), Some(new.agent.clone())),
        ("version", old.version.clone(), new.version.clone()),
        ("sha256", old.sha256.clone(), new.sha256.clone()),
        ("plan's sha256", plan(old), plan(new)),
        ("signing key", key(old), key(new)),
    ];
    let shown = |value: Option<String>| value.map_or("none".to_owned(), |it| excerpt(&it));
    let facts = facts.into_iter().filter(|(_, old, new)| old != new);
    facts.map(move |(what, old, new)| {
        format!("its {what} is {}, and was {}", shown(new), shown(old))
    })
}

fn reworded(old: &Version<'_>, new: &Version<'_>) -> Vec<Change> {
    let texts = |side: &Version<'_>| {
        let own = |key: &str| match &side.inspection.manifest_words.as_ref()?[key] {
            Value::String(text) => Some(text.clone()),
            Value::Null => None,
            schema => Some(format!("{schema:#}")),
        };
        let instructions = side.definition.instructions().map(str::to_owned);
        let plan = side.inspection.plan.as_ref().and_then(|plan| plan.source.clone());
        let manifest = ["description", "input_schema", "output_schema"].map(|key| (key, own(key)));
        manifest.into_iter().chain([("instructions", instructions), ("plan", plan)])
    };
    let changed = texts(old).zip(texts(new)).filter(|((_, old), (_, new))| old != new);
    Vec::from_iter(changed.map(|((key, old), (_, new))| Change {
        is_wider: false,
        message: format!("also: its `{key}` differs"),
        words: Some(changed_words(&old.unwrap_or_default(), &new.unwrap_or_default())),
    }))
}
