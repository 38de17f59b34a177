/*
 * Moving a frame along a partition, and its aggregates with it.
 *
 * Aggregates that can be combined use two stacks.  The rows from the frame's
 * start to its "middle" have a state for each suffix, and the later ones share
 * the back state, so a result is two merges.  When the start passes the middle,
 * the middle moves to the frame's end.  Only every PAGE_ROWS-th suffix is stored,
 * as a checkpoint, from which the others are computed again.
 */
#include "postgres.h"

#include "nodes/parsenodes.h"

#include "operator/frames/frames.h"

char *
frame_new_state(Frames *frames, const Frame *frame)
{
	return MemoryContextAllocZero(frames->work_memory, frame->live_size);
}

static void
flush_adds(Frames *frames, Frame *frame)
{
	if (frame->nadds == 0)
		return;
	records_unpack(frames->input_type, frame->added, frame->nadds, frames->inputs->columns);
	frames->view.count = frame->nadds;
	frame->nadds = 0;
	aggregate_set_accumulate(frame->set, frame->add_to, &frames->view);
}

void
frame_flush(Frames *frames, Frame *frame)
{
	flush_adds(frames, frame);
	if (frame->nmerges > 0)
		aggregate_set_merge(frame->set, frame->merge_into, frame->merge_from, frame->nmerges);
	frame->nmerges = 0;
}

/* No queued merge may involve the state. */
static void
add_rows(Frames *frames, Frame *frame, const Partition *partition, char *state, int64 first, int64 end)
{
	for (int64 number = first; number < end; number++)
	{
		Bytes inputs = partition_row(frames, partition, number, true)->inputs;

		frame->add_to[frame->nadds] = state;
		frame->added[frame->nadds] = inputs;
		if (++frame->nadds == VECTOR_ROWS)
			flush_adds(frames, frame);
	}
}

static char *
state_of_rows(Frames *frames, Frame *frame, const Partition *partition, int64 first, int64 end)
{
	char *state = frame_new_state(frames, frame);

	add_rows(frames, frame, partition, state, first, end);
	return state;
}

/* The rows of "from" must follow those of "into". */
static void
merge(Frames *frames, Frame *frame, char *into, char *from)
{
	frame->merge_into[frame->nmerges] = into;
	frame->merge_from[frame->nmerges] = from;
	if (++frame->nmerges == VECTOR_ROWS)
		frame_flush(frames, frame);
}

static Bytes
stored_state(Frames *frames, Frame *frame, char *state)
{
	Bytes stored;

	frame_flush(frames, frame);
	aggregate_set_store(frame->set, &state, 1, &stored);
	return stored;
}

static char *
loaded_state(Frames *frames, Frame *frame, Bytes stored)
{
	char *state = frame_new_state(frames, frame);

	aggregate_set_load(frame->set, &state, &stored, 1);
	return state;
}

static inline int64
boundary_after(int64 row)
{
	return (row / PAGE_ROWS + 1) * PAGE_ROWS;
}

/* Short frames thus need none. */
static inline bool
has_checkpoint(const FrameCursors *at, int64 boundary)
{
	return at->middle - boundary > PAGE_ROWS;
}

static void
move_middle_to_end(Frames *frames, Frame *frame, Partition *partition)
{
	FrameCursors *at = &partition->cursors[frame->number];
	char *later = NULL;
	int64 end = at->high;

	at->middle = at->end = at->high;
	partition->backs[frame->number] = frame_new_state(frames, frame);
	frame->end_suffix = 0;
	for (int64 boundary = end / PAGE_ROWS * PAGE_ROWS; boundary > at->low; boundary -= PAGE_ROWS)
	{
		if (!has_checkpoint(at, boundary))
			continue;

		char *state = state_of_rows(frames, frame, partition, boundary, end);

		if (later != NULL)
			merge(frames, frame, state, later);
		suffix_write(frames, partition, frame, boundary, stored_state(frames, frame, state));
		if (later != NULL)
			pfree(later);
		later = state;
		end = boundary;
	}
}

static void
compute_suffixes(Frames *frames, Frame *frame, const Partition *partition)
{
	const FrameCursors *at = &partition->cursors[frame->number];
	int64 end = boundary_after(at->low);
	char *later = NULL;

	if (has_checkpoint(at, end))
		later = loaded_state(frames, frame, suffix_read(frames, partition, frame, end));
	else
		end = at->middle;
	frame->first_suffix = at->low;
	frame->end_suffix = end;
	for (int64 number = end - 1; number >= at->low; number--)
	{
		char *state = state_of_rows(frames, frame, partition, number, number + 1);

		if (later != NULL)
			merge(frames, frame, state, later);
		frame->suffixes[number - at->low] = later = state;
	}
}

