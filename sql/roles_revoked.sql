-- A query stops when its owner loses a right, and loses nothing.
\set ECHO none
\set schema roles_revoked
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
GRANT ALL ON SCHEMA roles_revoked TO PUBLIC;
CREATE ROLE regress_owner;
CREATE ROLE regress_group ROLE regress_owner;
CREATE ROLE regress_viewer;
GRANT USAGE ON SCHEMA streaming TO regress_owner;

CREATE SCHEMA in_source;
CREATE SCHEMA in_static;
CREATE SCHEMA in_function;
CREATE SCHEMA in_sink;
CREATE SEQUENCE numbers;
CREATE TABLE in_source.events (n bigint DEFAULT nextval('numbers'), k int DEFAULT 1, ts timestamptz DEFAULT now()) PARTITION BY LIST (k);
CREATE TABLE leaf PARTITION OF in_source.events DEFAULT;
CREATE DOMAIN word AS text;
CREATE TABLE in_static.labels AS SELECT 1 AS k, 'one'::word AS label, 'x' AS other;
CREATE TABLE hidden AS SELECT 1 AS k;
CREATE VIEW shown AS TABLE hidden;
CREATE TABLE invoked AS SELECT 1 AS k;
CREATE VIEW invoking WITH (security_invoker) AS TABLE invoked;
CREATE FUNCTION in_function.inlined(n bigint) RETURNS bigint IMMUTABLE RETURN n;
CREATE FUNCTION same(a int, b int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN a = b; END';
CREATE OPERATOR === (FUNCTION = same, LEFTARG = int, RIGHTARG = int);
CREATE FUNCTION clock(ts timestamptz) RETURNS timestamptz IMMUTABLE RETURN ts;
CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int);
CREATE TABLE in_sink.q (n bigint UNIQUE, label word, total int);
ALTER VIEW shown OWNER TO regress_viewer;
GRANT SELECT ON hidden TO regress_viewer;
GRANT USAGE ON SCHEMA in_source, in_static, in_function, in_sink TO regress_owner;
GRANT SELECT, TRIGGER ON in_source.events TO regress_group;
GRANT SELECT (k, label) ON in_static.labels TO regress_owner;
GRANT SELECT ON shown, invoking, invoked TO regress_owner;
GRANT ALL ON in_sink.q TO regress_owner;
CREATE VIEW expected AS SELECT n, 'one'::word, 1 FROM in_source.events;

SET ROLE regress_owner;
SELECT streaming.create_query('q', $$
    SELECT in_function.inlined(n) AS n, label, total(k)
    FROM in_source.events JOIN in_static.labels USING (k) JOIN shown USING (k) JOIN invoking USING (k)
    WHERE k === 1 GROUP BY 1, 2 $$,
    ARRAY[streaming.source('in_source.events', 'clock(ts)', '0')], sink => 'in_sink.q') IS NOT NULL;
RESET ROLE;

