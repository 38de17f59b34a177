-- What explain and create_query's warnings say of each operator.
\set ECHO none
\set schema explain
\i sql/include/begin.sql
SET TimeZone = 'UTC';
\set ECHO all
CREATE TABLE a (ts timestamptz, k int, v int, t text);
CREATE TABLE b (ts timestamptz, k int, v int);
CREATE TABLE names (k int, name text);
CREATE FUNCTION plan(query text, mode text DEFAULT NULL, options jsonb DEFAULT '{}') RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.create_query('q', query,
        ARRAY(SELECT streaming.source(name::regclass, 'ts', '5 s') FROM unnest('{a, b}'::text[]) name WHERE query ~ ('\m' || name || '\M')),
        mode, options => options, start => false);
    RETURN QUERY SELECT streaming.explain('q');
    PERFORM streaming.drop_query('q', drop_sink => true);
END $$;
\set SHOW_CONTEXT never

SELECT plan($$SELECT window_start, name, count(*), stddev(v), count(DISTINCT t) AS texts FROM a JOIN names USING (k), streaming.tumble(ts, '1 minute')
              WHERE t ~ 'x' AND v > 0 GROUP BY 1, 2$$, 'append');
SELECT plan($$SELECT window_start, sum(v) FROM a, streaming.hop(ts, '1 day', '6 hours') GROUP BY 1$$);
SELECT plan($$SELECT k, sum(v) FROM a WHERE k IN (SELECT k FROM names) GROUP BY k$$);
SELECT plan($$SELECT k, sum(v) FROM a GROUP BY k ORDER BY 2 LIMIT 3$$, 'complete');
SELECT plan($$SELECT window_end, k, count(*) FROM a, streaming.session(ts, '30 minutes') GROUP BY 1, 2$$);
SELECT plan($$SELECT DISTINCT k FROM a$$);
SELECT plan($$SELECT DISTINCT ON (k) k, v FROM a LIMIT 10$$, options => '{"dedup_within_watermark": true}');
SELECT plan($$SELECT a.k, b.v FROM a LEFT JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts - interval '1 minute' AND a.ts + interval '1 hour'$$);
SELECT plan($$SELECT a.k FROM a JOIN b ON a.k = b.k AND b.ts > a.ts$$);
SELECT plan($$SELECT ts FROM a UNION SELECT ts FROM b$$);

-- Likely mistakes
SELECT count(*) > 0 FROM plan($$SELECT window_start FROM a, streaming.hop(ts, '1 minute', '1 hour')$$);
SELECT count(*) > 0 FROM plan($$SELECT k FROM a$$, options => '{"dedup_within_watermark": true}');

SET client_min_messages = error;
DROP SCHEMA explain CASCADE;
