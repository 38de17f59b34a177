-- Custom state: what the function gets, when timers fire, and what is refused.
\set ECHO none
\set schema custom_state
\i sql/include/begin.sql
SET client_min_messages = error;
SET TimeZone = 'UTC';
\pset null NULL
\set ECHO all
CREATE TABLE a (ts timestamptz, gone int, k text, v int);
ALTER TABLE a DROP COLUMN gone;
CREATE FUNCTION at(seconds int) RETURNS timestamptz LANGUAGE sql RETURN to_timestamp(seconds);
CREATE FUNCTION second(ts timestamptz) RETURNS numeric LANGUAGE sql RETURN round(extract(epoch FROM ts));
CREATE PROCEDURE start(name text, query text, options jsonb DEFAULT '{}', mode text DEFAULT NULL) LANGUAGE sql AS $$
    SELECT streaming.create_query(name, query, ARRAY[streaming.source('a', 'ts', '5 s')], mode, options => options) $$;
CREATE VIEW catch_up AS SELECT count(streaming.process_all_available(name, '1 minute')) FROM streaming.queries;
CREATE VIEW drop_all AS SELECT count(streaming.drop_query(name, drop_sink => true)) FROM streaming.queries;

-- Each row sets a timer v seconds after it, and the last timer removes the state.
CREATE TYPE tally AS (calls int, total bigint);
CREATE FUNCTION trace(rows a[], INOUT state tally, OUT event_timers timestamptz[], OUT call int, OUT seen text) LANGUAGE plpgsql AS $$
BEGIN
    state := (state.calls + 1, state.total + (SELECT coalesce(sum(100 / (100 / v)), 0) FROM unnest(rows)));
    call := state.calls;
    seen := format('rows %s fired %s pending %s watermark %s', ARRAY(SELECT v FROM unnest(rows)), second(streaming.fired_event_timer()),
                   ARRAY(SELECT second(t) FROM unnest(streaming.pending_event_timers()) t), second(streaming.watermark()));
    event_timers := streaming.pending_event_timers() || ARRAY(SELECT ts + v * interval '1 s' FROM unnest(rows));
    IF event_timers = '{}' THEN
        state := NULL;
    END IF;
END $$;
\set traced 'SELECT k, call, seen FROM (SELECT k, (trace(streaming.new_rows(a), streaming.state((0, 0)::tally))).* FROM a GROUP BY k) calls'
CALL start('traced', :'traced', '{"rejects": "rejected", "on_error": "skip"}');
SELECT streaming.explain('traced');
INSERT INTO a VALUES (at(3), 'x', 20), (at(1), 'x', 10), (at(3), 'x', 2), (at(2), NULL, 50), (at(10), 'y', 1);
TABLE catch_up;
SELECT * FROM streaming.read_state('traced') ORDER BY key::text, value::text;

-- One row is late, and one makes the function fail.
INSERT INTO a VALUES (at(5), 'x', 4), (at(28), 'y', 5), (at(29), 'y', 0), (at(30), 'y', 25);
TABLE catch_up;
SELECT * FROM traced ORDER BY k, call;
SELECT reason, error_message, data FROM rejected ORDER BY 1;
SELECT * FROM streaming.read_state('traced') ORDER BY key::text, value::text;
SELECT count(*) FROM streaming.read_state('traced', version => 1);
SELECT operator_name, sum(num_rows_dropped_by_watermark), sum((custom_metrics -> 'numExpiredTimers')::int)
FROM streaming.state_operator_progress GROUP BY 1;

-- The function and its arguments can change; the keys, the state's type and the kinds of timers cannot.
CREATE FUNCTION running(v int[], INOUT state bigint) RETURNS bigint LANGUAGE sql RETURN state;
CREATE FUNCTION total(v int[], INOUT state bigint, OUT n int) LANGUAGE sql
    RETURN (coalesce(state, 0) + (SELECT coalesce(sum(x), 0) FROM unnest(v) x), cardinality(v));
