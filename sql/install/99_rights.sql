
-- Rights on what this script has made must not depend on ALTER DEFAULT PRIVILEGES.

-- The tables hold every role's rows.  All that others may do is read the views.
DO $$
DECLARE
    relation regclass;
    grantee text;
    privilege text;
BEGIN
    FOR relation, grantee, privilege IN
        SELECT c.oid, CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, a.privilege_type
        FROM pg_extension e
        JOIN pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
        JOIN pg_class c ON d.classid = c.tableoid AND d.objid = c.oid
        CROSS JOIN aclexplode(c.relacl) a
        WHERE e.extname = 'streaming' AND a.grantee <> c.relowner
          AND (c.relkind, a.privilege_type, a.grantee) <> ('v', 'SELECT', 0)
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %s', privilege, relation, grantee);
    END LOOP;
END
$$;
REVOKE ALL ON streaming.watched_batches FROM PUBLIC;

-- pg_stats would show their values to any role that has a grant.  Plans need only the keys.
DO $$
DECLARE
    relation regclass;
    attribute name;
BEGIN
    FOR relation, attribute IN
        SELECT c.oid, a.attname
        FROM pg_extension e
        JOIN pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
        JOIN pg_class c ON d.classid = c.tableoid AND d.objid = c.oid AND c.relkind = 'r'
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
        WHERE e.extname = 'streaming'
          AND NOT EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey))
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', relation, attribute);
    END LOOP;
END
$$;

-- A function checks its caller itself and is for all, unless this script has revoked it,
-- which pg_init_privs shows.  Writers need capture() to create a partition.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH routines AS (
            SELECT p.oid::regprocedure AS name, proacl, proowner,
                   EXISTS (SELECT FROM pg_init_privs WHERE classoid = p.tableoid AND objoid = p.oid) AS revoked
            FROM pg_extension e
            JOIN pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
            JOIN pg_proc p ON d.classid = p.tableoid AND d.objid = p.oid
            WHERE e.extname = 'streaming')
        SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', name) FROM routines WHERE NOT revoked AND proacl IS NOT NULL
        UNION ALL
        SELECT format('REVOKE EXECUTE ON ROUTINE %s FROM %s', name, grantee::regrole)
        FROM routines, aclexplode(proacl) WHERE revoked AND grantee NOT IN (0, proowner)
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
