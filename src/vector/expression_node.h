/*
 * The nodes of a compiled expression.
 *
 * A node is evaluated for a selection of the rows, and leaves its results at
 * those rows' positions.  Other positions hold arbitrary numbers and flags: they
 * may be computed with, but never followed as pointers nor cause an error.
 */
#ifndef STREAMING_EXPRESSION_NODE_H
#define STREAMING_EXPRESSION_NODE_H

#include "miscadmin.h"

#include "runtime/compat.h"
#include "vector/expression.h"

/* Row numbers in rising order. */
typedef struct Selection
{
	const uint16 *rows;
	int count;
} Selection;

typedef struct Evaluation
{
	const Rows *rows;
	MemoryContext vector_memory; /* results; is current, and reset for each vector */
	MemoryContext row_memory;	 /* whatever the server's functions leave behind */
} Evaluation;

typedef struct ExprNode ExprNode;

/* The selection is never empty. */
typedef void (*ExprNodeEval)(ExprNode *node, const Evaluation *evaluation, Selection selection);

struct ExprNode
{
	ExprNodeEval eval;
	Vector result; /* of the last evaluation */
	Vector room;   /* for a result of its own */
	int16 typlen;
	bool byval;
	bool dense;	  /* it cannot fail, and ignores the selection */
	bool uniform; /* all rows of a vector have one result */
};

typedef struct Compiler
{
	ExprNode *case_operand; /* of the innermost CASE that has one */
	List *obstacles;		/* see vector_expr_obstacles() */
	bool in_dictionary;		/* below a node of expression_dictionary.c */
} Compiler;

/* expression.c */
extern ExprNode *expr_node_compile(Compiler *compiler, Expr *expr);
extern ExprNode **expr_node_compile_list(Compiler *compiler, List *exprs);
extern void *expr_node_create(Size size, ExprNodeEval eval, Oid type);

/* Passes on the result of a node that has been evaluated already. */
extern ExprNode *expr_node_alias(const ExprNode *operand);

/* Stores what the server computed in row_memory as a row's result, and resets that. */
extern void expr_node_keep(ExprNode *node, const Evaluation *evaluation, int row, Datum value, bool isnull);

/* Gives all rows the result of one. */
extern void expr_node_spread(ExprNode *node, int row, int count);

/* Has the user the right?  If not, the executor is left to raise the error. */
extern bool expr_may_call(Oid function);

/* expression_obstacle.c: the first is for an expression whose topmost node has no kernel. */
extern const char *expr_obstacle(const Expr *expr);
extern void expr_note_obstacle(Compiler *compiler, const char *obstacle);

/* expression_dictionary.c: the one column that an expression reads, if that may have a dictionary; else -1. */
extern int expr_dictionary_column(const Compiler *compiler, Expr *expr);
extern ExprNode *expr_node_over_dictionary(Compiler *compiler, Expr *expr, int column);

/* The selected rows for which any node is true.  "room" may be the selection's own. */
extern Selection expr_node_select(ExprNode *base, const Evaluation *evaluation, Selection selection, uint16 *room);

/* expression_call.c: compares the results of two such nodes.  kernel_find() must know the call. */
extern ExprNode *expr_node_comparison(Oid function, List *args, Oid collation, const ExprNode *left, const ExprNode *right);

/* The functions below return NULL for a form that they do not handle. */

/* expression_call.c */
extern ExprNode *expr_node_call(Compiler *compiler, Expr *expr, Oid function, List *args, Oid collation);
extern ExprNode *expr_node_io_cast(Compiler *compiler, CoerceViaIO *cast);

/* expression_logic.c */
extern ExprNode *expr_node_bool(Compiler *compiler, BoolExpr *expr);
extern ExprNode *expr_node_null_test(Compiler *compiler, NullTest *test);
extern ExprNode *expr_node_boolean_test(Compiler *compiler, BooleanTest *test);

/* expression_choice.c */
extern ExprNode *expr_node_case(Compiler *compiler, CaseExpr *expr);
extern ExprNode *expr_node_coalesce(Compiler *compiler, CoalesceExpr *expr);

/* expression_pair.c */
extern ExprNode *expr_node_nullif(Compiler *compiler, OpExpr *expr);
extern ExprNode *expr_node_distinct(Compiler *compiler, OpExpr *expr);
extern ExprNode *expr_node_extreme(Compiler *compiler, MinMaxExpr *expr);

/* expression_list.c */
extern ExprNode *expr_node_in_list(Compiler *compiler, ScalarArrayOpExpr *expr);

/* expression_executor.c takes any form.  A condition is evaluated as WHERE does. */
extern ExprNode *expr_node_executor(Compiler *compiler, Expr *expr, bool as_condition);

static inline const Vector *
expr_node_eval(ExprNode *node, const Evaluation *evaluation, Selection selection)
{
	check_stack_depth();
	node->eval(node, evaluation, selection);
	return &node->result;
}

/* The selected rows whose value is true.  "room" may be the selection's own. */
static inline Selection
selection_where_true(Selection selection, const Datum *values, uint16 *room)
{
	int count = 0;

	for (int i = 0; i < selection.count; i++)
	{
		uint16 row = selection.rows[i];

		room[count] = row;
		count += DatumGetBool(values[row]);
	}
	return (Selection){room, count};
}

/* The selected rows whose flag is as wanted.  "room" may be the selection's own. */
static inline Selection
selection_where_flag(Selection selection, const bool *flags, bool wanted, uint16 *room)
{
	int count = 0;

	for (int i = 0; i < selection.count; i++)
	{
		uint16 row = selection.rows[i];

		room[count] = row;
		count += flags[row] == wanted;
	}
	return (Selection){room, count};
}

/* The selected rows that are not NULL. */
static inline Selection
selection_without_nulls(Selection selection, const bool *nulls, uint16 *room)
{
	return nulls != NULL ? selection_where_flag(selection, nulls, false, room) : selection;
}

#endif
