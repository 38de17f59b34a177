-- Grouping keys are equal when their types and collations say so: within a
-- batch, between batches, and once the state has been loaded again.
CREATE SCHEMA keys;
SET search_path = keys;
SET client_min_messages = error;

CREATE EXTENSION citext;
\set ECHO none
\i sql/include/caseless.sql
\set ECHO all
CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE TYPE reading AS (mood mood, amount numeric);
CREATE DOMAIN amount AS numeric;

-- Row i has value n, which is NULL at times, in spelling s.
CREATE VIEW samples AS
SELECT i AS id,
       n::int2 - 5::int2 AS a_int2,
       n * 1000000000000 AS a_int8,
       n % 2 = 0 AS a_bool,
       date '2024-01-01' + n AS a_date,
       md5(n::text)::uuid AS a_uuid,
       n::text::name AS a_name,
       n::bit(5) AS a_bit,
       n::text::xid AS a_xid,
       repeat('é', n * 13) AS a_text,
       repeat('x', 20000) || n AS long_text,
       round(n, s) AS a_numeric,
       round(n, s)::amount AS a_domain,
       CASE n WHEN 1 THEN 'NaN' ELSE n::float8 END * (1 - s % 2 * 2) AS a_float8,
       (n || repeat(' ', s))::bpchar AS a_bpchar,
       CASE s % 2 WHEN 0 THEN n * interval '1 day' ELSE n * interval '24 hours' END AS a_interval,
       (word || n)::citext AS a_citext,
       (CASE WHEN word = 'key' COLLATE caseless THEN word ELSE 'key' END || n) COLLATE caseless AS a_collated,
       jsonb_build_object('a', round(n, s)) AS a_jsonb,
       ARRAY[round(n, s), NULL] AS a_array,
       numrange(round(n, s), 99) AS a_range,
       (enum_range(NULL::mood))[n % 3 + 1] AS a_enum,
       ROW((enum_range(NULL::mood))[n % 3 + 1], round(n, s))::reading AS a_composite,
       to_tsvector('simple', word || n) AS a_tsvector,
       ARRAY[n::money] AS unhashable_array
FROM generate_series(0, 399) i,
     LATERAL (SELECT nullif(i % 11, 10) AS n, i % 4 AS s) v,
     LATERAL (SELECT (ARRAY['key', 'KEY', 'Key', 'kEY'])[s + 1] AS word) w;

CREATE TABLE events AS SELECT * FROM samples WITH NO DATA;

-- A group is known by the least and the sum of its ids, whichever spelling it
-- shows; its key must be equal to the batch's.
CREATE PROCEDURE check_keys(keys text, INOUT groups bigint DEFAULT NULL, INOUT wrong bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %1$s, min(id), sum(id) FROM events GROUP BY %1$s', keys);
BEGIN
    TRUNCATE events;
    PERFORM streaming.create_query('grouped', query, output_mode => 'update');
    COMMIT;
    FOR part IN 0..3 LOOP
        -- Each key's first batch has only some of its spellings.
        INSERT INTO events SELECT * FROM samples WHERE width_bucket(id, '{15, 30, 200}'::int[]) = part;
        COMMIT;
        PERFORM streaming.process_all_available('grouped', '3 minutes');
        COMMIT;
        CONTINUE WHEN part <> 1;
        PERFORM streaming.stop_query('grouped');
        COMMIT;
        PERFORM streaming.start_query('grouped');
        COMMIT;
    END LOOP;

    EXECUTE format('SELECT count(*), count(*) FILTER (WHERE stream IS DISTINCT FROM batch)
                    FROM (SELECT min, ROW(%1$s, sum) AS stream FROM grouped) s
                    FULL JOIN (SELECT min, ROW(%1$s, sum) AS batch FROM (%2$s) q) b USING (min)', keys, query)
    INTO groups, wrong;
    PERFORM streaming.drop_query('grouped', drop_sink => true);
END $$;

\pset format unaligned
\pset tuples_only on
SELECT format('CALL check_keys(%L)', attname) FROM pg_attribute WHERE attrelid = 'events'::regclass AND attnum > 1 ORDER BY attnum \gexec

-- Several columns, of mixed alignments.
CALL check_keys('a_bool, a_text, a_int8, a_uuid, a_int2, long_text');
CALL check_keys('a_bool, a_numeric, a_text, a_enum, a_collated, a_tsvector');

-- More columns than an index or a word of NULL bits has.
SELECT streaming.create_query('wide', format('SELECT count(*) FROM events GROUP BY %s', string_agg(format('nullif(id %% 70, %s)', n), ', '))) IS NOT NULL
FROM generate_series(0, 69) n;
SELECT streaming.process_all_available('wide', '3 minutes');
SELECT streaming.stop_query('wide');
INSERT INTO events SELECT * FROM samples;
SELECT streaming.start_query('wide') IS NOT NULL;
SELECT streaming.process_all_available('wide', '3 minutes');
SELECT count, count(*) FROM wide GROUP BY 1 ORDER BY 1;
SELECT streaming.drop_query('wide', drop_sink => true);

DROP SCHEMA keys CASCADE;
