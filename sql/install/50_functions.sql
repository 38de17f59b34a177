
-- Defining and running queries.  Each function checks the caller's rights itself.

CREATE TYPE streaming.source_spec AS (
    relation           regclass,
    event_time         text,
    delay              interval,
    start_from         text,
    changes            text,
    max_rows_per_batch bigint,
    idle_timeout       interval,
    max_future         interval
);
COMMENT ON TYPE streaming.source_spec IS 'a streaming table of a query, made by streaming.source()';

CREATE FUNCTION streaming.source(
    relation           regclass,
    event_time         text     DEFAULT NULL,
    delay              interval DEFAULT NULL,
    start_from         text     DEFAULT 'earliest',
    changes            text     DEFAULT 'inserts',
    max_rows_per_batch bigint   DEFAULT NULL,
    idle_timeout       interval DEFAULT NULL,
    max_future         interval DEFAULT '1 day'
) RETURNS streaming.source_spec
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streaming_source';
COMMENT ON FUNCTION streaming.source IS 'describes a table as a stream, for create_query';

CREATE FUNCTION streaming.create_query(
    name          text,
    query         text,
    sources       streaming.source_spec[] DEFAULT NULL,
    output_mode   text    DEFAULT NULL,
    sink          text    DEFAULT NULL,
    trigger       text    DEFAULT 'on_commit',
    options       jsonb   DEFAULT '{}',
    start         boolean DEFAULT true,
    if_not_exists boolean DEFAULT false
) RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_create_query';
COMMENT ON FUNCTION streaming.create_query IS 'creates and starts a streaming query, and returns its id';

CREATE FUNCTION streaming.materialize(
    name          text,
    query         text,
    sink          text    DEFAULT NULL,
    trigger       text    DEFAULT 'on_commit',
    options       jsonb   DEFAULT '{}',
    start         boolean DEFAULT true,
    if_not_exists boolean DEFAULT false
) RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_materialize';
COMMENT ON FUNCTION streaming.materialize IS 'keeps a table equal to a SELECT, through inserts, updates and deletes';

CREATE FUNCTION streaming.start_query(name text) RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_start_query';
COMMENT ON FUNCTION streaming.start_query IS 'resumes a query from its checkpoint, and returns the new run id';

CREATE FUNCTION streaming.stop_query(name text, timeout interval DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_stop_query';
COMMENT ON FUNCTION streaming.stop_query IS 'stops a query; its rows go on being captured';

CREATE FUNCTION streaming.drop_query(name text, if_exists boolean DEFAULT false, drop_sink boolean DEFAULT false)
    RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_drop_query';
COMMENT ON FUNCTION streaming.drop_query IS 'stops a query and removes its logs, state and capture';

CREATE FUNCTION streaming.alter_query(
    name    text,
    query   text    DEFAULT NULL,
    sources streaming.source_spec[] DEFAULT NULL,
    trigger text    DEFAULT NULL,
    options jsonb   DEFAULT NULL,
    reset   boolean DEFAULT false,
    output_mode text DEFAULT NULL
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_alter_query';
COMMENT ON FUNCTION streaming.alter_query IS 'changes a query and keeps its state, or starts it over';

CREATE FUNCTION streaming.process_all_available(name text, timeout interval DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_process_all_available';
COMMENT ON FUNCTION streaming.process_all_available IS 'waits until all rows committed so far have reached the sink';

CREATE FUNCTION streaming.await_termination(name text, timeout interval DEFAULT NULL) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_await_termination';
COMMENT ON FUNCTION streaming.await_termination IS 'waits for a query to end; false if the timeout comes first';

CREATE FUNCTION streaming.advance_watermark(name text, watermark timestamptz) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_advance_watermark';
COMMENT ON FUNCTION streaming.advance_watermark IS 'moves the watermark, after the rows committed so far';

CREATE FUNCTION streaming.explain(name text, "analyze" boolean DEFAULT false) RETURNS SETOF text
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_explain';
COMMENT ON FUNCTION streaming.explain IS 'shows the incremental plan of a query';

CREATE FUNCTION streaming.read_state(name text, operator_id integer DEFAULT 0, version bigint DEFAULT NULL)
    RETURNS TABLE (key jsonb, value jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_read_state';
COMMENT ON FUNCTION streaming.read_state IS 'shows an operator''s state at a retained version';

CREATE FUNCTION streaming.drop_broken_queries() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_drop_broken_queries';
COMMENT ON FUNCTION streaming.drop_broken_queries IS 'internal: removes queries whose tables or views were dropped';
REVOKE ALL ON FUNCTION streaming.drop_broken_queries FROM PUBLIC;

CREATE EVENT TRIGGER streaming_drop_broken_queries ON sql_drop
    EXECUTE FUNCTION streaming.drop_broken_queries();
ALTER EVENT TRIGGER streaming_drop_broken_queries ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_drop_broken_queries IS 'removes streaming queries that a CASCADE has reached';
