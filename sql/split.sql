-- split_query(): which SELECTs split, and that their pieces give the batch result.
\set ECHO none
\set schema whole
\i sql/include/begin.sql
SET TimeZone = 'UTC';
\i sql/include/outcome.sql
\i sql/include/batch_check.sql
\i sql/include/split_check.sql
\i sql/include/caseless.sql
\set SHOW_CONTEXT never

CREATE VIEW view_of_a (key, twice) AS SELECT k, v * 2 FROM a WHERE v > 0;
CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, combinefunc = numeric_mul, stype = numeric, initcond = '1');
CREATE VIEW both_of_a (key, label) AS SELECT k, t FROM a UNION ALL SELECT v, NULL FROM a;
CREATE FUNCTION minutes(n int) RETURNS interval LANGUAGE sql IMMUTABLE AS 'SELECT (pick(n, 0, 1) + n) * interval ''1 minute''';
CREATE FUNCTION tally(rows int[], INOUT state int, OUT total int) LANGUAGE sql AS 'SELECT state + cardinality(rows), state + cardinality(rows)';
CREATE DOMAIN digit AS int NOT NULL CHECK (VALUE < 10);

\echo Stages by k | by v | dealt anyhow | with the columns chosen
SELECT format(E'%s\n    %s: %s | %s | %s | %s', query, mode, try_split(query, mode, '{k}'), try_split(query, mode, '{v}'),
              try_split(query, mode, '{NULL}'), try_split(query, mode, NULL))
