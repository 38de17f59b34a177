-- Rollups count each batch once, keep a day, and are bounded.
\set ECHO none
\set schema rollups
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
CREATE TABLE t (ts timestamptz, k int);
CREATE VIEW totals AS
SELECT name, bucket_width, sum(num_batches) = last_batch_id + 1 AS all_batches, sum(num_input_rows) AS input_rows,
       sum(num_rows_dropped_by_watermark) AS late_rows
FROM (SELECT name, bucket_width, num_batches, num_input_rows, num_rows_dropped_by_watermark FROM streaming.rollups) r
JOIN streaming.queries USING (name) GROUP BY name, bucket_width, last_batch_id ORDER BY 1, 2;
CREATE VIEW stored AS
SELECT name, count(b.query) AS buckets, min(next_batch) AS next_batch
FROM streaming.query_definitions
LEFT JOIN streaming.rollup_buckets b USING (query) LEFT JOIN streaming.rollup_positions USING (query) GROUP BY 1;

-- Whatever the logs retain.
SELECT count(streaming.create_query('keeps_' || n, $$SELECT window_start, count(*) FROM t, streaming.tumble(ts, '10 s') GROUP BY 1$$,
           ARRAY[streaming.source('t', 'ts', '0', max_rows_per_batch => 2)], 'update', options => jsonb_build_object('retain_batches', n)))
FROM unnest('{2, 100, 100000}'::int[]) n;
SELECT count(*) FROM streaming.rollups;
INSERT INTO t SELECT to_timestamp(n), n FROM generate_series(1, 40) n;
SELECT count(streaming.process_all_available(name)) FROM streaming.queries;
TABLE totals;

-- Nothing is written while the logs hold a few batches for a reader to add.
SELECT name, buckets > 0 FROM stored ORDER BY 1;
SELECT count(streaming.stop_query(name)) FROM streaming.queries;
INSERT INTO t SELECT to_timestamp(n), n FROM generate_series(41, 400) n;
INSERT INTO t VALUES (to_timestamp(1), 0);
SELECT count(streaming.start_query(name)) FROM streaming.queries;
SELECT count(streaming.process_all_available(name)) FROM streaming.queries;
TABLE totals;
SELECT name, buckets > 0, last_batch_id - next_batch < 128 FROM stored JOIN streaming.queries USING (name) ORDER BY 1;

-- Every column of every bucket, against the batches themselves.
CREATE TABLE progress AS TABLE streaming.progress;
CREATE TABLE sources AS TABLE streaming.source_progress;
CREATE TABLE operators AS TABLE streaming.state_operator_progress;
CREATE TABLE paces AS SELECT name, batch_id, input_seconds FROM streaming.watched_batches;
ANALYZE progress, sources, operators, paces;
CREATE TABLE expected (width, start, first, last, last_at, batches, input, output, floats, lag, watermark, total, updated, removed, late, memory) AS
SELECT width, date_bin(width, started_at, '2000-01-01 UTC'), min(batch_id), max(batch_id), max(started_at), count(*),
       sum(p.num_input_rows), sum(num_output_rows),
       ARRAY[sum(duration_ms), sum(latest_offset_ms), sum(wal_commit_ms), sum(get_batch_ms), sum(query_planning_ms),
             sum(add_batch_ms), sum(commit_offsets_ms), max(duration_ms), sum(p.num_input_rows) * 1000 / sum(duration_ms),
             coalesce(sum(p.num_input_rows) FILTER (WHERE p.input_rows_per_second > 0) / nullif(sum(input_seconds), 0), 0)] AS floats,
       max(latest_offset - start_offset), max(p.watermark), (array_agg(num_rows_total ORDER BY batch_id DESC))[1],
       sum(num_rows_updated), sum(num_rows_removed), sum(num_rows_dropped_by_watermark),
       (array_agg(memory_used_bytes ORDER BY batch_id DESC))[1]
FROM progress p
JOIN sources USING (name, batch_id)
JOIN operators USING (name, batch_id)
JOIN paces USING (name, batch_id),
     unnest('{5 s, 1 min, 10 min}'::interval[]) width
WHERE name = 'keeps_100000' GROUP BY 1, 2;
SELECT count(*) >= 3,
       bool_and((first, last, last_at, batches, input, output, lag, e.watermark, total, updated, removed, late, memory)
                IS NOT DISTINCT FROM
                (first_batch_id, last_batch_id, last_started_at, num_batches, num_input_rows, num_output_rows, max_lag_rows,
                 r.watermark, num_rows_total, num_rows_updated, num_rows_removed, num_rows_dropped_by_watermark, memory_used_bytes)),
       bool_and((SELECT bool_and(abs(a - b) <= a / 1e9)
                 FROM unnest(floats, ARRAY[duration_ms, latest_offset_ms, wal_commit_ms, get_batch_ms, query_planning_ms, add_batch_ms,
                                           commit_offsets_ms, max_duration_ms, processed_rows_per_second, input_rows_per_second]) f (a, b)))
