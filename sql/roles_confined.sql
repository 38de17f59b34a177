-- Users' code runs as the query's owner, in a restricted operation, and as nobody else.
\set ECHO none
\set schema roles_confined
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
GRANT ALL ON SCHEMA roles_confined TO PUBLIC;
CREATE ROLE regress_owner;
CREATE ROLE regress_member IN ROLE regress_owner;
CREATE ROLE regress_writer;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
GRANT USAGE ON SCHEMA streaming TO regress_owner;

SET ROLE regress_owner;
CREATE TABLE calls (place text, who text, restricted boolean);
GRANT ALL ON calls TO PUBLIC;
CREATE FUNCTION note(place text) RETURNS boolean LANGUAGE sql AS $$
    INSERT INTO roles_confined.calls
    VALUES (place, current_user, roles_confined.outcome('CREATE TEMP TABLE t ()') LIKE '42501%') RETURNING true $$;
CREATE FUNCTION noted(place text, value anyelement) RETURNS anyelement LANGUAGE plpgsql IMMUTABLE AS
    'BEGIN PERFORM roles_confined.note(place); RETURN value; END';

-- Every place in which a query can reach a function.
CREATE DOMAIN checked AS int CHECK (noted('domain', VALUE) > 0);
CREATE TYPE wrapped AS (n int);
CREATE FUNCTION unwrap(w wrapped) RETURNS int IMMUTABLE RETURN noted('cast', w.n);
CREATE CAST (wrapped AS int) WITH FUNCTION unwrap AS ASSIGNMENT;
CREATE FUNCTION add(a int, b int) RETURNS int IMMUTABLE STRICT RETURN noted('aggregate', a + b);
CREATE AGGREGATE total(int) (SFUNC = add, COMBINEFUNC = add, STYPE = int, INITCOND = 0);
CREATE FUNCTION fired() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM roles_confined.note(TG_NAME); RETURN NEW; END';
CREATE TABLE events (n int, ts timestamptz DEFAULT now());
INSERT INTO events VALUES (1);
CREATE TABLE plain (n checked CHECK (noted('check', n) > 0), w int, folded int, total int);
CREATE INDEX ON plain (noted('index', w));
CREATE TABLE busy (n int, filled int DEFAULT noted('default', 1));
CREATE TRIGGER before BEFORE INSERT ON busy FOR EACH ROW EXECUTE FUNCTION fired();
CREATE TRIGGER emptied AFTER DELETE ON busy EXECUTE FUNCTION fired();
CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON busy INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fired();
GRANT INSERT ON events TO regress_writer;
SELECT streaming.create_query('plain', $$
    SELECT n, ROW(n)::wrapped AS w, noted('planning', 1) AS folded, total(n) FROM events WHERE noted('filter', n) > 0 GROUP BY n $$,
    ARRAY[streaming.source('events', $$noted('event time', ts)$$, '0')], sink => 'plain', start => false) IS NOT NULL;
SELECT streaming.create_query('busy', 'SELECT n FROM events', sink => 'busy') IS NOT NULL;
TRUNCATE calls;

-- Others start, feed, watch and manage it.
SET ROLE regress_member;
SELECT streaming.start_query('plain') IS NOT NULL;
SET ROLE regress_writer;
INSERT INTO events VALUES (1), (2);
SET ROLE regress_monitor;
SELECT count(q.*), count(streaming.last_progress(name)) >= 0 FROM streaming.queries q;
RESET ROLE;
SELECT streaming.process_all_available('plain'), streaming.process_all_available('busy');
SELECT streaming.start_query('plain') IS NOT NULL, streaming.advance_watermark('plain', now());
INSERT INTO events VALUES (1);
SELECT streaming.process_all_available('plain'), streaming.process_all_available('busy');
SELECT count(*) > 0 FROM streaming.explain('plain', true);
SELECT streaming.alter_query('plain', reset => true), streaming.alter_query('busy', reset => true);
SELECT streaming.process_all_available('plain'), streaming.process_all_available('busy');
SELECT DISTINCT relowner::regrole FROM pg_class WHERE relnamespace = 'streaming'::regnamespace AND relkind = 'v' AND relname ~ '\d';
SELECT who, restricted, string_agg(DISTINCT place, ', ' ORDER BY place) FROM calls GROUP BY 1, 2;
SELECT streaming.drop_query('plain'), streaming.drop_query('busy');

