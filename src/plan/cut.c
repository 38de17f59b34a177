/*
 * Deciding where a SELECT is cut, and what cannot be streamed.
 *
 * After cut_query() a query is row-wise: each row of its one placeholder gives
 * output rows whatever the others are.  The exception is complete mode, where
 * any SQL may follow the aggregates, since it can be run over all their groups.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "plan/frames_node.h"
#include "plan/join_tree.h"
#include "plan/over_node.h"
#include "plan/rank_cut.h"
#include "plan/rank_filter.h"
#include "plan/retraction.h"
#include "plan/top_cut.h"
#include "vector/expression.h"

/* A condition can double in size with each subquery that it is copied into. */
#define MAX_COPIED_NODES 1000

bool
is_grouped(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL || query->havingQual != NULL;
}

static bool
is_limited(const Query *query)
{
	return query->limitCount != NULL || query->limitOffset != NULL;
}

bool
is_row_wise(Query *query)
{
	Bitmapset *streams = stream_relids(query);

	check_stack_depth();
	if (is_grouped(query) || is_limited(query) || query->hasWindowFuncs || query->distinctClause != NIL ||
		query->sortClause != NIL || query->setOperations != NULL || stream_sublinks(query) != NIL ||
		bms_num_members(streams) != 1 || is_nullable((Node *) query->jointree, streams))
		return false;

	RangeTblEntry *rte = rt_fetch(bms_singleton_member(streams), query->rtable);

	return rte->rtekind != RTE_SUBQUERY || is_row_wise(rte->subquery);
}

/* The aggregates whose placeholders are in a tree, and whose rows are not final. */
List *
changing_aggregates(const Planner *planner, Node *node)
{
	List *aggregates = NIL;
	ListCell *cell;

	foreach(cell, placeholders_in(node))
	{
		PlanNode *input = placeholder_node(planner, lfirst(cell));

		if (input->kind == NODE_AGGREGATE && ((AggregateNode *) input)->emission != EMIT_FINAL)
			aggregates = lappend(aggregates, input);
	}
	return aggregates;
}

/* A view of the query's FROM and WHERE alone. */
static Query *
without_output(const Query *query)
{
	Query *view = makeNode(Query);

	view->rtable = query->rtable;
	view->jointree = query->jointree;
	return view;
}

void
check_no_stream_sublinks(const Planner *planner, Query *query)
{
	if (stream_sublinks(query) != NIL)
		plan_refuse(planner, "A subquery in an expression reads a stream, so its value could change with any later row.",
					"Use update mode.  In others only EXISTS, NOT EXISTS and IN can read a stream, as conditions that WHERE joins by AND, and EXISTS must refer to the outer row in its own WHERE.");
}

/* In complete mode: does the query read nothing but aggregates? */
static bool
follows_aggregates(const Planner *planner, Query *query)
{
	int aggregates = list_length(changing_aggregates(planner, (Node *) query));

	if (planner->request->mode != OUTPUT_COMPLETE || aggregates == 0)
		return false;
	if (aggregates < list_length(placeholders_in((Node *) query)))
		plan_refuse(planner, "Combining a stream's rows with an aggregate whose result changes is not supported yet.",
					"Use update mode, or aggregate both sides.");
	return true;
}

void
check_uncorrelated(const Planner *planner, Query *query, const char *what)
{
	if (is_correlated(query))
		plan_refuse(planner, psprintf("A subquery that applies %s to a stream refers to the query around it.", what),
					"Make the subquery stand by itself, and join its result.");
}

/* For an operator that cannot take rows back. */
void
require_final_input(Planner *planner, Query *query, const char *what)
{
	if (takes_changes(planner, query, what) && !planner->maintains)
		plan_refuse(planner, psprintf("Applying %s to rows that can still change is not supported yet.", what),
					"Give it closed windows, in append mode, or read the sink of one query with another.");
}

/* What follows the grouping, if its rows have weights.  Returns false if they have none, or nothing follows. */
static bool
cut_over_changes(Planner *planner, Query *query)
{
	const char *what = query->hasWindowFuncs ? "a window function" : (query->distinctClause != NIL ? "DISTINCT" : "LIMIT or OFFSET");

	if (!may_retract(planner) || !(query->hasWindowFuncs || query->distinctClause != NIL || is_limited(query)) || !takes_changes(planner, query, what))
		return false;
	if (query->sortClause != NIL && !query->hasDistinctOn && !is_limited(query))
		plan_refuse(planner, "ORDER BY sorts rows that later ones can always precede.", "Remove it, and sort when you read the sink.");
	cut_window_functions(planner, query);
	cut_distinct_and_limit(planner, query);
	return true;
}

