
-- The rest of this script must find only the server's own operators and casts.
SET LOCAL search_path = pg_catalog, pg_temp;

-- A role that can create in our schema could overload a function there, and so run
-- its code as whoever calls ours.  The schema's owner could also drop change logs.
DO $$
DECLARE
    schema pg_namespace := (SELECT n FROM pg_namespace n WHERE nspname = 'streaming');
    planted text;
    grantee text;
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE oid = schema.nspowner) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "streaming" must belong to a superuser',
            DETAIL = format('It belongs to role %s.', schema.nspowner::regrole),
            HINT = 'Rename or drop the schema, or run ALTER SCHEMA streaming OWNER TO CURRENT_USER.';
    END IF;

    SELECT pg_describe_object(d.classid, d.objid, 0) INTO planted
    FROM pg_depend d
    JOIN pg_shdepend s USING (classid, objid)
    JOIN pg_database b ON b.oid = s.dbid AND b.datname = current_database()
    JOIN pg_roles r ON r.oid = s.refobjid AND s.deptype = 'o'
    WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = schema.oid AND NOT r.rolsuper;
    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "streaming" must hold only objects of superusers',
            DETAIL = format('It holds %s.', planted),
            HINT = 'Drop that object, or move it to another schema.';
    END IF;

    FOR grantee IN
        SELECT DISTINCT CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM aclexplode(schema.nspacl) a
        WHERE a.privilege_type = 'CREATE' AND a.grantee <> schema.nspowner
    LOOP
        EXECUTE format('REVOKE CREATE ON SCHEMA streaming FROM %s CASCADE', grantee);
    END LOOP;
END
$$;
