/*
 * DISTINCT, DISTINCT ON, ORDER BY and LIMIT over weighted rows.
 */
#ifndef STREAMING_PLAN_RANK_CUT_H
#define STREAMING_PLAN_RANK_CUT_H

#include "plan/planner.h"

/* Refuses a key by which changes cannot be sorted.  "clause" names it. */
extern void check_sortable_key(const Planner *planner, const SortGroupClause *key, Node *expr, const char *clause);

/* Has the query's LIMIT and OFFSET count anew for each value of these keys, which are SortGroupClause nodes. */
extern void limit_for_each(Query *query, List *keys);

/* Those keys of a query. */
extern List *limit_keys(const Query *query);

/* Refuses a DISTINCT ON whose rows are not determined. */
extern void check_sorted_distinct(const Planner *planner, const Query *query);

/* Removes the hidden entries that no ORDER BY or DISTINCT needs. */
extern void drop_spent_entries(Query *query);
extern void drop_order(const Planner *planner, Query *query);

/* For a query that has nothing else left to cut. */
extern void cut_distinct_and_limit(Planner *planner, Query *query);

#endif
