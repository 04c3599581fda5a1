-- What this transaction has read of `work_ready`. A page takes about as long as 32 rows.
CREATE FUNCTION ackord.effort() RETURNS bigint LANGUAGE sql
RETURN pg_stat_get_xact_tuples_returned('ackord.work_ready'::regclass)
    + 32 * pg_stat_get_xact_blocks_fetched('ackord.work_ready'::regclass);

-- Finds the first open message in `work_ready`, starting at `hint` if there is one. `waste` measures the finished
-- messages that lay before it, which stay in the index until no snapshot needs them and vacuum has run.
--
-- `any_new` says that there is a message to admit. With a hint, it looks only among the latest.
CREATE FUNCTION ackord.front(
    target integer, hint timestamptz, OUT front timestamptz, OUT waste bigint, OUT any_new boolean
) LANGUAGE plpgsql AS $$
DECLARE
    recent bigint;
BEGIN
    waste := -ackord.effort();
    IF hint IS NULL THEN
        any_new := EXISTS (SELECT FROM ackord.work WHERE box = target AND ready_at <= '-infinity');
    ELSE
        recent := pg_sequence_last_value('ackord.seq') - 1000;
        any_new := EXISTS (SELECT FROM ackord.work WHERE box = target AND ready_at = '-infinity' AND seq > recent);
    END IF;
    SELECT ready_at INTO front FROM ackord.work
    WHERE box = target AND ready_at >= coalesce(hint, '0001-01-01 00:00Z') ORDER BY ready_at, seq LIMIT 1;
    waste := waste + ackord.effort();
    -- The margin is for transactions that have enqueued and are about to commit.
    front := least(front, clock_timestamp() - interval '100 milliseconds');
END $$;

CREATE FUNCTION ackord.any_unleased(target integer, front timestamptz, at timestamptz)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM ackord.work WHERE box = target AND ready_at BETWEEN front AND at AND lease_end IS NULL);
END $$;

-- Leases messages. Their content is read by `ackord.contents` after the commit, so that a client which stops reading
-- a large reply holds no lock. `more` says that there are messages left to admit.
--
-- The arrays from `known` on are null in the usual case: every message is as it was stored, and now has the version 1.
CREATE FUNCTION ackord.claim(
    mailbox text, most bigint, most_bytes bigint, lease bigint, hint timestamptz,
    OUT front timestamptz, OUT waste bigint, OUT more boolean, OUT at timestamptz, OUT seqs bigint[],
    OUT known bigint[], OUT versions bigint[], OUT abandoned boolean[], OUT states text[],
    OUT attempt_counts bigint[], OUT errors text[], OUT details text[]
) LANGUAGE plpgsql AS $$
DECLARE
    target integer := ackord.box(mailbox);
    start record := ackord.front(target, hint);
    admission record;
    ends timestamptz;
    places tid[];
    sizes integer[];
    bytes bigint;
    any_touched boolean;
BEGIN
    front := start.front;
    waste := start.waste;
    more := false;
    -- Admission must search from the very beginning. So while there is other work, older arrivals await a full search.
    IF start.any_new OR hint IS NOT NULL AND NOT ackord.any_unleased(target, front, clock_timestamp()) THEN
        admission := ackord.admit(target);
        front := least(front, admission.earliest);
        more := admission.more;
    END IF;
    at := clock_timestamp();
    ends := at + ackord.micros(lease);
    SELECT array_agg(ctid), array_agg(seq), array_agg(size), sum(size), bool_or(is_touched)
    INTO places, seqs, sizes, bytes, any_touched
    FROM (
        SELECT ctid, seq, size, version + attempts > 0 OR state <> 'pending' OR num_nonnulls(error, detail) > 0
        FROM ackord.work
        WHERE box = target AND ready_at BETWEEN front AND at AND (lease_end IS NULL OR lease_end <= at)
        ORDER BY ready_at, seq LIMIT most FOR NO KEY UPDATE SKIP LOCKED
    ) picked (ctid, seq, size, is_touched);
    IF places IS NULL THEN
        RETURN;
    END IF;
    IF bytes >= most_bytes THEN
        SELECT places[:count(*)], seqs[:count(*)] INTO places, seqs
        FROM (SELECT sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM unnest(sizes) size) measured
        WHERE before < most_bytes;
    END IF;
    IF any_touched THEN
        SELECT array_agg(seq), array_agg(version + 1), array_agg(lease_end IS NOT NULL), array_agg(state),
               array_agg(attempts), array_agg(error), array_agg(detail)
        INTO known, versions, abandoned, states, attempt_counts, errors, details
        FROM ackord.work WHERE ctid = ANY (places);
    END IF;
    UPDATE ackord.work SET version = version + 1, lease_end = ends WHERE ctid = ANY (places);
    IF target = 1 THEN
        PERFORM setval('ackord.asleep', 0);
    END IF;
END $$;

-- The messages in these ranges of numbers. A batch is mostly one range, which takes one descent of the index.
CREATE FUNCTION ackord.contents(firsts bigint[], lasts bigint[])
RETURNS TABLE (id text, topic text, key text, envelope text, body bytea, seq bigint) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT m.* FROM unnest(firsts, lasts) run (first, last), LATERAL (
        SELECT m.id, m.topic, m.key, m.envelope, m.body, m.seq FROM ackord.messages m
        WHERE m.seq BETWEEN run.first AND run.last OFFSET 0
    ) m;
END $$;

-- `pause` is the microseconds until a claim would find something, or null if nothing is in sight.
--
-- With `asleep`, it also asks transactions that enqueue to notify for the next few seconds. `covered` says that all
-- of them will: none that enqueued before the request is still open.
CREATE FUNCTION ackord.watch(
    mailbox text, asleep boolean, hint timestamptz,
    OUT front timestamptz, OUT waste bigint, OUT pause bigint, OUT covered boolean
) LANGUAGE plpgsql AS $$
DECLARE
    target integer := ackord.box(mailbox);
    start record;
    at timestamptz;
    next timestamptz;
BEGIN
    covered := asleep;
    IF asleep AND target = 1 THEN
        PERFORM setval('ackord.asleep', date_part('epoch', clock_timestamp())::bigint + 3);
        covered := pg_try_advisory_xact_lock(ackord.lock_class(3), 1);
    END IF;
    start := ackord.front(target, hint);
    front := start.front;
    waste := start.waste;
    at := clock_timestamp();
    SELECT CASE
        WHEN start.any_new OR ackord.any_unleased(target, front, at) THEN at
        WHEN hint IS NOT NULL AND EXISTS (SELECT FROM ackord.work WHERE box = target AND ready_at <= '-infinity') THEN at
        ELSE least(
            (SELECT min(coalesce(lease_end, at)) FROM ackord.work WHERE box = target AND ready_at BETWEEN front AND at),
            (SELECT ready_at FROM ackord.work WHERE box = target AND ready_at > at ORDER BY ready_at, seq LIMIT 1))
    END INTO next;
    pause := date_part('epoch', next - at) * 1e6;
    -- Another relay's claim may have withdrawn the request.
    IF covered AND target = 1 THEN
        covered := pg_sequence_last_value('ackord.asleep') > 0;
    END IF;
END $$;
