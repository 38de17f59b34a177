/*
 * Sorts rows in bounded memory.
 *
 * Rows that fit in the budget are sorted by order.c.  Once they outgrow it, all
 * go to a tuplesort.
 *
 * Many rows would miss the cache when they are sorted, and again when they are
 * read.  So once there are enough for a sample, they go to bins by ranges of the
 * first column or the hash, and each bin is sorted just before it is read.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "sink/sink.h"
#include "sink/sorter.h"

#define PREFETCH_ROWS 256
#define PREFETCH_BYTES 192
#define CACHED_ROWS 16384
#define BINS 128 /* a power of two */

/* With less, a tuplesort would take many passes to save little. */
#define LEAST_BUDGET_KB 1024

/* In a tuplesort, these follow a row's columns. */
enum
{
	SPILL_HASH,
	SPILL_RELID,
	SPILL_TID,
	SPILL_IS_REMOVAL,
	SPILL_COLUMNS
};

typedef struct Bin
{
	SinkArena arena;
	SortEntry *entries;
	Size count;
	Size capacity;
	bool sorted;
} Bin;

struct SinkSorter
{
	const SinkOrder *order;
	MemoryContext context;
	int budget_kb;

	MemoryContext row_context; /* holds all of the following */
	Size used;
	Bin *bins;
	int nbins;
	uint64 *bin_starts; /* the least key of each bin, where there are several */

	Bin *reading;
	Size position;

	Tuplesortstate *spill;
	bool spill_is_sorted;
	TupleTableSlot *slot;
	SinkRow *current;
};

static int64 limit_kb = PG_INT64_MAX;
static int tables = 1;

void
sink_limit_sorts(int64 bytes)
{
	limit_kb = bytes / 1024;
}

void
sink_divide_sorts(int count)
{
	tables = count;
}

static void
create_bins(SinkSorter *sorter, int count)
{
	sorter->bins = MemoryContextAlloc(sorter->row_context, count * sizeof(Bin));
	sorter->nbins = count;
	for (int i = 0; i < count; i++)
	{
		sorter->bins[i] = (Bin){.arena.context = sorter->row_context, .capacity = 16};
		sorter->bins[i].entries = MemoryContextAlloc(sorter->row_context, sorter->bins[i].capacity * sizeof(SortEntry));
	}
}

static inline void
add_to_bin(Bin *bin, SinkRow *row)
{
	if (bin->count == bin->capacity)
	{
		bin->capacity *= 2;
		bin->entries = repalloc_huge(bin->entries, bin->capacity * sizeof(SortEntry));
	}
	bin->entries[bin->count++] = (SortEntry){sort_key_of_integer(row->hash), row};
}

static inline bool
has_leading_key(const SinkOrder *order)
{
	return order->ncolumns == 0 || order->integer_widths[0] != 0;
}

/* It never falls from one row in the order to the next. */
static inline uint64
leading_key(const SinkOrder *order, const SinkRow *row)
{
	if (order->ncolumns == 0)
		return sort_key_of_integer(row->hash);
	if (sink_row_nulls(row, order->desc)[order->columns[0]])
		return PG_UINT64_MAX;
	return sort_key_of_datum(row->values[order->columns[0]], order->integer_widths[0]);
}

static inline Bin *
bin_for(const SinkSorter *sorter, const SinkRow *row)
{
	if (sorter->nbins == 1)
		return sorter->bins;

	uint64 key = leading_key(sorter->order, row);
	int bin = 0;

	for (int step = BINS / 2; step > 0; step /= 2)
		bin += sorter->bin_starts[bin + step] <= key ? step : 0;
	return &sorter->bins[bin];
}

