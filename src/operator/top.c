/*
 * The top N of inserted rows.  A batch gathers its own first rows of each key, and
 * then merges them into the key's entry, which it reads and writes once.
 *
 * A batch that outgrows its memory merges several times.  Its output then waits
 * for the end: as the keys that have changed, or as rows that may yet cancel.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/late.h"
#include "operator/stateful.h"
#include "operator/top_entry.h"
#include "operator/top_places.h"
#include "vector/netting.h"
#include "vector/spool.h"

/* About how many places are read from the store at once. */
#define PLACES_AT_ONCE 16384

/* A merge rewrites whole entries, so it waits until this many times the largest is gathered. */
#define GATHERED_PER_ENTRY 4

typedef struct Top
{
	Operator base;
	TopSpec spec;
	RecordType *key_type;
	Scratch *scratch;
	TopGather *gather;
	TopPlaces *places;
	int keys_at_once;
	MemoryContext entry_memory;
	Rows *keys;

	int64 batch;
	Timestamp late_watermark;
	LateRows late;
	Carry timely;

	bool has_overflowed;
	int64 largest_entry; /* bytes, of those that this batch has merged */
	MemoryContext spool_memory;
	Spool *changed_keys;
	Netting *netting;
} Top;

static Records
records_slice(const Records *records, int first, int most)
{
	return (Records){Min(records->count - first, most), records->items + first, records->hashes + first};
}

static void
output_keys(Top *top, const Records *keys, const Bytes *entries)
{
	if (top->spec.superseded != NULL)
	{
		top->keys->count = keys->count;
		records_unpack(top->key_type, keys->items, keys->count, top->keys->columns);
		rows_push(top->spec.superseded, top->keys);
	}
	for (int i = 0; i < keys->count; i++)
		top_places_output(top->places, entries[i]);
}

static void
merge_keys(Top *top, const Records *keys, char **contenders)
{
	StateStore *store = top->base.state->stores[TOP_ENTRIES];
	MemoryContext caller = MemoryContextSwitchTo(top->entry_memory);
	Bytes *stored = palloc(keys->count * sizeof(Bytes));
	StateEntries changed = {
		.keys = {0, palloc(keys->count * sizeof(Bytes)), palloc(keys->count * sizeof(uint32))},
		.values = palloc(keys->count * sizeof(Bytes)),
		.expiries = palloc(keys->count * sizeof(int64)),
		.are_new = true,
	};
	StringInfoData out;

	initStringInfo(&out);
	MemoryContextSwitchTo(caller);
	store->methods->get(store, keys, stored);
	for (int i = 0; i < keys->count; i++)
	{
		int at = changed.keys.count;
		StringInfoData in;

		top->largest_entry = Max(top->largest_entry, stored[i].data != NULL ? stored[i].length : 0);
		resetStringInfo(&out);
		if (!top_places_merge(top->places, stored[i], (const Contenders *) contenders[i], &out, &changed.expiries[at]))
			continue;
		if (top->changed_keys != NULL && top_entry_open(stored[i], &in) != top->batch)
			spool_write(top->changed_keys, keys->hashes[i], keys->items[i], (Bytes){0});
		changed.keys.items[at] = keys->items[i];
		changed.keys.hashes[at] = keys->hashes[i];
		changed.values[at] = (Bytes){memcpy(MemoryContextAlloc(top->entry_memory, out.len), out.data, out.len), out.len};
		changed.are_new &= stored[i].data == NULL;
		changed.keys.count++;
	}
	if (changed.keys.count > 0)
		store->methods->put(store, &changed);
	if (top->spec.output == TOP_BY_KEY && !top->has_overflowed)
		output_keys(top, &changed.keys, changed.values);
	top->base.state->metrics.rows_updated += changed.keys.count;
	MemoryContextReset(top->entry_memory);
}

static void
merge_gathered(Top *top)
{
	KeyTable *table = top_gather_keys(top->gather);
	char *contenders[VECTOR_ROWS];

	for (int64 first = 0; first < key_table_count(table); first += VECTOR_ROWS)
	{
		const Records *keys = key_table_read(table, first, contenders);

		for (int i = 0; i < keys->count; i += top->keys_at_once)
		{
			Records some = records_slice(keys, i, top->keys_at_once);

			CHECK_FOR_INTERRUPTS();
			merge_keys(top, &some, contenders + i);
		}
		(void) scratch_measure(top->scratch);
	}
	top_places_flush(top->places);
	top_gather_reset(top->gather);
	(void) scratch_measure_anew(top->scratch);
}

static void
defer_output(Top *top)
{
	top->has_overflowed = true;
	if (top->spec.output == TOP_BY_KEY)
		top->changed_keys = spool_create(top->spool_memory);
	if (top->spec.output == TOP_WEIGHTED)
	{
		netting_set_limit(top->netting, scratch_share() / 4);
		top_places_redirect(top->places, netting_input(top->netting));
	}
}

