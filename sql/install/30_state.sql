-- The deltas and snapshots of state stores, cut into pieces.
CREATE TABLE streaming.state_pieces (
    query       integer NOT NULL,
    operator_id integer NOT NULL,
    partition   integer NOT NULL,
    store       text COLLATE pg_catalog."C" NOT NULL,
    version     bigint NOT NULL,
    kind        integer NOT NULL,  -- 0: snapshot, 1: delta
    piece       integer NOT NULL,
    data        bytea NOT NULL,
    PRIMARY KEY (query, operator_id, partition, store, version, kind, piece)
);

-- pglz would cost more time than the WAL that it saves.
DO $$
BEGIN
    ALTER TABLE streaming.state_pieces ALTER data SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE streaming.state_pieces ALTER data SET STORAGE EXTERNAL;
END
$$;

SELECT pg_catalog.pg_extension_config_dump('streaming.state_pieces', '');

COMMENT ON TABLE streaming.state_pieces IS 'Internal: the stored state of streaming queries';
