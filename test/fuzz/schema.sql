-- What the fuzzers' seeds are made from.  Single-user mode ends a statement at an empty line.
--
-- The inside of a raw value is left to the checksum, so those that the server
-- is asked to interpret are of types in which any bytes make a value.

CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');

CREATE TYPE span AS RANGE (subtype = mood, multirange_type_name = spans);

CREATE TYPE pair AS (label text, mood mood, moods mood[], amount bigint);

CREATE TABLE samples AS
SELECT nullif(i % 3, 2) = 0 AS flag,
       nullif(i % 5, 4)::smallint AS small,
       i * 1000 AS medium,
       i * i * i * 100000000007 AS large,
       timestamptz '2020-01-01' + i * interval '1 second' AS moment,
       nullif(i % 7, 6)::real AS single,
       i / 3::float8 AS ratio,
       CASE i % 5 WHEN 0 THEN 'NaN' WHEN 1 THEN 1e80 * i WHEN 2 THEN i / 7.0 ELSE i END AS amount,
       md5(i::text)::uuid AS token,
       i * interval '1 day' AS duration,
       nullif('page ' || i % 3, 'page 2') AS page,
       repeat('x', i % 4 * 45) || i AS note,
       ('c' || i % 4)::char(4) AS code,
       ARRAY[i::float8] AS points,
       plainto_tsquery('simple', 'w' || i) AS search,
       (enum_range(NULL::mood))[i % 4] AS mood,
       enum_range(NULL, (enum_range(NULL::mood))[i % 3]) AS moods,
       spans(span('sad', (enum_range(NULL::mood))[i % 4], '[]')) AS spans,
       ROW('p' || i, 'glad', '{{sad},{NULL}}', nullif(i, 2))::pair AS pair,
       'pair'::regclass AS relation,
       'span(mood, mood)'::regprocedure AS function,
       '+(integer, integer)'::regoperator AS operator
FROM generate_series(1, 20) i;

