-- Aggregates of the hll and tdigest extensions, whose states are serialized.
CREATE SCHEMA aggregates_extensions;
SET search_path = aggregates_extensions;
SET client_min_messages = error;
SET jit = off;
\set ECHO none
\i sql/include/aggregate_check.sql
\set ECHO all

CREATE EXTENSION hll;
CREATE EXTENSION tdigest;
SELECT setseed(0.75);

-- Groups are too small for a digest to be compacted, so its percentiles are exact.
CREATE TABLE samples AS
SELECT id, id % 5 AS g, timestamptz '2024-01-01 00:00+00' + id * interval '1 second' AS ts,
       CASE WHEN random() < 0.9 AND id % 5 <> 4 THEN floor(random() * 1000)::int END AS n
FROM generate_series(0, 299) id;
CREATE TABLE events (LIKE samples);

SELECT ARRAY[
    'hll_add_agg(hll_hash_integer(n))', 'hll_add_agg(hll_hash_integer(n), 6, 4, 0)',
    'hll_cardinality(hll_add_agg(hll_hash_integer(n)) FILTER (WHERE n < 500))',
    'hll_union_agg(hll_empty() || hll_hash_integer(n))',
    'tdigest(n, 1000)', 'tdigest_percentile(n, 1000, 0.5)', 'tdigest_percentile(n, 1000, ARRAY[0.1, 0.9])',
    'tdigest_percentile_of(n, 1000, 250)'] AS calls \gset
CALL check_aggregates(:'calls');
CALL check_aggregates(:'calls', 'window_start, g', ', streaming.hop(ts, ''3 minutes'', ''1 minute'')');

DROP SCHEMA aggregates_extensions CASCADE;