/* Leaves one stream in the FROM clause, whose subqueries are cut already. */
void
cut_from_clause(Planner *planner, Query *query)
{
	check_stack_depth();
	simplify_outer_joins(query);
	sublinks_to_joins(query);
	if (bms_num_members(stream_relids(query)) > 1)
	{
		make_inputs_final_or_weighted(planner, without_output(query), "a join of streams");
		cut_join(planner, query);
	}
	check_no_stream_sublinks(planner, without_output(query));
	if (is_nullable((Node *) query->jointree, stream_relids(query)))
		plan_refuse(planner, "An outer join or EXISTS keeps rows of a static table, which a later row of the stream could always match.",
					"Put the stream on the preserved side of the join, or use an inner join.");
}

/* Is it a join of streams, or a plain SELECT over one, whose rows a condition from outside may as well filter? */
static bool
takes_conditions(const RangeTblEntry *rte)
{
	Query *select = rte->subquery;

	return rte->rtekind == RTE_SUBQUERY && !rte->security_barrier && !is_grouped(select) && !is_limited(select) &&
		   !select->hasWindowFuncs && !select->hasTargetSRFs && select->distinctClause == NIL && select->setOperations == NULL &&
		   list_length(placeholders_in((Node *) select)) > 1;
}

/* A join in a subquery or view may have its keys and its time bounds in the WHERE outside. */
void
copy_conditions_into_subqueries(Query *query)
{
	List *conditions = NIL;
	Bitmapset *plain_items = NULL;
	ListCell *cell;
	int index;

	foreach(cell, inner_items((Node *) query->jointree, &conditions))
	{
		if (IsA(lfirst(cell), RangeTblRef) && takes_conditions(rt_fetch(lfirst_node(RangeTblRef, cell)->rtindex, query->rtable)))
			plain_items = bms_add_member(plain_items, lfirst_node(RangeTblRef, cell)->rtindex);
	}
	if (plain_items == NULL || is_correlated(query))
		return;
	foreach(cell, conditions)
	{
		if (!bms_get_singleton_member(own_relids(lfirst(cell)), &index) || !bms_is_member(index, plain_items))
			continue;

		RangeTblEntry *rte = rt_fetch(index, query->rtable);
		bool has_sublinks = false;
		Node *copy = ReplaceVarsFromTargetList(lfirst(cell), index, 0, rte, rte->subquery->targetList, 0, REPLACEVARS_REPORT_ERROR, 0, &has_sublinks);

		if (expression_size(copy, MAX_COPIED_NODES) <= MAX_COPIED_NODES && !checkExprHasSubLink(copy) && !contain_volatile_functions(copy))
			rte->subquery->jointree->quals = make_and_qual(rte->subquery->jointree->quals, copy);
	}
}

void
cut_subqueries(Planner *planner, Query *query)
{
	ListCell *cell;

	check_stack_depth();
	note_rank_filters(planner, query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_SUBQUERY || !reads_stream(rte))
			continue;

		/* OFFSET 0 leaves no operator, but must still keep outer conditions behind the subquery's. */
		rte->security_barrier |= is_limited(rte->subquery);
		cut_query(planner, rte->subquery);
	}
	foreach(cell, stream_sublinks(query))
	{
		const SubLink *link = lfirst(cell);
		Query *select = (Query *) link->subselect;

		/* The FROM clause of a plain EXISTS becomes part of this one. */
		if (link->subLinkType == EXISTS_SUBLINK && !is_grouped(select) && select->setOperations == NULL)
			cut_subqueries(planner, select);
		else
			cut_query(planner, select);
	}
}

void
cut_query(Planner *planner, Query *query)
{
	if (planner->maintains)
	{
		cut_maintained_query(planner, query);
		return;
	}
	copy_conditions_into_subqueries(query);
	cut_subqueries(planner, query);

	/* A query that groups a stream's rows may still use other aggregates in its output. */
	bool groups_rows = is_grouped(query) && reads_stream(without_output(query)) &&
					   changing_aggregates(planner, (Node *) without_output(query)) == NIL;

	if (!groups_rows && follows_aggregates(planner, query))
		return;

	inline_grouping_keys(query);
	if (query->setOperations != NULL)
	{
		make_inputs_final_or_weighted(planner, query, "UNION");
		cut_union(planner, query);
	}
	cut_from_clause(planner, query);
	if (is_grouped(query))
	{
		check_uncorrelated(planner, query, "GROUP BY");
		make_inputs_final_or_weighted(planner, without_output(query), "GROUP BY");
		cut_aggregate(planner, query);
		if (follows_aggregates(planner, query))
			return;
	}
	check_no_stream_sublinks(planner, query);
	cut_top_n(planner, query);
	if (cut_over_changes(planner, query))
		return;
	if (query->hasWindowFuncs)
		cut_frames(planner, query);
	cut_sorted_distinct(planner, query);
	if (cut_over_changes(planner, query))
		return;
	if (query->distinctClause != NIL)
	{
		require_final_input(planner, query, "DISTINCT");
		cut_dedup(planner, query, planner->request->dedup_within_watermark);
	}
	cut_sorted_limit(planner, query);
	cut_limit(planner, query);
}
