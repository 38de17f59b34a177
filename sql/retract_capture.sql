-- What a retract source captures, and the batches in which it is read.
\set ECHO none
\set schema retract_capture
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\set ECHO all
CREATE FUNCTION rows_read(query text) RETURNS bigint[] LANGUAGE sql
    RETURN (SELECT offsets FROM streaming.commit_log WHERE name = query ORDER BY batch_id DESC LIMIT 1);

-- An update is two rows, unless it changes nothing that is read.  An insert-only query sees only inserts.
CREATE TABLE t (gone int, id int PRIMARY KEY, amount numeric, doc json, unread int);
ALTER TABLE t DROP COLUMN gone;
INSERT INTO t SELECT n, n % 3, '{"a": 1}' FROM generate_series(1, 10) n;
SELECT FROM streaming.create_query('inserted', 'SELECT id, unread FROM t', ARRAY[streaming.source('t')]);
CALL maintain('amounts', 'SELECT amount, doc FROM t');
SELECT name, changes FROM streaming.sources WHERE source = 't'::regclass ORDER BY 1;
CALL compare();
UPDATE t SET unread = 1;
UPDATE t SET amount = amount + 0, doc = '{"a": 1}';
CALL compare();
SELECT rows_read('amounts');
UPDATE t SET amount = 1.0 WHERE id = 1;
UPDATE t SET amount = NULL WHERE id = 2;
UPDATE t SET doc = '{"a":1}' WHERE id = 3;
DELETE FROM t WHERE id = 4;
INSERT INTO t VALUES (11, 0);
CALL compare();
SELECT rows_read('amounts');
SELECT streaming.process_all_available('inserted');
SELECT rows_read('inserted'), count(*), count(unread) FROM inserted;

-- A second query needs more columns, also of the transaction that creates it.
BEGIN;
UPDATE t SET amount = 7, unread = 2 WHERE id <= 5;
CALL maintain('wider', 'SELECT id, unread FROM t');
UPDATE t SET unread = 3 WHERE id >= 5;
COMMIT;
CALL compare();

-- Each kind of capture goes with its last query.
SELECT streaming.drop_query('inserted', drop_sink => true);
SELECT retracts FROM streaming.captured_tables WHERE relation::oid = 't'::regclass;
INSERT INTO t VALUES (1, 5), (12, 5) ON CONFLICT (id) DO UPDATE SET amount = excluded.amount;
INSERT INTO t VALUES (2, 6), (13, 6) ON CONFLICT DO NOTHING;
MERGE INTO t USING (VALUES (3), (5), (14)) s (id) ON t.id = s.id
    WHEN MATCHED AND t.id = 3 THEN DELETE
    WHEN MATCHED THEN UPDATE SET amount = 8
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, 9);
WITH moved AS (DELETE FROM t WHERE id < 3 RETURNING *) INSERT INTO t SELECT id + 100, amount FROM moved;
CALL compare();

-- Savepoints, with more rows than a chunk holds.
BEGIN;
INSERT INTO t SELECT n, n FROM generate_series(1001, 2500) n;
SAVEPOINT a;
UPDATE t SET amount = -amount;
SAVEPOINT b;
DELETE FROM t WHERE id % 2 = 0;
RELEASE b;
ROLLBACK TO a;
DELETE FROM t WHERE id > 1010;
SAVEPOINT c;
UPDATE t SET amount = amount + 1;
COMMIT;
BEGIN;
DELETE FROM t;
ROLLBACK;
CALL compare();

-- The user's triggers, before and after ours, change a column that the UPDATE does not name, or undo the row.
CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.amount := OLD.amount + 1; RETURN NEW; END $$;
CREATE FUNCTION undo() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DELETE FROM t WHERE id = NEW.id; RETURN NULL; END $$;
CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
ALTER TABLE t ADD COLUMN note text;
CREATE TRIGGER bump BEFORE UPDATE OF note ON t FOR EACH ROW EXECUTE FUNCTION bump();
CREATE TRIGGER a_undo AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id = 20) EXECUTE FUNCTION undo();
CREATE TRIGGER z_undo AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id = 21) EXECUTE FUNCTION undo();
CREATE TRIGGER veto BEFORE DELETE ON t FOR EACH ROW WHEN (OLD.id = 22) EXECUTE FUNCTION veto();
UPDATE t SET note = 'seen';
INSERT INTO t VALUES (20, 20), (21, 21), (22, 22);
DELETE FROM t WHERE id = 22;
CALL compare();
CALL forget();
SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass AND tgname LIKE 'streaming%';
DROP TABLE t;

