-- Window functions over a stream, against the batch SELECT.
\set ECHO none
\set schema frames
\i sql/include/begin.sql
RESET client_min_messages;
\i sql/include/outcome.sql
\set SHOW_CONTEXT never
SET TimeZone = 'Europe/Berlin';

CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE t (id int, ts timestamptz, k int, v int, n numeric, s text, m mood);
CREATE TABLE samples (LIKE t);
CREATE FUNCTION step(int, int) RETURNS int LANGUAGE sql IMMUTABLE RETURN ($1 * 3 + coalesce($2, 0)) % 1009;
CREATE AGGREGATE digest(int) (sfunc = step, stype = int, initcond = '1');

-- Key 0 has half of the rows.  They come up to a tick out of order, and many tie.
CREATE PROCEDURE sample(count int, tick interval DEFAULT '1 s') LANGUAGE sql AS $$
    TRUNCATE samples;
    INSERT INTO samples
    SELECT i, timestamptz '2024-03-01' + (i / 5 + i * 7 % 2) * tick, CASE WHEN i % 2 = 0 THEN 0 ELSE nullif(i % 7, 6) END,
           nullif(hashint4(i) % 50, 7), round(i % 13 / 4.0, i % 3), nullif(chr(97 + i * 5 % 26), 'c'), (ARRAY['low', 'high'])[i % 3]::mood
    FROM generate_series(1, count) i $$;

CREATE PROCEDURE define(query text, options jsonb DEFAULT '{}', delay interval DEFAULT '2 s') LANGUAGE sql SET client_min_messages = error AS $$
    SELECT streaming.drop_query('q', if_exists => true, drop_sink => true);
    DELETE FROM t;
    SELECT streaming.create_query('q', query, ARRAY[streaming.source('t', 'ts', delay)], options => options) $$;

CREATE PROCEDURE run() LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    PERFORM streaming.process_all_available('q', '2 minutes');
END $$;

CREATE FUNCTION state_rows() RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM generate_series(0, (SELECT count(*) - 1 FROM streaming.explain('q') e WHERE e ~ 'State: operator')::int) o,
                         streaming.read_state('q', o) $$;

