-- Values of every kind of type pass through history, capture and a sink unchanged.
CREATE SCHEMA types;
SET search_path = types;
SET client_min_messages = warning;

CREATE TYPE mood AS ENUM ('sad', '', 'ok', 'très "bien"');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN moods AS mood[];
CREATE TYPE mood_range AS RANGE (subtype = mood, multirange_type_name = mood_multirange);
CREATE TYPE text_range AS RANGE (subtype = text);
CREATE TYPE person AS (name text, mood mood, age positive);
CREATE TYPE team AS (members person[], span mood_range, leader person);
CREATE TYPE nothing AS ();
CREATE FUNCTION likes(mood, person) RETURNS bool LANGUAGE sql AS 'SELECT true';
CREATE OPERATOR ### (leftarg = mood, rightarg = person, function = likes);
CREATE COLLATION bytes FROM "C";

-- Every fifth row is all NULLs.
CREATE FUNCTION sample(n int, OUT id int,
    OUT a_bool bool, OUT a_char "char", OUT a_int2 int2, OUT a_int4 int4, OUT a_int8 int8, OUT a_oid oid,
    OUT a_float4 float4, OUT a_float8 float8, OUT a_numeric numeric, OUT a_time timestamptz,
    OUT a_interval interval, OUT a_uuid uuid, OUT a_name name, OUT a_tid tid, OUT a_macaddr macaddr,
    OUT few_texts text, OUT many_texts text, OUT a_jsonb jsonb, OUT a_path path, OUT a_tsquery tsquery,
    OUT a_int2vector int2vector, OUT a_array float8[], OUT a_range numrange, OUT a_multirange int4multirange,
    OUT a_mood mood, OUT a_positive positive, OUT positives positive[], OUT some_moods moods,
    OUT a_mood_range mood_range, OUT a_mood_multirange mood_multirange, OUT a_text_range text_range,
    OUT a_person person, OUT a_team team, OUT a_nothing nothing,
    OUT a_regclass regclass, OUT regtypes regtype[], OUT a_regprocedure regprocedure, OUT a_regoperator regoperator,
    OUT a_regconfig regconfig, OUT a_regcollation regcollation, OUT a_regnamespace regnamespace, OUT a_regrole regrole)
LANGUAGE plpgsql AS $$
BEGIN
    id := n;
    IF n % 5 = 0 THEN
        RETURN;
    END IF;
    a_bool := n % 2 = 0;
    a_char := (n % 256 - 128)::"char";
    a_int2 := n % 200 - 100;
    a_int4 := n * n - 1000;
    a_int8 := CASE n WHEN 998 THEN -9223372036854775808 WHEN 999 THEN 9223372036854775807 ELSE n::int8 * n * n END;
    a_oid := 2147483000::int8 + n;
    a_float4 := ('{-0, NaN, 1.5, -Infinity}'::float4[])[n % 4 + 1];
    a_float8 := n / -7.0;
    a_numeric := round(n / 7.0, n % 4);
    a_time := '2024-01-01 00:00+00'::timestamptz + n * interval '1 second';
    a_interval := make_interval(months => n % 3, secs => n % 2);
    a_uuid := md5(n::text);
    a_name := 'name ' || n % 300;
    a_tid := format('(%s,1)', n);
    a_macaddr := '08:00:2b:01:02:03';
    few_texts := repeat('x', n % 20) || n % 3 || repeat('x', n % 20);
    many_texts := repeat('é', n % 70) || n;
    a_jsonb := jsonb_build_object('n', n, 'pad', repeat('p', n % 150));
    a_path := format('[(0,0),(%s,1)]', n);
    a_tsquery := 'a & b' || n;
    a_int2vector := '1 2 ' || n % 3;
    a_array := ARRAY[[n, NULL], [0.5, 1]];
    a_range := numrange(-n, nullif(n % 3, 0));
    a_multirange := int4multirange(int4range(0, n % 3), int4range(5, 5 + n));
    a_mood := (enum_range(NULL::mood))[n % 4 + 1];
    a_positive := n;
    positives := CASE WHEN n % 2 = 0 THEN '{}' ELSE ARRAY[n, NULL] END;
    some_moods := format('[-1:0][3:4]={{ok,NULL},{sad,%s}}', ('{sad, ok}'::text[])[n % 2 + 1]);
    a_mood_range := CASE n % 3 WHEN 0 THEN 'empty' WHEN 1 THEN mood_range(NULL, a_mood) ELSE mood_range('sad', a_mood, '(]') END;
    a_mood_multirange := mood_multirange(a_mood_range, '[ok,)');
    a_text_range := text_range('', many_texts);
    a_person := ROW(nullif(few_texts, '0'), a_mood, nullif(n % 3, 0));
    a_team := ROW(ARRAY[a_person, NULL, ROW(NULL, NULL, NULL)::person], a_mood_range, a_person);
    a_nothing := '()';
    a_regclass := ('{pg_class, person, 0, 4000000000}'::regclass[])[n % 4 + 1];
    regtypes := '{mood, int4, "person[]"}';
    a_regprocedure := 'likes(mood, person)';
    a_regoperator := '###(mood, person)';
    a_regconfig := 'english';
    a_regcollation := 'bytes';
    a_regnamespace := 'types';
    a_regrole := current_user::text;
