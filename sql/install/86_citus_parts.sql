
-- The way from a node to the merging query: a table on the coordinator, and the foreach_batch command that writes it.

CREATE FUNCTION streaming.citus_selected_columns(query text) RETURNS text[]
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streaming_citus_selected_columns';
COMMENT ON FUNCTION streaming.citus_selected_columns IS 'internal: the names of a SELECT''s columns';

CREATE FUNCTION streaming.citus_list(pattern text, names text[]) RETURNS text
    LANGUAGE sql STABLE
    RETURN pg_catalog.array_to_string(ARRAY(SELECT pg_catalog.format(pattern, name) FROM pg_catalog.unnest(names) name), ', ');
COMMENT ON FUNCTION streaming.citus_list IS 'internal: formats each name, and joins them with commas';

-- Not every type has a hash function.
CREATE FUNCTION streaming.citus_hashable_columns(part regclass, names text[]) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY names LOOP
        BEGIN
            EXECUTE format('SELECT hash_record(ROW((NULL::%s).%I))', part, name);
            RETURN NEXT name;
        EXCEPTION WHEN undefined_function THEN
            NULL;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.citus_hashable_columns IS 'internal: those of a table''s columns that can be hashed';

CREATE FUNCTION streaming.citus_delete_keys(part regclass, key text[], hash text, is_weighted boolean) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    RETURN format(
        'WITH g AS MATERIALIZED (SELECT %s FROM (%s) b) DELETE FROM %s p USING g '
        'WHERE p.streaming_hash OPERATOR(pg_catalog.=) g.streaming_hash AND pg_catalog.record_eq(ROW(%s), ROW(%s))',
        concat_ws(', ', hash || ' AS streaming_hash', nullif(streaming.citus_list('%I', key), '')),
        format(CASE WHEN is_weighted THEN 'SELECT %s FROM batch WHERE weight OPERATOR(pg_catalog.<) 0'
                    ELSE 'SELECT %1$s FROM batch UNION ALL SELECT %1$s FROM batch_removed' END,
               coalesce(nullif(streaming.citus_list('%I', key), ''), '1')),
        part, streaming.citus_list('p.%I', key), streaming.citus_list('g.%I', key));
COMMENT ON FUNCTION streaming.citus_delete_keys IS 'internal: a statement that deletes the old rows of a batch''s keys';

CREATE FUNCTION streaming.citus_check_deleted(deleted bigint, wanted numeric) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF deleted < wanted THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'a row that this node has sent to the coordinator is no longer there',
            HINT = 'Start over with streaming.citus_reset_query() on the coordinator.';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.citus_check_deleted IS 'internal: raises an error if rows that had to be deleted were missing';

-- A batch may list a row several times, and not every type can be grouped, so rows are added up by hash and text.
CREATE FUNCTION streaming.citus_delete_copies(part regclass, columns text[], hash text) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    RETURN format(
        'WITH g AS MATERIALIZED ('
            'SELECT DISTINCT ON (streaming_hash, streaming_text) streaming_hash, %2$s, '
                   'pg_catalog.sum(pg_catalog.abs(weight)) OVER (PARTITION BY streaming_hash, streaming_text) AS weight '
            'FROM (SELECT %3$s AS streaming_hash, ROW(%2$s)::pg_catalog.text AS streaming_text, * '
                  'FROM batch WHERE weight OPERATOR(pg_catalog.<) 0) b), '
        'd AS (DELETE FROM %1$s o USING g, LATERAL ('
                  'SELECT p.streaming_copy FROM %1$s p WHERE p.streaming_hash OPERATOR(pg_catalog.=) g.streaming_hash '
                  'AND pg_catalog.record_image_eq(ROW(%4$s), ROW(%5$s)) LIMIT g.weight) f '
              'WHERE o.streaming_hash OPERATOR(pg_catalog.=) g.streaming_hash AND o.streaming_copy OPERATOR(pg_catalog.=) f.streaming_copy RETURNING 1) '
        'SELECT streaming.citus_check_deleted((SELECT pg_catalog.count(*) FROM d), (SELECT pg_catalog.sum(weight) FROM g))',
        part, streaming.citus_list('%I', columns), hash, streaming.citus_list('p.%I', columns), streaming.citus_list('g.%I', columns));
