/*
 * Compares wanted and found rows as multisets of binary images, so that types
 * need no equality, and a change that equality overlooks is still written.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "sink/difference.h"

typedef struct HashedRow
{
	int32 hash;
	SinkRow *row; /* NULL once it is matched */
} HashedRow;

static int
compare_hashes(const void *a, const void *b)
{
	int32 x = ((const HashedRow *) a)->hash;
	int32 y = ((const HashedRow *) b)->hash;

	return (x > y) - (x < y);
}

static HashedRow *
sort_by_image(SinkSlice rows, TupleDesc desc)
{
	HashedRow *sorted = MemoryContextAllocHuge(CurrentMemoryContext, rows.count * sizeof(HashedRow));

	for (int i = 0; i < rows.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		sorted[i] = (HashedRow){sink_row_image_hash(rows.items[i], desc, NULL, desc->natts), rows.items[i]};
	}
	qsort(sorted, rows.count, sizeof(HashedRow), compare_hashes);
	return sorted;
}

/* Moves an item to the end of the slice, and shortens the slice to leave it out. */
static inline void
set_aside(SinkSlice *rows, int position)
{
	SinkRow *row = rows->items[position];

	rows->items[position] = rows->items[--rows->count];
	rows->items[rows->count] = row;
}

/* Sets aside the rows that both slices have. */
static void
cancel_equal_rows(SinkSlice *wanted, SinkSlice *found, TupleDesc desc)
{
	HashedRow *left = sort_by_image(*wanted, desc);
	HashedRow *right = sort_by_image(*found, desc);
	int nleft = wanted->count;
	int nright = found->count;
	int unmatched = 0;
	int start = 0;

	for (int i = 0; i < nleft; i++)
	{
		bool matched = false;

		CHECK_FOR_INTERRUPTS();
		while (start < nright && (right[start].row == NULL || right[start].hash < left[i].hash))
			start++;
		for (int j = start; !matched && j < nright && right[j].hash == left[i].hash; j++)
			if (right[j].row != NULL && sink_row_image_equal(left[i].row, right[j].row, desc, NULL, desc->natts))
			{
				found->items[--found->count] = right[j].row;
				right[j].row = NULL;
				matched = true;
			}
		wanted->items[matched ? --wanted->count : unmatched++] = left[i].row;
	}

	unmatched = 0;
	for (int j = 0; j < nright; j++)
		if (right[j].row != NULL)
			found->items[unmatched++] = right[j].row;
	pfree(left);
	pfree(right);
}

static bool
apply_one_key(SinkDifference *difference, SinkSlice wanted, SinkSlice found, SinkRows *missing)
{
	SinkWriter *writer = difference->writer;
	TupleDesc desc = difference->desc;

	for (int i = wanted.count - 1; i >= 0; i--)
		if (wanted.items[i]->is_removal)
			set_aside(&wanted, i);

	if (wanted.count == 1 && found.count == 1)
		return sink_row_image_equal(wanted.items[0], found.items[0], desc, NULL, desc->natts) ||
			   writer->update(writer, found.items[0], wanted.items[0]);

	if (wanted.count > 0 && found.count > 0)
		cancel_equal_rows(&wanted, &found, desc);

	/* Deletes go first, to make room under a unique constraint. */
	for (int i = found.count - 1; i >= 0; i--)
	{
		CHECK_FOR_INTERRUPTS();
		if (i >= wanted.count ? !writer->delete (writer, found.items[i]) : !writer->update(writer, found.items[i], wanted.items[i]))
			return false;
	}
	for (int i = found.count; i < wanted.count; i++)
		sink_rows_add(missing, wanted.items[i]);
	return true;
}

/* Takes the rows that have the model's key out of a slice. */
static SinkSlice
take_key(SinkDifference *difference, SinkSlice *rows, const SinkRow *model)
{
	int before = rows->count;

	CHECK_FOR_INTERRUPTS();
	for (int i = before - 1; i >= 0; i--)
		if (rows->items[i] == model || difference->same_key(difference, model, rows->items[i]))
			set_aside(rows, i);
	return (SinkSlice){rows->items + rows->count, before - rows->count};
}

bool
sink_difference_apply(SinkDifference *difference, SinkSlice wanted, SinkSlice found, SinkRows *missing)
{
	if (difference->same_key == NULL)
		return apply_one_key(difference, wanted, found, missing);

	while (wanted.count > 0)
	{
		const SinkRow *model = wanted.items[0];

		if (!apply_one_key(difference, take_key(difference, &wanted, model), take_key(difference, &found, model), missing))
			return false;
	}
	return !difference->deletes_other_keys || apply_one_key(difference, wanted, found, missing);
}
