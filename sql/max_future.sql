-- In every operator, a row from a wrong clock is processed and counted, and changes no other result.
\set ECHO none
CREATE SCHEMA max_future;
SET search_path = max_future;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
\i sql/include/operators_by_time.sql
\set ECHO all
CREATE TABLE a (id int, ts timestamptz, k int);
CREATE TABLE b (LIKE a);

-- A wave is an hour of rows, after one that is ten years ahead.
CREATE PROCEDURE add_wave(wave int) LANGUAGE sql AS $$
    INSERT INTO a VALUES (-wave, now() + interval '10 years', 1);
    INSERT INTO b VALUES (-wave, now() + interval '10 years', 1);
    INSERT INTO a SELECT n, timestamptz '2020-01-01' + n * interval '1 minute', pick(n, 1, 4) FROM generate_series(wave * 60, wave * 60 + 59) n;
    INSERT INTO b SELECT n, timestamptz '2020-01-01' + n * interval '1 minute', pick(n, 2, 4) FROM generate_series(wave * 60, wave * 60 + 59) n;
$$;

-- The first wave is history.
DO $$
DECLARE
    operator operators;
    policy text;
    seen text;
    faults text;
BEGIN
    FOR operator IN SELECT * FROM operators ORDER BY name LOOP
        FOREACH policy IN ARRAY CASE WHEN operator.query ~ '@b' THEN '{min, max}' ELSE '{min}' END::text[] LOOP
            TRUNCATE a, b;
            CALL add_wave(1);
            PERFORM streaming.create_query('q', spelled(operator.query), sources_of(operator.query, '@.ts', '1 minute', 25, 25), 'append',
                                           options => operator.options || jsonb_build_object('watermark_policy', policy));
            COMMIT;
            FOR wave IN 2..3 LOOP
                PERFORM streaming.process_all_available('q', '1 minute');
                CALL add_wave(wave);
                COMMIT;
            END LOOP;
            PERFORM streaming.process_all_available('q', '1 minute');
            SELECT format('%s future rows, watermark %s', sum(num_future_rows), q.watermark) INTO seen
            FROM streaming.queries q JOIN streaming.source_progress USING (name) WHERE name = 'q' GROUP BY q.watermark;
            CALL finish(spelled(coalesce(operator.batch, operator.query)), NULL, faults);
            RAISE INFO '%, %: %, %', operator.name, policy, seen, coalesce(nullif(faults, ''), 'right');
        END LOOP;
    END LOOP;
END $$;

-- History that is beyond its own source's max_future is not late either, when another source runs further ahead.
TRUNCATE a, b;
INSERT INTO a SELECT n, now() + n * interval '1 year', 1 FROM generate_series(1, 6) n;
INSERT INTO b VALUES (1, now() + interval '10 years', 1);
SELECT spelled(query) AS both_tables FROM operators WHERE name = 'union' \gset
SELECT streaming.create_query('q', :'both_tables',
           ARRAY[streaming.source('a', 'ts', '0', max_rows_per_batch => 1), streaming.source('b', 'ts', '0', max_future => NULL)],
           'append', options => '{"watermark_policy": "max"}') IS NOT NULL AS created;
CALL finish(:'both_tables', NULL, NULL);

SET client_min_messages = warning;
DROP SCHEMA max_future CASCADE;
