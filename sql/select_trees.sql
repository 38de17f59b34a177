-- SELECTs whose parse trees differ between majors, against the batch SELECT.
\set ECHO none
\set schema select_trees
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/batch_check.sql
\i sql/include/outcome.sql
\set ECHO all

-- From 16 on, a Var names the outer joins that can turn it to NULL.
CALL check_select($$SELECT id, name, kind FROM a LEFT JOIN names n ON n.k = a.k LEFT JOIN kinds d ON d.k = coalesce(n.parent, 5)$$);
CALL check_select($$SELECT id, name, kind FROM a LEFT JOIN (names n FULL JOIN kinds d USING (k)) USING (k)$$);
CALL check_select($$SELECT id, one, label FROM (SELECT k, 1 AS one, coalesce(name, '?') AS label FROM names) n RIGHT JOIN a USING (k)$$);
CALL check_select($$SELECT id, name FROM a LEFT JOIN names n USING (k) WHERE n.parent > 0$$);
CALL check_select($$SELECT id, x FROM a LEFT JOIN names n USING (k), LATERAL (SELECT coalesce(n.parent, -1) + v) l (x)$$);
CALL check_select($$SELECT id, x FROM a LEFT JOIN (names n JOIN LATERAL (SELECT coalesce(n.parent, -1)) l (x) ON true) ON n.k = a.k$$);
CALL check_select($$SELECT id, x FROM a LEFT JOIN names n USING (k) LEFT JOIN LATERAL generate_series(0, n.parent) x ON x <> v$$);
CALL check_select($$SELECT id, (SELECT max(kind) FROM kinds d WHERE d.k = n.parent) FROM a LEFT JOIN names n USING (k)$$);
CALL check_select($$SELECT name, count(n.parent) AS parents, count(*) FROM a LEFT JOIN names n USING (k) GROUP BY name HAVING max(n.k) IS DISTINCT FROM 2$$);
CALL check_select($$SELECT a.id, b.id AS b, name FROM a LEFT JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + interval '5 s' LEFT JOIN names n ON n.k = b.v$$);
CALL check_select($$SELECT k, x, y FROM (SELECT k, count(*) AS x FROM a WHERE k < 4 GROUP BY k) l
                    FULL JOIN (SELECT k::int, 1 + count(*) AS y FROM b WHERE k > 1 GROUP BY k) r USING (k)$$, 'complete');

-- From 18 on, grouping keys have a range table entry.  Some groupings are cut, and others left to PostgreSQL.
CALL check_select($$SELECT k, name, count(*), grouping(k, name) FROM a LEFT JOIN names USING (k) GROUP BY CUBE (k, name) HAVING k IS NULL OR k > 1$$);
CALL check_select($$SELECT k, count(*), (SELECT count(*) FROM names n WHERE n.k = a.k) AS named FROM a GROUP BY k$$);
CALL check_select($$SELECT id, n FROM a JOIN (SELECT k, count(*) AS n FROM names FULL JOIN kinds USING (k) GROUP BY ROLLUP (k) HAVING k IS NULL OR k = 1) s
                    ON coalesce(s.k, 0) = a.k$$);
CALL check_select($$SELECT name, sum(n) FROM (SELECT k, count(*) AS n FROM a GROUP BY k) s LEFT JOIN names USING (k)
                    GROUP BY ROLLUP (name) HAVING name IS NULL$$, 'complete');
CALL check_select($$SELECT 1 AS x, 1 AS y, 0 AS z, 1 + 1 AS u, 1 + 1 AS w, count(*) FROM a GROUP BY ROLLUP (x, u)$$);
CALL check_select($$SELECT generate_series(0, k) AS x, count(*) FROM a GROUP BY 1$$);
CALL check_select($$SELECT a.k, count(*) FROM a JOIN b USING (id) WHERE EXISTS (SELECT FROM c WHERE c.id = a.id) GROUP BY a.k$$);

-- A view is not a table that could be a source, and may be in a plan that is used again.
CREATE VIEW keyed AS SELECT id, k FROM c;
CREATE VIEW counted AS SELECT k, count(*) AS n FROM names GROUP BY k;
SELECT outcome($$SELECT streaming.create_query('q', 'SELECT k, count(*) FROM keyed GROUP BY k', start => false)$$);
CALL check_select($$SELECT id, n FROM keyed LEFT JOIN counted USING (k)$$);

-- From 16 on, the rights that a query needs are listed apart from its range table.
CREATE ROLE regress_trees;
GRANT USAGE ON SCHEMA streaming TO regress_trees;
GRANT ALL ON SCHEMA select_trees TO regress_trees;
CREATE VIEW definer AS SELECT k, name FROM names;
CREATE VIEW invoker WITH (security_invoker) AS SELECT k, name FROM names;
CREATE VIEW hidden AS SELECT * FROM c;
GRANT SELECT, TRIGGER ON c TO regress_trees;
GRANT SELECT (k) ON kinds TO regress_trees;
GRANT SELECT ON definer, invoker TO regress_trees;
SET ROLE regress_trees;
SELECT query, outcome(format($$SELECT streaming.create_query('q', %L, ARRAY[streaming.source('c')], start => false)$$, query))
FROM unnest(ARRAY[
    'SELECT id FROM c JOIN kinds USING (k)',
    'SELECT kind FROM c JOIN kinds USING (k)',
    'SELECT name FROM c JOIN definer USING (k)',
    'SELECT name FROM c JOIN invoker USING (k)',
    'SELECT id FROM hidden',
    'SELECT id FROM c WHERE k IN (SELECT k FROM names)',
    'WITH n AS (TABLE names) SELECT id FROM c JOIN n USING (k)']) query;

-- A view is watched like a table.
SELECT streaming.create_query('q', 'SELECT id, name FROM c JOIN definer USING (k)', ARRAY[streaming.source('c')]) IS NOT NULL;
RESET ROLE;
SELECT streaming.process_all_available('q');
REVOKE SELECT ON definer FROM regress_trees;
INSERT INTO c VALUES (101, now(), 1);
SELECT left(outcome($$SELECT streaming.process_all_available('q')$$), 5);
SELECT streaming.drop_query('q');

DROP SCHEMA select_trees CASCADE;
DROP OWNED BY regress_trees;
DROP ROLE regress_trees;
