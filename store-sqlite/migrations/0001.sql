-- Times are microseconds since 1970.

-- A release works with this file if it knows the highest `needs`.
CREATE TABLE ackord_migrations (
    version INTEGER PRIMARY KEY,
    needs   INTEGER NOT NULL
);
INSERT INTO ackord_migrations VALUES (1, 1);

-- One row. `retired` is the highest number of a deleted message, so that no number is used twice.
CREATE TABLE ackord_store (
    identity TEXT NOT NULL,
    retired  INTEGER NOT NULL
);
INSERT INTO ackord_store VALUES (lower(hex(randomblob(16))), 0);

-- Written once, and left alone until a discard or clean-up. The body is last, so that other reads need not pass it.
CREATE TABLE ackord_messages (
    seq       INTEGER PRIMARY KEY,
    mailbox   TEXT NOT NULL,
    id        TEXT NOT NULL,
    topic     TEXT NOT NULL,
    key       TEXT,
    created   INTEGER NOT NULL,
    discarded INTEGER NOT NULL DEFAULT 0,
    envelope  TEXT,
    body      BLOB
);
CREATE UNIQUE INDEX ackord_messages_by_id ON ackord_messages (mailbox, id);
CREATE INDEX ackord_messages_by_key ON ackord_messages (mailbox, key) WHERE key IS NOT NULL;

-- A row for each open message.
CREATE TABLE ackord_open (
    seq       INTEGER PRIMARY KEY,
    mailbox   TEXT NOT NULL,
    key       TEXT,             -- only while the message holds it
    blocked   INTEGER NOT NULL,
    since     INTEGER NOT NULL, -- when it began to wait
    due       INTEGER,
    leased    INTEGER NOT NULL, -- stays set when the lease runs out
    lease_end INTEGER,
    version   INTEGER NOT NULL,
    state     TEXT NOT NULL,
    attempts  INTEGER NOT NULL,
    error     TEXT,
    detail    TEXT
);
CREATE INDEX ackord_open_ready ON ackord_open (mailbox, due) WHERE blocked = 0 AND lease_end IS NULL AND due IS NOT NULL;
CREATE INDEX ackord_open_leased ON ackord_open (mailbox, lease_end) WHERE lease_end IS NOT NULL;
CREATE INDEX ackord_open_by_key ON ackord_open (mailbox, key) WHERE key IS NOT NULL;
CREATE INDEX ackord_open_by_state ON ackord_open (mailbox, state, blocked, seq, since);

-- A row for each run of consecutive messages that were closed together.
CREATE TABLE ackord_closed (
    mailbox TEXT NOT NULL,
    low     INTEGER NOT NULL,
    high    INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    remains TEXT NOT NULL, -- 'whole', 'bodiless' or 'id'
    PRIMARY KEY (mailbox, low)
) WITHOUT ROWID;
CREATE INDEX ackord_closed_by_age ON ackord_closed (mailbox, remains, at);

-- How many of the messages that were closed in each minute are still kept.
CREATE TABLE ackord_minutes (
    mailbox   TEXT NOT NULL,
    minute    INTEGER NOT NULL,
    finished  INTEGER NOT NULL,
    discarded INTEGER NOT NULL,
    PRIMARY KEY (mailbox, minute)
) WITHOUT ROWID;

CREATE TABLE ackord_history (
    entry    INTEGER PRIMARY KEY,
    seq      INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    state    TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    error    TEXT,
    detail   TEXT
);
CREATE INDEX ackord_history_by_message ON ackord_history (seq);

CREATE TABLE ackord_leaders (
    name      TEXT PRIMARY KEY,
    holder    TEXT NOT NULL,
    lease_end INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE ackord_marks (
    name TEXT PRIMARY KEY,
    mark INTEGER NOT NULL
) WITHOUT ROWID;
