-- What state_ttl means for each operator.  State ages when the ttl is made tiny for a moment.
\set ECHO none
\set schema state_ttl
\i sql/include/begin.sql
SET TimeZone = 'UTC';
\pset null NULL
\set ECHO all
CREATE TABLE a (ts timestamptz, k numeric, v text);
CREATE TABLE b (ts timestamptz, k numeric);
CREATE FUNCTION at(seconds int) RETURNS timestamptz LANGUAGE sql RETURN timestamptz '2024-01-01' + seconds * interval '1 s';
CREATE PROCEDURE start(name text, query text, mode text, ttl text DEFAULT '1 hour') LANGUAGE sql AS $$
    SELECT streaming.create_query(name, query,
        ARRAY(SELECT streaming.source(t::regclass, 'ts', '1 minute') FROM unnest('{a, b}'::text[]) t WHERE query ~ ('\m' || t || '\M')),
        mode, options => jsonb_strip_nulls(jsonb_build_object('state_ttl', ttl))) $$;
CREATE PROCEDURE catch_up() LANGUAGE sql AS $$ SELECT count(streaming.process_all_available(name, '1 minute')) FROM streaming.queries $$;
CREATE PROCEDURE set_ttl(ttl text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.alter_query(name, options => jsonb_build_object('state_ttl', ttl)) FROM streaming.queries;
    COMMIT;
    CALL catch_up();
END $$;
CREATE PROCEDURE age() LANGUAGE plpgsql AS $$ BEGIN CALL set_ttl('1 microsecond'); COMMIT; CALL set_ttl('1 hour'); END $$;
CREATE PROCEDURE start_over() LANGUAGE sql AS $$ SELECT count(streaming.drop_query(name)) FROM streaming.queries; TRUNCATE a, b $$;
CREATE VIEW held AS
SELECT name, operator_name, (array_agg(num_rows_total ORDER BY batch_id DESC))[1] AS held, sum(num_rows_removed) AS removed
FROM streaming.state_operator_progress GROUP BY name, operator_id, 2 ORDER BY name, operator_id;
CREATE VIEW batches AS SELECT count(*) FROM streaming.offset_log;
CREATE VIEW evictions AS
SELECT name, trim(line) FROM streaming.queries, streaming.explain(name) WITH ORDINALITY e (line, n) WHERE line ~ 'Eviction' ORDER BY name, n;

-- A key that was dropped is new again, but LIMIT goes on counting.  In update mode the sink's rows stay.
CALL start('firsts', 'SELECT DISTINCT k FROM a LIMIT 3', 'append');
CALL start('groups', 'SELECT k, count(*) AS n, count(DISTINCT v) AS kinds FROM a GROUP BY k', 'update');
CALL start('total', 'SELECT count(*) AS n, count(DISTINCT v) AS kinds FROM a', 'update');
CALL start('visits', $$SELECT k, window_start, window_end, count(*) FROM a, streaming.session(ts, '5 s') GROUP BY 1, 2, 3$$, 'update');
TABLE evictions;
INSERT INTO a VALUES (at(1), 1, 'x'), (at(2), 1.0, 'y'), (at(3), NULL, 'x');
INSERT INTO a SELECT at(3), 1, n::text FROM generate_series(1, 3000) n;
CALL catch_up();
TABLE held;
CALL age();
TABLE held;
INSERT INTO a VALUES (at(4), 1.00, 'x'), (at(4), 1, 'x'), (at(4), 2, 'x');
CALL catch_up();
SELECT * FROM firsts ORDER BY k::text;
SELECT k::int, n, kinds FROM groups ORDER BY k;
SELECT n, kinds FROM total;
SELECT k::int, window_start, window_end, count FROM visits ORDER BY 1, 2;
CALL start_over();

-- In complete mode the sink is the result over the state that is left, where a grouping by nothing has a row.
CALL start('by_key', 'SELECT k, count(DISTINCT v) FROM a GROUP BY k HAVING count(*) > 1', 'complete');
CALL start('overall', 'SELECT count(*) AS n, count(DISTINCT v) AS kinds, max(k) FROM a', 'complete');
CALL start('none_yet', 'SELECT count(*) FROM a HAVING count(*) = 0', 'complete');
CALL start('rolled_up', 'SELECT k, count(*) AS n, count(DISTINCT v) AS kinds FROM a GROUP BY ROLLUP (k)', 'complete');
CALL start('top', 'SELECT k, count(*) FROM a GROUP BY ROLLUP (k) ORDER BY 2 DESC LIMIT 2', 'complete');
CALL start('stays', $$SELECT k, window_end, count(*) FROM a, streaming.session(ts, '5 s') GROUP BY k, window_start, window_end$$, 'complete');
CREATE VIEW results AS
SELECT 'by_key', (k, count)::text FROM by_key UNION ALL SELECT 'overall', (n, kinds, max)::text FROM overall UNION ALL
SELECT 'none_yet', count::text FROM none_yet UNION ALL SELECT 'rolled_up', (k, n, kinds)::text FROM rolled_up UNION ALL
SELECT 'top', (k, count)::text FROM top UNION ALL SELECT 'stays', (k, window_end, count)::text FROM stays ORDER BY 1, 2;
INSERT INTO a VALUES (at(1), 1, 'x'), (at(2), 1, 'y'), (at(3), 2, 'x');
CALL catch_up();
TABLE results;
CALL set_ttl('1 microsecond');
TABLE results;
TABLE held;

-- Those rows call for no more batches.
SELECT count AS before FROM batches \gset
CALL catch_up();
CALL set_ttl('1 hour');
SELECT count - :before FROM batches;
INSERT INTO a VALUES (at(4), 1, 'x'), (at(4), 1, 'x');
CALL catch_up();
TABLE results;
DROP VIEW results;
CALL start_over();

-- What still owes its output waits for the watermark.
CALL start('closed', $$SELECT window_end, count(DISTINCT k) FROM a, streaming.tumble(ts, '10 s') GROUP BY 1$$, 'append');
CALL start('padded', $$SELECT a.k, b.k AS partner FROM a LEFT JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + interval '5 s'$$, 'append');
CALL start('lone', $$SELECT k FROM a WHERE NOT EXISTS (SELECT FROM b WHERE a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + interval '5 s')$$, 'append');
CALL start('seen', 'SELECT k FROM a WHERE EXISTS (SELECT FROM b WHERE a.k = b.k)', 'append');
CALL start('stateless', 'SELECT k FROM a', 'append');
TABLE evictions;
BEGIN;
INSERT INTO a VALUES (at(1), 1), (at(1), 2), (at(1), 3);
INSERT INTO b VALUES (at(2), 1), (at(2), 4);
COMMIT;
CALL catch_up();
CALL age();
TABLE held;
BEGIN;
INSERT INTO a VALUES (at(1), 4);
INSERT INTO b VALUES (at(3), 1), (at(3), 2);
COMMIT;
SELECT count(streaming.advance_watermark(name, at(60))) FROM streaming.queries;
CALL catch_up();
SELECT * FROM closed;
SELECT * FROM padded ORDER BY 1;
SELECT * FROM lone ORDER BY 1;
SELECT * FROM seen ORDER BY 1;
CALL start_over();

-- What the watermark has evicted is not dropped again.
CALL start('windows', $$SELECT window_end, count(DISTINCT k) FROM a, streaming.tumble(ts, '10 s') GROUP BY 1$$, 'update');
CALL start('events', 'SELECT DISTINCT ts, k FROM a', 'append');
INSERT INTO a VALUES (at(1), 1), (at(2), 2), (at(100), 1);
CALL catch_up();
TABLE held;
CALL age();
TABLE held;
CALL start_over();

-- Setting the option starts the clock for the state that is there, also for a second time.
CALL start('late_start', 'SELECT k, count(*) AS n, count(DISTINCT v) AS kinds FROM a GROUP BY k', 'update', NULL);
INSERT INTO a SELECT at(1), n % 1500, n::text FROM generate_series(1, 3000) n;
CALL catch_up();
CALL set_ttl('1 hour');
TABLE held;
CALL set_ttl(NULL);
INSERT INTO a VALUES (at(1), 1, 'more'), (at(1), -1, 'new');
CALL catch_up();
CALL set_ttl('1 hour');
TABLE held;
CALL age();
TABLE held;
INSERT INTO a VALUES (at(1), 1, 'more'), (at(1), 1, '1'), (at(1), 2, '2');
CALL catch_up();
SELECT k, n, kinds FROM late_start WHERE k < 3 ORDER BY k;

-- As after a clock has stepped back, these touches are in the future.  The next one counts from its own time.
CALL set_ttl(NULL);
BEGIN;
SELECT streaming.alter_query('late_start', options => '{"state_ttl": "1 microsecond"}');
UPDATE streaming.query_definitions SET altered_at = now() + interval '1 day';
COMMIT;
CALL catch_up();
TABLE held;
INSERT INTO a VALUES (at(1), 1, 'last');
CALL catch_up();
TABLE held;

SET client_min_messages = error;
DROP SCHEMA state_ttl CASCADE;
