/*
 * Creates a table to be a sink, or adopts one that exists.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/citus.h"
#include "catalog/table.h"
#include "runtime/compat.h"
#include "sink/key_index.h"
#include "sink/shards.h"
#include "sink/statement.h"

/* Room on each page for a new version of every row, so that updates touch no index. */
#define KEYED_FILLFACTOR 50

static void
check_schema(Oid schema, const char *name, const char *noun)
{
	if (isAnyTempNamespace(schema))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot use temporary table \"%s\" as a %s", name, noun),
				errdetail("A streaming query runs in a process of its own, which cannot reach a session's temporary tables."),
				errhint("Use a permanent table."));

	if (IsCatalogNamespace(schema) || IsToastNamespace(schema) || schema == catalog_schema())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot use table \"%s\" in schema \"%s\" as a %s", name, get_namespace_name(schema), noun),
				errhint("Name a %s in a schema of your own.", noun));
}

static void
check_kind(Relation relation, const char *noun)
{
	const char *name = RelationGetRelationName(relation);
	char kind = relation->rd_rel->relkind;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot use relation \"%s\" as a %s", name, noun),
				errdetail_relkind_not_supported(kind),
				errhint("Name a table, or one that does not exist yet."));

	check_schema(RelationGetNamespace(relation), name, noun);
}

char *
sink_column_type(Form_pg_attribute column)
{
	Oid element = get_element_type(column->atttypid);

	if (get_typtype(OidIsValid(element) ? element : column->atttypid) == TYPTYPE_PSEUDO)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot store column \"%s\" of pseudo-type %s in a sink",
					   NameStr(column->attname), format_type_be(column->atttypid)),
				errhint("Cast the column to a type that a table can hold, such as text or a composite type."));

	char *type = format_type_extended(column->atttypid, column->atttypmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);

	if (OidIsValid(column->attcollation) && column->attcollation != get_typcollation(column->atttypid))
		return psprintf("%s COLLATE %s", type, generate_collation_name(column->attcollation));
	return type;
}

/* Matches columns by name.  The table stays locked, but is closed again for the sake of DDL. */
static SinkTarget *
describe_table(Oid relid, const SinkSpec *spec)
{
	Relation relation = relation_open(relid, AccessShareLock);
	AttrNumber *attnums = palloc(spec->columns->natts * sizeof(AttrNumber));
	SinkTarget *target;

	check_kind(relation, sink_noun(spec));
	for (int i = 0; i < spec->columns->natts; i++)
		attnums[i] = get_attnum(relid, NameStr(TupleDescAttr(spec->columns, i)->attname));
	target = sink_target_create(relation, spec, attnums);
	relation_close(relation, NoLock);
	return target;
}

Oid
sink_table_create(RangeVar *name, const SinkSpec *spec)
{
	Oid schema = RangeVarGetCreationNamespace(name);
	char *qualified = quote_qualified_identifier(get_namespace_name(schema), name->relname);
	StringInfoData sql;
	Oid relid;

	check_schema(schema, name->relname, sink_noun(spec));
	if (OidIsValid(get_relname_relid(name->relname, schema)))
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists", name->relname),
				errhint("To write to that table, name it in the sink argument. Otherwise choose another name."));

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE TABLE %s (", qualified);
	for (int i = 0; i < spec->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(spec->columns, i);

		appendStringInfo(&sql, "%s%s %s", i == 0 ? "" : ", ", quote_identifier(NameStr(column->attname)), sink_column_type(column));
	}
	appendStringInfoChar(&sql, ')');
	if (spec->method == SINK_BY_KEY)
		appendStringInfo(&sql, " WITH (fillfactor = %d)", KEYED_FILLFACTOR);
	sink_run_command(sql.data);

	/* A key can be NULL, so its index cannot be the identity. */
	sink_run_command(psprintf("ALTER TABLE %s REPLICA IDENTITY FULL", qualified));
	CommandCounterIncrement();
	relid = get_relname_relid(name->relname, schema);

	if (sink_is_indexed(spec))
	{
		char *command = sink_key_index_command(describe_table(relid, spec), spec->one_row_per_key);

		if (command != NULL)
			sink_run_command(command);
		CommandCounterIncrement();
	}
	return relid;
}

static bool
may_create_index(Oid relid)
{
	Oid schema = get_rel_namespace(relid);

	return relation_ownercheck(relid, GetUserId()) && schema_aclcheck(schema, GetUserId(), ACL_CREATE) == ACLCHECK_OK;
}

/* The index is not unique: the table's rows and partitioning may not allow that. */
static void
provide_key_index(const SinkTarget *target)
{
	char *command = sink_key_index_find(target) == NULL ? sink_key_index_command(target, false) : NULL;

	if (command == NULL)
		return;
	if (!may_create_index(target->relid))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("sink \"%s\" has no index on the query's key, and you may not create one", get_rel_name(target->relid)),
				errhint("Have the table's owner run: %s.", command));
	sink_run_command(command);
	CommandCounterIncrement();
}

/* A published table without one would fail the first batch that changes a row. */
static void
check_replica_identity(Oid relid, SinkMethod method)
{
	Relation relation = relation_open(relid, NoLock);

	if (method == SINK_BY_KEY)
		CheckCmdReplicaIdentity(relation, CMD_UPDATE);
	if (method == SINK_REPLACE || method == SINK_WEIGHTED)
		CheckCmdReplicaIdentity(relation, CMD_DELETE);
	relation_close(relation, NoLock);
}

static void
check_further_columns(const SinkTarget *target)
{
	Relation table = relation_open(target->relid, NoLock);
	AttrNumber natts = RelationGetNumberOfAttributes(table);

	for (AttrNumber attnum = 1; attnum <= natts; attnum++)
	{
		if (sink_target_position(target, attnum) < 0 && sink_column_needs_value(table, attnum))
			ereport(ERROR,
					errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("column \"%s\" of %s \"%s\" is NOT NULL and has no default",
						   get_attname(target->relid, attnum, false), sink_noun(target->spec), RelationGetRelationName(table)),
					errdetail("The query has no column of that name, and so could not add rows."),
					errhint("%s the column a default, or fill it in a trigger.",
							target->spec->takes_rejects ? "Give" : "Name one of the query's columns so with AS, give"));
	}
	relation_close(table, NoLock);
}

static void
refuse_shard(Oid relid, const char *noun)
{
	Oid table = citus_table_of_shard(relid);

	if (OidIsValid(table))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use shard \"%s\" as a %s", get_rel_name(relid), noun),
				errdetail("Rows that are written to a shard by its name are lost when it moves."),
				errhint("Name table \"%s\".", get_rel_name(table)));
}

void
sink_table_adopt(Oid relid, const SinkSpec *spec)
{
	SinkTarget *target = describe_table(relid, spec);

	refuse_shard(relid, sink_noun(spec));
	if (target->has_shards)
		sink_shards_check(target);
	sink_target_check_rights(target);
	check_further_columns(target);
	check_replica_identity(relid, spec->method);
	if (sink_is_indexed(spec))
		provide_key_index(target);

	if (get_rel_persistence(relid) == RELPERSISTENCE_UNLOGGED)
		ereport(WARNING,
				errmsg("%s \"%s\" is unlogged", sink_noun(spec), get_rel_name(relid)),
				errdetail("A crash empties it, and the query does not write its rows again."));
}
