
-- Managing a query that citus_create_query made.

CREATE FUNCTION streaming.citus_lock_query(name text, timeout interval) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_citus_lock_query';
COMMENT ON FUNCTION streaming.citus_lock_query IS 'internal: locks a query for its owner; false if there is none';

CREATE FUNCTION streaming.citus_check_wait(name text, timeout interval) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_citus_check_wait';
COMMENT ON FUNCTION streaming.citus_check_wait IS 'internal: raises an error unless this transaction can wait for a query';

CREATE FUNCTION streaming.citus_reset_as_owner(name text, start boolean) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_citus_reset_as_owner';
COMMENT ON FUNCTION streaming.citus_reset_as_owner IS 'internal: runs citus_reset as the owner of a record, with its settings';

-- A query's owner can write anything in its option, so only tables of that role count, and no other role's query is taken for its merge.
CREATE VIEW streaming.citus_records WITH (security_barrier) AS
SELECT d.options -> 'cluster' ->> 'name' AS name,
       d.name AS node_query,
       d.sources::regclass[],
       d.options -> 'cluster' AS request,
       ARRAY(SELECT node::integer FROM jsonb_array_elements_text(lists.nodes) node WHERE node ~ '^[0-9]{1,9}$') AS nodes,
       lists.tables <> '[]' AND NOT EXISTS (
           SELECT FROM streaming.watched_queries m
           WHERE m.name = d.options -> 'cluster' ->> 'name' AND m.owner <> d.owner AND NOT m.sources::regclass[] && own.tables) AS merges,
       own.tables
FROM streaming.watched_queries d,
     LATERAL (SELECT jsonb_path_query_array(d.options, '$.cluster.nodes[*]') AS nodes,
                     jsonb_path_query_array(d.options, '$.cluster.tables[*]') AS tables) lists,
     LATERAL (SELECT ARRAY(SELECT c.oid::regclass
                           FROM jsonb_array_elements_text(lists.tables) WITH ORDINALITY t (name, place)
                           JOIN (pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace)
                             ON c.relowner = d.owner AND c.relkind = 'r' AND format('%I."%s"', n.nspname, c.relname) = t.name
                           ORDER BY place) AS tables) own
WHERE d.name = streaming.citus_node_query(d.options -> 'cluster' ->> 'name');
COMMENT ON VIEW streaming.citus_records IS 'internal: the queries of citus_create_query that the current role may see';
GRANT SELECT ON streaming.citus_records TO PUBLIC;

CREATE FUNCTION streaming.citus_record(name text) RETURNS streaming.citus_records
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_record streaming.citus_records := (SELECT r FROM streaming.citus_records r WHERE r.name = citus_record.name);
BEGIN
    IF found_record.name IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('streaming query "%s" does not exist on the cluster', name),
            HINT = 'Names are case-sensitive. The view streaming.citus_queries lists yours. For a query of streaming.create_query(), use the function without "citus_".';
    ELSIF found_record.request -> 'format' IS DISTINCT FROM '1' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('streaming query "%s" has format %s, which this release cannot read', name, found_record.request -> 'format'),
            HINT = 'Install the release that created it, or a later one.';
    END IF;
    RETURN found_record;
END
$$;
COMMENT ON FUNCTION streaming.citus_record IS 'internal: the record of a query of citus_create_query';

CREATE FUNCTION streaming.citus_locked_record(function text, name text, required jsonb DEFAULT '{}', timeout interval DEFAULT NULL)
    RETURNS streaming.citus_records
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM streaming.citus_begin(function, required || jsonb_build_object('name', name));
    PERFORM streaming.citus_lock_query(streaming.citus_node_query(name), timeout);
    RETURN streaming.citus_record(name);
END
$$;
COMMENT ON FUNCTION streaming.citus_locked_record IS 'internal: begins a change to a query of citus_create_query';

