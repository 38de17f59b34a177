
-- The SQL that makes a fan-out, in the order of docs/design/fan_out.md.

CREATE TYPE streaming.fan_out_plan AS (
    definition streaming.fan_out_definitions,
    copies     streaming.fan_out_copies[],
    split      streaming.query_split,
    is_new     boolean[],  -- for each link
    addresses  text[],     -- from 0
    sink       text,
    trigger    text
);
COMMENT ON TYPE streaming.fan_out_plan IS 'internal: all that the steps of a new fan-out depend on';

-- The subscription is made first and enabled later: its slot must be younger than the publications at the other end.
CREATE FUNCTION streaming.fan_out_link_commands(link text, subscription text, address text) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN ARRAY[
        format('CREATE SCHEMA %I', link),
        format('CREATE PUBLICATION %I WITH (publish = ''insert'', publish_via_partition_root = true)', link || '_inserts'),
        format('CREATE PUBLICATION %I', link || '_changes'),
        format(E'CREATE SUBSCRIPTION %I CONNECTION %L\n    PUBLICATION %I, %I WITH (connect = false, streaming = off)',
               subscription, address, link || '_inserts', link || '_changes')];
COMMENT ON FUNCTION streaming.fan_out_link_commands IS 'internal: the SQL that makes one end of a link';

