/*
 * The aggregates of a weighted GROUP BY that cannot subtract.
 *
 * They keep each group's inputs, and its last results, in stores of their own.
 * In a batch the operator gives them all its rows, settles them, asks for the
 * results of each group that the rows touched, and ends the batch.
 */
#ifndef STREAMING_KEPT_H
#define STREAMING_KEPT_H

#include "operator/operator.h"

typedef struct KeptAggregates KeptAggregates;

/*
 * "aggrefs" and "use_native" are as for aggregate_set_create().  The input starts
 * with the group's keys, of which there may be none.  Adds stores to "state",
 * up to OPERATOR_MAX_STORES in all, so the operator must have added its own.
 */
extern KeptAggregates *kept_create(List *aggrefs, TupleDesc input, int nkeys, bool use_native, OperatorState *state);

/* Takes weighted input rows, in any order. */
extern void kept_add(KeptAggregates *kept, const Rows *rows);

/* Comes after the batch's last rows, and before its first results. */
extern void kept_settle(KeptAggregates *kept);

/*
 * For "count" groups, each at most once in a batch: fills a vector from
 * vector_create() for each aggregate in "before", with what the last call for
 * the group put in "after", and in "after" with its results now.  Both are valid
 * until the next call.  A group with "is_gone" is forgotten.  What it has in
 * "after" is undefined, and so is what a new group has in "before".  Any other
 * group without rows has the results of aggregates over no rows.
 */
extern void kept_update(KeptAggregates *kept, const Vector *keys, int count, const bool *is_gone, Vector *before, Vector *after);

/* Frees what the batch took. */
extern void kept_end_batch(KeptAggregates *kept);

/* For explain: how aggregate "index" is kept. */
extern const char *kept_method(const KeptAggregates *kept, int index);

/* For read_state: a StateReader for each of its stores. */
extern List *kept_readers(const KeptAggregates *kept);

#endif