END $$;

CREATE TABLE everything AS SELECT s.* FROM generate_series(1, 300) n, sample(n) s;
SELECT streaming.create_query('copied', 'SELECT * FROM everything') IS NOT NULL AS created;

INSERT INTO everything SELECT s.* FROM generate_series(301, 1500) n, sample(n) s;
INSERT INTO everything SELECT * FROM sample(1501);
INSERT INTO everything SELECT * FROM sample(1505);
INSERT INTO everything SELECT s.* FROM generate_series(1510, 1600, 5) n, sample(n) s;

-- Compressed and external values, also inside a row, and larger than a chunk.
INSERT INTO everything (id, few_texts, many_texts, a_person, some_moods)
SELECT 2000 + n, repeat('compressible ', 400 * n * n * n), noise, ROW(noise, 'ok', n)::person, array_fill('ok'::mood, ARRAY[3000 * n])
FROM generate_series(1, 5) n, LATERAL (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 2000 * n) i) s(noise);
INSERT INTO everything (id, few_texts, many_texts, a_person)
SELECT id + 10, few_texts, many_texts, ROW(few_texts, 'ok', 1)::person FROM everything WHERE id > 2000;

CREATE VIEW differences AS
SELECT count(*) AS compared, count(*) FILTER (WHERE e::text IS DISTINCT FROM c::text) AS different
FROM everything e FULL JOIN copied c USING (id);

SELECT streaming.process_all_available('copied', '3 minutes');
SELECT * FROM differences;

-- Types and names change while a backlog waits.
SELECT streaming.stop_query('copied');
INSERT INTO everything SELECT s.* FROM generate_series(3001, 3020) n, sample(n) s;
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
ALTER TYPE mood ADD VALUE 'fine' AFTER 'ok';
ALTER TYPE person DROP ATTRIBUTE age, ADD ATTRIBUTE age text, ADD ATTRIBUTE height float8;
ALTER TYPE person RENAME ATTRIBUTE name TO nickname;
ALTER FUNCTION likes RENAME TO loves;
INSERT INTO everything (id, a_mood, a_person) VALUES (3021, 'fine', ROW('new', 'blue', 'young', 1.8));

SELECT streaming.start_query('copied') IS NOT NULL AS started;
SELECT streaming.process_all_available('copied', '3 minutes');
SELECT * FROM differences;
SELECT id, a_mood, a_person, a_regprocedure FROM copied WHERE id IN (3004, 3021) ORDER BY id;

SELECT streaming.drop_query('copied');
DROP SCHEMA types CASCADE;
