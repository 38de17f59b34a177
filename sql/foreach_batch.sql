-- A command that takes each batch's output in place of a sink table.
CREATE SCHEMA foreach_batch;
SET search_path = foreach_batch;
SET client_min_messages = error;
\set ECHO none
\i sql/include/outcome.sql
\set ECHO all

CREATE TABLE events (ts timestamptz DEFAULT '2024-01-01 00:00+00', k int, v int);
CREATE TABLE seen (name text, batch_id bigint, rows text, removed text);
CREATE PROCEDURE start(name text, query text, command text, mode text DEFAULT NULL, sources streaming.source_spec[] DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.create_query(name, query, sources, mode, options => jsonb_build_object('foreach_batch', command));
END $$;
CREATE FUNCTION record_rows(name text, removed text DEFAULT 'NULL') RETURNS text
    RETURN format('INSERT INTO seen SELECT %L, $1, string_agg(b::text, '' '' ORDER BY b::text), %s FROM batch b', name, removed);
CREATE PROCEDURE catch_up() LANGUAGE sql AS 'SELECT streaming.process_all_available(name) FROM streaming.queries';
CREATE PROCEDURE drop_queries() LANGUAGE sql AS 'SELECT streaming.drop_query(name) FROM streaming.queries; TRUNCATE events, seen';

-- What "batch" holds in each mode: only the SELECT's columns, and no rows if there are none.
\set grouped 'SELECT k, sum(v) AS total FROM events GROUP BY k HAVING sum(v) <> 5'
\set removed '(SELECT string_agg(r::text, '' '' ORDER BY r::text) FROM Batch_Removed r)'
INSERT INTO events (k, v) VALUES (1, 1), (2, 2), (NULL, 3);
CALL start('append', 'SELECT k, v FROM events WHERE v > 0', record_rows('append'));
CALL start('update', :'grouped', record_rows('update', :'removed'));
CALL start('unkeyed', 'SELECT sum(v) FROM events GROUP BY k HAVING sum(v) <> 5', record_rows('unkeyed', :'removed'));
CALL start('global', 'SELECT sum(v) FROM events HAVING sum(v) < 10', record_rows('global', :'removed'));
CALL start('complete', :'grouped', record_rows('complete'), 'complete');
CALL start('top', :'grouped' || ' ORDER BY total DESC LIMIT 2', record_rows('top'), 'complete');
CALL start('closed', $$SELECT count(*) FROM events, streaming.tumble(ts, '1 hour') GROUP BY window_start$$,
           record_rows('closed'), 'append', ARRAY[streaming.source('events', 'ts', '1 hour')]);
CALL catch_up();
INSERT INTO events (k, v) VALUES (1, 6), (NULL, 2);
CALL catch_up();
INSERT INTO events (k, v) VALUES (2, -1);
CALL catch_up();
SELECT streaming.advance_watermark('closed', 'infinity');
CALL catch_up();
SELECT * FROM seen ORDER BY name, batch_id;

-- There is no table, and the views and functions say so.
SELECT sink IS NULL AS no_sink, to_regclass(name) IS NULL AS no_table, streaming.last_progress(name) -> 'sink' ->> 'description' AS description,
       (SELECT sum(num_output_rows) FROM streaming.progress p WHERE p.name = q.name) AS output_rows,
       EXISTS (SELECT FROM streaming.explain(name, true)) AS explained
FROM streaming.queries q WHERE name = 'append';
RESET client_min_messages;
SELECT streaming.drop_query('append', drop_sink => true);
SET client_min_messages = error;
CALL drop_queries();

-- Sessions that merge are removed.
CALL start('sessions', $$SELECT to_char(window_end, 'SS') AS until, k, count(*), window_start FROM events, streaming.session(ts, '10 seconds')
                         GROUP BY window_start, window_end, k$$,
           record_rows('sessions', $$(SELECT string_agg(concat_ws(':', a, to_char(b, 'SS'), to_char(c, 'SS')), ' ' ORDER BY b)
                                      FROM batch_removed r(a, b, c))$$),
           'update', ARRAY[streaming.source('events', 'ts', '1 hour')]);
INSERT INTO events VALUES ('2024-01-01 00:00:00+00', 7), ('2024-01-01 00:00:15+00', 7);
CALL catch_up();
INSERT INTO events VALUES ('2024-01-01 00:00:08+00', 7);
CALL catch_up();
SELECT regexp_replace(rows, ',"[^"]*"', '', 'g') AS rows, removed FROM seen WHERE rows IS NOT NULL ORDER BY batch_id;
CALL drop_queries();

-- Each kind of command keeps a table equal to the SELECT, also when the output does not fit in memory.
CREATE TABLE merged (k int PRIMARY KEY, total bigint);
CREATE TABLE upserted (LIKE merged INCLUDING ALL);
CREATE TABLE replaced (LIKE merged INCLUDING ALL);
CREATE TABLE "Called <é>" (LIKE merged INCLUDING ALL);
CREATE TABLE calls (batch_id bigint);
CREATE FUNCTION keep(k int, total bigint) RETURNS void LANGUAGE sql
    AS 'INSERT INTO "Called <é>" VALUES (k, total) ON CONFLICT (k) DO UPDATE SET total = excluded.total';
CREATE PROCEDURE note(batch_id bigint) LANGUAGE sql AS 'INSERT INTO calls VALUES (batch_id)';
ALTER DATABASE :"DBNAME" SET work_mem = '64kB';
CALL start('merged', :'grouped', $$
    merge into merged m using BATCH b on m.k = b.k
    when matched then update set total = b.total when not matched then insert values (b.*);
    Delete From merged Where k In (Table batch_removed); -- done $$);
CALL start('upserted', :'grouped', $$
    WITH gone AS (DELETE FROM upserted WHERE k IN (TABLE batch_removed))
    INSERT INTO upserted SELECT a.k, b.total FROM batch a JOIN batch b USING (k)
    ON CONFLICT (k) DO UPDATE SET total = excluded.total RETURNING *;; $$);
CALL start('replaced', :'grouped', 'LOCK replaced; TRUNCATE replaced; INSERT INTO replaced TABLE batch; NOTIFY done; CALL note($1)', 'complete');
CALL start('called', :'grouped', $$SELECT keep(k, total) FROM batch; UPDATE "Called <é>" SET total = NULL WHERE k IN (TABLE batch_removed)$$);
CREATE VIEW wanted AS :grouped;
CREATE VIEW results AS
SELECT name, count(*) AS rows, count(*) FILTER (WHERE w.total IS DISTINCT FROM s.total) AS wrong, count(*) = (SELECT count(*) FROM wanted) AS all_there
FROM (SELECT 'merged' AS name, * FROM merged UNION ALL SELECT 'upserted', * FROM upserted UNION ALL SELECT 'replaced', * FROM replaced
      UNION ALL SELECT 'called', * FROM "Called <é>" WHERE total IS NOT NULL) s LEFT JOIN wanted w USING (k)
GROUP BY name ORDER BY name;
INSERT INTO events (k, v) SELECT i, (hashint4(i) & 7) FROM generate_series(1, 8000) i;
CALL catch_up();
TABLE results;
INSERT INTO events (k, v) SELECT i, (hashint4(-i) & 3) FROM generate_series(2000, 9000) i;
CALL catch_up();
TABLE results;
TABLE calls;
ALTER DATABASE :"DBNAME" RESET work_mem;
CALL drop_queries();

-- It runs as the owner, with the query's settings, and what it sets does not last.
CREATE ROLE regress_foreach LOGIN;
GRANT USAGE ON SCHEMA streaming, foreach_batch TO regress_foreach;
GRANT SELECT, TRIGGER ON events TO regress_foreach;
\pset format unaligned
\pset tuples_only
SET ROLE regress_foreach;
SELECT outcome($$CALL start('q', 'TABLE events', record_rows('q'))$$);
RESET ROLE;
GRANT INSERT ON seen TO regress_foreach;
SET ROLE regress_foreach;
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = ISO;
CALL start('q', 'SELECT ts FROM events', $$
    INSERT INTO seen SELECT current_user, $1, ts::text, pg_typeof($1) FROM batch;
    SELECT set_config('TimeZone', 'UTC', false), set_config('search_path', '', false) $$);
RESET ROLE;
RESET TimeZone;
INSERT INTO events DEFAULT VALUES;
CALL catch_up();
INSERT INTO events DEFAULT VALUES;
CALL catch_up();
TABLE seen;

-- Its names are looked up in each batch.  One that has gone fails the query, and nothing is lost.
ALTER TABLE seen RENAME TO unseen;
INSERT INTO events DEFAULT VALUES;
SELECT left(outcome('CALL catch_up()'), 5);
CREATE TABLE seen (LIKE unseen);
SELECT streaming.start_query('q') IS NOT NULL;
SELECT left(outcome('CALL catch_up()'), 5);
GRANT INSERT ON seen TO regress_foreach;
SELECT streaming.start_query('q') IS NOT NULL;
CALL catch_up();
TABLE seen;
CALL drop_queries();

-- A new command keeps the state, and takes over a batch that failed.  A reset counts from 0 again.
CALL start('q', 'SELECT count(*) FROM events', 'INSERT INTO seen SELECT ''old'', $1, 1 / (2 - count) FROM batch');
CALL catch_up();
INSERT INTO events (k) VALUES (1), (2);
SELECT left(outcome('CALL catch_up()'), 5);
SELECT streaming.alter_query('q', options => jsonb_build_object('foreach_batch', record_rows('new')));
SELECT streaming.start_query('q') IS NOT NULL;
CALL catch_up();
SELECT streaming.alter_query('q', query => 'SELECT count(*), 7 AS more FROM events');
INSERT INTO events (k) VALUES (3);
CALL catch_up();
SELECT streaming.alter_query('q', reset => true);
CALL catch_up();
TABLE seen;

SELECT streaming.create_query('tabled', 'SELECT k FROM events') IS NOT NULL;
SELECT outcome(format('SELECT streaming.alter_query(%s)', arguments)) FROM (VALUES
    ($$'q', options => '{"foreach_batch": "SELECT nothing FROM batch"}'$$),
    ($$'q', options => '{"foreach_batch": "INSERT INTO events (k) SELECT count FROM batch"}'$$),
    ($$'q', options => '{"foreach_batch": null}'$$),
    ($$'q', options => '{"foreach_batch": "SELECT more FROM batch"}', query => 'SELECT count(*) FROM events'$$),
    ($$'tabled', options => '{"foreach_batch": "TABLE batch"}'$$)) a(arguments);
SELECT left(outcome($$SELECT streaming.verify_query('q')$$), 5);
SELECT streaming.drop_query('tabled', drop_sink => true);
CALL drop_queries();

-- Commands that create_query refuses.
CREATE TEMP TABLE fleeting (k int);
SELECT format(E'%s\n  %s', command, outcome(format('CALL start(''q'', ''SELECT k FROM events'', %L)', command))) FROM (VALUES
    (' ; -- nothing'), ('keep'), ('INSERT INTO nowhere TABLE batch'), ('SELECT v FROM batch'), ('SELECT $2'),
    ('INSERT INTO calls SELECT k::text FROM batch'), ('INSERT INTO calls TABLE batch ON CONFLICT (batch_id) DO NOTHING'),
    ('DELETE FROM batch'), ('TABLE batch_removed'), ('CALL nothing($1)'), ('TRUNCATE nowhere'), ('TABLE batch; COMMIT'),
    ('DO $$ BEGIN END $$'), ('SELECT * INTO copied FROM batch'), ('INSERT INTO fleeting TABLE batch'),
    ('WITH i AS (INSERT INTO events (k) TABLE batch) SELECT'),
    ('MERGE INTO events e USING batch b ON false WHEN NOT MATCHED THEN INSERT (k) VALUES (b.k)')) c(command);
SELECT outcome($$SELECT streaming.create_query('q', 'TABLE events', sink => 'seen', options => '{"foreach_batch": "TABLE batch"}')$$);

-- A cycle is seen through other queries' commands, but a command may clear the source.
CALL start('q', 'SELECT k FROM events', 'INSERT INTO calls TABLE batch; DELETE FROM events WHERE k IN (TABLE batch)');
SELECT outcome($$SELECT streaming.create_query('back', 'SELECT batch_id AS k FROM calls', sink => 'events')$$);
INSERT INTO events (k) VALUES (77);
CALL catch_up();
SELECT (SELECT count(*) FROM events), max(batch_id) FROM calls;
CALL drop_queries();

-- A command that would wait for its own batch fails.
CALL start('q', 'SELECT k FROM events', $$SELECT streaming.process_all_available('q')$$);
INSERT INTO events (k) VALUES (1);
SELECT left(outcome('CALL catch_up()'), 5);

DROP SCHEMA foreach_batch CASCADE;
SELECT count(*) FROM streaming.queries;
DROP OWNED BY regress_foreach;
DROP ROLE regress_foreach;
