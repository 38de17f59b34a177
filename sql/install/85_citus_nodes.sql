
-- Reaching the nodes of a Citus cluster.  docs/design/citus.md has the reasons.
-- A node is known by its group, which a failover keeps; the coordinator's is 0.

CREATE FUNCTION streaming.citus_require(function text, required jsonb) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing text := (SELECT min(key) FROM jsonb_each_text(required) WHERE value IS NULL);
BEGIN
    IF missing IS NOT NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('argument "%s" must not be null', missing);
    END IF;
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('streaming.%s needs Citus, which this database does not have', function),
            HINT = 'On one server, use the function without "citus_". To spread a query without Citus, see streaming.fan_out().';
    END IF;
    IF (SELECT groupid FROM pg_dist_local_group) <> 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('streaming.%s works only on the coordinator', function),
            HINT = 'Connect to the coordinator, and try again.';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_require IS 'internal: raises an error unless this is a Citus coordinator, and no required argument is NULL';

CREATE FUNCTION streaming.citus_nodes() RETURNS TABLE (node integer, id integer, host text, port integer, is_active boolean, is_synced boolean)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT groupid, nodeid, nodename, nodeport, isactive, groupid = 0 OR (hasmetadata AND metadatasynced)
        FROM pg_dist_node WHERE noderole = 'primary' AND nodecluster = current_setting('citus.cluster_name');
END
$$;
COMMENT ON FUNCTION streaming.citus_nodes IS 'internal: the primary nodes of the cluster';

-- One connection to each node must do all of the transaction's work, or one would wait for another's locks.
CREATE FUNCTION streaming.citus_begin(function text, required jsonb) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stale record;
BEGIN
    PERFORM streaming.citus_require(function, required);
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING MESSAGE = format('cannot execute streaming.%s in a read-only transaction', function);
    END IF;
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE feature_not_supported USING
            MESSAGE = format('streaming.%s needs a READ COMMITTED transaction', function),
            DETAIL = 'An older snapshot could miss a shard that has moved, or a change to the query.';
    END IF;
    IF NOT EXISTS (SELECT FROM streaming.citus_nodes() WHERE node = 0) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the workers do not know the coordinator''s address',
            HINT = 'Give it with citus_set_coordinator_host().';
    END IF;
    SELECT * INTO stale FROM streaming.citus_nodes() WHERE is_active AND NOT is_synced;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('node %s:%s does not have Citus''s metadata', stale.host, stale.port),
            HINT = 'Run start_metadata_sync_to_all_nodes().';
    END IF;
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true),
            set_config('citus.create_object_propagation', 'immediate', true);
END
$$;
COMMENT ON FUNCTION streaming.citus_begin IS 'internal: prepares a transaction that changes queries on every node';

CREATE FUNCTION streaming.citus_execute(command text, settings jsonb) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb := (SELECT jsonb_object_agg(name, current_setting(name)) FROM jsonb_object_keys(settings) name);
BEGIN
    PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(settings);
    EXECUTE command;
    PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(earlier);
END
$$;
COMMENT ON FUNCTION streaming.citus_execute IS 'internal: runs a command under some settings';

-- The coordinator has given any warning about the query already.
CREATE FUNCTION streaming.citus_obey(message jsonb) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
    command text := message -> 'commands' ->> (SELECT groupid::text FROM pg_dist_local_group);
BEGIN
    IF command IS NOT NULL THEN
        PERFORM streaming.citus_execute(command, message -> 'settings');
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_obey IS 'internal: runs this node''s part of a message from the coordinator';

CREATE FUNCTION streaming.citus_receive() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_citus_receive';
COMMENT ON FUNCTION streaming.citus_receive IS 'internal: passes a message from the coordinator to citus_obey';
REVOKE ALL ON FUNCTION streaming.citus_receive FROM PUBLIC;

