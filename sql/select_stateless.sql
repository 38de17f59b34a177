-- Stateless SQL of many shapes, against the batch SELECT.
\set ECHO none
\set schema select_stateless
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'America/New_York';
\i sql/include/batch_check.sql
\set ECHO all

-- Whole rows, aliases and names
CALL check_select($$SELECT * FROM a$$);
CALL check_select($$SELECT to_jsonb(x) AS j, x IS NULL AS all_null FROM a x$$);
CALL check_select($$SELECT to_jsonb(s) AS j FROM (SELECT k, v + 1 AS w FROM a) s$$);
CALL check_select($$SELECT p, "Zeit ü" FROM a AS x (p, "Zeit ü") WHERE p % 2 = 0$$);
CALL check_select($$SELECT 1 AS one FROM a$$);
CALL check_select($$SELECT to_jsonb(j) AS j FROM (a JOIN kinds USING (k)) j$$);

-- A filter protects what PostgreSQL evaluates after it
CALL check_select($$SELECT q FROM (SELECT 100 / v AS q, v FROM a) s WHERE v <> 0$$);
CALL check_select($$SELECT id FROM a WHERE 100 / v + 1 + 1 > 20 AND v <> 0$$);
CALL check_select($$SELECT id, name FROM a JOIN names n ON n.k = t::int WHERE t ~ '^\d+$'$$);
CALL check_select($$WITH d AS MATERIALIZED (SELECT * FROM a WHERE t ~ '^\d+$') SELECT id FROM d WHERE t::int > 1$$);

-- Static tables
CALL check_select($$SELECT id, name FROM a JOIN names USING (k)$$);
CALL check_select($$SELECT id, k, name FROM b LEFT JOIN names USING (k)$$);
CALL check_select($$SELECT id, n FROM names n RIGHT JOIN a ON n.k = a.k AND n.name <> 'uno'$$);
CALL check_select($$SELECT id, name FROM a LEFT JOIN names n ON n.k = a.k AND a.v > 4$$);
CALL check_select($$SELECT id FROM a LEFT JOIN names n ON n.k = a.k WHERE n.k IS NULL$$);
CALL check_select($$SELECT id, name FROM names n LEFT JOIN a ON n.k = a.k WHERE a.v > 4$$);
CALL check_select($$SELECT id, name, kind FROM kinds, names n, a WHERE n.k = a.k AND kinds.k = n.parent AND a.v > n.k$$);
CALL check_select($$SELECT id, name, kind FROM a LEFT JOIN (names n JOIN kinds ON kinds.k = n.parent) ON n.k = a.k$$);
CALL check_select($$SELECT id, one FROM a LEFT JOIN (SELECT k, 1 AS one FROM kinds) s USING (k)$$);
CALL check_select($$SELECT id, n FROM a JOIN (SELECT k, count(*) AS n FROM names GROUP BY k) s USING (k)$$);
CALL check_select($$SELECT id, label FROM b JOIN (VALUES ('x', 'ex'), ('é', 'e')) l (t, label) USING (t)$$);
CALL check_select($$SELECT id, kind FROM a JOIN kinds ON kinds.k > a.v$$);
CALL check_select($$SELECT id, (SELECT max(name) FROM names WHERE k = a.k) FROM a WHERE v NOT IN (SELECT k FROM kinds)$$);
CALL check_select($$SELECT id, name FROM a, LATERAL (SELECT name FROM names WHERE k <= a.k ORDER BY name LIMIT 2) l$$);
CALL check_select($$SELECT kind, id FROM kinds, LATERAL (SELECT id FROM a WHERE a.k = kinds.k) l$$);

-- WITH, views and set-returning functions
CREATE VIEW named AS SELECT a.*, name FROM a LEFT JOIN names USING (k);
CALL check_select($$SELECT id, name FROM named WHERE v > 2$$);
CALL check_select($$WITH x AS (SELECT * FROM a), y AS (SELECT id, k FROM x WHERE v > 3), n AS (TABLE names)
                    SELECT id, (SELECT count(*) FROM n) FROM y JOIN n USING (k)$$);
CALL check_select($$WITH RECURSIVE roots AS (SELECT k FROM names WHERE parent IS NULL),
                         tree (k, depth) AS (SELECT k, 0 FROM roots UNION SELECT n.k, depth + 1 FROM names n JOIN tree ON n.parent = tree.k)
                    SELECT id, depth FROM a JOIN tree USING (k) WHERE EXISTS (SELECT FROM tree WHERE depth = v)$$);
CALL check_select($$SELECT id, generate_series(1, v) AS n FROM a$$);
CALL check_select($$SELECT id, n, o FROM a LEFT JOIN generate_series(5, v) WITH ORDINALITY g (n, o) ON true$$);

-- Windows without an aggregate
CALL check_select($$SELECT id, w.* FROM a, streaming.tumble(ts, '1 day', '5 hours') w$$);
CALL check_select($$SELECT id, w.* FROM a, streaming.hop(slide => '7 seconds', size => '3 seconds', ts => ts) w$$);
CALL check_select($$SELECT id, to_jsonb(w) FROM a LEFT JOIN streaming.hop(ts, '10 s', '4 s') w ON true$$);
CALL check_select($$SELECT id, w.* FROM a, streaming.tumble(ts, (v + 1) * interval '1 s') w$$);

DROP SCHEMA select_stateless CASCADE;
