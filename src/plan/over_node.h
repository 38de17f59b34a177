/*
 * Window functions (OVER) in a maintained query.
 */
#ifndef STREAMING_OVER_NODE_H
#define STREAMING_OVER_NODE_H

#include "plan/planner.h"

/* For a query that reads one placeholder, and does not group. */
extern void cut_window_functions(Planner *planner, Query *query);

/* The SELECT that gives the node's rows from the whole of its input. */
extern Query *over_node_query(const PlanNode *node);

#endif
