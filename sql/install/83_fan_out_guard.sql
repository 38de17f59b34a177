
-- Refusing, on one server, what a fan-out's other servers would not follow.  See docs/design/fan_out.md.

-- This locks no table, so it may be asked of those that a command has not touched.
CREATE FUNCTION streaming.copy_outdated(copy streaming.fan_out_copies) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shape CONSTANT jsonb := streaming.copy_shape(copy.relation, copy.changes);
BEGIN
    IF to_regclass(copy.copy)::oid IS DISTINCT FROM copy.relation::oid THEN
        RETURN 'The nodes need the table, under that name.';
    END IF;
    RETURN coalesce(
        (SELECT format('The nodes need column "%s" as it was.', min(key))
         FROM jsonb_each(copy.shape -> 'columns') WHERE value IS DISTINCT FROM shape -> 'columns' -> key HAVING count(*) > 0),
        (SELECT format('Column "%s" is NOT NULL on the nodes.', min(name))
         FROM jsonb_array_elements_text(copy.shape -> 'not_null') name WHERE NOT shape -> 'not_null' ? name HAVING count(*) > 0),
        CASE WHEN shape -> 'key' <> copy.shape -> 'key' THEN
            format('The nodes find changed rows by the replica identity (%s).', copy.shape ->> 'key') END,
        (SELECT 'The table must stay in the fan-out''s publications.'
         FROM streaming.fan_out_definitions d, unnest(d.links) link
         WHERE d.name = copy.name AND NOT EXISTS (
             SELECT FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
             WHERE p.pubname IN (link || '_inserts', link || '_changes') AND r.prrelid = copy.relation::oid)
         LIMIT 1));
END
$$;
COMMENT ON FUNCTION streaming.copy_outdated IS 'internal: how a table has departed from its copies, or NULL';

CREATE FUNCTION streaming.copy_damage(copy streaming.fan_out_copies) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail text := streaming.copy_outdated(copy);
    own_links CONSTANT text[] := (SELECT d.links FROM streaming.fan_out_definitions d WHERE d.name = copy.name);
BEGIN
    IF detail IS NOT NULL THEN
        RETURN detail;
    END IF;
    PERFORM streaming.copy_check(copy);
    RETURN (SELECT format('The nodes also get %s, of the same tree of partitions.', c.copy)
            FROM streaming.fan_out_copies c JOIN streaming.fan_out_definitions d USING (name)
            WHERE d.links && own_links AND streaming.copy_overlaps(c.relation, (copy_damage.copy).relation) LIMIT 1);
EXCEPTION WHEN feature_not_supported THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN detail;
END
$$;
COMMENT ON FUNCTION streaming.copy_damage IS 'internal: why a table''s copies can no longer be right, or NULL';

