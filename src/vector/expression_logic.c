/*
 * AND, OR, NOT, and the tests for NULL, true and false.
 *
 * An operand of AND or OR is evaluated only for the rows that those before it
 * have not decided.  The loops rely on a NULL having the value 0.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "vector/expression_node.h"
#include "vector/simd.h"

static const bool no_nulls[VECTOR_ROWS];

typedef struct JunctionNode
{
	ExprNode base;
	bool decisive; /* the value of an operand that decides a row: true for OR */
	int nargs;
	ExprNode **args;
	bool decided[VECTOR_ROWS];
	uint16 open_rows[VECTOR_ROWS];
} JunctionNode;

/* A function of one three-valued input. */
typedef struct TestNode
{
	ExprNode base;
	ExprNode *arg;
	bool if_true; /* for a test of NULL, any value counts as true or false */
	bool if_false;
	bool if_null;
	bool keeps_null;
} TestNode;

static const uint8 *
null_bytes(const Vector *vector)
{
	return (const uint8 *) (vector->nulls != NULL ? vector->nulls : no_nulls);
}

SIMD_FUNCTION(void, absorb_operand, (const Datum *restrict values, const uint8 *restrict nulls, uint8 decisive, uint8 *restrict decided, uint8 *restrict unknown, int count),
			  (values, nulls, decisive, decided, unknown, count))
{
	for (int i = 0; i < count; i++)
	{
		decided[i] |= ((uint8) (values[i] != 0) ^ decisive ^ 1) & (nulls[i] ^ 1);
		unknown[i] |= nulls[i];
	}
}

SIMD_FUNCTION(void, conclude, (const uint8 *restrict decided, uint8 decisive, Datum *restrict values, uint8 *restrict unknown, int count),
			  (decided, decisive, values, unknown, count))
{
	for (int i = 0; i < count; i++)
	{
		unknown[i] &= decided[i] ^ 1;
		values[i] = (uint8) ((decided[i] ^ decisive ^ 1) & (unknown[i] ^ 1));
	}
}

static void
eval_junction(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	JunctionNode *node = (JunctionNode *) base;
	int count = evaluation->rows->count;
	uint8 *decided = (uint8 *) node->decided;
	uint8 *unknown = (uint8 *) base->room.nulls;
	bool any_nulls = false;

	memset(decided, false, count);
	memset(unknown, false, count);
	for (int i = 0; i < node->nargs; i++)
	{
		const Vector *operand;

		if (i > 0 && !node->args[i]->dense)
			selection = selection_where_flag(selection, node->decided, false, node->open_rows);
		if (selection.count == 0)
			break;
		operand = expr_node_eval(node->args[i], evaluation, selection);
		absorb_operand(operand->values, null_bytes(operand), node->decisive, decided, unknown, count);
		any_nulls |= operand->nulls != NULL;
	}
	conclude(decided, node->decisive, base->room.values, unknown, count);
	base->result.nulls = any_nulls ? base->room.nulls : NULL;
}

SIMD_FUNCTION(void, apply_test, (const Datum *restrict values, const uint8 *restrict nulls, uint8 if_true, uint8 if_false, uint8 if_null, Datum *restrict out, int count),
			  (values, nulls, if_true, if_false, if_null, out, count))
{
	for (int i = 0; i < count; i++)
	{
		uint8 is_true = values[i] != 0;
		uint8 if_known = (is_true & if_true) | ((is_true ^ 1) & if_false);

		out[i] = (uint8) ((nulls[i] & if_null) | ((nulls[i] ^ 1) & if_known));
	}
}

static void
eval_test(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	TestNode *node = (TestNode *) base;
	const Vector *input = expr_node_eval(node->arg, evaluation, selection);

	apply_test(input->values, null_bytes(input), node->if_true, node->if_false, node->if_null,
			   base->room.values, evaluation->rows->count);
	base->result.nulls = node->keeps_null ? input->nulls : NULL;
}

static TestNode *
create_test(Compiler *compiler, Expr *arg, bool if_true, bool if_false, bool if_null)
{
	TestNode *node = expr_node_create(sizeof(TestNode), eval_test, BOOLOID);

	node->arg = expr_node_compile(compiler, arg);
	node->if_true = if_true;
	node->if_false = if_false;
	node->if_null = if_null;
	node->base.dense = node->arg->dense;
	return node;
}

ExprNode *
expr_node_bool(Compiler *compiler, BoolExpr *expr)
{
	JunctionNode *node;

	if (expr->boolop == NOT_EXPR)
	{
		TestNode *negation = create_test(compiler, linitial(expr->args), false, true, false);

		negation->keeps_null = true;
		return &negation->base;
	}

	node = expr_node_create(sizeof(JunctionNode), eval_junction, BOOLOID);
	node->decisive = expr->boolop == OR_EXPR;
	node->nargs = list_length(expr->args);
	node->args = expr_node_compile_list(compiler, expr->args);
	node->base.dense = true;
	for (int i = 0; i < node->nargs; i++)
		node->base.dense &= node->args[i]->dense;
	return &node->base;
}

ExprNode *
expr_node_null_test(Compiler *compiler, NullTest *test)
{
	bool if_null = test->nulltesttype == IS_NULL;

	if (test->argisrow)
		return NULL;
	return &create_test(compiler, test->arg, !if_null, !if_null, if_null)->base;
}

ExprNode *
expr_node_boolean_test(Compiler *compiler, BooleanTest *test)
{
	BoolTestType type = test->booltesttype;
	bool if_true = type == IS_TRUE || type == IS_NOT_FALSE || type == IS_NOT_UNKNOWN;
	bool if_false = type == IS_FALSE || type == IS_NOT_TRUE || type == IS_NOT_UNKNOWN;
	bool if_null = type == IS_UNKNOWN || type == IS_NOT_TRUE || type == IS_NOT_FALSE;

	return &create_test(compiler, test->arg, if_true, if_false, if_null)->base;
}
