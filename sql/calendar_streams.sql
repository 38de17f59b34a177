-- Calendar windows in streams, against the batch SELECT.
\set ECHO none
\set schema calendar_streams
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\i sql/include/batch_check.sql
\set ECHO all
UPDATE a SET ts = timestamptz '2024-10-30' + id * interval '47 min', t = (ARRAY['America/Havana', 'Asia/Kolkata', NULL, 'America/New_York'])[1 + v % 4];
UPDATE b SET ts = timestamptz '2024-10-30' + id * interval '53 min';
CREATE TABLE zones AS SELECT DISTINCT v, t AS zone FROM a;

CALL check_select($$SELECT window_start, k, count(*) FROM a, streaming.tumble(ts, '1 day', timezone => 'America/New_York') GROUP BY 1, 2$$, 'append');
CALL check_select($$SELECT window_start, window_end, sum(v) FROM a, streaming.hop(ts, '3 months', '1 month') GROUP BY 1, 2$$, 'update');
CALL check_select($$SELECT window_start, count(*) FROM a, streaming.hop(ts, '3 hours', '1 hour', timezone => 'America/Havana') GROUP BY 1$$, 'complete');
CALL check_select($$SELECT window_start, t, count(*) FROM a, streaming.tumble(ts, '1 week', timezone => t) GROUP BY 1, 2$$, 'append');
CALL check_select($$SELECT window_start, window_end, count(*) FROM a JOIN zones USING (v), streaming.hop(ts, '1 day', '1 hour', timezone => zone) GROUP BY 1, 2$$, 'append');
CALL check_select($$SELECT m.window_start, max(n)
    FROM (SELECT window_start AS day, count(*) AS n FROM a, streaming.tumble(ts, '1 day', timezone => 'America/New_York') GROUP BY 1) d,
         streaming.tumble(day, '1 month', timezone => 'America/New_York') m GROUP BY 1$$, 'append');
CALL check_select($$SELECT x.window_start, count(*), count(y.id) AS matched
    FROM (SELECT * FROM a, streaming.tumble(ts, '1 day', timezone => 'America/Havana')) x
    LEFT JOIN (SELECT * FROM b, streaming.tumble(ts, '1 day', timezone => 'America/Havana')) y ON x.window_start = y.window_start AND x.v = y.v AND x.k = y.k
    GROUP BY 1$$, 'append');

-- Over timestamp, with and without a zone.
DROP TABLE c;
CREATE TABLE c AS SELECT ts::timestamp + id * interval '7 hours' AS ts, k, t FROM a ORDER BY id;
CALL check_select($$SELECT window_start, window_end, k, count(*) FROM c, streaming.tumble(ts, '1 month') GROUP BY 1, 2, 3$$, 'append');
CALL check_select($$SELECT window_start, count(*) FROM c, streaming.hop(ts, '3 months', '1 month', '14 days') GROUP BY 1$$, 'update');
CALL check_select($$SELECT window_start, count(*) FROM c, streaming.tumble(ts, '1 day', timezone => 'America/Havana') GROUP BY 1$$, 'append');
CALL check_select($$SELECT window_start, t, count(*) FROM c, streaming.tumble(ts, '1 week', timezone => t) GROUP BY 1, 2$$, 'append');

-- A day of 25 hours closes just at its end, even if only its start is a key.
CREATE TABLE events (ts timestamptz, zone text, other_zone text);
\set daily 'SELECT window_start, count(*) FROM events, streaming.tumble(ts, ''1 day'', timezone => ''America/New_York'') GROUP BY 1'
SELECT streaming.create_query('daily', :'daily', ARRAY[streaming.source('events', 'ts', '0')], 'append') IS NOT NULL;
SELECT trim(line) FROM streaming.explain('daily') plan, string_to_table(plan, E'\n') line WHERE line ~ 'Window:|watermark reaches';
INSERT INTO events VALUES ('2024-11-03 04:00'), ('2024-11-04 04:59:59');
SELECT streaming.process_all_available('daily');
SELECT (SELECT count(*) FROM daily), count(*) FROM streaming.verify_query('daily');
INSERT INTO events VALUES ('2024-11-04 04:30'), ('2024-11-04 05:00');
SELECT streaming.process_all_available('daily');
TABLE daily;
SELECT count(*) FROM streaming.verify_query('daily');
INSERT INTO events VALUES ('2024-11-04 04:45');
SELECT streaming.process_all_available('daily');
TABLE daily;

