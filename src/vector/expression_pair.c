/*
 * NULLIF, IS DISTINCT FROM, GREATEST and LEAST: forms that compare two values,
 * and then look at the values again.  They need a kernel for the comparison.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "vector/kernel.h"

typedef struct PairNode
{
	ExprNode base;
	ExprNode *left;
	ExprNode *right;
	ExprNode *comparison;
} PairNode;

/* The comparison of each row, which is false where either value is NULL. */
static const Datum *
compare_pair(PairNode *node, const Evaluation *evaluation, Selection selection)
{
	expr_node_eval(node->left, evaluation, selection);
	expr_node_eval(node->right, evaluation, selection);
	return expr_node_eval(node->comparison, evaluation, selection)->values;
}

static void
eval_nullif(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	PairNode *node = (PairNode *) base;
	const Datum *same = compare_pair(node, evaluation, selection);
	Vector left = node->left->result;
	Vector out = base->room;

	for (int i = 0; i < selection.count; i++)
	{
		int row = selection.rows[i];

		out.nulls[row] = DatumGetBool(same[row]) || vector_is_null(&left, row);
		out.values[row] = DatumGetBool(same[row]) ? 0 : left.values[row];
	}
}

static void
eval_distinct(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	PairNode *node = (PairNode *) base;
	const Datum *same = compare_pair(node, evaluation, selection);
	Vector left = node->left->result;
	Vector right = node->right->result;

	for (int i = 0; i < selection.count; i++)
	{
		int row = selection.rows[i];

		base->room.values[row] = !DatumGetBool(same[row]) && !(vector_is_null(&left, row) && vector_is_null(&right, row));
	}
	base->result.nulls = NULL;
}

/* Of equal values, such as 1.0 and 1.00, the earlier one wins. */
static void
eval_extreme(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	PairNode *node = (PairNode *) base;
	const Datum *right_wins = compare_pair(node, evaluation, selection);
	Vector left = node->left->result;
	Vector right = node->right->result;
	Vector out = base->room;

	for (int i = 0; i < selection.count; i++)
	{
		int row = selection.rows[i];
		bool left_is_null = vector_is_null(&left, row);

		out.values[row] = (left_is_null || DatumGetBool(right_wins[row])) ? right.values[row] : left.values[row];
		out.nulls[row] = left_is_null && vector_is_null(&right, row);
	}
	base->result.nulls = left.nulls != NULL && right.nulls != NULL ? out.nulls : NULL;
}

static bool
can_compare(Oid function, List *args, Oid collation)
{
	return kernel_find(function, args, collation) != NULL && expr_may_call(function);
}

static ExprNode *
create_pair(ExprNodeEval eval, Oid type, Oid function, List *args, Oid collation, ExprNode *left, ExprNode *right)
{
	PairNode *node = expr_node_create(sizeof(PairNode), eval, type);

	node->left = left;
	node->right = right;
	node->comparison = expr_node_comparison(function, args, collation, left, right);
	return &node->base;
}

static ExprNode *
compile_equality(Compiler *compiler, OpExpr *expr, ExprNodeEval eval)
{
	ExprNode **args;

	if (!can_compare(expr->opfuncid, expr->args, expr->inputcollid))
		return NULL;
	args = expr_node_compile_list(compiler, expr->args);
	return create_pair(eval, expr->opresulttype, expr->opfuncid, expr->args, expr->inputcollid, args[0], args[1]);
}

ExprNode *
expr_node_nullif(Compiler *compiler, OpExpr *expr)
{
	return compile_equality(compiler, expr, eval_nullif);
}

ExprNode *
expr_node_distinct(Compiler *compiler, OpExpr *expr)
{
	return compile_equality(compiler, expr, eval_distinct);
}

ExprNode *
expr_node_extreme(Compiler *compiler, MinMaxExpr *expr)
{
	TypeCacheEntry *type = lookup_type_cache(expr->minmaxtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid function = get_opcode(expr->op == IS_GREATEST ? type->lt_opr : type->gt_opr);
	ExprNode **args;
	ExprNode *result;

	if (!can_compare(function, expr->args, expr->inputcollid))
		return NULL;
	args = expr_node_compile_list(compiler, expr->args);
	result = args[0];
	for (int i = 1; i < list_length(expr->args); i++)
		result = create_pair(eval_extreme, expr->minmaxtype, function, expr->args, expr->inputcollid, result, args[i]);
	return result;
}
