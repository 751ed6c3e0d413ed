-- The audit. `hash` is the SHA-256 of the entry before's `hash`, and then `body`.
CREATE TABLE entries (seq INTEGER PRIMARY KEY, tree BLOB, body TEXT NOT NULL, hash BLOB NOT NULL) STRICT;
CREATE INDEX entries_by_tree ON entries (tree);

-- These two are derived from the audit. `first` and `latest` are the root's own entries.
CREATE TABLE trees (
    tree BLOB PRIMARY KEY, agent TEXT NOT NULL, status TEXT NOT NULL,
    first INTEGER NOT NULL, latest INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX trees_by_agent ON trees (agent);
CREATE INDEX trees_by_status ON trees (status);
CREATE TABLE children (run BLOB PRIMARY KEY, tree BLOB NOT NULL) STRICT, WITHOUT ROWID;

-- What recorded runs keep. `value` is JSON.
CREATE TABLE content (
    tree BLOB NOT NULL, kind TEXT NOT NULL, run BLOB NOT NULL, number INTEGER NOT NULL, value TEXT NOT NULL,
    UNIQUE (tree, kind, run, number)
) STRICT;
CREATE TABLE components (sha256 BLOB PRIMARY KEY, bytes BLOB NOT NULL) STRICT;

-- The documents and components of each recorded tree.
CREATE TABLE uses (sha256 BLOB, tree BLOB, PRIMARY KEY (sha256, tree)) STRICT, WITHOUT ROWID;

-- What the model calls of each recorded batch with a total limit have cost.
CREATE TABLE batches (batch TEXT PRIMARY KEY, spent_micros INTEGER NOT NULL) STRICT, WITHOUT ROWID;
