-- How weighted rows reach a sink.
\set ECHO none
\set schema retract_sink
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\i sql/include/outcome.sql
\set ECHO all
CREATE PROCEDURE adopt(name text, query text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE VIEW %I AS %s', name || '_batch', query);
    PERFORM streaming.materialize(name, query, sink => name);
END $$;
CREATE FUNCTION indexes(sink regclass) RETURNS SETOF text LANGUAGE sql
    AS $$ SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = sink ORDER BY 1 $$;

-- Duplicates, NULLs, long values, equal values with other bytes, and types with no equality.
CREATE TYPE pair AS (n int, doc json);
CREATE TABLE t (id int PRIMARY KEY, k int, amount numeric, doc json, spot point, price money, body text);
INSERT INTO t SELECT n, nullif(n % 4, 0), round(1, n % 12), format('{"a":%s1}', repeat(' ', n % 3))::json, point(n % 2, 0), n % 2,
                     CASE WHEN n % 50 = 0 THEN (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i) END
FROM generate_series(1, 3000) n;
CALL maintain('plain', 'SELECT k, amount, body FROM t');
CALL maintain('odd', 'SELECT doc, spot, price, ARRAY[doc] AS docs, ROW(k, doc)::pair AS pair FROM t');
CALL maintain('grouped', 'SELECT k, count(*) FROM t GROUP BY k HAVING count(*) > 600');
SELECT FROM streaming.materialize('nothing', 'SELECT FROM t WHERE k = 1');
SELECT indexes('plain') UNION ALL SELECT indexes('odd') UNION ALL SELECT indexes('grouped');

-- The same through statements: partitions, other types, a further column, and rows that were there before.
CREATE TABLE parted (k bigint, amount numeric, doc json, seen timestamptz DEFAULT now()) PARTITION BY LIST (k);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE parted_2 PARTITION OF parted DEFAULT;
INSERT INTO parted VALUES (9, 9, '9');
CALL adopt('parted', 'SELECT k, amount, doc FROM t');
CALL compare();
DELETE FROM t WHERE id % 7 = 0;
CALL compare();
UPDATE t SET k = 1, amount = 1.5, doc = '[]', spot = NULL, body = body || '.' WHERE id % 5 = 0;
CALL compare();
UPDATE t SET amount = round(1, 11 - id % 12);
DELETE FROM t WHERE k IS NULL;
CALL compare();
SELECT FROM streaming.process_all_available('nothing');
SELECT (SELECT count(*) FROM nothing) = (SELECT count(*) FROM t WHERE k = 1);
TRUNCATE t;
CALL compare();
SELECT FROM streaming.drop_query('nothing', drop_sink => true);
CALL forget();

-- An old row goes even if the source is empty.  One of many duplicates is found without reading the rest.
CREATE TABLE direct (k int);
CREATE TABLE planned (k int, further int);
INSERT INTO direct VALUES (5);
CALL adopt('direct', 'SELECT k FROM t');
CALL adopt('planned', 'SELECT k FROM t');
CALL compare();
INSERT INTO t (id, k) SELECT n, 1 FROM generate_series(1, 5000) n;
CALL compare();
DELETE FROM t WHERE id = 1;
CALL compare();
SELECT streaming.last_progress('direct') #> '{sink,numOutputRows}';
SELECT FROM maintained() name, streaming.stop_query(name);
SET statement_timeout = '1 min';
DO $$
BEGIN
    WHILE (SELECT count(*) FROM pg_stat_user_tables WHERE relid IN ('direct'::regclass, 'planned'::regclass) AND n_tup_del > 0 AND idx_scan > 0) < 2 LOOP
        PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
    END LOOP;
END $$;
RESET statement_timeout;
SELECT relname, idx_tup_read FROM pg_stat_user_indexes WHERE schemaname = 'retract_sink' AND relname <> 't' ORDER BY 1;

-- The index must stay.
SELECT outcome('DROP INDEX direct_streaming_key');

-- A row that is not there stops the query until it is put back.
DELETE FROM direct;
DELETE FROM t WHERE id = 2;
SELECT FROM maintained() name, streaming.start_query(name);
SELECT outcome($$SELECT streaming.process_all_available('direct')$$);
INSERT INTO direct SELECT 1 FROM generate_series(1, 4999);
SELECT FROM streaming.start_query('direct');
CALL compare();
CALL forget();

-- With a primary key a changed row is updated, and keeps its other columns.  Rows may swap a second unique value.
TRUNCATE t;
INSERT INTO t (id, k, amount) SELECT n, n, n FROM generate_series(1, 100) n;
CREATE TABLE keyed (id int PRIMARY KEY, k int UNIQUE, amount numeric);
CREATE TABLE noted (id int PRIMARY KEY, amount numeric, note text);
CREATE TABLE remarks (id int REFERENCES noted);
SET client_min_messages = error;
CREATE PUBLICATION retract_sink FOR TABLE keyed, noted;
SET client_min_messages = warning;
CALL adopt('keyed', 'SELECT id, k, amount FROM t');
CALL adopt('noted', 'SELECT id, amount FROM t');
SELECT indexes('noted');
CALL compare();
UPDATE noted SET note = 'kept';
INSERT INTO remarks VALUES (1);
UPDATE t SET amount = amount + 1;
CALL compare();
UPDATE t SET k = 101 - k;
DELETE FROM t WHERE id > 90;
CALL compare();
SELECT count(note) FROM noted;
DROP TABLE remarks;

-- A published table needs a replica identity.  A new sink has one.
CREATE TABLE bare (k int);
CALL maintain('made', 'SELECT k FROM t');
ALTER PUBLICATION retract_sink ADD TABLE bare, made;
SELECT outcome($$SELECT streaming.materialize('bare', 'SELECT k FROM t', sink => 'bare')$$);
CALL compare();
DELETE FROM t WHERE id > 80;
CALL compare();
DROP PUBLICATION retract_sink;
CALL forget();

-- A key column must not make two groups one.
CREATE TABLE keys (i int, n numeric, cents numeric(8, 2), at timestamp, word text);
CREATE TABLE rounding (i numeric(5, -1), n int, cents numeric(8, 1), at date, word char(4), count bigint);
CREATE TABLE widening (i bigint, n numeric, cents numeric(12, 3), at timestamp, word varchar(9), count int);
SELECT key, outcome(format($$SELECT streaming.materialize('rounded', 'SELECT %s, count(*) FROM keys GROUP BY 1', sink => 'rounding')$$, key))
FROM unnest('{i, n, cents, at, word}'::text[]) key;
INSERT INTO keys VALUES (1, 1.2, 1, '2030-01-01', 'a'), (1, 1.3, 1, '2030-01-01', 'a'), (1, 1.3, 1, '2030-01-01', 'a');
SELECT FROM streaming.materialize('rounded', 'SELECT n::int, count(*) FROM keys GROUP BY 1', sink => 'rounding');
SELECT FROM streaming.materialize('widened', 'SELECT *, count(*) FROM keys GROUP BY 1, 2, 3, 4, 5', sink => 'widening');
SELECT FROM unnest('{rounded, widened}'::text[]) name, streaming.process_all_available(name);
DELETE FROM keys WHERE n = 1.2;
SELECT FROM unnest('{rounded, widened}'::text[]) name, streaming.process_all_available(name);
SELECT n, count FROM rounding UNION ALL SELECT n, count FROM widening;
SELECT FROM unnest('{rounded, widened}'::text[]) name, streaming.drop_query(name);

-- A dump does not keep the sign of a NaN, so an equal row serves if none has the same bytes.
CALL maintain('nans', 'SELECT k * ''Infinity''::float8 - ''Infinity'' AS x FROM t');
CALL compare();
UPDATE nans SET x = x::text::float8;
DELETE FROM t WHERE id > 70;
CALL compare();
CALL forget();

\set ECHO none
DROP SCHEMA retract_sink CASCADE;
