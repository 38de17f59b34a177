/*
 * A partition's stored form.
 *
 * Its value holds the head, each frame's cursors and back state, the picked
 * rows, and the newest rows.  Older ones that are still needed lie in pages,
 * which are written once.  Every part starts at an 8-byte boundary.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/frames/frames.h"
#include "runtime/damage.h"
#include "runtime/stored_format.h"

#define PARTITION_FORMAT 1
#define MAX_PAGE_MEMORY ((Size) 4 * 1024 * 1024)

/* A page starts with the number of its first row. */
#define ROWS_SLOT 0

typedef struct Removal
{
	int count;
	StatePosition positions[VECTOR_ROWS];
} Removal;

pg_noreturn static void
report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the state of a window function is damaged"), errhint_damage());
}

static const char *
take(Bytes *from, uint64 length)
{
	const char *data = from->data;

	if (length > from->length)
		report_damage();
	from->data += length;
	from->length -= length;
	return data;
}

static int64
take_number(Bytes *from)
{
	return (int64) record_word((Bytes){take(from, sizeof(int64))}, 0);
}

static Bytes
take_padded(Bytes *from, uint32 length)
{
	return (Bytes){take(from, TYPEALIGN(8, (uint64) length)), length};
}

static Bytes
take_record(Bytes *from, RecordType *type, uint32 length)
{
	Bytes record = take_padded(from, length);

	if (!record_type_is_raw(type))
		return record_read_stored(type, record);
	if (!record_is_well_formed(type, record))
		report_damage();
	return record;
}

static void
append_number(StringInfo out, int64 number)
{
	appendBinaryStringInfoNT(out, (const char *) &number, sizeof(number));
}

/* Returns its length without the padding.  With no type, the bytes are no record. */
static uint32
append_padded(StringInfo out, RecordType *type, Bytes bytes)
{
	int start = out->len;

	if (type == NULL || record_type_is_raw(type))
		appendBinaryStringInfoNT(out, bytes.data, (int) bytes.length);
	else
		record_write_stored(type, bytes, out);

	uint32 length = out->len - start;

	while (out->len % 8 != 0)
		appendStringInfoCharMacro(out, 0);
	return length;
}

static void
append_with_length(StringInfo out, RecordType *type, Bytes bytes)
{
	int at = out->len;

	append_number(out, 0);

	int64 length = append_padded(out, type, bytes);

	memcpy(out->data + at, &length, sizeof(length));
}

/* A row is its time, its group, the lengths of its inputs and of the whole row, and those two. */
static void
append_rows(Frames *frames, const Partition *partition, int64 first, int64 end, StringInfo out)
{
	for (int64 number = first; number < end; number++)
	{
		const LogRow *row = &partition->rows[number - partition->head.tail];
		int64 words[3] = {row->time, row->group};
		int at = out->len + 2 * (int) sizeof(int64);

		appendBinaryStringInfoNT(out, (const char *) words, sizeof(words));

		uint64 lengths = append_padded(out, frames->input_type, row->inputs);

		if (number >= partition->head.output)
			lengths |= (uint64) append_padded(out, frames->waiting.row_type, row->whole) << 32;
		memcpy(out->data + at, &lengths, sizeof(lengths));
	}
}

static void
take_rows(Frames *frames, const Partition *partition, Bytes from, int64 first, int64 end, LogRow *rows)
{
	for (int64 number = first; number < end; number++)
	{
		LogRow *row = &rows[number - first];

		row->time = take_number(&from);
		row->group = take_number(&from);

		uint64 lengths = take_number(&from);

		row->inputs = take_record(&from, frames->input_type, (uint32) lengths);
		if (number >= partition->head.output)
			row->whole = take_record(&from, frames->waiting.row_type, lengths >> 32);
		else
			row->whole = take_padded(&from, lengths >> 32);
	}
}

static StatePosition
page_position(const Frames *frames, int64 row, int slot)
{
	return (StatePosition){row / PAGE_ROWS * (frames->nframes + 1) + slot, slot};
}

static void
page_put(Frames *frames, const Partition *partition, StatePosition position, Bytes value)
{
	StateStore *store = frames_store(frames, FRAMES_PAGES);
	Bytes key = partition->key;
	int64 expiry = STATE_NEVER_EXPIRES;

	store->methods->put(store, &(StateEntries){{1, &key}, &position, &value, &expiry, true});
	frames->base.state->metrics.rows_updated++;
}

static bool
copy_value(void *arg, int index, StatePosition position, Bytes value)
{
	*(Bytes *) arg = bytes_copy_into(CurrentMemoryContext, value);
	return false;
}

