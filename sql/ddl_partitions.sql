-- Partition maintenance on sources, static tables and sinks: with a backlog waiting, and under running workers.
\set ECHO none
SET client_min_messages = error;
CREATE SCHEMA ddl_partitions;
SET search_path = ddl_partitions;
\i sql/include/outcome.sql
\i sql/include/ddl_check.sql
CREATE SEQUENCE ids;
\set ECHO all

-- Row n goes to partition n % 4.  The sinks are partitioned, and have a foreign key and a trigger.
CREATE PROCEDURE prepare() LANGUAGE plpgsql AS $$
BEGIN
    CREATE SCHEMA s;
    CREATE TABLE s.src (id int, k int, note text) PARTITION BY LIST (k);
    CREATE TABLE s.src_0 PARTITION OF s.src FOR VALUES IN (0);
    CREATE TABLE s.src_rest PARTITION OF s.src DEFAULT;
    CREATE TABLE s.dim (k int PRIMARY KEY, label text) PARTITION BY HASH (k);
    CREATE TABLE s.dim_0 PARTITION OF s.dim FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE s.dim_1 PARTITION OF s.dim FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO s.dim SELECT n, 'key ' || n FROM generate_series(0, 3) n;
    CREATE TABLE s.copied (id int, k int, note text, label text, stamped boolean NOT NULL) PARTITION BY RANGE (id);
    CREATE TABLE s.copied_all PARTITION OF s.copied FOR VALUES FROM (0) TO (100000);
    CREATE FUNCTION s.stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.stamped := true; RETURN NEW; END';
    CREATE TRIGGER stamp BEFORE INSERT ON s.copied FOR EACH ROW EXECUTE FUNCTION s.stamp();
    CREATE TABLE s.keys AS SELECT generate_series(0, 3) AS k;
    ALTER TABLE s.keys ADD PRIMARY KEY (k);
    CREATE TABLE s.counts (k int REFERENCES s.keys, n bigint) PARTITION BY RANGE (n);
    CREATE TABLE s.counts_low PARTITION OF s.counts FOR VALUES FROM (0) TO (20);
    CREATE TABLE s.counts_high PARTITION OF s.counts FOR VALUES FROM (20) TO (100000);
    PERFORM streaming.create_query('copied', 'SELECT id, k, note, label FROM s.src JOIN s.dim USING (k)',
                                   ARRAY[streaming.source('s.src')], sink => 's.copied');
    PERFORM streaming.create_query('counts', 'SELECT k, count(*) AS n FROM s.src GROUP BY k', sink => 's.counts');
    PERFORM streaming.create_query('leaf', 'SELECT note FROM s.src_0', sink => 's.leaf');
END $$;
CREATE PROCEDURE write() LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO s.src SELECT n, n % 4, 'row ' || n FROM (SELECT nextval('ids')::int AS n FROM generate_series(1, 4)) numbers;
    INSERT INTO s.src_0 (id, k, note) VALUES (nextval('ids'), 0, 'straight into a leaf');
END $$;

