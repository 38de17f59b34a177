-- SELECTs that could never be right, or are not built: each says why, and what to write.
\set ECHO none
\set schema select_refusals
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\i sql/include/outcome.sql
\set ECHO all
CREATE TABLE a (ts timestamptz, k int, v int);
CREATE TABLE b (ts timestamptz, k int, v int);
CREATE TABLE names (k int, name text);
CREATE FUNCTION try(query text, mode text DEFAULT NULL, options jsonb DEFAULT '{}') RETURNS text LANGUAGE sql
    RETURN outcome(format($$SELECT streaming.create_query('q', %L, ARRAY[streaming.source('a', 'ts', '1 s')%s], %L, options => %L, start => false)$$,
                          query, CASE WHEN query ~ '\mb\M' THEN $$, streaming.source('b', 'ts', '1 s')$$ END, mode, options));

-- Rows that are never final
SELECT try($$SELECT count(*) FROM a GROUP BY date_trunc('minute', ts)$$, 'append');
SELECT try($$SELECT count(*) FROM a, streaming.tumble(ts, '1 min') GROUP BY ROLLUP (window_start)$$, 'append');
SELECT try($$SELECT a.v FROM a LEFT JOIN b ON a.k = b.k AND b.ts >= a.ts$$, 'append');
SELECT try($$SELECT v FROM a WHERE NOT EXISTS (SELECT FROM b WHERE a.k = b.k)$$, 'append');
SELECT try($$SELECT a.v FROM a LEFT JOIN b ON b.ts = a.ts$$, 'complete');
SELECT try($$SELECT name FROM names FULL JOIN a USING (k)$$);
SELECT try($$SELECT name FROM names WHERE k IN (SELECT k FROM a)$$);
SELECT try($$SELECT v FROM a WHERE v > (SELECT avg(v) FROM b)$$, 'append');
SELECT try($$SELECT (SELECT count(*) FROM a)$$, 'append');
SELECT try($$SELECT sum((SELECT max(v) FROM b)) FROM a$$, 'complete');
SELECT try($$SELECT v FROM a ORDER BY ts$$);
SELECT try($$SELECT k, count(*) FROM a GROUP BY k LIMIT 3$$, 'append');
SELECT try($$SELECT max(n) FROM (SELECT count(*) AS n FROM a GROUP BY k) s$$, 'append');
SELECT try($$SELECT k FROM a UNION ALL SELECT k FROM names$$);

-- Not built
SELECT try($$SELECT k FROM a EXCEPT SELECT k FROM b$$, 'append');
SELECT try($$SELECT n FROM names, LATERAL (SELECT count(*) AS n FROM a WHERE a.k = names.k) s$$);
SELECT try($$SELECT a.v FROM a, LATERAL (SELECT FROM b WHERE b.k = a.k) s$$, 'append');
SELECT try($$WITH RECURSIVE r AS (SELECT k FROM a UNION SELECT k / 2 FROM r) TABLE r$$);
SELECT try($$WITH r AS (SELECT random() FROM a) TABLE r UNION ALL TABLE r$$);
SELECT try($$SELECT ctid FROM a$$);
SELECT try($$SELECT v FROM a TABLESAMPLE SYSTEM (1)$$);
SELECT try($$SELECT v FROM a LIMIT (SELECT count(*) FROM names)$$);

-- Windows
SELECT try($$SELECT v FROM a, streaming.tumble(ts, '0')$$);
SELECT try($$SELECT v FROM a, streaming.hop(ts, '1 s', NULL)$$);
SELECT try($$SELECT v FROM a, streaming.hop(ts, '1 day', '1 ms')$$);
SELECT try($$SELECT v FROM a, streaming.tumble(ts, '1 month 1 day')$$);
SELECT try($$SELECT v FROM a, streaming.tumble(ts, '1 day', timezone => 'Europe/Pariss')$$);
SELECT try($$SELECT window_start FROM a, streaming.session(ts, '1 s')$$);
SELECT try($$SELECT k FROM a, streaming.session(ts, '1 s') GROUP BY k$$);
SELECT try($$SELECT max(window_end - ts) FROM a, streaming.session(ts, '1 s') GROUP BY window_start$$);
SELECT outcome($$SELECT * FROM streaming.session(now(), '1 s')$$);

-- Other mistakes
SELECT try($$SELECT name FROM names$$);
SELECT try($$SELECT v FROM a LIMIT -1$$);
SELECT try($$SELECT (k, v) FROM a$$);
SELECT try($$SELECT DISTINCT k FROM (SELECT k FROM a) s$$, options => '{"dedup_within_watermark": true}');
SELECT try('WITH w0 AS (TABLE a)' || string_agg(format(', w%s AS (TABLE w%s UNION ALL TABLE w%2$s)', n, n - 1), '') || ' TABLE w40')
FROM generate_series(1, 40) n;

DROP SCHEMA select_refusals CASCADE;
