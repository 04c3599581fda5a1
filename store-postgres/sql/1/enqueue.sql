-- Enqueues a message in the caller's transaction, and returns its id.
CREATE FUNCTION ackord.enqueue(
    topic text, body bytea, exchange text DEFAULT NULL, key text DEFAULT NULL, id text DEFAULT NULL,
    headers jsonb DEFAULT NULL, expect text[] DEFAULT NULL, delay interval DEFAULT NULL,
    content_type text DEFAULT NULL, content_encoding text DEFAULT NULL, correlation_id text DEFAULT NULL,
    reply_to text DEFAULT NULL, type text DEFAULT NULL, priority integer DEFAULT NULL, ttl interval DEFAULT NULL,
    broadcast boolean DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    envelope text;
    delay_micros bigint;
    held record;
BEGIN
    -- Each transaction sets up anew every expression that it runs, so the usual message meets few and small ones.
    IF topic IS NOT NULL AND octet_length(body) <= 16777216
        AND '' NOT IN (topic, coalesce(key, '-'), coalesce(id, '-'), coalesce(exchange, '-'))
        AND octet_length(concat(topic, key, id, exchange, content_type)) <= 255
        AND num_nonnulls(headers, expect, delay, content_encoding, correlation_id, reply_to, type, priority, ttl,
                         broadcast) = 0
    THEN
        IF exchange IS NOT NULL OR content_type IS NOT NULL THEN
            envelope := '{' || concat_ws(',', '"exchange":' || to_json(exchange)::text,
                                         '"properties":{"content_type":' || to_json(content_type)::text || '}') || '}';
        END IF;
    ELSIF topic IS NULL OR body IS NULL THEN
        PERFORM ackord.refuse(format('the %s is null', CASE WHEN topic IS NULL THEN 'topic' ELSE 'body' END));
    -- An exchange may route by headers or to everyone, so only a queue's name cannot be empty.
    ELSIF ackord.check_name('id', id) AND ackord.check_name('key', key)
        AND (topic = '' AND exchange IS NOT NULL OR ackord.check_name('topic', topic))
        AND ackord.check_size('body', octet_length(body), 16777216)
    THEN
        envelope := nullif(ackord.envelope(exchange, headers, expect, delay, content_type, content_encoding,
                                           correlation_id, reply_to, type, priority, ttl, broadcast), '{}');
        delay_micros := ackord.millis('delay', delay) * 1000;
    END IF;
    IF id IS NULL THEN
        -- A UUIDv7: the milliseconds since 1970 and the version, then the tail of a random UUID with its variant.
        id := overlay(lpad(to_hex(floor(date_part('epoch', clock_timestamp()) * 1000)::bigint), 12, '0')
                      PLACING '-' FROM 9 FOR 0) || '-7' || right(gen_random_uuid()::text, 21);
    END IF;

    -- It goes round again only if clean-up removes the held message between the two statements.
    WHILE NOT ackord.put(id, topic, key, envelope, body, coalesce(delay_micros, 0)) LOOP
        SELECT * INTO held FROM ackord.held(ARRAY[id]);
        CONTINUE WHEN NOT FOUND;
        EXIT WHEN held.topic = topic AND held.key IS NOT DISTINCT FROM key AND coalesce(held.body = body, true)
            AND ackord.essence(held.envelope) = ackord.essence(envelope);
        RAISE 'the outbox already holds a different message with the id %; give this one another id', to_json(id)
            USING ERRCODE = 'unique_violation';
    END LOOP;
    RETURN id;
END $$;

-- An untyped literal resolves to this one.
CREATE FUNCTION ackord.enqueue(
    topic text, body text, exchange text DEFAULT NULL, key text DEFAULT NULL, id text DEFAULT NULL,
    headers jsonb DEFAULT NULL, expect text[] DEFAULT NULL, delay interval DEFAULT NULL,
    content_type text DEFAULT NULL, content_encoding text DEFAULT NULL, correlation_id text DEFAULT NULL,
    reply_to text DEFAULT NULL, type text DEFAULT NULL, priority integer DEFAULT NULL, ttl interval DEFAULT NULL,
    broadcast boolean DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN ackord.enqueue(topic, convert_to(body, 'UTF8'), exchange, key, id, headers, expect, delay, content_type,
                          content_encoding, correlation_id, reply_to, type, priority, ttl, broadcast);
END $$;

CREATE FUNCTION ackord.enqueue(
    topic text, body jsonb, exchange text DEFAULT NULL, key text DEFAULT NULL, id text DEFAULT NULL,
    headers jsonb DEFAULT NULL, expect text[] DEFAULT NULL, delay interval DEFAULT NULL,
    content_type text DEFAULT NULL, content_encoding text DEFAULT NULL, correlation_id text DEFAULT NULL,
    reply_to text DEFAULT NULL, type text DEFAULT NULL, priority integer DEFAULT NULL, ttl interval DEFAULT NULL,
    broadcast boolean DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN ackord.enqueue(topic, convert_to(body::text, 'UTF8'), exchange, key, id, headers, expect, delay,
                          coalesce(content_type, 'application/json'), content_encoding, correlation_id, reply_to, type,
                          priority, ttl, broadcast);
END $$;
