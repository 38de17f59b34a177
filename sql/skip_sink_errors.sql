-- on_error = skip for errors in the sink, and after a stateful operator.
\set ECHO none
\set schema skip_sink
\i sql/include/begin.sql
\i sql/include/differences.sql
SET client_min_messages = error;
\set ECHO all
CREATE TABLE events (id int, k int, v int, tag text);
CREATE PROCEDURE start(name text, query text, mode text DEFAULT NULL, on_error text DEFAULT 'skip') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.create_query(name, query, sink => name, sources => ARRAY[streaming.source('events')], output_mode => mode,
                                   options => jsonb_build_object('on_error', on_error, 'rejects', name || '_rejects'));
END $$;

-- Every kind of refusal, in a plain table and in one that needs statements.
CREATE DOMAIN not_seven AS int CHECK (VALUE <> 7);
CREATE TABLE known (k int PRIMARY KEY);
INSERT INTO known SELECT generate_series(0, 9);
CREATE TABLE plain (id not_seven UNIQUE, k int NOT NULL, v smallint CHECK (v >= 0), EXCLUDE (id WITH =));
CREATE TABLE parted (id int, k int REFERENCES known DEFERRABLE INITIALLY DEFERRED, v int) PARTITION BY RANGE (v);
CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (1000);
CREATE TABLE audit (id int);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO skip_sink.audit VALUES (NEW.id);
    IF NEW.id = 7 THEN RAISE 'not seven'; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER audit AFTER INSERT ON parted FOR EACH ROW EXECUTE FUNCTION audit();
CALL start('plain', 'SELECT id, k, v FROM events');
CALL start('parted', 'SELECT id, k, v FROM events');
-- All the rows of one source row go, or none.
CREATE TABLE pairs (id int, n int, CHECK (id <> 7 OR n = 1));
CALL start('pairs', 'SELECT id, n FROM events, generate_series(1, 2) n');
INSERT INTO events
SELECT CASE g WHEN 2500 THEN 1 ELSE g END, CASE g WHEN 100 THEN NULL WHEN 1100 THEN 77 ELSE g % 10 END,
       CASE g WHEN 1500 THEN -1 WHEN 1501 THEN 99999 ELSE g % 100 END, 'row ' || g
FROM generate_series(1, 3000) g;
SELECT count(streaming.process_all_available(name)) FROM unnest('{plain,parted,pairs}'::text[]) name;
SELECT data ->> 'tag', source, error_message FROM plain_rejects ORDER BY 1;
SELECT data ->> 'tag', source, error_message FROM parted_rejects ORDER BY 1;
SELECT data ->> 'tag', source, (SELECT count(*) FROM pairs) FROM pairs_rejects;
SELECT differences('TABLE plain', $$SELECT id, k, v FROM events WHERE tag NOT IN (SELECT data ->> 'tag' FROM plain_rejects)$$),
       differences('TABLE parted', $$SELECT id, k, v FROM events WHERE tag NOT IN (SELECT data ->> 'tag' FROM parted_rejects)$$),
       differences('TABLE audit', 'SELECT id FROM parted');
SELECT name, total_skipped_rows FROM streaming.queries WHERE name IN ('plain', 'parted', 'pairs') ORDER BY 1;

-- A statement's trigger is about no row.
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'closed'; END $$;
CREATE TRIGGER refuse BEFORE INSERT ON plain FOR EACH STATEMENT EXECUTE FUNCTION refuse();
INSERT INTO events VALUES (5000, 1, 1, 'after');
\set VERBOSITY terse
SELECT streaming.process_all_available('plain');
\set VERBOSITY default
SELECT count(*) FROM plain_rejects;
SELECT count(streaming.drop_query(name)) FROM unnest('{plain,parted,pairs}'::text[]) name;
DELETE FROM events;

