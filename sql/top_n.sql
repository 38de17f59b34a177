-- Top N, latest per key and sorted limits, compared with the batch SELECT.
\set ECHO none
\set schema top_n
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/batch_check.sql
\set ECHO all

-- Continuous, over inserts
CALL check_select($$SELECT * FROM (SELECT k, id, t, row_number() OVER (PARTITION BY k ORDER BY v DESC, id) AS n FROM a) r WHERE n <= 3$$);
CALL check_select($$SELECT id FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY t, id DESC)::int AS n FROM a) r WHERE n BETWEEN 2 AND 4 AND v > 2$$);
CALL check_select($$SELECT * FROM (SELECT k, id, rank() OVER (PARTITION BY k ORDER BY v::numeric DESC) AS n FROM a) r WHERE 6 > n AND n > 1$$);
CALL check_select($$WITH r AS (SELECT k, t, dense_rank() OVER (PARTITION BY k ORDER BY v) AS n FROM a) SELECT * FROM (TABLE r) s WHERE n IN (1, 3)$$);
CALL check_select($$SELECT * FROM (SELECT id, row_number() OVER w AS n, rank() OVER w AS m FROM a WINDOW w AS (ORDER BY v, id)) r WHERE n < 5 AND m > 2$$);
CALL check_select($$SELECT kind, id, n FROM kinds JOIN (SELECT *, rank() OVER (PARTITION BY k ORDER BY v) AS n FROM a) r ON r.k = kinds.k AND n = 1$$);
CALL check_select($$SELECT * FROM (SELECT id, row_number() OVER (ORDER BY id) AS n FROM a) r WHERE n < 1$$);
CALL check_select($$SELECT id, v FROM a ORDER BY v DESC, id DESC LIMIT 5 OFFSET 2$$);
CALL check_select($$SELECT id FROM a ORDER BY v FETCH FIRST 30 ROWS WITH TIES$$);
CALL check_select($$SELECT v FROM a ORDER BY v OFFSET 3 FETCH FIRST 30 ROWS WITH TIES$$);
CALL check_select($$SELECT id FROM a ORDER BY id DESC OFFSET 190$$);
CALL check_select($$SELECT DISTINCT k FROM a ORDER BY k DESC LIMIT 3$$);
CALL check_select($$SELECT array_agg(id) FROM (SELECT id FROM a ORDER BY v, id DESC LIMIT 6) s$$);

-- A filter belongs to one use of the subquery, and to one side of a join
CALL check_select($$WITH r AS (SELECT k, id, row_number() OVER (PARTITION BY k ORDER BY id DESC) AS n FROM a) SELECT x.id, y.id AS before FROM r x LEFT JOIN r y ON y.k = x.k AND y.n = 2 WHERE x.n = 1$$);
CALL check_select($$SELECT r::text, g FROM (SELECT id, generate_series(1, 2) AS g, -row_number() OVER w AS m, row_number() OVER w AS n FROM a WINDOW w AS (ORDER BY id DESC)) r WHERE n <= 2$$);
CALL check_select($$SELECT c.id, l.id AS last FROM c, LATERAL (SELECT id FROM a WHERE a.k = c.k ORDER BY id DESC LIMIT 2) l$$);

-- Latest and earliest per key
CALL check_select($$SELECT DISTINCT ON (k) * FROM a ORDER BY k, ts DESC NULLS LAST, id$$);
CALL check_select($$SELECT * FROM (SELECT DISTINCT ON (t, k) id, v FROM a ORDER BY k, t, id DESC) s WHERE v > 4$$);
CALL check_select($$SELECT DISTINCT ON (k) k, id FROM a ORDER BY k DESC, id DESC LIMIT 3$$);
CALL check_select($$SELECT v, count(*) FROM (SELECT DISTINCT ON (k) v FROM a ORDER BY k, id DESC) s GROUP BY v$$);
CALL check_select($$SELECT DISTINCT ON (k, t) * FROM a ORDER BY k, t, ts, id$$, 'append');
CALL check_select($$SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY v ORDER BY ts, id) AS n FROM a) r WHERE n = 1$$, 'append');
CALL check_select($$SELECT DISTINCT ON (k) k FROM a ORDER BY k$$, 'append');

-- Of rows that tie, any is right
CALL check_select($$SELECT k, v FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY v) AS n FROM a) r WHERE n <= 3$$);

-- For each window
\set per_window 'SELECT * FROM (SELECT window_start, id, rank() OVER (PARTITION BY window_start ORDER BY v DESC) AS n FROM a, streaming.hop(ts, ''1 minute'', ''30 s'')) r WHERE n <= 8'
CALL check_select(:'per_window', 'append');
CALL check_select(:'per_window', 'update');
CALL check_select($$SELECT DISTINCT ON (window_end, k) window_end, k, v FROM a, streaming.tumble(ts, '1 minute') ORDER BY window_end, k, id DESC$$, 'append');
CALL check_select($$SELECT DISTINCT ON (window_start, k) id FROM a, streaming.tumble(ts, '1 month') ORDER BY window_start, k, v, id$$, 'append');
CALL check_select($$SELECT * FROM (SELECT id, row_number() OVER w AS n, rank() OVER w AS m FROM a, streaming.tumble(ts, '1 minute') WINDOW w AS (PARTITION BY window_end ORDER BY v, id)) r WHERE n < 3$$, 'append');
CALL check_select($$SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY ts, id) AS n FROM a WHERE ts IS NOT NULL) r WHERE n <= 2$$, 'append');
\set busiest 'SELECT * FROM (SELECT window_start, k, count(*), row_number() OVER (PARTITION BY window_start ORDER BY count(*) DESC, k) AS n FROM a, streaming.tumble(ts, ''30 s'') GROUP BY 1, 2) r WHERE n <= 2'
CALL check_select(:'busiest');
CALL check_select(:'busiest', 'update');
CALL check_select(:'busiest', 'complete');
CALL check_select('SELECT window_start, sum(count) FROM (' || :'busiest' || ') s GROUP BY 1', 'append');

-- Over rows that update
CALL check_select($$SELECT k, t FROM (SELECT k, t, dense_rank() OVER (PARTITION BY k ORDER BY count(*) DESC) AS n FROM a GROUP BY k, t) r WHERE n <= 2$$);
CALL check_select($$SELECT * FROM (SELECT k, t, rank() OVER (ORDER BY sum(v) DESC) AS n FROM a GROUP BY k, t) r WHERE n BETWEEN 3 AND 9$$);

DROP SCHEMA top_n CASCADE;
