//! One run's table of handles (opaque tokens for sealed text or documents), and their expansion.
//!
//! A handle is valid only in a run that the host gave it to. A forged one, or one copied from another run or
//! tree, is rejected.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::Arc;

use lazaret_core::schema::REST;
use lazaret_core::{Failure, Provenance, Rejection, Size, Taint, json};
use lazaret_engine::Sha;
use serde_json::Value;

use super::SharedDocument;
use super::sealed_json::SealedJson;
use crate::report::host_failed;

pub const HANDLE_PREFIX: &str = "$sealed:";
pub(super) const HANDLE_LENGTH: usize = HANDLE_PREFIX.len() + 2 * size_of::<Token>();

#[derive(Default)]
pub(crate) struct HandleTable {
    pieces: BTreeMap<Token, SealedValue>,
    /// By handle: the text that parts have been selected from. `None` if it could not be parsed.
    pub(super) parsed: HashMap<String, Option<Arc<SealedJson>>>,
    /// Roughly the memory that `parsed` takes.
    pub(super) bytes_parsed: usize,
    /// Unused random tokens, fetched from the OS in batches.
    spare: Vec<Token>,
    deriver: Option<Box<TokenDeriver>>,
}

type Token = [u8; 16];

/// Derives a recorded run's handles, which must be the same on resume. They depend on the sealed text and not
/// on the order of sealing, since children may end in a different order.
struct TokenDeriver {
    secret: Sha,
    /// How often each text has been sealed. Equal texts get different handles, so a guest cannot compare
    /// them.
    counts: HashMap<Sha, u64>,
}

#[derive(Clone)]
pub(crate) enum SealedValue {
    /// A field's JSON.
    Text(Arc<String>, Arc<Provenance>),
    /// A part of a field or of a document.
    Part(Arc<SealedJson>, Arc<Provenance>),
    Document(Arc<SharedDocument>),
}

/// Replaces handles with their text in a value that is leaving a run.
pub(crate) struct HandleOpener<'a> {
    handles: &'a HandleTable,
    limit: Size,
    lookalikes: Lookalikes,
    bytes: usize,
    /// The untrusted sources of the text that was opened since this was last taken.
    pub(super) sources: Vec<Taint>,
    opened: OpenedHandles,
}

/// What becomes of text that looks like a handle and is not one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lookalikes {
    /// It is left as it is, since a tainted run may be quoting it.
    Kept,
    /// It is refused if it has enough digits to be a handle that was copied wrongly.
    RefusedIfLong,
    /// Code makes one by treating a handle as its text, as with `note.upper()` or `note[:12]`.
    Refused,
}

/// The handles found in a value, and the combined provenance of their text.
#[derive(Default)]
pub(crate) struct OpenedHandles {
    pub(crate) handles: HandleTable,
    pub(crate) provenance: Provenance,
    /// In a tool's arguments: each one that had a handle, and the untrusted sources of its text.
    pub(crate) arguments: Vec<(String, Vec<Taint>)>,
}

impl SealedValue {
    pub(super) fn provenance(&self) -> &Provenance {
        match self {
            Self::Text(_, provenance) | Self::Part(_, provenance) => provenance,
            Self::Document(held) => &held.provenance,
        }
    }

    pub(super) fn mark_read(&self) {
        if let Self::Document(held) = self {
            held.mark_read();
        }
    }

    /// The length of its JSON, or less.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Text(json, _) => json.len(),
            Self::Part(part, _) => part.size,
            Self::Document(held) => held.text.as_ref().map_or(0, Vec::len),
        }
    }

    pub(super) fn json(&self) -> Result<Cow<'_, str>, Rejection> {
        match self {
            Self::Text(json, _) => Ok(Cow::Borrowed(json)),
            Self::Part(part, _) => Ok(serde_json::to_string(part).unwrap_or_default().into()),
            Self::Document(held) => held.json().map(Cow::Borrowed).ok_or_else(|| {
                Rejection::plain("it has the handle of a document that could not be read as text")
            }),
        }
    }
}

