-- verify_query leaves out the rows that a query has skipped, and compares the rest.
\set ECHO none
\set schema verify_skipped
\i sql/include/begin.sql
RESET client_min_messages;
\set SHOW_CONTEXT never
SET work_mem = '64kB';
\set ECHO all
CREATE TABLE t (at text, id int, k int, v text);
INSERT INTO t SELECT CASE i WHEN 7 THEN 'never' ELSE '2024-01-01' END, i, i % 5, CASE WHEN i IN (2, 1500) THEN 'n/a' ELSE i::text END
FROM generate_series(1, 3000) i;

CREATE PROCEDURE verify(query text, sink text DEFAULT NULL, damage text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL client_min_messages = error;
    PERFORM streaming.drop_query('q', if_exists => true, drop_sink => true);
    PERFORM streaming.create_query('q', query, ARRAY[streaming.source('t', 'at::timestamp', '1 day')], sink => sink, options => '{"on_error": "skip"}');
    COMMIT;
    PERFORM streaming.process_all_available('q');
    EXECUTE coalesce(damage, '');
    RAISE INFO '%', (SELECT coalesce(string_agg(side || ' ' || data, ', ' ORDER BY side), 'same') FROM streaming.verify_query('q'));
END $$;

-- Source rows: a bad event time, and two bad values.  None of a row's uses is kept.
CALL verify('SELECT id, v::int FROM t');
CALL verify('SELECT id FROM t UNION ALL SELECT v::int FROM t');
CALL verify('SELECT k, count(*), sum(v::int) FROM t GROUP BY k');
CALL verify('SELECT x.id, y.v FROM (SELECT * FROM t WHERE v::int > 0) x JOIN t y ON x.id + 1 = y.id');

-- After the state: a group is left out, and a DISTINCT ON or LIMIT takes the next row.
CALL verify('SELECT k, 10 / (min(k) - 3) AS x FROM t GROUP BY k');
CALL verify('SELECT k, v::int FROM (SELECT DISTINCT ON (k) k, v FROM t) d');
CALL verify('SELECT v::int FROM (SELECT v FROM t LIMIT 5) l');
CALL verify('SELECT v::int FROM (SELECT v FROM t OFFSET 3) l');
CREATE TABLE narrow (v varchar(3));
CALL verify('SELECT v FROM t WHERE id <= 1001', 'narrow');

-- What is wrong still shows, and so does a row that only the sink refuses.
CALL verify('SELECT k, sum(v::int) FROM t GROUP BY k', damage => 'UPDATE q SET sum = 0 WHERE k = 2');
CREATE TABLE picky (id int CHECK (id <> 9));
CALL verify('SELECT id FROM t', 'picky');

-- An error that takes two rows is not traced.
CALL verify('SELECT x.id FROM t x JOIN t y ON x.id = y.id AND 1 / (x.k + y.id - 4000) < 1');
SELECT streaming.stop_query('q');
UPDATE t SET k = 1000 WHERE id = 3000;
SELECT * FROM streaming.verify_query('q');
\echo :LAST_ERROR_SQLSTATE

SET client_min_messages = error;
DROP SCHEMA verify_skipped CASCADE;
