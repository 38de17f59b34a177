-- Ways to write a query that planning must see through.
CREATE SCHEMA query_shapes;
SET search_path = query_shapes;
SET client_min_messages = error;
SET TimeZone = 'UTC';
SET DateStyle = ISO;

CREATE TABLE events (ts timestamptz, k int, v int);
INSERT INTO events VALUES ('2024-01-01 00:00:01', 1, 10), ('2024-01-01 00:00:02', 1, 20), ('2024-01-01 00:00:03', 2, 5);

-- In complete mode, a view's grouping keys that are not selected are still the sink's key.
CREATE VIEW totals AS SELECT k, sum(v) AS total FROM events GROUP BY k;
SELECT FROM streaming.create_query('over_view', 'SELECT total FROM totals', output_mode => 'complete');
SELECT streaming.process_all_available('over_view');
SELECT * FROM over_view ORDER BY k;
SELECT streaming.drop_query('over_view');

DROP SCHEMA query_shapes CASCADE;
