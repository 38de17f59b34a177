-- Maintained aggregates that cannot subtract.
\set ECHO none
\set schema retract_kept
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\set ECHO all

CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
CREATE TABLE readings (id int, g int, i int, n numeric, f float8, t text, m mood, at timestamptz, j json);
SELECT FROM streaming.source('readings', changes => 'retract');

-- Rows from..to of a series that is the same in each run.
CREATE FUNCTION add_readings(grp int, first int, last int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO readings
    SELECT id, grp, nullif(h % 1000, 7), round(h % 500 / 4.0, 2), h % 4096, nullif(left(md5(id::text), 1 + id % 5), 'a'),
           (enum_range(NULL::mood))[1 + h % 3], to_timestamp(h), json_build_object('k', h % 10)
    FROM generate_series(first, last) id, abs(hashint4(id)) h $$;

-- Of one's own: with a combine function, and with neither that nor a result for no rows.
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, combinefunc = int4pl);
CREATE FUNCTION share(int8) RETURNS int8 LANGUAGE sql IMMUTABLE RETURN 1000000 / $1;
CREATE AGGREGATE one_share(*) (sfunc = int8inc, stype = int8, initcond = 0, finalfunc = share);

SELECT add_readings(1, 1, 3000), add_readings(2, 3001, 3111), add_readings(3, 3201, 3205), add_readings(NULL, 3301, 3420);

CALL maintain('extremes', $$
    SELECT g, min(i) a, max(i) b, min(n) c, max(f) d, min(t) e, max(t COLLATE "C") f, min(m) h, max(at) k, min(ARRAY[i, id]) l,
           max(DISTINCT id) FILTER (WHERE i < 100) o, bit_or(i) p
    FROM readings GROUP BY g $$);
CALL maintain('merged', $$
    SELECT g, bit_xor(i) a, total(i) b, regr_count(f, i) c, min(id) d,
           round(stddev(f)::numeric, 6) e, round(corr(f, i)::numeric, 6) f
    FROM readings GROUP BY g $$);
CALL maintain('copies', $$ SELECT bit_xor(i % 5) a, total(i % 5) b, round(var_pop((i % 5)::float8)::numeric, 9) c FROM readings $$);
CALL maintain('replayed', $$
    SELECT g, string_agg(t, ',' ORDER BY t, id) a, array_agg(DISTINCT m) b, json_agg(j ORDER BY id)::text c,
           percentile_disc(0.5) WITHIN GROUP (ORDER BY i) d, mode() WITHIN GROUP (ORDER BY m) e,
           rank(g) WITHIN GROUP (ORDER BY i) FILTER (WHERE i > 990) f, cardinality(array_agg(i)) h, one_share(*) k
    FROM readings GROUP BY g $$);
CALL maintain('counted', $$
    SELECT g, count(DISTINCT i) a, sum(DISTINCT i) b, count(DISTINCT id) c, avg(DISTINCT n) d, count(DISTINCT t) e,
           count(DISTINCT i) FILTER (WHERE m = 'sad') f, count(DISTINCT m) h, sum(DISTINCT f) k, count(DISTINCT (i, m)) l
    FROM readings GROUP BY g $$);
CALL maintain('sets', $$
    SELECT g, m, min(id) a, count(DISTINCT i) b, percentile_disc(0.1) WITHIN GROUP (ORDER BY id) c FROM readings GROUP BY CUBE (g, m) $$);
SELECT format('SELECT g, %s FROM readings GROUP BY g',
              string_agg(format('min(i # %1$s) a%1$s, count(DISTINCT i %% %1$s) b%1$s', k), ', ')) AS wide
FROM generate_series(1, 50) k \gset
CALL maintain('wide', :'wide');
CALL compare();

-- The extremes go.
DELETE FROM readings r WHERE (id, i) IN (SELECT min(id), r.i FROM readings GROUP BY g) OR (i IN (0, 1, 998, 999) AND g = 1);
CALL compare();

-- Groups become large and small, and the tree of one gains a level.
SELECT add_readings(2, 4001, 4005), add_readings(3, 4101, 4400);
DELETE FROM readings WHERE g IS NULL AND id % 2 = 0;
CALL compare();
UPDATE readings SET g = 3 WHERE g = 1 AND id % 4 = 0;
CALL compare();

