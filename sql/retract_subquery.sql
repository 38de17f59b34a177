-- Subqueries and constant inputs in maintained queries, compared with the batch results under random changes.
\set ECHO none
\set schema retract_subquery
\i sql/include/begin.sql
\i sql/include/outcome.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TABLE a (id serial, k int, v int, n numeric, doc json);
CREATE TABLE b (id serial, k int, v int, t varchar(5));
CREATE TABLE c (id serial, k bigint, v int);
CREATE AGGREGATE from_ten(int) (SFUNC = int4pl, STYPE = int, INITCOND = 10);
CREATE FUNCTION pick(seed int, item int) RETURNS int RETURN nullif(abs(hashint4(seed * 1000 + item)) % 7, 6);
CREATE PROCEDURE change(seed int) LANGUAGE sql AS $$
    DELETE FROM a WHERE pick(seed, id) < 2;
    DELETE FROM b WHERE pick(seed, id + 100) < 3;
    DELETE FROM c WHERE pick(seed, id + 200) < 4;
    UPDATE a SET v = pick(seed, id + 300) WHERE pick(seed, id + 400) = 1;
    UPDATE b SET k = pick(seed, id + 500) WHERE pick(seed, id + 600) = 1;
    INSERT INTO a (k, v, n, doc)
    SELECT pick(seed, i), pick(seed, i + 10), round(1, pick(seed, i + 20) % 3), json_build_object('k', pick(seed, i + 30))
    FROM generate_series(700, 707) i;
    INSERT INTO b (k, v, t) SELECT pick(seed, i), pick(seed, i + 10), 't' || pick(seed, i + 20) FROM generate_series(800, 805) i;
    INSERT INTO c (k, v) SELECT pick(seed, i), pick(seed, i + 10) FROM generate_series(900, 902) i;
$$;

-- Many SELECTs are checked as the branches of one query, since each query needs a worker.
CREATE PROCEDURE maintain_all(name text, VARIADIC queries text[]) LANGUAGE plpgsql AS $$
DECLARE
    branches text := (SELECT string_agg(format('SELECT %s AS number, ROW(q.*)::text AS result FROM (%s) q', n, query), ' UNION ALL ')
                      FROM unnest(queries) WITH ORDINALITY AS u (query, n));
BEGIN
    CALL maintain(name, branches);
END $$;

CALL maintain('totals', 'SELECT (SELECT sum(v) FROM a) AS a, (SELECT count(*) FROM b) AS b, (SELECT t FROM b ORDER BY id LIMIT 1) AS t');
CALL maintain_all('scalars',
    'SELECT id FROM a WHERE v > (SELECT avg(v) FROM b)',
    'SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k), (SELECT max(v) + a.v FROM c WHERE a.k = c.k AND a.v > 1) FROM a',
    'SELECT id, (SELECT coalesce(sum(v), -1) FROM b WHERE b.k = a.k AND b.v = a.v), (SELECT from_ten(v) FROM b WHERE b.k = a.k) FROM a',
    'SELECT id, (SELECT count(*) FROM b WHERE b.v < a.v), (SELECT sum(b.v * a.n) FROM b) FROM a',
    'SELECT id, (SELECT count(*) FROM b WHERE b.k IS NOT DISTINCT FROM (a.doc ->> ''k'')::int) FROM a',
    'SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k HAVING count(*) <> 1), (SELECT sum(v) FROM b WHERE b.k = a.k GROUP BY b.k) FROM a',
    'SELECT id, (SELECT t FROM b WHERE b.id = a.id), (SELECT t FROM b WHERE b.k = a.k ORDER BY v DESC, id LIMIT 1) FROM a',
    'SELECT id, (a.k, a.v) < (SELECT k, v FROM b WHERE b.id = a.id), ARRAY(SELECT t FROM b WHERE b.k = a.k ORDER BY v, id DESC) FROM a',
    'SELECT id, (SELECT count(*) + (SELECT count(*) FROM c WHERE c.k = a.k AND c.v < max(b.v)) FROM b WHERE b.k = a.k) FROM a',
    'SELECT id, (SELECT count(*) FROM (SELECT DISTINCT v FROM b WHERE b.k = a.k) s) FROM a',
    'SELECT id, (SELECT count(*) FROM b LEFT JOIN c ON c.k = b.k AND c.v = a.v WHERE b.k = a.k AND c.id IS NULL) FROM a');
