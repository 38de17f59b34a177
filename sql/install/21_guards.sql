
-- Guards against DDL that would hide rows from a query, or break it.

-- Which versions of the capture triggers' catalog rows are known to be good, and which captures have a gap.
CREATE TABLE streaming.capture_seals (
    capture   integer,
    subject   bigint,           -- a trigger; 0: the table's own row trigger; -1: a gap
    sealed_by bigint,           -- a transaction, so that no two wait for each other's keys
    cluster   bigint NOT NULL,  -- the system identifier, outside which a version means nothing
    version   bigint NOT NULL,
    PRIMARY KEY (capture, subject, sealed_by)
);
COMMENT ON TABLE streaming.capture_seals IS 'internal: what tells a gap in capture';
SELECT pg_catalog.pg_extension_config_dump('streaming.capture_seals', 'WHERE subject OPERATOR(pg_catalog.<) 0');

-- Executable by all, like capture(), so that a table's owner can restore it.
CREATE FUNCTION streaming.capture_truncate() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_capture_truncate';
COMMENT ON FUNCTION streaming.capture_truncate() IS 'internal: logs the rows that TRUNCATE takes from a retract source';

CREATE FUNCTION streaming.note_gap() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_note_gap';
COMMENT ON FUNCTION streaming.note_gap() IS 'internal: records that chunks were deleted from a change log by hand';
REVOKE ALL ON FUNCTION streaming.note_gap() FROM PUBLIC;

CREATE FUNCTION streaming.guard_capture_early() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_guard_capture_early';
COMMENT ON FUNCTION streaming.guard_capture_early() IS 'internal: keeps DDL from harming change logs or hiding a gap';
REVOKE ALL ON FUNCTION streaming.guard_capture_early() FROM PUBLIC;

CREATE EVENT TRIGGER streaming_guard_capture_early ON ddl_command_start
    WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER SEQUENCE', 'ALTER TYPE', 'CREATE INDEX', 'CREATE TRIGGER',
                 'DROP TRIGGER', 'DROP TABLE', 'DROP SCHEMA', 'DROP OWNED', 'DROP TYPE', 'DROP EXTENSION', 'DROP ACCESS METHOD')
    EXECUTE FUNCTION streaming.guard_capture_early();
ALTER EVENT TRIGGER streaming_guard_capture_early ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_capture_early IS 'keeps DDL from harming change logs or hiding a gap';

-- Unlike ddl_command_end, this does not fire if there was no such trigger.
CREATE EVENT TRIGGER streaming_guard_capture_drop ON sql_drop
    WHEN TAG IN ('DROP TRIGGER')
    EXECUTE FUNCTION streaming.guard_capture();
ALTER EVENT TRIGGER streaming_guard_capture_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_capture_drop IS 'keeps capture triggers from being dropped';

CREATE FUNCTION streaming.guard_queries() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_guard_queries';
COMMENT ON FUNCTION streaming.guard_queries() IS 'internal: refuses DDL that would break a query';
REVOKE ALL ON FUNCTION streaming.guard_queries() FROM PUBLIC;

CREATE EVENT TRIGGER streaming_guard_queries_early ON ddl_command_start
    WHEN TAG IN ('DROP INDEX', 'DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED')
    EXECUTE FUNCTION streaming.guard_queries();
ALTER EVENT TRIGGER streaming_guard_queries_early ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_queries_early IS 'refuses DDL that would break a streaming query';

CREATE EVENT TRIGGER streaming_guard_queries ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER VIEW', 'ALTER TYPE')
    EXECUTE FUNCTION streaming.guard_queries();
ALTER EVENT TRIGGER streaming_guard_queries ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_queries IS 'refuses DDL that has broken a streaming query';

CREATE FUNCTION streaming.guard_views() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_guard_views';
COMMENT ON FUNCTION streaming.guard_views() IS 'internal: keeps queries'' views from being replaced';
REVOKE ALL ON FUNCTION streaming.guard_views() FROM PUBLIC;

CREATE EVENT TRIGGER streaming_guard_views ON ddl_command_end
    WHEN TAG IN ('CREATE VIEW', 'CREATE RULE')
    EXECUTE FUNCTION streaming.guard_views();
ALTER EVENT TRIGGER streaming_guard_views ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_views IS 'keeps the views of streaming queries from being replaced';

CREATE FUNCTION streaming.guard_meaning() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_guard_meaning';
COMMENT ON FUNCTION streaming.guard_meaning() IS 'internal: fails the maintained queries whose result DDL has changed';
REVOKE ALL ON FUNCTION streaming.guard_meaning() FROM PUBLIC;

-- Event triggers fire in the order of their names: a command that streaming_guard_queries refuses gets no warning first.
CREATE EVENT TRIGGER streaming_guard_results ON ddl_command_end
    WHEN TAG IN ('ALTER TYPE', 'ALTER TABLE', 'ALTER VIEW')
    EXECUTE FUNCTION streaming.guard_meaning();
ALTER EVENT TRIGGER streaming_guard_results ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_results IS 'fails the maintained queries whose result DDL has changed';