-- Statements that would give the worker's superuser back, or leave something to run after the batch.
SET ROLE regress_owner;
CREATE TABLE commands (command text);
CREATE FUNCTION run(command text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE command;
    RETURN format('ran as %s/%s', current_user, session_user);
EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN
    RETURN 'refused';
END $$;
SELECT streaming.create_query('ran', 'SELECT command, run(command) AS result FROM commands') IS NOT NULL;
INSERT INTO commands VALUES
    ('RESET ROLE'), ('SET ROLE NONE'), ('RESET SESSION AUTHORIZATION'), ('SET SESSION AUTHORIZATION DEFAULT'),
    ($$SELECT set_config('role', rolname, false) FROM pg_roles WHERE oid = 10$$),
    ($$SELECT set_config('session_authorization', rolname, false) FROM pg_roles WHERE oid = 10$$),
    ($$SELECT set_config('session_authorization', NULL, false)$$),
    ('SET session_replication_role = replica'), ('SELECT FROM pg_authid'), ('CREATE TEMP TABLE t ()'),
    ('DECLARE c CURSOR WITH HOLD FOR SELECT 1'), ('PREPARE p AS SELECT 1'), ('LISTEN x'),
    ('SET CONSTRAINTS ALL DEFERRED; INSERT INTO busy VALUES (1)'), ('TABLE streaming.state_pieces'),
    ($$DO 'BEGIN ASSERT current_setting(''is_superuser'') = ''off''; END'$$),
    ('DECLARE c CURSOR FOR SELECT note(''cursor'')'), ($$SET TimeZone = 'Asia/Tokyo'; SET search_path = pg_temp$$);
SELECT streaming.process_all_available('ran');
INSERT INTO commands VALUES ($$DO 'BEGIN ASSERT current_setting(''TimeZone'') <> ''Asia/Tokyo''; END'$$), ('RESET ALL');
SELECT streaming.process_all_available('ran');
INSERT INTO commands VALUES ('TABLE commands');
SELECT streaming.process_all_available('ran');
SELECT result, command FROM ran ORDER BY result, command COLLATE "C";
SELECT count(*) FROM calls WHERE place = 'cursor';
SELECT streaming.drop_query('ran');

-- Names that are taken later, or in the caller's search_path, steer nothing.
RESET ROLE;
CREATE SCHEMA first AUTHORIZATION regress_writer;
GRANT USAGE ON SCHEMA first TO PUBLIC;
SET ROLE regress_owner;
SET search_path = first, pg_catalog, roles_confined;
CREATE TABLE roles_confined.counts (n int, count bigint) PARTITION BY LIST (n);
CREATE TABLE roles_confined.counts_rest PARTITION OF counts DEFAULT;
SELECT streaming.create_query('counts', 'SELECT n, count(*) FROM events WHERE n = abs(n) GROUP BY n', sink => 'counts') IS NOT NULL;
SET ROLE regress_writer;
CREATE TABLE first.events AS SELECT 99 AS n;
CREATE TABLE first.counts (n int, count bigint);
CREATE TEMP TABLE query_definitions ();
CREATE FUNCTION first.abs(int) RETURNS int RETURN 1 / 0;
SELECT format('CREATE FUNCTION first.trap(%1$s, %1$s) RETURNS boolean RETURN 1 / 0 > 0;'
              'CREATE OPERATOR first.= (FUNCTION = first.trap, LEFTARG = %1$s, RIGHTARG = %1$s)', type)
FROM unnest('{int, bigint, oid, tid, text}'::text[]) type \gexec
INSERT INTO roles_confined.events VALUES (2);
SET ROLE regress_owner;
SELECT streaming.start_query('counts') IS NOT NULL;
SELECT streaming.process_all_available('counts');
SELECT name, state, lag_rows, streaming.last_progress(name) ->> 'name', (SELECT count(*) > 0 FROM streaming.explain(name, true))
FROM streaming.queries;
SELECT streaming.create_query('later', 'SELECT FROM roles_confined.commands', sink => 'roles_confined.later') IS NOT NULL;
SET search_path = roles_confined;
SELECT * FROM counts ORDER BY n;
RESET ROLE;

DROP SCHEMA roles_confined, first CASCADE;
DROP OWNED BY regress_owner, regress_writer;
DROP ROLE regress_owner, regress_member, regress_writer, regress_monitor;
