-- CREATE SCHEMA IF NOT EXISTS would need the right to create schemas even when an administrator has made this one.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'ackord') THEN
        CREATE SCHEMA ackord;
    END IF;
END $$;

-- One row. A release that knows fewer than `needs` migrations must not use this schema.
CREATE TABLE ackord.store (
    identity text PRIMARY KEY,
    version integer NOT NULL,
    needs integer NOT NULL
);
INSERT INTO ackord.store VALUES (gen_random_uuid(), 1, 1);

-- Other tables name a mailbox by its number, which is quicker to compare. The outbox is always 1.
CREATE TABLE ackord.mailboxes (
    box integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    -- How far `ackord.merge_closed` has got.
    merged_through timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO ackord.mailboxes (name) VALUES ('outbox'), ('receipts-out'), ('receipts-in');

-- It must cache nothing, or one session's later message could get a lower number than another's earlier one.
CREATE SEQUENCE ackord.seq CACHE 1;

-- Written once. A message with no row in `work` is closed. A null body has been cleaned up.
CREATE TABLE ackord.messages (
    seq bigint PRIMARY KEY DEFAULT nextval('ackord.seq'),
    created timestamptz NOT NULL,
    box integer NOT NULL,
    discarded boolean NOT NULL DEFAULT false,
    id text COLLATE "C" NOT NULL,
    topic text COLLATE "C" NOT NULL,
    key text COLLATE "C",
    envelope text,
    body bytea,
    UNIQUE (box, id)
) WITH (autovacuum_vacuum_scale_factor = 0.05);
-- For operators, who look for an order by its key.
CREATE INDEX messages_keys ON ackord.messages (box, key, seq) WHERE key IS NOT NULL;
-- The default compression takes longer than the rest of an enqueue.
ALTER TABLE ackord.messages ALTER body SET STORAGE EXTERNAL;

-- Where an open message stands with its key. See `ackord.admit`.
CREATE TYPE ackord.turn AS ENUM ('free', 'new', 'holds', 'waits');

-- The open messages. No index covers `version` or `lease_end`, and each page has room for a second copy of its rows,
-- so claims and renewals write to no index.
CREATE TABLE ackord.work (
    seq bigint PRIMARY KEY,
    version bigint NOT NULL DEFAULT 0,
    -- When it was first due.
    since timestamptz NOT NULL,
    due timestamptz,
    -- Always `ackord.ready_at(turn, due)`.
    ready_at timestamptz,
    lease_end timestamptz,
    box integer NOT NULL,
    size integer NOT NULL,
    attempts bigint NOT NULL DEFAULT 0,
    turn ackord.turn NOT NULL,
    state text COLLATE "C" NOT NULL DEFAULT 'pending',
    -- Null once the message no longer holds up its key.
    key text COLLATE "C",
    error text,
    detail text
) WITH (
    fillfactor = 45,
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_index_cleanup = on,
    -- Truncation locks out every enqueue, and the pages would soon be needed again.
    vacuum_truncate = false
);
CREATE INDEX work_ready ON ackord.work (box, ready_at, seq) WHERE ready_at IS NOT NULL;
-- A hash is quicker to compare than a key. Two keys may share one, so a search also checks the mailbox and the key.
CREATE FUNCTION ackord.line(box integer, key text) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended(key COLLATE "C", box);
CREATE INDEX work_keys ON ackord.work (ackord.line(box, key), turn, seq) WHERE turn >= 'holds';
CREATE FUNCTION ackord.is_in_line(box integer, key text, target integer, wanted text) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN ackord.line(box, key) = ackord.line(target, wanted) AND box = target AND key = wanted;

CREATE TABLE ackord.history (
    seq bigint NOT NULL,
    n bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL,
    attempts bigint NOT NULL,
    state text COLLATE "C" NOT NULL,
    error text,
    detail text,
    PRIMARY KEY (seq, n)
);

-- The messages that one call closed, or several calls of one minute once they are merged. Counts, throughput and
-- clean-up read this and not `messages`.
CREATE TABLE ackord.closed (
    at timestamptz NOT NULL,
    box integer NOT NULL,
    count integer NOT NULL,
    discarded boolean NOT NULL DEFAULT false,
    -- Whether their bodies are gone.
    stripped boolean NOT NULL DEFAULT false,
    seqs bigint[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE ackord.closed ALTER seqs SET STORAGE EXTERNAL;
-- With no primary key, a publication FOR ALL TABLES would otherwise forbid deleting from it.
ALTER TABLE ackord.closed REPLICA IDENTITY FULL;
CREATE INDEX closed_at ON ackord.closed (box, stripped, at);

CREATE TABLE ackord.leaders (
    name text COLLATE "C" PRIMARY KEY,
    holder text NOT NULL,
    lease_end timestamptz NOT NULL
);

CREATE TABLE ackord.marks (
    name text COLLATE "C" PRIMARY KEY,
    -- Since 1970.
    micros bigint NOT NULL
);

-- Until when, in seconds since 1970, a relay wants to be notified. A sequence, because every transaction sees its
-- latest value whatever its snapshot, and setting it leaves no dead row.
CREATE UNLOGGED SEQUENCE ackord.asleep MINVALUE 0;
SELECT setval('ackord.asleep', 0);

CREATE FUNCTION ackord.box(mailbox text) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT box FROM ackord.mailboxes WHERE name = mailbox);
END $$;

CREATE FUNCTION ackord.open_box(mailbox text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    known integer := ackord.box(mailbox);
BEGIN
    IF known IS NOT NULL THEN
        RETURN known;
    END IF;
    INSERT INTO ackord.mailboxes (name) VALUES (mailbox) ON CONFLICT DO NOTHING;
    RETURN ackord.box(mailbox);
END $$;

-- A message's place in `work_ready`. Those to be admitted come first, by number, and blocked ones are left out.
CREATE FUNCTION ackord.ready_at(turn ackord.turn, due timestamptz) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN CASE turn WHEN 'new' THEN '-infinity' WHEN 'waits' THEN NULL ELSE due END;

CREATE FUNCTION ackord.first_turn(key text) RETURNS ackord.turn LANGUAGE sql IMMUTABLE
RETURN CASE WHEN key IS NULL THEN 'free'::ackord.turn ELSE 'new' END;

CREATE FUNCTION ackord.micros(count bigint) RETURNS interval LANGUAGE sql IMMUTABLE
RETURN count * interval '1 microsecond';

-- The first half of an advisory lock's key: "ack" in ASCII, then the purpose. The second half is a mailbox.
-- 0: migrating. 1: storing. 2: admitting. 3: enqueueing.
CREATE FUNCTION ackord.lock_class(purpose integer) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN 1633905408 + purpose;

CREATE FUNCTION ackord.refuse(reason text, code text DEFAULT 'invalid_parameter_value')
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE '%', reason USING ERRCODE = code;
END $$;