CREATE EVENT TRIGGER streaming_citus_receive ON ddl_command_end
    WHEN TAG IN ('ALTER VIEW')
    EXECUTE FUNCTION streaming.citus_receive();
ALTER EVENT TRIGGER streaming_citus_receive ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_citus_receive IS 'lets a Citus coordinator manage streaming queries on this node';

CREATE FUNCTION streaming.citus_raise(code text, message text, detail text, hint text, address text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE USING
        ERRCODE = code,
        MESSAGE = message,
        DETAIL = concat_ws(' ', nullif(detail, ''), 'This happened on ' || coalesce('node ' || address, 'the way to a node') || '.'),
        HINT = coalesce(nullif(hint, ''), 'The view streaming.citus_queries shows the state of each node.');
END
$$;
COMMENT ON FUNCTION streaming.citus_raise IS 'internal: raises the error of a node';

-- A node's error would come with the whole message, several times over, as its context.
CREATE FUNCTION streaming.citus_deliver(command text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail text;
    hint text;
    context text;
BEGIN
    EXECUTE command;
EXCEPTION WHEN OTHERS OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT, context = PG_EXCEPTION_CONTEXT;
    PERFORM streaming.citus_raise(SQLSTATE, SQLERRM, detail, hint, substring(context FROM '(?n)^while executing command on (.*)$'));
END
$$;
COMMENT ON FUNCTION streaming.citus_deliver IS 'internal: runs DDL that Citus passes on to the nodes';

-- "commands" has one for each node that is to run any.  The coordinator's runs first.  Citus runs only DDL on all
-- nodes within the caller's transaction, so the others travel as the text of a view, which is gone before the commit.
CREATE FUNCTION streaming.citus_send(commands jsonb, settings jsonb DEFAULT '{}') RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    suffix text := replace(gen_random_uuid()::text, '-', '');
    draft text := 'streaming_draft_' || suffix;
    message text := 'streaming_message_' || suffix;
    schema regnamespace;
BEGIN
    IF commands ? '0' THEN
        PERFORM streaming.citus_execute(commands ->> '0', settings);
    END IF;
    IF coalesce(commands - '0', '{}') = '{}' THEN
        RETURN;
    END IF;

    SELECT n.oid INTO schema
    FROM pg_namespace n
    WHERE has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE')
      AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'streaming')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = n.tableoid AND objid = n.oid AND deptype = 'e')
    ORDER BY EXISTS (SELECT FROM pg_dist_object WHERE classid = n.tableoid AND objid = n.oid) DESC, n.oid;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'permission denied to reach the other nodes',
            DETAIL = 'That takes a schema in which you may create a view.',
            HINT = format('Grant CREATE on some schema to role %I.', current_user);
    END IF;

    -- Citus quotes a view's text by this session's standard_conforming_strings, and a node reads it by its own.
    EXECUTE format('CREATE VIEW %s.%I AS SELECT %L::text', schema, draft,
                   encode(convert_to(jsonb_build_object('commands', commands - '0', 'settings', settings)::text, 'UTF8'), 'base64'));
    IF NOT EXISTS (SELECT FROM pg_dist_object WHERE classid = 'pg_class'::regclass AND objid = format('%s.%I', schema, draft)::regclass) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'Citus does not pass this session''s DDL on to the other nodes',
            HINT = 'Turn on citus.enable_ddl_propagation, citus.enable_metadata_sync and citus.enforce_object_restrictions_for_local_objects.';
    END IF;
    PERFORM streaming.citus_deliver(format('ALTER VIEW %s.%I RENAME TO %I', schema, draft, message));
    EXECUTE format('DROP VIEW %s.%I', schema, message);
END
$$;
COMMENT ON FUNCTION streaming.citus_send IS 'internal: runs commands on nodes, as part of this transaction';

CREATE FUNCTION streaming.citus_send_same(command text, nodes integer[]) RETURNS void
    LANGUAGE sql
    RETURN streaming.citus_send((SELECT pg_catalog.jsonb_object_agg(node, command) FROM pg_catalog.unnest(nodes) node));
