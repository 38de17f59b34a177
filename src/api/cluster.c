/*
 * What the functions for Citus, which are written in SQL, cannot do there:
 * take locks, act as another role, and read the coordinator's messages.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "api/arguments.h"
#include "api/create.h"
#include "catalog/citus.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "catalog/view.h"
#include "runtime/event.h"
#include "runtime/owner.h"
#include "runtime/query_lock.h"
#include "sink/empty.h"
#include "sink/two_phase.h"
#include "source/table_lock.h"
#include "worker/control.h"
#include "worker/options.h"

/* As in citus_send(). */
#define MESSAGE_PREFIX "streaming_message_"

SQL_FUNCTION(streaming_citus_claim_name);
SQL_FUNCTION(streaming_citus_lock_query);
SQL_FUNCTION(streaming_citus_check_wait);
SQL_FUNCTION(streaming_citus_lock_tables);
SQL_FUNCTION(streaming_citus_reset_as_owner);
SQL_FUNCTION(streaming_citus_settle);
SQL_FUNCTION(streaming_citus_is_followed);
SQL_FUNCTION(streaming_citus_selected_columns);
SQL_FUNCTION(streaming_citus_empty);
SQL_FUNCTION(streaming_citus_receive);

Datum
streaming_citus_claim_name(PG_FUNCTION_ARGS)
{
	bool if_not_exists = DatumGetBool(argument_required(fcinfo, 2, "if_not_exists"));

	require_writable("citus_create_query");
	PG_RETURN_BOOL(query_claim_name(argument_text(fcinfo, 0, "name"), if_not_exists) == NULL &&
				   query_claim_name(argument_text(fcinfo, 1, "node_query"), if_not_exists) == NULL);
}

Datum
streaming_citus_lock_query(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(argument_locked_query(fcinfo, "citus_lock_query", argument_deadline(fcinfo, 1), true) != NULL);
}

/* The nodes wait in sessions of their own, and would not notice whom they wait for. */
Datum
streaming_citus_check_wait(PG_FUNCTION_ARGS)
{
	const Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);

	(void) argument_deadline(fcinfo, 1);
	require_committed_for_wait(definition);
	PG_RETURN_VOID();
}

static LOCKMODE
mode_against(const char *whom)
{
	if (strcmp(whom, "moves") == 0)
		return ShareUpdateExclusiveLock;
	return strcmp(whom, "writers") == 0 ? ShareRowExclusiveLock : AccessExclusiveLock;
}

/* LOCK TABLE asks for more than the TRIGGER right, with which create_query and drop_query take these locks. */
Datum
streaming_citus_lock_tables(PG_FUNCTION_ARGS)
{
	ArrayIterator tables = array_create_iterator(DatumGetArrayTypeP(argument_required(fcinfo, 0, "tables")), 0, NULL);
	LOCKMODE mode = mode_against(argument_text(fcinfo, 1, "against"));
	List *relids = NIL;
	Datum table;
	bool is_null;

	require_writable("citus_lock_tables");
	while (array_iterate(tables, &table, &is_null))
	{
		Oid relid = DatumGetObjectId(table);

		if (!is_null && citus_manages(relid) && pg_class_aclcheck(relid, GetUserId(), ACL_TRIGGER) == ACLCHECK_OK)
			relids = list_append_unique_oid(relids, relid);
	}

	/* The weakest keeps no writer waiting, and a move may hold it for hours. */
	list_sort(relids, list_oid_cmp);
	for (int i = 0; mode == ShareUpdateExclusiveLock && i < list_length(relids); i++)
		LockRelationOid(list_nth_oid(relids, i), mode);
	if (mode != ShareUpdateExclusiveLock && relids != NIL)
		lock_shells_in_tries(relids, mode);
	PG_RETURN_VOID();
}

static void
run_as(Oid role, ArrayType *settings, const char *command)
{
	OwnerScope scope = owner_enter(role, settings);

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(command, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", command);
	SPI_finish();
	owner_leave(&scope);
}

Datum
streaming_citus_reset_as_owner(PG_FUNCTION_ARGS)
{
	const Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);

	run_as(definition_owner(definition), definition->settings,
		   psprintf("SELECT streaming.citus_reset((SELECT name FROM streaming.citus_records WHERE node_query OPERATOR(pg_catalog.=) %s), %s)",
					quote_literal_cstr(definition->name), DatumGetBool(argument_required(fcinfo, 1, "start")) ? "true" : "false"));
	PG_RETURN_VOID();
}

