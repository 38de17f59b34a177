/*
 * CASE and COALESCE.  Each branch is evaluated for just the rows that reach it.
 */
#include "postgres.h"

#include "vector/expression_node.h"

typedef struct ChoiceNode
{
	ExprNode base;
	ExprNode *operand;	   /* of a CASE that has one */
	ExprNode **conditions; /* of a CASE: one for each branch but the last */
	ExprNode **branches;
	int nbranches;
	uint16 taken_rows[VECTOR_ROWS];
	uint16 open_rows[VECTOR_ROWS];
} ChoiceNode;

static void
begin_choice(ChoiceNode *node, const Evaluation *evaluation)
{
	memset(node->base.room.nulls, false, evaluation->rows->count);
	node->base.result.nulls = NULL;
}

/* Gives the selected rows a branch's results. */
static void
take_branch(ChoiceNode *node, int branch, const Evaluation *evaluation, Selection selection)
{
	Vector out = node->base.room;
	Vector in;

	if (selection.count == 0)
		return;
	in = *expr_node_eval(node->branches[branch], evaluation, selection);
	for (int i = 0; i < selection.count; i++)
		out.values[selection.rows[i]] = in.values[selection.rows[i]];

	if (in.nulls == NULL)
		return;
	for (int i = 0; i < selection.count; i++)
		out.nulls[selection.rows[i]] = in.nulls[selection.rows[i]];
	node->base.result.nulls = out.nulls;
}

static void
eval_case(ExprNode *base, const Evaluation *evaluation, Selection open)
{
	ChoiceNode *node = (ChoiceNode *) base;

	begin_choice(node, evaluation);
	if (node->operand != NULL)
		expr_node_eval(node->operand, evaluation, open);

	for (int branch = 0; branch < node->nbranches - 1 && open.count > 0; branch++)
	{
		const Datum *holds = expr_node_eval(node->conditions[branch], evaluation, open)->values;
		int taken = 0;

		for (int i = 0; i < open.count; i++)
		{
			uint16 row = open.rows[i];

			node->taken_rows[taken] = row;
			node->open_rows[i - taken] = row;
			taken += DatumGetBool(holds[row]);
		}
		open = (Selection){node->open_rows, open.count - taken};
		take_branch(node, branch, evaluation, (Selection){node->taken_rows, taken});
	}
	take_branch(node, node->nbranches - 1, evaluation, open);
}

static void
eval_coalesce(ExprNode *base, const Evaluation *evaluation, Selection open)
{
	ChoiceNode *node = (ChoiceNode *) base;

	begin_choice(node, evaluation);
	for (int branch = 0; branch < node->nbranches && open.count > 0; branch++)
	{
		const bool *nulls;

		take_branch(node, branch, evaluation, open);
		nulls = node->branches[branch]->result.nulls;
		if (nulls == NULL)
		{
			base->result.nulls = NULL;
			return;
		}
		open = selection_where_flag(open, nulls, true, node->open_rows);
	}
}

ExprNode *
expr_node_case(Compiler *compiler, CaseExpr *expr)
{
	ChoiceNode *node = expr_node_create(sizeof(ChoiceNode), eval_case, expr->casetype);
	ExprNode *outer_operand = compiler->case_operand;
	List *conditions = NIL;
	List *branches = NIL;
	ListCell *cell;

	foreach(cell, expr->args)
	{
		conditions = lappend(conditions, lfirst_node(CaseWhen, cell)->expr);
		branches = lappend(branches, lfirst_node(CaseWhen, cell)->result);
	}
	branches = lappend(branches, expr->defresult);

	if (expr->arg != NULL)
	{
		node->operand = expr_node_compile(compiler, expr->arg);
		compiler->case_operand = node->operand;
	}
	node->conditions = expr_node_compile_list(compiler, conditions);
	compiler->case_operand = outer_operand;

	node->branches = expr_node_compile_list(compiler, branches);
	node->nbranches = list_length(branches);
	return &node->base;
}

ExprNode *
expr_node_coalesce(Compiler *compiler, CoalesceExpr *expr)
{
	ChoiceNode *node = expr_node_create(sizeof(ChoiceNode), eval_coalesce, expr->coalescetype);

	node->branches = expr_node_compile_list(compiler, expr->args);
	node->nbranches = list_length(expr->args);
	return &node->base;
}
