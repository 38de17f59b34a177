/*
 * Computing aggregates anew, from entries of a bag or from partial states.
 */
#ifndef STREAMING_KEPT_FOLD_H
#define STREAMING_KEPT_FOLD_H

#include "operator/aggregate_set.h"
#include "operator/bag.h"

/* How the aggregates take a row of which there are many copies. */
typedef enum Copies
{
	COPIES_IGNORED,
	COPIES_DOUBLED, /* by merging its state with itself */
	COPIES_REPEATED
} Copies;

typedef struct Fold Fold;

/* The set reads the bag's rows, which have "ncolumns". */
extern Fold *fold_create(AggregateSet *set, Bag *bag, int ncolumns, Copies copies);

extern AggregateSet *fold_set(const Fold *fold);

/* Resets the set, and gives up to VECTOR_ROWS live states that have seen no row. */
extern char **fold_begin(Fold *fold, int count);

/*
 * Adds to each live state the entries of its key from low[i] to high[i], at most
 * "limit" of them.  "counts", unless it is NULL, gets how many there were.
 */
extern void fold_ranges(Fold *fold, const Records *keys, const int64 *low, const int64 *high, int64 limit, int64 *counts);

/* Merges a stored state into a live one. */
extern void fold_stored(Fold *fold, int index, Bytes stored);

#endif
