-- No role reads or changes what the extension holds for another.
\set ECHO none
\set schema roles_private
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
GRANT ALL ON SCHEMA roles_private TO PUBLIC;
CREATE ROLE regress_owner;
CREATE ROLE regress_rival;
CREATE ROLE regress_granted;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
CREATE ROLE regress_backup IN ROLE pg_read_all_data, pg_write_all_data;
CREATE ROLE regress_writer;
GRANT USAGE ON SCHEMA streaming TO regress_owner, regress_rival, regress_granted;

-- A secret in the history, the change log, the state and an error.
SET ROLE regress_owner;
CREATE TABLE notes (note text, other text);
INSERT INTO notes VALUES ('secret');
CREATE TABLE failing (note text CHECK (note IS NULL));
SELECT streaming.create_query('stopped', 'SELECT note FROM notes', start => false) IS NOT NULL,
       streaming.create_query('counted', 'SELECT note, count(*) FROM notes GROUP BY 1') IS NOT NULL,
       streaming.create_query('failing', 'SELECT note FROM notes', sink => 'failing') IS NOT NULL;
-- Too varied to compress, so it is toasted.
INSERT INTO notes SELECT 'secret' || string_agg(md5(n::text), '') FROM generate_series(1, 400) n;
SELECT streaming.process_all_available('counted'), left(outcome($$SELECT streaming.process_all_available('failing')$$), 5);
RESET ROLE;
DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT oid FROM pg_class WHERE relnamespace = 'streaming'::regnamespace AND relkind = 'r' LOOP
        EXECUTE format('ANALYZE %s', relation);
    END LOOP;
END $$;

-- The kinds of relation in which the current role finds it, as text or as bytes.
CREATE FUNCTION leaks() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    relation record;
    found_in text[];
    has_secret boolean;
BEGIN
    FOR relation IN
        SELECT oid::regclass AS id, regexp_replace(relname, '_\d+', '', 'g') AS kind
        FROM pg_class
        WHERE relnamespace = 'streaming'::regnamespace AND relkind IN ('r', 'v') OR relname IN ('pg_stats', 'pg_stat_activity')
           OR oid IN (SELECT reltoastrelid FROM pg_class WHERE relnamespace = 'streaming'::regnamespace)
    LOOP
        BEGIN
            EXECUTE format('SELECT bool_or(r ~ %L) FROM (SELECT concat(%s) FROM %s %s) t (r)', 'secret|736563726574',
                           (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute WHERE attrelid = relation.id AND attnum > 0),
                           relation.id, CASE relation.kind WHEN 'pg_stats' THEN 'WHERE schemaname = ''streaming''' END) INTO has_secret;
            found_in := CASE WHEN has_secret THEN found_in || relation.kind ELSE found_in END;
        EXCEPTION WHEN insufficient_privilege THEN
        END;
    END LOOP;
    RETURN (SELECT string_agg(DISTINCT kind COLLATE "C", ' ') FROM unnest(found_in) kind);
END $$;
SELECT leaks();
SET ROLE regress_owner;
SELECT leaks();
SET ROLE regress_rival;
SELECT leaks();
SET ROLE regress_monitor;
SELECT leaks();
SELECT streaming.last_progress('counted')::text ~ 'secret';

-- Grants on all of the schema's tables open nothing.
RESET ROLE;
GRANT ALL ON ALL TABLES IN SCHEMA streaming TO regress_granted;
SET ROLE regress_granted;
CREATE VIEW indirect AS TABLE streaming.state_pieces;
SELECT leaks(), outcome('TABLE indirect');
SELECT left(outcome('TRUNCATE streaming.state_pieces'), 5);
CREATE TABLE own ();
SELECT left(outcome($$SELECT streaming.create_query('joined', 'SELECT data FROM own, streaming.state_pieces', ARRAY[streaming.source('own')])$$), 5);

