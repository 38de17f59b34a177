-- Unusual and very large SELECTs, against the batch SELECT.
\set ECHO none
\set schema select_corners
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'America/New_York';
\i sql/include/batch_check.sql
\i sql/include/outcome.sql
\set ECHO all
CREATE FUNCTION try(query text, options jsonb DEFAULT '{}', mode text DEFAULT NULL) RETURNS text LANGUAGE sql
    RETURN outcome(format($$SELECT streaming.create_query('q', %L, ARRAY[streaming.source('a', 'ts', '1 s')], %L, options => %L, start => false)$$, query, mode, options));

-- Constant, repeated and volatile keys
CALL check_select($$SELECT 'x' AS c, count(*) FROM a GROUP BY ROLLUP (c)$$);
CALL check_select($$SELECT k + 1 AS x, k + 1 AS y, count(*) FROM a GROUP BY GROUPING SETS (x, y)$$);
CALL check_select($$SELECT k AS x, k AS y, count(*) FROM a GROUP BY x, y$$);
CALL check_select($$SELECT DISTINCT ON (x, y) k AS x, k AS y, k AS z FROM a$$);
CALL check_select($$SELECT count(*) FROM (SELECT random() AS x, random() AS y FROM a GROUP BY 1, 2) s WHERE x = y$$, 'complete');
CALL check_select($$SELECT k FROM a GROUP BY k ORDER BY generate_series(1, 2)$$, 'complete');
SELECT try($$SELECT v, percentile_disc(v / 10.0) WITHIN GROUP (ORDER BY id) FROM a GROUP BY ROLLUP (v)$$);

-- Fields of anonymous records
CALL check_select($$SELECT (r).f1 FROM (SELECT DISTINCT ROW(k, v) AS r FROM a) s$$);
CALL check_select($$SELECT id, ((r).f2).kind FROM a JOIN (SELECT k, ROW(k, kinds) AS r FROM kinds) s USING (k)$$);

-- What PostgreSQL computes apart keeps its filter ahead of a cast outside
\set numbers 'SELECT * FROM a WHERE t ~ ''^[0-9]+$'' OR v + v + v = 100'
CALL check_select('SELECT id FROM (' || :'numbers' || ' OFFSET 0) s WHERE t::int > 1');
CALL check_select('WITH d AS (' || :'numbers' || ') SELECT id FROM d WHERE t::int > 1 UNION ALL SELECT id FROM d');

-- WITH queries that are reached through an inner WITH
SELECT try($$WITH x AS (SELECT k FROM a)
             SELECT * FROM (WITH RECURSIVE r (n) AS (TABLE x UNION SELECT n + 1 FROM r WHERE n < 9) TABLE r) s$$);
SELECT try($$WITH r AS (SELECT id, random() AS x FROM a)
             SELECT * FROM (WITH y AS (TABLE r) SELECT id FROM y p JOIN y q USING (id, x)) s$$);

-- An outer join is accepted only if its time bound is understood
\set left_join 'SELECT a.id AS a_id, b.id AS b_id FROM a LEFT JOIN b ON a.k = b.k AND '
CALL check_select(:'left_join' || $$abs(extract(epoch FROM a.ts - b.ts)) <= 5$$);
CALL check_select(:'left_join' || $$date_part('EPOCH', b.ts - a.ts) BETWEEN 1 AND 4.5$$);
CALL check_select(:'left_join' || $$b.ts BETWEEN SYMMETRIC a.ts + interval '4 s' AND a.ts - interval '2 s'$$);
CALL check_select(:'left_join' || $$NOT (b.ts < a.ts OR b.ts > a.ts + interval '4 s')$$);
CALL check_select(:'left_join' || $$(b.ts = a.ts OR a.v > 4 AND b.ts = a.ts + interval '7 s' OR b.ts = a.ts - interval '3 s')$$);
\set self_join 'SELECT a.id FROM a LEFT JOIN a b ON '
SELECT try(:'self_join' || $$b.ts = a.ts OR a.k = b.k$$, mode => 'append');
SELECT try(:'self_join' || $$abs(extract(epoch FROM a.ts - b.ts)) > 5$$, mode => 'append');
SELECT try(:'self_join' || $$extract(second FROM b.ts - a.ts) < 5$$, mode => 'append');
SELECT try(:'self_join' || $$extract(epoch FROM b.ts - a.ts) < 'NaN'$$, mode => 'append');

-- Append mode is accepted only if the windows close
CREATE VIEW pairs AS SELECT a.ts, b.ts - a.ts AS wait FROM a LEFT JOIN b USING (k);
CALL check_select($$SELECT window_start, count(*) FROM pairs, streaming.tumble(ts, '20 s')
                    WHERE wait BETWEEN '0' AND '4 s' GROUP BY 1$$, 'append');
CALL check_select($$SELECT window_start, window_end, k, count(*) FROM a, streaming.tumble(ts, '1 min')
                    GROUP BY window_start, GROUPING SETS (window_end, k)$$, 'append');
