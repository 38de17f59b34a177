/*
 * An aggregate as partial ones, which each node computes, and an expression that merges those.
 */
#ifndef STREAMING_PARTIAL_AGGREGATE_H
#define STREAMING_PARTIAL_AGGREGATE_H

#include "nodes/primnodes.h"

/* NIL if it has none.  They keep its FILTER. */
extern List *partial_aggregates_of(const Aggref *aggref);

/* "partials" are expressions for the results of those.  The result's type may still need a cast. */
extern Node *merge_of_partials(const Aggref *aggref, List *partials);

#endif
