-- The rows of each step in explain(name, true), and why a step is not vectorized.
\set ECHO none
\set schema steps
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\set ECHO all
CREATE FUNCTION figures(name text) RETURNS SETOF text LANGUAGE sql
    RETURN regexp_replace(streaming.explain(name, true), '[\d.]+ (ms|bytes)', 'N \1', 'g');
CREATE TABLE a (ts timestamptz, k int, v int, t text);
CREATE TABLE names AS SELECT k, 'name ' || k AS name FROM generate_series(0, 2) k;
ANALYZE names;

-- The batch that closes windows has no input, so the one before it is shown too.
INSERT INTO a SELECT timestamptz '2020-01-01' + i * interval '1 s', i % 6, i % 2, 'x' FROM generate_series(0, 2999) i;
SELECT FROM streaming.create_query('windows', $$SELECT window_start, name, count(*) FROM a JOIN names USING (k), streaming.tumble(ts, '10 minutes')
    WHERE v = 0 GROUP BY 1, 2 HAVING name <> 'name 0'$$, ARRAY[streaming.source('a', 'ts', '5 s')], 'append', start => false);
SELECT line FROM figures('windows') line WHERE line !~ '^( |->)';
SELECT FROM streaming.start_query('windows');
SELECT streaming.process_all_available('windows');
SELECT figures('windows');

-- The steps' times are measured, and are within the batch's.
SELECT count(*) FILTER (WHERE ms > 0) > 0, sum(ms) <= (SELECT sum(add_batch_ms) + 0.02 FROM streaming.progress WHERE name = 'windows')
FROM (SELECT substring(line FROM 'time=([\d.]+) ms\]')::numeric FROM streaming.explain('windows', true) line) steps (ms);
SELECT batch_id, all_updates_time_ms > 0 OR batch_id = 1, all_removals_time_ms > 0
FROM streaming.state_operator_progress WHERE name = 'windows' ORDER BY 1;

-- Late rows, in many small transactions, of which only some are timed.  The figures outlast the worker.
SELECT streaming.stop_query('windows');
DO $$ BEGIN
    SET synchronous_commit = off;
    FOR i IN 1..200 LOOP
        INSERT INTO a VALUES ('2020-01-01', i % 6, i % 2, 'x');
        COMMIT;
    END LOOP;
    RESET synchronous_commit;
END $$;
SELECT FROM streaming.start_query('windows');
SELECT streaming.process_all_available('windows');
SELECT streaming.stop_query('windows');
SELECT line FROM figures('windows') line WHERE line ~ 'rows';

-- The plan is the one that ran, whatever this session's settings.
CREATE TABLE before AS SELECT streaming.explain('windows', true);
SET streaming.vectorize = off;
SET TimeZone = 'Asia/Tokyo';
SET IntervalStyle = iso_8601;
TABLE before EXCEPT SELECT streaming.explain('windows', true);
RESET streaming.vectorize;
SET TimeZone = 'UTC';
SET IntervalStyle = postgres;
SELECT streaming.drop_query('windows', drop_sink => true);

-- Conditions that change places do not get each other's figures.
CREATE TABLE b (k int);
INSERT INTO b SELECT generate_series(1, 12);
CREATE FUNCTION "<""é&>"(k int) RETURNS boolean IMMUTABLE COST 1 LANGUAGE plpgsql AS 'BEGIN RETURN k % 2 = 0; END';
CREATE FUNCTION thirds(k int) RETURNS boolean IMMUTABLE COST 2 LANGUAGE plpgsql AS 'BEGIN RETURN 0 / k + k % 3 = 0; END';
SELECT FROM streaming.create_query('swapped', $$SELECT k FROM b WHERE "<""é&>"(k) AND thirds(k)$$, ARRAY[streaming.source('b')]);
SELECT streaming.process_all_available('swapped');
SELECT figures('swapped');
ALTER FUNCTION "<""é&>" COST 3;
SELECT line FROM figures('swapped') line WHERE line !~ 'Row by row';
INSERT INTO b SELECT generate_series(1, 12);
SELECT streaming.process_all_available('swapped');

-- A failed query shows the last batch that committed.
INSERT INTO b VALUES (0);
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('swapped');
\set VERBOSITY default
SELECT line FROM figures('swapped') line WHERE line ~ 'rows';
SELECT streaming.drop_query('swapped', drop_sink => true);