static Bytes
page_get(Frames *frames, const Partition *partition, StatePosition position)
{
	StateStore *store = frames_store(frames, FRAMES_PAGES);
	Bytes key = partition->key;
	Bytes value = {0};

	store->methods->prefix_scan(store, &(Records){1, &key}, &position.major, &position.major, copy_value, &value);
	if (value.data == NULL)
		report_damage();
	return value;
}

static void
page_remove(Frames *frames, Bytes key, StatePosition position)
{
	StateStore *store = frames_store(frames, FRAMES_PAGES);

	store->methods->remove(store, &(Records){1, &key}, &position);
	frames->base.state->metrics.rows_removed++;
}

void
suffix_write(Frames *frames, const Partition *partition, const Frame *frame, int64 boundary, Bytes state)
{
	page_put(frames, partition, page_position(frames, boundary, frame->number + 1), state);
}

Bytes
suffix_read(Frames *frames, const Partition *partition, const Frame *frame, int64 boundary)
{
	return page_get(frames, partition, page_position(frames, boundary, frame->number + 1));
}

void
suffix_remove(Frames *frames, const Partition *partition, const Frame *frame, int64 boundary)
{
	page_remove(frames, partition->key, page_position(frames, boundary, frame->number + 1));
}

void
pages_forget(Frames *frames)
{
	MemoryContextReset(frames->page_memory);
	memset(frames->pages, 0, sizeof(frames->pages));
}

const LogRow *
partition_paged_row(Frames *frames, const Partition *partition, int64 number, bool may_flush)
{
	CachedPage *page = &frames->pages[(uint64) number / PAGE_ROWS % CACHED_PAGES];

	if (page->partition == partition && number >= page->first && number < page->end)
		return &page->rows[number - page->first];
	CHECK_FOR_INTERRUPTS();
	if (may_flush && MemoryContextMemAllocated(frames->page_memory, false) > MAX_PAGE_MEMORY)
	{
		calls_flush(frames);
		pages_forget(frames);
	}

	MemoryContext caller = MemoryContextSwitchTo(frames->page_memory);
	Bytes value = page_get(frames, partition, page_position(frames, number, ROWS_SLOT));
	int64 first = take_number(&value);
	int64 end = (number / PAGE_ROWS + 1) * PAGE_ROWS;

	if (first > number || first < end - PAGE_ROWS)
		report_damage();
	*page = (CachedPage){partition, first, end, palloc((end - first) * sizeof(LogRow))};
	take_rows(frames, partition, value, first, end, page->rows);
	MemoryContextSwitchTo(caller);
	return &page->rows[number - first];
}

static bool
collect_position(void *arg, int index, StatePosition position, Bytes value)
{
	Removal *removal = arg;

	removal->positions[removal->count++] = position;
	return removal->count < VECTOR_ROWS;
}

void
partition_remove_pages(Frames *frames, Bytes key)
{
	StateStore *store = frames_store(frames, FRAMES_PAGES);
	int64 low = 0;
	int64 high = PG_INT64_MAX;
	Removal removal;

	do
	{
		CHECK_FOR_INTERRUPTS();
		removal.count = 0;
		store->methods->prefix_scan(store, &(Records){1, &key}, &low, &high, collect_position, &removal);
		for (int i = 0; i < removal.count; i++)
		{
			page_remove(frames, key, removal.positions[i]);
			low = removal.positions[i].major;
		}
	} while (removal.count == VECTOR_ROWS);
}

PartitionHead
partition_head_of(Bytes value)
{
	PartitionHead head;

	memcpy(&head, take(&value, sizeof(head)), sizeof(head));
	stored_format_check("the state of a window function", head.format, PARTITION_FORMAT);
	if (head.kept < 0 || head.kept > head.output || head.output > head.count ||
		head.kept > head.tail || head.tail > head.count || head.count - head.tail > PAGE_ROWS)
		report_damage();
	return head;
}

static inline bool
is_within(int64 number, int64 end)
{
	return number >= 0 && number <= end;
}

static void
take_frames(Frames *frames, Partition *partition, Bytes *value)
{
	int64 count = partition->head.count;

	if (partition->head.nframes != (uint32) frames->nframes)
		report_damage();
	for (int i = 0; i < frames->nframes; i++)
	{
		FrameCursors *at = &partition->cursors[i];

		memcpy(at, take(value, sizeof(FrameCursors)), sizeof(FrameCursors));
		if (!is_within(at->low, count) || !is_within(at->high, count) || !is_within(at->end, count) || !is_within(at->middle, at->end))
			report_damage();
		if (has_back_state(frames->frames[i]))
		{
			Bytes state = take_padded(value, (uint32) take_number(value));

			aggregate_set_load(frames->frames[i]->set, &partition->backs[i], &state, 1);
		}
	}
	for (int i = 0; i < frames->spec->ncalls; i++)
	{
		if (picks_once(&frames->calls[i]) && frames->calls[i].spec->offset < count)
			partition->picked[i] = take_record(value, frames->input_type, (uint32) take_number(value));
	}
}

