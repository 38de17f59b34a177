/*
 * Making a correlated subquery give its rows for all outer rows at once.
 *
 * If only its WHERE refers to the outer row, those conditions become the join's.
 * Otherwise the distinct outer values are joined into it, and take the place of
 * the references.  Either way its groups, windows, DISTINCT and LIMIT get further keys.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/equality.h"
#include "plan/rank_cut.h"
#include "plan/subquery.h"

/* The outer values that a subquery reads. */
typedef struct Parameters
{
	Planner *planner;
	List *vars;	   /* as the outer query has them */
	Query *values; /* see outer_values() */
	int index;	   /* of the FROM item that those are in the subquery at hand */
	int levels;	   /* how far that item is outside the tree being rewritten */
} Parameters;

/* Where the columns of a subquery are read. */
typedef struct Export
{
	Query *select;
	int index;
} Export;

static bool
has_limit(const Query *select)
{
	return select->limitCount != NULL || select->limitOffset != NULL;
}

int64
plain_limit(const Query *select)
{
	Const *count = (Const *) eval_const_expressions(NULL, select->limitCount);

	if (count == NULL || !IsA(count, Const) || count->constisnull || select->limitOffset != NULL || select->limitOption == LIMIT_OPTION_WITH_TIES)
		return -1;
	return DatumGetInt64(count->constvalue);
}

bool
is_plain_select(const Query *select)
{
	return !is_grouped(select) && !has_limit(select) && select->distinctClause == NIL && select->setOperations == NULL &&
		   !select->hasWindowFuncs;
}

static bool
has_one_group(const Query *select)
{
	return is_grouped(select) && select->groupClause == NIL && select->groupingSets == NIL;
}

bool
is_one_aggregate_row(const Query *select)
{
	return has_one_group(select) && select->havingQual == NULL && !has_limit(select) && !select->hasTargetSRFs && !select->hasWindowFuncs;
}

static bool
is_constant_count(Node *expr, bool or_zero)
{
	Const *count = (Const *) eval_const_expressions(NULL, expr);

	return count != NULL && IsA(count, Const) && (count->constisnull || (or_zero && DatumGetInt64(count->constvalue) == 0));
}

void
drop_idle_clauses(Query *select)
{
	bool at_most_one = has_one_group(select) && !select->hasTargetSRFs;

	if (is_constant_count(select->limitOffset, true))
		select->limitOffset = NULL;
	if (is_constant_count(select->limitCount, false) || (at_most_one && plain_limit(select) > 0))
		select->limitCount = NULL;
	if (at_most_one || (plain_limit(select) == 1 && !select->hasDistinctOn))
	{
		select->distinctClause = NIL;
		select->hasDistinctOn = false;
	}
	if (!has_limit(select) && !select->hasDistinctOn)
		select->sortClause = NIL;
}

static void
check_clauses(const Planner *planner, Query *select)
{
	Query counts = {.type = T_Query, .limitCount = select->limitCount, .limitOffset = select->limitOffset, .windowClause = select->windowClause};

	if (select->groupingSets != NIL)
		plan_refuse(planner, "A subquery with grouping sets refers to the query around it.", "Make the subquery stand by itself, and join its result.");
	if (is_correlated(&counts))
		plan_refuse(planner, "The LIMIT, OFFSET or window frame of a subquery refers to the query around it.",
					"Number the subquery's rows with row_number(), and compare that outside.");
}

/* Has each of the SELECT's steps treat apart the rows that differ in these columns. */
static void
partition_by(Query *select, List *columns)
{
	List *keys = NIL;
	ListCell *cell;

	if (is_plain_select(select))
		return;
	foreach(cell, columns)
		keys = lappend(keys, key_clause(select, lfirst(cell)));
	if (is_grouped(select))
		select->groupClause = list_concat(copyObject(keys), select->groupClause);
	foreach(cell, select->windowClause)
		lfirst_node(WindowClause, cell)->partitionClause = list_concat(copyObject(keys), lfirst_node(WindowClause, cell)->partitionClause);
	if (select->distinctClause != NIL)
		select->distinctClause = list_concat(copyObject(keys), select->distinctClause);
	if (has_limit(select))
		limit_for_each(select, keys);
}

static bool
reads_outer_row(Node *expr)
{
	return contain_vars_of_level(expr, 1);
}

/* Which operand of an equality reads the subquery's row, if the other reads the outer one; or -1. */
static int
inner_operand(Node *condition)
{
	if (!is_opclause(condition) || list_length(((OpExpr *) condition)->args) != 2)
		return -1;

	OpExpr *shape = copyObject((OpExpr *) condition);
	int inner = reads_outer_row(linitial(shape->args)) ? 1 : 0;
	Expr *keys[2];

	if (reads_outer_row(list_nth(shape->args, inner)) || own_vars(list_nth(shape->args, 1 - inner)) != NIL)
		return -1;
	for (int i = 0; i < 2; i++)
	{
		Var *operand = var_holding(list_nth(shape->args, i), 0);

		operand->varno = i + 1;
		lfirst(list_nth_cell(shape->args, i)) = operand;
	}
	return equality_keys((Node *) shape, bms_make_singleton(1), bms_make_singleton(2), &keys[0], &keys[1]) ? inner : -1;
}

