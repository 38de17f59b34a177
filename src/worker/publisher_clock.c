/*
 * How far, by its publisher's clock, a subscription has brought its rows.
 *
 * A subscriber cannot tell a quiet publisher from a sender that is still decoding
 * old WAL: keepalives bear the present time in both cases.  So the worker asks the
 * publisher, over the subscription's own connection string, for its time and the
 * end of its WAL.  That time counts once the apply worker has passed that position.
 * See docs/design/subscriptions.md.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "replication/worker_internal.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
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

/* Batches wait meanwhile, and a connection that was given up while it was being made costs a file descriptor. */
#define PAUSE_AFTER_TIMEOUT USECS_PER_MINUTE
#define ANSWER_TIMEOUT_MS 5000

/* A subscription that keeps up passes the position at once, which saves the worker a look. */
#define ARRIVAL_WAIT (USECS_PER_SEC / 20)
#define ARRIVAL_POLL (USECS_PER_SEC / 200)

/*
 * The time stands before the writers whose start shows, and a little before now, for those that are about
 * to write.  The others are hidden.  Open transactions are read before prepared ones, and positions last.
 * A standby goes by what it has replayed.  The parameter is the hidden writers of an earlier answer.
 */
static const char question[] =
	"SELECT (extract(epoch FROM CASE WHEN pg_is_in_recovery() THEN pg_last_xact_replay_timestamp()"
	"          ELSE least(min(began), now() - interval '0.4 s') END) * 1e6)::int8,"
	"       (array_agg(xid) FILTER (WHERE began IS NULL))::text, bool_or(xid = ANY (%s::xid[])),"
	"       CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END,"
	"       CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END,"
	"       (extract(epoch FROM 3 * current_setting('wal_writer_delay')::interval) * 1e6)::int8"
	" FROM (SELECT backend_xid, xact_start FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL"
	"       UNION ALL SELECT transaction, NULL FROM pg_prepared_xacts WHERE database = current_database()) writers (xid, began)";

enum
{
	ANSWER_TIME,
	ANSWER_HIDDEN_WRITERS,
	ANSWER_STILL_WRITING,
	ANSWER_INSERTED,
	ANSWER_FLUSHED,
	ANSWER_FLUSH_DELAY,
	ANSWER_COLUMNS
};

/* What a time that the publisher has given waits for. */
typedef enum Awaited
{
	AWAITS_NOTHING, /* there is none */
	AWAITS_WRITERS,
	AWAITS_FLUSH, /* the apply worker, at a position that may never be flushed */
	AWAITS_APPLY
} Awaited;

