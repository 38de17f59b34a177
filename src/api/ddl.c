/*
 * Event triggers that refuse DDL which would break a query, where the
 * dependencies of its views do not.
 *
 * What passes while they are off fails the query's next batch, with nothing
 * lost.  So does taking away a right, which is meant to stop it.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "api/create.h"
#include "api/ddl.h"
#include "api/plan_check.h"
#include "capture/restore.h"
#include "catalog/capture.h"
#include "catalog/dependents.h"
#include "catalog/source.h"
#include "runtime/compat.h"
#include "runtime/event.h"
#include "source/table_source.h"
#include "worker/execution.h"
#include "worker/row_types.h"

SQL_FUNCTION(streaming_guard_queries);

typedef struct SourceColumn
{
	int source;
	AttrNumber attnum;
} SourceColumn;

static bool
have_common_member(const List *few, const List *relids)
{
	return list_length(list_difference_oid(few, relids)) < list_length(few);
}

static void
guard_before(const Node *statement)
{
	drop_prepare_for_extension(statement);
	if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == OBJECT_INDEX && !restore_is_mine())
		sink_guard_drop_index((const DropStmt *) statement);
}

static char *
drop_first_hint(const Definition *query)
{
	return psprintf("Drop the query with %s, and create it anew afterwards.",
					queries_drop_calls(list_make1(unconstify(Definition *, query))));
}

static char *
reads_column(const Definition *query, const QueryPlan *plan, const void *argument)
{
	const SourceColumn *column = argument;

	return bms_is_member(column->attnum, plan->source_columns[column->source]) ? drop_first_hint(query) : NULL;
}

/* Only a query that captures all the older columns can be reading whole rows. */
static bool
may_read_whole_rows(const SourceEntry *entry, Oid relid, AttrNumber added)
{
	int older = 0;

	for (AttrNumber attnum = 1; attnum < added; attnum++)
		older += SearchSysCacheExistsAttName(relid, get_attname(relid, attnum, false));
	return entry->ncolumns == older;
}

static void
guard_new_source_column(const Definition *query, List *altered, const char *name)
{
	ListCell *cell;

	foreach(cell, source_entries_of_query(query->query))
	{
		const SourceEntry *entry = lfirst(cell);
		const CapturedTable *table = captured_table_by_number(entry->capture);
		Oid relid = table != NULL ? table->relid : InvalidOid;
		SourceColumn column = {entry->source, get_attnum(relid, name)};
		char *hint;

		if (!list_member_oid(altered, relid) || column.attnum <= 0 || !may_read_whole_rows(entry, relid, column.attnum))
			continue;
		hint = check_plan(query, reads_column, &column);
		if (hint != NULL)
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot add column \"%s\" to table \"%s\" (%s)", name, get_rel_name(relid), query_named(query)),
					errdetail("The query reads whole rows, and those that it has captured lack the column."),
					errhint("%s", hint));
	}
}

#if PG_VERSION_NUM >= 180000
static char *
outgrows_capture_or_state(const Definition *query, const QueryPlan *plan, const void *argument)
{
	List *sources = table_sources_open(query->query, false);
	ListCell *cell;

	foreach(cell, sources)
	{
		if (!bms_is_subset(plan->source_columns[foreach_current_index(cell)], ((Source *) lfirst(cell))->columns))
			return drop_first_hint(query);
	}
	return strcmp(plan_fingerprint(plan, sources), query->fingerprint) != 0 ? drop_first_hint(query) : NULL;
}

/* A virtual column's expression is part of the queries that read it. */
static void
guard_new_expression(const Definition *query, const char *name)
{
	char *hint = check_plan(query, outgrows_capture_or_state, NULL);

	if (hint != NULL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change the expression of column \"%s\" (%s)", name, query_named(query)),
				errdetail("The query would need a column that it has not captured, or its state would no longer fit."),
				errhint("%s", hint));
}
#endif

static void
guard_source(const Definition *query, const AlterTableCmd *command, List *altered)
{
	if (command->subtype == AT_AddColumn)
		guard_new_source_column(query, altered, castNode(ColumnDef, command->def)->colname);
#if PG_VERSION_NUM >= 180000
	if (command->subtype == AT_SetExpression)
		guard_new_expression(query, command->name);
#endif
}

