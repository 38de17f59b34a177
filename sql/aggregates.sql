-- PostgreSQL's own aggregates give the same results in a stream as in a batch.
CREATE SCHEMA aggregates;
SET search_path = aggregates;
SET client_min_messages = error;
SET jit = off;
\set ECHO none
\i sql/include/aggregate_check.sql
\set ECHO all

CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
CREATE TYPE pair AS (n int, m mood);
SELECT setseed(0.25);

-- A column is named after the argument type that it is given for.  Floats are
-- multiples of 1/8, so that their sums do not depend on the order.
CREATE TABLE samples AS
SELECT id, id % 12 AS g,
       timestamptz '2024-01-01 00:00+00' + id * interval '1 second' AS ts,
       nullif(floor(random() * 3), 2) = 1 AS wanted,
       random() < 0.9 AS bool,
       (random() * 65000 - 32500)::int2 AS int2,
       (random() * 4e9 - 2e9)::int4 AS int4,
       ((random() - 0.5) * 10 ^ (19.2 - id % 12 * 1.6))::int8 AS int8,
       (floor(random() * 800) / 8 - 50)::float4 AS float4,
       (floor(random() * 8000) / 8 - 500)::float8 AS float8,
       round((random() - 0.4)::numeric * 10::numeric ^ (id % 12 * 4 - 6) / 7, (random() * (id % 12 % 5) * 10)::int) + id AS "numeric",
       (random() * 100 - 50)::numeric::money AS money,
       md5(floor(random() * 9)::text) AS text,
       floor(random() * 9)::text::bpchar AS bpchar,
       sha224(id::text::bytea) AS bytea,
       id::bit(8) AS "bit",
       date '2000-01-01' + (random() * 200 - 100)::int AS date,
       time '00:00' + random() * interval '20 hours' AS "time",
       timetz '00:00+01' + random() * interval '20 hours' AS timetz,
       timestamp '2000-01-01' + (random() - 0.5) * interval '99 days' AS "timestamp",
       timestamptz '2000-01-01 00:00+00' + (random() - 0.5) * interval '99 days' AS timestamptz,
       floor(random() * 999) * interval '1 hour' AS "interval",
       inet '10.0.0.0' + id AS inet,
       pg_lsn '0/0' + id AS pg_lsn,
       ARRAY[id % 5, id % 7] AS anyarray,
       (enum_range(NULL::mood))[1 + id % 5] AS anyenum,
       int4range(id % 7, 20 + id % 5) AS anyrange,
       int4multirange(int4range(id % 7, 20 + id % 5)) AS anymultirange,
       ROW(id % 5, 'calm')::pair AS anyelement,
       ROW(id % 7, 'glad')::pair AS anynonarray,
       id % 7 AS "any"
FROM generate_series(0, 479) id;

-- Scattered NULLs, a group of nothing else, and groups with special values.
DO $$
DECLARE
    name name;
BEGIN
    FOR name IN SELECT attname FROM pg_attribute
                WHERE attrelid = 'samples'::regclass AND attnum > 4 AND attname NOT IN ('anyarray', 'any') ORDER BY attnum LOOP
        EXECUTE format('UPDATE samples SET %I = NULL WHERE random() < 0.1 OR g = 11', name);
    END LOOP;
END $$;
UPDATE samples SET "numeric" = special::numeric, float4 = special::float4, float8 = special::float8
FROM (VALUES (121, 'NaN'), (2, 'Infinity'), (243, 'Infinity'), (363, '-Infinity')) v(at, special) WHERE id = at;
CREATE TABLE events (LIKE samples);

-- Every plain aggregate for which there are columns.
CREATE VIEW calls AS
SELECT proname, string_agg(quote_ident(typname), ', ' ORDER BY n) AS arguments
FROM pg_aggregate JOIN pg_proc p ON p.oid = aggfnoid,
     unnest(proargtypes::oid[]) WITH ORDINALITY u(type, n) JOIN pg_type t ON t.oid = type
