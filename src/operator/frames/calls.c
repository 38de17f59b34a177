/*
 * The window functions of one operator: which frames and inputs they share, and
 * their results, which are queued a row at a time and computed for a vector.
 */
#include "postgres.h"

#include "operator/frames/frames.h"
#include "optimizer/optimizer.h"

static bool
is_same_edge(const FrameEdge *a, const FrameEdge *b)
{
	return a->kind == b->kind && a->offset == b->offset && equal(a->interval, b->interval);
}

/* An aggregate that keeps its inputs can be merged, but at the cost of their number. */
static bool
can_combine(const FramesSpec *spec, const FrameCall *call)
{
	if (call->kind != CALL_AGGREGATE || call->exclusion != 0)
		return call->kind != CALL_AGGREGATE;

	AggregateSet *set = aggregate_set_create(list_make1(call->aggref), spec->native_aggregates);

	return aggregate_set_can_merge(set) && strcmp(aggregate_set_tier(set, 0), "input values") != 0;
}

static Frame *
frame_for(Frames *frames, const FrameCall *call)
{
	bool combines = can_combine(frames->spec, call);
	Frame *frame;

	for (int i = 0; i < frames->nframes; i++)
	{
		frame = frames->frames[i];
		if (is_same_edge(&frame->shape->start, &call->start) && is_same_edge(&frame->shape->end, &call->end) &&
			frame->shape->exclusion == call->exclusion && frame->combines == combines)
			return frame;
	}
	frame = palloc0(sizeof(Frame));
	frame->number = frames->nframes;
	frame->shape = call;
	frame->combines = combines;
	if (call->start.interval != NULL)
		fmgr_info(call->start.in_range, &frame->in_range[0]);
	if (call->end.interval != NULL)
		fmgr_info(call->end.in_range, &frame->in_range[1]);
	frames->replays |= !combines;
	frames->frames[frames->nframes++] = frame;
	return frame;
}

static inline bool
picks_a_value(const FrameCall *call)
{
	return call->kind == CALL_SHIFT || call->kind == CALL_NTH_VALUE || call->kind == CALL_LAST_VALUE;
}

static Bitmapset *
columns_read_by_calls(const FramesSpec *spec)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	for (int i = 0; i < spec->ncalls; i++)
	{
		const FrameCall *call = &spec->calls[i];

		if (picks_a_value(call))
			columns = bms_add_member(columns, call->column);
		foreach(cell, pull_var_clause((Node *) list_make2(call->aggref, call->fallback), PVC_RECURSE_AGGREGATES))
			columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno - 1);
	}
	return columns;
}

static void
inputs_init(Frames *frames)
{
	TupleDesc input = frames->spec->input;
	Bitmapset *read = columns_read_by_calls(frames->spec);
	TupleDesc columns = CreateTemplateTupleDesc(bms_num_members(read));

	frames->input_columns = palloc(columns->natts * sizeof(int));
	frames->inputs = rows_create(columns->natts);
	frames->view = (Rows){0, input->natts, palloc0(input->natts * sizeof(Vector))};
	for (int column = -1; (column = bms_next_member(read, column)) >= 0; frames->ninputs++)
	{
		frames->input_columns[frames->ninputs] = column;
		frames->view.columns[column] = frames->inputs->columns[frames->ninputs];
		TupleDescCopyEntry(columns, (AttrNumber) (frames->ninputs + 1), input, (AttrNumber) (column + 1));
	}
	frames->input_type = record_type_create(columns, false);
	frames->null_inputs = bytes_copy_into(CurrentMemoryContext, records_pack(frames->input_type, palloc0(columns->natts * sizeof(Vector)), 1)->items[0]);
}

void
calls_init(Frames *frames)
{
	const FramesSpec *spec = frames->spec;

	frames->frames = palloc(spec->ncalls * sizeof(Frame *));
	frames->calls = palloc0(spec->ncalls * sizeof(Call));
	frames->output = rows_create(spec->input->natts + spec->ncalls);
	for (int i = 0; i < spec->ncalls; i++)
	{
		Call *call = &frames->calls[i];

		call->spec = &spec->calls[i];
		call->results = frames->output->columns[spec->input->natts + i];
		memset(call->results.nulls, false, VECTOR_ROWS);
		if (call_has_frame(call->spec))
			call->frame = frame_for(frames, call->spec);
		if (call->spec->kind == CALL_AGGREGATE)
		{
			call->aggregate = list_length(call->frame->aggrefs);
			call->frame->aggrefs = lappend(call->frame->aggrefs, call->spec->aggref);
		}
		if (call->spec->kind == CALL_SHIFT)
			frames->most_lag = Max(frames->most_lag, -call->spec->offset);
		if (picks_a_value(call->spec))
		{
			call->sources = palloc(VECTOR_ROWS * sizeof(Bytes));
			call->falls_back = palloc0(VECTOR_ROWS);
		}
	}
	for (int i = 0; i < frames->nframes; i++)
	{
		Frame *frame = frames->frames[i];

		if (frame->aggrefs == NIL)
			continue;
		frame->set = aggregate_set_create(frame->aggrefs, spec->native_aggregates);
		frame->live_size = aggregate_set_live_size(frame->set);
		frame->results = rows_create(list_length(frame->aggrefs))->columns;
	}
	inputs_init(frames);
}

