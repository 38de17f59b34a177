/*
 * DISTINCT inside aggregates that subtract: a count for each group and value.
 */
#ifndef STREAMING_KEPT_DISTINCT_H
#define STREAMING_KEPT_DISTINCT_H

#include "nodes/primnodes.h"

#include "operator/kept_results.h"

typedef struct KeptDistinct KeptDistinct;

/* It will add at most "max_stores". */
extern KeptDistinct *kept_distinct_begin(TupleDesc input, int nkeys, int max_stores);

/* Takes on an aggregate whose result is at "place", or returns false if it cannot. */
extern bool kept_distinct_offer(KeptDistinct *distinct, Aggref *aggref, int place);

/* Adds its stores to "state".  Returns NULL if it has taken on no aggregate. */
extern KeptDistinct *kept_distinct_complete(KeptDistinct *distinct, OperatorState *state);

extern void kept_distinct_add(KeptDistinct *distinct, const Rows *rows);

/* Sets the results of its aggregates. */
extern void kept_distinct_update(KeptDistinct *distinct, KeptResults *results);

extern void kept_distinct_end_batch(KeptDistinct *distinct);

/* A StateReader for each store. */
extern List *kept_distinct_readers(const KeptDistinct *distinct);

#endif