FROM expected e
FULL JOIN (SELECT * FROM streaming.rollups WHERE name = 'keeps_100000') r ON bucket_width = width AND bucket_start = start;
SELECT count(*) > 0, bool_and(abs((m->>'mean')::float8 - mean) <= mean / 1e9)
FROM streaming.rollups r, jsonb_array_elements(custom_metrics) m,
     LATERAL (SELECT coalesce(avg((o.custom_metrics->>(m->>'name'))::float8), -1) AS mean FROM operators o
              WHERE o.name = r.name AND batch_id BETWEEN first_batch_id AND last_batch_id) e
WHERE name = 'keeps_100000';

-- Three days of batches, one every 20 minutes, rolled up again: only the last day is kept.
SELECT streaming.stop_query('keeps_100000');
SELECT query AS number FROM streaming.query_definitions WHERE name = 'keeps_100000' \gset
UPDATE streaming.batch_commits
SET started_at = now() - interval '20 min' * ((SELECT max(batch_id) FROM streaming.batch_commits WHERE query = :number) - batch_id)
WHERE query = :number;
DELETE FROM streaming.rollup_positions WHERE query = :number;

-- Its rows are from a former turn of the ring, and so are replaced.
UPDATE streaming.rollup_buckets SET first_at = first_at - interval '1 s' * seconds * 121 * 145 WHERE query = :number;
SELECT streaming.start_query('keeps_100000') IS NOT NULL;
SELECT streaming.process_all_available('keeps_100000');
SELECT next_batch > 200 FROM stored WHERE name = 'keeps_100000';
SELECT bucket_width, max(num_batches) = 1 AND count(*) - extract(epoch FROM span) / 1200 BETWEEN 0 AND 1,
       min(bucket_start) > now() - span - bucket_width
FROM streaming.rollups JOIN (VALUES (interval '5 s', interval '10 min'), ('1 min', '2 h'), ('10 min', '1 day')) l (bucket_width, span) USING (bucket_width)
WHERE name = 'keeps_100000' GROUP BY 1, span ORDER BY 1;
SELECT streaming.statistics_page('keeps_100000') ~ 'checked><label[^>]*>24 hours';

-- A bucket of another format, or a damaged one, is left out and fails nothing.
UPDATE streaming.rollup_buckets SET format = 2 WHERE seconds = 5;
UPDATE streaming.rollup_buckets SET measures = '{1, NULL}' WHERE seconds = 60;
UPDATE streaming.rollup_buckets SET metric_names = '{}' WHERE seconds = 600;
SELECT bucket_width, all_batches FROM totals WHERE name = 'keeps_2' AND all_batches;
INSERT INTO t SELECT to_timestamp(n), n FROM generate_series(401, 410) n;
SELECT count(streaming.process_all_available(name)) FROM streaming.queries;
SELECT streaming.statistics_page() !~* 'nan\M|\minf';

-- Who sees them.
CREATE ROLE regress_rollups_other;
CREATE ROLE regress_rollups_monitor IN ROLE pg_monitor;
GRANT USAGE ON SCHEMA streaming, rollups TO regress_rollups_other, regress_rollups_monitor;
SET ROLE regress_rollups_other;
SELECT count(*), (SELECT count(*) FROM streaming.query_rollups(:number)) FROM streaming.rollups;
SELECT streaming.statistics_page() ~ 'keeps_', streaming.statistics_page() ~ 'no streaming query that you may see';
SELECT outcome($$SELECT streaming.statistics_page('keeps_2')$$);
SELECT outcome($$SELECT streaming.statistics_page('absent')$$);
SET ROLE regress_rollups_monitor;
SELECT count(DISTINCT name) FROM streaming.rollups;
SELECT page ~ '<svg', page ~ 'owner sees its plan' FROM streaming.statistics_page('keeps_2') page;
RESET ROLE;

-- They go with a reset and with a drop, unless that is rolled back.
BEGIN;
SELECT streaming.drop_query('keeps_100');
ROLLBACK;
SELECT streaming.stop_query('keeps_2');
SELECT streaming.alter_query('keeps_2', reset => true);
SELECT name, buckets > 0, next_batch > 0 FROM stored ORDER BY 1;
SELECT count(streaming.drop_query(name)) FROM streaming.queries;
SELECT count(*), (SELECT count(*) FROM streaming.rollup_positions) FROM streaming.rollup_buckets;

DROP SCHEMA rollups CASCADE;
DROP OWNED BY regress_rollups_other, regress_rollups_monitor;
DROP ROLE regress_rollups_other, regress_rollups_monitor;