impl TokenDeriver {
    fn token(&mut self, piece: &SealedValue) -> Token {
        let text =
            Sha::of(&[if let SealedValue::Text(json, _) = piece { json.as_bytes() } else { &[] }]);
        let count = self.counts.entry(text).or_default();
        *count += 1;
        let digest = Sha::of(&[&self.secret.0, &text.0, &count.to_le_bytes()]);
        digest.0.first_chunk().copied().unwrap_or_default()
    }
}

impl HandleTable {
    pub(crate) fn derive_from(&mut self, secret: Sha) {
        self.deriver = Some(Box::new(TokenDeriver { secret, counts: HashMap::new() }));
    }

    pub(crate) fn put(&mut self, piece: SealedValue) -> Result<String, Failure> {
        let token = match &mut self.deriver {
            Some(deriver) => deriver.token(&piece),
            None => self.random_token().ok_or_else(host_failed)?,
        };
        self.pieces.insert(token, piece);
        let mut handle = String::with_capacity(HANDLE_LENGTH);
        _ = write!(handle, "{HANDLE_PREFIX}{:032x}", u128::from_le_bytes(token));
        Ok(handle)
    }

    /// Adds the handles of another table, which then work in both.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.pieces.extend(other.pieces.clone());
    }

    fn random_token(&mut self) -> Option<Token> {
        if self.spare.is_empty() {
            let mut fresh = vec![Token::default(); self.pieces.len().clamp(1, 64)];
            getrandom::fill(fresh.as_flattened_mut()).ok()?;
            self.spare = fresh;
        }
        self.spare.pop()
    }

    pub(crate) fn get(&self, handle: &str) -> Result<&SealedValue, Rejection> {
        self.find(handle).map(|(_, piece)| piece)
    }

    fn find(&self, handle: &str) -> Result<(&Token, &SealedValue), Rejection> {
        let is_as_given = |digits: &&str| {
            handle.len() == HANDLE_LENGTH
                && digits.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
        };
        let digits = handle.strip_prefix(HANDLE_PREFIX).filter(is_as_given);
        let token = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok());
        (token.and_then(|token| self.pieces.get_key_value(&token.to_le_bytes())))
            .ok_or_else(|| Rejection::plain("it has a handle that this run was not given"))
    }

    /// Marks each document in the table as read. Used when a run receives the text instead of the handles.
    pub(crate) fn mark_read(&self) {
        self.pieces.values().for_each(SealedValue::mark_read);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Whether it has a handle to anything but a document.
    pub(crate) fn has_text(&self) -> bool {
        self.pieces.values().any(|piece| !matches!(piece, SealedValue::Document(_)))
    }

    /// What each of this table's handles in `text` stands for.
    pub(super) fn named_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a SealedValue> {
        let places = text.match_indices(HANDLE_PREFIX);
        places.filter_map(|(at, _)| self.get(text.get(at..at + HANDLE_LENGTH)?).ok())
    }

    /// Starts expanding the handles in one value. Their text may total at most `limit`.
    pub(crate) fn opening(&self, limit: Size, lookalikes: Lookalikes) -> HandleOpener<'_> {
        let (bytes, sources, opened) = Default::default();
        HandleOpener { handles: self, limit, lookalikes, bytes, sources, opened }
    }
}

