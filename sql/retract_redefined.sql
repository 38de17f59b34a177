-- DDL that changes what a maintained query makes of unchanged rows.
\set ECHO none
\set schema retract_redefined
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/retract_check.sql
\set ECHO all

CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TYPE tag AS (mood mood, size int);
CREATE TABLE things (id int, mood mood, tag tag, twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE VIEW labelled AS SELECT mood::text FROM things;
INSERT INTO things SELECT i, m, ROW(m, i)::tag FROM generate_series(1, 9) i, LATERAL (SELECT (enum_range(NULL::mood))[1 + i % 3] m) m;

CALL maintain('ids', 'SELECT id::text FROM things');
CALL maintain('moods', 'SELECT mood, count(*) FROM things GROUP BY mood');
CALL maintain('labels', 'SELECT mood::text FROM things');
CALL maintain('tags', 'SELECT to_jsonb(tag) FROM things');
CALL maintain('whole', 'SELECT to_jsonb(t) FROM things t');
CALL maintain('saddest', 'SELECT id, mood FROM things ORDER BY mood, id LIMIT 4');
CALL maintain('viewed', 'TABLE labelled');
CALL maintain('doubled', 'SELECT twice FROM things');
CALL compare();

-- Runs a command, and resets the queries that it has failed.
CREATE PROCEDURE fails(command text, INOUT names text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    EXECUTE command;
    COMMIT;
    FOREACH name IN ARRAY ARRAY(SELECT q.name FROM streaming.queries q WHERE state = 'failed' AND q.name IN (SELECT maintained()) ORDER BY 1) LOOP
        names := concat_ws(', ', names, name);
        PERFORM streaming.alter_query(name, reset => true);
        COMMIT;
    END LOOP;
    names := coalesce(names, 'none');
    UPDATE things SET mood = (tag).mood, tag.mood = mood, id = 10 - id WHERE id % 2 = 0;
END $$;

CALL fails($$ALTER TYPE mood ADD VALUE 'calm'$$);
CALL fails($$ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'$$);
UPDATE things SET mood = 'glad' WHERE id < 4;
CALL compare();
CALL fails('ALTER TYPE tag RENAME ATTRIBUTE size TO width');
CALL fails('ALTER TYPE tag ADD ATTRIBUTE height int');
CALL fails('ALTER TABLE things RENAME twice TO double');
SELECT current_setting('server_version_num')::int >= 170000 AS can_set_expression \gset
\if :can_set_expression
CALL fails('ALTER TABLE things ALTER double SET EXPRESSION AS (id * 3)') \gset
\else
\set names 'doubled, whole'
\endif
\echo :names
CALL compare();

-- A whole row rests on its own table alone, and a subquery's on the columns that it lists.
CREATE TABLE owners AS SELECT i AS id, 'owner ' || i AS name FROM generate_series(1, 9) i;
CALL maintain('owned', 'SELECT name, (SELECT jsonb_agg(t) FROM things t WHERE t.id = o.id) FROM owners o');
CALL maintain('listed', 'SELECT to_jsonb(s) FROM (SELECT * FROM owners) s');
CALL maintain('named', 'WITH s AS (SELECT id FROM owners) SELECT to_jsonb(s) FROM s');
CALL compare();
CALL fails('ALTER TABLE owners ADD note text');
CALL fails('ALTER TABLE owners DROP note');
CALL fails('ALTER TABLE owners RENAME name TO title');
UPDATE owners SET title = upper(title) WHERE id < 5;
CALL fails('ALTER TABLE owners RENAME title TO name');
CALL compare();

-- A CASCADE reshapes a typed table through its type, or takes an attribute away with the attribute's type.
CREATE DOMAIN grade AS int;
CREATE TYPE mark AS (id int, grade grade);
CREATE TABLE marks OF mark;
CREATE TABLE reports (mark mark);
INSERT INTO marks VALUES (1, 2);
INSERT INTO reports VALUES ('(1,2)');
CALL maintain('reported', 'SELECT mark::text FROM reports');
CALL maintain('typed', 'SELECT to_jsonb(m) FROM marks m');
CALL compare();
CALL fails('ALTER TYPE mark RENAME ATTRIBUTE id TO number CASCADE');
CALL fails('ALTER TYPE mark ADD ATTRIBUTE note text CASCADE');
CALL compare();
CALL fails('DROP DOMAIN grade CASCADE');
CALL compare();

-- A rollback undoes it.
BEGIN;
ALTER TYPE mood RENAME VALUE 'fine' TO 'fair';
ROLLBACK;
CALL compare();

-- What the user is told.
SET client_min_messages = warning;
ALTER TABLE things ADD refused int;
ALTER TABLE things RENAME id TO number;
SELECT streaming.process_all_available('whole');

CALL forget();
DROP SCHEMA retract_redefined CASCADE;
