-- Triggers of every kind on a sink fire once for each change, and for no row that stays as it is.
CREATE SCHEMA sink_triggers;
SET search_path = sink_triggers;
SET client_min_messages = error;
\set ECHO none
\i sql/include/sink_check.sql
\set ECHO all

CREATE TABLE events (k int, v int);
CREATE TABLE fired (sink text, trigger text, change text);
CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fired VALUES (TG_ARGV[0], TG_NAME, concat(TG_OP, OLD, NEW));
    RETURN coalesce(NEW, OLD);
END $$;
CREATE FUNCTION note_statement() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_WHEN = 'BEFORE' THEN
        INSERT INTO fired VALUES (TG_ARGV[0], 'statement', TG_OP);
    ELSIF TG_OP = 'UPDATE' THEN
        INSERT INTO fired SELECT TG_ARGV[0], 'transition', concat(TG_OP, o, n) FROM old_rows o JOIN changed n USING (k);
    ELSE
        INSERT INTO fired SELECT TG_ARGV[0], 'transition', concat(TG_OP, c) FROM changed c;
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION watch(sink text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        CREATE TRIGGER before BEFORE INSERT OR UPDATE OR DELETE ON %1$I FOR EACH ROW EXECUTE FUNCTION note_row(%1$L);
        CREATE TRIGGER after AFTER INSERT OR UPDATE OR DELETE ON %1$I FOR EACH ROW EXECUTE FUNCTION note_row(%1$L);
        CREATE CONSTRAINT TRIGGER deferred AFTER INSERT OR UPDATE OR DELETE ON %1$I INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note_row(%1$L);
        CREATE TRIGGER statement BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$I EXECUTE FUNCTION note_statement(%1$L);
        CREATE TRIGGER inserts AFTER INSERT ON %1$I REFERENCING NEW TABLE changed EXECUTE FUNCTION note_statement(%1$L);
        CREATE TRIGGER deletes AFTER DELETE ON %1$I REFERENCING OLD TABLE changed EXECUTE FUNCTION note_statement(%1$L);
        CREATE TRIGGER updates AFTER UPDATE ON %1$I REFERENCING OLD TABLE old_rows NEW TABLE changed
            EXECUTE FUNCTION note_statement(%1$L) $sql$, sink);
END $$;

-- Triggers that saw the same share a line.
CREATE FUNCTION take_fired() RETURNS TABLE (sink text, triggers text, changes text) LANGUAGE sql AS $$
    SELECT streaming.process_all_available(name) FROM selects;
    WITH taken AS (DELETE FROM fired RETURNING *)
    SELECT sink, string_agg(trigger, ' ' ORDER BY trigger), changes
    FROM (SELECT sink, trigger, string_agg(change, ' ' ORDER BY change COLLATE "C") AS changes FROM taken GROUP BY 1, 2) t
    GROUP BY sink, changes ORDER BY 1, 2 $$;

\set grouped 'SELECT k, max(v) AS top FROM events GROUP BY k HAVING max(v) <> 5'
CREATE TABLE parted (k int, top int) PARTITION BY HASH (k);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE keyed (k int PRIMARY KEY, top numeric(4, 1));
CALL start('appended', 'SELECT k, v FROM events WHERE v > 0', 'append');
CALL start('updated', :'grouped', 'update');
CALL start('parted', :'grouped', 'update');
CALL start('completed', :'grouped', 'complete');
CALL start('compared', :'grouped' || ' ORDER BY k LIMIT 9', 'complete');
CALL start('keyed', :'grouped' || ' ORDER BY k LIMIT 9', 'complete');

-- The triggers come when the queries have already written without any.
INSERT INTO events VALUES (1, 1), (2, 2), (3, 3), (4, 4);
SELECT * FROM take_fired();
SELECT count(watch(name)) FROM selects;

-- One group changes twice, one leaves, one gets a row that changes nothing, one gets none, one is new, and one never passes.
INSERT INTO events VALUES (1, 6), (1, 7), (2, 5), (3, 1), (8, 8), (9, 5);
SELECT * FROM take_fired();

-- Nothing fires for a batch that changes nothing, or for a restart.
SELECT count(streaming.start_query(name)) FROM selects;
INSERT INTO events VALUES (1, 0), (2, 0);
SELECT * FROM take_fired();

-- A batch that fails after other triggers have fired leaves no trace of them.
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not now'; END $$;
CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON updated INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse();
INSERT INTO events VALUES (1, 9), (6, 6);
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('updated');
\set VERBOSITY default
SELECT count(*) FROM fired WHERE sink = 'updated';
DROP TRIGGER refuse ON updated;
SELECT streaming.start_query('updated') IS NOT NULL AS started;
SELECT * FROM take_fired() WHERE sink = 'updated';

CALL drop_queries();
DROP SCHEMA sink_triggers CASCADE;
