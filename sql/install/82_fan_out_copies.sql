
-- Which tables a fan-out sends to its nodes, and how: the checks on them, and the SQL that makes and publishes a copy.

-- The columns that identify a row for UPDATE and DELETE; none if those cannot be published.
CREATE FUNCTION streaming.copy_identity(relation regclass) RETURNS SETOF name
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.attname
    FROM pg_class c
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.oid = relation
      AND (c.relreplident = 'f' OR EXISTS (
          SELECT FROM pg_index i
          WHERE i.indexrelid = pg_get_replica_identity_index(c.oid) AND a.attnum = ANY (i.indkey[0 : i.indnkeyatts - 1])))
    ORDER BY a.attnum;
END;
COMMENT ON FUNCTION streaming.copy_identity IS 'internal: the columns of a table''s replica identity';

-- What the nodes' copies take for granted.  "key" has the columns by which they find a changed row.
CREATE FUNCTION streaming.copy_shape(relation regclass, changes text) RETURNS jsonb
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT jsonb_build_object(
        'columns', jsonb_object_agg(a.attname, concat_ws(' ', a.attnum, a.atttypid, a.atttypmod, a.attcollation,
                                                         encode(sha256(textsend(d.adbin::text)), 'hex'))),
        'not_null', coalesce(jsonb_agg(a.attname ORDER BY a.attnum) FILTER (WHERE a.attnotnull AND changes <> 'inserts'), '[]'),
        'key', string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum)
               FILTER (WHERE changes <> 'inserts' AND coalesce(a.attnum = ANY (i.indkey[0 : i.indnkeyatts - 1]), c.relreplident = 'f')))
    FROM pg_class c
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum AND a.attgenerated <> ''
    LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
                        AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
    WHERE c.oid = relation;
END;
COMMENT ON FUNCTION streaming.copy_shape IS 'internal: what DDL must not change in a table that nodes have';

-- A row filter turns an update into an insert, from a WAL record that lacks unchanged out-of-line values unless they are
-- in the identity.  A table has a TOAST table if its types allow such values, and they outlast a SET STORAGE PLAIN.
CREATE FUNCTION streaming.copy_can_lose_values(relation regclass) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN EXISTS (
        SELECT FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        WHERE c.oid = relation AND c.reltoastrelid <> 0 AND a.attlen = -1 AND a.attname NOT IN (SELECT streaming.copy_identity(relation))
          AND (a.attstorage <> 'p' OR pg_relation_size(nullif(c.reltoastrelid, 0)) > 0));
COMMENT ON FUNCTION streaming.copy_can_lose_values IS 'internal: could a row that moves to another node arrive without a long value?';

