
-- Watching queries.  Every view that reads a table is a security barrier, and
-- joins watched_queries, which holds what the current role may see.

CREATE FUNCTION streaming.worker_status(
    query integer,
    OUT pid integer, OUT is_up boolean, OUT failures integer, OUT message text,
    OUT is_data_available boolean, OUT is_trigger_active boolean,
    OUT idle_at timestamptz, OUT idle_ms float8, OUT lock_waiter integer, OUT awaits_standby boolean,
    OUT history_phase text, OUT history_done bigint, OUT history_total bigint, OUT history_time_left interval)
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'streaming_worker_status';
COMMENT ON FUNCTION streaming.worker_status IS 'internal: what shared memory holds about a query';

CREATE FUNCTION streaming.worker_error(query integer, OUT sqlstate text, OUT message text)
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'streaming_worker_error';
COMMENT ON FUNCTION streaming.worker_error IS 'internal: what ended the last worker of a query that is being retried';

CREATE FUNCTION streaming.backlog(
    query integer,
    OUT row_count bigint, OUT bytes bigint, OUT oldest timestamptz,
    OUT history_done bigint, OUT history_total bigint, OUT uncopied_rows bigint)
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'streaming_backlog';
COMMENT ON FUNCTION streaming.backlog IS 'internal: the rows that a query has still to process, or NULL if DDL is in the way';

CREATE FUNCTION streaming.query_text(query integer) RETURNS text
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'streaming_query_text';
COMMENT ON FUNCTION streaming.query_text IS 'internal: the SELECT of a query, or NULL if DDL is in the way';

CREATE FUNCTION streaming.age_of(moment timestamptz) RETURNS interval
    LANGUAGE sql STABLE
    RETURN greatest(pg_catalog.statement_timestamp() - moment, interval '0');
COMMENT ON FUNCTION streaming.age_of IS 'internal: the time since a moment, or 0 for NULL';

CREATE FUNCTION streaming.shown_time(stored timestamp, time_zone text) RETURNS timestamptz
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN nullif(stored, '-infinity') AT TIME ZONE coalesce(time_zone, 'UTC');
COMMENT ON FUNCTION streaming.shown_time IS 'internal: a stored event time or watermark as an instant';

CREATE FUNCTION streaming.rate(row_count bigint, seconds float8) RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN seconds > 0 THEN row_count / seconds ELSE 0 END;
COMMENT ON FUNCTION streaming.rate IS 'internal: rows per second';

CREATE VIEW streaming.watched_queries WITH (security_barrier) AS
SELECT d.*, c.relowner AS owner, pg_catalog.pg_has_role(c.relowner, 'USAGE') AS is_mine,
       EXISTS (SELECT FROM streaming.query_sources s WHERE s.query = d.query AND s.delay IS NOT NULL) AS has_event_time,
       (SELECT batch_id FROM streaming.batch_commits WHERE query = d.query ORDER BY batch_id DESC LIMIT 1) AS last_batch
FROM streaming.query_definitions d
JOIN pg_catalog.pg_class c ON c.oid = d.definition
WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW streaming.watched_queries IS 'internal: the definitions that the current role may see';

