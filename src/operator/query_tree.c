/*
 * Reading Query trees that hold placeholders.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "operator/query_tree.h"

typedef struct Collector
{
	NodeTag tag;
	List *found;
} Collector;

static bool
collect_nodes(Node *node, void *context)
{
	Collector *collector = context;

	if (node == NULL)
		return false;
	if (nodeTag(node) == collector->tag)
		collector->found = lappend(collector->found, node);
	if (IsA(node, RangeTblEntry))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_nodes, context, QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	return expression_tree_walker(node, collect_nodes, context);
}

List *
all_range_entries(Node *node)
{
	Collector collector = {.tag = T_RangeTblEntry};

	CHECK_FOR_INTERRUPTS();
	if (node != NULL && IsA(node, RangeTblEntry))
		range_table_entry_walker((RangeTblEntry *) node, collect_nodes, &collector, QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	else
		collect_nodes(node, &collector);
	return collector.found;
}

List *
placeholders_in(Node *node)
{
	List *entries = all_range_entries(node);
	List *placeholders = NIL;
	ListCell *cell;

	foreach(cell, entries)
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_NAMEDTUPLESTORE)
			placeholders = lappend(placeholders, lfirst(cell));
	}
	list_free(entries);
	return placeholders;
}

List *
all_queries(Query *query)
{
	Collector collector = {.tag = T_Query};

	collect_nodes((Node *) query, &collector);
	return collector.found;
}

static bool
collect_window_calls(Node *node, void *calls)
{
	if (node != NULL && IsA(node, WindowFunc))
		*(List **) calls = lappend(*(List **) calls, node);
	return expression_tree_walker(node, collect_window_calls, calls);
}

List *
window_calls_of(const Query *query)
{
	List *calls = NIL;

	collect_window_calls((Node *) query->targetList, &calls);
	return calls;
}

Bitmapset *
jointree_relids(Node *item)
{
	Bitmapset *relids = NULL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
		return bms_make_singleton(((RangeTblRef *) item)->rtindex);
	if (IsA(item, JoinExpr))
		return bms_join(jointree_relids(((JoinExpr *) item)->larg), jointree_relids(((JoinExpr *) item)->rarg));
	foreach(cell, castNode(FromExpr, item)->fromlist)
		relids = bms_join(relids, jointree_relids(lfirst(cell)));
	return relids;
}

List *
inner_items(Node *item, List **conditions)
{
	JoinExpr *join = (JoinExpr *) item;
	List *items = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!IsA(item, FromExpr) && !(IsA(item, JoinExpr) && join->jointype == JOIN_INNER))
		return list_make1(item);
	foreach(cell, IsA(item, FromExpr) ? ((FromExpr *) item)->fromlist : list_make2(join->larg, join->rarg))
		items = list_concat(items, inner_items(lfirst(cell), conditions));
	if (conditions != NULL)
		*conditions = list_concat(*conditions, conjuncts_of(IsA(item, FromExpr) ? ((FromExpr *) item)->quals : join->quals));
	return items;
}

Bitmapset *
stream_relids(Query *query)
{
	Bitmapset *relids = NULL;
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_NAMEDTUPLESTORE || (rte->rtekind == RTE_SUBQUERY && reads_stream(rte)))
			relids = bms_add_member(relids, foreach_current_index(cell) + 1);
	}
	return relids;
}

typedef struct VarSearch
{
	int depth;
	bool outer; /* find those of the levels above, instead */
	List *found;
} VarSearch;

static bool
collect_vars(Node *node, void *context)
{
	VarSearch *search = context;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		int levels = (int) ((Var *) node)->varlevelsup;

		if (search->outer ? levels > search->depth : levels == search->depth)
			search->found = lappend(search->found, node);
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, collect_vars, context);
	search->depth++;
	query_tree_walker((Query *) node, collect_vars, context, QTW_IGNORE_JOINALIASES);
	search->depth--;
	return false;
}

List *
own_vars(Node *node)
{
	VarSearch search = {0};

	if (node != NULL && IsA(node, RangeTblEntry))
		range_table_entry_walker((RangeTblEntry *) node, collect_vars, &search, QTW_IGNORE_JOINALIASES);
	else
		query_or_expression_tree_walker(node, collect_vars, &search, QTW_IGNORE_JOINALIASES);
	return search.found;
}

List *
distinct_vars(Node *node, const Bitmapset *relids)
{
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, own_vars(node))
	{
		Var *var = copyObject(lfirst_node(Var, cell));

		/* It may have been found in a subquery. */
		var->varlevelsup = 0;
		if (bms_is_member(var->varno, relids))
			vars = list_append_unique(vars, var);
	}
	return vars;
}

Bitmapset *
own_relids(Node *node)
{
	Bitmapset *relids = NULL;
	ListCell *cell;

	foreach(cell, own_vars(node))
		relids = bms_add_member(relids, lfirst_node(Var, cell)->varno);
	return relids;
}

Bitmapset *
columns_read(Query *query, int index)
{
	Bitmapset *read = NULL;
	ListCell *cell;

	foreach(cell, own_vars((Node *) query))
	{
		if (lfirst_node(Var, cell)->varno == index)
			read = bms_add_member(read, lfirst_node(Var, cell)->varattno);
	}
	return read;
}

Bitmapset *
lateral_relids(Query *query, Node *item)
{
	Bitmapset *inside = jointree_relids(item);
	Bitmapset *relids = own_relids(item);
	int index = -1;

	while ((index = bms_next_member(inside, index)) >= 0)
		relids = bms_join(relids, own_relids((Node *) rt_fetch(index, query->rtable)));
	return bms_del_members(relids, inside);
}

bool
is_correlated(Query *query)
{
	VarSearch search = {.outer = true};

	query_tree_walker(query, collect_vars, &search, QTW_IGNORE_JOINALIASES);
	return search.found != NIL;
}

List *
conjuncts_of(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (condition == NULL)
		return NIL;
	if (!is_andclause(condition))
		return list_make1(condition);
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, conjuncts_of(lfirst(cell)));
	return conjuncts;
}

int
position_or_append(List **exprs, void *expr)
{
	ListCell *cell;

	foreach(cell, *exprs)
	{
		if (lfirst(cell) == expr || (equal(lfirst(cell), expr) && !contain_volatile_functions(expr)))
			return foreach_current_index(cell);
	}
	*exprs = lappend(*exprs, expr);
	return list_length(*exprs) - 1;
}

List *
without_repeats(List *exprs)
{
	List *distinct = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		position_or_append(&distinct, lfirst(cell));
	return distinct;
}

bool
reads_tables(Query *query)
{
	ListCell *cell;

	foreach(cell, all_range_entries((Node *) query))
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION)
			return true;
	}
	return false;
}
