/*
 * Window functions in order of event time: a batch.
 *
 * The rows that the watermark has passed are sorted, and appended to their
 * partitions, which then output all that is final.  A partition's expiry is the
 * time at which it next has something to do without new rows.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "utils/memutils.h"

#include "operator/frames/frames.h"

#define MAX_WORK_MEMORY ((Size) 8 * 1024 * 1024)
#define ROWS_BETWEEN_MEASURES 32

/* What is known of a partition's future. */
typedef struct Horizon
{
	Timestamp before; /* it has all its rows of earlier times */
	bool is_closed;
} Horizon;

static Horizon
horizon_of_batch(const Frames *frames, const Partition *partition)
{
	Timestamp watermark = frames->waiting.batch.watermark;

	return (Horizon){time_plus(time_plus(watermark, -frames->spec->due.lag), 1), watermark == DT_NOEND || partition->head.closes <= watermark};
}

static inline bool
has_rows_ahead(const Frames *frames, const PartitionHead *head, const LogRow *row)
{
	return head->output + frames->spec->ahead.rows < head->count && row->group + frames->spec->ahead.groups <= head->last_group;
}

static bool
next_row_is_final(Frames *frames, const Partition *partition, Horizon horizon)
{
	const PartitionHead *head = &partition->head;

	if (head->output == head->count || horizon.is_closed)
		return head->output < head->count;

	const LogRow *row = partition_row(frames, partition, head->output, true);

	return time_plus(row->time, frames->spec->ahead.time) < horizon.before && has_rows_ahead(frames, head, row) &&
		   (row->group + frames->spec->ahead.groups < head->last_group || head->last_time < horizon.before);
}

static int64
expiry_after(const Frames *frames, Timestamp time, int64 length)
{
	return Max(Min(time_plus(time_plus(time, length), frames->spec->due.lag), EXPIRES_LAST), STATE_ABSENT + 1);
}

static int64
next_expiry(Frames *frames, const Partition *partition, Horizon horizon)
{
	const FramesSpec *spec = frames->spec;
	const PartitionHead *head = &partition->head;
	int64 expiry = STATE_NEVER_EXPIRES;

	if (head->output < head->count)
	{
		const LogRow *row = partition_row(frames, partition, head->output, true);

		expiry = has_rows_ahead(frames, head, row) ? expiry_after(frames, row->time, spec->ahead.time) : EXPIRES_LAST;
	}
	else if (horizon.is_closed || (spec->look_back != NEEDS_ALL_HISTORY && time_plus(head->last_time, spec->look_back) < horizon.before))
		return STATE_ABSENT;
	else if (spec->look_back != NEEDS_ALL_HISTORY)
		expiry = expiry_after(frames, head->last_time, spec->look_back);
	return Min(expiry, head->closes);
}

/* A woken partition is spooled with its expiry after its value. */
static void
put_partitions(Frames *frames, const StateEntries *entries)
{
	StateStore *store = frames_store(frames, FRAMES_PARTITIONS);

	frames->base.state->metrics.rows_updated += entries->keys.count;
	if (!frames->is_waking)
	{
		store->methods->put(store, entries);
		return;
	}
	for (int i = 0; i < entries->keys.count; i++)
	{
		if (frames->woken == NULL)
			frames->woken = spool_create(frames->last_memory);
		resetStringInfo(&frames->buffer);
		appendBinaryStringInfoNT(&frames->buffer, entries->values[i].data, (int) entries->values[i].length);
		appendBinaryStringInfoNT(&frames->buffer, (const char *) &entries->expiries[i], sizeof(int64));
		spool_write(frames->woken, entries->keys.hashes[i], entries->keys.items[i], (Bytes){frames->buffer.data, frames->buffer.len});
	}
}

static void
put_woken_partitions(Frames *frames)
{
	StateStore *store = frames_store(frames, FRAMES_PARTITIONS);
	const SpoolItems *items;
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];

	while (frames->woken != NULL && (items = spool_read(frames->woken)) != NULL)
	{
		for (int i = 0; i < items->keys.count; i++)
		{
			values[i] = (Bytes){items->values[i].data, items->values[i].length - sizeof(int64)};
			expiries[i] = (int64) record_word(items->values[i], values[i].length);
		}
		store->methods->put(store, &(StateEntries){items->keys, NULL, values, expiries});
		frames->base.state->metrics.rows_removed -= items->keys.count;
	}
	frames->woken = NULL;
}

