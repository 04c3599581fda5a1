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