static Node *
as_join_condition(Node *node, int depth, void *context)
{
	const Export *export = context;

	if (!IsA(node, Var))
		return NULL;
	if (((Var *) node)->varlevelsup > 0)
		return moved_inwards(node, -1);
	return (Node *) makeVarFromTargetEntry(export->index, column_for(export->select, node));
}

/* The join conditions for some of the subquery's own.  With "by_keys", the inner operands become its keys. */
static List *
export_conditions(Export *export, List *conditions, bool by_keys)
{
	List *exported = NIL;
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		int inner = by_keys && own_vars(lfirst(cell)) != NIL ? inner_operand(lfirst(cell)) : -1;

		if (inner < 0)
		{
			exported = lappend(exported, map_nodes(lfirst(cell), as_join_condition, export));
			continue;
		}

		OpExpr *equality = copyObject(lfirst_node(OpExpr, cell));
		Node *key = list_nth(equality->args, inner);
		TargetEntry *column = add_column(export->select, applyRelabelType(key, exprType(key), exprTypmod(key), equality->inputcollid, COERCE_IMPLICIT_CAST, -1, false));

		IncrementVarSublevelsUp((Node *) equality, -1, 1);
		lfirst(list_nth_cell(equality->args, inner)) = makeVarFromTargetEntry(export->index, column);
		exported = lappend(exported, equality);
		keys = lappend(keys, column);
	}
	partition_by(export->select, keys);
	return exported;
}

/* Removes and returns the conditions that refer to the outer row, if a join can take them all and nothing else refers to it. */
static List *
take_outer_conditions(Query *select, bool by_keys)
{
	List *conditions = NIL;
	List *items = inner_items((Node *) select->jointree, &conditions);
	List *taken = NIL;
	Query rest = *select;
	ListCell *cell;

	if (has_one_group(select) || may_fail((Node *) select->targetList) || may_fail(select->havingQual) || (by_keys && may_fail((Node *) conditions)))
		return NIL;
	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);

		if (!reads_outer_row(condition))
			continue;
		if (checkExprHasSubLink(condition) || (by_keys && own_vars(condition) != NIL && inner_operand(condition) < 0))
			return NIL;
		taken = lappend(taken, condition);
	}
	rest.jointree = makeFromExpr(items, conjunction_of(list_difference_ptr(conditions, taken)));
	if (is_correlated(&rest))
		return NIL;
	select->jointree = rest.jointree;
	return taken;
}

static Node *
note_parameter(Node *node, int depth, void *context)
{
	Parameters *parameters = context;

	if (!IsA(node, Var) || (int) ((Var *) node)->varlevelsup <= depth)
		return NULL;

	Var *var = copyObject((Var *) node);

	var->varlevelsup = 0;
	parameters->vars = list_append_unique(parameters->vars, var);
	return node;
}

static Node *
read_parameter(Node *node, int depth, void *context)
{
	Parameters *parameters = context;

	if (!IsA(node, Var) || (int) ((Var *) node)->varlevelsup <= depth)
		return NULL;

	Var *var = copyObject((Var *) node);

	var->varlevelsup = 0;

	int position = position_or_append(&parameters->vars, var);

	return (Node *) makeVar(parameters->index, (AttrNumber) (position + 1), var->vartype, var->vartypmod, var->varcollid, depth + parameters->levels);
}

/* Adds the outer values to the range table of "holder", and has "select" read them there. */
static RangeTblRef *
bind_parameters(Parameters *parameters, Query *select, Query *holder)
{
	parameters->index = list_length(holder->rtable) + 1;
	parameters->levels = holder != select;
	*select = *(Query *) map_nodes((Node *) select, read_parameter, parameters);
	return add_subquery(holder, copyObject(parameters->values));
}

static List *
key_vars(const Parameters *parameters, int index)
{
	return list_copy_tail(column_vars(parameters->values, index), list_length(parameters->vars));
}

static List *
add_key_columns(const Parameters *parameters, Query *select, int index)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, key_vars(parameters, index))
		columns = lappend(columns, add_column(select, lfirst(cell)));
	return columns;
}

/* It has a row also for outer values that find none. */
static void
join_values_to_aggregate(Parameters *parameters, Query *select)
{
	Query *holder = empty_select();
	Node *values = (Node *) bind_parameters(parameters, select, holder);
	OuterRows outer = {parameters->planner, holder, values, values, NIL};
	ListCell *cell;

	foreach(cell, join_aggregate_row(&outer, copyObject(select)))
		add_column(holder, lfirst(cell))->resname = list_nth_node(TargetEntry, select->targetList, foreach_current_index(cell))->resname;
	add_key_columns(parameters, holder, 1);
	holder->jointree = makeFromExpr(list_make1(outer.tree), NULL);
	update_query_flags(holder);
	*select = *holder;
}

