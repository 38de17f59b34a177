-- All that the extension offers, with its rights.  Whoever adds to these lists must check the newcomer's guards.
\set ECHO none
\set schema roles_surface
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
\pset null NULL
\set ECHO all
GRANT ALL ON SCHEMA roles_surface TO PUBLIC;
CREATE ROLE regress_stranger;
GRANT USAGE ON SCHEMA streaming TO regress_stranger;
CREATE VIEW members AS
SELECT classid, objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid WHERE extname = 'streaming' AND deptype = 'e';
CREATE VIEW functions AS SELECT p.* FROM pg_proc p JOIN members ON classid = p.tableoid AND objid = p.oid;
GRANT SELECT ON functions TO PUBLIC;

-- Relations, and what a role with USAGE may do.  A view that reads a table must be a barrier.
SELECT relkind, relname, CASE WHEN reloptions @> '{security_barrier=true}' THEN 'barrier' ELSE '' END,
       ARRAY(SELECT p FROM unnest('{SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER}'::text[]) p
             WHERE has_table_privilege('regress_stranger', c.oid, p))
FROM pg_class c JOIN members ON classid = c.tableoid AND objid = c.oid ORDER BY 1, 2;

-- No function runs as its owner, or looks a name up in its caller's path.
SELECT proname FROM functions JOIN pg_language l ON l.oid = prolang
WHERE prosecdef OR proleakproof OR (lanname NOT IN ('c', 'internal') AND prosqlbody IS NULL
                                    AND NOT coalesce(proconfig, '{}') @> '{"search_path=pg_catalog, pg_temp"}');

-- Calls each function with another role's query, and with NULL or an extreme for its other arguments.
CREATE TABLE t (ts timestamptz);
INSERT INTO t VALUES (now());
SELECT streaming.create_query('q', 'TABLE t', ARRAY[streaming.source('t', 'ts', '0')]) IS NOT NULL;
SELECT streaming.process_all_available('q');
CREATE TABLE samples (type regtype, fitting text, extreme text);
INSERT INTO samples VALUES
    ('text', 'q', ''), ('integer', (SELECT query FROM streaming.query_definitions), '-2147483648'),
    ('bigint', '0', '-9223372036854775808'), ('boolean', 'true', 'false'), ('interval', '1 second', '-178000000 years'),
    ('timestamptz', '2020-01-01', '294276-01-01'), ('timestamp', '2020-01-01', '4713-01-01 BC'), ('float8', '1', 'NaN'),
    ('regclass', 't', '4294967295'), ('jsonb', '{}', '[]');
GRANT SELECT ON samples TO PUBLIC;
CREATE FUNCTION answer(function oid, kind text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    has_result boolean;
BEGIN
    EXECUTE (SELECT format('SELECT bool_or(concat(r) !~ ''^[(,)]*$'') FROM (SELECT streaming.%I(%s)) t (r)', proname,
                           (SELECT string_agg(format('%L::%s', CASE kind WHEN 'fitting' THEN fitting WHEN 'extreme' THEN extreme END,
                                                     replace(a.type::regtype::text, 'anyelement', 'int')), ', ' ORDER BY place)
                            FROM unnest(proargtypes::oid[]) WITH ORDINALITY a (type, place) LEFT JOIN samples s ON s.type = a.type))
             FROM pg_proc WHERE oid = function) INTO has_result;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN
        RETURN CASE WHEN has_result THEN 'value' ELSE 'nothing' END;
    WHEN OTHERS OR query_canceled THEN
        RETURN SQLSTATE;
END $$;
SET ROLE regress_stranger;
SELECT proname, answer(oid, 'fitting'), answer(oid, 'null'), answer(oid, 'extreme') FROM functions WHERE provolatile <> 'i' ORDER BY 1;

-- Those that read nothing need only end without an internal error.
SELECT proname, bool_and(answer(oid, kind) !~ '^XX') FROM functions, unnest('{fitting, null, extreme}'::text[]) kind
WHERE provolatile = 'i' GROUP BY 1 ORDER BY 1;

RESET ROLE;

-- The owner cannot change anything in a read-only transaction.
SELECT streaming.stop_query('q');
BEGIN READ ONLY;
SELECT proname, answer(oid, 'fitting') FROM functions WHERE provolatile = 'v' ORDER BY 1;
COMMIT;

DROP SCHEMA roles_surface CASCADE;
DROP OWNED BY regress_stranger;
DROP ROLE regress_stranger;