CREATE VIEW streaming.queries WITH (security_barrier) AS
SELECT d.name,
       d.id,
       CASE WHEN r.start_id = s.start_id THEN r.run_id ELSE coalesce(s.start_id, r.run_id) END AS run_id,
       pg_catalog.pg_get_userbyid(d.owner) AS owner,
       now.state,
       w.pid,
       CASE now.state
           WHEN 'stopped' THEN 'Stopped'
           WHEN 'failed' THEN 'Terminated with exception' || coalesce(': ' || e.error_message, '')
           ELSE coalesce(w.message, 'Waiting for a worker')
       END AS status_message,
       coalesce(w.is_data_available, false) AS is_data_available,
       coalesce(w.is_trigger_active, false) AS is_trigger_active,
       CASE WHEN w.awaits_standby THEN 'a synchronous standby'
            WHEN w.lock_waiter IS NOT NULL THEN (
                SELECT CASE WHEN l.locktype IN ('transactionid', 'virtualxid', 'spectoken') THEN 'the end of another transaction'
                            WHEN l.locktype = 'tuple' THEN 'a row of ' || l.relation::regclass::text
                            ELSE l.mode || coalesce(' on ' || l.relation::regclass::text, ' (' || l.locktype || ')') END
                FROM pg_catalog.pg_locks l WHERE l.pid = w.lock_waiter AND NOT l.granted LIMIT 1)
       END AS waiting_for,
       CASE WHEN w.lock_waiter IS NOT NULL THEN nullif(pg_catalog.pg_blocking_pids(w.pid), '{}') END AS blocked_by,
       c.batch_id AS last_batch_id,
       streaming.shown_time(c.next_watermark, d.time_zone) AS watermark,
       -- A worker that copies a table has the better estimate of it.
       (b.backlog).row_count
           + coalesce(CASE WHEN w.history_phase = 'copying' THEN w.history_total - (b.backlog).uncopied_rows END, 0) AS lag_rows,
       CASE WHEN (b.backlog).row_count IS NOT NULL THEN streaming.age_of((b.backlog).oldest) END AS lag,
       (b.backlog).bytes AS backlog_bytes,
       nullif(history.phase, 'done') AS history_phase,
       CASE WHEN history.phase <> 'done' THEN coalesce(w.history_done, (b.backlog).history_done) END AS history_rows_done,
       CASE WHEN history.phase <> 'done' THEN coalesce(w.history_total, (b.backlog).history_total) END AS history_rows_total,
       w.history_time_left,
       coalesce(c.total_input_rows, 0) AS total_input_rows,
       coalesce(c.total_late_rows, 0) AS total_late_rows,
       coalesce(c.total_skipped_rows, 0) AS total_skipped_rows,
       problem.error_sqlstate,
       e.error_message,
       e.error_detail,
       e.error_hint,
       d.sources::regclass[],
       d.sink::regclass,
       d.rejects::regclass,
       d.has_event_time,
       d.output_mode,
       d.trigger,
       d.options,
       d.created_at,
       streaming.query_text(d.query) AS query
FROM streaming.watched_queries d
LEFT JOIN streaming.query_starts s
       ON s.query = d.query
      AND s.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database())
LEFT JOIN streaming.query_runs r ON r.query = d.query
LEFT JOIN LATERAL (SELECT * FROM streaming.given_up_queries WHERE query = d.query LIMIT 1) g ON true
CROSS JOIN LATERAL streaming.worker_status(d.query) w
CROSS JOIN LATERAL streaming.worker_error(d.query) lost
CROSS JOIN LATERAL (
    SELECT CASE
               WHEN g.query IS NOT NULL THEN 'failed'
               WHEN s.query IS NULL THEN 'stopped'
               WHEN r.start_id = s.start_id AND r.ended
                   THEN CASE WHEN r.error_sqlstate IS NULL THEN 'stopped' ELSE 'failed' END
               WHEN w.failures > 0 THEN 'retrying'
               WHEN w.is_up THEN 'active'
               ELSE 'initializing'
           END AS state) now
LEFT JOIN LATERAL (
    SELECT g.error_sqlstate, g.error_message, g.error_detail, g.error_hint
    WHERE g.query IS NOT NULL
    UNION ALL
    SELECT r.error_sqlstate, r.error_message, r.error_detail, r.error_hint
    WHERE g.query IS NULL AND r.start_id = s.start_id AND now.state IN ('failed', 'retrying')
      AND (now.state = 'failed' OR lost.sqlstate IS NULL OR lost.sqlstate = r.error_sqlstate)
    UNION ALL
    SELECT lost.sqlstate, lost.message, NULL, NULL
    WHERE now.state = 'retrying' AND lost.sqlstate IS NOT NULL
      AND (r.start_id = s.start_id AND r.error_sqlstate = lost.sqlstate) IS NOT TRUE) problem ON true