CREATE FUNCTION untimed(rows a[], INOUT state tally, OUT call int, OUT seen text) LANGUAGE sql RETURN (state, 0, ''::text);
SELECT streaming.alter_query('traced', replace(:'traced', 'BY k', 'BY k, v'));
SELECT streaming.alter_query('traced', replace(:'traced', 'trace(', 'untimed('));
SELECT streaming.alter_query('traced', $$SELECT k, (total(streaming.new_rows(v), 0)).n AS call, '' AS seen FROM a GROUP BY k$$);
SELECT streaming.alter_query('traced', replace(:'traced', '(0, 0)', '(100, 0)'));
INSERT INTO a VALUES (at(30), 'z', 1);
SELECT streaming.advance_watermark('traced', 'infinity');
TABLE catch_up;
SELECT * FROM traced WHERE seen ~ 'Infinity' OR k = 'z' ORDER BY k, call;
SELECT count(*) FROM streaming.read_state('traced');
SELECT * FROM streaming.verify_query('traced');
\set VERBOSITY sqlstate
DROP FUNCTION trace;
\set VERBOSITY default
TABLE drop_all;

-- The same SELECT runs in a session, as one call for each key.
SELECT k, (total(streaming.new_rows(v), streaming.state(1000::bigint))).*, streaming.watermark(), streaming.pending_event_timers() FROM a GROUP BY k ORDER BY k;

-- Shapes: orders and filters, a subquery that hides the time, the whole result, no keys, and operators before and after.
TRUNCATE a;
INSERT INTO a VALUES (at(3), 'x', 1), (at(1), 'x', 3), (at(2), 'x', 2), (at(2), 'x', 0), (at(2), 'x', 0), (at(11), 'y', NULL);
CREATE FUNCTION echo(v anyarray, OUT state int, OUT items anyarray) LANGUAGE sql AS 'SELECT NULL::int, v';
CREATE FUNCTION pair(x int[], y int[], OUT state int, OUT items text) LANGUAGE sql RETURN (1, x::text || y::text);
CREATE FUNCTION ticks(rows timestamptz[], OUT state int, OUT event_timer timestamptz, OUT fired numeric) LANGUAGE sql
    RETURN (NULL::int, coalesce(streaming.fired_event_timer() + '2 s', rows[1]), second(streaming.fired_event_timer()));
CREATE FUNCTION same_again(rows timestamptz[], OUT state int, OUT event_timer timestamptz, OUT fired numeric) LANGUAGE sql
    RETURN (NULL::int, at(1), second(streaming.fired_event_timer()));
CALL start('ordered', 'SELECT k, (pair(streaming.new_rows(v ORDER BY v DESC), streaming.new_rows(6 / v) FILTER (WHERE v > 0))).items FROM a GROUP BY k');
CALL start('hidden', 'SELECT (r).items FROM (SELECT echo(streaming.new_rows(v)) AS r FROM (SELECT * FROM a) s) t');
CALL start('chained', 'SELECT k, sum(item) FROM (SELECT k, unnest((echo(streaming.new_rows(v))).items) AS item FROM (SELECT DISTINCT * FROM a) d GROUP BY k) c GROUP BY k');
CALL start('counted', 'SELECT count(*) FROM (SELECT (echo(streaming.new_rows(v))).items FROM a GROUP BY k HAVING k > ''x'') c');
CALL start('windows', $$SELECT (echo(streaming.new_rows(n))).items
                        FROM (SELECT window_start, count(*) AS n FROM a, streaming.tumble(ts, '2 s') GROUP BY 1) w$$);
