-- Verifying and altering a maintained query, its options, its errors, and foreach_batch.
\set ECHO none
\set schema retract_manage
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\i sql/include/outcome.sql
\set ECHO all
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE TABLE t (id int PRIMARY KEY, k int, x float8, tag varchar(5), mood mood);
CREATE TABLE u (k int, label text);
INSERT INTO t SELECT n, n % 3, 1.0 / n, 'a', 'calm' FROM generate_series(1, 30) n;
INSERT INTO u VALUES (0, 'zero'), (1, 'one'), (1, 'uno');
CREATE FUNCTION verified() RETURNS TABLE (name text, side text, data jsonb) LANGUAGE sql
    AS $$ SELECT name, v.* FROM maintained() name, streaming.verify_query(name) v ORDER BY 1, 2, 3 $$;

-- verify_query compares with the tables as the last batch saw them.
CALL maintain('picked', 'SELECT k, tag FROM t WHERE id % 2 = 0');
CALL maintain('sums', 'SELECT round(sum(x)::numeric, 6) AS rounded, count(*) FROM t GROUP BY k');
CALL compare();
SELECT * FROM verified();
SELECT FROM maintained() name, streaming.stop_query(name);
UPDATE t SET k = 7, x = 2 WHERE id < 10;
DELETE FROM t WHERE id > 25;
INSERT INTO t VALUES (40, 1, 1, 'b');
SELECT * FROM verified();
BEGIN;
TRUNCATE t;
UPDATE sums SET count = 0 WHERE k = 1;
INSERT INTO picked VALUES (1, 'a');
SELECT * FROM verified();
ROLLBACK;
SELECT FROM maintained() name, streaming.start_query(name);
CALL compare();

-- Any of the rows that tie under a LIMIT is right, and the last digits of a float may differ.
CALL maintain('top', 'SELECT id FROM t ORDER BY k DESC LIMIT 2');
CALL maintain('joined', 'SELECT label, sum(x) FROM t LEFT JOIN u USING (k) GROUP BY label');
SELECT FROM maintained() name, streaming.process_all_available(name);
SELECT FROM streaming.stop_query('top');
SELECT FROM streaming.stop_query('joined');
DELETE FROM top;
INSERT INTO top VALUES (3), (7);
UPDATE joined SET sum = sum * (1 + 1e-12);
SELECT * FROM verified();
BEGIN;
DELETE FROM t WHERE id < 5;
UPDATE u SET k = 7;
SELECT * FROM verified();
UPDATE top SET id = 20 WHERE id = 3;
SELECT side FROM verified();
ROLLBACK;
SELECT FROM unnest(ARRAY['top', 'joined']) name, streaming.drop_query(name, drop_sink => true);
DROP VIEW top_batch, joined_batch;

-- Options and modes that cannot hold.
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT k FROM t', ARRAY[streaming.source('t', changes => 'retract')], output_mode => 'append')$$);
SELECT outcome(format($$SELECT streaming.materialize('q', 'SELECT k FROM t', options => %L)$$, o))
FROM unnest(ARRAY['{"state_ttl": "1 hour"}', '{"dedup_within_watermark": true}', '{"on_error": "skip"}', '{"rejects": "bad"}']) o;
SELECT outcome($$SELECT streaming.alter_query('picked', options => '{"on_error": "skip"}')$$);
SELECT outcome($$SELECT streaming.advance_watermark('picked', now())$$);

-- Without a reset the SELECT and the kind of source stay.
SELECT outcome($$SELECT streaming.alter_query('picked', 'SELECT k, tag FROM t WHERE id % 2 = 1')$$);
SELECT outcome($$SELECT streaming.alter_query('picked', sources => ARRAY[streaming.source('t')])$$);
SELECT FROM streaming.alter_query('picked', 'select k, tag from t where (id % 2) = 0', trigger => '10 ms');
SELECT FROM streaming.alter_query('sums', sources => ARRAY[streaming.source('t', changes => 'retract', max_rows_per_batch => 100)],
                                  options => '{"state_provider": "btree"}');
DELETE FROM t WHERE id IN (2, 3);
CALL compare();

