/*
 * Single rows, of a batch or of the table, in the types of SinkTarget.desc.
 */
#ifndef STREAMING_SINK_ROW_H
#define STREAMING_SINK_ROW_H

#include "access/tupdesc.h"
#include "storage/itemptr.h"

typedef struct SinkRow
{
	int32 hash; /* where rows are ordered by one */
	union
	{
		Oid relid;	  /* for a row of the table: the relation that holds it */
		int32 weight; /* for a row of a SINK_WEIGHTED batch */
	};
	ItemPointerData tid;				 /* its place in that relation */
	bool is_removal;					 /* only its key is set, and it stands for no row */
	Datum values[FLEXIBLE_ARRAY_MEMBER]; /* the null flags follow */
} SinkRow;

static inline bool *
sink_row_nulls(const SinkRow *row, TupleDesc desc)
{
	return (bool *) (row->values + desc->natts);
}

/* Holds copies of rows, with less overhead than a palloc for each. */
typedef struct SinkArena
{
	MemoryContext context;
	char *free;
	Size left;
	Size used;
} SinkArena;

/* A growing array, in the context that was current when it was first added to. */
typedef struct SinkRows
{
	SinkRow **items;
	int count;
	int capacity;
} SinkRows;

/* A zeroed row in the current context. */
extern SinkRow *sink_row_create(TupleDesc desc);
extern SinkRow *sink_row_copy(const SinkRow *row, TupleDesc desc, SinkArena *arena);

/* Compare and hash the binary images of some columns; of all, if "columns" is NULL. */
extern bool sink_row_image_equal(const SinkRow *a, const SinkRow *b, TupleDesc desc, const int *columns, int count);
extern int32 sink_row_image_hash(const SinkRow *row, TupleDesc desc, const int *columns, int count);

extern void sink_rows_grow(SinkRows *rows);

static inline void
sink_rows_add(SinkRows *rows, SinkRow *row)
{
	if (rows->count == rows->capacity)
		sink_rows_grow(rows);
	rows->items[rows->count++] = row;
}

#endif
