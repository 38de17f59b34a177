/*
 * The launcher hands out processes to the slots that need one, first come first
 * served, and has workers make room when there are too few.
 *
 * It connects to no database.  When it starts, it sends a scout to each in turn,
 * which claims a slot for every query that should run there, and exits.  All it
 * must know is in the slots, so it can be restarted under running workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "runtime/query_lock.h"
#include "runtime/settings.h"
#include "runtime/wake.h"
#include "worker/databases.h"
#include "worker/listener.h"
#include "worker/maintenance.h"
#include "worker/process.h"
#include "worker/turns.h"

#define RESTART_SECONDS 1

/* Nothing tells the launcher that pg_database has changed. */
#define IDLE_MS 1000

/* Nor that a lock is released or a process free.  It looks at once after each wakeup, and then ever less often. */
#define MAX_POLL_MS 100

/* A process that has not attached by then is given up. */
#define ATTACH_TIMEOUT_MS 10000

/* Scouts go one at a time, unless one takes this long. */
#define SLOW_SCOUT_MS 1000

/* Where the server has no process free, a listener keeps one this long, and waits this long, unless it is awaited, before a query makes room. */
#define LISTENER_TURN_MS 200
#define LISTENER_PATIENCE_MS 1000

/* A process of ours that the postmaster has not reaped yet. */
typedef struct Child
{
	BackgroundWorkerHandle *handle;
	Slot *slot;
	uint64 generation;
} Child;

/* One look at all slots, under their lock. */
typedef struct Round
{
	TimestampTz now;
	TimestampTz wake_at;
	bool poll;
	List *running;	   /* queries' slots that have a process */
	List *listeners;   /* listeners' slots that have one */
	List *line;		   /* slots that need one */
	List *uncommitted; /* slots whose start has yet to commit: nobody makes room for them */
	int listeners_waiting;
	int partition_workers;
	int scouts; /* that have a process */
	bool scout_under_way;
	Demand demand;
} Round;

/* In TopMemoryContext. */
static List *children;

static BackgroundWorker
describe_process(const char *function, const char *type)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "streaming"};

	strlcpy(process.bgw_function_name, function, BGW_MAXLEN);
	strlcpy(process.bgw_type, type, BGW_MAXLEN);
	strlcpy(process.bgw_name, type, BGW_MAXLEN);
	return process;
}

void
launcher_register(void)
{
	BackgroundWorker process = describe_process("streaming_launcher_main", "streaming launcher");

	process.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&process);
}

static void
wake_by(Round *round, TimestampTz time)
{
	round->wake_at = Min(round->wake_at, time);
}

static bool
is_scout(const Slot *slot)
{
	return slot->query == SCOUT_QUERY;
}

static bool
is_listener(const Slot *slot)
{
	return IS_LISTENER_QUERY(slot->query);
}

static bool
is_query(const Slot *slot)
{
	return !is_scout(slot) && !is_listener(slot);
}

static BackgroundWorker
describe_process_of(const Slot *slot)
{
	BackgroundWorker process;

	if (is_scout(slot))
		return describe_process("streaming_scout_main", "streaming scout");
	process = is_listener(slot) ? describe_process("streaming_listener_main", "streaming listener") :
								  describe_process("streaming_worker_main", "streaming worker");
	snprintf(process.bgw_name, BGW_MAXLEN, "streaming %s for %s", is_listener(slot) ? "listener" : "worker", slot->name);
	return process;
}

static void
count_process(Round *round, Slot *slot)
{
	if (is_scout(slot))
		round->scouts++;
	else if (is_listener(slot))
		round->listeners = lappend(round->listeners, slot);
	else
		round->running = lappend(round->running, slot);
	round->partition_workers += slot->partition_workers;
}

/* How far the queries' processes are past streaming.max_workers. */
static int
excess_processes(const Round *round)
{
	return list_length(round->running) + round->partition_workers - setting_worker_limit();
}

/* Returns false if the server has no process free. */
static bool
launch(Slot *slot, TimestampTz now)
{
	BackgroundWorker process = describe_process_of(slot);
	Launch details = {.generation = ++slots->counter};
	Child child = {.slot = slot, .generation = details.generation};

	process.bgw_main_arg = Int32GetDatum((int32) (slot - slots->slot));
	process.bgw_notify_pid = MyProcPid;
	memcpy(process.bgw_extra, &details, sizeof(Launch));

	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	bool launched = RegisterDynamicBackgroundWorker(&process, &child.handle);

	if (launched)
	{
		children = lappend(children, memcpy(palloc(sizeof(Child)), &child, sizeof(Child)));
		slot->generation = details.generation;
		slot->status = STATUS_CONNECTING;
		slot->launch_at = TimestampTzPlusMilliseconds(now, ATTACH_TIMEOUT_MS);
		slot->turn = (Turn){.started_at = now, .state_bytes = slot->turn.state_bytes, .lost_to_lock = slot->turn.lost_to_lock};
	}
	MemoryContextSwitchTo(outer);
	return launched;
}

