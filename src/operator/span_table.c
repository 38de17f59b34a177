/*
 * The spans that a batch of sessions gathers for each key.  A row extends its
 * key's latest span if they touch, and opens another if not.
 *
 * When the table is full, its spans go to a sorter.  At the end they come back by
 * key and start, a tableful at a time, so even one key's spans need not fit.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/span_sorter.h"
#include "operator/span_table.h"

/* Sorts before any span, to bring back the first spelling of a key. */
#define NO_SPAN ((SpilledSpan){.start = DT_NOBEGIN, .end = DT_NOBEGIN, .state = {"", 0}})

#define MEASURES_PER_SHARE 256
#define SPAN_BLOCK_SIZE 4096

typedef struct HeldSpan
{
	SpilledSpan span;
	bool stored;
} HeldSpan;

struct SpanTable
{
	const GroupOutput *output;
	AggregateSet *set;
	int start_column;
	bool has_spellings;
	Scratch *scratch;
	KeyTable *latest_spans;
	MemoryContext span_memory;
	char *free; /* in its last block: spans lie side by side, so that more of them fit in the cache */
	Size nfree;

	MemoryContext sorter_memory;
	SpanSorter *sorter; /* NULL until the batch spills */
	int64 base_bytes;	/* of the scratch, when the table was last emptied */

	/* While spans come back: those of keys with this hash may not all have come. */
	bool has_open_hash;
	uint32 open_hash;
	MemoryContext held_memory;
	List *held;
};

SpanTable *
span_table_create(const GroupOutput *output, RecordType *key_type, Scratch *scratch)
{
	SpanTable *table = palloc0(sizeof(SpanTable));

	table->output = output;
	table->set = output->spec->set;
	table->start_column = output->spec->key->natts - 2;
	table->has_spellings = !record_type_is_bytewise(key_type);
	table->scratch = scratch;
	table->latest_spans = scratch_key_table(scratch, key_type, sizeof(Span *));
	table->span_memory = scratch_context(scratch);
	table->sorter_memory = scratch_context(scratch);
	table->held_memory = scratch_context(scratch);
	return table;
}

static void
empty(SpanTable *table)
{
	key_table_reset(table->latest_spans);
	MemoryContextReset(table->span_memory);
	table->nfree = 0;
	aggregate_set_reset(table->set);
	(void) scratch_measure_anew(table->scratch);
}

/* The sorter has a third of the share. */
static int64
held_bytes(SpanTable *table)
{
	return scratch_measure(table->scratch) - (int64) MemoryContextMemAllocated(table->sorter_memory, true);
}

static bool
is_full(SpanTable *table)
{
	int64 needed = held_bytes(table) + key_table_growth(table->latest_spans, VECTOR_ROWS);

	return needed > Max(scratch_share() / 3 * 2, 2 * table->base_bytes) && key_table_count(table->latest_spans) > 0;
}

static SpilledSpan
with_key(SpilledSpan span, const Records *keys, int key)
{
	span.hash = keys->hashes[key];
	span.key = keys->items[key];
	return span;
}

/* Valid until the next call. */
static SpilledSpan
spilled_form(SpanTable *table, const Records *keys, int key, Span *span)
{
	SpilledSpan spilled = {.start = span->start, .end = span->end};
	char *live = span_state(span);

	aggregate_set_store(table->set, &live, 1, &spilled.state);
	return with_key(spilled, keys, key);
}

/* Returns the first span; "earlier" then leads to later ones. */
static Span *
reverse(Span *latest)
{
	Span *first = NULL;

	while (latest != NULL)
	{
		Span *next = latest->earlier;

		latest->earlier = first;
		first = latest;
		latest = next;
	}
	return first;
}

static pg_noinline void
spill(SpanTable *table)
{
	char *payloads[VECTOR_ROWS];

	if (table->sorter == NULL)
		table->sorter = span_sorter_create(table->sorter_memory, scratch_share() / 3);
	for (int64 first = 0; first < key_table_count(table->latest_spans); first += VECTOR_ROWS)
	{
		const Records *keys = key_table_read(table->latest_spans, first, payloads);

		for (int key = 0; key < keys->count; key++)
		{
			SpilledSpan spilled = with_key(NO_SPAN, keys, key);

			if (table->has_spellings)
				span_sorter_add(table->sorter, &spilled);
			for (Span *span = reverse(*(Span **) payloads[key]); span != NULL; span = span->earlier)
			{
				spilled = spilled_form(table, keys, key, span);
				span_sorter_add(table->sorter, &spilled);
			}
		}
	}
	empty(table);
}

static inline Span *
open_span(SpanTable *table, Span **latest, Timestamp start, Timestamp end)
{
	Size size = MAXALIGN(sizeof(Span)) + MAXALIGN(table->output->live_size);

	if (table->nfree < size)
	{
		table->nfree = Max(size, SPAN_BLOCK_SIZE);
		table->free = MemoryContextAllocZero(table->span_memory, table->nfree);
	}

	Span *span = (Span *) table->free;

	table->free += size;
	table->nfree -= size;
	span->start = start;
	span->end = end;
	span->earlier = *latest;
	*latest = span;
	return span;
}