-- The state forgets a row that fails, and a group keeps its last good row.
CREATE TABLE firsts (k int PRIMARY KEY, v int CHECK (v >= 0));
CALL start('firsts', 'SELECT DISTINCT ON (k) k, v FROM events');
CREATE TABLE few (id int, v int CHECK (v >= 0));
CALL start('few', 'SELECT id, v FROM events LIMIT 3');
CREATE TABLE sums (k int PRIMARY KEY, total smallint CHECK (total >= 0));
CALL start('sums', 'SELECT k, sum(v) AS total FROM events GROUP BY k');
CALL start('ratios', 'SELECT k, 100 / sum(v) AS ratio FROM events GROUP BY k HAVING 100 / (sum(v) + 1) <> 12345', 'complete');
CREATE TABLE top (k int, total bigint CHECK (total >= 0));
CALL start('top', 'SELECT k, sum(v) AS total FROM events GROUP BY k ORDER BY 100 / sum(v) LIMIT 10', 'complete');
CREATE TABLE joined (id int, other int, CHECK (id + other <> 5));
CALL start('joined', 'SELECT a.id, b.id AS other FROM events a JOIN events b USING (k)');
CREATE VIEW caught_up AS
SELECT count(streaming.process_all_available(name)) FROM unnest('{firsts,few,sums,ratios,top,joined}'::text[]) name;
-- Compares a sink with its SELECT over "kept", the rows that were not set aside.
CREATE FUNCTION unlike_kept(name text, query text) RETURNS bigint LANGUAGE sql RETURN differences('TABLE ' || name, format(
    $$WITH kept AS (SELECT * FROM events e WHERE id NOT IN (SELECT (data ->> 'id')::int FROM %I WHERE source IS NOT NULL)) %s$$,
    name || '_rejects', query));
CREATE VIEW wrong AS
SELECT unlike_kept('sums', 'SELECT k, sum(v) FROM kept GROUP BY k') AS sums,
       unlike_kept('ratios', 'SELECT k, 100 / sum(v) FROM kept GROUP BY k') AS ratios,
       unlike_kept('top', 'SELECT k, sum(v) FROM kept GROUP BY k HAVING sum(v) > 0') AS top,
       unlike_kept('joined', 'SELECT a.id, b.id FROM kept a JOIN kept b USING (k)') AS joined;
INSERT INTO events VALUES (1, 1, 5, 'a');
TABLE caught_up;
INSERT INTO events VALUES (2, 2, -1, 'b'), (3, 2, 4, 'c'), (4, 3, -1, 'd'), (5, 1, -5, 'e');
TABLE caught_up;
TABLE wrong;
INSERT INTO events VALUES (6, 3, 9, 'f'), (7, 2, 99999, 'g'), (8, 1, -7, 'h');
TABLE caught_up;
TABLE wrong;
SELECT * FROM firsts ORDER BY k;
SELECT data, source FROM firsts_rejects ORDER BY data;
SELECT * FROM few ORDER BY id;
SELECT data, source FROM few_rejects ORDER BY data;
SELECT data, source IS NULL, error_message FROM sums_rejects ORDER BY data;
SELECT data, source IS NULL, error_message FROM ratios_rejects ORDER BY data;
SELECT data, source IS NULL FROM joined_rejects ORDER BY data;
INSERT INTO events VALUES (9, 1, 10, 'i'), (10, 2, -99999, 'j');
TABLE caught_up;
TABLE wrong;
SELECT count(*) FROM sums;
SELECT count(streaming.drop_query(name)) FROM unnest('{firsts,few,sums,ratios,top,joined}'::text[]) name;

-- With fail, the error names the row, and skip gets past it.
CALL start('halted', 'SELECT k, 100 / (sum(v) - 8) AS ratio FROM events GROUP BY k', on_error => 'fail');
DO $$
DECLARE
    detail text;
BEGIN
    PERFORM streaming.process_all_available('halted');
EXCEPTION WHEN division_by_zero THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    CREATE TABLE seen AS SELECT detail;
END $$;
TABLE seen;
SELECT FROM streaming.alter_query('halted', options => '{"on_error": "skip"}');
SELECT FROM streaming.start_query('halted');
SELECT FROM streaming.process_all_available('halted');
SELECT * FROM halted ORDER BY k;
SELECT FROM streaming.drop_query('halted');
DELETE FROM events;

-- Random rows, against the rule itself: a batch's rows for a refused group are kept one by one while it is accepted.
CREATE TABLE ruled_out (id int);
CREATE PROCEDURE apply_rule(first int) LANGUAGE plpgsql AS $$
DECLARE
    e events;
