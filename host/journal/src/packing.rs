//! Compresses a recorded tree's rows and documents, and stores each of its documents once.
//!
//! A tree's rows repeat the words of its mail. So they are compressed with raw DEFLATE against a dictionary,
//! which is a fixed text followed by the start of the tree's first document.

use std::io::{self, Read, Write};

use flate2::{Compress, Compression, Decompress, read, write};
use lazaret_engine::Sha;
use rusqlite::{Connection, OptionalExtension};

use crate::error::JournalError;

/// The keys that most rows have. This is a part of the format, so it must never change.
const COMMON_WORDS: &[u8] = include_bytes!("version_4.dictionary");

/// How much of a document is in a dictionary. DEFLATE looks back 32 KiB at most.
const DICTIONARY_BYTES: u64 = 24 << 10;

/// A larger document is not used as a dictionary, since it would have to be loaded for each row.
const LARGEST_DICTIONARY: u64 = 32 << 10;

/// Higher levels save little on mail, and other writers wait while this one compresses.
const LEVEL: Compression = Compression::new(3);

pub(crate) struct Packed {
    /// The id of the document that is a part of the dictionary.
    pub(crate) dictionary: Option<i64>,
    pub(crate) bytes: Vec<u8>,
}

impl Packed {
    pub(crate) fn new(
        database: &Connection,
        tree: &[u8],
        plain: &[u8],
    ) -> Result<Self, JournalError> {
        let query = "SELECT min(id) FROM documents WHERE tree = ? AND dictionary IS NULL AND length(packed) <= ?";
        let dictionary = database
            .prepare_cached(query)?
            .query_row((tree, LARGEST_DICTIONARY), |row| row.get(0))?;
        let mut compress = Compress::new(LEVEL, false);
        compress
            .set_dictionary(&dictionary_with(database, dictionary)?)
            .map_err(io::Error::from)?;
        let mut encoder = write::ZlibEncoder::new_with_compress(Vec::new(), compress);
        encoder.write_all(plain)?;
        Ok(Self { dictionary, bytes: encoder.finish()? })
    }

    pub(crate) fn unpack(&self, database: &Connection) -> Result<Vec<u8>, JournalError> {
        inflate(&self.bytes, &dictionary_with(database, self.dictionary)?, u64::MAX)
    }
}

fn dictionary_with(database: &Connection, document: Option<i64>) -> Result<Vec<u8>, JournalError> {
    let Some(id) = document else { return Ok(COMMON_WORDS.to_vec()) };
    let start = inflate(&stored_document(database, id)?.0.bytes, COMMON_WORDS, DICTIONARY_BYTES)?;
    Ok([COMMON_WORDS, &start].concat())
}

fn inflate(packed: &[u8], dictionary: &[u8], most: u64) -> Result<Vec<u8>, JournalError> {
    let (mut decompress, mut plain) = (Decompress::new(false), Vec::new());
    decompress.set_dictionary(dictionary).map_err(io::Error::from)?;
    let mut decoder = read::ZlibDecoder::new_with_decompress(packed, decompress).take(most);
    decoder.read_to_end(&mut plain).map_err(|error| JournalError::Damaged(error.to_string()))?;
    Ok(plain)
}

/// Stores a document unless its tree has it already, and returns its id.
pub(crate) fn put_document(
    database: &Connection,
    tree: &[u8],
    bytes: &[u8],
) -> Result<i64, JournalError> {
    let digest = Sha::of(&[bytes]).0;
    let mut known =
        database.prepare_cached("SELECT id FROM documents WHERE tree = ? AND sha256 = ?")?;
    if let Some(id) = known.query_row((tree, digest), |row| row.get(0)).optional()? {
        return Ok(id);
    }
    let Packed { dictionary, bytes } = Packed::new(database, tree, bytes)?;
    let mut add = database.prepare_cached("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?)")?;
    Ok(add.insert((tree, digest, dictionary, bytes))?)
}

pub(crate) fn document(database: &Connection, id: i64) -> Result<Vec<u8>, JournalError> {
    let (packed, digest) = stored_document(database, id)?;
    let bytes = Some(packed.unpack(database)?).filter(|bytes| Sha::of(&[bytes]) == digest);
    bytes.ok_or_else(|| {
        JournalError::Damaged(format!("its copy of the document {digest} has been changed"))
    })
}

fn stored_document(database: &Connection, id: i64) -> Result<(Packed, Sha), JournalError> {
    let mut query =
        database.prepare_cached("SELECT dictionary, packed, sha256 FROM documents WHERE id = ?")?;
    let found = query.query_row([id], |row| {
        Ok((Packed { dictionary: row.get(0)?, bytes: row.get(1)? }, Sha(row.get(2)?)))
    });
    found.optional()?.ok_or_else(|| JournalError::Damaged("a document is missing".to_owned()))
}