-- Takes a right from the running query, starts it again with a backlog, and gives the right back.
CREATE PROCEDURE withdraw(takes text, gives text, INOUT error text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    wait text := 'SELECT streaming.process_all_available(''q'')';
    delivered bigint;
BEGIN
    INSERT INTO in_source.events DEFAULT VALUES;
    COMMIT;
    EXECUTE wait;
    delivered := count(*) FROM in_sink.q;
    EXECUTE takes;
    COMMIT;
    INSERT INTO in_source.events DEFAULT VALUES;
    COMMIT;
    error := outcome(wait);
    PERFORM streaming.start_query('q');
    COMMIT;
    ASSERT outcome(wait) = error, 'a start ends in the same way';
    ASSERT delivered = (SELECT count(*) FROM in_sink.q), 'no row is delivered';
    EXECUTE gives;
    PERFORM streaming.start_query('q');
    COMMIT;
    EXECUTE wait;
    ASSERT NOT EXISTS ((TABLE expected EXCEPT ALL TABLE in_sink.q) UNION ALL (TABLE in_sink.q EXCEPT ALL TABLE expected)), 'nothing is lost';
END $$;
CREATE FUNCTION revoking(what text, whom text DEFAULT 'regress_owner') RETURNS text
    RETURN format('CALL withdraw(%L, %L)', format('REVOKE %s FROM %s', what, whom), format('GRANT %s TO %s', what, whom));

SELECT revoking('SELECT ON in_source.events', 'regress_group'), revoking('TRIGGER ON in_source.events', 'regress_group'),
       revoking('regress_group'), revoking('SELECT (label) ON in_static.labels'),
       revoking('SELECT ON shown'), revoking('SELECT ON hidden', 'regress_viewer'), revoking('SELECT ON invoked'),
       revoking('INSERT ON in_sink.q'), revoking('UPDATE ON in_sink.q'),
       revoking('USAGE ON SCHEMA in_source'), revoking('USAGE ON SCHEMA in_static'),
       revoking('USAGE ON SCHEMA in_function'), revoking('USAGE ON SCHEMA in_sink'),
       revoking('EXECUTE ON FUNCTION in_function.inlined', 'PUBLIC'), revoking('EXECUTE ON FUNCTION same', 'PUBLIC'),
       revoking('EXECUTE ON FUNCTION clock', 'PUBLIC'), revoking('EXECUTE ON FUNCTION total', 'PUBLIC'),
       revoking('USAGE ON TYPE word', 'PUBLIC') \gexec

-- Row security, also behind a view.
SELECT format('CALL withdraw(''ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY'', ''ALTER TABLE %1$s DISABLE ROW LEVEL SECURITY'')', name)
FROM unnest('{in_source.events, leaf, in_static.labels, hidden, invoked, in_sink.q}'::text[]) name \gexec

-- It does not apply to a table's owner unless it is forced, nor to one who bypasses it.
ALTER TABLE in_source.events OWNER TO regress_owner, ENABLE ROW LEVEL SECURITY;
CALL withdraw('ALTER TABLE in_source.events FORCE ROW LEVEL SECURITY', 'ALTER ROLE regress_owner BYPASSRLS');
CALL withdraw('ALTER ROLE regress_owner NOBYPASSRLS', 'ALTER ROLE regress_owner SUPERUSER');
CALL withdraw('ALTER ROLE regress_owner NOSUPERUSER', 'ALTER TABLE in_source.events DISABLE ROW LEVEL SECURITY');

-- A right that comes with owning the database.
SELECT format('ALTER DATABASE %I OWNER TO regress_owner', current_database()) AS give,
       format('ALTER DATABASE %I OWNER TO %I', current_database(), current_user) AS take \gset
:give;
GRANT SELECT ON shown TO pg_database_owner;
REVOKE SELECT ON shown FROM regress_owner;
CALL withdraw(:'take', 'GRANT SELECT ON shown TO regress_owner');
SELECT streaming.drop_query('q');

-- A query that is created under a static table's policies obeys them.  No condition sees what they, or a barrier, hide.
CREATE TABLE stream AS SELECT generate_series(1, 2) AS k;
CREATE TABLE secured (k, note) AS VALUES (1, 'open'), (2, 'secret');
ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
CREATE FUNCTION is_open(note text) RETURNS boolean LANGUAGE plpgsql COST 1000 AS $$BEGIN RETURN note = 'open'; END$$;
CREATE POLICY only_open ON secured USING (is_open(note));
CREATE VIEW barred WITH (security_barrier) AS SELECT * FROM secured WHERE is_open(note);
CREATE VIEW barred_stream WITH (security_barrier) AS SELECT * FROM stream JOIN secured USING (k) WHERE is_open(note);
GRANT SELECT, TRIGGER ON stream, secured, barred, barred_stream TO regress_owner;
SET ROLE regress_owner;
CREATE FUNCTION peek(note text) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.001 AS $$
BEGIN
    ASSERT note <> 'secret';
    RETURN true;
END $$;
CREATE TABLE cases AS
SELECT 'case_' || row_number() OVER () AS name, 'SELECT k, note FROM ' || rest AS query, vectorize
FROM unnest(ARRAY['stream JOIN secured USING (k) WHERE peek(note)', 'stream JOIN barred USING (k) WHERE peek(note)',
                  'barred_stream WHERE peek(note)', 'barred_stream GROUP BY k, note HAVING peek(note)']) rest,
     unnest('{on, off}'::text[]) vectorize;
SELECT count(streaming.create_query(name, query, ARRAY[streaming.source('stream')]))
FROM (SELECT *, set_config('streaming.vectorize', vectorize, true) FROM cases) c;
SELECT count(streaming.process_all_available(name)) FROM cases;
SELECT 'TABLE ' || name FROM cases \gexec
RESET ROLE;

-- A reset accepts new policies.  Whoever calls it, it deletes only what the owner may.
CREATE TABLE notes (k int, note text);
CREATE TABLE names (k, note) AS VALUES (1, 'open'), (2, 'secret');
GRANT SELECT, INSERT ON notes, names TO regress_owner;
SET ROLE regress_owner;
SELECT streaming.create_query('noted', 'SELECT * FROM stream JOIN names USING (k)', ARRAY[streaming.source('stream')], sink => 'notes') IS NOT NULL;
RESET ROLE;
SELECT streaming.process_all_available('noted');
SELECT outcome($$SELECT streaming.alter_query('noted', reset => true)$$);
GRANT DELETE ON notes TO regress_owner;
ALTER TABLE names ENABLE ROW LEVEL SECURITY;
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_open ON names USING (note = 'open');
CREATE POLICY only_open ON notes USING (note = 'open');
SELECT outcome($$SELECT streaming.alter_query('noted', reset => true)$$);
ALTER POLICY only_open ON notes USING (true);
SELECT streaming.alter_query('noted', reset => true);
SELECT streaming.process_all_available('noted');
TABLE notes;

DROP SCHEMA roles_revoked, in_source, in_static, in_function, in_sink CASCADE;
DROP OWNED BY regress_owner;
DROP ROLE regress_owner, regress_group, regress_viewer;