CREATE FUNCTION streaming.copy_obstacle(relation regclass, column_name text, changes text, OUT detail text, OUT hint text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_user_oid CONSTANT oid := 16384;
    attribute pg_attribute := (SELECT a FROM pg_attribute a WHERE attrelid = relation AND attname = column_name);
BEGIN
    IF attribute.atttypid >= first_user_oid OR attribute.attcollation >= first_user_oid THEN
        detail := 'A publication''s row filter takes only built-in types and collations.';
        hint := 'Name another column in distribute_by.';
    ELSIF changes = 'retract' AND column_name NOT IN (SELECT streaming.copy_identity(relation)) THEN
        detail := 'The column is not in the table''s replica identity, so updates and deletes could not be sent to their nodes.';
        hint := format('Name a column of the replica identity in distribute_by, or run ALTER TABLE %s REPLICA IDENTITY FULL.', relation);
    ELSE
        EXECUTE format('SELECT hash_array(ARRAY[(NULL::%s).%I])', relation, column_name);
    END IF;
EXCEPTION WHEN undefined_function THEN
    detail := format('Type %s has no hash function.', attribute.atttypid::regtype);
    hint := 'Name another column in distribute_by.';
END
$$;
COMMENT ON FUNCTION streaming.copy_obstacle IS 'internal: why a table''s rows cannot be dealt by a column, or NULL';

-- The column by which the nodes have the table already; or the preferred one, if a row filter can use it; or the most varied.
CREATE FUNCTION streaming.copy_choose_column(copy streaming.fan_out_copies, links text[]) RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce(
        (SELECT min(c.distribute_by) FROM streaming.fan_out_copies c JOIN streaming.fan_out_definitions d USING (name)
         WHERE c.copy = (copy_choose_column.copy).copy AND d.links && copy_choose_column.links),
        (SELECT a.attname FROM pg_attribute a
         WHERE a.attrelid = (copy).relation AND a.attnum > 0 AND NOT a.attisdropped
           AND (streaming.copy_obstacle((copy).relation, a.attname, (copy).changes)).detail IS NULL
         ORDER BY a.attname = (copy).distribute_by DESC,
                  EXISTS (SELECT FROM pg_index i WHERE i.indrelid = a.attrelid AND i.indisunique AND i.indkey[0] = a.attnum) DESC,
                  a.atttypid = 'boolean'::regtype, a.attnum
         LIMIT 1),
        (copy).distribute_by);
COMMENT ON FUNCTION streaming.copy_choose_column IS 'internal: the column by which to deal a table';

-- Without a key, a subscriber finds a changed row by comparing all its columns.
CREATE FUNCTION streaming.copy_finds_rows(relation regclass) RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_get_replica_identity_index(relation) IS NULL
       AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND indisprimary AND indimmediate) THEN
        EXECUTE (SELECT 'SELECT ' || string_agg(format('array_eq(ARRAY[(NULL::%1$s).%2$I], ARRAY[(NULL::%1$s).%2$I])', relation, name), ', ')
                 FROM streaming.copy_identity(relation) name);
    END IF;
    RETURN true;
EXCEPTION WHEN undefined_function THEN
    RETURN false;
END
$$;
COMMENT ON FUNCTION streaming.copy_finds_rows IS 'internal: can a subscriber apply the updates of a table that has a replica identity?';

-- Rows of a partition go to the copy of its highest published ancestor alone.
CREATE FUNCTION streaming.copy_overlaps(one regclass, other regclass) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN one <> other AND (one IN (SELECT pg_partition_ancestors(other)) OR other IN (SELECT pg_partition_ancestors(one)));
COMMENT ON FUNCTION streaming.copy_overlaps IS 'internal: is one of two tables a partition of the other?';

