-- Option rejects: each late source row is stored once, whatever the operator.
\set ECHO none
\set schema rejects_late
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\set ECHO all
CREATE TABLE a (ts timestamptz, id int, k int, unread text);
CREATE TABLE b (LIKE a);
CREATE TABLE names AS SELECT k % 3 AS k, k::text AS name FROM generate_series(0, 5) k WHERE k % 3 > 0;

-- "late" says which rows are, when the watermark is $1.
CREATE TABLE cases (name text, sources text[], late text, query text);
INSERT INTO cases VALUES
    ('tumble', '{a}', $$date_trunc('minute', ts) + '1 min' <= $1 AND k > 0$$,
     $$SELECT window_start, count(*) FROM a, streaming.tumble(ts, '1 min') WHERE k > 0 GROUP BY 1$$),
    ('panes', '{a}', $$date_trunc('minute', ts) + '1 min' <= $1$$,
     $$SELECT window_end, count(*) FROM a, streaming.hop(ts, '5 min', '1 min') GROUP BY 1$$),
    ('hop', '{a}', $$date_trunc('minute', ts) + '1 min' <= $1$$,
     $$SELECT window_start, count(DISTINCT k), max(window_end - ts) FROM a, streaming.hop(ts, '5 min', '1 min') GROUP BY 1$$),
    ('sets', '{a}', $$date_trunc('minute', ts) + '1 min' <= $1$$,
     $$SELECT window_start, k, grouping(k), count(*) FROM a, streaming.tumble(ts, '1 min') GROUP BY window_start, ROLLUP (k)$$),
    ('session', '{a}', $$ts + k * interval '1 min' <= $1 AND k > 0$$,
     $$SELECT window_start, window_end, k, count(*) FROM a, streaming.session(ts, k * interval '1 min') GROUP BY 1, 2, 3$$),
    ('dedup', '{a}', 'ts <= $1', 'SELECT DISTINCT ts, k FROM a'),
    ('lookup', '{a}', $$date_trunc('minute', ts) + '1 min' <= $1 AND k > 0$$,
     $$SELECT window_start, name, count(*) FROM a JOIN names USING (k), streaming.tumble(ts, '1 min') GROUP BY 1, 2$$),
    ('lateral', '{a}', $$date_trunc('minute', ts) + '1 min' <= $1 AND k > 0$$,
     $$SELECT window_start, count(*) FROM a, generate_series(1, k), streaming.tumble(ts, '1 min') GROUP BY 1$$),
    ('union', '{a,b}', $$date_trunc('minute', ts) + '1 min' <= $1$$,
     $$SELECT window_start, count(*) FROM (SELECT ts FROM a UNION ALL SELECT ts FROM b UNION ALL SELECT ts FROM a) u, streaming.tumble(ts, '1 min') GROUP BY 1$$),
    ('join', '{a,b}', 'ts <= $1', 'SELECT a.id FROM a JOIN b USING (id, ts)'),
    ('self', '{a}', 'ts <= $1', $$SELECT x.id FROM a x JOIN a y ON x.id = y.id AND y.ts BETWEEN x.ts AND x.ts + '1 min'$$),
    ('chain', '{a}', 'ts <= $1',
     $$SELECT window_start, count(*) FROM (SELECT DISTINCT ts, k FROM a) d, streaming.tumble(ts, '1 min') GROUP BY 1$$),
    ('limit', '{a}', $$date_trunc('minute', ts) + '1 min' <= $1 AND k > 0 AND id < 1300$$,
     $$SELECT window_start, count(*) FROM (SELECT ts, k FROM a LIMIT 1300) l JOIN names USING (k), streaming.tumble(ts, '1 min') GROUP BY 1$$),
    ('firsts', '{a}', $$date_trunc('minute', ts) + '1 min' <= $1$$,
     $$SELECT window_start, count(*) FROM (SELECT DISTINCT ON (window_start, id) ts FROM a, streaming.tumble(ts, '1 hour')) d,
              streaming.tumble(ts, '1 min') GROUP BY 1$$),
    ('branches', '{a}', 'ts <= $1', $$SELECT x.id FROM (SELECT * FROM a LIMIT 1000) x JOIN a y USING (id, ts)$$);