WHERE aggkind = 'n' AND pronamespace = 'pg_catalog'::regnamespace AND proname NOT LIKE '%unique%'
GROUP BY p.oid, proname
HAVING every(typname IN (SELECT attname FROM pg_attribute WHERE attrelid = 'samples'::regclass));
SELECT count(*) > 120 AS has_most FROM calls;

SELECT array_agg(format('%s(%s)', proname, arguments)) AS plain,
       array_agg(format('%s(%s) FILTER (WHERE wanted)', proname, arguments)) AS filtered,
       array_agg(format('%s(DISTINCT %s)', proname, arguments)) AS distinct,
       array_agg(format('%s(%s ORDER BY int2 DESC, id)', proname, arguments)) AS ordered
FROM calls \gset
CALL check_aggregates(:'plain');
CALL check_aggregates(:'filtered');
CALL check_aggregates(:'distinct');
CALL check_aggregates(:'ordered');

-- Constants, expressions, collations, and ordered and hypothetical sets.
CALL check_aggregates(ARRAY[
    'count(*)', 'count(*) FILTER (WHERE wanted)', 'count(*) FILTER (WHERE NULL)', 'count(NULL)', 'sum(1)',
    'count(DISTINCT 1)', 'count(DISTINCT text)', 'count(DISTINCT anyelement)', 'count(DISTINCT (g, "any"))',
    'count(DISTINCT round("any", id % 5))', 'count(DISTINCT (bpchar::text || repeat('' '', id % 5))::bpchar)',
    'min(round(1, id % 5))', 'max(round(1, id % 5))', 'min(0::float8 * int2)', 'max(0::float8 * int2)',
    'avg(round("numeric", 2))', 'avg(int8 * 0)', 'sum("numeric" * 1e100)', 'avg("numeric" * 1e-60)',
    'sum(100 / "any") FILTER (WHERE "any" <> 0)',
    'max(text COLLATE "C")', 'string_agg(text, '','')', 'string_agg(DISTINCT text, '','' ORDER BY text DESC)',
    'array_agg(anyenum ORDER BY anyenum NULLS FIRST)', 'jsonb_agg(ROW(id, anyenum))', 'jsonb_object_agg(id, text)',
    'percentile_cont(0.3) WITHIN GROUP (ORDER BY float8)', 'percentile_cont(g / 12.0) WITHIN GROUP (ORDER BY "interval")',
    'percentile_disc(ARRAY[0.1, 0.9]) WITHIN GROUP (ORDER BY text DESC)', 'mode() WITHIN GROUP (ORDER BY anyenum)',
    'rank(3, ''a'') WITHIN GROUP (ORDER BY "any", text)', 'dense_rank(g) WITHIN GROUP (ORDER BY "any") FILTER (WHERE wanted)',
    'percent_rank(3) WITHIN GROUP (ORDER BY "any")', 'cume_dist(3) WITHIN GROUP (ORDER BY "any")']);

-- Sliding windows merge states, or take a row once for each window.
SELECT array_agg(format('%s(%s)', proname, arguments)) AS mergeable
FROM calls WHERE proname IN ('count', 'sum', 'avg', 'min', 'max', 'bool_and', 'bit_xor')
              OR proname = 'stddev' AND arguments NOT LIKE 'float%' \gset
\set hop ', streaming.hop(ts, ''3 minutes'', ''1 minute'')'
CALL check_aggregates(:'mergeable', 'window_start, g', :'hop');
CALL check_aggregates(ARRAY['count(*)', 'array_agg(id)', 'count(DISTINCT text)', 'mode() WITHIN GROUP (ORDER BY "any")'],
                      'window_start, g', :'hop');

-- Each aggregate takes the first tier that can keep it.
SELECT streaming.create_query('tiers', $$
    SELECT sum(int8), avg("numeric"), max(text), stddev(int4), count(DISTINCT int4), array_agg(int4) FROM events
$$, start => false) IS NOT NULL AS created;
SELECT trim(line) AS tier FROM streaming.explain('tiers') line WHERE line ~ ': (\w+ state|input values)';
SELECT streaming.drop_query('tiers', drop_sink => true);

DROP SCHEMA aggregates CASCADE;