CALL start('joined', 'SELECT l.k, (echo(streaming.new_rows(l.v * 10 + r.v))).items FROM a l JOIN a r ON r.k = l.k AND r.ts = l.ts + ''1 s'' WHERE l.v > 0 AND r.v > 0 GROUP BY 1');
CALL start('twice', 'SELECT (echo(streaming.new_rows(n ORDER BY n))).items FROM (SELECT (total(streaming.new_rows(v), 0)).n FROM a GROUP BY k) s');
CALL start('ticking', 'SELECT k, (ticks(streaming.new_rows(ts))).fired FROM a GROUP BY k');
CALL start('once', 'SELECT k, (same_again(streaming.new_rows(ts))).fired FROM a GROUP BY k');
CREATE TYPE sized AS (state int, n int);
CREATE DOMAIN nonempty AS sized CHECK ((VALUE).n > 0);
CREATE FUNCTION measure(v int[]) RETURNS nonempty LANGUAGE sql RETURN (0, cardinality(v))::sized::nonempty;
CALL start('domained', 'SELECT k, measure(streaming.new_rows(v)) FROM a GROUP BY k');
TABLE catch_up;
SELECT * FROM domained ORDER BY k;
SELECT * FROM ordered ORDER BY k;
TABLE hidden;
SELECT * FROM chained ORDER BY k;
TABLE counted;
TABLE windows;
TABLE joined;
TABLE twice;
SELECT k, array_agg(fired ORDER BY fired) FROM once GROUP BY k ORDER BY k;
SELECT streaming.advance_watermark('ticking', 'infinity');
TABLE catch_up;
SELECT k, array_agg(fired ORDER BY fired) FROM ticking GROUP BY k ORDER BY k;
TABLE drop_all;

