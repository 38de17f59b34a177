-- Option rejects: its table, and the form of the rows in it.
\set ECHO none
\set schema rejects
\i sql/include/begin.sql
\i sql/include/outcome.sql
\pset null NULL
SET TimeZone = 'UTC';
\set ECHO all
CREATE TABLE t (ts timestamptz, id int, note text);
CREATE FUNCTION create_on_t(name text, rejects jsonb) RETURNS void LANGUAGE sql AS $f$
    SELECT streaming.create_query(name, $$SELECT window_start, count(*) FROM t, streaming.tumble(ts, '1 minute') GROUP BY 1$$,
                                  ARRAY[streaming.source('t', 'ts', '0')], options => jsonb_build_object('rejects', rejects))
$f$;

-- Tables that cannot serve.
CREATE TABLE lacking (batch_id bigint, reason text, data jsonb);
CREATE TABLE mistyped (batch_id bigint, reason text, error_message text, data int);
CREATE VIEW a_view AS SELECT 1 AS batch_id, '' AS reason, '' AS error_message, '{}'::jsonb AS data;
SELECT name, outcome(format('SELECT create_on_t(''q'', %L)', name))
FROM jsonb_array_elements('["t", "q", "lacking", "mistyped", "a_view", "", "two words", "pg_temp.x", "nowhere.x", "streaming.x", true, ["x"]]') name;

-- It is created, and gets whole rows.  An adopted one needs only four columns.
CREATE TABLE own (id serial, data json, error_message text, reason varchar(5), batch_id int);
SELECT create_on_t('q', '" Rejects.\"Bad Rows\" "'), create_on_t('r', '"OWN"'), create_on_t('s', '"\"Bad Rows\""');
SELECT name, rejects FROM streaming.queries ORDER BY 1;
INSERT INTO t VALUES ('2020-01-01 01:00', 1, 'in time');
SELECT streaming.process_all_available(name) FROM streaming.queries;
INSERT INTO t VALUES ('2020-01-01 00:00', 2, 'late'), (NULL, 3, 'no time');
SELECT streaming.process_all_available(name) FROM streaming.queries;
SELECT * FROM "Bad Rows" ORDER BY query_name;
TABLE own;

-- The query depends on it, and follows renames.
SELECT outcome('DROP TABLE own'), outcome('ALTER TABLE own DROP data'), outcome('ALTER TABLE t DROP note');
SELECT outcome($$SELECT streaming.create_query('back', $q$SELECT now() AS ts FROM own$q$, sink => 't')$$);
ALTER TABLE own RENAME TO renamed;
ALTER TABLE renamed RENAME data TO payload;
ALTER TABLE t RENAME note TO remark;
ALTER TABLE t ADD extra int;
SELECT streaming.alter_query('r', options => '{"retain_batches": 5}');
INSERT INTO t VALUES ('2020-01-01 00:00', 4, 'before', 4);
SELECT streaming.process_all_available(name) FROM streaming.queries;

-- A column that was added is captured once the option is given again.
SELECT streaming.alter_query('r', options => '{"rejects": "renamed"}');
INSERT INTO t VALUES ('2020-01-01 00:00', 5, 'after', 5);
SELECT streaming.process_all_available(name) FROM streaming.queries;
SELECT payload FROM renamed ORDER BY id;

-- A reset deletes the query's own rows, and the table goes with its last query.
SELECT streaming.alter_query('q', reset => true), streaming.alter_query('r', reset => true);
SELECT query_name, count(*), (SELECT count(*) FROM renamed) FROM "Bad Rows" GROUP BY 1;
SELECT streaming.drop_query('q', drop_sink => true);
SELECT to_regclass('"Bad Rows"');
SELECT streaming.drop_query('s', drop_sink => true);
SELECT to_regclass('"Bad Rows"');

-- Without the option the table and the columns are free again.
SELECT streaming.alter_query('r', options => '{"rejects": null}');
DROP TABLE renamed;
ALTER TABLE t DROP extra;
SELECT streaming.process_all_available('r');

