-- Removes at most `most` messages that were closed more than `age` ago, or only their bodies, and returns how many.
CREATE FUNCTION ackord.prune(mailbox text, bodies_only boolean, age bigint, most bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    target integer := ackord.box(mailbox);
    cutoff timestamptz := clock_timestamp() - ackord.micros(age);
    is_stripped boolean;
    batch record;
    room bigint := most;
    whole tid[] := '{}';
    taken bigint[] := '{}';
    number bigint;
BEGIN
    FOREACH is_stripped IN ARRAY CASE WHEN bodies_only THEN '{f}' ELSE '{t,f}' END::boolean[] LOOP
        FOR batch IN
            SELECT ctid, * FROM ackord.closed WHERE box = target AND stripped = is_stripped AND at <= cutoff
            ORDER BY at LIMIT room FOR UPDATE SKIP LOCKED
        LOOP
            IF batch.count > room THEN
                -- What does not fit becomes a batch of its own.
                INSERT INTO ackord.closed (at, box, count, discarded, stripped, seqs)
                VALUES (batch.at, target, batch.count - room, batch.discarded, is_stripped, batch.seqs[room + 1:]);
                UPDATE ackord.closed SET count = room, seqs = seqs[:room] WHERE ctid = batch.ctid
                RETURNING ctid, * INTO batch;
            END IF;
            whole := whole || batch.ctid;
            FOREACH number IN ARRAY batch.seqs LOOP
                taken := taken || number;
            END LOOP;
            room := room - batch.count;
            EXIT WHEN room = 0;
        END LOOP;
    END LOOP;

    IF bodies_only THEN
        UPDATE ackord.messages SET body = NULL WHERE seq = ANY (taken);
        UPDATE ackord.closed SET stripped = true WHERE ctid = ANY (whole);
    ELSE
        DELETE FROM ackord.history WHERE seq = ANY (taken);
        DELETE FROM ackord.messages WHERE seq = ANY (taken);
        DELETE FROM ackord.closed WHERE ctid = ANY (whole);
    END IF;
    RETURN most - room;
END $$;

-- Merges the next few thousand small rows of `closed` into large ones, and says whether more are left. A merged row
-- stays within one minute and takes the latest time of its parts, so no message is pruned early.
--
-- It keeps a minute behind the clock, for transactions still to commit. A row that commits even later stays as it is.
CREATE FUNCTION ackord.merge_closed(mailbox text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    horizon CONSTANT timestamptz := date_trunc('minute', now() - interval '1 minute', 'UTC');
    through timestamptz := horizon;
    since timestamptz;
    target integer;
    is_stripped boolean;
BEGIN
    SELECT box, merged_through INTO target, since FROM ackord.mailboxes
    WHERE name = mailbox AND merged_through <> horizon FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOREACH is_stripped IN ARRAY '{t,f}'::boolean[] LOOP
        through := least(through, (
            SELECT at FROM ackord.closed WHERE box = target AND stripped = is_stripped AND at > since AND at <= through
            ORDER BY at OFFSET 5000 LIMIT 1
        ));
    END LOOP;

    -- This may wait for `ackord.prune`, which never waits for it.
    WITH small AS (
        DELETE FROM ackord.closed
        WHERE box = target AND stripped IN (false, true) AND at > since AND at <= through AND count < 100
        RETURNING at, date_trunc('minute', at, 'UTC') AS minute, discarded, stripped, seqs
    )
    INSERT INTO ackord.closed (at, box, count, discarded, stripped, seqs)
    SELECT max(at), target, count(*), discarded, stripped, array_agg(seq) FROM (
        SELECT at, minute, discarded, stripped, seq,
               (row_number() OVER (PARTITION BY minute, discarded, stripped ORDER BY at) - 1) / 1000 AS part
        FROM small, unnest(seqs) seq
    ) message GROUP BY minute, discarded, stripped, part;
    UPDATE ackord.mailboxes SET merged_through = through WHERE box = target;
    RETURN through < horizon;
END $$;