CREATE FUNCTION streaming.citus_start_query(name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query streaming.citus_records := streaming.citus_locked_record('citus_start_query()', name);
BEGIN
    PERFORM streaming.citus_check_nodes(name, query.nodes);
    PERFORM streaming.start_query(name) WHERE query.merges;
    PERFORM streaming.citus_send_same(format('SELECT streaming.start_query(%L)', query.node_query), query.nodes);
END
$$;
COMMENT ON FUNCTION streaming.citus_start_query IS 'resumes a query on every node';

-- A node that has lost the query, or the second stage that was dropped by hand, is in nobody's way.
CREATE FUNCTION streaming.citus_stop(query streaming.citus_records, timeout interval) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text := 'SELECT streaming.stop_query(%1$L, %2$L) WHERE streaming.citus_lock_query(%1$L, %2$L)';
BEGIN
    PERFORM streaming.citus_send_same(format(command, query.node_query, extract(epoch FROM timeout) || ' s'), streaming.citus_active_nodes());
    IF query.merges THEN
        EXECUTE format(command, query.name, timeout);
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_stop IS 'internal: stops both stages';

CREATE FUNCTION streaming.citus_stop_query(name text, timeout interval DEFAULT NULL) RETURNS void
    LANGUAGE sql
    RETURN streaming.citus_stop(streaming.citus_locked_record('citus_stop_query()', name, timeout => timeout), timeout);
COMMENT ON FUNCTION streaming.citus_stop_query IS 'stops a query on every node; its rows go on being captured';

CREATE FUNCTION streaming.citus_advance_watermark(name text, watermark timestamptz) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $$
DECLARE
    query streaming.citus_records := streaming.citus_locked_record('citus_advance_watermark()', name, jsonb_build_object('watermark', watermark));
BEGIN
    PERFORM streaming.citus_check_nodes(name, query.nodes);
    PERFORM streaming.citus_send_same(format('SELECT streaming.advance_watermark(%L, %L)', query.node_query, watermark), query.nodes);
END
$$;
COMMENT ON FUNCTION streaming.citus_advance_watermark IS 'moves the watermark on every node, after the rows committed so far';

CREATE FUNCTION streaming.citus_ask_or_raise(question text, nodes integer[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failure record;
BEGIN
    -- One node's failure can be why another has run out of time.
    SELECT * INTO failure FROM streaming.citus_ask(question, nodes) WHERE code IS NOT NULL ORDER BY code = '57014', node;
    IF FOUND THEN
        PERFORM streaming.citus_raise(
            failure.code, failure.message, failure.detail,
            CASE WHEN failure.code = '55000' AND failure.hint LIKE '%streaming.start_query()%' THEN 'Start it with streaming.citus_start_query().'
                 WHEN failure.code = '42704' AND failure.hint LIKE '%streaming.queries%' THEN 'Start over with streaming.citus_reset_query().'
                 ELSE failure.hint END,
            failure.host || ':' || failure.port);
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_ask_or_raise IS 'internal: runs a statement on nodes at once, and raises the first error';

CREATE FUNCTION streaming.citus_process_all_available(name text, timeout interval DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query streaming.citus_records;
    started timestamptz := clock_timestamp();
BEGIN
    PERFORM streaming.citus_require('citus_process_all_available()', jsonb_build_object('name', name));
    query := streaming.citus_record(name);
    PERFORM streaming.citus_check_wait(query.node_query, timeout);
    PERFORM streaming.citus_check_nodes(name, query.nodes);

    -- A commit that was cut short keeps the node's next batch waiting, and hides the rows of its last.
    PERFORM streaming.citus_ask_or_raise('SELECT streaming.citus_settle()', query.nodes);
    PERFORM streaming.citus_ask_or_raise(
        format('SELECT streaming.process_all_available(%L, %L)', query.node_query, extract(epoch FROM timeout) || ' s'), query.nodes);
    PERFORM streaming.citus_ask_or_raise('SELECT streaming.citus_settle()', query.nodes);
    IF query.merges THEN
        PERFORM streaming.process_all_available(
            name, CASE WHEN timeout IS NOT NULL THEN greatest(timeout - (clock_timestamp() - started), interval '1 ms') END);
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_process_all_available IS 'waits until all rows committed so far, on any node, have reached the sink';

CREATE FUNCTION streaming.citus_drop_here(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_citus_drop_here';
COMMENT ON FUNCTION streaming.citus_drop_here IS 'internal: drops a query from this node, if it is there';

-- Returns the tables that the query has written, which stay.
CREATE FUNCTION streaming.citus_remove(query streaming.citus_records, OUT sink regclass, OUT rejects regclass)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT q.sink, q.rejects INTO sink, rejects
    FROM streaming.queries q WHERE q.name = query.node_query OR (query.merges AND q.name = query.name)
    ORDER BY q.name = query.node_query;

    PERFORM streaming.citus_lock_tables(query.sources, 'moves');
    PERFORM streaming.citus_stop(query, NULL);
    -- A batch that is still prepared would hold its locks, or add its rows after the sink has been emptied.
    PERFORM FROM streaming.citus_ask('SELECT streaming.citus_settle()', query.nodes);
    PERFORM streaming.citus_lock_everywhere(query.sources, 'all');
    PERFORM streaming.citus_send_same(format('SELECT streaming.citus_drop_here(%L)', query.node_query), streaming.citus_active_nodes());
    PERFORM streaming.citus_drop_here(query.name) WHERE query.merges;
    PERFORM streaming.citus_mark_followed(query.sources, false);
    IF query.tables <> '{}' THEN
        EXECUTE format('DROP TABLE %s', array_to_string(query.tables, ', '));
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_remove IS 'internal: drops both stages, and the tables between them';

CREATE FUNCTION streaming.citus_drop_query(name text, if_exists boolean DEFAULT false, drop_sink boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sink regclass;
BEGIN
    PERFORM streaming.citus_begin('citus_drop_query()', jsonb_build_object('name', name, 'if_exists', if_exists, 'drop_sink', drop_sink));
    IF NOT streaming.citus_lock_query(streaming.citus_node_query(name), NULL) AND if_exists THEN
        RAISE NOTICE 'streaming query "%" does not exist on the cluster, skipping', name;
        RETURN;
    END IF;
    sink := (streaming.citus_remove(streaming.citus_record(name))).sink;
    IF drop_sink AND sink IS NOT NULL THEN
        EXECUTE format('DROP TABLE %s', sink);
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_drop_query IS 'stops a query and removes it from every node';

-- The stages are made anew, because the nodes may be others than before.
CREATE FUNCTION streaming.citus_reset(name text, start boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query streaming.citus_records := streaming.citus_record(name);
    request streaming.citus_request := jsonb_populate_record(NULL::streaming.citus_request, query.request);
    written record;
    relation regclass;
BEGIN
    request.start := start;
    SELECT q.trigger INTO request.trigger FROM streaming.queries q WHERE q.name = query.node_query;
    SELECT array_agg(streaming.source(source, event_time, delay, start_from, changes, max_rows_per_batch, idle_timeout, max_future) ORDER BY source_id)
    INTO request.sources FROM streaming.sources s WHERE s.name = query.node_query;

    written := streaming.citus_remove(query);
    request.sink := coalesce(written.sink::text, request.sink);
    FOREACH relation IN ARRAY array_remove(ARRAY[written.sink, written.rejects], NULL) LOOP
        PERFORM streaming.citus_empty(relation);
    END LOOP;
    PERFORM streaming.citus_define(request);
END
$$;
COMMENT ON FUNCTION streaming.citus_reset IS 'internal: citus_reset_query, as the query''s owner';

CREATE FUNCTION streaming.citus_empty(relation regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streaming_citus_empty';
COMMENT ON FUNCTION streaming.citus_empty IS 'internal: deletes the rows of a table that no query writes any more';

CREATE FUNCTION streaming.citus_reset_query(name text, start boolean DEFAULT true) RETURNS void
    LANGUAGE sql
    RETURN streaming.citus_reset_as_owner(
        (streaming.citus_locked_record('citus_reset_query()', name, pg_catalog.jsonb_build_object('start', start))).node_query, start);
COMMENT ON FUNCTION streaming.citus_reset_query IS 'empties a query''s state and sink, and starts it over on the nodes that now have shards';