-- Rows that waited from before the option lack what the query does not read.
SELECT streaming.stop_query('r');
INSERT INTO t VALUES ('2020-01-01 00:00', 6, 'waited');
SET client_min_messages = notice;
SELECT streaming.alter_query('r', options => '{"rejects": "bad"}');
SET client_min_messages = warning;
INSERT INTO t VALUES ('2020-01-01 00:00', 7, 'whole');
\set filtered '$$SELECT window_start, count(*) FROM t, streaming.tumble(ts, ''1 minute'') WHERE id > 0 GROUP BY 1$$'
SELECT outcome(format('SELECT streaming.alter_query(''r'', %L)', :filtered));
SELECT streaming.start_query('r') IS NOT NULL;
SELECT streaming.process_all_available('r');
SELECT data FROM bad ORDER BY data->'id';
SELECT streaming.alter_query('r', :filtered);
DROP TABLE bad CASCADE;
SELECT count(*) FROM streaming.queries;

-- Values come back unchanged, whatever the settings of the query and of the reader.
CREATE TYPE pair AS (a float8, b jsonb);
CREATE DOMAIN list AS int[];
CREATE TABLE wide (ts timestamptz, id int, f float8, r real, n numeric, b bytea, i interval, d date, l timestamp, s text,
                   a float8[], m text[], o list[], p pair, ps pair[], g tstzrange, j jsonb, js jsonb[], k json, "Odd name" bool);
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
SET extra_float_digits = -5;
SELECT streaming.create_query('w', 'SELECT DISTINCT ts FROM wide', ARRAY[streaming.source('wide', 'ts', '0')], options => '{"rejects": "bad"}') AS id \gset
SET DateStyle = 'ISO, MDY';
RESET IntervalStyle;
RESET extra_float_digits;
INSERT INTO wide (ts, id) VALUES ('2021-01-01', 0);
SELECT streaming.process_all_available('w');
INSERT INTO wide VALUES
    ('2020-03-04 05:06:07.000008', 1, 0.1::float8 + 0.2, 1.1754944e-38, 1.500, '\x00ff', '-1 day 02:00', '2020-03-04', '2020-03-04 BC', E'"\\é\n',
     '{1e300,NaN,-0,NULL}', '{{a,b},{"c d",NULL}}', '{"{1,2}","{3}"}', '(-0,null)', '{"(1,{})","(,)",NULL}', '[2020-03-04,2020-04-03)',
     '{"a": null}', '{null,"null","[1]"}', '[1, 2]', true),
    ('-infinity', 2, '-0', 'NaN', '-Infinity', '', '-1 month -1 day', 'infinity', 'infinity', '',
     '[0:1]={1,2}', '{}', '{}', '(,)', '{}', 'empty', '"text"', '{}', '"text"', false);
INSERT INTO wide (ts, id, j, k, s) VALUES ('2020-01-01', 3, NULL, NULL, NULL), ('2020-01-01', 4, 'null', NULL, E'"\\'),
                                          ('2020-01-01', 5, NULL, '{"b":1,"b":2}', ''), ('2020-01-01', 6, NULL, '"\u0000"', NULL);
SELECT streaming.process_all_available('w');
SELECT id, jsonb_populate_record(NULL::wide, data)::text = wide::text AS by_data, row_literal::wide::text = wide::text AS by_literal
FROM bad JOIN wide ON id = (data->'id')::int ORDER BY id;

SELECT streaming.drop_query('w');

-- The hint offers on_error for each class of error that it gets past, and not where it is of no use.
CREATE FUNCTION raise_state(state text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'refused' USING ERRCODE = state;
END $$;
CREATE TABLE states (state text);
CREATE TABLE refusing (batch_id bigint CHECK (batch_id < 0), reason text, error_message text, data jsonb);
CREATE PROCEDURE fail_with(state text, options jsonb DEFAULT '{}') LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE states;
    INSERT INTO states VALUES (state);
    PERFORM streaming.create_query('h', 'SELECT raise_state(state) FROM states', options => options);
    COMMIT;
    PERFORM outcome('SELECT streaming.process_all_available(''h'')');
    RAISE INFO '%', (SELECT concat_ws(' ', error_sqlstate, error_message, substring(error_hint FROM 'on_error|Mend the rejects table')) FROM streaming.queries);
    PERFORM streaming.drop_query('h', drop_sink => true);
END $$;
SELECT format('CALL fail_with(%L)', state) FROM unnest('{21000,22012,23514,44000,P0001,42501}'::text[]) state \gexec
CALL fail_with('22012', '{"on_error": "skip", "rejects": "refusing"}');
DROP SCHEMA rejects CASCADE;
