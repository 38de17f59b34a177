-- For random rows, out of order and some of them bad: rejects has exactly those that plain SQL calls late or bad,
-- and the sink equals the batch SELECT over the rest.
\set ECHO none
\set schema rejects_property
\i sql/include/begin.sql
\i sql/include/differences.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';

CREATE TABLE events (id int, at text, k int, amount text, unread float8);
CREATE TABLE names AS SELECT k % 8 AS k, k::text AS name FROM generate_series(0, 15) k;
CREATE FUNCTION add_text(total int, amount text) RETURNS int LANGUAGE sql IMMUTABLE RETURN total + amount::int;
CREATE AGGREGATE sum_of_text(text) (sfunc = add_text, stype = int, initcond = 0);

-- The events, each with its time, the watermark that it met, and why it is set aside.
CREATE TABLE model (LIKE events, ts timestamp, watermark timestamp, reason text);
CREATE VIEW rest AS SELECT * FROM model WHERE reason IS NULL ORDER BY id;

-- In "query", %1$s is the table.  "batch" stands in for it if that is no batch SELECT, and gives what "summary" does of the sink.
CREATE TABLE cases (name text, mode text, late text, query text, batch text, summary text DEFAULT 'TABLE result');
\set minute_is_over '$$date_trunc(''minute'', ts) + ''1 min'' <= watermark$$'
INSERT INTO cases VALUES
    ('tumble', 'append', :minute_is_over,
     $$SELECT window_start, k, sum(amount::int) FROM %1$s, streaming.tumble(at::timestamp, '1 min') GROUP BY 1, 2$$),
    ('lookup', 'update', :minute_is_over,
     $$SELECT window_start, name, count(DISTINCT amount::int) FROM %1$s JOIN names USING (k), streaming.tumble(at::timestamp, '1 min') GROUP BY 1, 2$$),
    ('distinct', 'append', 'ts <= watermark', $$SELECT DISTINCT at::timestamp, amount::int / 50 AS half FROM %1$s$$),
    ('join', 'append', 'ts <= watermark',
     $$SELECT x.id, y.n FROM (SELECT id, k, at::timestamp AS ts FROM %1$s) x
       LEFT JOIN (SELECT k, at::timestamp AS ts, amount::int AS n FROM %1$s) y ON x.k = y.k AND y.ts = x.ts$$),
    ('distinct, tumble', 'append', :minute_is_over,
     $$SELECT window_start, sum(n) FROM (SELECT DISTINCT ON (window_start, id) at::timestamp AS ts, amount::int AS n
                                         FROM %1$s, streaming.tumble(at::timestamp, '1 day')) d, streaming.tumble(ts, '1 min') GROUP BY 1$$),
    ('limit, tumble', 'append', :minute_is_over,
     $$SELECT window_start, sum(amount::int) FROM (SELECT at::timestamp AS ts, amount FROM %1$s LIMIT 9999) l, streaming.tumble(ts, '1 min') GROUP BY 1$$),
    ('limit, distinct', 'append', 'ts <= watermark',
     $$SELECT DISTINCT ts, n FROM (SELECT at::timestamp AS ts, amount::int AS n FROM %1$s LIMIT 9999) l$$),
    ('tumble, tumble', 'append', :minute_is_over,
     $$SELECT w.window_start, max(total) FROM (SELECT window_start AS ts, sum(amount::int) AS total
                                               FROM %1$s, streaming.tumble(at::timestamp, '1 min') GROUP BY 1) m, streaming.tumble(ts, '5 min') w GROUP BY 1$$),
    ('transition', 'append', :minute_is_over,
     $$SELECT window_start, k, sum_of_text(amount) FROM %1$s, streaming.tumble(at::timestamp, '1 min') GROUP BY 1, 2$$),
    ('no time', 'complete', 'false', $$SELECT k, sum(amount::int) FROM %1$s GROUP BY k$$);
INSERT INTO cases VALUES
    ('hop', 'append', :minute_is_over,
     $$SELECT window_end, sum(amount::int) FROM %1$s, streaming.hop(at::timestamp, '3 min', '1 min') GROUP BY 1$$,
     $$SELECT window_end, sum(amount::int) FROM model, streaming.hop(ts, '3 min', '1 min')
       WHERE reason IS DISTINCT FROM 'error' AND window_end > watermark GROUP BY 1$$, DEFAULT),
    ('session', 'append', $$ts + '5 s' <= watermark$$,
     $$SELECT window_start, k, sum(amount::int) FROM %1$s, streaming.session(at::timestamp, '5 s') GROUP BY 1, 2$$,
     'SELECT k, sum(amount::int) FROM rest GROUP BY k', 'SELECT k, sum(sum) FROM result GROUP BY k');

