-- The view of each source's settings, which alter_query can be given again.
\set ECHO none
\set schema source_settings
\i sql/include/begin.sql
SET client_min_messages = error;
\set ECHO all
CREATE TABLE a (ms bigint);
CREATE TABLE b (ms bigint);
SELECT streaming.create_query('settings', 'TABLE a UNION ALL TABLE b', start => false,
    sources => ARRAY[streaming.source('a', 'to_timestamp(ms / 1000)', '1 min', max_rows_per_batch => 7, max_future => '2 hours'),
                     streaming.source('b', start_from => 'LATEST')]) IS NOT NULL;
ALTER TABLE a RENAME ms TO "Zeit <ä>";
SELECT * FROM streaming.sources WHERE name = 'settings' ORDER BY source_id;

SELECT streaming.alter_query('settings', sources => ARRAY(
    SELECT streaming.source(source, event_time, delay * 2, start_from, max_rows_per_batch => max_rows_per_batch, max_future => max_future)
    FROM streaming.sources WHERE name = 'settings' ORDER BY source_id));
SELECT * FROM streaming.sources WHERE name = 'settings' ORDER BY source_id;

CREATE ROLE regress_onlooker;
GRANT USAGE ON SCHEMA streaming TO regress_onlooker;
SET ROLE regress_onlooker;
SELECT count(*) FROM streaming.sources;
RESET ROLE;
DROP OWNED BY regress_onlooker;
DROP ROLE regress_onlooker;
DROP SCHEMA source_settings CASCADE;
