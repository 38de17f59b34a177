
-- The tables above hold every role's rows, so default privileges must not apply to them.
DO $$
DECLARE
	relation regclass;
	grantee text;
BEGIN
	FOR relation, grantee IN
		SELECT DISTINCT c.oid, CASE WHEN a.grantee = 0::oid THEN 'PUBLIC' ELSE a.grantee::regrole::text END
		FROM pg_catalog.pg_extension e
		JOIN pg_catalog.pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
		JOIN pg_catalog.pg_class c ON d.classid = c.tableoid AND d.objid = c.oid
		CROSS JOIN pg_catalog.aclexplode(c.relacl) a
		WHERE e.extname = 'streaming' AND a.grantee <> c.relowner
	LOOP
		EXECUTE 'REVOKE ALL ON ' || relation::text || ' FROM ' || grantee;
	END LOOP;
END
$$;
