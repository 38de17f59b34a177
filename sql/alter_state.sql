-- alter_query with a new SELECT: the state that is kept gives right answers.
\set ECHO none
\set schema alter_state
\i sql/include/begin.sql
RESET client_min_messages;
\i sql/include/alter_check.sql
\pset null NULL
\set ECHO all

-- Filters apply to later rows; projections and static joins change freely.
CALL check_change('SELECT wave, k FROM t', 'SELECT wave, k, v + 1 AS next FROM t WHERE w > 2',
                  'SELECT wave, k, CASE WHEN wave > 1 THEN v + 1 END AS next FROM t WHERE wave = 1 OR w > 2');
CALL check_change('SELECT k, sum(v + 1) FROM t GROUP BY k', 'SELECT k, sum(x) FROM (SELECT v + 1 AS x, * FROM t WHERE w > 2) i GROUP BY 1',
                  'SELECT k, sum(v + 1) FROM t WHERE wave = 1 OR w > 2 GROUP BY k');
CALL check_change('SELECT k, count(*) FROM t GROUP BY k', 'SELECT k, name, 2 * count FROM (SELECT k, count(*) FROM t GROUP BY k) g JOIN names USING (k)');
CALL check_change('SELECT name, count(*) FROM t JOIN names USING (k) GROUP BY 1',
                  $$SELECT n.name, count(*) FROM t, names n WHERE t.k = n.k AND alias = 'alias 1' GROUP BY 1$$,
                  $$SELECT name, count(*) FROM t JOIN names USING (k) WHERE wave = 1 OR alias = 'alias 1' GROUP BY 1$$);
CALL check_change('SELECT k, count(*) FROM t GROUP BY k', 'SELECT k, count(*) FROM t GROUP BY k HAVING count(*) > 20');
CALL check_change('SELECT DISTINCT ON (k) k FROM t', 'SELECT DISTINCT ON (k) wave, k FROM t', 'SELECT k, nullif(min(wave), 1) AS wave FROM t GROUP BY k');

-- An added aggregate is NULL for older groups, in any position and of any kind, with each provider.
\set before 'SELECT k, count(*), count(DISTINCT v) AS vs, max(s) FROM t GROUP BY k'
\set after 'SELECT count(DISTINCT w) AS ws, k, max(s), avg(w), count(*), array_agg(v ORDER BY ts), count(DISTINCT v) AS vs FROM t GROUP BY k'
\set batch 'SELECT k, count(*), max(s), count(DISTINCT v) AS vs, CASE WHEN min(wave) > 1 THEN count(DISTINCT w) END AS ws, CASE WHEN min(wave) > 1 THEN avg(w) END AS avg, CASE WHEN min(wave) > 1 THEN array_agg(v ORDER BY ts) END AS array_agg FROM t GROUP BY k'
CALL check_change(:'before', :'after', :'batch');
SELECT key, value - 'array_agg' FROM streaming.read_state('q') WHERE key IN ('{"k": 2}', '{"k": 3}') ORDER BY 1;
CALL check_change(:'before', :'after', :'batch', options => '{"state_provider": "btree", "state_ttl": "1 day"}');
SET streaming.vectorize = off;
CALL check_change(:'before', :'after', :'batch', 'complete');
RESET streaming.vectorize;

-- What a group lacks stays so through further changes, and an aggregate that comes back starts anew.
CALL begin_with('SELECT k, count(*), min(v) FROM t GROUP BY k');
SELECT streaming.alter_query('q', 'SELECT k, sum(v), count(*), min(v) FROM t GROUP BY k');
CALL run_wave(2);
SELECT streaming.alter_query('q', 'SELECT k, count(*), sum(v) FROM t GROUP BY k', options => '{"state_provider": "btree"}');
SELECT streaming.alter_query('q', 'SELECT k, min(v), count(*), sum(v) FROM t GROUP BY k', options => '{"state_provider": "memory"}');
CALL run_wave(3);
SELECT differences('SELECT k, count(*), CASE WHEN min(wave) > 1 THEN sum(v) END AS sum, CASE WHEN min(wave) > 2 THEN min(v) END AS min FROM t GROUP BY k');

