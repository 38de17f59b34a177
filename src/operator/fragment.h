/*
 * A fragment: the stateless SQL between sources, stateful operators and the sink.
 *
 * It runs as vector steps if it has them and their lookups suit the batch.
 * Otherwise its input is collected, and PostgreSQL runs its SELECT over that.
 */
#ifndef STREAMING_FRAGMENT_H
#define STREAMING_FRAGMENT_H

#include "nodes/parsenodes.h"

#include "operator/operator.h"
#include "vector/meter.h"

typedef struct FragmentInput
{
	const char *name; /* of the named tuplestore that the query reads */
	TupleDesc columns;
	Bitmapset *used;   /* positions from 0 */
	bool numbered;	   /* is the last column not the input's own, but for its rows' numbers? */
	int weight_column; /* if the fragment is weighted: one that is not the input's own, but for its weights */
} FragmentInput;

typedef struct FragmentSpec
{
	Query *query;
	TupleDesc columns;
	int ninputs;
	FragmentInput *inputs;
	bool weighted;			/* does the query select the weights, after its "columns"? */
	bool runs_without_rows; /* can it give rows for empty inputs? */
	RowConsumer *steps;		/* for a single input; or NULL */
	Meter *meter;			/* for the work that PostgreSQL does */
	List *lookups;			/* those among the steps */
} FragmentSpec;

extern Operator *fragment_create(const FragmentSpec *spec, RowConsumer *output);
extern RowConsumer *fragment_input(Operator *fragment, int index);

/*
 * For running it on a part of a batch, in a subtransaction.  Preparing and forgetting
 * are done outside that.  The first returns true if it runs as steps.
 */
extern bool fragment_prepare(Operator *self);
extern bool fragment_drain(Operator *self); /* false if it held no rows */
extern void fragment_forget(Operator *self);

/*
 * Between these, PostgreSQL runs it so as to tell where an error strikes.  The first returns false, and does nothing, if
 * no expression on static tables alone can fail.  The second says whether one has.
 */
extern bool fragment_begin_probe(Operator *self);
extern bool fragment_end_probe(Operator *self);

#endif
