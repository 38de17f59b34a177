-- Tables that exist already serve as sinks, with all that is defined on them.
CREATE SCHEMA sink_adopted;
SET search_path = sink_adopted;
SET client_min_messages = error;
\set ECHO none
\i sql/include/sink_check.sql
\i sql/include/outcome.sql
\set ECHO all

CREATE TABLE events (k int, v int);
\set grouped 'SELECT k, sum(v) AS total FROM events GROUP BY k HAVING sum(v) <> 5'

-- Other column orders and types, a dropped column, further indexes.
CREATE TABLE plain (gone int, total numeric(10) CHECK (total < 1000), k bigint UNIQUE);
ALTER TABLE plain DROP gone;
CREATE INDEX ON plain (total);
CALL start('plain', :'grouped', 'update');

-- Rows move between partitions.
CREATE TABLE parted (k int, total bigint) PARTITION BY RANGE (total);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (4);
CREATE TABLE parted_high (total bigint, k int);
ALTER TABLE parted ATTACH PARTITION parted_high DEFAULT;
CALL start('parted', :'grouped', 'update');

CREATE TABLE logged (id int GENERATED ALWAYS AS IDENTITY, v int, k int, twice int GENERATED ALWAYS AS (v * 2) STORED, note text DEFAULT 'new');
CALL start('logged', 'SELECT k, v FROM events', 'append');

-- Where the whole result is compared, a primary key makes a change an update.
CREATE TABLE watched (k int PRIMARY KEY, total bigint, note text);
CREATE TABLE changes (operation text, k int);
CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sink_adopted.changes VALUES (TG_OP, coalesce(NEW.k, OLD.k));
    RETURN NULL;
END $$;
CREATE TRIGGER note_change AFTER INSERT OR UPDATE OR DELETE ON watched FOR EACH ROW EXECUTE FUNCTION note_change();
CALL start('watched', 'SELECT k, sum(v) AS total FROM events WHERE k > 0 GROUP BY k HAVING sum(v) <> 5 ORDER BY k LIMIT 1000', 'complete');

CREATE VIEW results AS
SELECT name, c.* FROM (VALUES ('plain', 'k, total'), ('parted', 'k, total'), ('logged', 'k, v'), ('watched', 'k, total')) q(name, columns),
    compare(name, columns) c;

INSERT INTO events VALUES (1, 1), (2, 2), (3, 3), (NULL, 1);
TABLE results;
UPDATE watched SET note = 'mine';
DELETE FROM changes;
INSERT INTO events VALUES (1, 6), (2, 3), (4, 1), (NULL, 6);
TABLE results;
SELECT tableoid::regclass, * FROM parted ORDER BY k;
SELECT * FROM logged ORDER BY id;
SELECT * FROM watched ORDER BY k;
SELECT * FROM changes ORDER BY k;
SELECT indexdef FROM pg_indexes WHERE schemaname = 'sink_adopted' AND tablename IN ('plain', 'parted') ORDER BY 1;

INSERT INTO events SELECT i % 1500, i % 4 FROM generate_series(1, 4000) i;
TABLE results;

-- A broken constraint fails the query until it is mended.
INSERT INTO events VALUES (1, 1000);
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('plain');
\set VERBOSITY default
ALTER TABLE plain DROP CONSTRAINT plain_total_check;
SELECT streaming.start_query('plain') IS NOT NULL AS started;
TABLE results;

-- A running query follows changes to its sink.
ALTER TABLE plain ADD note text DEFAULT 'later';
ALTER TABLE parted RENAME total TO renamed;
INSERT INTO events VALUES (9000, 1);
SELECT streaming.process_all_available('parted');
ALTER TABLE parted RENAME renamed TO total;
TABLE results;
SELECT * FROM plain WHERE k = 9000;
DROP VIEW results;
CALL drop_queries();