FROM (VALUES
    ('append', $$SELECT id, name FROM a LEFT JOIN names USING (k) WHERE v > (SELECT min(parent) FROM names)$$),
    ('append', $$SELECT k, t FROM a UNION ALL SELECT v, t FROM b$$),
    ('update', $$SELECT count(*), count(t) AS ts, sum(v), sum(id::int8) AS ids, avg(v), min(t), max(ts), bool_and(v > 0), bool_or(v > 8), bit_or(v), bit_xor(id) FROM a$$),
    ('update', $$SELECT count(*), sum(v), avg(v), var_samp(v), stddev(v::float8), max(t) FROM a WHERE v > 99$$),
    ('update', $$SELECT k, avg(v * 1.25) AS n, avg(v::float4) AS f, avg(v * interval '1 min') AS i, sum(v::money), product(v), avg(v::int2) FILTER (WHERE id > 190) FROM a GROUP BY k$$),
    ('update', $$SELECT k, variance(v), var_pop(id::int8 << 40), stddev(v * 0.001), stddev_pop(v::int2), stddev_samp(v) FILTER (WHERE id < 12), var_samp(CASE id WHEN 7 THEN 'infinity'::numeric ELSE 1 END) FROM a GROUP BY k$$),
    ('update', $$SELECT t, round(stddev(1e9::float8 + v)::numeric, 5) AS s, round(var_pop(v::float4)::numeric, 9) AS p, round(corr(v, id)::numeric, 9) AS r, round(regr_slope(v, k)::numeric, 9) AS m, regr_count(v, k) FROM a GROUP BY t$$),
    ('update', $$SELECT length(string_agg(t, ', ')), range_agg(int4range(v * 2, v * 2 + 1)) FROM a GROUP BY k$$),
    ('update', $$SELECT k % 3 + 1 AS r, sum(v) / count(*)::float8 AS mean FROM a GROUP BY k % 3 HAVING count(*) > 30 AND max(v) > (SELECT count(*) FROM names)$$),
    ('update', $$SELECT count(DISTINCT k), sum(DISTINCT k) FILTER (WHERE v = 1), count(*) AS n FROM a$$),
    ('update', $$SELECT t, count(DISTINCT k), avg(DISTINCT 10 / v) FILTER (WHERE v > 0), array_agg(DISTINCT k) FILTER (WHERE v < 3), string_agg(DISTINCT t, ',' ORDER BY t DESC), sum(v) FROM a GROUP BY t$$),
    ('update', $$SELECT count(DISTINCT 1), count(*) AS n FROM a WHERE v > 99$$),
    ('update', $$SELECT k, v, v AS twin, count(*) FROM a GROUP BY k, CUBE (2, 3)$$),
    ('update', $$SELECT count(*) FROM (SELECT FROM a UNION SELECT FROM b) s$$),
    ('update', $$SELECT k, t COLLATE "default" = (SELECT 'X' COLLATE caseless) AS same, max(t COLLATE "C") < (SELECT 'y' COLLATE "POSIX") AS less FROM a GROUP BY k, t COLLATE "default"$$),
    ('complete', $$SELECT k, rank() OVER (ORDER BY max(t COLLATE "C") || (SELECT 'y' COLLATE "POSIX")) FROM a GROUP BY k$$),
    ('update', $$SELECT k, t, grouping(k, t), count(*), count(DISTINCT v) AS vs FROM a GROUP BY CUBE (k, t)$$),
    ('update', $$SELECT k, t, count(*) FROM a GROUP BY k, ROLLUP (t)$$),
    ('update', $$SELECT k, percentile_disc(0.5) WITHIN GROUP (ORDER BY v), array_agg(id ORDER BY id) FROM a GROUP BY k$$),
    ('update', $$SELECT 7 AS seven, 7 + count(*) AS n FROM a GROUP BY 1$$),
    ('update', $$SELECT 1 AS one FROM a HAVING true$$),
    ('update', $$SELECT kinds.k, kind, count(*), (SELECT max(name) FROM names WHERE parent = kinds.k AND name < kind) FROM a JOIN kinds ON kinds.k = a.k GROUP BY kinds.k$$),
    ('update', $$SELECT kinds.k, count(*) FROM a LEFT JOIN kinds ON kinds.k = a.k GROUP BY kinds.k$$),
    ('update', $$SELECT k::bigint AS v, v AS k, count(*) AS "Count ""x""" FROM a GROUP BY 1, 2$$),
    ('update', $$SELECT t COLLATE "C" AS t, min(t COLLATE "POSIX"), count(*) FROM b GROUP BY 1$$),
    ('update', $$SELECT key, sum(twice) FROM view_of_a GROUP BY key$$),
    ('update', $$WITH counts (key, n) AS (SELECT k, count(*) FROM a GROUP BY k) SELECT n, count(*) FROM counts GROUP BY n$$),
    ('update', $$SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY n) FROM (SELECT k, count(*) AS n FROM a GROUP BY k) s$$),
    ('update', $$WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT n, sum(v) FROM a JOIN r ON n > k GROUP BY n$$),
    ('complete', $$SELECT k AS v, sum(v) AS k FROM a GROUP BY a.k ORDER BY a.k DESC NULLS LAST LIMIT 3 OFFSET 1$$),
    ('update', $$SELECT label, count(*), max(to_jsonb(x) ->> 'key') FROM both_of_a x GROUP BY label$$),
    ('update', $$SELECT count(*) FROM (SELECT k + 1, k + 2 FROM a UNION SELECT v, v FROM b) s$$),
    ('update', $$SELECT j.k + 1 AS next, sum(j.v) FROM (a FULL JOIN b USING (k, v)) j GROUP BY j.k + 1$$),
    ('update', $$SELECT k, (SELECT sum(a.v) + max(parent) FROM names WHERE names.k = a.k) AS mixed FROM a GROUP BY k$$),
    ('update', $$SELECT unnest(ARRAY[k, v]) AS n, count(*), generate_series(1, 2) AS copy FROM a GROUP BY 1$$),
    ('update', $$SELECT id, t, count(*) FROM a, generate_series(1, 2) WHERE id < 9 GROUP BY id$$),
    ('append', $$SELECT k, (tally(streaming.new_rows(v), streaming.state(0))).total FROM a GROUP BY k$$),
    ('complete', $$SELECT DISTINCT count(*) / 5 AS n FROM a GROUP BY k$$),
    ('complete', $$SELECT k, rank() OVER (ORDER BY sum(v)), grouping(t) FROM a GROUP BY k, ROLLUP (t) HAVING count(*) > 3$$),
    ('complete', $$SELECT name, n FROM (SELECT k, count(*) AS n FROM a GROUP BY k) s RIGHT JOIN names USING (k)$$),
    ('append', $$SELECT DISTINCT k, t FROM a$$),
    ('append', $$SELECT k, t FROM a UNION SELECT k, t FROM b$$),
    ('append', $$SELECT 1 AS one FROM a LIMIT 5 OFFSET 197$$),
    ('update', $$SELECT k FROM a WHERE v < 1 INTERSECT SELECT k FROM b WHERE id < 9$$),
    ('update', $$SELECT k FROM a EXCEPT ALL SELECT k FROM b$$),
    ('update', $$SELECT DISTINCT ON (k) k, v FROM a ORDER BY k, ts DESC, id$$),
    ('update', $$SELECT id FROM a ORDER BY v DESC, id LIMIT 4 OFFSET 2$$),
    ('update', $$SELECT id FROM a ORDER BY v FETCH FIRST 2 ROWS WITH TIES$$),
    ('update', $$SELECT id FROM a UNION ALL SELECT id FROM b ORDER BY 1 LIMIT 5$$),
    ('complete', $$SELECT k FROM (SELECT k, sum(id) FROM a GROUP BY k ORDER BY 2 DESC) s LIMIT 3$$),
    ('update', $$SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY v, id) AS place FROM a) s WHERE place <= 2$$),
    ('append', $$SELECT a.id, b.id AS other FROM a JOIN b ON a.k = b.k AND a.v > b.v + 7$$),
    ('append', $$SELECT x.id, y.id AS other FROM a x, a y WHERE x.k = y.v AND x.id + y.id < 40$$),
    ('update', $$SELECT k, count(*) FROM a FULL JOIN b USING (k) GROUP BY k$$),
    ('update', $$SELECT b.k, count(*) FROM a LEFT JOIN b ON a.k = b.k AND b.id < 4 GROUP BY b.k$$),
    ('update', $$SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.k = a.k AND b.id < 9)$$),
    ('update', $$SELECT id FROM a WHERE k IN (SELECT k FROM b WHERE id < 4)$$),
    ('update', $$SELECT id FROM a WHERE k NOT IN (SELECT k FROM b WHERE id < 4)$$),
    ('update', $$SELECT id FROM a WHERE v > (SELECT avg(v) FROM a x WHERE x.k = a.k)$$),
    ('update', $$SELECT id FROM a WHERE v > (SELECT avg(v) FROM a)$$),
    ('update', $$SELECT a.id, n FROM a, LATERAL (SELECT count(*) AS n FROM b WHERE b.k = a.k AND b.v > a.v) s$$),
    ('update', $$SELECT k, count(*), (SELECT count(*) FROM b WHERE b.k = a.k) AS others FROM a GROUP BY k$$),
    ('retract', $$SELECT v, min(b.id), count(*) FROM a LEFT JOIN b USING (k, v) GROUP BY v$$),
    ('append', $$SELECT window_start, k, v::digit, count(*) FROM a, streaming.hop(ts, '1 minute', '30 seconds') GROUP BY 1, 2, 3$$),
    ('append', $$SELECT window_end, k, count(*) FROM a, streaming.tumble(ts, '1 minute') GROUP BY window_end, ROLLUP (k)$$),
    ('append', $$SELECT * FROM (SELECT window_start, window_end, k, rank() OVER (PARTITION BY window_start ORDER BY count(*) DESC)
                                FROM a, streaming.tumble(ts, '1 minute') GROUP BY 1, 2, 3) s WHERE rank <= 2$$),
    ('append', $$SELECT DISTINCT ON (window_start, k) window_start, k, id FROM a, streaming.tumble(ts, '1 minute') ORDER BY window_start, k, v, id$$),
    ('append', $$SELECT w.window_start, max(n) FROM (SELECT window_start AS at, window_end, count(*) AS n FROM a, streaming.tumble(ts, '10 seconds') GROUP BY 1, 2, k) s,
                 streaming.tumble(at, '1 minute') w GROUP BY 1$$),
    ('append', $$SELECT window_end, v::digit, sum(count(*)) OVER (PARTITION BY window_end) FROM a, streaming.tumble(ts, minutes(1)) GROUP BY 1, 2, k HAVING v::digit > 1$$),
    ('append', $$SELECT window_end, sum(count(*)) OVER (ORDER BY window_end) FROM a, streaming.tumble(ts, '1 minute') GROUP BY 1$$),
    ('complete', $$SELECT DISTINCT k FROM a GROUP BY k, v ORDER BY 1 LIMIT 3$$),
    ('append', $$SELECT window_start, count(*) FROM (SELECT DISTINCT k, ts FROM a) s, streaming.tumble(ts, '1 minute') GROUP BY 1$$)
) cases (mode, query);

