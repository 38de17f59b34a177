/*
 * Saying why a part of an expression is evaluated row by row.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "vector/kernel.h"

void
expr_note_obstacle(Compiler *compiler, const char *obstacle)
{
	compiler->obstacles = list_append_unique(compiler->obstacles, makeString(pstrdup(obstacle)));
}

static const char *
call_obstacle(const char *callee, Oid function, List *args, Oid collation)
{
	const Kernel *kernel = kernel_of_function(function);

	if (kernel == NULL)
		return psprintf("no kernel for %s", callee);
	if (kernel_find(function, args, collation) != NULL)
		return NULL;
	if (OidIsValid(collation) && !get_collation_isdeterministic(collation))
		return psprintf("no kernel for %s under the nondeterministic collation %s", callee, quote_identifier(get_collation_name(collation)));
	if (kernel->accepted == NULL)
		return psprintf("no kernel for %s under this collation", callee);
	return psprintf("no kernel for %s, except with %s", callee, kernel->accepted);
}

static const char *
operator_obstacle(Oid opno, List *args, Oid collation)
{
	return call_obstacle(psprintf("operator %s", format_operator(opno)), get_opcode(opno), args, collation);
}

static const char *
cast_obstacle(const Expr *argument, Oid type)
{
	return psprintf("no kernel for the cast from %s to %s", format_type_be(exprType((const Node *) argument)), format_type_be(type));
}

static const char *
function_obstacle(const FuncExpr *call)
{
	if (call->funcformat == COERCE_EXPLICIT_CAST || call->funcformat == COERCE_IMPLICIT_CAST)
		return cast_obstacle(linitial(call->args), call->funcresulttype);
	return call_obstacle(psprintf("function %s", format_procedure(call->funcid)), call->funcid, call->args, call->inputcollid);
}

static const char *
list_obstacle(const ScalarArrayOpExpr *list)
{
	const Kernel *kernel = kernel_of_function(list->opfuncid);
	const char *obstacle = NULL;

	/* One that works on a constant would take the array for it. */
	if (kernel == NULL || kernel->accepted == NULL)
		obstacle = operator_obstacle(list->opno, list->args, list->inputcollid);
	return obstacle != NULL ? obstacle : "no kernel for ANY or ALL, except with a short list of constants, or as IN or NOT IN with any list of them";
}

static const char *
form_name(const Expr *expr)
{
	switch (nodeTag(expr))
	{
		case T_NullIfExpr:
			return "NULLIF";
		case T_DistinctExpr:
			return "IS DISTINCT FROM";
		case T_MinMaxExpr:
			return ((const MinMaxExpr *) expr)->op == IS_GREATEST ? "GREATEST" : "LEAST";
		case T_ArrayExpr:
			return "ARRAY[]";
		case T_RowExpr:
			return "ROW()";
		case T_RowCompareExpr:
			return "a comparison of rows";
		case T_NullTest:
			return "IS NULL of a row";
		case T_FieldSelect:
			return "a field of a row";
		case T_SubscriptingRef:
			return psprintf("a subscript of %s", format_type_be(((const SubscriptingRef *) expr)->refcontainertype));
		case T_CoerceToDomain:
			return psprintf("the check of domain %s", format_type_be(((const CoerceToDomain *) expr)->resulttype));
		case T_ArrayCoerceExpr:
			return "a cast of an array";
		default:
			return psprintf("an expression of this form that gives %s", format_type_be(exprType((const Node *) expr)));
	}
}

const char *
expr_obstacle(const Expr *expr)
{
	const OpExpr *operation = (const OpExpr *) expr;
	const char *obstacle;

	if (IsA(expr, FuncExpr))
		obstacle = function_obstacle((const FuncExpr *) expr);
	else if (IsA(expr, OpExpr))
		obstacle = operator_obstacle(operation->opno, operation->args, operation->inputcollid);
	else if (IsA(expr, ScalarArrayOpExpr))
		obstacle = list_obstacle((const ScalarArrayOpExpr *) expr);
	else if (IsA(expr, CoerceViaIO))
		obstacle = cast_obstacle(((const CoerceViaIO *) expr)->arg, ((const CoerceViaIO *) expr)->resulttype);
	else
		obstacle = psprintf("no kernel for %s", form_name(expr));
	return obstacle != NULL ? obstacle : "the owner may not execute a function that it calls";
}

static bool
note_if_volatile(Oid function, void *found)
{
	*(Oid *) found = function;
	return func_volatile(function) == PROVOLATILE_VOLATILE;
}

static bool
find_volatile(Node *node, void *found)
{
	return node != NULL && (check_functions_in_node(node, note_if_volatile, found) || expression_tree_walker(node, find_volatile, found));
}

const char *
volatile_function_text(Node *expr)
{
	Oid function = InvalidOid;

	return find_volatile(expr, &function) ? psprintf("the volatile function %s", format_procedure(function)) : "a volatile function";
}
