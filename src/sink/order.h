/*
 * An order of a sink's rows, and sorting by it in memory.
 */
#ifndef STREAMING_SINK_ORDER_H
#define STREAMING_SINK_ORDER_H

#include "utils/sortsupport.h"

#include "sink/row.h"

/* Ascending with NULLs last by some columns; with no column, by the rows' hashes. */
typedef struct SinkOrder
{
	TupleDesc desc;
	int ncolumns;
	int *columns;
	Oid *operators;
	SortSupport support;
	int *integer_widths; /* in bytes, where a column orders as a signed integer; else 0 */
} SinkOrder;

extern SinkOrder *sink_order_create(TupleDesc desc, const int *columns, int ncolumns);

/* Compares by the order's columns from position "first" to before "end". */
static inline int
sink_order_compare(const SinkOrder *order, const SinkRow *a, const SinkRow *b, int first, int end)
{
	for (int i = first; i < end; i++)
	{
		int column = order->columns[i];
		int result = ApplySortComparator(a->values[column], sink_row_nulls(a, order->desc)[column],
										 b->values[column], sink_row_nulls(b, order->desc)[column],
										 &order->support[i]);

		if (result != 0)
			return result;
	}
	return 0;
}

static inline bool
sink_order_ties(const SinkOrder *order, const SinkRow *a, const SinkRow *b)
{
	return a->hash == b->hash && sink_order_compare(order, a, b, 0, order->ncolumns) == 0;
}

typedef struct SortEntry
{
	uint64 key; /* of the column being sorted by */
	SinkRow *row;
} SortEntry;

static inline uint64
sort_key_of_integer(int64 value)
{
	return (uint64) value ^ (UINT64CONST(1) << 63);
}

static inline uint64
sort_key_of_datum(Datum value, int width)
{
	if (width == 8)
		return sort_key_of_integer(DatumGetInt64(value));
	return sort_key_of_integer(width == 4 ? DatumGetInt32(value) : DatumGetInt16(value));
}

/* For an order with no column, the keys must be those of the rows' hashes. */
extern void sink_order_sort(const SinkOrder *order, SortEntry *entries, Size count);

extern void sort_entries_by_key(SortEntry *entries, Size count);

#endif
