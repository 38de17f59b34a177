/*
 * An event trigger for DDL that changes what a query that takes rows back makes of
 * rows that have not changed.  Its sink and state then hold results that it could
 * not take back, so it needs a reset.
 *
 * Replaced views and functions are left to the fingerprint, since they can be put back.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/redefinition.h"
#include "capture/partitions.h"
#include "catalog/dependents.h"
#include "catalog/give_up.h"
#include "catalog/source.h"
#include "catalog/uses.h"
#include "plan/fingerprint.h"
#include "runtime/compat.h"
#include "runtime/event.h"
#include "source/table_source.h"

SQL_FUNCTION(streaming_guard_meaning);

typedef enum Change
{
	CHANGE_OF_NAMES,
	CHANGE_OF_VALUES,
	CHANGE_OF_SOURCE_ROWS /* which matters only if those are taken back */
} Change;

/* Definition pointers, for those that the change can concern and that have not given up. */
static List *
retracting_queries(Change change)
{
	List *entries = source_entries();
	List *maintained = NIL;
	List *queries = NIL;
	ListCell *cell;

	if (entries == NIL)
		return NIL;
	foreach(cell, entries)
	{
		const SourceEntry *entry = lfirst(cell);

		if (entry->retracts)
			maintained = lappend_int(maintained, entry->query);
	}

	List *given_up = give_up_list();

	foreach(cell, definition_list())
	{
		Definition *query = lfirst(cell);

		if (!list_member_int(given_up, query->query) &&
			(list_member_int(maintained, query->query) || (change != CHANGE_OF_SOURCE_ROWS && fingerprint_is_updating(query->fingerprint))))
			queries = lappend(queries, query);
	}
	return queries;
}

static void
give_up_users(Oid class, Oid id, int32 column, Change change)
{
	ObjectAddress object = {class, id, column};
	ListCell *cell;

	foreach(cell, OidIsValid(id) ? retracting_queries(change) : NIL)
	{
		const Definition *query = lfirst(cell);
		QueryUses uses = query_uses(query);
		char *detail;

		/* The casts to the columns of a sink that we did not make can show names too. */
		if (!object_address_present(&object, uses.objects) || (change == CHANGE_OF_NAMES && !uses.may_read_names && query->made_sink))
			continue;
		detail = psprintf("Its result rests on the former definition of %s.", getObjectDescription(&object, false));
		table_source_give_up_because(query->query, GIVE_UP_REDEFINED, detail);
		ereport(WARNING,
				errmsg("%s needs a reset", query_named(query)),
				errdetail_internal("%s", detail),
				errhint("Start it over with streaming.alter_query(%s, reset => true).", quote_literal_cstr(query->name)));
	}
}

static List *
table_and_children(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	return OidIsValid(relid) && retracting_queries(CHANGE_OF_VALUES) != NIL ? find_all_inheritors(relid, NoLock, NULL) : NIL;
}

static void
row_types_changed(const RangeVar *name, Change change)
{
	ListCell *cell;

	foreach(cell, table_and_children(name))
		give_up_users(TypeRelationId, get_rel_type_id(lfirst_oid(cell)), 0, change);
}

void
redefinition_follow_cascade(List *relids)
{
	ListCell *cell;

	foreach(cell, list_concat_unique_oid(NIL, relids))
		give_up_users(TypeRelationId, get_rel_type_id(lfirst_oid(cell)), 0, CHANGE_OF_VALUES);
}

#if PG_VERSION_NUM >= 170000
/* It rewrites the column with no trigger, perhaps in one partition only. */
static void
expression_changed(const RangeVar *name, const char *column)
{
	List *tables = table_and_children(name);
	ListCell *cell;

	foreach(cell, tables != NIL ? list_concat(tables, partition_ancestors(linitial_oid(tables))) : NIL)
	{
		if (get_attnum(lfirst_oid(cell), column) > 0)
			give_up_users(RelationRelationId, lfirst_oid(cell), get_attnum(lfirst_oid(cell), column), CHANGE_OF_SOURCE_ROWS);
	}
}
#endif

static void
after_alter_table(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (changes_columns(command))
			row_types_changed(statement->relation, CHANGE_OF_VALUES);
#if PG_VERSION_NUM >= 170000
		if (command->subtype == AT_SetExpression)
			expression_changed(statement->relation, command->name);
#endif
	}
}

Datum
streaming_guard_meaning(PG_FUNCTION_ARGS)
{
	const Node *statement = event_of_call(fcinfo)->parsetree;

	if (IsA(statement, AlterTableStmt))
		after_alter_table((const AlterTableStmt *) statement);
	else if (IsA(statement, AlterEnumStmt) && ((const AlterEnumStmt *) statement)->oldVal != NULL)
		give_up_users(TypeRelationId, typenameTypeId(NULL, makeTypeNameFromNameList(((const AlterEnumStmt *) statement)->typeName)), 0, CHANGE_OF_NAMES);
	else if (IsA(statement, RenameStmt))
	{
		const RenameStmt *rename = (const RenameStmt *) statement;

		if (rename->renameType == OBJECT_ATTRIBUTE || rename->renameType == OBJECT_COLUMN)
			row_types_changed(rename->relation, CHANGE_OF_NAMES);
	}
	PG_RETURN_VOID();
}
