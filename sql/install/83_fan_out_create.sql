
-- streaming.fan_out: from its arguments to a plan, and running that.

-- The user's names resolve under the user's path.  The SET clause restores ours on return.
CREATE FUNCTION streaming.fan_out_split(path text, name text, query text, sources streaming.source_spec[], output_mode text,
                                        options jsonb, distribute_by text[], parts text[]) RETURNS streaming.query_split
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_catalog.set_config('search_path', path, true);
    RETURN streaming.split_query(query, sources, output_mode, options, distribute_by, parts, name);
END
$$;
COMMENT ON FUNCTION streaming.fan_out_split IS 'internal: split_query under a search path';

CREATE FUNCTION streaming.fan_out_tables(name text, split streaming.query_split, sources streaming.source_spec[])
    RETURNS streaming.fan_out_copies[]
    LANGUAGE sql STABLE
    RETURN ARRAY(
        SELECT (name, format('%s.%I', c.relnamespace::regnamespace, c.relname), t.relation, kind, t.column_name,
                lower(btrim(s.start_from)) IS DISTINCT FROM 'latest', streaming.copy_shape(t.relation, kind))::streaming.fan_out_copies
        FROM unnest((split).source_tables || (split).static_tables, (split).distribute_by) WITH ORDINALITY t (relation, column_name, place)
        JOIN pg_class c ON c.oid = t.relation
        LEFT JOIN unnest(sources) s ON s.relation = t.relation,
        LATERAL (SELECT CASE WHEN t.place > cardinality((split).source_tables) THEN 'static'
                             ELSE coalesce(lower(btrim(s.changes)), 'inserts') END) kinds (kind)
        ORDER BY t.place);
COMMENT ON FUNCTION streaming.fan_out_tables IS 'internal: the tables that a split query needs on its nodes, sources first';

