-- Quota keys are stored only as digests that are made with this secret.
CREATE TABLE quota_secret (secret BLOB NOT NULL) STRICT;
INSERT INTO quota_secret VALUES (randomblob(32));

-- Each quota that a call has been counted in. `value` is JSON.
CREATE TABLE quotas (quota TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- `used` is in millionths. `period_end` is in Unix milliseconds, and is 0 for a quota with no periods.
CREATE TABLE quota_counts (
    quota TEXT, period_end INTEGER, key BLOB, used INTEGER NOT NULL, PRIMARY KEY (quota, period_end, key)
) STRICT, WITHOUT ROWID;

-- What each unconfirmed write has added to a count, so that it can be given back.
CREATE TABLE quota_holds (
    call TEXT, quota TEXT, period_end INTEGER NOT NULL, key BLOB NOT NULL, amount INTEGER NOT NULL,
    tree BLOB, PRIMARY KEY (call, quota)
) STRICT, WITHOUT ROWID;
