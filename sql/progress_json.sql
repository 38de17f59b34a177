-- Progress reports have the types and shapes of Spark's.
\set ECHO none
\set schema progress_json
\i sql/include/begin.sql
SET client_min_messages = error;
\pset null NULL
SET TimeZone = 'Asia/Tokyo';
\set ECHO all

-- Each leaf of a report, with the type that a parser sees.
CREATE FUNCTION leaves(report jsonb) RETURNS TABLE (path text, type text) LANGUAGE sql AS $$
    WITH RECURSIVE nodes (path, value) AS (
        SELECT '', report
        UNION ALL
        SELECT path || step, child
        FROM nodes, LATERAL (
            SELECT '.' || CASE WHEN path ~ 'customMetrics$' THEN '*' ELSE key END, e.value
            FROM jsonb_each(CASE jsonb_typeof(nodes.value) WHEN 'object' THEN nodes.value END) e
            UNION ALL
            SELECT '[]', jsonb_array_elements(CASE jsonb_typeof(nodes.value) WHEN 'array' THEN nodes.value END)) c (step, child))
    SELECT path, CASE WHEN value::text ~ '^-?\d+$' THEN 'long'
                      WHEN value::text ~ '^\d+\.\d+$' THEN 'double'
                      WHEN value::text ~ '^"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"$' THEN 'time'
                      ELSE jsonb_typeof(value) END
    FROM nodes WHERE jsonb_typeof(value) NOT IN ('object', 'array')
$$;

\set name 'it''s "<a&b>"\n\\'
CREATE TABLE "t ""<&" (ts timestamptz);
SELECT streaming.create_query(:'name', $$SELECT window_end, count(*) FROM "t ""<&", streaming.tumble(ts, '1 minute') GROUP BY 1$$,
           ARRAY[streaming.source('"t ""<&"', 'ts', '0')], 'append', sink => '"s\"') IS NOT NULL;
SELECT streaming.process_all_available(:'name');
CREATE TABLE reports AS SELECT streaming.last_progress(:'name') report;
SELECT report -> 'eventTime', report -> 'durationMs' ?& '{latestOffset, triggerExecution}' FROM reports;

INSERT INTO "t ""<&" VALUES ('0044-03-15 12:00+00 BC'), ('2020-01-01 00:00+00');
SELECT streaming.process_all_available(:'name');
SELECT streaming.advance_watermark(:'name', 'infinity');
SELECT streaming.process_all_available(:'name');
SELECT streaming.stop_query(:'name');
INSERT INTO reports SELECT streaming.recent_progress(:'name');

SELECT path, string_agg(DISTINCT type, ' ' ORDER BY type) FROM reports, leaves(report) GROUP BY path ORDER BY path COLLATE "C";
SELECT DISTINCT report ->> 'name' = :'name', report #>> '{sources,0,description}', report #>> '{sink,description}' FROM reports;
SELECT r -> 'batchId', r #> '{sources,0,startOffset}', r #> '{sources,0,endOffset}', r #>> '{eventTime,min}', r #>> '{eventTime,watermark}'
FROM streaming.recent_progress(:'name') r;

-- No batch takes no time, and its parts take no more than it does.
SELECT bool_and((report -> 'batchDuration')::int >= greatest(1, (
           SELECT sum(value::int) FROM jsonb_each(report -> 'durationMs') WHERE key <> 'triggerExecution')))
FROM reports;
SELECT streaming.last_progress(:'name') = streaming.batch_report(:'name', 2), streaming.batch_report(:'name', 3);
SELECT has_event_time FROM streaming.queries;
SELECT streaming.drop_query(:'name');

-- Without an event time there is no watermark, and without a table the sink has Spark's name.
CREATE TABLE plain AS SELECT 1 AS n;
CREATE TABLE copied (n int);
SELECT streaming.create_query('q', 'TABLE plain', options => '{"foreach_batch": "INSERT INTO copied TABLE batch"}') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT streaming.stop_query('q');
SELECT r -> 'eventTime', r -> 'stateOperators', r -> 'sink' FROM streaming.last_progress('q') r;
SELECT has_event_time FROM streaming.queries;
SELECT streaming.drop_query('q');

-- The last report reads a few rows, however many are retained.
INSERT INTO plain SELECT generate_series(2, 1000);
SELECT streaming.create_query('q', 'TABLE plain', ARRAY[streaming.source('plain', max_rows_per_batch => 1)],
                              trigger => 'available_now', options => '{"retain_batches": 5000}') IS NOT NULL;
SELECT streaming.await_termination('q');
ANALYZE streaming.batch_commits, streaming.batch_offsets;  -- a vacuum may have found them empty
CREATE VIEW rows_read AS
SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_all_tables
WHERE relid IN ('streaming.batch_commits'::regclass, 'streaming.batch_offsets'::regclass);
BEGIN;
SELECT sum AS before FROM rows_read \gset
SELECT streaming.last_progress('q') -> 'batchId';
SELECT sum - :before BETWEEN 1 AND 50 FROM rows_read;
COMMIT;
SELECT count(*), bool_and((r -> 'batchId')::int = place - 1) FROM streaming.recent_progress('q') WITH ORDINALITY p (r, place);

DROP SCHEMA progress_json CASCADE;
