/*
 * A worker keeps its status in its slot, without a lock, and whoever watches
 * puts that into words.  Only pg_stat_activity needs the words from the worker.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "runtime/compat.h"
#include "runtime/status.h"

/* A smaller history leaves Spark's messages as they are. */
#define LARGE_HISTORY_ROWS 10000

#define ACTIVITY_REFRESH_USECS (USECS_PER_SEC / 10)

/* Keeps a stalled query's estimate within an interval's range. */
#define LONGEST_TIME_LEFT (1e5 * USECS_PER_DAY)

#define NO_BATCH (-1)

/* The part of a wait event that PG_WAIT_LOCK and the like stand for. */
#define WAIT_CLASS_MASK 0xFF000000U

/* Spark's, where it has one. */
static const char *const messages[] = {
	[STATUS_NO_WORKER] = "Waiting for a worker",
	[STATUS_NO_PROCESS_FREE] = "Waiting for a free worker slot: max_worker_processes or streaming.max_workers leaves none",
	[STATUS_AWAITING_TURN] = "Waiting for a free worker slot: other queries use all that max_worker_processes and streaming.max_workers allow",
	[STATUS_RESTING] = "Waiting for data to arrive; gave up its worker slot to another query",
	[STATUS_BACKING_OFF] = "Waiting to retry after an error",
	[STATUS_DATABASE_CLOSED] = "Waiting for the database to allow connections",
	[STATUS_DATABASE_RESERVED] = "Waiting for a command that copies, moves, renames or drops the database",
	[STATUS_CONNECTING] = "Initializing StreamExecution",
	[STATUS_AWAITING_COMMIT] = "Initializing StreamExecution",
	[STATUS_AWAITING_CITUS] = "Waiting for citus_finish_pg_upgrade()",
	[STATUS_INITIALIZING] = "Initializing sources",
	[STATUS_GETTING_OFFSETS] = "Getting offsets from ",
	[STATUS_WRITING_OFFSETS] = "Writing offsets to log",
	[STATUS_PROCESSING] = "Processing new data",
	[STATUS_CLEANING_STATE] = "No new data but cleaning up state",
	[STATUS_AWAITING_DATA] = "Waiting for data to arrive",
	[STATUS_AWAITING_TRIGGER] = "Waiting for next trigger"};

static Slot *my_slot;
static int64 my_batch = NO_BATCH;
static NameData my_source; /* kept, since there may be no transaction to look it up in */
static StringInfoData activity;
static TimestampTz refreshed_at;

int64
history_time_left(const HistoryProgress *history, TimestampTz now)
{
	int64 done = history->done;
	int64 timed_rows = done - history->done_at_start;

	if (timed_rows <= 0 || now < history->started_at)
		return -1;

	double left = (double) (now - history->started_at) / (double) timed_rows * (double) Max(history->total - done, 0);

	return (int64) Min(left, LONGEST_TIME_LEFT);
}

static void
append_time_left(StringInfo text, int64 usecs)
{
	long long seconds = (usecs + USECS_PER_SEC - 1) / USECS_PER_SEC;
	long long minutes = (seconds + SECS_PER_MINUTE / 2) / SECS_PER_MINUTE;

	if (seconds < 2LL * SECS_PER_MINUTE)
		appendStringInfo(text, ", about %lld s left", seconds);
	else if (minutes < 2LL * MINS_PER_HOUR)
		appendStringInfo(text, ", about %lld min left", minutes);
	else
		appendStringInfo(text, ", about %lld h left", (minutes + MINS_PER_HOUR / 2) / MINS_PER_HOUR);
}

static void
append_history(StringInfo text, const HistoryProgress *history)
{
	bool copying = history->phase == HISTORY_COPYING;
	int64 total = Max(history->total, history->done);
	int64 time_left = history_time_left(history, GetCurrentTimestamp());

	appendStringInfo(text, " (%s: %lld of %s%lld rows", copying ? "copying history" : "history",
					 (long long) history->done, copying ? "about " : "", (long long) total);
	if (time_left > 0)
		append_time_left(text, time_left);
	appendStringInfoChar(text, ')');
}

/* For a slot that has a process. */
static void
append_message(StringInfo text, const Slot *slot, const char *source)
{
	const HistoryProgress *history = &slot->history;

	appendStringInfoString(text, messages[slot->status]);
	if (slot->status == STATUS_GETTING_OFFSETS)
		appendStringInfoString(text, source);
	if (history->phase == HISTORY_COPYING || (history->phase == HISTORY_PROCESSING && history->total >= LARGE_HISTORY_ROWS))
		append_history(text, history);
}

static char *
plain_message(const Slot *slot)
{
	const char *source = slot->status == STATUS_GETTING_OFFSETS ? get_rel_name(slot->source) : NULL;
	StringInfoData text;

	if (slot->status == STATUS_RESTING && slot->rest.interval > 0)
		return pstrdup("Waiting for next trigger; gave up its worker slot to another query");
	if (slot->status == STATUS_AWAITING_TURN && slot->turn.lost_to_lock)
		return pstrdup("Waiting for a lock that another session holds; gave up its worker slot to another query");
	if (slot->pid == 0)
		return pstrdup(messages[slot->status]);

	initStringInfo(&text);
	append_message(&text, slot, source != NULL ? source : "a dropped table");
	return text.data;
}

