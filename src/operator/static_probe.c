/*
 * Marking the expressions that read only static tables.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "operator/query_tree.h"
#include "operator/static_probe.h"
#include "runtime/compat.h"

#define ENTER_PARAM 1
#define LEAVE_PARAM 2

typedef struct Marking
{
	const Query *query; /* the level at hand */
	bool is_grouped;	/* expressions here must stay equal to the keys of a GROUP BY or a window */
	int *count;
} Marking;

static bool
is_static_column(const Var *var, const Query *query)
{
	if (var->varlevelsup > 0)
		return false;

	RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);

	return rte->rtekind == RTE_RELATION || (rte->rtekind == RTE_SUBQUERY && !reads_stream(rte) && !is_correlated(rte->subquery));
}

/* Does it depend on anything but static columns, or on its place in the tree? */
static bool
has_other_input(Node *node, void *query)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return !is_static_column((Var *) node, query);
	if (IsA(node, SubLink) || IsA(node, Param) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc))
		return true;
	return expression_tree_walker(node, has_other_input, query);
}

/* The operand of a simple CASE stands in its conditions as a CaseTestExpr, and so do the elements of a cast array. */
static bool
has_free_operand(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL)
		return has_free_operand((Node *) ((CaseExpr *) node)->arg, NULL);
	if (IsA(node, ArrayCoerceExpr))
		return has_free_operand((Node *) ((ArrayCoerceExpr *) node)->arg, NULL);
	return IsA(node, CaseTestExpr) || expression_tree_walker(node, has_free_operand, NULL);
}

static bool
needs_mark(Node *node, const Query *query)
{
	switch (nodeTag(node))
	{
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_FuncExpr:
		case T_OpExpr:
			return !has_other_input(node, (void *) query) && !has_free_operand(node, NULL) && contain_var_clause(node) &&
				   contain_leaked_vars(node) && !expression_returns_set(node) && !contain_volatile_functions(node);
		default:
			return false;
	}
}

static Expr *
mark_param(int number)
{
	Param *param = makeNode(Param);

	param->paramkind = PARAM_EXTERN;
	param->paramid = number;
	param->paramtype = BOOLOID;
	param->paramtypmod = -1;
	param->location = -1;
	return (Expr *) param;
}

static Expr *
is_null(Expr *expr)
{
	NullTest *test = makeNode(NullTest);

	test->arg = copyObject(expr);
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Expr *) test;
}

static CaseWhen *
when(Expr *condition, Expr *result)
{
	CaseWhen *arm = makeNode(CaseWhen);

	arm->expr = condition;
	arm->result = copyObject(result);
	arm->location = -1;
	return arm;
}

/*
 * CASE WHEN its columns are NULL THEN e WHEN $1 = (e IS NULL) THEN e WHEN $2 THEN e ELSE e END, where the parameters are NULL.
 * The first arm is for a source row that an outer join has left with no partner: that error is the row's.
 */
static Node *
marked(Expr *expr)
{
	CaseExpr *choice = makeNode(CaseExpr);
	Expr *inside = make_opclause(BooleanEqualOperator, BOOLOID, false, mark_param(ENTER_PARAM), is_null(expr), InvalidOid, InvalidOid);
	List *nulls = NIL;
	ListCell *cell;

	foreach(cell, own_vars((Node *) expr))
		nulls = lappend(nulls, is_null(lfirst(cell)));
	choice->casetype = exprType((Node *) expr);
	choice->casecollid = exprCollation((Node *) expr);
	choice->args = list_make3(when(make_ands_explicit(nulls), expr), when(inside, expr), when(mark_param(LEAVE_PARAM), expr));
	choice->defresult = copyObject(expr);
	choice->location = -1;
	return (Node *) choice;
}

static Node *
add_marks(Node *node, void *argument)
{
	Marking inner = *(Marking *) argument;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		inner.query = query;
		inner.is_grouped = query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL || query->hasWindowFuncs;
		return (Node *) query_tree_mutator(query, add_marks, &inner, QTW_IGNORE_JOINALIASES);
	}
	if (IsA(node, Aggref) || IsA(node, FromExpr))
		inner.is_grouped = false;
	if (inner.is_grouped || !needs_mark(node, inner.query))
		return expression_tree_mutator(node, add_marks, &inner);
	(*inner.count)++;
	return marked((Expr *) node);
}

Query *
static_probe_query(const Query *query)
{
	int count = 0;
	Node *copy = add_marks((Node *) copyObject(query), &(Marking){query, false, &count});

	return count > 0 ? (Query *) copy : NULL;
}

static ParamExternData *
note_mark(ParamListInfo params, int number, bool speculative, ParamExternData *workspace)
{
	*(bool *) params->paramFetchArg = number == ENTER_PARAM;
	*workspace = (ParamExternData){.isnull = true, .ptype = BOOLOID};
	return workspace;
}

ParamListInfo
static_probe_params(bool *inside)
{
	ParamListInfo params = makeParamList(0);

	params->paramFetch = note_mark;
	params->paramFetchArg = inside;
	params->numParams = LEAVE_PARAM;
	return params;
}
