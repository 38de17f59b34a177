/*
 * Removing a query: by drop_query, or because DDL took one of its views.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "api/arguments.h"
#include "catalog/batch_log.h"
#include "catalog/run.h"
#include "catalog/view.h"
#include "runtime/compat.h"
#include "runtime/query_lock.h"
#include "source/table_source.h"
#include "state/store.h"
#include "worker/control.h"

SQL_FUNCTION(streaming_drop_query);
SQL_FUNCTION(streaming_drop_broken_queries);

/* The caller holds the query's lock. */
static void
remove_query(const Definition *definition)
{
	control_halt(definition, NO_DEADLINE);

	/* Those who watch a query lock its view before its sources. */
	relation_drop_if_exists(definition->view);
	relation_drop_if_exists(definition->sink_view);
	table_sources_unregister(definition->query);
	state_drop_query(definition->query);
	batch_logs_delete(definition->query);
	run_delete(definition->query);
	definition_delete(definition->query);
	CommandCounterIncrement();
}

static void
check_may_drop_table(Oid relid)
{
#if PG_VERSION_NUM >= 160000
	bool owns = object_ownercheck(RelationRelationId, relid, GetUserId());
#else
	bool owns = pg_class_ownercheck(relid, GetUserId());
#endif

	if (!owns)
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
}

static void
drop_table(Oid relid)
{
	ObjectAddress table;

	LockRelationOid(relid, AccessExclusiveLock);
	ObjectAddressSet(table, RelationRelationId, relid);
	performDeletion(&table, DROP_RESTRICT, 0);
}

Datum
streaming_drop_query(PG_FUNCTION_ARGS)
{
	bool if_exists = DatumGetBool(argument_required(fcinfo, 1, "if_exists"));
	bool drop_sink = DatumGetBool(argument_required(fcinfo, 2, "drop_sink"));
	Definition *definition = argument_locked_query(fcinfo, "drop_query", NO_DEADLINE, if_exists);

	if (definition == NULL)
	{
		ereport(NOTICE, errmsg("streaming query \"%s\" does not exist, skipping", argument_text(fcinfo, 0, "name")));
		PG_RETURN_VOID();
	}
	if (drop_sink)
		check_may_drop_table(definition->sink);
	remove_query(definition);
	if (drop_sink)
		drop_table(definition->sink);
	PG_RETURN_VOID();
}

static bool
is_broken(const Definition *definition, List *lost_source)
{
	return !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(definition->view)) ||
		   !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(definition->sink_view)) ||
		   list_member_int(lost_source, definition->query);
}

/* Whatever a query rests on, one of its views depends on, and so goes with it. */
Datum
streaming_drop_broken_queries(PG_FUNCTION_ARGS)
{
	List *definitions;
	List *lost_source;
	ListCell *cell;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function was not called by an event trigger"));

	definitions = definitions_exist() ? definition_list() : NIL;
	lost_source = definitions != NIL ? table_source_broken_queries() : NIL;
	foreach(cell, definitions)
	{
		Definition *definition = lfirst(cell);

		if (!is_broken(definition, lost_source))
			continue;

		/* A query that another transaction has just created or dropped can look broken too. */
		query_lock_acquire(definition->query);
		AcceptInvalidationMessages();
		if (definition_read(definition->query) == NULL || !is_broken(definition, table_source_broken_queries()))
			continue;

		ereport(NOTICE, errmsg("drop cascades to streaming query \"%s\"", definition->name));
		remove_query(definition);
	}
	PG_RETURN_VOID();
}