\echo Random joins, and random steps
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql RETURN choices[1 + floor(random() * cardinality(choices))];
CREATE FUNCTION random_input(name text) RETURNS text LANGUAGE sql RETURN format('(%s) %s', one_of(
    'SELECT k, v FROM a WHERE id < 25', 'SELECT k, v FROM a WHERE id > 185', 'SELECT k, v FROM b WHERE id < 20', 'SELECT v AS k, k AS v FROM b WHERE id < 15',
    'SELECT k, max(v) AS v FROM b WHERE id < 9 GROUP BY k', 'SELECT k, parent AS v FROM names', 'SELECT k, v FROM a WHERE id < 9 UNION ALL SELECT k, v FROM b WHERE id < 9'), name);
CREATE FUNCTION random_join(name text) RETURNS text LANGUAGE sql RETURN format(' %s JOIN %s ON %s.k = %s',
    one_of('', 'LEFT', 'RIGHT', 'FULL'), random_input(name), name, one_of('x.k', 'x.k', 'x.k', 'x.v', CASE name WHEN 'z' THEN 'coalesce(x.k, y.k)' ELSE 'x.k' END));
CREATE FUNCTION random_select() RETURNS text LANGUAGE sql RETURN format(
    one_of('SELECT %s AS key, count(*), sum(y.v) FROM %s GROUP BY 1', 'SELECT DISTINCT %s AS key FROM %s', 'SELECT count(DISTINCT %s), avg(x.v) FROM %s',
           'SELECT x.v, count(*) OVER (PARTITION BY %s) FROM %s', 'SELECT x.v FROM %2$s WHERE NOT EXISTS (SELECT FROM c WHERE c.k = %1$s AND c.id < 5)'),
    one_of('x.k', 'y.k', 'x.v', 'coalesce(x.k, y.k)', 'coalesce(y.k, x.v)'), random_input('x') || random_join('y') || one_of('', random_join('z')));
