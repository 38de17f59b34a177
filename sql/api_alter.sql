-- alter_query: a new trigger or options, and the reset.
\set ECHO none
\set schema api_alter
\i sql/include/begin.sql
\i sql/include/outcome.sql
\pset null NULL
SET TimeZone = 'UTC';
\set ECHO all
CREATE TABLE t (ts timestamptz, k text, v int);
INSERT INTO t VALUES ('2020-01-01 00:00:10', 'a', 1), ('2020-01-01 00:01:10', 'b', 2);
SELECT streaming.create_query('q', $$SELECT window_start, sum(v) FROM t, streaming.tumble(ts, '1 minute') GROUP BY 1$$,
           ARRAY[streaming.source('t', 'ts', '0', max_rows_per_batch => 1)], 'append',
           options => '{"Retain_Batches": 1, "watermark_policy": "min"}') AS id \gset
SELECT streaming.process_all_available('q');

-- Options are merged in any spelling, null removes one, and state is kept.
SELECT streaming.alter_query('q', trigger => '1 Hour', options => '{" retain_batches": 50, "MAX_BACKLOG_BYTES": "1 gb"}');
SELECT trigger, options FROM streaming.queries;
INSERT INTO t VALUES ('2020-01-01 00:01:20', 'a', 4), ('2020-01-01 00:02:10', 'a', 8), ('2020-01-01 00:00:20', 'late', 16);
SELECT streaming.process_all_available('q');
SELECT * FROM q ORDER BY 1;
SELECT streaming.alter_query('q', trigger => 'on_commit', options => '{"max_backlog_bytes": null, "state_ttl": null}');
SELECT streaming.alter_query('q');
SELECT state, trigger, options, total_input_rows FROM streaming.queries;

SELECT outcome(format('SELECT streaming.alter_query(%s)', arguments))
FROM unnest(ARRAY[
    $$'q', trigger => 'soon'$$,
    $$'q', options => '[]'$$, $$'q', options => '{"max_backlog": 1}'$$, $$'q', options => '{"dedup_within_watermark": true}'$$,
    $$'q', options => '{"dedup_within_watermark": false}'$$, $$'q', options => '{"dedup_within_watermark": true}', reset => true$$,
    $$'q', reset => NULL$$, $$'Q', reset => true$$]) arguments;

