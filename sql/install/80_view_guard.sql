
CREATE FUNCTION streaming.guard_views() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_guard_views';
COMMENT ON FUNCTION streaming.guard_views() IS 'internal: keeps owners from replacing the views of their queries';
REVOKE ALL ON FUNCTION streaming.guard_views() FROM PUBLIC;

CREATE EVENT TRIGGER streaming_guard_views ON ddl_command_end
    WHEN TAG IN ('CREATE VIEW', 'CREATE RULE')
    EXECUTE FUNCTION streaming.guard_views();
ALTER EVENT TRIGGER streaming_guard_views ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_views IS 'keeps owners from replacing the views of their streaming queries';
