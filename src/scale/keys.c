/*
 * Keys: the values from which the node that holds a row can be told.
 *
 * A row whose key is not NULL is on the node to which that value is dealt.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "operator/query_tree.h"
#include "scale/keys.h"

#define COLUMNS_PER_ITEM (MaxTupleAttributeNumber + 1)

/* The columns that an expression takes its value from, all of one SELECT. */
typedef struct Operands
{
	const Scope *scope;
	List *columns;
} Operands;

typedef struct Equality
{
	Node *sides[2];
	Oid operator_id;
	Oid collation;
} Equality;

Hashing
hashing_of(Oid type, Oid collation)
{
	const TypeCacheEntry *entry = lookup_type_cache(getBaseType(type), TYPECACHE_HASH_OPFAMILY | TYPECACHE_HASH_PROC);

	return (Hashing){OidIsValid(entry->hash_proc) ? entry->hash_opf : InvalidOid,
					 OidIsValid(collation) && !get_collation_isdeterministic(collation) ? collation : InvalidOid};
}

bool
hashing_agrees(Hashing hashing, Oid equality, Oid collation)
{
	return op_in_opfamily(equality, hashing.family) &&
		   (!OidIsValid(collation) || collation == hashing.collation || get_collation_isdeterministic(collation));
}

static Key *
key_over(List *columns, Hashing hashing, int share, bool places_nulls)
{
	Key *key = palloc(sizeof(Key));

	*key = (Key){columns, hashing, share, places_nulls};
	return key;
}

Key *
key_create(int index, AttrNumber column, Hashing hashing, int share, bool places_nulls)
{
	return key_over(list_make1_int(index * COLUMNS_PER_ITEM + column), hashing, share, places_nulls);
}

AttrNumber
key_column(const Key *key)
{
	return (AttrNumber) (linitial_int(key->columns) % COLUMNS_PER_ITEM);
}

static bool
widens_integer(const Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

	return function == F_INT4_INT2 || function == F_INT8_INT2 || function == F_INT8_INT4;
}

/* Casts and COLLATE that keep the value are passed over: the operator that compares it decides what they mean. */
static bool
find_operands(const Scope *scope, Node *expr, Operands *operands)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(expr, RelabelType))
		return find_operands(scope, (Node *) ((RelabelType *) expr)->arg, operands);
	if (IsA(expr, CollateExpr))
		return find_operands(scope, (Node *) ((CollateExpr *) expr)->arg, operands);
	if (widens_integer(expr))
		return find_operands(scope, linitial(((FuncExpr *) expr)->args), operands);
	if (IsA(expr, CoalesceExpr))
	{
		foreach(cell, ((CoalesceExpr *) expr)->args)
		{
			if (!find_operands(scope, lfirst(cell), operands))
				return false;
		}
		return true;
	}
	if (!IsA(expr, Var) || ((Var *) expr)->varattno <= 0)
		return false;

	const Var *var = (const Var *) expr;

	for (Index level = 0; level < var->varlevelsup; level++)
		scope = scope->outer;

	const RangeTblEntry *rte = rt_fetch(var->varno, scope->query->rtable);

	if (rte->rtekind == RTE_JOIN)
		return find_operands(scope, list_nth(rte->joinaliasvars, var->varattno - 1), operands);
	if (operands->scope != NULL && operands->scope != scope)
		return false;
	operands->scope = scope;
	operands->columns = lappend_int(operands->columns, var->varno * COLUMNS_PER_ITEM + var->varattno);
	return true;
}

static Key *
key_at(const Scope *scope, int column)
{
	ListCell *cell;

	foreach(cell, scope->keys)
	{
		Key *key = lfirst(cell);

		if (list_length(key->columns) == 1 && linitial_int(key->columns) == column)
			return key;
	}
	return NULL;
}

const Key *
key_of(const Scope *scope, Node *expr)
{
	Operands operands = {0};
	const Key *first = NULL;
	bool places_nulls = false;
	ListCell *cell;

	if (!find_operands(scope, expr, &operands))
		return NULL;
	foreach(cell, operands.columns)
	{
		const Key *key = key_at(operands.scope, lfirst_int(cell));

		if (key == NULL || (first != NULL && (key->share != first->share || !hashings_match(key->hashing, first->hashing))))
			return NULL;
		first = key;
	}
	if (first == NULL)
		return NULL;

	/* It is NULL only if all its operands are. */
	foreach(cell, operands.scope->keys)
	{
		const Key *key = lfirst(cell);

		places_nulls |= key->places_nulls && list_member_int(operands.columns, linitial_int(key->columns)) &&
						list_difference_int(key->columns, operands.columns) == NIL;
	}
	return key_over(operands.columns, first->hashing, operands.scope == scope ? first->share : SHARE_OF_OUTER_ROW, places_nulls);
}

