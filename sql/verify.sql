-- verify_query: no rows for a healthy query, and exactly the differing ones otherwise.
\set ECHO none
\set schema verify
\i sql/include/begin.sql
RESET client_min_messages;
\i sql/include/outcome.sql
\set SHOW_CONTEXT never
SET TimeZone = 'UTC';

CREATE FUNCTION differences(name text DEFAULT 'q') RETURNS SETOF text LANGUAGE sql AS $$
    SELECT side || ' ' || data FROM streaming.verify_query(name) ORDER BY side, data::text COLLATE "C" $$;

CREATE TABLE a (gone int, ts timestamptz, id int, k text, v int, f float8);
ALTER TABLE a DROP gone;
CREATE TABLE b (ts timestamptz, k text, w int) PARTITION BY LIST (k);
CREATE TABLE b1 PARTITION OF b FOR VALUES IN ('k1');
CREATE TABLE b2 PARTITION OF b DEFAULT;
CREATE TABLE names (k text, name text);
INSERT INTO names VALUES ('k0', 'zero'), ('k1', 'one'), ('k1', 'uno');

CREATE PROCEDURE add_rows(first int, last int) LANGUAGE sql AS $$
    INSERT INTO a SELECT timestamptz '2024-01-01' + i * interval '7 s', i, 'k' || nullif(i % 4, 3), i % 5, 1.0 / i
    FROM generate_series(first, last) i WHERE i % 20 < 15;
    INSERT INTO b SELECT timestamptz '2024-01-01' + i * interval '7 s', 'k' || i % 3, i FROM generate_series(first, last, 2) i $$;

CREATE PROCEDURE define(query text, mode text DEFAULT NULL, options jsonb DEFAULT '{}', sink text DEFAULT NULL)
LANGUAGE sql SET client_min_messages = error AS $$
    SELECT streaming.drop_query('q', if_exists => true, drop_sink => true);
    SELECT streaming.create_query('q', query,
        ARRAY(SELECT streaming.source(t::regclass, 'ts', '10 s') FROM unnest('{a,b}'::text[]) t WHERE query ~ ('(FROM|JOIN) ' || t || '\M')),
        mode, sink, '1 hour', options) $$;

