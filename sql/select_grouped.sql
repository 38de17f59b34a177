-- GROUP BY of many shapes, against the batch SELECT.
\set ECHO none
\set schema select_grouped
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'America/New_York';
\i sql/include/batch_check.sql
\set ECHO all

-- Keys and the select list
CALL check_select($$SELECT count(*), sum(v) FROM a WHERE false$$);
CALL check_select($$SELECT k FROM a GROUP BY k$$);
CALL check_select($$SELECT 1 AS one FROM a HAVING true$$);
CALL check_select($$SELECT sum(v) AS k FROM a GROUP BY a.k$$);
CALL check_select($$SELECT k % 3 + 1 AS r, sum(v) + count(*) AS x, sum(v) FROM a GROUP BY k % 3$$);
CALL check_select($$SELECT k, sum(100 / v) FILTER (WHERE v <> 0), count(*) FILTER (WHERE t = 'x') FROM a GROUP BY k$$);
CALL check_select($$SELECT kinds.k, kind, count(*) FROM a JOIN kinds USING (k) GROUP BY kinds.k$$);
CALL check_select($$SELECT unnest(ARRAY[k, v]) AS x, count(*) FROM a GROUP BY 1$$);
CALL check_select($$SELECT k, (SELECT count(*) FROM names WHERE names.k < a.k AND parent < max(a.v) - 7) AS n FROM a GROUP BY k$$);
CALL check_select($$SELECT k, percentile_disc(k / 10.0) WITHIN GROUP (ORDER BY v) FROM a GROUP BY k$$);
CALL check_select($$SELECT k, sum(v) FROM a GROUP BY k HAVING sum(v) % 2 = 0$$, 'update');
CALL check_select($$SELECT name, n FROM (SELECT k, count(*) AS n FROM a GROUP BY k) s JOIN names USING (k)$$, 'update');
CALL check_select($$SELECT to_jsonb(s) AS j FROM (SELECT count(*) AS n FROM a GROUP BY k) s$$, 'update');
CALL check_select($$SELECT k, count(DISTINCT t), sum(DISTINCT v) FILTER (WHERE t <> 'x'), avg(DISTINCT v / 2), count(DISTINCT (t, v)) AS pairs,
                    count(DISTINCT 1) AS one FROM a GROUP BY ROLLUP (k)$$);
CALL check_select($$SELECT window_end, count(DISTINCT v::numeric / 2) FROM a, streaming.hop(ts, '10 s', '4 s') GROUP BY 1$$, 'append');

-- Grouping sets
CALL check_select($$SELECT k, t, grouping(k, t), count(*), sum(k) FROM a GROUP BY CUBE (k, t)$$);
CALL check_select($$SELECT k, count(*) FROM a GROUP BY GROUPING SETS (k, k, ())$$, 'complete');
CALL check_select($$SELECT k, count(*) FROM a WHERE false GROUP BY ROLLUP (k)$$);
CALL check_select($$SELECT window_end, k, count(*) FROM a, streaming.hop(ts, '1 min', '20 s') GROUP BY window_end, ROLLUP (k)$$, 'append');

-- Windows
CALL check_select($$SELECT ts, count(*) FROM a GROUP BY ts$$, 'append');
CALL check_select($$SELECT window_end, k, avg(v) FROM a, streaming.hop(ts, '10 s', '4 s', '-1 s') GROUP BY window_end, k$$, 'append');
CALL check_select($$SELECT window_start, max(ts - window_start) FROM a, streaming.hop(ts, '10 s', '4 s') GROUP BY window_start$$, 'append');
CALL check_select($$SELECT window_start, sum(v) FROM a, streaming.hop(ts, '10 s', '5 s')
                    WHERE window_end > ts + interval '2 s' GROUP BY window_start$$, 'append');
CALL check_select($$SELECT window_start, array_agg(id ORDER BY id) FROM (SELECT * FROM a, streaming.hop(ts, '10 s', '5 s')) s
                    GROUP BY window_start$$, 'append');
CALL check_select($$SELECT o.window_end, max(n) FROM (SELECT window_end, count(*) AS n FROM a, streaming.hop(ts, '9 s', '4 s') GROUP BY 1) i,
                    streaming.tumble(i.window_end, '30 s') o GROUP BY 1$$);

-- In complete mode any SQL may follow an aggregate
CALL check_select($$SELECT k, sum(v) FROM a GROUP BY k ORDER BY count(*), k LIMIT 3 OFFSET 1$$, 'complete');
CALL check_select($$SELECT k, sum(v) FROM a GROUP BY k ORDER BY count(*)$$, 'complete');
CALL check_select($$SELECT k, rank() OVER (ORDER BY sum(v)), sum(count(*)) OVER () FROM a GROUP BY k$$, 'complete');
CALL check_select($$SELECT n, count(*) FROM (SELECT count(*) AS n FROM a GROUP BY k, t) s GROUP BY n$$, 'complete');
CALL check_select($$SELECT DISTINCT max(v) FROM a GROUP BY k, t$$, 'complete');
CALL check_select($$SELECT k, count(*) * 100 / (SELECT count(*) FROM a) AS share FROM a GROUP BY k$$, 'complete');
CALL check_select($$SELECT kind, to_jsonb(s) FROM kinds LEFT JOIN (SELECT k, count(*) FROM a WHERE k > 2 GROUP BY k) s USING (k)$$, 'complete');
CALL check_select($$SELECT k, count(*) FROM a GROUP BY k UNION ALL SELECT NULL, count(*) FROM b$$, 'complete');
CALL check_select($$SELECT * FROM (SELECT v, count(*) AS x FROM a GROUP BY v) p FULL JOIN (SELECT k AS v, count(*) AS y FROM c GROUP BY k) q USING (v)$$, 'complete');

-- Sessions
CREATE VIEW sessions AS
SELECT k, min(ts) AS window_start, max(ts) + interval '6 s' AS window_end, count(*) AS n, string_agg(t, '' ORDER BY id) AS ts
FROM (SELECT *, count(*) FILTER (WHERE ts - previous > interval '6 s') OVER (PARTITION BY k ORDER BY ts) AS session
      FROM (SELECT *, lag(ts) OVER (PARTITION BY k ORDER BY ts) AS previous FROM a WHERE ts IS NOT NULL) p) s
GROUP BY k, session;
\set sessions 'SELECT k, window_start, window_end, count(*) AS n, string_agg(t, '''' ORDER BY id) AS ts FROM a, streaming.session(ts, ''6 s'') GROUP BY window_start, window_end, k'
CALL check_select(:'sessions', 'append', 'TABLE sessions');
CALL check_select(:'sessions', 'update', 'TABLE sessions');
CALL check_select(:'sessions' || ' HAVING count(*) < 3', 'complete', 'SELECT * FROM sessions WHERE n < 3');
CALL check_select(:'sessions' || ' ORDER BY n DESC, window_start, k LIMIT 5', 'complete', 'SELECT * FROM sessions ORDER BY n DESC, window_start, k LIMIT 5');
CALL check_select($$SELECT k, count(*) AS n FROM a, streaming.session(ts, '6 s') GROUP BY k, window_start$$, 'update', 'SELECT k, n FROM sessions');
CALL check_select(format($$SELECT w.window_start, sum(n) FROM (%s) s, streaming.tumble(s.window_end, '1 min') w GROUP BY 1$$, :'sessions'), 'append',
                  $$SELECT w.window_start, sum(n) FROM sessions s, streaming.tumble(s.window_end, '1 min') w GROUP BY 1$$);

DROP SCHEMA select_grouped CASCADE;
