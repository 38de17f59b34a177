/*
 * Turns the rows that the table has into those that are wanted, with few writes.
 */
#ifndef STREAMING_SINK_DIFFERENCE_H
#define STREAMING_SINK_DIFFERENCE_H

#include "sink/writer.h"

/* Part of an array of rows. */
typedef struct SinkSlice
{
	SinkRow **items;
	int count;
} SinkSlice;

typedef struct SinkDifference
{
	TupleDesc desc;
	SinkWriter *writer;

	/* NULL if all rows that are compared have the same key. */
	bool (*same_key)(struct SinkDifference *self, const SinkRow *a, const SinkRow *b);

	/* Are found rows deleted even if no wanted row or removal has their key? */
	bool deletes_other_keys;
} SinkDifference;

/*
 * Leaves rows that are already right, updates others to a wanted row with the
 * same key, and deletes the rest.  Wanted rows that the caller has yet to
 * insert are added to "missing".  Reorders both slices.
 *
 * Returns false, part way, if a found row has changed: flush the writer, find
 * the rows again, and start over.
 */
extern bool sink_difference_apply(SinkDifference *difference, SinkSlice wanted, SinkSlice found, SinkRows *missing);

#endif
