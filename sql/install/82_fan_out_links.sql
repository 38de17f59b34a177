
-- What a fan-out's steps call at either end of a link, on that server's own objects.
-- Those that remove something pass over what is not there, so that a drop can follow any failure.

CREATE FUNCTION streaming.mark_wal() RETURNS pg_lsn
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_mark_wal';
COMMENT ON FUNCTION streaming.mark_wal IS 'internal: a position, after all commits so far, that subscribers will soon reach';

CREATE FUNCTION streaming.link_subscription(name text) RETURNS oid
    LANGUAGE sql STABLE
    RETURN (SELECT s.oid FROM pg_subscription s JOIN pg_database d ON d.oid = s.subdbid
            WHERE s.subname = name AND d.datname = current_database());
COMMENT ON FUNCTION streaming.link_subscription IS 'internal: a subscription of this database, or NULL';

CREATE FUNCTION streaming.link_state(subscription text) RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce((
        SELECT CASE WHEN NOT s.subenabled THEN 'disabled'
                    WHEN NOT EXISTS (SELECT FROM pg_stat_subscription w
                                     WHERE w.subid = s.oid AND w.relid IS NULL AND w.received_lsn IS NOT NULL) THEN 'disconnected'
                    WHEN EXISTS (SELECT FROM pg_subscription_rel r WHERE r.srsubid = s.oid AND r.srsubstate <> 'r') THEN 'copying'
                    ELSE 'streaming' END
        FROM pg_subscription s WHERE s.oid = streaming.link_subscription(subscription)), 'missing');
COMMENT ON FUNCTION streaming.link_state IS 'internal: what a subscription is doing';

CREATE FUNCTION streaming.link_lag(slot text) RETURNS bigint
    LANGUAGE sql
    RETURN (SELECT greatest(pg_current_wal_lsn() - confirmed_flush_lsn, 0)
            FROM pg_replication_slots WHERE slot_name = slot AND database = current_database() AND NOT pg_is_in_recovery());
COMMENT ON FUNCTION streaming.link_lag IS 'internal: the bytes of WAL that a slot''s subscriber has yet to confirm';

