/*
 * Telling the expressions that raise no error, whatever the row.  They can be
 * computed for rows that the plain query would never have looked at.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/subquery.h"

/* Besides the leakproof ones.  A numeric overflows only past 131,072 digits. */
static const char *const safe_functions[] = {
	"avg", "bool_and", "bool_or", "count", "every", "max", "min", "string_agg", "sum",
	"numeric_add", "numeric_sub", "numeric_mul", "numeric_uminus",
	"numeric_eq", "numeric_ne", "numeric_lt", "numeric_le", "numeric_gt", "numeric_ge",
	"date_eq_timestamp", "date_ne_timestamp", "date_lt_timestamp", "date_le_timestamp", "date_gt_timestamp", "date_ge_timestamp",
	"enum_eq", "enum_ne", "textlike", "textnlike", "bpcharlike", "bpcharnlike", "textcat", "jsonb_object_field", "jsonb_object_field_text"};

static bool
function_may_fail(Oid function, void *context)
{
	if (get_func_leakproof(function) || function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8 ||
		function == F_ARRAY_AGG_ANYNONARRAY || function == own_function("dependent_value", ANYELEMENTOID))
		return false;
	if (function >= FirstGenbkiObjectId)
		return true;

	const char *name = get_func_name(function);

	for (size_t i = 0; i < lengthof(safe_functions); i++)
	{
		if (strcmp(name, safe_functions[i]) == 0)
			return false;
	}
	return true;
}

static bool
varies(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, Var) || IsA(node, Aggref) || IsA(node, SubLink) || IsA(node, Param) || IsA(node, CaseTestExpr) ||
		   expression_tree_walker(node, varies, context);
}

static bool
has_failing_node(Node *node, void *context)
{
	if (node == NULL || !varies(node, NULL))
		return false;
	if (IsA(node, SubLink) || IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO) || IsA(node, ArrayExpr) || IsA(node, XmlExpr) ||
		check_functions_in_node(node, function_may_fail, NULL))
		return true;
	return expression_tree_walker(node, has_failing_node, context);
}

bool
may_fail(Node *expr)
{
	return has_failing_node(expr, NULL);
}
