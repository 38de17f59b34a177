-- DISTINCT, UNION, INTERSECT and EXCEPT over tables that change.
\set ECHO none
\set schema retract_sets
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TABLE a (x int, y text);
CREATE TABLE b (x bigint, y varchar(5));
CREATE TABLE c (x smallint, y text);
CREATE PROCEDURE churn(seed int) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{a,b,c}'::text[] LOOP
        seed := seed + 100;
        EXECUTE format('DELETE FROM %I WHERE hashtext(concat(x, y, $1)) %% 3 = 0', name) USING seed;
        EXECUTE format('UPDATE %I SET x = nullif(coalesce(x, 0) + 1, 6) WHERE hashtext(concat(y, $1, x)) %% 4 = 0', name) USING seed;
        EXECUTE format('INSERT INTO %I SELECT nullif(abs(hashint4($1 * 100 + i) %% 6), 0), nullif(chr(97 + abs(hashint4($1 * 200 + i) %% 3)), ''a'')
                        FROM generate_series(1, 16) i', name) USING seed;
    END LOOP;
END $$;

CALL churn(1);
CALL maintain('a_distinct', 'SELECT DISTINCT y, x % 3 AS r, y AS again, 1 AS one FROM a');
CALL maintain('b_union', 'TABLE a UNION TABLE b UNION ALL TABLE c');
CALL maintain('c_intersect', 'TABLE a INTERSECT TABLE b');
CALL maintain('d_intersect_all', 'TABLE a INTERSECT ALL TABLE b');
CALL maintain('e_except', 'TABLE a EXCEPT TABLE b');
CALL maintain('f_except_all', '(TABLE a UNION ALL TABLE c) EXCEPT ALL TABLE b');
CALL maintain('g_nested', '(TABLE a UNION TABLE b) EXCEPT ALL (TABLE c INTERSECT ALL TABLE a) UNION ALL (TABLE b EXCEPT (TABLE c UNION TABLE a))');
CALL maintain('h_sorted', 'SELECT x FROM a EXCEPT ALL SELECT x FROM c ORDER BY 1 DESC LIMIT 4');
CALL maintain('i_pruned', 'SELECT y, count(*) FROM (TABLE a INTERSECT ALL TABLE c) s GROUP BY y');
CALL maintain('j_counts', 'SELECT DISTINCT count(*) FROM a GROUP BY x, y ORDER BY 1 LIMIT 2');
CALL compare();
CALL churn(2);
CALL compare();
CALL churn(3);
CALL compare();
CALL churn(4);
CALL compare();
SELECT count(*) FROM maintained() name, streaming.verify_query(name);
DELETE FROM b;
CALL compare();
DELETE FROM a;
CALL compare();
CALL forget();

CALL churn(5);
CALL maintain('constant', $$VALUES (1), (1), (9), (NULL) EXCEPT ALL SELECT x FROM a UNION SELECT 77$$);
CALL maintain('branches', '(SELECT x FROM a ORDER BY x LIMIT 5) INTERSECT ALL (SELECT DISTINCT x FROM b) ORDER BY x');
CALL maintain('no_columns', 'SELECT count(*) FROM ((SELECT FROM a UNION SELECT FROM b) UNION ALL (SELECT FROM a EXCEPT ALL SELECT FROM b WHERE x = 1)) s');
CALL maintain('expanded', 'SELECT DISTINCT generate_series(1, x) FROM a');
CALL maintain('whole_rows', 'SELECT DISTINCT a FROM a');
CALL maintain('second_column', 'SELECT y, x FROM a UNION SELECT y, x FROM b ORDER BY x DESC, y LIMIT 3');
CALL compare();
CALL churn(6);
CALL compare();
DELETE FROM a;
DELETE FROM b;
CALL compare();
CALL forget();

DROP SCHEMA retract_sets CASCADE;
