/*
 * process_all_available and await_termination.
 *
 * They wait outside the lock manager, so they look out for deadlocks themselves.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/idle_snapshot.h"
#include "api/watch.h"
#include "catalog/run.h"
#include "runtime/compat.h"
#include "runtime/query_lock.h"
#include "worker/control.h"
#include "worker/deadlock.h"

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
	require_committed_for_wait(definition);

	Deadlock deadlock = waiter_check(slot);

	if (deadlock != DEADLOCK_NONE)
		ereport(ERROR,
				errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
				errmsg("cannot wait for streaming query \"%s\", which waits for this transaction", definition->name),
				deadlock == DEADLOCK_OWN_LOCK ?
					errdetail("Its worker needs a lock that this transaction holds.") :
					errdetail("Its worker is held up by a session that waits for another query, which this transaction holds up."),
				errhint("Commit first."));
	if (deadline == NO_DEADLINE && (slot->halted || !slot->run_begun))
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

/* Raises the error that keeps ending the query's workers; they may not have been able to record it. */
static void
raise_retried_error(const Run *run, Slot *slot)
{
	ErrorData unrecorded = {.sqlerrcode = slot->error.sqlstate, .message = slot->error.message};

	if (run->error != NULL && (slot->error.sqlstate == 0 || slot->error.sqlstate == run->error->sqlerrcode))
		raise_query_error(run->error);
	if (slot->error.sqlstate != 0)
		raise_query_error(&unrecorded);
}

static void
check_database_open(const Definition *definition, const Slot *slot)
{
	HeapTuple tuple;
	bool open;

	if (slot->status != STATUS_DATABASE_CLOSED)
		return;

	/* The launcher may not have noticed yet that it is open again. */
	AcceptInvalidationMessages();
	tuple = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	open = tuple != NULL && ((Form_pg_database) GETSTRUCT(tuple))->datallowconn;
	if (!open)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streaming query \"%s\" cannot get a worker while the database takes no connections", definition->name),
				errhint("Allow them with ALTER DATABASE ... ALLOW_CONNECTIONS true."));
}

/* Returns false if the query ends first. */
static bool
wait_for_ticket(const Definition *definition, TimestampTz deadline, bool alone, MemoryContext scratch)
{
	WorkerWait wait = {0};
	int fewest_failures = PG_INT32_MAX;
	uint64 ticket = 0;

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
		check_database_open(definition, &slot);
		fewest_failures = Min(fewest_failures, slot.failures);
		if (slot.failures > fewest_failures && slot.failures >= MAX_RETRIES_AWAITED)
			raise_retried_error(&run, &slot);
		if (!sleep_until_change(deadline, alone))
			control_report_timeout(definition, "to process its rows");
	}
}

/* Returns false if the deadline comes first. */
static bool
wait_for_end(const Definition *definition, TimestampTz deadline, bool alone, MemoryContext scratch)
{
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

typedef bool (*WaitLoop)(const Definition *definition, TimestampTz deadline, bool alone, MemoryContext scratch);

static bool
wait_with(WaitLoop loop, const Definition *definition, TimestampTz deadline, bool alone)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	volatile bool result = false;

	require_workers();
	waiter_enter(alone);
	PG_ENSURE_ERROR_CLEANUP(waiter_leave, 0);
	{
		ConditionVariablePrepareToSleep(&slots->changed);
		result = loop(definition, deadline, alone, scratch);
		ConditionVariableCancelSleep();
	}
	PG_END_ENSURE_ERROR_CLEANUP(waiter_leave, 0);
	waiter_leave(0, 0);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(scratch);
	return result;
}

Datum
streaming_process_all_available(PG_FUNCTION_ARGS)
{
	TimestampTz called_at = GetCurrentTimestamp();
	TimestampTz deadline = argument_deadline(fcinfo, 1);
	Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);

	if (!wait_with(wait_for_ticket, definition, deadline, call_stands_alone(fcinfo)))
		check_nothing_left(definition, called_at);
	PG_RETURN_VOID();
}

Datum
streaming_await_termination(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = argument_deadline(fcinfo, 1);
	Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);

	PG_RETURN_BOOL(wait_with(wait_for_end, definition, deadline, call_stands_alone(fcinfo)));
}
