-- What the scripts of the property test call to run a query and compare its sink.
\set ON_ERROR_STOP on
SET client_min_messages = error;
SET TimeZone = 'UTC';
SET jit = off;
CREATE EXTENSION IF NOT EXISTS streaming;
SELECT streaming.drop_query('sink', if_exists => true);
DROP SCHEMA IF EXISTS property CASCADE;
CREATE SCHEMA property;
SET search_path = property;

CREATE TABLE streams (name text, delay interval, history bigint);

-- What the case reached.  In a lagging batch, the two watermarks differ while rows arrive.
CREATE VIEW coverage AS
SELECT 'coverage' AS label,
	(SELECT sum(num_output_rows) FROM streaming.progress) AS output_rows,
	(SELECT total_late_rows FROM streaming.queries) AS late_rows,
	(SELECT count(*) FROM streaming.progress p JOIN streaming.offset_log o ON o.batch_id = p.batch_id - 1
	 WHERE p.num_input_rows > 0 AND p.watermark > o.watermark) AS lagging_batches;

-- The sink must hold the rows of view "batch" that are due, and if "exact" no others of it.
CREATE PROCEDURE expect_sink(due text, exact boolean, row_limit bigint) LANGUAGE plpgsql AS $$
DECLARE
	columns text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'batch'::regclass);
	watermark timestamptz := (SELECT watermark FROM streaming.queries);
	found record;
BEGIN
	EXECUTE format('
		WITH got AS (SELECT %s FROM sink), whole AS (TABLE batch), due AS (SELECT * FROM whole WHERE %s)
		SELECT (SELECT string_agg(r::text, E''\n'') FROM (TABLE due EXCEPT ALL TABLE got LIMIT 10) r) AS missing,
			(SELECT string_agg(r::text, E''\n'') FROM (TABLE got EXCEPT ALL TABLE %s LIMIT 10) r) AS extra,
			(SELECT count(*) FROM got) AS count',
		columns, due, CASE WHEN exact THEN 'due' ELSE 'whole' END) INTO found USING watermark;
	IF found.extra IS NOT NULL OR found.count > row_limit OR
		(found.missing IS NOT NULL AND found.count IS DISTINCT FROM row_limit) THEN
		RAISE E'at watermark %, the sink (%) has % rows\nmissing:\n%\nextra:\n%', watermark, columns, found.count, found.missing, found.extra;
	END IF;
END $$;

CREATE PROCEDURE expect_verified() LANGUAGE plpgsql AS $$
DECLARE
	differences text := (SELECT string_agg(side || ' ' || data, E'\n') FROM streaming.verify_query('sink'));
BEGIN
	IF differences IS NOT NULL THEN
		RAISE E'verify_query finds differences:\n%', differences;
	END IF;
END $$;

CREATE PROCEDURE expect_watermark(expected timestamptz) LANGUAGE plpgsql AS $$
DECLARE
	got timestamptz := (SELECT watermark FROM streaming.queries);
BEGIN
	IF got IS DISTINCT FROM expected THEN
		RAISE 'the watermark is %, not %', got, expected;
	END IF;
END $$;

CREATE PROCEDURE expect_late_rows(counting text) LANGUAGE plpgsql AS $$
DECLARE
	got bigint := (SELECT coalesce(total_late_rows, 0) FROM streaming.queries);
	expected bigint;
BEGIN
	EXECUTE counting INTO expected;
	IF got IS DISTINCT FROM expected THEN
		RAISE '% rows were dropped as late, not %', got, expected;
	END IF;
END $$;

-- At an infinite watermark, only operators that explain says never evict may have state.
CREATE PROCEDURE expect_eviction(of_all boolean) LANGUAGE plpgsql AS $$
DECLARE
	plan text := (SELECT string_agg(line, E'\n') FROM streaming.explain('sink') AS line);
	keeping int[] := ARRAY(SELECT substring(node FROM 'operator (\d+)')::int FROM regexp_split_to_table(plan, '-> ') AS node
		WHERE node ~ 'Eviction[^\n]*never');
	holding int[] := ARRAY(SELECT operator_id FROM streaming.state_operator_progress
		WHERE batch_id = (SELECT last_batch_id FROM streaming.queries) AND num_rows_total > 0);
BEGIN
	IF NOT holding <@ keeping OR (of_all AND keeping <> '{}') THEN
		RAISE E'operators % have state, and % never evict\n%', holding, keeping, plan;
	END IF;
END $$;

CREATE PROCEDURE expect_refusal(statement text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE statement;
	RAISE 'the query was not refused';
EXCEPTION WHEN feature_not_supported THEN
END $$;
