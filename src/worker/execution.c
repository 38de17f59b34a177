/*
 * What a worker keeps between batches to run its query.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/citus.h"
#include "catalog/give_up.h"
#include "runtime/relation_watch.h"
#include "runtime/settings.h"
#include "sink/empty.h"
#include "runtime/status.h"
#include "source/repair.h"
#include "source/table_source.h"
#include "worker/bad_rows.h"
#include "worker/execution.h"
#include "worker/row_types.h"
#include "worker/stores.h"

/* Capture is checked this often, or so that a table with many partitions costs this share of the time. */
#define CAPTURE_CHECK_USECS USECS_PER_SEC
#define CAPTURE_CHECK_SHARE 200

static const int watched_caches[] = {PROCOID, AGGFNOID, OPEROID, TYPEOID, ENUMOID, CONSTROID,
									 COLLOID, AUTHOID, AUTHMEMROLEMEM, NAMESPACEOID, DATABASEOID};

static void
on_relation_change(Datum arg, Oid relid)
{
	Execution *execution = (Execution *) DatumGetPointer(arg);

	if (!OidIsValid(relid) || execution->watched == NIL || list_member_oid(execution->watched, relid))
		execution->stale = true;
}

static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	((Execution *) DatumGetPointer(arg))->stale = true;
}

Execution *
execution_create(const Definition *definition)
{
	Execution *execution = palloc0(sizeof(Execution));

	definition_check_format(definition);
	execution->definition = definition;
	execution->options = options_parse(definition->options);
	execution->plan_context = AllocSetContextCreate(CurrentMemoryContext, "streaming plan", ALLOCSET_DEFAULT_SIZES);
	execution->stale = true;

	relation_watch(on_relation_change, PointerGetDatum(execution));
	for (size_t i = 0; i < lengthof(watched_caches); i++)
		CacheRegisterSyscacheCallback(watched_caches[i], on_catalog_change, PointerGetDatum(execution));
	return execution;
}

static LOCKMODE
lock_mode(Oid relid, Oid written)
{
	return relid == written ? RowExclusiveLock : AccessShareLock;
}

static void
lock_all_or_none(Execution *execution, List *relids, Oid written)
{
	int taken = 0;

	while (taken < list_length(relids))
	{
		Oid relid = list_nth_oid(relids, taken);

		if (ConditionalLockRelationOid(relid, lock_mode(relid, written)))
		{
			taken++;
			continue;
		}
		while (taken > 0)
		{
			Oid held = list_nth_oid(relids, --taken);

			UnlockRelationOid(held, lock_mode(held, written));
		}
		if (list_member_oid(execution->definition->sources, relid))
			status_set_source(relid);
		LockRelationOid(relid, lock_mode(relid, written));
		UnlockRelationOid(relid, lock_mode(relid, written));
		CHECK_FOR_INTERRUPTS();
	}

	execution->owner = definition_owner(execution->definition);
	if (!OidIsValid(execution->owner))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("streaming query \"%s\" was dropped", execution->definition->name),
				citus_is_loaded() ? errhint("Citus drops a node's queries when it syncs the node's metadata anew. Start over with streaming.citus_reset_query() on the coordinator.") : 0);
}

void
execution_lock_sources(Execution *execution)
{
	const Definition *definition = execution->definition;

	lock_all_or_none(execution, lappend_oid(list_copy(definition->sources), definition->view), InvalidOid);
}

/*
 * ATTACH PARTITION takes no lock that keeps a batch out, and rows that commit
 * with it show a moment before its invalidations are sent.  It holds its own
 * lock until then, so only while that is taken can the caches be out of date.
 */
static void
catch_up_with_partitions(const Execution *execution)
{
	ListCell *cell;

	foreach(cell, execution->partitioned)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock))
		{
			InvalidateSystemCaches();
			return;
		}
		UnlockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
	}
}

/* The sink table and then its partitions; NIL if there is none. */
static List *
sink_tables(const Definition *definition, LOCKMODE mode)
{
	return OidIsValid(definition->sink) ? find_all_inheritors(definition->sink, mode, NULL) : NIL;
}

static List *
with_sink(const Definition *definition, const List *relids)
{
	return OidIsValid(definition->sink) ? lappend_oid(list_copy(relids), definition->sink) : list_copy(relids);
}

void
execution_lock_all(Execution *execution)
{
	const Definition *definition = execution->definition;

	lock_all_or_none(execution, with_sink(definition, execution->read_relations), definition->sink);
	catch_up_with_partitions(execution);
}

