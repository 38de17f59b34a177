-- What an update script may do, for the made-up releases of the tests.
\echo Use "ALTER EXTENSION streaming UPDATE" to load this file. \quit

CREATE TABLE streaming.additions (query integer PRIMARY KEY);
ALTER TABLE streaming.additions ADD COLUMN added integer;
ALTER TABLE streaming.batch_commits ALTER COLUMN processes SET DEFAULT 1;
SELECT pg_catalog.pg_extension_config_dump('streaming.additions', '');
CREATE VIEW streaming.added_queries AS SELECT name FROM streaming.queries;
CREATE OR REPLACE VIEW streaming.added_queries AS SELECT name, state FROM streaming.queries;
CREATE OR REPLACE FUNCTION streaming.query_text(query integer) RETURNS text
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'streaming_query_text';