typedef struct PublisherClock
{
	Oid subscription;
	TimestampTz reached;
	TimestampTz next_question;

	TimestampTz time;
	Awaited awaited;
	char *hidden_writers; /* an array of xid, or NULL */
	XLogRecPtr position;
	TimestampTz flushed_by;		   /* when each commit before the position is flushed */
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

static bool
awaits_position(const PublisherClock *clock)
{
	return clock->awaited == AWAITS_FLUSH || clock->awaited == AWAITS_APPLY;
}

/* Returns whether the subscription is connected. */
static bool
follow_apply(PublisherClock *clock)
{
	ApplyProgress progress = apply_progress(clock->subscription);

	if (!progress.connected || progress.launched_at != clock->apply_launched_at)
		clock->awaited = AWAITS_NOTHING;
	clock->apply_launched_at = progress.launched_at;
	if (awaits_position(clock) && progress.applied >= clock->position)
	{
		clock->reached = Max(clock->reached, clock->time);
		clock->awaited = AWAITS_NOTHING;
	}
	return progress.connected;
}

/* A newer time would only move the goal of a subscription that is behind. */
static bool
needs_answer(const PublisherClock *clock)
{
	return !awaits_position(clock) || (clock->awaited == AWAITS_FLUSH && GetCurrentTimestamp() >= clock->flushed_by);
}

static void
take_time(PublisherClock *clock, const Datum *answer, const bool *nulls)
{
	if (clock->hidden_writers != NULL)
		pfree(clock->hidden_writers);
	clock->hidden_writers = NULL;
	if (!nulls[ANSWER_HIDDEN_WRITERS])
		clock->hidden_writers = MemoryContextStrdup(TopMemoryContext, TextDatumGetCString(answer[ANSWER_HIDDEN_WRITERS]));
	clock->time = SetEpochTimestamp() + DatumGetInt64(answer[ANSWER_TIME]);
	clock->awaited = AWAITS_WRITERS;
}

static void
take_answer(PublisherClock *clock, const Datum *answer, const bool *nulls)
{
	XLogRecPtr flushed = DatumGetLSN(answer[ANSWER_FLUSHED]);
	bool still_writing = !nulls[ANSWER_STILL_WRITING] && DatumGetBool(answer[ANSWER_STILL_WRITING]);

	if (clock->awaited == AWAITS_NOTHING)
	{
		take_time(clock, answer, nulls);
		still_writing = clock->hidden_writers != NULL;
	}

	if (clock->awaited == AWAITS_FLUSH)
	{
		clock->position = Min(clock->position, flushed);
		clock->awaited = AWAITS_APPLY;
	}
	else if (!still_writing)
	{
		clock->position = DatumGetLSN(answer[ANSWER_INSERTED]);
		clock->flushed_by = GetCurrentTimestamp() + DatumGetInt64(answer[ANSWER_FLUSH_DELAY]);
		clock->awaited = flushed < clock->position ? AWAITS_FLUSH : AWAITS_APPLY;
	}
}

static void
read_result(PublisherClock *clock, const WalRcvExecResult *result)
{
	if (result->status != WALRCV_OK_TUPLES)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg_internal("%s", result->err != NULL ? result->err : "no result"));

	TupleTableSlot *row = MakeSingleTupleTableSlot(result->tupledesc, &TTSOpsMinimalTuple);

	if (tuplestore_gettupleslot(result->tuplestore, true, false, row))
	{
		slot_getallattrs(row);
		if (!row->tts_isnull[ANSWER_TIME] && !row->tts_isnull[ANSWER_INSERTED])
			take_answer(clock, row->tts_values, row->tts_isnull);
	}
	ExecDropSingleTupleTableSlot(row);
}

static int
first_free_descriptor(void)
{
	int descriptor = open(DEVNULL, O_RDONLY);

	if (descriptor >= 0)
		(void) close(descriptor);
	return descriptor;
}

/*
 * libpqwalreceiver forgets a connection that is interrupted while it is being made, and a publisher that
 * woke up would keep a sender for it for good.  The socket is not closed, since it may be another library's.
 */
static WalReceiverConn *
connect_to_publisher(const Subscription *subscription)
{
	int descriptor = first_free_descriptor();
	WalReceiverConn *volatile connection = NULL;
	char *failure = NULL;

	PG_TRY();
	{
		connection = subscription_connect(subscription, "streaming clock", &failure);
	}
	PG_CATCH();
	{
		(void) shutdown(descriptor, SHUT_RDWR);
		PG_RE_THROW();
	}
	PG_END_TRY();

	if (connection == NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg_internal("%s", failure));
	return connection;
}

static void
put_question(void *argument)
{
	static const Oid types[ANSWER_COLUMNS] = {INT8OID, TEXTOID, BOOLOID, LSNOID, LSNOID, INT8OID};
	PublisherClock *clock = argument;
	const Subscription *subscription = GetSubscription(clock->subscription, true);
	const char *sql = psprintf(question, clock->hidden_writers != NULL ? quote_literal_cstr(clock->hidden_writers) : "NULL");

	if (subscription == NULL)
		return;
	load_file("libpqwalreceiver", false);

	/* Windows end together, and all queries at once could take all senders.  The server locks a subscription as a shared object. */
	LockDatabaseObject(SubscriptionRelationId, clock->subscription, 0, ExclusiveLock);

	WalReceiverConn *connection = connect_to_publisher(subscription);

	PG_TRY();
	{
		WalRcvExecResult *result = walrcv_exec(connection, sql, ANSWER_COLUMNS, types);

		read_result(clock, result);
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

	while (follow_apply(clock) && awaits_position(clock) && GetCurrentTimestamp() < deadline)
		worker_sleep_until(GetCurrentTimestamp() + ARRIVAL_POLL);
}

void
publisher_clocks_ask(List *subscriptions, bool caller_waits)
{
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		PublisherClock *clock = clock_of(lfirst_oid(cell));

		if (!follow_apply(clock) || !needs_answer(clock) ||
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
