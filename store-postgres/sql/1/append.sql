-- Adds one message to the outbox in the application's transaction. False if the id is taken.
CREATE FUNCTION ackord.put(id text, topic text, key text, envelope text, body bytea, delay bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    stored timestamptz := clock_timestamp();
    first_due timestamptz := stored + ackord.micros(delay);
    number bigint;
BEGIN
    INSERT INTO ackord.messages (created, box, id, topic, key, envelope, body)
    VALUES (stored, 1, put.id, put.topic, put.key, put.envelope, put.body)
    ON CONFLICT (box, id) DO NOTHING RETURNING seq INTO number;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO ackord.work (seq, since, due, ready_at, box, size, turn, key)
    VALUES (number, first_due, first_due, ackord.ready_at(ackord.first_turn(put.key), first_due), 1,
            octet_length(put.body), ackord.first_turn(put.key), put.key);
    -- NOTIFY makes commits take turns, so it is sent only to a relay that sleeps. A relay that falls asleep later
    -- learns from the lock that this transaction is open. See `ackord.watch`.
    IF NOT pg_try_advisory_xact_lock_shared(ackord.lock_class(3), 1)
        OR pg_sequence_last_value('ackord.asleep') > date_part('epoch', stored)
    THEN
        PERFORM pg_notify('ackord', 'outbox');
    END IF;
    RETURN true;
END $$;

-- What the outbox holds under these ids.
CREATE FUNCTION ackord.held(ids text[]) RETURNS SETOF ackord.messages LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT m.* FROM unnest(ids) wanted, LATERAL (SELECT * FROM ackord.messages WHERE box = 1 AND id = wanted LIMIT 1) m;
END $$;

CREATE FUNCTION ackord.first_time(mailbox text, wanted text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    inbox integer := ackord.open_box(mailbox);
BEGIN
    WITH message AS (
        INSERT INTO ackord.messages (created, box, id, topic) VALUES (clock_timestamp(), inbox, wanted, '')
        ON CONFLICT (box, id) DO NOTHING RETURNING seq, created
    )
    INSERT INTO ackord.closed (at, box, count, stripped, seqs) SELECT created, inbox, 1, true, ARRAY[seq] FROM message;
    RETURN FOUND;
END $$;

-- Adds the messages whose ids are new, and returns a row for each message given, in order. `outcome` is new, open,
-- finished or discarded. The ids must differ from each other.
--
-- Looking before a plain insert is quicker than ON CONFLICT. If another transaction adds one of the ids meanwhile,
-- this fails with a unique violation, and the caller starts again.
--
-- An array from `delays` on may be empty. `states` has a value for a message that arrives dead.
CREATE FUNCTION ackord.append(
    mailbox text, in_turn boolean, lease bigint, ids text[], topics text[], keys text[], envelopes text[],
    bodies bytea[], delays bigint[], states text[], attempt_counts bigint[], errors text[], details text[],
    holds_key boolean[]
) RETURNS TABLE (
    outcome text, seq bigint, version bigint, leased boolean, state text, attempts bigint, error text, detail text
) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    target integer := ackord.open_box(mailbox);
    stored timestamptz;
BEGIN
    IF in_turn THEN
        PERFORM pg_advisory_xact_lock(ackord.lock_class(1), target);
    END IF;
    stored := clock_timestamp();
    RETURN QUERY
    WITH arrival AS MATERIALIZED (
        SELECT a.n, a.state, a.attempts, a.error, a.detail, held.discarded, held.seq IS NULL AS is_new,
               coalesce(held.seq, nextval('ackord.seq')) AS seq,
               CASE WHEN a.holds IS NOT false THEN keys[a.n] END AS key,
               stored + ackord.micros(coalesce(a.delay, 0)) AS since,
               lease IS NOT NULL AND a.state IS NULL AND keys[a.n] IS NULL AS leased
        FROM unnest(ids, delays, states, attempt_counts, errors, details, holds_key)
            WITH ORDINALITY a (id, delay, state, attempts, error, detail, holds, n)
        LEFT JOIN LATERAL (
            SELECT m.seq, m.discarded FROM ackord.messages m WHERE m.box = target AND m.id = a.id LIMIT 1
        ) held ON true
    ), message AS (
        INSERT INTO ackord.messages (seq, created, box, id, topic, key, envelope, body)
        SELECT seq, stored, target, ids[n], topics[n], keys[n], envelopes[n], bodies[n] FROM arrival WHERE is_new
    ), opened AS (
        INSERT INTO ackord.work
            (seq, version, since, due, ready_at, lease_end, box, size, attempts, turn, state, key, error, detail)
        SELECT seq, leased::integer, since, CASE WHEN state IS NULL THEN since END,
               ackord.ready_at(ackord.first_turn(key), CASE WHEN state IS NULL THEN since END),
               CASE WHEN leased THEN stored + ackord.micros(lease) END, target, octet_length(bodies[n]),
               coalesce(attempts, 0), ackord.first_turn(key), coalesce(state, 'pending'), key, error, detail
        FROM arrival WHERE is_new
    ), recorded AS (
        INSERT INTO ackord.history (seq, at, attempts, state, error, detail)
        SELECT seq, stored, attempts, state, error, detail FROM arrival WHERE is_new AND state IS NOT NULL
    )
    SELECT CASE WHEN a.is_new THEN 'new' WHEN w.seq IS NOT NULL THEN 'open' WHEN a.discarded THEN 'discarded'
                ELSE 'finished' END,
           a.seq, coalesce(w.version, a.leased::integer),
           CASE WHEN a.is_new THEN a.leased ELSE w.lease_end IS NOT NULL END,
           w.state COLLATE "default", w.attempts, w.error, w.detail
    FROM arrival a
    LEFT JOIN LATERAL (SELECT * FROM ackord.work w WHERE NOT a.is_new AND w.seq = a.seq LIMIT 1) w ON true;

    IF lease IS NULL OR cardinality(array_remove(keys, NULL)) > 0 THEN
        PERFORM pg_notify('ackord', left(mailbox, 1000));
    END IF;
END $$;
