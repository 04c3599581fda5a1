-- Only a confirmed message can be closed, so a list of any other state needs only the smaller table.
WITH candidate AS (SELECT seq FROM ackord.work WHERE state = $2 AND box = (SELECT ackord.box($1)))
