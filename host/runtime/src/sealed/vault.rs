//! The handles that one run holds, and what each stands for.
//!
//! A handle means something only to the run that the host gave it to. So one that is made up, or
//! copied from another run or another tree, opens nothing.

use std::collections::HashMap;
use std::sync::Arc;

use lazaret_core::outcome::Failure;
use lazaret_core::schema::{REST, Rejection};
use lazaret_core::taint::Provenance;
use lazaret_core::{json, units::Size};
use serde_json::Value;

use crate::document::Held;
use crate::journal::Sha;
use crate::sandbox::host_failed;

pub(crate) const PREFIX: &str = "$sealed:";
const TOKEN_BYTES: usize = 16;
const HANDLE_LENGTH: usize = PREFIX.len() + 2 * TOKEN_BYTES;

#[derive(Default)]
pub(crate) struct Vault(HashMap<String, Piece>, Option<Box<Mint>>);

/// Makes a recorded run's handles, which must be the same when it is resumed. They go by the text, and
/// not by their order, since children need not end in the same order again.
struct Mint {
    secret: Sha,
    /// How often each text has been sealed, so that equal handles never give away equal text.
    counts: HashMap<Sha, u64>,
}

#[derive(Clone)]
pub(crate) enum Piece {
    /// A field's JSON.
    Text(Arc<str>, Arc<Provenance>),
    Document(Arc<Held>),
}

/// Puts text in the place of handles, on its way out of a run.
pub(crate) struct Opening<'a> {
    vault: &'a Vault,
    limit: Size,
    bytes: usize,
    opened: Opened,
}

/// The handles that were in a value.
#[derive(Default)]
pub(crate) struct Opened {
    pub(crate) handles: Vault,
    pub(crate) provenance: Provenance,
}

impl Piece {
    pub(super) fn provenance(&self) -> &Provenance {
        match self {
            Self::Text(_, provenance) => provenance,
            Self::Document(held) => &held.provenance,
        }
    }

    pub(super) fn json(&self) -> Result<&str, Rejection> {
        match self {
            Self::Text(json, _) => Ok(json),
            Self::Document(held) => held.json().ok_or_else(|| {
                Rejection::plain("it has the handle of a document that could not be read as text")
            }),
        }
    }
}

impl Mint {
    fn token(&mut self, piece: &Piece) -> [u8; TOKEN_BYTES] {
        let text = Sha::of(&[if let Piece::Text(json, _) = piece { json.as_bytes() } else { &[] }]);
        let count = self.counts.entry(text).or_default();
        *count += 1;
        let digest = Sha::of(&[&self.secret.0, &text.0, &count.to_le_bytes()]);
        digest.0.first_chunk().copied().unwrap_or_default()
    }
}

impl Vault {
    pub(crate) fn derive_from(&mut self, secret: Sha) {
        self.1 = Some(Box::new(Mint { secret, counts: HashMap::new() }));
    }

    pub(crate) fn put(&mut self, piece: Piece) -> Result<String, Failure> {
        let mut token = [0; TOKEN_BYTES];
        match &mut self.1 {
            Some(mint) => token = mint.token(&piece),
            None => getrandom::fill(&mut token).map_err(|_| host_failed())?,
        }
        let handle = format!("{PREFIX}{:032x}", u128::from_le_bytes(token));
        self.0.insert(handle.clone(), piece);
        Ok(handle)
    }

    pub(crate) fn get(&self, handle: &str) -> Result<&Piece, Rejection> {
        self.0
            .get(handle)
            .ok_or_else(|| Rejection::plain("it has a handle that this run was not given"))
    }

    #[cfg(test)]
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of its handles stands anywhere in `text`.
    pub(crate) fn is_named_in(&self, text: &str) -> bool {
        let mut candidates =
            text.match_indices(PREFIX).filter_map(|(at, _)| text.get(at..at + HANDLE_LENGTH));
        !self.is_empty() && candidates.any(|handle| self.0.contains_key(handle))
    }

    /// The handles of one value may stand for `limit` between them.
    pub(crate) fn opening(&self, limit: Size) -> Opening<'_> {
        Opening { vault: self, limit, bytes: 0, opened: Opened::default() }
    }
}

impl Opening<'_> {
    /// Says whether there was a handle. What one stood for is not searched for more.
    pub(crate) fn open(&mut self, value: &mut Value) -> Result<bool, Rejection> {
        let before = self.bytes;
        match value {
            Value::String(handle) if handle.starts_with(PREFIX) => *value = self.text_of(handle)?,
            Value::String(text) if self.vault.is_named_in(text) => {
                return Err(Rejection::plain(
                    "a handle must be a whole value, with no text around it",
                ));
            }
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.open(item).map(drop))?
            }
            Value::Object(members) => {
                let mut has_rest = false;
                for (key, member) in members.iter_mut() {
                    let is_rest = key == REST && member.is_string();
                    has_rest |= self.open(member)? && is_rest && member.is_object();
                }
                if has_rest && let Some(Value::Object(rest)) = members.remove(REST) {
                    rest.into_iter()
                        .for_each(|(key, member)| _ = members.entry(key).or_insert(member));
                }
            }
            _ => {}
        }
        Ok(self.bytes > before)
    }

    /// Gives the opened value's length, having held it to the limits of any other JSON.
    pub(crate) fn finish(self, value: &Value, length: usize) -> Result<(usize, Opened), Rejection> {
        if self.opened.handles.is_empty() {
            return Ok((length, self.opened));
        }
        let text = value.to_string();
        match json::parse(&text) {
            _ if text.len() > self.limit.bytes() => Err(self.too_large()),
            Err(_) => Err(Rejection::plain("with its handles opened it is nested too deeply")),
            Ok(_) => Ok((text.len(), self.opened)),
        }
    }

    fn text_of(&mut self, handle: &str) -> Result<Value, Rejection> {
        let piece = self.vault.get(handle)?;
        let json = piece.json()?;
        self.bytes += json.len();
        if self.bytes > self.limit.bytes() {
            return Err(self.too_large());
        }
        self.opened.provenance.absorb(piece.provenance());
        self.opened.handles.0.insert(handle.to_owned(), piece.clone());
        json::parse(json)
            .map_err(|_| Rejection::plain("it has a handle whose text is nested too deeply"))
    }

    fn too_large(&self) -> Rejection {
        Rejection::plain(format!(
            "with its handles opened it passes the `output_size` of {}",
            self.limit
        ))
    }
}

impl Opened {
    /// A validator's detail can quote the keys of sealed text, and its rule cannot.
    pub(crate) fn hush(&self, rejection: Rejection) -> Rejection {
        match rejection {
            Rejection::Unfit { rule, .. } if !self.handles.is_empty() => Rejection::plain(rule),
            other => other,
        }
    }
}