char *
status_message(const Slot *slot)
{
	char *message = plain_message(slot);
	char *copied = slot->pid != 0 && OidIsValid(slot->awaited_copy) ? get_rel_name(slot->awaited_copy) : NULL;

	if (copied != NULL)
		return psprintf("Waiting for a subscription's initial copy of %s", copied);
	if (slot->clock_holder == 0)
		return message;
	if (slot->clock_holder == SUBSCRIPTION_WRITER)
		return psprintf("%s; a subscription holds the watermark until it has caught up", message);
	if (slot->clock_holder == PREPARED_WRITER)
		return psprintf("%s; a prepared transaction holds the watermark", message);
	return psprintf("%s; the open transaction of process %d holds the watermark", message, (int) slot->clock_holder);
}

static bool
waits_for_lock(const volatile PGPROC *process)
{
	return (process->wait_event_info & WAIT_CLASS_MASK) == PG_WAIT_LOCK;
}

pid_t
status_lock_waiter(const Slot *slot)
{
	const PGPROC *worker = BackendPidGetProc(slot->pid);

	if (worker == NULL)
		return 0;
	if (waits_for_lock(worker))
		return slot->pid;
	for (uint32 i = 0; slot->partition_workers > 0 && i < ProcGlobal->allProcCount; i++)
	{
		const volatile PGPROC *process = &ProcGlobal->allProcs[i];

		if (process->lockGroupLeader == worker && waits_for_lock(process))
			return process->pid;
	}
	return 0;
}

static void
refresh_activity(void)
{
	bool idle = my_slot->status == STATUS_AWAITING_DATA || my_slot->status == STATUS_AWAITING_TRIGGER;

	resetStringInfo(&activity);
	if (my_batch != NO_BATCH)
		appendStringInfo(&activity, "batch %lld: ", (long long) my_batch);
	append_message(&activity, my_slot, NameStr(my_source));
	pgstat_report_activity(idle ? STATE_IDLE : STATE_RUNNING, activity.data);
}

void
status_attach(Slot *slot)
{
	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);

	initStringInfo(&activity);
	MemoryContextSwitchTo(outer);
	my_slot = slot;
	refresh_activity();
}

void
status_report_batch(WorkerStatus status, int64 batch_id)
{
	if (my_slot == NULL)
		return;
	my_slot->status = status;
	my_batch = batch_id;
	refresh_activity();
}

void
status_report(WorkerStatus status)
{
	status_report_batch(status, NO_BATCH);
}

void
status_set_source(Oid relid)
{
	char *name = my_slot != NULL ? get_rel_name(relid) : NULL;

	if (name == NULL)
		return;
	my_slot->source = relid;
	if (strcmp(name, NameStr(my_source)) != 0)
	{
		namestrcpy(&my_source, name);
		refresh_activity();
	}
	pfree(name);
}

void
status_begin_cleanup(void)
{
	if (my_slot != NULL)
		pgstat_report_activity(STATE_RUNNING, "Deleting old batches and consumed rows");
}

void
status_end_cleanup(void)
{
	if (my_slot != NULL)
		refresh_activity();
}

uint32
status_wait_event(void)
{
	WorkerStatus status = my_slot != NULL ? my_slot->status : STATUS_NO_WORKER;
	const char *name pg_attribute_unused() = "StreamingIdle";

	if (status == STATUS_AWAITING_DATA)
		name = "StreamingData";
	else if (status == STATUS_AWAITING_TRIGGER)
		name = "StreamingTrigger";
	else if (status == STATUS_AWAITING_COMMIT)
		name = "StreamingStart";
	return WaitEventExtensionNew(name);
}

void
status_set_history(HistoryPhase phase, int64 done, int64 total)
{
	if (my_slot == NULL)
		return;

	HistoryProgress *history = &my_slot->history;
	TimestampTz now = GetCurrentTimestamp();

	slots_lock(LW_EXCLUSIVE);
	if (history->phase != phase || phase == HISTORY_COPYING)
		*history = (HistoryProgress){.phase = phase, .started_at = now, .done_at_start = done};
	history->done = done;
	history->total = total;
	slots_unlock();
	refresh_activity();
}

static void
refresh_now_and_then(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (now >= refreshed_at && now - refreshed_at < ACTIVITY_REFRESH_USECS && my_slot->history.done < my_slot->history.total)
		return;
	refreshed_at = now;
	refresh_activity();
}

void
status_history_copied(int64 done, int64 total)
{
	if (my_slot == NULL || my_slot->history.phase != HISTORY_COPYING)
		return;
	my_slot->history.total = total;
	my_slot->history.done = done;
	refresh_now_and_then();
}

void
status_history_read(int64 rows)
{
	if (my_slot == NULL || my_slot->history.phase != HISTORY_PROCESSING)
		return;
	my_slot->history.done += rows;
	refresh_now_and_then();
}
