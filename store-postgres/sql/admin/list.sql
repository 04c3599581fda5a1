-- $1 mailbox, $2 state, $3 topic, $4 key, $5 error, $6 older than, $7 newer than, $8 after, $9 newest first, $10 limit.
--
-- It follows a WITH that defines `candidate`. An unnamed statement is planned for its arguments, so the conditions and
-- the order that are not asked for fall away. OFFSET 0 keeps each join a look-up for one candidate.
SELECT m.seq, m.id, m.topic, m.key, m.created, coalesce(w.state, last.state), coalesce(w.attempts, last.attempts),
       coalesce(w.error, last.error), coalesce(w.detail, last.detail)
FROM candidate
LEFT JOIN LATERAL (SELECT * FROM ackord.work WHERE seq = candidate.seq OFFSET 0) w ON true
CROSS JOIN LATERAL (SELECT * FROM ackord.messages WHERE seq = candidate.seq OFFSET 0) m
LEFT JOIN LATERAL (
    SELECT * FROM ackord.history WHERE w.seq IS NULL AND seq = m.seq ORDER BY n DESC LIMIT 1
) last ON true
WHERE m.box = (SELECT ackord.box($1)) AND NOT m.discarded
    AND ($2 IS NULL OR coalesce(w.state, 'confirmed') = $2)
    AND ($3 IS NULL OR m.topic = $3)
    AND ($4 IS NULL OR m.key = $4)
    AND ($5 IS NULL OR strpos(coalesce(w.error, last.error), $5) > 0)
    AND ($6 IS NULL OR m.created <= now() - ackord.micros($6))
    AND ($7 IS NULL OR m.created > now() - ackord.micros($7))
    AND ($8 IS NULL OR CASE WHEN $9 THEN candidate.seq < $8 ELSE candidate.seq > $8 END)
ORDER BY CASE WHEN $9 THEN candidate.seq END DESC, CASE WHEN NOT $9 THEN candidate.seq END
LIMIT $10
