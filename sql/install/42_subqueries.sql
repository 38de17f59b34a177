-- Stands guard over a scalar subquery that a maintained query has turned into a join.
CREATE FUNCTION streaming.require_single_row(has_several boolean) RETURNS boolean
	AS 'MODULE_PATHNAME', 'streaming_require_single_row' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
