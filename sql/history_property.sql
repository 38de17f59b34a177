-- History is never late, and in time order it needs little state.
\set ECHO none
CREATE SCHEMA history_property;
SET search_path = history_property;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
\i sql/include/operators_by_time.sql
\set ECHO all
CREATE TABLE a (id int, ts timestamptz, k int) PARTITION BY LIST (k);
CREATE TABLE a_even PARTITION OF a FOR VALUES IN (0, 2);
CREATE TABLE a_odd PARTITION OF a DEFAULT;
CREATE TABLE b (id int, ts timestamptz, k int);

-- Each seed picks the tables' sizes and orders, the row limits and the policy.  The query is restarted on its way.
CREATE PROCEDURE fill(name text, seed int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('TRUNCATE %1$I; INSERT INTO %1$I
                    SELECT n, timestamptz ''2020-01-01'' + minute * interval ''1 minute'', pick(n, $1 + 1, 4)
                    FROM generate_series(1, (ARRAY[40, 300, 1300])[1 + pick($1, 1, 3)]) n, pick(n, $1, 300) minute
                    ORDER BY (ARRAY[minute, -minute, n, minute + pick(n, $1 + 2, 30), (minute + 20) %% 300])[1 + pick($1, 2, 5)]', name) USING seed;
END $$;
CREATE FUNCTION row_limit(total bigint, seed int) RETURNS int LANGUAGE sql RETURN total / nullif(pick(seed, 3, 12), 0) + 1;
DO $$
DECLARE
    operator operators;
    seed int := 0;
    faults text;
BEGIN
    FOR operator IN SELECT o.* FROM operators o, generate_series(1, 3) ORDER BY name LOOP
        seed := seed + 1;
        CALL fill('a', seed);
        CALL fill('b', seed + 500);
        COMMIT;
        PERFORM streaming.create_query('q', spelled(operator.query),
                    sources_of(operator.query, '@.ts', '0', row_limit((SELECT count(*) FROM a), seed), row_limit((SELECT count(*) FROM b), seed + 500)),
                    'append', options => operator.options || jsonb_build_object('watermark_policy', (ARRAY['min', 'max'])[1 + seed % 2]));
        COMMIT;
        PERFORM streaming.stop_query('q');
        COMMIT;
        PERFORM streaming.start_query('q');
        COMMIT;
        CALL finish(spelled(coalesce(operator.batch, operator.query)), NULL, faults);
        RAISE INFO 'seed %, %: %', seed, operator.name, coalesce(nullif(faults, ''), 'right');
    END LOOP;
END $$;

-- In time order.  A batch of "b" spans five times the minutes of one of "a", and "b" has a long gap.
DROP TABLE a;
TRUNCATE b;
CREATE TABLE a (LIKE b);
INSERT INTO a SELECT n, timestamptz '2020-01-01' + n * interval '1 minute', pick(n, 1, 4) FROM generate_series(1, 2000) n;
INSERT INTO b SELECT n, timestamptz '2020-01-01' + (n + 800 * (n > 400)::int) * interval '1 minute', pick(n, 2, 4) FROM generate_series(1, 1200) n;
DO $$
DECLARE
    operator operators;
    faults text;
BEGIN
    FOR operator IN SELECT * FROM operators ORDER BY name LOOP
        PERFORM streaming.create_query('q', spelled(operator.query), sources_of(operator.query, '@.ts', '0', 40, 200), 'append',
                                       options => operator.options || '{"retain_batches": 200}');
        COMMIT;
        CALL finish(spelled(coalesce(operator.batch, operator.query)), CASE operator.name WHEN 'union' THEN 110 ELSE 550 END, faults);
        RAISE INFO '%: %', operator.name, coalesce(nullif(faults, ''), 'right');
    END LOOP;
END $$;

-- With no row limit, a huge history is still read in parts, if that lets state go.
CREATE TABLE seconds AS SELECT generate_series(1, 1100000) AS n;
\set hourly 'SELECT window_start, count(*) FROM seconds, streaming.tumble(to_timestamp(n), ''1 hour'') GROUP BY 1'
SELECT streaming.create_query(mode, :'hourly', ARRAY[streaming.source('seconds', 'to_timestamp(n)', '0')], mode) IS NOT NULL AS created
FROM unnest('{append, complete}'::text[]) mode;
SELECT streaming.process_all_available('append'), streaming.process_all_available('complete');
SELECT name, batch_id, num_input_rows, num_output_rows FROM streaming.progress WHERE name IN ('append', 'complete') ORDER BY 1, 2;
SELECT differences('TABLE append', 'SELECT * FROM complete WHERE count >= 3599'), sum(count) FROM complete;
SELECT streaming.drop_query('append'), streaming.drop_query('complete');

SET client_min_messages = warning;
DROP SCHEMA history_property CASCADE;
