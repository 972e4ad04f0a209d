-- Times are milliseconds since 1970.
CREATE TABLE runs (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    started_ms  INTEGER NOT NULL
) STRICT;