/* The rows so far are the sample, and stay where they lie. */
static void
split_into_bins(SinkSorter *sorter)
{
	SortEntry *sample = sorter->bins->entries;
	Size count = sorter->bins->count;

	for (Size i = 0; i < count; i++)
		sample[i].key = leading_key(sorter->order, sample[i].row);
	sort_entries_by_key(sample, count);

	create_bins(sorter, BINS);
	sorter->bin_starts = MemoryContextAlloc(sorter->row_context, BINS * sizeof(uint64));
	for (int i = 0; i < BINS; i++)
		sorter->bin_starts[i] = sample[i * count / BINS].key;
	for (Size i = 0; i < count; i++)
		add_to_bin(bin_for(sorter, sample[i].row), sample[i].row);
	pfree(sample);
}

SinkSorter *
sink_sorter_create(const SinkOrder *order, int sharers)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming sink sorter", ALLOCSET_SMALL_SIZES);
	SinkSorter *sorter = MemoryContextAllocZero(context, sizeof(SinkSorter));

	sorter->order = order;
	sorter->context = context;
	sorter->budget_kb = (int) Min(maintenance_work_mem, Max(Min(maintenance_work_mem, limit_kb / sharers) / tables, LEAST_BUDGET_KB));
	sorter->row_context = AllocSetContextCreate(context, "streaming sink rows", ALLOCSET_DEFAULT_SIZES);
	create_bins(sorter, 1);
	return sorter;
}

static void
spill_row(SinkSorter *sorter, const SinkRow *row)
{
	TupleDesc desc = sorter->order->desc;
	TupleTableSlot *slot = ExecClearTuple(sorter->slot);
	Datum *extra = slot->tts_values + desc->natts;

	memcpy(slot->tts_values, row->values, desc->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, sink_row_nulls(row, desc), desc->natts);
	memset(slot->tts_isnull + desc->natts, false, SPILL_COLUMNS);
	extra[SPILL_HASH] = Int32GetDatum(row->hash);
	extra[SPILL_RELID] = ObjectIdGetDatum(row->relid);
	extra[SPILL_TID] = PointerGetDatum(&row->tid);
	extra[SPILL_IS_REMOVAL] = BoolGetDatum(row->is_removal);
	tuplesort_puttupleslot(sorter->spill, ExecStoreVirtualTuple(slot));
}

static SinkRow *
read_spilled_row(SinkSorter *sorter)
{
	TupleDesc desc = sorter->order->desc;
	TupleTableSlot *slot = sorter->slot;
	Datum *extra = slot->tts_values + desc->natts;
	SinkRow *row = sorter->current;

	if (!tuplesort_gettupleslot(sorter->spill, true, false, slot, NULL))
		return NULL;

	slot_getallattrs(slot);
	memcpy(row->values, slot->tts_values, desc->natts * sizeof(Datum));
	memcpy(sink_row_nulls(row, desc), slot->tts_isnull, desc->natts);
	row->hash = DatumGetInt32(extra[SPILL_HASH]);
	row->relid = DatumGetObjectId(extra[SPILL_RELID]);
	row->tid = *(ItemPointer) DatumGetPointer(extra[SPILL_TID]);
	row->is_removal = DatumGetBool(extra[SPILL_IS_REMOVAL]);
	return row;
}

static void
start_spilling(SinkSorter *sorter)
{
	static const Oid extra_types[SPILL_COLUMNS] = {INT4OID, OIDOID, TIDOID, BOOLOID};
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);
	const SinkOrder *order = sorter->order;
	int natts = order->desc->natts;
	TupleDesc desc = CreateTemplateTupleDesc(natts + SPILL_COLUMNS);
	AttrNumber attnums[INDEX_MAX_KEYS] = {natts + SPILL_HASH + 1};
	Oid operators[INDEX_MAX_KEYS] = {Int4LessOperator};
	Oid collations[INDEX_MAX_KEYS] = {InvalidOid};
	bool nulls_first[INDEX_MAX_KEYS] = {false};

	for (int i = 1; i <= natts; i++)
		TupleDescCopyEntry(desc, i, order->desc, i);
	for (int i = 0; i < SPILL_COLUMNS; i++)
		TupleDescInitEntry(desc, natts + i + 1, NULL, extra_types[i], -1, 0);
	for (int i = 0; i < order->ncolumns; i++)
	{
		attnums[i] = order->columns[i] + 1;
		operators[i] = order->operators[i];
		collations[i] = order->support[i].ssup_collation;
	}

	/* Rows move over while the arena still holds them, so this gets less memory. */
	sorter->spill = tuplesort_begin_heap(desc, Max(order->ncolumns, 1), attnums, operators, collations, nulls_first,
										 sorter->budget_kb / 2, NULL, TUPLESORT_RANDOMACCESS);
	sorter->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	sorter->current = sink_row_create(order->desc);
	MemoryContextSwitchTo(caller);

	for (const Bin *bin = sorter->bins; bin < sorter->bins + sorter->nbins; bin++)
	{
		for (Size i = 0; i < bin->count; i++)
		{
			CHECK_FOR_INTERRUPTS();
			spill_row(sorter, bin->entries[i].row);
		}
	}
	MemoryContextReset(sorter->row_context);
}

