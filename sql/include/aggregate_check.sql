-- Runs aggregates over table "events" as a stream and as a batch, and lists
-- where they differ.  Results are compared as text, so that scales count.
-- The caller supplies that table and "samples", whose rows are fed to it in
-- order of "id", over several batches and a restart.
CREATE PROCEDURE check_aggregates(calls text[], keys text DEFAULT 'g', windows text DEFAULT '')
LANGUAGE plpgsql AS $$
DECLARE
    targets text := (SELECT string_agg(format('%s AS a%s', c, n), ', ') FROM unnest(calls) WITH ORDINALITY u(c, n));
    texts text := (SELECT string_agg(format('pg_typeof(a%1$s) || '' '' || a%1$s::text', n), ', ')
                   FROM generate_subscripts(calls, 1) n);
    queries text[] := '{vectorized, general}';
    query text;
    difference record;
    compared bigint;
BEGIN
    TRUNCATE events;
    FOREACH query IN ARRAY queries LOOP
        PERFORM set_config('streaming.vectorize', (query = 'vectorized')::text, true);
        PERFORM streaming.create_query(query,
            format('SELECT %1$s, %2$s FROM events %3$s GROUP BY %1$s', keys, targets, windows),
            output_mode => 'update');
        COMMIT;
    END LOOP;

    FOR part IN 0..3 LOOP
        INSERT INTO events SELECT * FROM samples WHERE id * 4 / (SELECT max(id) + 1 FROM samples) = part ORDER BY id;
        COMMIT;
        FOREACH query IN ARRAY queries LOOP
            PERFORM streaming.process_all_available(query, '3 minutes');
            COMMIT;
            CONTINUE WHEN part <> 1;
            PERFORM streaming.stop_query(query);
            COMMIT;
            PERFORM streaming.start_query(query);
            COMMIT;
        END LOOP;
    END LOOP;

    -- Sorted beforehand, each group's rows reach the aggregates in order of arrival.
    -- From 16 on, one aggregate's ORDER BY would otherwise sort the rows for all.
    PERFORM set_config(name, 'off', true) FROM pg_settings WHERE name = 'enable_presorted_aggregate';
    EXECUTE format('CREATE TABLE batch AS SELECT %1$s, %2$s FROM (SELECT * FROM events %3$s ORDER BY %1$s, id) s GROUP BY %1$s',
                   keys, targets, windows);
    FOREACH query IN ARRAY queries LOOP
        compared := 0;
        FOR difference IN EXECUTE format(
            'SELECT key, call, expected, actual
             FROM (SELECT ROW(%1$s)::text AS key, ARRAY[%2$s] AS results FROM batch) b
             FULL JOIN (SELECT ROW(%1$s)::text AS key, ARRAY[%2$s] AS results FROM %3$I) s USING (key),
             unnest($1, b.results, s.results) u(call, expected, actual)', keys, texts, query) USING calls
        LOOP
            compared := compared + 1;
            IF difference.expected IS DISTINCT FROM difference.actual THEN
                RAISE INFO 'differs in %: %', query, difference;
            END IF;
        END LOOP;
        RAISE INFO '%: compared % groups', query, compared / cardinality(calls);
        PERFORM streaming.drop_query(query, drop_sink => true);
        COMMIT;
    END LOOP;
    DROP TABLE batch;
END $$;
