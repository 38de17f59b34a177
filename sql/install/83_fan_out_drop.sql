
-- streaming.drop_fan_out.  Every step can be repeated, and passes over what is not there.

CREATE FUNCTION streaming.fan_out_shares(definition streaming.fan_out_definitions, link text) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM streaming.fan_out_definitions d WHERE d.name <> (definition).name AND link = ANY (d.links));
COMMENT ON FUNCTION streaming.fan_out_shares IS 'internal: does another fan-out use this link?';

-- A query of the same name that has nothing to do with the part is not ours.  A NULL "drop_sink" drops a sink that was made for it.
CREATE FUNCTION streaming.fan_out_drop_command(definition streaming.fan_out_definitions, link text, drop_sink boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN format(E'SELECT streaming.drop_query(name, drop_sink => %s) FROM streaming.query_definitions\n'
                  '    WHERE name = %L AND pg_catalog.to_regclass(%L) = ANY (sources::regclass[] || sink::regclass)',
                  coalesce(drop_sink::text, 'made_sink'), (definition).name, format('%I.%I', link, (definition).part));
COMMENT ON FUNCTION streaming.fan_out_drop_command IS 'internal: the SQL that drops a fan-out''s query on one server';

-- A subscription stops for good at a change to a table that it lacks.  So on a link that
-- stays, a table goes only when the changes that were published for it have passed.
CREATE FUNCTION streaming.fan_out_leave_steps(definition streaming.fan_out_definitions, node integer, is_reached boolean)
    RETURNS streaming.fan_out_step[]
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link CONSTANT text := definition.links[node];
    part CONSTANT text := format('%I.%I', link, definition.part);
    copies text[];
    unpublish text[];
    steps streaming.fan_out_step[];
BEGIN
    SELECT array_agg(c.copy ORDER BY c.copy), array_agg(format('SELECT streaming.link_unpublish(%L, %L)', link, c.relation) ORDER BY c.copy)
    INTO copies, unpublish
    FROM streaming.fan_out_copies c
    WHERE c.name = definition.name AND NOT EXISTS (
        SELECT FROM streaming.fan_out_copies o JOIN streaming.fan_out_definitions d USING (name)
        WHERE o.name <> c.name AND o.copy = c.copy AND link = ANY (d.links));
    IF NOT is_reached THEN
        RETURN ARRAY(SELECT (0, unpublish)::streaming.fan_out_step WHERE copies IS NOT NULL);
    END IF;

    steps := ARRAY[
        (node, ARRAY[streaming.fan_out_drop_command(definition, link, false),
                     format('DROP TABLE IF EXISTS %s CASCADE', part),
                     format('SELECT streaming.link_await_slot(%L)', link || '_back')]),
        (0, ARRAY[format('ALTER SUBSCRIPTION %I REFRESH PUBLICATION', link || '_back'), format('DROP TABLE IF EXISTS %s CASCADE', part)])];
    IF copies IS NULL THEN
        RETURN steps;
    END IF;
    RETURN steps || ARRAY[
        (0, unpublish || format('SELECT streaming.link_await_slot(%L)', link || '_out')),
        (node, ARRAY[format('ALTER SUBSCRIPTION %I REFRESH PUBLICATION', link || '_out'),
                     format('SELECT streaming.link_drop_copies(%L, %L)', link, copies)])]::streaming.fan_out_step[];
END
$$;
COMMENT ON FUNCTION streaming.fan_out_leave_steps IS 'internal: the steps that take a fan-out off a link that others use';

-- Nodes without a slot here.  Either nothing was made on them yet, or this is a restored or cloned database, and they serve the original.
CREATE FUNCTION streaming.fan_out_foreign_nodes(definition streaming.fan_out_definitions) RETURNS integer[]
    LANGUAGE sql
    RETURN ARRAY(SELECT node FROM generate_subscripts((definition).links, 1) node
                 WHERE streaming.link_lag((definition).links[node] || '_out') IS NULL ORDER BY node);
COMMENT ON FUNCTION streaming.fan_out_foreign_nodes IS 'internal: the nodes that this database does not feed';

CREATE FUNCTION streaming.fan_out_drop_steps(definition streaming.fan_out_definitions, drop_sink boolean, left_nodes integer[])
    RETURNS streaming.fan_out_step[]
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    steps streaming.fan_out_step[] := ARRAY[(0, ARRAY[
        format('UPDATE streaming.fan_out_definitions SET is_complete = false WHERE name = %L', definition.name),
        streaming.fan_out_drop_command(definition, definition.links[1], drop_sink)])];
    removals text[];
    link text;
BEGIN
    FOR node IN 1..cardinality(definition.links) LOOP
        link := definition.links[node];
        IF streaming.fan_out_shares(definition, link) THEN
            steps := steps || streaming.fan_out_leave_steps(definition, node, node <> ALL (left_nodes));
            CONTINUE;
        END IF;
        removals := removals || format('SELECT streaming.drop_fan_out_link(%L)', link);
        IF node <> ALL (left_nodes) THEN
            steps := steps || (node, ARRAY[streaming.fan_out_drop_command(definition, link, false),
                                           format('SELECT streaming.drop_fan_out_link(%L)', link)])::streaming.fan_out_step;
        END IF;
    END LOOP;
    RETURN steps || (0, 'BEGIN'::text || removals || ARRAY[
        format('DELETE FROM streaming.fan_out_copies WHERE name = %L', definition.name),
        format('DELETE FROM streaming.fan_out_definitions WHERE name = %L', definition.name),
        'COMMIT'])::streaming.fan_out_step;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_drop_steps IS 'internal: the steps that remove a fan-out, but not from some nodes';

CREATE FUNCTION streaming.fan_out_warn_of_node(definition streaming.fan_out_definitions, node integer, reason text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link CONSTANT text := definition.links[node];
    copy_slots CONSTANT text := (SELECT string_agg(quote_literal(slot_name), ', ') FROM pg_replication_slots
                                 WHERE slot_name ~ '^pg_[0-9]+_sync_' AND database = current_database() AND NOT active);
BEGIN
    RAISE WARNING 'fan-out "%" is not removed from node %', definition.name, node USING
        DETAIL = reason,
        HINT = CASE WHEN streaming.fan_out_shares(definition, link)
                    THEN format('To stop its work there, run SELECT streaming.drop_query(%L) on the node.', definition.name)
                    ELSE format('To remove it and its replication slot, run SELECT streaming.drop_fan_out_link(%L) on the node.', link) END
            || coalesce(' A copy that was cut short leaves a slot here too: see whether ' || copy_slots
                        || ' is still used, and if not call pg_drop_replication_slot.', '');
END
$$;
COMMENT ON FUNCTION streaming.fan_out_warn_of_node IS 'internal: says how to remove what stays on a node';

-- With "force", a node whose step fails is left out, and the rest starts again.
CREATE FUNCTION streaming.fan_out_remove(definition streaming.fan_out_definitions, addresses text[], drop_sink boolean, force boolean,
                                         deadline timestamptz DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    left_nodes integer[] := streaming.fan_out_foreign_nodes(definition);
    step streaming.fan_out_step;
    culprit integer;
    detail text;
BEGIN
    PERFORM streaming.fan_out_warn_of_node(definition, node, 'This database has no replication slot for the node, which may serve the database that this is a copy of.')
    FROM unnest(left_nodes) node WHERE definition.is_complete;
    LOOP
        BEGIN
            -- A node that is down is found before anything has gone.
            FOR node IN 1..cardinality(definition.links) LOOP
                CONTINUE WHEN node = ANY (left_nodes);
                culprit := node;
                PERFORM streaming.fan_out_run(node, addresses[node], '{}', deadline);
            END LOOP;
            FOREACH step IN ARRAY streaming.fan_out_drop_steps(definition, drop_sink, left_nodes) LOOP
                culprit := CASE WHEN step.node > 0 THEN step.node ELSE (
                    SELECT min(node) FROM generate_subscripts(definition.links, 1) node
                    WHERE node <> ALL (left_nodes) AND step.commands::text ~ (definition.links[node] || '_(out|back)')) END;
                PERFORM streaming.fan_out_run(step.node, addresses[step.node], step.commands, deadline);
            END LOOP;
            RETURN;
        EXCEPTION WHEN OTHERS THEN
            IF culprit IS NULL THEN
                RAISE;
            ELSIF force IS NOT TRUE THEN
                GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
                PERFORM streaming.fan_out_raise(SQLSTATE, SQLERRM, detail,
                    format('Call drop_fan_out again when node %s works, or with force => true to leave it out.', culprit));
            END IF;
            PERFORM streaming.fan_out_warn_of_node(definition, culprit, format('It failed %s.', SQLERRM));
            left_nodes := left_nodes || culprit;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_remove IS 'internal: runs the steps that remove a fan-out';

-- The nodes keep the origin's connection string, in their subscriptions.
CREATE FUNCTION streaming.fan_out_recall_origin(definition streaming.fan_out_definitions) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    address text;
BEGIN
    FOR node IN 1..cardinality(definition.links) LOOP
        CONTINUE WHEN node = ANY (streaming.fan_out_foreign_nodes(definition));
        BEGIN
            address := streaming.fan_out_run(node, streaming.fan_out_address(definition.links[node]), ARRAY[
                format('SELECT subconninfo FROM pg_subscription WHERE subname = %L', definition.links[node] || '_out')]);
        EXCEPTION WHEN OTHERS THEN
            -- fan_out_remove reports the node.
            CONTINUE;
        END;
        EXIT WHEN address IS NOT NULL;
    END LOOP;
    RETURN address;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_recall_origin IS 'internal: the connection string by which the nodes reach the origin, or NULL';

CREATE FUNCTION streaming.drop_fan_out(
    name      text,
    if_exists boolean DEFAULT false,
    drop_sink boolean DEFAULT false,
    force     boolean DEFAULT false,
    origin    text    DEFAULT NULL,
    execute   boolean DEFAULT true
) RETURNS TABLE (step integer, node integer, sql text, psql text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_executed CONSTANT boolean := drop_fan_out.execute;
    definition streaming.fan_out_definitions;
    addresses text[];
BEGIN
    PERFORM streaming.fan_out_begin('drop_fan_out', is_executed, is_executed);
    PERFORM streaming.fan_out_lock();
    IF if_exists AND NOT EXISTS (SELECT FROM streaming.fan_out_definitions d WHERE d.name = drop_fan_out.name) THEN
        RAISE NOTICE 'fan-out "%" does not exist, skipping', name;
        RETURN;
    END IF;
    definition := streaming.fan_out_find(name);
    IF is_executed AND origin IS NULL THEN
        origin := streaming.fan_out_recall_origin(definition);
    END IF;
    addresses := array_fill(coalesce(origin, streaming.fan_out_own_address()), '{1}', '{0}')
        || ARRAY(SELECT streaming.fan_out_address(link) FROM unnest(definition.links) link);

    IF is_executed THEN
        PERFORM streaming.fan_out_check_origin(streaming.fan_out_survey(0, addresses[0]));
        PERFORM streaming.fan_out_remove(definition, addresses, drop_sink IS TRUE, force);
    ELSE
        RETURN QUERY SELECT * FROM streaming.fan_out_script(
            streaming.fan_out_drop_steps(definition, drop_sink IS TRUE, streaming.fan_out_foreign_nodes(definition)), addresses);
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.drop_fan_out IS 'removes a fan-out from all its servers; or returns the SQL for that';