BEGIN
    FOR e IN SELECT * FROM events WHERE id >= first AND k IN (
        SELECT k FROM events WHERE id NOT IN (TABLE ruled_out) GROUP BY k HAVING sum(v) NOT BETWEEN 0 AND 99) ORDER BY id
    LOOP
        INSERT INTO ruled_out SELECT e.id FROM events WHERE k = e.k AND id <= e.id AND id NOT IN (TABLE ruled_out)
        HAVING sum(v) NOT BETWEEN 0 AND 99;
    END LOOP;
END $$;
CREATE TABLE totals (k int PRIMARY KEY, total numeric(4, 2) CHECK (total >= 0), kinds bigint, note text);
CALL start('totals', 'SELECT k, sum(v) AS total, count(DISTINCT tag) AS kinds FROM events GROUP BY k');
CREATE TABLE whole (k int PRIMARY KEY, total numeric(4, 2) CHECK (total >= 0));
CALL start('whole', 'SELECT k, sum(v) AS total FROM events GROUP BY k', 'complete');
CREATE TABLE keyed (k int PRIMARY KEY REFERENCES known CHECK (k <> 3), kinds bigint CHECK (kinds <= 3));
CALL start('keyed', 'SELECT nullif(k, 5) AS k, count(DISTINCT tag) AS kinds FROM events GROUP BY 1');
CREATE TABLE rolled (k int, total bigint CHECK (total <= CASE WHEN k IS NULL THEN 900 ELSE 99 END), grouping_set int);
CALL start('rolled', 'SELECT k, sum(v) AS total FROM events GROUP BY ROLLUP (k)');
CREATE TABLE large (k int PRIMARY KEY, total bigint CHECK (total < 80));
CALL start('large', 'SELECT k, sum(v) AS total FROM events GROUP BY k HAVING sum(v) > 40');
CREATE TABLE matched (id int, other int, CHECK ((id + other) % 37 <> 0));
CALL start('matched', 'SELECT a.id, b.id AS other FROM events a JOIN events b ON a.k = b.k AND a.v < b.v');
SELECT FROM setseed(0.7);
SELECT format('INSERT INTO events SELECT g, random() * 19, random() * 70 - 28, chr(97 + (random() * 4)::int) FROM generate_series(%s, %s) g',
              first, first + 79),
       format('CALL apply_rule(%s)', first),
       $$SELECT count(streaming.process_all_available(name)) FROM unnest('{totals,whole,keyed,rolled,large,matched}'::text[]) name$$
FROM generate_series(1, 161, 80) first \gexec
SELECT count(*) > 20, differences('TABLE ruled_out', $$SELECT (data ->> 'id')::int FROM totals_rejects$$),
       differences('TABLE ruled_out', $$SELECT (data ->> 'id')::int FROM whole_rejects$$)
FROM ruled_out;
SELECT unlike_kept('totals', 'SELECT k, sum(v), count(DISTINCT tag), NULL FROM kept GROUP BY k'),
       unlike_kept('whole', 'SELECT k, sum(v) FROM kept GROUP BY k'),
       unlike_kept('keyed', 'SELECT k, count(DISTINCT tag) FROM kept GROUP BY k'),
       unlike_kept('rolled', 'SELECT k, sum(v), 1 - grouping(k) FROM kept GROUP BY ROLLUP (k)'),
       unlike_kept('large', 'SELECT k, sum(v) FROM kept GROUP BY k HAVING sum(v) > 40'),
       unlike_kept('matched', 'SELECT a.id, b.id FROM kept a JOIN kept b ON a.k = b.k AND a.v < b.v');
SELECT name, total_skipped_rows BETWEEN 1 AND 200 FROM streaming.queries WHERE sink::text IN ('keyed', 'rolled', 'large', 'matched') ORDER BY 1;
SELECT string_agg(k || ':' || kinds, ' ' ORDER BY k) FROM keyed;
SELECT count(streaming.drop_query(name)) FROM unnest('{whole,keyed,rolled,large,matched}'::text[]) name;

