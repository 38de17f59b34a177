/*
 * The leader's side of a batch that its crew may share.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "exchange/channel.h"
#include "plan/sharing.h"
#include "reject/table.h"
#include "runtime/crew_control.h"
#include "runtime/settings.h"
#include "state/allowance.h"
#include "worker/crew_order.h"
#include "worker/holding.h"
#include "worker/shared_batch.h"

/* A batch is shared if it would take one process this long, and has rows enough to divide. */
#define SHARED_BATCH_MS 4.0
#define SHARED_BATCH_ROWS (2 * VECTOR_ROWS)

/* The crew starts once such batches add up to about what that costs. */
#define START_MS 20.0

/* A row is taken to cost at least this, so that size alone is enough. */
#define LEAST_MS_PER_ROW 0.0002

/* After so many failures in a row the cause may lie with the crew, as when shared memory is short. */
#define FAILURES_UNTIL_ALONE 2

typedef struct Report
{
	char *data;
	Size size;
} Report;

static double ms_per_row = LEAST_MS_PER_ROW;
static double unshared_ms;

/* They can come while the leader's own figures are in flux. */
static List *reports;

/* A snapshot does not list its own transaction, so a worker would take one that is older for aborted. */
static bool
snapshot_can_be_shared(void)
{
	TransactionId own = GetTopTransactionIdIfAny();

	return !TransactionIdIsValid(own) || !TransactionIdPrecedes(own, GetActiveSnapshot()->xmax);
}

static bool
may_be_shared(const Worker *worker)
{
	const Execution *execution = worker->execution;

	return execution->options.partitions > 1 && execution->careful_batches == 0 && !execution->runs_alone &&
		   worker->slot->failures < FAILURES_UNTIL_ALONE && plan_can_be_shared(execution->plan) && snapshot_can_be_shared();
}

static bool
gains_from_crew(int64 rows)
{
	double expected_ms = (double) rows * ms_per_row;

	if (rows < SHARED_BATCH_ROWS || expected_ms < SHARED_BATCH_MS)
		return false;
	unshared_ms = crew_size() > 1 ? 0 : unshared_ms + expected_ms;
	return crew_size() > 1 || unshared_ms >= START_MS;
}

/* A new crew must load its state, which only a large batch is worth. */
static bool
gather_crew(const Worker *worker, int64 rows)
{
	int wanted = worker->execution->options.partitions - 1;

	if (debug_partition_workers || gains_from_crew(rows))
		crew_make_way_for_larger(wanted);
	else if (!holding_needs_crew(rows))
		return false;
	return crew_gather(worker->slot, wanted, channels_allocate_rings);
}

void
shared_batch_decide(Worker *worker, const BatchInfo *info)
{
	crew_tend();
	if (may_be_shared(worker) && gather_crew(worker, info->input_rows))
		crew_begin_batch();
	holding_arrange(worker, info);
}

static void
keep_report(void *context, int sender, const char *data, Size size)
{
	MemoryContext outer = MemoryContextSwitchTo(context);
	Report *report = palloc(sizeof(Report));

	*report = (Report){memcpy(palloc(size), data, size), size};
	reports = lappend(reports, report);
	MemoryContextSwitchTo(outer);
}

void
shared_batch_call(const Worker *worker, const OffsetEntry *entry, const BatchInfo *info)
{
	const Execution *execution = worker->execution;

	if (!crew_shares_batch())
		return;

	/* So that the workers do not count what the leader has just given up to them. */
	state_memory_check();
	reports = NIL;
	crew_set_handler(CREW_REPORT, keep_report, worker->batch_context);
	rejects_accept_from_crew();
	order_send(&(BatchOrder){
		.info = *info,
		.timestamp = entry->timestamp,
		.owner = execution->owner,
		.reloaded_at = PgReloadTime,
		.plan = {execution->plan_number, order_steps_hash(execution->plan), execution->vectorized, execution->refills},
		.start = worker->checkpoint.offsets.end,
		.end = entry->end,
		.snapshot = GetActiveSnapshot()});
}

void
shared_batch_collect(const Worker *worker, SourceStats *stats)
{
	const Execution *execution = worker->execution;
	ListCell *cell;

	if (!crew_shares_batch())
		return;
	while (list_length(reports) < crew_size() - 1)
		crew_wait();
	foreach(cell, reports)
	{
		const Report *report = lfirst(cell);

		report_add(execution->plan, stats, list_length(execution->sources), report->data, report->size);
	}
}

void
shared_batch_end(const BatchInfo *info, double elapsed_ms)
{
	int processes = crew_shares_batch() ? crew_size() : 1;

	if (info->input_rows >= SHARED_BATCH_ROWS)
		ms_per_row = Max(elapsed_ms * processes / (double) info->input_rows, LEAST_MS_PER_ROW);
	holding_end_batch(info);
	if (crew_shares_batch())
		crew_end_batch();
}