void
sink_sorter_add(SinkSorter *sorter, const SinkRow *row)
{
	if (sorter->spill != NULL)
	{
		spill_row(sorter, row);
		return;
	}

	Bin *bin = bin_for(sorter, row);
	Size before = bin->arena.used;

	add_to_bin(bin, sink_row_copy(row, sorter->order->desc, &bin->arena));
	sorter->used += bin->arena.used - before + sizeof(SortEntry);

	/* The processor does not follow so many streams of writes. */
	for (Size ahead = 0; ahead < Min(bin->arena.left, PREFETCH_BYTES); ahead += 64)
		__builtin_prefetch(bin->arena.free + ahead, 1);
	__builtin_prefetch(bin->entries + bin->count, 1);

	if (sorter->used / 1024 > (Size) sorter->budget_kb)
		start_spilling(sorter);
	else if (sorter->nbins == 1 && bin->count == CACHED_ROWS && has_leading_key(sorter->order))
		split_into_bins(sorter);
}

static void
start_reading(SinkSorter *sorter, Bin *bin)
{
	sorter->reading = bin;
	sorter->position = 0;
	if (bin->sorted)
		return;
	sink_order_sort(sorter->order, bin->entries, bin->count);
	bin->sorted = true;
}

void
sink_sorter_rewind(SinkSorter *sorter)
{
	if (sorter->spill == NULL)
		start_reading(sorter, sorter->bins);
	else if (sorter->spill_is_sorted)
		tuplesort_rescan(sorter->spill);
	else
	{
		tuplesort_performsort(sorter->spill);
		sorter->spill_is_sorted = true;
	}
}

SinkRow *
sink_sorter_next(SinkSorter *sorter)
{
	CHECK_FOR_INTERRUPTS();
	if (sorter->spill != NULL)
		return read_spilled_row(sorter);
	while (sorter->position == sorter->reading->count)
	{
		if (sorter->reading == &sorter->bins[sorter->nbins - 1])
			return NULL;
		start_reading(sorter, sorter->reading + 1);
	}

	const Bin *bin = sorter->reading;

	/* TLB misses overlap only in a tight loop. */
	if (sorter->position % PREFETCH_ROWS == 0)
	{
		for (Size i = sorter->position; i < Min(sorter->position + PREFETCH_ROWS, bin->count); i++)
		{
			__builtin_prefetch(bin->entries[i].row);
			__builtin_prefetch((const char *) bin->entries[i].row + 63);
		}
	}
	return bin->entries[sorter->position++].row;
}

SinkRow *
sink_sorter_keep(SinkSorter *sorter, SinkRow *row, SinkArena *arena)
{
	/* Sorted rows lie scattered; among many, each further look at one would miss the TLB again. */
	return sorter->spill != NULL || sorter->reading->count > CACHED_ROWS ? sink_row_copy(row, sorter->order->desc, arena) : row;
}

void
sink_sorter_end(SinkSorter *sorter)
{
	if (sorter->spill != NULL)
		tuplesort_end(sorter->spill);
	MemoryContextDelete(sorter->context);
}
