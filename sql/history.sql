-- The rows that were there before a query, and cutting input into batches.
SET client_min_messages = warning;
CREATE SCHEMA history;
SET search_path = history;

CREATE FUNCTION history_is_copied(source_table regclass) RETURNS SETOF boolean LANGUAGE sql AS $$
    SELECT history_rows IS NOT NULL
    FROM streaming.captured_tables JOIN streaming.query_sources USING (capture)
    JOIN streaming.source_positions USING (query, source)
    WHERE relation = source_table AND with_history
$$;

-- A small table is copied at once: with its NULLs, its toasted values and a column that older rows lack.
CREATE TABLE small (flag boolean, dropped int, note text, id bigint, tiny smallint, span interval);
INSERT INTO small
SELECT nullif(n % 3, 0) = 1, n, CASE WHEN n % 5 > 0 THEN repeat('x', n % 200) END, n, nullif(n % 7, 0), n * interval '1 s'
FROM generate_series(1, 2500) n;
INSERT INTO small (id, note) SELECT 0, string_agg(md5(n::text), '') FROM generate_series(1, 10000) n;
ALTER TABLE small DROP COLUMN dropped, ADD COLUMN added text DEFAULT 'old';
INSERT INTO small (id, added) VALUES (-1, 'new');
DELETE FROM small WHERE id % 100 = 1;
CREATE TABLE small_then AS SELECT added, span, id, note, tiny FROM small;

SELECT streaming.create_query('earliest', 'SELECT added, span, id, note, tiny FROM small', start => false) IS NOT NULL AS created;
SELECT streaming.create_query('latest', 'SELECT id FROM small',
           ARRAY[streaming.source('small', start_from => 'latest')]) IS NOT NULL AS created;
SELECT history_is_copied('small');
TRUNCATE small;
INSERT INTO small (id) VALUES (9999);
SELECT lag_rows, backlog_bytes > 0 AS has_bytes FROM streaming.queries WHERE name = 'earliest';
SELECT streaming.start_query('earliest') IS NOT NULL AS started;
SELECT streaming.process_all_available('earliest'), streaming.process_all_available('latest');
SELECT count(*) FROM earliest;
(TABLE earliest EXCEPT ALL TABLE small_then) UNION ALL (TABLE small_then EXCEPT ALL TABLE earliest);
TABLE latest;
SELECT streaming.drop_query('earliest'), streaming.drop_query('latest');

-- A large one is copied by the worker, as it stands then; rows captured meanwhile count once.
CREATE TABLE large (id int, padding char(500)) WITH (fillfactor = 10);
INSERT INTO large SELECT n, '' FROM generate_series(1, 1500) n;
SELECT streaming.create_query('totals', 'SELECT count(*), sum(id) FROM large', start => false) IS NOT NULL AS created;
SELECT history_is_copied('large');
SELECT lag_rows > 0 AS lags FROM streaming.queries WHERE name = 'totals';
INSERT INTO large SELECT n, '' FROM generate_series(1501, 1600) n;
DELETE FROM large WHERE id <= 10;
SELECT streaming.start_query('totals') IS NOT NULL AS started;
SELECT streaming.process_all_available('totals');
INSERT INTO large VALUES (1601);
SELECT streaming.process_all_available('totals');
TABLE totals UNION ALL SELECT count(*), sum(id) FROM large;
SELECT streaming.drop_query('totals');

-- A row limit cuts history and chunks anywhere, and keeps the order.
CREATE TABLE numbers (id int);
INSERT INTO numbers SELECT generate_series(1, 1500);
CREATE TABLE limited (id int, arrival serial);
SELECT streaming.create_query('limited', 'SELECT id FROM numbers',
           ARRAY[streaming.source('numbers', max_rows_per_batch => 700)], sink => 'limited', start => false) IS NOT NULL AS created;
INSERT INTO numbers SELECT generate_series(1501, 4000);
BEGIN;
INSERT INTO numbers SELECT generate_series(1, 2000);
ROLLBACK;
INSERT INTO numbers VALUES (4001);
INSERT INTO numbers SELECT generate_series(4002, 4300);
SELECT streaming.start_query('limited') IS NOT NULL AS started;
SELECT streaming.process_all_available('limited');
SELECT batch_id, start_offset, end_offset, latest_offset, num_input_rows
FROM streaming.source_progress WHERE name = 'limited' ORDER BY batch_id;
SELECT count(*), bool_and(id = arrival) AS in_order FROM limited;
SELECT streaming.drop_query('limited');

-- The same for random limits and transactions, with restarts.
SELECT setseed(0.5);
DO $$
DECLARE
    row_limit int;
    wrong boolean;
BEGIN
    FOREACH row_limit IN ARRAY '{37, 512, 1024, 1025}'::int[] LOOP
        TRUNCATE numbers, limited RESTART IDENTITY;
        INSERT INTO numbers SELECT generate_series(1, (random() * 2100)::int);
        PERFORM streaming.create_query('limited', 'SELECT id FROM numbers',
                    ARRAY[streaming.source('numbers', max_rows_per_batch => row_limit)], sink => 'limited');
        COMMIT;
        FOR round IN 1..12 LOOP
            INSERT INTO numbers SELECT (SELECT count(*) FROM numbers) + generate_series(1, (random() ^ 3 * 2100)::int);
            IF random() < 0.3 THEN ROLLBACK; ELSE COMMIT; END IF;
            CONTINUE WHEN round % 4 <> 0;
            PERFORM streaming.stop_query('limited');
            COMMIT;
            PERFORM streaming.start_query('limited');
            COMMIT;
        END LOOP;
        PERFORM streaming.process_all_available('limited');
        SELECT count(*) <> (SELECT count(*) FROM numbers) OR count(DISTINCT id) <> count(*) OR
               max(id) <> (SELECT id FROM limited ORDER BY arrival DESC LIMIT 1) INTO wrong FROM limited;
        RAISE INFO 'limit %: wrong %, largest batch %', row_limit, wrong,
            (SELECT max(num_input_rows) FROM streaming.progress WHERE name = 'limited');
        PERFORM streaming.drop_query('limited');
        COMMIT;
    END LOOP;
END $$;

DROP SCHEMA history CASCADE;