void
execution_check_capture(Execution *execution, bool at_once)
{
	MemoryContext context = CurrentMemoryContext;
	TimestampTz start = GetCurrentTimestamp();
	bool has_gap;

	if (!at_once && start < execution->next_capture_check)
		return;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	execution_lock_sources(execution);
	start = GetCurrentTimestamp();
	PushActiveSnapshot(GetTransactionSnapshot());
	has_gap = table_sources_find_gap(execution->definition->query, execution->sources);
	PopActiveSnapshot();
	execution->next_capture_check =
		start + Max(CAPTURE_CHECK_USECS, Min((GetCurrentTimestamp() - start) * CAPTURE_CHECK_SHARE, USECS_PER_MINUTE));
	CommitTransactionCommand();

	/* The error must not undo the mark. */
	if (has_gap)
	{
		StartTransactionCommand();
		give_up_check(execution->definition->query);
		CommitTransactionCommand();
	}
	MemoryContextSwitchTo(context);
}

/* A static table with its partitions, and any shard that is read in its place. */
static List *
static_tables(Oid relid)
{
	List *relids = find_all_inheritors(relid, AccessShareLock, NULL);
	Oid shard = citus_whole_table(relid);

	return OidIsValid(shard) ? list_concat(relids, find_all_inheritors(shard, AccessShareLock, NULL)) : relids;
}

/*
 * A batch's snapshot must be younger than its lock on each partition that it
 * reads: an older one would see a rewritten partition as empty.
 */
static List *
relations_to_lock(const Definition *definition, const QueryPlan *plan)
{
	List *relids = list_make2_oid(definition->view, definition->sink_view);
	ListCell *cell;

	foreach(cell, plan->relations)
	{
		if (list_member_oid(definition->sources, lfirst_oid(cell)))
			relids = lappend_oid(relids, lfirst_oid(cell));
		else
			relids = list_concat(relids, static_tables(lfirst_oid(cell)));
	}
	if (OidIsValid(definition->rejects))
		relids = lappend_oid(lappend_oid(relids, definition->rejects_view), definition->rejects);
	if (plan->sink.method != SINK_APPEND && OidIsValid(definition->sink))
		relids = list_concat(relids, list_delete_first(sink_tables(definition, AccessShareLock)));
	return relids;
}

static List *
partitioned_among(List *relids)
{
	List *partitioned = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			partitioned = list_append_unique_oid(partitioned, lfirst_oid(cell));
	}
	return partitioned;
}

/*
 * A complete result that is written group by group needs one batch of all groups
 * under a new SELECT, and after a TRUNCATE.  That either came before this worker's
 * first, or voided the plan.
 */
static bool
sink_needs_refill(const Execution *execution)
{
	const Definition *definition = execution->definition;

	if (!OidIsValid(definition->sink) || execution->stores == NIL || (!execution->stale && execution->sink != NULL) ||
		execution->plan->mode != OUTPUT_COMPLETE || execution->plan->maintains || execution->plan->sink.method != SINK_BY_KEY)
		return false;

	int64 version = stores_committed_version(execution);

	return version > 0 && (version == definition->first_batch || sink_table_is_empty_here(definition->sink));
}

/* A key in memory is hashed by the attributes that its type had, so it is loaded again when those change. */
static void
follow_row_types(Execution *execution, List *row_types)
{
	char *layout = row_types_layout(row_types);

	stores_attach(execution, execution->state_is_void || (execution->row_layout != NULL && strcmp(layout, execution->row_layout) != 0));
	execution->state_is_void = false;
	if (execution->row_layout != NULL)
		pfree(execution->row_layout);
	execution->row_layout = MemoryContextStrdup(TopMemoryContext, layout);
}

