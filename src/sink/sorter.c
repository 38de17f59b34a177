/*
 * Sorts rows in bounded memory.
 *
 * Rows that fit in the budget are sorted here, by radix where a
 * column orders as an integer, or by its values' ranks.  Once they outgrow it, all go to a tuplesort.
 *
 * Many rows would miss the cache when they are sorted, and again when they are
 * read.  So once there are enough for a sample, they go to bins by ranges of the
 * first column or the hash, and each bin is sorted just before it is read.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "sink/sink.h"
#include "sink/sorter.h"

#define RADIX_BITS 11
#define RADIX_BUCKETS (1 << RADIX_BITS)
#define RADIX_MIN_ROWS 256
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

typedef struct Entry
{
	uint64 key; /* of the column being sorted by */
	SinkRow *row;
} Entry;

typedef struct Bin
{
	SinkArena arena;
	Entry *entries;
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

typedef struct Comparison
{
	const SinkOrder *order;
	int first;
	int end;
} Comparison;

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

static int
integer_width(Oid type)
{
	switch (getBaseType(type))
	{
		case INT2OID:
			return 2;
		case INT4OID:
		case DATEOID:
			return 4;
		case INT8OID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return 8;
		default:
			return 0;
	}
}

SinkOrder *
sink_order_create(TupleDesc desc, const int *columns, int ncolumns)
{
	SinkOrder *order = palloc(sizeof(SinkOrder));

	order->desc = desc;
	order->ncolumns = ncolumns;
	order->columns = palloc(ncolumns * sizeof(int));
	order->operators = palloc(ncolumns * sizeof(Oid));
	order->support = palloc0(ncolumns * sizeof(SortSupportData));
	order->integer_widths = palloc(ncolumns * sizeof(int));

	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, columns[i]);

		order->columns[i] = columns[i];
		order->operators[i] = lookup_type_cache(attribute->atttypid, TYPECACHE_LT_OPR)->lt_opr;
		order->integer_widths[i] = integer_width(attribute->atttypid);
		order->support[i].ssup_cxt = CurrentMemoryContext;
		order->support[i].ssup_collation = attribute->attcollation;
		PrepareSortSupportFromOrderingOp(order->operators[i], &order->support[i]);
	}
	return order;
}

static int
compare_keys(const void *a, const void *b)
{
	uint64 x = ((const Entry *) a)->key;
	uint64 y = ((const Entry *) b)->key;

	return (x > y) - (x < y);
}

static int
compare_rows(const void *a, const void *b, void *argument)
{
	const Comparison *comparison = argument;

	CHECK_FOR_INTERRUPTS();
	return sink_order_compare(comparison->order, ((const Entry *) a)->row, ((const Entry *) b)->row,
							  comparison->first, comparison->end);
}

/* Makes a pass only for the digits in which keys differ. */
static void
sort_by_key(Entry *entries, Size count)
{
	Entry *from = entries;
	Entry *to;
	Entry *spare;
	uint64 least = PG_UINT64_MAX;
	uint64 greatest = 0;

	if (count < RADIX_MIN_ROWS)
	{
		qsort(entries, count, sizeof(Entry), compare_keys);
		return;
	}

	for (Size i = 0; i < count; i++)
	{
		least = Min(least, entries[i].key);
		greatest = Max(greatest, entries[i].key);
	}

	to = spare = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(Entry));
	for (int shift = 0; shift < 64 && (greatest - least) >> shift != 0; shift += RADIX_BITS)
	{
		Size starts[RADIX_BUCKETS + 1] = {0};
		Entry *filled = to;

		CHECK_FOR_INTERRUPTS();
		for (Size i = 0; i < count; i++)
			starts[((from[i].key - least) >> shift) % RADIX_BUCKETS + 1]++;
		for (int i = 1; i < RADIX_BUCKETS; i++)
			starts[i] += starts[i - 1];
		for (Size i = 0; i < count; i++)
			to[starts[((from[i].key - least) >> shift) % RADIX_BUCKETS]++] = from[i];
		to = from;
		from = filled;
	}
	if (from != entries)
		memcpy(entries, from, count * sizeof(Entry));
	pfree(spare);
}

static inline uint64
integer_key(int64 value)
{
	return (uint64) value ^ (UINT64CONST(1) << 63);
}

static inline uint64
column_key(Datum value, int width)
{
	if (width == 8)
		return integer_key(DatumGetInt64(value));
	return integer_key(width == 4 ? DatumGetInt32(value) : DatumGetInt16(value));
}

