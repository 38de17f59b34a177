/*
 * Compiling and running expressions; columns and constants.
 *
 * Nodes run one after another, each over all its rows.  So where several rows
 * of a vector would fail in different ways, the error need not be that of the
 * first such row.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "vector/expression_node.h"
#include "vector/simd.h"

/* Each node has room for a vector, so a larger expression is left to the executor. */
#define MAX_COMPILED_NODES 2000

struct VectorExpr
{
	ExprNode *root;
	List *conditions; /* WHERE gives up on a row at the first of these that is not true */
	List *obstacles;
	Evaluation evaluation;
};

/* A node that passes on a column, or the result of another node. */
typedef struct ReferenceNode
{
	ExprNode base;
	int column;
	const ExprNode *operand;
} ReferenceNode;

static uint16 all_rows[VECTOR_ROWS];

void *
expr_node_create(Size size, ExprNodeEval eval, Oid type)
{
	ExprNode *node = palloc0(size);

	node->eval = eval;
	node->room.values = palloc0(VECTOR_ROWS * sizeof(Datum));
	node->room.nulls = palloc0(VECTOR_ROWS * sizeof(bool));
	node->result = node->room;
	get_typlenbyval(type, &node->typlen, &node->byval);
	return node;
}

void
expr_node_keep(ExprNode *node, const Evaluation *evaluation, int row, Datum value, bool isnull)
{
	MemoryContextSwitchTo(evaluation->vector_memory);
	if (isnull)
		value = (Datum) 0;
	else if (!node->byval)
	{
		Datum flat = vector_flatten(value, node->typlen);

		value = flat != value ? flat : datumCopy(value, false, node->typlen);
	}
	node->room.values[row] = value;
	node->room.nulls[row] = isnull;
	if (!evaluation->row_memory->isReset)
		MemoryContextReset(evaluation->row_memory);
	CHECK_FOR_INTERRUPTS();
}

void
expr_node_spread(ExprNode *node, int row, int count)
{
	bool isnull = node->room.nulls[row];

	simd_fill(node->room.values, node->room.values[row], count);
	memset(node->room.nulls, isnull, count);
	node->result.nulls = isnull ? node->room.nulls : NULL;
}

static void
eval_column(ExprNode *node, const Evaluation *evaluation, Selection selection)
{
	int column = ((ReferenceNode *) node)->column;

	if (column >= evaluation->rows->ncolumns || evaluation->rows->columns[column].values == NULL)
		elog(ERROR, "expression reads column %d, which its rows lack", column + 1);
	node->result = evaluation->rows->columns[column];
}

static ExprNode *
compile_column(const Var *var)
{
	ReferenceNode *node = palloc0(sizeof(ReferenceNode));

	if (var->varattno <= 0)
		elog(ERROR, "expression over vectors reads a whole row or a system column");
	node->base.eval = eval_column;
	node->base.dense = true;
	node->column = var->varattno - 1;
	get_typlenbyval(var->vartype, &node->base.typlen, &node->base.byval);
	return &node->base;
}

static void
eval_alias(ExprNode *node, const Evaluation *evaluation, Selection selection)
{
	node->result = ((ReferenceNode *) node)->operand->result;
}

ExprNode *
expr_node_alias(const ExprNode *operand)
{
	ReferenceNode *node = palloc0(sizeof(ReferenceNode));

	node->base.eval = eval_alias;
	node->base.dense = true;
	node->base.typlen = operand->typlen;
	node->base.byval = operand->byval;
	node->operand = operand;
	return &node->base;
}

/* The result was filled in when it was compiled. */
static void
eval_constant(ExprNode *node, const Evaluation *evaluation, Selection selection)
{
}

static ExprNode *
compile_constant(const Const *constant)
{
	ExprNode *node = expr_node_create(sizeof(ExprNode), eval_constant, constant->consttype);

	node->dense = true;
	node->uniform = true;
	node->room.nulls[0] = constant->constisnull;
	if (!constant->constisnull)
		node->room.values[0] = vector_flatten(constant->constvalue, node->typlen);
	expr_node_spread(node, 0, VECTOR_ROWS);
	return node;
}

static ExprNode *
compile_known_form(Compiler *compiler, Expr *expr)
{
	switch (nodeTag(expr))
	{
		case T_Var:
			return compile_column((Var *) expr);
		case T_Const:
			return compile_constant((Const *) expr);
		case T_CaseTestExpr:
			return compiler->case_operand ? expr_node_alias(compiler->case_operand) : NULL;
		case T_RelabelType:
			return expr_node_compile(compiler, ((RelabelType *) expr)->arg);
		case T_FuncExpr:
		{
			FuncExpr *call = (FuncExpr *) expr;

			return expr_node_call(compiler, expr, call->funcid, call->args, call->inputcollid);
		}
		case T_OpExpr:
		{
			OpExpr *call = (OpExpr *) expr;

			return expr_node_call(compiler, expr, call->opfuncid, call->args, call->inputcollid);
		}
		case T_CoerceViaIO:
			return expr_node_io_cast(compiler, (CoerceViaIO *) expr);
		case T_BoolExpr:
			return expr_node_bool(compiler, (BoolExpr *) expr);
		case T_NullTest:
			return expr_node_null_test(compiler, (NullTest *) expr);
		case T_BooleanTest:
			return expr_node_boolean_test(compiler, (BooleanTest *) expr);
		case T_CaseExpr:
			return expr_node_case(compiler, (CaseExpr *) expr);
		case T_CoalesceExpr:
			return expr_node_coalesce(compiler, (CoalesceExpr *) expr);
		case T_ScalarArrayOpExpr:
			return expr_node_in_list(compiler, (ScalarArrayOpExpr *) expr);
		case T_NullIfExpr:
			return expr_node_nullif(compiler, (OpExpr *) expr);
		case T_DistinctExpr:
			return expr_node_distinct(compiler, (OpExpr *) expr);
		case T_MinMaxExpr:
			return expr_node_extreme(compiler, (MinMaxExpr *) expr);
		default:
			return NULL;
	}
}