/* A new plan must not cost a pass over the backlog: any temporary table in the database causes one. */
static void
reopen_sources(Execution *execution, bool vectorize)
{
	MemoryContext context =
		AllocSetContextCreate(MemoryContextGetParent(execution->plan_context), "streaming sources", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	List *sources = table_sources_open(execution->definition->query, vectorize);
	ListCell *source;
	ListCell *earlier;

	MemoryContextSwitchTo(outer);
	forboth(source, sources, earlier, execution->sources)
		table_source_resume(lfirst(source), lfirst(earlier));
	if (execution->source_context != NULL)
		MemoryContextDelete(execution->source_context);
	execution->source_context = context;
	execution->sources = sources;
}

static void
plan_again(Execution *execution, bool vectorize, bool refill)
{
	const Definition *definition = execution->definition;
	MemoryContext outer;
	PlanRequest request;
	List *row_types;
	List *watched;
	ListCell *cell;

	/* Changes that arrive while we plan must count, so all relations are watched until there is a new list. */
	list_free(execution->watched);
	execution->watched = NIL;
	outer = MemoryContextSwitchTo(TopMemoryContext);
	execution->plan_number++;
	execution->stale = false;
	execution->vectorized = vectorize;
	execution->refills = refill;
	execution->sink = NULL;
	MemoryContextReset(execution->plan_context);

	MemoryContextSwitchTo(execution->plan_context);
	reopen_sources(execution, vectorize);
	request = definition_request_for_sources(definition, execution->sources, vectorize);
	request.refill |= refill;
	request.careful = execution->careful_batches > 0;
	request.checks_inputs = request.careful && execution->checks_inputs;
	request.screened |= request.checks_inputs;
	execution->plan = definition_plan_as_requested(definition, execution->sources, request);
	bad_rows_guard_sources(execution);
	execution->read_relations = relations_to_lock(definition, execution->plan);
	execution->partitioned = partitioned_among(list_concat(sink_tables(definition, NoLock),
														   list_difference_oid(execution->read_relations, definition->sources)));
	row_types = row_types_of_views(list_concat(list_make1_oid(definition->view), execution->plan->relations));
	execution->read_relations = list_concat(execution->read_relations, row_types);
	follow_row_types(execution, row_types);

	/* The row security of the sink, and of a source's partitions, counts too. */
	watched = with_sink(definition, execution->read_relations);
	foreach(cell, definition->sources)
		watched = list_concat(watched, find_all_inheritors(lfirst_oid(cell), NoLock, NULL));
	MemoryContextSwitchTo(TopMemoryContext);
	execution->watched = list_copy(watched);
	MemoryContextSwitchTo(outer);
}

void
execution_refresh(Execution *execution)
{
	bool vectorize = execution->definition->vectorize && setting_vectorize;
	bool refill = sink_needs_refill(execution);

	if (execution->stale || vectorize != execution->vectorized || refill != execution->refills)
		plan_again(execution, vectorize, refill);
}

void
execution_plan_like_leader(Execution *execution, bool vectorize, bool refill)
{
	catch_up_with_partitions(execution);
	plan_again(execution, vectorize, refill);
}

/* A member of the lock group goes ahead of those that wait for its leader, but only if it is willing to wait. */
void
execution_lock_like_leader(const Execution *execution)
{
	ListCell *cell;

	foreach(cell, execution->read_relations)
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
}

static Sink *
open_sink_table(const Execution *execution, SinkSpec spec)
{
	spec.per_node = execution->options.shards != SHARDS_ALL;
	return sink_table_open(execution->definition->sink, &spec, definition_sink_attnums(execution->definition, spec.columns->natts));
}

static Sink *
open_sink(Execution *execution)
{
	const Definition *definition = execution->definition;
	SinkCommand command;

	if (execution->options.foreach_batch == NULL)
		return open_sink_table(execution, execution->plan->sink);
	command = definition_command(definition, execution->plan);
	return sink_command_open(&command, &execution->batch_id);
}

Sink *
execution_sink(Execution *execution, int64 batch_id)
{
	const Definition *definition = execution->definition;
	MemoryContext outer;
	List *tables;

	execution->batch_id = batch_id;
	if (execution->sink != NULL)
		return execution->sink;

	/* A TRUNCATE on another node reaches only the shards. */
	tables = sink_tables(definition, NoLock);
	if (tables != NIL && citus_manages(definition->sink))
		tables = list_concat(tables, citus_tables_here(definition->sink));
	outer = MemoryContextSwitchTo(TopMemoryContext);
	execution->watched = list_concat(execution->watched, tables);
	MemoryContextSwitchTo(execution->plan_context);
	execution->sink = open_sink(execution);
	MemoryContextSwitchTo(outer);
	return execution->sink;
}

void
execution_empty_sink(Execution *execution)
{
	const Definition *definition = execution->definition;
	Sink *sink;

	if (!OidIsValid(definition->sink))
		return;
	sink = open_sink_table(execution, (SinkSpec){.method = SINK_REPLACE, .columns = execution->plan->sink.columns});
	sink->begin(sink);
	sink->finish(sink);
}
