-- Targets that routes pass over for a while. Kept here so that one-shot commands share them.
CREATE TABLE cooldowns (
    target TEXT PRIMARY KEY,
    until_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