ExprNode *
expr_node_compile(Compiler *compiler, Expr *expr)
{
	ExprNode *node;
	int column;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	column = expr_dictionary_column(compiler, expr);
	if (column >= 0)
		return expr_node_over_dictionary(compiler, expr, column);
	node = compile_known_form(compiler, expr);
	if (node != NULL)
		return node;
	node = expr_node_executor(compiler, expr, false);
	if (!node->uniform)
		expr_note_obstacle(compiler, expr_obstacle(expr));
	return node;
}

ExprNode **
expr_node_compile_list(Compiler *compiler, List *exprs)
{
	ExprNode **nodes = palloc(list_length(exprs) * sizeof(ExprNode *));
	ListCell *cell;

	foreach(cell, exprs)
		nodes[foreach_current_index(cell)] = expr_node_compile(compiler, lfirst(cell));
	return nodes;
}

static bool
count_down(Node *node, void *left)
{
	return node != NULL && (--*(int *) left < 0 || expression_tree_walker(node, count_down, left));
}

int
expression_size(Node *expr, int most)
{
	int left = most;

	count_down(expr, &left);
	return most - left;
}

static const char *
whole_obstacle(Expr *expr, bool use_kernels)
{
	if (!use_kernels)
		return "kernels are not in use";
	if (contain_volatile_functions((Node *) expr))
		return psprintf("an expression calls %s", volatile_function_text((Node *) expr));
	return psprintf("an expression has more than %d parts", MAX_COMPILED_NODES);
}

VectorExpr *
vector_expr_compile(Expr *expr, bool use_kernels)
{
	VectorExpr *compiled = palloc0(sizeof(VectorExpr));
	Compiler compiler = {0};
	ListCell *cell;

	if (all_rows[VECTOR_ROWS - 1] == 0)
		for (int i = 0; i < VECTOR_ROWS; i++)
			all_rows[i] = i;

	expr = (Expr *) copyObjectImpl(expr);
	fix_opfuncids((Node *) expr);

	/* Volatile functions can tell in which order they are called. */
	if (use_kernels && !contain_volatile_functions((Node *) expr) &&
		expression_size((Node *) expr, MAX_COMPILED_NODES) <= MAX_COMPILED_NODES)
	{
		compiled->root = expr_node_compile(&compiler, expr);
		if (is_andclause(expr))
			foreach(cell, ((BoolExpr *) expr)->args)
				compiled->conditions = lappend(compiled->conditions, expr_node_compile(&compiler, lfirst(cell)));
	}
	else
	{
		compiled->root = expr_node_executor(&compiler, expr, false);
		expr_note_obstacle(&compiler, whole_obstacle(expr, use_kernels));
		if (is_andclause(expr))
			compiled->conditions = list_make1(expr_node_executor(&compiler, expr, true));
	}
	if (compiled->conditions == NIL)
		compiled->conditions = list_make1(compiled->root);

	compiled->obstacles = compiler.obstacles;
	compiled->evaluation.vector_memory =
		AllocSetContextCreate(CurrentMemoryContext, "streaming expression results", ALLOCSET_DEFAULT_SIZES);
	compiled->evaluation.row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "streaming expression row", ALLOCSET_DEFAULT_SIZES);
	return compiled;
}

/* Returns the context to go back to. */
static MemoryContext
begin_vector(VectorExpr *expr, const Rows *rows)
{
	expr->evaluation.rows = rows;
	MemoryContextReset(expr->evaluation.vector_memory);
	return MemoryContextSwitchTo(expr->evaluation.vector_memory);
}

Vector
vector_expr_eval(VectorExpr *expr, const Rows *rows)
{
	static Datum no_values[1];
	MemoryContext caller;
	Vector result;

	if (rows->count == 0)
		return (Vector){.values = no_values};

	caller = begin_vector(expr, rows);
	result = *expr_node_eval(expr->root, &expr->evaluation, (Selection){all_rows, rows->count});
	MemoryContextSwitchTo(caller);

	/* Later stages are faster without flags. */
	if (result.nulls != NULL && memchr(result.nulls, true, rows->count) == NULL)
		result.nulls = NULL;
	return result;
}

int
vector_expr_select(VectorExpr *expr, const Rows *rows, uint16 *selected)
{
	MemoryContext caller = begin_vector(expr, rows);
	Selection selection = {all_rows, rows->count};
	ListCell *cell;

	foreach(cell, expr->conditions)
	{
		if (selection.count == 0)
			break;
		selection = expr_node_select(lfirst(cell), &expr->evaluation, selection, selected);
	}
	MemoryContextSwitchTo(caller);
	return selection.count;
}

List *
vector_expr_obstacles(const VectorExpr *expr)
{
	return expr->obstacles;
}
