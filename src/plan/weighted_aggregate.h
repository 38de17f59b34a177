/*
 * What the node for a GROUP BY does when its rows have weights.
 */
#ifndef STREAMING_WEIGHTED_AGGREGATE_H
#define STREAMING_WEIGHTED_AGGREGATE_H

#include "plan/planner.h"

extern void weighted_aggregate_build(PlanNode *node, Planner *planner, RowConsumer *output);

/* StateReader pointers.  "columns" are the node's, under the names to show. */
extern List *weighted_aggregate_readers(const AggregateNode *aggregate, TupleDesc columns);

#endif
