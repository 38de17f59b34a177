/*
 * Which relations can be sources, and for whom.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "catalog/capture.h"
#include "catalog/table.h"
#include "source/table_source.h"

static void
refuse(Relation relation, int sqlstate, const char *detail, const char *hint)
{
	ereport(ERROR,
			(errcode(sqlstate),
			 errmsg("cannot use \"%s\" as a source", RelationGetRelationName(relation)),
			 errdetail_internal("%s", detail),
			 errhint("%s", hint)));
}

static bool
is_our_table(Relation relation)
{
	Oid relid = RelationGetRelid(relation);
	ListCell *cell;

	if (catalog_relid(RelationGetRelationName(relation)) != relid)
		return false;
	foreach(cell, captured_tables())
		if (((CapturedTable *) lfirst(cell))->change_log == relid)
			return true;
	return getExtensionOfObject(RelationRelationId, relid) == get_extension_oid("streaming", false);
}

static void
check_kind(Relation relation)
{
	const char *ordinary = "Stream from an ordinary or a partitioned table.";
	char kind = relation->rd_rel->relkind;

	if (kind == RELKIND_VIEW)
		refuse(relation, ERRCODE_WRONG_OBJECT_TYPE, "It is a view.",
			   "Name the table under it as the source. The query can still read it through the view.");
	if (kind == RELKIND_MATVIEW)
		refuse(relation, ERRCODE_WRONG_OBJECT_TYPE, "It is a materialized view, which gets no inserts.", ordinary);
	if (kind == RELKIND_FOREIGN_TABLE)
		refuse(relation, ERRCODE_WRONG_OBJECT_TYPE, "It is a foreign table, whose rows are inserted elsewhere.", ordinary);
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		refuse(relation, ERRCODE_WRONG_OBJECT_TYPE, "It is not a table.", ordinary);
	if (relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		refuse(relation, ERRCODE_WRONG_OBJECT_TYPE, "It is a temporary table, which other sessions cannot read.", ordinary);
	if (RelationGetRelid(relation) < FirstNormalObjectId || IsSystemRelation(relation))
		refuse(relation, ERRCODE_WRONG_OBJECT_TYPE, "It is a system table.", ordinary);
	if (is_our_table(relation))
		refuse(relation, ERRCODE_WRONG_OBJECT_TYPE, "It is internal to extension \"streaming\".", ordinary);
	if (kind == RELKIND_RELATION && find_inheritance_children(RelationGetRelid(relation), NoLock) != NIL)
		refuse(relation, ERRCODE_FEATURE_NOT_SUPPORTED, "Other tables inherit from it, and their rows would be missed.",
			   "Use a partitioned table, or stream from a child.");
}

static void
check_right(Relation relation, AclMode right, const char *name)
{
	if (pg_class_aclcheck(RelationGetRelid(relation), GetUserId(), right) != ACLCHECK_OK)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for table %s", RelationGetRelationName(relation)),
				 errdetail("A streaming query's owner needs SELECT and TRIGGER on its sources."),
				 errhint("GRANT %s ON %s TO %s.", name,
						 quote_qualified_identifier(get_namespace_name(RelationGetNamespace(relation)),
													RelationGetRelationName(relation)),
						 quote_identifier(GetUserNameFromId(GetUserId(), false)))));
}

void
table_source_check(Oid relid)
{
	Relation relation = try_relation_open(relid, AccessShareLock);

	if (relation == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("source table with OID %u does not exist", relid)));
	check_kind(relation);
	check_right(relation, ACL_SELECT, "SELECT");
	check_right(relation, ACL_TRIGGER, "TRIGGER");
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		refuse(relation, ERRCODE_INSUFFICIENT_PRIVILEGE,
			   "Its row security applies to the query's owner, and captured rows are not filtered by it.",
			   "Give the query to a role that bypasses row security on the table.");
	relation_close(relation, NoLock);
}
