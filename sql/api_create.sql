-- create_query: what it accepts, and what it says about the rest.
\set ECHO none
\set schema api_create
\i sql/include/begin.sql
RESET client_min_messages;
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
CREATE TABLE t (ts timestamptz, k text, v int);
CREATE TABLE u (ts timestamp, k text);
CREATE TEMP TABLE scratch (k text);

-- The SELECT.  Errors point into its own text.
SELECT streaming.create_query('q', 'SELECT k, nope FROM t');
SELECT streaming.create_query('q', 'SELECT k FORM t WHERE');
SELECT outcome(format('SELECT streaming.create_query(%L, %L, start => false)', 'q', query))
FROM unnest(ARRAY[
    E'  select K from T ; -- done\n', 'TABLE t', '', 'SELECT 1', 'SELECT k FROM t; SELECT k FROM t', 'DELETE FROM t',
    'SELECT k INTO x FROM t', 'WITH d AS (DELETE FROM u RETURNING k) SELECT k FROM d',
    'SELECT * FROM (SELECT k FROM t FOR UPDATE) s', 'SELECT k FROM t WHERE v = $1', 'SELECT k FROM scratch',
    'SELECT count(*), count(v) FROM t', 'SELECT k FROM t JOIN u USING (k)', NULL]) query;

-- The other arguments.
SELECT arguments, outcome(format('SELECT streaming.create_query(%L, %L, start => false, %s)', 'q', 'SELECT k FROM t', arguments))
FROM unnest(ARRAY[
    $$output_mode => ' APPEND '$$, $$output_mode => 'upsert'$$,
    $$trigger => 'Available_Now'$$, $$trigger => 'PT1.5S'$$, $$trigger => 'on commit'$$, $$trigger => '-1 s'$$, $$trigger => '1 month'$$,
    $$options => NULL$$, $$options => '[]'$$, $$options => '{"retain": 1}'$$, $$options => '{"Idle_Timeout": "1s"}'$$,
    $$options => '{"Retain_Batches": "5", "state_provider": "Memory", "partitions": 1, "on_error": "fail", "state_ttl": null}'$$,
    $$options => '{"retain_batches": 0}'$$, $$options => '{"retain_batches": [1]}'$$,
    $$options => '{"watermark_policy": "avg"}'$$, $$options => '{"dedup_within_watermark": 7}'$$,
    $$options => '{"state_provider": "disk"}'$$,
    $$options => '{"partitions": 65}'$$, $$options => '{"on_error": "skip"}'$$,
    $$sink => 'api_create."Mixed Case"'$$, $$sink => 'nowhere.x'$$, $$sink => 'pg_temp.x'$$, $$sink => 'scratch'$$, $$sink => 't'$$,
    $$sink => 'my sink'$$, $$sources => '{}'$$, $$sources => ARRAY[streaming.source('u')]$$,
    $$sources => ARRAY[streaming.source('t'), streaming.source('t')]$$,
    $$sources => ARRAY[ROW('t', NULL, '1 s', NULL, NULL, NULL, NULL, NULL)::streaming.source_spec]$$]) arguments;

SELECT arguments, outcome(format('SELECT streaming.source(%s)', arguments))
FROM unnest(ARRAY[
    $$'t', start_from => 'LATEST', max_future => NULL$$, 'NULL', $$'t', 'ts'$$, $$'t', 'ts', '-1 s'$$, $$'t', 'ts', '178000000 years'$$,
    $$'t', start_from => 'now'$$, $$'t', changes => 'retract', start_from => 'latest'$$, $$'t', max_rows_per_batch => 0$$,
    $$'t', idle_timeout => '1 s'$$]) arguments;
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT k FROM t JOIN u USING (k)',
                     ARRAY[streaming.source('t', 'ts', '1 s'), streaming.source('u', 'ts', '1 s')])$$);

-- Names.
SELECT outcome(format('SELECT streaming.create_query(%L, %L, start => false)', name, 'SELECT k FROM t'))
FROM unnest(ARRAY['', NULL, 'u', repeat('x', 63), repeat('x', 64), repeat('x', 1001)]) name;
SELECT streaming.create_query($$It's a "q".1$$, 'SELECT k FROM t') AS id \gset
SELECT streaming.create_query(repeat('long', 250), 'SELECT k FROM t', output_mode => 'append', sink => 'Long_Sink') IS NOT NULL;
INSERT INTO t VALUES (now(), 'a', 1);
SELECT count(streaming.process_all_available(name)) FROM streaming.queries;
TABLE "It's a ""q"".1" UNION ALL TABLE long_sink;
SELECT outcome($x$SELECT streaming.create_query($$It's a "q".1$$, 'SELECT v FROM t')$x$);
SELECT streaming.create_query($$It's a "q".1$$, 'SELECT v FROM t', if_not_exists => true) = :'id';
SELECT count(streaming.drop_query(name, drop_sink => true)) FROM streaming.queries;

-- A sink in append mode can be a source, but not in a circle.
SET client_min_messages = error;
SELECT streaming.create_query('first', 'SELECT k, v FROM t') IS NOT NULL;
SELECT streaming.create_query('second', 'SELECT k, sum(v) FROM first GROUP BY k', output_mode => 'complete') IS NOT NULL;
INSERT INTO t VALUES (now(), 'a', 2);
SELECT streaming.process_all_available('first');
SELECT streaming.process_all_available('second');
TABLE second;
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT k, v FROM first', sink => 't')$$);
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT k FROM second')$$);
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT k FROM u', sink => 'second')$$);

-- A refusal, and a query that is not there.
SELECT outcome('SELECT streaming.' || call)
FROM unnest(ARRAY[
    $$materialize('m', 'SELECT now() FROM t')$$,
    $$start_query('First')$$, $$stop_query('q')$$, $$drop_query('q')$$, $$drop_query('q', if_exists => true)$$,
    $$process_all_available('q')$$, $$await_termination('q')$$, $$explain('q')$$, $$last_progress('q')$$,
    $$recent_progress('q')$$, $$advance_watermark('q', now())$$, $$advance_watermark('first', now())$$,
    $$stop_query(NULL)$$, $$stop_query('first', '-1 s')$$]) call;
BEGIN READ ONLY;
SELECT outcome($$SELECT streaming.stop_query('first')$$);
ROLLBACK;

-- A query that would repeat what an earlier one wrote says so.
SET client_min_messages = warning;
CREATE TABLE repeated (v int);
CREATE TABLE repeated_out AS SELECT 1 AS v;
SELECT streaming.create_query('repeats', 'TABLE repeated', output_mode => 'append', sink => 'repeated_out', start => false) IS NOT NULL AS created;
SELECT streaming.drop_query('repeats');
SELECT streaming.create_query('repeats', 'TABLE repeated', ARRAY[streaming.source('repeated', start_from => 'latest')], 'append', 'repeated_out', start => false) IS NOT NULL AS created;
SELECT streaming.drop_query('repeats', drop_sink => true);
SET client_min_messages = error;

DROP SCHEMA api_create CASCADE;
SELECT count(*) FROM streaming.queries;
