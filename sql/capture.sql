-- Every committed row is captured once, however it was written.
SET client_min_messages = warning;
CREATE SCHEMA capture;
SET search_path = capture;

CREATE TABLE events (id int, note text, unread text);
SELECT streaming.create_query('copied', 'SELECT id, note FROM events') IS NOT NULL AS created;

-- The sink's size, and the number of rows in which it differs from the table.
CREATE FUNCTION compare(OUT rows bigint, OUT differences bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.process_all_available('copied');
    SELECT count(*) INTO rows FROM copied;
    SELECT count(*) INTO differences
    FROM ((SELECT id, note FROM events EXCEPT ALL TABLE copied)
          UNION ALL (TABLE copied EXCEPT ALL SELECT id, note FROM events)) d;
END $$;

SELECT change_log FROM streaming.captured_tables WHERE relation = 'events'::regclass \gset

INSERT INTO events VALUES (1, 'one'), (NULL, NULL);
COPY events (id, note) FROM STDIN;
2	copied
\.
WITH first AS (INSERT INTO events VALUES (3, 'in a CTE') RETURNING id)
INSERT INTO events SELECT id + 1, 'from a CTE' FROM first;
MERGE INTO events USING (VALUES (5)) v(id) ON events.id = v.id WHEN NOT MATCHED THEN INSERT VALUES (v.id, 'merged');
INSERT INTO events SELECT n, 'bulk' FROM generate_series(1, 3000) n;
SELECT * FROM compare();

-- Rollbacks, also of a savepoint that wrote out the rows before it.
BEGIN;
INSERT INTO events SELECT n, 'rolled back' FROM generate_series(1, 2000) n;
ROLLBACK;
BEGIN;
INSERT INTO events VALUES (10, 'outer');
SAVEPOINT a;
INSERT INTO events VALUES (11, 'middle');
SAVEPOINT b;
INSERT INTO events SELECT n, 'rolled back' FROM generate_series(1, 2500) n;
ROLLBACK TO b;
INSERT INTO events SELECT n, 'rolled back' FROM generate_series(1, 1500) n;
RELEASE b;
ROLLBACK TO a;
INSERT INTO events VALUES (12, 'last');
COMMIT;
SELECT * FROM compare();

-- Random trees of subtransactions.
CREATE PROCEDURE write_randomly(depth int) LANGUAGE plpgsql AS $$
BEGIN
    FOR step IN 1..4 LOOP
        IF depth = 0 OR random() < 0.4 THEN
            INSERT INTO events SELECT n, 'depth ' || depth FROM generate_series(1, (random() ^ 4 * 1500)::int) n;
        ELSE
            BEGIN
                CALL write_randomly(depth - 1);
                IF random() < 0.4 THEN RAISE division_by_zero; END IF;
            EXCEPTION WHEN division_by_zero THEN NULL;
            END;
        END IF;
    END LOOP;
END $$;
SELECT setseed(0.25);
DO $$ BEGIN FOR round IN 1..10 LOOP CALL write_randomly(4); COMMIT; END LOOP; END $$;
SELECT rows > 10000 AS many, differences FROM compare();

-- A subtransaction per row still makes few chunks.
BEGIN;
DO $$
BEGIN
    FOR n IN 1..5000 LOOP
        BEGIN
            INSERT INTO events VALUES (n, 'loop');
            IF n % 10 = 0 THEN RAISE division_by_zero; END IF;
        EXCEPTION WHEN division_by_zero THEN NULL;
        END;
    END LOOP;
END $$;
SELECT count(*) <= 10 AS few_chunks, sum(row_count) > 3000 AS written_early FROM :change_log WHERE written_at > now();
COMMIT;
SELECT differences FROM compare();

-- Rows that a deferred trigger writes at commit.
CREATE TABLE orders (id serial);
CREATE FUNCTION log_order() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO events VALUES (NEW.id, 'deferred'); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER log_order AFTER INSERT ON orders INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION log_order();
INSERT INTO orders DEFAULT VALUES;
SELECT lastval();
SELECT differences FROM compare();
SELECT * FROM copied WHERE note = 'deferred';

-- The same for a cursor that is read to its end at commit.
CREATE FUNCTION insert_one() RETURNS int LANGUAGE sql AS $$ INSERT INTO events VALUES (15, 'held') RETURNING id $$;
DECLARE held CURSOR WITH HOLD FOR SELECT insert_one();
CLOSE held;
SELECT differences FROM compare();
SELECT * FROM copied WHERE note = 'held';

-- Writers with few rights, in a transaction that turns read-only, or as a replica.
CREATE ROLE regress_capture_writer;
GRANT USAGE ON SCHEMA capture TO regress_capture_writer;
GRANT INSERT ON events TO regress_capture_writer;
SET ROLE regress_capture_writer;
INSERT INTO events VALUES (20, 'no rights');
RESET ROLE;
BEGIN;
INSERT INTO events VALUES (21, 'read-only');
SET TRANSACTION READ ONLY;
COMMIT;
SET session_replication_role = replica;
INSERT INTO events VALUES (22, 'replica');
RESET session_replication_role;
SELECT differences FROM compare();

-- A SERIALIZABLE writer takes no predicate lock, even when it first reads what to capture.
\c
SET client_min_messages = warning;
SET search_path = capture;
BEGIN ISOLATION LEVEL SERIALIZABLE;
INSERT INTO events SELECT n, 'serializable' FROM generate_series(1, 1100) n;
SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND pid = pg_backend_pid();
COMMIT;
SELECT differences FROM compare();

-- Toasted values are captured whole, so they outlive their rows.
SELECT streaming.stop_query('copied');
INSERT INTO events VALUES (-1, repeat('compressed ', 100000));
INSERT INTO events SELECT -2, string_agg(md5(n::text), '') FROM generate_series(1, 20000) n;
CREATE TABLE toasted AS SELECT id, md5(note) FROM events WHERE id < 0;
TRUNCATE events;
SELECT streaming.start_query('copied') IS NOT NULL AS started;
SELECT streaming.process_all_available('copied');
SELECT id, length(note), md5(note) = md5 AS same FROM copied JOIN toasted USING (id) ORDER BY id;
TRUNCATE copied;

-- Columns keep their identity.
ALTER TABLE events DROP COLUMN unread;
ALTER TABLE events ADD COLUMN added int DEFAULT 7;
BEGIN;
INSERT INTO events VALUES (30, 'before the renames');
ALTER TABLE events RENAME note TO remark;
INSERT INTO events VALUES (31, 'between');
ALTER TABLE events RENAME remark TO note;
COMMIT;
SELECT * FROM compare();

-- A second query shares the trigger, and starts in the middle of a transaction.
BEGIN;
INSERT INTO events VALUES (40, 'before both');
SAVEPOINT a;
SELECT streaming.create_query('undone', 'SELECT added FROM events') IS NOT NULL AS created;
INSERT INTO events VALUES (41, 'rolled back');
ROLLBACK TO a;
INSERT INTO events VALUES (42, 'before both');
SELECT streaming.create_query('earliest', 'SELECT added, id FROM events') IS NOT NULL AS created;
SELECT streaming.create_query('latest', 'SELECT count(*) FROM events',
           ARRAY[streaming.source('events', start_from => 'latest')]) IS NOT NULL AS created;
INSERT INTO events VALUES (43, 'after both', 8);
COMMIT;
SELECT streaming.process_all_available(name) FROM unnest('{earliest,latest}'::text[]) name;
SELECT * FROM earliest ORDER BY id;
SELECT * FROM latest;
SELECT * FROM compare();
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'events'::regclass;

-- A query that needs no column can be a table's only one.
SELECT streaming.drop_query('earliest'), streaming.drop_query('copied');
INSERT INTO events SELECT generate_series(1, 2000);
SELECT streaming.process_all_available('latest');
SELECT * FROM latest;

-- Rows outlive a drop that is rolled back, and do not hinder one that is not.
BEGIN;
INSERT INTO events VALUES (50);
SAVEPOINT a;
SELECT streaming.drop_query('latest');
ROLLBACK TO a;
COMMIT;
SELECT streaming.process_all_available('latest');
SELECT * FROM latest;
BEGIN;
INSERT INTO events VALUES (51);
SELECT streaming.drop_query('latest');
INSERT INTO events VALUES (52);
COMMIT;
SELECT count(*) AS triggers, to_regclass(:'change_log') AS log FROM pg_trigger WHERE tgrelid = 'events'::regclass;

DROP SCHEMA capture CASCADE;
DROP ROLE regress_capture_writer;
