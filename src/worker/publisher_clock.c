/*
 * How far, by its publisher's clock, a subscription has brought its rows.
 *
 * A subscriber cannot tell a quiet publisher from a sender that is still decoding
 * old WAL: keepalives bear the present time in both cases.  So the worker asks the
 * publisher, over the subscription's own connection string, for its time and the
 * end of its WAL.  That time counts once the apply worker has passed that position.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "replication/worker_internal.h"
#include "storage/proc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "runtime/attempt.h"
#include "runtime/compat.h"
#include "worker/process.h"
#include "worker/publisher_clock.h"

#define QUESTION_PAUSE (USECS_PER_SEC * 9 / 10)
#define PAUSE_AFTER_ERROR (10 * USECS_PER_SEC)

/* Some releases cannot close a connection that was given up while it was being made. */
#define PAUSE_AFTER_TIMEOUT USECS_PER_MINUTE
#define ANSWER_TIMEOUT_MS 5000

/* A subscription that keeps up passes the position at once, which saves the worker a look. */
#define ARRIVAL_WAIT (USECS_PER_SEC / 20)
#define ARRIVAL_POLL (USECS_PER_SEC / 200)

/*
 * The time stands before the transactions that are writing, and before the asynchronous commits
 * that may not be flushed.  The position is read last.  A standby goes by what it has replayed.
 */
#define QUESTION                                                                                                          \
	"SELECT (extract(epoch FROM CASE WHEN pg_is_in_recovery() THEN pg_last_xact_replay_timestamp()"                       \
	"          ELSE least(min(xact_start), now() - 3 * current_setting('wal_writer_delay')::interval) END) * 1e6)::int8," \
	"       CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END"              \
	" FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL"

typedef struct PublisherClock
{
	Oid subscription;
	TimestampTz reached;
	TimestampTz next_question;

	/* The answer that the apply worker has yet to reach, unless the position is invalid. */
	TimestampTz time;
	XLogRecPtr position;
	TimestampTz apply_launched_at; /* another apply worker may have another publisher */
} PublisherClock;

typedef struct ApplyProgress
{
	bool connected;
	TimestampTz launched_at;
	XLogRecPtr applied; /* all commits that end here or before */
} ApplyProgress;

static List *clocks;
static volatile sig_atomic_t timed_out;

static PublisherClock *
clock_of(Oid subscription)
{
	ListCell *cell;

	foreach(cell, clocks)
	{
		if (((PublisherClock *) lfirst(cell))->subscription == subscription)
			return lfirst(cell);
	}

	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	PublisherClock *clock = palloc(sizeof(PublisherClock));

	*clock = (PublisherClock){.subscription = subscription, .reached = DT_NOBEGIN, .next_question = DT_NOBEGIN};
	clocks = lappend(clocks, clock);
	MemoryContextSwitchTo(outer);
	return clock;
}

/* The worker shows a message's position before it applies it, but a keepalive's only after all that came before. */
static ApplyProgress
apply_progress(Oid subscription)
{
	ApplyProgress progress = {0};

	LWLockAcquire(LogicalRepWorkerLock, LW_SHARED);

	const volatile LogicalRepWorker *worker = logicalrep_worker_find(subscription, InvalidOid, true);
	XLogRecPtr received = worker != NULL ? worker->last_lsn : InvalidXLogRecPtr;

	if (received != InvalidXLogRecPtr)
	{
		pg_read_barrier();

		bool is_done = worker->proc->wait_event_info == WAIT_EVENT_LOGICAL_APPLY_MAIN || worker->reply_lsn >= received;

		progress = (ApplyProgress){true, worker->launch_time, is_done ? received : received - 1};
	}
	LWLockRelease(LogicalRepWorkerLock);
	return progress;
}

/* Returns whether the subscription is connected. */
static bool
follow_apply(PublisherClock *clock)
{
	ApplyProgress progress = apply_progress(clock->subscription);

	if (!progress.connected || progress.launched_at != clock->apply_launched_at)
		clock->position = InvalidXLogRecPtr;
	clock->apply_launched_at = progress.launched_at;
	if (clock->position != InvalidXLogRecPtr && progress.applied >= clock->position)
	{
		clock->reached = Max(clock->reached, clock->time);
		clock->position = InvalidXLogRecPtr;
	}
	return progress.connected;
}