CALL maintain_all('places',
    'SELECT k, sum(v), (SELECT count(*) FROM b WHERE b.k = a.k AND b.v <= max(a.v)) FROM a GROUP BY k HAVING count(*) > (SELECT count(*) / 9 FROM b)',
    'SELECT k, grouping(k), count(*) + (SELECT count(*) FROM b WHERE b.k = a.k) FROM a GROUP BY ROLLUP (k)',
    'SELECT sum((SELECT count(*) FROM b WHERE b.k = a.k)), count(*) FILTER (WHERE v IN (SELECT v FROM c)) FROM a',
    'SELECT (SELECT count(*) FROM b WHERE b.k = a.k) AS n, count(*) FROM a GROUP BY 1',
    'SELECT a.id, b.id FROM a LEFT JOIN b ON a.k = b.k AND b.v > (SELECT min(v) FROM c WHERE c.k = b.k) AND a.v NOT IN (SELECT id FROM c)',
    'SELECT a.id, s.n FROM a LEFT JOIN (SELECT k, (SELECT count(*) FROM c WHERE c.k = b.k) AS n FROM b) s USING (k)',
    'SELECT id FROM a ORDER BY (SELECT count(*) FROM b WHERE b.k = a.k), id LIMIT 3',
    'SELECT k, CASE WHEN count(*) > 1 THEN sum((SELECT count(*) FROM b WHERE b.v < a.v)) END FROM a GROUP BY k',
    'SELECT id, CASE WHEN rank() OVER (ORDER BY k) < 4 THEN (SELECT count(*) FROM b WHERE b.v < a.v) END FROM a',
    'SELECT x, count(*), (SELECT count(*) FROM b WHERE k = x) FROM generate_series(1, 2) x GROUP BY CUBE (x)',
    'SELECT (SELECT row_to_json(b) FROM b WHERE b.id = a.id), (SELECT max(a::text || t) FROM b) FROM a',
    'SELECT i FROM generate_series(1, (SELECT max(v) FROM b)) i');
CALL maintain_all('tests',
    'SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE b.k = a.k AND b.v <> a.v AND NOT EXISTS (SELECT FROM c WHERE c.k = b.k AND c.v > a.v))',
    'SELECT id, EXISTS (SELECT FROM b WHERE b.k = a.k LIMIT 5), NOT EXISTS (SELECT FROM c WHERE v = 1) FROM a WHERE v = 1 OR k IN (SELECT k FROM c)',
    'SELECT id FROM a WHERE v IN (SELECT max(v) FROM b WHERE b.k = a.k GROUP BY t) AND EXISTS (SELECT FROM c)',
    'SELECT id FROM a WHERE v NOT IN (SELECT v FROM c)',
    'SELECT id FROM a WHERE v NOT IN (SELECT v FROM b WHERE b.k = a.k)',
    'SELECT id FROM a WHERE (k, v) NOT IN (SELECT k, v FROM c)',
    'SELECT id FROM a WHERE v >= ALL (SELECT v FROM c) OR v <> ALL (SELECT v FROM b)',
    'SELECT id, v IN (SELECT v FROM c), v NOT IN (SELECT v FROM b WHERE b.k = a.k), (k, v) IN (SELECT k, v FROM c) FROM a',
    'SELECT id, v < ANY (SELECT v FROM c), v > ALL (SELECT v FROM b WHERE b.k = a.k), v = ALL (SELECT v FROM c WHERE c.k = a.k) FROM a',
    'SELECT id FROM a WHERE (SELECT count(*) FROM b WHERE b.k = a.k) NOT IN (SELECT v FROM c WHERE v > 0)',
    'SELECT id FROM a WHERE v IN (SELECT v FROM b WHERE b.k = a.k UNION SELECT a.k EXCEPT SELECT v FROM c)',
    'SELECT 1 WHERE 3 IN (SELECT v FROM b)');
