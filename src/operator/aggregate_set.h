/*
 * The aggregate functions of one operator, over many groups at once.
 *
 * During a batch a group has a "live" state: a block of live_size bytes, which
 * the operator allocates at a MAXALIGN boundary and fills with zeroes, and which
 * may point into the set's batch memory.  Zeroes are a group that has seen no
 * row.  Between batches a group has a stored state: bytes that hold no pointer
 * or OID, and that say what wrote them.
 *
 * All counts are at most VECTOR_ROWS.
 */
#ifndef STREAMING_AGGREGATE_SET_H
#define STREAMING_AGGREGATE_SET_H

#include "nodes/primnodes.h"

#include "vector/record.h"

typedef struct AggregateSet AggregateSet;

/*
 * "aggrefs" are Aggref nodes from the parser, and may be NIL.  In each, every
 * argument, direct argument and filter is a Const or a Var that reads input
 * column varattno - 1.  Without "use_native", PostgreSQL's own functions do all
 * the work, and the stored form differs.  Checks the current user's rights.
 * The set lives in the current context, across transactions.
 */
extern AggregateSet *aggregate_set_create(List *aggrefs, bool use_native);

/*
 * The same for rows with weights.  Each aggregate must be one that the second
 * function accepts for such rows.  The states cannot be merged.
 */
extern AggregateSet *aggregate_set_create_weighted(List *aggrefs);
extern bool aggregate_set_takes_weights(const Aggref *aggref, bool only_inserts);

/* Lets groups lack aggregates, which are then NULL.  Comes before any other use. */
extern void aggregate_set_allow_absence(AggregateSet *set);

extern Size aggregate_set_live_size(const AggregateSet *set);

/* Sets live states that are still zeroes from stored ones; skips those whose data is NULL. */
extern void aggregate_set_load(AggregateSet *set, char **live, const Bytes *stored, int count);

/* Adds row i to the group live[i], in order.  A group may occur many times. */
extern void aggregate_set_accumulate(AggregateSet *set, char **live, const Rows *rows);

/*
 * Can states be merged?  Where "need_merge" was asked before any other use,
 * they can: an aggregate with no combine function then keeps its inputs.
 */
extern bool aggregate_set_can_merge(const AggregateSet *set);
extern void aggregate_set_need_merge(AggregateSet *set);

/* Does the result not depend on the order of rows, rounding aside, and is merging cheap? */
extern bool aggregate_set_suits_panes(const AggregateSet *set);

/* Adds from[i] to into[i], leaving from[i] as it is.  A group may occur many times. */
extern void aggregate_set_merge(AggregateSet *set, char **into, char **from, int count);

/* The stored states, valid until the next call.  The live ones stay fit for use. */
extern void aggregate_set_store(AggregateSet *set, char **live, int count, Bytes *stored);

/*
 * Stored states for another set, in the current context.  Its aggregate i is this
 * set's places[i], or if that is negative, one that these groups lack.
 */
extern Bytes *aggregate_set_rearrange(AggregateSet *set, const Bytes *stored, int count, const int *places, int nplaces);

/*
 * Fills a vector from vector_create() for each aggregate, valid until the next
 * call.  This may destroy the live states, so store them first.
 */
extern void aggregate_set_finalize(AggregateSet *set, char **live, int count, Vector *results);

/* The same for the aggregates in [first, end) only. */
extern void aggregate_set_finalize_range(AggregateSet *set, int first, int end, char **live, int count, Vector *results);

/* What live states point into.  It may be given another parent that lasts as long as the set. */
extern MemoryContext aggregate_set_batch_memory(const AggregateSet *set);

/* Frees the batch memory, which voids all live states. */
extern void aggregate_set_reset(AggregateSet *set);

/* How aggregate i keeps its state: "native state", "transition state" or "input values". */
extern const char *aggregate_set_tier(const AggregateSet *set, int index);

/* Does aggregate i keep its inputs, of which it may refuse one when it is finalized? */
extern bool aggregate_set_replay_can_fail(const AggregateSet *set, int index);

/* The input column that filters aggregate i, or -1. */
extern int aggregate_set_filter_column(const AggregateSet *set, int index);

#endif
