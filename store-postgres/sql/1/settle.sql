-- These functions take tokens as two arrays, sorted by number. The primary key yields rows in that order, so all lock
-- in one order, and `width_bucket` finds a row's place in the arrays by binary search, with no join to plan badly.
-- It would make a flat copy of a PL/pgSQL array for every row, so it is given one that a subquery has made once.

-- Returns the tokens that are current.
CREATE FUNCTION ackord.renew(
    mailbox text, seqs bigint[], versions bigint[], lease bigint, OUT renewed bigint[], OUT renewed_versions bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    target integer := ackord.box(mailbox);
BEGIN
    WITH current AS (
        UPDATE ackord.work
        SET lease_end = CASE WHEN lease_end IS NOT NULL THEN clock_timestamp() + ackord.micros(lease) END
        WHERE seq = ANY (seqs) AND box = target AND version = ANY (
            (SELECT versions[:])[width_bucket(seq - 1, (SELECT seqs[:])) + 1:width_bucket(seq, (SELECT seqs[:]))])
        RETURNING seq, version
    )
    SELECT array_agg(seq), array_agg(version) INTO renewed, renewed_versions FROM current;
END $$;

-- Lets a handler's transaction commit only if every token was current.
CREATE FUNCTION ackord.fence(all_current boolean) RETURNS boolean LANGUAGE sql
RETURN CASE
    WHEN current_setting('ackord.handling', true) IS DISTINCT FROM 'on'
        THEN ackord.refuse('the handler ended its own transaction', 'invalid_transaction_termination')
    WHEN all_current IS NOT true THEN ackord.refuse('another worker has taken the message', 'AK001')
    -- The rows are locked now, so a client that freezes before its commit gets little time.
    ELSE set_config('idle_in_transaction_session_timeout', '10s', true) IS NOT NULL
END;

-- The usual case of `ackord.settle`: every change closes its message and writes nothing else, and all have one version.
CREATE FUNCTION ackord.finish(
    mailbox text, in_handler boolean, seqs bigint[], current_version bigint, OUT applied bigint[], OUT stirred boolean
) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    target integer := ackord.box(mailbox);
    freed text[];
BEGIN
    WITH gone AS (
        DELETE FROM ackord.work WHERE seq = ANY (seqs) AND box = target AND version = current_version
        RETURNING seq, CASE WHEN turn = 'holds' THEN key END AS key
    )
    SELECT array_agg(seq), array_agg(key) FILTER (WHERE key IS NOT NULL) INTO applied, freed FROM gone;
    IF applied IS NOT NULL THEN
        INSERT INTO ackord.closed (at, box, count, seqs)
        VALUES (clock_timestamp(), target, cardinality(applied), applied);
    END IF;
    stirred := freed IS NOT NULL AND ackord.pass_on(target, freed);
    IF in_handler THEN
        in_handler := ackord.fence(cardinality(applied) = cardinality(seqs));
    ELSIF stirred THEN
        PERFORM pg_notify('ackord', left(mailbox, 1000));
    END IF;
END $$;

-- `ackord.finish` for a handler's one message. It runs in every such transaction, and takes half the time.
CREATE FUNCTION ackord.finish_one(number bigint, current_version bigint)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    target integer;
    freed text;
BEGIN
    DELETE FROM ackord.work WHERE seq = number AND version = current_version
    RETURNING box, CASE WHEN turn = 'holds' THEN key END INTO target, freed;
    IF NOT FOUND THEN
        RETURN ackord.fence(false);
    END IF;
    INSERT INTO ackord.closed (at, box, count, seqs) VALUES (clock_timestamp(), target, 1, ARRAY[number]);
    IF freed IS NOT NULL THEN
        PERFORM ackord.pass_on(target, ARRAY[freed]);
    END IF;
    RETURN ackord.fence(true);
END $$;

-- Applies each change whose token is current, and returns their numbers. `stirred` says that a worker may have
-- something new to claim. `follows` has the number of each follow-up's change.
--
-- A handler's transaction sends no NOTIFY, which would make commits take turns. Its process wakes its own workers.
CREATE FUNCTION ackord.settle(
    mailbox text, in_handler boolean, seqs bigint[], versions bigint[], nexts text[], delays bigint[], states text[],
    attempt_counts bigint[], errors text[], details text[], holds_key boolean[], records boolean[],
    follows bigint[], mailboxes text[], ids text[], topics text[], envelopes text[], bodies bytea[],
    OUT applied bigint[], OUT stirred boolean
) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    target integer := ackord.box(mailbox);
    at timestamptz;
    places integer[];
    kept tid[];
    finished bigint[];
    remembered bigint[];
    forgotten bigint[];
    freed text[];
    recipient text;
    recipient_box integer;
BEGIN
    SELECT array_agg(seq), array_agg(n),
           array_agg(ctid) FILTER (WHERE stays),
           array_agg(seq) FILTER (WHERE nexts[n] = 'finish'),
           array_agg(seq) FILTER (WHERE nexts[n] = 'remember'),
           array_agg(seq) FILTER (WHERE nexts[n] = 'forget'),
           array_agg(key) FILTER (WHERE turn = 'holds' AND NOT (stays AND holds_key[n])),
           coalesce(bool_or(nexts[n] IN ('after', 'as before')
                            OR stays AND key IS NOT NULL AND NOT holds_key[n]), false)
    INTO applied, places, kept, finished, remembered, forgotten, freed, stirred
    FROM (
        SELECT ctid, seq, key, turn, width_bucket(seq, (SELECT seqs[:])) AS n FROM ackord.work
        WHERE seq = ANY (seqs) AND box = target AND version = versions[width_bucket(seq, (SELECT seqs[:]))] FOR UPDATE
    ) current, LATERAL (SELECT nexts[n] NOT IN ('finish', 'remember', 'forget')) change (stays);
    at := clock_timestamp();

    IF kept IS NOT NULL THEN
        UPDATE ackord.work w SET (version, lease_end, due, ready_at, turn, key, state, attempts, error, detail) = (
            SELECT w.version + (nexts[n] <> 'keep')::integer, CASE WHEN nexts[n] = 'keep' THEN w.lease_end END,
                   next.due, ackord.ready_at(next.turn, next.due), next.turn, CASE WHEN holds_key[n] THEN w.key END,
                   states[n], attempt_counts[n], errors[n], details[n]
            FROM (
                SELECT n, CASE WHEN holds_key[n] THEN w.turn ELSE 'free' END AS turn,
                       CASE nexts[n] WHEN 'after' THEN at + ackord.micros(delays[n]) WHEN 'never' THEN NULL
                            ELSE w.due END AS due
                FROM (SELECT width_bucket(w.seq, (SELECT seqs[:])) AS n OFFSET 0) place
            ) next
        ) WHERE ctid = ANY (kept);
    END IF;
    INSERT INTO ackord.history (seq, at, attempts, state, error, detail)
    SELECT seqs[n], at, attempt_counts[n], states[n], errors[n], details[n] FROM unnest(places) n WHERE records[n];

    DELETE FROM ackord.work WHERE seq = ANY (finished || remembered || forgotten);
    IF finished IS NOT NULL THEN
        INSERT INTO ackord.closed (at, box, count, seqs) VALUES (at, target, cardinality(finished), finished);
    END IF;
    IF remembered IS NOT NULL OR forgotten IS NOT NULL THEN
        DELETE FROM ackord.history WHERE seq = ANY (remembered || forgotten);
        DELETE FROM ackord.messages WHERE seq = ANY (forgotten);
        UPDATE ackord.messages SET discarded = true, body = NULL WHERE seq = ANY (remembered);
        INSERT INTO ackord.closed (at, box, count, discarded, stripped, seqs)
        SELECT at, target, cardinality(remembered), true, true, remembered WHERE remembered IS NOT NULL;
    END IF;
    IF freed IS NOT NULL THEN
        stirred := ackord.pass_on(target, freed) OR stirred;
    END IF;

    FOR recipient IN SELECT DISTINCT name FROM unnest(mailboxes) name ORDER BY name LOOP
        recipient_box := ackord.open_box(recipient);
        WITH message AS (
            INSERT INTO ackord.messages (created, box, id, topic, envelope, body)
            SELECT at, recipient_box, ids[n], topics[n], envelopes[n], bodies[n] FROM generate_subscripts(ids, 1) n
            WHERE mailboxes[n] = recipient AND applied[width_bucket(follows[n], (SELECT applied[:]))] = follows[n]
            ON CONFLICT DO NOTHING RETURNING seq, octet_length(body) AS size
        )
        INSERT INTO ackord.work (seq, since, due, ready_at, box, size, turn)
        SELECT seq, at, at, at, recipient_box, size, 'free' FROM message;
        IF FOUND AND NOT in_handler THEN
            PERFORM pg_notify('ackord', left(recipient, 1000));
        END IF;
    END LOOP;

    IF in_handler THEN
        in_handler := ackord.fence(cardinality(applied) = cardinality(seqs));
    ELSIF stirred THEN
        PERFORM pg_notify('ackord', left(mailbox, 1000));
    END IF;
END $$;
