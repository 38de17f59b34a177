
-- Creating a query on every node of a Citus cluster.

CREATE FUNCTION streaming.citus_node_query(name text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN name || '@shards';
COMMENT ON FUNCTION streaming.citus_node_query IS 'internal: what the query that reads a node''s shards is called';

-- What citus_create_query was asked for.
CREATE TYPE streaming.citus_request AS (
    name        text,
    query       text,
    sources     streaming.source_spec[],
    output_mode text,
    sink        text,
    trigger     text,
    options     jsonb,
    start       boolean,
    colocate    boolean,
    path        text       -- the caller's search_path
);
COMMENT ON TYPE streaming.citus_request IS 'internal: the arguments of citus_create_query';

CREATE FUNCTION streaming.citus_split(request streaming.citus_request, distribute_by text[], parts text[]) RETURNS streaming.query_split
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', request.path, true);
    RETURN streaming.split_query(request.query, request.sources, request.output_mode, request.options, distribute_by, parts, request.name);
END
$$;
COMMENT ON FUNCTION streaming.citus_split IS 'internal: split_query, with the names that the caller sees';

-- It does if it would be the same were the rows dealt in any other way.
CREATE FUNCTION streaming.citus_survives_moves(request streaming.citus_request, split streaming.query_split, parts text[]) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unaided streaming.query_split;
BEGIN
    IF EXISTS (SELECT FROM unnest(request.sources) WHERE lower(btrim(changes)) = 'retract') THEN
        RETURN false;
    END IF;
    unaided := streaming.citus_split(request, '{NULL}', parts);
    RETURN (unaided.stages, unaided.node_query) = (split.stages, split.node_query);
EXCEPTION WHEN feature_not_supported THEN
    RETURN false;
END
$$;
COMMENT ON FUNCTION streaming.citus_survives_moves IS 'internal: is a node''s state free of which shards it has?';

-- In complete mode a node would send all its groups in each batch.  Update mode gives the same partial results if no
-- watermark drops rows, and a query that survives moves has no other use for one.
CREATE FUNCTION streaming.citus_send_changes_only(request streaming.citus_request, split streaming.query_split, parts text[], survives boolean)
    RETURNS streaming.query_split
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF split.stages = 1 OR split.node_output_mode <> 'complete' OR split.node_retracts OR split.part_key IS NULL THEN
        RETURN split;
    END IF;
    IF EXISTS (SELECT FROM unnest(request.sources) WHERE event_time IS NOT NULL) THEN
        IF NOT survives THEN
            RETURN split;
        END IF;
        request.sources := ARRAY(SELECT streaming.source(relation, start_from => start_from, max_rows_per_batch => max_rows_per_batch)
                                 FROM unnest(request.sources));
        split := streaming.citus_split(request, '{NULL}', parts);
    END IF;
    split.node_output_mode := 'update';
    RETURN split;
END
$$;
COMMENT ON FUNCTION streaming.citus_send_changes_only IS 'internal: has the nodes of a query in complete mode send only what changed';

CREATE FUNCTION streaming.citus_clean_options(options jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clean jsonb;
BEGIN
    -- Their reader has the message for options that are no object, or that say one thing twice.
    IF jsonb_typeof(options) <> 'object' THEN
        RETURN options;
    END IF;
    SELECT coalesce(jsonb_object_agg(lower(btrim(key)), value), '{}') INTO clean FROM jsonb_each(options);
    IF clean ?| '{shards, cluster}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'options "shards" and "cluster" are set by streaming.citus_create_query() itself',
            HINT = 'Leave them out.';
    END IF;
    RETURN CASE WHEN (SELECT count(*) FROM jsonb_each(clean)) < (SELECT count(*) FROM jsonb_each(options)) THEN options ELSE clean END;
END
$$;
COMMENT ON FUNCTION streaming.citus_clean_options IS 'internal: options under their proper names';

CREATE FUNCTION streaming.citus_create_merge(request streaming.citus_request, split streaming.query_split) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM streaming.split_check_merge(request.name, split);
    PERFORM streaming.citus_execute(
        format('SELECT streaming.create_query(%L, %L, %s, %L, %L, options => %L, start => %L)', request.name, split.merge_query,
               split.merge_sources, split.output_mode, request.sink, split.merge_options, request.start),
        split.settings);
END
$$;
COMMENT ON FUNCTION streaming.citus_create_merge IS 'internal: creates the second stage';

-- The coordinator gets the nodes' query even if it has no shards.  That one never runs.  It is the record of
-- the whole, in its option "cluster", and gives it an owner, a lock and its dependence on the tables.
CREATE FUNCTION streaming.citus_create_on_nodes(request streaming.citus_request, split streaming.query_split, nodes integer[],
                                                options jsonb, commands jsonb) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN streaming.citus_send(
        (SELECT jsonb_object_agg(node, format(
                    'SELECT streaming.create_query(%L, %L, %s, %L, %L, %L, %L, %L)',
                    streaming.citus_node_query(request.name), split.node_query, split.node_sources, split.node_output_mode,
                    CASE WHEN commands IS NULL THEN request.sink END, request.trigger,
                    split.node_options || options
                        || CASE WHEN commands IS NULL THEN '{}' ELSE jsonb_build_object('foreach_batch', coalesce(commands ->> node::text, 'SELECT')) END,
                    request.start AND node = ANY (nodes)))
         FROM (SELECT unnest(nodes) UNION SELECT 0) n (node)),
        split.settings);
COMMENT ON FUNCTION streaming.citus_create_on_nodes IS 'internal: creates the first stage';

-- "request.sink" is qualified, or NULL with option foreach_batch.
CREATE FUNCTION streaming.citus_define(request streaming.citus_request) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sources regclass[] := (streaming.citus_split(request, NULL, '{part}')).source_tables;
    -- Beside the sink, and named after the query.
    stem text := format('%I."%s_%s_', (parse_ident(coalesce(request.sink, streaming.citus_table_name('streaming_no_such_table', request.path))))[1],
                        left(regexp_replace(request.name, '[^a-zA-Z0-9]+', '_', 'g'), 30), left(gen_random_uuid()::text, 8));
    columns text[];
    nodes integer[];
    parts text[];
    split streaming.query_split;
    survives boolean;
    commands jsonb;
BEGIN
    PERFORM streaming.citus_lock_tables(sources, 'moves');
    columns := streaming.citus_source_columns(sources);
    request.options := streaming.citus_provide_rejects(request.options, request.path);
    SELECT array_agg(node ORDER BY node), array_agg(stem || 'node_' || node || '"' ORDER BY node) INTO nodes, parts
    FROM (SELECT DISTINCT groupid FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = ANY (sources)) n (node);
    PERFORM streaming.citus_check_nodes(request.name, nodes);

    split := streaming.citus_split(request, CASE WHEN request.colocate THEN columns ELSE '{NULL}' END, parts);
    PERFORM streaming.citus_check_shared(relation, 'static table') FROM unnest(split.static_tables) relation;
    survives := streaming.citus_survives_moves(request, split, parts);
    split := streaming.citus_send_changes_only(request, split, parts, survives);

    IF NOT (CASE WHEN split.stages = 1 AND request.sink IS NOT NULL THEN streaming.citus_provide_sink(request.sink, split) ELSE false END) THEN
        commands := streaming.citus_create_parts(request.name, split, nodes, parts, stem || 'turns"');
        PERFORM streaming.citus_create_merge(request, split);
    END IF;

    PERFORM streaming.citus_lock_everywhere(sources, 'writers');
    IF survives THEN
        PERFORM streaming.citus_mark_followed(sources, true);
    END IF;
    PERFORM streaming.citus_create_on_nodes(request, split, nodes, jsonb_build_object(
        'shards', CASE WHEN survives THEN 'movable' ELSE 'fixed' END,
        'cluster', to_jsonb(request) - '{sources, trigger, start}'::text[] || jsonb_build_object(
            'format', 1, 'nodes', nodes, 'tables', CASE WHEN commands IS NULL THEN '{}' ELSE (stem || 'turns"') || parts END)), commands);

    RAISE NOTICE USING
        MESSAGE = format('streaming query "%s" uses %s mode, and %s', request.name, split.output_mode,
                         CASE WHEN commands IS NULL THEN 'each node writes its rows to the sink' ELSE 'the coordinator merges the nodes'' results' END),
        DETAIL = CASE WHEN survives THEN 'It survives the move of a shard among the present nodes.' ELSE 'It will have to start over if a shard moves.' END;
END
$$;
COMMENT ON FUNCTION streaming.citus_define IS 'internal: creates a query''s tables and stages';

CREATE FUNCTION streaming.citus_claim_name(name text, node_query text, if_not_exists boolean) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_citus_claim_name';
COMMENT ON FUNCTION streaming.citus_claim_name IS 'internal: reserves the names of both stages; false if a query has one already';

CREATE FUNCTION streaming.citus_create(request streaming.citus_request, if_not_exists boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM streaming.citus_begin('citus_create_query()', jsonb_build_object(
        'name', request.name, 'query', request.query, 'start', request.start, 'if_not_exists', if_not_exists, 'colocate', request.colocate));
    IF streaming.citus_claim_name(request.name, streaming.citus_node_query(request.name), if_not_exists) THEN
        request.options := streaming.citus_clean_options(coalesce(request.options, '{}'));
        IF request.options ->> 'foreach_batch' IS NULL OR request.sink IS NOT NULL THEN
            request.sink := streaming.citus_sink_name(request.name, request.sink, request.path);
        END IF;
        PERFORM streaming.citus_define(request);
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_create IS 'internal: citus_create_query, under a safe search_path';

CREATE FUNCTION streaming.citus_create_query(
    name          text,
    query         text,
    sources       streaming.source_spec[] DEFAULT NULL,
    output_mode   text    DEFAULT NULL,
    sink          text    DEFAULT NULL,
    trigger       text    DEFAULT 'on_commit',
    options       jsonb   DEFAULT '{}',
    start         boolean DEFAULT true,
    if_not_exists boolean DEFAULT false,
    colocate      boolean DEFAULT true
) RETURNS void
    LANGUAGE sql
    RETURN streaming.citus_create(
        ROW(name, query, sources, output_mode, sink, trigger, options, start, colocate,
            pg_catalog.array_to_string(ARRAY(SELECT pg_catalog.quote_ident(s) FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) s), ', ')),
        if_not_exists);
COMMENT ON FUNCTION streaming.citus_create_query IS 'creates and starts a streaming query over distributed tables, on every node that has their shards';
