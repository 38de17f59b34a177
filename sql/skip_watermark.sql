-- A row that fails after a DISTINCT does not move the watermark, and the rows around it do.
\set ECHO none
\set schema skip_watermark
\i sql/include/begin.sql
SET client_min_messages = error;
SET timezone = 'UTC';
\set ECHO all
CREATE TABLE events (ts timestamptz, k int);
CREATE TABLE refusing (ts timestamptz, k int CHECK (k > 0));
CREATE TABLE cases (name text, query text);
INSERT INTO cases VALUES
    ('refusing', 'SELECT DISTINCT ts, k FROM events'),
    ('dividing', 'SELECT ts, 1 / k AS part FROM (SELECT DISTINCT ts, k FROM events) d'),
    ('summing', $$SELECT window_start, sum(1 / k) FROM (SELECT DISTINCT ts, k FROM events) d, streaming.tumble(ts, '1 hour') GROUP BY 1$$),
    ('uniting', 'SELECT 1 / k AS part FROM (SELECT DISTINCT ts, k FROM events) d UNION ALL SELECT k FROM events WHERE k > 1');
SELECT FROM cases, streaming.create_query(name, query, ARRAY[streaming.source('events', 'ts', '0')], sink => name, options => '{"on_error": "skip"}');
CREATE VIEW outcome AS SELECT name, watermark, total_late_rows, total_skipped_rows FROM streaming.queries JOIN cases USING (name) ORDER BY name;

-- The newest good row comes between bad ones, then first, then last.
INSERT INTO events VALUES ('2024-06-01', 0), ('2024-01-01', 1), ('2024-06-02', 0), ('2024-06-03', 0);
SELECT FROM cases, streaming.process_all_available(name);
TABLE outcome;
INSERT INTO events VALUES ('2024-01-03', 1), ('2024-06-04', 0), ('2024-01-02', 1);
SELECT FROM cases, streaming.process_all_available(name);
TABLE outcome;
INSERT INTO events SELECT timestamptz '2024-01-04' + CASE WHEN g % 700 = 0 THEN 365 * 86400 ELSE g END * interval '1 s', sign(g % 700) FROM generate_series(1, 3000) g;
SELECT FROM cases, streaming.process_all_available(name);
TABLE outcome;
SELECT (SELECT count(*) FROM refusing), (SELECT count(*) FROM dividing), count(*) FROM events WHERE k > 0;
SELECT FROM cases, streaming.drop_query(name);
DROP SCHEMA skip_watermark CASCADE;
