/*
 * Copies, compares and hashes single rows.
 */
#include "postgres.h"

#include <limits.h>

#include "common/hashfn.h"
#include "utils/datum.h"

#include "runtime/compat.h"
#include "sink/row.h"

#define ARENA_MIN_BLOCK 512
#define ARENA_MAX_BLOCK (64 * 1024)

static inline Size
fixed_size(TupleDesc desc)
{
	return MAXALIGN(offsetof(SinkRow, values) + desc->natts * (sizeof(Datum) + sizeof(bool)));
}

static inline Size
value_size(Datum value, int16 length)
{
	if (length == -1)
		return VARSIZE_ANY(DatumGetPointer(value));
	return datumGetSize(value, false, length);
}

static inline void *
arena_allocate(SinkArena *arena, Size size)
{
	void *result;

	if (size > arena->left)
	{
		Size block = Min(Max(arena->used, ARENA_MIN_BLOCK), ARENA_MAX_BLOCK);

		arena->left = size > block / 4 ? size : block;
		arena->free = MemoryContextAllocHuge(arena->context, arena->left);
	}
	result = arena->free;
	arena->free += size;
	arena->left -= size;
	arena->used += size;
	return result;
}

SinkRow *
sink_row_create(TupleDesc desc)
{
	return palloc0(fixed_size(desc));
}

SinkRow *
sink_row_copy(const SinkRow *row, TupleDesc desc, SinkArena *arena)
{
	const bool *nulls = sink_row_nulls(row, desc);
	Size size = fixed_size(desc);
	SinkRow *copy;
	char *next;

	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attbyval && !nulls[i])
			size += MAXALIGN(value_size(row->values[i], TupleDescAttr(desc, i)->attlen));

	copy = arena_allocate(arena, size);
	memcpy(copy, row, fixed_size(desc));
	next = (char *) copy + fixed_size(desc);

	for (int i = 0; next < (char *) copy + size; i++)
		if (!TupleDescAttr(desc, i)->attbyval && !nulls[i])
		{
			Size length = value_size(row->values[i], TupleDescAttr(desc, i)->attlen);

			memcpy(next, DatumGetPointer(row->values[i]), length);
			copy->values[i] = PointerGetDatum(next);
			next += MAXALIGN(length);
		}
	return copy;
}

bool
sink_row_image_equal(const SinkRow *a, const SinkRow *b, TupleDesc desc, const int *columns, int count)
{
	const bool *a_nulls = sink_row_nulls(a, desc);
	const bool *b_nulls = sink_row_nulls(b, desc);

	for (int i = 0; i < count; i++)
	{
		int column = columns ? columns[i] : i;
		Form_pg_attribute attribute = TupleDescAttr(desc, column);

		if (a_nulls[column] != b_nulls[column])
			return false;
		if (!a_nulls[column] && a->values[column] != b->values[column] &&
			!datum_image_eq(a->values[column], b->values[column], attribute->attbyval, attribute->attlen))
			return false;
	}
	return true;
}

int32
sink_row_image_hash(const SinkRow *row, TupleDesc desc, const int *columns, int count)
{
	const bool *nulls = sink_row_nulls(row, desc);
	uint32 hash = 0;

	for (int i = 0; i < count; i++)
	{
		int column = columns ? columns[i] : i;
		Form_pg_attribute attribute = TupleDescAttr(desc, column);

		hash = hash_combine(hash, nulls[column] ? 0 : datum_image_hash(row->values[column], attribute->attbyval, attribute->attlen));
	}
	return (int32) hash;
}

void
sink_rows_grow(SinkRows *rows)
{
	Size size;

	if (rows->capacity > INT_MAX / 2)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot hold more than %d rows with the same key", rows->capacity));

	rows->capacity = Max(16, rows->capacity * 2);
	size = rows->capacity * sizeof(SinkRow *);
	rows->items = rows->items ? repalloc_huge(rows->items, size) : palloc(size);
}
