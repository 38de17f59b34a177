-- on_error = skip, for errors inside aggregates and joins: each result must equal its SELECT over the good rows alone.
\set ECHO none
\set schema skip_state
\i sql/include/begin.sql
SET client_min_messages = error;
SET timezone = 'UTC';
\set ECHO all
CREATE TABLE events (id int, k int, at timestamp, name text, big float8, pair int[], divisor int, bad bool);
CREATE VIEW good AS SELECT * FROM events WHERE NOT bad;
CREATE FUNCTION add_share(total bigint, divisor int) RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF divisor = 0 THEN RAISE 'no share'; END IF;
    RETURN total + 100 / divisor;
END $$;
CREATE AGGREGATE shares(int) (sfunc = add_share, stype = bigint, initcond = 0);

-- A bad row is bad in each way.  It is never first in its group, where the size of its array would set the rule.
CREATE PROCEDURE add(first int, count int, bad_share float8) LANGUAGE sql AS $$
    INSERT INTO events
    SELECT id, id % 5, timestamp '2024-01-01' + id * interval '1 s', CASE WHEN NOT bad THEN 'n' || id END,
           CASE WHEN bad OR id < 5 THEN 1e308 ELSE 1 END, CASE WHEN bad THEN ARRAY[id] ELSE ARRAY[id, 1] END, CASE WHEN bad THEN 0 ELSE 1 + id % 7 END, bad
    FROM (SELECT id, random() < bad_share AND id % 60 >= 5 AS bad FROM generate_series(first, first + count - 1) id) drawn
$$;

CREATE TABLE cases (name text, mode text, query text, batch text);
INSERT INTO cases VALUES
    ('overflow', 'update', 'SELECT k, sum(big), count(*), count(DISTINCT id) AS ids FROM %1$s GROUP BY k'),
    ('raise', 'complete', 'SELECT shares(divisor), count(*) FROM %1$s'),
    ('null_key', 'update', 'SELECT k, jsonb_object_agg(name, id), count(*) FROM %1$s GROUP BY k'),
    ('sizes', 'update', 'SELECT k, array_agg(pair ORDER BY id), count(*) FROM %1$s GROUP BY k'),
    ('sets', 'complete', 'SELECT k, id %% 2 AS odd, shares(divisor), count(*) FROM %1$s GROUP BY CUBE (1, 2)'),
    ('panes', 'update', $$SELECT window_start, k, sum(big), count(*) FROM %1$s, streaming.hop(at, '2 day', '1 day') GROUP BY 1, 2$$),
    ('union', 'update', 'SELECT k, shares(d), count(*) FROM (SELECT k, 1 AS d FROM %1$s UNION ALL SELECT k, divisor FROM %1$s) u GROUP BY k'),
    ('self_join', 'append', 'SELECT a.id, b.id AS other FROM %1$s a JOIN %1$s b ON a.id / 3 = b.id / 3 AND a.id / b.divisor > 1'),
    ('semi_join', 'append', 'SELECT a.id FROM %1$s a WHERE EXISTS (SELECT FROM %1$s b WHERE a.id = b.id AND a.k / b.divisor > 0)');
INSERT INTO cases VALUES
    ('closing', 'append', $$SELECT window_end, jsonb_object_agg(name, id), count(*) FROM %1$s, streaming.tumble(at, '1 min') GROUP BY 1$$,
     $$SELECT window_end, jsonb_object_agg(name, id), count(*) FROM good, streaming.tumble(at, '1 min') WHERE at < '2024-01-01 00:47' GROUP BY 1$$),
    ('sessions', 'complete', $$SELECT k, window_start, shares(divisor), count(*) FROM %1$s, streaming.session(at, '7 s') GROUP BY k, window_start, window_end$$,
     $$SELECT k, min(at) AS window_start, shares(divisor), count(*)
       FROM (SELECT *, id - 5 * row_number() OVER (PARTITION BY k ORDER BY id) AS session FROM good) s GROUP BY k, session$$);