CREATE FUNCTION streaming.fan_out_slot_command(slot text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN format('SELECT slot_name FROM pg_catalog.pg_create_logical_replication_slot(%L, ''pgoutput'')', slot);
COMMENT ON FUNCTION streaming.fan_out_slot_command IS 'internal: the SQL that makes a slot';

CREATE FUNCTION streaming.fan_out_begin_commands(settings jsonb) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN ARRAY['BEGIN', (SELECT format(E'SELECT count(pg_catalog.set_config(name, value, true)) FROM (VALUES\n    %s) settings (name, value)',
                                         string_agg(format('(%L, %L)', key, value), E',\n    ' ORDER BY key))
                           FROM jsonb_each_text(settings))];
COMMENT ON FUNCTION streaming.fan_out_begin_commands IS 'internal: the SQL that starts a transaction with the caller''s settings';

-- Keys can be NULL or too long, and rows can be duplicates.  So a part whose rows change gets a number as its replica identity.
CREATE FUNCTION streaming.fan_out_part_command(plan streaming.fan_out_plan, link text, is_on_node boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN format('CREATE TABLE %I.%I (%s)%s', link, (plan).definition.part,
                  concat_ws(', ', nullif((plan).split.part_columns, ''),
                            CASE WHEN (plan).split.node_output_mode <> 'append' THEN
                                format('%I bigint%s PRIMARY KEY', (plan).definition.part || '_row',
                                       CASE WHEN is_on_node THEN ' GENERATED ALWAYS AS IDENTITY' END) END),
                  CASE WHEN (plan).split.part_key IS NOT NULL THEN ' WITH (fillfactor = 50)' END);
COMMENT ON FUNCTION streaming.fan_out_part_command IS 'internal: the SQL that makes the table of a node''s results';

-- The record comes first, so that drop_fan_out can remove whatever a failure leaves.
CREATE FUNCTION streaming.fan_out_origin_step(plan streaming.fan_out_plan) RETURNS streaming.fan_out_step
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition CONSTANT streaming.fan_out_definitions := plan.definition;
    split CONSTANT streaming.query_split := plan.split;
    commands text[] := streaming.fan_out_begin_commands(split.settings);
    slots text[];
BEGIN
    commands := commands
        || format(E'INSERT INTO streaming.fan_out_definitions (name, format, query, stages, output_mode, links, part)\n    VALUES (%L, %s, %L, %s, %L, %L, %L)',
                  definition.name, definition.format, definition.query, definition.stages, definition.output_mode, definition.links, definition.part)
        || ARRAY(SELECT format(E'INSERT INTO streaming.fan_out_copies (name, copy, relation, changes, distribute_by, has_history, shape)\n    VALUES (%L, %2$L, %2$L, %L, %L, %L, %L)',
                               c.name, c.copy, c.changes, c.distribute_by, c.has_history, c.shape)
                 FROM unnest(plan.copies) c);
    FOR node IN 1..cardinality(definition.links) LOOP
        IF plan.is_new[node] THEN
            commands := commands || streaming.fan_out_link_commands(definition.links[node], definition.links[node] || '_back', plan.addresses[node]);
            slots := slots || streaming.fan_out_slot_command(definition.links[node] || '_out');
        END IF;
        commands := commands || streaming.fan_out_part_command(plan, definition.links[node], false);
    END LOOP;
    RETURN (0, commands
        || format(E'SELECT streaming.create_query(%L, %L,\n    %s,\n    %L, sink => %L, options => %L, start => false)',
                  definition.name, split.merge_query, split.merge_sources, split.output_mode, plan.sink, split.merge_options)
        || 'COMMIT'::text || slots);
END
$$;
COMMENT ON FUNCTION streaming.fan_out_origin_step IS 'internal: the first step of a fan-out';

-- The query is made before its tables are being copied, which would keep it waiting, and started after.
CREATE FUNCTION streaming.fan_out_node_step(plan streaming.fan_out_plan, node integer) RETURNS streaming.fan_out_step
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition CONSTANT streaming.fan_out_definitions := plan.definition;
    split CONSTANT streaming.query_split := plan.split;
    link CONSTANT text := definition.links[node];
    part CONSTANT text := format('%I.%I', link, definition.part);
    commands text[] := streaming.fan_out_begin_commands(split.settings);
    copy streaming.fan_out_copies;
BEGIN
    IF plan.is_new[node] THEN
        commands := commands || streaming.fan_out_link_commands(link, link || '_out', plan.addresses[0]);
    END IF;
    FOREACH copy IN ARRAY plan.copies LOOP
        IF NOT streaming.copy_is_there(copy, definition.links, node) THEN
            commands := commands || streaming.copy_commands(copy, link);
        END IF;
    END LOOP;
    commands := commands || ARRAY[
        streaming.fan_out_part_command(plan, link, true),
        format('ALTER PUBLICATION %I ADD TABLE %s', link || CASE split.node_output_mode WHEN 'append' THEN '_inserts' ELSE '_changes' END, part),
        format(E'SELECT streaming.create_query(%L, %L,\n    %s,\n    %L, sink => %L, trigger => %L, options => %L, start => false)',
               definition.name, split.node_query, split.node_sources, split.node_output_mode, part, plan.trigger, split.node_options),
        'COMMIT'];
    IF plan.is_new[node] THEN
        commands := commands || streaming.fan_out_slot_command(link || '_back') || format('ALTER SUBSCRIPTION %I ENABLE', link || '_out');
    END IF;
    RETURN (node, commands);
END
$$;
COMMENT ON FUNCTION streaming.fan_out_node_step IS 'internal: the step that makes a node''s tables and query';

-- A refresh copies the rows of all its new tables or of none, so those with and without history take turns.
CREATE FUNCTION streaming.fan_out_feed_steps(plan streaming.fan_out_plan, with_history boolean) RETURNS streaming.fan_out_step[]
    LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH feeds AS (
        SELECT node, (plan).definition.links[node] || '_out' AS subscription, c.copy,
               streaming.copy_publication(c, (plan).definition.links, node) AS publish
        FROM generate_subscripts((plan).definition.links, 1) node, unnest((plan).copies) c
        WHERE c.has_history = with_history AND NOT streaming.copy_is_there(c, (plan).definition.links, node))
    SELECT ARRAY(SELECT (0, array_agg(publish ORDER BY node, copy))::streaming.fan_out_step FROM feeds HAVING count(*) > 0)
        || ARRAY(SELECT (node, ARRAY[
                     format('ALTER SUBSCRIPTION %I REFRESH PUBLICATION WITH (copy_data = %s)', subscription, with_history::text),
                     format('SELECT streaming.link_check_tables(%L, %L)', subscription, array_agg(copy ORDER BY copy))])::streaming.fan_out_step
                 FROM feeds GROUP BY node, subscription ORDER BY node);
END;
COMMENT ON FUNCTION streaming.fan_out_feed_steps IS 'internal: the steps that send tables to the nodes';

CREATE FUNCTION streaming.fan_out_steps(plan streaming.fan_out_plan) RETURNS streaming.fan_out_step[]
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition CONSTANT streaming.fan_out_definitions := plan.definition;
    start CONSTANT text := format('SELECT streaming.start_query(%L)', definition.name);
    steps streaming.fan_out_step[] := ARRAY[streaming.fan_out_origin_step(plan)];
    way_back text[];
BEGIN
    -- A query that starts from the latest rows must not get earlier ones that are still on their way, or being copied.
    FOR node IN 1..cardinality(definition.links) LOOP
        IF EXISTS (SELECT FROM unnest(plan.copies) c WHERE NOT c.has_history AND streaming.copy_is_there(c, definition.links, node)) THEN
            steps := steps || ARRAY[
                (node, ARRAY[format('SELECT streaming.link_await_position(%L, ''0/0'')', definition.links[node] || '_out')]),
                (0, ARRAY[format('SELECT streaming.link_await_slot(%L)', definition.links[node] || '_out')])]::streaming.fan_out_step[];
        END IF;
    END LOOP;

    steps := steps || ARRAY(SELECT streaming.fan_out_node_step(plan, node) FROM generate_subscripts(definition.links, 1) node ORDER BY node)
        || streaming.fan_out_feed_steps(plan, true) || streaming.fan_out_feed_steps(plan, false);

    FOR node IN 1..cardinality(definition.links) LOOP
        steps := steps || (node, ARRAY[start])::streaming.fan_out_step;
        IF plan.is_new[node] THEN
            way_back := way_back || format('ALTER SUBSCRIPTION %I ENABLE', definition.links[node] || '_back');
        END IF;
        way_back := way_back || format('ALTER SUBSCRIPTION %I REFRESH PUBLICATION', definition.links[node] || '_back');
    END LOOP;
    RETURN steps || (0, way_back || format('SELECT streaming.fan_out_check_tables(%L)', definition.name) || start
        || format('UPDATE streaming.fan_out_definitions SET is_complete = true WHERE name = %L', definition.name))::streaming.fan_out_step;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_steps IS 'internal: the steps that make a fan-out';
