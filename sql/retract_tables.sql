-- What changes a retract source without a row trigger: TRUNCATE, and partitions that come and go.
\set ECHO none
\set schema retract_tables
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\i sql/include/outcome.sql
\set ECHO all

CREATE TABLE owners (id int PRIMARY KEY, name text);
CREATE TABLE items (id int, owner int REFERENCES owners, note text, unread int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (100);
CREATE TABLE middle (gone int, unread int, note text, owner int, id int) PARTITION BY LIST (owner);
ALTER TABLE middle DROP gone;
CREATE TABLE middle_1 PARTITION OF middle FOR VALUES IN (1);
CREATE TABLE middle_rest PARTITION OF middle DEFAULT;
ALTER TABLE items ATTACH PARTITION middle FOR VALUES FROM (100) TO (200);
CREATE PROCEDURE fill(first int, last int) LANGUAGE sql AS $$
    INSERT INTO owners SELECT i, 'owner ' || i FROM generate_series(1, 3) i ON CONFLICT DO NOTHING;
    INSERT INTO items SELECT i, 1 + i % 3, CASE WHEN i % 50 = 0 THEN (SELECT string_agg(md5(j::text), '') FROM generate_series(1, 200) j) END
    FROM generate_series(first, last) i
$$;
CALL fill(0, 199);
CALL maintain('all_items', 'SELECT id / 2 AS half, owner, note FROM items');
CALL maintain('all_owners', 'TABLE owners');
CALL maintain('of_middle', 'SELECT id FROM middle');
SELECT streaming.create_query('inserted', 'SELECT id FROM items') IS NOT NULL;
CALL compare();

-- A leaf, a partitioned partition, the parent, and a cascade.
TRUNCATE middle_1;
CALL compare();
TRUNCATE middle;
CALL compare();
TRUNCATE items;
CALL compare();
CALL fill(50, 149);
TRUNCATE owners CASCADE;
CALL compare();

-- Among other writes, twice in a transaction, and undone.
BEGIN;
CALL fill(0, 120);
UPDATE items SET owner = 1 WHERE id % 2 = 0;
TRUNCATE items, owners;
CALL fill(90, 110);
TRUNCATE low;
CALL fill(0, 4);
SAVEPOINT s;
TRUNCATE items;
CALL fill(0, 199);
ROLLBACK TO s;
DELETE FROM items WHERE id = 0;
COMMIT;
BEGIN;
TRUNCATE items;
ROLLBACK;
CALL compare();
SET session_replication_role = replica;
TRUNCATE low;
RESET session_replication_role;
CALL compare();

-- Other triggers write to a table after its rows were logged: before it is emptied, and afterwards.
CREATE FUNCTION add_item() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM items WHERE id % 2 = 0;
    INSERT INTO items VALUES (1, NULL, TG_WHEN);
    RETURN NULL;
END $$;
CREATE TRIGGER z_before BEFORE TRUNCATE ON low EXECUTE FUNCTION add_item();
CREATE TRIGGER a_after AFTER TRUNCATE ON low EXECUTE FUNCTION add_item();
CALL fill(0, 9);
TRUNCATE low;
CALL compare();
SELECT note FROM all_items WHERE half = 0;

-- In a table that the transaction has emptied before, the two cannot be told apart.
BEGIN;
TRUNCATE low;
TRUNCATE low;
COMMIT;
SELECT outcome($$SELECT streaming.process_all_available('all_items')$$);
DROP FUNCTION add_item CASCADE;
SELECT streaming.alter_query('all_items', reset => true);
TRUNCATE items;

-- New partitions, nested ones too, are covered; an attached table brings its rows.
CALL fill(0, 199);
CREATE TABLE high PARTITION OF items FOR VALUES FROM (200) TO (300) PARTITION BY HASH (id);
CREATE TABLE high_0 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE high_1 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CALL fill(200, 299);
TRUNCATE high_0;
CREATE TABLE IF NOT EXISTS low PARTITION OF items FOR VALUES FROM (0) TO (100);
CREATE TABLE top (note text, id int, unread int, owner int) PARTITION BY RANGE (id);
CREATE TABLE top_a PARTITION OF top FOR VALUES FROM (300) TO (350);
CREATE TABLE top_b PARTITION OF top DEFAULT;
INSERT INTO top SELECT 'top', i, 0, 2 FROM generate_series(300, 399) i;
ALTER TABLE IF EXISTS missing ATTACH PARTITION high_1 DEFAULT;
ALTER TABLE IF EXISTS missing DETACH PARTITION high_1;
ALTER TABLE items ATTACH PARTITION top FOR VALUES FROM (300) TO (400);
CALL compare();
TRUNCATE top_b;
CALL compare();

-- A detached table takes its rows along, and keeps only the triggers of its own queries.
ALTER TABLE items DETACH PARTITION middle;
DELETE FROM middle WHERE id < 110;
ALTER TABLE items DETACH PARTITION top CONCURRENTLY;
TRUNCATE top;
CALL compare();
SELECT tgrelid::regclass::text COLLATE "C", count(*) FROM pg_trigger
WHERE tgname LIKE 'streaming%' AND tgrelid IN ('top_a'::regclass, 'middle_1'::regclass) GROUP BY 1;
BEGIN;
ALTER TABLE items ATTACH PARTITION middle FOR VALUES FROM (100) TO (200);
ALTER TABLE middle DETACH PARTITION middle_1;
ALTER TABLE middle ATTACH PARTITION middle_1 FOR VALUES IN (1);
SAVEPOINT s;
DROP TABLE low;
ROLLBACK TO s;
COMMIT;
CALL compare();

-- Not from inside a statement that writes to the partition, whose changes would be missed.  One that reads it may.
CREATE FUNCTION run(command text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE command; END $$;
INSERT INTO top VALUES ('top', 300, 0, 1), ('top', 301, 0, 1);
SELECT outcome($$WITH d AS (DELETE FROM top_a RETURNING id) SELECT run('ALTER TABLE items ATTACH PARTITION top FOR VALUES FROM (300) TO (400)') FROM d LIMIT 1$$);
SELECT outcome($$WITH d AS (DELETE FROM low RETURNING id) SELECT run('ALTER TABLE items DETACH PARTITION low') FROM d LIMIT 1$$);
SELECT outcome($$SELECT run('ALTER TABLE items DETACH PARTITION low') FROM low LIMIT 1$$);
TRUNCATE top;

-- Dropped partitions: one that two sources share, one named twice, and one with its schema.
DROP TABLE middle_1;
DROP TABLE IF EXISTS high_1, missing, high, high_1;
CALL compare();
CREATE SCHEMA retract_elsewhere CREATE TABLE away PARTITION OF retract_tables.items FOR VALUES FROM (500) TO (600);
CALL fill(500, 509);
CALL compare();
DROP SCHEMA retract_elsewhere CASCADE;
CALL compare();

-- Rewrites change nothing.
ALTER TABLE items ALTER unread TYPE bigint USING 7, ADD later float8 DEFAULT random();
VACUUM FULL items;
CLUSTER owners USING owners_pkey;
ALTER TABLE low SET TABLESPACE pg_default;
DELETE FROM items WHERE id < 10;
CALL compare();

-- The triggers stay on.
ALTER TABLE low DISABLE TRIGGER ALL;
ALTER TABLE items DISABLE TRIGGER USER;
UPDATE items SET note = 'changed';
TRUNCATE low;
ALTER TABLE low ENABLE TRIGGER ALL;
CALL compare();
SELECT tgname AS truncate_trigger FROM pg_trigger WHERE tgrelid = 'low'::regclass AND tgname LIKE 'streaming\_truncate%' \gset
SELECT replace(split_part(outcome(format(command, :'truncate_trigger')), E'\n', 1), :'truncate_trigger', 'T')
FROM unnest(ARRAY['DROP TRIGGER %I ON low', 'ALTER TABLE low DISABLE TRIGGER %I', 'ALTER TABLE low ENABLE REPLICA TRIGGER %I',
                  'ALTER TRIGGER %I ON low RENAME TO other',
                  'CREATE OR REPLACE TRIGGER %I BEFORE TRUNCATE ON low EXECUTE FUNCTION suppress_redundant_updates_trigger()']) command;

-- The function logs nothing under another name, or on another table.
CREATE TRIGGER again BEFORE TRUNCATE ON low EXECUTE FUNCTION streaming.capture_truncate();
CREATE TRIGGER :truncate_trigger BEFORE TRUNCATE ON top_a EXECUTE FUNCTION streaming.capture_truncate();
INSERT INTO top VALUES ('top', 300, 0, 1);
CALL fill(0, 9);
TRUNCATE low, top;
DROP TRIGGER again ON low;
DROP TABLE top;
CALL compare();

-- A partition's owner needs no right on the extension, and the rows that policies hide from it count.
CREATE ROLE regress_table_owner;
GRANT USAGE, CREATE ON SCHEMA retract_tables TO regress_table_owner;
CREATE TABLE secured (id int) PARTITION BY RANGE (id);
ALTER TABLE secured OWNER TO regress_table_owner;
CALL maintain('all_secured', 'TABLE secured');
SET ROLE regress_table_owner;
SELECT outcome('DROP TABLE middle_rest');
CREATE TABLE secured_1 PARTITION OF secured FOR VALUES FROM (0) TO (10);
CREATE TABLE secured_2 AS SELECT generate_series(10, 19) AS id;
CREATE TABLE secured_3 AS SELECT generate_series(20, 29) AS id;
INSERT INTO secured VALUES (1);
ALTER TABLE secured_1 ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
ALTER TABLE secured_2 ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
ALTER TABLE secured ATTACH PARTITION secured_2 FOR VALUES FROM (10) TO (20);
ALTER TABLE secured ATTACH PARTITION secured_3 DEFAULT;
TRUNCATE secured_1;
DROP TABLE secured_3;
RESET ROLE;
CALL compare();
DROP OWNED BY regress_table_owner CASCADE;
DROP ROLE regress_table_owner;

-- Refusals.
CREATE UNLOGGED TABLE fleeting (LIKE items);
CREATE TABLE mixed (id int) PARTITION BY LIST (id);
CREATE UNLOGGED TABLE mixed_1 PARTITION OF mixed DEFAULT;
SELECT outcome($$SELECT streaming.materialize('q', 'TABLE fleeting')$$);
SELECT outcome($$SELECT streaming.materialize('q', 'TABLE mixed')$$);
SELECT outcome('ALTER TABLE low SET UNLOGGED');
SELECT split_part(outcome(command), E'\n', 1)
FROM unnest(ARRAY['ALTER TABLE items ATTACH PARTITION fleeting DEFAULT', 'CREATE UNLOGGED TABLE more PARTITION OF items DEFAULT',
                  'CREATE TABLE heir () INHERITS (owners)']) command;

-- What is not followed is a gap, for the queries that mind.
CREATE ROLE regress_partition_owner;
ALTER TABLE low OWNER TO regress_partition_owner;
DROP OWNED BY regress_partition_owner;
DROP ROLE regress_partition_owner;
SELECT split_part(outcome(format('SELECT streaming.process_all_available(%L)', name)), E'\n', 1)
FROM unnest(ARRAY['all_items', 'of_middle', 'inserted']) name;
SELECT streaming.alter_query('all_items', reset => true);
CALL compare();

CREATE PROCEDURE unguarded(command text, repair text DEFAULT 'SELECT', INOUT result text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    guard name;
BEGIN
    FOR guard IN SELECT evtname FROM pg_event_trigger WHERE evtname LIKE 'streaming\_guard\_capture%' LOOP
        command := format('ALTER EVENT TRIGGER %1$I DISABLE; %2$s; ALTER EVENT TRIGGER %1$I ENABLE ALWAYS', guard, command);
    END LOOP;
    EXECUTE command;
    COMMIT;
    result := split_part(outcome($q$SELECT streaming.process_all_available('all_items')$q$), E'\n', 1);
    EXECUTE repair;
    COMMIT;
    PERFORM streaming.alter_query('all_items', reset => true);
END $$;
CREATE TABLE low (LIKE items);
INSERT INTO low VALUES (1, 1);
CALL unguarded('ALTER TABLE items ATTACH PARTITION low FOR VALUES FROM (0) TO (100)');
CALL unguarded('ALTER TABLE low SET UNLOGGED', repair => 'ALTER TABLE low SET LOGGED');
CALL unguarded(format('ALTER TABLE low DISABLE TRIGGER %1$I; TRUNCATE low; ALTER TABLE low ENABLE ALWAYS TRIGGER %1$I', :'truncate_trigger'));
CALL unguarded(format('DROP TRIGGER %I ON low', :'truncate_trigger'));
CALL unguarded('ALTER TABLE items DETACH PARTITION low; INSERT INTO low VALUES (2, 1); '
               'ALTER TABLE items ATTACH PARTITION low FOR VALUES FROM (0) TO (100)');
CALL unguarded('DROP TABLE low');
TRUNCATE middle_rest;
CALL compare();

-- The triggers go with the last query that needs them.
CALL forget();
SELECT streaming.drop_query('inserted', drop_sink => true);
SELECT tgrelid::regclass FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
WHERE relnamespace = 'retract_tables'::regnamespace AND NOT tgisinternal;
DROP SCHEMA retract_tables CASCADE;
