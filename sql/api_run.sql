-- Starting, stopping, triggers, failures, and what a rollback undoes.
\set ECHO none
\set schema api_run
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
CREATE TABLE t (v int);
CREATE VIEW status AS
SELECT name, state, pid IS NOT NULL AS has_worker, last_batch_id, lag_rows, error_sqlstate, error_message
FROM streaming.queries ORDER BY name;

-- An aggregate without keys has its row before there is data.
SELECT streaming.create_query('q', 'SELECT count(*), sum(100 / v) FROM t') AS id \gset
SELECT streaming.process_all_available('q');
TABLE q;
TABLE status;
SELECT a.backend_type, a.application_name FROM streaming.queries JOIN pg_stat_activity a USING (pid);
SELECT streaming.await_termination('q', '10 ms');

-- A stopped query has no worker, keeps its rows, and resumes under a new run id.
SELECT pid, run_id FROM streaming.queries \gset
SELECT streaming.stop_query('q');
SELECT count(*) FROM pg_stat_activity WHERE pid = :pid;
SELECT streaming.stop_query('q'), streaming.await_termination('q'), streaming.process_all_available('q');
INSERT INTO t VALUES (1), (2);
TABLE status;
SELECT outcome($$SELECT streaming.process_all_available('q')$$);
SELECT streaming.start_query('q') AS new_run_id \gset
SELECT state, id = :'id', run_id = :'new_run_id', run_id <> :'run_id' FROM streaming.queries;
SELECT streaming.process_all_available('q');
TABLE q;
SELECT streaming.start_query('q') <> :'new_run_id';

-- Rollbacks.
BEGIN;
SELECT streaming.stop_query('q');
ROLLBACK;
BEGIN;
SELECT streaming.drop_query('q', drop_sink => true);
ROLLBACK;
BEGIN;
SAVEPOINT s;
SELECT streaming.stop_query('q');
ROLLBACK TO s;
COMMIT;
BEGIN;
SELECT streaming.create_query('undone', 'TABLE t') IS NOT NULL;
SELECT outcome($$SELECT streaming.process_all_available('undone')$$);
SELECT outcome($$SELECT streaming.await_termination('undone')$$);
ROLLBACK;
INSERT INTO t VALUES (4);
SELECT streaming.process_all_available('q');
TABLE q;
SELECT streaming.stop_query('q');
BEGIN;
SELECT streaming.start_query('q') IS NOT NULL;
ROLLBACK;
SELECT streaming.await_termination('q');
TABLE status;

-- A caller that blocks the worker cannot wait for it, but can stop it.
INSERT INTO t VALUES (5);
SELECT streaming.drop_query('q', drop_sink => true);
SELECT streaming.create_query('q', 'SELECT count(*), sum(100 / v) FROM t', trigger => '366 days') IS NOT NULL;
SELECT streaming.process_all_available('q');
INSERT INTO t VALUES (10);
BEGIN;
LOCK q;
SELECT outcome($$SELECT streaming.process_all_available('q')$$);
SELECT streaming.stop_query('q');
COMMIT;

-- Its batch was logged, so it runs again with the same rows.
SELECT max(batch_id) - (SELECT max(batch_id) FROM streaming.commit_log) FROM streaming.offset_log;
INSERT INTO t VALUES (20);
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT batch_id, num_input_rows FROM streaming.progress;
TABLE q;
SELECT streaming.drop_query('q', drop_sink => true);

-- An error fails the query, with nothing lost.  now() is the logged timestamp, also in a second attempt.
CREATE TABLE checked (v int CONSTRAINT small CHECK (v < 100), at timestamptz);
SELECT streaming.create_query('q', 'SELECT v, now() AS at FROM t', sink => 'checked',
                              sources => ARRAY[streaming.source('t', start_from => 'latest')]) IS NOT NULL;
INSERT INTO t VALUES (1), (100);
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('q');
SELECT streaming.await_termination('q');
\set VERBOSITY default
TABLE status;
SELECT error_detail LIKE 'Failing row contains (100, %', status_message FROM streaming.queries;
ALTER TABLE checked DROP CONSTRAINT small;
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT v, at = batch_timestamp, at < started_at FROM checked, streaming.offset_log JOIN streaming.progress USING (name, batch_id) ORDER BY v;
TABLE status;
SELECT streaming.drop_query('q');
SELECT count(*) FROM checked;

-- An error that a retry can cure is retried.
CREATE SEQUENCE attempts;
CREATE FUNCTION flaky() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('attempts') <= 2 THEN
        RAISE serialization_failure;
    END IF;
    RETURN NULL;
END $$;
CREATE TABLE retried (v int);
CREATE TRIGGER flaky AFTER INSERT ON retried EXECUTE FUNCTION flaky();
SELECT streaming.create_query('q', 'TABLE t', sink => 'retried') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT count(*), (SELECT last_value FROM attempts) FROM retried;
TABLE status;
SELECT streaming.drop_query('q');

-- A timeout.
CREATE FUNCTION held(v int) RETURNS int LANGUAGE sql AS 'SELECT v FROM pg_sleep(600)';
SELECT streaming.create_query('q', 'SELECT held(v) FROM t') IS NOT NULL;
SELECT outcome($$SELECT streaming.process_all_available('q', '50 ms')$$);
SELECT streaming.drop_query('q', drop_sink => true);

-- available_now keeps to the row limit, and once does not.  Both stop by themselves.
SELECT count(streaming.create_query(trigger, 'TABLE t', ARRAY[streaming.source('t', max_rows_per_batch => 3)], trigger => trigger))
FROM unnest('{available_now, once}'::text[]) trigger;
SELECT streaming.await_termination('available_now'), streaming.await_termination('once');
SELECT streaming.process_all_available('available_now'), streaming.process_all_available('once');
INSERT INTO t VALUES (7);
TABLE status;
SELECT outcome($$SELECT streaming.process_all_available('once')$$);
SELECT streaming.start_query('once') IS NOT NULL;
SELECT streaming.await_termination('once');
SELECT name, array_agg(num_input_rows ORDER BY batch_id) FROM streaming.progress GROUP BY name ORDER BY name;

DROP SCHEMA api_run CASCADE;
SELECT count(*) FROM streaming.queries;