-- For DDL that no guard has seen: while the fan-out was being made, or with event triggers off.
CREATE FUNCTION streaming.fan_out_check_tables(name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    damaged record;
BEGIN
    SELECT c.copy, detail INTO damaged FROM streaming.fan_out_copies c, streaming.copy_damage(c) detail
    WHERE c.name = fan_out_check_tables.name AND detail IS NOT NULL;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s of fan-out "%s" has been altered or dropped', damaged.copy, name),
            DETAIL = damaged.detail,
            HINT = 'Drop the fan-out with streaming.drop_fan_out, and make it again.';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_check_tables IS 'internal: raises an error if a fan-out''s nodes no longer follow a table';

-- Not while it is being made or dropped, nor in a restored database, which has no slots.
CREATE FUNCTION streaming.fan_out_is_live(definition streaming.fan_out_definitions) RETURNS boolean
    LANGUAGE sql
    RETURN (definition).is_complete AND cardinality(streaming.fan_out_foreign_nodes(definition)) < cardinality((definition).links);
COMMENT ON FUNCTION streaming.fan_out_is_live IS 'internal: does this database feed the fan-out''s nodes?';

CREATE FUNCTION streaming.fan_out_guard_ddl(event text, tag text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    column_rewrite CONSTANT integer := 4;
    touched oid[] := '{}';
    reaches_any boolean := false;
    copy streaming.fan_out_copies;
    detail text;
    added text;
BEGIN
    IF event = 'sql_drop' THEN
        reaches_any := EXISTS (SELECT FROM pg_event_trigger_dropped_objects()
                               WHERE NOT is_temporary AND object_type IN ('table', 'table column', 'index', 'publication', 'publication relation'));
    ELSIF event = 'table_rewrite' THEN
        touched := ARRAY(SELECT pg_event_trigger_table_rewrite_oid() WHERE pg_event_trigger_table_rewrite_reason() & column_rewrite <> 0);
    ELSE
        reaches_any := tag IN ('ALTER SCHEMA', 'ALTER TYPE');
        touched := ARRAY(
            WITH RECURSIVE
                named (id) AS (SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass),
                above (id) AS (TABLE named UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = id),
                below (id) AS (TABLE named UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = id)
            TABLE above UNION TABLE below);
    END IF;

    FOR copy IN
        SELECT c.* FROM streaming.fan_out_copies c JOIN streaming.fan_out_definitions d USING (name)
        WHERE (reaches_any OR c.relation::oid = ANY (touched)) AND streaming.fan_out_is_live(d) ORDER BY c.name, c.copy
    LOOP
        IF event = 'table_rewrite' THEN
            detail := CASE WHEN copy.changes <> 'inserts' THEN 'The nodes would keep the old values.' END;
        ELSIF copy.relation::oid = ANY (touched) THEN
            detail := streaming.copy_damage(copy);
        ELSE
            detail := streaming.copy_outdated(copy);
        END IF;
        IF detail IS NOT NULL THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = format('cannot make this change to table %s, which fan-out "%s" sends to its nodes', copy.copy, copy.name),
                DETAIL = detail,
                HINT = format('Run SELECT streaming.drop_fan_out(%L) first, and make the fan-out again afterwards.', copy.name);
        END IF;

        SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) INTO added FROM pg_attribute
        WHERE attrelid = copy.relation::oid AND attnum > 0 AND NOT attisdropped AND NOT copy.shape -> 'columns' ? attname;
        IF added IS NOT NULL AND copy.changes <> 'inserts' AND copy.relation::oid = ANY (touched) THEN
            RAISE WARNING 'table % has columns that are newer than fan-out "%": %', copy.copy, copy.name, added USING
                DETAIL = 'A node that lacks one receives no more rows until it has it.',
                HINT = 'Add them on each node, if you have not yet.';
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_guard_ddl IS 'internal: refuses DDL that the nodes of a fan-out would not follow';

-- "action" completes "cannot ... streaming query".  A node's query writes to a link's schema, and the merge reads from one.
CREATE FUNCTION streaming.fan_out_guard_query(name text, action text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query CONSTANT streaming.query_definitions := (SELECT q FROM streaming.query_definitions q WHERE q.name = fan_out_guard_query.name);
    is_merge CONSTANT boolean := EXISTS (
        SELECT FROM streaming.fan_out_definitions d
        WHERE d.name = query.name AND streaming.fan_out_is_live(d) AND to_regclass(format('%I.%I', d.links[1], d.part)) = ANY (query.sources::regclass[]));
    is_on_node CONSTANT boolean := EXISTS (
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = query.sink::oid AND streaming.link_subscription(n.nspname || '_out') IS NOT NULL AND n.nspname ~ '^fan_out_');
    reader text;
    detail text;
    hint text := format('On the origin, run SELECT streaming.drop_fan_out(%L), and make the fan-out again.', name);
BEGIN
    IF action = 'drop' THEN
        detail := CASE WHEN is_merge THEN 'It is the merge of a fan-out, whose nodes would go on.' END;
        hint := format('Run SELECT streaming.drop_fan_out(%L).', name);
    ELSIF action = 'advance the watermark of' THEN
        detail := CASE WHEN is_merge THEN 'It is the merge of a fan-out, and would close windows before the nodes have sent their parts.' END;
        hint := 'Use streaming.advance_fan_out.';
    ELSIF is_merge OR is_on_node THEN
        detail := 'It is one stage of a fan-out, whose other queries would not follow.';
    ELSIF action = 'reset' THEN
        SELECT min(c.name) INTO reader FROM streaming.fan_out_copies c JOIN streaming.fan_out_definitions d ON d.name = c.name
        WHERE c.changes = 'inserts' AND streaming.fan_out_is_live(d)
          AND (c.relation::oid = query.sink::oid OR streaming.copy_overlaps(c.relation, query.sink));
        detail := 'Fan-out "' || reader || '" reads its sink, and would count the rows twice.';
        hint := format('Run SELECT streaming.drop_fan_out(%L) first, and make the fan-out again afterwards.', reader);
    END IF;
    IF detail IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot %s streaming query "%s"', action, name), DETAIL = detail, HINT = hint;
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_guard_query IS 'internal: refuses to change one query of a fan-out alone';

CREATE FUNCTION streaming.guard_fan_outs() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_guard_fan_outs';
COMMENT ON FUNCTION streaming.guard_fan_outs() IS 'internal: calls fan_out_guard_ddl, where there is a fan-out';
REVOKE ALL ON FUNCTION streaming.guard_fan_outs() FROM PUBLIC;

-- ALTER INDEX and the commands for views can rename a table or its columns too.
CREATE EVENT TRIGGER streaming_guard_fan_outs ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER SCHEMA', 'ALTER TYPE',
                 'CREATE TABLE', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA')
    EXECUTE FUNCTION streaming.guard_fan_outs();
ALTER EVENT TRIGGER streaming_guard_fan_outs ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_fan_outs IS 'refuses DDL that the nodes of a fan-out would not follow';

CREATE EVENT TRIGGER streaming_guard_fan_outs_drop ON sql_drop
    EXECUTE FUNCTION streaming.guard_fan_outs();
ALTER EVENT TRIGGER streaming_guard_fan_outs_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_fan_outs_drop IS 'keeps what the nodes of a fan-out need from being dropped';

CREATE EVENT TRIGGER streaming_guard_fan_outs_rewrite ON table_rewrite
    EXECUTE FUNCTION streaming.guard_fan_outs();
ALTER EVENT TRIGGER streaming_guard_fan_outs_rewrite ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_fan_outs_rewrite IS 'refuses to rewrite values that the nodes of a fan-out have';
