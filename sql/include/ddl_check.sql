-- How many rows each query's sink has in common with its SELECT run as a batch, and how many differ.
CREATE FUNCTION differences(OUT name text, OUT same bigint, OUT wrong bigint) RETURNS SETOF record LANGUAGE plpgsql AS $$
DECLARE
    batch regclass;
    sink regclass;
BEGIN
    FOR name, batch, sink IN SELECT d.name, definition, sink_view FROM streaming.query_definitions d ORDER BY 1 LOOP
        PERFORM streaming.process_all_available(name, '1 minute');
        EXECUTE format('WITH s AS (SELECT ROW(r.*)::text FROM %s r), b AS (SELECT ROW(r.*)::text FROM %s r)
                        SELECT (SELECT count(*) FROM (TABLE s INTERSECT ALL TABLE b) i), count(*)
                        FROM ((TABLE s EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE s)) d', sink, batch)
        INTO same, wrong;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION verdict() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(string_agg(format('%s: %s same, %s wrong', name, same, wrong), '; ') FILTER (WHERE wrong > 0 OR same = 0),
                            count(*) || ' right')
            FROM differences());
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

CREATE PROCEDURE stop_all() LANGUAGE sql AS $$ SELECT streaming.stop_query(name) FROM streaming.query_definitions $$;
CREATE PROCEDURE start_all() LANGUAGE sql AS $$ SELECT streaming.start_query(name) FROM streaming.query_definitions $$;
CREATE PROCEDURE drop_all() LANGUAGE sql AS $$ SELECT streaming.drop_query(name) FROM streaming.query_definitions $$;

-- For \gexec: runs each of "steps" between two calls of write(), and notes whether the sinks are then right.
CREATE TABLE steps (number serial, command text, with_backlog text, running text);
CREATE FUNCTION script(backlog boolean) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT line
    FROM steps, unnest(ARRAY[
        CASE WHEN backlog THEN 'CALL stop_all()' END, 'CALL write()', command, 'CALL write()', CASE WHEN backlog THEN 'CALL start_all()' END,
        format('UPDATE steps SET %s = verdict() WHERE number = %s', CASE WHEN backlog THEN 'with_backlog' ELSE 'running' END, number)])
        WITH ORDINALITY AS lines (line, place)
    ORDER BY number, place
$$;

-- What remains of queries, in the catalogs and in the extension's tables.
CREATE FUNCTION leftovers() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    member regclass;
BEGIN
    RETURN QUERY SELECT tgname::text FROM pg_trigger WHERE tgname LIKE 'streaming\_capture%';
    RETURN QUERY SELECT relname::text FROM pg_class WHERE relname ~ '^(query|source|change_log)_\d';
    RETURN QUERY SELECT 'worker ' || application_name FROM pg_stat_activity
                 WHERE datname = current_database() AND backend_type LIKE 'streaming%'
                   AND backend_type <> 'streaming scout';  -- which leaves by itself, a moment later
    FOR member IN SELECT c.oid FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname IN ('query', 'capture')
                  WHERE relnamespace = to_regnamespace('streaming') AND relkind = 'r' GROUP BY c.oid LOOP
        RETURN QUERY EXECUTE format('SELECT %L FROM %s LIMIT 1', member, member);
    END LOOP;
END $$;
