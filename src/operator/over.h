/*
 * Window functions (OVER) over weighted input.  See docs/design/ranking.md.
 */
#ifndef STREAMING_OVER_H
#define STREAMING_OVER_H

#include "nodes/parsenodes.h"

#include "operator/operator.h"
#include "vector/meter.h"

typedef struct OverSpec
{
	TupleDesc input;
	int nkeys;				/* the leading columns, whose types must have a default ordering */
	TupleDesc columns;		/* the input's, then the functions' results */
	Query *query;			/* gives those for whole partitions */
	const char *input_name; /* of the named tuplestore that it reads */
	Meter *meter;
} OverSpec;

/* Its state is a bag of its output. */
extern Operator *over_create(const OverSpec *spec, RowConsumer *output);

#endif
