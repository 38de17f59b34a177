/*
 * The order of a sorted subquery, whose rows reach the next step in no order.
 */
#ifndef STREAMING_SUBQUERY_ORDER_H
#define STREAMING_SUBQUERY_ORDER_H

#include "nodes/parsenodes.h"

/*
 * Where a SELECT's only FROM item is a sorted subquery, gives that order to the parts of
 * the SELECT that depend on one and state none.  Nothing must be cut yet.
 */
extern void take_subquery_orders(Query *query);

/* Gives that order to the query itself, if it has none and would keep it. */
extern void pass_order_on(Query *query);

/* Lets a subquery in FROM gain columns that its whole row does not.  No outer join may make it NULL.  Copies the query's expressions. */
extern void spell_out_whole_rows(Query *query, int index);

#endif
