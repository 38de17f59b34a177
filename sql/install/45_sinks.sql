
-- Sinks.

-- Executable by all, because whoever writes to a table computes its indexes.
CREATE FUNCTION streaming.hash_bytes("any") RETURNS integer
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'streaming_hash_bytes';
COMMENT ON FUNCTION streaming.hash_bytes IS 'internal: lets the index of a sink hash a type that has no hash function';