-- A backup role reads only while it could read every row anyway, and never writes.
SET ROLE regress_backup;
SELECT leaks();
SELECT DISTINCT left(outcome(format('DELETE FROM %s', oid::regclass)), 5)
FROM pg_class WHERE relnamespace = 'streaming'::regnamespace AND relkind = 'r';
SELECT outcome($$UPDATE streaming.query_definitions SET settings = '{}'$$);
RESET ROLE;
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
ALTER TABLE counted ENABLE ROW LEVEL SECURITY;
SET ROLE regress_backup;
SELECT leaks(), left(outcome('TABLE streaming.state_pieces'), 5);
RESET ROLE;
ALTER ROLE regress_backup BYPASSRLS;
SET ROLE regress_backup;
SELECT outcome('TABLE streaming.state_pieces');
RESET ROLE;
ALTER TABLE notes DISABLE ROW LEVEL SECURITY;

-- An owner cannot change what its views mean, even in a schema of its own, and with the settings of a restore.
GRANT SELECT, TRIGGER ON notes TO regress_rival;
SET ROLE regress_rival;
SELECT streaming.create_query('rival', 'SELECT note FROM notes') IS NOT NULL;
CREATE TABLE its_views AS
SELECT c.oid::regclass AS id, relname, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE relnamespace = 'streaming'::regnamespace AND relowner = 'regress_rival'::regrole;
SET check_function_bodies = off;
SELECT set_config('search_path', '', false);
SELECT left(roles_private.outcome(format('CREATE OR REPLACE RULE "_RETURN" AS ON SELECT TO %s DO INSTEAD %s', id, swapped)), 24),
       left(roles_private.outcome(format('ALTER VIEW %s SET SCHEMA roles_private; CREATE OR REPLACE VIEW roles_private.%s AS %s',
                                         id, relname, swapped)), 24)
FROM roles_private.its_views, format('SELECT other AS %I FROM roles_private.notes', attname) swapped;
RESET check_function_bodies;
SET search_path = roles_private;
SELECT outcome('CREATE VIEW mine AS SELECT 1; CREATE OR REPLACE VIEW mine AS SELECT 2; CREATE RULE r AS ON INSERT TO mine DO INSTEAD NOTHING');

-- Our trigger functions put no row of another table in a stream, and none twice; nor do they feign a restore.
CREATE TABLE forged (note text, other text);
SELECT tgname FROM pg_trigger WHERE tgrelid = 'notes'::regclass \gset
CREATE TRIGGER :tgname AFTER INSERT ON forged FOR EACH ROW EXECUTE FUNCTION streaming.capture();
CREATE TRIGGER again AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION streaming.capture();
SELECT 'streaming_restoring_' || id::oid AS stand_in FROM its_views WHERE relname ~ '^source' \gset
CREATE TRIGGER :stand_in AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION streaming.stand_in();
INSERT INTO forged VALUES ('forged');
SET ROLE regress_owner;
SELECT streaming.start_query('counted') IS NOT NULL;
INSERT INTO notes VALUES ('true');
SELECT streaming.process_all_available('counted');
SELECT left(note, 12), count FROM counted ORDER BY 1;

-- A table's owner writes, and adds partitions, with no right of ours.
SET ROLE regress_writer;
CREATE TABLE parted (n int) PARTITION BY LIST (n);
RESET ROLE;
SELECT streaming.create_query('copied', 'TABLE parted') IS NOT NULL;
SET ROLE regress_writer;
CREATE TABLE one PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE two (n int);
ALTER TABLE parted ATTACH PARTITION two FOR VALUES IN (2);
INSERT INTO parted VALUES (1);
INSERT INTO two VALUES (2);
ALTER TABLE parted DETACH PARTITION one;
DROP TABLE one, two;
RESET ROLE;
SELECT streaming.process_all_available('copied');
TABLE copied;
SET ROLE regress_writer;
DROP TABLE parted CASCADE;
RESET ROLE;

DROP SCHEMA roles_private CASCADE;
DROP OWNED BY regress_owner, regress_rival, regress_granted;
DROP ROLE regress_owner, regress_rival, regress_granted, regress_monitor, regress_backup, regress_writer;
