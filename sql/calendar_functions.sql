-- Calendar windows as plain functions.
\set ECHO none
\set schema calendar_functions
\i sql/include/begin.sql
RESET client_min_messages;
SET TimeZone = 'UTC';
\set ECHO all
SELECT size, w.* FROM unnest('{1 month, 3 months, 1 year}'::interval[]) size, streaming.tumble(timestamptz '2024-02-29 12:00', size) w;
SELECT * FROM streaming.tumble(timestamptz '2024-02-29 12:00', '1 year', '3 months 5 days');
SELECT * FROM streaming.tumble(timestamp '0044-03-15 BC', '1 month');
SELECT * FROM streaming.hop(timestamptz '2024-04-01 02:00', '3 months', '1 month', timezone => ' america/new_york ');

-- With a zone, weeks start on Monday.  A timestamp is local already.
SELECT zone, w.* FROM unnest('{NULL, UTC, Asia/Tokyo}'::text[]) zone, streaming.tumble(timestamptz '2024-03-10 12:00', '1 week', timezone => zone) w;
SELECT * FROM streaming.tumble(timestamp '2024-03-10 12:00', '1 week', timezone => 'America/New_York');

-- Clock changes
SELECT zone, size, w.*, window_end - window_start
FROM (VALUES ('America/New_York', timestamptz '2024-03-10 12:00', interval '1 day'), ('America/New_York', '2024-11-03 12:00', '24 hours'),
             ('America/New_York', '2024-11-03 05:30', '1 hour'), ('America/New_York', '2024-11-03 06:30', '1 hour'),
             ('America/New_York', '2024-11-03 06:30', '6 hours'), ('America/New_York', '2024-03-10 07:30', '2 hours'),
             ('Asia/Kolkata', '2024-01-01 00:00', '1 hour'), ('Australia/Lord_Howe', '2024-04-06 15:10', '1 hour'),
             ('America/Sao_Paulo', '2017-10-15 12:00', '1 day'), ('America/Havana', '2023-11-05 04:30', '1 day'),
             ('Pacific/Apia', '2011-12-30 09:59', '1 day'), ('Pacific/Apia', '2011-12-30 10:00', '1 day')) v (zone, ts, size),
     streaming.tumble(ts, size, timezone => zone) w;
SELECT * FROM streaming.tumble(timestamptz '2024-03-10 12:00', '1 day', '6 hours', 'America/New_York');
SELECT * FROM streaming.hop(timestamptz '2024-03-10 12:00', '1 day', '12 hours', timezone => 'America/New_York');

-- The ends of the range
SELECT * FROM streaming.tumble(timestamptz '294276-11-15', '1 month', timezone => 'America/New_York');
SELECT * FROM streaming.tumble(timestamptz '294276-12-15', '1 month', timezone => 'America/New_York');
SELECT * FROM streaming.tumble(timestamptz '294276-12-31 23:59', '1 hour', timezone => 'America/New_York');
SELECT * FROM streaming.hop(timestamptz '294276-12-15', '10000 years', '1000 years', '-9000 days');
SELECT * FROM streaming.tumble(timestamptz '4714-12-15 BC', '1 month');
SELECT * FROM streaming.tumble(timestamptz '4714-11-25 BC', '1 month');
SELECT count(*) FROM unnest('{NULL, infinity, -infinity}'::timestamptz[]) ts, streaming.tumble(ts, '1 month', timezone => 'Asia/Tokyo');

-- Arguments that make no sense
SELECT * FROM streaming.tumble(now(), '-1 month');
SELECT * FROM streaming.tumble(now(), '1 month -1 day');
SELECT * FROM streaming.tumble(now(), '20000 years');
SELECT * FROM streaming.tumble(now(), '1 day', '1 month');
SELECT * FROM streaming.hop(now(), '1 month', '1 day');
SELECT * FROM streaming.hop(now(), '60 days', '1 month');
SELECT * FROM streaming.tumble(now(), '1 day', timezone => 'PST');
SELECT * FROM streaming.tumble(now(), '1 day', timezone => '+05:30');
SELECT * FROM streaming.tumble(now(), '1 day', timezone => 'utc-2');
SELECT * FROM streaming.tumble(now(), '1 day', timezone => '');

