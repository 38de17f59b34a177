-- Session windows over tables that change.
\set ECHO none
\set schema retract_sessions
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TABLE t (id int, k numeric, at timestamp, gap interval, v int);

-- The sessions, found with window functions: a row opens one if all earlier spans have ended.
CREATE VIEW in_sessions AS
SELECT k, v, min(at) OVER whole AS window_start, max(at + gap) OVER whole AS window_end
FROM (SELECT *, count(*) FILTER (WHERE reach IS NULL OR at > reach) OVER (PARTITION BY k ORDER BY at) AS number
      FROM (SELECT *, max(at + gap) OVER (PARTITION BY k ORDER BY at GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach
            FROM t WHERE at + gap > at) spans) numbered
WINDOW whole AS (PARTITION BY k, number);
CREATE VIEW visits_batch AS SELECT k, window_start, window_end, count(*), sum(v), max(v) FROM in_sessions GROUP BY 1, 2, 3;
SELECT streaming.materialize('visits', 'SELECT k, window_start, window_end, count(*), sum(v), max(v)
    FROM t, streaming.session(at, gap) GROUP BY 1, 2, 3') IS NOT NULL;

-- A row joins two sessions, and they part again when it leaves.
INSERT INTO t VALUES (1, 1, '2020-01-01 10:00', '5 min', 1), (2, 1, '2020-01-01 10:10', '5 min', 2), (3, 1, NULL, '5 min', 4), (4, 1, '2020-01-01', '0', 8);
CALL compare();
INSERT INTO t VALUES (5, 1, '2020-01-01 10:05', '5 min', 16);
CALL compare();
TABLE visits;
DELETE FROM t WHERE id = 5;
CALL compare();
SELECT * FROM visits ORDER BY window_start;
DELETE FROM t WHERE id = 2;
CALL compare();
SELECT * FROM streaming.read_state('visits') WHERE NOT value::text ~ 'max' ORDER BY key::text COLLATE "C", value::text COLLATE "C";
UPDATE t SET k = 1.00 WHERE id = 1;
CALL compare();
DELETE FROM t;

-- Seeded changes, with equal times, copies, NULL keys and gaps of many lengths.
CREATE FUNCTION pick(seed int, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
    AS $$ SELECT (hashint8(seed::bigint * 1000 + salt) & 2147483647) % n $$;
CREATE PROCEDURE shake(round int) LANGUAGE sql AS $$
    DELETE FROM t WHERE pick(id, round, 4) = 0;
    UPDATE t SET at = at + interval '7 min', v = v + 1 WHERE pick(id, round + 1, 5) = 0;
    INSERT INTO t
    SELECT id, nullif(pick(id, 1, 5), 0), '2020-01-01'::timestamp + pick(id, 2, 3000) * interval '1 min', (pick(id, 3, 9) - 1) * interval '1 min', pick(id, 4, 9)
    FROM generate_series(round * 10, round * 10 + 1500) id;
$$;
CALL shake(100);
CALL compare();
CALL shake(200);
CALL compare();
CALL shake(300);
CALL shake(400);
CALL compare();

-- One row touches thousands of sessions.
INSERT INTO t SELECT 0, 9, '2020-01-01'::timestamp + i * interval '1 min', '1 s', i FROM generate_series(1, 2500) i;
CALL compare();
INSERT INTO t VALUES (-1, 9, '2020-01-01', '1 year', 0);
CALL compare();
DELETE FROM t WHERE id = -1;
CALL compare();
DELETE FROM t;
CALL compare();
SELECT count(*) FROM streaming.read_state('visits');
CALL forget();

-- With no other key, over a join, and read by another step.
CREATE TABLE wanted (k numeric);
SELECT streaming.materialize('longest', $$SELECT count(*), max(length) FROM (
    SELECT window_end - window_start AS length FROM t JOIN wanted USING (k), streaming.session(at, '5 min')
    GROUP BY window_start, window_end) s$$) IS NOT NULL;
INSERT INTO t (k, at) VALUES (1, '2020-01-01 10:00'), (2, '2020-01-01 10:04'), (1, '2020-01-01 10:08');
INSERT INTO wanted VALUES (1), (2);
SELECT streaming.process_all_available('longest');
SELECT count, max::text FROM longest;
DELETE FROM wanted WHERE k = 2;
SELECT streaming.process_all_available('longest');
SELECT count, max::text FROM longest;
SELECT streaming.drop_query('longest');

DROP SCHEMA retract_sessions CASCADE;