-- Refuses a table whose copies would be wrong, or whose publication would make its writers fail.
CREATE FUNCTION streaming.copy_check(copy streaming.fan_out_copies) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = copy.relation);
    follows_changes CONSTANT boolean := copy.changes <> 'inserts';
    use_full_identity CONSTANT text := format('ALTER TABLE %s REPLICA IDENTITY FULL', copy.copy);
    detail text;
    hint text;
    is_on_citus boolean;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        is_on_citus := EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = class.oid);
    END IF;
    IF is_on_citus THEN
        detail := 'Citus keeps its rows in shards.';
        hint := 'Use streaming.citus_create_query.';
    ELSIF class.relkind NOT IN ('r', 'p') OR class.relnamespace IN ('pg_catalog'::regnamespace, 'streaming'::regnamespace)
       OR class.relpersistence <> 'p'
       OR EXISTS (SELECT FROM pg_partition_tree(class.oid) t JOIN pg_class c ON c.oid = t.relid WHERE c.relpersistence <> 'p' OR c.relkind = 'f') THEN
        detail := 'Only a user''s logged tables can be published.';
        hint := 'Keep its rows in such a table.';
    ELSIF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = class.oid) THEN
        detail := 'Other tables inherit from it.';
        hint := 'Name each of the tables, in a UNION ALL.';
    ELSIF copy.changes = 'inserts' AND EXISTS (SELECT FROM streaming.query_definitions WHERE sink::oid = class.oid AND output_mode <> 'append') THEN
        detail := 'It is the sink of a query that updates its rows.';
        hint := 'Make it a source with changes => ''retract''.';
    ELSIF follows_changes AND class.relkind = 'p' THEN
        detail := 'Logical replication would not tell the nodes of a partition that is attached, detached, dropped or truncated.';
        hint := 'A partitioned table can be a source with changes => ''inserts''. Otherwise name its partitions, in a UNION ALL.';
    ELSIF follows_changes AND NOT EXISTS (SELECT streaming.copy_identity(class.oid)) THEN
        detail := 'It has no replica identity, so its updates and deletes would be refused once it is published.';
        hint := format('Give it a primary key, or run %s.', use_full_identity);
    ELSIF follows_changes AND NOT streaming.copy_finds_rows(class.oid) THEN
        detail := 'It has no key, and a column whose type has no equality, so a node could not find its changed rows.';
        hint := 'Give it a primary key.';
    ELSIF follows_changes AND EXISTS (
            SELECT FROM pg_attribute WHERE attrelid = class.oid AND attgenerated <> '' AND attname IN (SELECT streaming.copy_identity(class.oid))) THEN
        detail := 'Its replica identity has a generated column, which is not replicated.';
        hint := 'Give it a replica identity of other columns.';
    ELSIF copy.changes = 'retract' AND streaming.copy_can_lose_values(class.oid) THEN
        detail := 'It can have long values, which a row that moves to another node brings along only under REPLICA IDENTITY FULL.';
        hint := format('Run %s.', use_full_identity);
    END IF;
    IF detail IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot send table %s to nodes', copy.copy), DETAIL = detail, HINT = hint;
    END IF;

    IF copy.changes <> 'static' THEN
        SELECT * INTO detail, hint FROM streaming.copy_obstacle(copy.relation, copy.distribute_by, copy.changes);
    END IF;
    IF detail IS NOT NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot distribute table %s by column "%s"', copy.copy, copy.distribute_by), DETAIL = detail, HINT = hint;
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.copy_check IS 'internal: refuses a table that cannot be sent to nodes';

-- A subscription writes to the table of the same name, so a node has one copy for all its fan-outs.
CREATE FUNCTION streaming.copy_is_there(copy streaming.fan_out_copies, links text[], node integer) RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    other record;
    detail text;
BEGIN
    FOR other IN
        SELECT c.*, array_position(d.links, copy_is_there.links[node]) AS node, cardinality(d.links) AS nodes
        FROM streaming.fan_out_copies c JOIN streaming.fan_out_definitions d USING (name)
        WHERE (c.copy = (copy_is_there.copy).copy OR c.relation::oid = (copy_is_there.copy).relation
               OR streaming.copy_overlaps(c.relation, (copy_is_there.copy).relation))
          AND copy_is_there.links[node] = ANY (d.links)
    LOOP
        detail := CASE
            WHEN streaming.copy_overlaps(other.relation, copy.relation) THEN format('through %s, of the same tree of partitions', other.copy)
            WHEN (other.copy, other.relation::oid) <> (copy.copy, copy.relation::oid) THEN 'from a table that has since been renamed or dropped'
            WHEN other.changes <> copy.changes THEN
                CASE other.changes WHEN 'static' THEN 'whole, as a static table' ELSE format('as a source with changes => %L', other.changes) END
            WHEN other.distribute_by <> copy.distribute_by THEN format('distributed by column "%s"', other.distribute_by)
            WHEN copy.changes <> 'static' AND (other.node, other.nodes) <> (node, cardinality(links)) THEN
                format('as node %s of %s', other.node, other.nodes)
            WHEN other.shape -> 'columns' <> copy.shape -> 'columns' THEN 'without the columns that were added since'
            WHEN copy.has_history AND NOT other.has_history THEN 'without its earlier rows' END;
        IF detail IS NOT NULL THEN
            RAISE feature_not_supported USING
                MESSAGE = format('cannot send table %s to node %s in two ways', copy.copy, node),
                DETAIL = format('Fan-out "%s" has it there %s.', other.name, detail),
                HINT = 'Use the table as that fan-out does, or give this one another database on each node.';
        END IF;
    END LOOP;
    RETURN FOUND;
