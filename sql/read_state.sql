-- read_state: every operator, with each provider that is installed.
\set ECHO none
\set schema read_state
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
SET TimeZone = 'UTC';
\set ECHO all
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE clicks (ts timestamptz, page text, "Üser" int, mood mood, price numeric);
CREATE TABLE sales (at timestamptz, item text, matched int);
INSERT INTO clicks VALUES ('2020-01-01 00:00:10', 'a"b', 1, 'sad', 1.50), ('2020-01-01 00:00:20', 'a"b', 2, 'glad', 1.5),
                          ('2020-01-01 00:01:10', NULL, 1, 'glad', 2), ('2020-01-01 00:05:00', 'c', 1, NULL, NULL);
INSERT INTO sales VALUES ('2020-01-01 00:05:30', 'c', 7), ('2020-01-01 00:05:40', 'd', 8);

-- Each row that any provider gives.  A line says so if not all of them do, or if the metrics count otherwise.
CREATE PROCEDURE run(query text, mode text, tables text[] DEFAULT '{clicks}') LANGUAGE sql AS $$
    SELECT streaming.drop_query(name, drop_sink => true) FROM streaming.queries;
    SELECT streaming.create_query(name, query,
               ARRAY(SELECT streaming.source(t::regclass, CASE t WHEN 'clicks' THEN 'ts' ELSE 'at' END, '1 hour') FROM unnest(tables) t),
               mode, options => jsonb_build_object('state_provider', name))
    FROM streaming.state_providers $$;
CREATE FUNCTION state(op int DEFAULT 0) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT streaming.process_all_available(name) FROM streaming.queries;
    SELECT concat(key, ' ', value, CASE WHEN count(*) <> (SELECT count(*) FROM streaming.queries) THEN ' ONLY ' || string_agg(name, ', ') END) COLLATE "C"
    FROM streaming.queries, streaming.read_state(name, op) GROUP BY key, value
    UNION ALL
    SELECT 'MISCOUNTED ' || name FROM streaming.queries JOIN streaming.state_operator_progress USING (name)
    WHERE batch_id = last_batch_id AND operator_id = op AND num_rows_total <> (SELECT count(*) FROM streaming.read_state(name, op))
    ORDER BY 1 $$;

-- Aggregates have their output's names, or else their functions'.  A DISTINCT adds a row for each value.
CALL run($$SELECT window_start, page AS url, count(*) AS clicks, round(avg("Üser")), array_agg(mood) AS moods, count(DISTINCT price) AS prices
           FROM clicks, streaming.tumble(ts, '1 minute') GROUP BY window_start, page HAVING avg(price) > 0$$, 'update');
SELECT state();
CALL run($$SELECT mood, "Üser" % 2 AS odd, sum(price) AS total FROM clicks GROUP BY ROLLUP (1, 2)$$, 'complete');
SELECT state();
CALL run($$SELECT "Üser", window_start, window_end, count(*) FROM clicks, streaming.session(ts, '1 minute') GROUP BY 1, 2, 3$$, 'append');
SELECT state();

-- Operators are numbered as in explain and the metrics.
CALL run($$SELECT DISTINCT price, upper(mood::text) AS feeling FROM clicks LIMIT 2$$, 'append');
SELECT state(0);
SELECT state(1);

-- Only a side whose unmatched rows are output knows which have matched.
CALL run($$SELECT page, mood, matched FROM clicks LEFT JOIN sales ON item = page AND at BETWEEN ts AND ts + interval '1 minute'$$,
         'append', '{clicks, sales}');
SELECT state();

