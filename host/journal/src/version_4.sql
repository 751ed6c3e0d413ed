-- The documents of recorded trees, compressed. `dictionary` is the id of the document that it was compressed against.
CREATE TABLE documents (
    id INTEGER PRIMARY KEY, tree BLOB NOT NULL, sha256 BLOB NOT NULL, dictionary INTEGER, packed BLOB NOT NULL,
    UNIQUE (tree, sha256)
) STRICT;

-- If `packed` is set, it holds the row's JSON, and `value` is empty. `documents` is a JSON list of ids.
ALTER TABLE content ADD COLUMN packed BLOB;
ALTER TABLE content ADD COLUMN dictionary INTEGER;
ALTER TABLE content ADD COLUMN documents TEXT;
