/*
 * The marks by which PostgreSQL 16 and later tell which outer joins can turn a Var to NULL.
 *
 * Cutting moves expressions across joins, and removes and weakens joins.  So it
 * works without the marks, and they are derived anew for each finished SELECT.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"

#include "plan/nulling.h"

void
forget_nulling_joins(const Planner *planner, Query *query)
{
	ListCell *level;
	ListCell *cell;

	foreach(level, all_queries(query))
	{
		List *entries = lfirst_node(Query, level)->rtable;
		List *vars = own_vars(lfirst(level));

		foreach(cell, entries)
			vars = list_concat(vars, own_vars((Node *) lfirst_node(RangeTblEntry, cell)->joinaliasvars));
		foreach(cell, vars)
		{
			Var *var = lfirst(cell);
			const Bitmapset *joins = var_nulling_joins(var);

			/* A key that grouping sets turn to NULL is marked with its own index, and that stays true. */
			if (bms_is_empty(joins) || bms_is_member(var->varno, joins))
				continue;

			/* It would become a row of NULLs, where it must be NULL. */
			if (var->varattno == InvalidAttrNumber && rt_fetch(var->varno, entries)->rtekind == RTE_JOIN)
				plan_refuse(planner, "The whole row of a join that is on the nullable side of an outer join is not supported yet.",
							"Select its columns, or make that join a subquery.");
			var_set_nulling_joins(var, NULL);
		}
	}
}

static void
mark_vars(List *vars, const Bitmapset *nulled, int join, bool marked)
{
	ListCell *cell;

	foreach(cell, vars)
	{
		Var *var = lfirst(cell);
		Bitmapset *joins = var_nulling_joins(var);

		if (bms_is_member(var->varno, nulled))
			var_set_nulling_joins(var, marked ? bms_add_member(joins, join) : bms_del_member(joins, join));
	}
}

/* A join affects the Vars of its nullable sides everywhere but inside itself. */
static void
mark_join(Query *query, JoinExpr *join)
{
	Bitmapset *nulled = bms_join(join->jointype != JOIN_LEFT ? jointree_relids(join->larg) : NULL,
								 join->jointype != JOIN_RIGHT ? jointree_relids(join->rarg) : NULL);
	int index = -1;

	mark_vars(own_vars((Node *) query), nulled, join->rtindex, true);
	mark_vars(own_vars((Node *) join), nulled, join->rtindex, false);

	Bitmapset *inside = jointree_relids((Node *) join);

	while ((index = bms_next_member(inside, index)) >= 0)
		mark_vars(own_vars((Node *) rt_fetch(index, query->rtable)), nulled, join->rtindex, false);
}

static void
mark_joins_in(Query *query, Node *tree)
{
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	foreach(cell, inner_items(tree, NULL))
	{
		JoinExpr *join = lfirst(cell);

		if (!IsA(join, JoinExpr))
			continue;
		if (join->jointype == JOIN_LEFT || join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL)
			mark_join(query, join);
		mark_joins_in(query, join->larg);
		mark_joins_in(query, join->rarg);
	}
}

Query *
with_nulling_joins(const Query *query)
{
	/* Also gives each place a Var of its own. */
	Query *copy = copyObjectImpl(query);
	ListCell *cell;

	foreach(cell, all_queries(copy))
		mark_joins_in(lfirst(cell), (Node *) lfirst_node(Query, cell)->jointree);
	return copy;
}
