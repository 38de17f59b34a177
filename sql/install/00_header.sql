\echo Use "CREATE EXTENSION streaming" to load this file. \quit

COMMENT ON SCHEMA streaming IS 'continuous queries over ordinary tables';
GRANT USAGE ON SCHEMA streaming TO pg_monitor;