-- Further columns of every kind get their values when a row is inserted, and keep them.
CREATE DOMAIN tag AS text DEFAULT 'of the domain';
CREATE FUNCTION sign_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.signed := 'by trigger'; RETURN NEW; END $$;
CREATE PROCEDURE start_furnished(name text, query text, mode text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %1$I (serial bigserial UNIQUE, total varchar(9), id int GENERATED ALWAYS AS IDENTITY,
                        at timestamptz NOT NULL DEFAULT now(), tag tag NOT NULL, signed text NOT NULL, k numeric(6, 1),
                        half numeric NOT NULL GENERATED ALWAYS AS (k / 2) STORED %2$s);
                    CREATE TRIGGER sign_row BEFORE INSERT ON %1$I FOR EACH ROW EXECUTE FUNCTION sign_row()',
                   name, CASE WHEN mode <> 'append' THEN ', PRIMARY KEY (k)' END);
    CALL start(name, query, mode);
END $$;
\set few 'SELECT k, sum(v) AS total FROM few GROUP BY k'
CREATE TABLE few AS SELECT 1 AS k, 1 AS v;
CALL start_furnished('appended', 'SELECT k, v AS total FROM few', 'append');
CALL start_furnished('updated', :'few', 'update');
CALL start_furnished('completed', :'few', 'complete');
CALL start_furnished('compared', :'few' || ' ORDER BY k LIMIT 5', 'complete');
SELECT count(streaming.process_all_available(name)) FROM selects;
INSERT INTO few VALUES (1, 10), (2, 20);
SELECT count(streaming.process_all_available(name)) FROM selects;
SELECT name, serial, id, k, total, half::real, tag, signed, o.batch_id
FROM (SELECT 'appended' AS name, * FROM appended UNION ALL SELECT 'updated', * FROM updated
      UNION ALL SELECT 'completed', * FROM completed UNION ALL SELECT 'compared', * FROM compared) s
JOIN streaming.offset_log o USING (name) WHERE s.at = o.batch_timestamp ORDER BY name, id;
CALL drop_queries();

-- Tables that cannot serve.
CREATE TABLE lacking (k int);
CREATE TABLE mistyped (k int, total date);
CREATE TABLE computed (k int, total bigint GENERATED ALWAYS AS (k) STORED);
CREATE TABLE demanding (k int, total bigint, owner text NOT NULL);
CREATE VIEW viewed AS SELECT 1 AS k, 1::bigint AS total;
\pset format unaligned
\pset tuples_only
SELECT outcome(format('CALL start(%L, %L, ''update'')', name, :'grouped'))
FROM unnest('{lacking, mistyped, computed, demanding, viewed}'::text[]) name;
SELECT left(outcome($$ CALL start('rows', 'SELECT ROW(k, v) AS r FROM events', 'append') $$), 5);

-- Rights, and row security.
CREATE ROLE regress_sink_writer LOGIN;
GRANT USAGE ON SCHEMA streaming TO regress_sink_writer;
GRANT ALL ON SCHEMA sink_adopted TO regress_sink_writer;
GRANT ALL ON events, selects TO regress_sink_writer;
CREATE TABLE guarded (k int, total bigint);
\set attempt 'SELECT outcome(format($$SET ROLE regress_sink_writer; CALL start(''guarded'', %L, ''update'')$$, :''grouped''))'
:attempt;
GRANT SELECT, INSERT, UPDATE, DELETE ON guarded TO regress_sink_writer;
:attempt;
CREATE INDEX ON guarded (k);
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY may_read ON guarded FOR SELECT USING (true);
CREATE POLICY may_insert ON guarded FOR INSERT WITH CHECK (true);
SET ROLE regress_sink_writer;
CALL start('guarded', :'grouped', 'update');
RESET ROLE;
SELECT * FROM compare('guarded', 'k, total');
INSERT INTO events VALUES (1, 1);
\set VERBOSITY sqlstate
SELECT streaming.process_all_available('guarded');
\set VERBOSITY default
CREATE POLICY may_update ON guarded FOR UPDATE USING (true);
SELECT streaming.start_query('guarded') IS NOT NULL AS started;
SELECT * FROM compare('guarded', 'k, total');
SELECT streaming.drop_query('guarded');

-- A complete result leaves none of the rows that the table had.
CREATE TABLE stale AS SELECT -1 AS k, 0::bigint AS total;
CALL start('stale', 'SELECT k, count(*) AS total FROM events GROUP BY k', 'complete');
SELECT total > 0 AS has_rows, wrong FROM compare('stale', 'k, total');

DROP SCHEMA sink_adopted CASCADE;
DROP OWNED BY regress_sink_writer;
DROP ROLE regress_sink_writer;
