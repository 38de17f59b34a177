-- Watermarks, and what the views and progress reports say.
\set ECHO none
\set schema api_watch
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\pset null NULL
SET TimeZone = 'UTC';
\set ECHO all
CREATE TABLE t (ts timestamptz, v int);
SELECT streaming.create_query('q', $$SELECT window_start, sum(v) FROM t, streaming.tumble(ts, '1 minute') GROUP BY 1$$,
           ARRAY[streaming.source('t', 'ts', '10 seconds')], 'append', options => '{"retain_batches": 4}', start => false) IS NOT NULL;
SELECT streaming.last_progress('q'), (SELECT count(*) FROM streaming.recent_progress('q'));
SELECT state, status_message, run_id, watermark, lag_rows, lag, backlog_bytes, total_input_rows FROM streaming.queries;

-- Before any batch, an idle trigger is reported at once.
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT report->'batchId', report->'numInputRows', report->'stateOperators', report->'sources'
FROM streaming.last_progress('q') report;
SELECT count(*) FROM streaming.progress;
SELECT streaming.explain('q', true) EXCEPT ALL SELECT streaming.explain('q');

INSERT INTO t VALUES ('2020-01-01 00:00:10', 1), ('2020-01-01 00:01:30.123456', 2), (NULL, 4), ('3000-01-01', 8);
SELECT streaming.process_all_available('q');
INSERT INTO t VALUES ('2020-01-01 00:00:20', 16);
SELECT streaming.process_all_available('q');
SELECT batch_id, num_input_rows, num_output_rows, watermark, duration_ms > 0, processed_rows_per_second > 0 FROM streaming.progress;
SELECT batch_id, source, start_offset, end_offset, latest_offset, num_input_rows, num_future_rows, watermark FROM streaming.source_progress;
SELECT batch_id, operator_id, operator_name, num_rows_total, num_rows_updated, num_rows_removed, num_rows_dropped_by_watermark,
       memory_used_bytes > 0, commit_time_ms > 0, num_shuffle_partitions, num_state_store_instances, custom_metrics ? 'loadedMapCacheHitCount'
FROM streaming.state_operator_progress;
SELECT batch_id, offsets, watermark FROM streaming.offset_log;
SELECT batch_id, offsets, watermark, next_watermark FROM streaming.commit_log;
SELECT last_batch_id, watermark, lag_rows, total_input_rows, total_late_rows FROM streaming.queries;
SELECT regexp_replace(line, '[\d.]+ (ms|bytes)', 'N \1', 'g')
FROM streaming.explain('q', "analyze" => true) line WHERE line ~ '^Batch|Aggregate|State|Source';

-- Spark's keys.
SELECT streaming.stop_query('q');
SELECT streaming.last_progress('q') AS report \gset
SELECT path, (SELECT string_agg(key, ' ' ORDER BY key COLLATE "C") FROM jsonb_object_keys(:'report'::jsonb #> path::text[]) key)
FROM unnest(ARRAY['{}', '{durationMs}', '{stateOperators,0}', '{sources,0}', '{sink}']) path;
SELECT report->'batchId', report->'numInputRows', report->'eventTime' FROM streaming.recent_progress('q') report;

-- A watermark set by hand comes after the rows before it, this transaction's too, and before those after it.
BEGIN;
INSERT INTO t VALUES ('2020-01-01 00:01:40', 32);
SELECT streaming.advance_watermark('q', '2020-01-01 00:05');
COMMIT;
INSERT INTO t VALUES ('2020-01-01 00:01:50', 64), ('2020-01-01 00:05:01', 128);
SELECT streaming.advance_watermark('q', '2000-01-01');
BEGIN;
SELECT streaming.advance_watermark('q', 'infinity');
ROLLBACK;
SELECT lag_rows, lag > '0', backlog_bytes > 0 FROM streaming.queries;
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT * FROM q ORDER BY 1;
SELECT watermark, total_late_rows FROM streaming.queries;
SELECT streaming.advance_watermark('q', 'infinity');
SELECT streaming.process_all_available('q');
SELECT * FROM q ORDER BY 1;

-- Only the last batches are kept, and the query restarts from them.
SELECT batch_id, offsets, watermark FROM streaming.offset_log;
SELECT array_agg(batch_id) FROM streaming.commit_log;
SELECT streaming.start_query('q') IS NOT NULL;
INSERT INTO t VALUES ('2021-01-01', 256);
SELECT streaming.process_all_available('q');
SELECT watermark, total_input_rows, total_late_rows FROM streaming.queries;

-- A gap in a log is an error, and never a silent restart.
SELECT streaming.stop_query('q');
DELETE FROM streaming.batch_commits WHERE batch_id >= (SELECT max(batch_id) - 1 FROM streaming.batch_commits);
SELECT streaming.start_query('q') IS NOT NULL;
SELECT outcome($$SELECT streaming.await_termination('q')$$);
DELETE FROM streaming.batch_offsets WHERE batch_id = (SELECT max(batch_id) - 1 FROM streaming.batch_offsets);
SELECT streaming.start_query('q') IS NOT NULL;
SELECT outcome($$SELECT streaming.await_termination('q')$$);
SELECT streaming.drop_query('q', drop_sink => true);

-- A query keeps the settings it was created with.  Times without a zone are local to them.
CREATE TABLE local (ts timestamp);
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'German';
SELECT streaming.create_query('q', 'SELECT ts::timestamptz::text FROM local', ARRAY[streaming.source('local', 'ts', '0')]) IS NOT NULL;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
INSERT INTO local VALUES ('2020-01-31 09:00');
SELECT streaming.process_all_available('q');
SELECT *, (SELECT watermark FROM streaming.queries) FROM q;
SELECT streaming.advance_watermark('q', '2020-02-01 00:00+00');
SELECT streaming.process_all_available('q');
SELECT watermark FROM streaming.queries;

DROP SCHEMA api_watch CASCADE;
SELECT count(*) FROM streaming.queries;
