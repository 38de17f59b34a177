-- Large appends, which reach a table a vector at a time.
CREATE SCHEMA sink_vectors;
SET search_path = sink_vectors;
SET client_min_messages = error;
\set ECHO none
\i sql/include/sink_check.sql
\set ECHO all

CREATE TABLE events (n int, b bool, s smallint, f float8, c "char", d date, r real, t timestamptz);
CREATE PROCEDURE add_events(low int, high int) LANGUAGE sql AS $$
    INSERT INTO events
    SELECT n, n % 3 = 0, CASE WHEN n NOT IN (2500, 7000) THEN -n END, n / 7.0, chr(65 + n % 26)::"char",
           date '1999-01-01' + n, n / 3.0, timestamptz '2026-01-01' + n * interval '1 s'
    FROM generate_series(low, high) n
$$;
\set columns 'n, b, s, f, c, d, r, t'

-- Each width and alignment, in another order than the query's.
CREATE TABLE padded (b bool, t timestamptz, c "char", s smallint, r real, f float8, d date, n int PRIMARY KEY);
CREATE INDEX ON padded ((s + 1), d) WHERE b;
CALL start('padded', 'TABLE events', 'append');

-- Short vectors come between long ones.
CALL start('thinned', 'SELECT * FROM events WHERE n / 2000 % 2 = 0 OR n % 50 = 0', 'append');

-- These take their rows one by one.
CREATE TABLE gapped (gone bigint, LIKE events);
ALTER TABLE gapped DROP gone;
CALL start('gapped', 'TABLE events', 'append');
CREATE TABLE widened (n bigint, s int);
CALL start('widened', 'SELECT n, s FROM events', 'append');

CALL add_events(1, 6000);
SELECT name, c.* FROM unnest('{padded, thinned, gapped}'::text[]) name, compare(name, :'columns') c;
SELECT * FROM compare('widened', 'n, s');

-- The layout changes between batches.
ALTER TABLE thinned ADD gone int;
ALTER TABLE thinned DROP gone;
CALL add_events(6001, 12000);
SELECT name, c.* FROM unnest('{padded, thinned, gapped}'::text[]) name, compare(name, :'columns') c;

-- The indexes have each row's own values.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT count(*) FROM events e WHERE (SELECT t FROM padded p WHERE p.n = e.n) = e.t;
SELECT count(*) FROM events e WHERE (SELECT n FROM padded p WHERE p.b AND p.s + 1 = e.s + 1 AND p.d = e.d) = e.n;
RESET enable_seqscan;
RESET enable_bitmapscan;
CALL drop_queries();

-- Values that are passed by reference: with each kind of header, kept plain, and large enough to be toasted.
CREATE TABLE notes (n int, b bool, word text, u uuid, amount numeric, m macaddr, list float8[], span interval, label name, plain text);
CREATE TABLE noted (plain text, b bool, list float8[], word text, m macaddr, amount numeric, span interval, label name, u uuid, n int);
ALTER TABLE noted ALTER plain SET STORAGE PLAIN;
CREATE INDEX ON noted (amount, left(word, 5));
CALL start('noted', 'TABLE notes', 'append');
CALL start('summed', 'SELECT n, word || n AS word, amount * 2 AS amount FROM notes', 'append');
INSERT INTO notes
SELECT n, n % 2 = 0,
       CASE WHEN n % 1500 = 0 THEN (SELECT string_agg(md5(i::text), '') FROM generate_series(1, n / 5) i)
            WHEN n BETWEEN 4100 AND 5200 THEN repeat('wide', 500) ELSE repeat('w', n % 140) END,
       md5(n::text)::uuid, n * 1.25, left(md5(n::text), 12)::macaddr, array_fill(n / 4.0::float8, ARRAY[n % 20]),
       n * interval '1 day 1 s', 'label ' || n, repeat('p', n % 7)
FROM generate_series(1, 7000) n;
SELECT * FROM compare('noted', 'n, b, word, u, amount, m, list, span, label, plain');
SELECT * FROM compare('summed', 'n, word, amount');

-- They are stored as INSERT stores them.
CREATE TABLE inserted (LIKE noted INCLUDING STORAGE);
INSERT INTO inserted SELECT plain, b, list, word || '', m, amount, span, label, u, n FROM notes;
SELECT count(*) FROM noted a JOIN inserted b USING (n)
WHERE (pg_column_size(a.word), pg_column_size(a.list), pg_column_size(a.amount))
    = (pg_column_size(b.word), pg_column_size(b.list), pg_column_size(b.amount));
SET enable_seqscan = off;
SELECT count(*) FROM notes e WHERE (SELECT n FROM noted p WHERE p.amount = e.amount AND left(p.word, 5) = left(e.word, 5)) = e.n;
RESET enable_seqscan;
CALL drop_queries();

-- Constraints hold: each table refuses some of the last three rows.
CREATE TABLE numbers (n int, v int);
CREATE TABLE checked (n int, v int CHECK (v > 0));
CREATE TABLE keyed (n int, v int NOT NULL UNIQUE);
INSERT INTO numbers SELECT n, n FROM generate_series(1, 3000) n;
INSERT INTO numbers VALUES (3001, -1), (3002, 5), (3003, NULL);
SELECT FROM unnest('{checked, keyed}'::text[]) name,
    streaming.create_query(name, 'TABLE numbers', sink => name, options => '{"on_error": "skip"}');
SELECT FROM unnest('{checked, keyed}'::text[]) name, streaming.process_all_available(name, '3 minutes');
SELECT count(*), array_agg(n ORDER BY n) FILTER (WHERE n > 3000) FROM checked;
SELECT count(*), array_agg(n ORDER BY n) FILTER (WHERE n > 3000) FROM keyed;

SELECT FROM unnest('{checked, keyed}'::text[]) name, streaming.drop_query(name);
DROP SCHEMA sink_vectors CASCADE;