CALL maintain_all('laterals',
    'SELECT a.id, s.* FROM a, LATERAL (SELECT count(*), sum(v) FROM b WHERE b.k = a.k) s',
    'SELECT a.id, s.* FROM a LEFT JOIN LATERAL (SELECT t, count(*) FROM b WHERE b.k = a.k GROUP BY t) s ON s.count < a.v',
    'SELECT a.id, s.* FROM a, c LEFT JOIN LATERAL (SELECT b.v + a.v AS w FROM b WHERE b.k = c.k ORDER BY b.id LIMIT 1) s ON true WHERE a.k = c.k',
    'SELECT a.id, s.* FROM a, LATERAL (SELECT DISTINCT ON (t) t, id FROM b WHERE b.k = a.k ORDER BY t, id) s',
    'SELECT a.id, s.* FROM a, LATERAL (SELECT id FROM b WHERE b.k = a.k ORDER BY v, id LIMIT 2 OFFSET 1) s',
    'SELECT a.id, s.* FROM a, LATERAL (SELECT DISTINCT v FROM b WHERE b.k < a.k ORDER BY v DESC LIMIT 2) s',
    'SELECT a.id, s.* FROM a, LATERAL (SELECT id, rank() OVER (ORDER BY v), count(*) OVER () FROM b WHERE b.k = a.k) s',
    'SELECT a.id, s.* FROM a, LATERAL (SELECT a.n::text, b.id FROM b WHERE b.k = a.k UNION ALL SELECT NULL, a.v) s');
CALL maintain_all('orders',
    'SELECT id, (SELECT json_agg(s) FROM (SELECT id, t FROM b WHERE b.k = a.k ORDER BY v DESC, id) s) FROM a',
    'SELECT id, (SELECT max(row_to_json(s)::text) FROM (SELECT id, t FROM b WHERE b.k = a.k) s) FROM a',
    'SELECT id, ARRAY(SELECT t FROM (SELECT * FROM b WHERE b.k = a.k ORDER BY id DESC LIMIT 2) s) FROM a',
    'SELECT id, (SELECT v FROM b WHERE b.k = a.k ORDER BY id DESC OFFSET 1 LIMIT 1), cardinality(ARRAY(SELECT v FROM b WHERE b.k = a.k LIMIT 2)) FROM a',
    'SELECT array_agg(id), (SELECT count(*) FROM b) FROM (SELECT * FROM a ORDER BY k, id DESC) s WHERE v IN (SELECT v FROM b)');
CALL maintain_all('constants',
    'SELECT m, s FROM generate_series(1, 8) m LEFT JOIN (SELECT k, sum(v) AS s FROM a GROUP BY k) sums ON k = m',
    'SELECT x, b.id FROM b FULL JOIN (VALUES (1), (1), (9)) f (x) ON x = k',
    'SELECT x, (SELECT count(*) FROM b WHERE v < x) FROM unnest(ARRAY[1, 3, NULL]) x WHERE NOT EXISTS (SELECT FROM c WHERE k = x)',
    'SELECT k FROM a UNION ALL SELECT 7 UNION ALL SELECT count(*)::int FROM generate_series(1, 20)',
    'SELECT generate_series(0, 6) EXCEPT SELECT k FROM c');

-- The plain query never divides by zero here, nor finds two rows: it does not ask.
CALL maintain_all('unasked',
    'SELECT id, (SELECT 10 / sum(v) FROM b WHERE b.v = a.v) FROM a WHERE v > 0',
    'SELECT id, (SELECT sum(10 / v) FROM b WHERE b.v = a.v), (SELECT count(*) FROM b WHERE b.v = a.v AND 10 / b.v > 2) FROM a WHERE v > 0',
    'SELECT id FROM a WHERE v > 0 AND 10 / (SELECT min(v) FROM b WHERE b.v = a.v) > 2',
    'SELECT id, CASE WHEN v > 0 THEN (SELECT sum(b.v / a.v) FROM b) END, v = 0 OR EXISTS (SELECT FROM b WHERE b.k = 5 / a.v) FROM a',
    'SELECT id, CASE v WHEN 0 THEN 0 ELSE (SELECT count(*) FROM b WHERE k = 5 / a.v) END FROM a',
    'SELECT a.id, s.* FROM a LEFT JOIN LATERAL (SELECT sum(b.v / a.v) FROM b) s ON true WHERE a.v > 0',
    'SELECT a.id, s.* FROM a, LATERAL (SELECT 10 / v FROM b WHERE b.v = a.v) s WHERE a.v > 0',
    'SELECT CASE WHEN 9 / a.v > 2 THEN (SELECT count(*) FROM b WHERE b.v < a.v) END FROM a JOIN c ON c.v = a.v WHERE c.v > 0',
    'SELECT id, CASE WHEN id < 0 THEN (SELECT v FROM b) END, (SELECT id FROM b WHERE b.k = a.k + 10) FROM a');

