/*
 * Reshaping Query trees.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "plan/describe.h"
#include "plan/query_edit.h"
#include "runtime/compat.h"

static bool
collect_join_indexes(Node *node, void *indexes)
{
	if (node == NULL)
		return false;
	if (IsA(node, JoinExpr))
		*(Bitmapset **) indexes = bms_add_member(*(Bitmapset **) indexes, ((JoinExpr *) node)->rtindex);
	return expression_tree_walker(node, collect_join_indexes, indexes);
}

static Bitmapset *
used_indexes(FromExpr *tree)
{
	Bitmapset *indexes = jointree_relids((Node *) tree);

	collect_join_indexes((Node *) tree, &indexes);
	return indexes;
}

static RangeTblEntry *
blank_range_entry(void)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_RESULT;
	rte->eref = makeAlias("unused", NIL);
	return rte;
}

Query *
extract_select(Query *query, List *items, List *conditions, List *exprs)
{
	Query *select = makeNode(Query);
	ListCell *cell;

	select->commandType = CMD_SELECT;
	select->canSetTag = true;
	select->hasRowSecurity = query->hasRowSecurity;
	query_copy_permissions(select, query);
	select->jointree = makeFromExpr(copyObject(items), conjunction_of(copyObject(conditions)));

	/* The other entries stay as blanks, so that no Var needs a new index. */
	Bitmapset *kept = used_indexes(select->jointree);

	foreach(cell, query->rtable)
		select->rtable = lappend(select->rtable, bms_is_member(foreach_current_index(cell) + 1, kept) ? copyObject(lfirst(cell)) : blank_range_entry());
	set_targets(select, exprs);
	return select;
}

Query *
extract_rows(Query *query, List *exprs)
{
	return extract_select(query, query->jointree->fromlist, conjuncts_of(query->jointree->quals), exprs);
}

void
set_targets(Query *select, List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		int number = foreach_current_index(cell) + 1;
		char *name = expr_name(select, lfirst(cell));

		select->targetList = lappend(select->targetList,
									 makeTargetEntry(copyObject(lfirst(cell)), (AttrNumber) number,
													 name != NULL ? name : psprintf("expr_%d", number), false));
	}
	update_query_flags(select);
}

void
blank_unused_entries(Query *query)
{
	Bitmapset *used = used_indexes(query->jointree);
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		if (!bms_is_member(foreach_current_index(cell) + 1, used))
			lfirst(cell) = blank_range_entry();
	}
}

void
inline_grouping_keys(Query *query)
{
	ListCell *cell;

	if (!query_has_group_entry(query))
		return;
	query->targetList = (List *) flatten_group_exprs(NULL, query, (Node *) query->targetList);
	query->havingQual = flatten_group_exprs(NULL, query, query->havingQual);
	foreach(cell, query->rtable)
	{
		if (rte_is_group(lfirst_node(RangeTblEntry, cell)))
			lfirst(cell) = blank_range_entry();
	}
	query_forget_group_entry(query);
}

Node *
conjunction_of(List *conditions)
{
	return conditions == NIL ? NULL : (Node *) make_ands_explicit(conditions);
}

typedef struct VarReplacement
{
	List *exprs;
	int index;
	int depth;
} VarReplacement;

static Node *
replace_listed_vars(Node *node, void *context)
{
	VarReplacement *replacement = context;
	ListCell *cell;

	if (node != NULL && IsA(node, Query))
	{
		replacement->depth++;
		node = (Node *) query_tree_mutator((Query *) node, replace_listed_vars, context, QTW_IGNORE_JOINALIASES);
		replacement->depth--;
		return node;
	}
	if (node == NULL || !IsA(node, Var) || (int) ((Var *) node)->varlevelsup != replacement->depth)
		return expression_tree_mutator(node, replace_listed_vars, context);

	const Var *var = (const Var *) node;

	foreach(cell, replacement->exprs)
	{
		const Var *listed = lfirst(cell);

		if (IsA(listed, Var) && listed->varno == var->varno && listed->varattno == var->varattno)
			return (Node *) makeVar(replacement->index, (AttrNumber) (foreach_current_index(cell) + 1), var->vartype,
									var->vartypmod, var->varcollid, var->varlevelsup);
	}
	return copyObject(node);
}

Node *
replace_vars(Node *node, List *exprs, int index)
{
	VarReplacement replacement = {.exprs = exprs, .index = index};

	return query_or_expression_tree_mutator(node, replace_listed_vars, &replacement, QTW_IGNORE_JOINALIASES);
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
			*query = *(Query *) ReplaceVarsFromTargetList((Node *) query, index, 0, rte, column_targets(rte, index), 0,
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
