-- State by partition: where keys go, and changing the number on a query that has state.
\set ECHO none
\set schema partitions
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
SET streaming.default_partitions = 1;
SET streaming.default_state_provider = memory;
\i sql/include/caseless.sql
\i sql/include/outcome.sql
\set ECHO all

CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE t (id int, ts timestamptz, k int, n numeric, f float8, c char(4), s text, m mood, i interval, j jsonb, xs numeric[]);
CREATE TABLE u (id int, ts timestamptz, k bigint);
CREATE TABLE stock (id int, k int, v int, s text);
CREATE FUNCTION pick(id int, seed int, choices int) RETURNS int LANGUAGE sql IMMUTABLE
    RETURN (hashint8(id * 1000::bigint + seed) & 2147483647) % choices;
CREATE VIEW catch_up AS SELECT count(streaming.process_all_available(name, '1 minute')) FROM streaming.queries;
CREATE VIEW drop_all AS SELECT count(streaming.drop_query(name, drop_sink => true)) FROM streaming.queries;
CREATE VIEW operators AS
    SELECT DISTINCT ON (name, operator_id) * FROM streaming.state_operator_progress ORDER BY name, operator_id, batch_id DESC;

-- The option.
SELECT outcome(format($$SELECT streaming.create_query('q', 'TABLE u', start => false, options => '{"partitions": %s}')$$, value))
FROM unnest(ARRAY['64', '" 2 "', 'null', '0', '-1', '65', '2.5', '"two"', 'true']) value;
SET streaming.default_partitions = 3;
SELECT FROM streaming.create_query('by_default', 'TABLE u', start => false);
SELECT FROM streaming.create_query('given', 'TABLE u', start => false, options => '{"Partitions": 1}');
SET streaming.default_partitions = 2;
SELECT streaming.alter_query('by_default', options => '{"retain_batches": 5}');
SELECT name, options -> 'partitions' FROM streaming.queries ORDER BY 1;
SELECT streaming.alter_query(name, options => '{"partitions": null}') FROM streaming.queries;
SELECT name, options -> 'partitions' FROM streaming.queries ORDER BY 1;
SET streaming.default_partitions = 1;
TABLE drop_all;

-- Equal keys come in different spellings.
CREATE PROCEDURE add_wave(wave int) LANGUAGE sql AS $$
    INSERT INTO t
    SELECT id, to_timestamp(id), nullif(pick(id, 1, 40), 0) - 20, round(pick(id, 2, 5) - 2, pick(id, 3, 3)), ('{0, -0, NaN, -NaN, 1}'::float8[])[1 + pick(id, 4, 5)],
           ('{a, "a ", b}'::text[])[1 + pick(id, 5, 3)], ('{x, X, y, Y}'::text[])[1 + pick(id, 6, 4)], (enum_range(NULL::mood))[1 + pick(id, 7, 3)],
           ('{1 day, 24 hours, 1 month, 30 days}'::interval[])[1 + pick(id, 8, 4)], jsonb_build_object('a', round(id % 2, id % 3)), ARRAY[round(id % 2, id % 3)]
    FROM generate_series(wave * 400, wave * 400 + 399) id;
    INSERT INTO u SELECT id, to_timestamp(id), pick(id, 9, 60) - 20 FROM generate_series(wave * 400, wave * 400 + 399, 3) id;
    DELETE FROM stock WHERE pick(id, wave, 4) = 0 OR k = wave;
    INSERT INTO stock SELECT id, pick(id, 10, 6), pick(id, 11, 100), repeat('s', 100) FROM generate_series(wave * 400, wave * 400 + 399) id;
$$;
CREATE FUNCTION numbered(ids int[], INOUT state bigint, OUT first int, OUT total bigint) LANGUAGE sql PARALLEL SAFE
    RETURN (state + cardinality(ids), ids[1], state + cardinality(ids));

