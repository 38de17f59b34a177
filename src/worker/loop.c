/*
 * The micro-batch loop: recovery, then batches when the trigger or a caller
 * asks for them.  Between them the worker holds no snapshot and writes nothing.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "runtime/allocator.h"
#include "runtime/crew_control.h"
#include "runtime/status.h"
#include "runtime/wake.h"
#include "source/table_source.h"
#include "state/allowance.h"
#include "worker/announce.h"
#include "worker/backlog_limit.h"
#include "worker/cleanup.h"
#include "worker/holding.h"
#include "worker/idle.h"
#include "worker/stores.h"
#include "worker/subscriptions.h"
#include "worker/worker.h"

#define MSECS(count) ((int64) (count) *1000)

/* For what wakes nobody, such as a hole in the offsets that can now be closed. */
#define POLL_INTERVAL MSECS(1000)

/* For the end of a subscription's initial copy. */
#define COPY_POLL_INTERVAL MSECS(100)

/* After a burst of this many, commits start at most one batch per interval. */
#define PACE_INTERVAL MSECS(5)
#define PACE_BURST 64

/* Up to this many queries on a busy table share that pace, and start their batches this far apart. */
#define PACE_MAX_SHARERS 20
#define PACE_STAGGER MSECS(2)

/* Cleanup runs after this long a pause. */
#define CLEANUP_PAUSE MSECS(200)

/* A worker that is about to leave waits this many milliseconds at most for another to finish trimming. */
#define PARTING_RELEASE_TRIES 20

/* Spark's noDataProgressEventInterval. */
#define IDLE_REPORT_INTERVAL MSECS(10000)

typedef struct Schedule
{
	TimestampTz next_look;	 /* at the sources, even if no commit is announced */
	TimestampTz paced_until; /* moves on with each batch of rows */
	TimestampTz earliest;	 /* that the pace lets the next one start */
	TimestampTz last_work;	 /* a batch, or a cleanup */
	TimestampTz last_report;
	bool statistics_pending;
	bool looked;  /* has this process got through a trigger? */
	bool drained; /* the last one left nothing for the next */
} Schedule;

/* A source's history is read first, so its offset says how much of that is done. */
static void
report_history(const Worker *worker)
{
	int64 done = 0;
	int64 total = 0;
	ListCell *cell;

	foreach(cell, worker->execution->sources)
	{
		int64 rows = table_source_history_size(lfirst(cell));

		total += rows;
		done += Min(worker->checkpoint.offsets.end.rows[foreach_current_index(cell)], rows);
	}
	status_set_history(done < total ? HISTORY_PROCESSING : HISTORY_DONE, done, total);
}

/* Returns the batch that must be run again, if there is one. */
static OffsetEntry *
recover(Worker *worker)
{
	Execution *execution = worker->execution;
	OwnerScope scope = worker_begin(worker, TASK_SOURCES);
	Recovery recovery;

	/* A damaged definition may list none, which the refresh reports. */
	if (execution->definition->sources != NIL)
		status_set_source(linitial_oid(execution->definition->sources));
	execution_refresh(execution);
	if (table_sources_copy_history(execution->sources))
	{
		worker_commit(worker, TASK_SOURCES, &scope);
		scope = worker_begin(worker, TASK_SOURCES);
	}
	(void) subscriptions_look(execution);
	recovery = checkpoint_recover(worker->query, execution->sources);

	/* A row that has failed a maintained query may be gone by now.  Only foreach_batch can have seen the batch. */
	if (recovery.unfinished != NULL && table_sources_retract(execution->sources) && execution->options.foreach_batch == NULL)
	{
		offset_log_delete(worker->query, recovery.unfinished->batch_id);
		recovery.unfinished = NULL;
	}
	worker_set_checkpoint(worker, &recovery.checkpoint);
	execution_open_stores(execution, recovery.checkpoint.commit.batch_id + 1);
	report_history(worker);
	idle_recover(worker, recovery.oldest_batch, recovery.unfinished);

	/* The last worker may have gone before a standby had the entry. */
	worker_commit_offsets(worker, recovery.unfinished != NULL, &scope);

	/* The last worker may have gone before it cleaned up. */
	worker->oldest_batch = recovery.oldest_batch;
	worker->release_due = recovery.checkpoint.commit.batch_id >= 0;
	handover_restore(worker);
	worker->recovered = true;
	return recovery.unfinished;
}

/* The time it took to load the state is no part of the turn. */
static void
begin_turn(Worker *worker, Schedule *schedule)
{
	int64 bytes = state_reload_bytes();
	Slot *slot = worker->slot;

	slots_lock(LW_EXCLUSIVE);
	slot->turn.started_at = GetCurrentTimestamp();
	slot->turn.asked_at = 0;
	slot->turn.state_bytes = bytes;
	slot->rest.interval = worker->trigger.kind == BATCH_ON_INTERVAL ? worker->trigger.interval : 0;
	schedule->next_look = slot->rest.due_at;
	slots_unlock();
}

