
-- Whether the servers of a fan-out are fit for it.  These checks come before anything is made.

-- The query must also run where the extension is missing.
CREATE FUNCTION streaming.fan_out_survey(node integer, address text) RETURNS jsonb
    LANGUAGE sql
    RETURN streaming.fan_out_run(node, address, ARRAY[$$
        SELECT jsonb_build_object(
            'server', extract(epoch FROM pg_postmaster_start_time()),
            'database', d.datname,
            'text', concat_ws(', ', pg_encoding_to_char(d.encoding), lower(translate(d.datcollate, '-', '')),
                              lower(translate(d.datctype, '-', '')), to_jsonb(d) ->> 'daticulocale', to_jsonb(d) ->> 'datlocale'),
            'is_superuser', current_setting('is_superuser')::boolean,
            'is_standby', pg_is_in_recovery(),
            'release', (SELECT extversion FROM pg_extension WHERE extname = 'streaming'),
            'settings', (SELECT jsonb_object_agg(name, setting) FROM pg_settings
                         WHERE name LIKE E'max\\_%' OR name IN ('wal_level', 'shared_preload_libraries', 'streaming.max_workers')),
            'slots', (SELECT count(*) FROM pg_replication_slots),
            'senders', (SELECT count(*) FROM pg_stat_replication),
            'origins', (SELECT count(*) FROM pg_replication_origin),
            'workers', (SELECT count(*) FROM pg_subscription WHERE subenabled),
            'query_workers', (SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ '^streaming .*worker'),
            'subscriptions', ARRAY(SELECT subname FROM pg_subscription WHERE subdbid = d.oid))
        FROM pg_database d WHERE datname = current_database()$$])::jsonb;
COMMENT ON FUNCTION streaming.fan_out_survey IS 'internal: what the checks need to know of a server';

CREATE FUNCTION streaming.fan_out_check_origin(survey jsonb) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ((survey ->> 'server')::numeric, survey ->> 'database') <> (extract(epoch FROM pg_postmaster_start_time()), current_database()::text) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the connection string of the origin leads to another database',
            HINT = 'Pass as "origin" a connection string by which this server and the nodes reach this database.';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_check_origin IS 'internal: raises an error unless a survey is of this database';

-- "new_ends" is how many links this server gains.  A table's first copy takes one more of everything.
CREATE FUNCTION streaming.fan_out_check_server(node integer, survey jsonb, origin jsonb, new_ends integer) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    server CONSTANT text := streaming.fan_out_server(node);
    settings CONSTANT jsonb := survey -> 'settings';
    -- An idle query keeps its process, and gives it to no subscription.
    query_workers CONSTANT integer := least(
        (survey -> 'query_workers')::integer + 1,
        coalesce(nullif((settings ->> 'streaming.max_workers')::integer, -1), greatest((settings ->> 'max_worker_processes')::integer - 4, 4)));
    lacking text;
