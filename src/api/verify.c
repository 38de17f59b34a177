/*
 * streaming.verify_query().
 *
 * The sources, their backlogs, the commit log and the sink are read under one
 * snapshot, so neither a writer nor a batch waits.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "optimizer/optimizer.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/arguments.h"
#include "api/verify_report.h"
#include "api/watch.h"
#include "capture/buffer.h"
#include "catalog/citus.h"
#include "catalog/give_up.h"
#include "catalog/source.h"
#include "runtime/skipped.h"
#include "source/table_source.h"
#include "worker/definition_plan.h"
#include "worker/options.h"

SQL_FUNCTION(streaming_verify_query);

/* Two would lose the table's order, the best guess at that of arrival.  JIT is misled by inputs without statistics. */
static void
disable_settings(void)
{
	static const char *const names[] = {"synchronize_seqscans", "enable_presorted_aggregate", "jit"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (GetConfigOption(names[i], true, false) != NULL)
			(void) set_config_option(names[i], "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	}
}

/* A snapshot that is older than these locks would see a rewritten table as empty. */
static void
lock_tables(const Definition *definition, const QueryPlan *plan)
{
	List *relids = lappend_oid(list_copy(plan->relations), definition->sink);
	ListCell *cell;

	foreach(cell, plan->relations)
		relids = list_concat_unique_oid(relids, citus_tables_here(lfirst_oid(cell)));
	foreach(cell, relids)
	{
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
		(void) find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL);
	}
}

/* The caller's own new rows show in the tables, so they must show in the backlog too. */
static void
log_own_rows(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, definition->sources)
	{
		ListCell *table;

		foreach(table, captured_tables_of(lfirst_oid(cell)))
			capture_buffer_flush(lfirst(table));
	}
	CommandCounterIncrement();
}

/* An error in its event time has a row skipped too. */
static Bitmapset *
needed_columns(const Verification *verification, int index)
{
	Bitmapset *columns = bms_copy(verification->plan->source_columns[index]);
	Bitmapset *of_time = NULL;
	int member = -1;

	if (verification->skips)
		pull_varattnos((Node *) verification->plan->planner->request->sources[index].event_time, 1, &of_time);
	while ((member = bms_next_member(of_time, member)) >= 0)
		columns = bms_add_member(columns, member + FirstLowInvalidHeapAttributeNumber);
	return columns;
}

static WorkTable *
find_differences(Verification *verification, Findings *findings, const AttrNumber *attnums)
{
	int width = verification->sink->width;
	ListCell *cell;

	if (findings->checkpoint == NULL)
		return exact_differences(verification, work_table_create(verification->workspace, verification->sink->columns), palloc0(width * sizeof(Leeway)));

	findings->backlog_rows = checkpoint_backlog(findings->checkpoint, findings->sources).rows;
	findings->held_rows = palloc0(list_length(findings->sources) * sizeof(int64));
	verification->skips = findings->checkpoint->commit.total_skipped_rows > 0;
	verification->watermark = findings->checkpoint->offsets.watermark;

	/* The planner does far better with the tables themselves. */
	bool reads_tables = verification->plan->maintains && findings->backlog_rows == 0;

	foreach(cell, reads_tables ? NIL : findings->sources)
	{
		int index = foreach_current_index(cell);

		verification->sources = lappend(verification->sources,
										consumed_rows(verification->workspace, lfirst(cell), needed_columns(verification, index),
													  offsets_get(&findings->checkpoint->offsets.end, index)));
		findings->held_rows[index] = ((WorkTable *) llast(verification->sources))->rows;
	}

	NodeResult result = verification->plan->maintains ? evaluate_maintained(verification) : evaluate_plan(verification);
	WorkTable *exact = exact_differences(verification, cast_like_sink(verification, result.table), result.leeway);
	WorkTable *chosen = exact->rows > 0 ? choose_like_sink(verification, result.leeway) : NULL;

	if (chosen != NULL)
	{
		WorkTable *other = exact_differences(verification, chosen, result.leeway);

		exact = other->rows < exact->rows ? other : exact;
	}

	WorkTable *real = real_differences(verification, exact, result.leeway);

	findings->close_rows = (exact->rows - real->rows) / 2;
	for (int i = 0; i < width; i++)
	{
		if (result.leeway[i].unrepeatable)
			findings->ignored_columns = lappend(findings->ignored_columns, psprintf("\"%s\"", get_attname(findings->definition->sink, attnums[i], false)));
	}
	return real;
}

