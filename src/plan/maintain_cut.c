/*
 * Deciding where a maintained SELECT is cut.  Its operators take rows back, so
 * any may follow any other.  Afterwards the query is row-wise.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "plan/join_tree.h"
#include "plan/over_node.h"
#include "plan/rank_cut.h"
#include "plan/top_cut.h"

void
cut_maintained_query(Planner *planner, Query *query)
{
	check_stack_depth();
	copy_conditions_into_subqueries(query);
	cut_subqueries(planner, query);
	inline_grouping_keys(query);
	if (query->setOperations != NULL)
	{
		check_uncorrelated(planner, query, "UNION, INTERSECT or EXCEPT");
		cut_union(planner, query);
	}
	cut_from_clause(planner, query);
	if (is_grouped(query))
	{
		check_uncorrelated(planner, query, "GROUP BY");
		cut_aggregate(planner, query);
	}
	check_no_stream_sublinks(planner, query);
	cut_top_n(planner, query);
	cut_window_functions(planner, query);
	cut_distinct_and_limit(planner, query);
}
