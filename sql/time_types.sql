-- Event times as people store them.
\set ECHO none
CREATE SCHEMA time_types;
SET search_path = time_types;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
\i sql/include/operators_by_time.sql
\set ECHO all
CREATE DOMAIN moment AS timestamptz;
CREATE DOMAIN business_day AS date;
CREATE TABLE a (id int, k int, local timestamp, day date, seen moment, booked business_day, seconds int, ms bigint, payload jsonb);
CREATE TABLE b (LIKE a);
INSERT INTO a SELECT n, pick(n, 1, 4), t, t, t, t, extract(epoch FROM t), extract(epoch FROM t) * 1000 + n, jsonb_build_object('time', t::timestamptz)
FROM generate_series(1, 300) n, LATERAL (SELECT timestamp '2020-01-01' + n * interval '11 hours') s (t);
INSERT INTO b SELECT id, pick(id, 2, 4), local, day, seen, booked, seconds, ms, payload FROM a;

-- Each follows the watermark: no warning, and little state.  The zone is far from UTC, and changes its clocks.
SET TimeZone = 'Pacific/Auckland';
DO $$
DECLARE
    operator operators;
    event_time text;
    faults text;
    verdict text;
BEGIN
    FOREACH event_time IN ARRAY ARRAY['@.local', '@.day', '@.seen', '@.booked', 'to_timestamp(@.seconds)', 'to_timestamp(@.ms / 1000.0)',
                                      '(@.payload ->> ''time'')::timestamptz'] LOOP
        verdict := NULL;
        FOR operator IN SELECT * FROM operators
                        WHERE name IN ('tumble', 'distinct', 'full_join') OR event_time IN ('@.day', '@.booked') ORDER BY name LOOP
            PERFORM streaming.create_query('q', spelled(operator.query, event_time, '24 hours'),
                                           sources_of(operator.query, event_time, '1 day', 50, 50), 'append', options => operator.options);
            COMMIT;
            CALL finish(spelled(coalesce(operator.batch, operator.query), event_time, '24 hours'), 140, faults);
            verdict := concat_ws('; ', verdict, operator.name || ' ' || coalesce(nullif(faults, ''), 'right'));
        END LOOP;
        RAISE INFO '%: %', event_time, verdict;
    END LOOP;
END $$;

-- Dates are also compared with whole days added, or for equality.
DO $$
DECLARE
    query text;
    faults text;
BEGIN
    FOREACH query IN ARRAY ARRAY['SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.k = b.k AND @b > @a - 2 AND @b <= @a + 1',
                                 'SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.k = b.k AND @b = @a'] LOOP
        PERFORM streaming.create_query('q', spelled(query, '@.day'), sources_of(query, '@.day', '1 day', 50, 50));
        COMMIT;
        CALL finish(spelled(query, '@.day'), 130, faults);
        RAISE INFO '%', coalesce(nullif(faults, ''), 'right');
    END LOOP;
END $$;

-- A date's window is that day, in any zone.
SELECT * FROM streaming.tumble(date '2024-04-07', '1 day');
SET TimeZone = 'America/Los_Angeles';
SELECT * FROM streaming.tumble(date '2024-04-07', '1 day');
SELECT streaming.create_query('q', 'SELECT DISTINCT day, k FROM a', ARRAY[streaming.source('a', 'day', '1 day')], 'update') IS NOT NULL AS created;
SELECT streaming.process_all_available('q');
SELECT differences('TABLE q', 'SELECT DISTINCT day, k FROM a'), (SELECT count(*) FROM streaming.verify_query('q')) AS unverified;
SELECT streaming.drop_query('q', drop_sink => true);

-- The groups of a date are evicted, also in grouping sets and before another aggregate.
DO $$
DECLARE
    query text;
    faults text;