-- An error's text can quote rows, so only the owner sees it.
LEFT JOIN LATERAL (SELECT problem.* WHERE d.is_mine) e ON true
-- In this form it is called once for a row, and not at all unless one of its columns is used.
CROSS JOIN LATERAL (SELECT streaming.backlog(d.query) AS backlog OFFSET 0) b
-- Without a worker, the tables say how far the history has got.
CROSS JOIN LATERAL (
    SELECT CASE WHEN w.history_phase IS NOT NULL THEN w.history_phase
                WHEN (b.backlog).uncopied_rows IS NOT NULL THEN 'copying'
                WHEN (b.backlog).history_done < (b.backlog).history_total THEN 'processing'
           END AS phase) history
LEFT JOIN LATERAL (
    SELECT * FROM streaming.batch_commits WHERE query = d.query ORDER BY batch_id DESC LIMIT 1) c ON true;
COMMENT ON VIEW streaming.queries IS 'a row for each streaming query: its state, watermark, lag and error';

CREATE FUNCTION streaming.event_time_text(query integer, source integer) RETURNS text
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'streaming_event_time_text';
COMMENT ON FUNCTION streaming.event_time_text IS 'internal: the event time of a source, or NULL if DDL is in the way';

CREATE VIEW streaming.sources WITH (security_barrier) AS
SELECT d.name,
       s.source AS source_id,
       d.sources[s.source + 1]::regclass AS source,
       streaming.event_time_text(s.query, s.source) AS event_time,
       s.delay,
       CASE WHEN s.with_history THEN 'earliest' ELSE 'latest' END AS start_from,
       CASE WHEN s.retracts THEN 'retract' ELSE 'inserts' END AS changes,
       nullif(s.max_rows_per_batch, 0) AS max_rows_per_batch,
       s.idle_timeout,
       s.max_future
FROM streaming.watched_queries d
JOIN streaming.query_sources s USING (query);
COMMENT ON VIEW streaming.sources IS 'a row for each query and source, with the arguments of streaming.source()';

CREATE VIEW streaming.watched_batches WITH (security_barrier) AS
SELECT d.name, d.sources, d.time_zone, c.*, o.batch_timestamp, o.watermark, o.end_rows
FROM streaming.watched_queries d
JOIN streaming.batch_commits c USING (query)
JOIN streaming.batch_offsets o USING (query, batch_id)
ORDER BY query, batch_id;
COMMENT ON VIEW streaming.watched_batches IS 'internal: the committed batches that the current role may see';

CREATE VIEW streaming.offset_log WITH (security_barrier) AS
SELECT d.name,
       o.batch_id,
       o.end_rows AS offsets,
       o.positions,
       streaming.shown_time(o.watermark, d.time_zone) AS watermark,
       o.batch_timestamp
FROM streaming.watched_queries d
JOIN streaming.batch_offsets o USING (query)
ORDER BY query, batch_id;
COMMENT ON VIEW streaming.offset_log IS 'a row for each batch, written before it runs';

CREATE VIEW streaming.commit_log AS
SELECT name,
       batch_id,
       end_rows AS offsets,
       streaming.shown_time(watermark, time_zone) AS watermark,
       streaming.shown_time(next_watermark, time_zone) AS next_watermark,
       batch_timestamp
FROM streaming.watched_batches;
COMMENT ON VIEW streaming.commit_log IS 'a row for each batch, written with its results';