SELECT try($$SELECT w.window_start, count(*)
             FROM (SELECT s, e FROM (SELECT window_start AS s, window_end AS e FROM a, streaming.hop(ts, '20 s', '10 s')
                                     UNION ALL
                                     SELECT x.window_start, y.window_end FROM a, streaming.hop(ts, '20 s', '10 s') x, streaming.hop(ts, '20 s', '10 s') y) u
                   GROUP BY s, e) g, streaming.tumble(s, '10 s') w
             GROUP BY 1$$, mode => 'append');
SELECT try($$SELECT count(*) FROM (SELECT DISTINCT ON (k) * FROM (SELECT * FROM a WHERE v > 1) s) d$$, '{"dedup_within_watermark": true}');

-- An event time that is an expression, through a join
CREATE VIEW ms_counts AS
SELECT window_start, count(*), count(y.k) AS matched
FROM b x LEFT JOIN b y ON x.k = y.k AND to_timestamp(y.id::float8 / 2) - to_timestamp(x.id::float8 / 2) BETWEEN '1 s' AND '3 s',
     streaming.tumble(to_timestamp(x.id::float8 / 2), '10 s')
GROUP BY 1;
SELECT streaming.create_query('by_expression', 'TABLE ms_counts',
       ARRAY[streaming.source('b', 'to_timestamp(id::float8 / 2)', '1 s', max_rows_per_batch => 15)], 'append') IS NOT NULL;
SELECT streaming.advance_watermark('by_expression', 'infinity');
SELECT streaming.process_all_available('by_expression');
SELECT count(*), (SELECT count(*) FROM (TABLE ms_counts EXCEPT TABLE by_expression) d) AS missing FROM by_expression;
SELECT streaming.drop_query('by_expression', drop_sink => true);
DROP VIEW pairs, ms_counts;

-- Large queries
SELECT 'SELECT id FROM a WHERE ' || string_agg('id <> ' || 2 * n, ' AND ') AS query FROM generate_series(1, 1500) n \gset
CALL check_select(:'query');
SELECT 'SELECT count(*) FROM a ' || string_agg(format('LEFT JOIN kinds x%s ON x%1$s.k = a.k', n), ' ') AS query FROM generate_series(1, 150) n \gset
CALL check_select(:'query');
SELECT 'SELECT ' || string_agg(format('sum(abs(v - %s)) AS s%1$s', n), ', ') || ' FROM a' AS query FROM generate_series(1, 400) n \gset
CALL check_select(:'query');
SELECT 'WITH x0 AS (SELECT id::numeric, ts FROM a), ' ||
       string_agg(format('x%s AS MATERIALIZED (SELECT id + id AS id, coalesce(ts + ''1 s'', ts) AS ts FROM x%s)', n, n - 1), ', ') ||
       ' TABLE x150' AS query FROM generate_series(1, 150) n \gset
CALL check_select(:'query');

-- A definition that is dumped and parsed again keeps its fingerprint
CREATE FUNCTION same_fingerprint(first text, second text DEFAULT NULL) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    same boolean;
BEGIN
    PERFORM streaming.create_query('first', first, start => false);
    PERFORM streaming.create_query('second', coalesce(second, pg_get_viewdef(definition)), start => false)
    FROM streaming.query_definitions WHERE name = 'first';
    SELECT count(DISTINCT fingerprint) = 1 INTO same FROM streaming.query_definitions WHERE name IN ('first', 'second');
    PERFORM streaming.drop_query('first', drop_sink => true), streaming.drop_query('second', drop_sink => true);
    RETURN same;
END $$;
SELECT same_fingerprint($$SELECT count(*) FILTER (WHERE v IN (k, id, 3)), bool_or((k, v) <> (1, 2) OR v > 3) FROM a$$);
SELECT same_fingerprint($$SELECT k AS x, k AS y, count(*) FROM a GROUP BY x, y$$);
SELECT same_fingerprint($$SELECT DISTINCT ON (x, y) k AS x, k AS y FROM a$$);
CREATE TABLE dumped (k int, gone int, v int);
ALTER TABLE dumped DROP COLUMN gone;
CREATE TABLE restored (k int, v int);
SELECT same_fingerprint('SELECT jsonb_agg(t) FROM dumped t', 'SELECT jsonb_agg(t) FROM restored t');
SELECT same_fingerprint('SELECT bool_or(k > 1 OR v > 1) FROM restored', 'SELECT bool_or(k > 1 AND v > 1) FROM restored');

-- An event time of a domain, through a join
CREATE DOMAIN moment AS timestamptz;
ALTER TABLE a ALTER ts TYPE moment;
CALL check_select($$SELECT window_start, count(*) FROM a x JOIN a y ON x.k = y.k AND y.ts BETWEEN x.ts AND x.ts + interval '4 s',
                    streaming.tumble(x.ts, '20 s') GROUP BY 1$$, 'append');

DROP SCHEMA select_corners CASCADE;