void
span_table_add(SpanTable *table, const Rows *rows, const Records *keys)
{
	char *payloads[VECTOR_ROWS];
	char *live[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	if (is_full(table))
		spill(table);
	scratch_add_keys(table->latest_spans, keys, payloads, added);
	for (int row = 0; row < rows->count; row++)
		__builtin_prefetch(*(Span **) payloads[row]);
	for (int row = 0; row < rows->count; row++)
	{
		Timestamp start = DatumGetTimestamp(rows->columns[table->start_column].values[row]);
		Timestamp end = DatumGetTimestamp(rows->columns[table->start_column + 1].values[row]);
		Span **latest = (Span **) payloads[row];
		Span *span = *latest;

		if (span != NULL && start <= span->end && end >= span->start)
		{
			span->start = Min(span->start, start);
			span->end = Max(span->end, end);
		}
		else
			span = open_span(table, latest, start, end);
		live[row] = span_state(span);
	}
	aggregate_set_accumulate(table->set, live, rows);
}

static void
take_back(SpanTable *table, SpilledSpan *spilled, bool stored)
{
	Records key = {1, &spilled->key, &spilled->hash};
	char *payload;
	uint16 added;

	scratch_add_keys(table->latest_spans, &key, &payload, &added);
	if (spilled->start == spilled->end)
		return;

	Span *span = open_span(table, (Span **) payload, spilled->start, spilled->end);
	char *live = span_state(span);

	span->stored = stored;
	aggregate_set_load(table->set, &live, &spilled->state, 1);
}

static Bytes
copy_of(Bytes bytes)
{
	return (Bytes){memcpy(palloc(bytes.length), bytes.data, bytes.length), bytes.length};
}

static void
hold(SpanTable *table, SpilledSpan span, bool stored)
{
	MemoryContext caller = MemoryContextSwitchTo(table->held_memory);
	HeldSpan *held = palloc(sizeof(HeldSpan));

	*held = (HeldSpan){span, stored};
	held->span.key = copy_of(span.key);
	held->span.state = copy_of(span.state);
	table->held = lappend(table->held, held);
	MemoryContextSwitchTo(caller);
}

static bool
is_open(const SpanTable *table, const Records *keys, int key)
{
	return table->has_open_hash && keys->hashes[key] == table->open_hash;
}

bool
span_table_hold_back(SpanTable *table, const Records *keys, Span *session)
{
	if (!is_open(table, keys, session->key))
		return false;
	hold(table, spilled_form(table, keys, session->key, session), session->stored);
	return true;
}

/* Leaves in the table only what was held back. */
static void
show_spans(SpanTable *table, SpanVisitor visitor, void *arg)
{
	char *payloads[VECTOR_ROWS];
	Span *latest[VECTOR_ROWS];
	ListCell *cell;

	for (int64 first = 0; first < key_table_count(table->latest_spans); first += VECTOR_ROWS)
	{
		const Records *keys = key_table_read(table->latest_spans, first, payloads);

		for (int key = 0; key < keys->count; key++)
		{
			latest[key] = *(Span **) payloads[key];
			if (latest[key] == NULL && is_open(table, keys, key))
				hold(table, with_key(NO_SPAN, keys, key), false);
		}
		(void) scratch_measure(table->scratch);
		visitor(arg, keys, latest);
	}
	empty(table);

	foreach(cell, table->held)
		take_back(table, &((HeldSpan *) lfirst(cell))->span, ((HeldSpan *) lfirst(cell))->stored);
	table->held = NIL;
	MemoryContextReset(table->held_memory);
}

static void
show_spilled_spans(SpanTable *table, SpanVisitor visitor, void *arg)
{
	int64 bytes_unmeasured = 0;
	SpilledSpan spilled;

	spill(table);
	while (span_sorter_next(table->sorter, &spilled))
	{
		take_back(table, &spilled, false);
		bytes_unmeasured += (int64) (sizeof(Span) + spilled.key.length + spilled.state.length);
		if (bytes_unmeasured < scratch_share() / MEASURES_PER_SHARE)
			continue;
		bytes_unmeasured = 0;
		if (!is_full(table))
			continue;

		table->has_open_hash = true;
		table->open_hash = spilled.hash;
		show_spans(table, visitor, arg);
		table->has_open_hash = false;

		/* A large session must not be held back over and over. */
		table->base_bytes = held_bytes(table);
	}
	table->sorter = NULL;
	table->base_bytes = 0;
}

void
span_table_finish(SpanTable *table, SpanVisitor visitor, void *arg)
{
	if (table->sorter != NULL)
		show_spilled_spans(table, visitor, arg);
	show_spans(table, visitor, arg);
}
