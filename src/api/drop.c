/*
 * Removing a query: by drop_query, because DDL took one of its views, or with
 * the extension.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "api/arguments.h"
#include "api/citus_guard.h"
#include "api/ddl.h"
#include "api/fan_out_guard.h"
#include "api/redefinition.h"
#include "api/refusal.h"
#include "api/rejects.h"
#include "capture/restore.h"
#include "catalog/batch_log.h"
#include "catalog/capture.h"
#include "catalog/dependents.h"
#include "catalog/run.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "runtime/compat.h"
#include "runtime/event.h"
#include "runtime/query_lock.h"
#include "source/table_lock.h"
#include "source/table_source.h"
#include "state/custody.h"
#include "worker/control.h"
#include "worker/options.h"

SQL_FUNCTION(streaming_drop_query);
SQL_FUNCTION(streaming_citus_drop_here);
SQL_FUNCTION(streaming_drop_broken_queries);

/* The caller holds the query's lock. */
static void
remove_query(const Definition *definition, bool cascades)
{
	control_halt(definition, NO_DEADLINE);

	/* Those who watch a query lock its view before its sources. */
	relation_drop_if_exists(definition->view);
	relation_drop_if_exists(definition->sink_view);
	if (OidIsValid(definition->rejects_view))
		relation_drop_if_exists(definition->rejects_view);
	table_sources_unregister(definition->query, cascades);
	state_discard(definition->query, options_provider(definition->options));
	batch_logs_delete(definition->query);
	run_delete(definition->query);
	definition_delete(definition->query);
	CommandCounterIncrement();
}

static void
check_may_drop_table(Oid relid)
{
	if (!relation_ownercheck(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
}

static void
drop_table(Oid relid)
{
	MemoryContext context = CurrentMemoryContext;
	ObjectAddress table;
	List *aliases;

	LockRelationOid(relid, AccessExclusiveLock);
	ObjectAddressSet(table, RelationRelationId, relid);
	aliases = refusal_prepare();
	PG_TRY();
	{
		performDeletion(&table, DROP_RESTRICT, 0);
	}
	PG_CATCH();
	{
		refusal_rethrow(aliases, context);
	}
	PG_END_TRY();
}

/* Without the coordinator's query, no call would reach those of the other nodes. */
static void
refuse_record_of_cluster(const Definition *definition)
{
	if (citus_guard_is_record(definition))
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop streaming query \"%s\" on the coordinator alone", definition->name),
				errhint("Drop it on every node with streaming.citus_drop_query(), by its name without \"@shards\"."));
}

Datum
streaming_citus_drop_here(PG_FUNCTION_ARGS)
{
	const Definition *definition = argument_locked_query(fcinfo, "citus_drop_query", NO_DEADLINE, true);

	if (definition != NULL)
		remove_query(definition, false);
	PG_RETURN_VOID();
}

Datum
streaming_drop_query(PG_FUNCTION_ARGS)
{
	bool if_exists = DatumGetBool(argument_required(fcinfo, 1, "if_exists"));
	bool drop_sink = DatumGetBool(argument_required(fcinfo, 2, "drop_sink"));
	Definition *definition = argument_locked_query(fcinfo, "drop_query", NO_DEADLINE, if_exists);

	if (definition == NULL)
	{
		const char *name = argument_text(fcinfo, 0, "name");

		citus_guard_missing_query(name);
		ereport(NOTICE, errmsg("streaming query \"%s\" does not exist, skipping", name));
		PG_RETURN_VOID();
	}
	refuse_record_of_cluster(definition);
	citus_guard_merge(definition, "drop", "citus_drop_query");
	fan_out_guard_query(definition, "drop");

	bool drop_rejects = drop_sink && OidIsValid(definition->rejects) && rejects_table_goes_with_query(definition);

	if (drop_sink && !OidIsValid(definition->sink))
	{
		ereport(NOTICE, errmsg("streaming query \"%s\" has no sink table to drop", definition->name));
		drop_sink = false;
	}
	if (drop_sink)
		check_may_drop_table(definition->sink);
	remove_query(definition, false);
	if (drop_sink)
		drop_table(definition->sink);
	if (drop_rejects)
		drop_table(definition->rejects);
	PG_RETURN_VOID();
}

