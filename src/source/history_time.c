/*
 * The least event time in the unread part of a history, which holds the watermark back.
 */
#include "postgres.h"

#include "source/table_state.h"

/* The same for a chunk of the history, from a row of the history on. */
static Timestamp
least_time_from(TableSource *source, const ChunkScan *chunk, int64 row)
{
	return table_least_time(source, chunk, (int) Max(row - (chunk->id - chunk->row_count), 0));
}

static void
compute_history_times(TableSource *source, int64 row)
{
	ChunkScan scan = table_scan_history_from(source, row);
	int64 room = 16;
	int64 count = 0;
	HistoryTime *times = MemoryContextAlloc(source->context, room * sizeof(HistoryTime));

	while (chunk_scan_next(&scan))
	{
		if (count == room)
		{
			room *= 2;
			times = repalloc_huge(times, room * sizeof(HistoryTime));
		}
		times[count++] = (HistoryTime){scan.id, least_time_from(source, &scan, row)};
	}
	chunk_scan_end(&scan);

	for (int64 i = count - 2; i >= 0; i--)
		times[i].least = Min(times[i].least, times[i + 1].least);
	if (source->history_times != NULL)
		pfree(source->history_times);
	source->history_times = times;
	source->nhistory_times = count;
}

/* The least event time in the history chunks after this one. */
static Timestamp
least_time_after(TableSource *source, int64 id)
{
	int64 low = 0;
	int64 high;

	if (source->nhistory_times == 0 || source->history_times[0].id > id)
		compute_history_times(source, id - 1);
	high = source->nhistory_times;
	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		if (source->history_times[middle].id <= id)
			low = middle + 1;
		else
			high = middle;
	}
	return low < source->nhistory_times ? source->history_times[low].least : DT_NOEND;
}

static Timestamp
scan_unread_time(TableSource *source, int64 row)
{
	Timestamp least = DT_NOEND;
	ChunkScan scan = table_scan_history_from(source, row);

	if (chunk_scan_next(&scan))
	{
		Timestamp in_chunk = least_time_from(source, &scan, row);
		Timestamp after = least_time_after(source, scan.id);

		least = Min(in_chunk, after);
	}
	chunk_scan_end(&scan);
	return least;
}

Timestamp
table_unread_history_time(Source *self, SourceOffset offset)
{
	TableSource *source = (TableSource *) self;
	UnreadTime *recent = source->unread_times;

	/* The history is read first, so an offset below its size is a place in it. */
	if (self->spec.event_time == NULL || offset.rows >= table_source_history_rows(source))
	{
		source->nhistory_times = 0;
		return DT_NOEND;
	}
	if (!recent[0].known || recent[0].row != offset.rows)
	{
		UnreadTime wanted = recent[1];

		if (!wanted.known || wanted.row != offset.rows)
			wanted = (UnreadTime){true, offset.rows, scan_unread_time(source, offset.rows)};
		recent[1] = recent[0];
		recent[0] = wanted;
	}
	return recent[0].least;
}
