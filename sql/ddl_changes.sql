-- DDL that queries follow: once with a backlog waiting, and once under running workers.
\set ECHO none
SET client_min_messages = error;
CREATE SCHEMA ddl_changes;
SET search_path = ddl_changes;
\i sql/include/ddl_check.sql
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_ddl_space LOCATION '';
CREATE ACCESS METHOD ddl_heap TYPE TABLE HANDLER heap_tableam_handler;
CREATE ROLE regress_ddl_owner;
CREATE SEQUENCE ids;
\set ECHO all

CREATE PROCEDURE prepare() LANGUAGE plpgsql AS $$
BEGIN
    CREATE SCHEMA s;
    CREATE SCHEMA other;
    CREATE TYPE s.mood AS ENUM ('sad', 'glad');
    CREATE TYPE s.pair AS (a int, b text);
    CREATE DOMAIN s.amount AS int;
    CREATE FUNCTION s.twice(int) RETURNS int IMMUTABLE RETURN 2 * $1;
    CREATE TABLE s.src (unread int, id int PRIMARY KEY, k int, v s.amount, mood s.mood, pair s.pair, spare int);
    CREATE TABLE s.dim (unread int, k int PRIMARY KEY, label text, spare int);
    INSERT INTO s.dim SELECT n, n, 'key ' || n FROM generate_series(0, 4) n;
    CREATE VIEW s.inner_view AS SELECT id, k, v FROM s.src;
    CREATE VIEW feed AS SELECT id, k, v, mood, pair FROM s.src;
    CREATE TABLE s.totals (unread int, mood s.mood, pair s.pair, total bigint, last s.mood, spare int);
    PERFORM streaming.create_query('joined', 'SELECT id, label, s.twice(v) FROM s.inner_view JOIN s.dim USING (k)',
                                   ARRAY[streaming.source('s.src')], sink => 's.joined');
    PERFORM streaming.create_query('totals', 'SELECT mood, pair, sum(v) AS total, max(mood) AS last FROM s.src GROUP BY 1, 2',
                                   sink => 's.totals');
    PERFORM streaming.create_query('top', 'SELECT k, count(DISTINCT pair), count(*) AS n FROM s.src GROUP BY k ORDER BY n DESC, k LIMIT 3',
                                   output_mode => 'complete', sink => 's.top');
    PERFORM streaming.create_query('counts', 'SELECT id / 10 AS tens, count(*) FROM s.src GROUP BY 1', output_mode => 'complete', sink => 's.counts');
END $$;
CREATE PROCEDURE write() LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO feed
    SELECT n, n % 5, n, (enum_range((NULL::feed).mood))[1 + n % 3], jsonb_populate_record((NULL::feed).pair, jsonb_build_object('a', n % 2, 'b', 'x'))
    FROM (SELECT nextval('ids')::int AS n FROM generate_series(1, 7)) numbers;
END $$;

\set ECHO none
INSERT INTO steps (command)
SELECT format(command, name)
FROM unnest(ARRAY['src', 'dim', 'totals']) WITH ORDINALITY AS tables (name, t), unnest(ARRAY[
    'ALTER TABLE s.%s ADD added int NOT NULL DEFAULT 7, DROP unread',
    'ALTER TABLE s.%s ADD drawn float8 DEFAULT random(), ADD counted serial',
    'ALTER TABLE s.%s ALTER spare TYPE text',
    'VACUUM FULL s.%s',
    'CREATE INDEX CONCURRENTLY %1$s_counted ON s.%1$s (counted)',
    'CLUSTER s.%1$s USING %1$s_counted',
    'REINDEX TABLE CONCURRENTLY s.%s',
    'ALTER TABLE s.%s SET UNLOGGED',
    'ALTER TABLE s.%s SET LOGGED, OWNER TO regress_ddl_owner',
    'ALTER TABLE s.%s SET ACCESS METHOD ddl_heap, SET TABLESPACE regress_ddl_space',
    'ALTER TABLE s.%1$s RENAME TO "Old %1$s"; CREATE TABLE s.%1$s (); ALTER TABLE s."Old %1$s" SET SCHEMA other'])
    WITH ORDINALITY AS commands (command, c)
ORDER BY t, c;
INSERT INTO steps (command) VALUES
    ('ALTER TABLE other."Old src" RENAME k TO x; ALTER TABLE other."Old src" RENAME v TO k; ALTER TABLE other."Old src" RENAME x TO v'),
    ('ALTER TABLE other."Old dim" RENAME label TO "Label"'),
    ('ALTER TABLE other."Old totals" RENAME mood TO feeling; ALTER TABLE s.joined RENAME id TO number; ALTER TABLE s.top RENAME n TO m'),
    ('ALTER TABLE s.joined ADD at timestamptz NOT NULL DEFAULT now(); ALTER TABLE s.top ADD note text'),
    ('ALTER TABLE s.joined DROP at; ALTER TABLE s.top DROP note'),
    ('TRUNCATE s.top, s.counts'),
    ('CREATE TABLE s.saved AS TABLE other."Old dim"; TRUNCATE other."Old dim"; INSERT INTO other."Old dim" TABLE s.saved'),
    ('CREATE UNIQUE INDEX ON other."Old totals" (pair, feeling); DROP INDEX other.totals_streaming_key'),
    ('VACUUM FULL pg_trigger, pg_class'),
    ('ALTER TYPE s.mood ADD VALUE ''calm'' BEFORE ''glad'''),
    ('ALTER TYPE s.mood RENAME VALUE ''sad'' TO ''blue'''),
    ('ALTER TYPE s.pair ADD ATTRIBUTE c int'),
    ('ALTER TYPE s.pair RENAME ATTRIBUTE c TO d'),
    ('ALTER TYPE s.pair RENAME TO couple; ALTER TYPE s.mood SET SCHEMA other'),
    ('ALTER DOMAIN s.amount ADD CHECK (VALUE > 0); ALTER DOMAIN s.amount RENAME TO positive'),
    ('CREATE OR REPLACE FUNCTION s.twice(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS ''BEGIN RETURN $1 + $1; END'''),
    ('ALTER FUNCTION s.twice RENAME TO doubled'),
    ('CREATE OR REPLACE VIEW s.inner_view AS SELECT id, v AS k, k AS v, added FROM other."Old src" WHERE id > 0'),
    ('ALTER VIEW s.inner_view RENAME TO renamed_view'),
    ('ALTER SCHEMA s RENAME TO x; ALTER SCHEMA other RENAME TO s; ALTER SCHEMA x RENAME TO other');

CALL prepare();
SELECT script(backlog => true) \gexec
DROP SCHEMA s, other CASCADE;
CALL prepare();
SELECT script(backlog => false) \gexec
\set ECHO all
\pset format unaligned
SELECT with_backlog, running, command FROM steps ORDER BY number;

DROP SCHEMA s, other CASCADE;
SELECT leftovers();
DROP SCHEMA ddl_changes CASCADE;
DROP ROLE regress_ddl_owner;
DROP ACCESS METHOD ddl_heap;
DROP TABLESPACE regress_ddl_space;
