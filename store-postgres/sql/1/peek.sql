-- A row for each id, in order, which is all nulls unless its message is open.
CREATE FUNCTION ackord.peek(mailbox text, ids text[]) RETURNS TABLE (
    seq bigint, version bigint, leased boolean, state text, attempts bigint, error text, detail text
) LANGUAGE plpgsql AS $$
DECLARE
    target integer := ackord.box(mailbox);
BEGIN
    RETURN QUERY
    SELECT w.seq, w.version, w.lease_end IS NOT NULL, w.state, w.attempts, w.error, w.detail
    FROM unnest(ids) WITH ORDINALITY wanted (id, n) LEFT JOIN LATERAL (
        SELECT * FROM ackord.work w
        WHERE w.seq = (SELECT m.seq FROM ackord.messages m WHERE m.box = target AND m.id = wanted.id) LIMIT 1
    ) w ON true ORDER BY wanted.n;
END $$;

-- Whether a message is waiting and is not blocked, nor will be when it is admitted.
CREATE FUNCTION ackord.busy(mailbox text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    target integer := ackord.box(mailbox);
BEGIN
    RETURN EXISTS (
        SELECT FROM ackord.work WHERE box = target AND ready_at > '-infinity' AND state NOT IN ('confirmed', 'dead')
    ) OR EXISTS (
        SELECT FROM (
            SELECT key, min(seq) FROM ackord.work WHERE box = target AND ready_at <= '-infinity'
            GROUP BY key HAVING min(seq) = min(seq) FILTER (WHERE state <> 'dead')
        ) line
        WHERE NOT EXISTS (
            SELECT FROM ackord.work w WHERE ackord.is_in_line(box, w.key, target, line.key) AND turn = 'holds' OFFSET 0
        )
    );
END $$;
