
-- Progress as Spark's StreamingQueryProgress JSON.

CREATE FUNCTION streaming.watched_query(name text) RETURNS integer
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'streaming_watched_query';
COMMENT ON FUNCTION streaming.watched_query IS 'internal: a query''s number, if the current role may watch it';

CREATE FUNCTION streaming.iso_time(moment timestamptz) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN coalesce(to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'), moment::text);
COMMENT ON FUNCTION streaming.iso_time IS 'internal: a time as Spark writes it';

-- An idle trigger repeats the last batch's totals and offsets, with all that counts work at zero.
CREATE FUNCTION streaming.operators_json(query_name text, batch bigint, worked integer) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN (SELECT coalesce(jsonb_agg(jsonb_build_object(
                'operatorName', operator_name,
                'numRowsTotal', num_rows_total,
                'numRowsUpdated', num_rows_updated * worked,
                'allUpdatesTimeMs', round(all_updates_time_ms::numeric * worked, 3),
                'numRowsRemoved', num_rows_removed * worked,
                'allRemovalsTimeMs', round(all_removals_time_ms::numeric * worked, 3),
                'commitTimeMs', round(commit_time_ms::numeric * worked, 3),
                'memoryUsedBytes', memory_used_bytes,
                'numRowsDroppedByWatermark', num_rows_dropped_by_watermark * worked,
                'numShufflePartitions', num_shuffle_partitions,
                'numStateStoreInstances', num_state_store_instances,
                'customMetrics', custom_metrics) ORDER BY operator_id), '[]')
            FROM streaming.state_operator_progress
            WHERE name = query_name AND batch_id = batch);
COMMENT ON FUNCTION streaming.operators_json IS 'internal: the stateOperators of a progress report';

CREATE FUNCTION streaming.sources_json(query_name text, batch bigint, worked integer) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN (SELECT jsonb_agg(jsonb_build_object(
                'description', d.sources[i]::text,
                'startOffset', CASE WHEN worked = 1 THEN p.start_offset ELSE p.end_offset END,
                'endOffset', p.end_offset,
                'latestOffset', p.latest_offset,
                'numInputRows', coalesce(p.num_input_rows * worked, 0),
                'inputRowsPerSecond', coalesce(p.input_rows_per_second * worked, 0),
                'processedRowsPerSecond', coalesce(p.processed_rows_per_second * worked, 0),
                'metrics', jsonb_build_object('numFutureRows', coalesce(p.num_future_rows * worked, 0))) ORDER BY i)
            FROM streaming.watched_queries d
            CROSS JOIN generate_subscripts(d.sources, 1) i
            LEFT JOIN streaming.source_progress p ON p.name = query_name AND p.batch_id = batch AND p.source_id = i - 1
            WHERE d.name = query_name);
COMMENT ON FUNCTION streaming.sources_json IS 'internal: the sources of a progress report';

CREATE FUNCTION streaming.batch_reports(query_name text, how_many bigint) RETURNS SETOF jsonb
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT jsonb_build_object(
        'id', d.id,
        'runId', p.run_id,
        'name', d.name,
        'timestamp', streaming.iso_time(p.started_at),
        'batchId', p.batch_id,
        'batchDuration', round(p.duration_ms::numeric, 3),
        'numInputRows', p.num_input_rows,
        'inputRowsPerSecond', p.input_rows_per_second,
        'processedRowsPerSecond', p.processed_rows_per_second,
        'durationMs', jsonb_build_object(
            'triggerExecution', round(p.duration_ms::numeric, 3),
            'latestOffset', round(p.latest_offset_ms::numeric, 3),
            'walCommit', round(p.wal_commit_ms::numeric, 3),
            'getBatch', round(p.get_batch_ms::numeric, 3),
            'queryPlanning', round(p.query_planning_ms::numeric, 3),
            'addBatch', round(p.add_batch_ms::numeric, 3),
            'commitOffsets', round(p.commit_offsets_ms::numeric, 3)),
        'eventTime', jsonb_strip_nulls(jsonb_build_object(
            'watermark', streaming.iso_time(p.watermark),
            'min', streaming.iso_time(p.min_event_time),
            'max', streaming.iso_time(p.max_event_time),
            'avg', streaming.iso_time(p.avg_event_time))),
        'stateOperators', streaming.operators_json(d.name, p.batch_id, 1),
        'sources', streaming.sources_json(d.name, p.batch_id, 1),
        'sink', jsonb_build_object('description', d.sink::text, 'numOutputRows', p.num_output_rows, 'metrics', '{}'::jsonb),
        'observedMetrics', '{}'::jsonb)
    FROM streaming.watched_queries d,
         (SELECT * FROM streaming.progress WHERE name = query_name ORDER BY batch_id DESC LIMIT how_many) p
    WHERE d.name = query_name
    ORDER BY p.batch_id;
END;
COMMENT ON FUNCTION streaming.batch_reports IS 'internal: the progress reports of the last batches';

CREATE FUNCTION streaming.idle_report(query_name text) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN (SELECT jsonb_build_object(
                'id', q.id,
                'runId', q.run_id,
                'name', q.name,
                'timestamp', streaming.iso_time(w.idle_at),
                'batchId', coalesce(q.last_batch_id + 1, 0),
                'batchDuration', round(w.idle_ms::numeric, 3),
                'numInputRows', 0,
                'inputRowsPerSecond', 0,
                'processedRowsPerSecond', 0,
                'durationMs', jsonb_build_object(
                    'triggerExecution', round(w.idle_ms::numeric, 3),
                    'latestOffset', round(w.idle_ms::numeric, 3)),
                'eventTime', jsonb_strip_nulls(jsonb_build_object('watermark', streaming.iso_time(q.watermark))),
                'stateOperators', streaming.operators_json(q.name, q.last_batch_id, 0),
                'sources', streaming.sources_json(q.name, q.last_batch_id, 0),
                'sink', jsonb_build_object('description', q.sink::text, 'numOutputRows', 0, 'metrics', '{}'::jsonb),
                'observedMetrics', '{}'::jsonb)
            FROM streaming.worker_status(streaming.watched_query(query_name)) w
            LEFT JOIN streaming.queries q ON q.name = query_name
            WHERE w.idle_at IS NOT NULL
              AND NOT EXISTS (SELECT FROM streaming.progress WHERE name = query_name AND started_at > w.idle_at));
COMMENT ON FUNCTION streaming.idle_report IS 'internal: the report of an idle trigger since the last batch, or NULL';

CREATE FUNCTION streaming.last_progress(name text) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN CASE WHEN streaming.watched_query(name) IS NOT NULL
                THEN coalesce(streaming.idle_report(name), (SELECT streaming.batch_reports(name, 1))) END;
COMMENT ON FUNCTION streaming.last_progress IS 'the latest progress report of a query, or NULL before the first';

CREATE FUNCTION streaming.recent_progress(name text) RETURNS SETOF jsonb
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT report
    FROM unnest(ARRAY(SELECT streaming.batch_reports(name, NULL)) || streaming.idle_report(name)) report
    WHERE streaming.watched_query(name) IS NOT NULL AND report IS NOT NULL;
END;
COMMENT ON FUNCTION streaming.recent_progress IS 'the retained progress reports of a query, oldest first';

CREATE FUNCTION streaming.batch_summary(query_name text) RETURNS SETOF text
	LANGUAGE sql STABLE
BEGIN ATOMIC
	WITH last AS (SELECT * FROM streaming.progress WHERE name = query_name ORDER BY batch_id DESC LIMIT 1)
	SELECT line
	FROM (SELECT 0, 0, 'No batch has run yet.' WHERE NOT EXISTS (SELECT FROM last)
		  UNION ALL
		  SELECT 0, 0, format('Batch %s: rows in=%s out=%s, time=%s ms',
							  batch_id, num_input_rows, num_output_rows, round(duration_ms::numeric, 3))
		  FROM last
		  UNION ALL
		  SELECT 1, s.source_id, format('  Source %s: rows=%s', s.source, s.num_input_rows)
		  FROM last JOIN streaming.source_progress s USING (name, batch_id)
		  UNION ALL
		  SELECT 2, o.operator_id,
				 format('  Operator %s (%s): state rows=%s updated=%s removed=%s, late rows=%s, memory=%s bytes, time=%s ms',
						o.operator_id, o.operator_name, o.num_rows_total, o.num_rows_updated, o.num_rows_removed,
						o.num_rows_dropped_by_watermark, o.memory_used_bytes,
						round((o.all_updates_time_ms + o.all_removals_time_ms + o.commit_time_ms)::numeric, 3))
		  FROM last JOIN streaming.state_operator_progress o USING (name, batch_id)) lines (part, number, line)
	ORDER BY part, number;
END;
COMMENT ON FUNCTION streaming.batch_summary IS 'internal: the figures of the last batch, for explain';