-- A month of such days closes with its last day.
SELECT streaming.create_query('monthly', format($$SELECT m.window_start, max(count)
    FROM (%s) d, streaming.tumble(d.window_start, '1 month', timezone => 'America/New_York') m GROUP BY 1$$, :'daily'),
    ARRAY[streaming.source('events', 'ts', '0')], 'append') IS NOT NULL;
SELECT streaming.process_all_available('monthly');
INSERT INTO events VALUES ('2024-12-01 04:59:59');
SELECT streaming.process_all_available('monthly');
SELECT count(*) FROM monthly;
INSERT INTO events VALUES ('2024-12-01 05:00');
SELECT streaming.process_all_available('monthly');
TABLE monthly;
SELECT streaming.drop_query('monthly', drop_sink => true);

-- The state fits only the same zone and size, however they are written.
\set VERBOSITY terse
SELECT streaming.alter_query('daily', replace(:'daily', 'New_York', 'Havana'));
SELECT streaming.alter_query('daily', replace(:'daily', '''America/New_York''', 'zone'));
SELECT streaming.alter_query('daily', replace(:'daily', '1 day', '1 month'));
SELECT streaming.alter_query('daily', replace(replace(:'daily', 'New_York', 'NEW_YORK'), '1 day', '24 hours'));
SELECT streaming.drop_query('daily', drop_sink => true);
SELECT streaming.create_query('daily', replace(:'daily', '''America/New_York''', 'zone'), ARRAY[streaming.source('events', 'ts', '0')], 'append') IS NOT NULL;
SELECT streaming.process_all_available('daily');
SELECT streaming.alter_query('daily', replace(:'daily', '''America/New_York''', 'other_zone'));
SELECT streaming.drop_query('daily', drop_sink => true);

-- Rows that wait for the longest month are not late for February's end.  Nor is a window lost over another's bound, or over a union.
TRUNCATE events;
INSERT INTO events VALUES ('2025-02-10', 'UTC');
\set months '(SELECT * FROM events, streaming.tumble(ts, ''1 month''))'
\set weeks '(SELECT window_end AS ts FROM events, streaming.tumble(ts, ''168 hours''))'
\set lonely ' x, streaming.tumble(ts, ''5 hours'') WHERE ts >= window_start AND NOT EXISTS (SELECT FROM events y WHERE y.ts = x.ts AND y.zone IS NULL) GROUP BY 1'
SELECT count(streaming.create_query(name, query, ARRAY[streaming.source('events', 'ts', '0')], 'append')) FROM (VALUES
    ('joined', 'SELECT x.window_end, count(*) FROM ' || :'months' || ' x LEFT JOIN ' || :'months' || ' y USING (window_start, other_zone) GROUP BY 1'),
    ('framed_start', 'SELECT window_start, sum(n) FROM (SELECT window_start, count(*) OVER (ORDER BY window_start) AS n FROM ' || :'months' || ' m) f GROUP BY 1'),
    ('framed_end', 'SELECT window_end, sum(n) FROM (SELECT window_end, count(*) OVER (ORDER BY window_start) AS n FROM ' || :'months' || ' m) f GROUP BY 1'),
    ('ranked', $$SELECT window_end, count(*) FROM (SELECT DISTINCT ON (window_start) window_end
                 FROM events, streaming.tumble(ts, '1 month', timezone => zone) ORDER BY window_start, zone) f GROUP BY 1$$),
    ('over_bound', 'SELECT window_end, count(*) FROM ' || :'weeks' || :'lonely'),
    ('over_union', 'SELECT window_end, count(*) FROM (SELECT ts FROM events UNION ALL SELECT ts FROM events)' || :'lonely')) queries(name, query);
SELECT count(streaming.process_all_available(name)) FROM streaming.queries;
SELECT format('SELECT count(streaming.advance_watermark(name, %L)) FROM streaming.queries', day), 'SELECT count(streaming.process_all_available(name)) FROM streaming.queries'
FROM unnest('{2025-03-02,2025-03-03,2025-06-01}'::date[]) day \gexec
TABLE joined UNION ALL TABLE framed_start UNION ALL TABLE framed_end UNION ALL TABLE ranked UNION ALL TABLE over_bound UNION ALL TABLE over_union;
SELECT sum(total_late_rows) FROM streaming.queries;
SELECT count(streaming.drop_query(name, drop_sink => true)) FROM streaming.queries;
DROP SCHEMA calendar_streams CASCADE;