static bool
is_broken(const Definition *definition, List *lost_source)
{
	return !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(definition->view)) ||
		   !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(definition->sink_view)) ||
		   (OidIsValid(definition->rejects_view) && !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(definition->rejects_view))) ||
		   list_member_int(lost_source, definition->query);
}

/* Takes along what users have built on them, as CASCADE would. */
static void
drop_views(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, query_views(definition))
	{
		ObjectAddress view;

		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
		ObjectAddressSet(view, RelationRelationId, lfirst_oid(cell));
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(view.objectId)))
			performDeletion(&view, DROP_CASCADE, PERFORM_DELETION_INTERNAL);
		CommandCounterIncrement();
	}
}

static void
cascade_to(const Definition *definition)
{
	ereport(NOTICE, errmsg("drop cascades to streaming query \"%s\"", definition->name));
	drop_views(definition);
	remove_query(definition, true);
}

static List *
relations_that_lost_columns(void)
{
	const char *sql = "SELECT objid FROM pg_catalog.pg_event_trigger_dropped_objects() WHERE objsubid OPERATOR(pg_catalog.>) 0";
	MemoryContext caller = CurrentMemoryContext;
	List *relids = NIL;
	bool isnull;

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(sql, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the dropped objects");
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
		relids = lappend_oid(relids, DatumGetObjectId(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull)));
	SPI_finish();
	return relids;
}

/* No view depends on the attributes of a key's row type, and without one of them its keys would merge. */
static void
cascade_through_keys(List *relids)
{
	ListCell *cell;

	foreach(cell, queries_keyed_by(relids))
	{
		const Definition *definition = lfirst(cell);

		query_lock_acquire(definition->query);
		definition = definition_read(definition->query);
		if (definition == NULL)
			continue;
		control_halt(definition, NO_DEADLINE);
		cascade_to(definition);
	}
}

