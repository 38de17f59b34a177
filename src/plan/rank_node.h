/*
 * DISTINCT, DISTINCT ON, ORDER BY and LIMIT in a maintained query.
 */
#ifndef STREAMING_RANK_NODE_H
#define STREAMING_RANK_NODE_H

#include "operator/rank.h"
#include "plan/planner.h"

/* The spec's columns are taken from the input. */
extern PlanNode *rank_node_create(PlanNode *input, RankSpec spec);
extern const RankSpec *rank_node_spec(const PlanNode *node);

/* Refuses a key by which changes cannot be sorted.  "clause" names it. */
extern void check_sortable_key(const Planner *planner, const SortGroupClause *key, Node *expr, const char *clause);

/* Has the query's LIMIT and OFFSET count anew for each value of these keys, which are SortGroupClause nodes. */
extern void limit_for_each(Query *query, List *keys);

/* For a query that has nothing else left to cut. */
extern void cut_distinct_and_limit(Planner *planner, Query *query);

#endif