-- A subscription that has reached another server than its publisher's finds no tables, and says nothing.
CREATE FUNCTION streaming.link_check_tables(subscription text, tables regclass[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT tables::oid[] <@ ARRAY(SELECT srrelid FROM pg_subscription_rel WHERE srsubid = streaming.link_subscription(subscription)) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('subscription "%s" has reached a database that does not publish its tables', subscription),
            HINT = 'Pass as "origin" a connection string by which the nodes reach the database that has the tables.';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.link_check_tables IS 'internal: raises an error unless a subscription has these tables';

-- On the subscriber.  received_lsn moves before a message is applied, and latest_end_lsn between messages.
CREATE FUNCTION streaming.link_await_position(subscription text, mark pg_lsn, deadline timestamptz DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id CONSTANT oid := streaming.link_subscription(subscription);
    patience CONSTANT interval := '30 seconds'::interval + current_setting('wal_retrieve_retry_interval')::interval;
    worked_at timestamptz := clock_timestamp();
    state text;
    errors bigint;
    earlier_errors bigint;
BEGIN
    LOOP
        state := streaming.link_state(subscription);
        EXIT WHEN state = 'streaming' AND EXISTS (
            SELECT FROM pg_stat_subscription WHERE subid = id AND relid IS NULL AND (latest_end_lsn >= mark OR received_lsn > mark));

        PERFORM pg_stat_clear_snapshot();
        errors := (SELECT apply_error_count + sync_error_count FROM pg_stat_subscription_stats WHERE subid = id);
        earlier_errors := coalesce(earlier_errors, errors);
        IF state = 'streaming' OR EXISTS (SELECT FROM pg_stat_subscription WHERE subid = id AND relid IS NOT NULL) THEN
            worked_at := clock_timestamp();
        END IF;
        IF state IN ('missing', 'disabled') OR errors >= earlier_errors + 5 OR clock_timestamp() > worked_at + patience THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('subscription "%s" %s', subscription,
                                 CASE WHEN errors >= earlier_errors + 5 THEN 'keeps failing'
                                      WHEN state = 'copying' THEN 'gets no process to copy its tables' ELSE 'is ' || state END),
                HINT = CASE state WHEN 'missing' THEN 'Drop the fan-out, and make it again.'
                                  WHEN 'disabled' THEN format('Run ALTER SUBSCRIPTION %I ENABLE.', subscription)
                                  ELSE 'The log of the subscriber''s server gives the cause.' END;
        END IF;
        IF clock_timestamp() > deadline THEN
            RAISE query_canceled USING MESSAGE = format('timed out waiting for subscription "%s"', subscription);
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.link_await_position IS 'internal: waits until a subscription has applied all before a position';

-- On the publisher, for steps, which can pass no position from one server to another.
CREATE FUNCTION streaming.link_await_slot(slot text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark CONSTANT pg_lsn := streaming.mark_wal();
    moved_at timestamptz := clock_timestamp();
    confirmed pg_lsn;
    earlier pg_lsn;
BEGIN
    LOOP
        confirmed := (SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = slot AND database = current_database());
        EXIT WHEN confirmed IS NULL OR confirmed >= mark;
        IF confirmed > earlier THEN
            moved_at := clock_timestamp();
        ELSIF clock_timestamp() > moved_at + interval '30 seconds' THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('the subscriber of replication slot "%s" makes no progress', slot),
                HINT = 'The log of the subscriber''s server gives the cause.';
        END IF;
        earlier := confirmed;
        PERFORM pg_sleep(0.02);
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.link_await_slot IS 'internal: waits until a slot''s subscriber has all commits so far';

CREATE FUNCTION streaming.link_unpublish(link text, relation regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    publication name;
BEGIN
    FOR publication IN
        SELECT p.pubname FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
        WHERE p.pubname IN (link || '_inserts', link || '_changes') AND r.prrelid = relation
    LOOP
        EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', publication, relation);
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.link_unpublish IS 'internal: stops sending a table over a link';

-- The comment tells a copy from a table of the same name that was there before.
CREATE FUNCTION streaming.link_copy_comment(link text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN 'a copy that ' || link || ' fills';
COMMENT ON FUNCTION streaming.link_copy_comment IS 'internal: the comment on the tables that a link has brought to a node';

CREATE FUNCTION streaming.link_drop_copies(link text, copies text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT objoid FROM pg_description
        WHERE classoid = 'pg_class'::regclass AND objsubid = 0 AND description = streaming.link_copy_comment(link)
          AND (copies IS NULL OR objoid IN (SELECT to_regclass(name) FROM unnest(copies) name))
    LOOP
        EXECUTE format('DROP TABLE %s CASCADE', relation);
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.link_drop_copies IS 'internal: drops some or all of the tables that a link has brought to a node';

CREATE FUNCTION streaming.link_drop_slot(slot text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline CONSTANT timestamptz := clock_timestamp() + interval '30 seconds';
BEGIN
    -- Its subscriber connects again, so the slot may be free for only a moment.
    LOOP
        BEGIN
            PERFORM pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = slot AND database = current_database();
            PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = slot AND database = current_database();
            RETURN;
        EXCEPTION WHEN object_in_use OR undefined_object THEN
            IF clock_timestamp() > deadline THEN
                RAISE;
            END IF;
            PERFORM pg_sleep(0.001);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION streaming.link_drop_slot IS 'internal: drops a replication slot, in use or not';

-- The other end drops its own slot, so this needs no connection to it.
CREATE FUNCTION streaming.drop_fan_out_link(link text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    name text;
BEGIN
    IF link IS NULL OR link !~ '^fan_out_[0-9a-f]{12}$' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('"%s" is not the name of a fan-out''s link', link),
            HINT = 'Use the name that drop_fan_out has given in its warning.';
    END IF;
    FOREACH name IN ARRAY ARRAY[link || '_out', link || '_back'] LOOP
        IF streaming.link_subscription(name) IS NOT NULL THEN
            EXECUTE format('ALTER SUBSCRIPTION %1$I DISABLE; ALTER SUBSCRIPTION %1$I SET (slot_name = NONE); DROP SUBSCRIPTION %1$I', name);
        END IF;
    END LOOP;
    EXECUTE format('DROP PUBLICATION IF EXISTS %I, %I', link || '_inserts', link || '_changes');
    PERFORM streaming.link_drop_copies(link);
    EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', link);

    -- Last, because no rollback brings a slot back.
    PERFORM streaming.link_drop_slot(link || '_out'), streaming.link_drop_slot(link || '_back');
END
$$;
COMMENT ON FUNCTION streaming.drop_fan_out_link IS 'removes this server''s end of a link between a fan-out''s origin and a node';
