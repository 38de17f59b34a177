
-- What lets stored enums and composites follow renames.  src/catalog/renames.h has the terms.

-- Not dumped, so that a restored database has another.
CREATE TABLE streaming.generation (
    began_at timestamptz PRIMARY KEY
);
INSERT INTO streaming.generation VALUES (pg_catalog.clock_timestamp());
COMMENT ON TABLE streaming.generation IS 'internal: tells stored values of this database from restored ones';

CREATE TABLE streaming.renames (
    renamed_at timestamptz,
    type       streaming.data_type,
    member     bigint,
    generation timestamptz NOT NULL,
    old_name   text NOT NULL,
    new_name   text,           -- NULL for a dropped attribute
    PRIMARY KEY (renamed_at, type, member)
);
COMMENT ON TABLE streaming.renames IS 'internal: the renamed labels of enums and attributes of row types';

CREATE FUNCTION streaming.used_types() RETURNS SETOF oid
    LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE used(class, id) AS (
        SELECT 'pg_catalog.pg_class'::regclass::oid, definition::oid FROM streaming.query_definitions
        UNION
        SELECT next.*
        FROM used,
             LATERAL (SELECT refclassid, refobjid FROM pg_catalog.pg_depend WHERE classid = class AND objid = id
                      UNION ALL
                      SELECT classid, objid FROM pg_catalog.pg_depend
                      WHERE refclassid = class AND refobjid = id AND deptype = 'i') next)
    SELECT id FROM used WHERE class = 'pg_catalog.pg_type'::regclass::oid;
END;
COMMENT ON FUNCTION streaming.used_types IS 'internal: the types that queries depend on';

-- Any other type may be missing from a partial dump, and would then fail its restore.
SELECT pg_catalog.pg_extension_config_dump('streaming.renames', 'WHERE type::oid IN (SELECT streaming.used_types())');
