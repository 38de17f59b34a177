/*
 * Citus distributes, moves and replaces tables by functions, which fire no event
 * trigger of their own.  So each is recognised by a step that it takes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_trigger.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "api/shard_guard.h"
#include "capture/restore.h"
#include "catalog/citus.h"
#include "catalog/dependents.h"
#include "catalog/own_views.h"
#include "catalog/table.h"
#include "runtime/compat.h"
#include "runtime/event.h"
#include "runtime/restoring.h"
#include "source/shards.h"

#define MARKER_FUNCTION "follow_shards"

SQL_FUNCTION(streaming_follow_shards);
SQL_FUNCTION(streaming_guard_shards);

static object_access_hook_type next_access_hook;
static ProcessUtility_hook_type next_utility_hook;

Datum
streaming_follow_shards(PG_FUNCTION_ARGS)
{
	return PointerGetDatum(NULL);
}

/* The table of a new trigger by which Citus truncates shards, or InvalidOid. */
static Oid
table_taken_over(Oid trigger)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	Oid relid = InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(trigger));
	scan = systable_beginscan(catalog, TriggerOidIndexId, true, SnapshotSelf, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL && strcmp(get_func_name(((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid), "citus_truncate_trigger") == 0)
		relid = ((Form_pg_trigger) GETSTRUCT(tuple))->tgrelid;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relid;
}

/* Citus would also copy the queries' views to the other nodes, over those of their own queries. */
static void
refuse_to_distribute(Oid relid)
{
	List *queries = queries_resting_on(list_make1_oid(relid));
	ListCell *cell;

	foreach(cell, definition_list())
	{
		Definition *query = lfirst(cell);

		if ((query->sink == relid || query->rejects == relid) && queries == NIL)
			queries = list_make1(query);
	}
	if (queries != NIL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot distribute table \"%s\" (%s)", get_rel_name(relid), queries_named(queries)),
				errdetail("Its rows would go to shards, where the query would not find them."),
				errhint("Drop the query with %s, distribute the table, and create the query anew.", queries_drop_calls(queries)));
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *argument)
{
	Oid relid;

	if (next_access_hook != NULL)
		next_access_hook(access, class, object, column, argument);
	if (access != OAT_POST_CREATE || class != TriggerRelationId || !((ObjectAccessPostCreate *) argument)->is_internal)
		return;
	relid = table_taken_over(object);
	if (OidIsValid(relid) && catalog_is_installed() && definitions_exist())
		refuse_to_distribute(relid);
}

/* Citus's install script resets search_path, by which we know the rest of a restore for what it is. */
static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *completion)
{
	bool restores_extension = IsA(planned->utilityStmt, CreateExtensionStmt) && session_is_restoring();

	(next_utility_hook != NULL ? next_utility_hook : standard_ProcessUtility)(planned, text, read_only_tree, context, params, environment, dest, completion);
	if (restores_extension && !session_is_restoring())
		SetConfigOption("search_path", "", PGC_USERSET, PGC_S_SESSION);
}

void
shard_guard_install_hook(void)
{
	if (!citus_is_loaded())
		return;
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}

/* To replace a table, Citus drops it with its views, and so with its queries, and then creates the views again. */
static void
refuse_to_replace(const RangeVar *view)
{
	if (view->schemaname == NULL || get_namespace_oid(view->schemaname, true) != catalog_schema() ||
		own_view_name_query(view->relname) == 0 || OidIsValid(catalog_relid(view->relname)) || restore_is_mine())
		return;
	ereport(ERROR,
			errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot let Citus replace a table that a streaming query uses"),
			errdetail("It replaces a table to redistribute or undistribute it, or to add it to its metadata, as a foreign key to a reference table does."),
			errhint("Drop the table's queries first, with streaming.citus_drop_query() or streaming.drop_query(), and create them anew afterwards."));
}

Datum
streaming_guard_shards(PG_FUNCTION_ARGS)
{
	const Node *statement = event_of_call(fcinfo)->parsetree;
	const CreateTrigStmt *trigger = IsA(statement, CreateTrigStmt) ? (const CreateTrigStmt *) statement : NULL;

	if (!citus_is_loaded())
		PG_RETURN_VOID();
	if (IsA(statement, ViewStmt) && ((const ViewStmt *) statement)->replace)
		refuse_to_replace(((const ViewStmt *) statement)->view);

	/* Citus gives a shard its table's triggers when it has loaded it, and before any writer can reach it. */
	if (trigger != NULL && strcmp(strVal(llast(trigger->funcname)), MARKER_FUNCTION) == 0)
		source_shards_follow_arrival(RangeVarGetRelid(trigger->relation, NoLock, true));
	PG_RETURN_VOID();
}
