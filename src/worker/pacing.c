/*
 * Reading history no faster than the watermark can follow.
 *
 * State is evicted only between batches, and only below all unread history.  So
 * a huge history is cut into batches, and a source that is ahead in event time
 * waits for the others.  The backlog of a source that a subscription feeds counts
 * as history, since its initial copy comes through the log.
 *
 * A maintained query has no watermark, and its batches hold whole transactions.
 */
#include "postgres.h"

#include "source/table_source.h"
#include "worker/pacing.h"

/* For a source with no max_rows_per_batch. */
#define HISTORY_BATCH_ROWS 1000000

static int64
history_left(Source *source, SourceOffset offset)
{
	return Max(table_source_history_size(source) - offset.rows, 0);
}

/* How many rows of history a batch that ends at "end" could take. */
static int64
history_within_reach(Source *source, SourceOffset start, SourceOffset end)
{
	return source->backlog_is_history ? end.rows - start.rows : history_left(source, start);
}

static SourceOffset
within_default_limit(Source *source, SourceOffset start, SourceOffset end)
{
	if (source->spec.max_rows_per_batch > 0 || history_within_reach(source, start, end) <= HISTORY_BATCH_ROWS)
		return end;
	return source->methods->next_offset(source, start, end, HISTORY_BATCH_ROWS);
}

/*
 * How far a source has got: the lesser of the greatest time that it has read and the least that it has
 * not.  The first is what its watermark follows, so a source cannot hold that back by waiting.
 */
static Timestamp
time_reached(const Worker *worker, int index)
{
	Source *source = list_nth(worker->execution->sources, index);
	Timestamp unread = source->methods->unread_history_time(source, offsets_get(&worker->checkpoint.offsets.end, index));

	return Min(worker->checkpoint.commit.greatest_times[index], unread);
}

void
pace_history(const Worker *worker, Offsets *end)
{
	const Offsets *start = &worker->checkpoint.offsets.end;
	List *readers = NIL;
	Timestamp horizon = DT_NOEND;
	ListCell *cell;

	if (!worker->execution->plan->evicts || worker->trigger.kind == BATCH_ONCE)
		return;
	for (int i = 0; i < end->count; i++)
	{
		Source *source = list_nth(worker->execution->sources, i);

		if (source->spec.event_time == NULL || history_within_reach(source, offsets_get(start, i), offsets_get(end, i)) == 0)
			continue;
		offsets_set(end, i, within_default_limit(source, offsets_get(start, i), offsets_get(end, i)));
		readers = lappend_int(readers, i);
	}
	if (list_length(readers) < 2)
		return;

	foreach(cell, readers)
	{
		int i = lfirst_int(cell);
		Source *source = list_nth(worker->execution->sources, i);
		Timestamp unread = source->methods->unread_history_time(source, offsets_get(end, i));

		horizon = Min(horizon, unread);
	}

	if (horizon == DT_NOEND)
		return;

	/* The source that sets the horizon has not passed it, so some source always reads. */
	foreach(cell, readers)
	{
		if (time_reached(worker, lfirst_int(cell)) > horizon)
			offsets_set(end, lfirst_int(cell), offsets_get(start, lfirst_int(cell)));
	}
}

Offsets
pace_whole_transactions(const Worker *worker, const Offsets *bound)
{
	const Offsets *start = &worker->checkpoint.offsets.end;
	Offsets end = offsets_create(bound->count);
	bool leaves_history = false;

	/* If a row of the history has failed the query, its correction is in the log. */
	bool unlimited = worker->trigger.kind == BATCH_ONCE || worker->run.follows_data_error;

	for (int i = 0; i < bound->count; i++)
	{
		Source *source = list_nth(worker->execution->sources, i);
		int64 left = history_left(source, offsets_get(start, i));
		int64 limit = unlimited ? 0 : source->spec.max_rows_per_batch;
		int64 rows = limit > 0 ? Min(left, limit) : left;

		leaves_history |= rows < left;
		offsets_set(&end, i, table_source_history_offset(offsets_get(start, i), rows));
	}
	for (int i = 0; i < bound->count && !leaves_history; i++)
	{
		Source *source = list_nth(worker->execution->sources, i);

		offsets_set(&end, i, source->methods->next_offset(source, offsets_get(start, i), offsets_get(bound, i), 0));
	}
	return end;
}