static List *
equalities_among(List *conditions)
{
	List *equalities = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		const OpExpr *condition = lfirst(cell);

		if (!IsA(condition, OpExpr) || list_length(condition->args) != 2)
			continue;
		for (int side = 0; side < 2; side++)
		{
			Equality *equality = palloc(sizeof(Equality));

			*equality = (Equality){{list_nth(condition->args, side), list_nth(condition->args, 1 - side)}, condition->opno, condition->inputcollid};
			equalities = lappend(equalities, equality);
		}
	}
	return equalities;
}

/* The key that is an equality's first side, or NULL. */
static const Key *
compared_key(const Scope *scope, const Equality *equality)
{
	const Key *key = key_of(scope, equality->sides[0]);

	return key != NULL && hashing_agrees(key->hashing, equality->operator_id, equality->collation) ? key : NULL;
}

static void
unite_shares(Scope *scope, int a, int b)
{
	ListCell *cell;

	foreach(cell, scope->keys)
	{
		Key *key = lfirst(cell);

		if (key->share == Max(a, b))
			key->share = Min(a, b);
	}
}

/* The column that is an equality's second side, if that is no key yet; or 0. */
static int
plain_column(const Scope *scope, const Equality *equality)
{
	Operands operands = {0};

	if (!find_operands(scope, equality->sides[1], &operands) || operands.scope != scope || list_length(operands.columns) != 1)
		return 0;
	return key_at(scope, linitial_int(operands.columns)) == NULL ? linitial_int(operands.columns) : 0;
}

/* Returns true if it has learnt anything. */
static bool
follow_equality(Scope *scope, const Equality *equality)
{
	const Key *key = compared_key(scope, equality);

	if (key == NULL)
		return false;

	const Key *other = key_of(scope, equality->sides[1]);
	int column = plain_column(scope, equality);

	if (column != 0)
		scope->keys = lappend(scope->keys, key_over(list_make1_int(column), key->hashing, key->share, true));
	else if (other != NULL && other->share != key->share && hashings_match(other->hashing, key->hashing))
		unite_shares(scope, key->share, other->share);
	else
		return false;
	return true;
}

void
keys_follow_conditions(Scope *scope, List *conditions)
{
	List *equalities = equalities_among(conditions);
	ListCell *cell;

	for (bool learnt = true; learnt;)
	{
		CHECK_FOR_INTERRUPTS();
		learnt = false;
		foreach(cell, equalities)
			learnt |= follow_equality(scope, lfirst(cell));
	}
}

static bool
is_among(int column, const Bitmapset *items)
{
	return bms_is_member(column / COLUMNS_PER_ITEM, items);
}

bool
keys_follow_outer_join(Scope *scope, const JoinExpr *join)
{
	Bitmapset *padded = bms_join(join->jointype != JOIN_LEFT ? jointree_relids(join->larg) : NULL,
								 join->jointype != JOIN_RIGHT ? jointree_relids(join->rarg) : NULL);
	List *added = NIL;
	bool unites = false;
	ListCell *cell;

	foreach(cell, equalities_among(conjuncts_of(join->quals)))
	{
		const Key *key = compared_key(scope, lfirst(cell));

		if (key == NULL || key->share == SHARE_OF_OUTER_ROW)
			continue;

		const Key *other = key_of(scope, ((Equality *) lfirst(cell))->sides[1]);
		int column = plain_column(scope, lfirst(cell));

		if (column != 0 && join->jointype != JOIN_FULL && is_among(column, padded))
			added = lappend(added, key_over(list_make1_int(column), key->hashing, key->share, false));
		if (other == NULL || other->share == SHARE_OF_OUTER_ROW || other->share == key->share || !hashings_match(other->hashing, key->hashing))
			continue;
		unites = true;
		if (join->jointype == JOIN_FULL && key->places_nulls && other->places_nulls)
			added = lappend(added, key_over(list_concat_copy(key->columns, other->columns), key->hashing, key->share, true));
	}
	foreach(cell, scope->keys)
	{
		Key *key = lfirst(cell);

		key->places_nulls &= !is_among(linitial_int(key->columns), padded);
	}
	scope->keys = list_concat(scope->keys, added);
	return unites;
}
