/*
 * Storing and reading definitions as views.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/table.h"
#include "catalog/view.h"

static List *
column_definitions(const Query *query)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		Node *expr = (Node *) entry->expr;

		if (entry->resjunk)
			continue;
		if (get_typtype(exprType(expr)) == TYPTYPE_PSEUDO)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					 errmsg("column \"%s\" has pseudo-type %s", entry->resname, format_type_be(exprType(expr))),
					 errhint("Cast it to a type that a table can hold, or use to_jsonb().")));
		if (type_is_collatable(exprType(expr)) && !OidIsValid(exprCollation(expr)))
			ereport(ERROR,
					(errcode(ERRCODE_INDETERMINATE_COLLATION),
					 errmsg("column \"%s\" has no single collation", entry->resname),
					 errhint("Give it one with COLLATE.")));
		columns = lappend(columns, makeColumnDef(entry->resname, exprType(expr), exprTypmod(expr), exprCollation(expr)));
	}
	return columns;
}

void
relation_revoke_all(Oid relid)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	bool isnull;

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for relation %u", relid);

	Datum acl = heap_getattr(tuple, Anum_pg_class_relacl, RelationGetDescr(classes), &isnull);

	if (!isnull)
	{
		Datum values[Natts_pg_class] = {0};
		bool only_acl[Natts_pg_class] = {[Anum_pg_class_relacl - 1] = true};
		Oid *grantees;
		int count = aclmembers(DatumGetAclP(acl), &grantees);

		updateAclDependencies(RelationRelationId, relid, 0, ((Form_pg_class) GETSTRUCT(tuple))->relowner,
							  count, grantees, 0, NULL);
		catalog_update(classes, tuple, values, only_acl, only_acl);
		CommandCounterIncrement();
	}
	table_close(classes, RowExclusiveLock);
}

/* The end of the session would drop the view, and no event trigger would hear of it. */
static void
refuse_temporary_objects(Oid view)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(RewriteRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_rewrite_oid(view, ViewSelectRuleName, false)));

	SysScanDesc scan = systable_beginscan(dependencies, DependDependerIndexId, true, NULL, lengthof(keys), keys);

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);
		ObjectAddress used = {dependency->refclassid, dependency->refobjid, 0};

		if (is_objectclass_supported(used.classId) && isAnyTempNamespace(get_object_namespace(&used)))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("a streaming query cannot use a temporary %s", getObjectTypeDescription(&used, false)),
					 errdetail("The query would be lost when this session ends."),
					 errhint("Create it in an ordinary schema.")));
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
}

Oid
view_create(const char *name, Query *query)
{
	CreateStmt *statement = makeNode(CreateStmt);
	ObjectAddress extension;
	Oid user;
	int security;

	statement->relation = makeRangeVar(get_namespace_name(catalog_schema()), pstrdup(name), -1);
	statement->tableElts = column_definitions(query);

	/* Otherwise a grant on all of the schema's tables would lend the owner's rights. */
	statement->options = list_make1(makeDefElem("security_invoker", (Node *) makeString("true"), -1));

	/* Users have no right to create in our schema.  An abort restores the user. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(catalog_owner(), security | SECURITY_LOCAL_USERID_CHANGE);

	ObjectAddress view = DefineRelation(statement, RELKIND_VIEW, user, NULL, NULL);

	CommandCounterIncrement();
	SetUserIdAndSecContext(user, security);

	relation_revoke_all(view.objectId);
	StoreViewQuery(view.objectId, copyObject(query), false);
	ObjectAddressSet(extension, ExtensionRelationId, get_extension_oid("streaming", false));
	recordDependencyOn(&view, &extension, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
	refuse_temporary_objects(view.objectId);
	return view.objectId;
}

Query *
view_read(Oid view)
{
	Relation relation = relation_open(view, AccessShareLock);

	if (relation->rd_rel->relkind != RELKIND_VIEW)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a view", RelationGetRelationName(relation))));

	Query *query = copyObject(get_view_query(relation));

	relation_close(relation, NoLock);
	return query;
}

void
relation_drop_if_exists(Oid relid)
{
	ObjectAddress relation;

	LockRelationOid(relid, AccessExclusiveLock);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return;
	ObjectAddressSet(relation, RelationRelationId, relid);
	performDeletion(&relation, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

char *
relation_qualified_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));
}
