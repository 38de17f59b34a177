/*
 * A partition worker: it runs its part of each batch that its leader calls it to.
 *
 * It reads under the leader's snapshot and changes no row.  Like the leader, it
 * exits after any error.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "plan/sharing.h"
#include "plan/steps.h"
#include "reject/result.h"
#include "reject/table.h"
#include "runtime/allocator.h"
#include "runtime/crew_control.h"
#include "runtime/fault.h"
#include "runtime/skipped.h"
#include "sink/pruner.h"
#include "state/allowance.h"
#include "worker/crew_order.h"
#include "worker/holding.h"
#include "worker/rejects.h"
#include "worker/worker.h"

/* After this long without a batch, it flushes its statistics and returns its free memory. */
#define TIDY_AFTER_MS 200

typedef struct PartitionWorker
{
	int32 query;
	Execution *execution;
	uint64 plan_number;		 /* the leader's, of the plan that ours follows */
	TimestampTz reloaded_at; /* likewise, of the configuration; 0 before the first batch */
	MemoryContext batch_context;
} PartitionWorker;

static planner_hook_type previous_planner;

/*
 * A parallel plan would make this process lead a lock group while it is a member of one, which corrupts
 * both.  A setting cannot prevent that, since a function may have its own.
 */
static PlannedStmt *
plan_serially(Query *query, const char *text, int options, ParamListInfo params)
{
	return (previous_planner != NULL ? previous_planner : standard_planner)(query, text, options & ~CURSOR_OPT_PARALLEL_OK, params);
}

static void
prepare(PartitionWorker *self)
{
	begin_own_transaction(TopMemoryContext);

	const Definition *definition = definitions_exist() ? definition_read(self->query) : NULL;

	/* The leader will find that too. */
	if (definition == NULL)
		proc_exit(0);
	self->execution = worker_create_execution(definition);
	PopActiveSnapshot();
	CommitTransactionCommand();
}

/* In step with the leader, so that all members run a batch under the same settings. */
static void
follow_configuration(PartitionWorker *self, TimestampTz reloaded_at)
{
	if (self->reloaded_at != 0 && self->reloaded_at != reloaded_at)
	{
		ProcessConfigFile(PGC_SIGHUP);
		state_allowance_refresh();
	}
	self->reloaded_at = reloaded_at;
}

/* Our own invalidations count for nothing: one that the leader has yet to see came in mid-batch. */
static void
follow_plan(PartitionWorker *self, const PlanOrder *leader)
{
	Execution *execution = self->execution;

	if (self->plan_number != leader->number)
	{
		execution_plan_like_leader(execution, leader->vectorized, leader->refills);
		if (order_steps_hash(execution->plan) != leader->steps_hash)
			ereport(ERROR,
					errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("something that streaming query \"%s\" uses was changed while it was planned", execution->definition->name),
					errhint("The batch will be run again."));
		self->plan_number = leader->number;
	}
	execution_lock_like_leader(execution);
}

/* The leader is about to write the rows of all members. */
static void
prepare_sink(const Execution *execution)
{
	if (crew_member() == crew_size() - 1 && OidIsValid(execution->definition->sink) && execution->plan->sink.method != SINK_APPEND)
		sink_prune_ahead(execution->definition->sink, plan_rows_for_sink(execution->plan) * crew_size());
}

static void
run_plan(PartitionWorker *self, const BatchOrder *order)
{
	Execution *execution = self->execution;
	BatchInput input = batch_input(execution, &order->start, &order->end);

	execution->batch_id = order->info.id;
	skipped_begin_batch();
	batch_rejects_begin(execution->definition, order->info.id);
	results_begin(execution->options.skip_errors, false);
	holding_follow(execution, &order->info);
	plan_begin_batch(execution->plan, &order->info, NULL);
	execution_age_state(execution, &order->info, order->timestamp);

	const SourceStats *stats = plan_read_sources(execution->plan, &input);

	FAULT_POINT(FAULT_PARTITION_AFTER_READ, self->query);
	(void) plan_finish_batch(execution->plan, &order->info);
	FAULT_POINT(FAULT_PARTITION_BEFORE_REPORT, self->query);
	rejects_send_to_leader();
	report_send(execution->plan, stats, order->end.count);
	FAULT_POINT(FAULT_PARTITION_AFTER_REPORT, self->query);
	prepare_sink(execution);
	holding_commit(execution, &order->info);
	FAULT_POINT(FAULT_PARTITION_AFTER_STATE, self->query);
}

static void
run_batch(PartitionWorker *self, StringInfo message)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(self->batch_context);

	BatchOrder order = order_read(message);

	pgstat_report_activity(STATE_RUNNING, psprintf("batch %lld: partition worker %d of %d", (long long) order.info.id, crew_member(), crew_size() - 1));
	follow_configuration(self, order.reloaded_at);
	XactReadOnly = true;
	RestoreTransactionSnapshot(order.snapshot, MyProc->lockGroupLeader);
	PushActiveSnapshot(order.snapshot);
	set_transaction_timestamp(order.timestamp);
	FAULT_POINT(FAULT_PARTITION_ORDER, self->query);

	self->execution->owner = order.owner;
	owner_become(order.owner);

	OwnerScope scope = owner_enter(order.owner, NULL);

	follow_plan(self, &order.plan);
	run_plan(self, &order);
	owner_leave(&scope);
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(self->batch_context);
	crew_leave_batch();
	pgstat_report_stat(false);
}

static void
serve(PartitionWorker *self)
{
	prepare(self);
	allocator_keep_freed_memory();
	FAULT_POINT(FAULT_PARTITION_START, self->query);
	crew_report_ready();
	for (;;)
	{
		MemoryContextReset(self->batch_context);
		MemoryContextSwitchTo(self->batch_context);
		holding_report_idle();

		StringInfo order = crew_await_order(TIDY_AFTER_MS);

		if (order == NULL)
		{
			pgstat_report_stat(true);
			allocator_release_freed_memory();
			order = crew_await_order(-1);
		}
		run_batch(self, order);
	}
}

/* The leader logs an error that it raises, and may well get past it. */
static void
fail(void)
{
	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(TopMemoryContext);

	ErrorData *error = CopyErrorData();

	if (is_file_limit(error))
		error->sqlerrcode = ERRCODE_DISK_FULL;
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(TopMemoryContext);
	RESUME_INTERRUPTS();
	if (!crew_relay_error(error))
		EmitErrorReport();
	proc_exit(0);
}

void
streaming_partition_worker_main(Datum arg)
{
	PartitionWorker *self = MemoryContextAllocZero(TopMemoryContext, sizeof(PartitionWorker));

	self->query = crew_join(arg);
	previous_planner = planner_hook;
	planner_hook = plan_serially;
	self->batch_context = AllocSetContextCreate(TopMemoryContext, "streaming batch", ALLOCSET_DEFAULT_SIZES);
	PG_TRY();
	{
		serve(self);
	}
	PG_CATCH();
	{
		fail();
	}
	PG_END_TRY();
}