Datum
streaming_citus_settle(PG_FUNCTION_ARGS)
{
	require_writable("citus_settle");
	two_phase_settle();
	PG_RETURN_VOID();
}

/* Other roles' queries count too. */
Datum
streaming_citus_is_followed(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	version_check(ERROR);
	foreach(cell, definition_list())
	{
		const Definition *definition = lfirst(cell);

		if (list_member_oid(definition->sources, PG_GETARG_OID(0)) && options_parse(definition->options).shards == SHARDS_MOVABLE)
			PG_RETURN_BOOL(true);
	}
	PG_RETURN_BOOL(false);
}

Datum
streaming_citus_selected_columns(PG_FUNCTION_ARGS)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, select_parse(argument_text(fcinfo, 0, "query"))->targetList)
	{
		const TargetEntry *column = lfirst(cell);

		if (!column->resjunk)
			(void) accumArrayResult(names, CStringGetTextDatum(column->resname), false, TEXTOID, CurrentMemoryContext);
	}
	return makeArrayResult(names, CurrentMemoryContext);
}

/* Rejects of other queries stay, with those of this one among them. */
Datum
streaming_citus_empty(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	ListCell *cell;

	require_writable("citus_reset_query");
	if (get_rel_relkind(relid) == '\0' || pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) != ACLCHECK_OK)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to write the table with OID %u", relid));
	if (sink_table_is_empty(relid))
		PG_RETURN_VOID();
	foreach(cell, definition_list())
	{
		const Definition *other = lfirst(cell);

		if (other->rejects == relid)
			PG_RETURN_VOID();
		if (tables_overlap(relid, other->sink))
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot empty table \"%s\", which is also the sink of streaming query \"%s\"", get_rel_name(relid), other->name),
					errhint("In one transaction, truncate the table and reset each query that writes to it."));
	}
	sink_table_empty(relid, "table");
	PG_RETURN_VOID();
}

/* The text constant that is all of a view's SELECT, or NULL. */
static char *
message_of(Oid view)
{
	const List *targets = view_read(view)->targetList;
	const Expr *column = list_length(targets) == 1 ? linitial_node(TargetEntry, targets)->expr : NULL;
	const Const *message = column != NULL && IsA(column, Const) ? (const Const *) column : NULL;

	return message != NULL && message->consttype == TEXTOID && !message->constisnull ? TextDatumGetCString(message->constvalue) : NULL;
}

/*
 * Any role can leave such a view behind, which a restore or a new node then creates
 * as a superuser.  So a message is read only when its own sender renames it.
 */
Datum
streaming_citus_receive(PG_FUNCTION_ARGS)
{
	const Node *statement = event_of_call(fcinfo)->parsetree;
	const RenameStmt *rename = (const RenameStmt *) statement;

	if (!citus_is_loaded() || !IsA(statement, RenameStmt) || rename->renameType != OBJECT_VIEW ||
		strncmp(rename->newname, MESSAGE_PREFIX, strlen(MESSAGE_PREFIX)) != 0)
		PG_RETURN_VOID();

	Relation view = relation_openrv_extended(makeRangeVar(rename->relation->schemaname, rename->newname, -1), AccessShareLock, true);

	if (view == NULL)
		PG_RETURN_VOID();

	Oid owner = view->rd_rel->relowner;
	char *message = view->rd_rel->relkind == RELKIND_VIEW ? message_of(RelationGetRelid(view)) : NULL;

	relation_close(view, NoLock);
	if (message != NULL && owner == GetUserId())
		run_as(owner, NULL, psprintf("SELECT streaming.citus_obey(pg_catalog.convert_from(pg_catalog.decode(%s::pg_catalog.text, 'base64'), 'UTF8')::pg_catalog.jsonb)", quote_literal_cstr(message)));
	PG_RETURN_VOID();
}