-- Random times within two days of a clock change, in a session whose own zone must not matter.
SET TimeZone = 'Pacific/Chatham';
SELECT setseed(0.7);
CREATE TABLE times AS
SELECT zone, change + round(1600 * (random() - 0.5) ^ 3) * interval '15 min' - (n % 2) * interval '1 us' AS ts
FROM (VALUES ('America/New_York', timestamptz '2024-03-10 07:00Z'), ('America/New_York', '2024-11-03 06:00Z'),
             ('America/New_York', '1883-11-18 17:00Z'), ('America/New_York', '9024-11-07 06:00Z'), ('Europe/Rome', '0044-03-01 00:00Z BC'),
             ('America/Sao_Paulo', '2017-10-15 03:00Z'), ('America/Sao_Paulo', '2018-02-18 02:00Z'),
             ('America/Havana', '2023-11-05 05:00Z'), ('America/St_Johns', '2009-11-01 02:31Z'),
             ('Pacific/Apia', '2011-12-30 10:00Z'), ('America/Juneau', '1867-10-19 00:31Z'), ('Asia/Kolkata', '1969-12-31 18:30Z'),
             ('Australia/Lord_Howe', '2024-04-06 15:00Z'), ('Australia/Lord_Howe', '2024-10-05 15:30Z')) v (zone, change),
     generate_series(1, 60) n;

-- A window holds its time, and so does it at both its ends, where its neighbours begin.
SELECT count(*), count(*) FILTER (WHERE NOT (w.window_start <= ts AND ts < w.window_end AND first = w AND last = w AND
                                             next.window_start = w.window_end AND previous.window_end = w.window_start))
FROM times, unnest('{7 min, 20 min, 1 hour, 2 hours, 5 hours, 1 day, 36 hours, 1 week, 1 month, 1 year}'::interval[]) size,
     unnest('{0, 150 min}'::interval[]) shift, streaming.tumble(ts, size, shift, zone) w,
     streaming.tumble(w.window_start, size, shift, zone) first, streaming.tumble(w.window_end - interval '1 us', size, shift, zone) last,
     streaming.tumble(w.window_end, size, shift, zone) next, streaming.tumble(w.window_start - interval '1 us', size, shift, zone) previous;

-- Each of a hop's windows holds its time, and is found once from either of its ends.
SELECT count(DISTINCT (zone, ts, size)) = 5 * count(DISTINCT (zone, ts)),
       count(*) FILTER (WHERE NOT (w.window_start <= ts AND ts < w.window_end) OR
                              (SELECT count(*) FROM unnest(ARRAY[w.window_start, w.window_end - interval '1 us']) edge,
                                                    streaming.hop(edge, size, slide, timezone => zone) other WHERE other = w) <> 2)
FROM times, (VALUES (interval '1 hour', interval '20 min'), ('50 min', '20 min'), ('1 day', '8 hours'), ('2 days', '1 day'), ('3 months', '1 month')) v (size, slide),
     streaming.hop(ts, size, slide, timezone => zone) w;

-- date_trunc agrees, except where midnight comes twice: it takes the second, which may be after the time itself.
SELECT zone, count(*) FILTER (WHERE window_start <> date_trunc(unit, ts, zone)) > 0
FROM times, (VALUES ('day', interval '1 day'), ('week', '1 week'), ('month', '1 month'), ('quarter', '3 months'), ('year', '1 year')) v (unit, size),
     streaming.tumble(ts, size, timezone => zone)
GROUP BY zone ORDER BY zone COLLATE "C";

SET client_min_messages = error;
DROP SCHEMA calendar_functions CASCADE;
