/*
 * DISTINCT inside an aggregate, as a filter before it.
 *
 * Each group's values are entries of a store of their own, so a batch costs its
 * own rows however many values the group has.
 */
#ifndef STREAMING_DISTINCT_INPUTS_H
#define STREAMING_DISTINCT_INPUTS_H

#include "operator/expiry.h"

#define MAX_DISTINCT_INPUTS (OPERATOR_MAX_STORES - 1)

/* Positions among the input's columns. */
typedef struct DistinctInput
{
	int value;
	int filter; /* -1 for none */
} DistinctInput;

typedef struct DistinctInputs DistinctInputs;

/* Adds a store to "state" for each DistinctInput.  The input starts with the group's keys. */
extern DistinctInputs *distinct_inputs_create(List *inputs, TupleDesc columns, int nkeys, Expiry expiry, OperatorState *state);

/* The rows, with a further column for each input: is this the first time that its group has the value? */
extern const Rows *distinct_inputs_mark(DistinctInputs *distinct, const Rows *rows);

/* The same for a dry run, which changes no store.  Its rows count as seen until it is ended. */
extern const Rows *distinct_inputs_try(DistinctInputs *distinct, const Rows *rows);
extern void distinct_inputs_end_trial(DistinctInputs *distinct);

#endif
