/*
 * Sorts rows in bounded memory.
 */
#ifndef STREAMING_SINK_SORTER_H
#define STREAMING_SINK_SORTER_H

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

typedef struct SinkSorter SinkSorter;

/* This process's sink is so many tables, whose sorts share the memory of one's. */
extern void sink_divide_sorts(int count);

/* "sharers" is how many sorters the sink has at a time. */
extern SinkSorter *sink_sorter_create(const SinkOrder *order, int sharers);

/* Copies the row. */
extern void sink_sorter_add(SinkSorter *sorter, const SinkRow *row);

/* Ends the adding, and starts to read from the first row; may be called again. */
extern void sink_sorter_rewind(SinkSorter *sorter);

/* The next row, or NULL.  It is valid until the next call. */
extern SinkRow *sink_sorter_next(SinkSorter *sorter);

/* The row that was just read, made to last as long as both the sorter and the arena. */
extern SinkRow *sink_sorter_keep(SinkSorter *sorter, SinkRow *row, SinkArena *arena);

extern void sink_sorter_end(SinkSorter *sorter);

#endif