BEGIN
    FOREACH query IN ARRAY ARRAY['SELECT @a, k, count(*) FROM a GROUP BY 1, 2',
                                 'SELECT @a, k, count(*) FROM a GROUP BY @a, ROLLUP (k)',
                                 'SELECT d, max(n) FROM (SELECT @a, k, count(*) FROM a GROUP BY 1, 2) g (d, k, n) GROUP BY 1',
                                 'SELECT window_start, max(n) FROM (SELECT @a, count(*) FROM a GROUP BY 1) g (d, n), streaming.tumble(d, ''1 month'') GROUP BY 1'] LOOP
        PERFORM streaming.create_query('q', spelled(query, '@.booked'), sources_of(query, '@.booked', '0', 25, 25), 'append');
        COMMIT;
        CALL finish(spelled(query, '@.booked'), 40, faults);
        RAISE INFO '%', coalesce(nullif(faults, ''), 'right');
    END LOOP;
END $$;

-- A day stays open until its end, even with no delay.
CREATE TABLE sales (day date);
SELECT streaming.create_query('q', 'SELECT day, count(*) FROM sales GROUP BY day', ARRAY[streaming.source('sales', 'day', '0')], 'append') IS NOT NULL AS created;
SELECT trim(line) FROM streaming.explain('q') plan, string_to_table(plan, E'\n') line WHERE line ~ 'Eviction';
INSERT INTO sales VALUES ('2024-04-06'), ('2024-04-07'), (NULL), ('infinity');
SELECT streaming.advance_watermark('q', '2024-04-07 23:59:59');
SELECT streaming.process_all_available('q');
SELECT *, (SELECT count(*) FROM streaming.verify_query('q')) AS unverified FROM q;
INSERT INTO sales VALUES ('2024-04-06'), ('2024-04-07'), ('2024-04-08');
SELECT streaming.process_all_available('q');
SELECT q.*, total_late_rows FROM q, streaming.queries WHERE name = 'q' ORDER BY day;
SELECT streaming.drop_query('q', drop_sink => true);

-- A wrong type gets a hint.
\set SHOW_CONTEXT never
SELECT streaming.create_query('q', 'TABLE a', ARRAY[streaming.source('a', 'ms', '0')]);
SELECT streaming.create_query('q', 'TABLE a', ARRAY[streaming.source('a', 'payload ->> ''time''', '0')]);
SELECT streaming.create_query('q', 'TABLE a UNION ALL TABLE b', ARRAY[streaming.source('a', 'day', '0'), streaming.source('b', 'seen', '0')]);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.tumble(ms, '1 day')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.hop( coalesce(ms, 0) + 1, '2 days', '1 day')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, Streaming.Session(payload->>'a,b', '1 day')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.tumble(payload, '1 day')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.tumble(seen, 5)$$);

-- So do a quarter, and a zone in the place of start_offset; but not other bad intervals.
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.tumble(seen, '1 quarter')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.HOP(day, '1 year', slide => interval '2 Quarters')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.tumble(seen, '1 day', 'America/New_York')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM (SELECT 1 FROM a, streaming.hop(seen, '2 days', '1 day', 'utc')) s$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.tumble(seen, '1 day', payload ->> 'zone')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.hop(seen, '1 day', 'UTC')$$);
SELECT streaming.create_query('q', $$SELECT 1 FROM a, streaming.tumble(seen, '1 day', 'soon')$$);

-- So does a window over something other than the event time.
SELECT streaming.create_query('q', $$SELECT window_start FROM a, streaming.tumble(to_timestamp(ms / 1000), '1 day') GROUP BY 1$$,
                              ARRAY[streaming.source('a', 'to_timestamp(ms / 1000.0)', '0')], 'append');
SELECT streaming.create_query('q', $$SELECT window_start FROM a, streaming.session(local, '1 day') GROUP BY 1$$,
                              ARRAY[streaming.source('a', 'seen', '0')], 'update', start => false) IS NOT NULL AS created;
SELECT streaming.drop_query('q');

SET client_min_messages = warning;
DROP SCHEMA time_types CASCADE;
