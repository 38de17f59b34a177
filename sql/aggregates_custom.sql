-- Users' own aggregates give the same results in a stream as in a batch.
CREATE SCHEMA aggregates_custom;
SET search_path = aggregates_custom;
SET client_min_messages = error;
SET jit = off;
\set ECHO none
\i sql/include/aggregate_check.sql
\set ECHO all

CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
CREATE TYPE tally AS (n int, last mood);
SELECT setseed(0.5);
CREATE TABLE samples AS
SELECT id, id % 7 AS g, timestamptz '2024-01-01 00:00+00' + id * interval '2 seconds' AS ts,
       CASE WHEN random() < 0.8 AND id % 7 <> 6 THEN floor(random() * 100)::int END AS n,
       (enum_range(NULL::mood))[1 + floor(random() * 4)] AS mood
FROM generate_series(0, 199) id;
CREATE TABLE events (LIKE samples);

-- Strict, so the first value is the state; and with an initial value.
CREATE AGGREGATE glue(text) (sfunc = textcat, stype = text);
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = 1000);

-- A strict function that returns NULL is not called again.
CREATE FUNCTION add_unless_large(int, int) RETURNS int STRICT RETURN CASE WHEN $2 < 97 THEN $1 + $2 END;
CREATE AGGREGATE fragile(int) (sfunc = add_unless_large, stype = int, combinefunc = int4pl, parallel = safe);

-- Not strict, with a combine function that is.
CREATE AGGREGATE lenient(int) (sfunc = int4_sum, stype = int8, combinefunc = int8pl, parallel = safe);

-- Polymorphic, with an expanded array as its state.
CREATE AGGREGATE collect(anycompatible) (sfunc = array_append, stype = anycompatiblearray, initcond = '{}');

-- A composite state, changed in PL/pgSQL.
CREATE FUNCTION tally_step(state tally, m mood) RETURNS tally LANGUAGE plpgsql AS $$
BEGIN
    state.n := state.n + 1;
    state.last := coalesce(m, state.last);
    RETURN state;
END $$;
CREATE AGGREGATE tally_of(mood) (sfunc = tally_step, stype = tally, initcond = '(0,)');

-- Variadic, with no arguments, and with extra arguments for the final function.
CREATE FUNCTION note(text, VARIADIC int[]) RETURNS text RETURN concat($1, $2);
CREATE AGGREGATE notes(VARIADIC int[]) (sfunc = note, stype = text);
CREATE AGGREGATE row_count(*) (sfunc = int8inc, stype = int8, initcond = 0);
CREATE AGGREGATE gather(anynonarray) (sfunc = array_agg_transfn, stype = internal,
                                      finalfunc = array_agg_finalfn, finalfunc_extra);

-- An ordered set, whose final function destroys its state.
CREATE AGGREGATE quantile(float8 ORDER BY anyelement) (
    sfunc = ordered_set_transition, stype = internal, finalfunc = percentile_disc_final, finalfunc_extra);

CALL check_aggregates(ARRAY[
    'glue(n::text)', 'glue(DISTINCT n::text)', 'total(n)', 'total(n) FILTER (WHERE n > 95)', 'fragile(n)', 'lenient(n)',
    'collect(mood)', 'collect(n::text)', 'collect(n ORDER BY mood, id DESC)', 'tally_of(mood)', 'notes(n, id)',
    'row_count(*)', 'gather(mood)', 'quantile(0.5) WITHIN GROUP (ORDER BY mood)']);

\set hop ', streaming.hop(ts, ''3 minutes'', ''1 minute'')'
CALL check_aggregates(ARRAY['fragile(n)', 'lenient(n)'], 'window_start, g', :'hop');
CALL check_aggregates(ARRAY['total(n)', 'glue(n::text)', 'tally_of(mood)'], 'window_start, g', :'hop');

DROP SCHEMA aggregates_custom CASCADE;
