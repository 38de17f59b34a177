-- What a batch's own triggers can do to the worker's loop, and see of it.
\set ECHO none
\set schema worker_loop
\i sql/include/begin.sql
SET client_min_messages = error;
\set ECHO all

-- Runs a command whenever a batch writes to a sink.
CREATE FUNCTION run_argument() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE TG_ARGV[0];
    RETURN NULL;
END $$;
CREATE PROCEDURE after_writing(sink regclass, command text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER hook AFTER INSERT OR UPDATE ON %s EXECUTE FUNCTION run_argument(%L)', sink, command);
END $$;

-- A batch that waits for its own query fails, and does not hang.
CREATE TABLE numbers (n int);
SELECT streaming.create_query('waiter', 'TABLE numbers') IS NOT NULL;
CALL after_writing('waiter', $$SELECT streaming.process_all_available('waiter')$$);
INSERT INTO numbers VALUES (1);
\set VERBOSITY terse
SELECT streaming.await_termination('waiter');
CALL after_writing('waiter', $$SELECT streaming.await_termination('waiter')$$);
SELECT streaming.start_query('waiter') IS NOT NULL;
SELECT streaming.await_termination('waiter');
SELECT streaming.drop_query('waiter');

-- Looking up composite keys in the sink leaves nothing in the sink's lasting memory.
CREATE TYPE pair AS (a int, b text);
CREATE TABLE pairs (p pair);
CREATE TABLE sink_memory (bytes bigint);
SELECT streaming.create_query('by_pair', 'SELECT p, count(*) FROM pairs GROUP BY p',
           ARRAY[streaming.source('pairs', max_rows_per_batch => 1000)], start => false) IS NOT NULL;
CALL after_writing('by_pair', $$INSERT INTO sink_memory SELECT used_bytes FROM pg_backend_memory_contexts WHERE name = 'streaming sink'$$);
INSERT INTO pairs SELECT (n % 1000 * 7, 'x')::pair FROM generate_series(1, 3000) n;
INSERT INTO pairs SELECT (n % 5 * 700, 'x')::pair FROM generate_series(1, 100000) n;
SELECT streaming.start_query('by_pair') IS NOT NULL;
SELECT streaming.process_all_available('by_pair');
SELECT count(*) AS batches, max(bytes) - min(bytes) < 10000 AS level FROM sink_memory;
SELECT streaming.drop_query('by_pair');

-- A watermark that is set before a large history is copied applies although new rows never cease.
CREATE TABLE endless (ts timestamptz, filler text) WITH (fillfactor = 10);
INSERT INTO endless SELECT '2020-01-01', repeat('x', 500) FROM generate_series(1, 1100);
SELECT streaming.create_query('fed', 'SELECT ts FROM endless', ARRAY[streaming.source('endless', 'ts', '0')], start => false) IS NOT NULL;
CALL after_writing('fed', $$INSERT INTO endless VALUES ('2020-01-01')$$);
SELECT streaming.advance_watermark('fed', '2021-01-01 00:00 UTC');
SELECT streaming.start_query('fed') IS NOT NULL;
SELECT streaming.process_all_available('fed');
SELECT watermark = '2021-01-01 00:00 UTC' FROM streaming.queries WHERE name = 'fed';
SELECT streaming.drop_query('fed');

-- Planning anew, here for each of 20 batches, does not read the rest of the history again.
CREATE SEQUENCE evaluations;
CREATE FUNCTION counted(ts timestamptz) RETURNS timestamptz STABLE LANGUAGE plpgsql AS $$
BEGIN
    PERFORM nextval('evaluations');
    RETURN ts;
END $$;
CREATE TABLE past AS SELECT timestamptz '2020-01-01' + n * interval '1 s' AS ts FROM generate_series(1, 20 * 1024) n;
SELECT streaming.create_query('replanned', 'TABLE past',
           ARRAY[streaming.source('past', 'counted(ts)', '0', max_rows_per_batch => 1024)], start => false) IS NOT NULL;
CALL after_writing('replanned', 'CREATE TYPE passing AS (); DROP TYPE passing');
SELECT streaming.start_query('replanned') IS NOT NULL;
SELECT streaming.process_all_available('replanned');
SELECT count(*), (SELECT last_value FROM evaluations) <= 3 * count(*) AS linear FROM replanned;
SELECT streaming.drop_query('replanned');

DROP SCHEMA worker_loop CASCADE;
