/*
 * The least event time in the unread part of a change log.
 *
 * Each chunk is measured once, and only if a batch leaves it behind.  Chunks are
 * read in id order, so one matters only while no later one has an earlier time:
 * those that do are kept as steps, in which ids and times both rise.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "source/backlog_time.h"

#define FIRST_ROOM 64

typedef struct BacklogTimes
{
	IdSet measured;
	HistoryTime *steps;
	int64 count;
	int64 room;
} BacklogTimes;

/* The place of the first step that has this id or a greater one. */
static int64
find_step(const BacklogTimes *times, int64 id)
{
	int64 low = 0;
	int64 high = times->count;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		if (times->steps[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Moves the steps from one place on to another. */
static void
move_steps(BacklogTimes *times, int64 from, int64 to)
{
	memmove(times->steps + to, times->steps + from, (times->count - from) * sizeof(HistoryTime));
	times->count += to - from;
}

static void
add_step(BacklogTimes *times, HistoryTime step)
{
	int64 next = find_step(times, step.id);
	int64 place = next;

	if (next < times->count && times->steps[next].least <= step.least)
		return;
	while (place > 0 && times->steps[place - 1].least >= step.least)
		place--;
	if (times->count == times->room)
	{
		times->room *= 2;
		times->steps = repalloc_huge(times->steps, times->room * sizeof(HistoryTime));
	}
	move_steps(times, next, place + 1);
	times->steps[place] = step;
}

static void
set_measured(TableSource *source, IdSet ids)
{
	MemoryContext outer = MemoryContextSwitchTo(source->context);
	IdSet copy = id_set_copy(ids);

	MemoryContextSwitchTo(outer);
	id_set_free(&source->backlog_times->measured);
	source->backlog_times->measured = copy;
}

static BacklogTimes *
create_times(MemoryContext context, int64 room)
{
	BacklogTimes *times = MemoryContextAllocZero(context, sizeof(BacklogTimes));

	times->room = room;
	times->steps = MemoryContextAllocHuge(context, room * sizeof(HistoryTime));
	return times;
}

/* For a query that stays behind for good. */
static void
forget_read_steps(TableSource *source, int64 first_unread)
{
	BacklogTimes *times = source->backlog_times;
	int64 read = find_step(times, first_unread);

	if (read < FIRST_ROOM || read < times->count / 2)
		return;
	move_steps(times, read, 0);
	set_measured(source, id_set_intersect(times->measured, id_set_range(first_unread, ID_END)));
}

static void
measure(TableSource *source, IdSet ids)
{
	ChunkScan scan = chunk_scan_log(source->table.change_log, ids, GetActiveSnapshot(), AccessShareLock);

	while (chunk_scan_next(&scan))
		add_step(source->backlog_times, (HistoryTime){scan.id, table_least_time(source, &scan, 0)});
	chunk_scan_end(&scan);
	set_measured(source, id_set_union(source->backlog_times->measured, ids));
}

Timestamp
backlog_least_time(TableSource *source, SourceOffset offset)
{
	/* A batch that is run again has had no look at the log. */
	if (!source->frontier.known)
		(void) table_latest_offset(&source->source, offset);
	if (offset.rows >= source->frontier.rows)
		return DT_NOEND;

	IdSet unread = id_set_subtract(source->frontier.chunks, position_parse(offset.position).chunks);

	if (unread.count == 0)
		return DT_NOEND;
	if (source->backlog_times == NULL)
		source->backlog_times = create_times(source->context, FIRST_ROOM);

	const BacklogTimes *times = source->backlog_times;

	forget_read_steps(source, unread.ranges[0].first);
	measure(source, id_set_subtract(unread, times->measured));

	int64 step = find_step(times, unread.ranges[0].first);

	return step < times->count ? times->steps[step].least : DT_NOEND;
}

void
backlog_times_resume(TableSource *source, const TableSource *earlier)
{
	const BacklogTimes *from = earlier->backlog_times;

	if (from == NULL)
		return;
	source->backlog_times = create_times(source->context, from->room);
	source->backlog_times->count = from->count;
	memcpy(source->backlog_times->steps, from->steps, from->count * sizeof(HistoryTime));
	set_measured(source, from->measured);
}
