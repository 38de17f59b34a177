-- Splits SELECTs over the sources "a", "b" and "c" of batch_check.sql, which is in schema "whole", among three nodes
-- that are schemas.  Node 2 of a distribution by "k" is schema "k_2"; those of "any" get rows by chance.
DO $$
DECLARE
    dealt text;
    node int;
    source text;
BEGIN
    FOR dealt, node IN SELECT * FROM unnest('{id,ts,k,v,t,any}'::text[]), generate_series(1, 3) LOOP
        EXECUTE format('CREATE SCHEMA %s_%s', dealt, node);
        FOREACH source IN ARRAY CASE WHEN dealt IN ('v', 't') THEN '{a,b}' ELSE '{a,b,c}' END::text[] LOOP
            EXECUTE format('CREATE TABLE %1$s_%2$s.%3$s AS SELECT * FROM %3$s WHERE %4$s %% 3 + 1 = %2$s', dealt, node, source,
                           CASE dealt WHEN 'any' THEN format('pick(id::int, %s, 3)', ascii(source)) ELSE format('(hash_array(ARRAY[%s]) & 1023)', dealt) END);
        END LOOP;
    END LOOP;
END $$;

CREATE FUNCTION sources_of(query text, mode text) RETURNS streaming.source_spec[] LANGUAGE sql RETURN ARRAY(
    SELECT CASE WHEN mode = 'retract' THEN streaming.source(t::regclass, changes => 'retract')
                ELSE streaming.source(t::regclass, 'ts', '1 second', max_rows_per_batch => 30) END
    FROM unnest('{a,b,c,names,kinds}'::text[]) t
    WHERE (query ~ ('\m' || t || '\M') OR (t = 'a' AND query ~ 'of_a')) AND (length(t) = 1 OR mode = 'retract'));

CREATE FUNCTION split_of(query text, mode text, dealt text[]) RETURNS streaming.query_split LANGUAGE sql
RETURN streaming.split_query(query, sources_of(query, mode), replace(mode, 'retract', 'update'), '{}', dealt, '{part_1,part_2,part_3}', 'q');

CREATE FUNCTION on_node(sql text, split streaming.query_split, node int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(split.source_tables) LOOP
        sql := regexp_replace(sql, format('whole\.%s\M', split.source_tables[i]),
                              format('%s_%s.%s', coalesce(split.distribute_by[i], 'any'), node, split.source_tables[i]), 'g');
    END LOOP;
    RETURN sql;
END $$;

CREATE FUNCTION create_stage(name text, query text, sources text, mode text, options jsonb, sink text, start boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT streaming.create_query($1, $2, %s, $3, $4, options => $5, start => $6)', sources) USING name, query, mode, sink, options, start;
END $$;

-- How the rows of two SELECTs differ as text, or NULL.
CREATE FUNCTION difference(actual text, expected text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('WITH x AS (SELECT q::text FROM (%s) q), y AS (SELECT q::text FROM (%s) q)
                    SELECT ''WRONG: '' || left(string_agg(d, '' ''), 200)
                    FROM ((SELECT ''+'' || q FROM (TABLE x EXCEPT ALL TABLE y) e) UNION ALL (SELECT ''-'' || q FROM (TABLE y EXCEPT ALL TABLE x) m)) s (d)',
                   actual, expected) INTO result;
    RETURN result;
END $$;

CREATE FUNCTION selected_columns(query text, relation text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TEMP VIEW selected AS %s', query);
    SELECT format('SELECT %s FROM %s', string_agg(quote_ident(attname), ', ' ORDER BY attnum), relation) INTO result
    FROM pg_attribute WHERE attrelid = 'selected'::regclass;
    DROP VIEW selected;
    RETURN result;
END $$;

-- Runs the pieces as batch SELECTs, and has create_query plan the merge.  Gives the number of stages and any column that was chosen.
CREATE FUNCTION try_split(query text, mode text, dealt text[]) RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    split streaming.query_split;
    result text;
BEGIN
    BEGIN
        split := split_of(query, mode, dealt);
    EXCEPTION WHEN feature_not_supported THEN
        RETURN CASE WHEN SQLERRM LIKE 'cannot split%' THEN '-' ELSE 'no stream' END;
    END;
    FOR node IN 1 .. 3 LOOP
        EXECUTE format('CREATE TABLE part_%s (%s); INSERT INTO part_%1$s %3$s', node, split.part_columns, on_node(split.node_query, split, node));
    END LOOP;
    result := concat_ws(' ', split.stages, CASE WHEN dealt IS NULL THEN 'by ' || array_to_string(split.distribute_by, ',') END,
                        difference(CASE split.stages WHEN 2 THEN split.merge_query ELSE selected_columns(query, format('(%s) m', split.merge_query)) END, query));
    IF split.stages = 2 THEN
        PERFORM create_stage('merged', split.merge_query, split.merge_sources, split.output_mode, split.merge_options, NULL, false);
    END IF;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN result;
END $$;

-- Creates the queries "node_1" to "node_3", and "merged".
CREATE PROCEDURE create_split(split streaming.query_split) LANGUAGE plpgsql AS $$
BEGIN
    FOR node IN 1 .. 3 LOOP
        EXECUTE format('CREATE TABLE part_%s (%s)', node, split.part_columns);
        PERFORM create_stage('node_' || node, on_node(split.node_query, split, node), on_node(split.node_sources, split, node),
                             split.node_output_mode, split.node_options, 'part_' || node, true);
    END LOOP;
    PERFORM create_stage('merged', split.merge_query, split.merge_sources, split.output_mode, split.merge_options, NULL, true);
END $$;

CREATE PROCEDURE settle() LANGUAGE sql
BEGIN ATOMIC
    SELECT streaming.process_all_available(name, '1 minute') FROM unnest('{node_1,node_2,node_3,merged}'::text[]) name;
END;

CREATE PROCEDURE drop_split() LANGUAGE sql
BEGIN ATOMIC
    SELECT streaming.drop_query(name, drop_sink => true) FROM unnest('{merged,node_1,node_2,node_3}'::text[]) name;
END;
