-- Most of a store expires at once, and what stays is still found.
CREATE SCHEMA mass_expiry;
SET search_path = mass_expiry;
SET client_min_messages = error;
\set ECHO none
\i sql/include/sink_check.sql
\set ECHO all

CREATE TABLE views (ts timestamptz, k int);
CREATE TABLE clicks (ts timestamptz, k int);
INSERT INTO selects VALUES
    ('firsts', 'SELECT DISTINCT ts, k FROM views'),
    ('pairs', $$SELECT v.ts, v.k FROM views v JOIN clicks c ON c.k = v.k AND c.ts BETWEEN v.ts AND v.ts + interval '1000 s'$$);
SELECT FROM selects, streaming.create_query(name, query, output_mode => 'append', sink => name,
    sources => (ARRAY[streaming.source('views', 'ts', '2000 s'), streaming.source('clicks', 'ts', '2000 s')])[1:CASE name WHEN 'pairs' THEN 2 ELSE 1 END]);

-- A round repeats the end of the one before.  A fifth of its keys recur, so their entries form trees.
CREATE PROCEDURE add_round(round int) LANGUAGE sql AS $$
    WITH added AS (
        INSERT INTO views
        SELECT timestamptz '2020-01-01' + n * interval '1 s', CASE WHEN n % 5 = 0 THEN -(n % 1500) ELSE n END
        FROM generate_series(round * 10000 - 1500, round * 10000 + 9999) n
        RETURNING *)
    INSERT INTO clicks SELECT ts + interval '1 s', k FROM added WHERE k % 3 = 0
$$;

CALL add_round(0);
SELECT FROM selects, streaming.process_all_available(name, '3 minutes');
CALL add_round(1);
SELECT FROM selects, streaming.process_all_available(name, '3 minutes');
CALL add_round(2);
SELECT name, c.* FROM selects, compare(name, 'ts, k') c ORDER BY name;
SELECT count(*) FROM streaming.read_state('firsts');

CALL drop_queries();
DROP SCHEMA mass_expiry CASCADE;
