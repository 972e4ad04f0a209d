-- Times are milliseconds since 1970.
CREATE TABLE runs (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    parent     TEXT,                       -- the run that this one resumes
    status     TEXT NOT NULL,
    started_ms INTEGER NOT NULL,
    ended_ms   INTEGER,
    excerpt    TEXT NOT NULL,              -- how the task begins
    workdir    TEXT NOT NULL,
    role       TEXT,
    tools      TEXT NOT NULL,              -- JSON: what was granted
    attempts   INTEGER NOT NULL DEFAULT 0, -- how many times a backend was started
    provider   TEXT,                       -- from here to `session`: of the last attempt
    model      TEXT,
    writes_in  TEXT,                       -- the folder that the backend could change
    session    TEXT,
    usage      TEXT NOT NULL DEFAULT '{}', -- JSON
    bytes      INTEGER NOT NULL,           -- what pruning the run would free
    outcome    TEXT                        -- JSON; last, so that a listing never reads it
) STRICT;

CREATE INDEX runs_by_end ON runs (ended_ms);

-- Apart, because SQLite writes a whole row again to change one column.
CREATE TABLE run_requests (
    seq     INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    request TEXT NOT NULL,                 -- JSON
    on_failure TEXT                        -- JSON: the role's answer, should relay die
) STRICT;
