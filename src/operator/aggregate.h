/*
 * GROUP BY.
 *
 * Input rows are the keys, then the aggregates' arguments.  Output rows are the
 * keys, then the aggregates' results.
 */
#ifndef STREAMING_AGGREGATE_H
#define STREAMING_AGGREGATE_H

#include "operator/aggregate_set.h"
#include "operator/expiry.h"
#include "operator/input_check.h"
#include "operator/window_shape.h"

/* When a group is output. */
typedef enum Emission
{
	EMIT_FINAL,	  /* once, as it is evicted */
	EMIT_CHANGED, /* in each batch that changes it */
	EMIT_ALL	  /* in each batch */
} Emission;

typedef struct AggregateSpec
{
	TupleDesc key;
	TupleDesc input;
	AggregateSet *set;
	int naggregates;
	Emission emission;
	Expiry expiry;
	bool is_checked;	/* see input_check.h; there are no panes then */
	bool replays_early; /* with EMIT_FINAL: kept inputs must fail in the batch that brings them */

	/*
	 * With EMIT_CHANGED, or NULL: gets the key of each group that changes, for
	 * a fragment that may not pass its new row on.
	 */
	RowConsumer *superseded;

	/* DistinctInput pointers.  The set reads their marks as columns after the input's. */
	List *distinct_inputs;

	/*
	 * For grouping sets, a Bitmapset of the keys that each one uses.  The last
	 * key is then the set's number, which the operator fills in.
	 */
	List *grouping_sets;

	/*
	 * If not NULL, the input's windows are the panes of this shape, and are
	 * folded into its windows.  One of the two key positions may be -1.
	 */
	const WindowShape *folded;
	int window_start_key;
	int window_end_key;

	/* If not NULL, rows have weights, and the set has only some of the aggregates: see group_changes.h. */
	struct WeightedAggregates *weighted;
} AggregateSpec;

extern Operator *aggregate_create(const AggregateSpec *spec, RowConsumer *output);

/*
 * A second input, for states that can be merged: the keys, a stored state as a
 * bytea, and as a bigint how many rows that stands for.
 */
extern RowConsumer *aggregate_state_input(Operator *self);

/* For an operator that is checked. */
extern InputCheck *aggregate_input_check(Operator *self);

/* Gives each grouping by nothing its group in this batch, whether or not rows come. */
extern void aggregate_add_empty_groups(Operator *self);

/*
 * The same over sessions.  The last two keys are the start and the end: of a
 * row's own span in the input, and of its session in the output.
 */
extern Operator *session_create(const AggregateSpec *spec, RowConsumer *output);

/* With EMIT_CHANGED, it finds only the rows that fail in a session of their own.  "set" is a second one, like the operator's. */
extern InputCheck *session_input_check(Operator *self, AggregateSet *set);

#endif
