-- Expressions give in a stream what they give in a batch: values, and errors.
CREATE SCHEMA kernels;
SET search_path = kernels;
SET client_min_messages = warning;
SELECT setseed(0.25);

\set ECHO none
\i sql/include/caseless.sql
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

CREATE FUNCTION word(letters text[], most int) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(pick(VARIADIC letters), ''), '') FROM generate_series(1, (random() * most)::int)
$$;

-- Mostly of a few digits, but also at and past the ends of 64 and 128 bits.
CREATE FUNCTION number() RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.15
        THEN pick('0', '-0', '0.000', '1', '1.0', '1.00', '-0.5', '0.5', '2.5', '99.995', '9999.9999', '32767.5', '-32768.4', '2147483647.5',
                  '9223372036854775807', '-9223372036854775808.5', '9007199254740993', '1e35', '1e36', '1e-32', '1e-33', '1e70')
        ELSE concat(pick('', '-'), (random() * 9)::int, word(digits, most), '.' || nullif(word(digits, most), '')) END
    FROM CAST('{0, 0, 0, 1, 2, 3, 4, 5, 5, 7, 9, 9, 9}' AS text[]) digits, coalesce(pick('2', '5', '9', '20')::int, 36) most
$$;

CREATE FUNCTION document(depth int) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(CASE floor(random() * CASE WHEN depth > 0 THEN 8 ELSE 3 END)
        WHEN 0 THEN pick('true', 'false', '1', '1.0', '2', '"a"', '""')::jsonb
        WHEN 1 THEN to_jsonb(number()::numeric)
        WHEN 2 THEN to_jsonb(word('{a, b, é}', 30))
        WHEN 3 THEN (SELECT coalesce(jsonb_agg(document(depth - 1)), '[]') FROM generate_series(1, (random() * 4)::int))
        ELSE (SELECT coalesce(jsonb_object_agg(word('{a, b, 0}', 2), document(depth - 1)), '{}') FROM generate_series(1, (random() * 5)::int)) END, 'null');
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
            '{"k": {"k": [1, "x"]}}', '{"": "empty"}', format('{"k": "%s"}', repeat('7', 200)))::jsonb AS doc,
       document(2) AS a_jsonb, document(1) AS b_jsonb,
       CASE WHEN id % 10 = 0 THEN (SELECT jsonb_object_agg('k' || n, document(0)) FROM generate_series(1, id / 30) n) END AS wide,
       CASE WHEN id % 40 = 0 THEN pick('NaN', 'Infinity', '-Infinity') ELSE number() END::numeric AS a_numeric, number()::numeric AS b_numeric,
       CASE WHEN id % 8 = 0 THEN pick('', '-', '.5', '5.', '1.2.3', ' 7', '+7', '007', '-0.0', 'x') ELSE number() END AS digits,
       word('{a, a, b, A, I, i, é, 語, %, _, "\\", " "}', 8) AS a_word, word('{a, b, B, Z, @, [, `, z, " "}', 20) AS b_word,
       word('{a, " "}', 3)::char(4) AS a_char, word('{a, " "}', 3)::bpchar AS b_char,
       md5(small()::text)::uuid AS a_uuid, md5(small()::text)::uuid AS b_uuid,
       make_interval(months => small() / 9, days => small() * 3, secs => random() * 2e5 - 1e5) AS a_interval,
       pick('1 mon', '30 days', '720 hours', '-1 day', '0')::interval AS b_interval,
       date '2000-01-01' + (random() * 2e6 - 1e6)::int AS any_day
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
FROM unnest('{timestamp, timestamptz}'::text[]) a, unnest('{+, -}'::text[]) operator, unnest('{1 hour, 1 day}'::text[]) span
UNION ALL
SELECT 'arithmetic', format(form, type)
FROM unnest('{a_numeric::%s, digits::%s, b_jsonb::%s}'::text[]) form, unnest('{int2, int4, int8, float8, numeric}'::text[]) type
UNION ALL
SELECT 'arithmetic', unnest(ARRAY['a_numeric / b_numeric', 'a_numeric::numeric(4, 2)', 'a_numeric::numeric(9)', 'a_numeric::numeric(3, 3)',
    'a_numeric::numeric(2, 4)', 'a_numeric::numeric(5, -1)', 'a_numeric::numeric(38, 7)', 'b_jsonb::bool', 'sqrt(a_float8)',
    'a_date + a_int4', 'a_date - a_int4', 'a_date - b_date', 'a_date::timestamp', 'a_timestamp - b_timestamp',
    'to_timestamp(a_float8)', $$date_bin('7 min', a_timestamp, '1999-01-01 00:00:01')$$, $$a_word LIKE 'a\'$$]);

CREATE PROCEDURE add(kind text, lines text) LANGUAGE sql AS $$
    INSERT INTO expressions (kind, expression) SELECT $1, btrim(line) FROM string_to_table(lines, E'\n') line WHERE line <> ''
$$;

INSERT INTO expressions (kind, expression)
SELECT 'value', format('%s %s %s', a, operator, b)
FROM (VALUES ('a_numeric', 'b_numeric'), ('a_numeric', '1.0'), ('a_interval', 'b_interval'), ('a_date', 'b_timestamp')) v(a, b),
     unnest('{=, <>, <, <=, >, >=}'::text[]) operator;
CALL add('value', $$
    a_numeric + b_numeric
    a_numeric - b_numeric
    a_numeric * b_numeric
    a_numeric / nullif(b_numeric, 0)
    a_numeric * (1 - b_numeric) * 1.07 + a_int8 - a_int4 * 0.5 + a_int2 / 7.0
    -a_numeric
    abs(a_numeric)
    round(a_numeric)
    round(a_numeric, p)
    round(a_numeric, 30)
    trunc(a_numeric, p)
    floor(a_numeric)
    ceil(a_numeric)
    a_numeric::float8
    a_numeric IN (1, 0.50, 2.5)
    a_numeric NOT IN (1, NULL)
    greatest(a_numeric, b_numeric, 1.0)
    least(a_numeric, 1.000, b_numeric)
    least(a_float8, b_float8)
    greatest(a_date, b_date)
    nullif(a_text, b_text)
    a_numeric IS NOT DISTINCT FROM b_numeric
    a_float4 IS DISTINCT FROM b_float8
    p < ANY ('{-3, NULL, 2}')
    p >= ALL ('{-3, 2}')
    a_int4 & b_int4 | 8
    a_int2 | b_int2
    round(a_float8)
    floor(a_float8)
    ceil(a_float8)
    trunc(a_float8)
    a_char = b_char
    a_char <> 'a'
    a_char LIKE 'a %'
    a_uuid = b_uuid
    a_uuid <> b_uuid
    length(a_word)
    lower(a_word)
    upper(a_word COLLATE "C")
    lower(b_word)
    upper(a_text)
    starts_with(a_word, 'a')
    starts_with(b_word, a_word)
    a_word LIKE ANY ('{a%, %_é}')
    a_word NOT LIKE ALL ('{a%, %b}')
    a_word LIKE 'a!%%' ESCAPE '!'
    a_text LIKE '%xxxxxxxxxxxxxxxxxxy'
    a_jsonb -> 'a'
    a_jsonb ->> 'b'
    a_jsonb ->> 'ab'
    a_jsonb -> ''
    a_jsonb -> p
    a_jsonb ->> -1
    b_jsonb ->> 0
    a_jsonb #> '{a, 0}'
    a_jsonb #>> '{0}'
    a_jsonb #>> '{-1, b}'
    jsonb_extract_path_text(a_jsonb, 'b', 'a')
    wide ->> 'k1'
    wide -> 'k16'
    wide ->> 'k33'
    wide -> 'k65'
    wide ? 'k40'
    a_jsonb ? 'a'
    a_jsonb ? ''
    a_jsonb @> b_jsonb
    b_jsonb <@ a_jsonb
    a_jsonb @> a_jsonb
    a_jsonb @> '{"a": 1.00}'
    a_jsonb @> '{"b": {}}'
    a_jsonb @> '{"a": [], "b": null}'
    a_jsonb @> '[true]'
    a_jsonb @> '[{}]'
    a_jsonb @> '[[]]'
    a_jsonb @> '1'
    a_jsonb @> '[]'
    doc @> '{"k": {"k": ["x"]}}'
    doc @> '{"k": {"k": "x"}}'
    extract(epoch FROM a_interval)
    date_part('epoch', a_interval)
    extract(epoch FROM a_timestamp)
    date_part('epoch', a_timestamp)
    extract(year FROM any_day)
    extract(month FROM any_day)
    extract(day FROM a_date)
    extract(week FROM any_day)
    extract(century FROM any_day)
    recent - long_ago
    long_ago - recent
    date_bin('1 day 1 s', recent, '2012-01-01')
    to_timestamp(a_int4 / 7::float8)
$$);

INSERT INTO expressions (kind, expression)
SELECT 'pattern', format('%s %s %L', subject, operator, word('{a, a, b, I, %, %, %, _, _, "\\%", "\\_", "\\\\"}'::text[] || extra, 6))
FROM (VALUES ('a_word', 'LIKE', 'é'), ('a_word', 'NOT LIKE', '語'), ('a_word', 'ILIKE', 'i'), ('b_word', 'NOT ILIKE', 'z')) v(subject, operator, extra),
     generate_series(1, 15);

CALL add('form', $$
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
    a_word LIKE b_word
    a_jsonb #>> '{}'
    a_jsonb #> '{a, NULL}'
    greatest(a_text, b_text)
    nullif(a_text COLLATE caseless, 'VIEW')
$$);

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
EXCEPTION WHEN data_exception OR feature_not_supported THEN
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

CREATE FUNCTION obstacles(calls text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.create_query('explained', format('SELECT %s FROM samples', string_agg(format('%s AS e%s', c, n), ', ')), start => false)
    FROM unnest(calls) WITH ORDINALITY u(c, n);
    RETURN QUERY SELECT btrim(line) FROM streaming.explain('explained') line WHERE line ~ 'Row by row|run by PostgreSQL';
    PERFORM streaming.drop_query('explained', drop_sink => true);
END $$;

-- It is kernels that are compared, but for the pattern that ends in an escape.
SELECT obstacles(of_kind(kind)) FROM unnest('{comparison, arithmetic, value, pattern}'::text[]) kind;

CALL compare(of_kind('comparison'), 'true');
CALL compare(of_kind('arithmetic'), 'id <= 150');
CALL compare(of_kind('form'), 'true');
CALL compare(of_kind('tree'), 'true');
CALL compare(of_kind('value'), 'true');
CALL compare(of_kind('pattern'), 'true');

-- Turkish has a capital "i" of its own.
DO $$
DECLARE
    compared bigint;
BEGIN
    IF EXISTS (SELECT FROM pg_collation WHERE collname = 'tr-x-icu') THEN
        CALL compare(ARRAY['upper(a_word COLLATE "tr-x-icu")', 'lower(a_word COLLATE "tr-x-icu")', $q$a_word COLLATE "tr-x-icu" ILIKE '%i%'$q$], 'true', compared);
    END IF;
END $$;

-- The same without the processor's wider instructions.
SELECT format('ALTER DATABASE %I SET streaming.simd = off', current_database()) AS portable,
       format('ALTER DATABASE %I RESET streaming.simd', current_database()) AS wide \gset
:portable;
CALL stream($$SELECT current_setting('streaming.simd') AS simd FROM samples WHERE id = 1$$);
TABLE result;
CALL compare(of_kind('comparison'), 'id <= 1100');
CALL compare(of_kind('arithmetic'), 'id <= 150');
CALL compare(of_kind('tree') || of_kind('value'), 'id <= 300');
:wide;

-- Zones whose clocks change at midnight, by half an hour, by a whole day, or from an offset with seconds.
INSERT INTO expressions (kind, expression)
SELECT 'time', format(form, time)
FROM unnest('{recent, long_ago, recent::timestamp, long_ago::timestamp, a_timestamp}'::text[] ||
            $$CASE WHEN a_timestamptz BETWEEN '1900-01-01' AND '3000-01-01' OR a_timestamptz IN ('infinity', '-infinity') THEN a_timestamptz END$$::text) time,
     unnest(ARRAY['(%s)::date'] || ARRAY(SELECT format('date_trunc(%L, %%s)', unit) FROM unnest('{second, minute, HOUR, day, week}'::text[]) unit)) form;
INSERT INTO expressions (kind, expression)
SELECT 'time', format(form, unit) FROM (VALUES
    ('date_trunc(%L, recent)', '{ms, mons, quarter, year}'::text[]),
    ('extract(%s FROM recent)', '{second, minute, hour, day, dow, week, month, year, epoch}'),
    ('date_part(%L, long_ago)', '{second, hours, doy, year}'),
    ('extract(%s FROM a_timestamp)', '{hour, isodow, year}'),
    ('recent + interval %L', '{1 day, -9 days 1 hour}'),
    ('recent - interval %L', '{30 days}'),
    ('recent AT TIME ZONE %L', '{utc, Europe/Dublin}'),
    ('recent::timestamp AT TIME ZONE %L', '{America/Havana}'),
    ('recent::timestamp::%s', '{timestamptz}'),
    ($$date_trunc('day', recent, %L)$$, '{America/Sao_Paulo}')) v(form, units), unnest(units) unit;
SELECT obstacles(of_kind('time'));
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
SELECT DISTINCT ON (fault, regexp_replace(expression, '[ab]_(int|float)\d', '\1', 'g'))
       expression, id, error AS expected, NULL::text AS actual
FROM outcomes, regexp_replace(error, '".*"|jsonb \w+', '') fault WHERE error IS NOT NULL
ORDER BY fault, regexp_replace(expression, '[ab]_(int|float)\d', '\1', 'g'), random();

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

-- The words differ between majors.
SELECT left(expected, 5) AS sqlstate, bool_and(actual IS NOT DISTINCT FROM expected) AS same FROM errors GROUP BY 1 ORDER BY 1;

-- Unlike WHERE, AND goes on after a NULL.
CALL stream('SELECT nullif(p, 0) < 5 AND 100 / p > 20 AS e FROM samples');

-- The same through PostgreSQL's executor.
SET streaming.vectorize = off;
CALL compare(of_kind('form'), (of_kind('filter'))[1]);
RESET streaming.vectorize;

DROP SCHEMA kernels CASCADE;
