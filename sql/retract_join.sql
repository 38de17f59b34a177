-- Joins of tables that change.
\set ECHO none
\set schema retract_join
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TABLE a (id int, k int, x int);
CREATE TABLE b (id int, k bigint, y int);
INSERT INTO a VALUES (1, 1, 10), (1, 1, 10), (2, 2, 20), (3, NULL, 30), (4, 4, 40);
INSERT INTO b VALUES (1, 1, 5), (2, 1, 15), (3, 2, 25), (4, NULL, 35), (5, 5, 45);

-- Every type of join: by key, by key and condition, and with no key.
CALL maintain('inner_key', 'SELECT a.id, x, y FROM a JOIN b USING (k)');
CALL maintain('inner_unread', 'SELECT a.id FROM b JOIN a ON a.k = b.k AND x > y');
CALL maintain('left_key', 'SELECT a.id, x, y FROM a LEFT JOIN b USING (k)');
CALL maintain('left_unread', 'SELECT a.id, x FROM a LEFT JOIN b ON a.k = b.k AND x > y');
CALL maintain('right_test', 'SELECT x, y FROM a RIGHT JOIN b ON a.k = b.k AND x < y');
CALL maintain('full_key', 'SELECT k, x, y FROM a FULL JOIN b USING (k)');
CALL maintain('full_test', 'SELECT x, y FROM a FULL JOIN b ON a.k = b.k AND x > y');
CALL compare();

CREATE PROCEDURE shuffle(seed int, size int) LANGUAGE sql AS $$
    DELETE FROM a WHERE hashint4(id + seed) % 4 = 0;
    DELETE FROM b WHERE hashint4(id - seed) % 4 = 0;
    UPDATE a SET x = abs(hashint4(x + seed)) % 50 WHERE hashint4(id * 3 + seed) % 3 = 0;
    UPDATE b SET y = abs(hashint4(y + seed)) % 50 WHERE hashint4(id * 5 + seed) % 3 = 0;
    UPDATE b SET k = k + 1 WHERE hashint4(id * 7 + seed) % 5 = 0;
    INSERT INTO a SELECT i / 2, nullif(abs(hashint4(i / 2 + seed)) % size, 0), i / 2 % 50 FROM generate_series(1, size) i;
    INSERT INTO b SELECT i / 2, nullif(abs(hashint4(i / 2 - seed)) % size, 0), i / 2 % 50 FROM generate_series(1, size) i;
$$;
CALL shuffle(1, 8);
CALL compare();
CALL shuffle(2, 8);
CALL compare();
CALL shuffle(3, 3000);
CALL compare();
CALL shuffle(4, 8);
CALL compare();
DELETE FROM b;
CALL compare();
CALL shuffle(5, 8);
CALL compare();
CALL forget();

DELETE FROM a WHERE id > 20;
CALL maintain('semi_key', 'SELECT id, x FROM a WHERE k IN (SELECT k FROM b)');
CALL maintain('semi_test', 'SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE a.k = b.k AND x > y)');
CALL maintain('anti_key', 'SELECT id, x FROM a WHERE NOT EXISTS (SELECT FROM b WHERE a.k = b.k)');
CALL maintain('anti_self', 'SELECT id, x FROM a WHERE NOT EXISTS (SELECT FROM a o WHERE o.k = a.k AND o.x > a.x)');
CALL maintain('keyless', 'SELECT x, y FROM a LEFT JOIN b ON x > y + 40');
CALL maintain('nulls_match', 'SELECT x, y FROM a LEFT JOIN b ON a.k IS NOT DISTINCT FROM b.k');
CALL maintain('three', 'SELECT a.x, b.y, c.x AS z FROM a, a c, b WHERE (a.k = b.k AND a.x < 25 AND y > 9 OR a.k = b.k AND a.x > 30) AND c.id = b.id');
CALL compare();
CALL shuffle(6, 8);
CALL compare();
CALL shuffle(7, 100);
CALL compare();
CALL shuffle(8, 8);
CALL compare();
DELETE FROM a;
CALL compare();
CALL forget();

