
-- The tables of a query on Citus: checking those that it reads, and making those that it writes.

CREATE FUNCTION streaming.citus_table(relation regclass, OUT column_name text, OUT colocation integer, OUT is_distributed boolean)
    RETURNS SETOF record
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT column_to_column_name(logicalrelid, partkey), colocationid, partmethod <> 'n' OR (repmodel <> 't' AND colocationid <> 0)
        FROM pg_dist_partition WHERE logicalrelid = relation;
END
$$;
COMMENT ON FUNCTION streaming.citus_table IS 'internal: how Citus has distributed a table; no row if it does not manage it';

-- For each source its distribution column, or NULL if it is not co-located with the first.
CREATE FUNCTION streaming.citus_source_columns(sources regclass[]) RETURNS text[]
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    other regclass := (SELECT s FROM unnest(sources) s WHERE NOT EXISTS (SELECT FROM streaming.citus_table(s) WHERE is_distributed) LIMIT 1);
BEGIN
    IF other IS NOT NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('source %s is not a distributed table', other),
            DETAIL = 'Each node reads its own shards of every source.',
            HINT = 'Distribute it with create_distributed_table(), leave it out of "sources" to make it a static table, or use streaming.create_query().';
    END IF;
    RETURN ARRAY(SELECT CASE WHEN t.colocation = first.colocation THEN t.column_name END
                 FROM unnest(sources) WITH ORDINALITY s (relation, place), streaming.citus_table(relation) t, streaming.citus_table(sources[1]) first
                 ORDER BY place);
END
$$;
COMMENT ON FUNCTION streaming.citus_source_columns IS 'internal: by which columns the sources are distributed alike';

CREATE FUNCTION streaming.citus_check_shared(relation regclass, noun text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM streaming.citus_table(relation)) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s %s exists only on the coordinator', noun, relation),
            HINT = format('Let the other nodes reach it: create_reference_table(%1$L), or citus_add_local_table_to_metadata(%1$L).', relation);
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_check_shared IS 'internal: raises an error unless every node can reach a table';

-- The qualified name of the table that a caller with this path means, or would create.
CREATE FUNCTION streaming.citus_table_name(given text, path text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := parse_ident(given);
    relation regclass;
    schema name;
BEGIN
    PERFORM set_config('search_path', path, true);
    SELECT pg_catalog.to_regclass(given), pg_catalog.current_schema() INTO relation, schema;
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

    schema := coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = relation),
                       parts[cardinality(parts) - 1], schema);
    IF schema IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = 'no schema has been selected to create in';
    ELSIF schema ~ '^pg_temp' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('a streaming query cannot write temporary table %s', given),
            HINT = 'Name a table in an ordinary schema.';
    END IF;
    RETURN format('%I.%I', schema, parts[cardinality(parts)]::name);
END
$$;
COMMENT ON FUNCTION streaming.citus_table_name IS 'internal: qualifies the name of a table that may not exist yet';

