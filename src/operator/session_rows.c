/*
 * The sessions of rows with weights.
 *
 * A change dissolves each stored session that its span touches.  No other session
 * can hold or reach a row that starts within those spans and sessions, so at the end
 * of the batch just these stretches of time are divided into sessions again.
 *
 * The spans are kept in order of start.  The rows are kept apart from them, under
 * their keys and starts, since any number may start at one time.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "operator/bag.h"
#include "operator/scratch.h"
#include "operator/session_rows.h"
#include "operator/span_sorter.h"
#include "operator/stateful.h"
#include "vector/weights.h"

/* Up to VECTOR_ROWS stretches of time, each of one key. */
typedef struct Stretches
{
	Records keys;
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Timestamp starts[VECTOR_ROWS];
	Timestamp ends[VECTOR_ROWS];
	MemoryContext memory; /* for copies of keys */
} Stretches;

typedef struct SortedSpans
{
	MemoryContext memory;
	SpanSorter *sorter; /* NULL while there are none */
} SortedSpans;

struct SessionRows
{
	OperatorState *state;
	RowConsumer *output;
	int nkeys; /* without the bounds */
	RecordType *key_type;
	RecordType *row_key_type; /* the keys and the start */
	RecordType *bounds_type;
	int session_store; /* a session's position is its end, then its start */
	Bag *spans;
	Bag *rows;

	Scratch *scratch;
	SortedSpans dissolved;
	SortedSpans formed;
	MemoryContext open_memory;
	Stretches stretches;
	Carry valid;

	/* While sessions are being found for the input. */
	const Vector *input_ends;
	uint16 finders[VECTOR_ROWS];
	int nfound;
	KeyTable *distinct;

	/* While the spans of the stretches are being read. */
	int last_stretch;
	Timestamp last_start;
	Timestamp last_end;

	/* While their rows are being output. */
	int64 sign;
	Rows *key_columns;
	Carry row_keys;
	uint16 stretch_of[VECTOR_ROWS];
	Datum row_starts[VECTOR_ROWS];
	Rows assigned;
	Vector bounds[2];
	int64 weights[VECTOR_ROWS];
};

SessionRows *
session_rows_create(TupleDesc input, int nkeys, OperatorState *state, RowConsumer *output)
{
	SessionRows *self = palloc0(sizeof(SessionRows));
	TupleDesc key = leading_columns(input, nkeys - 2);
	TupleDesc row_key = leading_columns(input, nkeys - 1);
	TupleDesc bounds = column_range(input, nkeys - 2, 2);

	self->state = state;
	self->output = output;
	self->nkeys = key->natts;
	self->key_type = record_type_create(key, true);
	self->row_key_type = record_type_create(row_key, true);
	self->bounds_type = record_type_create(bounds, false);
	self->session_store = state->nstores++;
	state->store_names[self->session_store] = "sessions";
	state->schemas[self->session_store] = (StateSchema){.key = key, .value = bounds, .ordered = true};
	self->spans = bag_create(state, "session_spans", key, bounds, NULL);
	self->rows = bag_create(state, "session_rows", row_key, input, NULL);

	self->scratch = scratch_create();
	self->dissolved.memory = scratch_context(self->scratch);
	self->formed.memory = scratch_context(self->scratch);
	self->open_memory = scratch_context(self->scratch);
	self->stretches.memory = scratch_context(self->scratch);
	self->stretches.keys = (Records){0, self->stretches.items, self->stretches.hashes};
	self->distinct = scratch_key_table(self->scratch, self->row_key_type, sizeof(int64));
	carry_init_all(&self->valid, input->natts);

	self->key_columns = rows_create(key->natts);
	carry_init(&self->row_keys, bms_add_range(NULL, 0, key->natts - 1), row_key->natts);
	self->row_keys.rows.columns[key->natts] = (Vector){self->row_starts, NULL};
	self->assigned = (Rows){.ncolumns = input->natts, .columns = palloc(input->natts * sizeof(Vector)), .weights = self->weights};
	for (int i = 0; i < 2; i++)
		self->bounds[i] = (Vector){palloc(VECTOR_ROWS * sizeof(Datum)), NULL};
	return self;
}

static void
sorted_add(SortedSpans *spans, const Records *keys, int key, Timestamp start, Timestamp end)
{
	if (spans->sorter == NULL)
		spans->sorter = span_sorter_create(spans->memory, Max(scratch_share() / 2, 64 * 1024));
	span_sorter_add(spans->sorter, &(SpilledSpan){keys->hashes[key], keys->items[key], start, end, {"", 0}});
}

static bool
sorted_next(SortedSpans *spans, SpilledSpan *span)
{
	if (spans->sorter != NULL && !span_sorter_next(spans->sorter, span))
		spans->sorter = NULL;
	return spans->sorter != NULL;
}

static inline Timestamp
time_at(const Vector *column, int row)
{
	return DatumGetTimestamp(column->values[row]);
}

