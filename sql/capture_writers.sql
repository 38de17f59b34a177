-- What is captured is the row as it was stored, however the statement arrived at it.
\set ECHO none
SET client_min_messages = error;
CREATE SCHEMA capture_writers;
SET search_path = capture_writers;
\i sql/include/ddl_check.sql
\set ECHO all
\pset format unaligned

CREATE TABLE events (
    number  int GENERATED ALWAYS AS IDENTITY,
    id      int PRIMARY KEY,
    note    text,
    size    int GENERATED ALWAYS AS (length(note)) STORED,
    touched int);
ALTER TABLE events ALTER note SET STORAGE EXTERNAL;
CREATE FUNCTION filter() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.note := nullif(NEW.note, 'blank');
    RETURN CASE WHEN NEW.id >= 0 THEN NEW END;
END $$;
CREATE TRIGGER zz_filter BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION filter();
SELECT streaming.create_query('copied', 'SELECT number, id, md5(note), size FROM events') IS NOT NULL AS created;

BEGIN;
TRUNCATE events;
COPY events (id, note) FROM STDIN (FREEZE);
1	frozen
2	blank
-1	dropped
\.
COMMIT;
INSERT INTO events (id, note) VALUES (1, 'conflict'), (3, 'new'), (3, 'twice') ON CONFLICT DO NOTHING;
INSERT INTO events (id, note) VALUES (2, 'conflict'), (4, 'new') ON CONFLICT (id) DO UPDATE SET touched = 1;
MERGE INTO events USING (VALUES (4), (5), (-2)) v (id) ON events.id = v.id
    WHEN MATCHED THEN UPDATE SET touched = 2
    WHEN NOT MATCHED THEN INSERT (id, note) VALUES (v.id, 'merged');
WITH unread AS (INSERT INTO events (id, note) VALUES (6, 'in a CTE that nothing reads')) SELECT;
CREATE VIEW through AS SELECT id, note FROM events;
INSERT INTO through VALUES (7, 'through a view');
SELECT * FROM differences();

-- A writer's sequences are its own, also when its statement writes chunks.
INSERT INTO events (id) SELECT generate_series(100, 3100);
SELECT lastval() = max(number) AS lastval, currval('events_number_seq') = max(number) AS currval FROM events;
\c
SET client_min_messages = error;
SET search_path = capture_writers;
INSERT INTO events (number, id) OVERRIDING SYSTEM VALUE VALUES (0, 8);
SELECT lastval();

-- A toasted value outlives its row: one that the same statement deletes, and one taken from another table.
CALL stop_all();
CREATE TABLE big AS SELECT string_agg(md5(n::text), '') AS note FROM generate_series(1, 5000) n;
CREATE FUNCTION discard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM events WHERE id = NEW.id; RETURN NULL; END';
CREATE TRIGGER aa_discard AFTER INSERT ON events FOR EACH ROW WHEN (NEW.id = 9) EXECUTE FUNCTION discard();
INSERT INTO events (id, note) SELECT id, note FROM big, generate_series(9, 10) id;
DELETE FROM events WHERE id = 10;
SELECT md5(note) FROM big \gset
DROP TABLE big;
VACUUM events;
CALL start_all();
SELECT streaming.process_all_available('copied');
SELECT id, size, md5 = :'md5' AS same FROM copied WHERE id IN (9, 10) ORDER BY id;

DROP SCHEMA capture_writers CASCADE;