END
$$;
COMMENT ON FUNCTION streaming.copy_is_there IS 'internal: does a node have this copy already? An error if it has another';

-- A copy of inserts keeps the rows that the origin has deleted, so it gets no key.
CREATE FUNCTION streaming.copy_commands(copy streaming.fan_out_copies, link text) RETURNS text[]
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = copy.relation);
    follows_changes CONSTANT boolean := copy.changes <> 'inserts';
    identity CONSTANT regclass := CASE WHEN follows_changes THEN pg_get_replica_identity_index(class.oid) END;
    primary_key pg_constraint := (SELECT k FROM pg_constraint k
                                  WHERE conrelid = class.oid AND contype = 'p' AND NOT condeferrable AND follows_changes);
    elements text[];
BEGIN
    elements := ARRAY(
        SELECT concat(quote_ident(a.attname), ' ', format_type(a.atttypid, a.atttypmod),
                      CASE WHEN a.attcollation <> t.typcollation THEN ' COLLATE ' || a.attcollation::regcollation END,
                      CASE WHEN follows_changes AND a.attnotnull THEN ' NOT NULL' END,
                      CASE WHEN a.attgenerated <> '' THEN
                          format(' GENERATED ALWAYS AS (%s) STORED', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                                                                      WHERE adrelid = a.attrelid AND adnum = a.attnum)) END)
        FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = class.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum) || pg_get_constraintdef(primary_key.oid);

    RETURN array_remove(
        ARRAY[format('CREATE SCHEMA IF NOT EXISTS %s', class.relnamespace::regnamespace),
              format(E'CREATE TABLE %s (\n    %s)', copy.copy, array_to_string(elements, E',\n    ')),
              format('COMMENT ON TABLE %s IS %L', copy.copy, streaming.link_copy_comment(link))]
        -- The identity's index finds changed rows, and a static table's others serve its lookups.
        || ARRAY(SELECT CASE WHEN indexrelid = identity THEN pg_get_indexdef(indexrelid)
                             ELSE regexp_replace(pg_get_indexdef(indexrelid), '^CREATE UNIQUE', 'CREATE') END
                 FROM pg_index
                 WHERE indrelid = class.oid AND indisvalid AND indexrelid IS DISTINCT FROM primary_key.conindid
                   AND (indexrelid = identity OR copy.changes = 'static')
                 ORDER BY indexrelid)
        || CASE WHEN follows_changes AND class.relreplident = 'i' AND identity IS DISTINCT FROM primary_key.conindid THEN
                    format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', copy.copy, (SELECT relname FROM pg_class WHERE oid = identity))
                WHEN follows_changes AND class.relreplident = 'f' AND primary_key.oid IS NULL THEN
                    format('ALTER TABLE %s REPLICA IDENTITY FULL', copy.copy) END,
        NULL);
END
$$;
COMMENT ON FUNCTION streaming.copy_commands IS 'internal: the SQL that makes a table''s copy on a node';

-- hash_array agrees with the type's equality, and takes a NULL.  A list of columns lets the origin add
-- others, but would have updates refused under REPLICA IDENTITY FULL.
CREATE FUNCTION streaming.copy_publication(copy streaming.fan_out_copies, links text[], node integer) RETURNS text
    LANGUAGE sql STABLE
    RETURN concat(
        format('ALTER PUBLICATION %I ADD TABLE ONLY %s',
               links[node] || CASE (copy).changes WHEN 'inserts' THEN '_inserts' ELSE '_changes' END, (copy).copy),
        (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')' FROM pg_attribute
         WHERE attrelid = (copy).relation AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND (copy).changes = 'inserts'),
        CASE WHEN (copy).changes <> 'static' THEN
            format(E'\n    WHERE ((pg_catalog.hash_array(ARRAY[%I]) & 2147483647) %% %s = %s)', (copy).distribute_by, cardinality(links), node - 1) END);
COMMENT ON FUNCTION streaming.copy_publication IS 'internal: the SQL that publishes a node''s share of a table';
