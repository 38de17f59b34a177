-- alter_query with a new SELECT or sources: the backlog, the sink, resets, rollback and rights.
\set ECHO none
\set schema alter_query
\i sql/include/begin.sql
RESET client_min_messages;
\i sql/include/alter_check.sql
\pset null NULL
\set ECHO all
CREATE VIEW sink_shape AS
SELECT (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = to_regclass('q') AND attnum > 0 AND NOT attisdropped),
       (SELECT string_agg(regexp_replace(indexdef, 'CREATE | ON .* btree| NULLS NOT DISTINCT', '', 'g'), '; ' ORDER BY indexname)
        FROM pg_indexes WHERE schemaname = current_schema AND tablename = 'q') AS indexes;

-- A new filter and a lower row limit apply to the batch that failed.
CALL begin_with('SELECT k, sum(100 / (v + 1)) FROM t GROUP BY k');
SELECT streaming.stop_query('q');
INSERT INTO t (wave, k, v) VALUES (2, 1, 1), (2, 1, -1), (2, 2, 3);
SELECT streaming.start_query('q') IS NOT NULL;
SELECT left(outcome($$SELECT streaming.process_all_available('q')$$), 5);
SELECT streaming.alter_query('q', 'SELECT k, sum(100 / (v + 1)) FROM t WHERE v <> -1 GROUP BY k', ARRAY[streaming.source('t', 'ts', '1 day', max_rows_per_batch => 1)]);
SELECT max(batch_id) AS last FROM streaming.commit_log \gset
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT differences('SELECT k, sum(100 / (v + 1)) FROM t WHERE v <> -1 GROUP BY k'), array_agg(num_input_rows) FROM streaming.progress WHERE batch_id > :last;

-- A longer delay does not take the watermark back, and a shorter one moves it on.
CALL begin_with($$SELECT window_start, count(*) FROM t, streaming.tumble(ts, '1 minute') GROUP BY 1$$, 'append', ARRAY[streaming.source('t', 'ts', '1 minute')]);
SELECT watermark FROM streaming.queries;
SELECT streaming.alter_query('q', sources => ARRAY[streaming.source('t', 'TS', '1 hour')]);
CALL run_wave(2);
SELECT watermark FROM streaming.queries;
SELECT streaming.alter_query('q', sources => ARRAY[streaming.source('t', 'ts', '0', max_future => '1 hour')]);
INSERT INTO t (ts) VALUES (now() + '2 hours');
CALL run_wave(3);
SELECT watermark FROM streaming.queries;
SELECT differences($$SELECT window_start, count(*) FROM t, streaming.tumble(ts, '1 minute') WHERE window_end <= '2024-01-01 00:34' GROUP BY 1$$);
SELECT outcome(format('SELECT streaming.alter_query(''q'', %s)', arguments))
FROM unnest(ARRAY[
    $$sources => ARRAY[streaming.source('t')]$$, $$sources => ARRAY[streaming.source('t', 'ts + ''1 s''', '0')]$$,
    $$'SELECT t.k FROM t JOIN u USING (k)', timed('t', 'u')$$, $$sources => timed('u')$$, $$output_mode => 'Update'$$, $$output_mode => 'APPEND'$$,
    $$'SELEC 1'$$, $$'DELETE FROM t'$$, $$''$$, $$'SELECT k, k FROM t'$$, $$'SELECT k, count(*) FROM t GROUP BY k', reset => true$$,
    $$'SELECT count FROM q', reset => true$$]) arguments;

-- A column that the backlog lacks, even if the rows are this transaction's.  One that is no longer read is let go.
CALL begin_with('SELECT wave, k, s FROM t', sources => NULL);
SELECT streaming.stop_query('q');
CALL add_wave(2);
SELECT outcome($$SELECT streaming.alter_query('q', 'SELECT wave, k, v FROM t')$$);
SELECT streaming.alter_query('q', 'SELECT wave, k, -k AS "minus <k> & ""é""" FROM t');
SELECT outcome('ALTER TABLE t DROP s'), outcome('ALTER TABLE t DROP k') <> 'ok';
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT left(outcome($$CALL add_wave(3); SELECT streaming.alter_query('q', 'SELECT wave, k, v FROM t')$$), 5);
CALL add_wave(3);
BEGIN;
LOCK t IN SHARE MODE;
SELECT streaming.process_all_available('q');
SELECT streaming.alter_query('q', 'SELECT wave, k, v FROM t');
CALL add_wave(4);
COMMIT;
CALL run_wave(5);
SELECT differences($$SELECT wave, k, CASE WHEN wave > 3 THEN v END AS v, CASE wave WHEN 1 THEN s END AS s,
                            CASE WHEN wave IN (2, 3) THEN -k END AS "minus <k> & ""é""" FROM t$$);

-- A rollback undoes it all.
CALL begin_with('SELECT k, count(*), max(v) FROM t GROUP BY k');
BEGIN;
SELECT streaming.alter_query('q', 'SELECT k AS key, sum(w), max(v), count(*) FROM t GROUP BY k', timed('t'));
SELECT streaming.alter_query('q', 'SELECT v FROM u', reset => true);
ROLLBACK;
CALL run_wave(2);
SELECT differences('SELECT k, count(*), max(v) FROM t GROUP BY k'), * FROM sink_shape;