-- A result that cannot be computed, or written as JSON, hides nothing else.
CREATE FUNCTION inverse(n int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 6 / (n - 1);
CREATE AGGREGATE inverse_sum(int) (SFUNC = int4pl, STYPE = int, FINALFUNC = inverse);
CALL run($$SELECT window_start, inverse_sum("Üser"), count(*), json_agg(CASE page WHEN 'c' THEN '"\u0000"' ELSE '1' END::json) AS j
           FROM clicks, streaming.tumble(ts, '1 minute') GROUP BY 1$$, 'append');
SELECT state();

-- Every retained version, with more groups than fit a vector.
TRUNCATE clicks;
CALL run($$SELECT "Üser" AS u, count(*) AS n FROM clicks GROUP BY 1$$, 'update');
CREATE TABLE history (version bigint, key jsonb, value jsonb);
DO $$
BEGIN
    COMMIT;
    FOR step IN 1..4 LOOP
        INSERT INTO clicks ("Üser") SELECT i * step FROM generate_series(1, 1100) i;
        COMMIT;
        PERFORM streaming.process_all_available(name) FROM streaming.queries;
        INSERT INTO history SELECT step, jsonb_build_object('u', "Üser"), jsonb_build_object('n', count(*)) FROM clicks GROUP BY "Üser";
    END LOOP;
END $$;
WITH expected AS (SELECT name, h.* FROM streaming.queries, history h),
     versions AS (SELECT name, batch_id + 1 AS version, row_number() OVER (PARTITION BY name ORDER BY batch_id) AS step
                  FROM streaming.progress WHERE num_input_rows > 0),
     actual AS (SELECT name, step, s.* FROM versions, streaming.read_state(name, 0, version) s)
SELECT (SELECT count(*) FROM history), count(*) FROM ((TABLE expected EXCEPT ALL TABLE actual) UNION ALL (TABLE actual EXCEPT ALL TABLE expected)) d;
SELECT count(*) FROM streaming.queries, streaming.read_state(name, 0, 0);

-- A version that is not there is the same error everywhere.
SELECT count(streaming.alter_query(name, options => '{"retain_batches": 2}')) > 0 FROM streaming.queries;
DO $$
BEGIN
    WHILE EXISTS (SELECT FROM streaming.commit_log WHERE batch_id < 2) LOOP
        INSERT INTO clicks ("Üser") VALUES (1);
        COMMIT;
        PERFORM streaming.process_all_available(name) FROM streaming.queries;
    END LOOP;
END $$;
SELECT count(streaming.stop_query(name)) > 0 FROM streaming.queries;
WITH ranges AS (SELECT name, min(batch_id) + 1 AS oldest, max(batch_id) + 1 AS latest FROM streaming.commit_log GROUP BY name)
SELECT DISTINCT label, replace(replace(replace(outcome(format('SELECT streaming.read_state(%L, 0, %s)', name, version)),
                   format('version %s of', version), 'version V of'), format('%s to %s', oldest, latest), 'OLDEST to LATEST'), format('"%s"', name), 'Q')
FROM ranges, LATERAL (VALUES ('too early', oldest - 1), ('oldest', oldest), ('latest', latest), ('too late', latest + 1), ('negative', -1)) v (label, version)
ORDER BY 1;

-- It is written with the query's settings, and only for its owner.
SELECT count(streaming.drop_query(name, drop_sink => true)) > 0 FROM streaming.queries;
SELECT streaming.create_query('q', 'SELECT DISTINCT at FROM sales', start => false) IS NOT NULL;
SELECT streaming.create_query('stateless', 'TABLE sales', start => false) IS NOT NULL;
SELECT count(*) FROM streaming.read_state('q');
SELECT outcome(format('SELECT streaming.read_state(%s)', arguments))
FROM unnest(ARRAY[$$'q', 1$$, $$'q', -1$$, $$'q', NULL$$, $$'q', 0, 1$$, $$'stateless'$$, $$'Q'$$, 'NULL']) arguments;
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SET TimeZone = 'Asia/Tokyo';
SELECT * FROM streaming.read_state('q') ORDER BY 1;
CREATE ROLE regress_state_monitor IN ROLE pg_monitor;
GRANT USAGE ON SCHEMA streaming, read_state TO regress_state_monitor;
SET ROLE regress_state_monitor;
SELECT outcome($$SELECT streaming.read_state('q')$$);
RESET ROLE;

-- Nor does it show the owner what another's view hides.
CREATE TABLE secrets AS SELECT 'c' AS item, 'hidden' AS code;
CREATE VIEW codes AS SELECT count(*) FROM sales JOIN secrets USING (item) GROUP BY code;
CREATE VIEW nested AS TABLE codes;
CREATE VIEW items AS SELECT item FROM secrets;
CREATE VIEW ratios AS SELECT length(code) / (count(*) - count(item)) AS ratio FROM sales JOIN secrets USING (item) GROUP BY code;
GRANT SELECT ON codes, nested, items, ratios TO regress_state_monitor;
GRANT SELECT, TRIGGER ON sales TO regress_state_monitor;
GRANT CREATE ON SCHEMA read_state TO regress_state_monitor;
SET ROLE regress_state_monitor;
SELECT streaming.create_query(name, query, ARRAY[streaming.source('sales')], 'complete') IS NOT NULL
FROM (VALUES ('inside', 'SELECT sum(count) FROM nested'), ('outside', 'SELECT item, count(*) FROM sales JOIN items USING (item) GROUP BY 1')) v (name, query);
SELECT streaming.process_all_available('inside'), streaming.process_all_available('outside');
SELECT * FROM streaming.read_state('outside');
SELECT outcome($$SELECT streaming.alter_query('inside', options => '{"rejects": "lost"}')$$);
SELECT outcome($$SELECT streaming.create_query('keeps', 'TABLE nested', ARRAY[streaming.source('sales')], 'complete', options => '{"rejects": "lost"}')$$);
SELECT streaming.create_query('fails', 'TABLE ratios', ARRAY[streaming.source('sales')], 'complete') IS NOT NULL;
SELECT left(outcome($$SELECT streaming.process_all_available('fails')$$), 5);
SELECT error_sqlstate, error_detail IS NULL FROM streaming.queries WHERE name = 'fails';
SELECT streaming.drop_query('fails');
SELECT outcome($$SELECT streaming.read_state('inside')$$);
RESET ROLE;
GRANT SELECT ON secrets TO regress_state_monitor;
SET ROLE regress_state_monitor;
SELECT key FROM streaming.read_state('inside');
RESET ROLE;
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
SELECT key FROM streaming.read_state('inside');
SET ROLE regress_state_monitor;
SELECT outcome($$SELECT streaming.read_state('inside')$$);

-- Nor may a new SELECT bring it to light.
\set revealing 'SELECT code, count(*) FROM sales JOIN secrets USING (item) GROUP BY code'
SELECT outcome(format($$SELECT streaming.alter_query('inside', %L)$$, :'revealing'));
SELECT outcome(format($$SELECT streaming.alter_query('inside', %L, reset => true)$$, :'revealing'));
SELECT count(streaming.drop_query(name)) FROM unnest(ARRAY['inside', 'outside']) name;
RESET ROLE;

DROP OWNED BY regress_state_monitor;
DROP ROLE regress_state_monitor;
DROP SCHEMA read_state CASCADE;
