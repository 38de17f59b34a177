/*
 * A SELECT that PostgreSQL plans once and runs in many transactions.
 *
 * The server's plan cache needs a statement's text, which a fragment lacks, so
 * this file watches the plan's relations itself.  Changes to functions, types
 * and roles make the worker plan the whole query again.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "lib/ilist.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "operator/citus_reads.h"
#include "operator/prepared_select.h"
#include "runtime/compat.h"
#include "runtime/relation_watch.h"

#define SELECT_TEXT "a fragment of a streaming query"

struct PreparedSelect
{
	dlist_node link;
	MemoryContextCallback unlink;
	Query *query;
	ParamListInfo params;
	MemoryContext plan_memory;
	PlannedStmt *plan; /* NULL while it is being made */
	CitusReads citus_reads;
	bool valid;
};

typedef struct BufferReceiver
{
	DestReceiver receiver;
	RowBuffer *buffer;
	const bool *stop;
} BufferReceiver;

static dlist_head all_selects = DLIST_STATIC_INIT(all_selects);

static void
relation_changed(Datum arg, Oid relid)
{
	dlist_iter iter;

	dlist_foreach(iter, &all_selects)
	{
		PreparedSelect *select = dlist_container(PreparedSelect, link, iter.cur);

		if (select->plan != NULL && (!OidIsValid(relid) || list_member_oid(select->plan->relationOids, relid)))
			select->valid = false;
	}
}

static void
unlink_select(void *arg)
{
	dlist_delete(&((PreparedSelect *) arg)->link);
}

PreparedSelect *
prepared_select_create(Query *query)
{
	static bool watching = false;
	PreparedSelect *select = palloc0(sizeof(PreparedSelect));

	if (!watching)
	{
		relation_watch(relation_changed, (Datum) 0);
		watching = true;
	}
	select->query = query;
	select->plan_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming fragment plan", ALLOCSET_SMALL_SIZES);
	select->unlink = (MemoryContextCallback){.func = unlink_select, .arg = select};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &select->unlink);
	dlist_push_tail(&all_selects, &select->link);
	return select;
}

void
prepared_select_bind(PreparedSelect *select, ParamListInfo params)
{
	select->params = params;
}

/* Returns with all the plan's relations locked. */
static PlannedStmt *
current_plan(PreparedSelect *select)
{
	ListCell *cell;

	if (select->valid)
	{
		foreach(cell, select->plan->rtable)
		{
			RangeTblEntry *rte = lfirst(cell);

			if (OidIsValid(rte->relid) && rte->rellockmode != NoLock)
				LockRelationOid(rte->relid, rte->rellockmode);
		}
	}
	if (!select->valid || select->plan->transientPlan)
	{
		select->valid = false;
		select->plan = NULL;
		MemoryContextReset(select->plan_memory);

		MemoryContext previous = MemoryContextSwitchTo(select->plan_memory);
		Query *query = copyObject(select->query);

		select->citus_reads = citus_reads_prepare(query);
		select->plan = pg_plan_query(query, SELECT_TEXT, 0, NULL);
		select->plan->relationOids = list_concat(select->plan->relationOids, select->citus_reads.tables);
		select->valid = true;
		MemoryContextSwitchTo(previous);
	}
	return select->plan;
}

Cost
prepared_select_cost(PreparedSelect *select)
{
	return current_plan(select)->planTree->total_cost;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	BufferReceiver *receiver = (BufferReceiver *) self;

	slot_getallattrs(slot);
	row_buffer_add(receiver->buffer, slot->tts_values, slot->tts_isnull);
	return receiver->stop == NULL || !*receiver->stop;
}

void
prepared_select_run(PreparedSelect *select, QueryEnvironment *environment, RowBuffer *output, const bool *stop)
{
	BufferReceiver receiver = {.receiver = *None_Receiver, .buffer = output, .stop = stop};

	receiver.receiver.receiveSlot = receive_row;

	PlannedStmt *plan = current_plan(select);
	QueryEnvironment *with_copies = citus_reads_begin(&select->citus_reads, plan, environment);
	QueryDesc *run = CreateQueryDesc(plan, SELECT_TEXT, GetActiveSnapshot(), InvalidSnapshot, &receiver.receiver, select->params, with_copies, 0);

	ExecutorStart(run, 0);
	ExecutorRun(run, ForwardScanDirection, 0);
	ExecutorFinish(run);
	ExecutorEnd(run);
	FreeQueryDesc(run);
	citus_reads_end(&select->citus_reads);
	row_buffer_flush(output);
}
