/*
 * The second half of a batch: operators, sink, state and commit entry, in one
 * transaction.  Its input is fixed by the offset entry, so it can be run again.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "plan/steps.h"
#include "runtime/crew.h"
#include "runtime/fault.h"
#include "runtime/skipped.h"
#include "runtime/status.h"
#include "source/shards.h"
#include "worker/announce.h"
#include "worker/careful.h"
#include "worker/future.h"
#include "worker/idle.h"
#include "worker/rejects.h"
#include "worker/shared_batch.h"
#include "worker/watermark.h"
#include "worker/worker.h"

double
lap_ms(instr_time *mark)
{
	instr_time now;
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(now);
	elapsed = now;
	INSTR_TIME_SUBTRACT(elapsed, *mark);
	*mark = now;
	return INSTR_TIME_GET_MILLISEC(elapsed);
}

Batch
batch_start(void)
{
	Batch batch = {.started_at = GetCurrentTimestamp()};

	INSTR_TIME_SET_CURRENT(batch.started);
	return batch;
}

void
worker_set_checkpoint(Worker *worker, const Checkpoint *checkpoint)
{
	MemoryContext outer = MemoryContextSwitchTo(worker->checkpoint_context);

	MemoryContextReset(worker->checkpoint_context);
	worker->checkpoint = checkpoint_copy(checkpoint);
	MemoryContextSwitchTo(outer);
}

/* Sets now().  The server's only way to do so asserts that it runs in a parallel worker. */
void
set_transaction_timestamp(TimestampTz timestamp)
{
	ParallelWorkerNumber = 0;
	SetParallelStartTimestamps(timestamp, timestamp);
	ParallelWorkerNumber = -1;
}

BatchInput
batch_input(const Execution *execution, const Offsets *start, const Offsets *end)
{
	SourceOffset *starts = palloc(sizeof(SourceOffset) * end->count);
	SourceOffset *ends = palloc(sizeof(SourceOffset) * end->count);

	for (int i = 0; i < end->count; i++)
	{
		starts[i] = offsets_get(start, i);
		ends[i] = offsets_get(end, i);
	}
	return (BatchInput){execution->sources, starts, ends};
}

static CommitEntry
next_commit_entry(const Worker *worker, const OffsetEntry *entry, const SourceStats *stats, BatchProgress *progress)
{
	CommitEntry commit = checkpoint_copy(&worker->checkpoint).commit;

	for (int i = 0; i < entry->end.count; i++)
	{
		if (stats[i].timed_rows > 0)
			commit.greatest_times[i] = Max(commit.greatest_times[i], stats[i].greatest_time);
	}
	commit.batch_id = entry->batch_id;
	commit.next_watermark = watermark_after(worker->execution, entry, commit.greatest_times, progress->source_watermarks);
	idle_report_marks(worker, entry, progress->source_watermarks);
	commit.eviction_due = worker->execution->plan->evicts && commit.next_watermark > entry->watermark;
	commit.has_companions = execution_keeps_companions(worker->execution);
	commit.total_input_rows += progress->input_rows;
	return commit;
}

BatchInfo
batch_describe(const Worker *worker, const OffsetEntry *entry)
{
	const OffsetEntry *previous = &worker->checkpoint.offsets;
	BatchInfo info = {.id = entry->batch_id, .watermark = entry->watermark, .late_watermark = previous->watermark};

	for (int i = 0; i < entry->end.count; i++)
		info.input_rows += entry->end.rows[i] - previous->end.rows[i];
	return info;
}