CREATE PROCEDURE run(query text, mode text DEFAULT NULL, options jsonb DEFAULT '{}', sink text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    CALL define(query, mode, options, sink);
    COMMIT;
    PERFORM streaming.process_all_available('q');
END $$;

-- The differences when healthy, with a backlog, after that, and with one row of the sink deleted.
CREATE PROCEDURE try(query text, mode text, INOUT result text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    deleted jsonb;
BEGIN
    TRUNCATE a, b;
    CALL add_rows(1, 50);
    CALL run(query, mode);
    result := (SELECT count(*) FROM differences());
    CALL add_rows(51, 90);
    COMMIT;
    result := result || ' ' || (SELECT count(*) FROM differences());
    PERFORM streaming.process_all_available('q');
    result := result || ' ' || (SELECT count(*) FROM differences());
    DELETE FROM q WHERE ctid = (SELECT min(ctid) FROM q) RETURNING to_jsonb(q) INTO deleted;
    result := result || ' ' || coalesce((SELECT string_agg(side || CASE WHEN data = deleted THEN ' that row' ELSE ' another' END, ', ')
                                         FROM streaming.verify_query('q')), 'nothing');
    result := result || ': ' || query;
END $$;

SET client_min_messages = error;
SELECT format('CALL try(%L, %L)', query, mode) FROM (VALUES
    ('SELECT k, v FROM a WHERE v > 0', 'append'),
    ('SELECT FROM a', 'append'),
    ('SELECT a, to_json(a) AS j, point(v, f) AS p, ARRAY[to_json(k)] AS js FROM a', 'append'),
    ('SELECT id, name FROM a LEFT JOIN names USING (k)', 'append'),
    ('SELECT count(*) FROM a', 'update'),
    ('SELECT sum(v), count(DISTINCT v) FILTER (WHERE id > 3) AS n FROM a GROUP BY k HAVING count(*) > 2', 'update'),
    ('SELECT k, jsonb_object_agg(v, id), count(DISTINCT v) FROM a GROUP BY k', 'update'),
    ('SELECT k, v, grouping(k, v) AS g, max(id) FROM a GROUP BY CUBE (k, v)', 'update'),
    ('SELECT v, rank(v) WITHIN GROUP (ORDER BY id), percentile_disc(0.5) WITHIN GROUP (ORDER BY f) FROM a GROUP BY v', 'complete'),
    ('SELECT window_start, k, count(*) FROM a, streaming.tumble(ts, ''1 min'') GROUP BY 1, 2', 'update'),
    ('SELECT count(*) FROM a, streaming.hop(ts, ''1 min'', ''20 s'') GROUP BY window_end', 'append'),
    ('SELECT k, window_start, window_end, array_agg(v) FROM a, streaming.session(ts, ''28 s'') GROUP BY 1, 2, 3', 'append'),
    ('SELECT window_start, count(*) FROM a, streaming.session(ts, v * interval ''5 s'') GROUP BY 1', 'complete'),
    ('SELECT rank() OVER (ORDER BY sum(id)), k FROM a GROUP BY k', 'complete'),
    ('SELECT id FROM a GROUP BY id ORDER BY count(*) DESC, id LIMIT 5 OFFSET 3', 'complete'),
    ('SELECT DISTINCT k, v FROM a', 'append'),
    ('SELECT DISTINCT ON (k) k, id FROM a', 'append'),
    ('SELECT id FROM a LIMIT 50 OFFSET 2', 'append'),
    ('SELECT sum(id) FROM (SELECT id FROM a WHERE k IN (SELECT k FROM names) LIMIT 9) s', 'update'),
    ('SELECT k FROM a UNION SELECT k FROM b', 'append'),
    ('SELECT id, w FROM a JOIN b ON a.k = b.k AND w < id', 'append'),
    ('SELECT id, w FROM a FULL JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts - interval ''15 s'' AND a.ts + interval ''30 s''', 'append'),
    ('SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE w = id)', 'append'),
    ('SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.k = a.k AND b.ts BETWEEN a.ts AND a.ts + interval ''20 s'')', 'append'),
    ('SELECT t.window_start, max(n) FROM (SELECT window_start AS s, k, count(*) AS n FROM a, streaming.tumble(ts, ''30 s'') GROUP BY 1, 2) x,'
     ' streaming.tumble(s, ''2 min'') t GROUP BY 1', 'append')) cases (query, mode) \gexec
RESET client_min_messages;
SELECT streaming.drop_query('q', drop_sink => true);
TRUNCATE a, b;
CALL add_rows(1, 12);
\set ECHO all

-- Rows count as a multiset.
CALL run('SELECT k FROM a');
INSERT INTO q VALUES ('k1'), ('k1'), (NULL);
DELETE FROM q WHERE k = 'k2';
SELECT differences();

-- A stopped query, a backlog that repeats consumed rows, and the caller's own rows.
CALL run('SELECT k, count(*) FROM a GROUP BY k');
SELECT streaming.stop_query('q');
INSERT INTO a (k) VALUES ('k1'), ('new');
BEGIN;
INSERT INTO a (k) VALUES ('k1');
SELECT differences();
UPDATE q SET count = 9 WHERE k = 'k1';
SELECT differences();
ROLLBACK;
BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY;
SELECT differences();
COMMIT;
DELETE FROM a WHERE id IS NULL;

-- Before the first batch, and failed on a row of the history.
SELECT FROM streaming.create_query('slow', 'SELECT 60 / (7 - id) AS id FROM a', ARRAY[streaming.source('a', max_rows_per_batch => 5)], 'append',
                                   start => false);
SELECT differences('slow');
SELECT FROM streaming.start_query('slow');
SELECT left(outcome($$SELECT streaming.await_termination('slow')$$), 5);
SELECT differences('slow');

-- In append mode, a window that is still open must not be in the sink.
CALL run($$SELECT window_start, count(*) FROM a, streaming.tumble(ts, '1 min') GROUP BY 1$$, 'append');
INSERT INTO q VALUES ('2024-01-01 00:01', 4);
SELECT differences();
DELETE FROM q WHERE count = 4;
SELECT streaming.advance_watermark('q', 'infinity');
SELECT streaming.process_all_available('q');
SELECT differences();

-- Late rows.
INSERT INTO a (ts) VALUES ('2024-01-01');
SELECT streaming.process_all_available('q');
SELECT differences();
DELETE FROM a WHERE id IS NULL;

-- Any row of a key is right, any rows of a LIMIT, and any of those that tie.  No other is.
CALL run('SELECT DISTINCT ON (k) k, id FROM a');
UPDATE q SET id = 9 WHERE k = 'k1';
SELECT differences();
UPDATE q SET id = 9 WHERE k = 'k2';
INSERT INTO q VALUES ('k0', 8);
SELECT differences();
CALL run('SELECT id FROM a LIMIT 3');
UPDATE q SET id = 12 WHERE id = 1;
SELECT differences();
UPDATE q SET id = 12 WHERE id = 2;
SELECT differences();
CALL run('SELECT v FROM a GROUP BY v ORDER BY count(*) DESC LIMIT 3', 'complete');
UPDATE q SET v = CASE v WHEN 0 THEN 3 ELSE 0 END WHERE v NOT IN (1, 2);
SELECT differences();
UPDATE q SET v = 7 WHERE v = 1;
SELECT differences();
CALL run('SELECT id FROM a GROUP BY id ORDER BY id / 4 LIMIT 2 OFFSET 6', 'complete');
UPDATE q SET id = CASE WHEN id < 8 THEN 5 ELSE 10 END;
SELECT differences();
UPDATE q SET id = 6 WHERE id = 10;
SELECT side, count(*) FROM streaming.verify_query('q') GROUP BY side ORDER BY side;

-- Last digits and order count only where the query fixes them.
CALL run($$SELECT k, sum(f), max(f), array_agg(id) AS ids, string_agg(id::text, ', ') AS list, json_agg(id) AS js,
                  array_agg(id ORDER BY id) AS sorted, array_agg(id ORDER BY k) AS tied
           FROM a WHERE k = 'k0' GROUP BY k$$);
UPDATE q SET sum = sum * (1 + 1e-13), ids = '{12,4,8}', list = '8, 12, 4', js = '[8,4,12]', tied = '{8,4,12}';
SELECT differences();
SET client_min_messages = error;
CREATE FUNCTION after_setting(change text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    found_rows bigint;
BEGIN
    EXECUTE 'UPDATE q SET ' || change;
    found_rows := (SELECT count(*) FROM differences());
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN found_rows;
END $$;
SELECT change, after_setting(change)
FROM unnest(ARRAY['sum = sum * 1.000001', 'sum = NULL', $$sum = 'NaN'$$, $$sum = 'infinity'$$, 'max = max * (1 + 1e-13)',
                  $$ids = '{4,8,8}'$$, 'ids = NULL', $$list = '8, 14, 2'$$, $$sorted = '{8,4,12}'$$]) change;
RESET client_min_messages;

-- Values from the clock are left out, and the rest is compared.
CALL run('SELECT id, now() AS seen, random() FROM a');
SELECT differences();
UPDATE q SET id = 0 WHERE id = 1;
SELECT side, data -> 'id' FROM streaming.verify_query('q') ORDER BY 1;

-- The sink's types and names, further columns, and the query's own settings.
CREATE TABLE "it's <a> sink" (note text DEFAULT 'x', "mé""an" numeric(5, 1), r text);
SET TimeZone = 'Asia/Tokyo';
CALL run('SELECT min(ts) AS r, avg(v) AS "mé""an" FROM a', sink => '"it''s <a> sink"');
SET TimeZone = 'UTC';
ALTER TABLE "it's <a> sink" RENAME r TO "a
&b";
UPDATE "it's <a> sink" SET note = 'y';
SELECT differences();
UPDATE "it's <a> sink" SET "mé""an" = 2;
SELECT differences();

-- Where the two need not agree, a warning says why.
CALL run('SELECT name, count(*) FROM a JOIN names USING (k) GROUP BY name', options => '{"state_ttl": "1 day"}');
DELETE FROM a WHERE id = 4;
SELECT differences();
CALL run('SELECT DISTINCT ON (k) k, ts FROM a', options => '{"dedup_within_watermark": true}');
INSERT INTO a (ts, k) VALUES ('2024-01-02', 'other');
SELECT streaming.process_all_available('q');
INSERT INTO a (ts, k) VALUES ('2024-01-02', 'k1');
SELECT streaming.process_all_available('q');
SELECT differences();
SELECT FROM streaming.create_query('new', 'SELECT id FROM a WHERE id = 12', ARRAY[streaming.source('a', start_from => 'latest')], 'append', 'slow');
INSERT INTO a (id) VALUES (13);
SELECT streaming.process_all_available('new');
SELECT differences('new');

-- A new filter applies to later rows only.
CALL run('SELECT k, count(*) FROM a WHERE id < 3 GROUP BY k');
SELECT streaming.alter_query('q', 'SELECT k, count(*) FROM a WHERE id < 2 GROUP BY k');
SELECT differences();

-- Refusals.
SELECT FROM streaming.create_query('command', 'SELECT id FROM a', output_mode => 'append', options => '{"foreach_batch": "SELECT FROM batch"}', start => false);
SELECT outcome($$SELECT differences('command')$$);
SELECT outcome($$SELECT differences('none')$$);
CREATE ROLE regress_verify_monitor IN ROLE pg_monitor;
GRANT USAGE ON SCHEMA streaming, verify TO regress_verify_monitor;
SET ROLE regress_verify_monitor;
SELECT outcome('SELECT differences()');
RESET ROLE;

\set ECHO none
SET client_min_messages = error;
SELECT FROM unnest('{q,slow,new,command}'::text[]) name, streaming.drop_query(name);
DROP SCHEMA verify CASCADE;
DROP OWNED BY regress_verify_monitor;
DROP ROLE regress_verify_monitor;
