
-- Sinks.

-- Executable by all, because whoever writes to a table computes its indexes.
CREATE FUNCTION streaming.hash_bytes("any") RETURNS integer
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'streaming_hash_bytes';
COMMENT ON FUNCTION streaming.hash_bytes IS 'internal: lets the index of a sink hash a type that has no hash function';

CREATE FUNCTION streaming.batch_input(name text) RETURNS SETOF record
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streaming_batch_input';
COMMENT ON FUNCTION streaming.batch_input IS 'internal: a batch''s rows, for a statement that Citus plans';