static void
output_rows(void *arg, const BagEntries *entries)
{
	SessionRows *self = arg;

	for (int row = 0; row < entries->rows.count; row++)
	{
		int session = self->stretch_of[entries->origins[row]];

		self->bounds[0].values[row] = TimestampGetDatum(self->stretches.starts[session]);
		self->bounds[1].values[row] = TimestampGetDatum(self->stretches.ends[session]);
		self->weights[row] = self->sign * entries->rows.weights[row];
	}
	memcpy(self->assigned.columns, entries->rows.columns, self->assigned.ncolumns * sizeof(Vector));
	memcpy(self->assigned.columns + self->nkeys, self->bounds, sizeof(self->bounds));
	self->assigned.count = entries->rows.count;
	rows_push(self->output, &self->assigned);
}

static void
output_rows_of_spans(void *arg, const BagEntries *spans)
{
	SessionRows *self = arg;
	int count = 0;

	for (int i = 0; i < spans->rows.count; i++)
	{
		if (spans->origins[i] == self->last_stretch && spans->positions[i].major == self->last_start)
			continue;
		self->last_stretch = self->stretch_of[count] = spans->origins[i];
		self->last_start = spans->positions[i].major;
		self->row_starts[count++] = TimestampGetDatum(self->last_start);
	}
	if (count == 0)
		return;

	const Rows *keys = carry_rows(&self->row_keys, self->key_columns, self->stretch_of, count);

	bag_scan(self->rows, records_pack(self->row_key_type, keys->columns, count), output_rows, self);
}

static void
scan_spans(SessionRows *self, BagVisitor visitor)
{
	Stretches *stretches = &self->stretches;

	self->last_stretch = -1;
	bag_scan_range(self->spans, &stretches->keys, stretches->starts, stretches->ends, PG_INT64_MAX, visitor, self);
}

/* The stretches are sessions, which begin or cease to exist as "sign" says. */
static pg_noinline void
change_sessions(SessionRows *self, int sign)
{
	StateStore *store = self->state->stores[self->session_store];
	Stretches *sessions = &self->stretches;
	int count = sessions->keys.count;
	StatePosition positions[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];

	for (int i = 0; i < count; i++)
	{
		positions[i] = (StatePosition){sessions->ends[i], sessions->starts[i]};
		expiries[i] = STATE_NEVER_EXPIRES;
		self->bounds[0].values[i] = TimestampGetDatum(sessions->starts[i]);
		self->bounds[1].values[i] = TimestampGetDatum(sessions->ends[i]);
	}
	if (sign > 0)
		store->methods->put(store, &(StateEntries){sessions->keys, positions, records_pack(self->bounds_type, self->bounds, count)->items, expiries});
	else
		store->methods->remove(store, &sessions->keys, positions);

	self->sign = sign;
	records_unpack(self->key_type, sessions->items, count, self->key_columns->columns);
	scan_spans(self, output_rows_of_spans);
}

static bool
note_touched(void *arg, int row, StatePosition position, Bytes value)
{
	SessionRows *self = arg;

	if (self->nfound == VECTOR_ROWS || position.minor > time_at(self->input_ends, row))
		return false;
	self->stretches.starts[self->nfound] = position.minor;
	self->stretches.ends[self->nfound] = position.major;
	self->row_starts[self->nfound] = TimestampGetDatum(position.minor);
	self->finders[self->nfound++] = row;
	return true;
}

/* Makes the stretches the sessions that were found, each once. */
static pg_noinline void
take_found(SessionRows *self, const Records *keys, const Rows *rows)
{
	Stretches *sessions = &self->stretches;
	const Rows *found = carry_rows(&self->row_keys, rows, self->finders, self->nfound);
	char *payloads[VECTOR_ROWS];
	uint16 firsts[VECTOR_ROWS];

	sessions->keys.count = key_table_add(self->distinct, records_pack(self->row_key_type, found->columns, found->count), payloads, firsts);
	key_table_reset(self->distinct);
	for (int i = 0; i < sessions->keys.count; i++)
	{
		sessions->items[i] = keys->items[self->finders[firsts[i]]];
		sessions->hashes[i] = keys->hashes[self->finders[firsts[i]]];
		sessions->starts[i] = sessions->starts[firsts[i]];
		sessions->ends[i] = sessions->ends[firsts[i]];
		sorted_add(&self->dissolved, &sessions->keys, i, sessions->starts[i], sessions->ends[i]);
	}
}

static void
dissolve_touched(SessionRows *self, const Records *keys, const Rows *rows, const int64 *starts)
{
	StateStore *store = self->state->stores[self->session_store];
	int64 unbounded[VECTOR_ROWS];

	for (int row = 0; row < rows->count; row++)
		unbounded[row] = PG_INT64_MAX;
	self->input_ends = &rows->columns[self->nkeys + 1];
	do
	{
		CHECK_FOR_INTERRUPTS();
		self->nfound = 0;
		store->methods->prefix_scan(store, keys, starts, unbounded, note_touched, self);
		if (self->nfound == 0)
			break;
		take_found(self, keys, rows);
		change_sessions(self, -1);
	} while (self->nfound == VECTOR_ROWS);
	self->stretches.keys.count = 0;
}

