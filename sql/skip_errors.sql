-- on_error = skip: each result must equal its SELECT over the good rows alone.
\set ECHO none
\set schema skip_errors
\i sql/include/begin.sql
\i sql/include/differences.sql
SET client_min_messages = error;
SET timezone = 'UTC';
\set ECHO all
CREATE TABLE events (id int, k int, at text, amount text, parts int);
CREATE TABLE good (LIKE events);
CREATE TABLE names AS SELECT g % 7 AS k, 'name ' || g AS name FROM generate_series(1, 14) g;
CREATE FUNCTION checked(amount text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF amount !~ '^\d+$' THEN RAISE 'no amount: %', amount; END IF;
    RETURN amount::int;
END $$;

-- A bad row has a bad amount, or a bad time.  Its time is far ahead, where it would make later rows late.
CREATE PROCEDURE add(first int, count int, bad_share float8) LANGUAGE sql AS $$
    WITH drawn AS (SELECT id, random() < bad_share AS bad, random() < 0.3 AS in_time FROM generate_series(first, first + count - 1) id),
    added AS (
        INSERT INTO events
        SELECT id, (random() * 8)::int,
               CASE WHEN bad AND in_time THEN 'soon' ELSE (timestamp '2024-01-01' + CASE WHEN bad THEN 9999999 ELSE id END * interval '1 s')::text END,
               CASE WHEN bad AND NOT in_time THEN 'n/a' WHEN random() > 0.1 THEN (random() * 99)::int::text END, 1 + id % 3
        FROM drawn RETURNING *)
    INSERT INTO good SELECT * FROM added WHERE at <> 'soon' AND amount IS DISTINCT FROM 'n/a'
$$;

CREATE TABLE cases (name text, query text);
INSERT INTO cases VALUES
    ('filter', 'SELECT id, at FROM %1$s WHERE coalesce(amount::int, 0) < 50'),
    ('raise', 'SELECT k, sum(checked(amount)), max(at) FROM %1$s GROUP BY k'),
    ('key', 'SELECT DISTINCT amount::int %% 50 AS a, k FROM %1$s'),
    ('filter_clause', 'SELECT k, count(*) FILTER (WHERE amount::int > 9) FROM %1$s GROUP BY k'),
    ('hop', $$SELECT window_start, sum(amount::int) FROM %1$s, streaming.hop(at::timestamp, '3 min', '1 min') GROUP BY 1$$),
    ('hop_rows', $$SELECT id, window_start, amount::int FROM %1$s, streaming.hop(at::timestamp, '3 min', '1 min')$$),
    ('lookup', 'SELECT id, name, amount::int FROM %1$s LEFT JOIN names USING (k)'),
    ('expansion', 'SELECT id, g, CASE WHEN g = parts THEN amount::int END AS a FROM %1$s, generate_series(1, parts) g'),
    ('union', 'SELECT k, sum(v) FROM (SELECT k, id AS v FROM %1$s UNION ALL SELECT k, amount::int FROM %1$s) u GROUP BY k'),
    ('join_condition', 'SELECT a.id FROM %1$s a JOIN %1$s b ON a.id = b.id AND b.amount::int > 9'),
    ('join', 'SELECT a.id, b.k FROM %1$s a JOIN %1$s b ON a.id = b.id + coalesce(b.amount::int, 0)');

-- History, a clean stretch, few bad rows, only bad rows, and small transactions.
CREATE PROCEDURE run_cases(provider text, seed float8, INOUT faults text = '') LANGUAGE plpgsql AS $$
DECLARE
    c record;
BEGIN
    TRUNCATE events, good;
    PERFORM setseed(seed);
    CALL add(1, 1500, 0.01);
    COMMIT;
    FOR c IN SELECT * FROM cases WHERE provider = 'memory' OR name IN ('hop', 'key', 'join') LOOP
        PERFORM streaming.create_query('s_' || c.name, format(c.query, 'events'), start => false,
            sources => ARRAY[streaming.source('events', 'at::timestamp', '1 min', max_rows_per_batch => 1400)],
            options => jsonb_build_object('on_error', ' Skip', 'state_provider', provider));
        COMMIT;
    END LOOP;
    CALL add(1501, 1100, 0);
    CALL add(2601, 1100, 0.003);
    COMMIT;
    CALL add(3701, 150, 1);
    FOR i IN 0..19 LOOP
        CALL add(3851 + 2 * i, 2, 0.2);
        COMMIT;
    END LOOP;
    FOR c IN SELECT s.name, query FROM cases, LATERAL (SELECT 's_' || name) s (name) WHERE to_regclass(s.name) IS NOT NULL LOOP
        PERFORM streaming.start_query(c.name);
        COMMIT;
        PERFORM streaming.process_all_available(c.name);
        COMMIT;
        IF differences(format('TABLE %I', c.name), format(c.query, 'good')) > 0 OR NOT EXISTS (
            SELECT FROM streaming.queries q
            WHERE q.name = c.name AND total_late_rows = 0 AND watermark < '2024-01-02'
              AND total_skipped_rows = (SELECT count(*) FROM events) - (SELECT count(*) FROM good)
              AND total_skipped_rows = (SELECT sum(num_skipped_rows) FROM streaming.progress p WHERE p.name = c.name))
        THEN
            faults := faults || ' ' || c.name;
        END IF;
        PERFORM streaming.drop_query(c.name);
        EXECUTE format('DROP TABLE IF EXISTS %I', c.name);
        faults := faults || '.';
        COMMIT;
    END LOOP;
END $$;

CALL run_cases('memory', 0.1);
SET streaming.vectorize = off;
CALL run_cases('memory', 0.2);
RESET streaming.vectorize;
CALL run_cases('btree', 0.3);
CALL run_cases('rocksdb', 0.4);

-- With fail, the error names the row, and skip gets past it.
CREATE TABLE payments (id int, shop text, amount text);
SELECT streaming.create_query('takings', 'SELECT shop, sum(amount::int), max(id) FROM payments GROUP BY shop') IS NOT NULL;
INSERT INTO payments SELECT g, 'north', CASE g WHEN 1500 THEN 'n/a' ELSE '1' END FROM generate_series(1, 2000) g;
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('takings');
SELECT state, error_message, error_detail FROM streaming.queries WHERE name = 'takings';
SELECT streaming.alter_query('takings', options => '{"on_error": "skip"}');
SELECT streaming.start_query('takings') IS NOT NULL;
SELECT streaming.process_all_available('takings');
SELECT shop, sum, total_input_rows, total_skipped_rows FROM takings, streaming.queries WHERE name = 'takings';
SELECT streaming.drop_query('takings');

-- Also a bad event time in history that no batch has read yet.
SELECT streaming.create_query('early', 'SELECT id FROM payments',
    sources => ARRAY[streaming.source('payments', 'to_timestamp(amount::int)', '1 min', max_rows_per_batch => 10)]) IS NOT NULL;
SELECT streaming.process_all_available('early');
SELECT error_detail FROM streaming.queries WHERE name = 'early';
SELECT streaming.drop_query('early');

-- Errors that are not about a source row still fail the query.
CREATE FUNCTION denied(id int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RAISE insufficient_privilege; END $$;
CREATE TABLE codes AS SELECT 'x' AS code;
INSERT INTO cases VALUES ('rights', 'SELECT denied(id) FROM payments'), ('static', 'SELECT id FROM payments JOIN codes ON id = code::int');
SELECT streaming.create_query(name, query, sources => ARRAY[streaming.source('payments')], options => '{"on_error": "skip"}') IS NOT NULL
FROM cases WHERE name IN ('rights', 'static');
SET streaming.vectorize = off;
SELECT streaming.create_query('static_rows', query, sources => ARRAY[streaming.source('payments')], options => '{"on_error": "skip"}') IS NOT NULL
FROM cases WHERE name = 'static';
SELECT streaming.process_all_available('rights');
SELECT streaming.process_all_available('static');
SELECT streaming.process_all_available('static_rows');
SELECT name, state, total_skipped_rows FROM streaming.queries WHERE name IN ('rights', 'static', 'static_rows') ORDER BY name;
SELECT streaming.drop_query(name) FROM unnest('{rights,static,static_rows}'::text[]) name;
DROP SCHEMA skip_errors CASCADE;
