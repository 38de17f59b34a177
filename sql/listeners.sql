-- Listeners: their events, their rights, and how they follow DDL.
\set ECHO none
\set schema listeners
\i sql/include/begin.sql
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
GRANT ALL ON SCHEMA listeners TO PUBLIC;
CREATE TABLE heard (number serial, role name DEFAULT current_user, event jsonb);
GRANT ALL ON heard, heard_number_seq TO PUBLIC;
CREATE FUNCTION note(event jsonb) RETURNS void LANGUAGE plpgsql AS 'BEGIN INSERT INTO heard (event) VALUES (event); END';

-- Waits until the listeners have nothing left, and takes what they heard.  Idle events depend on timing.
CREATE FUNCTION news() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (SELECT FROM streaming.listeners WHERE pending_events > 0) LOOP
        PERFORM pg_sleep(0.005);
    END LOOP;
    RETURN QUERY
    WITH taken AS (DELETE FROM heard RETURNING *)
    SELECT concat_ws(' ', CASE WHEN role <> session_user THEN role END, event ->> 'event', event -> 'name', event #> '{progress,batchId}',
                     event ->> 'errorClassOnException', event -> 'exception', event -> 'willRetry')
    FROM taken WHERE event ->> 'event' <> 'idle' ORDER BY role = session_user, role, number;
END $$;

-- What cannot be a listener.
CREATE FUNCTION takes_json(json) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION many(jsonb) RETURNS SETOF int LANGUAGE sql AS 'SELECT 1';
CREATE PROCEDURE proc(jsonb) LANGUAGE sql AS '';
CREATE FUNCTION pg_temp.fleeting(jsonb) RETURNS void LANGUAGE sql AS '';
SELECT regexp_replace(outcome('SELECT streaming.' || call), 'pg_temp_\d+\.', '')
FROM unnest(ARRAY[
    $$add_listener('now()')$$, $$add_listener('takes_json(json)')$$, $$add_listener('many(jsonb)')$$, $$add_listener('proc(jsonb)')$$,
    $$add_listener('pg_temp.fleeting(jsonb)')$$, $$add_listener(NULL)$$, $$add_listener(0)$$]) call;
SELECT left(outcome($$SELECT streaming.remove_listener('note(jsonb)')$$), 5);

-- A rollback adds nothing, and neither does a second call.
BEGIN;
SELECT streaming.add_listener('note(jsonb)');
ROLLBACK;
SELECT count(*) FROM streaming.listeners;
SELECT streaming.add_listener('note(jsonb)'), streaming.add_listener('NOTE( jsonb )');
SELECT function, owner = current_user, delivered_events, error_message FROM streaming.listeners;

-- The start has been heard when the call returns, and an empty source is idle.
CREATE TABLE t (n int);
\set name 'q "<é>" &\n''s'
SELECT streaming.create_query(:'name', 'SELECT 10 / n AS tenth FROM t', sink => 'tenths') AS id \gset
SELECT ARRAY(SELECT jsonb_object_keys(event) ORDER BY 1), event ->> 'id' = :'id', event ->> 'name' = :'name',
       event ->> 'runId' = (SELECT run_id::text FROM streaming.queries WHERE id = :'id'),
       (event ->> 'timestamp')::timestamptz BETWEEN now() - interval '1 minute' AND now()
FROM heard WHERE event ->> 'event' = 'started';
SELECT streaming.process_all_available(:'name');
SELECT streaming.remove_listener('note(jsonb)'), streaming.add_listener('note(jsonb)');
SELECT DISTINCT ARRAY(SELECT jsonb_object_keys(event) ORDER BY 1) FROM heard WHERE event ->> 'event' = 'idle';
SELECT news();

-- Progress is the report of last_progress.
CREATE TABLE reports (report jsonb);
CREATE FUNCTION keep(event jsonb) RETURNS int LANGUAGE sql
    AS $$INSERT INTO reports SELECT event -> 'progress' WHERE event ? 'progress' RETURNING 1$$;
