-- Joins of streams, unions, deduplication and their chains, against the batch SELECT.
\set ECHO none
\set schema select_streams
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'America/New_York';
\i sql/include/batch_check.sql
\set ECHO all

-- An outer join is accepted only if its time bound is understood, however it is written.
\set left_join 'SELECT a.id AS a_id, b.id AS b_id FROM a LEFT JOIN b ON a.k = b.k AND '
CALL check_select(:'left_join' || $$b.ts BETWEEN a.ts - interval '3 s' AND a.ts + interval '5 s'$$);
CALL check_select(:'left_join' || $$a.ts > b.ts - 2 * interval '3 s' AND interval '1 s' + a.ts <= b.ts$$);
CALL check_select(:'left_join' || $$b.ts - a.ts BETWEEN interval '0' AND interval '4 s'$$);
CALL check_select(:'left_join' || $$interval '-4 s' < a.ts - b.ts$$);
CALL check_select(:'left_join' || $$b.ts = a.ts + interval '2 s'$$);
CALL check_select(:'left_join' || $$b.ts = a.ts$$);
CALL check_select(:'left_join' || $$b.ts >= a.ts AND b.ts < a.ts + a.v * interval '1 s'$$);
CALL check_select(:'left_join' || $$b.ts < a.ts + interval '1 day' - interval '23 hours' AND b.ts > a.ts - interval '5 s'$$);
CALL check_select(:'left_join' || $$b.ts <= a.ts + interval '1 month' AND a.v > 5 AND b.v < 2 AND a.t = b.t$$);

-- Kinds of join
\set near 'b.ts BETWEEN a.ts AND a.ts + interval ''5 s'''
CALL check_select('SELECT k, a.id, to_jsonb(b) AS j FROM a JOIN b USING (k) WHERE ' || :'near');
CALL check_select('SELECT a.id, b.v FROM a, b WHERE a.v > b.v AND ' || :'near');
CALL check_select('SELECT a.id, b.v FROM a LEFT JOIN b USING (k) WHERE ' || :'near');
CALL check_select('SELECT a.id, b FROM b RIGHT JOIN a ON a.k = b.k AND ' || :'near');
CALL check_select('SELECT a.id, b.v FROM a FULL JOIN b ON a.k = b.k AND a.v <> b.v AND ' || :'near');
CALL check_select($$SELECT ts, k, a.id, b.v FROM a FULL JOIN b USING (ts, k)$$);
CALL check_select('SELECT id FROM a WHERE v > 1 AND EXISTS (SELECT * FROM b WHERE b.k = a.k AND b.v > 2 AND ' || :'near' || ')');
CALL check_select('SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.k = a.k AND a.v > 2 AND ' || :'near' || ' LIMIT 1)');
CALL check_select($$SELECT id FROM a WHERE (k, v) IN (SELECT k, v FROM b)$$);
CALL check_select($$SELECT x.id, y.v FROM a x JOIN a y ON x.k = y.k AND y.ts BETWEEN x.ts AND x.ts + interval '4 s'$$);
CALL check_select($$SELECT id FROM a WHERE NOT EXISTS (SELECT FROM a y WHERE y.k = a.k AND y.ts > a.ts AND y.ts < a.ts + interval '9 s')$$);

-- Three streams, and static tables among them
CALL check_select('SELECT a.id, b.v, c.k FROM a, c, b WHERE a.k = b.k AND c.ts = b.ts AND ' || :'near');
CALL check_select('SELECT a.id, b.v, c.k FROM a LEFT JOIN b ON a.k = b.k AND ' || :'near' || $$ LEFT JOIN c ON c.ts BETWEEN a.ts AND a.ts + interval '1 s'$$);
CALL check_select('SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE ' || :'near' || ' AND b.k = a.k AND NOT EXISTS (SELECT FROM c WHERE c.ts = b.ts))');
CALL check_select('SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE ' || :'near' || ' AND b.k = a.k) AND NOT EXISTS (SELECT FROM c WHERE c.ts = a.ts)');
CALL check_select('SELECT a.id, name, b.v FROM a JOIN names n ON n.k = a.k JOIN b ON b.k = n.parent WHERE ' || :'near');
CALL check_select('SELECT a.id, kind FROM a JOIN b ON a.k = b.k AND ' || :'near' || ' LEFT JOIN kinds ON kinds.k = b.v WHERE a.v + b.v IN (SELECT k FROM names)');
CALL check_select($$SELECT a.id, b.v FROM a, streaming.tumble(a.ts, '5 s') x, b, streaming.tumble(b.ts, '5 s') y WHERE x.window_start = y.window_start AND a.k = b.k$$);

