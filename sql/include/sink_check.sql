-- Lets a query catch up, then says how many rows its sink has and in how many
-- it differs, as text, from the batch SELECT.  The sink is named like the query.
CREATE TABLE selects (name text, query text);

CREATE PROCEDURE start(name text, query text, mode text) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO selects VALUES (name, query);
    PERFORM streaming.create_query(name, query, output_mode => mode, sink => name);
END $$;

CREATE FUNCTION compare(name text, columns text, OUT total bigint, OUT wrong bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.process_all_available(name, '3 minutes');
    EXECUTE format('WITH sink AS (SELECT ROW(%1$s)::text FROM %2$I), batch AS (SELECT ROW(%1$s)::text FROM (%3$s) q)
                    SELECT (SELECT count(*) FROM sink), count(*)
                    FROM ((TABLE sink EXCEPT ALL TABLE batch) UNION ALL (TABLE batch EXCEPT ALL TABLE sink)) d',
                   columns, name, (SELECT query FROM selects s WHERE s.name = compare.name))
    INTO total, wrong;
END $$;

CREATE PROCEDURE drop_queries() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.drop_query(name, drop_sink => true) FROM selects;
    DELETE FROM selects;
END $$;
