/*
 * Simplifying a join tree before it is cut.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/subselect.h"
#include "parser/parsetree.h"

#include "plan/join_tree.h"
#include "plan/query_edit.h"
#include "plan/window_call.h"

/* "required" are the items whose NULL rows are rejected further up. */
static void
simplify_tree(Query *query, Node *tree, const Bitmapset *required)
{
	JoinExpr *join = (JoinExpr *) tree;
	ListCell *cell;

	check_stack_depth();
	if (IsA(tree, FromExpr))
	{
		required = bms_union(required, find_nonnullable_rels(((FromExpr *) tree)->quals));
		foreach(cell, ((FromExpr *) tree)->fromlist)
			simplify_tree(query, lfirst(cell), required);
	}
	if (!IsA(tree, JoinExpr))
		return;

	if (join->jointype == JOIN_LEFT || join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL)
	{
		bool keeps_left = join->jointype != JOIN_RIGHT && !bms_overlap(required, jointree_relids(join->rarg));
		bool keeps_right = join->jointype != JOIN_LEFT && !bms_overlap(required, jointree_relids(join->larg));

		if (keeps_left)
			join->jointype = keeps_right ? JOIN_FULL : JOIN_LEFT;
		else
			join->jointype = keeps_right ? JOIN_RIGHT : JOIN_INNER;
		rt_fetch(join->rtindex, query->rtable)->jointype = join->jointype;
	}
	if (join->jointype == JOIN_INNER)
		required = bms_union(required, find_nonnullable_rels(join->quals));
	simplify_tree(query, join->larg, required);
	simplify_tree(query, join->rarg, required);
}

void
simplify_outer_joins(Query *query)
{
	simplify_tree(query, (Node *) query->jointree, NULL);
}

/* The join, still without its left side, or NULL. */
static JoinExpr *
sublink_join(Query *query, Node *condition, Bitmapset *available)
{
	bool negated = is_notclause(condition);
	SubLink *link = (SubLink *) (negated ? (Node *) get_notclausearg(condition) : condition);

	if (!IsA(link, SubLink) || !reads_stream(link->subselect))
		return NULL;

	PlannerInfo *root = makeNode(PlannerInfo);

	root->parse = query;
	root->glob = makeNode(PlannerGlobal);
	if (link->subLinkType == EXISTS_SUBLINK)
		return convert_EXISTS_sublink_to_join(root, link, negated, available);

	/* From 17 on, one that refers to this query would become a LATERAL join. */
	if (link->subLinkType == ANY_SUBLINK && !negated && !contain_vars_of_level(link->subselect, 1))
		return convert_ANY_sublink_to_join(root, link, available);
	return NULL;
}

void
sublinks_to_joins(Query *query)
{
	List *conditions = NIL;
	List *items = inner_items((Node *) query->jointree, &conditions);
	List *joins = NIL;
	List *above = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		JoinExpr *join = sublink_join(query, lfirst(cell), jointree_relids((Node *) query->jointree));

		if (join != NULL)
		{
			joins = lappend(joins, join);
			conditions = foreach_delete_current(conditions, cell);
		}
	}
	if (joins == NIL)
		return;

	/* A window that no condition needs stays above the joins, where it still follows the watermark. */
	Bitmapset *needed = own_relids((Node *) conditions);

	foreach(cell, joins)
		needed = bms_join(needed, own_relids(lfirst_node(JoinExpr, cell)->quals));
	foreach(cell, items)
		needed = bms_join(needed, lateral_relids(query, lfirst(cell)));
	foreach(cell, items)
	{
		RangeTblRef *reference = lfirst(cell);

		if (IsA(reference, RangeTblRef) && !bms_is_member(reference->rtindex, needed) &&
			window_call_of(rt_fetch(reference->rtindex, query->rtable)).kind != WINDOW_NONE)
		{
			above = lappend(above, reference);
			items = foreach_delete_current(items, cell);
		}
	}

	Node *tree = (Node *) makeFromExpr(items, conjunction_of(conditions));

	foreach(cell, joins)
	{
		lfirst_node(JoinExpr, cell)->larg = tree;
		tree = lfirst(cell);
	}
	query->jointree = makeFromExpr(lcons(tree, above), NULL);
	update_query_flags(query);
}

static bool
has_stream_sublink(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, SubLink) ? reads_stream(node) : expression_tree_walker(node, has_stream_sublink, context);
}

static bool
has_hard_subquery(Query *query)
{
	List *conditions = NIL;
	ListCell *cell;

	if (has_stream_sublink((Node *) query->targetList, NULL) || has_stream_sublink(query->havingQual, NULL))
		return true;
	foreach(cell, bms_num_members(stream_relids(query)) > 1 ? query->rtable : NIL)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && reads_stream(rte) && contain_vars_of_level((Node *) rte->subquery, 1))
			return true;
	}
	if (!query->hasSubLinks)
		return false;
	query = copyObject(query);
	(void) inner_items((Node *) query->jointree, &conditions);
	foreach(cell, conditions)
	{
		if (has_stream_sublink(lfirst(cell), NULL) && sublink_join(query, lfirst(cell), jointree_relids((Node *) query->jointree)) == NULL)
			return true;
	}
	return false;
}

bool
needs_subquery_joins(Query *query)
{
	ListCell *cell;

	foreach(cell, all_queries(query))
	{
		if (has_hard_subquery(lfirst(cell)))
			return true;
	}
	return false;
}

bool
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

List *
stream_sublinks(Query *query)
{
	List *links = NIL;

	query_tree_walker(query, collect_sublinks, &links, QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);
	return links;
}