CREATE FUNCTION random_step(input text) RETURNS text LANGUAGE sql RETURN format('SELECT %s %s%s', one_of('', '', 'DISTINCT'), format(one_of(
    'k, v FROM %s', 'v AS k, k AS v FROM %s', 'k, count(*) AS v FROM %s GROUP BY k', 'v AS k, max(k) AS v FROM %s GROUP BY s.v HAVING count(*) > 1',
    'k, sum(v) AS v FROM %s GROUP BY k, v %% 2', 'k, count(DISTINCT v) AS v FROM %s GROUP BY ROLLUP (k)', 'min(k) AS k, count(DISTINCT k) AS v FROM %s GROUP BY v',
    'k, rank() OVER (PARTITION BY k, v %% 2 ORDER BY v) AS v FROM %s', 'k, rank() OVER (ORDER BY count(*)) AS v FROM %s GROUP BY k, s.v',
    'k, v FROM (SELECT DISTINCT ON (k) k, v FROM %s ORDER BY k, -v) d'), format('(%s) s', input)), one_of('', '', ' ORDER BY 2, 1 LIMIT 9 OFFSET 1'));
SELECT setseed(0.11);
CREATE TABLE tried AS SELECT query, try_split(query, 'update', '{k}') AS result
FROM (SELECT unnest(ARRAY[random_select(), random_step(random_step('SELECT k, v FROM a'))]) FROM generate_series(1, 70) OFFSET 0) s (query) WHERE query ~ 'FROM [ab]\M';
SELECT * FROM tried WHERE result NOT IN ('1', '2', '-', 'no stream');
SELECT result, count(*) >= 10 FROM tried WHERE result <> 'no stream' GROUP BY 1 ORDER BY result COLLATE "C";

\echo The pieces
\x on
\pset tuples_only off
SELECT stages, output_mode, source_tables, distribute_by, static_tables, node_sources, node_output_mode, node_options, node_retracts,
       part_columns, part_key, part_distribute_by, merge_sources, merge_options, settings ->> 'TimeZone' AS zone
FROM (VALUES
    ('SELECT t, avg(v) FROM b JOIN kinds USING (k), streaming.tumble(ts, ''1 day'') GROUP BY t, window_start', 'Append', '{" K "}'::text[],
     '{"Rejects": "bad", "foreach_batch": "SELECT 1", "watermark_policy": "max"}'::jsonb),
    ('SELECT count(*) FROM b GROUP BY k', NULL, '{"\"k\""}', '{"state_ttl": "1 hour"}')) cases (query, mode, dealt, options),
    streaming.split_query(query, ARRAY[streaming.source('b', 'TS', '1 day -1 second', 'latest', idle_timeout => '1 minute')], mode, options, dealt, '{"Far.\"Part 1\""}');
\x off
\pset tuples_only on

\echo Choosing a column
CREATE TABLE orders (day date, paid boolean, country text, customer int, id int PRIMARY KEY, note json);
INSERT INTO orders SELECT '2024-01-01', true, n % 3, n % 150, n FROM generate_series(1, 2000) n;
ANALYZE orders;
SELECT query, changes, s.stages, s.distribute_by
FROM (VALUES ('SELECT customer, count(*) FROM orders GROUP BY 1', 'inserts'),
             ('SELECT customer, count(*) FROM orders GROUP BY 1', 'retract'),
             ('SELECT day, paid, country, count(*) FROM orders GROUP BY 1, 2, 3', 'inserts'),
             ('SELECT country, count(DISTINCT customer) FROM orders GROUP BY 1', 'inserts'),
             ('SELECT country, mode() WITHIN GROUP (ORDER BY id) FROM orders GROUP BY 1', 'inserts')) cases (query, changes),
     streaming.split_query(query, ARRAY[streaming.source('orders', changes => changes)]) s;

