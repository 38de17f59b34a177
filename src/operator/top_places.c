/*
 * A key's entry has one row for each place.  The rows that tie with it are in a
 * chain of chunks, which are never rewritten, and read only to be output or dropped.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/rank_page.h"
#include "operator/top_entry.h"
#include "operator/top_places.h"

#define CHUNK_BYTES (16 * 1024)
#define OUTPUT_BYTES ((Size) 1024 * 1024)

/* A chunk's number is its batch's id, and then this many bits of count. */
#define CHUNK_COUNT_BITS 30

struct TopPlaces
{
	const TopSpec *spec;
	OperatorState *state;
	const TopGather *gather;
	RecordType *row_type;
	RecordType *chunk_key_type;
	Rows *unpacked; /* one row */
	Vector *chunk_key;
	MemoryContext key_memory;
	MemoryContext chunk_memory;
	int64 batch;
	int64 last_chunk;

	RowConsumer *consumer;
	MemoryContext output_memory;
	Size output_bytes;
	Rows *output;
	Bytes waiting[VECTOR_ROWS];
	int64 weights[VECTOR_ROWS];
};

void
top_places_flush(TopPlaces *places)
{
	Rows *output = places->output;

	records_unpack(places->row_type, places->waiting, output->count, output->columns);
	rows_push(places->consumer, output);
	output->count = 0;
	places->output_bytes = 0;
	MemoryContextReset(places->output_memory);
}

/* "place" counts from 0. */
static void
output_row(TopPlaces *places, Bytes row, int64 place, int64 weight)
{
	Rows *output = places->output;

	places->waiting[output->count] = bytes_copy_into(places->output_memory, row);
	places->weights[output->count] = weight;
	if (places->spec->is_numbered)
		output->columns[output->ncolumns - 1].values[output->count] = Int64GetDatum(place + 1);
	places->output_bytes += row.length;
	if (++output->count == VECTOR_ROWS || places->output_bytes >= OUTPUT_BYTES)
		top_places_flush(places);
}

static const Vector *
unpack(TopPlaces *places, Bytes row)
{
	records_unpack(places->row_type, &row, 1, places->unpacked->columns);
	return places->unpacked->columns;
}

static Bytes
row_of(TopPlaces *places, const TopItem *item)
{
	return top_row_of(places->row_type, item->stored, places->key_memory);
}

/* "row" is any of the key's. */
static const Records *
chunk_key(TopPlaces *places, Bytes row, int64 chunk)
{
	int nkeys = places->spec->rank.nkeys;
	Datum number = Int64GetDatum(chunk);

	memcpy(places->chunk_key, unpack(places, row), nkeys * sizeof(Vector));
	places->chunk_key[nkeys] = (Vector){&number};
	return records_pack(places->chunk_key_type, places->chunk_key, 1);
}

/* Outputs the rows that tie with an item, unless the weight is 0. */
static void
visit_ties(TopPlaces *places, const TopItem *item, int64 place, int64 weight, bool removes)
{
	StateStore *store = places->state->stores[TOP_TIES];
	Bytes row = row_of(places, item);
	int64 left = item->ties;

	for (int64 chunk = item->chunk; left > 0;)
	{
		const Records *key = chunk_key(places, row, chunk);
		StringInfoData in;
		Bytes entry = {0};
		TopItem tie;

		CHECK_FOR_INTERRUPTS();
		if (store != NULL)
			store->methods->get(store, key, &entry);
		if (entry.data == NULL)
			report_damaged_ranking();
		chunk = top_entry_open(entry, &in);
		for (; top_entry_next(&in, &tie); left--)
		{
			if (weight != 0)
				output_row(places, top_row_of(places->row_type, tie.stored, places->chunk_memory), place, weight);
		}
		if (removes)
			store->methods->remove(store, key, NULL);
		places->state->metrics.rows_removed += removes;
		MemoryContextReset(places->chunk_memory);
	}
}

static void
output_item(TopPlaces *places, const TopItem *item, int64 place, int64 weight)
{
	output_row(places, row_of(places, item), place, weight);
	if (item->ties > 0)
		visit_ties(places, item, place, weight, false);
}

static void
add_ties(TopPlaces *places, TopItem *item, const Contender *tie, int64 expiry)
{
	StateStore *store = places->state->stores[TOP_TIES];

	while (tie != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(places->chunk_memory);
		Bytes row = tie->row;
		StringInfoData out;

		initStringInfo(&out);
		MemoryContextSwitchTo(caller);
		top_entry_begin(&out, item->chunk);
		for (; tie != NULL && out.len < CHUNK_BYTES; tie = tie->tie, item->ties++)
			top_entry_add(&out, &(TopItem){top_stored_form(places->row_type, tie->row, places->chunk_memory)});
		if (++places->last_chunk >> CHUNK_COUNT_BITS != 0)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("a batch has too many rows that tie in a ranking"),
					errhint("Give the source a max_rows_per_batch."));
		item->chunk = (int64) (((uint64) places->batch << CHUNK_COUNT_BITS | places->last_chunk) & PG_INT64_MAX);
		store->methods->put(store, &(StateEntries){.keys = *chunk_key(places, row, item->chunk), .values = &(Bytes){out.data, out.len}, .expiries = &expiry});
		places->state->metrics.rows_updated++;
		MemoryContextReset(places->chunk_memory);
	}
}

