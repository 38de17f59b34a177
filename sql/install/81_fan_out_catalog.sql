
-- What a server knows of the fan-outs of its tables.  See docs/design/fan_out.md.
-- Connection strings are not here: each is in the subscription that uses it.

CREATE TABLE streaming.fan_out_definitions (
    name        text PRIMARY KEY,
    format      integer NOT NULL,
    query       text NOT NULL,
    stages      integer NOT NULL,
    output_mode text NOT NULL,
    links       text[] NOT NULL,    -- one for each node, in order
    part        text NOT NULL,      -- the table, in each link's schema, of that node's results
    is_complete boolean NOT NULL DEFAULT false,
    created_at  timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE streaming.fan_out_definitions IS 'internal: the fan-outs, and the links to their nodes';

CREATE TABLE streaming.fan_out_copies (
    name          text,
    copy          text,                        -- the table's qualified name on the nodes
    relation      streaming.relation NOT NULL,
    changes       text NOT NULL,               -- inserts, retract or static
    distribute_by text,                        -- NULL for a static table
    has_history   boolean NOT NULL,
    shape         jsonb NOT NULL,              -- copy_shape, when the fan-out was made
    PRIMARY KEY (name, copy)
);
COMMENT ON TABLE streaming.fan_out_copies IS 'internal: the tables that each fan-out needs on its nodes';

SELECT pg_catalog.pg_extension_config_dump('streaming.fan_out_definitions', '');
SELECT pg_catalog.pg_extension_config_dump('streaming.fan_out_copies', '');

CREATE VIEW streaming.fan_outs WITH (security_barrier) AS
SELECT d.name,
       d.query,
       d.output_mode,
       d.stages,
       pg_catalog.cardinality(d.links) AS nodes,
       (SELECT pg_catalog.jsonb_object_agg(c.copy, c.distribute_by) FROM streaming.fan_out_copies c WHERE c.name = d.name) AS tables,
       d.is_complete,
       s.connected_nodes,
       s.retained_wal_bytes,
       d.created_at
FROM streaming.fan_out_definitions d,
LATERAL (SELECT count(*) FILTER (WHERE active)::integer AS connected_nodes,
                CASE WHEN NOT pg_catalog.pg_is_in_recovery()
                     THEN (pg_catalog.pg_current_wal_lsn() - min(restart_lsn))::bigint END AS retained_wal_bytes
         FROM pg_catalog.unnest(d.links) link
         JOIN pg_catalog.pg_replication_slots ON slot_name = link || '_out' AND database = pg_catalog.current_database()) s
WHERE pg_catalog.pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW streaming.fan_outs IS 'a row for each fan-out of this database''s tables';
GRANT SELECT ON streaming.fan_outs TO PUBLIC;

CREATE FUNCTION streaming.fan_out_begin(function text, waits boolean, changes boolean) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_fan_out_begin';
COMMENT ON FUNCTION streaming.fan_out_begin IS 'internal: checks the caller of a fan-out function, and its transaction';

-- One call at a time decides which links and copies are needed.  A row lock would take a transaction id.
CREATE FUNCTION streaming.fan_out_lock() RETURNS void
    LANGUAGE sql
    RETURN pg_advisory_xact_lock('streaming.fan_out_definitions'::regclass::oid::integer, 0);
COMMENT ON FUNCTION streaming.fan_out_lock IS 'internal: keeps others from making or dropping a fan-out';

CREATE FUNCTION streaming.fan_out_find(name text) RETURNS streaming.fan_out_definitions
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition streaming.fan_out_definitions;
BEGIN
    IF name IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'argument "name" must not be NULL';
    END IF;
    SELECT * INTO definition FROM streaming.fan_out_definitions d WHERE d.name = fan_out_find.name;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('fan-out "%s" does not exist', name),
            HINT = 'Names are case-sensitive. The view streaming.fan_outs lists them.';
    END IF;
    IF definition.format > 1 THEN
        RAISE feature_not_supported USING
            MESSAGE = format('fan-out "%s" has format %s, which is newer than this release', name, definition.format),
            HINT = 'Install the release that made it.';
    END IF;
    RETURN definition;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_find IS 'internal: the definition of a fan-out, or an error';

-- The block is rolled back to release its lock on pg_subscription, for which a DROP SUBSCRIPTION on the caller's behalf would wait.
CREATE FUNCTION streaming.fan_out_address(link text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    address text;
BEGIN
    SELECT s.subconninfo INTO address
    FROM pg_subscription s JOIN pg_database d ON d.oid = s.subdbid
    WHERE s.subname = link || '_back' AND d.datname = current_database();
    RAISE no_data_found;
EXCEPTION WHEN no_data_found THEN
    RETURN address;
END
$$;
COMMENT ON FUNCTION streaming.fan_out_address IS 'internal: the connection string of a link''s node';

CREATE FUNCTION streaming.fan_out_token() RETURNS text
    LANGUAGE sql
    RETURN left(replace(gen_random_uuid()::text, '-', ''), 12);
COMMENT ON FUNCTION streaming.fan_out_token IS 'internal: makes a name that no other server has';
