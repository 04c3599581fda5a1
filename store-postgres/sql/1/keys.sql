-- An enqueue must not wait for other transactions, so it cannot know whether its key is taken: it leaves its message
-- 'new'. Claims admit new messages by number, one claim at a time. The first of a free key 'holds' it until it is
-- closed or confirmed, even if a lower number commits later. The others 'wait', out of the way of claims.
--
-- A message waits only while another holds its key. To keep that true, admission locks the last in the key's line,
-- which so stays until those behind it are committed. Whoever ends a hold passes the key on in a later statement, whose
-- snapshot shows them, or else shows that last one.
--
-- The ORDER BY clauses follow inequalities so that only the intended index can serve them.
CREATE FUNCTION ackord.admit(target integer, OUT earliest timestamptz, OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 4000;
    places tid[];
    keys text[];
    holders tid[];
    admitted tid[];
    first_followed bigint[];
BEGIN
    more := false;
    IF NOT pg_try_advisory_xact_lock(ackord.lock_class(2), target) THEN
        RETURN;
    END IF;

    SELECT array_agg(ctid), array_agg(key) INTO places, keys FROM (
        SELECT ctid, key FROM ackord.work WHERE box = target AND ready_at <= '-infinity'
        ORDER BY ready_at, seq LIMIT most FOR NO KEY UPDATE
    ) arrival;
    IF places IS NULL THEN
        RETURN;
    END IF;

    -- A key whose last message is being changed is left, whole, for the next claim.
    WITH line AS MATERIALIZED (
        SELECT line.first, line.members, last.seq AS last, locked.turn
        FROM (
            SELECT key, min(n) AS first, array_agg(place) AS members
            FROM unnest(keys, places) WITH ORDINALITY a (key, place, n) GROUP BY key
        ) line
        LEFT JOIN LATERAL (
            SELECT seq FROM ackord.work w WHERE ackord.is_in_line(box, w.key, target, line.key) AND turn >= 'holds'
            ORDER BY turn DESC, seq DESC LIMIT 1
        ) last ON true
        LEFT JOIN LATERAL (
            SELECT turn FROM ackord.work w WHERE w.seq = last.seq AND w.key IS NOT NULL FOR NO KEY UPDATE SKIP LOCKED
        ) locked ON true
        WHERE last.seq IS NULL OR locked.turn IS NOT NULL
    )
    SELECT ARRAY(SELECT places[first] FROM line WHERE last IS NULL),
           ARRAY(SELECT unnest(members) FROM line),
           ARRAY(SELECT last FROM line WHERE turn = 'holds')
    INTO holders, admitted, first_followed;

    -- A handler above READ COMMITTED gets no later snapshot, and would miss a holder's first follower. This write
    -- makes its transaction fail instead.
    UPDATE ackord.work SET version = version WHERE seq = ANY (first_followed);

    WITH holder AS (
        UPDATE ackord.work SET turn = 'holds', ready_at = due WHERE ctid = ANY (holders) RETURNING due
    )
    SELECT min(due) INTO earliest FROM holder;
    -- The holders have moved, so their old places match nothing.
    UPDATE ackord.work SET turn = 'waits', ready_at = NULL WHERE ctid = ANY (admitted);
    more := cardinality(places) = most AND cardinality(admitted) > 0;
END $$;

-- Gives each key, whose holder this transaction has let go, to the first message that waits. False if none did.
CREATE FUNCTION ackord.pass_on(target integer, keys text[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    heirs tid[];
    passed text[];
    any_passed boolean := false;
BEGIN
    -- It goes round again only for keys whose heir was changed meanwhile.
    LOOP
        SELECT array_agg(heir.ctid), array_agg(freed) INTO heirs, keys
        FROM (SELECT unnest(keys)) given (freed), LATERAL (
            SELECT ctid FROM ackord.work WHERE ackord.is_in_line(box, key, target, freed) AND turn >= 'waits'
            ORDER BY turn, seq LIMIT 1
        ) heir;
        EXIT WHEN heirs IS NULL;
        WITH heir AS (
            UPDATE ackord.work SET turn = 'holds', ready_at = due WHERE ctid = ANY (heirs) AND key IS NOT NULL
            RETURNING key
        )
        SELECT array_agg(key) INTO passed FROM heir;
        any_passed := any_passed OR passed IS NOT NULL;
        EXIT WHEN cardinality(passed) = cardinality(heirs);
        keys := ARRAY(SELECT unnest(keys) EXCEPT SELECT unnest(passed) COLLATE "default");
    END LOOP;
    RETURN any_passed;
END $$;

-- The keys that a dead message holds, or will when it is admitted.
CREATE FUNCTION ackord.blocked_keys() RETURNS TABLE (box integer, key text, seq bigint, followers bigint)
LANGUAGE sql STABLE SET enable_nestloop = off AS $$
    SELECT box, key, head, followers FROM (
        SELECT box, key, count(*) - 1 AS followers,
               coalesce(min(seq) FILTER (WHERE turn = 'holds'), min(seq)) AS head,
               array_agg(seq) FILTER (WHERE state = 'dead') AS dead
        FROM ackord.work WHERE (box, key) IN (SELECT box, key FROM ackord.work WHERE state = 'dead')
        GROUP BY box, key
    ) line WHERE head = ANY (dead)
$$;
