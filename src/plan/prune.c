/*
 * Replacing the subquery columns that nothing reads by NULLs, so that they are
 * neither captured nor held in state.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"

#include "plan/custom_node.h"

/* In a set of attribute numbers, 0 stands for them all. */
static void prune_query(Query *query, const Bitmapset *read);

static bool
is_union_all(Node *operations)
{
	SetOperationStmt *operation = (SetOperationStmt *) operations;

	check_stack_depth();
	return IsA(operations, RangeTblRef) ||
		   (operation->op == SETOP_UNION && operation->all && is_union_all(operation->larg) && is_union_all(operation->rarg));
}

static bool
prune_sublinks(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
	{
		SubLink *link = (SubLink *) node;

		prune_query((Query *) link->subselect, link->subLinkType == EXISTS_SUBLINK ? NULL : bms_make_singleton(0));
	}
	return expression_tree_walker(node, prune_sublinks, context);
}

static void
prune_targets(Query *query, const Bitmapset *read)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		Node *expr = (Node *) entry->expr;

		if (bms_is_member(0, read) || bms_is_member(entry->resno, read) || entry->ressortgroupref != 0 ||
			expression_returns_set(expr) || contain_volatile_functions(expr) || takes_new_rows(expr))
			continue;
		entry->expr = (Expr *) makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
	}
}

/* Custom state reads its rows' event time without naming it. */
static Bitmapset *
columns_needed(Query *query, int index)
{
	Bitmapset *read = columns_read(query, index);
	ListCell *cell;

	foreach(cell, keeps_custom_state(query) ? rt_fetch(index, query->rtable)->subquery->targetList : NIL)
	{
		if (is_time_type(exprType((Node *) lfirst_node(TargetEntry, cell)->expr)))
			read = bms_add_member(read, lfirst_node(TargetEntry, cell)->resno);
	}
	return read;
}

static void
prune_query(Query *query, const Bitmapset *read)
{
	check_stack_depth();
	if (query->setOperations == NULL)
		prune_targets(query, read);
	else if (query->sortClause != NIL || !is_union_all(query->setOperations))
		read = bms_make_singleton(0);
	query_tree_walker(query, prune_sublinks, NULL, QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);

	/* From the last, as a LATERAL item may stop reading the ones before it. */
	for (int index = list_length(query->rtable); index > 0; index--)
	{
		RangeTblEntry *rte = rt_fetch(index, query->rtable);

		if (rte->rtekind == RTE_SUBQUERY)
			prune_query(rte->subquery, query->setOperations != NULL ? read : columns_needed(query, index));
	}
}

/* Any time that a DISTINCT ON selects may be the one that evicts its keys.  An entry with a reference is not pruned. */
static void
keep_dedup_times(Query *query)
{
	ListCell *level;
	ListCell *cell;

	foreach(level, all_queries(query))
	{
		const Query *select = lfirst(level);

		foreach(cell, select->hasDistinctOn ? select->targetList : NIL)
		{
			if (is_time_type(exprType((Node *) lfirst_node(TargetEntry, cell)->expr)))
				assignSortGroupRef(lfirst(cell), select->targetList);
		}
	}
}

void
prune_subqueries(const Planner *planner, Query *query)
{
	if (planner->request->dedup_within_watermark)
		keep_dedup_times(query);
	prune_query(query, bms_make_singleton(0));
}