SELECT streaming.add_listener('keep(jsonb)');
INSERT INTO t VALUES (1), (2);
SELECT streaming.process_all_available(:'name');
SELECT streaming.stop_query(:'name');
SELECT news();
SELECT report = streaming.last_progress(:'name'), report -> 'numInputRows' FROM reports;

-- A start that is rolled back is not heard of.  A change begins a new run.
BEGIN;
SELECT streaming.start_query(:'name') IS NOT NULL;
ROLLBACK;
SELECT streaming.start_query(:'name') AS run \gset
SELECT event ->> 'event', event ->> 'runId' = :'run' FROM heard;
SELECT streaming.alter_query(:'name', trigger => '1 hour');
SELECT news();

-- A listener that fails keeps no event from another, and what it wrote is undone.
CREATE FUNCTION fail(event jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM note(event);
    RAISE 'no "%" <here>', event ->> 'event' USING ERRCODE = 'P0099';
END $$;
SELECT streaming.add_listener('fail(jsonb)');
INSERT INTO t VALUES (0);
SELECT outcome(format('SELECT streaming.await_termination(%L)', :'name')) ~ '^22012'
FROM (SELECT outcome(format('SELECT streaming.process_all_available(%L)', :'name')) OFFSET 0) first;
SELECT news();
SELECT function, failed_events > 0, error_sqlstate, error_message FROM streaming.listeners;
SELECT streaming.drop_query(:'name', drop_sink => true);
DROP FUNCTION fail, keep;
SELECT function_name FROM streaming.listener_definitions;

-- Every batch is heard of, in order, though the log keeps one.  So are a finish and a drop.
TRUNCATE t;
INSERT INTO t SELECT generate_series(1, 40);
SELECT streaming.create_query('finite', 'TABLE t', ARRAY[streaming.source('t', max_rows_per_batch => 1)],
                              trigger => 'available_now', options => '{"retain_batches": 1}') IS NOT NULL;
SELECT streaming.await_termination('finite');
SELECT array_agg(line) = 'started "finite"'::text || ARRAY(SELECT 'progress "finite" ' || generate_series(0, 39)) ||
                         'terminated "finite" null false'::text
FROM news() line;
SELECT streaming.drop_query('finite');
SELECT streaming.create_query('brief', 'TABLE t') IS NOT NULL;
SELECT streaming.process_all_available('brief');
SELECT streaming.drop_query('brief');
SELECT news();

-- One that falls behind loses old reports, but neither the newest nor the end.  A long name fills its queue soon.
CREATE FUNCTION lag(event jsonb) RETURNS void LANGUAGE sql
    AS $$SELECT pg_advisory_xact_lock(1) WHERE event ? 'progress'; SELECT note(event)$$;
CREATE TABLE hundred AS SELECT generate_series(1, 100) n;
SELECT streaming.remove_listener('note(jsonb)'), streaming.add_listener('lag(jsonb)'), pg_advisory_lock(1);
SELECT streaming.create_query(repeat('x', 1000), 'TABLE hundred', ARRAY[streaming.source('hundred', max_rows_per_batch => 1)],
                              sink => 'copied', trigger => 'available_now') IS NOT NULL;
SELECT streaming.await_termination(repeat('x', 1000));
SELECT pg_advisory_unlock(1);
CREATE TABLE lines AS SELECT number, regexp_replace(line, ' "x+"', '') AS line FROM news() WITH ORDINALITY n (line, number);
SELECT line FROM lines ORDER BY number DESC LIMIT 3;
SELECT dropped_events > 0, dropped_events + (SELECT count(*) FROM lines) FROM streaming.listeners;
SELECT streaming.remove_listener('lag(jsonb)'), streaming.add_listener('note(jsonb)');

-- A listener can feed a query.
SELECT streaming.create_query('alarms', $$SELECT event ->> 'name' AS name FROM heard WHERE event ->> 'event' = 'started'$$) IS NOT NULL;
SELECT streaming.remove_listener('note(jsonb)');
SELECT streaming.process_all_available('alarms');
TABLE alarms;
SELECT streaming.drop_query('alarms');
TRUNCATE heard;

-- Each role hears of what it may see, and only the owner of an error's text.
CREATE ROLE regress_listen_owner;
CREATE ROLE regress_listen_monitor IN ROLE pg_monitor;
CREATE ROLE regress_listen_stranger;
GRANT USAGE ON SCHEMA streaming TO regress_listen_owner, regress_listen_monitor, regress_listen_stranger;
GRANT ALL ON t TO regress_listen_owner;
SET ROLE regress_listen_monitor;
SELECT streaming.add_listener('note(jsonb)');
SET ROLE regress_listen_stranger;
SELECT streaming.add_listener('note(jsonb)');
SET ROLE regress_listen_owner;
SELECT outcome($$SELECT streaming.remove_listener('note(jsonb)')$$);
SELECT streaming.add_listener('note(jsonb)');
SELECT owner FROM streaming.listeners;
SELECT streaming.create_query('secret', $$SELECT ('pin ' || n)::int AS pin FROM t$$) IS NOT NULL;
SELECT left(outcome($$SELECT streaming.await_termination('secret')$$), 5);
RESET ROLE;
SELECT news();

-- It stays that role, and needs EXECUTE at each call.
CREATE FUNCTION escape(jsonb) RETURNS void LANGUAGE plpgsql AS 'BEGIN RESET SESSION AUTHORIZATION; END';
SET ROLE regress_listen_owner;
SELECT streaming.add_listener('escape(jsonb)');
RESET ROLE;
REVOKE EXECUTE ON FUNCTION note FROM PUBLIC;
SELECT streaming.start_query('secret') IS NOT NULL;
SELECT left(outcome($$SELECT streaming.await_termination('secret')$$), 5);
SELECT news();
SET ROLE regress_listen_owner;
SELECT function, error_sqlstate, error_message FROM streaming.listeners;
SELECT outcome($$SELECT streaming.add_listener('note(jsonb)')$$);
SET ROLE regress_listen_monitor;
SELECT function, owner, error_sqlstate, error_message FROM streaming.listeners;
RESET ROLE;
GRANT EXECUTE ON FUNCTION note TO PUBLIC;

-- Listeners follow a rename, whatever takes the old name, and go with their roles.
ALTER FUNCTION note RENAME TO "Noté";
CREATE FUNCTION note(jsonb) RETURNS void LANGUAGE sql AS '';
CREATE SCHEMA listeners_elsewhere;
ALTER FUNCTION "Noté" SET SCHEMA listeners_elsewhere;
ALTER SCHEMA listeners_elsewhere RENAME TO "listeners Moved";
REVOKE USAGE ON SCHEMA streaming FROM regress_listen_stranger;
DROP ROLE regress_listen_stranger;
DROP OWNED BY regress_listen_owner;
SELECT function, owner FROM streaming.listeners;
SELECT streaming.create_query('last', 'TABLE t', trigger => 'once') IS NOT NULL;
SELECT streaming.await_termination('last');
SELECT news();
DROP SCHEMA "listeners Moved" CASCADE;
SELECT count(*) FROM streaming.listener_definitions;

-- A role's limit.
SELECT outcome($$
    DO $do$ BEGIN
        FOR i IN 1..17 LOOP
            EXECUTE format('CREATE FUNCTION f%s(jsonb) RETURNS int RETURN 1', i);
            PERFORM streaming.add_listener(format('f%s(jsonb)', i)::regprocedure);
        END LOOP;
    END $do$ $$);

DROP SCHEMA listeners CASCADE;
DROP OWNED BY regress_listen_monitor;
DROP ROLE regress_listen_owner, regress_listen_monitor;