/* Says that the worker got through a trigger: a batch, or with "idle", a look that found nothing. */
static void
report_trigger(Worker *worker, Schedule *schedule, Batch *batch, bool idle)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 bytes = idle ? 0 : state_reload_bytes();
	Slot *slot = worker->slot;

	slots_lock(LW_EXCLUSIVE);
	slot->failures = 0;
	slot->turn.lost_to_lock = false;

	/* A cleanup that fails each time must back off too. */
	if (!idle || !(worker->release_due || worker->maintenance_due))
		slot->backoff_level = 0;
	if (!idle)
	{
		slot->turn.state_bytes = bytes;
		slot->idle_at = 0;
		schedule->last_work = schedule->last_report = now;
		schedule->statistics_pending = true;
	}
	else if (now - schedule->last_report >= IDLE_REPORT_INTERVAL ||
			 (worker->checkpoint.commit.batch_id < 0 && slot->idle_at == 0))
	{
		announce_idle(slot, batch->started_at);
		slot->idle_at = batch->started_at;
		slot->idle_ms = batch->phase_ms[PHASE_LATEST_OFFSET];
		schedule->last_report = now;
	}
	slots_unlock();
	worker->previous_trigger = batch->started_at;
	schedule->looked = true;
}

static void
accept_ticket(Worker *worker)
{
	Goal *goal = &worker->goal;

	if (goal->active)
		return;
	slots_lock(LW_SHARED);
	if (worker->slot->ticket_wanted > goal->ticket)
	{
		goal->ticket = worker->slot->ticket_wanted;
		goal->wanted = true;
	}
	slots_unlock();
}

static void
serve_ticket(Worker *worker)
{
	cleanup_at_goal(worker, batch_trigger_ends(worker->trigger));
	worker->goal.active = false;
	slots_lock(LW_EXCLUSIVE);
	worker->slot->ticket_served = worker->goal.ticket;
	slots_unlock();
	ConditionVariableBroadcast(&slots->changed);
}

static bool
left_rows_behind(const Batch *batch)
{
	for (int i = 0; i < batch->entry.end.count; i++)
	{
		if (batch->entry.end.rows[i] < batch->latest_rows[i])
			return true;
	}
	return false;
}

/* When the trigger next fires.  Writers clear "listening" to announce a commit. */
static TimestampTz
trigger_time(const Worker *worker, const Schedule *schedule)
{
	if (worker->trigger.kind != BATCH_ON_COMMIT)
		return schedule->next_look;
	return Max(schedule->earliest, worker->slot->listening ? schedule->next_look : 0);
}

/*
 * Each batch flushes WAL, for which writers wait.  They are busy if one has committed during the
 * last batch.  They wait far longer for a worker that flushes and must then queue for a core.
 */
static void
pace(const Slot *slot, Schedule *schedule, const Batch *batch)
{
	Readers readers = slot->listening ? (Readers){.count = 1} : wake_count_readers(slot);
	int sharers = Min(readers.count, PACE_MAX_SHARERS);

	schedule->paced_until = Max(schedule->paced_until, batch->started_at) + PACE_INTERVAL * sharers;
	schedule->earliest = schedule->paced_until - PACE_BURST * PACE_INTERVAL;
	if (sharers == 1)
		return;

	int64 cycle = PACE_STAGGER * sharers;
	TimestampTz from = Max(schedule->earliest, GetCurrentTimestamp());

	schedule->earliest = from + cycle - (from - PACE_STAGGER * readers.place) % cycle;
}

static void
schedule_next(const Worker *worker, Schedule *schedule, const Batch *batch, Choice choice)
{
	int64 interval = worker->trigger.interval;
	bool ran = choice == CHOICE_BATCH;

	if (worker->trigger.kind == BATCH_ON_INTERVAL)
	{
		/* Like Spark's, triggers fall on multiples of the interval. */
		int64 since_epoch = batch->started_at - SetEpochTimestamp();

		schedule->next_look = batch->started_at + interval - since_epoch % interval;
		worker->slot->rest.due_at = schedule->next_look;
	}
	else if (ran && left_rows_behind(batch))
		schedule->next_look = schedule->paced_until = schedule->earliest = 0;
	else
	{
		schedule->next_look = schedule->drained ? Min(batch->started_at + POLL_INTERVAL, Min(idle_next_look(worker), timer_batch_time(worker))) : 0;
		if (ran && worker->slot->data_available)
			pace(worker->slot, schedule, batch);
	}
}

/* A look that reaches a goal leaves the rest for the next.  With idle_timeout or timers, it takes a look to see what a batch has left to expire. */
static bool
leaves_work(const Worker *worker, const Batch *batch, Choice choice)
{
	if (choice != CHOICE_BATCH)
		return choice == CHOICE_GOAL_REACHED || OidIsValid(worker->slot->awaited_copy);
	return left_rows_behind(batch) || worker->checkpoint.commit.eviction_due || batch->watermark_requested ||
		   (worker->idleness != NULL && worker->execution->plan->evicts) || stores_expiring(worker->execution, true) != NIL;
}

/* One more step.  It leaves the count of batches alone, so that the sources' turn still comes. */
static void
continue_maintenance(Worker *worker, Schedule *schedule)
{
	int64 batches = worker->batches_to_clean;

	worker_clean_up(worker, RELEASE_NOTHING);
	worker->batches_to_clean = batches;
	schedule->statistics_pending = true;
}

