-- ORDER BY with LIMIT, and DISTINCT ON, over tables that change.
\set ECHO none
\set schema retract_rank
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE t (id int, k numeric, v int, s text, m mood, j json);
CREATE FUNCTION pick(id int, seed int, choices int) RETURNS int LANGUAGE sql IMMUTABLE
    AS $$ SELECT (hashint8(id * 1000::bigint + seed) & 2147483647) % choices $$;
CREATE PROCEDURE fill(first int, last int) LANGUAGE sql AS $$
    INSERT INTO t SELECT i, round(nullif(pick(i, 1, 7), 0), pick(i, 2, 3)), nullif(pick(i, 3, 50), 0),
                         repeat(chr(65 + pick(i, 4, 58)), 1 + pick(i, 5, 200)), (enum_range(NULL::mood))[pick(i, 6, 4)], to_json(pick(i, 7, 5))
    FROM generate_series(first, last) i $$;

-- Enough rows for trees of three levels.  Where rows tie, only what they tie by is selected.
CALL fill(1, 4000);
CALL maintain('a_top', 'SELECT id, s, m, j FROM t ORDER BY v DESC NULLS LAST, id LIMIT 10');
CALL maintain('b_page', 'SELECT id, s FROM t ORDER BY s COLLATE "C" DESC, m NULLS FIRST, id OFFSET 700 LIMIT 900');
CALL maintain('c_ties', 'SELECT id, v, s FROM t ORDER BY v NULLS FIRST FETCH FIRST 150 ROWS WITH TIES');
CALL maintain('d_copies', 'SELECT v FROM t ORDER BY v OFFSET 100 LIMIT 333');
CALL maintain('e_rest', 'SELECT m FROM t ORDER BY m DESC OFFSET 1500');
CALL maintain('f_latest', 'SELECT DISTINCT ON (k) k, id, s FROM t ORDER BY k, v DESC, id');
CALL maintain('g_keys', 'SELECT DISTINCT ON (id / 2, m) id, m FROM t ORDER BY m DESC, id / 2, id LIMIT 1200');
CALL maintain('h_inner', 'SELECT count(*), sum(v) FROM (SELECT v FROM (SELECT * FROM t ORDER BY v, id LIMIT 500) a ORDER BY id DESC LIMIT 50) b');
CALL maintain('i_groups', 'SELECT v, count(*) FROM t GROUP BY v ORDER BY sum(id) DESC, v LIMIT 3');
CALL maintain('j_any', 'SELECT count(*) FROM (SELECT j, m FROM t OFFSET 5 LIMIT 2000) a');
CALL compare();

CREATE PROCEDURE churn(seed int) LANGUAGE sql AS $$
    DELETE FROM t WHERE pick(id, seed, 9) = 0 OR v = pick(0, seed, 50);
    UPDATE t SET v = pick(id, seed + 1, 50), s = left(s, 20), m = 'glad' WHERE pick(id, seed + 2, 11) = 0;
    CALL fill(seed * 1000, seed * 1000 + 400) $$;
CALL churn(10);
CALL compare();
CALL churn(20);
CALL compare();
DELETE FROM t WHERE id IN (SELECT id FROM a_top);
CALL compare();
SELECT count(*) FROM maintained() name, streaming.verify_query(name);

-- The trees shrink, empty and grow again.
DELETE FROM t WHERE s COLLATE "C" < 'k' OR id % 3 = 0;
CALL compare();
DELETE FROM t WHERE id > 20;
CALL compare();
SELECT count(*) FROM streaming.read_state('a_top') WHERE key ? 'page' AND value ->> 'rows_kept' IS NOT NULL;
DELETE FROM t;
CALL compare();
SELECT count(*) FROM streaming.read_state('g_keys', 1) WHERE value ->> 'rows_kept' IS NOT NULL;
CALL fill(1, 2000);
CALL compare();
SELECT line FROM streaming.explain('b_page') line WHERE line ~ 'Top';
SELECT line FROM streaming.explain('g_keys') line WHERE line ~ 'Top';
CALL forget();

-- A row that ties does not push out one that is in the result.
CREATE TABLE u (id int, k int, v int);
INSERT INTO u SELECT i, i % 3, 0 FROM generate_series(1, 30) i;
SELECT count(streaming.materialize(name, query))
FROM (VALUES ('first', 'SELECT id FROM u LIMIT 5'), ('tied', 'SELECT id FROM u ORDER BY v OFFSET 4 LIMIT 5'),
             ('keyed', 'SELECT DISTINCT ON (k) k, id FROM u')) q (name, query);
