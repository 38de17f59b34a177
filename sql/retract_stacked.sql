-- One query's changing result is the next one's retract source.
\set ECHO none
\set schema retract_stacked
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\i sql/include/outcome.sql
\set ECHO all

CREATE TABLE sales (id int, shop int, amount int);
INSERT INTO sales SELECT i, i % 7, i FROM generate_series(1, 100) i;

-- Three maintained levels, and two levels over an insert-only query in each mode.  Each is compared with a SELECT of the first table.
CALL maintain('a1', 'SELECT shop, sum(amount) AS total, count(*) AS n FROM sales GROUP BY shop');
CALL maintain('a2', 'SELECT n, sum(total) AS total, count(*) AS shops FROM a1 GROUP BY n');
CALL maintain('a3', 'SELECT shops, total FROM a2 WHERE total > 0');
CREATE OR REPLACE VIEW a3_batch AS
    SELECT count(*) AS shops, sum(total) AS total FROM (SELECT sum(amount) AS total, count(*) AS n FROM sales GROUP BY shop) s
    GROUP BY n HAVING sum(total) > 0;

CREATE TABLE visits (page int);
INSERT INTO visits SELECT i % 5 FROM generate_series(1, 23) i;
SELECT count(streaming.create_query(name, 'SELECT page, count(*) AS n FROM visits GROUP BY page HAVING count(*) < 8', output_mode => mode))
FROM (VALUES ('b1', 'update'), ('c1', 'complete')) q(name, mode);
CREATE VIEW b1_batch AS SELECT page, count(*) AS n FROM visits GROUP BY page HAVING count(*) < 8;
CREATE VIEW c1_batch AS TABLE b1_batch;
CALL compare();
CALL maintain('b2', 'SELECT n, count(*) FROM b1 GROUP BY n');
CALL maintain('c2', 'SELECT n, count(*) FROM c1 GROUP BY n');
CALL compare();

UPDATE sales SET shop = shop + 1 WHERE id % 3 = 0;
DELETE FROM sales WHERE shop = 2;
INSERT INTO visits VALUES (1), (1), (1), (2), (9);
CALL compare();

-- A reset flows through, and asks for no other.
SELECT streaming.stop_query('a1');
DELETE FROM sales WHERE id > 50;
DELETE FROM visits WHERE page = 3;
SELECT streaming.alter_query(name, reset => true) FROM unnest(ARRAY['a1', 'b1', 'c1']) name;
SELECT streaming.start_query('a1') IS NOT NULL;
CALL compare();
SELECT streaming.alter_query('a2', reset => true);
CALL compare();
TRUNCATE sales;
CALL compare();

-- Such a sink is no insert-only source; results cannot come back; and a maintained query shares its sink with none.
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT shop FROM a1')$$);
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT 1 AS id, 1 AS shop, total::int AS amount FROM a3', sink => 'sales',
                                               sources => ARRAY[streaming.source('a3', changes => 'retract')])$$);
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT page::bigint AS shops, 0.0 AS total FROM visits', sink => 'a3')$$);

SELECT count(streaming.drop_query(name)) FROM maintained() name;
DROP SCHEMA retract_stacked CASCADE;