static Choice
fire_trigger(Worker *worker, Schedule *schedule, bool due)
{
	Batch batch = batch_start();
	Choice choice;

	worker->slot->listening = true;
	pg_memory_barrier();

	backlog_enforce_own_limit(worker->query, worker->execution->options.max_backlog_bytes);
	choice = batch_choose(worker, &batch);
	if (choice == CHOICE_BATCH)
		batch_run(worker, &batch);
	report_trigger(worker, schedule, &batch, choice != CHOICE_BATCH);
	schedule->drained = !leaves_work(worker, &batch, choice);

	/* A caller's batches do not use up an interval trigger. */
	if (worker->trigger.kind == BATCH_ON_COMMIT || (due && choice != CHOICE_GOAL_REACHED))
		schedule_next(worker, schedule, &batch, choice);
	if (choice == CHOICE_BATCH)
		worker->slot->data_available = left_rows_behind(&batch);
	worker->slot->turn.behind = choice == CHOICE_BATCH && worker->slot->data_available;
	if (!cleanup_after_trigger(worker) && worker->maintenance_due)
		continue_maintenance(worker, schedule);
	if (choice == CHOICE_NOTHING && OidIsValid(worker->slot->awaited_copy))
	{
		status_report(STATUS_AWAITING_DATA);
		worker_sleep_until(batch.started_at + COPY_POLL_INTERVAL);
	}
	return choice;
}

static void
rest(Worker *worker, Schedule *schedule)
{
	TimestampTz return_time = holding_return_time(worker);
	TimestampTz until = Min(trigger_time(worker, schedule), return_time);
	TimestampTz cleanup_time = schedule->last_work + CLEANUP_PAUSE;

	status_report(worker->trigger.kind == BATCH_ON_COMMIT ? STATUS_AWAITING_DATA : STATUS_AWAITING_TRIGGER);
	worker->slot->turn.behind = false;
	if (slots->contended)
		slots_wake_launcher();
	if (worker->maintenance_due)
		continue_maintenance(worker, schedule);
	else if (GetCurrentTimestamp() >= return_time)
		holding_return(worker);
	else if (!worker->release_due && !schedule->statistics_pending)
		worker_sleep_until(until);
	else if (GetCurrentTimestamp() < cleanup_time)
		worker_sleep_until(Min(until, cleanup_time));
	else
	{
		if (worker->release_due)
			worker_clean_up(worker, RELEASE_AND_TRIM);
		pgstat_report_stat(true);
		allocator_release_freed_memory();
		schedule->statistics_pending = false;
		schedule->last_work = GetCurrentTimestamp();
	}
}

/* Gives the process to another query.  Returns if the goal is too large to hand over. */
static void
make_room(Worker *worker, const Schedule *schedule)
{
	Slot *slot = worker->slot;

	if (!handover_save(worker))
		return;
	for (int i = 0; worker->release_due && i < PARTING_RELEASE_TRIES; i++)
	{
		if (i > 0)
			worker_sleep_until(GetCurrentTimestamp() + MSECS(1));
		worker_clean_up(worker, RELEASE_AND_TRIM);
	}

	slot->rest.has_work = !schedule->drained || !slot->listening;
	slot->rest.resting = !batch_trigger_ends(worker->trigger);
	worker_yield();
}

void
worker_loop(Worker *worker)
{
	bool finite = batch_trigger_ends(worker->trigger);
	Schedule schedule = {.last_report = GetCurrentTimestamp()};

	allocator_keep_freed_memory();
	status_report(STATUS_INITIALIZING);

	OffsetEntry *unfinished = recover(worker);

	begin_turn(worker, &schedule);
	if (unfinished != NULL)
	{
		Batch batch = batch_start();

		batch.entry = *unfinished;
		batch.latest_rows = unfinished->end.rows;
		batch_run(worker, &batch);
		report_trigger(worker, &schedule, &batch, false);
	}

	worker->goal.wanted = finite && !worker->goal.active;
	for (;;)
	{
		bool due;
		bool idle;

		MemoryContextReset(worker->batch_context);
		worker_check_signals();
		crew_tend();
		accept_ticket(worker);
		due = GetCurrentTimestamp() >= trigger_time(worker, &schedule);
		idle = !due && !worker->goal.wanted && !worker->goal.active;

		if (worker->slot->turn.evicted)
		{
			handover_save(worker);
			worker_yield();
		}
		if (worker->slot->turn.asked_at != 0 && (schedule.looked || idle))
			make_room(worker, &schedule);

		if (idle)
			rest(worker, &schedule);
		else if (fire_trigger(worker, &schedule, due) == CHOICE_GOAL_REACHED)
		{
			serve_ticket(worker);
			if (finite)
				break;
		}
	}
	if (worker->release_due)
		worker_clean_up(worker, RELEASE_TO_SCOUT);
	while (worker->maintenance_due)
	{
		MemoryContextReset(worker->batch_context);
		worker_check_signals();
		worker_clean_up(worker, RELEASE_NOTHING);
	}
}
