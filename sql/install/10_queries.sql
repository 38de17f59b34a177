-- Queries and their logs.  The C code in src/catalog reads these columns by position.

CREATE SEQUENCE streaming.query_numbers AS integer;

CREATE TABLE streaming.query_definitions (
    query       integer PRIMARY KEY,
    format      integer NOT NULL,
    name        text NOT NULL UNIQUE,
    id          uuid NOT NULL,
    definition  streaming.relation NOT NULL,   -- a view, whose owner owns the query
    sources     streaming.relation[] NOT NULL,
    sink        streaming.relation,            -- NULL with option foreach_batch
    sink_view   streaming.relation NOT NULL,   -- selects the sink's columns in the query's order
    output_mode text NOT NULL,
    trigger     text NOT NULL,
    options     jsonb NOT NULL,
    settings    text[] NOT NULL,
    time_zone   text,                -- in which event times are local; NULL for timestamptz
    vectorize   boolean NOT NULL,
    fingerprint text NOT NULL,
    row_secured streaming.relation[] NOT NULL, -- the tables under whose policies it was created
    created_at  timestamptz NOT NULL,
    altered_at  timestamptz NOT NULL,
    moved_version bigint NOT NULL,   -- alter_query left no state from before this version
    first_batch bigint NOT NULL,     -- the first under the present SELECT
    partial_groups boolean NOT NULL, -- may groups lack aggregates that were added after them?
    made_sink   boolean NOT NULL,    -- did create_query make the sink, so that alter_query may change it?
    chose_mode  boolean NOT NULL,    -- was the output mode left to create_query?
    rejects     streaming.relation,  -- the table of that option, or NULL
    rejects_view streaming.relation  -- selects its columns
);

-- Callers write starts, and workers runs.  Neither is dumped, and a start counts only
-- in its own database, so a restored or cloned query is stopped.
CREATE TABLE streaming.query_starts (
    query    integer PRIMARY KEY,
    start_id uuid NOT NULL,
    database oid NOT NULL
);

CREATE TABLE streaming.query_runs (
    query          integer PRIMARY KEY,
    start_id       uuid NOT NULL,
    run_id         uuid NOT NULL,
    ended          boolean NOT NULL,
    error_sqlstate text,
    error_message  text,
    error_detail   text,
    error_hint     text,
    error_context  text
);

-- Event times and watermarks are UTC, or local in the query's time_zone; -infinity is none.
CREATE TABLE streaming.batch_offsets (
    query           integer,
    batch_id        bigint,
    format          integer NOT NULL,
    batch_timestamp timestamptz NOT NULL,
    watermark       timestamp NOT NULL,
    positions       text[] NOT NULL,
    end_rows        bigint[] NOT NULL,
    checksum        integer NOT NULL,
    PRIMARY KEY (query, batch_id)
);

-- src/catalog/batch_log.h gives the order within the arrays.  Compressing a
-- row with many metrics would take a good part of a small batch's time.
CREATE TABLE streaming.batch_commits (
    query             integer,
    batch_id          bigint,
    format            integer NOT NULL,
    next_watermark    timestamp NOT NULL,
    eviction_due      boolean NOT NULL,
    greatest_times    timestamp[] NOT NULL,
    total_input_rows  bigint NOT NULL,
    total_late_rows   bigint NOT NULL,
    total_skipped_rows bigint NOT NULL,
    has_companions    boolean NOT NULL,
    run_id            uuid NOT NULL,
    started_at        timestamptz NOT NULL,
    input_seconds     float8 NOT NULL,
    phase_ms          float8[] NOT NULL,
    input_rows        bigint NOT NULL,
    output_rows       bigint NOT NULL,
    skipped_rows      bigint NOT NULL,
    event_times       timestamp[] NOT NULL,
    source_rows       bigint[] NOT NULL,
    latest_rows       bigint[] NOT NULL,
    future_rows       bigint[] NOT NULL,
    source_watermarks timestamp[] NOT NULL,
    operator_names    text[] NOT NULL,
    operator_counts   bigint[] NOT NULL,
    operator_ms       float8[] NOT NULL,
    metric_operators  bigint[] NOT NULL,
    metric_names      text[] NOT NULL,
    metric_values     bigint[] NOT NULL,
    steps_hash        bigint NOT NULL,
    step_figures      bigint[] NOT NULL,
    processes         integer NOT NULL,
    checksum          integer NOT NULL,
    PRIMARY KEY (query, batch_id)
) WITH (toast_tuple_target = 8160);

-- A watermark that applies once the sources have reached these offsets.
CREATE TABLE streaming.watermark_requests (
    query     integer,
    number    bigint,
    watermark timestamp NOT NULL,
    positions text[],
    end_rows  bigint[],
    checksum  integer NOT NULL,
    PRIMARY KEY (query, number)
);

SELECT pg_catalog.pg_extension_config_dump('streaming.query_numbers', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.query_definitions', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.batch_offsets', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.batch_commits', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.watermark_requests', '');

