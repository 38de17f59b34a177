-- The pieces of a split query as streams, and when a merged window is final.
\set ECHO none
\set schema whole
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\i sql/include/outcome.sql
\i sql/include/batch_check.sql
\i sql/include/split_check.sql
\set SHOW_CONTEXT never
CREATE DOMAIN digit AS int NOT NULL CHECK (VALUE < 10);

CREATE PROCEDURE check_streams(query text, mode text, dealt text, batch text DEFAULT NULL, INOUT result text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    split streaming.query_split := split_of(query, mode, ARRAY[dealt]);
BEGIN
    CALL create_split(split);
    COMMIT;
    IF mode = 'retract' THEN
        CALL settle();
        DELETE FROM a WHERE id % 4 = 0;
        FOR node IN 1 .. 3 LOOP
            EXECUTE on_node('DELETE FROM whole.a WHERE id % 4 = 0', split, node);
        END LOOP;
    ELSIF mode = 'append' THEN
        PERFORM streaming.advance_watermark('node_' || node, 'infinity') FROM generate_series(1, 3) node;
    END IF;
    COMMIT;
    CALL settle();
    result := format('%s stages, %s rows, %s', split.stages, (SELECT count(*) FROM merged),
                     coalesce(difference(selected_columns(coalesce(batch, query), 'merged'), coalesce(batch, query)), 'right'));
    IF mode = 'append' THEN
        result := format('%s, %s in state', result, (SELECT coalesce(sum(num_rows_total), 0) FROM streaming.state_operator_progress JOIN streaming.queries USING (name)
                                                     WHERE name = 'merged' AND batch_id = last_batch_id));
    END IF;
    COMMIT;
    CALL drop_split();
END $$;

\set ECHO queries
CALL check_streams($$SELECT window_start, v::digit, avg(k), count(DISTINCT t) FROM a, streaming.hop(ts, '1 minute', '20 seconds') GROUP BY 1, 2 HAVING count(*) > 2$$, 'append', 'k');
CALL check_streams($$SELECT ts, count(*) FROM a GROUP BY ts$$, 'append', NULL);
CALL check_streams($$SELECT * FROM (SELECT window_start, window_end, k, rank() OVER (PARTITION BY window_start ORDER BY count(*) DESC)
                                    FROM a, streaming.tumble(ts, '1 minute') GROUP BY 1, 2, 3) s WHERE rank <= 2$$, 'append', 'k');
CALL check_streams($$SELECT DISTINCT ON (window_end, t) window_end, t, id FROM a, streaming.tumble(ts, '1 minute') ORDER BY window_end, t, v, id$$, 'append', 'k');
CALL check_streams($$SELECT window_start, count(*) FROM a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + interval '9 seconds', streaming.tumble(a.ts, '30 seconds')
                     GROUP BY 1$$, 'append', 'k');
CALL check_streams($$SELECT w.window_start, max(n) FROM (SELECT window_start AS at, window_end, count(*) AS n FROM a, streaming.tumble(ts, '10 seconds') GROUP BY 1, 2, k) s,
                     streaming.tumble(at, '1 minute') w GROUP BY 1$$, 'append', 'k');
CALL check_streams($$SELECT window_end, sum(count(*)) OVER (ORDER BY window_end) FROM a, streaming.tumble(ts, '20 seconds') GROUP BY 1$$, 'append', NULL);
CALL check_streams($$SELECT sum(n), count(*) FROM (SELECT k, count(*) AS n FROM a, streaming.session(ts, '1 hour') GROUP BY k, window_end) s$$, 'update', 'k',
                   'SELECT count(*)::numeric AS sum, count(DISTINCT k) + 1 AS count FROM a WHERE ts IS NOT NULL');
CALL check_streams($$SELECT stddev(v), round(corr(v, id)::numeric, 9) AS r, min(t) FROM a GROUP BY k$$, 'update', 'v');
CALL check_streams($$SELECT k, name, count(*) FROM a JOIN names USING (k) GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 3$$, 'complete', NULL);
CALL check_streams($$SELECT count(*) FROM a GROUP BY k$$, 'update', 'k');
CALL check_streams($$SELECT t, max(id), count(DISTINCT v), round(var_pop(v::float8)::numeric, 9) AS spread FROM a GROUP BY t$$, 'retract', 'k');
\set ECHO none

CREATE PROCEDURE start_empty(query text, source streaming.source_spec, options jsonb DEFAULT '{}') LANGUAGE sql AS $$
    TRUNCATE any_1.c, any_2.c, any_3.c;
    CALL create_split(streaming.split_query(query, ARRAY[source], 'append', options, '{NULL}', '{part_1,part_2,part_3}'));
$$;
CREATE PROCEDURE arrive(node int, VARIADIC times timestamptz[]) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO any_%s.c SELECT 1, unnest($1), 1', node) USING times;
    COMMIT;
    CALL settle();
END $$;

\echo A window waits for a node without rows, and for the slowest
CALL start_empty($$SELECT window_start, count(*), sum(10 / k) FROM c, streaming.tumble(ts, '1 hour') GROUP BY 1$$, streaming.source('c', 'ts', '5 minutes'), '{"on_error": "skip"}');
CALL arrive(1, '2024-05-01 09:10', '2024-05-01 10:10', '2024-05-01 14:00');
CALL arrive(2, '2024-05-01 09:20', '2024-05-01 11:05');
SELECT count(*) FROM merged;
CALL arrive(3, '2024-05-01 10:04:59');
SELECT count(*) FROM merged;
INSERT INTO any_3.c VALUES (1, '2024-05-01 09:30', 0);
CALL arrive(3, '2024-05-01 09:30', '2024-05-01 10:05');
TABLE merged;
\echo A mark comes only when a window closes
CALL arrive(3, '2024-05-01 10:30');
SELECT window_start, count, is_row FROM part_3 ORDER BY 1, 2;
SELECT count(*) FROM streaming.verify_query('node_1');
\echo advance_watermark carries through
SELECT streaming.advance_watermark('node_3', '2024-05-01 11:00');
CALL settle();
SELECT * FROM merged ORDER BY 1;
SELECT streaming.advance_watermark('node_' || node, 'infinity') FROM generate_series(1, 3) node;
CALL settle();
SELECT * FROM merged ORDER BY 1;
SELECT watermark, total_late_rows FROM streaming.queries WHERE name = 'merged';
CALL drop_split();

\echo A month closes at its real end
CALL start_empty($$SELECT window_start, count(*) FROM c, streaming.tumble(ts, '1 month', timezone => 'Europe/Berlin') GROUP BY 1$$, streaming.source('c', 'ts', '0'));
CALL arrive(1, '2023-02-10', '2023-02-28 23:00');
CALL arrive(2, '2023-02-28 23:00');
CALL arrive(3, '2023-02-28 22:59:59');
SELECT count(*) FROM merged;
CALL arrive(3, '2023-02-28 23:00');
TABLE merged;
CALL drop_split();

\echo A later step can close by the start of a month
CALL start_empty($$SELECT window_start, window_end, sum(count(*)) OVER (PARTITION BY window_start)
                   FROM c, streaming.tumble(ts, '1 month', timezone => 'Europe/Berlin') GROUP BY 1, 2$$, streaming.source('c', 'ts', '0'));
CALL arrive(1, '2023-02-10', '2023-03-10');
CALL arrive(2, '2023-03-10');
CALL arrive(3, '2023-02-28 22:59:59');
SELECT count(*) FROM merged;
CALL arrive(3, '2023-02-28 23:00');
TABLE merged;
CALL drop_split();

\echo Groups close by the window, also where a node sends each time for a DISTINCT
CALL start_empty($$SELECT window_end, count(DISTINCT ts) FROM c, streaming.tumble(ts, '1 hour') GROUP BY 1$$, streaming.source('c', 'ts', '0'));
SELECT format('CALL arrive(%s, %L)', node, time) FROM unnest('{2024-05-01 09:10, 2024-05-01 09:20, 2024-05-01 10:00}'::text[]) time, generate_series(1, 3) node
ORDER BY time, node \gexec
TABLE merged;

\echo A row of the last year is a wrong clock like any other, and ends nothing
SELECT format('CALL arrive(%s, %L)', node, '294276-01-01') FROM generate_series(1, 3) node \gexec
SELECT name, watermark FROM streaming.queries WHERE name IN ('merged', 'node_1') ORDER BY 1;
CALL drop_split();

\echo A date closes at the end of its day
SET TimeZone = 'America/Los_Angeles';
CALL start_empty($$SELECT ts::date AS day, count(*) FROM c GROUP BY 1$$, streaming.source('c', 'ts::date', '0'));
CALL arrive(1, '2023-02-10', '2023-02-11');
CALL arrive(2, '2023-02-11');
CALL arrive(3, '2023-02-10 23:59');
SELECT count(*) FROM merged;
CALL arrive(3, '2023-02-11');
TABLE merged;
SELECT streaming.advance_watermark('node_' || node, 'infinity') FROM generate_series(1, 3) node;
CALL settle();
SELECT * FROM merged ORDER BY 1;
SELECT watermark, streaming.last_progress(name) IS NOT NULL FROM streaming.queries WHERE name = 'merged';
SELECT count(*) > 0 FROM streaming.progress WHERE name = 'merged' AND max_event_time > '9999-01-01';
CALL drop_split();

\echo So it does where each group is on one node
TRUNCATE k_1.c, k_2.c, k_3.c;
CALL create_split(streaming.split_query($$SELECT ts::date AS day, k, sum(count(*)) OVER (ORDER BY ts::date::timestamp) FROM c GROUP BY 1, 2$$,
                                        ARRAY[streaming.source('c', 'ts::date', '0')], 'append', '{}', '{k}', '{part_1,part_2,part_3}'));
SELECT format('INSERT INTO k_%s.c VALUES (1, %L, %1$s)', node, day), 'CALL settle()'
FROM unnest('{2023-02-10,2023-02-11,2023-02-12}'::date[]) day, generate_series(1, 3) node ORDER BY day, node \gexec
SELECT * FROM merged ORDER BY 1, 2;
CALL drop_split();
SET TimeZone = 'UTC';

\echo The clock speaks for a node that has nothing to emit
CALL start_empty($$SELECT count(*) FROM c, streaming.tumble(ts, '1 second') GROUP BY window_end$$, streaming.source('c', 'ts', '0', idle_timeout => '0'));
CALL settle();
INSERT INTO any_1.c VALUES (1, now(), 1);
-- A loop in one statement would hold the clock.
SELECT 'SELECT FROM pg_sleep(CASE WHEN EXISTS (TABLE merged) THEN 0 ELSE 0.05 END)' FROM generate_series(1, 600) \gexec
TABLE merged;
CALL drop_split();

\echo Option watermark_column
SELECT outcome(format('SELECT streaming.create_query(''q'', %L, sources_of(''a'', ''''), %L, options => %L)', query, mode, jsonb_build_object('watermark_column', name)))
FROM (VALUES ('SELECT ts, k FROM a', 'append', 'TS'), ('SELECT ts, k FROM a', 'append', 'time'), ('SELECT ts, k FROM a', 'append', 'k'),
             ('SELECT ts, v::digit FROM a', 'append', 'ts'),
             ('SELECT ts FROM a', 'append', 'ts'), ('SELECT ts, count(*) FROM a GROUP BY ts', 'update', 'ts')) cases (query, mode, name);
CREATE TABLE copied (ts timestamptz, id int);
SELECT FROM streaming.create_query('q', 'SELECT ts, id FROM c WHERE id = 1', ARRAY[streaming.source('c', 'ts', '1 second')],
                                   options => '{"watermark_column": "ts", "foreach_batch": "INSERT INTO copied TABLE batch"}');
SELECT FROM streaming.process_all_available('q');
SELECT * FROM copied ORDER BY ts;
SELECT FROM streaming.drop_query('q');
\echo A mark is not rounded up to the precision of its column
CREATE TABLE seconds AS SELECT timestamptz(0) '2024-05-01 09:00:05' AS ts;
TRUNCATE copied;
SELECT FROM streaming.create_query('q', 'SELECT ts, count(*) FROM seconds GROUP BY ts', ARRAY[streaming.source('seconds', 'ts', '300 ms')], 'append',
                                   options => '{"watermark_column": "ts", "foreach_batch": "INSERT INTO copied TABLE batch"}');
SELECT FROM streaming.process_all_available('q');
TABLE copied;
SELECT FROM streaming.drop_query('q');
SELECT FROM streaming.create_query('q', 'SELECT ts, id FROM c', ARRAY[streaming.source('c', 'ts', '1 second')], start => false);
SELECT outcome($$SELECT streaming.alter_query('q', options => '{"watermark_column": "id"}')$$);

SELECT FROM streaming.drop_query('q');
SELECT format('DROP SCHEMA %I CASCADE', nspname) FROM pg_namespace WHERE nspname ~ '^(whole|(id|ts|k|v|t|any)_[123])$' \gexec