CREATE FUNCTION differences(name text, query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    count bigint;
BEGIN
    EXECUTE format('CREATE TEMP TABLE batch AS %s', query);
    EXECUTE format('WITH sink AS (SELECT %s FROM %I) SELECT count(*) FROM ((TABLE sink EXCEPT ALL TABLE batch) UNION ALL (TABLE batch EXCEPT ALL TABLE sink)) d',
                   (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'pg_temp.batch'::regclass AND attnum > 0),
                   name) INTO count;
    DROP TABLE batch;
    RETURN count;
END $$;

-- A clean batch, few bad rows, nearly only bad rows, and one far ahead that must not move the watermark.
CREATE PROCEDURE run_cases(provider text, names text[], seed float8, INOUT faults text = '') LANGUAGE plpgsql AS $$
DECLARE
    c record;
    is_right bool;
BEGIN
    TRUNCATE events;
    PERFORM setseed(seed);
    CALL add(0, 700, 0);
    CALL add(700, 1500, 0.004);
    CALL add(2200, 30, 1);
    INSERT INTO events VALUES (2230, 0, '2024-01-01 12:00', NULL, 1e308, '{1}', 0, true);
    CALL add(2231, 700, 0.004);
    COMMIT;
    FOR c IN SELECT * FROM cases WHERE names IS NULL OR name = ANY (names) LOOP
        PERFORM streaming.create_query('s_' || c.name, format(c.query, 'events'), output_mode => c.mode,
            sources => ARRAY[streaming.source('events', 'at', '1 min', max_rows_per_batch => 690)],
            options => jsonb_build_object('on_error', 'skip', 'state_provider', provider, 'rejects', 'rejected'));
        COMMIT;
        PERFORM streaming.process_all_available('s_' || c.name);
        COMMIT;
        EXECUTE 'SELECT array_agg((data->>''id'')::int ORDER BY (data->>''id'')::int) = ARRAY(SELECT id FROM events WHERE bad ORDER BY id) '
                'FROM rejected WHERE source IS NOT NULL' INTO is_right;
        IF differences('s_' || c.name, coalesce(c.batch, format(c.query, 'good'))) > 0 OR is_right IS NOT TRUE OR NOT EXISTS (
            SELECT FROM streaming.queries q
            WHERE q.name = 's_' || c.name AND total_late_rows = 0 AND watermark < '2024-01-01 01:00'
              AND total_skipped_rows = (SELECT count(*) FROM events WHERE bad))
        THEN
            faults := faults || ' ' || c.name;
        END IF;
        PERFORM streaming.drop_query('s_' || c.name);
        EXECUTE format('DROP TABLE IF EXISTS %I, rejected', 's_' || c.name);
        faults := faults || '.';
        COMMIT;
    END LOOP;
END $$;

CALL run_cases('memory', NULL, 0.1);
CALL run_cases('btree', '{overflow,self_join}', 0.2);
SET streaming.vectorize = off;
CALL run_cases('rocksdb', '{overflow,sizes,self_join}', 0.3);
RESET streaming.vectorize;

-- Errors that take several rows of a session, within a batch and across batches.
CALL add(9000, 1, 0);
DELETE FROM events WHERE id = 2230;
CREATE TABLE session_cases AS SELECT 'by_' || n AS name, format('SELECT k, %s, count(*) FROM %%s', call) AS query
FROM unnest('{sum(big),array_agg(pair ORDER BY id)}'::text[]) WITH ORDINALITY c (call, n);
SELECT streaming.create_query(name, format(query, $$events, streaming.session(at, '1 min') GROUP BY k, window_start, window_end$$), output_mode => 'append',
    sources => ARRAY[streaming.source('events', 'at', '1 min', max_rows_per_batch => 1100)], options => '{"on_error": "skip"}') IS NOT NULL
FROM session_cases;
SELECT streaming.process_all_available('by_1');
SELECT streaming.process_all_available('by_2');
SELECT differences(name, format(c.query, 'good WHERE id < 9000 GROUP BY k')), total_skipped_rows = (SELECT count(*) FROM events WHERE bad)
FROM session_cases c JOIN streaming.queries USING (name);
SELECT streaming.drop_query(name) FROM session_cases;

-- More groups than fit in memory.
CREATE TABLE many AS SELECT g % 9000 AS k, CASE WHEN g % 7001 = 0 THEN 0 ELSE 1 + g % 7 END AS divisor FROM generate_series(1, 27000) g;
ALTER DATABASE :"DBNAME" SET streaming.state_cache_size = '64kB';
SELECT streaming.create_query('crowd', 'SELECT k, shares(divisor), count(*) FROM many GROUP BY k',
    options => '{"on_error": "skip", "state_provider": "btree"}') IS NOT NULL;
SELECT streaming.process_all_available('crowd');
SELECT differences('crowd', 'SELECT k, shares(divisor), count(*) FROM many WHERE divisor > 0 GROUP BY k'), total_skipped_rows FROM streaming.queries WHERE name = 'crowd';
SELECT streaming.drop_query('crowd');
ALTER DATABASE :"DBNAME" RESET streaming.state_cache_size;

-- The row that comes second is set aside, and its partner has not matched.
CREATE TABLE orders (id int, k int, x int, at timestamp);
CREATE TABLE fills (LIKE orders);
SELECT streaming.create_query('filled',
    $$SELECT a.id, b.id AS fill FROM orders a LEFT JOIN fills b ON a.k = b.k AND b.at BETWEEN a.at AND a.at + interval '1 min' AND a.x / b.x > 1$$,
    sources => ARRAY[streaming.source('orders', 'at', '0 s'), streaming.source('fills', 'at', '0 s')],
    options => '{"on_error": "skip", "rejects": "unfilled"}') IS NOT NULL;
INSERT INTO orders VALUES (1, 1, 10, '2024-01-01'), (2, 1, -2147483648, '2024-01-01'), (3, 2, 10, '2024-01-01');
SELECT streaming.process_all_available('filled');
INSERT INTO fills VALUES (11, 1, -1, '2024-01-01 00:00:30'), (12, 2, 0, '2024-01-01 00:00:30'), (13, 2, 2, '2024-01-01 00:00:30'), (14, 3, 0, '2024-01-01 00:00:30');
SELECT streaming.process_all_available('filled');
INSERT INTO orders VALUES (4, 3, 10, '2024-01-01 00:00:20'), (5, 1, -10, '2024-01-01 00:00:20'), (6, 9, 1, '2024-01-02');
INSERT INTO fills VALUES (15, 8, 1, '2024-01-02');
SELECT streaming.process_all_available('filled');
SELECT * FROM filled ORDER BY id;
SELECT source, data->'id', error_message FROM unfilled ORDER BY 2;
SELECT streaming.drop_query('filled');

-- With fail, the error names the source row, and skip gets past it.
\set VERBOSITY sqlstate
TRUNCATE events;
CALL add(0, 100, 0);
INSERT INTO events (id, k, at, big, divisor, bad) VALUES (100, 0, '2024-01-01 00:01:40', 1e308, 0, true);
SELECT streaming.create_query('totals', 'SELECT k, sum(big), max(id) FROM events GROUP BY k') IS NOT NULL;
SELECT streaming.process_all_available('totals');
SELECT error_message, error_detail FROM streaming.queries WHERE name = 'totals';
SELECT streaming.alter_query('totals', options => '{"on_error": "skip"}');
SELECT streaming.start_query('totals') IS NOT NULL;
SELECT streaming.process_all_available('totals');
SELECT differences('totals', 'SELECT k, sum(big), max(id) FROM good GROUP BY k');
SELECT streaming.drop_query('totals');

-- After another stateful step there is no source row: the aggregate's input is set aside.
SELECT streaming.create_query('chained', 'SELECT k, shares(divisor), count(*) FROM (SELECT DISTINCT id, k, divisor FROM events) d GROUP BY k',
    options => '{"on_error": "skip", "rejects": "unchained"}') IS NOT NULL;
SELECT streaming.process_all_available('chained');
SELECT differences('chained', 'SELECT k, shares(divisor), count(*) FROM good GROUP BY k');
SELECT source IS NULL, error_message FROM unchained;
SELECT streaming.drop_query('chained');

-- An input that was kept under fail shows as its window closes.  Only the window can be set aside then.
SELECT streaming.create_query('named', $$SELECT window_end, jsonb_object_agg(name, id) ? 'n0' AS has_first FROM events, streaming.tumble(at, '1 min') GROUP BY 1$$,
    sources => ARRAY[streaming.source('events', 'at', '1 min')], output_mode => 'append') IS NOT NULL;
SELECT streaming.process_all_available('named');
CALL add(200, 50, 0);
SELECT streaming.process_all_available('named');
SELECT streaming.alter_query('named', options => '{"on_error": "skip", "rejects": "unnamed"}');
SELECT streaming.start_query('named') IS NOT NULL;
SELECT streaming.process_all_available('named');
SELECT * FROM named;
SELECT source IS NULL, data FROM unnamed;
SELECT streaming.drop_query('named');

-- In a join to a static table, an error is the table's if the expression reads nothing else.
CREATE TABLE readings AS SELECT g AS id, g % 3 AS k, CASE WHEN g = 7 THEN 1.5 ELSE g END::float8 AS f, g - 4 AS n FROM generate_series(1, 20) g;
CREATE VIEW good_readings AS SELECT * FROM readings WHERE id NOT IN (4, 7);
CREATE TABLE rates (k int, code text, rate int);
INSERT INTO rates VALUES (0, '1', 1), (1, '2', 2), (2, '3', 3), (9, 'unused', 0);
CREATE TABLE bad_rates AS SELECT k, CASE k WHEN 2 THEN 'x' ELSE code END AS code, CASE k WHEN 2 THEN 0 ELSE rate END AS rate FROM rates;
CREATE TABLE static_cases (name text, query text);
INSERT INTO static_cases VALUES
    ('cast', 'SELECT id, code::int + f::text::int / n AS v FROM %s JOIN %s USING (k)'),
    ('division', 'SELECT id, 60 / rate + f::text::int / n AS v FROM %s JOIN %s USING (k)'),
    ('range', 'SELECT id, CASE WHEN id > 0 THEN 60 / rate END AS v, f::text::int / n AS w FROM %s r JOIN %s t ON t.k BETWEEN r.k AND r.k'),
    ('subquery', 'SELECT id, f::text::int / n AS w, (SELECT sum(60 / rate) FROM %2$s t WHERE t.k = r.k) AS v FROM %1$s r');

CREATE PROCEDURE run_static_cases(rates text, INOUT outcomes text = '') LANGUAGE plpgsql AS $$
DECLARE
    c record;
    q record;
BEGIN
    FOR c IN SELECT * FROM static_cases LOOP
        PERFORM streaming.create_query('rated', format(c.query, 'readings', rates), sources => ARRAY[streaming.source('readings')], options => '{"on_error": "skip"}');
        COMMIT;
        BEGIN
            PERFORM streaming.process_all_available('rated');
        EXCEPTION WHEN data_exception THEN
            outcomes := outcomes || SQLSTATE;
        END;
        COMMIT;
        SELECT * INTO q FROM streaming.queries WHERE name = 'rated';
        IF q.state <> 'failed' THEN
            outcomes := outcomes || format('%s skipped, %s differ', q.total_skipped_rows, differences('rated', format(c.query, 'good_readings', rates)));
        END IF;
        outcomes := outcomes || '; ';
        PERFORM streaming.drop_query('rated');
        DROP TABLE IF EXISTS rated;
        COMMIT;
    END LOOP;
END $$;

CALL run_static_cases('rates');
CALL run_static_cases('bad_rates');
SET streaming.vectorize = off;
CALL run_static_cases('rates');
CALL run_static_cases('bad_rates');

-- A source row with no partner is to blame for what its NULLs do.
SELECT streaming.create_query('unrated', 'SELECT id, 60 / coalesce(rate, 0) AS v FROM readings r LEFT JOIN rates t ON t.k = r.id % 4',
    sources => ARRAY[streaming.source('readings')], options => '{"on_error": "skip"}') IS NOT NULL;
SELECT streaming.process_all_available('unrated');
SELECT differences('unrated', 'SELECT id, 60 / rate AS v FROM readings r JOIN rates t ON t.k = r.id % 4');
SELECT streaming.drop_query('unrated');
DROP SCHEMA skip_state CASCADE;
