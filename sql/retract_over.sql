-- Window functions (OVER) over tables that change.
\set ECHO none
\set schema retract_over
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TABLE t (id int, k numeric, v int, j json);
CREATE PROCEDURE churn(seed int) LANGUAGE sql AS $$
    DELETE FROM t WHERE hashint4(id + seed) % 7 = 0;
    UPDATE t SET k = k + 1, v = v + 1 WHERE hashint4(id - seed) % 13 = 0;
    INSERT INTO t SELECT i, round(nullif(hashint4(i) % 4, 0), i % 2), nullif(hashint4(-i) % 9, 0), to_json(i % 3)
    FROM generate_series(seed * 10000, seed * 10000 + 1500) i $$;

CALL churn(1);
CALL maintain('a_running', 'SELECT id, j, k, sum(v) OVER w, lag(v, 2) OVER w, avg(v) FILTER (WHERE v > 0) OVER (w ROWS 3 PRECEDING) FROM t WINDOW w AS (PARTITION BY k ORDER BY id)');
CALL maintain('b_copies', 'SELECT v, row_number() OVER (PARTITION BY v) FROM t');
CALL maintain('c_several', 'SELECT id, rank() OVER (PARTITION BY k ORDER BY v DESC) + count(*) OVER (PARTITION BY v % 2, id / 100) AS n FROM t');
CALL maintain('d_groups', 'SELECT v, count(*) * 100 / sum(count(*)) OVER () AS share FROM t GROUP BY v');
CALL maintain('e_filtered', 'SELECT id FROM (SELECT *, dense_rank() OVER (PARTITION BY k ORDER BY v) AS place FROM t) s WHERE place <= 2');
CALL maintain('f_sorted', 'SELECT DISTINCT v, count(*) OVER (PARTITION BY v) FROM t ORDER BY 2 DESC, v LIMIT 3');
CALL maintain('g_unread', 'SELECT id FROM (SELECT id, rank() OVER (ORDER BY v) FROM t) s');
CALL compare();
CALL churn(2);
CALL compare();
UPDATE t SET v = 100 WHERE id = (SELECT min(id) FROM t);
CALL compare();
SELECT count(*) FROM maintained() name, streaming.verify_query(name);
DELETE FROM t WHERE v IS DISTINCT FROM 100;
CALL compare();
SELECT * FROM streaming.read_state('b_copies');
DELETE FROM t;
CALL compare();
CALL forget();

\set SHOW_CONTEXT never
SELECT streaming.materialize('whole', 'SELECT id, rank() OVER (ORDER BY v) FROM t') IS NOT NULL;
SELECT streaming.drop_query('whole', drop_sink => true);
SELECT streaming.materialize('q', 'SELECT rank() OVER (ORDER BY generate_series(1, v)) FROM t');

DROP SCHEMA retract_over CASCADE;