static void
take_answer(PublisherClock *clock, const WalRcvExecResult *result)
{
	if (result->status != WALRCV_OK_TUPLES)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg_internal("%s", result->err != NULL ? result->err : "no result"));

	TupleTableSlot *row = MakeSingleTupleTableSlot(result->tupledesc, &TTSOpsMinimalTuple);

	if (tuplestore_gettupleslot(result->tuplestore, true, false, row) && !slot_attisnull(row, 2) && !slot_attisnull(row, 1))
	{
		clock->time = SetEpochTimestamp() + DatumGetInt64(row->tts_values[0]);
		clock->position = DatumGetLSN(row->tts_values[1]);
	}
	ExecDropSingleTupleTableSlot(row);
}

static void
put_question(void *argument)
{
	static const Oid types[] = {INT8OID, LSNOID};
	PublisherClock *clock = argument;
	const Subscription *subscription = GetSubscription(clock->subscription, true);
	char *failure = NULL;

	if (subscription == NULL)
		return;
	load_file("libpqwalreceiver", false);

	WalReceiverConn *connection = subscription_connect(subscription, "streaming clock", &failure);

	if (connection == NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg_internal("%s", failure));
	PG_TRY();
	{
		WalRcvExecResult *result = walrcv_exec(connection, QUESTION, lengthof(types), types);

		take_answer(clock, result);
		walrcv_clear_result(result);
	}
	PG_FINALLY();
	{
		walrcv_disconnect(connection);
	}
	PG_END_TRY();
}

static void
cancel_question(void)
{
	timed_out = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

/* Returns how long to leave the publisher alone. */
static int64
ask(PublisherClock *clock)
{
	static TimeoutId timer = MAX_TIMEOUTS;

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, cancel_question);
	timed_out = false;
	enable_timeout_after(timer, ANSWER_TIMEOUT_MS);

	ErrorData *error = attempt_subtransaction(put_question, clock, ATTEMPT_UNDO);

	disable_timeout(timer, false);
	if (timed_out)
		QueryCancelPending = false;
	if (error == NULL)
		return QUESTION_PAUSE;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED && !timed_out)
		ReThrowError(error);

	char *name = get_subscription_name(clock->subscription, true);

	ereport(LOG,
			errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("could not ask the publisher of subscription \"%s\" for its time: %s", name != NULL ? name : "",
				   timed_out ? "no answer" : error->message),
			errdetail("Until it answers, idle_timeout does not move the watermark."));
	return timed_out ? PAUSE_AFTER_TIMEOUT : PAUSE_AFTER_ERROR;
}

static void
await_arrival(PublisherClock *clock)
{
	TimestampTz deadline = GetCurrentTimestamp() + ARRIVAL_WAIT;

	while (follow_apply(clock) && clock->position != InvalidXLogRecPtr && GetCurrentTimestamp() < deadline)
		worker_sleep_until(GetCurrentTimestamp() + ARRIVAL_POLL);
}

void
publisher_clocks_ask(List *subscriptions, bool caller_waits)
{
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		PublisherClock *clock = clock_of(lfirst_oid(cell));

		/* A newer answer would only move the goal of a subscription that is behind. */
		if (!follow_apply(clock) || clock->position != InvalidXLogRecPtr ||
			GetCurrentTimestamp() + (caller_waits ? QUESTION_PAUSE : 0) < clock->next_question)
			continue;

		int64 pause = ask(clock);

		clock->next_question = GetCurrentTimestamp() + pause;
		await_arrival(clock);
	}
}

TimestampTz
publisher_clocks_read(List *subscriptions)
{
	TimestampTz least = DT_NOEND;
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		PublisherClock *clock = clock_of(lfirst_oid(cell));

		(void) follow_apply(clock);
		least = Min(least, clock->reached);
	}
	return least;
}
