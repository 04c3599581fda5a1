WITH candidate AS (
    SELECT seq FROM ackord.work WHERE strpos(error, $5) > 0
    UNION
    SELECT seq FROM ackord.history WHERE strpos(error, $5) > 0
)