COMMENT ON FUNCTION streaming.citus_send_same IS 'internal: runs one command on nodes, as part of this transaction';

CREATE FUNCTION streaming.citus_active_nodes() RETURNS integer[]
    LANGUAGE sql STABLE
    RETURN ARRAY(SELECT node FROM streaming.citus_nodes() WHERE is_active);
COMMENT ON FUNCTION streaming.citus_active_nodes IS 'internal: the nodes that Citus uses';

CREATE FUNCTION streaming.citus_check_nodes(name text, nodes integer[]) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lost integer := (SELECT min(node) FROM unnest(nodes) node WHERE node <> ALL (streaming.citus_active_nodes()));
BEGIN
    IF lost IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('streaming query "%s" needs the node of group %s, which is disabled or has left the cluster', name, lost),
            HINT = 'Once the shards are on active nodes, start over with streaming.citus_reset_query().';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_check_nodes IS 'internal: raises an error unless Citus still uses these nodes';

-- Citus would keep only the first line of an error's message.
CREATE FUNCTION streaming.citus_answer(question text, nodes integer[]) RETURNS jsonb
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer text;
    code text;
    message text;
    detail text;
    hint text;
BEGIN
    IF (SELECT groupid FROM pg_dist_local_group) = ANY (nodes) THEN
        EXECUTE question INTO answer;
    END IF;
    RETURN jsonb_build_object('answer', answer);
EXCEPTION WHEN OTHERS OR query_canceled THEN
    GET STACKED DIAGNOSTICS code = RETURNED_SQLSTATE, message = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN jsonb_build_object('code', code, 'message', message, 'detail', nullif(detail, ''), 'hint', nullif(hint, ''));
END
$$;
COMMENT ON FUNCTION streaming.citus_answer IS 'internal: a statement''s one value, or its error';

-- A node that cannot be reached has code 08006.  One that has left the cluster, or is disabled, has no row.
CREATE FUNCTION streaming.citus_ask(question text, nodes integer[])
    RETURNS TABLE (node integer, host text, port integer, answer text, code text, message text, detail text, hint text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT n.node, n.host, n.port, r.*
        FROM run_command_on_all_nodes(format('SELECT streaming.citus_answer(%L, %L)', question, nodes)) c
        JOIN streaming.citus_nodes() n ON n.id = c.nodeid AND n.node = ANY (nodes)
        CROSS JOIN jsonb_to_record(CASE WHEN c.success THEN c.result::jsonb ELSE jsonb_build_object('code', '08006', 'message', c.result) END)
                   AS r (answer text, code text, message text, detail text, hint text);
END
$$;
COMMENT ON FUNCTION streaming.citus_ask IS 'internal: runs a statement on nodes at once, each in a transaction of its own';

-- Citus does this by itself, but only once a minute.
CREATE FUNCTION streaming.citus_settle() RETURNS void
    LANGUAGE c SET client_min_messages = error AS 'MODULE_PATHNAME', 'streaming_citus_settle';
COMMENT ON FUNCTION streaming.citus_settle IS 'internal: has Citus finish the commits of this node that a failure cut short';

CREATE FUNCTION streaming.citus_lock_tables(tables regclass[], against text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_citus_lock_tables';
COMMENT ON FUNCTION streaming.citus_lock_tables IS 'internal: locks logical tables on this node against "moves", "writers" or "all"';

-- A writer that held one node's shards and waited for another's would be in a deadlock with us.  Each
-- locks the logical table on the node that it is connected to, so all of those are locked before any shard.
CREATE FUNCTION streaming.citus_lock_everywhere(tables regclass[], against text) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN streaming.citus_send_same(format('SELECT streaming.citus_lock_tables(%L, %L)', tables, against), streaming.citus_active_nodes());
COMMENT ON FUNCTION streaming.citus_lock_everywhere IS 'internal: locks logical tables on every node';
