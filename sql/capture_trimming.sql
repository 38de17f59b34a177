-- Chunks go once every query has read them, and no sooner.
SET client_min_messages = warning;
CREATE SCHEMA capture_trimming;
SET search_path = capture_trimming;

CREATE TABLE events (id int, padding char(500)) WITH (fillfactor = 10);
INSERT INTO events VALUES (0);
SELECT streaming.create_query('quick', 'SELECT count(*) FROM events') IS NOT NULL AS created;
SELECT streaming.create_query('slow', 'SELECT sum(id) FROM events', start => false) IS NOT NULL AS created;
SELECT capture, change_log FROM streaming.captured_tables WHERE relation = 'events'::regclass \gset
CREATE VIEW kept AS
SELECT (SELECT coalesce(sum(row_count), 0) FROM :change_log) AS logged,
       (SELECT coalesce(sum(row_count), 0) FROM streaming.history_chunks JOIN streaming.query_sources USING (query, source)
        WHERE capture = :capture) AS history;

INSERT INTO events SELECT generate_series(1, 3000);
SELECT streaming.process_all_available('quick');
TABLE kept;
SELECT streaming.start_query('slow') IS NOT NULL AS started;
SELECT streaming.process_all_available('slow');
TABLE kept;
TABLE quick UNION ALL TABLE slow;

-- Dropping a query frees what only it held.
SELECT streaming.stop_query('slow');
INSERT INTO events VALUES (1), (2);
SELECT streaming.process_all_available('quick');
TABLE kept;
SELECT streaming.drop_query('slow');
TABLE kept;

-- A query whose history is still to be copied holds chunks too.
INSERT INTO events SELECT n, '' FROM generate_series(1, 1500) n;
SELECT streaming.create_query('pending', 'SELECT count(*) FROM events', start => false) IS NOT NULL AS created;
INSERT INTO events VALUES (1), (2), (3);
SELECT streaming.process_all_available('quick');
TABLE kept;
SELECT streaming.start_query('pending') IS NOT NULL AS started;
SELECT streaming.process_all_available('pending');
TABLE kept;
TABLE quick UNION ALL TABLE pending;
SELECT streaming.drop_query('pending');

-- The holes that rollbacks leave are closed, so a position stays short.
CREATE FUNCTION has_holes(int) RETURNS boolean LANGUAGE sql AS $$
    SELECT released LIKE '%,%' FROM streaming.source_positions JOIN streaming.query_sources USING (query, source)
    WHERE capture = $1
$$;
CREATE PROCEDURE make_and_close_holes(capture int) LANGUAGE plpgsql AS $$
BEGIN
    FOR round IN 1..3 LOOP
        INSERT INTO events SELECT generate_series(1, 1024);
        ROLLBACK;
        INSERT INTO events VALUES (round);
        COMMIT;
    END LOOP;
    LOOP
        INSERT INTO events VALUES (0);
        COMMIT;
        PERFORM streaming.process_all_available('quick');
        EXIT WHEN NOT has_holes(capture);
    END LOOP;
END $$;
CALL make_and_close_holes(:capture);
SELECT count = (SELECT count(*) FROM events) AS same FROM quick;

-- A backlog is counted from the index where a vacuum has been, and else from the chunks.
SELECT streaming.stop_query('quick');
INSERT INTO events SELECT generate_series(1, 2500);
VACUUM :change_log;
BEGIN;
INSERT INTO events SELECT generate_series(1, 2500);
ROLLBACK;
INSERT INTO events SELECT generate_series(1, 1100);
SELECT streaming.start_query('quick') IS NOT NULL AS started;
SELECT streaming.process_all_available('quick');
SELECT count = (SELECT count(*) FROM events) AS same FROM quick;

-- A chunk that goes missing fails the query.
SELECT streaming.drop_query('quick', drop_sink => true) FROM (SELECT streaming.create_query('divide',
           'SELECT 1 / id AS inverse FROM events', ARRAY[streaming.source('events', start_from => 'latest')])) s;
INSERT INTO events VALUES (0);
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('divide');
DELETE FROM :change_log;
DO $$ BEGIN PERFORM streaming.start_query('divide'); EXCEPTION WHEN data_corrupted THEN NULL; END $$;
SELECT streaming.process_all_available('divide');

DROP VIEW kept;
SELECT streaming.drop_query('divide');
DROP SCHEMA capture_trimming CASCADE;
