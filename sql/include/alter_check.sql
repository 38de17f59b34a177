-- Rows come in numbered waves, each ten minutes after the last.  Sinks are compared with batch SELECTs.
\i sql/include/outcome.sql
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
CREATE TYPE pair AS (x int, y int);
CREATE TABLE t (wave int, ts timestamptz, k int, v int, w int, s text, p pair, xs int[], j jsonb);
CREATE TABLE u (wave int, ts timestamptz, k int, v int, w int);
CREATE TABLE names (k int, name text, alias text, parent int);
INSERT INTO names SELECT n, 'name ' || n % 3, 'alias ' || n % 2, n / 2 FROM generate_series(0, 20) n;

CREATE FUNCTION pick(n int, salt int, choices int) RETURNS int LANGUAGE sql IMMUTABLE
    RETURN (hashint8(n * 100 + salt) & 1048575) % choices;

-- Each wave brings two new keys.
CREATE PROCEDURE add_wave(wave int) LANGUAGE sql AS $$
    INSERT INTO t SELECT wave, timestamptz '2024-01-01' + (wave * 600 + n * 7) * interval '1 second', pick(n, wave, 1 + 2 * wave),
                         pick(n, wave + 10, 9), nullif(pick(n, wave + 20, 5), 0), chr(97 + pick(n, wave + 30, 4)), (n % 2, n % 3)::pair,
                         ARRAY[n % 2, n % 3], jsonb_build_object('a', n % 2, 'b', n % 3)
    FROM generate_series(1, 40) n;
    INSERT INTO u SELECT wave, timestamptz '2024-01-01' + (wave * 600 + n * 20) * interval '1 second', pick(n, wave + 40, 1 + 2 * wave), n, -n
    FROM generate_series(1, 12) n;
$$;

CREATE FUNCTION timed(VARIADIC tables regclass[]) RETURNS streaming.source_spec[] LANGUAGE sql
    RETURN ARRAY(SELECT streaming.source(name, 'ts', '1 day') FROM unnest(tables) name);

-- Compares the columns that the SELECT has.
CREATE FUNCTION differences(batch text) RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TABLE expected AS %s', batch);
    EXECUTE format('WITH s AS (SELECT ROW(%1$s)::text FROM q), e AS (SELECT ROW(%1$s)::text FROM expected)
                    SELECT format(''%%s rows, %%s wrong'', (SELECT count(*) FROM s), count(*))
                    FROM ((TABLE s EXCEPT ALL TABLE e) UNION ALL (TABLE e EXCEPT ALL TABLE s)) d',
                   (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute WHERE attrelid = 'expected'::regclass AND attnum > 0))
    INTO result;
    DROP TABLE expected;
    RETURN result;
END $$;

CREATE PROCEDURE run_wave(wave int) LANGUAGE plpgsql AS $$
BEGIN
    CALL add_wave(wave);
    COMMIT;
    PERFORM streaming.process_all_available('q', '1 minute');
END $$;

CREATE PROCEDURE begin_with(query text, mode text DEFAULT NULL, sources streaming.source_spec[] DEFAULT timed('t'), options jsonb DEFAULT '{}')
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('client_min_messages', 'error', true);
    PERFORM streaming.drop_query('q', if_exists => true, drop_sink => true);
    DELETE FROM t;
    DELETE FROM u;
    PERFORM streaming.create_query('q', query, sources, mode, options => options);
    CALL run_wave(1);
END $$;

-- Wave 1 runs under the first SELECT, and waves 2 and 3 under the second.
CREATE PROCEDURE check_change(before text, after text, batch text DEFAULT NULL, mode text DEFAULT NULL,
                              sources streaming.source_spec[] DEFAULT timed('t'), options jsonb DEFAULT '{}', INOUT result text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL begin_with(before, mode, sources, options);
    PERFORM streaming.alter_query('q', after);
    CALL run_wave(2);
    CALL run_wave(3);
    PERFORM streaming.advance_watermark('q', 'infinity');
    COMMIT;
    PERFORM streaming.process_all_available('q', '1 minute');
    result := differences(coalesce(batch, after));
END $$;

-- How an alter of a query that has not run ends.
CREATE FUNCTION verdict(before text, after text, mode text DEFAULT NULL, sources streaming.source_spec[] DEFAULT timed('t')) RETURNS text
LANGUAGE sql RETURN replace(outcome(format('SELECT streaming.create_query(''tried'', %L, %L, %L, start => false); SELECT streaming.alter_query(''tried'', %L)',
                                           before, sources, mode, after)),
                            E'\n      Also pass reset => true, which empties the state and the sink and starts over.', ' [reset]');
