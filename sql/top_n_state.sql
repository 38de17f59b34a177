-- What a top N keeps, and how it works with the options and the management functions.
\set ECHO none
\set schema top_n_state
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\i sql/include/outcome.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE t (ts timestamptz, k text, v int, m mood);
CREATE FUNCTION timed() RETURNS streaming.source_spec[] LANGUAGE sql RETURN ARRAY[streaming.source('t', 'ts', '0 s')];
CREATE FUNCTION try(query text, mode text DEFAULT NULL, options jsonb DEFAULT '{}') RETURNS text LANGUAGE sql
    RETURN outcome(format('SELECT streaming.create_query(''q'', %L, timed(), %L, options => %L)', query, mode, options));
CREATE PROCEDURE run(query text, mode text DEFAULT NULL, options jsonb DEFAULT '{}') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.drop_query('q', if_exists => true, drop_sink => true);
    TRUNCATE t;
    COMMIT;
    PERFORM streaming.create_query('q', query, timed(), mode, options => options);
END $$;
CREATE PROCEDURE add(rows text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO t SELECT timestamptz ''2024-01-01'' + s * interval ''1 s'', k, v, ''low'' FROM (%s) r (s, k, v)', rows);
    COMMIT;
    PERFORM streaming.process_all_available('q', '1 minute');
END $$;
\set latest 'SELECT DISTINCT ON (k) k, v, m FROM t ORDER BY k, ts DESC'
\set ranked 'SELECT * FROM (SELECT k, v, m, rank() OVER (PARTITION BY k ORDER BY v DESC) FROM t) r WHERE rank <= 2'
\set windowed 'SELECT k, 10 / v AS share FROM (SELECT *, row_number() OVER (PARTITION BY window_end ORDER BY v) FROM t, streaming.tumble(ts, ''10 s'')) r WHERE row_number < 3'

-- Refused
SELECT try(:'latest', 'append');
SELECT try(:'ranked', 'append');
SELECT try('SELECT v FROM t ORDER BY ts LIMIT 2', 'append');
SELECT try('SELECT DISTINCT ON (k) * FROM t ORDER BY k, ts NULLS FIRST', 'append');
SELECT try(:'latest', 'complete');
SELECT try('SELECT v FROM t ORDER BY v LIMIT ALL');
SELECT try('SELECT DISTINCT ON (k) generate_series(1, v) FROM t ORDER BY k, ts');
SELECT try(replace(:'windowed', '< 3', '<= 100001'), 'append');
SELECT try(:'ranked', options => '{"state_ttl": "1h"}');
SELECT try(replace(:'ranked', '*', '*, now()'), options => '{"state_ttl": "1h"}');

-- Latest per key: an older row changes nothing, is not late, and of two that tie the first stays
CALL run(:'latest');
SELECT streaming.explain('q');
CALL add($$VALUES (5, 'a', 1), (9, 'a', 2), (7, NULL, 3)$$);
CALL add($$VALUES (1, 'a', 4), (9, 'a', 5), (8, NULL, 6)$$);
SELECT * FROM q ORDER BY k;
SELECT * FROM streaming.read_state('q') ORDER BY key;
SELECT num_output_rows FROM streaming.progress WHERE name = 'q' AND num_input_rows > 0 ORDER BY batch_id;

-- A filter may change, and what is kept may not
SELECT outcome(format('SELECT streaming.alter_query(''q'', %L)', q))
FROM unnest(ARRAY[replace(:'latest', ' DESC', ''), replace(:'latest', 'k, v', 'k, -v AS v'), 'SELECT DISTINCT ON (k) k, v, m FROM t']) q;
SELECT FROM streaming.alter_query('q', replace(:'latest', 'ORDER', 'WHERE v < 100 ORDER'));
CALL add($$VALUES (2, 'a', 7), (20, 'a', 100)$$);
SELECT * FROM q ORDER BY k;

-- A key that state_ttl has dropped starts anew, in place of its rows
CALL run('SELECT k, v, n FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY v DESC) AS n FROM t) r WHERE n <= 2', options => '{"state_ttl": "1 ms"}');
CALL add($$VALUES (1, 'a', 8), (1, 'a', 9), (1, 'b', 7)$$);
DO $$ BEGIN
    WHILE EXISTS (SELECT FROM streaming.read_state('q')) LOOP
        PERFORM pg_sleep(0.005);
        COMMIT;
    END LOOP;
END $$;
CALL add($$VALUES (2, 'a', 1)$$);
SELECT * FROM q ORDER BY k;

-- Rows that tie are kept apart, and go with their place
CALL run(:'ranked', options => '{"state_provider": "btree"}');
CALL add($$VALUES (1, 'a', 1), (2, 'a', 1), (3, 'a', 0)$$);
CALL add($$VALUES (4, 'a', 1), (5, 'a', 2)$$);
SELECT * FROM q ORDER BY rank;
SELECT * FROM streaming.read_state('q') ORDER BY key::text;
CALL add($$VALUES (6, 'a', 3)$$);
SELECT * FROM q ORDER BY rank;
SELECT count(*) FROM streaming.read_state('q');

-- Final for each window, with a late row and one that fails after it is picked
CALL run(:'windowed', 'append', '{"rejects": "rejected", "on_error": "skip"}');
SELECT streaming.explain('q');
CALL add($$VALUES (1, 'a', 5), (2, 'b', 0), (3, 'c', 2)$$);
SELECT count(*) FROM q;
CALL add($$VALUES (11, 'd', 1)$$);
CALL add($$VALUES (4, 'e', 1)$$);
SELECT * FROM q;
SELECT reason, error_message, data ->> 'k' FROM rejected ORDER BY batch_id;
SELECT total_late_rows FROM streaming.queries WHERE name = 'q';

-- A latest row that fails leaves its key without one
CALL run('SELECT k, 10 / v AS share FROM (' || :'latest' || ') l', options => '{"on_error": "skip"}');
CALL add($$VALUES (1, 'a', 5), (1, 'b', 5)$$);
CALL add($$VALUES (2, 'a', 0), (2, 'b', 2)$$);
SELECT * FROM q;

-- verify_query takes any of the rows that tie, and no other
CALL run('SELECT k, v FROM t ORDER BY v LIMIT 2');
CALL add($$VALUES (1, 'a', 1), (1, 'b', 2), (1, 'c', 2), (1, 'd', 3)$$);
UPDATE q SET k = 'c' WHERE k = 'b';
SELECT * FROM streaming.verify_query('q');
UPDATE q SET k = 'd' WHERE k = 'c';
SELECT * FROM streaming.verify_query('q') ORDER BY side;

-- A batch that outgrows its memory gives each key once
ALTER DATABASE :"DBNAME" SET streaming.state_cache_size = '64kB';
\set many 'SELECT 1, (n % 1500)::text, (n * 7919) % 10007 / 2000 FROM generate_series(1, 9000) n'
CALL run('SELECT k, v, n FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY v) AS n FROM t) r WHERE n <= 2 AND v <> 1', options => '{"state_provider": "btree"}');
CALL add(:'many');
SELECT count(*), (SELECT count(*) FROM streaming.verify_query('q')) FROM q;
CALL run(:'ranked', options => '{"state_provider": "btree"}');
CALL add(:'many');
SELECT count(*), (SELECT count(*) FROM streaming.verify_query('q')) FROM q;
ALTER DATABASE :"DBNAME" RESET streaming.state_cache_size;
SELECT streaming.drop_query('q', drop_sink => true);

-- In a maintained query only the rows that pass are numbered
CALL maintain('numbered', :'ranked');
CALL maintain('dense', 'SELECT k FROM (SELECT k, dense_rank() OVER (ORDER BY v DESC) AS n FROM t) r WHERE n <= 2');
SELECT line FROM streaming.explain('numbered') line WHERE line ~ '-> [TW]';
SELECT line FROM streaming.explain('dense') line WHERE line ~ '-> [TW]';
CALL compare();
DELETE FROM t WHERE v = 4 OR k < '2';
UPDATE t SET v = 9 WHERE k = '7';
CALL compare();
CALL forget();

DROP SCHEMA top_n_state CASCADE;