-- A group's row is changed in place.  A statement's trigger is about no group.
UPDATE totals SET note = 'mine';
INSERT INTO events VALUES (1000, 1, 500, 'a'), (1001, 1, 0, 'z');
SELECT FROM streaming.process_all_available('totals');
SELECT note, unlike_kept('totals', $$SELECT k, sum(v), count(DISTINCT tag), 'mine' FROM kept GROUP BY k$$) FROM totals WHERE k = 1;
CREATE TRIGGER refuse BEFORE UPDATE ON totals FOR EACH STATEMENT EXECUTE FUNCTION refuse();
INSERT INTO events VALUES (1002, 1, 0, 'y');
\set VERBOSITY terse
SELECT streaming.process_all_available('totals');
\set VERBOSITY default
SELECT FROM streaming.drop_query('totals');
DELETE FROM events;

-- Groups that clash only with each other: the later one's own row is set aside, and its earlier row goes.
CREATE TABLE ranks (k int PRIMARY KEY, total bigint UNIQUE);
CALL start('ranks', 'SELECT k, sum(v) AS total FROM events GROUP BY k');
INSERT INTO events VALUES (1, 1, 1), (2, 2, 2);
SELECT FROM streaming.process_all_available('ranks');
INSERT INTO events VALUES (3, 1, 4), (4, 2, 3);
SELECT FROM streaming.process_all_available('ranks');
SELECT count(*), min(total), (SELECT array_agg((data -> 'total', source)::text) FROM ranks_rejects) FROM ranks;
SELECT FROM streaming.drop_query('ranks');

-- Windows.  A row that is set aside is in none of them, and leaves the watermark.  One from an earlier batch stays.
CREATE TABLE timed (ts timestamp, v int);
CREATE TABLE hops (window_start timestamp PRIMARY KEY, total bigint CHECK (total >= 0));
CREATE TABLE closed (window_start timestamp, total bigint CHECK (total >= 0));
SELECT count(streaming.create_query(name, 'SELECT window_start, sum(v) AS total FROM timed, streaming.' || call || ' GROUP BY window_start',
                                    sink => name, output_mode => mode, sources => ARRAY[streaming.source('timed', 'ts', '0 s')],
                                    options => jsonb_build_object('on_error', 'skip', 'rejects', name || '_rejects')))
FROM (VALUES ('hops', $$hop(ts, '2 days', '1 day')$$, 'update'), ('closed', $$tumble(ts, '1 day')$$, 'append')) q (name, call, mode);
INSERT INTO timed VALUES ('2024-01-01 10:00', 9), ('2024-01-02 10:00', -3), ('2024-06-01 10:00', -1);
SELECT count(streaming.process_all_available(name)) FROM unnest('{hops,closed}'::text[]) name;
INSERT INTO timed VALUES ('2024-01-02 11:00', 2);
SELECT FROM streaming.process_all_available('hops');
SELECT to_char(window_start, 'MM-DD'), total FROM hops ORDER BY window_start;
SELECT data -> 'v', source, reason FROM hops_rejects ORDER BY 1;
SELECT to_char(window_start, 'MM-DD'), total FROM closed ORDER BY window_start;
SELECT data -> 'total', source FROM closed_rejects WHERE reason = 'error';
SELECT count(streaming.drop_query(name)) FROM unnest('{hops,closed}'::text[]) name;

-- Nor does one that fails after a DISTINCT or a LIMIT move the watermark.
DELETE FROM timed;
CREATE TABLE once (ts timestamp, v int CHECK (v > 0));
SELECT count(streaming.create_query(name, query, sink => sink, sources => ARRAY[streaming.source('timed', 'ts', '1 min')], options => '{"on_error": "skip"}'))
FROM (VALUES ('once', 'SELECT DISTINCT ts, v FROM timed', 'once'), ('head', 'SELECT 1 / v AS x FROM (SELECT v FROM timed LIMIT 2) l', NULL)) q (name, query, sink);
INSERT INTO timed VALUES ('2024-01-01', 1), ('2024-06-01', 0);
SELECT count(streaming.process_all_available(name)) FROM unnest('{once,head}'::text[]) name;
INSERT INTO timed VALUES ('2024-01-02', 1);
SELECT count(streaming.process_all_available(name)) FROM unnest('{once,head}'::text[]) name;
SELECT (SELECT count(*) FROM once), (SELECT count(*) FROM head);
SELECT name, total_skipped_rows, watermark < '2024-02-01' FROM streaming.queries WHERE name IN ('once', 'head') ORDER BY 1;
SELECT count(streaming.drop_query(name)) FROM unnest('{once,head}'::text[]) name;
DROP SCHEMA skip_sink CASCADE;
