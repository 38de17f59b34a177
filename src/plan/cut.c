/*
 * Deciding where a SELECT is cut, and what cannot be streamed.
 *
 * After cut_query() a query is row-wise: each row of its one placeholder gives
 * output rows whatever the others are.  The exception is complete mode, where
 * any SQL may follow the aggregates, since it can be run over all their groups.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "plan/planner.h"
#include "plan/query_tree.h"
#include "plan/window_call.h"

static bool
is_grouped(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL || query->havingQual != NULL;
}

static bool
is_limited(const Query *query)
{
	return query->limitCount != NULL || query->limitOffset != NULL;
}

/* Is one of these FROM items on the side of an outer join that can be NULL? */
static bool
is_nullable(Node *tree, const Bitmapset *relids)
{
	ListCell *cell;

	foreach(cell, inner_items(tree, NULL))
	{
		JoinExpr *join = lfirst(cell);

		if (!IsA(join, JoinExpr))
			continue;
		if (join->jointype == JOIN_LEFT ? is_nullable(join->larg, relids) : bms_overlap(jointree_relids(join->larg), relids))
			return true;
		if (join->jointype == JOIN_RIGHT ? is_nullable(join->rarg, relids) : bms_overlap(jointree_relids(join->rarg), relids))
			return true;
	}
	return false;
}

static bool
collect_sublinks(Node *node, void *links)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) && reads_stream(((SubLink *) node)->subselect))
		*(List **) links = lappend(*(List **) links, node);
	return expression_tree_walker(node, collect_sublinks, links);
}

/* The subqueries in the query's own expressions that read a stream. */
static List *
stream_sublinks(Query *query)
{
	List *links = NIL;

	query_tree_walker(query, collect_sublinks, &links, QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);
	return links;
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

/* A stateful operator cannot take rows back, so what it reads must be final. */
static void
prepare_stateful(Planner *planner, Query *query, const char *what)
{
	if (is_correlated(query))
		plan_refuse(planner, psprintf("A subquery that applies %s to a stream refers to the query around it.", what),
					"Make the subquery stand by itself, and join its result.");
	if (changing_aggregates(planner, (Node *) query) != NIL)
		plan_refuse(planner, psprintf("Applying %s to the result of an aggregate is not supported yet, except in complete mode.", what),
					"Use output_mode => 'complete'.");
}

static void
cut_from_clause(Planner *planner, Query *query)
{
	if (query->setOperations != NULL)
		plan_refuse(planner, "UNION, INTERSECT and EXCEPT over a stream are not supported yet.", "Create a query for each branch.");
	if (stream_sublinks(query) != NIL || bms_num_members(stream_relids(query)) > 1)
		plan_refuse(planner, "Joins of two streams are not supported yet.", "List only one table in \"sources\", and read it once; the others are then static.");
	if (is_nullable((Node *) query->jointree, stream_relids(query)))
		plan_refuse(planner, "An outer join preserves the rows of a static table, which a later row of the stream could always match.",
					"Put the stream on the preserved side of the join, or use an inner join.");
}

static void
check_windows(const Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, all_range_entries((Node *) query))
	{
		if (window_call_of(lfirst(cell)).kind == WINDOW_SESSION)
			plan_refuse(planner, "Session windows are not supported yet.", "Use streaming.tumble() or streaming.hop().");
	}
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
					"Aggregate both sides, or use windows and append mode.");
	return true;
}

static void
cut_level(Planner *planner, Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && reads_stream(rte))
			cut_level(planner, rte->subquery);
	}
	foreach(cell, stream_sublinks(query))
		cut_level(planner, (Query *) lfirst_node(SubLink, cell)->subselect);
	if (follows_aggregates(planner, query))
		return;

	cut_from_clause(planner, query);
	if (is_grouped(query))
	{
		prepare_stateful(planner, query, "GROUP BY");
		cut_aggregate(planner, query);
		if (follows_aggregates(planner, query))
			return;
	}
	if (query->hasWindowFuncs)
		plan_refuse(planner, "Window functions (OVER) over a stream are not supported yet.",
					"Over the result of an aggregate they work with output_mode => 'complete'.");
	if (query->distinctClause != NIL)
		plan_refuse(planner, "DISTINCT over a stream is not supported yet.", "Use GROUP BY.");
	if (query->sortClause != NIL)
		plan_refuse(planner, "ORDER BY sorts rows that later ones can always precede.",
					"Remove it, and sort when you read the sink.  The result of an aggregate can be sorted and limited with output_mode => 'complete'.");
	if (is_limited(query))
		plan_refuse(planner, "LIMIT and OFFSET over a stream are not supported yet.",
					"Over the result of an aggregate they work with output_mode => 'complete'.");
}

void
cut_query(Planner *planner, Query *query)
{
	check_windows(planner, query);
	cut_level(planner, query);
}
