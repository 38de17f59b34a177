-- What cannot be maintained is refused when the query is created, with the reason.
\set ECHO none
\set schema retract_refusals
\i sql/include/begin.sql
\i sql/include/outcome.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TABLE t (k int, v int, ts timestamptz, doc jsonb);
CREATE TABLE rates (k int, rate int);
CREATE VIEW recent AS SELECT * FROM t WHERE ts > now() - interval '1 hour';
CREATE MATERIALIZED VIEW frozen AS TABLE rates;
CREATE FUNCTION rate_of(int) RETURNS int LANGUAGE sql STABLE AS 'SELECT rate FROM rates WHERE k = $1';
CREATE FUNCTION unmarked(int) RETURNS int LANGUAGE sql AS 'SELECT $1';
CREATE FUNCTION doubled(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * $1';

SELECT query, outcome(format('SELECT streaming.materialize(%L, %L)', 'q', query))
FROM unnest(ARRAY[
    'SELECT k FROM t WHERE random() < 0.5',
    'SELECT k, gen_random_uuid() FROM t',
    'SELECT count(*) FROM recent',
    'SELECT k FROM t WHERE ts > CURRENT_DATE',
    'SELECT age(ts) FROM t',
    'SELECT k, CURRENT_USER FROM t',
    'SELECT k, current_setting(''work_mem'') FROM t',
    'SELECT sum(rate_of(k)) FROM t',
    'SELECT k FROM t GROUP BY k HAVING unmarked(k) > 0',
    'SELECT k FROM t WHERE EXISTS (SELECT FROM rates WHERE rate > unmarked(t.k))',
    'SELECT k, g FROM t, generate_series(1, unmarked(v)) g',
    'SELECT k FROM t ORDER BY random() LIMIT 1',
    'SELECT k, v, rate FROM t JOIN frozen USING (k)',
    'SELECT one FROM (SELECT 1 AS one, (SELECT max(rate) FROM rates)) x',
    'SELECT 1 AS one']) query;

SELECT arguments, outcome(format('SELECT streaming.create_query(''q'', ''SELECT k, rate FROM t JOIN rates USING (k)'', %s)', arguments))
FROM unnest(ARRAY[
    $$ARRAY[streaming.source('t', changes => 'retract')]$$,
    $$ARRAY[streaming.source('t', 'ts', '1 s', changes => 'retract'), streaming.source('rates')]$$,
    $$ARRAY[streaming.source('t', changes => 'Retract'), streaming.source('rates')], 'append'$$]) arguments;

-- A query keeps its settings, so what depends on those alone is fine.  So is a column that nothing reads.
SET TimeZone = 'Asia/Kolkata';
INSERT INTO t SELECT n % 3, n, timestamptz '2024-01-01 00:00+00' + n * interval '5 hours', jsonb_build_object('n', n) FROM generate_series(1, 20) n;
CALL maintain('days', $$SELECT date_trunc('day', ts) AS day, count(*) FROM t WHERE ts::date > '2024-01-01' GROUP BY 1$$);
CALL maintain('texts', $$SELECT concat(k, ts), to_char(ts + interval '1 day', 'DD HH24'), to_jsonb(t), format('%s', v), ts::text FROM t$$);
CALL maintain('own', 'SELECT doubled(v), age(ts, ts - interval ''1 day'') FROM t');
CALL maintain('unread', 'SELECT k FROM (SELECT k, now() FROM t) x');
CALL maintain('unread_table', 'SELECT k FROM (SELECT k, (SELECT max(rate) FROM rates) FROM t) x');
CALL compare();
INSERT INTO rates VALUES (1, 1);
DELETE FROM t WHERE v % 4 = 0;
UPDATE t SET ts = ts + interval '7 hours';
CALL compare();
CALL forget();

DROP SCHEMA retract_refusals CASCADE;