static void
output_changed_keys(Top *top)
{
	StateStore *store = top->base.state->stores[TOP_ENTRIES];
	Bytes entries[VECTOR_ROWS];
	const SpoolItems *items;

	while ((items = spool_read(top->changed_keys)) != NULL)
	{
		for (int i = 0; i < items->keys.count; i += top->keys_at_once)
		{
			Records some = records_slice(&items->keys, i, top->keys_at_once);

			CHECK_FOR_INTERRUPTS();
			store->methods->get(store, &some, entries);
			output_keys(top, &some, entries);
		}
	}
	top->changed_keys = NULL;
}

static void
top_push(RowConsumer *self, const Rows *input)
{
	Top *top = (Top *) self;
	instr_time start = stopwatch_start();
	const Rows *rows = drop_late_rows(top->base.state, &top->spec.expiry, top->late_watermark, input, &top->timely);
	KeyTable *table = top_gather_keys(top->gather);
	int64 limit = Max(scratch_share(), GATHERED_PER_ENTRY * top->largest_entry);

	late_rows_report(&top->late, input);
	if (key_table_count(table) > 0 && scratch_measure(top->scratch) + key_table_growth(table, rows->count) > limit)
	{
		if (!top->has_overflowed)
			defer_output(top);
		merge_gathered(top);
	}
	if (rows->count > 0)
		top_gather_add(top->gather, rows);
	top->base.state->metrics.updates_ms += stopwatch_ms(start);
}

static void
top_begin(Operator *self, const BatchInfo *batch)
{
	Top *top = (Top *) self;

	top->batch = batch->id;
	top->late_watermark = batch->late_watermark;
	top->has_overflowed = false;
	top->largest_entry = 0;
	top->changed_keys = NULL;
	MemoryContextReset(top->spool_memory);
	if (top->netting != NULL)
		netting_reset(top->netting);
	top_gather_reset(top->gather);
	top_places_begin(top->places, batch->id, self->output);
}

static void
output_evicted(void *arg, const StateEntries *entries)
{
	output_keys(arg, &entries->keys, entries->values);
}

static void
top_finish(Operator *self, const BatchInfo *batch)
{
	Top *top = (Top *) self;
	OperatorState *state = self->state;
	instr_time start = stopwatch_start();

	merge_gathered(top);
	if (top->changed_keys != NULL)
		output_changed_keys(top);
	if (top->has_overflowed && top->netting != NULL)
		netting_drain(top->netting, self->output);
	state->metrics.updates_ms += stopwatch_ms(start);
	for (int i = 0; i < state->nstores && top->spec.expiry.column >= 0; i++)
		evict_expired(state, state->stores[i], batch->watermark, i == TOP_ENTRIES && top->spec.output == TOP_FINAL ? output_evicted : NULL, top);
	top_places_flush(top->places);
}

static OperatorState *
state_create(const RankSpec *rank)
{
	TupleDesc key = leading_columns(rank->columns, rank->nkeys);
	OperatorState *state = operator_state_create("topN", (StateSchema){.key = key});

	state->nstores += rank->with_ties;
	state->store_names[TOP_TIES] = "ties";
	state->schemas[TOP_TIES] = (StateSchema){.key = with_bigint_column(key, "chunk")};
	return state;
}

Operator *
top_create(const TopSpec *spec, RowConsumer *output)
{
	Top *top = palloc0(sizeof(Top));
	const RankSpec *rank = &top->spec.rank;

	top->spec = *spec;
	top->base = (Operator){.input.push = top_push, .output = output, .state = state_create(rank), .begin = top_begin, .finish = top_finish};
	top->key_type = record_type_create(top->base.state->schemas[TOP_ENTRIES].key, true);
	top->scratch = scratch_create();
	top->gather = top_gather_create(rank, top->key_type, top->scratch);
	top->places = top_places_create(&top->spec, top->base.state, top->gather, top->scratch);
	top->keys_at_once = (int) (PLACES_AT_ONCE / (rank->end + 1)) + 1;
	top->entry_memory = scratch_context(top->scratch);
	top->spool_memory = scratch_context(top->scratch);
	top->keys = rows_create(rank->nkeys);
	top->late = (LateRows){late_rows_select_expired, top, rank->columns, &top->spec.expiry, &top->late_watermark};
	late_rows_declare(&top->late, top->base.state, NULL);
	carry_init_all(&top->timely, rank->columns->natts);
	if (spec->output == TOP_WEIGHTED)
	{
		top->netting = netting_create(spec->is_numbered ? with_bigint_column(rank->columns, "place") : rank->columns);
		scratch_adopt(top->scratch, netting_context(top->netting));
	}
	return &top->base;
}
