
-- Capture and table sources.  docs/design/capture.md and sources.md have the protocol.

-- Change logs are typed tables of this, so that they go with the extension, also after a restore.
CREATE TYPE streaming.change_chunk AS (
    id         bigint,
    row_count  integer,
    written_at timestamptz,
    data       bytea
);
COMMENT ON TYPE streaming.change_chunk IS 'internal: a row of a change log';

CREATE SEQUENCE streaming.capture_numbers AS integer;

-- Writers read this table and the next without a snapshot, so their rows are never updated.
CREATE TABLE streaming.captured_tables (
    capture    integer PRIMARY KEY,
    relation   streaming.relation NOT NULL,
    change_log streaming.relation NOT NULL,
    chunk_ids  streaming.relation NOT NULL,
    retracts   boolean NOT NULL         -- a table has at most one capture of each kind
);

CREATE TABLE streaming.query_sources (
    query              integer,
    source             integer,
    capture            integer NOT NULL,
    definition         streaming.relation NOT NULL,   -- a view: the captured columns, then any event time
    column_ids         smallint[] NOT NULL, -- what chunks call those columns
    delay              interval,
    max_future         interval,
    idle_timeout       interval,
    with_history       boolean NOT NULL,
    max_rows_per_batch bigint NOT NULL,
    registered_at      timestamptz NOT NULL,
    recent_ids         smallint[] NOT NULL, -- the columns that the history lacks, and the log ...
    recent_from        bigint NOT NULL,     -- ... before this chunk
    retracts           boolean NOT NULL,
    PRIMARY KEY (query, source)
);
ALTER TABLE streaming.query_sources ALTER column_ids SET STORAGE MAIN, ALTER recent_ids SET STORAGE MAIN;

CREATE TABLE streaming.source_positions (
    query        integer,
    source       integer,
    history_rows bigint,        -- NULL while the history is still to be copied
    initial      text NOT NULL,
    released     text NOT NULL,
    PRIMARY KEY (query, source)
);

-- These need a reset.  Two transactions may mark a query at once, so each mark has its own key.
CREATE TABLE streaming.given_up_queries (
    query          integer,
    mark           uuid,
    error_sqlstate text NOT NULL,
    error_message  text NOT NULL,
    error_detail   text NOT NULL,
    error_hint     text NOT NULL,
    PRIMARY KEY (query, mark)
) WITH (toast_tuple_target = 8160);

-- The option max_backlog_bytes, in a form that writers can read.
CREATE TABLE streaming.backlog_limits (
    query integer PRIMARY KEY,
    bytes bigint NOT NULL
);

-- It starts like a change log.  An id is the number of rows up to the chunk's end.
CREATE TABLE streaming.history_chunks (
    id         bigint,
    row_count  integer NOT NULL,
    written_at timestamptz NOT NULL,
    data       bytea NOT NULL,
    query      integer,
    source     integer,
    PRIMARY KEY (query, source, id)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE streaming.history_chunks ALTER data SET STORAGE EXTERNAL, ALTER data SET STATISTICS 0;

SELECT pg_catalog.pg_extension_config_dump('streaming.capture_numbers', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.captured_tables', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.query_sources', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.source_positions', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.given_up_queries', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.backlog_limits', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.history_chunks', '');

-- Executable by all, because whoever creates a partition of a source needs that.
CREATE FUNCTION streaming.capture() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_capture';
COMMENT ON FUNCTION streaming.capture() IS 'internal: copies new or changed rows of a source to its change log';

CREATE FUNCTION streaming.guard_capture() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_guard_capture';
COMMENT ON FUNCTION streaming.guard_capture() IS 'internal: keeps DDL from hiding rows from capture';
REVOKE ALL ON FUNCTION streaming.guard_capture() FROM PUBLIC;

CREATE EVENT TRIGGER streaming_guard_capture ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'CREATE TABLE', 'CREATE FOREIGN TABLE',
                 'CREATE SCHEMA', 'CREATE TRIGGER', 'ALTER TRIGGER')
    EXECUTE FUNCTION streaming.guard_capture();
ALTER EVENT TRIGGER streaming_guard_capture ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_capture IS 'keeps DDL from hiding rows from streaming queries';