static char *
combine_frame(Frames *frames, Frame *frame, Partition *partition)
{
	FrameCursors *at = &partition->cursors[frame->number];
	char *result = frame_new_state(frames, frame);

	if (at->low >= at->high)
		return result;
	if (at->low > at->middle)
		move_middle_to_end(frames, frame, partition);
	if (at->end < at->high)
		merge(frames, frame, partition->backs[frame->number], state_of_rows(frames, frame, partition, at->end, at->high));
	at->end = at->high;
	if (at->low < at->middle)
	{
		if (at->low >= frame->end_suffix)
			compute_suffixes(frames, frame, partition);
		merge(frames, frame, result, frame->suffixes[at->low - frame->first_suffix]);
	}
	if (at->middle < at->end)
		merge(frames, frame, result, partition->backs[frame->number]);
	return result;
}

/* A final function may destroy its state, so it gets a copy. */
static char *
continue_running_state(Frames *frames, Frame *frame, Partition *partition)
{
	FrameCursors *at = &partition->cursors[frame->number];
	char *back = partition->backs[frame->number];

	add_rows(frames, frame, partition, back, at->end, at->high);
	at->end = at->high;
	return loaded_state(frames, frame, bytes_copy_into(frames->work_memory, stored_state(frames, frame, back)));
}

static char *
replay_frame(Frames *frames, Frame *frame, const Partition *partition, int64 group)
{
	const FrameCursors *at = &partition->cursors[frame->number];
	int exclusion = frame->shape->exclusion;
	char *result = frame_new_state(frames, frame);

	for (int64 number = at->low; number < at->high; number++)
	{
		bool is_excluded;

		if (number == partition->head.output)
			is_excluded = (exclusion & (FRAMEOPTION_EXCLUDE_CURRENT_ROW | FRAMEOPTION_EXCLUDE_GROUP)) != 0;
		else
			is_excluded = (exclusion & (FRAMEOPTION_EXCLUDE_TIES | FRAMEOPTION_EXCLUDE_GROUP)) != 0 &&
						  partition_row(frames, partition, number, true)->group == group;
		if (!is_excluded)
			add_rows(frames, frame, partition, result, number, number + 1);
	}
	return result;
}

/* Does "other" lie before the start of the row's frame, or else before its end? */
static inline bool
precedes_edge(Frame *frame, const FrameEdge *edge, bool is_end, const LogRow *row, const LogRow *other)
{
	if (edge->kind == EDGE_GROUPS)
		return other->group < row->group + edge->offset + is_end;

	/* No offset moves an infinite time, or a NULL. */
	if (unlikely(TIMESTAMP_NOT_FINITE(row->time)))
		return other->group < row->group + is_end;
	if (edge->interval == NULL)
		return other->time < time_plus(row->time, edge->offset + is_end);
	return DatumGetBool(FunctionCall5(&frame->in_range[is_end], TimestampGetDatum(other->time), TimestampGetDatum(row->time),
									  edge->interval->constvalue, BoolGetDatum(edge->offset < 0), BoolGetDatum(is_end))) == is_end;
}

/* Edges only move forwards. */
static int64
find_edge(Frames *frames, Frame *frame, const Partition *partition, const LogRow *row, bool is_end, int64 from)
{
	const FrameEdge *edge = is_end ? &frame->shape->end : &frame->shape->start;

	if (edge->kind == EDGE_UNBOUNDED)
		return 0;
	if (edge->kind == EDGE_ROWS)
		return Max(Min(partition->head.output + edge->offset + is_end, partition->head.count), 0);
	while (from < partition->head.count && precedes_edge(frame, edge, is_end, row, partition_row(frames, partition, from, true)))
		from++;
	return from;
}

void
frame_advance(Frames *frames, Frame *frame, Partition *partition, const LogRow *row)
{
	FrameCursors *at = &partition->cursors[frame->number];
	int64 low = find_edge(frames, frame, partition, row, false, at->low);

	for (int64 boundary = boundary_after(at->low); boundary <= low && has_checkpoint(at, boundary); boundary += PAGE_ROWS)
		suffix_remove(frames, partition, frame, boundary);
	at->low = low;
	at->high = find_edge(frames, frame, partition, row, true, at->high);
	if (frame->set == NULL)
		return;
	if (frame->combines)
		frame->current = combine_frame(frames, frame, partition);
	else if (is_running(frame))
		frame->current = continue_running_state(frames, frame, partition);
	else
		frame->current = replay_frame(frames, frame, partition, row->group);
}