-- A key's column follows its name, one that the user renamed stays, and types widen.
ALTER TABLE q RENAME count TO total;
SELECT streaming.alter_query('q', 'SELECT k AS key, count(*)::int, max(v) / 2.0 AS max FROM t GROUP BY k');
CALL run_wave(3);
SELECT differences('SELECT k AS key, count(*) AS total, max(v) / 2.0 AS max FROM t GROUP BY k'), * FROM sink_shape;
SELECT outcome($$SELECT streaming.alter_query('q', 'SELECT k AS key, count(*)::text, max(v) FROM t GROUP BY k')$$);
SELECT outcome($$SELECT streaming.alter_query('q', 'SELECT k AS max, count(*) FROM t GROUP BY k')$$);
SELECT outcome($$ALTER TABLE q ALTER max SET NOT NULL; SELECT streaming.alter_query('q', 'SELECT k AS key, count(*) FROM t GROUP BY k')$$);

-- A reset changes anything, and keeps what hangs on the columns that stay.
CREATE VIEW report AS SELECT sum(total) FROM q;
CREATE INDEX by_max ON q (max);
GRANT SELECT ON q TO pg_monitor;
SELECT streaming.alter_query('q', 'SELECT w, max(v)::text FROM u GROUP BY w', reset => true);
SELECT streaming.process_all_available('q');
SELECT differences('SELECT w, max(v)::text FROM u GROUP BY w'), *, has_table_privilege('pg_monitor', 'q', 'SELECT') FROM sink_shape, report;
SELECT array_agg(tgrelid::regclass) FROM pg_trigger WHERE tgrelid IN ('t'::regclass, 'u'::regclass);
DROP VIEW report;
SELECT streaming.alter_query('q', 'SELECT t.w FROM t JOIN u ON u.ts = t.ts', timed('u', 't'), reset => true);
CALL run_wave(4);
SELECT differences('SELECT t.w FROM t JOIN u ON u.ts = t.ts'), * FROM sink_shape;
SELECT streaming.alter_query('q', sources => timed('t', 'u'));
SELECT streaming.alter_query('q', 'SELECT w, count(*) AS total FROM t GROUP BY w', reset => true, output_mode => 'complete');
CALL run_wave(5);
SELECT differences('SELECT w, count(*) AS total FROM t GROUP BY w'), output_mode FROM streaming.queries;

-- A sink that was there before is matched by name, and never altered.
SELECT streaming.drop_query('q', drop_sink => true);
CREATE TABLE q (k bigint, count numeric, spare int);
SELECT streaming.create_query('q', 'SELECT k, count(*) FROM t GROUP BY k', timed('t'), 'complete', 'q') IS NOT NULL;
SELECT streaming.process_all_available('q');
SELECT outcome($$SELECT streaming.alter_query('q', 'SELECT k, count(*), k + 1 AS next FROM t GROUP BY k')$$);
SELECT streaming.alter_query('q', 'SELECT k, count(*), k + 1 AS spare FROM t GROUP BY k');
SELECT streaming.process_all_available('q');
SELECT differences('SELECT k, count(*), k + 1 AS spare FROM t GROUP BY k'), * FROM sink_shape;
SELECT streaming.drop_query('q', drop_sink => true);

-- No cycle through another query.
SET client_min_messages = warning;
SELECT streaming.create_query('first', 'SELECT k FROM t') IS NOT NULL, streaming.create_query('second', 'SELECT k FROM first') IS NOT NULL;
SELECT outcome($$SELECT streaming.alter_query('first', 'SELECT k FROM second', reset => true)$$);
SELECT count(streaming.drop_query(name, drop_sink => true)) FROM unnest('{second, first}'::text[]) name;

-- The owner's rights count, whoever alters.
CREATE ROLE regress_alterer;
GRANT USAGE ON SCHEMA streaming TO regress_alterer;
GRANT ALL ON SCHEMA alter_query TO regress_alterer;
GRANT SELECT, TRIGGER ON t TO regress_alterer;
GRANT SELECT ON u TO regress_alterer;
SET ROLE regress_alterer;
SELECT streaming.create_query('q', 'SELECT k FROM t', start => false) IS NOT NULL;
RESET ROLE;
SELECT outcome($$SELECT streaming.alter_query('q', 'SELECT k, name FROM t JOIN names USING (k)')$$);
SELECT outcome($$SELECT streaming.alter_query('q', 'SELECT k FROM u', reset => true)$$);
SELECT streaming.alter_query('q', 'SELECT k, k + 1 AS next FROM t', ARRAY[streaming.source('t', max_rows_per_batch => 9)]);
SELECT DISTINCT relowner::regrole FROM pg_class WHERE relnamespace = 'streaming'::regnamespace AND relname ~ '^(query|source)_[0-9]';
DROP OWNED BY regress_alterer CASCADE;
DROP ROLE regress_alterer;

SET client_min_messages = warning;
DROP SCHEMA alter_query CASCADE;
