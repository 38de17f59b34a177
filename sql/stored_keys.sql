-- Typed keys in a provider that stores hashes: they are found again after a
-- restart, and after what their hashes depend on has changed.
\set ECHO none
\set schema stored_keys
\i sql/include/begin.sql
SET client_min_messages = error;
\set ECHO all

CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE TYPE reading AS (mood mood, amount numeric, note text);
CREATE TABLE today ();
CREATE TABLE events (id integer, n numeric, mood mood, reading reading, origin regclass);

-- Each value comes with both signs, and in several spellings.
CREATE PROCEDURE feed(VARIADIC names text[]) LANGUAGE plpgsql AS $$
DECLARE
    last integer := (SELECT count(*) FROM events);
BEGIN
    PERFORM streaming.stop_query(name) FROM unnest(names) name;
    COMMIT;
    INSERT INTO events (id, n, mood, reading.mood, reading.amount, reading.note, origin)
    SELECT i, n, mood, mood, abs(n), (i % 2)::text, to_regclass('today')
    FROM generate_series(last + 1, last + 500) i,
         LATERAL (SELECT round(i % 301 - 150, i % 4) AS n, (enum_range(NULL::mood))[i % 3 + 1] AS mood) v;
    PERFORM streaming.start_query(name) FROM unnest(names) name;
    COMMIT;
    PERFORM streaming.process_all_available(name, '3 minutes') FROM unnest(names) name;
END $$;

CREATE TABLE cases (name text, keys text);
INSERT INTO cases VALUES
    ('ranges', 'numrange(n, NULL)'), -- the two signs share a bucket
    ('enum_ranges', 'mood, numrange(n, NULL)'),
    ('readings', 'reading, numrange(n, NULL)'),
    ('searches', $$('w' || id % 50 || CASE id % 3 WHEN 0 THEN ':A' ELSE '' END || ' & !x')::tsquery$$),
    ('origins', 'origin');
CREATE VIEW selects AS
SELECT name, format('SELECT min(id), count(*) FROM events GROUP BY %s', keys) AS query FROM cases
UNION ALL
SELECT 'records', 'SELECT min(id), count(DISTINCT ROW(reading, 1)) FROM events';

-- The number of groups in each query's state, and the rows that differ from the batch's.
CREATE FUNCTION results() RETURNS TABLE (name text, groups bigint, wrong bigint) LANGUAGE plpgsql AS $$
DECLARE
    query text;
BEGIN
    FOR name, query IN TABLE selects LOOP
        groups := (SELECT num_rows_total FROM streaming.state_operator_progress p WHERE p.name = results.name ORDER BY batch_id DESC LIMIT 1);
        EXECUTE format('SELECT count(*) FROM %I s FULL JOIN (%s) b USING (min) WHERE s.count IS DISTINCT FROM b.count', name, query) INTO wrong;
        RETURN NEXT;
    END LOOP;
END $$;

SELECT count(streaming.create_query(name, query, output_mode => 'complete', options => '{"state_provider": "btree"}')) FROM selects;
SELECT array_agg(name) AS names FROM selects \gset
CALL feed(VARIADIC :'names');
CALL feed(VARIADIC :'names');
SELECT * FROM results();

-- A regclass stays with its table, though another takes the name.
ALTER TABLE today RENAME TO yesterday;
CREATE TABLE today ();
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
CALL feed(VARIADIC :'names');
SELECT * FROM results();

ALTER TYPE reading ADD ATTRIBUTE extra integer;
CALL feed(VARIADIC :'names');
CALL feed(VARIADIC :'names');
SELECT * FROM results();

-- So it does when state is read, moved or loaded, and in rows that wait for a batch.
SELECT * FROM streaming.read_state('origins') ORDER BY key;
SELECT count(streaming.alter_query(name, options => '{"state_provider": "memory"}')) FROM selects;
SELECT count(streaming.stop_query(name)) FROM selects;
INSERT INTO events (id, origin) SELECT count(*) + 1, 'today' FROM events;
ALTER TABLE yesterday RENAME TO earlier;
ALTER TABLE today RENAME TO yesterday;
CREATE TABLE today ();
CALL feed(VARIADIC :'names');
SELECT * FROM results();

SELECT count(streaming.drop_query(name, drop_sink => true)) FROM selects;

-- A type that can only be sorted.
CREATE TYPE prices AS RANGE (subtype = money);
SELECT streaming.create_query('refused', 'SELECT DISTINCT prices(NULL, n::money) FROM events', options => '{"state_provider": "btree"}');
\echo :SQLSTATE

DROP SCHEMA stored_keys CASCADE;
