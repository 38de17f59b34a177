-- Nexmark's queries, over several batches and a restart, compared with their batch results.
\set ECHO none
\set schema nexmark
\i sql/include/begin.sql
SET client_min_messages = error;
\i test/nexmark/generate.sql
\i test/nexmark/queries.sql
\set generator_file test/nexmark/generator.json
\set generator `cat :'generator_file'`
CALL nexmark_create(:'generator');
\set ECHO all

CREATE PROCEDURE for_each_query(command text) LANGUAGE plpgsql AS $$
DECLARE
    n int;
BEGIN
    FOREACH n IN ARRAY ARRAY(SELECT number FROM nexmark_queries ORDER BY 1) LOOP
        EXECUTE command USING n, 'q' || n;
        COMMIT;
    END LOOP;
END $$;

CREATE FUNCTION outcome(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    expected text;
    actual text;
BEGIN
    EXECUTE 'CREATE VIEW batch AS ' || (SELECT coalesce(batch_query, query) FROM nexmark_queries WHERE number = n);
    expected := nexmark_checksum(n, 'batch', to_regclass('batch'));
    actual := nexmark_checksum(n, 'q' || n, to_regclass('batch'));
    DROP VIEW batch;
    RETURN CASE actual WHEN expected THEN split_part(actual, ':', 1) || ' rows' ELSE format('WRONG: %s, not %s', actual, expected) END;
END $$;

-- The first events are history, and the others are captured.
CALL nexmark_load(0, 7000);
CALL for_each_query($$CALL nexmark_create_query($1, $2, 4000, 'on_commit')$$);
CALL for_each_query('SELECT streaming.start_query($2)');
CALL nexmark_load(7000, 16000);
CALL for_each_query($$SELECT streaming.process_all_available($2, '1 minute')$$);
CALL for_each_query('SELECT streaming.stop_query($2)');
CALL nexmark_load(16000, 25000);
CALL for_each_query($$SELECT streaming.advance_watermark($2, 'infinity')$$);
CALL for_each_query('SELECT streaming.start_query($2)');
CALL for_each_query($$SELECT streaming.process_all_available($2, '1 minute')$$);

SELECT 'q' || number, outcome(number) FROM nexmark_queries ORDER BY number;

CALL for_each_query('SELECT streaming.drop_query($2, drop_sink => true)');
DROP SCHEMA nexmark CASCADE;
