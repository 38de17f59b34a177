-- Partitioned sources, whose leaves order their columns differently.
SET client_min_messages = warning;
CREATE SCHEMA capture_partitions;
SET search_path = capture_partitions;

CREATE TABLE events (id int, region text, amount numeric) PARTITION BY LIST (region);
CREATE TABLE north PARTITION OF events FOR VALUES IN ('north');
CREATE TABLE south (dropped int, amount numeric, region text, id int) PARTITION BY RANGE (id);
ALTER TABLE south DROP COLUMN dropped;
CREATE TABLE south_low (region text, amount numeric, id int);
ALTER TABLE south ATTACH PARTITION south_low FOR VALUES FROM (0) TO (100);
ALTER TABLE events ATTACH PARTITION south FOR VALUES IN ('south');
INSERT INTO events VALUES (1, 'north', 1.5), (2, 'south', 2.5);

SELECT streaming.create_query('whole', 'SELECT * FROM events') IS NOT NULL AS created;
SELECT streaming.create_query('one_leaf', 'SELECT id, amount FROM south_low') IS NOT NULL AS created;

INSERT INTO events VALUES (3, 'north', 3.5), (4, 'south', 4.5), (5, 'north', NULL);
INSERT INTO south_low VALUES ('south', 6.5, 6);

-- Later partitions count, but not the rows that an attached table had.
CREATE TABLE south_high PARTITION OF south FOR VALUES FROM (100) TO (200);
CREATE TABLE east (amount numeric, id int, region text);
INSERT INTO east VALUES (0, 0, 'east');
ALTER TABLE events ATTACH PARTITION east FOR VALUES IN ('east');
INSERT INTO events VALUES (107, 'south', 7.5), (8, 'east', 8.5);

-- A row that moves is inserted again.
UPDATE events SET region = 'east' WHERE id = 1;

-- Captured rows outlive their partitions, and a detached table is on its own.
DROP TABLE south_high;
ALTER TABLE events DETACH PARTITION north;
INSERT INTO north VALUES (9, 'north', 9.5);

-- The trigger stays on in every leaf.
ALTER TABLE events DISABLE TRIGGER ALL;
ALTER TABLE south_low DISABLE TRIGGER USER;
INSERT INTO events VALUES (10, 'south', 10.5), (11, 'east', 11.5);

SELECT streaming.process_all_available('whole'), streaming.process_all_available('one_leaf');
SELECT * FROM whole ORDER BY id, region;
SELECT * FROM one_leaf ORDER BY id;

SELECT streaming.drop_query('whole');
SELECT tgrelid::regclass FROM pg_trigger WHERE tgrelid IN (SELECT relid FROM pg_partition_tree('events'));
SELECT streaming.drop_query('one_leaf');
DROP SCHEMA capture_partitions CASCADE;
