-- What cannot be a source or an event time, and DDL that would hide rows.
SET client_min_messages = warning;
CREATE SCHEMA capture_refusals;
SET search_path = capture_refusals;

CREATE DOMAIN moment AS timestamptz;
CREATE TABLE events (id int, "Created At" timestamptz, day date, seen moment, note text, payload jsonb);

-- Runs a command, and gives its error without the numbers that depend on other tests.
CREATE FUNCTION attempt(command text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    EXECUTE command;
    RETURN NEXT 'accepted';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN QUERY SELECT regexp_replace(line, '_\d+', '_N', 'g')
                 FROM unnest(ARRAY[SQLSTATE || ' ' || SQLERRM, '  ' || detail, '  ' || hint]) line WHERE line <> '  ';
END $$;
CREATE FUNCTION stream_from(relation regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT attempt(format('SELECT streaming.create_query(''refused'', %L, ARRAY[streaming.source(%L)])',
                          'SELECT 1 AS one FROM ' || relation, relation))
$$;
\pset format unaligned
\pset tuples_only on

CREATE VIEW a_view AS TABLE events;
CREATE MATERIALIZED VIEW a_materialized_view AS TABLE events;
CREATE TEMP TABLE a_temporary (id int);
CREATE TABLE a_parent (id int);
CREATE TABLE a_child () INHERITS (a_parent);
CREATE FOREIGN DATA WRAPPER capture_wrapper;
CREATE SERVER capture_server FOREIGN DATA WRAPPER capture_wrapper;
CREATE TABLE a_partitioned (id int) PARTITION BY LIST (id);
CREATE FOREIGN TABLE a_foreign PARTITION OF a_partitioned DEFAULT SERVER capture_server;
SELECT stream_from(relation)
FROM unnest('{a_view, a_materialized_view, a_temporary, a_parent, a_foreign, a_partitioned, pg_class,
              streaming.history_chunks}'::regclass[]) relation;

CREATE ROLE regress_capture_owner;
GRANT USAGE ON SCHEMA streaming TO regress_capture_owner;
GRANT ALL ON SCHEMA capture_refusals TO regress_capture_owner;
GRANT SELECT ON events TO regress_capture_owner;
SET ROLE regress_capture_owner;
SELECT stream_from('events');
RESET ROLE;
GRANT TRIGGER ON events TO regress_capture_owner;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
SET ROLE regress_capture_owner;
SELECT stream_from('events');
RESET ROLE;
ALTER TABLE events DISABLE ROW LEVEL SECURITY;

SELECT attempt($$INSERT INTO events (note) SELECT streaming.create_query('q', 'SELECT id FROM events')$$);

-- Event times.  Those that are accepted show their watermark.
SET timezone = 'UTC';
SET datestyle = 'ISO';
INSERT INTO events VALUES (86400, '2020-01-01 01:00', '2020-01-02', '2020-01-03 03:00', '2020-01-04 04:00', '{"time": "2020-01-05"}');
CREATE PROCEDURE use_times(VARIADIC times text[]) LANGUAGE plpgsql AS $$
DECLARE
    event_time text;
    outcome text;
BEGIN
    FOREACH event_time IN ARRAY times LOOP
        SELECT string_agg(line, E'\n') INTO outcome FROM attempt(format(
            'SELECT streaming.create_query(''q'', ''SELECT id FROM events'', ARRAY[streaming.source(''events'', %L, ''0'')])',
            event_time)) line;
        COMMIT;
        IF outcome = 'accepted' THEN
            PERFORM streaming.process_all_available('q');
            SELECT watermark INTO outcome FROM streaming.queries WHERE name = 'q';
            PERFORM streaming.drop_query('q', drop_sink => true);
            COMMIT;
        END IF;
        RAISE INFO '[%] %', event_time, outcome;
    END LOOP;
END $$;
CALL use_times('Created At', '"Created At"', ' created at; ', 'DAY', 'seen', 'events.seen + interval ''1 h''',
               'note::timestamp', 'to_timestamp(id)', '(payload ->> ''time'')::timestamptz');
CALL use_times('', 'sen', 'seen at', 'seen +', 'seen, day', 'seen FROM events', 'id', 'note', 'payload',
               'clock_timestamp()', 'max(seen)', '(SELECT seen)', 'unnest(ARRAY[seen])', 'to_timestamp(xmin::text::int)',
               '*', 'events.*', '(events).*');

-- Nothing that a query rests on may go with the session.
CREATE FUNCTION pg_temp.same(timestamptz) RETURNS timestamptz IMMUTABLE RETURN $1;
CREATE DOMAIN pg_temp.number AS int;
CALL use_times('pg_temp.same(seen)');
SELECT attempt(format('SELECT streaming.create_query(''q'', %L)', 'SELECT id FROM events WHERE ' || condition))
FROM unnest(ARRAY['pg_temp.same(seen) IS NULL', 'id::pg_temp.number > 0']) condition;

-- The trigger cannot be taken away.
SELECT streaming.create_query('q', 'SELECT id FROM events',
           ARRAY[streaming.source('events', start_from => 'latest')]) IS NOT NULL;
CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
SELECT attempt(format(command, tgname))
FROM pg_trigger, unnest(ARRAY[
    'DROP TRIGGER %I ON events',
    'ALTER TABLE events DISABLE TRIGGER %I',
    'ALTER TABLE events ENABLE REPLICA TRIGGER %I',
    'ALTER TRIGGER %I ON events RENAME TO other',
    'CREATE OR REPLACE TRIGGER %I AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION nothing()',
    'CREATE TABLE heir () INHERITS (events)',
    'CREATE SCHEMA heirs CREATE TABLE heir () INHERITS (capture_refusals.events)',
    'CREATE TABLE heir (LIKE events); ALTER TABLE heir INHERIT events']) command
WHERE tgrelid = 'events'::regclass;
SELECT stream_from(change_log) FROM streaming.captured_tables WHERE relation = 'events'::regclass;

SET client_min_messages = notice;
ALTER TABLE events DISABLE TRIGGER ALL;
INSERT INTO events VALUES (1);
ALTER TABLE events ENABLE TRIGGER ALL;
SET client_min_messages = warning;
SET session_replication_role = replica;
INSERT INTO events VALUES (2);
RESET session_replication_role;

-- Copies of the trigger capture nothing.
CREATE TABLE lookalike (LIKE events);
SELECT attempt(format('CREATE TRIGGER %I AFTER INSERT ON lookalike FOR EACH ROW EXECUTE FUNCTION streaming.capture()', tgname))
FROM pg_trigger WHERE tgrelid = 'events'::regclass;
CREATE TRIGGER again AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION streaming.capture();
INSERT INTO lookalike VALUES (99);
INSERT INTO events VALUES (3);
CREATE TRIGGER misplaced BEFORE INSERT ON lookalike EXECUTE FUNCTION streaming.capture();
INSERT INTO lookalike VALUES (99);
SELECT streaming.process_all_available('q');
SELECT id FROM q ORDER BY id;

SELECT streaming.drop_query('q');
DROP SCHEMA capture_refusals CASCADE;
DROP FOREIGN DATA WRAPPER capture_wrapper CASCADE;
DROP OWNED BY regress_capture_owner;
DROP ROLE regress_capture_owner;
