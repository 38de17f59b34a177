-- GROUP BY over tables that change, and the aggregates that subtract.
\set ECHO none
\set schema retract_aggregates
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\set ECHO all

-- Seeded choices.
CREATE FUNCTION pick(seed int, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
    AS $$ SELECT (hashint8(seed::bigint * 1000 + salt) & 2147483647) % n $$;
CREATE TABLE t (id int PRIMARY KEY, k int, j text, s int2, i int4, b int8, n numeric, m money, v interval, flag bool, doc json, at timestamp);
CREATE FUNCTION made(id int, seed int) RETURNS t LANGUAGE sql IMMUTABLE AS $$
    SELECT id, nullif(pick(seed, 1, 40), 0), nullif(chr(97 + pick(seed, 2, 3)), 'a'), nullif(pick(seed, 3, 5) * 16000 - 32000, 0)::int2,
           nullif(pick(seed, 4, 5) - 2, 0) * 1000000007, (pick(seed, 5, 7) - 3) * 3074457345618258602,
           CASE pick(seed, 6, 60)
               WHEN 0 THEN 'NaN' WHEN 1 THEN 'Infinity' WHEN 2 THEN '-Infinity' WHEN 3 THEN NULL
               WHEN 4 THEN 1e80 + seed WHEN 5 THEN round(seed / 7.0, 70) WHEN 6 THEN 9e35 WHEN 7 THEN -9e35
               ELSE round((pick(seed, 7, 100000) - 30000) / 7.0, pick(seed, 8, 10)) END,
           (pick(seed, 9, 1000) - 300)::money, make_interval(months => pick(seed, 10, 9) - 4, days => pick(seed, 11, 50), secs => seed / 8.0),
           nullif(pick(seed, 12, 9), 0) > 2, json_build_object('seed', nullif(seed % 3, 0)), '2020-01-01'::timestamp + pick(seed, 13, 100) * interval '1 minute'
$$;
CREATE PROCEDURE shake(round int) LANGUAGE sql AS $$
    DELETE FROM t WHERE pick(id, round, 3) = 0;
    UPDATE t SET (k, i, n, flag, doc) = (SELECT k, i, n, flag, doc FROM made(id, id + round)) WHERE pick(id, round + 1, 3) = 0;
    INSERT INTO t SELECT r.* FROM generate_series(round, round + 79) id, made(id, id) r;
$$;

-- A grouping by nothing has its row from the start.
CALL maintain('whole', 'SELECT count(*), count(i) AS ni, sum(i), avg(b), bool_or(flag) FROM t');
CALL maintain('cubed', 'SELECT k % 3 AS k, j, grouping(k % 3, j) AS g, count(*), sum(n), max(i) FROM t GROUP BY CUBE (k % 3, j)');
CALL compare();
TABLE whole;

CALL maintain('integers', 'SELECT k, sum(s) AS ss, sum(i) AS si, sum(b) AS sb, avg(s) AS vs, avg(i) AS vi, avg(b) AS vb,
    sum(m) AS sm, sum(v) AS sv, avg(v) AS vv, bool_and(flag), bool_or(flag), every(flag), count(flag) FROM t GROUP BY k');
CALL maintain('numerics', 'SELECT k, j, sum(n), min(s), avg(n), sum(n) FILTER (WHERE flag) AS some FROM t GROUP BY k, j HAVING count(*) <> 3');
CALL maintain('spreads', 'SELECT k, j, var_pop(n), var_samp(n), stddev_pop(n), stddev_samp(n), variance(s), stddev(s),
    stddev(i) AS di, var_pop(b) AS vb, stddev_pop(b) AS db FROM t GROUP BY k, j');
CALL maintain('dependent', 'SELECT id, k, n, doc, count(*) FROM t GROUP BY id');
CALL maintain('hopping', $$SELECT window_start, j, count(*), sum(i) FROM t, streaming.hop(at, '20 minutes', '10 minutes') GROUP BY 1, 2$$);
CALL maintain('stacked', 'SELECT size, count(*), sum(total) FROM (SELECT count(*) AS size, sum(i) AS total FROM t GROUP BY k) g GROUP BY size');
CALL maintain('keys', 'SELECT k, j FROM t GROUP BY k, j');
CALL shake(100);
CALL compare();
CALL shake(200);
CALL shake(300);
CALL compare();
CALL shake(400);
CALL compare();
SELECT streaming.alter_query('whole', reset => true);
DELETE FROM t WHERE id % 5 > 0;
CALL compare();
DELETE FROM t;
CALL compare();
TABLE whole;
SELECT count(*) FROM streaming.read_state('integers');
CALL forget();

-- The scale goes back down, and a key is spelled as one of its rows spells it.
CREATE TABLE spelled (id int, k numeric, n numeric);
CALL maintain('scales', 'SELECT k, sum(n) FROM spelled GROUP BY k');
INSERT INTO spelled VALUES (1, 1.000, 0.125), (2, 1.000, 'NaN');
CALL compare();
INSERT INTO spelled VALUES (3, 1.0, 2.5);
DELETE FROM spelled WHERE id = 2;
CALL compare();
TABLE scales;
DELETE FROM spelled WHERE id = 1;
CALL compare();
TABLE scales;
SELECT * FROM streaming.read_state('scales');
SELECT btrim(line) FROM streaming.explain('scales') line WHERE line ~ 'sum\(n\): |Output: the';
UPDATE spelled SET n = NULL;
CALL compare();
TABLE scales;
CALL forget();

-- Many spellings of one key come and go, until the last is left.
CREATE TABLE padded (k bpchar);
CALL maintain('widths', 'SELECT k, count(*) FROM padded GROUP BY k');
INSERT INTO padded SELECT 'a' || repeat(' ', i % 200) FROM generate_series(1, 400) i;
SELECT streaming.process_all_available('widths');
DELETE FROM padded WHERE octet_length(k) <> 150;
CALL compare();
CALL forget();

-- Spellings of a key that holds OIDs, which are not stored.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE moods (id int PRIMARY KEY, m mood, span interval, history mood[]);
CALL maintain('by_mood', 'SELECT m, span, count(*) FROM moods GROUP BY m, span');
CALL maintain('by_id', 'SELECT id, history FROM moods GROUP BY id');
INSERT INTO moods VALUES (1, 'glad', '1 day', '{sad}'), (2, NULL, NULL, NULL);
CALL compare();
UPDATE moods SET span = '24 hours', history = '{sad,glad}';
CALL compare();
CALL forget();

-- A join gives rows with large weights: here up to 10^15.
CREATE TABLE copies (k int);
CREATE TABLE weighed (b int8, n numeric, d float8, v interval);
SELECT streaming.materialize('heavy', 'SELECT count(*), sum(b) AS b, sum(n) AS n, sum(d) AS d, avg(v) AS v, var_pop(n)
    FROM weighed, copies c1, copies c2, copies c3, copies c4, copies c5') IS NOT NULL;
CREATE VIEW heavy_batch AS
SELECT count(*) * w AS count, sum(b) * w AS b, sum(n) * w AS n, sum(d) * w AS d, avg(v) AS v, var_pop(n)
FROM weighed, (SELECT (count(*)::numeric ^ 5)::int8 AS w FROM copies) c GROUP BY w;
BEGIN;
INSERT INTO copies SELECT 1 FROM generate_series(1, 1000);
INSERT INTO weighed VALUES (9223372036854775807, 123456789012345678901234567890.12, 0.5, '1 ms'), (-5, -1.5, 3, '3 ms');
COMMIT;
CALL compare();
DELETE FROM copies WHERE ctid IN (SELECT ctid FROM copies LIMIT 900);
CALL compare();
CALL forget();

-- A group whose row stays the same is not written.
CALL maintain('same', 'SELECT k, sum(n) FROM spelled GROUP BY k');
CALL compare();
SELECT xmin AS written FROM same \gset
INSERT INTO spelled VALUES (4, 1.0, NULL);
CALL compare();
SELECT xmin = :'written' FROM same;
CALL forget();

-- Floats leave nothing behind.
CREATE TABLE floats (id int, k int, d float8, r float4);
CALL maintain('odd', 'SELECT k, sum(d), avg(d), sum(r) AS sr, avg(r) AS ar FROM floats GROUP BY k');
INSERT INTO floats VALUES (1, 1, 0.1, 0.1), (2, 2, '-0', '-0'), (3, 3, 'Infinity', 'Infinity'), (4, 4, 5e-324, 1e-45), (5, 5, NULL, NULL);
CALL compare();
INSERT INTO floats VALUES (11, 1, 1e300, 1e38), (12, 2, 0, 0), (13, 3, '-Infinity', '-Infinity'), (14, 4, -1.7e308, -3e38), (15, 5, 'NaN', 'NaN');
SELECT streaming.process_all_available('odd');
SELECT * FROM odd ORDER BY k;
DELETE FROM floats WHERE id > 10;
CALL compare();
SELECT * FROM odd ORDER BY k;
CALL forget();

-- Their sum is the exact sum, rounded once.  Each value is a whole number times a power of 2, which a numeric holds exactly.
CREATE TABLE powers (id int, k int, exact numeric, d float8, small numeric, r float4);
CREATE FUNCTION times_power(whole numeric, e int) RETURNS numeric LANGUAGE sql IMMUTABLE
    AS $$ SELECT CASE WHEN e >= 0 THEN whole * round(2::numeric ^ e) ELSE (whole * round(5::numeric ^ -e) || 'e' || e)::numeric END $$;
INSERT INTO powers
SELECT id, k, exact, exact, small, small
FROM generate_series(1, 1200) id, pick(id, 1, 100) k,
     times_power((pick(id, 2, 2000000) - 1000000)::numeric * pick(id, 3, 1 + k % 2 * 2000000000) + 1,
                 CASE k % 5 WHEN 0 THEN pick(id, 4, 2000) - 1074 WHEN 1 THEN pick(id, 4, 5) - 1074 ELSE pick(id, 4, 2 * k) - k END) exact,
     times_power(pick(id, 5, 2000000) - 1000000, pick(id, 6, 2 * k + 1) - 149) small;
SELECT streaming.materialize('rounded', 'SELECT k, sum(d) AS d, sum(r) AS r FROM powers GROUP BY k') IS NOT NULL;
CREATE VIEW rounded_batch AS SELECT k, sum(exact)::float8 AS d, sum(small)::float4 AS r FROM powers GROUP BY k;
CALL compare();
DELETE FROM powers WHERE id % 3 = 0;
CALL compare();
UPDATE powers SET k = k + 1, exact = -exact, d = -d WHERE id % 4 = 0;
CALL compare();
CALL forget();

-- Groups that do not fit in memory.
ALTER DATABASE :"DBNAME" SET streaming.state_cache_size = '64kB';
CREATE TABLE many (id int, k numeric, n numeric, d float8);
INSERT INTO many SELECT id, id % 3000, id % 3000, id % 3000 FROM generate_series(1, 9000) id;
INSERT INTO many SELECT 0, 7, 123456789012345678901234567890.12, 0.5 FROM generate_series(1, 2000);
\set spilling 'SELECT k, count(*), sum(n), stddev(n), sum(d) AS d, max(d) FROM many GROUP BY k'
SELECT streaming.materialize('spilled', :'spilling', options => '{"state_provider": "btree"}') IS NOT NULL;
CREATE VIEW spilled_batch AS :spilling;
CALL compare();
-- Each new scale makes its group grow, so that some go back to the store before the batch ends.
BEGIN;
DELETE FROM many WHERE id % 7 = 0 OR k % 10 = 0;
INSERT INTO many SELECT id, id % 3500, round(id, 40 + id / 3500), 1 FROM generate_series(1, 21000) id;
COMMIT;
CALL compare();
DELETE FROM many WHERE k > 5;
CALL compare();
CALL forget();
ALTER DATABASE :"DBNAME" RESET streaming.state_cache_size;

-- Where no row can leave, min and max need not keep their inputs.
CREATE TABLE events (k int, v int);
\set mixed 'SELECT k, min(v), max(v), sum(v) FROM events GROUP BY k UNION ALL SELECT k, min(i), max(i), sum(i) FROM t GROUP BY k'
SELECT streaming.create_query('mixed', :'mixed', sources => ARRAY[streaming.source('events'), streaming.source('t', changes => 'retract')]) IS NOT NULL;
CREATE VIEW mixed_batch AS :mixed;
INSERT INTO events VALUES (1, 5), (1, 7), (2, NULL);
CALL compare();
INSERT INTO events VALUES (1, 3), (2, 1);
CALL shake(100);
CALL compare();
SELECT btrim(line) FROM streaming.explain('mixed') line WHERE line ~ ': native state';
CALL forget();

-- With streaming.vectorize off.
SET streaming.vectorize = off;
CALL maintain('plain', 'SELECT k, count(*), sum(n), avg(i), avg(v) AS v, bool_and(flag), min(n) FROM t GROUP BY k');
RESET streaming.vectorize;
CALL compare();
CALL shake(200);
CALL compare();
CALL forget();

-- A result that does not fit fails the query, as it does the SELECT.
CREATE TABLE large (m money, d float8, v interval);
INSERT INTO large SELECT '90000000000000000', 1.7e308, '2000000000 days' FROM generate_series(1, 2);
\set VERBOSITY sqlstate
CALL maintain('cash', 'SELECT sum(m) FROM large');
CALL maintain('double', 'SELECT sum(d) FROM large');
CALL maintain('span', 'SELECT sum(v) FROM large');
SELECT streaming.process_all_available('cash');
SELECT streaming.process_all_available('double');
SELECT streaming.process_all_available('span');
\set VERBOSITY default
SELECT name, error_sqlstate, error_message FROM streaming.queries ORDER BY 1;
CALL forget();

DROP SCHEMA retract_aggregates CASCADE;
