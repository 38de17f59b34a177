-- tumble and hop as plain functions.
SET TimeZone = 'UTC';
SET DateStyle = ISO;
SET IntervalStyle = postgres;
\pset format unaligned
\pset tuples_only on
SELECT * FROM streaming.tumble(timestamptz '2024-03-01 12:00:09.999999', '10 seconds');
SELECT * FROM streaming.tumble(timestamp '2024-03-01 12:00:10', 'PT10S');
SELECT * FROM streaming.tumble(timestamptz '1969-12-31 23:59:59', '7 s');
SELECT * FROM streaming.tumble(timestamptz '2024-03-01 12:00', '1 week', '-3 days');
SELECT * FROM streaming.hop(timestamptz '2024-03-01 12:00:08', '10 s', '4 s');

-- Between two windows, and with no finite time, there is no row.
SELECT count(*) FROM streaming.hop(timestamptz '2024-03-01 12:00:08', '5 s', '10 s');
SELECT count(*) FROM unnest('{NULL, infinity, -infinity}'::timestamptz[]) ts, streaming.tumble(ts, '1 s');
SELECT count(*) FROM unnest('{NULL, infinity, -infinity}'::timestamptz[]) ts, streaming.hop(ts, '2 s', '1 s');

-- A day is 24 hours from the epoch, whatever the session's zone.
SET TimeZone = 'America/New_York';
SELECT * FROM streaming.tumble(timestamptz '2024-03-10 12:00', '1 day');

SELECT * FROM streaming.tumble(timestamptz '294276-12-31 12:00+00', '1 day');
SELECT * FROM streaming.tumble(timestamptz '2024-03-10 12:00', '-1 day');