/* Sets the keys from an integer column, or to a varlena's hash, and moves NULLs to the end; returns where they start. */
static Size
load_keys(const SinkOrder *order, Entry *entries, Size count, int position)
{
	int column = order->columns[position];
	int width = order->integer_widths[position];
	Size i = 0;

	while (i < count)
	{
		SinkRow *row = entries[i].row;
		Datum value = row->values[column];

		if (sink_row_nulls(row, order->desc)[column])
		{
			entries[i].row = entries[--count].row;
			entries[count].row = row;
		}
		else if (width == 0)
			entries[i++].key = hash_bytes((const unsigned char *) DatumGetPointer(value), VARSIZE_ANY(DatumGetPointer(value)));
		else
			entries[i++].key = column_key(value, width);
	}
	return count;
}

static inline bool
same_image(const Entry *a, const Entry *b, int column)
{
	Pointer left = DatumGetPointer(a->row->values[column]);
	Pointer right = DatumGetPointer(b->row->values[column]);

	return VARSIZE_ANY(left) == VARSIZE_ANY(right) && memcmp(left, right, VARSIZE_ANY(left)) == 0;
}

/*
 * Turns a varlena column's hashes into its values' ranks.  The leading columns of
 * a key repeat, and this has the collation compare only one row of each value.
 */
static void
rank_values(const SinkOrder *order, Entry *entries, Size count, int position)
{
	Comparison comparison = {order, position, position + 1};
	Entry *values = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(Entry)); /* keyed by their number */
	uint64 *ranks;
	Size nvalues = 0;
	uint64 rank = 0;

	sort_by_key(entries, count);
	for (Size i = 0; i < count; i++)
	{
		if (i == 0 || !same_image(&entries[i - 1], &entries[i], order->columns[position]))
		{
			values[nvalues] = (Entry){nvalues, entries[i].row};
			nvalues++;
		}
		entries[i].key = nvalues - 1;
	}

	qsort_arg(values, nvalues, sizeof(Entry), compare_rows, &comparison);
	ranks = MemoryContextAllocHuge(CurrentMemoryContext, nvalues * sizeof(uint64));
	for (Size i = 0; i < nvalues; i++)
	{
		rank += i > 0 && compare_rows(&values[i - 1], &values[i], &comparison) != 0;
		ranks[values[i].key] = rank;
	}
	for (Size i = 0; i < count; i++)
		entries[i].key = ranks[entries[i].key];
	pfree(ranks);
	pfree(values);
}

/* Sorts rows that tie on the order's columns before "position". */
static void
sort_by_columns(const SinkOrder *order, Entry *entries, Size count, int position)
{
	bool by_rank = position + 1 < order->ncolumns && TupleDescAttr(order->desc, order->columns[position])->attlen == -1;
	Size not_null;

	if (count < RADIX_MIN_ROWS || (order->integer_widths[position] == 0 && !by_rank))
	{
		Comparison comparison = {order, position, order->ncolumns};

		qsort_arg(entries, count, sizeof(Entry), compare_rows, &comparison);
		return;
	}

	not_null = load_keys(order, entries, count, position);
	if (by_rank)
		rank_values(order, entries, not_null, position);
	sort_by_key(entries, not_null);
	if (position + 1 == order->ncolumns)
		return;

	for (Size start = 0, end = 0; start < not_null; start = end)
	{
		while (end < not_null && entries[end].key == entries[start].key)
			end++;
		if (end - start > 1)
			sort_by_columns(order, entries + start, end - start, position + 1);
	}
	sort_by_columns(order, entries + not_null, count - not_null, position + 1);
}

static void
create_bins(SinkSorter *sorter, int count)
{
	sorter->bins = MemoryContextAlloc(sorter->row_context, count * sizeof(Bin));
	sorter->nbins = count;
	for (int i = 0; i < count; i++)
	{
		sorter->bins[i] = (Bin){.arena.context = sorter->row_context, .capacity = 16};
		sorter->bins[i].entries = MemoryContextAlloc(sorter->row_context, sorter->bins[i].capacity * sizeof(Entry));
	}
}

static inline void
add_to_bin(Bin *bin, SinkRow *row)
{
	if (bin->count == bin->capacity)
	{
		bin->capacity *= 2;
		bin->entries = repalloc_huge(bin->entries, bin->capacity * sizeof(Entry));
	}
	bin->entries[bin->count++] = (Entry){integer_key(row->hash), row};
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
		return integer_key(row->hash);
	if (sink_row_nulls(row, order->desc)[order->columns[0]])
		return PG_UINT64_MAX;
	return column_key(row->values[order->columns[0]], order->integer_widths[0]);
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
	Entry *sample = sorter->bins->entries;
	Size count = sorter->bins->count;

	for (Size i = 0; i < count; i++)
		sample[i].key = leading_key(sorter->order, sample[i].row);
	sort_by_key(sample, count);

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
	sorter->used += bin->arena.used - before + sizeof(Entry);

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
	if (sorter->order->ncolumns == 0)
		sort_by_key(bin->entries, bin->count);
	else
		sort_by_columns(sorter->order, bin->entries, bin->count, 0);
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
