-- The message $2 of the mailbox $1: its content, its times, its blocker, its progress if it is open, and its history.
SELECT m.id, m.topic, m.key, m.envelope, m.body, m.created, w.due,
       CASE WHEN w.seq IS NULL THEN coalesce((
           SELECT at FROM ackord.closed
           WHERE box = m.box AND stripped = (m.body IS NULL) AND at >= m.created AND m.seq = ANY (seqs)
           ORDER BY at LIMIT 1
       ), m.created) END,
       CASE WHEN w.turn IN ('new', 'waits') THEN (
           SELECT id FROM ackord.messages WHERE seq = coalesce(
               (SELECT seq FROM ackord.work WHERE ackord.is_in_line(box, key, w.box, w.key) AND turn = 'holds' LIMIT 1),
               (SELECT min(seq + 0) FROM ackord.work
                WHERE box = w.box AND ready_at <= '-infinity' AND key = w.key AND seq < w.seq))
       ) END,
       w.state, w.attempts, w.error, w.detail, history.*
FROM ackord.messages m
LEFT JOIN ackord.work w ON w.seq = m.seq
CROSS JOIN LATERAL (
    SELECT array_agg(at), array_agg(state), array_agg(attempts), array_agg(error), array_agg(detail)
    FROM (SELECT * FROM ackord.history WHERE seq = m.seq ORDER BY n) moment
) history (times, states, attempts, errors, details)
WHERE m.box = ackord.box($1) AND m.id = $2 AND NOT m.discarded
