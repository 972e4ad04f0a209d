-- Times are milliseconds since 1970.
CREATE TABLE recordings (
    number      INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    name        TEXT,
    command     TEXT NOT NULL, -- a JSON list
    started_ms  INTEGER NOT NULL,
    ended_ms    INTEGER,
    exit_code   INTEGER,
    incomplete  INTEGER NOT NULL DEFAULT FALSE
) STRICT;

CREATE INDEX recordings_by_name ON recordings (name, number);

-- The key is the recording's number times 2^32, plus the message's place in the recording.
-- That needs no index, so storing a message writes to one page as a rule.
CREATE TABLE recorded_messages (
    key         INTEGER PRIMARY KEY,
    ts_ms       INTEGER NOT NULL,
    from_client INTEGER NOT NULL,
    bytes       BLOB NOT NULL
) STRICT;
