-- Some errors are about a row although their SQLSTATE does not say so.
\set ECHO none
\set schema skip_kinds
\i sql/include/begin.sql
SET client_min_messages = error;
\set ECHO all
CREATE TABLE texts (id int, kind text, value text);
INSERT INTO texts VALUES
    (1, 'key', 'a'), (2, 'key', (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 200) g)),
    (3, 'key', (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 900) g)), (4, 'key', 'b'),
    (5, 'tsquery', 'a & b'), (6, 'tsquery', 'a & & b'), (7, 'tsvector', 'a:1'), (8, 'tsvector', 'a:x'),
    (9, 'jsonpath', '$.a'), (10, 'jsonpath', '$.['), (11, 'json', '[]'), (12, 'json', repeat('[', 200000)),
    (13, 'pad', '1'), (14, 'pad', '2000000000'), (15, 'case', 'known'), (16, 'case', 'other');
CREATE FUNCTION known(value text) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN CASE value WHEN 'known' THEN RETURN true; END CASE; END $$;
CREATE TABLE kept (id int, key text UNIQUE);

SELECT FROM streaming.create_query('kept', $$
    SELECT id, CASE kind WHEN 'key' THEN value END AS key FROM texts
    WHERE CASE kind WHEN 'tsquery' THEN value::tsquery IS NOT NULL WHEN 'tsvector' THEN value::tsvector IS NOT NULL
                    WHEN 'jsonpath' THEN value::jsonpath IS NOT NULL WHEN 'json' THEN value::jsonb IS NOT NULL
                    WHEN 'pad' THEN repeat('x', value::int) <> '' WHEN 'case' THEN known(value) ELSE true END $$,
    sink => 'kept', options => '{"on_error": "skip", "rejects": "lost"}');
SELECT FROM streaming.process_all_available('kept');
SELECT array_agg(id ORDER BY id) FROM kept;
SELECT array_agg(data -> 'id' ORDER BY data -> 'id') FROM lost;
SELECT FROM streaming.drop_query('kept');

-- The same SQLSTATEs from elsewhere fail the query.
CREATE FUNCTION run(command text, id int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN EXECUTE command; RETURN id; END $$;
SELECT FROM streaming.create_query('typo', $$ SELECT run('SELEKT', id) FROM texts $$, options => '{"on_error": "skip"}');
SELECT FROM streaming.create_query('at_limit', $$ SELECT run('DO $do$ BEGIN RAISE program_limit_exceeded; END $do$', id) FROM texts $$,
                                   options => '{"on_error": "skip"}');
\set VERBOSITY sqlstate
SELECT FROM streaming.process_all_available('typo');
SELECT FROM streaming.process_all_available('at_limit');
SELECT FROM streaming.drop_query('typo');
SELECT FROM streaming.drop_query('at_limit');
DROP SCHEMA skip_kinds CASCADE;
