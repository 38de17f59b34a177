-- Event times: history is never late, and a wrong clock does not end the stream.
SET client_min_messages = warning;
CREATE SCHEMA history_time;
SET search_path = history_time;
SET timezone = 'UTC';
SET datestyle = 'ISO';

-- Shuffled times, over several chunks and batches, with no delay at all.
CREATE TABLE shuffled (ts timestamptz);
INSERT INTO shuffled SELECT timestamptz '2020-01-01' + (n + n * 7919 % 1500) * interval '1 s' FROM generate_series(1, 5000) n;
INSERT INTO shuffled VALUES (NULL), ('infinity'), ('2020-01-01 00:30');
\set per_minute 'SELECT window_start, count(*) FROM shuffled, streaming.tumble(ts, ''1 minute'') GROUP BY window_start'
SELECT streaming.create_query('per_minute', :'per_minute',
           ARRAY[streaming.source('shuffled', 'ts', '0', max_rows_per_batch => 600)]) IS NOT NULL AS created;
SELECT streaming.process_all_available('per_minute');
SELECT count(*) AS differences
FROM ((TABLE per_minute EXCEPT ALL :per_minute) UNION ALL (:per_minute EXCEPT ALL TABLE per_minute)) d;
SELECT total_late_rows, watermark = (SELECT max(ts) FROM shuffled WHERE isfinite(ts)) AS caught_up FROM streaming.queries WHERE name = 'per_minute';

-- The watermark moves as far as the unread rows allow.
SELECT batch_id, watermark,
       (SELECT min(ts) FILTER (WHERE isfinite(ts)) FROM (SELECT ts FROM shuffled ORDER BY ctid OFFSET batch_id * 600) s) AS least_unread
FROM streaming.progress WHERE name = 'per_minute' ORDER BY batch_id;
SELECT streaming.drop_query('per_minute');

-- There is none before a row at -infinity is read.
INSERT INTO shuffled VALUES ('-infinity');
SELECT streaming.create_query('times', 'SELECT DISTINCT ts FROM shuffled',
           ARRAY[streaming.source('shuffled', 'ts', '0', max_rows_per_batch => 600)]) IS NOT NULL AS created;
SELECT streaming.process_all_available('times');
SELECT (SELECT min(ts) FROM times), total_late_rows, watermark FROM streaming.queries WHERE name = 'times';
SELECT streaming.drop_query('times');

-- Rows far in the future are processed and counted, but do not move the watermark.
CREATE TABLE clocks (ts timestamptz);
INSERT INTO clocks VALUES ('2020-01-01'), ('2900-01-01');
SELECT streaming.create_query('bounded', 'TABLE clocks', ARRAY[streaming.source('clocks', 'ts', '0')]) IS NOT NULL AS created;
SELECT streaming.create_query('unbounded', 'TABLE clocks',
           ARRAY[streaming.source('clocks', 'ts', '0', max_future => NULL)]) IS NOT NULL AS created;
INSERT INTO clocks VALUES ('2020-01-02'), ('2901-01-01'), ('infinity'), (NULL);
SELECT streaming.process_all_available('bounded'), streaming.process_all_available('unbounded');
SELECT name, q.watermark, sum(num_input_rows) AS rows, sum(num_future_rows) AS future_rows
FROM streaming.queries q JOIN streaming.source_progress USING (name)
WHERE name IN ('bounded', 'unbounded') GROUP BY 1, 2 ORDER BY 1;
SELECT count(*) FROM bounded;

INSERT INTO clocks VALUES ('2020-01-03 01:00'), ('2020-01-03 02:00'), ('2020-01-03 06:00'), (NULL), ('2902-01-01');
SELECT streaming.process_all_available('bounded');
SELECT p -> 'eventTime' AS event_time FROM streaming.recent_progress('bounded') p WHERE p ->> 'numInputRows' = '5';
SELECT streaming.drop_query('bounded'), streaming.drop_query('unbounded');

-- A time without a zone is compared with the query's local clock.
SET timezone = 'Asia/Tokyo';
CREATE TABLE local_clocks (ts timestamp);
SELECT streaming.create_query('local_times', 'TABLE local_clocks',
           ARRAY[streaming.source('local_clocks', 'ts', '0', max_future => '1 hour')]) IS NOT NULL AS created;
INSERT INTO local_clocks VALUES (localtimestamp), (localtimestamp + '30 min'), (localtimestamp + '3 hours');
SELECT streaming.process_all_available('local_times');
SELECT sum(num_future_rows) FROM streaming.source_progress WHERE name = 'local_times';
SELECT streaming.drop_query('local_times');

-- An event time that raises an error fails the query, not its creator or a writer.
CREATE TABLE texts (ts text);
INSERT INTO texts VALUES ('not a time');
SELECT streaming.create_query('parsed', 'TABLE texts',
           ARRAY[streaming.source('texts', 'ts::timestamptz', '0')]) IS NOT NULL AS created;
INSERT INTO texts VALUES ('nor this');
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('parsed');
SELECT state, error_sqlstate, lag_rows FROM streaming.queries WHERE name = 'parsed';
SELECT streaming.drop_query('parsed');

DROP SCHEMA history_time CASCADE;