-- Windows, panes, sessions that merge with older ones, grouping sets, and the one group of no keys.
CALL check_change($$SELECT window_start, count(*) FROM t, streaming.hop(ts, '15 minutes', '5 minutes') GROUP BY 1$$,
                  $$SELECT window_start, sum(v), count(*) FROM t, streaming.hop(ts, '900 s', '00:05') GROUP BY 1$$,
                  $$SELECT window_start, count(*), CASE WHEN min(wave) > 1 THEN sum(v) END AS sum FROM t, streaming.hop(ts, '15 minutes', '5 minutes') GROUP BY 1$$,
                  'append');
CALL check_change($$SELECT k, window_start, count(*) FROM t, streaming.session(ts, '1 hour') GROUP BY 1, 2$$,
                  $$SELECT k, window_start, count(DISTINCT v) AS vs, count(*) FROM t, streaming.session(ts, '1 hour') GROUP BY 1, 2$$,
                  'SELECT k, min(ts) AS window_start, count(*), CASE WHEN min(wave) > 1 THEN count(DISTINCT v) END AS vs FROM t GROUP BY k');
CALL check_change('SELECT k, count(*) FROM t GROUP BY ROLLUP (k)', 'SELECT k, sum(v) FILTER (WHERE w > 1), count(*) FROM t GROUP BY ROLLUP (k)',
                  'SELECT k, count(*), CASE WHEN min(wave) > 1 THEN sum(v) FILTER (WHERE w > 1) END AS sum FROM t GROUP BY ROLLUP (k)');
CALL check_change('SELECT sum(v) FROM t', 'SELECT count(*), sum(v) FROM t', 'SELECT NULL::bigint AS count, sum(v) FROM t');

-- A complete result follows at once, with no new row.
CALL begin_with('SELECT count(*), sum(v) FROM t GROUP BY k, s', 'complete');
SELECT 'SELECT count(*), sum(v) FROM t GROUP BY k, s ORDER BY 2, 1 LIMIT 4' AS top, 'SELECT s, sum(v) * 2 AS twice FROM t GROUP BY k, s HAVING count(*) > 3' AS big \gset
SELECT streaming.alter_query('q', :'top');
SELECT streaming.process_all_available('q');
SELECT differences(:'top');
SELECT streaming.alter_query('q', :'big');
SELECT streaming.process_all_available('q');
SELECT differences(:'big');
CALL run_wave(2);
SELECT differences(:'big');

-- A LIMIT keeps its count.  A new one counts from the change, and operators get new numbers around it.
CALL check_change('SELECT wave FROM t LIMIT 10', 'SELECT wave FROM t LIMIT 25', 'SELECT 1 + (n > 10)::int AS wave FROM generate_series(1, 25) n');
CALL check_change('SELECT DISTINCT k FROM t', 'SELECT DISTINCT k FROM t LIMIT 2', 'SELECT DISTINCT k FROM t WHERE k < 5');
CALL check_change('SELECT DISTINCT k FROM t LIMIT 100', 'SELECT DISTINCT k FROM t');

-- A join's stored rows give their columns in any order, and an inner join takes a further condition.
\set join 'FROM t JOIN u ON t.k = u.k AND u.ts BETWEEN t.ts AND t.ts + interval ''1 hour'''
CALL check_change('SELECT t.s, t.v, t.w AS tw, u.w AS uw, u.wave ' || :'join', 'SELECT u.wave, t.w AS tw, t.v ' || :'join' || ' AND t.v > u.w + 8',
                  'SELECT u.wave, t.w AS tw, t.v ' || :'join' || ' AND (u.wave = 1 OR t.v > u.w + 8)', sources => timed('t', 'u'), options => '{"state_ttl": "1 day"}');
\set join 'FROM t LEFT JOIN u ON t.k = u.k AND u.ts BETWEEN t.ts AND t.ts + interval ''10 minutes'' AND u.v > t.v'
CALL check_change('SELECT t.s, t.w, u.v ' || :'join', 'SELECT u.v, t.w ' || :'join', sources => timed('u', 't'));

-- In a chain, the last aggregate can gain one.
\set inner 'FROM (SELECT k, window_start AS minute, count(*) AS n FROM t, streaming.tumble(ts, ''1 minute'') GROUP BY 1, 2) m, streaming.tumble(minute, ''10 minutes'') GROUP BY 1'
CALL check_change('SELECT window_start, sum(n) ' || :'inner', 'SELECT window_start, max(n), sum(n) ' || :'inner', mode => 'append');

SET client_min_messages = warning;
DROP SCHEMA alter_state CASCADE;
