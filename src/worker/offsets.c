/*
 * The first half of a batch: choosing its rows, watermark and timestamp under
 * one snapshot, and committing them to the offset log.
 *
 * A watermark that was set by hand waits for the rows committed before it, and
 * then gets a batch with no data, so that the rows after it are judged by it.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "runtime/fault.h"
#include "runtime/status.h"
#include "source/table_source.h"
#include "worker/idle.h"
#include "worker/pacing.h"
#include "worker/stores.h"
#include "worker/subscriptions.h"
#include "worker/worker.h"

/* A batch only for state_ttl keeps this share of the ttl, within bounds, from the batch before. */
#define DROP_PAUSE_SHARE 10
#define SHORTEST_DROP_PAUSE USECS_PER_SEC
#define LONGEST_DROP_PAUSE USECS_PER_MINUTE

/* A batch only for timers keeps this far from the batch before, so that timers close together share one. */
#define TIMER_PAUSE (USECS_PER_SEC / 10)

static bool
has_consumed(const Worker *worker, const Offsets *goal)
{
	for (int i = 0; i < goal->count; i++)
	{
		Source *source = list_nth(worker->execution->sources, i);

		if (!source->methods->covers(source, offsets_get(&worker->checkpoint.offsets.end, i), offsets_get(goal, i)))
			return false;
	}
	return true;
}

static bool
has_more_rows(const Offsets *start, const Offsets *end)
{
	for (int i = 0; i < start->count; i++)
	{
		if (end->rows[i] > start->rows[i])
			return true;
	}
	return false;
}

static Offsets
next_offsets(const Worker *worker, const Offsets *bound)
{
	if (table_sources_retract(worker->execution->sources))
		return pace_whole_transactions(worker, bound);

	Offsets end = offsets_create(bound->count);

	for (int i = 0; i < bound->count; i++)
	{
		Source *source = list_nth(worker->execution->sources, i);

		/* As in Spark, once ignores the row limit. */
		int64 limit = worker->trigger.kind == BATCH_ONCE ? 0 : source->spec.max_rows_per_batch;

		offsets_set(&end, i, source->methods->next_offset(source, offsets_get(&worker->checkpoint.offsets.end, i), offsets_get(bound, i), limit));
	}
	pace_history(worker, &end);
	return end;
}

static void
set_goal(Goal *goal, const Offsets *latest, List *requests)
{
	MemoryContext outer = MemoryContextSwitchTo(goal->context);

	MemoryContextReset(goal->context);
	goal->wanted = false;
	goal->active = true;
	goal->offsets = offsets_copy(latest);
	goal->last_request = requests != NIL ? ((WatermarkRequest *) llast(requests))->number : 0;
	goal->rows_done = false;
	MemoryContextSwitchTo(outer);
}

/*
 * The first request that no batch has met yet.  Deletes those before it, but not
 * the last of all: numbers go on from that one, and leave the dead rows behind.
 */
static WatermarkRequest *
first_open_request(const Worker *worker, List *requests)
{
	ListCell *cell;

	foreach(cell, requests)
	{
		WatermarkRequest *request = lfirst(cell);

		if (request->watermark > worker->checkpoint.offsets.watermark)
			return request;
		if (request != llast(requests) || worker->checkpoint.commit.batch_id < 0)
			watermark_request_delete(worker->query, request->number);
	}
	return NULL;
}

/* A request that was made before there were offsets must not wait for all the rows that follow it. */
static void
place_request(const Worker *worker, WatermarkRequest *request, const Offsets *latest)
{
	request->after = *latest;
	watermark_request_delete(worker->query, request->number);
	watermark_request_add(worker->query, request);
}

/* An aggregate without GROUP BY has a row even before there is data, and a complete result follows a new SELECT at once. */
static bool
owes_result_without_rows(const Worker *worker)
{
	const Execution *execution = worker->execution;
	int64 last = worker->checkpoint.commit.batch_id;

	return last < 0 ? execution->plan->has_initial_rows : last < execution->definition->first_batch && execution->plan->mode == OUTPUT_COMPLETE;
}

static TimestampTz
end_of_drop_pause(const Execution *execution, TimestampTz last_batch)
{
	return last_batch + Max(SHORTEST_DROP_PAUSE, Min(execution->options.state_ttl / DROP_PAUSE_SHARE, LONGEST_DROP_PAUSE));
}

/* Does state_ttl call for a batch with no data? */
static bool
needs_drop(const Worker *worker, TimestampTz now)
{
	const Goal *goal = &worker->goal;
	Execution *execution = worker->execution;
	TimestampTz last_batch = worker->checkpoint.offsets.timestamp;

	if (goal->active && goal->rows_done && goal->batch_id > worker->checkpoint.commit.batch_id)
		return true;

	/* A clock that has stepped back ends the pause. */
	if (!execution->companions_change && now >= last_batch && now < end_of_drop_pause(execution, last_batch))
		return false;
	return stores_next_drop(execution, now) <= now;
}

static void
find_next_timer(Worker *worker)
{
	int64 version = worker->checkpoint.commit.batch_id + 1;
	ListCell *cell;

	if (version > 0 && version == worker->timer_version)
		return;
	worker->next_timer = DT_NOEND;
	foreach(cell, stores_expiring(worker->execution, true))
	{
		int64 expiry = ((StateStore *) lfirst(cell))->methods->least_expiry(lfirst(cell));

		if (expiry < END_TIMESTAMP)
			worker->next_timer = Min(worker->next_timer, expiry);
	}
	worker->timer_version = version;
}

TimestampTz
timer_batch_time(const Worker *worker)
{
	return worker->timer_version > 0 ? Max(worker->next_timer, worker->checkpoint.offsets.timestamp + TIMER_PAUSE) : DT_NOEND;
}

