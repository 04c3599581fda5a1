-- The conditions are repeated here so that a message which fails them costs no look-up.
WITH candidate AS (
    SELECT seq FROM ackord.messages
    WHERE box = (SELECT ackord.box($1)) AND ($3 IS NULL OR topic = $3) AND ($4 IS NULL OR key = $4)
        AND ($6 IS NULL OR created <= now() - ackord.micros($6))
        AND ($7 IS NULL OR created > now() - ackord.micros($7))
)