-- Sizes as people write them.
SELECT streaming.stop_query('q');
CREATE FUNCTION limit_of(size jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.alter_query('q', options => jsonb_build_object('max_backlog_bytes', size));
    RETURN (SELECT bytes FROM streaming.backlog_limits);
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN 'invalid';
END $$;
SELECT size, limit_of(size)
FROM jsonb_array_elements('["2GB", " 512 mb ", "1.5kB", "64k", "3 MiB", "100 bytes", "7B", "1e3", 1000000, 1.5e9, "1000PB", null,
                            0, -1, "-1MB", "", "MB", "0x1B", "NaN", "infinity", "1 parsec", "1,5GB", "1001PB", true, [1]]') size;
SELECT outcome($$SELECT streaming.create_query('other', 'TABLE t', options => '{"max_backlog_bytes": "lots"}')$$);
SELECT streaming.alter_query('q', options => '{"max_backlog_bytes": null}');

-- A rollback undoes a reset.
SELECT streaming.start_query('q') IS NOT NULL;
BEGIN;
SELECT streaming.alter_query('q', reset => true);
SELECT count(*) FROM q;
SELECT outcome($$SELECT streaming.process_all_available('q')$$);
ROLLBACK;
INSERT INTO t VALUES ('2020-01-01 00:03:10', 'a', 32);
SELECT streaming.process_all_available('q');
SELECT * FROM q ORDER BY 1;

-- A reset leaves a stopped query stopped and like new, and keeps what hangs on the sink.
CREATE VIEW report AS SELECT sum(sum) FROM q;
CREATE INDEX by_sum ON q (sum);
GRANT SELECT ON q TO pg_monitor;
SELECT streaming.advance_watermark('q', 'infinity');
SELECT streaming.stop_query('q');
DELETE FROM t WHERE v = 2;
SELECT streaming.alter_query('q', reset => true);
SELECT id = :'id', state, last_batch_id, watermark, total_input_rows, total_late_rows, lag_rows FROM streaming.queries;
SELECT (SELECT count(*) FROM q), (SELECT count(*) FROM streaming.offset_log), (SELECT count(*) FROM streaming.state_pieces);
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT * FROM q ORDER BY 1;
SELECT *, 'by_sum'::regclass, has_table_privilege('pg_monitor', 'q', 'SELECT') FROM report;
SELECT min(batch_id), max(num_input_rows) FROM streaming.progress;
DROP VIEW report;
SELECT streaming.drop_query('q', drop_sink => true);

-- Each row of the resetting transaction counts once; from "latest", only those after the reset.
SELECT streaming.create_query('earliest', 'SELECT sum(v) FROM t', output_mode => 'complete') IS NOT NULL;
SELECT streaming.create_query('latest', 'SELECT sum(v) FROM t', ARRAY[streaming.source('t', start_from => 'latest')], 'update') IS NOT NULL;
SELECT streaming.create_query('bystander', 'SELECT k, v FROM t', output_mode => 'append', start => false) IS NOT NULL;
BEGIN;
INSERT INTO t (v) VALUES (100);
SELECT count(streaming.alter_query(name, reset => true)) FROM unnest('{earliest, latest, earliest}'::text[]) name;
INSERT INTO t (v) VALUES (1000);
COMMIT;
SELECT streaming.start_query('bystander') IS NOT NULL;
SELECT count(streaming.process_all_available(name)) FROM streaming.queries;
SELECT (SELECT sum(v) FROM t), (TABLE earliest), (TABLE latest), (SELECT sum(v) FROM bystander);

-- A query that reads the sink is told of, and is right once it is reset too.
SELECT streaming.create_query('chained', 'SELECT sum(v) FROM bystander', output_mode => 'update') IS NOT NULL;
SELECT streaming.alter_query('bystander', reset => true);
SELECT streaming.alter_query('chained', reset => true);
SELECT streaming.process_all_available('bystander');
SELECT streaming.process_all_available('chained');
TABLE chained;
SELECT streaming.drop_query('chained', drop_sink => true);

-- A shared sink is emptied only by hand.
SELECT streaming.create_query('sharer', 'SELECT k, 2 * v AS v FROM t', output_mode => 'append', sink => 'bystander') IS NOT NULL;
SELECT streaming.process_all_available('sharer');
SELECT outcome($$SELECT streaming.alter_query('sharer', reset => true)$$);
BEGIN;
TRUNCATE bystander;
SELECT streaming.alter_query('sharer', reset => true), streaming.alter_query('bystander', reset => true);
COMMIT;
SELECT count(streaming.process_all_available(name)) FROM streaming.queries;
SELECT sum(v) / 3 FROM bystander;
SELECT count(streaming.drop_query(name)) FROM streaming.queries;

-- A failed query runs after a reset, which gets past a bad row, and past a view whose keys and columns have changed.
CREATE VIEW parsed AS SELECT 10 / v AS key FROM t;
SELECT streaming.create_query('failing', 'SELECT key, count(*) FROM parsed GROUP BY key', ARRAY[streaming.source('t')], 'update') IS NOT NULL;
INSERT INTO t (v) VALUES (0);
SELECT left(outcome($$SELECT streaming.process_all_available('failing')$$), 5);
SELECT streaming.alter_query('failing', trigger => 'on_commit');
SELECT state FROM streaming.queries;
DELETE FROM t WHERE v = 0;
CREATE OR REPLACE VIEW parsed AS SELECT length(k) AS key FROM t;
ALTER TABLE failing RENAME count TO total;
SELECT streaming.alter_query('failing', reset => true);
INSERT INTO t (k) VALUES ('abc');
SELECT streaming.process_all_available('failing');
SELECT * FROM failing ORDER BY 1;
SELECT state, error_message FROM streaming.queries;

-- Nothing that is damaged is read.
SELECT streaming.stop_query('failing');
INSERT INTO t (k) VALUES ('abc');
UPDATE streaming.state_pieces SET data = 'junk';
UPDATE streaming.batch_offsets SET positions = '{junk}';
DELETE FROM streaming.source_positions;
SELECT change_log AS log FROM streaming.captured_tables \gset
UPDATE :log SET row_count = 0, data = 'junk';
SELECT name, lag_rows FROM streaming.queries;
SELECT streaming.alter_query('failing', reset => true);
SELECT count(*) FROM :log;
SELECT streaming.start_query('failing') IS NOT NULL;
SELECT streaming.process_all_available('failing');
SELECT * FROM failing ORDER BY 1;

DROP SCHEMA api_alter CASCADE;
SELECT count(*) FROM streaming.queries;