CREATE VIEW streaming.progress AS
SELECT name,
       run_id,
       batch_id,
       started_at,
       input_rows AS num_input_rows,
       output_rows AS num_output_rows,
       skipped_rows AS num_skipped_rows,
       streaming.rate(input_rows, input_seconds) AS input_rows_per_second,
       streaming.rate(input_rows, phase_ms[1] / 1000) AS processed_rows_per_second,
       phase_ms[1] AS duration_ms,
       streaming.shown_time(watermark, time_zone) AS watermark,
       phase_ms[2] AS latest_offset_ms,
       phase_ms[3] AS wal_commit_ms,
       phase_ms[4] AS get_batch_ms,
       phase_ms[5] AS query_planning_ms,
       phase_ms[6] AS add_batch_ms,
       phase_ms[7] AS commit_offsets_ms,
       streaming.shown_time(event_times[1], time_zone) AS min_event_time,
       streaming.shown_time(event_times[2], time_zone) AS max_event_time,
       streaming.shown_time(event_times[3], time_zone) AS avg_event_time,
       processes AS num_processes
FROM streaming.watched_batches;
COMMENT ON VIEW streaming.progress IS 'a row for each batch: its rows, rates and times';

CREATE VIEW streaming.source_progress AS
SELECT b.name,
       b.batch_id,
       b.sources[i]::regclass AS source,
       b.end_rows[i] - b.source_rows[i] AS start_offset,
       b.end_rows[i] AS end_offset,
       b.latest_rows[i] AS latest_offset,
       b.source_rows[i] AS num_input_rows,
       b.future_rows[i] AS num_future_rows,
       streaming.shown_time(b.source_watermarks[i], b.time_zone) AS watermark,
       streaming.rate(b.source_rows[i], b.input_seconds) AS input_rows_per_second,
       streaming.rate(b.source_rows[i], b.phase_ms[1] / 1000) AS processed_rows_per_second,
       i - 1 AS source_id
FROM streaming.watched_batches b, pg_catalog.generate_subscripts(b.sources, 1) i;
COMMENT ON VIEW streaming.source_progress IS 'a row for each batch and source';

CREATE VIEW streaming.state_operator_progress AS
SELECT b.name,
       b.batch_id,
       i AS operator_id,
       b.operator_names[i + 1] AS operator_name,
       b.operator_counts[7 * i + 1] AS num_rows_total,
       b.operator_counts[7 * i + 2] AS num_rows_updated,
       b.operator_ms[3 * i + 1] AS all_updates_time_ms,
       b.operator_counts[7 * i + 3] AS num_rows_removed,
       b.operator_ms[3 * i + 2] AS all_removals_time_ms,
       b.operator_ms[3 * i + 3] AS commit_time_ms,
       b.operator_counts[7 * i + 5] AS memory_used_bytes,
       b.operator_counts[7 * i + 4] AS num_rows_dropped_by_watermark,
       b.operator_counts[7 * i + 7] AS num_shuffle_partitions,
       b.operator_counts[7 * i + 6] AS num_state_store_instances,
       (SELECT coalesce(pg_catalog.jsonb_object_agg(b.metric_names[m], b.metric_values[m]), '{}')
        FROM pg_catalog.generate_subscripts(b.metric_names, 1) m
        WHERE b.metric_operators[m] = i) AS custom_metrics
FROM streaming.watched_batches b, pg_catalog.generate_series(0, pg_catalog.cardinality(b.operator_names) - 1) i;
COMMENT ON VIEW streaming.state_operator_progress IS 'a row for each batch and stateful operator';

CREATE FUNCTION streaming.loaded_providers(
    OUT name text, OUT custom_metrics jsonb, OUT description text, OUT durable boolean, OUT is_default boolean)
    RETURNS SETOF record
    LANGUAGE c STABLE ROWS 3 AS 'MODULE_PATHNAME', 'streaming_loaded_providers';
COMMENT ON FUNCTION streaming.loaded_providers IS 'internal: loads the allowed state providers, and describes them';

CREATE VIEW streaming.state_providers AS
SELECT * FROM streaming.loaded_providers();
COMMENT ON VIEW streaming.state_providers IS 'a row for each state provider that is allowed and installed';

GRANT SELECT ON streaming.watched_queries, streaming.queries, streaming.offset_log, streaming.commit_log,
                streaming.progress, streaming.source_progress, streaming.state_operator_progress,
                streaming.state_providers, streaming.sources TO PUBLIC;
