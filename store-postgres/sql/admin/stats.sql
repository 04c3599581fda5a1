-- For each mailbox and state: the count, the age in microseconds of the oldest that waits, and the blocked keys.
SELECT name, state, sum(count)::bigint,
       (date_part('epoch', now() - min(since) FILTER (WHERE state NOT IN ('confirmed', 'dead'))) * 1e6)::bigint,
       coalesce(blocked.keys, 0)
FROM (
    SELECT box, state, count(*), min(since) AS since FROM ackord.work GROUP BY box, state
    UNION ALL
    SELECT box, 'confirmed', coalesce(sum(count) FILTER (WHERE NOT discarded), 0), NULL FROM ackord.closed GROUP BY box
) part
JOIN ackord.mailboxes USING (box)
LEFT JOIN (SELECT box, count(*) AS keys FROM ackord.blocked_keys() GROUP BY box) blocked USING (box)
GROUP BY name, state, blocked.keys