/* Row i of the result holds partition i's stored state for each frame. */
static Bytes *
store_back_states(Frames *frames)
{
	Bytes *backs = palloc(sizeof(Bytes) * frames->nunsaved * frames->nframes);
	char *live[VECTOR_ROWS];
	Bytes stored[VECTOR_ROWS];

	for (int f = 0; f < frames->nframes; f++)
	{
		if (!has_back_state(frames->frames[f]))
			continue;
		for (int i = 0; i < frames->nunsaved; i++)
			live[i] = frames->unsaved[i]->backs[f];
		aggregate_set_store(frames->frames[f]->set, live, frames->nunsaved, stored);
		for (int i = 0; i < frames->nunsaved; i++)
			backs[i * frames->nframes + f] = stored[i];
	}
	return backs;
}

static void
drop_partition(Frames *frames, const Partition *partition)
{
	StateStore *store = frames_store(frames, FRAMES_PARTITIONS);
	Bytes key = partition->key;
	uint32 hash = partition->hash;

	if (partition->head.count > PAGE_ROWS)
		partition_remove_pages(frames, key);
	if (partition->is_stored && !frames->is_waking)
	{
		store->methods->remove(store, &(Records){1, &key, &hash}, NULL);
		frames->base.state->metrics.rows_removed++;
	}
}

static void
forget_work(Frames *frames)
{
	for (int i = 0; i < frames->nframes; i++)
	{
		frames->frames[i]->nadds = frames->frames[i]->nmerges = 0;
		if (frames->frames[i]->set != NULL)
			aggregate_set_reset(frames->frames[i]->set);
	}
	frames->nunsaved = frames->output->count = 0;
	pages_forget(frames);
	MemoryContextReset(frames->work_memory);
}