-- In update mode a key's last call replaces its row.  A row that the sink refuses is skipped.
TRUNCATE a;
CREATE TABLE small (k text, state bigint CHECK (state < 10));
CALL start('last_call', :'traced', mode => 'update');
CALL start('odd', 'SELECT (total(streaming.new_rows(v), streaming.state(0::bigint))).state FROM a GROUP BY k
                   HAVING (total(streaming.new_rows(v), streaming.state(0::bigint))).state % 2 = 1', mode => 'update');
SELECT count(streaming.create_query('small', 'SELECT k, (total(streaming.new_rows(v), streaming.state(0::bigint))).state FROM a GROUP BY k',
                                    output_mode => 'update', sink => 'small', options => '{"on_error": "skip"}'));
INSERT INTO a VALUES (at(1), 'x', 1), (at(2), 'x', 2), (at(20), 'y', 5);
TABLE catch_up;
SELECT * FROM last_call ORDER BY k;
INSERT INTO a VALUES (at(21), 'x', 1), (at(21), 'y', 10);
TABLE catch_up;
TABLE odd;
SELECT * FROM small ORDER BY k;
TABLE drop_all;

-- A hot key's rows come in several calls, in order; equal keys are one key.
TRUNCATE a;
INSERT INTO a SELECT at(25000 - i), CASE WHEN i % 2 = 0 THEN '1.0' ELSE '1.00' END, 25000 - i FROM generate_series(1, 25000) i;
INSERT INTO a SELECT at(i), i, 1 FROM generate_series(2, 3000) i;
CREATE FUNCTION ends(v int[], INOUT state bigint, OUT first int, OUT last int) LANGUAGE sql RETURN (state + cardinality(v), v[1], v[cardinality(v)]);
CALL start('hot', 'SELECT k::numeric, (ends(streaming.new_rows(v), streaming.state(0::bigint))).* FROM a GROUP BY 1');
CALL start('hot_last', 'SELECT (ends(streaming.new_rows(v), streaming.state(0::bigint))).* FROM a GROUP BY k::numeric', mode => 'update');
TABLE catch_up;
SELECT state, first, last FROM hot_last WHERE state > 1;
SELECT state, first, last FROM hot WHERE k = 1 ORDER BY state;
SELECT count(*), sum((value -> 'state')::int) FROM streaming.read_state('hot');
TABLE drop_all;

-- A processing-time timer wakes an idle query.  state_ttl drops a state, and spares its timers.
TRUNCATE a;
CREATE FUNCTION remind(v int[], INOUT state int, OUT processing_timer timestamptz, OUT due boolean) LANGUAGE sql
    RETURN (state + 1, now() + v[1] * interval '1 ms', streaming.fired_processing_timer() <= now());
CREATE PROCEDURE await(condition text) LANGUAGE plpgsql AS $$
DECLARE
    holds boolean;
BEGIN
    FOR i IN 1..6000 LOOP
        EXECUTE 'SELECT ' || condition INTO holds;
        EXIT WHEN holds;
        COMMIT;
        PERFORM pg_sleep(0.01);
    END LOOP;
    ASSERT holds, condition;
END $$;
\set reminded 'SELECT k, state, due FROM (SELECT k, (remind(streaming.new_rows(v), streaming.state(0))).* FROM a GROUP BY k) c'
SELECT count(streaming.create_query('reminded', :'reminded'));
INSERT INTO a VALUES (NULL, 'soon', 200), (NULL, 'later', 86400000);
CALL await('count(*) = 3 FROM reminded');
SELECT * FROM reminded ORDER BY k, state;
SELECT streaming.alter_query('reminded', options => '{"state_ttl": "1 ms"}');
CALL await($$count(*) = 1 FROM streaming.read_state('reminded')$$);
SELECT key, jsonb_object_keys(value) FROM streaming.read_state('reminded');
TABLE drop_all;

-- An event time without a zone.  A failing timer stops the query, or is skipped.
CREATE TABLE wall (ts timestamp, k int);
INSERT INTO wall VALUES ('2024-01-01 10:00', 0), ('2024-01-01 10:00', 1), ('2024-01-01 12:00', 2);
CREATE FUNCTION alarm(k int, rows timestamp[], OUT state int, OUT event_timer timestamp, OUT rang timestamp) LANGUAGE sql
    RETURN (CASE WHEN rows = '{}' THEN 1 / k END, rows[1] + '1 h', streaming.fired_event_timer()::timestamp);
SET TimeZone = 'Asia/Tokyo';
SELECT count(streaming.create_query('alarms', 'SELECT k, (alarm(k, streaming.new_rows(ts))).rang FROM wall GROUP BY k', ARRAY[streaming.source('wall', 'ts', '0')]));
\set VERBOSITY sqlstate
TABLE catch_up;
\set VERBOSITY default
SELECT streaming.alter_query('alarms', options => '{"on_error": "skip", "rejects": "rejected_timers"}');
SELECT count(streaming.start_query('alarms'));
TABLE catch_up;
SELECT * FROM alarms WHERE rang IS NOT NULL;
SELECT error_message, data FROM rejected_timers;
SELECT * FROM streaming.read_state('alarms') ORDER BY key;
TABLE drop_all;

-- idle_timeout fires event timers.  A window's lag delays them.
TRUNCATE a;
INSERT INTO a VALUES (at(1), 'x', 1), (at(7), 'x', 1);
CALL start('lagging', $$SELECT (same_again(streaming.new_rows(window_start))).fired
                        FROM (SELECT window_start FROM a, streaming.tumble(ts, '2 s') GROUP BY 1) w$$);
SELECT count(streaming.create_query('idle', :'traced', ARRAY[streaming.source('a', 'ts', '5 s', idle_timeout => '10 ms')]));
CALL await('count(*) = 3 FROM idle');
TABLE catch_up;
SELECT count(fired) FROM lagging;
INSERT INTO a VALUES (at(8), 'x', 1);
TABLE catch_up;
SELECT count(fired) FROM lagging;
TABLE drop_all;

-- Wide rows shorten a call.  The state's type, which only the function names, can gain a field but not change one.
TRUNCATE a;
CREATE TYPE memo AS (calls int, last text);
CREATE FUNCTION note(rows text[], OUT state memo, OUT calls int, OUT n int) LANGUAGE plpgsql AS $$
BEGIN
    state := streaming.state(NULL::memo);
    calls := coalesce(state.calls::int, 0) + 1;
    state.calls := calls;
    state.last := rows[1];
    n := cardinality(rows);
END $$;
CALL start('noted', 'SELECT (note(streaming.new_rows(k))).calls, (note(streaming.new_rows(k))).n FROM a');
INSERT INTO a SELECT at(i), repeat('x', 1500000) FROM generate_series(1, 4) i;
TABLE catch_up;
ALTER TYPE memo ADD ATTRIBUTE more int;
INSERT INTO a VALUES (at(5), 'x');
TABLE catch_up;
SELECT * FROM noted ORDER BY calls;
SELECT value FROM streaming.read_state('noted');
\set VERBOSITY sqlstate
ALTER TYPE memo ALTER ATTRIBUTE calls TYPE text;
INSERT INTO a VALUES (at(6), 'x');
TABLE catch_up;
TABLE drop_all;

CREATE FUNCTION swarm(v int[], OUT state int, OUT event_timers timestamptz[]) LANGUAGE sql
    RETURN (1, ARRAY(SELECT generate_series(at(100), at(10100), '1 s')));
CALL start('swarm', 'SELECT (swarm(streaming.new_rows(v))).state FROM a');
TABLE catch_up;
\set VERBOSITY default
TABLE drop_all;

CREATE FUNCTION refusal(query text, mode text DEFAULT NULL, source streaming.source_spec DEFAULT streaming.source('a', 'ts', '5 s')) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM streaming.create_query('refused', query, ARRAY[source], mode, start => false);
    RAISE 'accepted';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = pg_exception_detail;
    RETURN SQLSTATE || ' ' || coalesce(nullif(detail, ''), SQLERRM);
END $$;
CREATE FUNCTION strict_total(v int[], OUT state int, OUT n int) STRICT LANGUAGE sql RETURN (1, 1);
CREATE FUNCTION many(v int[]) RETURNS TABLE (state int, n int) LANGUAGE sql AS 'SELECT 1, 1';
CREATE FUNCTION bad_timer(v int[], OUT state int, OUT event_timer interval) LANGUAGE sql RETURN (1, interval '1 s');
SELECT refusal(format('SELECT %s FROM a GROUP BY k', item)) FROM unnest(ARRAY[
    'streaming.new_rows(v)',
    'running(streaming.new_rows(v), 0)',
    'count(*), streaming.watermark()',
    '(total(streaming.new_rows(ts), 0)).n',
    '(total(streaming.new_rows(v), streaming.state(0))).n',
    '(total(streaming.new_rows(v), second(streaming.fired_event_timer())::bigint)).n',
    '(total(streaming.new_rows(v), 0)).n, count(*)',
    '(total(streaming.new_rows(v), 0)).n, (total(streaming.new_rows(v), 1)).state',
    '(total(streaming.new_rows(v), (SELECT 1))).n',
    '(total(streaming.new_rows(streaming.state(1)), 0)).n',
    '(total(streaming.new_rows(DISTINCT v), 0)).n',
    '(pair(streaming.new_rows(v ORDER BY v), streaming.new_rows(v ORDER BY ts))).items',
    '(strict_total(streaming.new_rows(v))).n',
    '(many(streaming.new_rows(v))).n',
    '(bad_timer(streaming.new_rows(v))).state']) item;
SELECT refusal(replace(:'traced', 'BY k', 'BY ROLLUP (k)'));
SELECT refusal(:'traced', 'complete');
SELECT refusal(:'traced', source => streaming.source('a'));
SELECT refusal(:'traced', source => streaming.source('a', changes => 'retract'));
SELECT refusal('SELECT (echo(streaming.new_rows(v))).items FROM (SELECT v FROM a) s');
SELECT refusal('SELECT (echo(streaming.new_rows(n ORDER BY n))).items FROM (SELECT count(*) AS n FROM a GROUP BY k) s') ~ '^0A000';
DROP SCHEMA custom_state CASCADE;
