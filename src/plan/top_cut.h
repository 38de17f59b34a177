/*
 * Cutting a query where it takes the first rows in some order.  Each of these is for a
 * query whose FROM clause and grouping are cut, and does nothing if it has no such part.
 */
#ifndef STREAMING_TOP_CUT_H
#define STREAMING_TOP_CUT_H

#include "plan/planner.h"

/* For a ranking function under a filter.  Calls may be left, over only the rows that pass. */
extern void cut_top_n(Planner *planner, Query *query);

/* For DISTINCT ON with an ORDER BY, and ORDER BY with a LIMIT, over rows without weights. */
extern void cut_sorted_distinct(Planner *planner, Query *query);
extern void cut_sorted_limit(Planner *planner, Query *query);

#endif