CALL compare();
SELECT format('CALL change(%s)', seed), 'CALL compare()' FROM generate_series(1, 4) seed \gexec
DELETE FROM c;
CALL compare();
DELETE FROM a;
DELETE FROM b;
CALL compare();
CALL change(7);
CALL compare();

-- Constant rows come once, also after a restart and after a reset.
SELECT streaming.stop_query('constants');
SELECT streaming.start_query('constants') IS NOT NULL;
CALL change(8);
CALL compare();
SELECT streaming.alter_query('constants', reset => true);
CALL compare();
CALL forget();

-- Sessions, which no plain query can compute.
CREATE TABLE visits (k int, ts timestamp);
INSERT INTO visits VALUES (1, '2020-01-01 10:00'), (1, '2020-01-01 10:30'), (2, '2020-01-01 10:00');
DELETE FROM c;
INSERT INTO c (k) VALUES (1);
SELECT streaming.materialize('sessions', $$SELECT k, window_end::time, count(*) FROM visits, streaming.session(ts, '1 hour')
                                           WHERE k IN (SELECT k FROM c) GROUP BY k, window_start, window_end$$) IS NOT NULL;
SELECT streaming.process_all_available('sessions');
SELECT k, window_end, count FROM sessions;
UPDATE c SET k = 2;
SELECT streaming.process_all_available('sessions');
SELECT k, window_end, count FROM sessions;
SELECT streaming.drop_query('sessions');

-- A column that could fail is computed only for the rows that are asked for.
DELETE FROM a;
DELETE FROM b;
INSERT INTO a (k, v) VALUES (1, 7), (1, 8), (1, NULL), (3, 7), (4, 7);
INSERT INTO b (k, t) VALUES (1, '7'), (2, 'seven'), (3, NULL);
CALL maintain_all('asked',
    'SELECT id, v IN (SELECT t::int FROM b WHERE b.k = a.k) FROM a',
    'SELECT id FROM a WHERE v NOT IN (SELECT t::int FROM b WHERE b.k = a.k)',
    'SELECT id FROM a WHERE NOT v <> ALL (SELECT DISTINCT t::int FROM b WHERE b.k = a.k)',
    'SELECT id FROM a WHERE k = 4 OR (k, v) IN (SELECT k, t::int FROM b WHERE b.k = a.k)');
CALL compare();
UPDATE b SET t = CASE k WHEN 2 THEN 'eight' ELSE '8' END;
CALL compare();
CALL forget();

-- A second row fails the query, as it would the SELECT, until it is gone.
DELETE FROM a;
DELETE FROM b;
INSERT INTO a (k) VALUES (1);
INSERT INTO b (k, v) VALUES (1, 1), (2, 2), (2, 3);
CALL maintain('single', 'SELECT k, (SELECT v FROM b WHERE b.k = a.k) FROM a');
CALL compare();
INSERT INTO a (k) VALUES (2);
\set VERBOSITY terse
SELECT streaming.process_all_available('single');
\set VERBOSITY default
DELETE FROM b WHERE v = 3;
SELECT streaming.start_query('single') IS NOT NULL;
CALL compare();
CALL forget();

SELECT outcome(format('SELECT streaming.materialize(''refused'', %L)', query)) FROM (VALUES
    ('SELECT a.id FROM a LEFT JOIN b ON a.k = (SELECT max(k) FROM c WHERE c.v = a.v + b.v)'),
    ('SELECT (SELECT count(*) FROM b FULL JOIN c ON b.k = c.k AND b.v = a.v) FROM a'),
    ('SELECT s.* FROM a, LATERAL (SELECT count(*) FROM b WHERE b.k = a.k GROUP BY ROLLUP (t)) s'),
    ('SELECT s.* FROM a, LATERAL (SELECT id FROM b ORDER BY id LIMIT a.k) s'),
    ('SELECT s::text FROM a LEFT JOIN LATERAL (SELECT id FROM b WHERE b.k = a.k) s ON true'),
    ('SELECT rank() OVER (ORDER BY k) IN (SELECT v FROM b) FROM a'),
    ('SELECT 1 FROM a s0' || (SELECT string_agg(format(', LATERAL (SELECT count(*) AS v FROM b WHERE b.v < s%s.v) s%s', i - 1, i), '')
                              FROM generate_series(1, 30) i)),
    ('SELECT id FROM a ORDER BY id LIMIT (SELECT count(*) FROM b)')) AS refused (query);

DROP SCHEMA retract_subquery CASCADE;
