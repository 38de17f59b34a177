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

-- A full join of streams, followed by SQL that PostgreSQL plans.
SELECT FROM streaming.create_query('full_join', $$
    SELECT a.v AS earlier, b.v AS later, generate_series(1, 1) AS copy
    FROM events a FULL JOIN events b ON a.k = b.k AND b.ts > a.ts AND b.ts < a.ts + interval '5 s' $$,
    ARRAY[streaming.source('events', 'ts', '0 s')]);
SELECT streaming.advance_watermark('full_join', 'infinity');
SELECT streaming.process_all_available('full_join');
SELECT * FROM full_join ORDER BY earlier, later;
SELECT streaming.drop_query('full_join');

-- A subquery in the select list reads a column that nothing else does.
CREATE TABLE names (v int, name text);
INSERT INTO names VALUES (10, 'ten'), (20, 'twenty');
SELECT FROM streaming.create_query('correlated', $$
    SELECT (SELECT name FROM names WHERE names.v = b.v)
    FROM events a JOIN events b ON a.k = b.k AND b.ts > a.ts $$,
    ARRAY[streaming.source('events')]);
SELECT streaming.process_all_available('correlated');
SELECT * FROM correlated;
SELECT streaming.drop_query('correlated');

-- The key and bounds in WHERE reach a join of streams under an outer join.
SELECT FROM streaming.create_query('under_outer', $$
    SELECT a.v, name FROM events a CROSS JOIN events b LEFT JOIN names ON names.v = b.v
    WHERE a.k = b.k AND b.ts > a.ts AND b.ts < a.ts + interval '5 s' $$,
    ARRAY[streaming.source('events', 'ts', '0 s')]);
SELECT trim(line) AS plan FROM streaming.explain('under_outer') AS line WHERE line ~ 'join of streams|Eviction';
SELECT streaming.process_all_available('under_outer');
SELECT * FROM under_outer;
SELECT streaming.drop_query('under_outer');

-- The merged time of a full join is an event time.
SELECT FROM streaming.create_query('merged_time', $$
    SELECT window_start, count(*)
    FROM events a FULL JOIN (SELECT * FROM events WHERE k = 1) b USING (ts), streaming.tumble(ts, '2 s')
    GROUP BY window_start $$,
    ARRAY[streaming.source('events', 'ts', '0 s')], 'append');
SELECT streaming.advance_watermark('merged_time', '2024-01-01 00:00:03');
SELECT streaming.process_all_available('merged_time');
SELECT * FROM merged_time;
SELECT streaming.drop_query('merged_time');

-- The first row to arrive wins, even where a hash join scans the static table last.
CREATE TABLE descending AS SELECT v FROM generate_series(20000, 1, -1) v;
ANALYZE descending;
SET streaming.vectorize = off;
SELECT FROM streaming.create_query('first_of_key', 'SELECT DISTINCT ON (k) k, v FROM events JOIN descending USING (v)',
    ARRAY[streaming.source('events')]);
SELECT FROM streaming.create_query('first_of_all', 'SELECT v FROM (SELECT v FROM events JOIN descending USING (v)) j LIMIT 1',
    ARRAY[streaming.source('events')]);
RESET streaming.vectorize;
SELECT streaming.process_all_available('first_of_key'), streaming.process_all_available('first_of_all');
SELECT * FROM first_of_key ORDER BY k;
SELECT * FROM first_of_all;
SELECT streaming.drop_query('first_of_key'), streaming.drop_query('first_of_all');

-- The order is also kept above an aggregate with a key that it does not select.
SET streaming.vectorize = off;
SELECT FROM streaming.create_query('first_window', $$
    SELECT total FROM (SELECT sum(v) AS total FROM events, streaming.tumble(ts, '1 min') GROUP BY window_end) w LIMIT 1 $$,
    ARRAY[streaming.source('events', 'ts', '0 s')], 'append');
RESET streaming.vectorize;
SELECT streaming.advance_watermark('first_window', 'infinity');
SELECT streaming.process_all_available('first_window');
SELECT * FROM first_window;
SELECT streaming.drop_query('first_window');

-- A window taken before a join by time still closes after it.
SELECT FROM streaming.create_query('window_first', $$
    SELECT window_start, sum(b.v)
    FROM (SELECT * FROM events, streaming.tumble(ts, '2 s')) a
    JOIN events b ON b.ts >= a.ts AND b.ts < a.ts + interval '2 s'
    GROUP BY window_start $$,
    ARRAY[streaming.source('events', 'ts', '0 s')], 'append');
SELECT streaming.advance_watermark('window_first', '2024-01-01 00:00:04');
SELECT streaming.process_all_available('window_first');
SELECT * FROM window_first;
SELECT streaming.drop_query('window_first');

-- Three streams are joined in an order that lets both joins evict.
SELECT FROM streaming.create_query('three', $$
    SELECT a.v, b.v AS earlier, c.v AS later FROM events a, events b, events c
    WHERE a.k = b.k AND b.k = c.k AND a.ts = c.ts AND c.ts > b.ts AND c.ts < b.ts + interval '5 s' $$,
    ARRAY[streaming.source('events', 'ts', '0 s')]);
SELECT trim(line) AS plan FROM streaming.explain('three') AS line WHERE line ~ 'join of streams|Eviction';
SELECT streaming.process_all_available('three');
SELECT * FROM three;
SELECT streaming.drop_query('three');

DROP SCHEMA query_shapes CASCADE;