static inline bool
is_in_range(const RankSpec *rank, int64 place)
{
	return place >= rank->first && place < rank->end;
}

/* How many places an item takes. */
static inline int64
extent_of(const RankSpec *rank, const TopItem *item)
{
	return rank->is_dense ? 1 : item->ties + 1;
}

static void
output_move(TopPlaces *places, const TopItem *item, int64 from, int64 to)
{
	bool was_shown = is_in_range(&places->spec->rank, from);
	bool is_shown = is_in_range(&places->spec->rank, to);
	bool differs = was_shown != is_shown || (places->spec->is_numbered && from != to);

	if (was_shown && differs)
		output_item(places, item, from, -1);
	if (is_shown && differs)
		output_item(places, item, to, 1);
}

/* Below 0 if the stored item is next, above if the contender is, and 0 if they share the place. */
static int
merge_order(TopPlaces *places, const TopItem *item, const Contender *contender)
{
	if (item == NULL || contender == NULL)
		return item == NULL ? 1 : -1;

	int order = top_gather_compare(places->gather, unpack(places, row_of(places, item)), 0, contender);

	return order == 0 && !places->spec->rank.with_ties ? -1 : order;
}

bool
top_places_merge(TopPlaces *places, Bytes entry, const Contenders *contenders, StringInfo out, int64 *expiry)
{
	const TopSpec *spec = places->spec;
	int start = out->len;
	int next = contenders->high - 1;
	int64 old_place = 0;
	int64 place = 0;
	bool has_changed = false;
	StringInfoData in;
	TopItem stored;

	(void) top_entry_open(entry, &in);
	top_entry_begin(out, places->batch);

	/* This holds for the key if it has one expiry, or else one place, which the contender takes. */
	*expiry = spec->expiry.column >= 0 ? expiry_of(&spec->expiry, unpack(places, contenders->places[next]->row), 0) : STATE_NEVER_EXPIRES;
	for (bool has_stored = top_entry_next(&in, &stored); has_stored || (next >= contenders->low && place < spec->rank.end);)
	{
		const Contender *contender = next >= contenders->low && place < spec->rank.end ? contenders->places[next] : NULL;
		int order = merge_order(places, has_stored ? &stored : NULL, contender);
		TopItem item = order <= 0 ? stored : (TopItem){top_stored_form(places->row_type, contender->row, places->key_memory)};

		if (order <= 0)
		{
			if (spec->output == TOP_WEIGHTED)
				output_move(places, &item, old_place, place);
			old_place += extent_of(&spec->rank, &item);
			has_stored = top_entry_next(&in, &stored);
		}
		if (order >= 0)
		{
			for (const Contender *row = contender; row != NULL && spec->output == TOP_WEIGHTED && is_in_range(&spec->rank, place); row = row->tie)
				output_row(places, row->row, place, 1);
			add_ties(places, &item, order == 0 ? contender : contender->tie, *expiry);
			has_changed = true;
			next--;
		}
		if (place < spec->rank.end)
			top_entry_add(out, &item);
		else if (item.ties > 0)
			visit_ties(places, &item, place, 0, true);
		place += extent_of(&spec->rank, &item);
	}
	if (!has_changed)
		out->len = start;
	MemoryContextReset(places->key_memory);
	return has_changed;
}

void
top_places_output(TopPlaces *places, Bytes entry)
{
	const RankSpec *rank = &places->spec->rank;
	StringInfoData in;
	TopItem item;

	(void) top_entry_open(entry, &in);
	for (int64 place = 0; top_entry_next(&in, &item); place += extent_of(rank, &item))
	{
		if (is_in_range(rank, place))
			output_item(places, &item, place, 1);
	}
	MemoryContextReset(places->key_memory);
}

void
top_places_redirect(TopPlaces *places, RowConsumer *output)
{
	places->consumer = output;
}

void
top_places_begin(TopPlaces *places, int64 batch, RowConsumer *output)
{
	places->batch = batch;
	places->last_chunk = NO_CHUNK;
	places->consumer = output;
	places->output->count = 0;
}

TopPlaces *
top_places_create(const TopSpec *spec, OperatorState *state, const TopGather *gather, Scratch *scratch)
{
	TopPlaces *places = palloc0(sizeof(TopPlaces));
	int width = spec->rank.columns->natts;

	places->spec = spec;
	places->state = state;
	places->gather = gather;
	places->row_type = record_type_create(spec->rank.columns, false);
	places->chunk_key_type = record_type_create(state->schemas[TOP_TIES].key, true);
	places->unpacked = rows_create(width);
	places->chunk_key = palloc((spec->rank.nkeys + 1) * sizeof(Vector));
	places->key_memory = scratch_context(scratch);
	places->chunk_memory = scratch_context(scratch);
	places->output_memory = scratch_context(scratch);
	places->output = rows_create(width + spec->is_numbered);
	places->output->weights = spec->output == TOP_WEIGHTED ? places->weights : NULL;
	if (spec->is_numbered)
		places->output->columns[width].nulls = NULL;
	return places;
}
