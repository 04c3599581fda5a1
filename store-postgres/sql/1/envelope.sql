-- The limits and the envelope of `ackord.enqueue`. They mirror `Message::validate` and `Message::envelope`.

-- Each check is true, or raises. A null passes.
CREATE FUNCTION ackord.check_size(field text, size bigint, most bigint) RETURNS boolean LANGUAGE sql
RETURN CASE WHEN size > most
    THEN ackord.refuse(format('the %s takes %s bytes, over the limit of %s', field, size, most)) ELSE true END;

CREATE FUNCTION ackord.check_name(field text, name text) RETURNS boolean LANGUAGE sql
RETURN CASE WHEN name = '' THEN ackord.refuse(format('the %s is empty', field))
    ELSE ackord.check_size(field, octet_length(name), 255) END;

CREATE FUNCTION ackord.millis(field text, span interval) RETURNS bigint LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF extract(epoch FROM span) < 0 THEN
        PERFORM ackord.refuse(format('the %s is negative', field));
    ELSIF extract(epoch FROM span) > 3650 * 86400 THEN
        PERFORM ackord.refuse(format('the %s is over the limit of ten years', field));
    END IF;
    RETURN ceil(extract(epoch FROM span) * 1000);
END $$;

CREATE FUNCTION ackord.is_whole(value jsonb, most numeric) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE WHEN value::text ~ '^[0-9]+$' THEN value::numeric <= most ELSE false END;

CREATE FUNCTION ackord.table_size(headers jsonb, depth integer) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(sum(1 + octet_length(key) + ackord.value_size(value, depth)), 0) FROM jsonb_each(headers)
        WHERE ackord.check_size('header name', octet_length(key), 255)
    );
END $$;

-- An object whose one member is a tag that fits, such as {"$bytes": "AA=="}, is a value that JSON lacks.
CREATE FUNCTION ackord.value_size(value jsonb, depth integer) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    tag text;
    content jsonb;
    string text;
BEGIN
    CASE jsonb_typeof(value)
    WHEN 'string' THEN RETURN 5 + octet_length(value #>> '{}');
    WHEN 'null' THEN RETURN 1;
    WHEN 'boolean' THEN RETURN 2;
    WHEN 'number' THEN
        IF abs(value::numeric) > 1.7976931348623157e308 THEN
            PERFORM ackord.refuse('a header holds a number that is over the limit of a 64-bit float');
        END IF;
        RETURN 9;
    WHEN 'object' THEN
        SELECT min(name) INTO tag FROM jsonb_object_keys(value) name HAVING count(*) = 1;
        content := value -> tag;
        string := CASE WHEN jsonb_typeof(content) = 'string' THEN content #>> '{}' END;
        IF tag = '$bytes' AND length(string) % 4 = 0
            AND string ~ '^[A-Za-z0-9+/]*([AQgw]==|[AEIMQUYcgkosw048]=)?$'
        THEN
            RETURN 5 + octet_length(decode(string, 'base64'));
        ELSIF tag = '$timestamp' AND ackord.is_whole(content, 18446744073709551615)
            OR tag = '$float' AND string ~* '^[-+]?(inf|infinity|nan|([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?)$'
            OR tag = '$decimal' AND content -> 2 IS NULL AND ackord.is_whole(content -> 0, 255)
                AND ackord.is_whole(content -> 1, 4294967295)
        THEN
            RETURN 9;
        ELSIF tag = '$table' AND jsonb_typeof(content) = 'object' THEN
            value := content;
        END IF;
    ELSE
    END CASE;
    IF depth >= 32 THEN
        PERFORM ackord.refuse('a header nests deeper than the limit of 32 levels');
    ELSIF jsonb_typeof(value) = 'object' THEN
        RETURN 5 + ackord.table_size(value, depth + 1);
    END IF;
    RETURN 5 + (SELECT coalesce(sum(ackord.value_size(item, depth + 1)), 0) FROM jsonb_array_elements(value) item);
END $$;

CREATE FUNCTION ackord.envelope(
    exchange text, headers jsonb, expect text[], delay interval, content_type text, content_encoding text,
    correlation_id text, reply_to text, type text, priority integer, ttl interval, broadcast boolean
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    envelope jsonb := '{}';
    consumer text;
BEGIN
    IF exchange IS NOT NULL AND ackord.check_name('exchange', exchange) THEN
        envelope := jsonb_build_object('exchange', exchange);
    END IF;
    IF num_nonnulls(content_type, content_encoding, correlation_id, reply_to, type, priority, ttl) > 0 THEN
        IF greatest(octet_length(content_type), octet_length(content_encoding), octet_length(correlation_id),
                    octet_length(reply_to), octet_length(type)) > 255
        THEN
            PERFORM ackord.check_size(field, octet_length(value), 255) FROM unnest(
                '{content type, content encoding, correlation id, reply-to, type}'::text[],
                ARRAY[content_type, content_encoding, correlation_id, reply_to, type]) property (field, value);
        ELSIF priority NOT BETWEEN 0 AND 255 THEN
            PERFORM ackord.refuse('the priority is outside the limits of 0 to 255');
        END IF;
        envelope := envelope || jsonb_strip_nulls(jsonb_build_object('properties', jsonb_build_object(
            'content_type', content_type, 'content_encoding', content_encoding, 'correlation_id', correlation_id,
            'reply_to', reply_to, 'type', type, 'priority', priority, 'ttl_ms', ackord.millis('time to live', ttl))));
    END IF;
    IF num_nonnulls(headers, expect, delay, broadcast) = 0 THEN
        RETURN envelope;
    END IF;

    IF cardinality(expect) > 64 THEN
        PERFORM ackord.refuse('the message expects more consumers than the limit of 64');
    ELSIF array_ndims(expect) > 1 THEN
        PERFORM ackord.refuse('expect must be a flat array of names');
    END IF;
    FOREACH consumer IN ARRAY coalesce(expect, '{}') LOOP
        IF ackord.check_name('consumer name', coalesce(consumer, '')) AND strpos(consumer, ',') > 0 THEN
            PERFORM ackord.refuse('the consumer name contains '','', which is not allowed there');
        END IF;
    END LOOP;
    envelope := envelope || jsonb_strip_nulls(jsonb_build_object(
        'expect', nullif(expect, '{}'), 'delay_ms', ackord.millis('delay', delay),
        'broadcast', nullif(broadcast, false)));

    IF jsonb_typeof(headers) NOT IN ('object', 'null') THEN
        PERFORM ackord.refuse('the headers must be a JSON object');
    ELSIF headers NOT IN ('{}', 'null') THEN
        PERFORM ackord.check_size('set of headers', ackord.table_size(headers, 0), 65536);
        envelope := envelope || jsonb_build_object('headers', headers);
    END IF;
    RETURN envelope;
END $$;

-- What of an envelope makes one message differ from another: all but the trace context.
CREATE FUNCTION ackord.essence(envelope text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    parsed jsonb;
BEGIN
    parsed := coalesce(envelope, '{}');
    RETURN parsed || jsonb_build_object(
        'headers', coalesce(parsed -> 'headers', '{}') - '{traceparent, tracestate}'::text[]);
EXCEPTION WHEN untranslatable_character THEN
    -- Rust wrote a NUL in it, so no message from SQL can be the same.
    RETURN NULL;
END $$;
