/*
 * Event triggers that refuse DDL which would break a query, where the
 * dependencies of its views do not.
 *
 * What passes while they are off fails the query's next batch, with nothing
 * lost.  So does taking away a right, which is meant to stop it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

#include "api/create.h"
#include "api/ddl.h"
#include "catalog/capture.h"
#include "catalog/dependents.h"
#include "catalog/source.h"
#include "catalog/view.h"
#include "runtime/compat.h"
#include "runtime/owner.h"
#include "runtime/restoring.h"
#include "sink/key_index.h"
#include "source/table_source.h"
#include "worker/execution.h"
#include "worker/row_types.h"

SQL_FUNCTION(streaming_guard_queries);

/* Looks at a query's plan; returns the hint for a refusal, or NULL. */
typedef char *(*PlanCheck)(const Definition *query, const QueryPlan *plan, const void *argument);

typedef struct SourceColumn
{
	int source;
	AttrNumber attnum;
} SourceColumn;

static bool
is_about_this_session(int sqlstate)
{
	return sqlstate == ERRCODE_QUERY_CANCELED || sqlstate == ERRCODE_LOCK_NOT_AVAILABLE ||
		   ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_TRANSACTION_ROLLBACK;
}

/*
 * Plans as the owner, and keeps none of the locks.  A query that has no plan
 * anyway does not stand in the way, and its error is not for the caller's eyes.
 */
static char *
check_plan(const Definition *query, PlanCheck check, const void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner resources = CurrentResourceOwner;
	Oid owner = definition_owner(query);
	ErrorData *volatile error = NULL;
	char *volatile hint = NULL;

	if (!OidIsValid(owner))
		return NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		OwnerScope scope = owner_enter(owner, query->settings);

		hint = check(query, definition_plan_unchecked(query, table_sources_open(query->query, false)), argument);
		owner_leave(&scope);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = resources;

	if (error != NULL && is_about_this_session(error->sqlerrcode))
		ReThrowError(error);
	return hint;
}

static char *
named(const Definition *query)
{
	return queries_named(list_make1(unconstify(Definition *, query)));
}

static char *
lacks_key_index(const Definition *query, const QueryPlan *plan, const void *dropped)
{
	Relation table;
	SinkTarget *target;

	if (plan->sink.method != SINK_BY_KEY)
		return NULL;
	table = table_open(query->sink, AccessShareLock);
	target = sink_target_create(table, &plan->sink, definition_sink_attnums(query, plan->sink.columns->natts));
	table_close(table, NoLock);
	if (!sink_key_index_would_lack(target, (List *) dropped))
		return NULL;
	return psprintf("Create another first: %s.", sink_key_index_command(target, false));
}

static void
require_key_index(const Definition *query, List *dropped)
{
	char *hint = output_mode_parse(query->output_mode) != OUTPUT_APPEND ? check_plan(query, lacks_key_index, dropped) : NULL;

	if (hint != NULL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot leave sink \"%s\" without an index on its key (%s)", get_rel_name(query->sink), named(query)),
				errdetail("The query finds its rows through that index."),
				errhint("%s", hint));
}

static Oid
relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner = InvalidOid;

	if (tuple != NULL)
	{
		owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
		ReleaseSysCache(tuple);
	}
	return owner;
}

/* This comes first, since DROP INDEX CONCURRENTLY could not be undone at its end. */
static void
guard_drop_index(const DropStmt *statement)
{
	List *indexes = NIL;
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, statement->objects)
	{
		Oid index = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);

		if (!OidIsValid(index) || !has_privs_of_role(GetUserId(), relation_owner(index)))
			continue;
		indexes = lappend_oid(indexes, index);
		tables = lappend_oid(tables, IndexGetRelation(index, true));
	}
	foreach(cell, definition_list())
	{
		if (list_member_oid(tables, ((Definition *) lfirst(cell))->sink))
			require_key_index(lfirst(cell), indexes);
	}
}

/* Writers go by a source's view.  The one with the SELECT is checked like any view that the query reads. */
static void
guard_view_replacement(const RangeVar *name)
{
	Oid view = RangeVarGetRelid(name, NoLock, true);
	Definition *query = get_rel_relkind(view) == RELKIND_VIEW ? query_of_view(view) : NULL;

	if (query != NULL && view != query->view)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot replace view \"%s\" (%s)", get_rel_name(view), named(query)),
				errdetail("It ties the query to its tables' columns."),
				errhint("Drop the query with %s, and create it anew.", queries_drop_calls(list_make1(query))));
}

static void
guard_before(const Node *statement)
{
	drop_prepare_for_extension(statement);
	if (session_is_restoring())
		return;
	if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == OBJECT_INDEX)
		guard_drop_index((const DropStmt *) statement);
	else if (IsA(statement, ViewStmt) && ((const ViewStmt *) statement)->replace)
		guard_view_replacement(((const ViewStmt *) statement)->view);
	else if (IsA(statement, RuleStmt))
		guard_view_replacement(((const RuleStmt *) statement)->relation);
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
					errmsg("cannot add column \"%s\" to table \"%s\" (%s)", name, get_rel_name(relid), named(query)),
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
				errmsg("cannot change the expression of column \"%s\" (%s)", name, named(query)),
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

static bool
writes_column(const Definition *query, AttrNumber attnum)
{
	ListCell *cell;

	foreach(cell, view_read(query->sink_view)->targetList)
	{
		Expr *column = lfirst_node(TargetEntry, cell)->expr;

		if (IsA(column, Var) && ((Var *) column)->varattno == attnum)
			return true;
	}
	return false;
}