/* A row with no time, or with a gap that is NULL or not positive, is in no session. */
static const Rows *
rows_with_spans(SessionRows *self, const Rows *rows, int64 *starts)
{
	const Vector *bounds = &rows->columns[self->nkeys];
	uint16 selected[VECTOR_ROWS];
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		selected[count] = row;
		starts[count] = time_at(&bounds[0], row);
		count += !vectors_have_null(bounds, 2, row) && starts[count] < time_at(&bounds[1], row);
	}
	return carry_selected(&self->valid, rows, selected, count);
}

void
session_rows_add(SessionRows *self, const Rows *input)
{
	int64 starts[VECTOR_ROWS];
	const Rows *rows = rows_with_spans(self, input, starts);

	if (rows->count == 0)
		return;

	const Records *keys = records_pack(self->key_type, rows->columns, rows->count);
	Rows spans = {rows->count, 2, rows->columns + self->nkeys, rows->weights};

	dissolve_touched(self, keys, rows, starts);
	bag_change(self->spans, keys, &spans, NULL, starts);
	bag_change(self->rows, records_pack(self->row_key_type, rows->columns, rows->count), rows, NULL, NULL);
	for (int row = 0; row < rows->count; row++)
		sorted_add(&self->dissolved, keys, row, time_at(&spans.columns[0], row), time_at(&spans.columns[1], row));
	(void) scratch_measure(self->scratch);
}

static Bytes
copy_key(Bytes key, MemoryContext memory)
{
	return (Bytes){memcpy(MemoryContextAlloc(memory, key.length), key.data, key.length), key.length};
}

typedef void (*StretchWork)(SessionRows *self);

static void
flush_stretches(SessionRows *self, StretchWork work)
{
	CHECK_FOR_INTERRUPTS();
	if (self->stretches.keys.count > 0)
		work(self);
	(void) scratch_measure(self->scratch);
	self->stretches.keys.count = 0;
	MemoryContextReset(self->stretches.memory);
}

static void
add_stretch(SessionRows *self, const SpilledSpan *span, StretchWork work)
{
	Stretches *stretches = &self->stretches;
	int at = stretches->keys.count++;

	stretches->items[at] = copy_key(span->key, stretches->memory);
	stretches->hashes[at] = span->hash;
	stretches->starts[at] = span->start;
	stretches->ends[at] = span->end;
	if (stretches->keys.count == VECTOR_ROWS)
		flush_stretches(self, work);
}

static void
close_session(SessionRows *self)
{
	if (self->last_stretch >= 0)
		sorted_add(&self->formed, &self->stretches.keys, self->last_stretch, self->last_start, self->last_end);
}

static void
join_spans(void *arg, const BagEntries *spans)
{
	SessionRows *self = arg;

	for (int i = 0; i < spans->rows.count; i++)
	{
		Timestamp start = spans->positions[i].major;

		if (spans->origins[i] != self->last_stretch || start > self->last_end)
		{
			close_session(self);
			self->last_stretch = spans->origins[i];
			self->last_start = self->last_end = start;
		}
		self->last_end = Max(self->last_end, time_at(&spans->rows.columns[1], i));
	}
}

static void
divide_stretches(SessionRows *self)
{
	scan_spans(self, join_spans);
	close_session(self);
}

static void
add_sessions(SessionRows *self)
{
	change_sessions(self, 1);
}

/* "open" has a stretch for each of the keys that share the span's hash.  Returns it with the span. */
static List *
extend_stretch(SessionRows *self, List *open, const SpilledSpan *span)
{
	ListCell *cell;

	foreach(cell, open)
	{
		SpilledSpan *stretch = lfirst(cell);

		if (!record_equal(self->key_type, stretch->key, span->key))
			continue;
		if (span->start > stretch->end)
		{
			add_stretch(self, stretch, divide_stretches);
			stretch->start = span->start;
		}
		stretch->end = Max(stretch->end, span->end);
		return open;
	}

	MemoryContext caller = MemoryContextSwitchTo(self->open_memory);
	SpilledSpan *stretch = palloc(sizeof(SpilledSpan));

	*stretch = *span;
	stretch->key = copy_key(span->key, self->open_memory);
	open = lappend(open, stretch);
	MemoryContextSwitchTo(caller);
	return open;
}

static List *
close_stretches(SessionRows *self, List *open)
{
	ListCell *cell;

	foreach(cell, open)
		add_stretch(self, lfirst(cell), divide_stretches);
	MemoryContextReset(self->open_memory);
	return NIL;
}

void
session_rows_finish(SessionRows *self)
{
	List *open = NIL;
	SpilledSpan span;

	while (sorted_next(&self->dissolved, &span))
	{
		if (open != NIL && ((SpilledSpan *) linitial(open))->hash != span.hash)
			open = close_stretches(self, open);
		open = extend_stretch(self, open, &span);
	}
	(void) close_stretches(self, open);
	flush_stretches(self, divide_stretches);

	while (sorted_next(&self->formed, &span))
		add_stretch(self, &span, add_sessions);
	flush_stretches(self, add_sessions);
}
