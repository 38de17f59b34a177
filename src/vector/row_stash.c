/*
 * Copies of rows, packed into full vectors.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "runtime/compat.h"
#include "vector/row_stash.h"

#define VALUE_BLOCK_BYTES ((Size) 32 * 1024)

struct RowStash
{
	TupleDesc desc;
	MemoryContext memory;
	List *vectors; /* Rows pointers */
	int64 count;
	Size bytes;
	char *free_space; /* for values that are passed by reference */
	Size free_bytes;
	Rows slice;
};

RowStash *
row_stash_create(TupleDesc desc)
{
	RowStash *stash = palloc0(sizeof(RowStash));

	stash->desc = desc;
	stash->memory = AllocSetContextCreate(CurrentMemoryContext, "streaming held rows", ALLOCSET_DEFAULT_SIZES);
	stash->slice.columns = palloc(desc->natts * sizeof(Vector));
	return stash;
}

static inline Datum
copy_value(RowStash *stash, Datum value, int16 typlen)
{
	Size size = typlen == -1 ? VARSIZE_ANY(DatumGetPointer(value)) : datumGetSize(value, false, typlen);
	Size room = MAXALIGN(size);

	if (room > stash->free_bytes)
	{
		stash->free_bytes = Max(room, VALUE_BLOCK_BYTES);
		stash->free_space = palloc(stash->free_bytes);
	}

	char *copy = memcpy(stash->free_space, DatumGetPointer(value), size);

	stash->free_space += room;
	stash->free_bytes -= room;
	stash->bytes += room;
	return PointerGetDatum(copy);
}

static void
append_column(RowStash *stash, Form_pg_attribute attribute, Vector *to, int at, const Vector *from, int first, int count)
{
	if (to->values == NULL)
		to->values = palloc(VECTOR_ROWS * sizeof(Datum));
	if (from->nulls != NULL)
	{
		if (to->nulls == NULL)
			to->nulls = palloc0(VECTOR_ROWS * sizeof(bool));
		memcpy(to->nulls + at, from->nulls + first, count * sizeof(bool));
	}
	stash->bytes += count * sizeof(Datum);
	if (attribute->attbyval)
	{
		memcpy(to->values + at, from->values + first, count * sizeof(Datum));
		return;
	}
	for (int i = 0; i < count; i++)
		to->values[at + i] = vector_is_null(from, first + i) ? (Datum) 0 : copy_value(stash, from->values[first + i], attribute->attlen);
}

static Rows *
vector_with_room(RowStash *stash)
{
	if (stash->count % VECTOR_ROWS == 0)
	{
		Rows *rows = palloc(sizeof(Rows));

		*rows = (Rows){.ncolumns = stash->desc->natts, .columns = palloc0(stash->desc->natts * sizeof(Vector))};
		stash->vectors = lappend(stash->vectors, rows);
		stash->bytes += sizeof(Rows);
	}
	return llast(stash->vectors);
}

bool
row_stash_fits(const RowStash *stash, const Rows *rows)
{
	const Rows *last = stash->count > 0 ? llast(stash->vectors) : rows;

	for (int i = 0; i < Min(rows->ncolumns, last->ncolumns); i++)
	{
		if ((rows->columns[i].values == NULL) != (last->columns[i].values == NULL))
			return false;
	}
	return true;
}

/* A vector gets weights with the first row that has one. */
static void
append_weights(RowStash *stash, Rows *to, const Rows *from, int first, int count)
{
	int64 *weights = unconstify(int64 *, to->weights);

	if (weights == NULL)
	{
		to->weights = weights = palloc(VECTOR_ROWS * sizeof(int64));
		stash->bytes += VECTOR_ROWS * sizeof(int64);
		for (int i = 0; i < VECTOR_ROWS; i++)
			weights[i] = 1;
	}
	memcpy(weights + to->count, from->weights + first, count * sizeof(int64));
}

void
row_stash_add(RowStash *stash, const Rows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(stash->memory);

	for (int first = 0; first < rows->count;)
	{
		Rows *last = vector_with_room(stash);
		int count = Min(rows->count - first, VECTOR_ROWS - last->count);

		for (int i = 0; i < Min(rows->ncolumns, last->ncolumns); i++)
		{
			if (rows->columns[i].values != NULL)
				append_column(stash, TupleDescAttr(stash->desc, i), &last->columns[i], last->count, &rows->columns[i], first, count);
		}
		if (rows->weights != NULL)
			append_weights(stash, last, rows, first, count);
		last->count += count;
		stash->count += count;
		first += count;
	}
	MemoryContextSwitchTo(caller);
}

void
row_stash_reset(RowStash *stash)
{
	MemoryContextReset(stash->memory);
	*stash = (RowStash){.desc = stash->desc, .memory = stash->memory, .slice = stash->slice};
}

int64
row_stash_count(const RowStash *stash)
{
	return stash->count;
}

Size
row_stash_bytes(const RowStash *stash)
{
	return stash->bytes;
}

const Rows *
row_stash_read(RowStash *stash, int64 first, int64 end)
{
	const Rows *rows = list_nth(stash->vectors, (int) (first / VECTOR_ROWS));
	int at = (int) (first % VECTOR_ROWS);

	return rows_slice(rows, at, (int) Min(end - first, rows->count - at), &stash->slice);
}

const Rows *
rows_slice(const Rows *rows, int first, int count, Rows *slice)
{
	for (int i = 0; i < rows->ncolumns; i++)
	{
		const Vector *column = &rows->columns[i];

		slice->columns[i] = column->values == NULL ? *column : (Vector){column->values + first, column->nulls != NULL ? column->nulls + first : NULL};
	}
	slice->ncolumns = rows->ncolumns;
	slice->count = count;
	slice->weights = rows->weights != NULL ? rows->weights + first : NULL;
	return slice;
}
