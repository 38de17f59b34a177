-- For random pairs of aggregations, alter_query either refuses, or gives what the batch SELECT does.
\set ECHO none
\set schema alter_property
\i sql/include/begin.sql
\i sql/include/alter_check.sql
\pset null NULL
\set ECHO all

-- Each part of the second query is the first one's, unless a draw changes it.
CREATE FUNCTION part(seed int, salt int, is_second boolean, odds int, VARIADIC choices text[]) RETURNS text LANGUAGE sql
    RETURN choices[1 + pick(seed, CASE WHEN is_second AND pick(seed, salt + 30, odds) = 0 THEN salt + 60 ELSE salt END, cardinality(choices))];

CREATE FUNCTION drawn(seed int, is_second boolean, OUT key text, OUT items text, OUT filter text, OUT having_ text, OUT calls text[]) LANGUAGE sql AS $$
    SELECT part(seed, 1, is_second, 4, 'k', 'k / 2', 'k::int2 % 4', 'k + (p).x', 'k + (p).y', 'k + xs[1]', 'k + xs[2]', 'k + (j->>''a'')::int', 'k + minute'),
           part(seed, 2, is_second, 2, 't', '(TABLE t) t', '(SELECT * FROM t JOIN names USING (k)) t') ||
               part(seed, 3, is_second, 4, ', streaming.tumble(ts, ''1 minute'')', ', streaming.tumble(ts, ''2 minutes'')') ||
               ', LATERAL (SELECT extract(minute FROM window_start)::int AS minute) m',
           part(seed, 4, is_second, 2, 'true', 'v > 2', 'w IS NOT NULL', 's <> ''a'''),
           part(seed, 5, is_second, 2, 'true', 'count(*) > 2', 'count(*) % 2 = 0'),
           ARRAY(SELECT call
                 FROM unnest(ARRAY['sum(v)', 'avg(w)', 'max(s)', 'count(DISTINCT v)', 'sum(DISTINCT w)', 'array_agg(v ORDER BY ts)',
                                   'count(*) FILTER (WHERE w > 2)', 'bit_or(v)', 'min(v::numeric)']) WITH ORDINALITY c (call, n)
                 WHERE part(seed, 10 + n::int, is_second, 4, 'in', 'out') = 'in' ORDER BY pick(seed + is_second::int, n::int, 100), n)
$$;

-- "known" are the aggregates that the first wave's groups have.
CREATE FUNCTION select_of(shape record, filter text, known text[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN format('SELECT %s AS key, count(*) %s FROM %s WHERE %s GROUP BY 1 HAVING %s', shape.key,
                  (SELECT string_agg(format(CASE WHEN call = ANY (known) THEN ', %s AS %1$I' ELSE ', CASE WHEN min(wave) > 1 THEN %s END AS %1$I' END, call), '')
                   FROM unnest(shape.calls) call), shape.items, filter, shape.having_);
END $$;

CREATE TABLE outcomes (seed int, outcome text);
DO $$
DECLARE
    before record;
    after record;
    fits boolean;
    result text;
BEGIN
    FOR seed IN 1..30 LOOP
        before := drawn(seed, false);
        after := drawn(seed, true);
        fits := before.key = after.key AND (before.calls @> after.calls OR before.calls <@ after.calls) AND
                (before.key <> 'k + minute' OR (before.items ~ '1 minute') = (after.items ~ '1 minute'));
        CALL begin_with(select_of(before, before.filter, before.calls), 'complete',
                        options => jsonb_build_object('state_provider', part(seed, 6, false, 1, 'memory', 'btree')));
        BEGIN
            PERFORM streaming.alter_query('q', select_of(after, after.filter, after.calls));
            result := CASE WHEN fits THEN 'kept' ELSE 'wrongly kept' END;
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            result := CASE WHEN fits THEN SQLERRM ELSE 'refused' END;
        END;
        CALL run_wave(2);
        INSERT INTO outcomes
        SELECT seed, result || substring(differences(CASE result
            WHEN 'refused' THEN select_of(before, before.filter, before.calls)
            ELSE select_of(after, format('CASE wave WHEN 1 THEN %s ELSE %s END', before.filter, after.filter), before.calls) END) FROM ',.*');
    END LOOP;
END $$;
SELECT outcome, array_agg(seed ORDER BY seed) FROM outcomes GROUP BY 1 ORDER BY 1;

DROP SCHEMA alter_property CASCADE;