CREATE FUNCTION run(query text, mode text DEFAULT NULL) RETURNS void LANGUAGE sql AS $$
    SELECT streaming.drop_query('q', if_exists => true, drop_sink => true);
    SELECT streaming.create_query('q', query, ARRAY[streaming.source('b')], mode);
$$;
CREATE VIEW shown AS SELECT line FROM streaming.process_all_available('q'), figures('q') line WHERE line ~ 'rows|not used';

-- A source that is used three times, a join, a union, deduplication and a limit
SELECT run('SELECT x.k FROM b x JOIN b y ON x.k = y.k + 10 UNION SELECT k FROM b WHERE k < 2 LIMIT 3');
TABLE shown;

-- What PostgreSQL runs: always, or for a batch that is small beside a table
SELECT run('SELECT k, count(*) FROM b WHERE k IN (SELECT k FROM names) GROUP BY k ORDER BY 2, 1 LIMIT 1', 'complete');
TABLE shown;
CREATE TABLE large AS SELECT generate_series(10, 20000) k;
ANALYZE large;
SELECT run('SELECT k FROM b JOIN large USING (k)');
TABLE shown;

-- Another SELECT has no figures yet, even if its steps read the same.  Another trigger keeps them.
SELECT run('SELECT k FROM b WHERE k IN (SELECT k FROM names)');
SELECT streaming.process_all_available('q');
SELECT streaming.stop_query('q');
SELECT FROM streaming.alter_query('q', trigger => '1 hour');
SELECT figures('q');
SELECT FROM streaming.alter_query('q', 'SELECT k FROM b WHERE k IN (SELECT k + 1 FROM names)');
SELECT figures('q');
SELECT FROM streaming.alter_query('q', reset => true);
SELECT figures('q');
SELECT streaming.drop_query('q', drop_sink => true);

-- A command's time is the sink's.
SELECT FROM streaming.create_query('q', 'SELECT k FROM b WHERE k > 10', ARRAY[streaming.source('b')],
    options => '{"foreach_batch": "SELECT pg_sleep(0.01)"}');
TABLE shown;
SELECT substring(line FROM 'time=([\d.]+) ms')::numeric >= 10 FROM streaming.explain('q', true) line WHERE line ~ '^Sink';
SELECT streaming.drop_query('q');

-- Why not vectorized
\set ECHO none
\i sql/include/caseless.sql
\set ECHO all
CREATE FUNCTION reasons(query text, event_time text DEFAULT 'ts') RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.create_query('q', query, ARRAY[streaming.source('a', event_time, '5 s')], start => false);
    RETURN QUERY SELECT trim(line) FROM streaming.explain('q') line WHERE line ~ 'Row by row|run by PostgreSQL';
    PERFORM streaming.drop_query('q', drop_sink => true);
END $$;
SELECT reasons($$SELECT k + 1 AS x, ts + interval '1 hour' AS y, now() FROM a WHERE t IN ('a', 'b')$$);
SELECT reasons($$SELECT md5(t), md5(t || 'x') AS twice, k::text, v::money, nullif(ARRAY[k], ARRAY[v]), greatest(t, 'x'), ts + interval '1 month' AS y FROM a$$);
SELECT reasons($$SELECT k FROM a WHERE k = ANY (ARRAY[v, 1]) AND random() < v$$);
SELECT reasons($$SELECT t, v::numeric, stddev(k), sum(k ORDER BY v), max(DISTINCT k), count(*) FROM a GROUP BY 1, 2$$);
SELECT count(*) = (SELECT 2 * (NOT collisdeterministic)::int FROM pg_collation WHERE oid = 'caseless'::regcollation)
FROM reasons($$SELECT DISTINCT t COLLATE caseless FROM a WHERE t = 'a' COLLATE caseless$$) line WHERE line LIKE '%nondeterministic collation caseless';
SELECT reasons($$SELECT x.k FROM a x JOIN a y ON x.k = y.k AND x.t < y.t$$);
SELECT reasons($$SELECT k FROM a$$, 'to_timestamp(ln(v))');
SELECT reasons($$SELECT a.k FROM a JOIN names ON a.k < names.k$$);
SELECT reasons($$SELECT a.k FROM a LEFT JOIN names ON a.k = names.k AND t <> name$$);
SELECT reasons($$SELECT i FROM a, generate_series(1, k) i$$);
SELECT reasons($$SELECT r FROM (SELECT random() r FROM a) s WHERE r > 0$$);
SET streaming.vectorize = off;
SELECT reasons($$SELECT count(*) FROM a$$);
RESET streaming.vectorize;

DROP SCHEMA steps CASCADE;