CREATE TABLE cases (name text, mode text, sources regclass[], options jsonb, query text);
INSERT INTO cases VALUES
    ('spellings', 'update', '{t}', '{}', 'SELECT n, f, c, i, j, xs, count(*) FROM t GROUP BY n, f, c, i, j, xs'),
    ('unrouted', 'update', '{t}', '{}', 'SELECT m, s COLLATE caseless, count(*) FROM t GROUP BY 1, 2'),
    ('aged', 'complete', '{t}', '{"state_ttl": "1 day"}', 'SELECT k, m, count(DISTINCT id % 7), array_agg(id ORDER BY id) FROM t GROUP BY k, m'),
    ('sets', 'update', '{t}', '{}', 'SELECT k, c, sum(id) FROM t GROUP BY k, ROLLUP (c)'),
    ('hops', 'append', '{t}', '{}', $$SELECT window_end, k, count(*) FROM t, streaming.hop(ts, '300 s', '100 s') GROUP BY 1, 2$$),
    ('sessions', 'append', '{t}', '{}', $$SELECT window_start, window_end, k, count(*) FROM t, streaming.session(ts, '40 s') GROUP BY 1, 2, 3$$),
    ('firsts', 'append', '{t}', '{}', 'SELECT DISTINCT k, m FROM t LIMIT 1000'),
    ('joined', 'append', '{t, u}', '{"state_ttl": "1 day"}',
     $$SELECT t.id, u.id AS other FROM t FULL JOIN u ON t.k = u.k AND u.ts BETWEEN t.ts - interval '500 s' AND t.ts + interval '500 s'$$),
    ('top', 'update', '{t}', '{}', 'SELECT * FROM (SELECT k, id, rank() OVER (PARTITION BY k ORDER BY n DESC) AS r FROM t) x WHERE r <= 2'),
    ('framed', 'append', '{t}', '{}', 'SELECT id, sum(id) OVER (PARTITION BY k ORDER BY ts ROWS 50 PRECEDING) FROM t'),
    ('stacked', 'update', '{t}', '{}', 'SELECT total, count(*), min(k) FROM (SELECT k, count(*) AS total FROM t GROUP BY k) x GROUP BY total'),
    ('custom', 'append', '{t}', '{}', 'SELECT k, (numbered(streaming.new_rows(id), streaming.state(0::bigint))).* FROM t GROUP BY k');
SELECT count(streaming.create_query(name, query, ARRAY(SELECT streaming.source(s, 'ts', '200 s') FROM unnest(sources) s), mode, options => options)) FROM cases;
SELECT count(streaming.materialize(name, query)) FROM (VALUES
    ('kept', 'SELECT a.k, min(b.v), count(DISTINCT b.v) FROM stock a LEFT JOIN stock b ON b.id = a.id + 1 GROUP BY 1'),
    ('ranked', 'SELECT DISTINCT ON (k) k, id, s FROM stock ORDER BY k, v, id'),
    ('windowed', 'SELECT id, sum(id) OVER (PARTITION BY v) FROM stock')) m (name, query);

-- Changes all queries, and lists those whose state is then another, or is not what the last batch counted.
CREATE VIEW entries AS SELECT name, operator_id, key::text, value::text FROM operators, streaming.read_state(name, operator_id);
CREATE FUNCTION change(new_options jsonb) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    CREATE TEMP TABLE before ON COMMIT DROP AS TABLE entries;
    PERFORM streaming.alter_query(name, options => new_options) FROM streaming.queries;
    CREATE TEMP TABLE after ON COMMIT DROP AS TABLE entries;
    RETURN QUERY SELECT name FROM ((TABLE before EXCEPT ALL TABLE after) UNION ALL (TABLE after EXCEPT ALL TABLE before)) d
           UNION SELECT name FROM operators o WHERE num_rows_total <> (SELECT count(*) FROM after a WHERE (a.name, a.operator_id) = (o.name, o.operator_id));
END $$;
CALL add_wave(0);
TABLE catch_up;
SELECT change('{"partitions": 3}');
CALL add_wave(1);
TABLE catch_up;
SELECT name, string_agg(format('%s %s/%s', operator_name, num_shuffle_partitions, num_state_store_instances), ', ' ORDER BY operator_id)
FROM operators GROUP BY 1 ORDER BY 1;
SELECT streaming.last_progress('joined') #>> '{stateOperators, 0, numShufflePartitions}';
SELECT change('{"partitions": 2, "state_provider": "btree"}');
CALL add_wave(2);
TABLE catch_up;
SELECT change('{"state_provider": "rocksdb"}');
BEGIN;
SELECT change('{"partitions": 64}');
ROLLBACK;
CALL add_wave(3);
TABLE catch_up;
SELECT change('{"partitions": 1, "state_provider": "memory"}');
CALL add_wave(4);
SELECT count(streaming.advance_watermark(name, 'infinity')) FROM cases;
TABLE catch_up;
SELECT name, side, data FROM streaming.queries, streaming.verify_query(name) WHERE name <> 'custom';
SELECT k, max(total) FROM custom GROUP BY k EXCEPT SELECT k, count(*) FROM t GROUP BY k;
SELECT DISTINCT s.partition FROM streaming.state_pieces s;