static void
widen_operations(Node *node, List *keys)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;
	ListCell *cell;

	check_stack_depth();
	if (!IsA(node, SetOperationStmt))
		return;
	foreach(cell, keys)
	{
		TargetEntry *key = makeTargetEntry(lfirst(cell), 1, NULL, false);
		SortGroupClause *clause = key_clause(empty_select(), key);

		clause->tleSortGroupRef = 0;
		operation->colTypes = lappend_oid(operation->colTypes, exprType(lfirst(cell)));
		operation->colTypmods = lappend_int(operation->colTypmods, exprTypmod(lfirst(cell)));
		operation->colCollations = lappend_oid(operation->colCollations, exprCollation(lfirst(cell)));
		if (operation->op != SETOP_UNION || !operation->all)
			operation->groupClauses = lappend(operation->groupClauses, clause);
	}
	widen_operations(operation->larg, keys);
	widen_operations(operation->rarg, keys);
}

static void join_values_into(Parameters *parameters, Query *select);

static void
join_values_into_branches(Parameters *parameters, Query *select)
{
	Node *leftmost = select->setOperations;
	ListCell *cell;

	foreach(cell, select->rtable)
	{
		RangeTblEntry *branch = lfirst(cell);

		if (branch->rtekind != RTE_SUBQUERY)
			continue;
		join_values_into(parameters, branch->subquery);
		name_columns(branch);
	}
	while (IsA(leftmost, SetOperationStmt))
		leftmost = ((SetOperationStmt *) leftmost)->larg;

	int index = castNode(RangeTblRef, leftmost)->rtindex;
	List *keys = list_copy_tail(column_vars(rt_fetch(index, select->rtable)->subquery, index), list_length(select->targetList));

	widen_operations(select->setOperations, keys);
	foreach(cell, keys)
		lfirst(cell) = add_column(select, lfirst(cell));
	partition_by(select, keys);
}

/* A filter that may fail is made to read the outer values, so that it only sees rows that have been joined to them. */
static List *
defer_failing_filters(List *conditions, Node *key)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);

		if (bms_num_members(own_relids(condition)) == 1 && !bms_overlap(own_relids(condition), own_relids(key)) &&
			!reads_stream(condition) && may_fail(condition))
			lfirst(cell) = make_case(make_null_test(key, IS_NOT_NULL), condition, NULL);
	}
	return conditions;
}

/* Appends the identity keys of the outer values to its columns. */
static void
join_values_into(Parameters *parameters, Query *select)
{
	List *conditions = NIL;
	ListCell *cell;

	check_stack_depth();
	inline_grouping_keys(select);
	drop_idle_clauses(select);
	check_clauses(parameters->planner, select);
	if (select->setOperations != NULL)
	{
		join_values_into_branches(parameters, select);
		return;
	}
	if (is_one_aggregate_row(select))
	{
		join_values_to_aggregate(parameters, select);
		return;
	}
	if (has_one_group(select))
		split_grouping(parameters->planner, select);

	RangeTblRef *values = bind_parameters(parameters, select, select);
	List *items = inner_items((Node *) select->jointree, &conditions);

	conditions = defer_failing_filters(conditions, linitial(key_vars(parameters, values->rtindex)));
	select->jointree = makeFromExpr(lcons(values, items), conjunction_of(conditions));
	foreach(cell, select->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		rte->lateral |= own_vars((Node *) rte) != NIL;
	}
	partition_by(select, add_key_columns(parameters, select, values->rtindex));
}

static List *
decorrelate_by_values(OuterRows *outer, Query *select, int index)
{
	Parameters parameters = {.planner = outer->planner};
	int width = count_nonjunk_tlist_entries(select->targetList);
	List *conditions = NIL;
	ListCell *outer_key;
	ListCell *inner_key;

	map_nodes((Node *) select, note_parameter, &parameters);
	parameters.values = outer_values(outer, parameters.vars);
	join_values_into(&parameters, select);

	List *outer_keys = identity_keys(parameters.vars);
	List *inner_keys = list_copy_tail(column_vars(select, index), width);

	forboth(outer_key, outer_keys, inner_key, inner_keys)
	{
		Oid equals = lookup_type_cache(exprType(lfirst(inner_key)), TYPECACHE_EQ_OPR)->eq_opr;

		conditions = lappend(conditions, make_opclause(equals, BOOLOID, false, lfirst(outer_key), lfirst(inner_key), InvalidOid, exprCollation(lfirst(inner_key))));
		set_opfuncid(llast(conditions));
	}
	return conditions;
}

List *
decorrelate(OuterRows *outer, Query *select, int index, SubqueryUse use)
{
	drop_idle_clauses(select);
	if (!is_correlated(select))
		return NIL;
	check_clauses(outer->planner, select);

	bool by_keys = use != USE_ROWS || !is_plain_select(select);
	List *conditions = use != USE_ASKED_GROUPS ? take_outer_conditions(select, by_keys) : NIL;

	if (conditions == NIL)
		return decorrelate_by_values(outer, select, index);
	return export_conditions(&(Export){select, index}, conditions, by_keys);
}