/* A process that has left its slot is not free until the postmaster has reaped it. */
static void
count_leaving(Round *round)
{
	ListCell *cell;

	foreach(cell, children)
	{
		Child *child = lfirst(cell);
		bool has_slot = child->slot->generation == child->generation;
		pid_t pid;

		if (GetBackgroundWorkerPid(child->handle, &pid) != BGWH_STOPPED)
		{
			round->demand.leaving += !has_slot;
			continue;
		}

		/* It failed before it could attach. */
		if (has_slot)
			child->slot->launch_at = 0;
		children = foreach_delete_current(children, cell);
		pfree(child->handle);
		pfree(child);
	}
}

/* Does a resting query have to get up? */
static bool
is_woken(Round *round, Slot *slot)
{
	Rest *rest = &slot->rest;
	bool called = slot->ticket_wanted > slot->ticket_served;

	if (!rest->has_work && (called || !slot->listening || (rest->look_at != 0 && round->now >= rest->look_at)))
	{
		/* The triggers that passed in the meantime had nothing to do. */
		if (rest->interval > 0 && rest->due_at < round->now)
			rest->due_at += ((round->now - rest->due_at) / rest->interval + 1) * rest->interval;
		rest->has_work = true;
	}
	if (called || (rest->has_work && round->now >= rest->due_at))
		return true;
	if (rest->has_work)
		wake_by(round, rest->due_at);
	else if (rest->look_at != 0)
		wake_by(round, rest->look_at);
	return false;
}

/* For a slot that has no process.  If it needs none now, its status says why. */
static bool
needs_process(Round *round, Slot *slot)
{
	DatabaseState database = database_state(slot->database);

	if (database == DATABASE_DROPPED)
		slot_free(slot);
	else if (database == DATABASE_UNKNOWN)
		wake_by(round, round->now);
	else if (is_listener(slot) ? !listener_has_work(slot) : slot->rest.resting && !is_woken(round, slot))
		slot->status = STATUS_RESTING;
	else if (round->now < slot->launch_at)
	{
		slot->status = slot->turn.lost_to_lock ? STATUS_AWAITING_TURN : STATUS_BACKING_OFF;
		wake_by(round, slot->launch_at);
	}
	else if (database == DATABASE_CLOSED)
		slot->status = STATUS_DATABASE_CLOSED;
	else if (database_is_reserved(slot->database))
	{
		slot->status = STATUS_DATABASE_RESERVED;
		round->poll = true;
	}
	else if (slot->halted && !query_lock_is_free(slot->database, slot->query))
		round->poll = true;
	else
		return true;
	return false;
}

static void
survey_slot(Round *round, Slot *slot)
{
	if (slot->pid == 0 && slot->generation != 0 && round->now >= slot->launch_at)
	{
		slot->generation = 0;
		worker_count_failure(slot, round->now);
	}

	if (slot->pid != 0 || slot->generation != 0)
	{
		count_process(round, slot);
		round->scout_under_way |= is_scout(slot) && !TimestampDifferenceExceeds(slot->turn.started_at, round->now, SLOW_SCOUT_MS);
	}
	else if (!needs_process(round, slot))
		slot->turn.waiting_since = 0;
	else
	{
		slot->halted = slot->rest.resting = false;
		if (is_query(slot) && !slot->run_begun && !query_lock_is_free(slot->database, slot->query))
			round->uncommitted = lappend(round->uncommitted, slot);
		else
		{
			if (slot->turn.waiting_since == 0)
				slot->turn.waiting_since = round->now;
			round->line = lappend(round->line, slot);
		}
	}
}

/* Scouts come first. */
static int
compare_places(const ListCell *left, const ListCell *right)
{
	const Slot *a = lfirst(left);
	const Slot *b = lfirst(right);

	if (is_scout(a) != is_scout(b))
		return is_scout(a) ? -1 : 1;
	return timestamptz_cmp_internal(a->turn.waiting_since, b->turn.waiting_since);
}

/* streaming.max_workers counts neither scouts nor listeners. */
static bool
try_launch(Round *round, Slot *slot, bool *server_full)
{
	if (*server_full || (is_query(slot) && excess_processes(round) >= 0))
		return false;
	*server_full = !launch(slot, round->now);
	if (*server_full)
		return false;

	count_process(round, slot);
	return true;
}

/* Listeners take turns among themselves, and have a query make room only if none of them has a process. */
static bool
may_displace_query(const Round *round, const Slot *slot)
{
	return round->listeners == NIL &&
		   (TimestampDifferenceExceeds(slot->turn.waiting_since, round->now, LISTENER_PATIENCE_MS) || listener_is_awaited(slot));
}