impl HandleOpener<'_> {
    /// Expands the handles in `value`, and returns whether it had any. Inserted text is not expanded again.
    pub(crate) fn open(&mut self, value: &mut Value) -> Result<bool, Rejection> {
        let before = self.bytes;
        match value {
            Value::String(handle)
                if handle.len() == HANDLE_LENGTH && handle.starts_with(HANDLE_PREFIX) =>
            {
                *value = self.text_of(handle)?
            }
            Value::String(text)
                if self.lookalikes == Lookalikes::Refused && self.is_changed_in(text) =>
            {
                return Err(Rejection::plain(
                    "it has a handle that this run was not given, or that was changed; use `compute` to change the text",
                ));
            }
            Value::String(text) if text.contains(HANDLE_PREFIX) => *text = self.joined(text)?,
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

    /// Checks the expanded value against the size and nesting limits, and returns its length and its handles.
    pub(crate) fn finish(
        self,
        value: &Value,
        length: usize,
    ) -> Result<(usize, OpenedHandles), Rejection> {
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

    fn is_changed_in(&self, text: &str) -> bool {
        text.contains('$')
            && text.to_ascii_lowercase().matches(HANDLE_PREFIX).count()
                > self.handles.named_in(text).count()
    }

    /// `text` with each handle in it replaced. A value that is not a string goes in as its JSON.
    fn joined(&mut self, text: &str) -> Result<String, Rejection> {
        let (mut joined, mut copied) = (String::with_capacity(text.len()), 0);
        for (at, _) in text.match_indices(HANDLE_PREFIX) {
            let handle = text.get(at..at + HANDLE_LENGTH).unwrap_or_default();
            // A handle that was copied wrongly must not go out to a customer as it is.
            let digits =
                text[at + HANDLE_PREFIX.len()..].bytes().take(8).filter(u8::is_ascii_hexdigit);
            let is_meant = at == 0 || self.lookalikes != Lookalikes::Kept && digits.count() == 8;
            if !is_meant && self.handles.find(handle).is_err() {
                continue;
            }
            let piece = self.text_of(handle)?;
            joined.push_str(&text[copied..at]);
            match piece {
                Value::String(piece) => joined.push_str(&piece),
                other => _ = write!(joined, "{other}"),
            }
            copied = at + HANDLE_LENGTH;
        }
        Ok(joined + &text[copied..])
    }

    fn text_of(&mut self, handle: &str) -> Result<Value, Rejection> {
        let (token, piece) = self.handles.find(handle)?;
        if piece.size() > self.limit.bytes() {
            return Err(self.too_large());
        }
        let json = piece.json()?;
        self.bytes += json.len();
        if self.bytes > self.limit.bytes() {
            return Err(self.too_large());
        }
        self.opened.provenance.absorb(piece.provenance());
        let source = piece.provenance().taint().filter(|taint| !self.sources.contains(taint));
        self.sources.extend(source.cloned());
        self.opened.handles.pieces.insert(*token, piece.clone());
        json::parse(&json)
            .map_err(|_| Rejection::plain("it has a handle whose text is nested too deeply"))
    }

    fn too_large(&self) -> Rejection {
        Rejection::plain(format!(
            "with its handles opened it passes the `output_size` of {}",
            self.limit
        ))
    }
}

impl OpenedHandles {
    /// Removes the validator's detail if handles were expanded, since it could quote keys from sealed text.
    pub(crate) fn without_sealed_text(&self, rejection: Rejection) -> Rejection {
        match rejection {
            Rejection::Unfit { rule, .. } if !self.handles.is_empty() => Rejection::plain(rule),
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use lazaret_engine::{Engine, EngineSettings};

    use super::*;
    use crate::launch::{Kernel, LoadedInput, Needs};
    use crate::policy::{AgentBody, Definition, JobSpec, Policy};
    use crate::report::RunId;
    use crate::run::{RunTicket, TreeStart};

    #[tokio::test]
    async fn sealed_text_is_freed_with_its_tree_though_a_handle_on_the_run_is_kept() {
        let kernel =
            Kernel::new(Policy::default(), Engine::new(EngineSettings::default(), None).unwrap());
        let spec = JobSpec::new(Arc::new(Definition::new("lead", AgentBody::Supervisor)));
        let connect = |_, _| async { Ok(Needs::default()) };
        let job = kernel.admit_job((spec, "{}".to_owned()), None, None, connect).await.unwrap();
        let ticket = Arc::new(RunTicket::new(RunId::fresh(), None));
        let (store, source, content_sha256, has_failed_alone, digests, caveats) =
            Default::default();
        let start = TreeStart { ticket, store, source, content_sha256, has_failed_alone };
        let input = LoadedInput { start, documents: Ok(Vec::new()), digests, caveats };

        let (text, mut kept) = (Arc::new("1".to_owned()), None);
        let report = job.run_with_host_root(input, async |run| {
            lazaret_core::lock(&run.0.handles)
                .put(SealedValue::Text(text.clone(), Arc::default()))?;
            kept = Some(run);
            Ok(Arc::strong_count(&text).into())
        });
        assert_eq!(report.await.outcome.unwrap().output(), 2);
        assert_eq!((kept.is_some(), Arc::strong_count(&text)), (true, 1));
    }
}