static char *
keys_hold_row_type(const Definition *query, const QueryPlan *plan, const void *altered)
{
	List *row_types = NIL;
	ListCell *cell;

	foreach(cell, plan->states)
	{
		const OperatorState *state = lfirst(cell);

		for (int i = 0; i < state->nstores; i++)
			row_types = row_types_add_columns(row_types, state->schemas[i].key);
	}
	return have_common_member(row_types, altered) ? drop_first_hint(query) : NULL;
}

List *
queries_keyed_by(List *relids)
{
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, relids != NIL ? queries_resting_on(relids) : NIL)
	{
		if (check_plan(lfirst(cell), keys_hold_row_type, relids) != NULL)
			queries = lappend(queries, lfirst(cell));
	}
	return queries;
}

/* Keys that differed only in the attribute would become the same, and one's state would be lost. */
static void
guard_row_types(List *altered, const char *attribute)
{
	List *queries = queries_keyed_by(altered);

	if (queries != NIL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop or retype attribute \"%s\" of type \"%s\" (%s)",
					   attribute, get_rel_name(linitial_oid(altered)), query_named(linitial(queries))),
				errdetail("The keys of the query's state hold values of that type."),
				errhint("%s", drop_first_hint(linitial(queries))));
}

/* A query has one owner, or dropping what the former one owns would take it along. */
static void
move_views_together(Oid view)
{
	Definition *query = query_of_view(view);
	ListCell *cell;

	if (query == NULL || view != query->view)
		return;
	foreach(cell, query_views(query))
	{
		if (lfirst_oid(cell) != view)
			ATExecChangeOwner(lfirst_oid(cell), definition_owner(query), true, AccessExclusiveLock);
	}
}

static void
guard_attached(const Definition *query, List *attached)
{
	ListCell *cell;

	/* A new link runs through the attached table: from the query that writes it, or to one that reads it. */
	foreach(cell, attached)
	{
		if (query->sink == lfirst_oid(cell) || query->rejects == lfirst_oid(cell) || list_member_oid(query->sources, lfirst_oid(cell)))
		{
			destination_check_links(query);
			return;
		}
	}
}

static List *
table_tree(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	return OidIsValid(relid) ? find_all_inheritors(relid, NoLock, NULL) : NIL;
}

static void
guard_command(const AlterTableCmd *command, List *altered, List *queries)
{
	List *attached = NIL;
	ListCell *cell;

	if (command->subtype == AT_ChangeOwner && get_rel_relkind(linitial_oid(altered)) == RELKIND_VIEW)
		move_views_together(linitial_oid(altered));
	if (command->subtype == AT_AttachPartition)
		attached = table_tree(castNode(PartitionCmd, command->def)->name);
	if (command->subtype == AT_DropColumn || command->subtype == AT_AlterColumnType)
		guard_row_types(altered, command->name);

	foreach(cell, queries)
	{
		const Definition *query = lfirst(cell);

		if (!OidIsValid(definition_owner(query)))
			continue;
		guard_attached(query, attached);
		if (have_common_member(query->sources, altered))
			guard_source(query, command, altered);
		if (list_member_oid(altered, query->sink))
			sink_guard_command(query, command);
	}
}

/* A restore passes through states that would be refused.  But a migration may have its settings, and no dump has these. */
static bool
reshapes_rows(const AlterTableCmd *command)
{
#if PG_VERSION_NUM >= 180000
	if (command->subtype == AT_SetExpression)
		return true;
#endif
	return changes_columns(command);
}

static void
guard_after(const AlterTableStmt *statement)
{
	List *altered = table_tree(statement->relation);
	List *queries;
	ListCell *cell;

	if (altered == NIL || get_rel_persistence(linitial_oid(altered)) == RELPERSISTENCE_TEMP)
		return;
	queries = definition_list();
	foreach(cell, queries != NIL ? statement->cmds : NIL)
	{
		if (reshapes_rows(lfirst(cell)) || !restore_is_mine())
			guard_command(lfirst(cell), altered, queries);
	}
}

Datum
streaming_guard_queries(PG_FUNCTION_ARGS)
{
	const EventTriggerData *call = event_of_call(fcinfo);

	if (strcmp(call->event, "ddl_command_start") == 0)
		guard_before(call->parsetree);
	else if (IsA(call->parsetree, AlterTableStmt))
		guard_after((AlterTableStmt *) call->parsetree);
	PG_RETURN_VOID();
}
