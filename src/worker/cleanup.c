/*
 * Deleting, between batches, the logs, state versions and chunks that are no longer needed.
 *
 * Deleting a chunk can cost as much as processing it, since the first change to
 * a page after a checkpoint writes all of it to WAL.  So results come first.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/rollup.h"
#include "runtime/fault.h"
#include "runtime/status.h"
#include "runtime/wake.h"
#include "worker/announce.h"
#include "worker/cleanup.h"

/* Cleanup is due after this many batches or rows. */
#define CLEANUP_BATCHES 32
#define CLEANUP_ROWS 4000000

/* Nobody is kept waiting while more rows than this are deleted ... */
#define PROMPT_RELEASE_ROWS 100000

/* ... until a query has been catching up for this long. */
#define CATCH_UP_MS 1000

static void
release_sources(Worker *worker, Release release)
{
	ListCell *cell;

	worker->release_due = false;
	foreach(cell, worker->execution->sources)
	{
		Source *source = lfirst(cell);

		source->methods->release(source, offsets_get(&worker->checkpoint.offsets.end, foreach_current_index(cell)));

		/* Also with the same offset: whoever kept us from trimming before did not see it. */
		if (release == RELEASE_AND_TRIM && !source->methods->trim(source))
			worker->release_due = true;
	}
	worker->rows_to_release = 0;
}

void
worker_clean_up(Worker *worker, Release release)
{
	const Execution *execution = worker->execution;
	int64 last_batch = worker->checkpoint.commit.batch_id;
	int64 oldest = Max(last_batch + 1 - execution->options.retain_batches, 0);
	ListCell *cell;

	status_begin_cleanup();

	OwnerScope scope = worker_begin(worker, TASK_SOURCES);

	oldest = listeners_oldest_needed(worker->query, worker->oldest_batch, oldest);
	rollups_advance(worker->query, (LogRange){worker->oldest_batch, last_batch}, oldest);
	if (oldest > worker->oldest_batch)
	{
		batch_logs_trim(worker->query, worker->oldest_batch, oldest);
		worker->oldest_batch = oldest;
	}
	FAULT_POINT(FAULT_CLEANUP_LOGS, worker->query);

	/* Batch N wrote version N + 1. */
	worker->maintenance_due = false;
	foreach(cell, execution->stores)
		worker->maintenance_due |= ((StateStore *) lfirst(cell))->methods->maintain(lfirst(cell), oldest + 1);
	worker->batches_to_clean = 0;

	if (release != RELEASE_NOTHING)
		release_sources(worker, release);
	FAULT_POINT(FAULT_CLEANUP_BEFORE_COMMIT, worker->query);
	worker_commit(worker, TASK_SOURCES, &scope);
	if (release == RELEASE_TO_SCOUT)
		slots_request_scout();
	FAULT_POINT(FAULT_CLEANUP_AFTER_COMMIT, worker->query);
	status_end_cleanup();
}

static bool
puts_off_release(const Worker *worker)
{
	return (worker->slot->turn.behind || worker->goal.active) && worker->rows_to_release > PROMPT_RELEASE_ROWS &&
		   !TimestampDifferenceExceeds(worker->unreleased_since, GetCurrentTimestamp(), CATCH_UP_MS);
}

bool
cleanup_after_trigger(Worker *worker)
{
	bool put_off = puts_off_release(worker);

	if (worker->batches_to_clean < CLEANUP_BATCHES && (put_off || worker->rows_to_release < CLEANUP_ROWS))
		return false;
	worker_clean_up(worker, put_off ? RELEASE_NOTHING : RELEASE_AND_TRIM);
	return true;
}

void
cleanup_at_goal(Worker *worker, bool ending)
{
	if (worker->release_due && worker->rows_to_release <= PROMPT_RELEASE_ROWS)
		worker_clean_up(worker, RELEASE_AND_TRIM);
	else if (worker->release_due && (ending || worker->rows_to_release >= CLEANUP_ROWS))
		worker_clean_up(worker, RELEASE_TO_SCOUT);
	else if (worker->batches_to_clean > 0)
		worker_clean_up(worker, RELEASE_NOTHING);
}
