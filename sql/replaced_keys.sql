-- A view that computes a key in another way, from the same columns, must not take over the state.
\set ECHO none
\set schema replaced_keys
\i sql/include/begin.sql
SET client_min_messages = error;
\set ECHO all
CREATE TABLE t (a boolean, b boolean);

CREATE FUNCTION outcome_of_change(before text, after text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE VIEW v AS SELECT %s AS k FROM t', before);
    PERFORM streaming.create_query('q', 'SELECT k, count(*) FROM v GROUP BY k', start => false);
    EXECUTE format('CREATE OR REPLACE VIEW v AS SELECT %s AS k FROM t', after);
    PERFORM streaming.explain('q');
    RAISE 'fits';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;

SELECT before, after, outcome_of_change(before, after)
FROM (VALUES ('greatest(a, b)', 'GREATEST(t.a, t.b)'), ('greatest(a, b)', 'least(a, b)'), ('least(a, b)', 'coalesce(a, b)'),
             ('coalesce(a, b)', 'nullif(a, b)'), ('nullif(a, b)', 'a AND b'), ('a IS TRUE', 'a IS FALSE'),
             ('a = ANY (ARRAY[b])', 'a = ALL (ARRAY[b])'), ('a AND b', 'a IS DISTINCT FROM b'),
             ('a AND b AND a', 'CASE WHEN a THEN b ELSE a END'), ('a::int * float8 ''1.5''', 'a::int * float8 ''2.5''')) change (before, after);

DROP SCHEMA replaced_keys CASCADE;
