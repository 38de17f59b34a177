-- alter_query says what differs where state would get another meaning.
\set ECHO none
\set schema alter_refusals
\i sql/include/begin.sql
RESET client_min_messages;
\i sql/include/alter_check.sql
\pset null NULL
\set ECHO all
CREATE FUNCTION one(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1; END';
CREATE FUNCTION "other <""é"">"(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN -$1; END';
CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = one);
CREATE OPERATOR @@@ (RIGHTARG = int, FUNCTION = "other <""é"">");

-- Keys.
SELECT verdict(format('SELECT count(*) FROM t GROUP BY %s', before), format('SELECT count(*) FROM t GROUP BY %s', after))
FROM (VALUES ('k', 'v'), ('k', 'k, s'), ('k, v', 'v, k'), ('k', '()'), ('k', 'ROLLUP (k)'), ('ROLLUP (k, v)', 'CUBE (k, v)'), ('k', 'k::bigint'),
             ('k::int2::int', 'k::int8::int'), ('one(k)', '"other <""é"">"(k)'), ('### k', '@@@ k'), ('(p).x', '(p).y'), ('xs[1]', 'xs[2]'),
             ('j->''a''', 'j->''b'''), ('s COLLATE "C"', 's COLLATE "POSIX"'), ('s::varchar(1)', 's::varchar(2)'),
             ('k * ''1.5''::float8', 'k * ''2.5''::float8'), ('CASE WHEN k > 1 THEN v END', 'CASE WHEN k > 1 THEN NULL ELSE v END'),
             ('k = ANY (xs)', 'k = ALL (xs)'), ('(SELECT max(name) FROM names n WHERE n.k = t.k)', '(SELECT min(name) FROM names n WHERE n.k = t.k)'),
             ('(SELECT max(name) FROM names n WHERE n.k = t.k)', '(SELECT max(name) FROM names n WHERE n.k = t.k) HAVING count(*) > 1'),
             ('k + 1', '(T.K)+1;')) change (before, after);

-- Windows.
SELECT verdict(format('SELECT count(*) FROM t, streaming.%s GROUP BY window_start', before), format('SELECT count(*) FROM t, streaming.%s GROUP BY window_start', after))
FROM (VALUES ($$tumble(ts, '1 min')$$, $$tumble(ts, '5 min')$$), ($$tumble(ts, '1 min')$$, $$tumble(ts, '1 min', '5 s')$$),
             ($$tumble(ts, '1 min')$$, $$hop(ts, '1 min', '30 s')$$), ($$tumble(ts, '1 min')$$, $$session(ts, '1 min')$$),
             ($$session(ts, '1 min')$$, $$session(ts, '2 min')$$), ($$tumble(ts, '1 min')$$, $$tumble(ts + '1 s', '1 min')$$),
             ($$tumble(ts, '1 min')$$, $$hop(ts, '60 s', '00:01')$$)) change (before, after);

-- Aggregates.
SELECT verdict(format('SELECT k, %s AS x FROM t GROUP BY k', before), format('SELECT k, %s AS x FROM t GROUP BY k', after))
FROM (VALUES ('sum(v)', 'sum(w)'), ('sum(v)', 'avg(v)'), ('count(v)', 'count(DISTINCT v)'), ('count(*)', 'count(*) FILTER (WHERE v > 1)'),
             ('sum(v + 1) FILTER (WHERE w > 1)', 'sum(v + 1) FILTER (WHERE w > 2)'), ('array_agg(v ORDER BY w)', 'array_agg(v ORDER BY w DESC)'),
             ('percentile_cont(0.5) WITHIN GROUP (ORDER BY v)', 'percentile_cont(0.9) WITHIN GROUP (ORDER BY v)')) change (before, after);

-- Static tables that feed state, and rows that are repeated.
SELECT verdict(format('SELECT count(*) FROM %s', before), format('SELECT count(*) FROM %s', after))
FROM (VALUES ('t JOIN names USING (k) GROUP BY name', 't JOIN names USING (k) GROUP BY alias'),
             ('t JOIN names USING (k) GROUP BY name', 't JOIN names ON v = names.k GROUP BY name'),
             ('t JOIN names a USING (k) JOIN names b ON b.k = a.parent GROUP BY a.name', 't JOIN names a USING (k) JOIN names b ON b.k = a.parent GROUP BY b.name'),
             ('t LEFT JOIN names n ON n.k = t.k GROUP BY name', 't LEFT JOIN names n ON n.k = t.k AND parent > 1 GROUP BY name'),
             ('t GROUP BY k', 't, unnest(xs) GROUP BY k'), ('t GROUP BY k', '(TABLE t UNION ALL TABLE t) d GROUP BY k'),
             ('t GROUP BY k', '(SELECT DISTINCT k, v FROM t) d GROUP BY k'),
             ('t GROUP BY k', 't JOIN names USING (k) GROUP BY k')) change (before, after);

-- Other operators.
SELECT verdict(before, after)
FROM (VALUES ('SELECT k FROM t', 'SELECT DISTINCT k FROM t'), ('SELECT DISTINCT k FROM t', 'SELECT DISTINCT k, v FROM t'),
             ('SELECT k FROM t LIMIT 5', 'SELECT k FROM t LIMIT 5 OFFSET 1'), ('SELECT k FROM t', 'SELECT k FROM u')) change (before, after);
\set bound 'AND u.ts BETWEEN t.ts AND t.ts + interval ''1 hour'''
SELECT verdict(format('SELECT t.v %s %s', before, :'bound'), format('SELECT t.v %s %s', after, :'bound'), sources => timed('t', 'u'))
FROM (VALUES ('FROM t JOIN u ON t.k = u.k', 'FROM t JOIN u ON t.k = u.v'), ('FROM t JOIN u ON t.k = u.k', 'FROM t LEFT JOIN u ON t.k = u.k'),
             ('FROM t JOIN u ON t.k = u.k', ', u.w FROM t JOIN u ON t.k = u.k'),
             ('FROM t JOIN u ON t.k = u.k', 'FROM t JOIN u ON t.k = u.k AND u.ts < t.ts + interval ''1 minute'''),
             ('FROM t LEFT JOIN u ON t.k = u.k AND t.v > u.v', 'FROM t LEFT JOIN u ON t.k = u.k AND t.v < u.v')) change (before, after);

-- Chains.
\set chain 'SELECT window_start, sum(n) %s FROM (SELECT k, window_start AS minute, count(*) AS n, max(v) AS m FROM t, streaming.tumble(ts, ''1 minute'') GROUP BY 1, 2 %s) m, streaming.tumble(minute, ''10 minutes'') GROUP BY 1'
SELECT verdict(format(:'chain', '', 'HAVING count(*) > 1'), format(:'chain', '', 'HAVING count(*) > 2'));
SELECT verdict(format(:'chain', '', ''), format(:'chain', ', max(m)', ''));

-- Subqueries that each use a column twice are compared without being expanded.
SELECT verdict(format(nest, 'k'), format(nest, 'k')), verdict(format(nest, 'k'), format(nest, 'v'))
FROM (SELECT 'SELECT count(*) FROM ' || repeat('(SELECT x + x AS x FROM ', 12) || '(SELECT %s AS x FROM t) i' || repeat(') i', 12) || ' GROUP BY x' AS nest) n;

SET client_min_messages = warning;
DROP SCHEMA alter_refusals CASCADE;
