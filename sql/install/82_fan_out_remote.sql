
-- Running a fan-out's SQL on other servers, through dblink.  Node 0 is the origin.

CREATE TYPE streaming.fan_out_step AS (node integer, commands text[]);
COMMENT ON TYPE streaming.fan_out_step IS 'internal: commands for one session on one server';

CREATE FUNCTION streaming.fan_out_server(node integer) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN node = 0 THEN 'the origin' ELSE 'node ' || node END;
COMMENT ON FUNCTION streaming.fan_out_server IS 'internal: a server''s name in messages, which show no connection string';

CREATE FUNCTION streaming.fan_out_dblink() RETURNS regnamespace
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'dblink');
BEGIN
    IF schema IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'a fan-out needs the extension "dblink" to reach its nodes',
            HINT = 'Run CREATE EXTENSION dblink; it is among PostgreSQL''s contrib modules. '
                   'With execute => false, fan_out and drop_fan_out return their SQL instead.';
    END IF;
    RETURN schema;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_dblink IS 'internal: the schema of dblink, or an error';

-- The way that the caller came in.
CREATE FUNCTION streaming.fan_out_own_address() RETURNS text
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT string_agg(format('%s=''%s''', keyword, regexp_replace(value, '[''\\]', '\\\&', 'g')), ' ')
    FROM (VALUES ('host', coalesce(host(inet_server_addr()), btrim(split_part(current_setting('unix_socket_directories'), ',', 1), ' "'))),
                 ('port', current_setting('port')),
                 ('dbname', current_database()::text),
                 ('user', current_user::text)) parts (keyword, value);
END;
COMMENT ON FUNCTION streaming.fan_out_own_address IS 'internal: a connection string for this database';

-- dblink cannot be cancelled while it connects.
CREATE FUNCTION streaming.fan_out_impatient(address text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN address LIKE E'%connect\\_timeout%' THEN address
                WHEN address !~ '^postgres(ql)?://' THEN 'connect_timeout=10 ' || address
                WHEN address LIKE '%?%' THEN address || '&connect_timeout=10'
                ELSE address || '?connect_timeout=10' END;
COMMENT ON FUNCTION streaming.fan_out_impatient IS 'internal: a connection string with a timeout';

CREATE FUNCTION streaming.fan_out_hang_up() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT CASE WHEN %1$s.dblink_is_busy(c) = 1 THEN %1$s.dblink_cancel_query(c) END, %1$s.dblink_disconnect(c)
                    FROM unnest(%1$s.dblink_get_connections()) c WHERE c = ''streaming_fan_out''', streaming.fan_out_dblink());
END
$$;
COMMENT ON FUNCTION streaming.fan_out_hang_up IS 'internal: cancels what fan_out_run has sent, and disconnects';

-- Returns the last command's value.  It polls, because dblink's own waits ignore a cancel.
CREATE FUNCTION streaming.fan_out_run(node integer, address text, commands text[], deadline timestamptz DEFAULT NULL) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dblink CONSTANT regnamespace := streaming.fan_out_dblink();
    connection CONSTANT text := 'streaming_fan_out';
    fetch_result CONSTANT text := format('SELECT min(value) FROM %s.dblink_get_result($1) result (value text)', dblink);
    session CONSTANT text := $sql$SELECT count(pg_catalog.set_config(name, value, false)) FROM (VALUES
        ('search_path', 'pg_catalog, pg_temp'), ('client_min_messages', 'error'), ('statement_timeout', '0'),
        ('default_transaction_isolation', 'read committed'), ('client_connection_check_interval', '1s')) settings (name, value)$sql$;
    command text;
    is_busy boolean;
    pause float8;
    answer text;
    message text;
    detail text;
    hint text;
BEGIN
    IF address IS NULL THEN
        RAISE undefined_object USING MESSAGE = 'the subscription that holds its connection string has been dropped';
    END IF;
    EXECUTE format('SELECT %s.dblink_connect($1, $2)', dblink) USING connection, streaming.fan_out_impatient(address);
    FOREACH command IN ARRAY session || commands LOOP
        EXECUTE format('SELECT %s.dblink_send_query($1, $2) = 1', dblink) INTO is_busy USING connection, command;
        IF NOT is_busy THEN
            RAISE connection_failure USING MESSAGE = 'the connection was lost';
        END IF;
        pause := 0.001;
        WHILE is_busy LOOP
            IF clock_timestamp() > deadline THEN
                RAISE query_canceled USING MESSAGE = format('timed out waiting for %s', streaming.fan_out_server(node));
            END IF;
            PERFORM pg_sleep(pause);
            pause := least(pause * 1.5, 0.05);
            EXECUTE format('SELECT %s.dblink_is_busy($1) = 1', dblink) INTO is_busy USING connection;
        END LOOP;
        EXECUTE fetch_result INTO answer USING connection;
        -- An empty result ends each command.
        EXECUTE fetch_result USING connection;
    END LOOP;
    PERFORM streaming.fan_out_hang_up();
    RETURN answer;
EXCEPTION
    WHEN query_canceled THEN
        PERFORM streaming.fan_out_hang_up();
        RAISE;
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS message = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
        PERFORM streaming.fan_out_hang_up();
        IF node > 0 AND hint LIKE '%reset => true%' THEN
            hint := hint || ' A node cannot be reset: in its place, drop the fan-out and make it again.';
        END IF;
        PERFORM streaming.fan_out_raise(SQLSTATE, format('on %s: %s', streaming.fan_out_server(node), message), detail, hint);
END
$$;
COMMENT ON FUNCTION streaming.fan_out_run IS 'internal: runs commands in a new session on a server';

-- RAISE takes no NULL, and shows an empty DETAIL or HINT.
CREATE FUNCTION streaming.fan_out_raise(code text, message text, detail text, hint text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF detail <> '' AND hint <> '' THEN
        RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, HINT = hint;
    ELSIF detail <> '' THEN
        RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
    ELSIF hint <> '' THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
    END IF;
    RAISE USING ERRCODE = code, MESSAGE = message;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_raise IS 'internal: raises an error whose detail and hint may be missing';

-- "addresses" starts at 0.  An argument of psql's \connect has C-like escapes, and is then read as a quoted name.
CREATE FUNCTION streaming.fan_out_script(steps streaming.fan_out_step[], addresses text[])
    RETURNS TABLE (step integer, node integer, sql text, psql text)
    LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT s.ordinality::integer, s.node, body,
           format(E'\\connect -reuse-previous=off ''"%s"''\n%s',
                  replace(replace(replace(replace(addresses[s.node], '"', '""'), E'\\', E'\\\\'), '''', ''''''), E'\n', E'\\n'), body)
    FROM unnest(steps) WITH ORDINALITY s,
         format(E'-- On %s\n%s;\n', streaming.fan_out_server(s.node), array_to_string(s.commands, E';\n')) body
    ORDER BY s.ordinality;
END;
COMMENT ON FUNCTION streaming.fan_out_script IS 'internal: steps as text';