-- verify_query sees whether just the final rows are out, and the batch SELECT whether all are right in the end.
CREATE PROCEDURE compare(query text, parts int DEFAULT 4, delay interval DEFAULT '2 s', INOUT result text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    early bigint;
    unverified bigint;
BEGIN
    CALL define(query, delay => delay);
    FOR part IN 0..parts - 1 LOOP
        INSERT INTO t SELECT * FROM samples WHERE id * parts / (SELECT max(id) + 1 FROM samples) = part ORDER BY id;
        CALL run();
        IF part = 1 THEN
            PERFORM streaming.stop_query('q');
            COMMIT;
            PERFORM streaming.start_query('q');
        END IF;
    END LOOP;
    COMMIT;
    SELECT count(*) INTO early FROM q;
    SET LOCAL client_min_messages = warning;
    SELECT count(*) INTO unverified FROM streaming.verify_query('q');
    PERFORM streaming.advance_watermark('q', 'infinity');
    CALL run();
    EXECUTE format('WITH s AS (SELECT q::text FROM q), e AS (SELECT e::text FROM (%s) e)
                    SELECT format(''%%s of %%s rows were out, %%s unverified, %%s wrong'', $1, (SELECT count(*) FROM s), $2, count(*))
                    FROM ((TABLE s EXCEPT ALL TABLE e) UNION ALL (TABLE e EXCEPT ALL TABLE s)) d', query)
    INTO result USING early, unverified;
END $$;

CREATE FUNCTION over_frames(calls text[], frames text[], sorted text) RETURNS text LANGUAGE sql
    RETURN (SELECT format('SELECT id, %s FROM t', string_agg(format('%s OVER (PARTITION BY k ORDER BY %s %s) AS c%s_%s', c, sorted, f, i, j), ', '))
            FROM unnest(calls) WITH ORDINALITY a(c, i), unnest(frames) WITH ORDINALITY b(f, j));

CREATE FUNCTION try(query text) RETURNS text LANGUAGE sql
    RETURN outcome(format('SELECT streaming.create_query(''tried'', %L, ARRAY[streaming.source(''t'', ''ts'', ''2 s'')], ''append'', start => false)', query));

\set any_order '''{count(*), sum(v), avg(n), min(s), max(v), max(m), var_pop(v), "sum(100 / v) FILTER (WHERE v <> 0)"}''::text[]'
\set in_order '''{first_value(s), last_value(m), "nth_value(v, 3)", digest(v), "string_agg(s, '''''''')"}''::text[]'
\set ECHO all
CALL sample(600);

-- Frames that look back.  The long ones span pages.
CALL compare(over_frames(:any_order || :in_order, '{ROWS 2 PRECEDING, ROWS 150 PRECEDING, ROWS UNBOUNDED PRECEDING, ROWS CURRENT ROW,
    ROWS BETWEEN 70 PRECEDING AND 35 PRECEDING, ROWS BETWEEN UNBOUNDED PRECEDING AND 40 PRECEDING, ROWS BETWEEN 1 PRECEDING AND 3 PRECEDING, GROUPS 3 PRECEDING, ""}', 'ts, id'));
CALL compare(over_frames(:any_order, $${"", RANGE '3 s' PRECEDING, RANGE '1 min' PRECEDING, RANGE CURRENT ROW, GROUPS 40 PRECEDING,
    RANGE BETWEEN '50 s' PRECEDING AND '2 s' PRECEDING, GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING,
    RANGE '5 s' PRECEDING EXCLUDE CURRENT ROW, RANGE '5 s' PRECEDING EXCLUDE GROUP, GROUPS 1 PRECEDING EXCLUDE TIES}$$, 'ts'));

-- Frames that look ahead.
CALL compare(over_frames(:any_order, $${RANGE BETWEEN '10 s' PRECEDING AND '45 s' FOLLOWING, RANGE BETWEEN '1 s' FOLLOWING AND '3 s' FOLLOWING}$$, 'ts'));
SELECT state_rows();
CALL compare(over_frames(:any_order || :in_order, '{ROWS BETWEEN 3 PRECEDING AND 80 FOLLOWING, ROWS BETWEEN 2 FOLLOWING AND 4 FOLLOWING,
    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING}', 'ts, id DESC'));
SELECT state_rows();
CALL compare(over_frames(:any_order, '{GROUPS BETWEEN 1 PRECEDING AND 2 FOLLOWING}', 'ts'));

-- Several windows.  The one that waits for rows goes last.
CALL compare($$SELECT id, lead(s, 2, 'none') OVER w, lag(v) OVER w, lag(m, 40) OVER w AS far, lag(v, -1, k) OVER w AS back, row_number() OVER w,
                      rank() OVER (PARTITION BY m ORDER BY ts, v DESC NULLS LAST), dense_rank() OVER (ORDER BY ts), ts - lag(ts) OVER w AS gap
               FROM t WINDOW w AS (PARTITION BY k ORDER BY ts, id)$$);

-- Steps before and after.
CALL compare($$SELECT k, window_start, sum(count(*)) OVER (PARTITION BY k ORDER BY window_start ROWS 2 PRECEDING)
               FROM t, streaming.tumble(ts, '10 s') GROUP BY k, window_start HAVING count(*) > 2$$);
CALL compare($$SELECT window_end, max(c) FROM (SELECT ts, count(*) OVER (PARTITION BY k ORDER BY ts RANGE BETWEEN CURRENT ROW AND '7 s' FOLLOWING) AS c FROM t) o,
               streaming.tumble(ts, '10 s') GROUP BY 1$$);

-- Partitions that close.
CALL compare($$SELECT id, ntile(3) OVER w, percent_rank() OVER w, lag(v, k) OVER w, sum(v) OVER (PARTITION BY window_end), count(*) OVER (PARTITION BY k, window_start),
                      max(v) OVER (PARTITION BY k ORDER BY ts)
               FROM t, streaming.tumble(ts, '30 s') WINDOW w AS (PARTITION BY window_end ORDER BY v DESC, id)$$);
CALL compare($$SELECT id, window_end, lead(v) OVER w, sum(v) OVER w FROM t, streaming.hop(ts, '1 min', '30 s') WINDOW w AS (PARTITION BY k, window_end ORDER BY ts, id)$$);
SELECT state_rows();
CALL compare($$SELECT window_end, k, count(*) / sum(count(*)) OVER (PARTITION BY window_end) FROM t, streaming.tumble(ts, '10 s') GROUP BY 1, 2$$);

-- Days and months, across a change of the clocks; rows with no time or an infinite one.
CALL sample(700, '6 h');
UPDATE samples SET ts = (ARRAY[NULL, 'infinity'])[id % 4 / 2 + 1]::timestamptz WHERE id % 150 = 0;
CALL compare(over_frames('{count(*), max(v)}', $${RANGE '1 day' PRECEDING, RANGE BETWEEN '1 month' PRECEDING AND '2 days' FOLLOWING}$$, 'ts'), delay => '1 day');

-- One key over many vectors, with peers that span them, and more work than memory holds.
CALL sample(4500);
UPDATE samples SET k = 0, ts = '2024-03-01 00:05' WHERE id BETWEEN 1000 AND 3200;
CALL compare($$SELECT id, rank() OVER w, max(v) OVER (w RANGE '30 s' PRECEDING), count(*) OVER (w GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM t
               WINDOW w AS (PARTITION BY k ORDER BY ts)$$, 2, '4 min');
CALL sample(600);
CALL compare($$SELECT id, md5(string_agg(repeat(s, 400), '') OVER (PARTITION BY k ORDER BY ts, id ROWS BETWEEN 100 PRECEDING AND 100 FOLLOWING)) FROM t$$, 1);

-- The general tier.
CALL sample(500);
SET streaming.vectorize = off;
CALL compare(over_frames(:any_order, $${"", RANGE '1 min' PRECEDING}$$, 'ts'));
RESET streaming.vectorize;

-- State, late rows, bad rows and altering.
CALL define($$SELECT id, 100 / sum(v) OVER (PARTITION BY k ORDER BY ts RANGE '10 s' PRECEDING) AS share FROM t$$, '{"on_error": "skip", "rejects": "refused"}');
SELECT * FROM streaming.explain('q');
INSERT INTO t VALUES (1, '2024-01-01 00:00:01', 1, 5), (2, '2024-01-01 00:00:02', 1, -5), (3, '2024-01-01 00:00:03', 1, 2), (4, '2024-01-01 00:00:09', 2, 1);
CALL run();
SELECT * FROM q ORDER BY id;
SELECT key - 'arrival', value FROM streaming.read_state('q') ORDER BY 1;
SELECT outcome($$SELECT streaming.alter_query('q', 'SELECT id, 100 / sum(v) OVER (PARTITION BY k ORDER BY ts RANGE ''9 s'' PRECEDING) AS share FROM t')$$);
SELECT outcome($$SELECT streaming.alter_query('q', 'SELECT id, 100 / sum(k) OVER (PARTITION BY k ORDER BY ts RANGE ''10 s'' PRECEDING) AS share FROM t')$$);
SELECT streaming.alter_query('q', $$SELECT id, 1000 / sum(v) OVER (PARTITION BY k ORDER BY ts RANGE '10 s' PRECEDING) AS share FROM t WHERE id > 0$$);
INSERT INTO t VALUES (5, '2024-01-01 00:00:04', 1, 1), (6, '2024-01-01 00:00:10', 1, 8), (7, '2024-01-01 00:01:00', 3, 1);
CALL run();
SELECT * FROM q ORDER BY id;
SELECT reason, data FROM refused ORDER BY 1;
SELECT key - 'arrival' FROM streaming.read_state('q');

-- State that is made from the results over closed partitions depends on their window.
\set closed 'SELECT window_start, sum(x) FROM (SELECT window_start, %s AS x FROM t, streaming.tumble(ts, ''1 minute'')) s GROUP BY 1'
CALL define(format(:'closed', 'sum(v) OVER (PARTITION BY window_start ORDER BY id ROWS 2 PRECEDING)'));
CALL run();
SELECT outcome(format('SELECT streaming.alter_query(%L, %L)', 'q', format(:'closed', format('sum(v) OVER (PARTITION BY window_start ORDER BY %s)', rest))))
FROM unnest(ARRAY['id ROWS 2 PRECEDING', 'id DESC ROWS 2 PRECEDING', 'id ROWS 3 PRECEDING', 'id GROUPS 2 PRECEDING']) rest;

-- An error inside a window function sets no row aside, and its hint does not offer that.
CREATE FUNCTION failure() RETURNS text LANGUAGE sql RETURN outcome($$SELECT streaming.process_all_available('q', '2 minutes')$$);
CREATE AGGREGATE quotient(int) (sfunc = int4div, stype = int, initcond = '1000');
CALL define('SELECT id, quotient(v) OVER (ORDER BY ts) FROM t');
INSERT INTO t VALUES (1, '2024-01-01 00:00:01', 1, 5), (2, '2024-01-01 00:00:02', 1, 0), (3, '2024-01-01 00:09', 1, 2);
SELECT failure();
CALL define($$SELECT id, quotient(v) OVER (PARTITION BY window_start) FROM t, streaming.tumble(ts, '1 minute')$$, '{"on_error": "skip"}');
INSERT INTO t VALUES (1, '2024-01-01 00:00:01', 1, 5), (2, '2024-01-01 00:00:02', 1, 0), (4, '2024-01-01 00:00:03', 1, 2), (3, '2024-01-01 00:09', 1, 2);
SELECT failure();
SELECT * FROM q;

-- state_ttl takes a partition's pages with it.
CALL define($$SELECT id, sum(v) OVER (PARTITION BY k ORDER BY ts ROWS 100 PRECEDING) FROM t$$, '{"state_ttl": "1 h"}');
INSERT INTO t SELECT * FROM samples;
CALL run();
SELECT count(value -> 'rows_kept') AS partitions, count(value -> 'page') AS pages FROM streaming.read_state('q');
SELECT streaming.alter_query('q', options => '{"state_ttl": "1 ms"}');
DO $$
BEGIN
    FOR attempt IN 1..6000 LOOP
        CALL run();
        COMMIT;
        EXIT WHEN NOT EXISTS (SELECT FROM streaming.read_state('q') WHERE value ? 'rows_kept');
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;
SELECT count(value -> 'rows_kept') AS partitions, count(value -> 'page') AS pages FROM streaming.read_state('q');

-- Warnings and refusals.
BEGIN;
SELECT FROM streaming.create_query('numbers', 'SELECT row_number() OVER (PARTITION BY k ORDER BY ts) FROM t', ARRAY[streaming.source('t', 'ts', '2 s')]);
SELECT FROM streaming.create_query('leads', 'SELECT lead(v) OVER (PARTITION BY k ORDER BY ts) FROM t', ARRAY[streaming.source('t', 'ts', '2 s')],
                                   options => '{"state_ttl": "1 h"}');
ROLLBACK;
SELECT try(format('SELECT %s FROM t', call)) FROM unnest(ARRAY[
    'sum(v) OVER (PARTITION BY k)', 'sum(v) OVER (ORDER BY id)', 'sum(v) OVER (ORDER BY ts DESC)', 'ntile(2) OVER (ORDER BY ts)',
    'sum(v) OVER (ORDER BY ts ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)', 'lag(v, k) OVER (ORDER BY ts)',
    'sum(v) OVER (ORDER BY ts ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW)', 'sum(v) OVER (ORDER BY ts ROWS (SELECT 1) PRECEDING)',
    'lead(v) OVER (ORDER BY ts), lead(v) OVER (PARTITION BY k ORDER BY ts) AS other', $$sum(v) OVER (ORDER BY ts RANGE '1 month -1 day' PRECEDING)$$,
    'sum(v) OVER (ORDER BY ts ROWS -1 PRECEDING)', 'sum(v) OVER (ORDER BY ts ROWS NULL PRECEDING)', 'nth_value(v, 0) OVER (ORDER BY ts)']) call;
-- A ranking that is no top N, and the spellings of Spark and Flink.
SELECT try(query) FROM unnest(ARRAY[
    'SELECT rank() OVER (ORDER BY v DESC) FROM t',
    'SELECT * FROM t QUALIFY row_number() OVER (ORDER BY v) = 1', $$SELECT * FROM t WHERE s <> 'a' qualify rank() OVER (ORDER BY v) = 1$$,
    $$SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE))$$, 'SELECT * FROM TABLE t',
    $$SELECT count(*) FROM t GROUP BY HOP(ts, INTERVAL '1' MINUTE, INTERVAL '5' MINUTE)$$,
    'SELECT row_number() OVER (ORDER BY PROCTIME()) FROM t', 'SELECT max_by(v, ts) FROM t', 'SELECT hopper(v) FROM t']) query;

CALL sample(300);
-- Rows that tie go in order of arrival, also for verify_query.
CALL compare($$SELECT ts, k, lag(ts) OVER w, row_number() OVER w, count(*) OVER (w ROWS 3 PRECEDING) FROM t WINDOW w AS (PARTITION BY k ORDER BY ts)$$);

-- Other shapes of SELECT.
CALL compare('SELECT count(*) OVER (ORDER BY ts) FROM t');
CALL compare($$SELECT id, lag(t) OVER w, lag(to_json(s)) OVER w ->> 0 AS j, (SELECT count(*) FROM samples WHERE samples.id < t.v), generate_series(1, 2),
                      array_agg(m) OVER (w ROWS 2 PRECEDING), lag(1, 1, 0) OVER w AS one, jsonb_agg(v) OVER w -> -1 AS last
               FROM t WINDOW w AS (PARTITION BY n, upper(s) ORDER BY ts, id)$$);
CALL compare('SELECT DISTINCT k, max(v) OVER (PARTITION BY k ORDER BY ts) FROM t JOIN (SELECT id FROM samples) s USING (id)');
CALL compare($$SELECT id, (SELECT count(DISTINCT s) FROM unnest(xs) s)
               FROM (SELECT id, array_agg(s) OVER (PARTITION BY k ORDER BY ts RANGE '10 s' PRECEDING) AS xs FROM t) o$$);
CALL compare('SELECT id FROM (SELECT id, lead(v) OVER (ORDER BY v) AS unread FROM t) o');
CALL compare('SELECT * FROM (SELECT id, k, row_number() OVER (PARTITION BY k ORDER BY ts, id) AS place FROM t) o WHERE place <= 3');
CALL sample(300, '1 day');
CALL compare($$SELECT id, sum(v) OVER (PARTITION BY window_start), lead(v) OVER (PARTITION BY k, window_start ORDER BY ts, id)
               FROM t, streaming.tumble(ts, '1 month')$$, delay => '2 days');

-- An event time that is a date.
ALTER TABLE samples ALTER ts TYPE date;
SELECT streaming.drop_query('q', drop_sink => true);
ALTER TABLE t ALTER ts TYPE date;
CALL compare(over_frames('{count(*), max(v)}', $${"", RANGE '3 days' PRECEDING, RANGE BETWEEN '1 month' PRECEDING AND '2 days' FOLLOWING}$$, 'ts'), delay => '2 days');
CALL compare('SELECT id, v - avg(v) OVER (PARTITION BY ts), lag(v) OVER (ORDER BY ts, id) FROM t', delay => '2 days');

\set ECHO none
SET client_min_messages = error;
SELECT streaming.drop_query('q', drop_sink => true);
DROP SCHEMA frames CASCADE;
