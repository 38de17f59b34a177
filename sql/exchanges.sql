-- Batches that several processes share: what runs where, the order of rows, and partial aggregates.
\set ECHO none
\set schema exchanges
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
SET streaming.default_partitions = 3;
SET streaming.vectorize = on;
\set ECHO all
ALTER DATABASE :"DBNAME" SET streaming.debug_partition_workers = on;

CREATE TABLE t (id int, ts timestamptz, k int, s text);
CREATE TABLE names AS SELECT k, 'name ' || k AS name FROM generate_series(0, 99) k;
CREATE FUNCTION any_process(int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS 'BEGIN RETURN pg_backend_pid(); END';
CREATE FUNCTION own_process(int) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN pg_backend_pid(); END';
CREATE FUNCTION add_process(int[], int) RETURNS int[] LANGUAGE sql RETURN $1 || pg_backend_pid();
CREATE AGGREGATE processes(int) (sfunc = add_process, stype = int[]);
CREATE DOMAIN checked AS int CHECK (own_process(VALUE) > 0);

CREATE FUNCTION places(query text, mode text DEFAULT NULL, options jsonb DEFAULT '{}') RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.create_query('explained', query, ARRAY[streaming.source('t', 'ts', '1 second')], mode, start => false, options => options);
    RETURN QUERY SELECT btrim(line) FROM streaming.explain('explained') line WHERE line ~ '^ *(Exchange|Runs in|Partitions)';
    PERFORM streaming.drop_query('explained', drop_sink => true);
END $$;

SELECT places('SELECT k, count(*) FROM t GROUP BY k', options => '{"partitions": 1}');
SELECT places('SELECT k, count(*) FROM t GROUP BY k');
SELECT places('SELECT k, array_agg(id) FROM t GROUP BY k');
SELECT places('SELECT max(id) FROM t');
SELECT places('SELECT k, count(*) FROM t GROUP BY k ORDER BY 2 LIMIT 3', 'complete');
SELECT places('SELECT DISTINCT ON (k) k, id FROM t LIMIT 5');
SELECT places('SELECT own_process(k) FROM t');
SELECT places('SELECT k::checked FROM t');
SELECT places('SELECT k, sum(random()) FROM t GROUP BY k');
SELECT places('SELECT k, processes(id) FROM t GROUP BY k');
SELECT places('SELECT k, count(DISTINCT (id, s)) FROM t GROUP BY k');
SELECT places('SELECT ts, count(*) FROM (SELECT DISTINCT ON (id) ts FROM t) d GROUP BY ts', options => '{"rejects": "rejected"}');

-- A foreign partition keeps its step in one process; a column that a primary key decides does not.
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE TABLE regions (k int, region text) PARTITION BY LIST (k);
CREATE FOREIGN TABLE far_regions PARTITION OF regions DEFAULT SERVER files OPTIONS (filename '/dev/null');
SELECT places('SELECT id, region FROM t JOIN regions USING (k)');
DROP EXTENSION file_fdw CASCADE;
ALTER TABLE names ADD PRIMARY KEY (k);
SELECT places('SELECT name, count(*) FROM t JOIN names n USING (k) GROUP BY n.k');

-- Counts the rows by which a query's sink and a SELECT differ.
CREATE FUNCTION outcome(name text, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    columns text;
    result text;
BEGIN
    EXECUTE format('CREATE TEMP TABLE expected AS %s', query);
    SELECT string_agg(quote_ident(attname), ', ') INTO columns FROM pg_attribute WHERE attrelid = 'expected'::regclass AND attnum > 0;
    EXECUTE format($q$WITH s AS (SELECT %1$s FROM %2$I), e AS (SELECT %1$s FROM expected)
                      SELECT format('%%s rows, %%s wrong', (SELECT count(*) FROM s), count(*))
                      FROM ((TABLE s EXCEPT ALL TABLE e) UNION ALL (TABLE e EXCEPT ALL TABLE s)) d$q$, columns, name) INTO result;
    DROP TABLE expected;
    RETURN result;
END $$;
CREATE VIEW catch_up AS SELECT count(streaming.process_all_available(name, '2 minutes')) FROM streaming.queries;
CREATE VIEW drop_all AS SELECT count(streaming.drop_query(name, drop_sink => true)) FROM streaming.queries;
CREATE PROCEDURE add_rows(first int, last int) LANGUAGE sql AS $$
    INSERT INTO t SELECT id, to_timestamp(id / 100), id / 700 + id % 7, nullif(id % 5, 0) FROM generate_series(first, last) id
$$;

-- Streams a SELECT over the table, in batches that end inside chunks, and compares it with the batch result.
CREATE PROCEDURE check_select(query text, batch text DEFAULT NULL, batch_rows int DEFAULT 70001, INOUT result text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.create_query('actual', query, ARRAY[streaming.source('t', max_rows_per_batch => batch_rows)]);
    COMMIT;
    PERFORM streaming.process_all_available('actual', '2 minutes');
    result := outcome('actual', coalesce(batch, query));
    COMMIT;
    PERFORM streaming.drop_query('actual', drop_sink => true);
END $$;

-- A function that is not parallel safe runs in one process, wherever it stands.
CALL add_rows(1, 6000);
CALL check_select('SELECT count(DISTINCT any_process(k)) > 1 AS shared FROM t', 'SELECT true AS shared');
CALL check_select('SELECT count(DISTINCT own_process(k)) AS n FROM t', 'SELECT 1 AS n');
CALL check_select('SELECT count(DISTINCT own_process(k)) AS n FROM (SELECT DISTINCT k FROM t) d', 'SELECT 1 AS n');
CALL check_select('SELECT cardinality(array_agg(DISTINCT p[1])) AS n FROM (SELECT k, processes(id) AS p FROM t WHERE id % 9 = 0 GROUP BY k) d', 'SELECT 1 AS n');

-- Custom state is shared if the user's function is parallel safe, and timers fire wherever their keys are held.
CREATE FUNCTION tally(ids int[], fired timestamptz, INOUT state bigint, OUT processing_timer timestamptz, OUT total bigint, OUT process int)
LANGUAGE plpgsql PARALLEL SAFE AS $$
BEGIN
    IF fired = streaming.fired_processing_timer() THEN
        SELECT state, pg_backend_pid(), NULL INTO total, process, state;
    ELSE
        SELECT state + sum(id), now() + '1 ms' INTO state, processing_timer FROM unnest(ids) id;
    END IF;
END $$;
\set tallies 'SELECT k, (tally(streaming.new_rows(id), streaming.fired_processing_timer(), streaming.state(0::bigint))).* FROM t GROUP BY k'
SELECT places(:'tallies');
SELECT places(replace(:'tallies', '0::bigint', 'own_process(k)::bigint'));
SELECT count(streaming.create_query('tallies_' || provider, :'tallies', options => jsonb_build_object('state_provider', provider)))
FROM unnest(ARRAY['memory', 'btree']) provider;
CREATE VIEW tallied AS SELECT provider, k, total, process
FROM (SELECT 'memory' AS provider, * FROM tallies_memory UNION ALL SELECT 'btree', * FROM tallies_btree) calls WHERE total IS NOT NULL;
TABLE catch_up;
DO $$ BEGIN
    FOR i IN 1..6000 LOOP
        EXIT WHEN (SELECT count(*) FROM tallied) >= 2 * (SELECT count(DISTINCT k) FROM t);
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;
SELECT outcome('tallied', $$SELECT provider, k, sum(id) AS total FROM t, unnest(ARRAY['memory', 'btree']) provider GROUP BY 1, 2$$);
SELECT provider, count(DISTINCT process) > 1 FROM tallied GROUP BY 1 ORDER BY 1;
DROP VIEW tallied;
TABLE drop_all;

-- A function that writes, though it is declared parallel safe, fails with a hint.
CREATE TABLE written (id int);
CREATE FUNCTION writes(id int) RETURNS int LANGUAGE plpgsql PARALLEL SAFE AS 'BEGIN INSERT INTO written VALUES (id); RETURN id; END';
SELECT FROM streaming.create_query('writer', 'SELECT writes(k) FROM (SELECT DISTINCT k FROM t) d');
\set VERBOSITY sqlstate
TABLE catch_up;
\set VERBOSITY default
SELECT error_hint FROM streaming.queries WHERE name = 'writer';
TABLE drop_all;

-- Progress tells how many processes ran a batch.
SELECT count(streaming.create_query('by_' || n, 'SELECT k, count(*) FROM t GROUP BY k', options => jsonb_build_object('partitions', n)))
FROM generate_series(1, 2) n;
TABLE catch_up;
SELECT name, num_processes FROM streaming.progress WHERE batch_id = 0 ORDER BY name;
TABLE drop_all;

-- Rows keep the order of one process, through the history and then the log.
SELECT FROM streaming.create_query('ordered', 'SELECT k % 3 AS k, md5(array_agg(id)::text) FROM t GROUP BY 1',
                                   ARRAY[streaming.source('t', max_rows_per_batch => 70001)], start => false);
CALL add_rows(6001, 100000);
SELECT FROM streaming.start_query('ordered');
SELECT streaming.process_all_available('ordered', '2 minutes');
SELECT outcome('ordered', 'SELECT k % 3 AS k, md5(array_agg(id ORDER BY id)::text) FROM t GROUP BY 1');
SELECT FROM streaming.drop_query('ordered', drop_sink => true);
CALL check_select('SELECT DISTINCT ON (k, s) k, s, id FROM t', 'SELECT k, s, min(id) AS id FROM t GROUP BY k, s');
CALL check_select('SELECT id FROM t WHERE id % 50 = 0 LIMIT 900 OFFSET 700', 'SELECT id FROM t WHERE id % 50 = 0 ORDER BY id LIMIT 900 OFFSET 700');
CALL check_select('SELECT DISTINCT ON (k) k, id FROM t LIMIT 60', 'SELECT k, min(id) AS id FROM t GROUP BY k ORDER BY 2 LIMIT 60');

-- So they do through a fragment that PostgreSQL runs.
CALL check_select('SELECT DISTINCT ON (k) k, id FROM t WHERE k IN (SELECT k FROM names WHERE name > ''name 3'')',
                  'SELECT k, min(id) AS id FROM t WHERE k IN (SELECT k FROM names WHERE name > ''name 3'') GROUP BY k');

-- Partial aggregates: few groups, and a hot key.
CALL check_select('SELECT k, count(s), sum(id::numeric), avg(id), max(s), stddev(id) FROM t GROUP BY k');
CALL check_select('SELECT CASE WHEN id % 10 = 0 THEN id END AS key, count(*), min(id) FROM t GROUP BY 1');

-- With little memory they are given up, and the aggregate spools both states and rows.
ALTER DATABASE :"DBNAME" SET streaming.state_cache_size = '256kB';
CALL check_select('SELECT id % 9001 AS key, count(*), sum(id), max(s) FROM t WHERE id % 4 = 0 GROUP BY 1');
ALTER DATABASE :"DBNAME" RESET streaming.state_cache_size;

-- Rows that outgrow the shared memory go through files, and keep their order.
CALL check_select('SELECT md5(string_agg(repeat(id::text, CASE id WHEN 90000 THEN 1000000 ELSE 2000 END), s)) FROM t WHERE id % 50 = 0',
                  'SELECT md5(string_agg(repeat(id::text, CASE id WHEN 90000 THEN 1000000 ELSE 2000 END), s ORDER BY id)) FROM t WHERE id % 50 = 0',
                  batch_rows => 100000);

-- A late state counts as its rows, in each of its windows.
TRUNCATE t;
CALL add_rows(3001, 6000);
SELECT count(streaming.create_query(name, format('SELECT window_start, k %% 2 AS k, count(*) FROM t, streaming.%s GROUP BY 1, 2', call),
                                   ARRAY[streaming.source('t', 'ts', '0')], 'update', options => jsonb_build_object('partitions', partitions)))
FROM (VALUES ('tumbled', 'tumble(ts, ''10 s'')', 3), ('hopped', 'hop(ts, ''10 s'', ''5 s'')', 2), ('hopped_alone', 'hop(ts, ''10 s'', ''5 s'')', 1)) v (name, call, partitions);
SELECT count(streaming.create_query(name, query, ARRAY[streaming.source('t', 'ts', '0')], options => jsonb_build_object('rejects', name || '_rejects')))
FROM (VALUES ('summed', 'SELECT ts, k, sum(id) FROM t GROUP BY 1, 2'), ('unique', 'SELECT DISTINCT ts, k FROM t'),
             ('joined', 'SELECT a.id FROM t a JOIN t b ON a.id = b.id AND a.ts = b.ts')) v (name, query);
TABLE catch_up;
CALL add_rows(1, 9000);
TABLE catch_up;
SELECT name, sum(num_rows_dropped_by_watermark) FROM streaming.state_operator_progress GROUP BY 1 ORDER BY 1;
SELECT outcome('hopped', 'TABLE hopped_alone');

-- Late rows are kept once, as their source had them.
SELECT count(*), count(*) FILTER (WHERE source IS NULL) FROM summed_rejects
UNION ALL SELECT count(*), count(*) FILTER (WHERE source IS NULL) FROM unique_rejects
UNION ALL SELECT count(*), count(*) FILTER (WHERE source IS NULL) FROM joined_rejects;
TABLE drop_all;

-- Members claim several morsels at once while no row leaves them.  Here rows begin to leave in the middle of such a run.
TRUNCATE t;
CALL add_rows(1, 500000);
CALL check_select($$SELECT window_start, window_end, k % 3 AS k, count(*), sum(id) FROM t, streaming.hop(ts, '25 s', '10 s') GROUP BY 1, 2, 3$$,
                  batch_rows => 500000);
CALL check_select('SELECT id FROM t WHERE id > 150000 LIMIT 50000', 'SELECT generate_series(150001, 200000) AS id', 500000);

ALTER DATABASE :"DBNAME" RESET streaming.debug_partition_workers;
DROP SCHEMA exchanges CASCADE;
