/*
 * Aggregates that share a bag of their input rows for each group.
 */
#ifndef STREAMING_KEPT_INPUTS_H
#define STREAMING_KEPT_INPUTS_H

#include "operator/kept_results.h"
#include "operator/scratch.h"

#define KEPT_INPUTS_STORES 2

typedef struct KeptInputs KeptInputs;

typedef struct KeptInputsSpec
{
	List *aggrefs;
	List *places; /* of each one's result, among all that are kept */
	TupleDesc input;
	int nkeys;
	bool use_native;
	bool has_trees;		 /* the aggregates' states can be merged in any order */
	bool ignores_copies; /* a second copy of a row changes no result */
} KeptInputsSpec;

/* Adds its stores to "state". */
extern KeptInputs *kept_inputs_create(const KeptInputsSpec *spec, OperatorState *state);

extern void kept_inputs_add(KeptInputs *inputs, const Rows *rows);
extern void kept_inputs_settle(KeptInputs *inputs);

/* Sets the results of its aggregates where they may have changed. */
extern void kept_inputs_update(KeptInputs *inputs, KeptResults *results);

extern void kept_inputs_end_batch(KeptInputs *inputs);

/* Its two stores' StateReaders. */
extern List *kept_inputs_readers(const KeptInputs *inputs);

#endif