bool
frames_call_is_incremental(const Operator *self, int call)
{
	return has_back_state(((const Frames *) self)->calls[call].frame);
}

/* The inputs of the row that the call picks for the next one to be output; NULL data if there is none. */
static Bytes
picked_inputs(Frames *frames, const Partition *partition, const Call *call)
{
	int64 low = 0;
	int64 high = partition->head.count;
	int64 number = partition->head.output + call->spec->offset;

	if (call->frame != NULL)
	{
		low = partition->cursors[call->frame->number].low;
		high = partition->cursors[call->frame->number].high;
		number = call->spec->kind == CALL_LAST_VALUE ? high - 1 : low + call->spec->offset;
	}
	if (number < low || number >= high)
		return (Bytes){0};
	if (picks_once(call))
		return partition->picked[call - frames->calls];
	return partition_row(frames, partition, number, false)->inputs;
}

static void
queue_result(Frames *frames, const Partition *partition, const LogRow *row, Call *call, int place)
{
	switch (call->spec->kind)
	{
		case CALL_AGGREGATE:
			call->frame->finished[place] = call->frame->current;
			break;
		case CALL_ROW_NUMBER:
			call->results.values[place] = Int64GetDatum(partition->head.output + 1);
			break;
		case CALL_RANK:
			call->results.values[place] = Int64GetDatum(partition->head.output_rank);
			break;
		case CALL_DENSE_RANK:
			call->results.values[place] = Int64GetDatum(row->group);
			break;
		case CALL_SHIFT:
		case CALL_NTH_VALUE:
		case CALL_LAST_VALUE:
			call->sources[place] = picked_inputs(frames, partition, call);
			call->falls_back[place] = call->sources[place].data == NULL && call->spec->fallback != NULL;
			if (call->sources[place].data == NULL)
				call->sources[place] = call->falls_back[place] ? row->inputs : frames->null_inputs;
			break;
	}
}

void
calls_queue_next_row(Frames *frames, Partition *partition)
{
	PartitionHead *head = &partition->head;
	LogRow row = *partition_row(frames, partition, head->output, true);

	for (int i = 0; i < frames->nframes; i++)
		frame_advance(frames, frames->frames[i], partition, &row);

	/* The frames may have freed its page. */
	row = *partition_row(frames, partition, head->output, false);
	if (row.group != head->output_group)
		head->output_rank = head->output + 1;
	head->output_group = row.group;
	for (int i = 0; i < frames->spec->ncalls; i++)
		queue_result(frames, partition, &row, &frames->calls[i], frames->output->count);
	frames->queued[frames->output->count++] = row.whole;
	head->output++;
	if (frames->output->count == VECTOR_ROWS)
		calls_flush(frames);
}

static void
pick_values(Frames *frames, Call *call, int count)
{
	const Node *fallback = call->spec->fallback;

	records_unpack(frames->input_type, call->sources, count, frames->inputs->columns);
	for (int row = 0; row < count; row++)
	{
		int column = call->spec->column;

		if (call->falls_back[row] && IsA(fallback, Const))
		{
			call->results.nulls[row] = ((const Const *) fallback)->constisnull;
			call->results.values[row] = ((const Const *) fallback)->constvalue;
			continue;
		}
		if (call->falls_back[row])
			column = ((const Var *) fallback)->varattno - 1;
		call->results.nulls[row] = vector_is_null(&frames->view.columns[column], row);
		call->results.values[row] = frames->view.columns[column].values[row];
	}
}

void
calls_flush(Frames *frames)
{
	Rows *output = frames->output;

	for (int i = 0; i < frames->nframes; i++)
	{
		Frame *frame = frames->frames[i];

		frame_flush(frames, frame);
		if (frame->set != NULL && output->count > 0)
			aggregate_set_finalize(frame->set, frame->finished, output->count, frame->results);
	}
	if (output->count == 0)
		return;
	for (int i = 0; i < frames->spec->ncalls; i++)
	{
		Call *call = &frames->calls[i];

		if (call->spec->kind == CALL_AGGREGATE)
			output->columns[frames->spec->input->natts + i] = call->frame->results[call->aggregate];
		else if (picks_a_value(call->spec))
			pick_values(frames, call, output->count);
	}
	records_unpack(frames->waiting.row_type, frames->queued, output->count, output->columns);

	MemoryContext work = MemoryContextSwitchTo(frames->caller_memory);

	rows_push(frames->base.output, output);
	MemoryContextSwitchTo(work);
	output->count = 0;
}
