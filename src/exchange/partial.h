/*
 * Partial aggregation: before an exchange, a member gathers its own rows into groups,
 * and sends their states.
 */
#ifndef STREAMING_PARTIAL_H
#define STREAMING_PARTIAL_H

#include "exchange/traffic.h"
#include "operator/aggregate.h"

typedef struct PartialSpec
{
	Operator *aggregate; /* that is to merge the states */
	TupleDesc key;
	AggregateSet *set; /* a second one, like the aggregate's */

	RowConsumer *rows;	 /* for input that is not gathered */
	RowConsumer *states; /* takes partial_columns() */
	Traffic *const *traffic;
} PartialSpec;

/* The keys, a stored state, and how many rows it stands for. */
extern TupleDesc partial_columns(TupleDesc key);

extern Operator *partial_create(const PartialSpec *spec);

#endif