-- Earlier versions go, except where no state had to move.
SELECT outcome($$SELECT streaming.read_state('sets', version => 1)$$) ~ 'A change of state_provider, of partitions';
SELECT streaming.alter_query('unrouted', options => '{"partitions": 5}');
SELECT count(*) > 0 FROM streaming.read_state('unrouted', version => (SELECT max(batch_id) FROM operators WHERE name = 'unrouted'));

-- With a new SELECT in the same call.  Touches move with their entries, and so state_ttl finds all.
SELECT streaming.alter_query('aged', 'SELECT k, m, count(DISTINCT id % 7) FROM t GROUP BY k, m', options => '{"partitions": 4}');
INSERT INTO t (id, ts, k, m) SELECT id, ts, k, m FROM t WHERE id < 100;
SELECT streaming.process_all_available('aged', '1 minute');
SELECT * FROM streaming.verify_query('aged');
SELECT streaming.alter_query('aged', options => '{"state_ttl": "1 microsecond"}');
SELECT streaming.process_all_available('aged', '1 minute');
SELECT (SELECT count(*) FROM aged), count(*) FROM streaming.read_state('aged');
TABLE drop_all;

-- From here on the partition workers hold the state.
ALTER DATABASE :"DBNAME" SET streaming.debug_partition_workers = on;
CREATE VIEW partition_workers AS SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'streaming partition worker';

-- Rows of one time that several processes have stored get their first matches in one.
CREATE TABLE lefts (ts timestamptz, k int);
CREATE TABLE rights (LIKE lefts);
SELECT FROM streaming.create_query('matched', $$SELECT l.k, r.k AS other FROM lefts l LEFT JOIN rights r ON l.k = r.k AND l.ts = r.ts$$,
                                   ARRAY[streaming.source('lefts', 'ts', '1 day'), streaming.source('rights', 'ts', '1 day')], options => '{"partitions": 3}');
INSERT INTO lefts SELECT '2024-01-01', generate_series(1, 100);
TABLE catch_up;
TABLE partition_workers;
SELECT streaming.alter_query('matched', options => '{"partitions": 1}');
TABLE partition_workers;
INSERT INTO rights TABLE lefts;
SELECT streaming.advance_watermark('matched', 'infinity');
TABLE catch_up;
SELECT count(*), count(other) FROM matched;
TABLE drop_all;

-- A limit on memory is for all processes together: each of these holds well under it.
CREATE TABLE words (word text);
SELECT FROM streaming.create_query('limited', 'SELECT DISTINCT word FROM words', ARRAY[streaming.source('words', max_rows_per_batch => 500)],
                                   options => '{"partitions": 4, "max_state_bytes": "4MB"}');
INSERT INTO words SELECT repeat(md5(n::text), 32) FROM generate_series(1, 1000) n;
TABLE catch_up;
TABLE partition_workers;
INSERT INTO words SELECT repeat(md5(n::text), 32) FROM generate_series(1001, 5000) n;
SELECT left(outcome('TABLE catch_up'), 5);
SELECT streaming.alter_query('limited', options => '{"max_state_bytes": "12MB"}');
SELECT FROM streaming.start_query('limited');
TABLE catch_up;
SELECT count(*) FROM limited;
TABLE drop_all;
ALTER DATABASE :"DBNAME" RESET streaming.debug_partition_workers;

-- Stored state lies where these keys go, so that must never change.
CREATE TABLE pinned (a int2, b int8, c text, d numeric, e float8, f date, g uuid, h bool, i interval, j jsonb, k int[], l inet, m bpchar);
SELECT FROM streaming.create_query('places', 'SELECT DISTINCT * FROM pinned', options => '{"partitions": 16}');
DO $$
BEGIN
    FOR n IN 1..4 LOOP
        INSERT INTO pinned VALUES (-n, n * 5000000000, repeat('é', n), n / 4.0, nullif(n, 2), date '2024-01-01' + n, md5(n::text)::uuid, n > 2,
                                   n * interval '1 day', jsonb_build_object('n', n), ARRAY[n], inet '10.0.0.0' + n, n);
        COMMIT;
        PERFORM streaming.process_all_available('places', '1 minute');
    END LOOP;
END $$;
SELECT DISTINCT ON (version) version, s.partition FROM streaming.state_pieces s ORDER BY version, length(data) DESC;
TABLE drop_all;

DROP SCHEMA partitions CASCADE;
