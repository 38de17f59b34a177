-- DDL that would break a query is refused, and the error names the query.
\set ECHO none
\set schema ddl_refusals
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\i sql/include/ddl_check.sql
\set ECHO all

CREATE ROLE regress_ddl_maker;
GRANT ALL ON SCHEMA ddl_refusals, streaming TO regress_ddl_maker;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1;
CREATE TABLE src (ts timestamptz, k int, v int, unread int);
CREATE TABLE dim (k int, label text);
CREATE TABLE docs (id int);
CREATE TABLE sales (label text PRIMARY KEY, total bigint NOT NULL, note text);
GRANT ALL ON src, dim, docs, sales TO regress_ddl_maker;
INSERT INTO dim VALUES (1, 'sad'), (2, 'glad');
SET ROLE regress_ddl_maker;
SELECT streaming.create_query('Shop''s sales',
           'SELECT label, sum(twice(v)) AS total FROM src JOIN dim USING (k) WHERE label::mood IS NOT NULL GROUP BY label',
           ARRAY[streaming.source('src', 'ts', '1 hour')], sink => 'sales') IS NOT NULL;
RESET ROLE;
SELECT streaming.create_query('whole', 'SELECT to_jsonb(d) FROM docs d') IS NOT NULL;
SELECT streaming.create_query('starred', 'SELECT * FROM src') IS NOT NULL;
SELECT streaming.create_query('chained', 'SELECT k, count(*) FROM starred GROUP BY k') IS NOT NULL;
INSERT INTO src VALUES (now(), 1, 1), (now(), 2, 2);
INSERT INTO docs VALUES (1);

-- Without the numbers that depend on other tests.
CREATE FUNCTION try(VARIADIC commands text[]) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT regexp_replace(command || E'\n    ' || outcome(command), '_\d+', '_N', 'g') FROM unnest(commands) command
$$;

-- The server's own refusals.
SELECT try('DROP TABLE docs', 'DROP TABLE dim', 'DROP TABLE sales', 'DROP FUNCTION twice', 'DROP TYPE mood',
           'ALTER TABLE src DROP ts', 'ALTER TABLE dim DROP label', 'ALTER TABLE sales DROP total',
           'ALTER TABLE docs ALTER id TYPE bigint', 'ALTER TABLE dim ALTER label TYPE varchar', 'ALTER TABLE sales ALTER total TYPE numeric',
           $$SELECT streaming.drop_query('starred', drop_sink => true)$$);
SELECT split_part(outcome(command), E'\n', 1)
FROM unnest(ARRAY['DROP ROLE regress_ddl_maker', 'DROP EXTENSION streaming', 'DROP SCHEMA ddl_refusals']) command;

-- Other errors stay as they are.
CREATE VIEW plain AS SELECT note FROM sales;
SELECT try('ALTER TABLE sales DROP note', 'DROP TABLE missing');
DROP VIEW plain;

-- A column can be added unless whole rows are read.
SELECT try('ALTER TABLE docs ADD more int', 'ALTER TABLE docs ADD IF NOT EXISTS id int', 'ALTER TABLE src ADD more int');

-- An attribute can be dropped unless it tells keys apart.
CREATE TYPE pair AS (a int, b int);
CREATE TYPE carried AS (a int, b int);
SELECT streaming.create_query('pairs', 'SELECT count(*), min(ROW(k, v)::carried::text) FROM src GROUP BY ARRAY[ROW(k, v)::pair]') IS NOT NULL;
SELECT try('ALTER TYPE pair DROP ATTRIBUTE b', 'ALTER TYPE pair ADD ATTRIBUTE c int', 'ALTER TYPE carried DROP ATTRIBUTE b');
SELECT streaming.drop_query('pairs');

-- A sink must stay fit to be written.
SELECT try('ALTER TABLE sales DROP CONSTRAINT sales_pkey',
           'ALTER TABLE sales DROP CONSTRAINT sales_pkey, ADD UNIQUE (label)',
           'DROP INDEX chained_streaming_key',
           'CREATE INDEX spare ON chained (k); DROP INDEX spare, chained_streaming_key',
           'CREATE INDEX spare ON chained (k); DROP INDEX chained_streaming_key',
           'TRUNCATE sales; ALTER TABLE sales ADD more int NOT NULL',
           'TRUNCATE sales; ALTER TABLE sales ALTER note SET NOT NULL',
           'ALTER TABLE sales ADD more int NOT NULL DEFAULT 0; ALTER TABLE sales ALTER more DROP DEFAULT',
           'ALTER TABLE sales ADD more int GENERATED ALWAYS AS IDENTITY',
           'ALTER TABLE chained ALTER count SET NOT NULL',
           'ALTER TABLE sales ALTER total ADD GENERATED ALWAYS AS IDENTITY');
DROP INDEX CONCURRENTLY chained_streaming_key;
SET client_min_messages = warning;
ALTER TABLE sales SET UNLOGGED;
SET client_min_messages = error;

-- Our own objects.
SELECT try(format(command, change_log, chunk_ids, s.definition, d.sink_view))
FROM streaming.captured_tables JOIN streaming.query_sources s USING (capture) JOIN streaming.query_definitions d USING (query),
     unnest(ARRAY['DROP TABLE %1$s', 'DROP SEQUENCE %2$s', 'ALTER SEQUENCE %2$s RESTART',
                  'ALTER TABLE %1$s SET UNLOGGED', 'ALTER TABLE %1$s NOT OF', 'CREATE INDEX ON %1$s (data)',
                  'ALTER TABLE %1$s SET (autovacuum_vacuum_scale_factor = 0)',
                  'CREATE OR REPLACE VIEW %3$s AS SELECT id + 1 AS column_1 FROM docs',
                  'CREATE OR REPLACE VIEW %4$s AS SELECT NULL::jsonb AS to_jsonb']) command
WHERE name = 'whole';
SELECT left(outcome('ALTER TYPE streaming.change_chunk ADD ATTRIBUTE more int CASCADE'), 5);

-- They can be renamed, moved and rewritten.
CALL stop_all();
INSERT INTO docs VALUES (2);
SELECT change_log, s.definition AS source_view, d.definition AS query_view
FROM streaming.captured_tables JOIN streaming.query_sources s USING (capture) JOIN streaming.query_definitions d USING (query)
WHERE name = 'whole' \gset
VACUUM FULL :change_log;
REINDEX TABLE CONCURRENTLY :change_log;
ALTER TABLE :change_log SET SCHEMA ddl_refusals;
ALTER VIEW :source_view RENAME TO renamed;
ALTER VIEW :query_view SET SCHEMA ddl_refusals;
CALL start_all();

INSERT INTO src VALUES (now(), 1, 3);
INSERT INTO docs VALUES (3);
SELECT streaming.process_all_available('starred');
SELECT * FROM differences();

CALL drop_all();
SELECT leftovers();
DROP SCHEMA ddl_refusals CASCADE;
DROP OWNED BY regress_ddl_maker;
DROP ROLE regress_ddl_maker;
