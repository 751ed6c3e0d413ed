-- These are derived from the audit too. `day` counts days in UTC since 1970, and is the day of the start.
ALTER TABLE trees ADD caller TEXT;
ALTER TABLE trees ADD code TEXT;
ALTER TABLE trees ADD cost_micros INTEGER NOT NULL DEFAULT 0;
ALTER TABLE trees ADD day INTEGER NOT NULL DEFAULT 0;
UPDATE trees SET caller = body ->> 'caller', day = coalesce(body ->> 'unix_ms', 0) / 86400000
    FROM entries WHERE seq = first AND json_valid(body);
UPDATE trees SET code = body ->> 'code', cost_micros = coalesce(body ->> '$.spend.cost_micros', 0)
    FROM entries WHERE seq = latest AND json_valid(body);

-- Only a service's runs have a caller, so a batch pays for none of these.
CREATE INDEX trees_by_caller ON trees (caller) WHERE caller NOT NULL;
CREATE INDEX trees_by_caller_and_agent ON trees (caller, agent) WHERE caller NOT NULL;
CREATE INDEX trees_by_caller_and_status ON trees (caller, status) WHERE caller NOT NULL;
CREATE INDEX trees_by_caller_and_code ON trees (caller, code) WHERE caller NOT NULL AND code NOT NULL;

-- The sums over `trees`, so that an overview need not read every run. `code` is empty for a run with none.
CREATE TABLE totals (
    caller TEXT, day INTEGER, status TEXT, code TEXT, runs INTEGER NOT NULL, cost_micros INTEGER NOT NULL,
    PRIMARY KEY (caller, day, status, code)
) STRICT, WITHOUT ROWID;
INSERT INTO totals SELECT caller, day, status, coalesce(code, ''), count(*), sum(cost_micros)
    FROM trees WHERE caller NOT NULL GROUP BY 1, 2, 3, 4;
CREATE TRIGGER totals_on_insert AFTER INSERT ON trees WHEN new.caller NOT NULL BEGIN
    INSERT INTO totals VALUES (new.caller, new.day, new.status, coalesce(new.code, ''), 1, new.cost_micros)
        ON CONFLICT DO UPDATE SET runs = runs + 1, cost_micros = cost_micros + new.cost_micros;
END;
CREATE TRIGGER totals_on_update AFTER UPDATE ON trees WHEN old.caller NOT NULL AND new.caller NOT NULL BEGIN
    UPDATE totals SET runs = runs - 1, cost_micros = cost_micros - old.cost_micros
        WHERE (caller, day, status, code) = (old.caller, old.day, old.status, coalesce(old.code, ''));
    INSERT INTO totals VALUES (new.caller, new.day, new.status, coalesce(new.code, ''), 1, new.cost_micros)
        ON CONFLICT DO UPDATE SET runs = runs + 1, cost_micros = cost_micros + new.cost_micros;
END;
CREATE TRIGGER totals_on_delete AFTER DELETE ON trees WHEN old.caller NOT NULL BEGIN
    UPDATE totals SET runs = runs - 1, cost_micros = cost_micros - old.cost_micros
        WHERE (caller, day, status, code) = (old.caller, old.day, old.status, coalesce(old.code, ''));
END;

-- What names a run in a list. This is content, and is erased with the rest of it.
CREATE TABLE summaries (
    id INTEGER PRIMARY KEY, tree BLOB NOT NULL UNIQUE, source TEXT NOT NULL, sender TEXT, subject TEXT, error TEXT
) STRICT;
INSERT INTO summaries (tree, source)
    SELECT tree, coalesce(value ->> 'source', '') FROM content WHERE kind = 'job' AND json_valid(value) ORDER BY tree;
UPDATE summaries SET error = value ->> '$.line.error.message'
    FROM content WHERE content.tree = summaries.tree AND kind = 'result' AND json_valid(value);

-- The words of `summaries`, for searching. A row's `rowid` is its summary's `id`.
CREATE VIRTUAL TABLE summary_words USING fts5 (source, sender, subject, error);
INSERT INTO summary_words (rowid, source, sender, subject, error) SELECT id, source, sender, subject, error FROM summaries;

-- Every mail that a watcher has taken, by the digest of its bytes. Pruning keeps these rows, since a mail
-- that is forgotten could be handled again. `progress` is JSON, and is null once the mail is done with.
CREATE TABLE mails (
    folder BLOB, sha256 BLOB, run BLOB NOT NULL, is_waiting INTEGER NOT NULL, progress TEXT, PRIMARY KEY (folder, sha256)
) STRICT, WITHOUT ROWID;
CREATE INDEX open_mails ON mails (folder, is_waiting, run) WHERE progress NOT NULL;

-- The fingerprints of the mail that was in a folder before it was first watched.
CREATE TABLE old_mails (folder BLOB, sha256 BLOB, PRIMARY KEY (folder, sha256)) STRICT, WITHOUT ROWID;

-- How far a watcher or a webhook has got. `value` is JSON.
CREATE TABLE cursors (name BLOB PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;