-- A table's old rows are not in the stream when it is attached, so these steps attach only rows that were in it.
INSERT INTO steps (command) VALUES
    ('ALTER TABLE s.src DETACH PARTITION s.src_rest;
      CREATE TABLE s.src_odd (gone int, note text, k int, id int) PARTITION BY RANGE (id);
      ALTER TABLE s.src_odd DROP gone;
      CREATE TABLE s.src_old (k int, id int, note text);
      ALTER TABLE s.src_odd ATTACH PARTITION s.src_old DEFAULT;
      INSERT INTO s.src_odd (id, k, note) SELECT * FROM s.src_rest WHERE k <> 2;
      DELETE FROM s.src_rest WHERE k <> 2;
      ALTER TABLE s.src ATTACH PARTITION s.src_odd FOR VALUES IN (1, 3);
      ALTER TABLE s.src ATTACH PARTITION s.src_rest FOR VALUES IN (2)'),
    ('CREATE TABLE s.src_new PARTITION OF s.src_odd FOR VALUES FROM (50000) TO (60000); INSERT INTO s.src VALUES (50000, 1)'),
    ('ALTER TABLE s.src DETACH PARTITION s.src_0; ALTER TABLE s.src ATTACH PARTITION s.src_0 FOR VALUES IN (0)'),
    ('ALTER TABLE s.src ADD more int DEFAULT 1'),
    ('ALTER TABLE s.src ALTER more TYPE text'),
    ('ALTER TABLE s.src RENAME note TO remark; ALTER TABLE s.src_0 RENAME TO x; ALTER TABLE s.src RENAME remark TO note; ALTER TABLE s.x RENAME TO src_0'),
    ('CREATE TABLE s.above (more text, note text, k int, id int) PARTITION BY RANGE (id);
      ALTER TABLE s.above ATTACH PARTITION s.src DEFAULT; INSERT INTO s.above (id, k) VALUES (70000, 0), (70001, 1)'),
    ('ALTER TABLE s.above DISABLE TRIGGER ALL'),
    ('ALTER TABLE s.above ENABLE TRIGGER ALL; ALTER TABLE s.above DETACH PARTITION s.src'),
    ('ALTER TABLE s.dim_0 SET UNLOGGED; ALTER TABLE s.counts_high SET UNLOGGED; ALTER TABLE s.src_0 SET UNLOGGED'),
    ('ALTER TABLE s.dim DETACH PARTITION s.dim_1; CREATE TABLE s.dim_new AS SELECT label, k FROM s.dim_1; DROP TABLE s.dim_1;
      ALTER TABLE s.dim_new ALTER k SET NOT NULL; ALTER TABLE s.dim ATTACH PARTITION s.dim_new FOR VALUES WITH (MODULUS 2, REMAINDER 1)'),
    ('CREATE TABLE s.copied_new (stamped boolean NOT NULL, label text, note text, k int, id int);
      ALTER TABLE s.copied ATTACH PARTITION s.copied_new FOR VALUES FROM (100000) TO (200000); INSERT INTO s.src VALUES (100000, 2)'),
    ('ALTER TABLE s.counts DETACH PARTITION s.counts_high; CREATE TABLE s.counts_new AS SELECT n, k FROM s.counts_high;
      DROP TABLE s.counts_high; ALTER TABLE s.counts ATTACH PARTITION s.counts_new FOR VALUES FROM (20) TO (100000)'),
    ('VACUUM FULL s.src, s.dim, s.copied, s.counts');

\set ECHO none
CALL prepare();
SELECT script(backlog => true) \gexec
DROP SCHEMA s CASCADE;
CALL prepare();
SELECT script(backlog => false) \gexec
\set ECHO all
\pset format unaligned
SELECT number, with_backlog, running FROM steps ORDER BY number;

-- Rows in the backlog outlive their partitions, and a detached table is no longer captured.
CALL stop_all();
CALL write();
CREATE TABLE expected AS SELECT k, count(*) AS n FROM s.src GROUP BY k;
TRUNCATE s.src_rest;
ALTER TABLE s.src DETACH PARTITION s.src_0 CONCURRENTLY;
INSERT INTO s.src_0 VALUES (1, 0, 'only for the query on the leaf');
DROP TABLE s.src_odd;
CALL start_all();
SELECT streaming.process_all_available('counts');
(TABLE s.counts EXCEPT ALL TABLE expected) UNION ALL (TABLE expected EXCEPT ALL TABLE s.counts);
SELECT wrong FROM differences() WHERE name = 'leaf';

-- No partition may hide rows from a query, or bring its output back to it.
CREATE FOREIGN DATA WRAPPER ddl_wrapper;
CREATE SERVER ddl_server FOREIGN DATA WRAPPER ddl_wrapper;
CREATE TABLE s.remote (LIKE s.src) PARTITION BY LIST (id);
CREATE FOREIGN TABLE s.remote_leaf PARTITION OF s.remote DEFAULT SERVER ddl_server;
SELECT streaming.create_query('echo', 'SELECT * FROM s.src', sink => 's.echo') IS NOT NULL AS created;
SELECT streaming.stop_query('echo');
TRUNCATE s.echo;
SELECT outcome(command) FROM unnest(ARRAY[
    'CREATE FOREIGN TABLE s.src_far PARTITION OF s.src FOR VALUES IN (8) SERVER ddl_server',
    'ALTER TABLE s.src ATTACH PARTITION s.remote FOR VALUES IN (8)',
    'ALTER TABLE s.src ATTACH PARTITION s.echo FOR VALUES IN (8)']) command;

DROP SCHEMA s CASCADE;
SELECT leftovers();
DROP SCHEMA ddl_partitions CASCADE;
DROP FOREIGN DATA WRAPPER ddl_wrapper CASCADE;
