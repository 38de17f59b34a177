-- Operators over results that update: what they keep, what is late, and what such a query cannot have.
\set ECHO none
\set schema update_mode
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\i sql/include/outcome.sql
\set ECHO all
CREATE TABLE a (ts timestamptz, k int, v int);
CREATE TABLE b (ts timestamptz, k int, v int);
CREATE TABLE names (k int, name text);
INSERT INTO names VALUES (1, 'one'), (2, 'two');
CREATE FUNCTION at(seconds int) RETURNS timestamptz LANGUAGE sql RETURN timestamptz '2024-01-01' + seconds * interval '1 s';
CREATE FUNCTION try(query text, options jsonb DEFAULT '{}', mode text DEFAULT NULL) RETURNS text LANGUAGE sql
    RETURN outcome(format($$SELECT streaming.create_query('tried', %L, ARRAY[streaming.source('a', 'ts', '1 s')%s], %L, options => %L, start => false)$$,
                          query, CASE WHEN query ~ '\mb\M' THEN $$, streaming.source('b', 'ts', '1 s')$$ END, mode, options));
CREATE PROCEDURE run(query text, options jsonb DEFAULT '{}', mode text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.drop_query('q', if_exists => true, drop_sink => true);
    TRUNCATE a, b;
    PERFORM streaming.create_query('q', query, ARRAY(SELECT streaming.source(t::regclass, 'ts', '0 s') FROM unnest('{a,b}'::text[]) t WHERE query ~ ('\m' || t || '\M')),
                                   mode, options => options);
END $$;
CREATE VIEW state AS SELECT operator_name, num_rows_total FROM streaming.state_operator_progress p
    WHERE name = 'q' AND batch_id = (SELECT last_batch_id FROM streaming.queries WHERE name = 'q') ORDER BY operator_id;
\set catch_up 'SELECT FROM streaming.process_all_available(''q'');'
\set counts '(SELECT k, count(*) AS n FROM a GROUP BY k) c'
\set windows '(SELECT window_end, k, count(*) AS n FROM a, streaming.tumble(ts, ''10 s'') GROUP BY 1, 2) c'

-- An unmatched row is given at once, and taken back.  That is the default mode.
CALL run('SELECT a.k, b.v FROM a LEFT JOIN b USING (k)');
SELECT output_mode FROM streaming.queries WHERE name = 'q';
INSERT INTO a VALUES (at(1), 1, 0), (at(1), 2, 0);
:catch_up
TABLE q ORDER BY 1, 2;
INSERT INTO b VALUES (at(2), 1, 7), (at(2), 1, 8);
:catch_up
TABLE q ORDER BY 1, 2;
SELECT * FROM streaming.verify_query('q');
DELETE FROM q WHERE k = 2;
SELECT * FROM streaming.verify_query('q');

-- State goes with its window, and the sink keeps the rows.  A late row is dropped once, by the first operator.
CALL run('SELECT window_end, max(n) FROM ' || :'windows' || ' GROUP BY 1', '{"rejects": "dropped"}', 'update');
SELECT streaming.explain('q');
INSERT INTO a VALUES (at(1), 1), (at(2), 1), (at(3), 2);
:catch_up
TABLE q;
SELECT * FROM streaming.read_state('q', 1) ORDER BY key;
INSERT INTO a VALUES (at(4), 2), (at(5), 2), (at(11), 1);
:catch_up
INSERT INTO a VALUES (at(6), 2, 99);
:catch_up
TABLE q ORDER BY 1;
TABLE state;
SELECT reason, data FROM dropped;

-- The rows of a stream that are late for a join with windows
CALL run('SELECT b.v, n FROM b, streaming.tumble(b.ts, ''10 s'') w, ' || :'windows' || ' WHERE c.window_end = w.window_end AND c.k = b.k', '{"rejects": "missed"}', 'update');
INSERT INTO a VALUES (at(1), 1), (at(11), 1);
INSERT INTO b VALUES (at(2), 1, 2), (at(12), 1, 12);
:catch_up
INSERT INTO a VALUES (at(13), 1);
INSERT INTO b VALUES (at(3), 1, 3);
:catch_up
TABLE q ORDER BY 1;
TABLE state;
SELECT total_late_rows FROM streaming.queries WHERE name = 'q';
SELECT reason, data FROM missed;

-- The window still follows the watermark after a set operation.
CALL run('SELECT window_end, count(*) FROM (SELECT window_end, n FROM ' || :'windows' || ' EXCEPT ALL SELECT window_end, v FROM b, streaming.tumble(ts, ''10 s'')) e GROUP BY 1');
SELECT trim(line) FROM streaming.explain('q') line WHERE line ~ 'Eviction';

-- All the pages of a large ranking go too.
CALL run('SELECT DISTINCT ON (window_end) * FROM ' || :'windows' || ' ORDER BY window_end, n DESC, k', mode => 'update');
INSERT INTO a SELECT at(1), i % 3000 FROM generate_series(7, 3007) i;
:catch_up
SELECT operator_name, num_rows_total > 10 FROM state;
INSERT INTO a VALUES (at(11), 1);
:catch_up
TABLE q ORDER BY 1;
TABLE state;

-- Closed windows stay the default, unless what follows them is never final.
CALL run('SELECT window_end, max(n) FROM ' || :'windows' || ' GROUP BY 1');
SELECT output_mode FROM streaming.queries WHERE name = 'q';
CALL run('SELECT k, max(n) FROM ' || :'windows' || ' GROUP BY 1');
SELECT output_mode FROM streaming.queries WHERE name = 'q';

-- A command gets the changes with their weights.
CREATE TABLE changes (n bigint, keys bigint, weight bigint);
CALL run('SELECT n, count(*) AS keys FROM ' || :'counts' || ' GROUP BY 1', '{"foreach_batch": "INSERT INTO changes TABLE batch"}');
INSERT INTO a VALUES (at(1), 1), (at(1), 2);
:catch_up
INSERT INTO a VALUES (at(2), 1);
:catch_up
TABLE changes ORDER BY 1, 2, 3;

-- A row that fails before any state can be skipped.  A later error fails the batch, whole.
CALL run('SELECT sum(6 / (3 - n)) FROM (SELECT count(1 / v) AS n FROM a GROUP BY k) c');
INSERT INTO a VALUES (at(1), 1, 1), (at(1), 1, 0), (at(1), 1, 1);
SELECT left(outcome($$SELECT streaming.process_all_available('q')$$), 5);
SELECT FROM streaming.alter_query('q', options => '{"on_error": "skip"}');
SELECT FROM streaming.start_query('q');
:catch_up
TABLE q;
SELECT * FROM streaming.verify_query('q');
INSERT INTO a VALUES (at(2), 1, 1), (at(2), 2, 1);
SELECT left(outcome($$SELECT streaming.process_all_available('q')$$), 5);
TABLE q;

-- Only a reset changes the SELECT, and state_ttl does not apply.
CALL run('SELECT max(n) FROM ' || :'counts');
SELECT outcome(format('SELECT streaming.alter_query(''q'', %L)', 'SELECT max(n) FROM ' || :'counts' || ' WHERE n < 3'));
SELECT outcome($$SELECT streaming.alter_query('q', options => '{"state_ttl": "1 h"}')$$);
SELECT try('SELECT max(n) FROM ' || :'counts', '{"state_ttl": "1 h"}');
INSERT INTO a VALUES (at(1), 1), (at(1), 1), (at(1), 1), (at(1), 2);
:catch_up
SELECT FROM streaming.alter_query('q', sources => ARRAY[streaming.source('a', 'ts', '1 min')], options => '{"state_provider": "btree"}');
INSERT INTO a VALUES (at(2), 1);
:catch_up
TABLE q;
SELECT FROM streaming.alter_query('q', 'SELECT max(n) FROM ' || :'counts' || ' WHERE n < 3', reset => true);
:catch_up
TABLE q;

-- Before the first retraction, a static table and the clock may change.
CALL run('SELECT n, count(*), max(seen) IS NOT NULL AS was_seen FROM (SELECT name, count(*) AS n, max(now()) AS seen FROM a JOIN names USING (k) GROUP BY 1) c GROUP BY 1');
INSERT INTO a VALUES (at(1), 1), (at(1), 2);
:catch_up
UPDATE names SET name = 'two';
INSERT INTO a VALUES (at(2), 1);
:catch_up
TABLE q ORDER BY 1;

-- A table that is tied to the stream goes before its join with an aggregate, wherever it is written.
CALL run('SELECT name, b.v, n FROM ' || :'counts' || ' JOIN b USING (k) JOIN names ON names.k = b.v');
INSERT INTO a VALUES (at(1), 7);
INSERT INTO b VALUES (at(1), 7, 1), (at(1), 7, 3);
:catch_up
DELETE FROM names;
INSERT INTO a VALUES (at(2), 7);
:catch_up
TABLE q;

-- After the first retraction, neither may be read.
SELECT try('SELECT name, max(n) FROM ' || :'counts' || ' JOIN names USING (k) GROUP BY 1');
SELECT try('SELECT max(n), now() FROM ' || :'counts');
SELECT try('SELECT a.v FROM a LEFT JOIN b ON a.k = b.k AND a.v + b.v > random()');
SELECT try('SELECT sum(n * random()) OVER (PARTITION BY k) FROM ' || :'counts');
SELECT try('SELECT DISTINCT n FROM ' || :'counts' || ' ORDER BY n');

-- DDL that changes what a later step computes calls for a reset.
CREATE TYPE size AS ENUM ('small', 'big');
CALL run($$SELECT size::text, count(*) FROM (SELECT CASE count(*) WHEN 1 THEN size 'small' ELSE size 'big' END AS size FROM a GROUP BY k) c GROUP BY 1$$);
INSERT INTO a VALUES (at(1), 1);
:catch_up
SET client_min_messages = warning;
ALTER TYPE size RENAME VALUE 'small' TO 'tiny';
SET client_min_messages = error;
SELECT FROM streaming.alter_query('q', reset => true);
:catch_up
TABLE q;

SELECT FROM streaming.drop_query('q');
DROP SCHEMA update_mode CASCADE;