CREATE VIEW catch_up AS SELECT count(streaming.process_all_available(name)) FROM unnest('{first,tied,keyed}'::text[]) name;
CREATE VIEW picked AS SELECT 1 AS query, id FROM first UNION ALL SELECT 2, id FROM tied UNION ALL SELECT 3, id FROM keyed;
TABLE catch_up;
CREATE TABLE before AS TABLE picked;
INSERT INTO u SELECT i, i % 3, 0 FROM generate_series(31, 3000) i;
DELETE FROM u WHERE id % 2 = 0 AND id NOT IN (SELECT id FROM before);
TABLE catch_up;
SELECT count(*), count(before.id) FROM picked LEFT JOIN before USING (query, id);
DELETE FROM u WHERE id IN (SELECT id FROM before);
TABLE catch_up;
SELECT count(*), count(u.id) FROM picked LEFT JOIN u USING (id);
SELECT count(*) FROM unnest('{first,tied,keyed}'::text[]) name, streaming.verify_query(name);
DELETE FROM u;
INSERT INTO u VALUES (7, 1, 0), (7, 1, 0);
TABLE catch_up;
SELECT * FROM streaming.read_state('keyed') WHERE key ? 'k';
DROP VIEW picked;
SELECT count(streaming.drop_query(name, drop_sink => true)) FROM unnest('{first,tied,keyed}'::text[]) name;

-- Rows wider than a page, rows that differ only where nothing can order them, and other ways to write it.
CREATE TYPE note AS (body json);
CREATE TABLE w (id int, body text, n note);
INSERT INTO w SELECT i, repeat(md5(i::text), 300), ROW(to_json(i))::note FROM generate_series(1, 200) i;
CALL maintain('wide', 'SELECT id, body FROM w ORDER BY body USING ~>~ LIMIT 20');
CALL maintain('unordered', 'SELECT n FROM w ORDER BY id / 100 FETCH FIRST 1 ROW WITH TIES');
CALL maintain('sorted', 'SELECT id FROM w ORDER BY body LIMIT ALL OFFSET 0');
CALL maintain('none', 'SELECT id FROM w ORDER BY id FETCH FIRST 0 ROWS WITH TIES');
CALL maintain('expanded', 'SELECT id, generate_series(1, 2) g FROM w ORDER BY id, g LIMIT 2 + 3');
CALL maintain('no_columns', 'SELECT count(*) FROM (SELECT FROM w LIMIT 150) a');
CALL compare();
DELETE FROM w WHERE id % 4 <> 0;
CALL compare();
DELETE FROM w WHERE id < 100;
CALL compare();
CALL forget();

-- What depends on an order and states none takes that of a sorted subquery.
CREATE VIEW ordered AS SELECT id, k FROM t WHERE id < 300 ORDER BY v DESC, id;
CALL maintain('collected', $$SELECT json_agg(o), string_agg(id::text, ','), count(*) FROM (SELECT * FROM ordered LIMIT 9) o$$);
CALL maintain('grouped', 'SELECT array_agg(v) FROM (SELECT v FROM t GROUP BY v ORDER BY sum(id) DESC, v LIMIT 9) o');
CALL maintain('numbered', 'SELECT id, row_number() OVER (), count(*) OVER (), sum(id) OVER (ROWS 1 PRECEDING) FROM ordered');
CALL maintain('paged', 'SELECT o::text FROM (SELECT id FROM ordered WHERE id % 2 = 0) o OFFSET 3 LIMIT 4');
CALL maintain('picked', 'SELECT DISTINCT ON (m) m, id FROM (SELECT * FROM t ORDER BY m, id DESC) o');
CALL compare();
CALL churn(30);
CALL compare();
CALL forget();

\set SHOW_CONTEXT never
SELECT streaming.materialize('q', 'SELECT id FROM w LIMIT (SELECT 1)');
SELECT streaming.materialize('q', 'SELECT id FROM w ORDER BY generate_series(1, id)');
SELECT streaming.materialize('q', 'SELECT DISTINCT ON (id) generate_series(1, 2) FROM w ORDER BY id');
SELECT streaming.materialize('q', 'SELECT DISTINCT ON (id::text::xid) id FROM w');

DROP SCHEMA retract_rank CASCADE;