BEGIN
    IF NOT (survey -> 'is_superuser')::boolean THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('the connection to %s is not a superuser''s', server),
            HINT = 'Name a superuser in its connection string.';
    ELSIF (survey -> 'is_standby')::boolean THEN
        RAISE read_only_sql_transaction USING MESSAGE = format('%s is a standby', server), HINT = 'Use a server that can write.';
    ELSIF settings ->> 'shared_preload_libraries' !~ E'\\mstreaming\\M' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s has not preloaded the library "streaming"', server),
            HINT = 'Add it to shared_preload_libraries there, and restart that server.';
    ELSIF survey ->> 'release' IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s lacks the extension "streaming"', server), HINT = 'Run CREATE EXTENSION streaming there.';
    ELSIF survey -> 'release' <> origin -> 'release' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s has version %s of the extension, and the origin has %s', server, survey ->> 'release', origin ->> 'release'),
            HINT = 'Run ALTER EXTENSION streaming UPDATE on the older one.';
    ELSIF survey -> 'text' <> origin -> 'text' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s would compare text differently from the origin', server),
            DETAIL = format('Its encoding and locale are %s, and those of the origin are %s.', survey ->> 'text', origin ->> 'text'),
            HINT = 'Create a database there with the encoding and locale of this one.';
    END IF;

    -- Both launchers need a process too.
    SELECT string_agg(format('%s = %s', name, needed), ', ') INTO lacking
    FROM (SELECT 'wal_level', 'logical' WHERE settings ->> 'wal_level' <> 'logical'
          UNION ALL
          SELECT name, max(needed)::text
          FROM (VALUES ('max_replication_slots', (survey -> 'slots')::integer + new_ends + 1),
                       (CASE WHEN settings ? 'max_active_replication_origins' THEN 'max_active_replication_origins' ELSE 'max_replication_slots' END,
                        (survey -> 'origins')::integer + new_ends + 1),
                       ('max_wal_senders', (survey -> 'senders')::integer + new_ends + 1),
                       ('max_logical_replication_workers', (survey -> 'workers')::integer + new_ends + 1),
                       ('max_sync_workers_per_subscription', 1),
                       ('max_worker_processes', (survey -> 'workers')::integer + new_ends + 1 + 2 + query_workers)) needs (name, needed)
          WHERE (settings ->> name)::integer < needed GROUP BY name
          ORDER BY 1) lacks (name, needed);
    IF lacking IS NOT NULL THEN
        RAISE configuration_limit_exceeded USING
            MESSAGE = format('the settings of %s do not allow this fan-out', server),
            HINT = format('Set at least %s there, and restart that server.', lacking)
                || CASE WHEN lacking ~ 'max_worker_processes' AND query_workers > 1 THEN ' A lower streaming.max_workers frees processes too.' ELSE '' END;
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_check_server IS 'internal: raises an error unless a server can take part in a fan-out';

-- Checks all servers, and returns the link that each node has already, or NULL.  "addresses" starts at 0.
CREATE FUNCTION streaming.fan_out_check_servers(addresses text[]) RETURNS text[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes CONSTANT integer := array_upper(addresses, 1);
    surveys jsonb[];
    links text[];
    twin integer;
BEGIN
    FOR node IN 0..nodes LOOP
        surveys[node] := streaming.fan_out_survey(node, addresses[node]);
        PERFORM streaming.fan_out_check_origin(surveys[0]);
        twin := (SELECT min(n) FROM generate_series(0, node - 1) n
                 WHERE (surveys[n] -> 'server', surveys[n] -> 'database') = (surveys[node] -> 'server', surveys[node] -> 'database'));
        IF twin IS NOT NULL THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('node %s is the same database as %s', node, streaming.fan_out_server(twin)),
                HINT = 'Give each node a database of its own.';
        END IF;
    END LOOP;

    links := ARRAY(SELECT (SELECT min(link) FROM streaming.fan_out_definitions d, unnest(d.links) link
                           WHERE surveys[n] -> 'subscriptions' ? (link || '_out') AND streaming.link_lag(link || '_out') IS NOT NULL)
                   FROM generate_series(1, nodes) n ORDER BY n);

    -- Several of them may be databases of one server.
    FOR node IN 0..nodes LOOP
        PERFORM streaming.fan_out_check_server(node, surveys[node], surveys[0], (
            SELECT count(*)::integer FROM generate_series(1, nodes) n, unnest(ARRAY[0, n]) link_end
            WHERE links[n] IS NULL AND surveys[link_end] -> 'server' = surveys[node] -> 'server'));
    END LOOP;
    RETURN links;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_check_servers IS 'internal: raises an error unless all servers are fit for a fan-out';

-- Runs a node's first transaction and rolls it back, to find what the node lacks.
CREATE FUNCTION streaming.fan_out_rehearse(step streaming.fan_out_step, address text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM streaming.fan_out_run(step.node, address, step.commands[:array_position(step.commands, 'COMMIT') - 1] || 'ROLLBACK'::text);
EXCEPTION
    WHEN undefined_object OR undefined_function OR invalid_schema_name THEN
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM,
            HINT = 'Each node needs the types, collations, functions and extensions that the query and its tables use. Create them there.';
    WHEN duplicate_table THEN
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM,
            HINT = 'A fan-out makes the tables on its nodes. Drop that one, or use another database there.';
END
$$;
COMMENT ON FUNCTION streaming.fan_out_rehearse IS 'internal: tries a step, and leaves nothing of it';
