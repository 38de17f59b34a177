/*
 * The order of a maintained query's inner joins.
 */
#ifndef STREAMING_JOIN_ORDER_H
#define STREAMING_JOIN_ORDER_H

#include "nodes/parsenodes.h"

/* Of two or more FROM items, those on the right of the last join.  The first is never among them. */
extern List *right_of_last_join(Query *query, List *items, List *conditions);

/*
 * If a semi join only tests the keys of one of several joined items, a tree to
 * take its place, in which it filters that item before the others join.  Else NULL.
 */
extern Node *with_semi_join_first(Query *query, JoinExpr *join);

#endif
