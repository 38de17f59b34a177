
-- What the planner puts into a query as it rewrites it.

-- Stands guard over a scalar subquery that a maintained query has turned into a join.
CREATE FUNCTION streaming.require_single_row(has_several boolean) RETURNS boolean
	AS 'MODULE_PATHNAME', 'streaming_require_single_row' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION streaming.require_single_row IS 'internal: raises the error of a subquery that has several rows';

-- Carries a column that a query may select because it groups by its table's primary key.
CREATE FUNCTION streaming.keep_second(anyelement, anyelement) RETURNS anyelement
	AS 'MODULE_PATHNAME', 'streaming_keep_second' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION streaming.keep_second IS 'internal: its second argument';
CREATE AGGREGATE streaming.dependent_value(anyelement) (
	SFUNC = streaming.keep_second, STYPE = anyelement, COMBINEFUNC = streaming.keep_second, PARALLEL = SAFE
);
COMMENT ON AGGREGATE streaming.dependent_value(anyelement) IS 'internal: any value of a group';