/* For the launcher, should the query give up its process.  "entry" is the batch about to run, or NULL. */
static void
announce_next_look(const Worker *worker, const OffsetEntry *entry)
{
	const Execution *execution = worker->execution;
	TimestampTz last_batch = entry != NULL ? entry->timestamp : worker->checkpoint.offsets.timestamp;
	TimestampTz time = stores_earliest_drop(execution);

	if (entry != NULL && execution_keeps_companions(execution))
		time = Min(time, entry->timestamp + execution->options.state_ttl);
	time = Min(Max(time, end_of_drop_pause(execution, last_batch)), idle_next_look(worker));
	time = Min(time, timer_batch_time(worker));
	worker->slot->rest.look_at = time == DT_NOEND ? 0 : time;
}

static bool
goal_is_reached(Worker *worker, const WatermarkRequest *request, const IdleLook *idle, TimestampTz now)
{
	const Checkpoint *checkpoint = &worker->checkpoint;
	Goal *goal = &worker->goal;

	if (!goal->active || owes_result_without_rows(worker) || (request != NULL && request->number <= goal->last_request))
		return false;
	if (!goal->rows_done)
	{
		if (!has_consumed(worker, &goal->offsets))
			return false;
		goal->rows_done = true;
		goal->watermark = checkpoint->commit.eviction_due ? checkpoint->commit.next_watermark : NO_WATERMARK;
		goal->batch_id = checkpoint->commit.batch_id + (stores_next_drop(worker->execution, now) <= now || idle_needs_batch(worker, idle) || worker->next_timer <= now);
	}
	return (checkpoint->offsets.watermark >= goal->watermark && checkpoint->commit.batch_id >= goal->batch_id) ||
		   (worker->trigger.kind == BATCH_ONCE && worker->batches_run > 0);
}

/* Fills in the entry's offsets and watermark; returns false if no batch is called for. */
static bool
choose_entry(const Worker *worker, const Offsets *latest, const WatermarkRequest *request, const IdleLook *idle, TimestampTz now, OffsetEntry *entry)
{
	const Checkpoint *checkpoint = &worker->checkpoint;
	const Offsets *bound = batch_trigger_ends(worker->trigger) ? &worker->goal.offsets : latest;

	if (request != NULL && batch_trigger_ends(worker->trigger) && request->number > worker->goal.last_request)
		request = NULL;
	if (request != NULL)
		bound = &request->after;

	entry->batch_id = checkpoint->commit.batch_id + 1;
	entry->watermark = Max(checkpoint->commit.next_watermark, idle->watermark);
	entry->end = next_offsets(worker, bound);
	if (has_more_rows(&checkpoint->offsets.end, &entry->end))
		return true;

	if (request != NULL)
		entry->watermark = Max(entry->watermark, request->watermark);
	return request != NULL || checkpoint->commit.eviction_due || owes_result_without_rows(worker) || needs_drop(worker, now) ||
		   idle_needs_batch(worker, idle) || timer_batch_time(worker) <= now;
}

Choice
batch_choose(Worker *worker, Batch *batch)
{
	const Offsets *start = &worker->checkpoint.offsets.end;
	instr_time mark = batch->started;
	Choice choice = CHOICE_NOTHING;

	status_report(STATUS_GETTING_OFFSETS);
	execution_check_capture(worker->execution, worker->goal.wanted);
	idle_ask_publishers(worker);

	OwnerScope scope = worker_begin(worker, TASK_SOURCES);

	worker->slot->awaited_copy = subscriptions_look(worker->execution);

	bool held = OidIsValid(worker->slot->awaited_copy);
	IdleLook idle = idle_begin_look(worker);
	Offsets latest = offsets_latest(worker->execution->sources, start);
	List *requests = watermark_requests_read(worker->query, start->count);
	WatermarkRequest *request = first_open_request(worker, requests);

	if (request != NULL && request->after.count == 0 && !held)
		place_request(worker, request, &latest);
	worker->slot->data_available = has_more_rows(start, &latest);
	if (worker->goal.wanted && !(held && batch_trigger_ends(worker->trigger)))
		set_goal(&worker->goal, &latest, requests);
	idle_find_watermark(worker, &latest, &idle);
	find_next_timer(worker);

	TimestampTz now = GetCurrentTimestamp();

	if (goal_is_reached(worker, request, &idle, now))
		choice = CHOICE_GOAL_REACHED;
	else if (!held && choose_entry(worker, &latest, request, &idle, now, &batch->entry))
		choice = CHOICE_BATCH;
	batch->phase_ms[PHASE_LATEST_OFFSET] = lap_ms(&mark);

	if (choice == CHOICE_BATCH)
	{
		status_report_batch(STATUS_WRITING_OFFSETS, batch->entry.batch_id);
		batch->latest_rows = latest.rows;
		batch->watermark_requested = request != NULL;
		batch->entry.timestamp = GetCurrentTimestamp();
		offset_log_append(worker->query, &batch->entry);
		FAULT_POINT(FAULT_BEFORE_OFFSET_COMMIT, worker->query);
	}
	idle_end_look(worker, &latest, &idle, choice == CHOICE_BATCH ? &batch->entry : NULL);
	announce_next_look(worker, choice == CHOICE_BATCH ? &batch->entry : NULL);

	worker_commit_offsets(worker, choice == CHOICE_BATCH, &scope);
	if (choice == CHOICE_BATCH)
		FAULT_POINT(FAULT_AFTER_OFFSET_COMMIT, worker->query);
	batch->phase_ms[PHASE_WRITE_OFFSETS] = lap_ms(&mark);
	return choice;
}
