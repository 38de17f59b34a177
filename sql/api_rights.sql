-- Who may do what with a query, and what DDL does to it.
\set ECHO none
\set schema api_rights
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
CREATE ROLE regress_api_owner;
CREATE ROLE regress_api_other;
CREATE ROLE regress_api_monitor IN ROLE pg_monitor;
GRANT USAGE ON SCHEMA streaming TO regress_api_owner, regress_api_other;
GRANT ALL ON SCHEMA api_rights TO PUBLIC;
CREATE TABLE t (v text);
GRANT SELECT, TRIGGER ON t TO regress_api_owner;

SET ROLE regress_api_owner;
SELECT streaming.create_query('q', 'SELECT v::int, current_user::text AS who FROM t') IS NOT NULL;
RESET ROLE;
INSERT INTO t VALUES ('1');
SELECT streaming.process_all_available('q');
SELECT *, (SELECT relowner::regrole FROM pg_class WHERE oid = 'q'::regclass) FROM q;

-- A right that is taken away stops the query at its next batch.
REVOKE SELECT ON t FROM regress_api_owner;
INSERT INTO t VALUES ('2');
SELECT outcome($$SELECT streaming.process_all_available('q')$$);
GRANT SELECT ON t TO regress_api_owner;
SELECT streaming.start_query('q') IS NOT NULL;
SELECT streaming.process_all_available('q');

-- The sink's columns are followed through renames.
ALTER TABLE q RENAME TO renamed;
ALTER TABLE renamed RENAME v TO w;
ALTER TABLE renamed ADD v text DEFAULT 'added';
INSERT INTO t VALUES ('3');
SELECT streaming.process_all_available('q');
SELECT * FROM renamed ORDER BY w;
\set VERBOSITY sqlstate
DROP TABLE renamed;
ALTER TABLE renamed DROP w;
DROP TABLE t;
INSERT INTO t VALUES ('secret');
SELECT streaming.await_termination('q');
\set VERBOSITY default

-- pg_monitor watches, but sees no text that may quote a row.  Others see nothing.
CREATE VIEW calls AS SELECT 'SELECT streaming.' || call AS command FROM unnest(ARRAY[
    $$last_progress('q')$$, $$recent_progress('q')$$, $$explain('q')$$, $$read_state('q')$$, $$start_query('q')$$, $$stop_query('q')$$,
    $$drop_query('q')$$, $$process_all_available('q')$$, $$await_termination('q')$$, $$advance_watermark('q', now())$$]) call;
CREATE VIEW seen AS
SELECT (SELECT count(*) FROM streaming.queries) AS queries, (SELECT count(*) FROM streaming.progress) AS batches,
       (SELECT count(*) FROM streaming.source_progress) AS sources, (SELECT count(*) FROM streaming.offset_log) AS offsets,
       (SELECT count(*) FROM streaming.commit_log) AS commits;
GRANT SELECT ON calls, seen TO PUBLIC;
SELECT query FROM streaming.query_definitions \gset
SET ROLE regress_api_owner;
SELECT owner, state, status_message, lag_rows, error_sqlstate, error_message FROM streaming.queries;
SET ROLE regress_api_monitor;
SELECT owner, state, status_message, lag_rows, error_sqlstate, error_message FROM streaming.queries;
TABLE seen;
SELECT command, left(outcome(command), 5) FROM calls;
SET ROLE regress_api_other;
TABLE seen;
SELECT command, left(outcome(command), 5) FROM calls;
SELECT streaming.backlog(:query), outcome('TABLE streaming.query_runs');
RESET ROLE;

-- CASCADE removes the query, running or not, and leaves nothing behind.
SELECT count(streaming.create_query(name, 'SELECT count(*) FROM t')) FROM unnest('{by_sink, by_source}'::text[]) name;
SELECT streaming.process_all_available('by_sink'), streaming.process_all_available('by_source');
DROP TABLE by_sink CASCADE;
SELECT name FROM streaming.queries ORDER BY name;
DROP OWNED BY regress_api_owner, regress_api_other;
SELECT name FROM streaming.queries;
DROP TABLE t CASCADE;
SELECT count(*) FROM streaming.query_definitions
UNION ALL SELECT count(*) FROM streaming.query_starts
UNION ALL SELECT count(*) FROM streaming.query_runs
UNION ALL SELECT count(*) FROM streaming.batch_offsets
UNION ALL SELECT count(*) FROM streaming.batch_commits
UNION ALL SELECT count(*) FROM streaming.state_pieces
UNION ALL SELECT count(*) FROM pg_views WHERE schemaname = 'streaming' AND viewname ~ '\d';
TABLE by_source;

DROP SCHEMA api_rights CASCADE;
DROP ROLE regress_api_owner, regress_api_other, regress_api_monitor;
