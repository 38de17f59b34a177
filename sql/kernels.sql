-- Expressions give in a stream what they give in a batch: values, and errors.
CREATE SCHEMA kernels;
SET search_path = kernels;
SET client_min_messages = warning;
SELECT setseed(0.25);

\getenv source_dir PG_ABS_SRCDIR
\set ECHO none
\i :source_dir/sql/include/caseless.sql
\set ECHO all
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN random() > 0.1 THEN choices[1 + floor(random() * cardinality(choices))] END
$$;
CREATE FUNCTION small() RETURNS int LANGUAGE sql AS $$
    SELECT CASE WHEN random() > 0.1 THEN (random() * 20 - 10)::int END
$$;
CREATE FUNCTION or_zero(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN coalesce(n, 0);
END $$;

-- Two columns of each type hold its extremes; "p", "q" and "r" are tame.
CREATE TABLE samples AS
SELECT id, small() AS p, small()::int8 AS q, small()::int2 AS r, id % 7 AS never_null,
       timestamptz '2011-09-20 00:00+00' + id * interval '143 min 0.25 s' AS recent,
       timestamptz '1883-11-10 00:00+00' + id * interval '601.5 s' AS long_ago,
       pick('t', 'f')::bool AS a_bool, pick('t', 'f')::bool AS b_bool,
       pick(VARIADIC int2s)::int2 AS a_int2, pick(VARIADIC int2s)::int2 AS b_int2,
       pick(VARIADIC int4s)::int4 AS a_int4, pick(VARIADIC int4s)::int4 AS b_int4,
       pick(VARIADIC int8s)::int8 AS a_int8, pick(VARIADIC int8s)::int8 AS b_int8,
       pick(VARIADIC float4s)::float4 AS a_float4, pick(VARIADIC float4s)::float4 AS b_float4,
       pick(VARIADIC float8s)::float8 AS a_float8, pick(VARIADIC float8s)::float8 AS b_float8,
       pick(VARIADIC times)::date AS a_date, pick(VARIADIC times)::date AS b_date,
       pick(VARIADIC times)::timestamp AS a_timestamp, pick(VARIADIC times)::timestamp AS b_timestamp,
       pick(VARIADIC times)::timestamptz AS a_timestamptz, pick(VARIADIC times)::timestamptz AS b_timestamptz,
       pick(VARIADIC texts) AS a_text, pick(VARIADIC texts)::varchar AS b_text,
       pick('{}', '[]', '["k"]', '"k"', '{"k": null}', '{"k": "1.50"}', '{"k": 1.50, "j": 2}', '{"k": true}', '{"j": "k"}',
            '{"k": {"k": [1, "x"]}}', '{"": "empty"}', format('{"k": "%s"}', repeat('7', 200)))::jsonb AS doc
FROM generate_series(1, 2200) id,
     CAST('{0, 1, -1, 2, -2, 181, 182, 32766, 32767, -32767, -32768}' AS text[]) int2s,
     array_cat(int2s, '{32768, -32769, 46341, 2147483647, -2147483647, -2147483648}') int4s,
     array_cat(int4s, '{2147483648, -2147483649, 4294967295, 4294967296, 3037000500,
                        9223372036854775807, -9223372036854775807, -9223372036854775808}') int8s,
     CAST('{0, -0, 0.5, 1.5, -2.5, 1, NaN, Infinity, -Infinity, 3e38, -3e38, 1e-44, 32767.4, 32767.5, -32768.5,
            2147483648, -2147483648, 9223372036854775808, -9223372036854775808}' AS text[]) float4s,
     array_cat(float4s, '{1.7e308, -1.7e308, 5e-324, 1e-50, 1e39, 2147483647.4, 2147483647.5, -2147483648.5}') float8s,
     CAST('{infinity, -infinity, 2024-03-10 01:30, 2024-03-10 03:00, 1969-12-31 23:59:59.999999, 2000-01-01,
            4714-11-24 00:30+00 BC, 294276-12-31 23:30+00}' AS text[]) times,
     array_cat('{"", view, View, "view ", vie, click, é}', ARRAY[repeat('x', 200), repeat('x', 199) || 'y']) texts;

CREATE TABLE expressions (number serial, kind text, expression text);

INSERT INTO expressions (kind, expression)
WITH families(types) AS (VALUES ('{int2, int4, int8}'::text[]), ('{float4, float8}'),
                                ('{date}'), ('{timestamp}'), ('{timestamptz}'), ('{bool}'))
SELECT 'comparison', format('a_%s %s b_%s', a, operator, b)
FROM families, unnest(types) a, unnest(types) b, unnest('{=, <>, <, <=, >, >=}'::text[]) operator
UNION ALL
SELECT 'arithmetic', format('a_%s %s b_%s', a, operator, b)
FROM families, unnest(types) a, unnest(types) b, unnest('{+, -, *, /, %}'::text[]) operator
WHERE a LIKE 'int%' OR (a LIKE 'float%' AND operator <> '%')
UNION ALL
SELECT 'arithmetic', format(form, a)
FROM unnest('{int2, int4, int8, float4, float8}'::text[]) a,
     unnest('{-a_%s, abs(a_%s), a_%s::int2, a_%s::int4, a_%s::int8, a_%s::float4, a_%s::float8}'::text[]) form
UNION ALL
SELECT 'arithmetic', format('a_%s %s interval %L', a, operator, span)
FROM unnest('{timestamp, timestamptz}'::text[]) a, unnest('{+, -}'::text[]) operator, unnest('{1 hour, 1 day}'::text[]) span;

INSERT INTO expressions (kind, expression)
SELECT 'form', btrim(line) FROM string_to_table($$
    a_bool AND b_bool
    a_bool OR b_bool OR p > 0
    NOT (a_bool AND p > 0) OR (b_bool AND q < 0)
    (a_bool AND b_bool) IS NULL
    ARRAY[a_bool IS TRUE, a_bool IS NOT TRUE, a_bool IS FALSE]
    (a_bool IS NOT FALSE)::int + 2 * (a_bool IS UNKNOWN)::int + 4 * (a_bool IS NOT UNKNOWN)::int
    (a_bool IS TRUE)::int + 2 * (a_bool IS NOT TRUE)::int + 4 * (a_bool IS FALSE)::int
    a_text IS NOT NULL
    ROW(p, q) IS NULL
    p::bool
    p = 0 OR 100 / p > 20
    never_null <> 0 AND 100 / never_null > 20
    CASE WHEN p = 0 THEN NULL WHEN p > 0 THEN 100 / p ELSE q END
    CASE WHEN a_bool THEN a_text WHEN b_bool THEN 'constant' END
    CASE p WHEN 1 THEN 'one' WHEN q THEN 'q' WHEN 0 THEN 'zero' ELSE (10 / p)::text END
    CASE a_text WHEN 'view' THEN 1 WHEN b_text THEN 2 END
    CASE p WHEN CASE q WHEN 1 THEN 2 ELSE 3 END THEN 1 WHEN 2.0 THEN 2 WHEN greatest(q, r) THEN 3 END
    CASE ARRAY[p] WHEN ARRAY[q]::int[] THEN 1 ELSE 0 END
    CASE WHEN id < 0 THEN 1 / (extract(year FROM now())::int * 0) ELSE 1 END
    coalesce(p, q, r)
    coalesce(never_null, 1 / (id - id))
    coalesce(a_text, b_text, 'neither')
    a_text = b_text
    a_text <> 'view'
    b_text = '' COLLATE "C"
    a_text = 'view' COLLATE caseless
    a_text COLLATE caseless IN ('VIEW', 'CLICK')
    p IN (1, 2, 3, -4, 9)
    r NOT IN (1, 2, 100000)
    q IN (1, NULL, 2)
    q NOT IN (1, NULL, 2)
    p = ANY ('{}'::int[])
    p <> ALL ('{NULL}'::int[])
    p = ALL ('{1, 1}'::int[])
    a_int2 = ANY ('{-32768, 32768, 4294967295}'::int8[])
    a_float4 = ANY ('{NaN, -0, 1.5, 1e39}'::float8[])
    a_float8 NOT IN ('NaN', 0, 'Infinity')
    a_date IN ('infinity', '2000-01-01')
    b_text IN ('view', '', 'é')
    a_text NOT IN ('view', 'click', NULL)
    doc -> 'k'
    doc ->> 'k'
    doc ->> ''
    doc -> 'k' ->> 'k'
    doc ->> 0
    CASE WHEN doc ->> 'k' ~ '^[0-9]' THEN (doc ->> 'k')::numeric END
    upper(a_text) = 'VIEW'
    concat(a_text, p, NULL, doc)
    or_zero(p) + q
    hashint4(p) < 0
    hashint4(p)::int8 + 1
    nullif(p, 0) * greatest(q, r) - length(a_text)
    p IS DISTINCT FROM q
    p::numeric / 3 + q
    a_timestamptz < now() - interval '1 hour'
    (random() * 0)::int + p
$$, E'\n') line WHERE line <> '';

-- Random trees, whose divisions only the order of evaluation keeps from failing.
CREATE FUNCTION random_tree(type text, depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    forms text[] := CASE
        WHEN depth = 0 AND type = 'N' THEN '{p, q, r, never_null, 2}'::text[]
        WHEN depth = 0 THEN '{a_bool, b_bool}'
        WHEN type = 'N' THEN ARRAY['#N + #N', '#N - #N', '#N % 5 * #N', 'coalesce(#N, #N)', 'or_zero((#N % 99)::int)',
                                   'least(#N, #N)', 'CASE WHEN #B THEN #N WHEN #B THEN #N END',
                                   'CASE #N WHEN #N THEN #N ELSE #N END', 'CASE WHEN q <> 0 THEN #N / q END']
        ELSE ARRAY['#B AND #B', '#B OR #B', 'NOT #B', '#N < #N', '#N = #N', '#N IS NULL', '#B IS NOT TRUE',
                   '#N IN (0, 1, 2)', 'never_null = 0 OR #N / never_null > 0'] END;
    tree text := forms[1 + floor(random() * cardinality(forms))];
BEGIN
    WHILE tree LIKE '%#%' LOOP
        tree := regexp_replace(tree, '#.', random_tree(substring(tree FROM '#(.)'), depth - 1));
    END LOOP;
    RETURN '(' || tree || ')';
END $$;

INSERT INTO expressions (kind, expression)
SELECT 'tree', random_tree(type, 3) FROM unnest('{N, B}'::text[]) type, generate_series(1, 50);

-- WHERE, unlike AND, gives up on a row at the first NULL.
INSERT INTO expressions (kind, expression)
VALUES ('filter', 'nullif(p, 0) < 5 AND 100 / p > 20'), ('filter', 'id < 0'), ('filter', 'a_bool'),
       ('filter', $$a_text = 'view' AND (b_bool OR doc ->> 'k' IS NULL)$$);
INSERT INTO expressions (kind, expression) SELECT 'filter', random_tree('B', 3) FROM generate_series(1, 6);

-- What each operation raises in a batch for each of the first rows.
CREATE FUNCTION error_of(expression text, id int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s FROM samples WHERE id = $1', expression) USING id;
    RETURN NULL;
EXCEPTION WHEN data_exception THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

CREATE UNIQUE INDEX ON samples (id);
CREATE TABLE outcomes AS
SELECT number, expression, id, error_of(expression, id) AS error
FROM expressions, generate_series(1, 150) id WHERE kind = 'arithmetic';

-- Arithmetic is compared on the rows that it can take.
UPDATE expressions e SET expression = format('CASE WHEN id = ANY (%L::int[]) THEN %s END',
    ARRAY(SELECT id FROM outcomes o WHERE o.number = e.number AND error IS NULL), expression)
WHERE kind = 'arithmetic';

-- Runs a SELECT as a stream, into table "result", and gives its error.
CREATE PROCEDURE stream(query text, INOUT error text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS result;
    PERFORM streaming.create_query('kernels', query, sink => 'result', trigger => 'available_now');
    COMMIT;
    BEGIN
        PERFORM streaming.await_termination('kernels', '3 minutes');
    EXCEPTION WHEN OTHERS THEN
        SELECT error_sqlstate || ' ' || error_message INTO STRICT error FROM streaming.queries WHERE name = 'kernels';
    END;
    PERFORM streaming.drop_query('kernels');
    COMMIT;
END $$;

CREATE PROCEDURE compare(calls text[], condition text, INOUT compared bigint DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT id, %s FROM samples WHERE %s',
                         (SELECT string_agg(format('%s AS e%s', c, n), ', ') FROM unnest(calls) WITH ORDINALITY u(c, n)),
                         condition);
    texts text := (SELECT string_agg(format('e%s::text', n), ', ') FROM generate_subscripts(calls, 1) n);
    error text;
    difference text;
BEGIN
    CALL stream(query, error);
    EXECUTE format('SELECT count(*), min(format(''%%s, row %%s: %%L, not %%L'', call, id, actual, expected))
                                     FILTER (WHERE actual IS DISTINCT FROM expected)
                    FROM (SELECT id, ARRAY[%1$s] AS results FROM (%2$s OFFSET 0) q) b
                    FULL JOIN (SELECT id, ARRAY[%1$s] AS results FROM result) s USING (id),
                    LATERAL (SELECT unnest($1), unnest(b.results), unnest(s.results)) u(call, expected, actual)', texts, query)
    INTO compared, difference USING calls;
    IF coalesce(error, difference) IS NOT NULL THEN
        RAISE WARNING '% where %', coalesce(error, difference), condition;
    END IF;
END $$;

CREATE FUNCTION of_kind(text) RETURNS text[] LANGUAGE sql AS $$
    SELECT array_agg(expression ORDER BY number) FROM expressions WHERE kind = $1
$$;

-- It is kernels that are compared.
SELECT streaming.create_query('explained', $$
    SELECT CASE WHEN a_text = 'view' OR p IN (1, 2) THEN -a_float4 * q END AS number, doc ->> 'k' AS field,
           recent::date AS day, date_trunc('hour', recent) AS hour
    FROM samples WHERE a_timestamptz + interval '1 hour' < b_timestamptz $$, start => false) IS NOT NULL AS created;
SELECT count(*) AS vectorized_steps FROM streaming.explain('explained') line WHERE line LIKE '%(vectorized)';
SELECT streaming.drop_query('explained');

CALL compare(of_kind('comparison'), 'true');
CALL compare(of_kind('arithmetic'), 'id <= 150');
CALL compare(of_kind('form'), 'true');
CALL compare(of_kind('tree'), 'true');

-- Zones whose clocks change at midnight, by half an hour, by a whole day, or from an offset with seconds.
INSERT INTO expressions (kind, expression)
SELECT 'time', format(form, time)
FROM unnest('{recent, long_ago, recent::timestamp, long_ago::timestamp, a_timestamp}'::text[] ||
            $$CASE WHEN a_timestamptz BETWEEN '1900-01-01' AND '3000-01-01' OR NOT isfinite(a_timestamptz) THEN a_timestamptz END$$::text) time,
     unnest(ARRAY['(%s)::date'] || ARRAY(SELECT format('date_trunc(%L, %%s)', unit) FROM unnest('{second, minute, HOUR, day, week}'::text[]) unit)) form;
DO $$
DECLARE
    zone text;
    compared bigint;
BEGIN
    FOREACH zone IN ARRAY '{UTC, America/New_York, America/Sao_Paulo, America/Havana, Australia/Lord_Howe, Pacific/Apia, Asia/Kathmandu}'::text[] LOOP
        PERFORM set_config('TimeZone', zone, false);
        CALL compare(of_kind('time'), 'true', compared);
        ASSERT compared > 0;
    END LOOP;
END $$;
RESET TimeZone;

DO $$
DECLARE
    condition text;
    compared bigint;
BEGIN
    FOREACH condition IN ARRAY of_kind('filter') LOOP
        CALL compare('{id}', condition, compared);
    END LOOP;
END $$;

-- Each kernel raises each of its errors, for one row among rows that it skips.
CREATE TABLE errors AS
SELECT DISTINCT ON (error, regexp_replace(expression, '[ab]_(int|float)\d', '\1', 'g'))
       expression, id, error AS expected, NULL::text AS actual
FROM outcomes WHERE error IS NOT NULL
ORDER BY error, regexp_replace(expression, '[ab]_(int|float)\d', '\1', 'g'), random();

DO $$
DECLARE
    sample errors;
BEGIN
    FOREACH sample IN ARRAY ARRAY(SELECT e FROM errors e) LOOP
        CALL stream(format('SELECT CASE WHEN id = %s THEN %s END AS e FROM samples', sample.id, sample.expression),
                    sample.actual);
        UPDATE errors SET actual = sample.actual WHERE (expression, id) = (sample.expression, sample.id);
        COMMIT;
    END LOOP;
END $$;

SELECT expected, bool_and(actual IS NOT DISTINCT FROM expected) AS same FROM errors GROUP BY 1 ORDER BY 1;

-- Unlike WHERE, AND goes on after a NULL.
CALL stream('SELECT nullif(p, 0) < 5 AND 100 / p > 20 AS e FROM samples');

-- The same through PostgreSQL's executor.
SET streaming.vectorize = off;
CALL compare(of_kind('form'), (of_kind('filter'))[1]);
RESET streaming.vectorize;

DROP SCHEMA kernels CASCADE;
