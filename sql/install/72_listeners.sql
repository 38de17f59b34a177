
-- Listeners.  The C code in src/catalog/listener.c reads these columns by position.

CREATE TABLE streaming.listener_definitions (
    listener        integer PRIMARY KEY,
    format          integer NOT NULL,
    owner           streaming.role NOT NULL,
    function_schema text NOT NULL,
    function_name   text NOT NULL,
    settings        text[] NOT NULL
);
COMMENT ON TABLE streaming.listener_definitions IS 'internal: the functions that hear of queries, and as which roles';
SELECT pg_catalog.pg_extension_config_dump('streaming.listener_definitions',
    'WHERE owner::pg_catalog.oid OPERATOR(pg_catalog.=) ANY (SELECT oid FROM pg_catalog.pg_roles)');

CREATE FUNCTION streaming.add_listener(f regprocedure) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_add_listener';
COMMENT ON FUNCTION streaming.add_listener IS 'has f(event jsonb) called when a query starts, makes progress, is idle or ends';

CREATE FUNCTION streaming.remove_listener(f regprocedure) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_remove_listener';
COMMENT ON FUNCTION streaming.remove_listener IS 'undoes add_listener';

CREATE FUNCTION streaming.listener_status(
    listener integer,
    OUT pid integer, OUT pending bigint, OUT delivered bigint, OUT failed bigint, OUT dropped bigint,
    OUT error_at timestamptz, OUT error_sqlstate text, OUT error_message text)
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'streaming_listener_status';
COMMENT ON FUNCTION streaming.listener_status IS 'internal: what shared memory holds about a listener';

CREATE VIEW streaming.listeners WITH (security_barrier) AS
SELECT p.oid::regprocedure::text AS function,
       r.rolname AS owner,
       s.pid,
       coalesce(s.pending, 0) AS pending_events,
       coalesce(s.delivered, 0) AS delivered_events,
       coalesce(s.failed, 0) AS failed_events,
       coalesce(s.dropped, 0) AS dropped_events,
       s.error_at,
       s.error_sqlstate,
       s.error_message
FROM streaming.listener_definitions l
JOIN pg_catalog.pg_roles r ON r.oid = l.owner
JOIN pg_catalog.pg_namespace n ON n.nspname = l.function_schema::name
JOIN pg_catalog.pg_proc p
  ON p.pronamespace = n.oid AND p.proname = l.function_name::name AND p.pronargs = 1 AND p.proargtypes[0] = 'jsonb'::regtype
CROSS JOIN LATERAL streaming.listener_status(l.listener) s
WHERE pg_catalog.pg_has_role(r.oid, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE')
ORDER BY l.listener;
COMMENT ON VIEW streaming.listeners IS 'a row for each listener: its events and its last error';
GRANT SELECT ON streaming.listeners TO PUBLIC;

-- Any role may LISTEN, so the payload holds neither counts nor an error's text.  The longest
-- name, with every byte escaped, leaves it below the 8000 bytes that NOTIFY takes.
CREATE FUNCTION streaming.notify(event jsonb) RETURNS void
    LANGUAGE sql STRICT
    RETURN pg_catalog.pg_notify('streaming', jsonb_strip_nulls(jsonb_build_object(
        'event', event -> 'event',
        'name', event -> 'name',
        'id', event -> 'id',
        'runId', event -> 'runId',
        'timestamp', event -> 'timestamp',
        'batchId', event -> 'progress' -> 'batchId',
        'failed', jsonb_typeof(event -> 'exception') = 'string',
        'willRetry', event -> 'willRetry'))::text);
COMMENT ON FUNCTION streaming.notify IS 'a listener that sends each event to the channel "streaming"';

CREATE FUNCTION streaming.follow_listeners() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_follow_listeners';
COMMENT ON FUNCTION streaming.follow_listeners IS 'internal: lets listeners follow renames and drops';
REVOKE ALL ON FUNCTION streaming.follow_listeners FROM PUBLIC;

CREATE EVENT TRIGGER streaming_follow_listeners_early ON ddl_command_start
    WHEN TAG IN ('ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA', 'ALTER EXTENSION', 'DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED')
    EXECUTE FUNCTION streaming.follow_listeners();
ALTER EVENT TRIGGER streaming_follow_listeners_early ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_follow_listeners_early IS 'notes the functions of listeners before they are renamed';

CREATE EVENT TRIGGER streaming_follow_listeners ON ddl_command_end
    WHEN TAG IN ('ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA', 'ALTER EXTENSION', 'DROP OWNED')
    EXECUTE FUNCTION streaming.follow_listeners();
ALTER EVENT TRIGGER streaming_follow_listeners ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_follow_listeners IS 'lets listeners follow the renames of their functions';

CREATE EVENT TRIGGER streaming_drop_listeners ON sql_drop
    EXECUTE FUNCTION streaming.follow_listeners();
ALTER EVENT TRIGGER streaming_drop_listeners ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_drop_listeners IS 'removes the listeners whose functions were dropped';
