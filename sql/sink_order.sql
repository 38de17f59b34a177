-- A batch's keys are sorted into the order of the sink's index, and found there.
CREATE SCHEMA sink_order;
SET search_path = sink_order;
SET client_min_messages = warning;
SELECT setseed(0.5);

\set ECHO none
\i sql/include/caseless.sql
\set ECHO all
CREATE TABLE events (name text COLLATE caseless, amount numeric, n int);

-- Equal keys are spelled apart, and some are NULL.  Each batch has old keys, and keys past the last.
CREATE FUNCTION add(most int, with_nulls bool) RETURNS void LANGUAGE sql AS $$
    INSERT INTO events
    SELECT CASE WHEN i % 50 > 0 OR NOT with_nulls THEN (ARRAY['k', 'K'])[1 + i % 2] || chr(97 + (random() * most)::int) END,
           nullif(round((random() * 300)::int, i % 3), 0), nullif((random() * 3)::int, 0)
    FROM generate_series(1, 3000) i
$$;

CREATE TABLE backward (name text COLLATE caseless, amount numeric, n int, count bigint);
CREATE UNIQUE INDEX ON backward (name DESC, amount, n NULLS FIRST);
CREATE VIEW counts AS SELECT name, amount, n, count(*) FROM events GROUP BY 1, 2, 3;
SELECT count(streaming.create_query(sink, 'SELECT * FROM counts', sink => sink, output_mode => 'update'))
FROM unnest('{forward, backward}'::text[]) sink;

CREATE FUNCTION differences() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.process_all_available(name) FROM unnest('{forward, backward}'::text[]) name;
    RETURN count(*) FROM ((TABLE forward EXCEPT ALL TABLE counts) UNION ALL (TABLE counts EXCEPT ALL TABLE forward) UNION ALL
                          (TABLE backward EXCEPT ALL TABLE counts) UNION ALL (TABLE counts EXCEPT ALL TABLE backward)) d;
END $$;

SELECT add(1, false);
SELECT differences();
SELECT add(4, false);
SELECT differences();
SELECT add(8, true);
SELECT differences();
SELECT add(12, true);
SELECT differences();

SELECT count(*) FROM unnest('{forward, backward}'::text[]) name, streaming.drop_query(name);

-- Large batches are sorted in bins, whose ranges come from the first rows.
\set ECHO none
\i sql/include/sink_check.sql
\set ECHO all
SET client_min_messages = error;
CREATE TABLE many (scattered bigint, rising int, few smallint);
CREATE PROCEDURE add_many(low int, high int) LANGUAGE sql AS $$
    INSERT INTO many SELECT hashint8(i) * 1000000000::bigint, i - 25000, nullif(i % 4, 0) - 2 FROM generate_series(low, high) i;
    INSERT INTO many VALUES (NULL, NULL, NULL), (9223372036854775807, 2147483647, 32767), (-9223372036854775808, -2147483648, -32768);
$$;
CALL start('scattered', 'SELECT scattered AS k, 0 AS j, count(*) FROM many GROUP BY scattered', 'update');
CALL start('rising', 'SELECT rising AS k, 0 AS j, count(*) FROM many GROUP BY rising', 'update');
CALL start('few', 'SELECT few AS k, scattered AS j, count(*) FROM many GROUP BY few, scattered', 'update');
CALL start('hashed', 'SELECT rising AS k, 0 AS j, count(*) FROM many GROUP BY rising ORDER BY 1 LIMIT 100000', 'complete');
CALL add_many(1, 20000);
SELECT name, c.* FROM selects, compare(name, 'k, j, count') c;
CALL add_many(10001, 35000);
SELECT name, c.* FROM selects, compare(name, 'k, j, count') c;

-- Bins that outgrow the memory go to a file.
ALTER DATABASE :"DBNAME" SET maintenance_work_mem = '2MB';
CALL start('spilled', 'SELECT scattered AS k, 0 AS j, count(*) FROM many GROUP BY scattered', 'update');
SELECT * FROM compare('spilled', 'k, j, count');
ALTER DATABASE :"DBNAME" RESET maintenance_work_mem;
CALL drop_queries();
DROP SCHEMA sink_order CASCADE;
