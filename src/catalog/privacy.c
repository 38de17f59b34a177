/*
 * Keeping statements out of the extension's own tables.
 *
 * They hold the rows of all roles, unfiltered, and workers trust what they say.
 * They have no grants, but GRANT ON ALL TABLES IN SCHEMA, pg_read_all_data and
 * pg_write_all_data would open them.  Row security on them would fail every
 * dump by a backup role, so hooks add to the server's checks of rights.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "catalog/capture.h"
#include "catalog/privacy.h"
#include "catalog/table.h"

static ExecutorCheckPerms_hook_type next_hook;
static object_access_hook_type next_access_hook;

/*
 * Counts changes of schemas, of which the install script makes one.  Until the
 * next, statements in a database without the extension need not look for it.
 */
static uint64 schema_changes = 1;
static uint64 absent_at;

static void
count_schema_change(Datum arg, int cache, uint32 hash)
{
	schema_changes++;
}

static bool
is_our_schema(Oid schema)
{
	uint64 changes = schema_changes;

	if (absent_at != changes && !OidIsValid(catalog_schema()))
		absent_at = changes;
	return absent_at != changes && schema == catalog_schema();
}

bool
catalog_is_internal_table(Oid relid)
{
	ListCell *cell;

	if (get_rel_namespace(relid) != catalog_schema() || get_rel_relkind(relid) != RELKIND_RELATION || !catalog_is_installed())
		return false;
	foreach(cell, captured_tables())
	{
		if (((CapturedTable *) lfirst(cell))->change_log == relid)
			return true;
	}
	return getExtensionOfObject(RelationRelationId, relid) == get_extension_oid("streaming", false);
}

/* A table whose row security applies to the role, or InvalidOid. */
static Oid
find_row_secured_table(Oid role)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, NULL, 0, NULL);
	Oid found = InvalidOid;
	HeapTuple tuple;

	while (!OidIsValid(found) && (tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (class->relrowsecurity && check_enable_rls(class->oid, role, true) == RLS_ENABLED)
			found = class->oid;
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return found;
}

/* Why the role may not read our tables, or NULL if it could read all their rows elsewhere too. */
static const char *
objection_to_reading(Oid role)
{
	if (has_rolreplication(role))
		return NULL;
	if (!has_privs_of_role(role, ROLE_PG_READ_ALL_DATA))
		return "It holds the rows of all roles, so a grant on it is not enough.";

	Oid secured = has_bypassrls_privilege(role) ? InvalidOid : find_row_secured_table(role);

	return OidIsValid(secured) ? psprintf("It could hold rows that the row security of table \"%s\" hides.", get_rel_name(secured)) : NULL;
}

static bool
check_access(Oid relid, AclMode wanted, Oid as_role, bool report)
{
	Oid role = OidIsValid(as_role) ? as_role : GetUserId();
	HeapTuple tuple = wanted != 0 && relid >= FirstNormalObjectId ? SearchSysCache1(RELOID, ObjectIdGetDatum(relid)) : NULL;
	int32 column;

	if (tuple == NULL)
		return true;

	Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);
	Oid owner = class->relowner;
	Oid schema = class->relnamespace;
	bool is_toast = class->relkind == RELKIND_TOASTVALUE;

	ReleaseSysCache(tuple);

	/* A TOAST table depends on its table as an identity column's sequence does. */
	if (is_toast ? !sequenceIsOwned(relid, DEPENDENCY_INTERNAL, &relid, &column) : !is_our_schema(schema))
		return true;
	if (has_privs_of_role(role, owner) || !catalog_is_internal_table(relid))
		return true;

	const char *objection = wanted == ACL_SELECT ? objection_to_reading(role) : "Only the extension writes to it.";

	if (objection != NULL && report)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", get_rel_name(relid)),
				errdetail_internal("%s", objection),
				errhint("Use the views and functions of extension \"streaming\". "
						"A role that makes backups needs pg_read_all_data, and BYPASSRLS if any table has row security."));
	return objection == NULL;
}

#if PG_VERSION_NUM >= 160000
static bool
check_statement(List *range_table, List *permissions, bool report)
{
	ListCell *cell;

	foreach(cell, permissions)
	{
		const RTEPermissionInfo *entry = lfirst(cell);

		if (!check_access(entry->relid, entry->requiredPerms, entry->checkAsUser, report))
			return false;
	}
	return next_hook == NULL || next_hook(range_table, permissions, report);
}
#else
static bool
check_statement(List *range_table, bool report)
{
	ListCell *cell;

	foreach(cell, range_table)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && !check_access(entry->relid, entry->requiredPerms, entry->checkAsUser, report))
			return false;
	}
	return next_hook == NULL || next_hook(range_table, report);
}
#endif

static void
check_truncate(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (access == OAT_TRUNCATE)
		check_access(object, ACL_TRUNCATE, InvalidOid, true);
	if (next_access_hook != NULL)
		next_access_hook(access, class, object, column, arg);
}

void
privacy_install_hook(void)
{
	CacheRegisterSyscacheCallback(NAMESPACEOID, count_schema_change, (Datum) 0);
	next_hook = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = check_statement;
	next_access_hook = object_access_hook;
	object_access_hook = check_truncate;
}