-- Partitions with their columns in another order, and foreign keys that cascade.
CREATE TABLE parents (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parents FOR VALUES FROM (0) TO (100);
CREATE TABLE high (name text, id int NOT NULL);
ALTER TABLE parents ATTACH PARTITION high FOR VALUES FROM (100) TO (200);
CREATE TABLE children (parent int REFERENCES parents ON UPDATE CASCADE ON DELETE CASCADE,
                       other int REFERENCES parents ON UPDATE CASCADE ON DELETE SET NULL);
INSERT INTO parents SELECT n, 'p' || n FROM generate_series(1, 6) n;
INSERT INTO children SELECT n % 6 + 1, n % 5 + 1 FROM generate_series(1, 30) n;
CALL maintain('all_parents', 'SELECT * FROM parents');
CALL maintain('high_parents', 'SELECT * FROM high');
CALL maintain('all_children', 'SELECT * FROM children');
CALL compare();
UPDATE parents SET id = id + 100, name = upper(name) WHERE id <= 3;
CALL compare();
DELETE FROM parents WHERE id IN (101, 4);
UPDATE high SET name = name || '!';
MERGE INTO parents p USING (VALUES (102)) s (id) ON p.id = s.id WHEN MATCHED THEN UPDATE SET id = 2;
CALL compare();
CALL forget();
DROP TABLE children, parents;

-- Toasted values, those of a column that was added later, and generated ones.
CREATE TABLE docs (id int, body text, packed text, twice int GENERATED ALWAYS AS (id * 2) STORED, unread int);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
INSERT INTO docs SELECT n, repeat(md5(n::text), 1000), repeat('x', 10000 * n) FROM generate_series(1, 5) n;
ALTER TABLE docs ADD COLUMN added text DEFAULT 'default';
CALL maintain('bodies', 'SELECT twice, md5(body) AS body, length(packed), added FROM docs');
CALL compare();
UPDATE docs SET unread = 1 WHERE id = 1;
UPDATE docs SET body = body || '', packed = packed || '' WHERE id = 2;
CALL compare();
SELECT rows_read('bodies');
SELECT streaming.stop_query('bodies');
UPDATE docs SET id = 30 WHERE id = 3;
DELETE FROM docs WHERE id = 4;
UPDATE docs SET body = left(body, -1) || '!' WHERE id = 5;
VACUUM FULL docs;
SELECT FROM streaming.start_query('bodies');
CALL compare();

-- A query that reads no column.
CALL maintain('ones', 'SELECT 1 AS one FROM docs');
CALL compare();
SELECT streaming.stop_query('ones');
DELETE FROM docs WHERE id = 1;
SELECT FROM streaming.start_query('ones');
CALL compare();
CALL forget();
DROP TABLE docs;

-- A row that came and went is never seen, in the history or in the log.
CREATE TABLE a (n int);
CREATE TABLE b (n int);
INSERT INTO a SELECT generate_series(0, 3000);
CREATE VIEW shares_batch AS SELECT 6000 / n AS share FROM a;
SELECT FROM streaming.create_query('shares', 'SELECT 6000 / n AS share FROM a', ARRAY[streaming.source('a', changes => 'retract')], start => false);
UPDATE a SET n = 1 WHERE n = 0;
INSERT INTO a VALUES (0);
DELETE FROM a WHERE n = 0 OR n % 7 = 0;
SELECT FROM streaming.start_query('shares');
CALL compare();

-- Correcting the row that failed a query gets it going again.
\set VERBOSITY sqlstate
UPDATE a SET n = 0 WHERE n = 2;
SELECT streaming.process_all_available('shares');
SELECT error_hint FROM streaming.queries WHERE name = 'shares';
UPDATE a SET n = 2 WHERE n = 0;
SELECT FROM streaming.start_query('shares');
CALL compare();

-- Changing the kind of source takes a reset.
SELECT streaming.alter_query('shares', sources => ARRAY[streaming.source('a')]);
SELECT FROM streaming.alter_query('shares', sources => ARRAY[streaming.source('a')], reset => true);
SELECT retracts FROM streaming.captured_tables WHERE relation::oid = 'a'::regclass;
SELECT FROM streaming.alter_query('shares', sources => ARRAY[streaming.source('a', changes => 'retract')], reset => true);
SELECT retracts FROM streaming.captured_tables WHERE relation::oid = 'a'::regclass;
DELETE FROM a WHERE n > 100;
CALL compare();
CALL forget();

-- Also a row of a history that is read in parts.
DELETE FROM a WHERE n > 6;
INSERT INTO a VALUES (0), (7), (8), (9);
CREATE VIEW shares_batch AS SELECT 6000 / n AS share FROM a;
SELECT FROM streaming.create_query('shares', 'SELECT 6000 / n AS share FROM a', ARRAY[streaming.source('a', changes => 'retract', max_rows_per_batch => 2)]);
SELECT streaming.process_all_available('shares');
DELETE FROM a WHERE n IN (0, 1);
SELECT FROM streaming.start_query('shares');
CALL compare();
CALL forget();
\set VERBOSITY default

-- max_rows_per_batch splits only history, and no log is read before all of that.
INSERT INTO b VALUES (1), (2), (3);
CREATE VIEW united_batch AS TABLE a UNION ALL TABLE b;
SELECT FROM streaming.create_query('united', 'TABLE a UNION ALL TABLE b',
    ARRAY[streaming.source('a', changes => 'retract', max_rows_per_batch => 3), streaming.source('b', max_rows_per_batch => 2)], start => false);
UPDATE a SET n = -n;
INSERT INTO b SELECT generate_series(4, 10);
SELECT FROM streaming.start_query('united');
CALL compare();
BEGIN;
DELETE FROM a;
INSERT INTO b SELECT generate_series(11, 20);
COMMIT;
CALL compare();
SELECT batch_id, offsets FROM streaming.commit_log WHERE name = 'united';
CALL forget();
DROP SCHEMA retract_capture CASCADE;
