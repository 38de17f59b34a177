/*
 * Which relations can be sources, and for whom.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "capture/partitions.h"
#include "catalog/privacy.h"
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
	if (catalog_is_internal_table(RelationGetRelid(relation)))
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

/* A SELECT of the parent ignores a partition's policies, but whoever enables them expects its rows to stay hidden. */
static void
check_row_security(Relation relation)
{
	Oid relid = RelationGetRelid(relation);
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		Oid table = lfirst_oid(cell);

		if (check_enable_rls(table, InvalidOid, true) != RLS_ENABLED)
			continue;
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot use \"%s\" as a source under row security", RelationGetRelationName(relation)),
				errdetail("The policies of table \"%s\" apply to the query's owner, and captured rows are not filtered by them.",
						  get_rel_name(table)),
				errhint("Give the query to a role that bypasses row security on the table."));
	}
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
	check_row_security(relation);
	relation_close(relation, NoLock);
}

void
table_source_check_retractable(Relation relation)
{
	Oid unlogged = partition_find_unlogged(RelationGetRelid(relation));
	Oid detaching = partition_find_detaching(RelationGetRelid(relation));

	if (OidIsValid(unlogged))
		refuse(relation, ERRCODE_FEATURE_NOT_SUPPORTED,
			   psprintf("Table \"%s\" is unlogged: a crash would empty it, and the result would keep its rows.", get_rel_name(unlogged)),
			   "Use ALTER TABLE ... SET LOGGED.");

	/* Its writers are not locked out, though its rows still count. */
	if (OidIsValid(detaching))
		refuse(relation, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			   psprintf("Its partition \"%s\" is being detached.", get_rel_name(detaching)),
			   "Wait for that, or complete it with ALTER TABLE ... DETACH PARTITION ... FINALIZE.");
}