/* Where the server is full, listeners make room before queries do. */
static void
supervise_listeners(Round *round, bool server_full)
{
	Demand *demand = &round->demand;
	int missing = server_full ? demand->wanted + round->listeners_waiting - demand->leaving : 0;
	ListCell *cell;

	foreach(cell, round->listeners)
	{
		Slot *slot = lfirst(cell);

		if (missing <= 0)
			slot->turn.asked_at = 0;
		else if (slot->pid != 0 && slot->turn.asked_at == 0 &&
				 (slot->status == STATUS_AWAITING_DATA || TimestampDifferenceExceeds(slot->turn.started_at, round->now, LISTENER_TURN_MS)))
		{
			slot->turn.asked_at = round->now;
			SetLatch(slot->latch);
		}
		if (missing-- > 0 && demand->wanted > 0)
			demand->leaving++;
		wake_by(round, listener_enforce_timeout(slot, round->now));
	}
}

/* Returns whether a status has changed. */
static bool
serve_line(Round *round)
{
	int in_line = list_length(round->line);
	Demand *demand = &round->demand;
	bool server_full = false;
	bool changed = false;
	bool listener_displaces = false;
	ListCell *cell;

	list_sort(round->line, compare_places);
	foreach(cell, list_concat(round->line, round->uncommitted))
	{
		Slot *slot = lfirst(cell);
		WorkerStatus status = STATUS_AWAITING_TURN;

		if (is_scout(slot) && round->scout_under_way)
			continue;
		round->scout_under_way |= is_scout(slot);
		if (try_launch(round, slot, &server_full))
			continue;

		if (setting_worker_limit() == 0 || list_length(round->running) + list_length(round->listeners) + round->scouts + demand->leaving == 0)
			status = STATUS_NO_PROCESS_FREE;
		changed |= slot->status != status;
		slot->status = status;
		slot->admitted |= status == STATUS_AWAITING_TURN;
		round->poll = true;
		if (foreach_current_index(cell) >= in_line)
			continue;
		if (is_listener(slot) && (listener_displaces || !may_displace_query(round, slot)))
		{
			round->listeners_waiting++;
			continue;
		}

		listener_displaces |= is_listener(slot);
		demand->wanted++;
		demand->urgent |= is_scout(slot) || slot->ticket_wanted > slot->ticket_served;
		if (demand->since == 0 || slot->turn.waiting_since < demand->since)
			demand->since = slot->turn.waiting_since;
	}

	/* Short of the limit, a leaving process is what the line waits for.  At the limit, its place is taken already. */
	if (!server_full)
		demand->leaving = 0;
	demand->leaving += turns_recall_crews(round->running, demand->wanted + round->listeners_waiting + Max(excess_processes(round), 0) - demand->leaving, round->now);
	supervise_listeners(round, server_full);
	demand->wanted += Max(list_length(round->running) - setting_worker_limit(), 0);
	return changed;
}

static bool
scout_is_pending(void)
{
	for (int i = 0; i < slots->used; i++)
	{
		const Slot *slot = &slots->slot[i];

		if (OidIsValid(slot->database) && is_scout(slot) && slot->pid == 0 && slot->status == STATUS_NO_WORKER)
			return true;
	}
	return false;
}

static Round
run_round(void)
{
	Round round = {0};
	bool changed;

	databases_refresh();
	slots_lock(LW_EXCLUSIVE);
	round.now = GetCurrentTimestamp();
	round.wake_at = TimestampTzPlusMilliseconds(round.now, IDLE_MS);
	count_leaving(&round);
	if (!scout_is_pending())
		databases_send_scout();
	for (int i = 0; i < slots->used; i++)
	{
		if (OidIsValid(slots->slot[i].database))
			survey_slot(&round, &slots->slot[i]);
	}
	changed = serve_line(&round);

	slots->contended = round.demand.wanted > 0;
	round.poll |= slots->contended;
	wake_by(&round, turns_arrange(round.running, &round.demand, round.now));
	slots_unlock();
	if (changed)
		ConditionVariableBroadcast(&slots->changed);
	return round;
}

static void
forget_launcher(int code, Datum arg)
{
	slots->launcher = NULL;
}

void
streaming_launcher_main(Datum arg)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "streaming launcher", ALLOCSET_DEFAULT_SIZES);
	int poll_ms = 1;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	worker_fix_settings();

	before_shmem_exit(forget_launcher, 0);
	slots->launcher = MyLatch;
	MemoryContextSwitchTo(context);
	databases_watch();

	for (;;)
	{
		Round round;

		MemoryContextReset(context);
		worker_check_signals();
		wake_relay();
		round = run_round();
		wake_by(&round, maintenance_clear_way());
		if (round.poll)
			wake_by(&round, TimestampTzPlusMilliseconds(round.now, poll_ms));
		worker_sleep_until(round.wake_at);
		poll_ms = GetCurrentTimestamp() < round.wake_at ? 1 : Min(poll_ms * 2, MAX_POLL_MS);
	}
}