-- Round n reaches minute 3 * n with its first row, and the others are up to 8 minutes behind.
CREATE PROCEDURE add_round(round int, count int) LANGUAGE sql AS $$
    WITH drawn AS (SELECT i, timestamp '2024-01-01 12:00' + round * interval '3 min' - sign(i) * floor(random() * 480) * interval '1 s' AS ts,
                          CASE i WHEN 0 THEN 1 ELSE random() END AS luck
                   FROM generate_series(0, count) i),
    added AS (INSERT INTO model
              SELECT round * 10000 + i, CASE WHEN luck < 0.01 THEN 'never' ELSE ts::text END, floor(random() * 8),
                     CASE WHEN luck BETWEEN 0.01 AND 0.03 THEN 'n/a' ELSE floor(random() * 100)::text END, random(), ts,
                     (SELECT coalesce(max(ts) - interval '2 min', '-infinity') FROM rest), CASE WHEN luck <= 0.03 THEN 'error' END
              FROM drawn RETURNING id, at, k, amount, unread)
    INSERT INTO events TABLE added $$;

CREATE PROCEDURE check_case(this cases, options jsonb, by_command bool) LANGUAGE plpgsql AS $$
DECLARE
    query text := format(this.query, 'events');
    restart int := 2 + floor(random() * 2);
    large int := 1 + floor(random() * 8);
BEGIN
    TRUNCATE events, model;
    IF by_command THEN
        EXECUTE format('CREATE TABLE result AS %s WITH NO DATA',
                       CASE this.name WHEN 'session' THEN 'SELECT now()::timestamp, 0 AS k, 0 AS sum' ELSE query END);
        options := options || '{"foreach_batch": "INSERT INTO result TABLE batch"}';
    END IF;
    PERFORM streaming.create_query('result', query, ARRAY[streaming.source('events', 'at::timestamp', '2 min')], this.mode,
                                   options => options || '{"on_error": "skip", "rejects": "bad"}');
    COMMIT;
    FOR round IN 1..3 LOOP
        PERFORM streaming.stop_query('result') WHERE round = restart;
        COMMIT;
        CALL add_round(round, CASE round WHEN large THEN 1100 ELSE 60 + floor(random() * 140)::int END);
        PERFORM streaming.start_query('result') WHERE round = restart;
        COMMIT;
        PERFORM streaming.process_all_available('result');
        COMMIT;
    END LOOP;
    IF this.mode = 'append' THEN
        PERFORM streaming.advance_watermark('result', '2024-02-01');
        COMMIT;
        PERFORM streaming.process_all_available('result');
    END IF;

    -- A late row does not reach an aggregate's own function.
    EXECUTE format('UPDATE model SET reason = ''late'' WHERE (reason IS NULL OR $1 AND amount = ''n/a'') AND %s', this.late) USING this.name = 'transition';
    RAISE INFO '%: % wrong in rejects, % in the sink; has %', this.name,
        differences($q$SELECT reason, source, r.* FROM bad, jsonb_populate_record(NULL::events, data) r$q$,
                    $q$SELECT reason, 'rejects_property.events', id, at, k, amount, unread FROM model WHERE reason IS NOT NULL$q$),
        differences(this.summary, coalesce(this.batch, format(this.query, 'rest'))),
        (SELECT string_agg(DISTINCT reason, ' and ' ORDER BY reason) FROM bad);
    PERFORM streaming.drop_query('result', drop_sink => true);
    DROP TABLE IF EXISTS result;
    COMMIT;
END $$;

SELECT FROM setseed(0.7);
\echo memory
SELECT format('CALL check_case(%L, ''{}'', false)', cases) FROM cases \gexec
\echo foreach_batch, not vectorized
SET streaming.vectorize = off;
SELECT format('CALL check_case(%L, ''{}'', true)', cases) FROM cases WHERE mode = 'append' \gexec
RESET streaming.vectorize;
\echo btree
SELECT format('CALL check_case(%L, ''{"state_provider": "btree"}'', false)', cases) FROM cases \gexec
\echo rocksdb, if it is built
SELECT format('CALL check_case(%L, %L, false)', cases,
              jsonb_build_object('state_provider', coalesce((SELECT name FROM streaming.state_providers WHERE name = 'rocksdb'), 'btree')))
FROM cases WHERE name IN ('hop', 'session', 'join', 'limit, tumble', 'distinct, tumble') \gexec

DROP SCHEMA rejects_property CASCADE;
