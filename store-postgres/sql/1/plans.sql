-- A session keeps a function's plans, and a queue's tables go from empty to huge between two ANALYZEs. So each
-- statement is written to have one index that fits, and these settings leave the planner nothing else.
DO $$
DECLARE
    entry text;
BEGIN
    FOREACH entry IN ARRAY
        '{append, held, claim, contents, watch, renew, finish, settle, prune, merge_closed, peek, busy, pass_on}'::text[]
    LOOP
        EXECUTE format(
            'ALTER FUNCTION ackord.%I SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off '
            'SET plan_cache_mode = force_generic_plan', entry);
    END LOOP;
END $$;
ALTER FUNCTION ackord.append SET enable_memoize = off SET enable_sort = off;
ALTER FUNCTION ackord.claim SET enable_memoize = off SET enable_sort = off;