-- No row that existed at no moment is tested or output: here each would divide by zero.
DELETE FROM b;
INSERT INTO a VALUES (1, 1, 1);
INSERT INTO b VALUES (1, 1, 2);
CALL maintain('pair', 'SELECT x, y FROM a JOIN b ON a.k = b.k AND 10 / (x - y) <> 0');
CALL maintain('padded', 'SELECT 10 / coalesce(y, 0) AS r FROM a LEFT JOIN b USING (k)');
CALL maintain('both_padded', 'SELECT 10 / coalesce(x * y, 0) AS r FROM a FULL JOIN b ON a.k = b.k AND x <> y');
CALL compare();
BEGIN;
UPDATE a SET x = 2;
UPDATE b SET y = 1;
COMMIT;
CALL compare();
UPDATE b SET y = 3;
CALL compare();
UPDATE a SET x = 4;
CALL compare();

-- A row is kept once, with its count and, under a condition, its matches.
INSERT INTO a SELECT * FROM a;
CALL compare();
SELECT key, value FROM streaming.read_state('both_padded') ORDER BY value ->> 'join_side';
CALL forget();

-- A new value that only the condition reads gives just the rows whose verdict changes.
DELETE FROM a;
INSERT INTO a SELECT i, i % 2, i FROM generate_series(1, 3000) i;
CALL maintain('above', 'SELECT id FROM a WHERE x > (SELECT max(y) FROM b)');
CALL maintain('tested', 'SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE a.k = b.k AND x > y)');
CALL compare();
UPDATE b SET y = 13;
CALL compare();
SELECT name, substring(line FROM '\w+ join.* out=\d+') FROM maintained() name, streaming.explain(name, true) line WHERE line ~ ' join of';
CALL forget();

-- Keys are equal as their types say, and rows only if their bytes are.
CREATE TABLE c (n numeric, t varchar(5), p char(3), doc json);
CREATE TABLE d (n numeric, t name, p char(6));
INSERT INTO c VALUES (1.0, 'x', 'u', '{}'), (1.00, 'y', 'v', '{ }');
INSERT INTO d VALUES (1, 'x', 'u');
CALL maintain('numbers', 'SELECT c.n, d.n AS m, doc FROM c FULL JOIN d ON c.n = d.n AND c.p <= d.p');
CALL maintain('texts', 'SELECT c.n, d.p FROM c LEFT JOIN d ON c.t = d.t AND c.p = d.p');
CALL compare();
UPDATE d SET n = 1.000, p = 'v', t = 'y';
CALL compare();
INSERT INTO d VALUES (1.0, 'y', 'v'), (1.00, 'y', 'v');
UPDATE c SET n = n * 1.0;
CALL compare();
SELECT line FROM streaming.explain('texts') line WHERE line ~ 'join|Condition';
CALL forget();

-- An insert-only side is kept for good.
CREATE TABLE events (k int, v int);
SELECT streaming.create_query('mixed', 'SELECT v, y FROM events LEFT JOIN b USING (k)',
    ARRAY[streaming.source('events'), streaming.source('b', changes => 'retract')]) IS NOT NULL AS created;
INSERT INTO events VALUES (1, 1), (2, 2);
DELETE FROM events;
SELECT streaming.process_all_available('mixed');
UPDATE b SET k = 2;
SELECT streaming.process_all_available('mixed');
SELECT v, y FROM mixed ORDER BY v;
SELECT streaming.drop_query('mixed', drop_sink => true);

-- The order of joins: by keys where there are any, and filtered items first.
CREATE TABLE fact (d1 int, d2 int, v int);
CREATE TABLE dim1 (id1 int, name1 text);
CREATE TABLE dim2 (id2 int, name2 text);
CALL maintain('ordered', $$SELECT v FROM dim1, dim2, fact
    WHERE id1 = d1 AND (id2 = d2 AND name2 = 'x' AND v > 1 OR id2 = d2 AND name2 = 'y')$$);
SELECT line FROM streaming.explain('ordered') line WHERE line ~ 'join|Condition|Filter|Source';
CALL maintain('picked', $$SELECT v FROM fact, dim1, dim2 WHERE v > 1 AND d1 = id1 AND name1 = name2 AND id2 = 7$$);
SELECT line FROM streaming.explain('picked') line WHERE line ~ ' join of|Source';
CALL maintain('semi_first', 'SELECT v FROM dim1, fact WHERE id1 = d1 AND d2 IN (SELECT id2 FROM dim2)');
SELECT line FROM streaming.explain('semi_first') line WHERE line ~ 'join|Source';
CALL forget();

DROP SCHEMA retract_join CASCADE;
