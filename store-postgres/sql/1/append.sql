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

-- Adds the messages whose ids are new. The ids must differ from each other. `seqs` and `leased` describe the new
-- messages, in order. The others are in `held_ids`, and those of them that are open also in `open_ids`.
--
-- Looking before a plain insert is quicker than ON CONFLICT. If another transaction adds one of the ids meanwhile,
-- this fails with a unique violation, and the caller starts again.
--
-- An array from `delays` on may be empty. `states` has a value for a message that arrives dead.
CREATE FUNCTION ackord.append(
    mailbox text, in_turn boolean, lease bigint, ids text[], topics text[], keys text[], envelopes text[],
    bodies bytea[], delays bigint[], states text[], attempt_counts bigint[], errors text[], details text[],
    holds_key boolean[],
    OUT seqs bigint[], OUT leased boolean[], OUT held_ids text[], OUT held_discarded boolean[], OUT open_ids text[],
    OUT open_seqs bigint[], OUT open_versions bigint[], OUT open_leased boolean[], OUT open_states text[],
    OUT open_attempts bigint[], OUT open_errors text[], OUT open_details text[]
) LANGUAGE plpgsql AS $$
DECLARE
    target integer := ackord.open_box(mailbox);
    stored timestamptz;
    ends timestamptz;
    highest text;
    places integer[];
BEGIN
    IF in_turn THEN
        PERFORM pg_advisory_xact_lock(ackord.lock_class(1), target);
    END IF;
    stored := clock_timestamp();
    ends := stored + ackord.micros(lease);

    -- Most ids rise with time, so this spares most of the look-ups.
    SELECT id INTO highest FROM ackord.messages
    WHERE box = target AND id <= (SELECT max(given COLLATE "C") FROM unnest(ids) given) ORDER BY id DESC LIMIT 1;
    -- One snapshot for both tables, or a message that is discarded meanwhile would look finished.
    WITH held AS MATERIALIZED (
        SELECT m.id, m.discarded, w.* FROM (SELECT unnest(ids)) given (id)
        CROSS JOIN LATERAL (SELECT * FROM ackord.messages WHERE box = target AND id = given.id LIMIT 1) m
        LEFT JOIN LATERAL (SELECT * FROM ackord.work WHERE seq = m.seq LIMIT 1) w ON true
        WHERE given.id COLLATE "C" <= highest
    )
    SELECT * INTO held_ids, held_discarded, open_ids, open_seqs, open_versions, open_leased, open_states, open_attempts,
                  open_errors, open_details
    FROM (SELECT array_agg(id), array_agg(discarded) FROM held) all_held, (
        SELECT array_agg(id), array_agg(seq), array_agg(version), array_agg(lease_end IS NOT NULL), array_agg(state),
               array_agg(attempts), array_agg(error), array_agg(detail)
        FROM held WHERE seq IS NOT NULL
    ) still_open;

    SELECT array_agg(n), array_agg(nextval('ackord.seq')),
           array_agg(lease IS NOT NULL AND states[n] IS NULL AND keys[n] IS NULL)
    INTO places, seqs, leased
    FROM generate_subscripts(ids, 1) n WHERE ids[n] NOT IN (SELECT unnest(held_ids));

    INSERT INTO ackord.messages (seq, created, box, id, topic, key, envelope, body)
    SELECT seq, stored, target, ids[n], topics[n], keys[n], envelopes[n], bodies[n]
    FROM (SELECT unnest(places), unnest(seqs)) arrival (n, seq);

    INSERT INTO ackord.work
        (seq, version, since, due, ready_at, lease_end, box, size, attempts, turn, state, key, error, detail)
    SELECT seq, is_leased::integer, since, CASE WHEN states[n] IS NULL THEN since END,
           ackord.ready_at(ackord.first_turn(key), CASE WHEN states[n] IS NULL THEN since END),
           CASE WHEN is_leased THEN ends END, target, octet_length(bodies[n]), coalesce(attempt_counts[n], 0),
           ackord.first_turn(key), coalesce(states[n], 'pending'), key, errors[n], details[n]
    FROM (
        SELECT *, coalesce(stored + ackord.micros(delays[n]), stored) AS since,
               CASE WHEN holds_key[n] IS NOT false THEN keys[n] END AS key
        FROM (SELECT unnest(places), unnest(seqs), unnest(leased)) arrival (n, seq, is_leased)
    ) arrival;

    IF cardinality(states) > 0 THEN
        INSERT INTO ackord.history (seq, at, attempts, state, error, detail)
        SELECT seq, stored, attempt_counts[n], states[n], errors[n], details[n]
        FROM unnest(places, seqs) arrival (n, seq) WHERE states[n] IS NOT NULL;
    END IF;
    IF false = ANY (leased) THEN
        PERFORM pg_notify('ackord', left(mailbox, 1000));
    END IF;
END $$;
