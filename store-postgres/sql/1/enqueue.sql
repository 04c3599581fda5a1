-- Enqueues a message in the caller's transaction, and returns its id.
CREATE FUNCTION ackord.enqueue(
    topic text, body bytea, exchange text DEFAULT NULL, key text DEFAULT NULL, id text DEFAULT NULL,
    headers jsonb DEFAULT NULL, expect text[] DEFAULT NULL, delay interval DEFAULT NULL,
    content_type text DEFAULT NULL, content_encoding text DEFAULT NULL, correlation_id text DEFAULT NULL,
    reply_to text DEFAULT NULL, type text DEFAULT NULL, priority integer DEFAULT NULL, ttl interval DEFAULT NULL,
    broadcast boolean DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    envelope jsonb;
    held ackord.messages;
BEGIN
    -- Each transaction sets up anew every expression that it runs, so the usual message meets few and small ones.
    IF (least(octet_length(topic), octet_length(key), octet_length(id)) > 0
        AND greatest(octet_length(topic), octet_length(key), octet_length(id)) <= 255
        AND topic IS NOT NULL AND octet_length(body) <= 16777216) IS NOT true
    THEN
        IF topic IS NULL OR body IS NULL THEN
            PERFORM ackord.refuse(format('the %s is null', CASE WHEN topic IS NULL THEN 'topic' ELSE 'body' END));
        END IF;
        -- An exchange may route by headers or to everyone, so only a queue's name cannot be empty.
        PERFORM ackord.check_name('id', id), ackord.check_name('key', key),
                ackord.check_name('topic', CASE WHEN exchange IS NULL OR topic <> '' THEN topic END),
                ackord.check_size('body', octet_length(body), 16777216);
    END IF;
    IF num_nonnulls(exchange, headers, expect, delay, content_type, content_encoding, correlation_id, reply_to, type,
                    priority, ttl, broadcast) > 0
    THEN
        envelope := nullif(ackord.envelope(exchange, headers, expect, delay, content_type, content_encoding,
                                           correlation_id, reply_to, type, priority, ttl, broadcast), '{}');
    END IF;
    IF id IS NULL THEN
        -- A UUIDv7: the milliseconds since 1970 and the version, then the tail of a random UUID with its variant.
        id := overlay(lpad(to_hex(floor(date_part('epoch', clock_timestamp()) * 1000)::bigint), 12, '0')
                      PLACING '-' FROM 9 FOR 0) || '-7' || right(gen_random_uuid()::text, 21);
    END IF;

    -- It goes round again only if clean-up removes the held message between the two statements.
    WHILE NOT ackord.put(id, topic, key, envelope::text, body, coalesce((envelope -> 'delay_ms')::bigint, 0) * 1000) LOOP
        SELECT * INTO held FROM ackord.held(ARRAY[id]);
        CONTINUE WHEN NOT FOUND;
        EXIT WHEN held.topic = topic AND held.key IS NOT DISTINCT FROM key AND coalesce(held.body = body, true)
            AND ackord.essence(held.envelope) = ackord.essence(envelope::text);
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
