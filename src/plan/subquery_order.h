/*
 * The order of a sorted subquery, in a maintained query.
 */
#ifndef STREAMING_SUBQUERY_ORDER_H
#define STREAMING_SUBQUERY_ORDER_H

#include "nodes/parsenodes.h"

/*
 * If a query's only FROM item is a sorted subquery, gives that order to the parts of
 * the query that depend on one and state none.  The subquery must not be cut yet.
 */
extern void take_subquery_order(Query *query);

#endif
