-- What a batch's own triggers can do to the worker's loop, and see of it.
SET client_min_messages = error;
CREATE SCHEMA worker_loop;
SET search_path = worker_loop;
\pset format unaligned
\pset tuples_only on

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

DROP SCHEMA worker_loop CASCADE;
