/*
 * Sorting rows in memory: by radix where a column orders as an integer, or by its
 * values' ranks.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "runtime/compat.h"
#include "sink/order.h"

#define RADIX_BITS 11
#define RADIX_BUCKETS (1 << RADIX_BITS)
#define RADIX_MIN_ROWS 256

typedef struct Comparison
{
	const SinkOrder *order;
	int first;
	int end;
} Comparison;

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
	uint64 x = ((const SortEntry *) a)->key;
	uint64 y = ((const SortEntry *) b)->key;

	return (x > y) - (x < y);
}

static int
compare_rows(const void *a, const void *b, void *argument)
{
	const Comparison *comparison = argument;

	CHECK_FOR_INTERRUPTS();
	return sink_order_compare(comparison->order, ((const SortEntry *) a)->row, ((const SortEntry *) b)->row,
							  comparison->first, comparison->end);
}

/* Makes a pass only for the digits in which keys differ. */
void
sort_entries_by_key(SortEntry *entries, Size count)
{
	SortEntry *from = entries;
	SortEntry *to;
	SortEntry *spare;
	uint64 least = PG_UINT64_MAX;
	uint64 greatest = 0;

	if (count < RADIX_MIN_ROWS)
	{
		qsort(entries, count, sizeof(SortEntry), compare_keys);
		return;
	}

	for (Size i = 0; i < count; i++)
	{
		least = Min(least, entries[i].key);
		greatest = Max(greatest, entries[i].key);
	}

	to = spare = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(SortEntry));
	for (int shift = 0; shift < 64 && (greatest - least) >> shift != 0; shift += RADIX_BITS)
	{
		Size starts[RADIX_BUCKETS + 1] = {0};
		SortEntry *filled = to;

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
		memcpy(entries, from, count * sizeof(SortEntry));
	pfree(spare);
}

/* Sets the keys from an integer column, or to a varlena's hash, and moves NULLs to the end; returns where they start. */
static Size
load_keys(const SinkOrder *order, SortEntry *entries, Size count, int position)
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
			entries[i++].key = sort_key_of_datum(value, width);
	}
	return count;
}

static inline bool
same_image(const SortEntry *a, const SortEntry *b, int column)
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
rank_values(const SinkOrder *order, SortEntry *entries, Size count, int position)
{
	Comparison comparison = {order, position, position + 1};
	SortEntry *values = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(SortEntry)); /* keyed by their number */
	uint64 *ranks;
	Size nvalues = 0;
	uint64 rank = 0;

	sort_entries_by_key(entries, count);
	for (Size i = 0; i < count; i++)
	{
		if (i == 0 || !same_image(&entries[i - 1], &entries[i], order->columns[position]))
		{
			values[nvalues] = (SortEntry){nvalues, entries[i].row};
			nvalues++;
		}
		entries[i].key = nvalues - 1;
	}

	qsort_arg(values, nvalues, sizeof(SortEntry), compare_rows, &comparison);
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
sort_by_columns(const SinkOrder *order, SortEntry *entries, Size count, int position)
{
	bool by_rank = position + 1 < order->ncolumns && TupleDescAttr(order->desc, order->columns[position])->attlen == -1;
	Size not_null;

	if (count < RADIX_MIN_ROWS || (order->integer_widths[position] == 0 && !by_rank))
	{
		Comparison comparison = {order, position, order->ncolumns};

		qsort_arg(entries, count, sizeof(SortEntry), compare_rows, &comparison);
		return;
	}

	not_null = load_keys(order, entries, count, position);
	if (by_rank)
		rank_values(order, entries, not_null, position);
	sort_entries_by_key(entries, not_null);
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

void
sink_order_sort(const SinkOrder *order, SortEntry *entries, Size count)
{
	if (order->ncolumns == 0)
		sort_entries_by_key(entries, count);
	else
		sort_by_columns(order, entries, count, 0);
}
