/*
 * Conditions on row_number(), rank() and dense_rank(), which make a top N of a subquery.
 */
#ifndef STREAMING_RANK_FILTER_H
#define STREAMING_RANK_FILTER_H

#include "plan/planner.h"

/* Of one call in a subquery: the places that the queries around it let through. */
typedef struct RankFilter
{
	WindowFunc *call;
	RowRange range;
	List *conditions;
} RankFilter;

extern bool is_ranking_call(const WindowFunc *call);

/* Remembers the query's conditions for its subqueries, which must be cut next. */
extern void note_rank_filters(Planner *planner, Query *query);

/* The call is NULL unless the numbers of one have an upper bound. */
extern RankFilter rank_filter_of(const Planner *planner, const Query *query);

/*
 * Removes the conditions that hold for every place in "kept", and then the
 * subquery's columns that only those have read.
 */
extern void rank_filter_apply(const Planner *planner, const RankFilter *filter, RowRange kept);

#endif
