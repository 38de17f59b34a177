/*
 * Reading and reshaping Query trees that hold placeholders.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/plannodes.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "plan/query_tree.h"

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
		if (equal(lfirst(cell), expr))
			return foreach_current_index(cell);
	}
	*exprs = lappend(*exprs, expr);
	return list_length(*exprs) - 1;
}

static bool
collect_join_indexes(Node *node, void *indexes)
{
	if (node == NULL)
		return false;
	if (IsA(node, JoinExpr))
		*(Bitmapset **) indexes = bms_add_member(*(Bitmapset **) indexes, ((JoinExpr *) node)->rtindex);
	return expression_tree_walker(node, collect_join_indexes, indexes);
}

Query *
extract_select(Query *query, List *items, List *conditions, List *exprs)
{
	Query *select = makeNode(Query);
	ListCell *cell;

	select->commandType = CMD_SELECT;
	select->canSetTag = true;
	select->hasRowSecurity = query->hasRowSecurity;
	select->jointree = makeFromExpr(copyObject(items), conditions == NIL ? NULL : (Node *) make_ands_explicit(copyObject(conditions)));

	/* The other entries stay as blanks, so that no Var needs a new index. */
	Bitmapset *kept = jointree_relids((Node *) select->jointree);

	collect_join_indexes((Node *) items, &kept);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte;

		if (bms_is_member(foreach_current_index(cell) + 1, kept))
			rte = copyObject(lfirst_node(RangeTblEntry, cell));
		else
		{
			rte = makeNode(RangeTblEntry);
			rte->rtekind = RTE_RESULT;
			rte->eref = makeAlias("unused", NIL);
		}
		select->rtable = lappend(select->rtable, rte);
	}
	foreach(cell, exprs)
	{
		int number = foreach_current_index(cell) + 1;
		char *name = expr_name(query, lfirst(cell));

		select->targetList = lappend(select->targetList,
									 makeTargetEntry(copyObject(lfirst(cell)), (AttrNumber) number,
													 name != NULL ? name : psprintf("expr_%d", number), false));
	}
	update_query_flags(select);
	return select;
}

void
replace_from_clause(Query *query, RangeTblEntry *placeholder, Node *condition)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = 1;
	query->rtable = list_make1(placeholder);
	query->jointree = makeFromExpr(list_make1(reference), condition);
	update_query_flags(query);
}

static bool
has_sublink(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, SubLink) || expression_tree_walker(node, has_sublink, context);
}

void
update_query_flags(Query *query)
{
	query->hasTargetSRFs = expression_returns_set((Node *) query->targetList);
	query->hasSubLinks = query_tree_walker(query, has_sublink, NULL, QTW_IGNORE_RC_SUBQUERIES);
}

static List *
column_targets(RangeTblEntry *rte, int index)
{
	List *targets = NIL;
	ListCell *cell;

	if (rte->rtekind == RTE_SUBQUERY)
	{
		foreach(cell, rte->subquery->targetList)
		{
			TargetEntry *entry = lfirst(cell);

			targets = lappend(targets, makeTargetEntry((Expr *) makeVarFromTargetEntry(index, entry), entry->resno, NULL, false));
		}
		return targets;
	}
	for (int i = 0; i < list_length(rte->coltypes); i++)
	{
		Var *var = makeVar(index, (AttrNumber) (i + 1), list_nth_oid(rte->coltypes, i), list_nth_int(rte->coltypmods, i),
						   list_nth_oid(rte->colcollations, i), 0);

		targets = lappend(targets, makeTargetEntry((Expr *) var, var->varattno, NULL, false));
	}
	return targets;
}

static bool
has_whole_row_var(Query *query, int index)
{
	ListCell *cell;

	foreach(cell, own_vars((Node *) query))
	{
		if (lfirst_node(Var, cell)->varno == index && lfirst_node(Var, cell)->varattno == InvalidAttrNumber)
			return true;
	}
	return false;
}

void
expand_whole_rows(Query *query)
{
	Bitmapset *streams = stream_relids(query);
	int index = -1;

	check_stack_depth();
	while ((index = bms_next_member(streams, index)) >= 0)
	{
		RangeTblEntry *rte = rt_fetch(index, query->rtable);

		if (has_whole_row_var(query, index))
		{
			*query = *(Query *) ReplaceVarsFromTargetList((Node *) query, index, 0, rte, column_targets(rte, index),
														  REPLACEVARS_REPORT_ERROR, 0, NULL);
			rte = rt_fetch(index, query->rtable);
		}
		if (rte->rtekind == RTE_SUBQUERY)
			expand_whole_rows(rte->subquery);
	}
}

void
drop_junk_entries(Query *query)
{
	query->targetList = list_truncate(query->targetList, count_nonjunk_tlist_entries(query->targetList));
}

Var *
column_var(TupleDesc columns, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(columns, column);

	return makeVar(1, (AttrNumber) (column + 1), attribute->atttypid, attribute->atttypmod, attribute->attcollation, 0);
}

Var *
var_holding(Node *expr, int column)
{
	return makeVar(1, (AttrNumber) (column + 1), exprType(expr), exprTypmod(expr), exprCollation(expr), 0);
}

TupleDesc
leading_columns(TupleDesc columns, int count)
{
	TupleDesc leading = CreateTemplateTupleDesc(count);

	for (AttrNumber number = 1; number <= count; number++)
		TupleDescCopyEntry(leading, number, columns, number);
	return leading;
}

char *
expr_name(Query *query, Node *expr)
{
	expr = strip_implicit_coercions(expr);
	if (IsA(expr, FuncExpr))
		return get_func_name(((FuncExpr *) expr)->funcid);
	if (!IsA(expr, Var) || ((Var *) expr)->varlevelsup != 0 || ((Var *) expr)->varattno <= 0)
		return NULL;

	Var *var = (Var *) expr;
	List *names = rt_fetch(var->varno, query->rtable)->eref->colnames;

	return var->varattno <= list_length(names) ? strVal(list_nth(names, var->varattno - 1)) : NULL;
}

char *
expr_text(Node *expr, List *names)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	PlannedStmt *statement = makeNode(PlannedStmt);

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->eref = makeAlias("input", names);
	statement->rtable = list_make1(rte);
	return deparse_expression(expr, deparse_context_for_plan_tree(statement, list_make1("input")), false, false);
}

List *
column_names(TupleDesc columns)
{
	List *names = NIL;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, i);

		names = lappend(names, makeString(pstrdup(attribute->attisdropped ? "" : NameStr(attribute->attname))));
	}
	return names;
}