/* A data error that is left comes from no single row, and the query may have got past it. */
static WorkTable *
find_differences_or_refuse(Verification *verification, Findings *findings, const AttrNumber *attnums)
{
	MemoryContext memory = CurrentMemoryContext;
	WorkTable *volatile differences = NULL;

	PG_TRY();
	{
		differences = find_differences(verification, findings, attnums);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);

		ErrorData *error = CopyErrorData();

		if (!verification->skips || !is_data_error(error))
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot verify streaming query \"%s\"", findings->definition->name),
				errdetail("It has skipped rows, and its SELECT raises an error that no single row causes: %s.", error->message),
				errhint("Compare the sink with the SELECT yourself, leaving out the skipped rows. Option rejects keeps those."));
	}
	PG_END_TRY();
	return differences;
}

static void
return_differences(ReturnSetInfo *result, Workspace *workspace, const WorkTable *differences, Oid sink, const AttrNumber *attnums)
{
	List *fields = NIL;

	for (int i = 0; i < differences->width - 1; i++)
		fields = lappend(fields, psprintf("d.c%d AS %s", i + 1, quote_identifier(get_attname(sink, attnums[i], false))));

	WorkTable *answer = work_select(workspace, "SELECT CASE d.c%d WHEN 1 THEN 'missing' ELSE 'extra' END, (SELECT to_jsonb(r.*) FROM (SELECT %s) r) FROM %s d",
									differences->width, sql_list(fields), differences->name);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(answer->columns, &TTSOpsMinimalTuple);

	while (tuplestore_gettupleslot(answer->relation.reldata, true, false, slot))
		tuplestore_puttupleslot(result->setResult, slot);
	ExecDropSingleTupleTableSlot(slot);
}

static void
verify(ReturnSetInfo *result, const Definition *definition, const QueryPlan *plan, List *sources)
{
	int width = plan->maintains ? ExecCleanTargetListLength(plan->planner->uncut->targetList) : plan->sink.columns->natts;
	const AttrNumber *attnums = definition_sink_attnums(definition, plan->sink.columns->natts);
	Verification verification = {.workspace = workspace_create(), .plan = plan};
	Findings findings = {.definition = definition, .sources = sources};
	Checkpoint checkpoint;

	give_up_check(definition->query);
	if (checkpoint_read(definition->query, list_length(sources), &checkpoint))
		findings.checkpoint = &checkpoint;
	verification.sink = read_sink(verification.workspace, definition->sink, attnums, width);

	WorkTable *differences = find_differences_or_refuse(&verification, &findings, attnums);

	findings.differences = differences->rows;
	return_differences(result, verification.workspace, differences, definition->sink, attnums);
	verify_report(&verification, &findings);
	workspace_close(verification.workspace);
}

/* A reset or a new SELECT replaces these views, and so waits for the caller's transaction. */
static void
lock_definition(const Definition *definition)
{
	ListCell *cell;

	LockRelationOid(definition->view, AccessShareLock);
	foreach(cell, source_entries_of_query(definition->query))
		LockRelationOid(((SourceEntry *) lfirst(cell))->view, AccessShareLock);
}

static Definition *
query_with_sink(FunctionCallInfo fcinfo)
{
	Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);
	const Definition *locked;

	do
	{
		locked = definition;
		lock_definition(locked);
		definition = argument_query(fcinfo, ACCESS_MANAGE);
	} while (definition->query != locked->query || definition->altered_at != locked->altered_at);

	if (!OidIsValid(definition->sink))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot verify streaming query \"%s\"", definition->name),
				errdetail("It gives its rows to foreach_batch, and has no sink table to compare."),
				errhint("Compare what the command has written with the SELECT yourself."));
	if (options_parse(definition->options).shards != SHARDS_ALL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot verify streaming query \"%s\"", definition->name),
				errdetail("It reads only the shards of this node."),
				errhint("Compare the sink with the SELECT yourself, on the coordinator."));
	return definition;
}

Datum
streaming_verify_query(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);

	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "streaming verification", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	Definition *definition = query_with_sink(fcinfo);
	OwnerScope scope = query_enter(definition);
	List *sources = table_sources_open(definition->query, false);
	const QueryPlan *plan = definition_plan(definition, sources, false);

	disable_settings();
	lock_tables(definition, plan);
	log_own_rows(definition);
	PushActiveSnapshot(GetLatestSnapshot());
	verify((ReturnSetInfo *) fcinfo->resultinfo, definition, plan, sources);
	PopActiveSnapshot();
	owner_leave(&scope);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
	return (Datum) 0;
}