/* Outputs what is queued, saves the partitions and frees them.  "last", unless NULL, gets the value of the last. */
static void
save_partitions(Frames *frames, Bytes *last)
{
	Bytes keys[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	int count = 0;

	if (frames->nunsaved == 0)
		return;
	calls_flush(frames);
	initStringInfo(&frames->buffer);

	const Bytes *backs = store_back_states(frames);

	for (int i = 0; i < frames->nunsaved; i++, backs += frames->nframes)
	{
		Partition *partition = frames->unsaved[i];

		if (last != NULL && i == frames->nunsaved - 1)
			*last = bytes_copy_into(frames->vector_memory, partition_store(frames, partition, backs));
		else if (partition->expiry == STATE_ABSENT)
			drop_partition(frames, partition);
		else
		{
			keys[count] = partition->key;
			hashes[count] = partition->hash;
			expiries[count] = partition->expiry;
			values[count++] = partition_store(frames, partition, backs);
		}
	}
	if (count > 0)
		put_partitions(frames, &(StateEntries){{count, keys, hashes}, NULL, values, expiries});
	forget_work(frames);
}

static bool
is_memory_full(const Frames *frames)
{
	Size used = MemoryContextMemAllocated(frames->work_memory, false);

	for (int i = 0; i < frames->nframes; i++)
	{
		if (frames->frames[i]->set != NULL)
			used += MemoryContextMemAllocated(aggregate_set_batch_memory(frames->frames[i]->set), true);
	}
	return used > MAX_WORK_MEMORY;
}

/* The partition must be the last one loaded.  It is saved later. */
static void
output_final_rows(Frames *frames, Partition *partition, Horizon horizon)
{
	Bytes value = {0};

	frames->unsaved[frames->nunsaved++] = partition;
	while (next_row_is_final(frames, partition, horizon))
	{
		calls_queue_next_row(frames, partition);
		if ((!frames->replays && frames->output->count % ROWS_BETWEEN_MEASURES != 0) || !is_memory_full(frames))
			continue;

		Partition before = *partition;
		Bytes last_value = value;

		save_partitions(frames, &value);
		if (last_value.data != NULL)
			pfree(unconstify(char *, last_value.data));
		partition = partition_load(frames, before.key, before.hash, value, 0);
		partition->is_stored = before.is_stored;
		frames->unsaved[frames->nunsaved++] = partition;
	}
	partition->expiry = next_expiry(frames, partition, horizon);
}

static void
enter_work(Frames *frames)
{
	CHECK_FOR_INTERRUPTS();
	frames->caller_memory = MemoryContextSwitchTo(frames->work_memory);
}

static void
leave_work(Frames *frames)
{
	save_partitions(frames, NULL);
	MemoryContextSwitchTo(frames->caller_memory);
	MemoryContextReset(frames->vector_memory);
}

/* The values outlast calls on the store. */
static void
get_partitions(Frames *frames, const Records *keys, Bytes *values)
{
	StateStore *store = frames_store(frames, FRAMES_PARTITIONS);

	store->methods->get(store, keys, values);
	for (int i = 0; i < keys->count; i++)
	{
		if (values[i].data != NULL)
			values[i] = bytes_copy_into(frames->vector_memory, values[i]);
	}
}

/* For partitions that get no more rows in this batch. */
static void
settle_partitions(void *arg, const StateEntries *entries)
{
	Frames *frames = arg;

	enter_work(frames);
	for (int i = 0; i < entries->keys.count; i++)
	{
		Bytes key = entries->keys.items[i];
		Partition *partition = partition_load(frames, key, record_hash(frames->key_type, key), entries->values[i], 0);

		output_final_rows(frames, partition, horizon_of_batch(frames, partition));
	}
	leave_work(frames);
}

static void
settle_last_partition(Frames *frames)
{
	Records key = {1, &frames->last_key, &frames->last_hash};
	Bytes value;

	if (frames->last_key.data == NULL)
		return;
	get_partitions(frames, &key, &value);
	settle_partitions(frames, &(StateEntries){.keys = key, .values = &value});
}

static inline Timestamp
time_of_row(const FramesSpec *spec, const Rows *rows, int row)
{
	const Vector *times = &rows->columns[spec->due.column];
	int overflow;

	if (vector_is_null(times, row))
		return DT_NOEND;
	return spec->due.of_date ? date2timestamp_opt_overflow(DatumGetDateADT(times->values[row]), &overflow) : DatumGetTimestamp(times->values[row]);
}

/* Row "row" and the one before it, which have the same key. */
static bool
are_peers(const Frames *frames, const Rows *rows, int row)
{
	const Rows *earlier = row > 0 ? rows : frames->last_row;
	int other = Max(row - 1, 0);

	for (int i = 0; i < frames->spec->nsorts; i++)
	{
		const Vector *a = &earlier->columns[frames->spec->sorts[i].column];
		const Vector *b = &rows->columns[frames->spec->sorts[i].column];

		if (ApplySortComparator(a->values[other], vector_is_null(a, other), b->values[row], vector_is_null(b, row), &frames->order->supports[i]) != 0)
			return false;
	}
	return true;
}

static const Records *
pack_inputs(Frames *frames, const Rows *rows)
{
	Vector *columns = MemoryContextAlloc(frames->vector_memory, frames->ninputs * sizeof(Vector));

	for (int i = 0; i < frames->ninputs; i++)
		columns[i] = rows->columns[frames->input_columns[i]];
	return records_pack(frames->input_type, columns, rows->count);
}

static void
remember_last_row(Frames *frames, const Records *keys, Bytes row)
{
	Bytes key = bytes_copy_into(frames->vector_memory, keys->items[keys->count - 1]);

	MemoryContextReset(frames->last_memory);
	frames->last_key = bytes_copy_into(frames->last_memory, key);
	frames->last_hash = keys->hashes[keys->count - 1];
	row = bytes_copy_into(frames->last_memory, row);
	records_unpack(frames->waiting.row_type, &row, 1, frames->last_row->columns);
	MemoryContextReset(frames->vector_memory);
}

static void
take_sorted(void *arg, const SortedChanges *changes)
{
	Frames *frames = arg;
	const Rows *rows = &changes->rows;
	int continued = changes->new_keys.count == 0 || changes->starts[0] > 0;
	Bytes items[VECTOR_ROWS] = {frames->last_key};
	uint32 hashes[VECTOR_ROWS] = {frames->last_hash};
	Records keys = {continued + changes->new_keys.count, items, hashes};
	Bytes values[VECTOR_ROWS];
	int row = 0;

	if (!continued)
		settle_last_partition(frames);
	memcpy(items + continued, changes->new_keys.items, changes->new_keys.count * sizeof(Bytes));
	memcpy(hashes + continued, changes->new_keys.hashes, changes->new_keys.count * sizeof(uint32));
	get_partitions(frames, &keys, values);

	const Bytes *wholes = records_pack(frames->waiting.row_type, rows->columns, rows->count)->items;
	const Bytes *inputs = pack_inputs(frames, rows)->items;

	enter_work(frames);
	for (int i = 0; i < keys.count; i++)
	{
		bool is_last = i == keys.count - 1;
		int end = is_last ? rows->count : changes->starts[i + 1 - continued];
		Partition *partition = partition_load(frames, items[i], hashes[i], values[i], end - row);
		PartitionHead *head = &partition->head;

		head->closes = expiry_of(&frames->spec->closing, rows->columns, row);
		for (bool follows = i < continued; row < end; row++, follows = true)
		{
			Timestamp time = time_of_row(frames->spec, rows, row);
			bool is_peer = follows && time == head->last_time && are_peers(frames, rows, row);

			partition_append(frames, partition, (LogRow){time, head->last_group + !is_peer, inputs[row], wholes[row]});
		}
		output_final_rows(frames, partition, is_last ? (Horizon){head->last_time} : horizon_of_batch(frames, partition));
	}
	leave_work(frames);
	remember_last_row(frames, &keys, wholes[rows->count - 1]);
}

static void
sort_due_rows(RowConsumer *self, const Rows *rows)
{
	change_sorter_add(((Frames *) ((char *) self - offsetof(Frames, due)))->sorter, rows);
}

static void
frames_push(RowConsumer *self, const Rows *rows)
{
	waiting_add(&((Frames *) self)->waiting, rows);
}

static void
frames_begin(Operator *self, const BatchInfo *batch)
{
	Frames *frames = (Frames *) self;

	waiting_begin(&frames->waiting, batch);
	change_sorter_reset(frames->sorter);
	forget_work(frames);
	MemoryContextReset(frames->last_memory);
	frames->last_key.data = NULL;
	frames->is_waking = false;
	frames->woken = NULL;
}

static void
frames_finish(Operator *self, const BatchInfo *batch)
{
	Frames *frames = (Frames *) self;

	waiting_release(&frames->waiting);

	instr_time start = stopwatch_start();

	change_sorter_drain(frames->sorter);
	settle_last_partition(frames);
	self->state->metrics.updates_ms += stopwatch_ms(start);

	frames->is_waking = true;
	evict_expired(self->state, frames_store(frames, FRAMES_PARTITIONS), batch->watermark, settle_partitions, frames);
	frames->is_waking = false;
	put_woken_partitions(frames);
}

void
frames_forget(Operator *self, const Records *keys)
{
	for (int i = 0; i < keys->count; i++)
		partition_remove_pages((Frames *) self, keys->items[i]);
}

/* Peers go in order of arrival. */
static void
sorter_init(Frames *frames, Scratch *scratch)
{
	const FramesSpec *spec = frames->spec;
	RankSpec sorted = {
		.columns = with_bigint_column(spec->input, "arrival"),
		.nkeys = spec->nkeys,
		.nsorts = spec->nsorts + 1,
		.sorts = palloc((spec->nsorts + 1) * sizeof(SortColumn)),
	};

	memcpy(sorted.sorts, spec->sorts, spec->nsorts * sizeof(SortColumn));
	sorted.sorts[spec->nsorts] = (SortColumn){spec->input->natts, Int8LessOperator};
	frames->order = rank_order_create(&sorted);
	frames->sorter = change_sorter_create(&sorted, frames->order, scratch, take_sorted, frames);
}

Operator *
frames_create(const FramesSpec *spec, RowConsumer *output)
{
	Frames *frames = palloc0(sizeof(Frames));
	TupleDesc key = leading_columns(spec->input, spec->nkeys);
	OperatorState *state = operator_state_create("windowFunctions", (StateSchema){.key = key});
	Scratch *scratch = scratch_create();

	state->nstores = FRAMES_STORES;
	state->store_names[FRAMES_PARTITIONS] = "partitions";
	state->schemas[FRAMES_PARTITIONS] = (StateSchema){.key = key};
	state->store_names[FRAMES_PAGES] = "pages";
	state->schemas[FRAMES_PAGES] = (StateSchema){.key = key, .ordered = true};

	frames->base = (Operator){.input.push = frames_push, .output = output, .state = state, .blames_no_row = true, .begin = frames_begin, .finish = frames_finish};
	frames->spec = spec;
	frames->key_type = record_type_create(key, true);
	frames->due.push = sort_due_rows;
	frames->vector_memory = scratch_context(scratch);
	frames->work_memory = scratch_context(scratch);
	frames->page_memory = scratch_context(scratch);
	frames->last_memory = scratch_context(scratch);
	frames->last_row = rows_create(spec->input->natts);
	waiting_init(&frames->waiting, spec, state, &frames->due);
	calls_init(frames);
	sorter_init(frames, scratch);
	return &frames->base;
}