-- Changes that are few for their groups, which gain and lose leaves.
CREATE PROCEDURE churn(rounds int, INOUT results text[] DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    FOR r IN 1..rounds LOOP
        PERFORM add_readings(1 + r % 2 * 2, 10000 + r * 100, 10050 + r * 100);
        DELETE FROM readings WHERE id IN (SELECT id FROM readings WHERE g = 3 - r % 2 * 2 ORDER BY i, id LIMIT 20 + r * 5);
        UPDATE readings SET i = i + 1, t = t || 'z' WHERE id % 300 = r;
        COMMIT;
        result := NULL;
        CALL compare(result);
        results := ARRAY(SELECT DISTINCT unnest(results || result));
    END LOOP;
END $$;
CALL churn(6);

-- Only a column that few of them read changes.
UPDATE readings SET at = at + '1 day' WHERE id % 100 = 0;
CALL compare();

-- NaN and the infinities come and go.
INSERT INTO readings (id, g, i, n, f) VALUES (-1, 1, 1, 'NaN', 'NaN'), (-2, 3, 1, '-Infinity', 'Infinity'), (-3, 4, NULL, NULL, NULL);
CALL compare();
DELETE FROM readings WHERE id < 0;
CALL compare();

CALL maintain('explained', 'SELECT g, min(t), count(DISTINCT i), cardinality(array_agg(i)) FROM readings GROUP BY g');
SELECT trim(line) FROM streaming.explain('explained') line WHERE line ~ '\): ';

-- Nothing is left of groups that are gone.
DELETE FROM readings;
CALL compare();
SELECT name, (SELECT count(*) FROM streaming.read_state(name)) AS entries FROM unnest('{extremes,merged,replayed,counted}'::text[]) name;
CALL forget();

-- Values that are equal but spelled apart count once, and a result is spelled as a row that is left.
CREATE TABLE prices (id int, n numeric, span interval);
SELECT FROM streaming.source('prices', changes => 'retract');
INSERT INTO prices VALUES (1, 1.0, '1 day');
CALL maintain('spelled', 'SELECT count(DISTINCT n) a, sum(DISTINCT n) b, sum(DISTINCT span) c, min(n) d FROM prices');
CALL compare();
INSERT INTO prices VALUES (2, 1.000, '24 hours'), (3, 1.000, '24 hours'), (4, 2, '1 hour');
SELECT streaming.process_all_available('spelled');
SELECT a, b, c, d = 1 AS d FROM spelled;
SELECT key, value FROM streaming.read_state('spelled') WHERE key ? 'value' ORDER BY key::text COLLATE "C";
DELETE FROM prices WHERE id IN (1, 2);
CALL compare();
SELECT a, b, c, d FROM spelled;
CALL forget();

-- More types than there are stores for counts.
SELECT format('SELECT %s FROM prices', string_agg(format('count(DISTINCT %s) a%s', value, number), ', ')) AS typed
FROM unnest(ARRAY['id::int2', 'id', 'id::int8', 'n', 'n::float4', 'n::float8', 'span', 'id::text', 'id::text COLLATE "C"', 'id > 3',
                  'id::bit(4)', 'ARRAY[id]', 'int4range(id, 9)']) WITH ORDINALITY v (value, number) \gset
CALL maintain('typed', :'typed');
INSERT INTO prices VALUES (4, 2.0, '60 minutes'), (5, 7, NULL);
DELETE FROM prices WHERE id = 3;
CALL compare();
SELECT count(*) FILTER (WHERE line ~ 'a count for each'), count(*) FILTER (WHERE line ~ 'all read') FROM streaming.explain('typed') line;
CALL forget();

-- Batches that are large enough to be sorted.
CREATE TABLE many AS SELECT id, id % 3 AS g, md5(id::text) AS t FROM generate_series(1, 20000) id;
SELECT FROM streaming.source('many', changes => 'retract');
CALL maintain('sorted', 'SELECT g, min(t), bit_xor(id), percentile_disc(0.5) WITHIN GROUP (ORDER BY t) FROM many GROUP BY g');
CALL compare();
UPDATE many SET g = id % 2 * g, t = md5(t) WHERE g < 2;
CALL compare();
CALL forget();

-- Rows of which there are trillions of copies.
CREATE TABLE alike AS SELECT 3 AS x FROM generate_series(1, 1001) UNION ALL SELECT 5 FROM generate_series(1, 1001);
SELECT FROM streaming.source('alike', changes => 'retract');
SELECT FROM streaming.materialize('heavy', $$
    SELECT max(a.x), bit_xor(a.x), regr_count(a.x, b.x), round(stddev_pop(a.x::float8)::numeric, 6), sum(DISTINCT a.x), array_agg(DISTINCT a.x)
    FROM alike a JOIN alike b USING (x) JOIN alike c USING (x) JOIN alike d USING (x) $$);
SELECT FROM streaming.process_all_available('heavy');
SELECT max, bit_xor, regr_count = 2 * 1001 ^ 4, round, sum, array_agg FROM heavy;
DELETE FROM alike WHERE x = 5;
SELECT FROM streaming.process_all_available('heavy');
SELECT max, bit_xor, regr_count = 1001 ^ 4, round, sum, array_agg FROM heavy;
SELECT FROM streaming.drop_query('heavy', drop_sink => true);

DROP SCHEMA retract_kept CASCADE;
