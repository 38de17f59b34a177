-- Each output mode on the tables that create_query makes.
CREATE SCHEMA sink_created;
SET search_path = sink_created;
SET client_min_messages = error;
\set ECHO none
\i sql/include/sink_check.sql
\set ECHO all

CREATE TABLE events (k int, name varchar(20) COLLATE "C", v numeric(8, 2));
CALL start('appended', 'SELECT k, name, v, to_json(v) AS j FROM events', 'append');
CALL start('updated', 'SELECT k % 3 AS a, k / 3 AS b, max(v) AS top FROM events GROUP BY 1, 2 HAVING count(*) <> 2', 'update');
CALL start('completed', 'SELECT name, to_json(max(v)) AS top FROM events GROUP BY name, k ORDER BY k LIMIT 6500', 'complete');
CALL start('total', 'SELECT count(*) AS n FROM events', 'update');
CREATE VIEW results AS
SELECT name, c.* FROM (VALUES ('appended', 'k, name, v, j'), ('updated', 'a, b, top'), ('completed', 'name, top'), ('total', 'n')) q(name, columns),
    compare(name, columns) c;

-- Type modifiers and collations are kept.
SELECT attname, format_type(atttypid, atttypmod), attcollation::regcollation
FROM pg_attribute WHERE attrelid = 'appended'::regclass AND attnum > 0 ORDER BY attnum;
SELECT indexdef FROM pg_indexes WHERE schemaname = 'sink_created';

-- A publication refuses changes to a table that has no replica identity.
CREATE PUBLICATION sinks FOR TABLE appended, updated, completed, total;

-- Dense, sparse and single keys; HAVING deletes a group and brings it back.
INSERT INTO events SELECT nullif(i, 0), 'n' || i % 7, i % 100 FROM generate_series(-2000, 4000) i;
TABLE results;
INSERT INTO events SELECT nullif(i, 0), 'n' || i % 7, i % 90 FROM generate_series(-3000, 5000, 2) i;
TABLE results;
INSERT INTO events SELECT nullif(i, 0), 'n' || i % 7, 500 FROM generate_series(-3000, 5000, 250) i;
TABLE results;
DROP PUBLICATION sinks;

-- Only rows that change are written.
CREATE TABLE versions AS SELECT tableoid AS sink, xmin::text AS writer FROM updated UNION SELECT tableoid, xmin::text FROM completed;
INSERT INTO events VALUES (250, 'n5', 1), (500, 'n3', 600);
TABLE results;
SELECT * FROM updated WHERE (tableoid, xmin::text) NOT IN (TABLE versions);
SELECT * FROM completed WHERE (tableoid, xmin::text) NOT IN (TABLE versions);

-- Rows that a user changed or deleted come back when they are next written.
DELETE FROM updated WHERE (a, b) = (1, 83);
UPDATE updated SET top = 0 WHERE (a, b) = (2, 166);
DELETE FROM completed WHERE name = 'n1';
INSERT INTO completed VALUES ('stray', '1');
INSERT INTO total VALUES (-1);
INSERT INTO events VALUES (250, 'n5', 700), (500, 'n3', 700);
TABLE results;

-- A keyed sink whose index went unnoticed fails, and loses nothing.
ALTER EVENT TRIGGER streaming_guard_queries_early DISABLE;
DROP INDEX updated_streaming_key;
ALTER EVENT TRIGGER streaming_guard_queries_early ENABLE ALWAYS;
INSERT INTO events VALUES (250, 'n5', 800);
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('updated');
\set VERBOSITY default
CREATE INDEX ON updated (b, a DESC);
SELECT streaming.start_query('updated') IS NOT NULL AS started;
TABLE results;
CALL drop_queries();

-- Text keys have their natural index until one is too long for it.
CREATE TABLE words (word text);
CALL start('counts', 'SELECT word, count(*) AS n FROM words GROUP BY word', 'update');
INSERT INTO words VALUES ('a'), (NULL), (repeat('b', 2000));
SELECT * FROM compare('counts', 'word, n');
SELECT indexdef FROM pg_indexes WHERE schemaname = 'sink_created';
INSERT INTO words SELECT string_agg(md5(i::text), '') FROM generate_series(1, 1000) i UNION ALL VALUES ('a');
SELECT * FROM compare('counts', 'word, n');
SELECT indexdef FROM pg_indexes WHERE schemaname = 'sink_created';
INSERT INTO words TABLE words;
SELECT * FROM compare('counts', 'word, n');
CALL drop_queries();

-- Keys that no btree takes: a type with no order, and 40 columns.
CREATE TABLE numbers (i int);
SELECT string_agg(format('nullif(i, %s) AS k%s', n, n), ', ') AS targets, string_agg('k' || n, ', ') AS keys
FROM generate_series(1, 40) n \gset
CALL start('wide', format('SELECT %s, count(*) AS n FROM numbers GROUP BY %s', :'targets', :'keys'), 'update');
CALL start('unordered', 'SELECT i::text::xid AS x, count(*) AS n FROM numbers GROUP BY 1', 'update');
INSERT INTO numbers SELECT generate_series(1, 100);
SELECT * FROM compare('wide', :'keys' || ', n') UNION ALL SELECT * FROM compare('unordered', 'x, n');
INSERT INTO numbers SELECT generate_series(1, 200, 3);
SELECT * FROM compare('wide', :'keys' || ', n') UNION ALL SELECT * FROM compare('unordered', 'x, n');
CALL drop_queries();

-- A batch that is sorted in temporary files.
ALTER DATABASE :"DBNAME" SET maintenance_work_mem = '1MB';
CALL start('by_key', 'SELECT i::text AS k, count(*) AS n FROM numbers GROUP BY 1 HAVING count(*) <> 3', 'update');
CALL start('whole', 'SELECT i % 1000 AS k, count(*) AS n FROM numbers GROUP BY i ORDER BY i LIMIT 35000', 'complete');
INSERT INTO numbers SELECT generate_series(1, 30000);
SELECT * FROM compare('by_key', 'k, n') UNION ALL SELECT * FROM compare('whole', 'k, n');
INSERT INTO numbers SELECT generate_series(1, 60000, 2);
SELECT * FROM compare('by_key', 'k, n') UNION ALL SELECT * FROM compare('whole', 'k, n');
CALL drop_queries();
ALTER DATABASE :"DBNAME" RESET maintenance_work_mem;

DROP SCHEMA sink_created CASCADE;
