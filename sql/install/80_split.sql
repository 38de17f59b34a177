-- Splitting a query among nodes.  See docs/design/splitting.md.

CREATE TYPE streaming.query_split AS (
    stages             integer,
    output_mode        text,
    source_tables      regclass[],
    distribute_by      text[],
    static_tables      regclass[],
    node_query         text,
    node_sources       text,
    node_output_mode   text,
    node_options       jsonb,
    node_retracts      boolean,
    part_columns       text,
    part_key           text[],
    part_distribute_by text,
    merge_query        text,
    merge_sources      text,
    merge_options      jsonb,
    settings           jsonb
);
COMMENT ON TYPE streaming.query_split IS 'how a query runs on several nodes, as split_query() gives it';

CREATE FUNCTION streaming.split_query(
    query         text,
    sources       streaming.source_spec[] DEFAULT NULL,
    output_mode   text   DEFAULT NULL,
    options       jsonb  DEFAULT '{}',
    distribute_by text[] DEFAULT NULL,
    parts         text[] DEFAULT '{part_1,part_2}',
    name          text   DEFAULT 'unnamed'
) RETURNS streaming.query_split
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_split_query';
COMMENT ON FUNCTION streaming.split_query IS 'gives the queries by which several nodes share the work of a SELECT, and creates nothing';

-- A command that was written for one server would take old rows for new ones.
CREATE FUNCTION streaming.split_check_merge(name text, split streaming.query_split) RETURNS void
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF split.output_mode <> 'append' AND EXISTS (
            SELECT FROM jsonb_each_text(split.merge_options) WHERE lower(btrim(key)) = 'foreach_batch' AND value !~* E'\\mweight\\M') THEN
        RAISE feature_not_supported USING
            MESSAGE = format('option "foreach_batch" of streaming query "%s" must read the column "weight"', name),
            DETAIL = 'Outside append mode, a merge gives it the rows that go, with a negative weight, as well as those that come.',
            HINT = 'Write the command as for a maintained query, or use a sink.';
    END IF;
END
$$;
COMMENT ON FUNCTION streaming.split_check_merge IS 'internal: refuses a foreach_batch that does not suit the merge';

-- The states of the server's own aggregates over floats, which keep their precision when they are combined.

CREATE AGGREGATE streaming.partial_moments(double precision) (
    SFUNC = pg_catalog.float8_accum, COMBINEFUNC = pg_catalog.float8_combine,
    STYPE = double precision[], INITCOND = '{0,0,0}', PARALLEL = SAFE
);
COMMENT ON AGGREGATE streaming.partial_moments(double precision) IS 'internal: a node''s part of a variance of floats';

CREATE AGGREGATE streaming.merged_moments(double precision[]) (
    SFUNC = pg_catalog.float8_combine, COMBINEFUNC = pg_catalog.float8_combine,
    STYPE = double precision[], INITCOND = '{0,0,0}', PARALLEL = SAFE
);
COMMENT ON AGGREGATE streaming.merged_moments(double precision[]) IS 'internal: combines the results of partial_moments';

CREATE AGGREGATE streaming.partial_regression(double precision, double precision) (
    SFUNC = pg_catalog.float8_regr_accum, COMBINEFUNC = pg_catalog.float8_regr_combine,
    STYPE = double precision[], INITCOND = '{0,0,0,0,0,0}', PARALLEL = SAFE
);
COMMENT ON AGGREGATE streaming.partial_regression(double precision, double precision) IS 'internal: a node''s part of a correlation or regression';

CREATE AGGREGATE streaming.merged_regression(double precision[]) (
    SFUNC = pg_catalog.float8_regr_combine, COMBINEFUNC = pg_catalog.float8_regr_combine,
    STYPE = double precision[], INITCOND = '{0,0,0,0,0,0}', PARALLEL = SAFE
);
COMMENT ON AGGREGATE streaming.merged_regression(double precision[]) IS 'internal: combines the results of partial_regression';

-- These round as the server's aggregates over exact numbers do.

CREATE FUNCTION streaming.merged_variance(n numeric, total numeric, squares numeric, of_sample boolean) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN n <= of_sample::integer THEN NULL
            WHEN n * squares - total * total <= 0 THEN 0
            ELSE (n * squares - total * total) / (n * (n - of_sample::integer)) END;
COMMENT ON FUNCTION streaming.merged_variance IS 'internal: a variance from a count, a sum and a sum of squares';

CREATE FUNCTION streaming.merged_stddev(variance numeric) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN variance = 'NaN' THEN variance
            ELSE round(sqrt(round(variance, scale(variance) + 20)), scale(variance)) END;
COMMENT ON FUNCTION streaming.merged_stddev IS 'internal: the root of a variance, with as many digits';