static bool
may_fill_columns(Oid sink)
{
	bool fills = false;
	ListCell *cell;

	foreach(cell, find_all_inheritors(sink, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		fills |= table->rd_rules != NULL || (table->trigdesc != NULL && table->trigdesc->trig_insert_before_row);
		table_close(table, NoLock);
	}
	return fills;
}

static void
guard_sink_column(const Definition *query, const char *name)
{
	AttrNumber attnum = get_attnum(query->sink, name);
	Form_pg_attribute column;
	Relation table;

	if (attnum <= 0)
		return;
	table = table_open(query->sink, AccessShareLock);
	column = TupleDescAttr(RelationGetDescr(table), attnum - 1);

	if (column->attidentity == ATTRIBUTE_IDENTITY_ALWAYS && writes_column(query, attnum))
		ereport(ERROR,
				errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg("cannot make column \"%s\" of sink \"%s\" GENERATED ALWAYS (%s)", name, get_rel_name(query->sink), named(query)),
				errdetail("The query writes to it."),
				errhint("Use GENERATED BY DEFAULT, or add another column."));

	if (column->attnotnull && build_column_default(table, attnum) == NULL && !writes_column(query, attnum) &&
		!may_fill_columns(query->sink))
		ereport(ERROR,
				errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("column \"%s\" of sink \"%s\" cannot be NOT NULL without a default (%s)", name, get_rel_name(query->sink), named(query)),
				errdetail("The query does not write to it, and so could not add rows."),
				errhint("Give the column a default, or fill it in a trigger."));
	table_close(table, NoLock);
}

static void
guard_sink(const Definition *query, const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AddColumn:
			guard_sink_column(query, castNode(ColumnDef, command->def)->colname);
			break;
		case AT_ColumnDefault:
		case AT_SetNotNull:
		case AT_DropExpression:
		case AT_AddIdentity:
		case AT_SetIdentity:
		case AT_DropIdentity:
			guard_sink_column(query, command->name);
			break;
		case AT_DropColumn:
		case AT_DropConstraint:
			require_key_index(query, NIL);
			break;
		case AT_SetUnLogged:
			if (get_rel_persistence(query->sink) == RELPERSISTENCE_UNLOGGED)
				ereport(WARNING,
						errmsg("sink \"%s\" is unlogged (%s)", get_rel_name(query->sink), named(query)),
						errdetail("A crash empties it, and the query does not write its rows again."));
			break;
		default:
			break;
	}
}

static char *
keys_hold_row_type(const Definition *query, const QueryPlan *plan, const void *row_type)
{
	List *row_types = NIL;
	ListCell *cell;

	foreach(cell, plan->states)
	{
		const OperatorState *state = lfirst(cell);

		for (int i = 0; i < state->nstores; i++)
			row_types = row_types_add_columns(row_types, state->schemas[i].key);
	}
	return list_member_oid(row_types, *(const Oid *) row_type) ? drop_first_hint(query) : NULL;
}

/* Keys that differed only in the attribute would become the same, and one's state would be lost. */
static void
guard_row_type(const Definition *query, Oid row_type, const char *attribute)
{
	char *hint = check_plan(query, keys_hold_row_type, &row_type);

	if (hint != NULL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop or retype attribute \"%s\" of type \"%s\" (%s)", attribute, get_rel_name(row_type), named(query)),
				errdetail("The keys of the query's state hold values of that type."),
				errhint("%s", hint));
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
			ATExecChangeOwner(lfirst_oid(cell), relation_owner(view), true, AccessExclusiveLock);
	}
}

static void
guard_attached(const Definition *query, List *attached)
{
	ListCell *cell;

	/* A new link runs through the attached table: from the query that writes it, or to one that reads it. */
	foreach(cell, attached)
	{
		if (query->sink == lfirst_oid(cell) || list_member_oid(query->sources, lfirst_oid(cell)))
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

	foreach(cell, queries)
	{
		const Definition *query = lfirst(cell);

		if (!OidIsValid(definition_owner(query)))
			continue;
		guard_attached(query, attached);
		if ((command->subtype == AT_DropColumn || command->subtype == AT_AlterColumnType) &&
			get_rel_relkind(linitial_oid(altered)) == RELKIND_COMPOSITE_TYPE)
			guard_row_type(query, linitial_oid(altered), command->name);
		if (list_length(list_difference_oid(query->sources, altered)) < list_length(query->sources))
			guard_source(query, command, altered);
		if (list_member_oid(altered, query->sink))
			guard_sink(query, command);
	}
}

static void
guard_after(const AlterTableStmt *statement)
{
	List *queries = definition_list();
	List *altered = queries != NIL ? table_tree(statement->relation) : NIL;
	ListCell *cell;

	if (altered == NIL)
		return;
	foreach(cell, statement->cmds)
		guard_command(lfirst(cell), altered, queries);
}

Datum
streaming_guard_queries(PG_FUNCTION_ARGS)
{
	const EventTriggerData *call = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function was not called by an event trigger"));

	if (strcmp(call->event, "ddl_command_start") == 0)
		guard_before(call->parsetree);
	else if (IsA(call->parsetree, AlterTableStmt) && !session_is_restoring())
		guard_after((AlterTableStmt *) call->parsetree);
	PG_RETURN_VOID();
}
