/*
 * Column vectors: the form in which rows move between all stages.
 *
 * Vectors are dense: a filter copies the rows that pass.  A varlena in a
 * vector is never compressed, external or expanded, but it may have a short
 * header.  The value of a NULL is 0.
 */
#ifndef STREAMING_VECTOR_H
#define STREAMING_VECTOR_H

#include "access/tupdesc.h"
#include "miscadmin.h"

#define VECTOR_ROWS 1024

typedef struct Vector
{
	Datum *values;						 /* NULL for a column that nothing reads */
	bool *nulls;						 /* may be NULL when no value is NULL */
	const struct Dictionary *dictionary; /* mostly NULL */
} Vector;

#define DICTIONARY_MAX_ENTRIES 256

/*
 * A second view of a vector's values, which lets work be done once for each
 * that differs.  Whoever changes or moves the values must drop it.
 */
typedef struct Dictionary
{
	Vector entries; /* perhaps NULL, and perhaps not distinct */
	int count;
	int all_used_by;	/* so many leading rows use every entry; 0 if unknown */
	const uint8 *codes; /* each row's entry */
} Dictionary;

typedef struct Rows
{
	int count; /* at most VECTOR_ROWS */
	int ncolumns;
	Vector *columns;
	const int64 *weights; /* see weights.h; never 0, and NULL if all are 1 */
} Rows;

/* Embedded in whatever takes rows.  They are valid only during the call. */
typedef struct RowConsumer
{
	void (*push)(struct RowConsumer *self, const Rows *rows);
} RowConsumer;

static inline bool
vector_is_null(const Vector *vector, int row)
{
	return vector->nulls != NULL && vector->nulls[row];
}

static inline bool
vectors_have_null(const Vector *vectors, int count, int row)
{
	for (int i = 0; i < count; i++)
	{
		if (vector_is_null(&vectors[i], row))
			return true;
	}
	return false;
}

/* Passes rows on, unless there are none. */
static inline void
rows_push(RowConsumer *consumer, const Rows *rows)
{
	check_stack_depth();
	if (rows->count > 0)
		consumer->push(consumer, rows);
}

/* Room for VECTOR_ROWS values and nulls, in the current context. */
extern Vector vector_create(void);

extern Vector vector_of_nulls(void);

/* Some of a descriptor's columns, counted from 0. */
extern TupleDesc column_range(TupleDesc columns, int first, int count);

static inline TupleDesc
leading_columns(TupleDesc columns, int count)
{
	return column_range(columns, 0, count);
}

/* A copy with one more column. */
extern TupleDesc with_bigint_column(TupleDesc columns, const char *name);

/* No rows yet, and a vector_create() for each column. */
extern Rows *rows_create(int ncolumns);

/*
 * Copies the given rows of "from" into "room", which came from vector_create(),
 * and returns a view of the result.  What the values point to is not copied.
 */
extern Vector vector_gather(const Vector *from, const uint16 *rows, int count, const Vector *room);

/* Gives each row the value that its code has. */
extern void dictionary_spread(const Datum *restrict by_code, const uint8 *restrict codes, int count, Datum *restrict values);

/* A datum in the form that vectors hold; a copy only if it had another. */
extern Datum vector_flatten(Datum value, int16 typlen);

/*
 * Collects single rows, with copies of their values, and pushes them on as
 * vectors.  Wide rows make shorter vectors, which bounds its memory.
 */
typedef struct RowBuffer RowBuffer;

extern RowBuffer *row_buffer_create(TupleDesc desc, RowConsumer *consumer);
extern void row_buffer_add(RowBuffer *buffer, const Datum *values, const bool *nulls);
extern void row_buffer_flush(RowBuffer *buffer);

#endif
