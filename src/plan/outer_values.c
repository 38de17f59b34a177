/*
 * The distinct values that the outer rows give to a correlated subquery.
 *
 * Equality does not tell them apart: NULL equals nothing, json has no equality,
 * and a subquery can give different results for 1.0 and 1.00.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/subquery.h"
#include "runtime/types.h"

static Node *
relabeled(Node *expr, Oid type, Oid collation)
{
	return applyRelabelType(expr, type, -1, collation, COERCE_IMPLICIT_CAST, -1, false);
}

static Node *
or_empty(Node *string)
{
	return make_coalesce(string, (Node *) makeConst(exprType(string), -1, exprCollation(string), -1, CStringGetTextDatum(""), false, false));
}

static Node *
as_text(Node *value)
{
	CoerceViaIO *text = makeNode(CoerceViaIO);

	text->arg = (Expr *) value;
	text->resulttype = TEXTOID;
	text->resultcollid = C_COLLATION_OID;
	text->coerceformat = COERCE_EXPLICIT_CAST;
	return (Node *) text;
}

static bool
is_plain_number(Oid type)
{
	return type == BOOLOID || type_is_integer(type) || type == DATEOID || type == TIMESTAMPOID ||
		   type == TIMESTAMPTZOID;
}

/* The binary form of a built-in type depends on no setting.  That of others may hold OIDs, which a restore changes. */
static Node *
image_of(Node *value)
{
	Oid type = getBaseType(exprType(value));
	Oid send;
	bool is_varlena;

	if (is_plain_number(type))
		return make_coalesce(relabeled(value, type, InvalidOid), (Node *) makeConst(type, -1, InvalidOid, get_typlen(type), (Datum) 0, false, true));
	if (type == TEXTOID || type == VARCHAROID || type == BPCHAROID)
		return or_empty(relabeled(value, TEXTOID, C_COLLATION_OID));
	if (type >= FirstGenbkiObjectId || type == RECORDOID || type == RECORDARRAYOID || type == ACLITEMOID || type == ACLITEMARRAYOID)
		return or_empty(as_text(value));
	getTypeBinaryOutputInfo(type, &send, &is_varlena);
	return or_empty((Node *) makeFuncExpr(send, BYTEAOID, list_make1(relabeled(value, type, exprCollation(value))), InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

List *
identity_keys(List *vars)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, vars)
		keys = lappend(lappend(keys, make_null_test(lfirst(cell), IS_NULL)), image_of(copyObject(lfirst(cell))));
	return keys;
}

static bool
can_group_by(Node *var)
{
	Oid type = getBaseType(exprType(var));

	return is_plain_number(type) || type == TEXTOID || type == VARCHAROID || type == NUMERICOID || type == UUIDOID;
}

bool
is_function_of_row(Node *expr)
{
	return !contain_windowfuncs(expr) && !expression_returns_set(expr);
}

/* The guards that can be computed from these items, as one condition that keeps their order; or NULL. */
static Node *
usable_guard(List *guards, const Bitmapset *relids)
{
	CaseExpr *usable = NULL;
	bool skipped = false;
	ListCell *cell;

	foreach(cell, guards)
	{
		Node *guard = lfirst(cell);

		if (!is_function_of_row(guard) || !bms_is_subset(own_relids(guard), relids) || (skipped && may_fail(guard)))
		{
			skipped = true;
			continue;
		}

		CaseExpr *test = (CaseExpr *) make_case(make_boolean_test(guard, IS_NOT_TRUE), makeBoolConst(false, false), makeBoolConst(true, false));

		if (usable == NULL)
			usable = test;
		else
			usable->args = list_concat(usable->args, test->args);
	}
	return (Node *) usable;
}

/* In WHERE it could be tried on rows that a join then removes. */
static void
keep_groups_that_pass(Query *values, Node *guard)
{
	TargetEntry *key = add_column(values, guard);

	values->groupClause = lappend(values->groupClause, key_clause(values, key));
	values->havingQual = guard;
	key->resjunk = true;
	update_query_flags(values);
}

Query *
outer_values(OuterRows *outer, List *vars)
{
	bool base_serves = bms_is_subset(own_relids((Node *) list_concat_copy(vars, outer->guards)), jointree_relids(outer->base));
	Node *tree = base_serves ? outer->base : outer->tree;
	Node *guard = usable_guard(outer->guards, jointree_relids(tree));
	ListCell *cell;

	if (!bms_is_subset(own_relids((Node *) vars), jointree_relids(tree)) || !bms_is_empty(lateral_relids(outer->query, tree)))
		plan_refuse(outer->planner, "A subquery inside an outer join refers to a FROM item outside that join.",
					"Move the conditions that relate them to the join's ON clause.");

	Query *values = extract_select(outer->query, list_make1(tree), NIL, NIL);

	check_select_count(outer->planner, list_length(all_queries(values)));
	/* A key needs less state than an aggregate. */
	foreach(cell, vars)
	{
		if (can_group_by(lfirst(cell)))
			values->groupClause = lappend(values->groupClause, key_clause(values, add_column(values, lfirst(cell))));
		else
		{
			add_column(values, (Node *) make_any_value(lfirst(cell)));
			values->hasAggs = true;
		}
	}
	foreach(cell, identity_keys(vars))
		values->groupClause = lappend(values->groupClause, key_clause(values, add_column(values, lfirst(cell))));
	if (guard != NULL)
		keep_groups_that_pass(values, guard);
	return values;
}