Partition *
partition_load(Frames *frames, Bytes key, uint32 hash, Bytes value, int more_rows)
{
	Partition *partition = palloc0(sizeof(Partition) + frames->nframes * (sizeof(FrameCursors) + sizeof(char *)) + frames->spec->ncalls * sizeof(Bytes));
	PartitionHead *head = &partition->head;

	partition->key = key;
	partition->hash = hash;
	partition->is_stored = value.data != NULL;
	partition->cursors = (FrameCursors *) (partition + 1);
	partition->backs = (char **) (partition->cursors + frames->nframes);
	partition->picked = (Bytes *) (partition->backs + frames->nframes);
	for (int i = 0; i < frames->nframes; i++)
	{
		frames->frames[i]->end_suffix = 0;
		if (has_back_state(frames->frames[i]))
			partition->backs[i] = frame_new_state(frames, frames->frames[i]);
	}
	*head = partition->is_stored ? partition_head_of(value) : (PartitionHead){.format = PARTITION_FORMAT, .nframes = frames->nframes};
	partition->rows = palloc((head->count - head->tail + more_rows) * sizeof(LogRow));
	if (partition->is_stored)
	{
		take(&value, sizeof(PartitionHead));
		take_frames(frames, partition, &value);
		take_rows(frames, partition, value, head->tail, head->count, partition->rows);
	}
	return partition;
}

void
partition_append(Frames *frames, Partition *partition, LogRow row)
{
	PartitionHead *head = &partition->head;

	for (int i = 0; i < frames->spec->ncalls; i++)
	{
		if (frames->calls[i].spec->offset == head->count && picks_once(&frames->calls[i]))
			partition->picked[i] = row.inputs;
	}
	partition->rows[head->count++ - head->tail] = row;
	head->last_time = row.time;
	head->last_group = row.group;
}

static int64
first_needed(const Frames *frames, const Partition *partition)
{
	int64 first = partition->head.output - frames->most_lag;

	for (int i = 0; i < frames->nframes; i++)
	{
		const FrameCursors *at = &partition->cursors[i];

		first = Min(first, is_running(frames->frames[i]) ? at->high - 1 : Min(at->low, at->high));
	}
	return Max(first, partition->head.kept);
}

/* Returns the first row that stays in the value. */
static int64
update_pages(Frames *frames, Partition *partition, int64 kept, StringInfo out)
{
	const PartitionHead *head = &partition->head;
	int64 first = Max(kept, head->tail);

	for (int64 page = head->kept / PAGE_ROWS; head->kept < head->tail && page < Min(kept, head->tail) / PAGE_ROWS; page++)
		page_remove(frames, partition->key, page_position(frames, page * PAGE_ROWS, ROWS_SLOT));
	while (head->count - first > PAGE_ROWS)
	{
		int64 end = (first / PAGE_ROWS + 1) * PAGE_ROWS;

		append_number(out, first);
		append_rows(frames, partition, first, end, out);
		page_put(frames, partition, page_position(frames, first, ROWS_SLOT), (Bytes){out->data, out->len});
		resetStringInfo(out);
		first = end;
	}
	return first;
}

Bytes
partition_store(Frames *frames, Partition *partition, const Bytes *backs)
{
	PartitionHead head = partition->head;
	StringInfo out = &frames->buffer;

	resetStringInfo(out);
	head.kept = first_needed(frames, partition);
	head.tail = update_pages(frames, partition, head.kept, out);
	appendBinaryStringInfoNT(out, (const char *) &head, sizeof(head));
	for (int i = 0; i < frames->nframes; i++)
	{
		appendBinaryStringInfoNT(out, (const char *) &partition->cursors[i], sizeof(FrameCursors));
		if (has_back_state(frames->frames[i]))
			append_with_length(out, NULL, backs[i]);
	}
	for (int i = 0; i < frames->spec->ncalls; i++)
	{
		if (partition->picked[i].data != NULL)
			append_with_length(out, frames->input_type, partition->picked[i]);
	}
	append_rows(frames, partition, head.tail, head.count, out);
	return bytes_copy_into(CurrentMemoryContext, (Bytes){out->data, out->len});
}
