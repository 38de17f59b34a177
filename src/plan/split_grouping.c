/*
 * Moving a query's grouping into a subquery, so that its target list and HAVING
 * read plain columns, to which further subqueries can be joined.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "plan/subquery.h"

typedef struct Split
{
	Query *groups;
	List *keys; /* as they are in the original target list */
} Split;

static Node *
read_column(TargetEntry *column, int depth)
{
	Var *var = makeVarFromTargetEntry(1, column);

	var->varlevelsup = depth;
	return (Node *) var;
}

static bool
belongs_to_group(const Node *node, int depth)
{
	return (IsA(node, Var) && (int) ((const Var *) node)->varlevelsup == depth) ||
		   (IsA(node, Aggref) && (int) ((const Aggref *) node)->agglevelsup == depth) ||
		   (IsA(node, GroupingFunc) && (int) ((const GroupingFunc *) node)->agglevelsup == depth);
}

static Node *
read_groups(Node *node, int depth, void *context)
{
	Split *split = context;
	ListCell *cell;

	/* A key's own entry comes first: it may be a constant, or equal to another key, and still be NULL in some sets. */
	foreach(cell, split->keys)
	{
		if (node == lfirst(cell))
			return read_column(list_nth(split->groups->targetList, foreach_current_index(cell)), depth);
	}
	if (belongs_to_group(node, depth))
	{
		node = copyObject(node);
		IncrementVarSublevelsUp(node, -depth, depth);
		return read_column(column_for(split->groups, node), depth);
	}
	if (depth == 0 && list_member(split->keys, node) && own_vars(node) != NIL)
		return read_column(column_for(split->groups, node), 0);
	return NULL;
}

void
split_grouping(Planner *planner, Query *query)
{
	Split split = {.groups = empty_select()};
	Query *groups = split.groups;
	ListCell *cell;

	groups->rtable = query->rtable;
	groups->jointree = query->jointree;
	groups->hasAggs = query->hasAggs;
	groups->hasRowSecurity = query->hasRowSecurity;
	groups->groupClause = query->groupClause;
	groups->groupingSets = query->groupingSets;
	groups->groupDistinct = query->groupDistinct;
	query_copy_permissions(groups, query);
	foreach(cell, query->groupClause)
	{
		TargetEntry *key = get_sortgroupclause_tle(lfirst(cell), query->targetList);

		split.keys = lappend(split.keys, key->expr);
		add_column(groups, (Node *) key->expr)->ressortgroupref = key->ressortgroupref;
	}

	/* A HAVING alone makes one group too. */
	if (!groups->hasAggs && groups->groupClause == NIL)
	{
		add_column(groups, (Node *) make_aggregate(F_COUNT_, INT8OID, NULL));
		groups->hasAggs = true;
	}
	query->targetList = (List *) map_nodes((Node *) query->targetList, read_groups, &split);

	Node *having = map_nodes(query->havingQual, read_groups, &split);

	/* See inline_grouping_keys(): PostgreSQL can no longer plan it. */
	if (!reads_stream(groups))
		groups->jointree = with_one_row_stream(planner, groups, (Node *) groups->jointree);
	update_query_flags(groups);

	Query *around = select_around(groups);

	query->rtable = around->rtable;
	query_copy_permissions(query, around);
	query->jointree = makeFromExpr(around->jointree->fromlist, having);
	query->havingQual = NULL;
	query->groupClause = query->groupingSets = NIL;
	query->hasAggs = query->groupDistinct = false;
	update_query_flags(query);
}
