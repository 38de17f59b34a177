/*
 * Finding the conditions of a join that a hash table can answer.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "operator/query_tree.h"
#include "plan/equality.h"
#include "runtime/types.h"

static bool
reads_only(Node *expr, const Bitmapset *relids)
{
	Bitmapset *read = own_relids(expr);

	return !bms_is_empty(read) && bms_is_subset(read, relids);
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

/* A type that holds both sides' values exactly, or InvalidOid. */
static Oid
common_type(Oid left, Oid right)
{
	if (left == right)
		return left;
	if (type_is_integer(left) && type_is_integer(right))
		return INT8OID;
	return is_float(left) && is_float(right) ? FLOAT8OID : InvalidOid;
}

static Expr *
as_key(Node *expr, Oid type, Oid collation)
{
	expr = coerce_type(NULL, expr, exprType(expr), type, -1, COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
	return (Expr *) applyRelabelType(expr, type, -1, collation, COERCE_IMPLICIT_CAST, -1, false);
}

bool
equality_keys(Node *condition, const Bitmapset *left, const Bitmapset *right, Expr **left_key, Expr **right_key)
{
	if (!is_opclause(condition) || list_length(((OpExpr *) condition)->args) != 2 || contain_volatile_functions(condition))
		return false;

	const OpExpr *comparison = (const OpExpr *) condition;
	bool swapped = reads_only(linitial(comparison->args), right);
	Node *left_side = swapped ? lsecond(comparison->args) : linitial(comparison->args);
	Node *right_side = swapped ? linitial(comparison->args) : lsecond(comparison->args);

	if (!reads_only(left_side, left) || !reads_only(right_side, right))
		return false;

	Oid type = common_type(getBaseType(exprType(left_side)), getBaseType(exprType(right_side)));

	if (!OidIsValid(type) || type == RECORDOID || !op_strict(comparison->opno))
		return false;

	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_OPFAMILY);

	if (!OidIsValid(entry->eq_opr) || (comparison->opno != entry->eq_opr && !op_in_opfamily(comparison->opno, entry->hash_opf)))
		return false;
	*left_key = as_key(left_side, type, comparison->inputcollid);
	*right_key = as_key(right_side, type, comparison->inputcollid);
	return true;
}

/* The equality in an IS NOT DISTINCT FROM, or NULL. */
static OpExpr *
null_safe_equality(Node *condition)
{
	if (!is_notclause(condition) || !IsA(get_notclausearg(condition), DistinctExpr))
		return NULL;

	OpExpr *comparison = (OpExpr *) copyObject(get_notclausearg(condition));

	NodeSetTag(comparison, T_OpExpr);
	return comparison;
}

static Node *
with_names_as_text(Node *condition)
{
	if (!is_opclause(condition) || (((OpExpr *) condition)->opno != NameEqualTextOperator && ((OpExpr *) condition)->opno != get_commutator(NameEqualTextOperator)))
		return condition;

	OpExpr *comparison = (OpExpr *) copyObject(condition);
	ListCell *cell;

	foreach(cell, comparison->args)
		lfirst(cell) = as_key(lfirst(cell), TEXTOID, comparison->inputcollid);
	return (Node *) comparison;
}

bool
maintained_join_key(Node *condition, const Bitmapset *left, const Bitmapset *right, JoinKey *key)
{
	OpExpr *null_safe = null_safe_equality(condition);

	key->nulls_match = null_safe != NULL;
	return equality_keys(with_names_as_text(null_safe != NULL ? (Node *) null_safe : condition), left, right, &key->sides[0], &key->sides[1]);
}