-- Unions
CALL check_select($$SELECT id, t FROM a UNION ALL SELECT id, t FROM b UNION ALL SELECT 0.5, 'c' FROM c$$);
CALL check_select($$SELECT k FROM a UNION SELECT v FROM b UNION ALL (SELECT k FROM c UNION SELECT -k FROM c)$$);
CALL check_select($$SELECT t FROM (SELECT * FROM a UNION ALL SELECT * FROM b) u WHERE v = 1$$);

-- Deduplication and LIMIT
CALL check_select($$SELECT DISTINCT t, k FROM a$$);
CALL check_select($$SELECT DISTINCT ON (k % 3) id FROM a$$, batch => $$SELECT min(id) AS id FROM a GROUP BY k % 3$$);
CALL check_select($$SELECT DISTINCT generate_series(v, 10) AS n FROM a$$);
CALL check_select($$SELECT id FROM a WHERE v > 3 LIMIT 50 OFFSET 30$$);
CALL check_select($$SELECT id FROM a LIMIT 0$$);
CALL check_select($$SELECT count(*) FROM (SELECT DISTINCT k, v FROM a LIMIT 45) s$$);

-- Chains
CALL check_select($$SELECT window_start, count(*) FROM a JOIN b ON a.k = b.k AND $$ || :'near' || $$, streaming.hop(b.ts, '20 s', '10 s') GROUP BY 1$$, 'append');
CALL check_select($$SELECT window_start, count(*) FROM a, streaming.tumble(ts, '20 s')
                    WHERE NOT EXISTS (SELECT FROM b WHERE a.k = b.k AND $$ || :'near' || ') GROUP BY 1', 'append');
CALL check_select($$WITH x AS (SELECT window_start, count(*) FROM a, streaming.tumble(ts, '4 s') GROUP BY 1),
                         y AS (SELECT window_start, sum(v) FROM b, streaming.tumble(ts, '4 s') GROUP BY 1)
                    SELECT * FROM x FULL JOIN y USING (window_start)$$);
CALL check_select($$WITH x AS (SELECT window_start, window_end, k, max(v) FROM a, streaming.tumble(ts, '30 s') GROUP BY 1, 2, 3)
                    SELECT a.id FROM a JOIN x ON a.k = x.k AND a.v = x.max AND a.ts >= window_start AND a.ts < window_end$$);
CALL check_select($$SELECT window_end, count(*) FROM (SELECT ts, k FROM a UNION SELECT ts, k FROM c) u, streaming.tumble(ts, '10 s') GROUP BY 1$$, 'append');
CALL check_select($$SELECT DISTINCT window_start, k FROM a, streaming.hop(ts, '20 s', '10 s')$$);

-- The longest chain, in which a row passes through every join at once, and one that is longer
CREATE FUNCTION chain(joins int) RETURNS text LANGUAGE sql RETURN (
    SELECT 'SELECT c.id FROM c' || string_agg(format($$ LEFT JOIN a x%s ON x%1$s.id = c.id AND x%1$s.ts BETWEEN c.ts - interval '1 h' AND c.ts$$, n), '')
    FROM generate_series(1, joins) n);
SELECT chain(32) AS longest, chain(33) AS too_long \gset
CALL check_select(:'longest');
\set VERBOSITY terse
CALL check_select(:'too_long');

DROP SCHEMA select_streams CASCADE;