COMMENT ON FUNCTION streaming.citus_delete_copies IS 'internal: a statement that deletes as many copies of each row as a batch takes back';

-- Old rows are found by a hash, since a key may be NULL, long or without an order.
CREATE FUNCTION streaming.citus_part_command(part regclass, columns text[], split streaming.query_split) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    insertion text := format('INSERT INTO %s (%2$s, streaming_hash) SELECT %2$s, ', part, streaming.citus_list('%I', columns));
    hash text;
    deletion text;
BEGIN
    -- An appended row is captured as it arrives, and need not stay.
    IF split.node_output_mode = 'append' AND NOT split.node_retracts THEN
        RETURN format('%s0 FROM batch; DELETE FROM %s', insertion, part);
    ELSIF split.node_output_mode = 'complete' AND NOT split.node_retracts THEN
        RETURN format('DELETE FROM %s; %s0 FROM batch', part, insertion);
    END IF;

    IF split.part_key <@ columns THEN
        EXECUTE format('CREATE INDEX ON %s (streaming_hash)', part);
        hash := format('pg_catalog.hash_record(ROW(%s))', streaming.citus_list('%I', ARRAY(SELECT streaming.citus_hashable_columns(part, split.part_key))));
        deletion := streaming.citus_delete_keys(part, split.part_key, hash, split.node_retracts);
    ELSE
        -- Citus does not let a ctid tell equal rows apart.
        EXECUTE format('ALTER TABLE %s ADD streaming_copy uuid DEFAULT gen_random_uuid()', part);
        EXECUTE format('CREATE INDEX ON %s (streaming_hash, streaming_copy)', part);
        hash := format('pg_catalog.hash_record(ROW(%s))', streaming.citus_list('streaming.hash_bytes(%I)', columns));
        deletion := streaming.citus_delete_copies(part, columns, hash);
    END IF;
    RETURN format('%s; %s%s FROM batch%s', deletion, insertion, hash,
                  CASE WHEN split.node_retracts THEN ' b, pg_catalog.generate_series(1, b.weight) AS streaming_copies' END);
END
$$;
COMMENT ON FUNCTION streaming.citus_part_command IS 'internal: the statements that apply a batch to a node''s part';

-- Returns each node's command, by its number.  The node's row in "turns" stays locked
-- while a batch is prepared, and so keeps the next from passing it.
CREATE FUNCTION streaming.citus_create_parts(name text, split streaming.query_split, nodes integer[], parts text[], turns text) RETURNS jsonb
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns text[] := streaming.citus_selected_columns(split.node_query);
BEGIN
    IF columns = '{}' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot bring the rows of streaming query "%s" to the coordinator', name),
            DETAIL = 'They have no column.',
            HINT = 'Select a column, or a constant.';
    ELSIF split.node_output_mode = 'update' AND NOT split.node_retracts AND (split.part_key <@ columns) IS NOT TRUE THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot bring the changing rows of streaming query "%s" to the coordinator', name),
            DETAIL = 'They lack a part of the key by which an old row could be found there.',
            HINT = 'Select all grouping keys, or the source''s distribution column and let the call create the sink.';
    END IF;
    PERFORM streaming.citus_create_table(turns, 'node integer PRIMARY KEY, batch_id bigint');
    EXECUTE format('INSERT INTO %s (node) SELECT unnest(%L::integer[])', turns, nodes);
    PERFORM streaming.citus_create_table(part, split.part_columns || ', streaming_hash integer') FROM unnest(parts) part;
    RETURN (SELECT jsonb_object_agg(node, format('UPDATE %s SET batch_id = $1 WHERE node OPERATOR(pg_catalog.=) %s; %s',
                                                 turns, node, streaming.citus_part_command(part::regclass, columns, split)))
            FROM unnest(nodes, parts) n (node, part));
END
$$;
COMMENT ON FUNCTION streaming.citus_create_parts IS 'internal: creates the tables that feed the second stage';
