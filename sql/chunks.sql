-- Chunks' encodings, expressions over their dictionaries, and the grid of keys:
-- all need vectors of many rows.
CREATE SCHEMA chunks;
SET search_path = chunks;
SET client_min_messages = error;

CREATE FUNCTION pick(n int, salt int, choices int) RETURNS int LANGUAGE sql IMMUTABLE
    RETURN (hashint8(n * 100 + salt) & 2147483647) % choices;

-- Runs a query over table "events" to its end, and compares the sink with the batch result.
CREATE PROCEDURE compare(query text, batch_rows int DEFAULT NULL, INOUT result text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    columns text;
BEGIN
    EXECUTE format('CREATE TABLE expected AS %s', query);
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) INTO columns
    FROM pg_attribute WHERE attrelid = 'expected'::regclass AND attnum > 0;
    PERFORM streaming.create_query('actual', query, ARRAY[streaming.source('events', max_rows_per_batch => batch_rows)],
                                   CASE WHEN query ~ 'GROUP BY' THEN 'update' END);
    COMMIT;
    PERFORM streaming.process_all_available('actual', '1 minute');
    EXECUTE format('WITH s AS (SELECT %1$s FROM actual), e AS (SELECT %1$s FROM expected)
                    SELECT format(''%%s rows, %%s wrong'', (SELECT count(*) FROM s), count(*))
                    FROM ((TABLE s EXCEPT ALL TABLE e) UNION ALL (TABLE e EXCEPT ALL TABLE s)) d', columns)
    INTO result;
    PERFORM streaming.drop_query('actual', drop_sink => true);
    DROP TABLE expected;
END $$;

-- Each encoding, whole and cut by batches.
CREATE TABLE events AS
SELECT n AS serial,
       9223372036854775807 - n * 1000003::bigint AS falling,
       ((n::numeric * 6148914691236517205) % 18446744073709551616 - 9223372036854775808)::bigint AS wrapping,
       timestamptz '2026-01-01 00:00+00' + (n * 200 + pick(n, 1, 100)) * interval '1 us' AS in_order,
       timestamptz '1999-12-31 23:59+00' + (n * 200 + pick(n, 2, 100)) * interval '1 s' AS whole_seconds,
       (pick(n, 3, 200) - 100) * 1000 AS thousands,
       nullif(pick(n, 4, 60000), n % 2 * pick(n, 4, 60000)) * 7000000000 AS with_nulls,
       pick(n, 5, 200) * 1000 + (n % 1024 = 1000)::int AS nearly_thousands,
       CASE pick(n, 6, 2) WHEN 0 THEN 9223372036854775807 ELSE -9223372036854775808 END AS extremes,
       (pick(n, 7, 2000000000) - 1000000000) * 1000000007::bigint AS wide_stride,
       hashint8extended(n, 0) AS noise,
       (pick(n, 8, 64) - 32)::int2 * 1000::int2 AS small,
       pick(n, 9, 40) / 4::float8 AS quarters,
       CASE WHEN n < 0 THEN 1 END AS all_null,
       repeat('x', pick(n, 10, 20)) || n AS short_text,
       repeat('x', CASE WHEN n IN (700, 2199) THEN 500 ELSE 1 END) || n AS mostly_short
FROM generate_series(1, 2199) n;
CALL compare('SELECT * FROM events');
CALL compare('SELECT * FROM events', 333);

-- What a row takes in the change log.
CREATE TABLE narrow (v bigint);
SELECT FROM streaming.create_query('held', 'SELECT v FROM narrow', ARRAY[streaming.source('narrow')], start => false);
SELECT change_log FROM streaming.captured_tables WHERE relation = 'narrow'::regclass \gset
SELECT format('INSERT INTO narrow SELECT %s FROM generate_series(1, 1024) n', value)
FROM unnest(ARRAY['n', 'n * 200 + pick(n, 1, 100)', 'pick(n, 1, 200) * 1000', 'pick(n, 1, 60000)',
                  'pick(n, 1, 200) * 1000 + n / 1024', 'hashint8extended(n, 0)']) value \gexec
SELECT length(data) / row_count AS bytes FROM :change_log ORDER BY id;

-- Long inputs are summed in stretches, which must give the plain CRC-32C.
CREATE FUNCTION plain_crc32c(data bytea) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    crc bigint := 4294967295;
BEGIN
    FOR i IN 0 .. length(data) - 1 LOOP
        crc := crc # get_byte(data, i);
        FOR step IN 1 .. 8 LOOP
            crc := (crc >> 1) # (crc & 1) * 2197175160;
        END LOOP;
    END LOOP;
    RETURN crc # 4294967295;
END $$;
SELECT plain_crc32c('123456789') = x'e3069283'::bigint AS is_crc32c;
SELECT bool_and(plain_crc32c(substr(data, 9)) IN (little_endian, big_endian)) AS checksums_agree
FROM :change_log,
     LATERAL (SELECT sum(get_byte(data, 4 + i)::bigint << 8 * i), sum(get_byte(data, 7 - i)::bigint << 8 * i)
              FROM generate_series(0, 3) i) stored (little_endian, big_endian);
SELECT streaming.drop_query('held', drop_sink => true);

-- A chunk too large for a page is compressed, where the server can and that pays.
CREATE TABLE wide (t text);
SELECT FROM streaming.create_query('held', 'SELECT t FROM wide', ARRAY[streaming.source('wide')], start => false);
SELECT change_log FROM streaming.captured_tables WHERE relation = 'wide'::regclass \gset
INSERT INTO wide SELECT repeat('x', 50) || n FROM generate_series(1, 1024) n;
INSERT INTO wide SELECT repeat('x', 50) || n FROM generate_series(1, 100) n;
INSERT INTO wide SELECT encode(sha256(n::text::bytea), 'base64') FROM generate_series(1, 1024) n;
SELECT (pg_column_compression(data) IS NOT NULL) = (id = 1 AND 'lz4' = ANY (enumvals)) AS as_expected
FROM :change_log, pg_settings WHERE name = 'default_toast_compression' ORDER BY id;
SELECT FROM streaming.start_query('held');
SELECT streaming.process_all_available('held', '1 minute');
SELECT count(*) AS wrong FROM ((TABLE wide EXCEPT ALL TABLE held) UNION ALL (TABLE held EXCEPT ALL TABLE wide)) d;
SELECT streaming.drop_query('held', drop_sink => true);

-- Batches are cut alike in runs of full chunks, which are not scanned for it, and between them.
DROP TABLE narrow;
CREATE TABLE narrow (v bigint);
CREATE TABLE sizes (size) AS VALUES (3000), (10240), (12345);
SELECT count(streaming.create_query('cut_' || size, 'SELECT now() AS batch, count(*), min(v), max(v) FROM narrow GROUP BY 1',
                                    ARRAY[streaming.source('narrow', max_rows_per_batch => size)], 'update', start => false))
FROM sizes;
INSERT INTO narrow SELECT generate_series(1, 10240);
INSERT INTO narrow SELECT generate_series(10241, 10300);
INSERT INTO narrow SELECT generate_series(10301, 20000);
INSERT INTO narrow SELECT generate_series(20001, 30720);
SELECT count(streaming.start_query('cut_' || size)) FROM sizes;
SELECT count(streaming.process_all_available('cut_' || size, '1 minute')) FROM sizes;
SELECT array_agg(count ORDER BY min) AS batches, bool_and(count = max - min + 1) AS in_order FROM cut_3000
UNION ALL SELECT array_agg(count ORDER BY min), bool_and(count = max - min + 1) FROM cut_10240
UNION ALL SELECT array_agg(count ORDER BY min), bool_and(count = max - min + 1) FROM cut_12345;
SELECT count(streaming.drop_query('cut_' || size, drop_sink => true)) FROM sizes;

-- Time moves on, out of order, with a few strays; each key's values change on the way.
DROP TABLE events;
CREATE TABLE events AS
SELECT n,
       timestamptz '1999-12-31 23:59+00' + (n * 10 - pick(n, 1, 3000)) * interval '1 ms'
           - (pick(n, 2, 4000) = 0)::int * interval '400 days' AS ts,
       pick(n, 3, 50) - 25 AS small,
       pick(n, 4, 20) * 1000 + CASE WHEN n > 6000 THEN pick(n, 5, 2) * 500 WHEN n % 2500 = 0 THEN 1 ELSE 0 END AS spaced,
       CASE WHEN n < 4000 OR pick(n, 6, 30 - n / 500) > 0 THEN pick(n, 7, 4) END AS nullable,
       CASE WHEN n / 3000 % 2 = 0 THEN 9223372036854775807 - pick(n, 8, 40) ELSE -9223372036854775808 + pick(n, 8, 40) END AS edge,
       (pick(n, 9, 2) - 0.5)::float8 * (n / 5000) AS signed_zero,
       (ARRAY['view', 'click', '7', '42', 'é', repeat('long', 50), NULL, 'word' || n / 2000])[1 + pick(n, 10, 8)] AS kind,
       CASE WHEN n / 1024 = 5 THEN n ELSE nullif(pick(n, 11, 256 + n / 1024 % 2), 0) END::text AS many,
       round(pick(n, 12, 3), pick(n, 13, 3)) AS amount
FROM generate_series(1, 12000) n;
CREATE TABLE unique_keys AS SELECT k, nullif(k % 7, 0) AS parent, 'name ' || k % 5 AS name FROM generate_series(-20, 40) k;
CREATE TABLE repeated_keys AS SELECT nullif(k / 2, 0) AS k, k AS v FROM generate_series(-20, 40) k;
CREATE TABLE kinds (kind, weight) AS VALUES ('view', 1), ('é', 2), ('word3', 3), (NULL, 4);

CALL compare($$SELECT n FROM events WHERE kind = 'view' AND small > 0$$);
CALL compare($$SELECT n, upper(kind), kind IS NULL OR kind LIKE '%i%' AS has_i, coalesce(many, 'none') AS many, amount::text
               FROM events WHERE small = 3 OR kind IN ('é', '7')$$, 1500);
CALL compare($$SELECT n, CASE kind WHEN 'view' THEN 'v' WHEN many THEN 'same' ELSE left(kind, 1) END AS a,
                      CASE small WHEN length(kind) THEN 1 END AS b FROM events WHERE n % 5 = 0$$);

-- An entry that no selected row has is not evaluated; one that some row has fails the query.
CALL compare($$SELECT n, kind::int FROM events WHERE kind ~ '^\d+$'$$);
CALL compare($$SELECT sum(CASE WHEN kind < 'a' AND small > -99 THEN kind::int END) FROM events GROUP BY ()$$);
CALL compare($$SELECT 1 / (length(kind) - 1) AS ratio FROM (SELECT kind FROM events LIMIT 1) first$$);
SELECT FROM streaming.create_query('failing', $$SELECT kind::int FROM events WHERE kind IN ('7', 'é')$$, ARRAY[streaming.source('events')]);
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('failing', '1 minute');
\set VERBOSITY default
SELECT streaming.drop_query('failing', drop_sink => true);

-- Groups, panes and lookups.
CALL compare($$SELECT small, nullable, count(*), sum(n) FROM events GROUP BY 1, 2$$);
CALL compare($$SELECT spaced, count(*), sum(n) FROM events GROUP BY 1$$, 5000);
CALL compare($$SELECT small * 4294967296 + (n % 3000 = 0)::int AS far, count(*), sum(n) FROM events GROUP BY 1$$);
CALL compare($$SELECT small * 64 + (n % 3000 = 0)::int * 4294967296 AS near, count(*), sum(n) FROM events GROUP BY 1$$);
CALL compare($$SELECT edge, count(*), sum(n) FROM events GROUP BY 1$$);
CALL compare($$SELECT signed_zero, amount, count(*), sum(n) FROM events GROUP BY 1, 2$$);
CALL compare($$SELECT upper(kind), nullable, count(*), sum(n) FROM events WHERE small <> 0 GROUP BY 1, 2$$, 7000);
CALL compare($$SELECT many, count(*), sum(n) FROM events GROUP BY 1$$);
CALL compare($$SELECT kind, nullable, count(*), sum(n) FROM events GROUP BY ROLLUP (1, 2)$$);
CALL compare($$SELECT window_start, window_end, nullable, count(*), sum(n) FROM events, streaming.tumble(ts, '7 seconds') GROUP BY 1, 2, 3$$);
CALL compare($$SELECT window_start, count(*), sum(n) FROM events, streaming.tumble(ts, '1 minute') GROUP BY 1$$);
CALL compare($$SELECT window_start, small, count(*), sum(n) FROM events, streaming.hop(ts, '10 seconds', '2 seconds') GROUP BY 1, 2$$);
CALL compare($$SELECT name, parent, count(*), sum(n) FROM events JOIN unique_keys ON k = small GROUP BY 1, 2$$, 5000);
CALL compare($$SELECT name, count(*), sum(n) FROM events LEFT JOIN unique_keys ON k = small + nullable GROUP BY 1$$);
CALL compare($$SELECT v, count(*), sum(n) FROM events JOIN repeated_keys ON k = small * nullable GROUP BY 1$$);
CALL compare($$SELECT kind, weight, count(*), sum(n) FROM events LEFT JOIN kinds USING (kind) GROUP BY 1, 2$$);

DROP SCHEMA chunks CASCADE;
