-- What each stateful operator reports, and when its rows come out.
\set ECHO none
\set schema operators
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\pset null NULL
\set ECHO all
CREATE TABLE a (ts timestamptz, k int);
CREATE TABLE b (ts timestamptz, k int);
CREATE FUNCTION at(seconds int) RETURNS timestamptz LANGUAGE sql RETURN timestamptz '2024-01-01' + seconds * interval '1 s';
CREATE PROCEDURE start(name text, query text, mode text DEFAULT 'append', options jsonb DEFAULT '{}') LANGUAGE sql AS $$
    SELECT streaming.create_query(name, query,
        ARRAY(SELECT streaming.source(t::regclass, 'ts', '5 s') FROM unnest('{a, b}'::text[]) t WHERE query ~ ('\m' || t || '\M')),
        mode, options => options) $$;
CREATE VIEW catch_up AS SELECT count(streaming.process_all_available(name, '1 minute')) FROM streaming.queries;
CREATE VIEW totals AS
SELECT name, operator_id, operator_name, (array_agg(num_rows_total ORDER BY batch_id DESC))[1] AS held,
       sum(num_rows_updated) AS updated, sum(num_rows_removed) AS removed, sum(num_rows_dropped_by_watermark) AS late,
       sum(coalesce(custom_metrics -> 'numDroppedDuplicateRows', custom_metrics -> 'skippedNullValueCount')::bigint) AS own
FROM streaming.state_operator_progress GROUP BY 1, 2, 3 ORDER BY 1, 2;

CALL start('deduped', 'SELECT DISTINCT ts, k FROM a LIMIT 5');
CALL start('retried', 'SELECT DISTINCT ON (k) k FROM a', options => '{"dedup_within_watermark": true}');
CALL start('sessions', $$SELECT k, window_start, window_end, count(*) FROM a, streaming.session(ts, '4 s') GROUP BY 1, 2, 3$$, 'update');
CALL start('visitors', $$SELECT window_end, count(DISTINCT k) FROM a, streaming.tumble(ts, '10 s') GROUP BY 1$$);
CALL start('joined', $$SELECT a.ts, a.k, b.ts AS matched FROM a LEFT JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + interval '2 s'$$);
CALL start('pairs', $$SELECT b.ts AS matched, a.ts, count(*) FROM b RIGHT JOIN a ON a.k = b.k AND b.ts = a.ts GROUP BY 1, 2$$);

BEGIN;
INSERT INTO a VALUES (at(1), 1), (at(1), 1), (at(8), 1), (at(8), 2), (at(9), NULL);
INSERT INTO b VALUES (at(2), 1), (at(8), 2), (at(9), NULL);
COMMIT;
TABLE catch_up;
TABLE totals;
SELECT * FROM sessions ORDER BY 1, 2;

-- One row bridges two sessions.  The others are late, except for sessions and windows.
BEGIN;
INSERT INTO a VALUES (at(5), 1), (at(3), 2);
INSERT INTO b VALUES (at(4), 2);
COMMIT;
TABLE catch_up;
TABLE totals;
SELECT * FROM sessions ORDER BY 1, 2;

-- A batch that a moved watermark calls for is logged, and fails here.  Its retry closes the same windows, before a later row.
ALTER TABLE visitors ADD CONSTRAINT never CHECK (false);
SELECT count(streaming.advance_watermark(name, at(20))) FROM streaming.queries;
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('visitors', '1 minute');
\set VERBOSITY default
SELECT watermark FROM streaming.offset_log WHERE name = 'visitors' ORDER BY batch_id DESC LIMIT 1;
INSERT INTO a VALUES (at(9), 7);
ALTER TABLE visitors DROP CONSTRAINT never;
SELECT streaming.start_query('visitors') IS NOT NULL;
TABLE catch_up;
TABLE totals;
TABLE visitors;
SELECT * FROM joined ORDER BY 1, 2;

-- Groups close by the time of the preserved side, as the other may be NULL.
SELECT * FROM pairs ORDER BY ts, matched;

DROP SCHEMA operators CASCADE;
