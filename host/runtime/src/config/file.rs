//! `lazaret.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use lazaret_core::capability::Capability;
use lazaret_core::limits::StatedLimits;
use lazaret_core::scope::{Labels, RootScope};
use lazaret_core::text::{Escaped, NAME_RULE, excerpt, is_name, nearest};
use serde::Deserialize;
use toml::Spanned;

use super::Config;
use crate::model::ModelTable;
use crate::{Error, Limits, text_file};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    scope: ScopeTable,
    #[serde(default)]
    limits: StatedLimits,
    #[serde(default)]
    models: BTreeMap<Spanned<String>, ModelTable>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ScopeTable {
    allow: BTreeSet<Capability>,
    accounts: Option<Labels>,
    classifications: Labels,
    log: Option<bool>,
}

pub(super) fn load(path: &Path) -> Result<Config, Error> {
    let text = text_file::read(path)?;
    let at = |span: Option<Range<usize>>, message: String| {
        let (line, column) = position(&text, span.map_or(0, |span| span.start));
        Error::new(format_args!("{}:{line}:{column}: {message}", Escaped(&path.to_string_lossy())))
    };
    let file: File =
        toml::from_str(&text).map_err(|error| at(error.span(), reword(&error, &text)))?;

    let mut models = BTreeMap::new();
    for (name, table) in file.models {
        let model =
            if is_name(name.get_ref()) { table.into_model() } else { Err(Error::new(NAME_RULE)) };
        let model = model.map_err(|error| {
            at(Some(name.span()), format!("[models.{}]: {error}", excerpt(name.get_ref())))
        })?;
        models.insert(name.into_inner(), model);
    }
    let ScopeTable { allow, accounts, classifications, log } = file.scope;
    Ok(Config {
        limits: file.limits.replacing(Limits::default()),
        scope: RootScope { capabilities: allow, accounts, classifications },
        models,
        withholds_log: log == Some(false),
        origin: Some(path.to_owned()),
        ..Config::default()
    })
}

/// The line and column of a byte offset, counted from 1.
fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = text.get(..offset).unwrap_or(text);
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, last_line.chars().count() + 1)
}

/// Adds the remedy to a parser's message. The line itself is never shown, as it may hold a key.
fn reword(error: &toml::de::Error, text: &str) -> String {
    let message = error.message();
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = [("unknown field", "key"), ("unknown variant", "value")];
    if let Some((_, thing)) = unknown.into_iter().find(|(start, _)| message.starts_with(start))
        && let Some(word) = quoted.next()
    {
        let remedy = match nearest(word, quoted.clone()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("use one of: {}", Escaped(&quoted.collect::<Vec<_>>().join(", "))),
        };
        return format!("unknown {thing} `{}`; {remedy}", excerpt(word));
    }
    let place = error.span().and_then(|span| text.get(span.start..)).unwrap_or_default();
    let remedy = match place.chars().next() {
        Some('“' | '”' | '‘' | '’' | '„') => {
            "; replace the curly quotes with straight ones"
        }
        Some('\u{a0}' | '\u{200b}' | '\u{feff}') => {
            "; there is an invisible character here, so type the line again"
        }
        _ => "",
    };
    format!("{}{remedy}", excerpt(message).replace("missing field", "missing key"))
}