static bool
was_just_dropped(Oid relid)
{
	const char *sql = "SELECT FROM pg_catalog.pg_event_trigger_dropped_objects() "
					  "WHERE classid OPERATOR(pg_catalog.=) $1 AND objid OPERATOR(pg_catalog.=) $2";
	Oid types[] = {OIDOID, OIDOID};
	Datum values[] = {ObjectIdGetDatum(RelationRelationId), ObjectIdGetDatum(relid)};
	bool found;

	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return false;
	if (SPI_connect() != SPI_OK_CONNECT ||
		SPI_execute_with_args(sql, lengthof(types), types, values, NULL, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not list the dropped objects");
	found = SPI_processed > 0;
	SPI_finish();
	return found;
}

/* No view depends on a change log or its sequence. */
static void
guard_change_logs(DropBehavior behavior)
{
	ListCell *cell;

	foreach(cell, captured_tables())
	{
		const CapturedTable *table = lfirst(cell);
		List *queries;

		if (!was_just_dropped(table->change_log) && !was_just_dropped(table->chunk_ids))
			continue;
		queries = queries_of_capture(table->capture);
		if (queries != NIL && behavior == DROP_RESTRICT)
			ereport(ERROR,
					errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop the change log of table \"%s\" (%s)", get_rel_name(table->relid), queries_named(queries)),
					errhint("It goes when %s drops the table's last query.", queries_drop_calls(queries)));
		for (int i = 0; i < list_length(queries); i++)
		{
			query_lock_acquire(((Definition *) list_nth(queries, i))->query);
			control_halt(list_nth(queries, i), NO_DEADLINE);
			drop_views(list_nth(queries, i));
		}
	}
}

static DropBehavior
behavior_of(const Node *statement)
{
	if (IsA(statement, DropStmt))
		return ((const DropStmt *) statement)->behavior;
	return IsA(statement, DropOwnedStmt) ? ((const DropOwnedStmt *) statement)->behavior : DROP_RESTRICT;
}

/* Whatever a query rests on, one of its views depends on, and so goes with it. */
Datum
streaming_drop_broken_queries(PG_FUNCTION_ARGS)
{
	const Node *statement = event_of_call(fcinfo)->parsetree;
	List *definitions = definitions_exist() ? definition_list() : NIL;
	bool piecemeal;
	List *lost_source;
	ListCell *cell;

	if (definitions == NIL)
		PG_RETURN_VOID();

	/* pg_restore --clean drops each of a query's objects by name, and the extension last. */
	piecemeal = restore_is_mine() && IsA(statement, DropStmt) && behavior_of(statement) == DROP_RESTRICT;
	if (!piecemeal)
		guard_change_logs(behavior_of(statement));
	lost_source = table_source_broken_queries();
	foreach(cell, definitions)
	{
		Definition *definition = lfirst(cell);

		if (!is_broken(definition, lost_source))
			continue;

		/* A query that another transaction has just created, altered or dropped can look broken too. */
		query_lock_acquire(definition->query);
		AcceptInvalidationMessages();
		definition = definition_read(definition->query);
		if (definition == NULL || !is_broken(definition, table_source_broken_queries()))
			continue;

		control_halt(definition, NO_DEADLINE);
		if (!piecemeal)
			cascade_to(definition);
	}
	if (behavior_of(statement) == DROP_CASCADE)
	{
		List *relids = relations_that_lost_columns();

		cascade_through_keys(relids);
		redefinition_follow_cascade(relids);
	}
	PG_RETURN_VOID();
}

static bool
lists_name(List *names, const char *name)
{
	return list_member(names, makeString(pstrdup(name)));
}

static bool
lists_role(List *roles, Oid role)
{
	ListCell *cell;

	foreach(cell, roles)
	{
		const RoleSpec *spec = lfirst(cell);

		if (spec->roletype != ROLESPEC_PUBLIC && get_rolespec_oid(spec, true) == role)
			return true;
	}
	return false;
}

/* Not without CASCADE, where any query makes the server refuse; but DROP OWNED may take the queries too. */
static bool
drops_extension(const Node *statement)
{
	const DropStmt *drop = (const DropStmt *) statement;

	if (IsA(statement, DropOwnedStmt))
		return lists_role(((const DropOwnedStmt *) statement)->roles, catalog_owner());
	if (!IsA(statement, DropStmt) || drop->behavior != DROP_CASCADE)
		return false;
	if (drop->removeType == OBJECT_EXTENSION)
		return lists_name(drop->objects, "streaming");
	return drop->removeType == OBJECT_SCHEMA && lists_name(drop->objects, get_namespace_name(catalog_schema()));
}

/*
 * The server would lock our tables before the views, and a change log before
 * its source: the opposite order to that of workers and of writers.
 */
void
drop_prepare_for_extension(const Node *statement)
{
	if (!drops_extension(statement) || !has_privs_of_role(GetUserId(), catalog_owner()))
		return;
	fan_out_guard_extension();

	List *definitions = definition_list();
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, definitions)
	{
		Definition *definition = lfirst(cell);

		query_lock_acquire(definition->query);
		control_halt(definition, NO_DEADLINE);
		sources = list_concat_unique_oid(sources, definition->sources);
	}
	if (sources != NIL)
		lock_tables_in_tries(sources, AccessExclusiveLock);

	if (behavior_of(statement) == DROP_RESTRICT)
		return;
	foreach(cell, definitions)
	{
		const Definition *definition = lfirst(cell);

		ereport(NOTICE, errmsg("drop cascades to streaming query \"%s\"", definition->name));
		drop_views(definition);
		state_discard_with_extension(definition->query, options_provider(definition->options));
	}
}