\echo An equality that is wider than the hash
CREATE TABLE words (plain text, padded char(5), exact numeric, loose text COLLATE caseless);
SELECT key, (streaming.split_query(format('SELECT count(*) FROM words GROUP BY %s', key), distribute_by => ARRAY[dealt])).stages
FROM (VALUES ('plain', 'plain::varchar'), ('plain', 'plain COLLATE "C"'), ('plain', 'plain::bpchar'), ('plain', 'plain::varchar(2)'),
             ('loose', 'loose'), ('loose', 'loose COLLATE "C"'), ('padded', 'padded'), ('exact', 'exact'), ('exact', 'exact::int')) cases (dealt, key);
SELECT (stages = 1) = collisdeterministic FROM pg_collation, streaming.split_query('SELECT DISTINCT plain COLLATE caseless FROM words', distribute_by => '{plain}')
WHERE pg_collation.oid = 'caseless'::regcollation;

\echo Refusals
CREATE FUNCTION looks_up(int) RETURNS bigint LANGUAGE sql STABLE RETURN (SELECT count(*) FROM a WHERE k = $1);
CREATE TABLE parted (k int) PARTITION BY LIST (k);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE secret (k int);
ALTER TABLE secret ENABLE ROW LEVEL SECURITY;
SELECT arguments || E'\n    ' || outcome(format('SELECT streaming.split_query(%s)', arguments)) FROM unnest(ARRAY[
    $$'SELECT t, array_agg(v) FROM a GROUP BY t', distribute_by => '{k}', name => 'lists'$$,
    $$'SELECT sum(v ORDER BY id) FROM a'$$,
    $$'SELECT a.id FROM a JOIN b ON a.k = b.id', sources_of('a b', ''), distribute_by => '{k}'$$,
    $$'SELECT x.id FROM a x JOIN a y ON x.k = y.v'$$,
    $$'SELECT t, count(*) FROM a, streaming.session(ts, ''1 minute'') GROUP BY t, window_end', sources_of('a', ''), distribute_by => '{k}'$$,
    $$'SELECT count(*) FROM a GROUP BY (k, v)::record::text, ROW(k, v) IS NULL, ARRAY[ROW(k)]', distribute_by => '{k}'$$,
    $$'SELECT avg(random()) FROM a'$$,
    $$'SELECT looks_up(k) FROM a'$$,
    $$'SELECT nextval(''kinds'') FROM a'$$,
    $$'SELECT current_user FROM a'$$,
    $$'SELECT now(), random(), gen_random_uuid() FROM a'$$,
    $$'SELECT count(*), now() FROM a'$$,
    $$'SELECT parted.k FROM parted, parted_1', ARRAY[streaming.source('parted')]$$,
    $$'SELECT key FROM view_of_a, secret', sources_of('a', '')$$,
    $$'SELECT t, count(*) FROM a GROUP BY t', options => '{"state_ttl": "1 hour"}', distribute_by => '{k}'$$,
    $$'SELECT DISTINCT ON (id) * FROM a', sources_of('a', ''), options => '{"dedup_within_watermark": true}', distribute_by => '{k}'$$,
    $$'SELECT k, ts FROM a', sources_of('a', ''), options => '{"watermark_column": "ts"}'$$,
    $$'SELECT count(*) FROM a', output_mode => 'append'$$,
    $$'SELECT id FROM orders', distribute_by => '{note}'$$,
    $$'SELECT id FROM a', distribute_by => '{gone}'$$,
    $$'SELECT id FROM a', distribute_by => '{k,v}'$$,
    $$'SELECT id FROM a', parts => '{p,P}'$$,
    $$'SELECT id FROM a', parts => '{}'$$,
    $$'SELECT id FROM a', parts => ARRAY(SELECT 'p' || generate_series(1, 65))$$,
    $$NULL$$]) arguments;

\echo It writes nothing
BEGIN READ ONLY;
SELECT stages, pg_current_xact_id_if_assigned() FROM streaming.split_query('SELECT avg(v) FROM a');
COMMIT;

SET client_min_messages = error;
SELECT format('DROP SCHEMA %I CASCADE', nspname) FROM pg_namespace WHERE nspname ~ '^(whole|(id|ts|k|v|t|any)_[123])$' \gexec