CREATE PROCEDURE check_case(this cases, options jsonb) LANGUAGE plpgsql AS $$
DECLARE
    watermark timestamptz := '2020-01-01 00:10';
    source text;
    report text;
BEGIN
    TRUNCATE a, b;
    PERFORM streaming.create_query('q', this.query, ARRAY(SELECT streaming.source(s, 'ts', '0') FROM unnest(this.sources) s),
                                   'append', options => options || '{"rejects": "bad"}');
    INSERT INTO a VALUES (watermark, 0, 1);
    INSERT INTO b TABLE a;
    COMMIT;
    PERFORM streaming.process_all_available('q');
    INSERT INTO a SELECT watermark + (i * 37 % 1200 - 400) * interval '1 s', i, i % 3, 'row ' || i FROM generate_series(1, 1500) i;
    INSERT INTO b SELECT * FROM a WHERE id > 0;
    COMMIT;
    PERFORM streaming.process_all_available('q');
    FOREACH source IN ARRAY this.sources LOOP
        EXECUTE format($q$WITH stored AS (SELECT r.* FROM bad, jsonb_populate_record(NULL::a, data) r WHERE source = 'rejects_late.%1$s' AND reason = 'late'),
                               late AS (SELECT * FROM %1$s WHERE id > 0 AND %2$s)
                          SELECT format('%%s late, %%s missing, %%s extra, %%s of no source', (SELECT count(*) FROM late),
                                        (SELECT count(*) FROM (TABLE late EXCEPT ALL TABLE stored) x),
                                        (SELECT count(*) FROM (TABLE stored EXCEPT ALL TABLE late) x),
                                        (SELECT count(*) FROM bad WHERE source IS NULL))$q$, source, this.late)
        INTO report USING watermark;
        RAISE INFO '% %: %', this.name, source, report;
    END LOOP;
    PERFORM streaming.drop_query('q', drop_sink => true);
    COMMIT;
END $$;
\set ECHO none
SELECT format('CALL check_case(%L, ''{}'')', cases) FROM cases \gexec
SET streaming.vectorize = off;
SELECT format('CALL check_case(%L, ''{"on_error": "skip"}'')', cases) FROM cases \gexec
RESET streaming.vectorize;
\set ECHO all

-- What has passed another kind of stateful step is stored as it reached the next.
TRUNCATE a;
SELECT streaming.create_query('q', $$SELECT window_start, sum(id) FROM (SELECT ts, id FROM a OFFSET 1) l, streaming.tumble(ts, '1 min') GROUP BY 1$$,
                              ARRAY[streaming.source('a', 'ts', '0')], 'append', options => '{"rejects": "bad"}') AS id \gset
INSERT INTO a VALUES ('2020-01-01 00:10', 1);
SELECT streaming.process_all_available('q');
INSERT INTO a VALUES ('2020-01-01 00:00', 2);
SELECT streaming.process_all_available('q');
SELECT reason, source IS NULL, data FROM bad;
SELECT streaming.drop_query('q', drop_sink => true);

-- A row that is late for one window, and refused by the sink for another, is stored once.
TRUNCATE a;
CREATE TABLE picky (window_end timestamptz, id int CHECK (id <> 2));
SELECT streaming.create_query('q', $$SELECT DISTINCT window_end, id FROM a, streaming.hop(ts, '5 min', '1 min')$$,
                              ARRAY[streaming.source('a', 'ts', '0')], sink => 'picky', options => '{"rejects": "bad", "on_error": "skip"}') AS id \gset
INSERT INTO a VALUES ('2020-01-01 00:10', 1);
SELECT streaming.process_all_available('q');
INSERT INTO a VALUES ('2020-01-01 00:08', 2), ('2020-01-01 00:08', 3);
SELECT streaming.process_all_available('q');
SELECT reason, source, data->'id' FROM bad ORDER BY 3, 1;
SELECT streaming.drop_query('q');
DROP SCHEMA rejects_late CASCADE;
