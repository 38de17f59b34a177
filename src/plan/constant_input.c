/*
 * Inputs that read no source, where their rows count even without a partner.
 *
 * Such an input is joined to a stream of exactly one row: a count of no rows.
 * That aggregate gives its row in the first batch and never again, and its state
 * remembers so through restarts and restores.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "plan/subquery.h"

FromExpr *
with_one_row_stream(Planner *planner, Query *query, Node *tree)
{
	Query *count = empty_select();
	List *conditions = NIL;
	List *items = inner_items(tree, &conditions);

	replace_from_clause(count, node_placeholder(planner, source_node_create(planner, 0)), makeBoolConst(false, false));
	add_column(count, (Node *) make_aggregate(F_COUNT_, INT8OID, NULL));
	count->hasAggs = true;
	return makeFromExpr(lcons(add_subquery(query, count), items), conjunction_of(conditions));
}

static bool
has_stream(Query *query, Node *tree)
{
	return bms_overlap(jointree_relids(tree), stream_relids(query));
}

static void
feed_preserved_sides(Planner *planner, Query *query, Node *tree)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, inner_items(tree, NULL))
	{
		JoinExpr *join = lfirst(cell);

		if (!IsA(join, JoinExpr) || !has_stream(query, (Node *) join))
			continue;
		feed_preserved_sides(planner, query, join->larg);
		feed_preserved_sides(planner, query, join->rarg);
		if (join->jointype != JOIN_RIGHT && !has_stream(query, join->larg))
			join->larg = (Node *) with_one_row_stream(planner, query, join->larg);
		if ((join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL) && !has_stream(query, join->rarg))
			join->rarg = (Node *) with_one_row_stream(planner, query, join->rarg);
	}
}

static void
feed_branch(Planner *planner, RangeTblEntry *branch)
{
	Query *select = select_around(branch->subquery);
	ListCell *cell;

	foreach(cell, column_vars(branch->subquery, 1))
		add_column(select, lfirst(cell));
	select->jointree = with_one_row_stream(planner, select, (Node *) select->jointree);
	branch->subquery = select;
}

void
feed_constant_inputs(Planner *planner, Query *query)
{
	ListCell *cell;

	feed_preserved_sides(planner, query, (Node *) query->jointree);
	foreach(cell, query->setOperations != NULL ? query->rtable : NIL)
	{
		RangeTblEntry *branch = lfirst(cell);

		if (branch->rtekind == RTE_SUBQUERY && !reads_stream(branch))
			feed_branch(planner, branch);
	}
}