static void
run_transaction(Worker *worker, Batch *batch)
{
	Execution *execution = worker->execution;
	BatchInfo info = batch_describe(worker, &batch->entry);
	BatchProgress progress = {.run_id = worker->run.run_id, .started_at = batch->started_at, .latest_rows = batch->latest_rows};
	Checkpoint next = {.offsets = batch->entry};
	instr_time mark;

	INSTR_TIME_SET_CURRENT(mark);
	memcpy(progress.phase_ms, batch->phase_ms, sizeof(progress.phase_ms));
	if (worker->previous_trigger != 0)
		progress.input_seconds = (double) (batch->started_at - worker->previous_trigger) / USECS_PER_SEC;
	worker->slot->data_available |= info.input_rows > 0;
	status_report_batch(info.input_rows > 0 ? STATUS_PROCESSING : STATUS_CLEANING_STATE, info.id);

	OwnerScope scope = worker_begin(worker, TASK_BATCH);

	worker->running = batch->entry;
	skipped_begin_batch();
	set_transaction_timestamp(batch->entry.timestamp);
	make_constraints_immediate();
	progress.phase_ms[PHASE_GET_BATCH] = lap_ms(&mark);

	execution_refresh(execution);

	Sink *sink = execution_sink(execution, info.id);

	/* A new plan may have locked more tables, and a snapshot must be younger than the locks. */
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	progress.phase_ms[PHASE_PLANNING] = lap_ms(&mark);

	/* A complete result that is written change by change must start from an empty table. */
	if (info.id == execution->definition->first_batch && plan_owns_sink(execution->plan) && execution->plan->sink.method != SINK_REPLACE)
		execution_empty_sink(execution);
	batch_rejects_begin(execution->definition, info.id);

	BatchInput input = batch_input(execution, &worker->checkpoint.offsets.end, &batch->entry.end);

	shared_batch_decide(worker, &info);
	if (crew_shares_batch())
		plan_post_batch(execution->plan, &input);
	shared_batch_call(worker, &batch->entry, &info);
	progress.processes = crew_shares_batch() ? crew_size() : 1;
	careful_begin(execution, sink);
	plan_begin_batch(execution->plan, &info, sink);

	/* Only now: a sink that is distributed has just locked out moves. */
	source_shards_check_all(execution->sources);
	execution_age_state(execution, &info, batch->entry.timestamp);

	SourceStats *stats = plan_read_sources(execution->plan, &input);

	FAULT_POINT(FAULT_AFTER_READ, worker->query);
	progress.output_rows = plan_finish_batch(execution->plan, &info);
	shared_batch_collect(worker, stats);
	careful_end(execution);
	batch_rejects_write(execution->definition);
	FAULT_POINT(FAULT_AFTER_SINK, worker->query);
	progress.phase_ms[PHASE_ADD_BATCH] = lap_ms(&mark);

	plan_report_steps(execution->plan, &progress);
	progress_add_sources(&progress, stats, batch->entry.end.count);
	warn_of_future_rows(worker, stats);
	next.commit = next_commit_entry(worker, &batch->entry, stats, &progress);
	progress.skipped_rows = skipped_end_batch();
	next.commit.total_skipped_rows += progress.skipped_rows;
	next.commit.total_late_rows += progress_commit_operators(&progress, execution, info.id + 1);
	shared_batch_end(&info, progress.phase_ms[PHASE_ADD_BATCH]);
	FAULT_POINT(FAULT_AFTER_STATE, worker->query);
	progress.phase_ms[PHASE_COMMIT] = lap_ms(&mark);
	progress.phase_ms[PHASE_TRIGGER] = lap_ms(&batch->started);
	commit_log_append(worker->query, &next.commit, &progress);
	FAULT_POINT(FAULT_BEFORE_COMMIT, worker->query);

	Audience audience = listeners_that_see(execution->owner);

	worker_commit(worker, TASK_BATCH, &scope);
	worker->running = (OffsetEntry){0};
	announce_progress(worker->slot, audience, info.id);
	FAULT_POINT(FAULT_AFTER_COMMIT, worker->query);

	worker_set_checkpoint(worker, &next);
	worker->batches_run++;
	worker->batches_to_clean++;
	if (!worker->release_due)
		worker->unreleased_since = batch->started_at;
	worker->rows_to_release += info.input_rows;
	worker->release_due = true;
	if (worker->slot->history.phase == HISTORY_PROCESSING && worker->slot->history.done >= worker->slot->history.total)
		status_set_history(HISTORY_DONE, 0, 0);
	pgstat_report_stat(false);
}

void
batch_run(Worker *worker, Batch *batch)
{
	careful_run(worker, batch, run_transaction);
}
