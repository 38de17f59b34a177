
-- Waiting for a fan-out, moving its watermark, and asking its nodes how they are.

CREATE FUNCTION streaming.fan_out_find_complete(name text) RETURNS streaming.fan_out_definitions
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition CONSTANT streaming.fan_out_definitions := streaming.fan_out_find(name);
    unfed CONSTANT integer := (
        SELECT min(node) FROM generate_subscripts(definition.links, 1) node
        WHERE NOT EXISTS (SELECT FROM pg_replication_slots
                          WHERE slot_name = definition.links[node] || '_out' AND database = current_database() AND wal_status <> 'lost'));
BEGIN
    IF NOT definition.is_complete OR unfed IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('fan-out "%s" is incomplete', name),
            DETAIL = CASE WHEN NOT definition.is_complete THEN 'A call that made or dropped it has not finished.'
                          ELSE format('The replication slot for node %s is missing, or has lost its WAL.', unfed) END,
            HINT = 'Drop it with streaming.drop_fan_out, and make it again.';
    END IF;
    PERFORM streaming.fan_out_check_tables(name);
    RETURN definition;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_find_complete IS 'internal: the definition of a fan-out that can work, or an error';

CREATE FUNCTION streaming.fan_out_deadline(timeout interval) RETURNS timestamptz
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF timeout < '0' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'timeout must not be negative';
    END IF;
    RETURN CASE WHEN timeout < '1000 years' THEN clock_timestamp() + timeout END;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_deadline IS 'internal: when a timeout expires, or NULL';

-- Runs commands on each node once it has the rows committed so far, and returns each node's last value.
CREATE FUNCTION streaming.fan_out_after_rows(definition streaming.fan_out_definitions, commands text[], deadline timestamptz) RETURNS text[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark CONSTANT pg_lsn := streaming.mark_wal();
    answers text[];
BEGIN
    FOR node IN 1..cardinality(definition.links) LOOP
        answers[node] := streaming.fan_out_run(node, streaming.fan_out_address(definition.links[node]),
            format('SELECT streaming.link_await_position(%L, %L)', definition.links[node] || '_out', mark) || commands, deadline);
    END LOOP;
    RETURN answers;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_after_rows IS 'internal: runs commands on the nodes, when they have caught up';

CREATE FUNCTION streaming.await_fan_out(name text, timeout interval DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline timestamptz;
    definition streaming.fan_out_definitions;
    marks pg_lsn[];
BEGIN
    PERFORM streaming.fan_out_begin('await_fan_out', waits => true, changes => false);
    deadline := streaming.fan_out_deadline(timeout);
    definition := streaming.fan_out_find_complete(name);
    marks := streaming.fan_out_after_rows(
        definition, ARRAY[format('SELECT streaming.process_all_available(%L)', name), 'SELECT streaming.mark_wal()'], deadline);
    PERFORM streaming.link_await_position(link || '_back', mark, deadline) FROM unnest(definition.links, marks) way_back (link, mark);
    PERFORM streaming.process_all_available(name, CASE WHEN deadline IS NOT NULL THEN greatest(deadline - clock_timestamp(), '1 ms') END);
END
$$;
COMMENT ON FUNCTION streaming.await_fan_out IS 'waits until all rows committed so far have reached a fan-out''s sink';

CREATE FUNCTION streaming.advance_fan_out(name text, watermark timestamptz, timeout interval DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $$
BEGIN
    PERFORM streaming.fan_out_begin('advance_fan_out', waits => true, changes => true);
    PERFORM streaming.fan_out_after_rows(streaming.fan_out_find_complete(name),
        ARRAY[format('SELECT streaming.advance_watermark(%L, %L)', name, watermark)], streaming.fan_out_deadline(timeout));
END
$$;
COMMENT ON FUNCTION streaming.advance_fan_out IS 'moves the watermark of every node, after the rows committed so far';

CREATE FUNCTION streaming.fan_out_report(name text, link text) RETURNS jsonb
    LANGUAGE sql
    RETURN coalesce((SELECT to_jsonb(q) FROM (
                         SELECT state, watermark, lag_rows, extract(epoch FROM lag) AS lag, total_input_rows, total_late_rows, error_message
                         FROM streaming.queries WHERE queries.name = fan_out_report.name) q), '{"state": "missing"}')
        || CASE WHEN link IS NULL THEN '{}'
                ELSE jsonb_build_object('feed_state', streaming.link_state(link || '_out'), 'return_lag_bytes', streaming.link_lag(link || '_back')) END;
COMMENT ON FUNCTION streaming.fan_out_report IS 'internal: what a server knows of its part in a fan-out';

CREATE FUNCTION streaming.fan_out_status(name text)
    RETURNS TABLE (node integer, state text, watermark timestamptz, lag_rows bigint, lag interval, total_input_rows bigint,
                   total_late_rows bigint, feed_state text, return_state text, feed_lag_bytes bigint, return_lag_bytes bigint,
                   link text, error_message text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    links text[];
    report jsonb;
    detail text;
BEGIN
    PERFORM streaming.fan_out_begin('fan_out_status', waits => false, changes => false);
    links := (streaming.fan_out_find(name)).links;
    PERFORM streaming.fan_out_dblink();
    FOR number IN 0..cardinality(links) LOOP
        node := number;
        link := links[node];
        BEGIN
            report := CASE WHEN node = 0 THEN streaming.fan_out_report(name, NULL)
                           ELSE streaming.fan_out_run(node, streaming.fan_out_address(link),
                                                      ARRAY[format('SELECT streaming.fan_out_report(%L, %L)', name, link)])::jsonb END;
        EXCEPTION WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            report := jsonb_build_object('state', 'unreachable', 'error_message', concat_ws(': ', SQLERRM, nullif(detail, '')));
        END;
        state := report ->> 'state';
        watermark := report ->> 'watermark';
        lag_rows := report ->> 'lag_rows';
        lag := make_interval(secs => (report ->> 'lag')::float8);
        total_input_rows := report ->> 'total_input_rows';
        total_late_rows := report ->> 'total_late_rows';
        feed_state := report ->> 'feed_state';
        feed_lag_bytes := streaming.link_lag(link || '_out');
        return_state := CASE WHEN node > 0 THEN streaming.link_state(link || '_back') END;
        return_lag_bytes := report ->> 'return_lag_bytes';
        error_message := report ->> 'error_message';
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_status IS 'the state, lag and watermark of each node of a fan-out, and of its merge';
