
-- Sources that are tables of Citus.  docs/design/shards.md has the protocol.

-- The shards that have a capture's triggers.  Writers read it without a snapshot, so its rows are
-- never updated.  It is not dumped, since a dump has no shards.
CREATE TABLE streaming.captured_shards (
    capture  integer,
    shard    bigint,
    relation streaming.relation NOT NULL,
    attnums  bigint[] NOT NULL, -- the shard's for each of the table's, and then for the next that it gets
    PRIMARY KEY (capture, shard)
) WITH (toast_tuple_target = 8160);
ALTER TABLE streaming.captured_shards ALTER attnums SET STORAGE MAIN;
COMMENT ON TABLE streaming.captured_shards IS 'internal: the shards on this node that are captured';

-- Where a source's shards were when its query was created or reset.
CREATE TABLE streaming.sharded_sources (
    query   integer,
    source  integer,
    movable boolean NOT NULL,
    shards  bigint[] NOT NULL, -- those on this node
    nodes   bigint[] NOT NULL, -- the groups that had any
    PRIMARY KEY (query, source)
);
COMMENT ON TABLE streaming.sharded_sources IS 'internal: the shards with which each source began';
SELECT pg_catalog.pg_extension_config_dump('streaming.sharded_sources', '');

-- Executable by all, because Citus creates a shard's triggers as the table's owner.
CREATE FUNCTION streaming.follow_shards() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_follow_shards';
COMMENT ON FUNCTION streaming.follow_shards() IS 'internal: a trigger that does nothing, and that Citus gives to each shard that it has moved';

CREATE FUNCTION streaming.guard_shards() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_guard_shards';
COMMENT ON FUNCTION streaming.guard_shards() IS 'internal: captures shards that arrive, and keeps Citus from replacing a query''s table';
REVOKE ALL ON FUNCTION streaming.guard_shards() FROM PUBLIC;

CREATE EVENT TRIGGER streaming_guard_shards ON ddl_command_end
    WHEN TAG IN ('CREATE TRIGGER')
    EXECUTE FUNCTION streaming.guard_shards();
ALTER EVENT TRIGGER streaming_guard_shards ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_shards IS 'lets streaming queries follow a shard that comes to this node';

CREATE EVENT TRIGGER streaming_guard_shards_early ON ddl_command_start
    WHEN TAG IN ('CREATE VIEW')
    EXECUTE FUNCTION streaming.guard_shards();
ALTER EVENT TRIGGER streaming_guard_shards_early ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_guard_shards_early IS 'keeps Citus from replacing the tables of streaming queries';