CREATE FUNCTION streaming.citus_sink_name(name text, sink text, path text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema text := streaming.citus_table_name('streaming_no_such_table', path);
    qualified text := format('%I.%I', (parse_ident(schema))[1], name);
BEGIN
    IF sink IS NOT NULL THEN
        RETURN streaming.citus_table_name(sink, path);
    ELSIF name::name::text <> name THEN
        RAISE name_too_long USING
            MESSAGE = format('query name "%s" is too long for its sink table', name),
            HINT = 'Use a shorter name, or name the table with "sink".';
    ELSIF to_regclass(qualified) IS NOT NULL THEN
        RAISE duplicate_table USING
            MESSAGE = format('relation "%s" already exists', name),
            DETAIL = 'By default the sink is a new table named like the query.',
            HINT = format('Choose another name, drop the table if an earlier query left it, or pass sink => %L to write to it.', quote_ident(name));
    END IF;
    RETURN qualified;
END
$$;
COMMENT ON FUNCTION streaming.citus_sink_name IS 'internal: the qualified name of a new query''s sink';

-- Makes the sink that the nodes write, or checks the one that is there.  Returns false if they cannot write it.
CREATE FUNCTION streaming.citus_provide_sink(sink text, split streaming.query_split) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source record;
    own record;
BEGIN
    SELECT t.*, a.atttypid, a.attcollation INTO source
    FROM streaming.citus_table(split.source_tables[1]) t
    LEFT JOIN pg_attribute a ON attrelid = split.source_tables[1] AND attname = t.column_name;

    IF to_regclass(sink) IS NULL AND split.part_distribute_by IS NOT NULL THEN
        EXECUTE format('CREATE TABLE %s (%s) WITH (fillfactor = %s)', sink, split.part_columns, CASE WHEN split.part_key IS NULL THEN 100 ELSE 50 END);
        IF NOT EXISTS (SELECT FROM pg_attribute
                       WHERE attrelid = sink::regclass AND attname = split.part_distribute_by
                         AND (atttypid, attcollation) = (source.atttypid, source.attcollation)) THEN
            EXECUTE format('DROP TABLE %s', sink);
            RETURN false;
        END IF;
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', sink);
        PERFORM create_distributed_table(sink, split.part_distribute_by, colocate_with => split.source_tables[1]::text);
        RETURN true;
    END IF;

    SELECT * INTO own FROM streaming.citus_table(to_regclass(sink));
    IF NOT FOUND OR split.node_output_mode = 'append' THEN
        RETURN FOUND;
    END IF;
    IF (own.column_name = split.part_distribute_by AND own.colocation = source.colocation) IS NOT TRUE THEN
        RAISE feature_not_supported USING
            MESSAGE = format('sink %s is not co-located with the query''s keys', sink::regclass),
            DETAIL = format('In %s mode each node changes rows of its own shards only.', split.output_mode),
            HINT = CASE WHEN split.part_distribute_by IS NULL THEN format('Select column %I, or use a table that Citus does not manage.', source.column_name)
                        ELSE format('Distribute it by column %I, with colocate_with => %L.', split.part_distribute_by, split.source_tables[1]) END;
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION streaming.citus_provide_sink IS 'internal: provides the sink of a query that has one stage';

-- The table stays on the coordinator, and every node can write it.
CREATE FUNCTION streaming.citus_create_table(name text, columns text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE TABLE %1$s (%2$s); ALTER TABLE %1$s REPLICA IDENTITY FULL', name, columns);
    PERFORM citus_add_local_table_to_metadata(name);
END
$$;
COMMENT ON FUNCTION streaming.citus_create_table IS 'internal: creates a table on the coordinator for the nodes to write';

-- Returns the options with the table's qualified name.
CREATE FUNCTION streaming.citus_provide_rejects(options jsonb, path text) RETURNS jsonb
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rejects text;
BEGIN
    IF options ->> 'rejects' IS NULL THEN
        RETURN options;
    END IF;
    rejects := streaming.citus_table_name(options ->> 'rejects', path);
    IF to_regclass(rejects) IS NULL THEN
        PERFORM streaming.citus_create_table(
            rejects, 'batch_id bigint, reason text, error_message text, data jsonb, query_name text, source text, row_literal text');
    END IF;
    PERFORM streaming.citus_check_shared(rejects, 'rejects table');
    RETURN options || jsonb_build_object('rejects', rejects);
END
$$;
COMMENT ON FUNCTION streaming.citus_provide_rejects IS 'internal: provides the one table for the rejects of all nodes';

CREATE FUNCTION streaming.citus_is_followed(relation regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streaming_citus_is_followed';
COMMENT ON FUNCTION streaming.citus_is_followed IS 'internal: does any query follow the moves of a table''s shards?';

-- Gives each table the trigger by which a node notices an arriving shard, or takes it from one that no query follows.
CREATE FUNCTION streaming.citus_mark_followed(tables regclass[], is_wanted boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source record;
BEGIN
    FOR source IN
        SELECT c.oid::regclass AS name, pg_has_role(relowner, 'USAGE') AS is_mine,
               EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'streaming_follow_shards') AS is_marked
        FROM pg_class c WHERE c.oid = ANY (tables)
    LOOP
        IF is_wanted AND NOT source.is_marked THEN
            PERFORM streaming.citus_execute(
                format('CREATE TRIGGER streaming_follow_shards AFTER DELETE ON %s EXECUTE FUNCTION streaming.follow_shards()', source.name),
                '{"citus.enable_unsafe_triggers": "on"}');
        ELSIF NOT is_wanted AND source.is_marked AND source.is_mine AND NOT streaming.citus_is_followed(source.name) THEN
            PERFORM streaming.citus_execute(format('DROP TRIGGER streaming_follow_shards ON %s', source.name), '{"citus.enable_unsafe_triggers": "on"}');
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.citus_mark_followed IS 'internal: adds or removes the trigger that lets queries follow shards';