CREATE FUNCTION streaming.fan_out_check_arguments(name text, query text, nodes text[], trigger text, distribute_by text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stray integer;
BEGIN
    IF num_nulls(name, query, nodes, trigger) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = format('argument "%s" must not be NULL',
            CASE WHEN name IS NULL THEN 'name' WHEN query IS NULL THEN 'query' WHEN nodes IS NULL THEN 'nodes' ELSE 'trigger' END);
    END IF;
    IF cardinality(nodes) NOT BETWEEN 1 AND 64 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a fan-out needs from 1 to 64 nodes', DETAIL = format('It was given %s.', cardinality(nodes));
    END IF;

    stray := (SELECT min(place) FROM unnest(nodes) WITH ORDINALITY n (address, place) WHERE (address ~ E'=|^\\s*postgres(ql)?://') IS NOT TRUE);
    IF stray IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('node %s is not a connection string', stray),
            HINT = 'Write it as ''host=node1 dbname=shop'' or ''postgresql://node1/shop''.';
    END IF;
    stray := (SELECT min(places[2]) FROM (SELECT array_agg(place ORDER BY place) FROM unnest(nodes) WITH ORDINALITY n (address, place)
                                          GROUP BY btrim(address)) same (places));
    IF stray IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('node %s is listed twice', stray), HINT = 'Give each node a database of its own.';
    END IF;

    IF EXISTS (SELECT FROM unnest(distribute_by) column_name WHERE column_name IS NULL) THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'distribute_by must not hold a NULL', HINT = 'Name a column for each source, or leave the argument out.';
    END IF;
    IF lower(trigger) ~ E'^\\s*(once|available.?now)\\s*$' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('a fan-out cannot have trigger "%s"', trigger),
            DETAIL = 'The nodes would stop before their rows have come.',
            HINT = 'Use on_commit or an interval, and await_fan_out.';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_check_arguments IS 'internal: refuses bad arguments of fan_out';

-- "old_links" has the link of each node that another fan-out uses, and NULL for the others.
CREATE FUNCTION streaming.fan_out_design(path text, name text, query text, sources streaming.source_spec[], output_mode text,
                                         options jsonb, distribute_by text[], old_links text[]) RETURNS streaming.fan_out_plan
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    links CONSTANT text[] := ARRAY(SELECT coalesce(link, 'fan_out_' || streaming.fan_out_token()) FROM unnest(old_links) link);
    part CONSTANT text := 'part_' || streaming.fan_out_token();
    parts CONSTANT text[] := ARRAY(SELECT format('%I.%I', link, part) FROM unnest(links) link);
    unfinished text := (SELECT min(d.name) FROM streaming.fan_out_definitions d WHERE d.links && old_links AND NOT d.is_complete);
    split streaming.query_split;
    columns text[];
    plan streaming.fan_out_plan;
BEGIN
    IF unfinished IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('fan-out "%s", on the same nodes, is incomplete', unfinished),
            HINT = format('Run SELECT streaming.drop_fan_out(%L) first.', unfinished);
    END IF;

    split := streaming.fan_out_split(path, name, query, sources, output_mode, options, distribute_by, parts);
    plan.copies := streaming.fan_out_tables(name, split, sources);
    columns := ARRAY(SELECT streaming.copy_choose_column(c, links) FROM unnest(plan.copies) c WHERE c.changes <> 'static');
    IF distribute_by IS NULL AND columns <> split.distribute_by THEN
        BEGIN
            split := streaming.fan_out_split(path, name, query, sources, output_mode, options,
                                             ARRAY(SELECT quote_ident(c) FROM unnest(columns) c), parts);
            plan.copies := streaming.fan_out_tables(name, split, sources);
        EXCEPTION WHEN feature_not_supported THEN
            -- The checks below say what is wrong with the only columns that would do.
            NULL;
        END;
    END IF;
    PERFORM streaming.copy_check(c) FROM unnest(plan.copies) c;
    IF EXISTS (SELECT FROM unnest(plan.copies) a, unnest(plan.copies) b WHERE streaming.copy_overlaps(a.relation, b.relation)) THEN
        RAISE feature_not_supported USING
            MESSAGE = 'cannot send both a table and one of its partitions to nodes', HINT = 'Read the partition''s rows from the table.';
    END IF;
    PERFORM streaming.split_check_merge(name, split);

    plan.split := split;
    plan.definition := (name, 1, query, split.stages, split.output_mode, links, part, false, now());
    plan.is_new := ARRAY(SELECT link IS NULL FROM unnest(old_links) link);
    RETURN plan;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_design IS 'internal: splits a query, and decides what its nodes get';

-- create_query sees no cycle that passes through the nodes.
CREATE FUNCTION streaming.fan_out_check_cycle(path text, plan streaming.fan_out_plan) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    start regclass;
    source text;
BEGIN
    PERFORM pg_catalog.set_config('search_path', path, true);
    start := pg_catalog.to_regclass(plan.sink);
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

    WITH RECURSIVE
        flows (source, sink) AS (
            SELECT unnest(sources)::oid, sink::oid FROM streaming.query_definitions
            UNION ALL
            SELECT c.relation::oid, q.sink::oid FROM streaming.fan_out_copies c JOIN streaming.query_definitions q USING (name)
            WHERE c.changes <> 'static'),
        reached (relation) AS (
            SELECT start::oid
            UNION
            SELECT f.sink FROM reached r JOIN flows f ON f.source = r.relation OR streaming.copy_overlaps(f.source, r.relation))
    SELECT c.copy INTO source FROM unnest(plan.copies) c, reached r
    WHERE c.changes <> 'static' AND (c.relation::oid = r.relation OR streaming.copy_overlaps(c.relation, r.relation));
    IF FOUND THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('sink %s would make a cycle', start),
            DETAIL = format('Its rows would reach the source %s.', source),
            HINT = 'Choose another sink.';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_check_cycle IS 'internal: refuses a sink that feeds one of the fan-out''s sources';

CREATE FUNCTION streaming.fan_out_announce(plan streaming.fan_out_plan) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition CONSTANT streaming.fan_out_definitions := plan.definition;
    shared text;
BEGIN
    RAISE NOTICE 'fan-out "%" distributes %, and % the nodes'' results in % mode', definition.name,
        (SELECT string_agg(format('%s by %I', c.copy, c.distribute_by), ' and ') FROM unnest(plan.copies) c WHERE c.changes <> 'static'),
        CASE definition.stages WHEN 1 THEN 'collects' ELSE 'merges' END, definition.output_mode;
    FOR shared IN
        SELECT DISTINCT c.copy FROM unnest(plan.copies) c, generate_subscripts(definition.links, 1) node
        WHERE c.changes = 'inserts' AND c.has_history AND streaming.copy_is_there(c, definition.links, node)
    LOOP
        RAISE NOTICE 'the history of % is what the nodes have of it already', shared USING
            DETAIL = 'That is each row as it was inserted, also if it has since been changed or deleted here.';
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_announce IS 'internal: tells the caller what was chosen';

CREATE FUNCTION streaming.fan_out_execute(name text, steps streaming.fan_out_step[], addresses text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step streaming.fan_out_step;
BEGIN
    PERFORM streaming.fan_out_rehearse(s, addresses[s.node]) FROM unnest(steps) s WHERE s.node > 0 AND s.commands[1] = 'BEGIN';
    FOREACH step IN ARRAY steps LOOP
        PERFORM streaming.fan_out_run(step.node, addresses[step.node], step.commands);
    END LOOP;
EXCEPTION WHEN OTHERS OR query_canceled THEN
    BEGIN
        PERFORM streaming.fan_out_remove(d, addresses, drop_sink => NULL, force => true, deadline => clock_timestamp() + '1 minute')
        FROM streaming.fan_out_definitions d WHERE d.name = fan_out_execute.name;
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        RAISE WARNING 'could not remove the unfinished fan-out "%": %', name, SQLERRM USING
            DETAIL = 'Its replication slots keep WAL until it is dropped.',
            HINT = format('Run SELECT streaming.drop_fan_out(%L, force => true).', name);
    END;
    RAISE;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_execute IS 'internal: runs the steps of a new fan-out, and undoes them if one fails';

CREATE FUNCTION streaming.fan_out_create(
    path text, name text, query text, nodes text[], sources streaming.source_spec[], output_mode text, sink text, trigger text,
    options jsonb, distribute_by text[], origin text, is_executed boolean, if_not_exists boolean)
    RETURNS TABLE (step integer, node integer, sql text, psql text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    addresses text[];
    old_links text[];
    plan streaming.fan_out_plan;
    steps streaming.fan_out_step[];
BEGIN
    PERFORM streaming.fan_out_begin('fan_out', is_executed, is_executed);
    PERFORM streaming.fan_out_check_arguments(name, query, nodes, trigger, distribute_by);
    PERFORM streaming.fan_out_lock();
    IF EXISTS (SELECT FROM streaming.fan_out_definitions d WHERE d.name = fan_out_create.name) THEN
        IF if_not_exists AND (streaming.fan_out_find(name)).is_complete THEN
            RAISE NOTICE 'fan-out "%" already exists, skipping', name;
            RETURN;
        END IF;
        RAISE duplicate_object USING
            MESSAGE = format('fan-out "%s" already exists', name), HINT = 'Choose another name, or call streaming.drop_fan_out first.';
    END IF;

    nodes := ARRAY(SELECT btrim(address, E' \t\n') FROM unnest(nodes) address);
    addresses := array_fill(coalesce(origin, streaming.fan_out_own_address()), '{1}', '{0}') || nodes;
    IF is_executed THEN
        old_links := streaming.fan_out_check_servers(addresses);
    ELSE
        old_links := ARRAY(SELECT (SELECT min(link) FROM streaming.fan_out_definitions d, unnest(d.links) link
                                   WHERE streaming.fan_out_address(link) = address)
                           FROM unnest(nodes) address);
    END IF;

    plan := streaming.fan_out_design(path, name, query, sources, output_mode, options, distribute_by, old_links);
    plan.addresses := addresses;
    plan.sink := sink;
    plan.trigger := trigger;
    PERFORM streaming.fan_out_check_cycle(path, plan);
    steps := streaming.fan_out_steps(plan);
    PERFORM streaming.fan_out_announce(plan);
    IF is_executed THEN
        PERFORM streaming.fan_out_execute(name, steps, addresses);
    ELSE
        RETURN QUERY SELECT * FROM streaming.fan_out_script(steps, addresses);
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_create IS 'internal: fan_out, given the caller''s search path';

CREATE FUNCTION streaming.fan_out(
    name          text,
    query         text,
    nodes         text[],
    sources       streaming.source_spec[] DEFAULT NULL,
    output_mode   text    DEFAULT NULL,
    sink          text    DEFAULT NULL,
    trigger       text    DEFAULT 'on_commit',
    options       jsonb   DEFAULT '{}',
    distribute_by text[]  DEFAULT NULL,
    origin        text    DEFAULT NULL,
    execute       boolean DEFAULT true,
    if_not_exists boolean DEFAULT false
) RETURNS TABLE (step integer, node integer, sql text, psql text)
    LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM streaming.fan_out_create(current_setting('search_path'), name, query, nodes, sources, output_mode, sink, trigger,
                                           options, distribute_by, origin, execute, if_not_exists);
END;
COMMENT ON FUNCTION streaming.fan_out IS 'runs a query on several subscribers, each with a share of the rows; or returns the SQL for that';
