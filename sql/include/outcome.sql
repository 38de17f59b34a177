-- Runs a command, undoes it, and returns how it ended.
CREATE FUNCTION outcome(command text) RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    EXECUTE command;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN
        RETURN 'ok';
    WHEN OTHERS OR query_canceled THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
        RETURN concat_ws(E'\n      ', SQLSTATE || ' ' || SQLERRM, nullif(detail, ''), nullif(hint, ''));
END $$;
