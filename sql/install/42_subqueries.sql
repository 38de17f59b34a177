-- Stands guard over a scalar subquery that a maintained query has turned into a join.
CREATE FUNCTION streaming.require_single_row(has_several boolean) RETURNS boolean
	AS 'MODULE_PATHNAME', 'streaming_require_single_row' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION streaming.require_single_row IS 'internal: raises the error of a subquery that has several rows';