-- A reset takes any SELECT, and its tables become retract sources.
SELECT FROM streaming.alter_query('picked', 'SELECT k, count(*) FROM u GROUP BY k', reset => true);
SELECT FROM streaming.alter_query('sums', 'SELECT k FROM t UNION ALL SELECT k FROM u', reset => true);
DROP VIEW picked_batch, sums_batch;
CREATE VIEW picked_batch AS SELECT k, count(*) FROM u GROUP BY k;
CREATE VIEW sums_batch AS SELECT k FROM t UNION ALL SELECT k FROM u;
CALL compare();
DELETE FROM u WHERE k = 0;
CALL compare();
SELECT FROM streaming.alter_query('sums', reset => true);
CALL compare();
CALL forget();

-- A view or function may be replaced only by one that means the same.
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * n';
CREATE FUNCTION thrice(n int) RETURNS int LANGUAGE sql IMMUTABLE RETURN twice(n) + n;
\set select 'SELECT thrice(k) AS n, (x::int / 2)::text AS half FROM t WHERE (id > 1 AND id BETWEEN 0 AND 50 OR k = ANY (''{1,2}'')) AND tag IN (''a'', ''b'') AND mood = ''calm'''
CREATE VIEW v AS :select;
CALL maintain('viewed', 'SELECT * FROM v');
CALL compare();
SELECT FROM streaming.stop_query('viewed');
CREATE FUNCTION verdict(command text) RETURNS text LANGUAGE sql
    RETURN split_part(outcome(command || $$; SELECT streaming.verify_query('viewed')$$), E'\n', 1);
SELECT verdict('CREATE OR REPLACE VIEW v AS ' || rtrim(pg_get_viewdef('v'), ';'));
SELECT verdict('ALTER FUNCTION twice RENAME TO doubled; ALTER TABLE t RENAME k TO key; ALTER FUNCTION doubled RENAME TO twice');
SELECT verdict('CREATE OR REPLACE VIEW v AS ' || replace(:'select', ' FROM t', ', id FROM t'));
SELECT new, verdict('CREATE OR REPLACE VIEW v AS ' || replace(:'select', old, new))
FROM (VALUES ('id > 1', 'id > 2'), ('id > 1', 'k > 1'), ('1 AND id BETWEEN 0 AND 50 OR', '1 OR id BETWEEN 0 AND 50 AND'), ('{1,2}', '{1,3}'),
             ('calm', 'wild'), ('x::int', 'x::numeric'), ('x::int', 'x'), ('thrice', 'twice')) c (old, new);
SELECT verdict($$CREATE OR REPLACE FUNCTION twice(n int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 3 * n'$$);
CALL forget();

-- foreach_batch gets net changes.
CREATE TABLE changes (k int, count bigint, weight bigint);
SELECT outcome($$SELECT streaming.materialize('q', 'SELECT k AS weight FROM t', options => '{"foreach_batch": "SELECT FROM batch"}')$$);
SELECT FROM streaming.materialize('each', 'SELECT k, count(*) FROM t GROUP BY k', options => '{"foreach_batch": "INSERT INTO changes TABLE batch"}');
SELECT FROM streaming.process_all_available('each');
SELECT * FROM changes ORDER BY 1, 3;
DELETE FROM changes;
UPDATE t SET k = CASE id WHEN 10 THEN 2 WHEN 11 THEN 1 ELSE 8 END WHERE id IN (1, 10, 11);
SELECT FROM streaming.process_all_available('each');
SELECT * FROM changes ORDER BY 1, 3;
SELECT FROM streaming.drop_query('each');

-- An error names the row, be it of the source, of a group or of the result.  Correcting the source mends it.
CREATE TABLE narrow (k smallint);
CREATE VIEW narrow_batch AS SELECT k FROM t;
SELECT FROM streaming.materialize('narrow', 'SELECT k FROM t', sink => 'narrow');
CALL maintain('ratio', 'SELECT 10 / (k - 100000) AS r FROM t');
CALL maintain('share', 'SELECT k, 10 / (sum(k) - 100000) AS r FROM t GROUP BY k');
CALL compare();
UPDATE t SET k = CASE id WHEN 4 THEN 100000 ELSE 9 END WHERE id < 9;
SELECT outcome(format('SELECT streaming.process_all_available(%L)', name)) FROM maintained() name;
UPDATE t SET k = 5 WHERE id = 4;
SELECT FROM maintained() name, streaming.start_query(name);
CALL compare();
CALL forget();

\set ECHO none
DROP SCHEMA retract_manage CASCADE;
