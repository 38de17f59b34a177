/*
 * process_all_available and await_termination.
 *
 * They wait outside the lock manager, so they look out for deadlocks themselves.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/idle_snapshot.h"
#include "api/watch.h"
#include "catalog/run.h"
#include "runtime/compat.h"
#include "runtime/query_lock.h"
#include "worker/control.h"

/* process_all_available raises an error that a retry might cure once it has seen this many fail. */
#define MAX_RETRIES_AWAITED 5

SQL_FUNCTION(streaming_process_all_available);
SQL_FUNCTION(streaming_await_termination);

static void
raise_query_error(const ErrorData *error)
{
	ereport(ERROR,
			errcode(error->sqlerrcode),
			errmsg_internal("%s", error->message ? error->message : "streaming query failed"),
			error->detail ? errdetail_internal("%s", error->detail) : 0,
			error->hint ? errhint("%s", error->hint) : 0,
			error->context ? errcontext("%s", error->context) : 0);
}

static void
require_workers(void)
{
	slots_require();
	if (RecoveryInProgress())
		ereport(ERROR,
				errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("streaming queries do not run on a standby"),
				errhint("Call this on the primary."));
}

/* Raises an error if the worker cannot go on until this transaction ends. */
static void
check_not_blocking(const Definition *definition, const Slot *slot, TimestampTz deadline)
{
	if (slot->pid == MyProcPid)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot wait for streaming query \"%s\" in its own batch", definition->name));
	if (query_lock_is_mine(definition->query))
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot wait for streaming query \"%s\" in the transaction that changed it", definition->name),
				errdetail("The change takes effect when this transaction commits."),
				errhint("Commit first. Statements that are sent as one string share a transaction."));
	if (control_is_blocking(slot->pid))
		ereport(ERROR,
				errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
				errmsg("cannot wait for streaming query \"%s\", which waits for this transaction", definition->name),
				errdetail("Its worker needs a lock that this transaction holds."),
				errhint("Commit first."));
	if (deadline == NO_DEADLINE && (slot->halted || slot->status == STATUS_AWAITING_COMMIT))
		query_lock_wait_until_free(definition->query);
}

/* For a query that is not running: raises an error unless it has done all that was there at the call. */
static void
check_nothing_left(const Definition *definition, TimestampTz called_at)
{
	Remainder left;

	PushActiveSnapshot(GetLatestSnapshot());
	if (!query_remainder(definition, &left))
		report_missing_query(definition->name);
	PopActiveSnapshot();

	bool rows_left = left.backlog.rows > 0 && left.backlog.oldest <= called_at;

	if (rows_left || left.watermark_due)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streaming query \"%s\" is stopped", definition->name),
				rows_left ? errdetail_plural("%lld row is waiting.", "%lld rows are waiting.", left.backlog.rows, (long long) left.backlog.rows) :
							errdetail("Its watermark has moved, and no batch has used it yet."),
				errhint("Start it with streaming.start_query()."));
}

static bool
sleep_until_change(TimestampTz deadline, bool alone)
{
	if (alone)
		release_snapshot_horizon();
	return control_sleep(deadline);
}

/* Draws a ticket if it is 0, and shows it to the worker, whose slot may be new. */
static void
present_ticket(const Definition *definition, uint64 *ticket, Slot *seen)
{
	Slot *slot = control_claim_slot(definition);
	bool is_new;

	if (*ticket == 0)
		*ticket = ++slots->counter;
	is_new = slot->ticket_wanted < *ticket;
	if (is_new)
	{
		slot->ticket_wanted = *ticket;
		if (slot->latch != NULL)
			SetLatch(slot->latch);
		else if (slot->generation == 0)
			slot->launch_at = 0;
	}
	*seen = *slot;
	slots_unlock();
	if (is_new && seen->pid == 0)
		slots_announce_change();
}

/* Returns false if the query ends first. */
static bool
wait_for_ticket(const Definition *definition, TimestampTz deadline, bool alone, MemoryContext scratch)
{
	WorkerWait wait = {0};
	int fewest_failures = PG_INT32_MAX;
	uint64 ticket = 0;

	ConditionVariablePrepareToSleep(&slots->changed);
	for (;;)
	{
		Slot slot;
		Run run;

		MemoryContextReset(scratch);
		if (ticket != 0 && slot_read(definition->query, &slot) && slot.ticket_served >= ticket)
			return true;

		run = run_read(definition->query);
		if (run.state == RUN_FAILED)
			raise_query_error(run.error);
		if (run.state == RUN_STOPPED)
			return false;

		present_ticket(definition, &ticket, &slot);
		check_not_blocking(definition, &slot, deadline);
		control_lacks_process(definition, &slot, &wait, ERROR);
		fewest_failures = Min(fewest_failures, slot.failures);
		if (run.error != NULL && slot.failures > fewest_failures && slot.failures >= MAX_RETRIES_AWAITED)
			raise_query_error(run.error);
		if (!sleep_until_change(deadline, alone))
			control_report_timeout(definition, "to process its rows");
	}
}

Datum
streaming_process_all_available(PG_FUNCTION_ARGS)
{
	TimestampTz called_at = GetCurrentTimestamp();
	TimestampTz deadline = argument_deadline(fcinfo, 1);
	Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	bool served;

	require_workers();
	served = wait_for_ticket(definition, deadline, call_stands_alone(fcinfo), scratch);
	ConditionVariableCancelSleep();
	if (!served)
		check_nothing_left(definition, called_at);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(scratch);
	PG_RETURN_VOID();
}

/* Returns false if the deadline comes first. */
static bool
wait_for_end(const Definition *definition, TimestampTz deadline, bool alone, MemoryContext scratch)
{
	ConditionVariablePrepareToSleep(&slots->changed);
	for (;;)
	{
		Slot slot;
		Run run;

		MemoryContextReset(scratch);
		run = run_read(definition->query);
		slot_read(definition->query, &slot);

		/* A worker that has recorded its end is about to exit. */
		if (run.state == RUN_WANTED)
			check_not_blocking(definition, &slot, deadline);
		if ((run.state == RUN_WANTED || slot.pid != 0) && sleep_until_change(deadline, alone))
			continue;
		if (run.state == RUN_FAILED)
			raise_query_error(run.error);
		return run.state == RUN_STOPPED;
	}
}

Datum
streaming_await_termination(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = argument_deadline(fcinfo, 1);
	Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	bool ended;

	require_workers();
	ended = wait_for_end(definition, deadline, call_stands_alone(fcinfo), scratch);
	ConditionVariableCancelSleep();
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(scratch);
	PG_RETURN_BOOL(ended);
}
