-- Maintained queries, compared with their SELECTs run as batches.
--
--   CALL maintain('name', 'SELECT ...');   makes the query, and the view name_batch
--   CALL compare();                        for each: the sink's rows, and how many differ as text
--   CALL forget();                         drops them all
CREATE PROCEDURE maintain(name text, query text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('client_min_messages', 'warning', true);
    EXECUTE format('CREATE VIEW %I AS %s', name || '_batch', query);
    PERFORM streaming.materialize(name, query);
END $$;

CREATE FUNCTION maintained() RETURNS SETOF text LANGUAGE sql
    AS $$ SELECT name FROM streaming.queries WHERE to_regclass(quote_ident(name || '_batch')) IS NOT NULL ORDER BY name COLLATE "C" $$;

CREATE PROCEDURE compare(INOUT result text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    name text;
    columns text;
    total bigint;
    wrong bigint;
BEGIN
    FOREACH name IN ARRAY ARRAY(SELECT maintained()) LOOP
        PERFORM streaming.process_all_available(name, '1 minute');
        SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) INTO columns
        FROM pg_attribute WHERE attrelid = quote_ident(name || '_batch')::regclass;
        EXECUTE format('WITH s AS (SELECT ROW(%1$s)::text FROM %2$I), e AS (SELECT ROW(%1$s)::text FROM %3$I)
                        SELECT (SELECT count(*) FROM s), count(*)
                        FROM ((TABLE s EXCEPT ALL TABLE e) UNION ALL (TABLE e EXCEPT ALL TABLE s)) d', columns, name, name || '_batch')
        INTO total, wrong;
        result := concat_ws('; ', result, format('%s %s', name, total) || CASE WHEN wrong > 0 THEN format(', %s WRONG', wrong) ELSE '' END);
        COMMIT;
    END LOOP;
END $$;

CREATE PROCEDURE forget() LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY(SELECT maintained()) LOOP
        PERFORM streaming.drop_query(name, drop_sink => true);
        EXECUTE format('DROP VIEW %I', name || '_batch');
        COMMIT;
    END LOOP;
END $$;
