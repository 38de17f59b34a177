-- The tables and checks of the property test of maintained queries.
CREATE EXTENSION IF NOT EXISTS streaming;
SELECT streaming.drop_query(name) FROM streaming.queries;
DROP SCHEMA IF EXISTS changes CASCADE;
CREATE SCHEMA changes;

-- With a key; with none; partitioned, so that rows move; deleted by a cascade; and only inserted into.
CREATE TABLE a (id serial PRIMARY KEY, k int, s text, v int, n numeric, unread int);
CREATE TABLE b (dropped int, LIKE a INCLUDING DEFAULTS);
ALTER TABLE b DROP dropped;
CREATE TABLE c (LIKE a INCLUDING DEFAULTS) PARTITION BY LIST (k);
CREATE TABLE c_low PARTITION OF c FOR VALUES IN (0, 1);
CREATE TABLE c_rest (n numeric, unread int, v int, s text, k int, id int NOT NULL);
ALTER TABLE c ATTACH PARTITION c_rest DEFAULT;
CREATE FUNCTION last_of_a() RETURNS int LANGUAGE sql AS 'SELECT max(id) FROM a';
CREATE TABLE d (LIKE a INCLUDING DEFAULTS, parent int DEFAULT last_of_a() REFERENCES a ON DELETE CASCADE);
CREATE TABLE e (LIKE a INCLUDING DEFAULTS);

-- Prints the number of rows.
CREATE PROCEDURE expect_batch_result(name text, INOUT result text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
	found record;
BEGIN
	PERFORM streaming.process_all_available(name, '1 minute');
	EXECUTE format('
		WITH got AS (SELECT k, s, v, n FROM %I), due AS (TABLE %I)
		SELECT (SELECT string_agg(r::text, E''\n'') FROM (TABLE due EXCEPT ALL TABLE got LIMIT 10) r) AS missing,
			(SELECT string_agg(r::text, E''\n'') FROM (TABLE got EXCEPT ALL TABLE due LIMIT 10) r) AS extra,
			(SELECT count(*) FROM got) AS count',
		name, name || '_batch') INTO found;
	IF found.extra IS NOT NULL OR found.missing IS NOT NULL THEN
		RAISE E'sink % has % rows\nmissing:\n%\nextra:\n%', name, found.count, found.missing, found.extra;
	END IF;
	result := 'rows ' || found.count;
END $$;
