/*
 * Finding the equality by which a static table is joined to an input, and a batch's values for it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/tuplestore.h"

#include "operator/citus_keys.h"
#include "operator/query_tree.h"

/* The keys go to every shard. */
#define MAX_KEYS 100000
#define MAX_KEY_BYTES ((Size) 16 * 1024 * 1024)

static bool
is_table(const Node *item, int index)
{
	return IsA(item, RangeTblRef) && ((const RangeTblRef *) item)->rtindex == index;
}

/* The conditions that a row of the table must pass to have any effect. */
static List *
conditions_on(Node *item, int index)
{
	List *conditions = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, inner_items(item, &conditions))
	{
		const JoinExpr *join = lfirst(cell);

		if (is_table(lfirst(cell), index))
			return conditions;
		if (!IsA(join, JoinExpr) || !bms_is_member(index, jointree_relids(lfirst(cell))))
			continue;
		if ((join->jointype == JOIN_LEFT && is_table(join->rarg, index)) || (join->jointype == JOIN_RIGHT && is_table(join->larg, index)))
			return conjuncts_of(join->quals);
		return conditions_on(bms_is_member(index, jointree_relids(join->larg)) ? join->larg : join->rarg, index);
	}
	return NIL;
}

static const Var *
plain_column(const Node *node)
{
	const Var *var = (const Var *) (IsA(node, RelabelType) ? (Node *) ((const RelabelType *) node)->arg : node);

	return IsA(var, Var) && var->varlevelsup == 0 && var->varattno > 0 ? var : NULL;
}

static CopyKeys *
keys_of_equality(Query *query, int index, const OpExpr *equality, bool table_is_left)
{
	const Var *own = plain_column(list_nth(equality->args, table_is_left ? 0 : 1));
	const Var *other = plain_column(list_nth(equality->args, table_is_left ? 1 : 0));
	Oid operator_oid = table_is_left ? equality->opno : get_commutator(equality->opno);

	if (own == NULL || other == NULL || own->varno != index || !OidIsValid(operator_oid) || equality->inputcollid != own->varcollid ||
		!op_hashjoinable(equality->opno, own->vartype) || !op_strict(equality->opno))
		return NULL;

	/* An entry with an OID is the copy of another table. */
	const RangeTblEntry *input = rt_fetch(other->varno, query->rtable);
	Form_pg_operator form = (Form_pg_operator) GETSTRUCT(SearchSysCacheCopy1(OPEROID, ObjectIdGetDatum(operator_oid)));
	CopyKeys *keys = palloc(sizeof(CopyKeys));

	if (input->rtekind != RTE_NAMEDTUPLESTORE || OidIsValid(input->relid) || get_typtype(form->oprright) == TYPTYPE_PSEUDO || !OidIsValid(get_array_type(form->oprright)))
		return NULL;
	keys->condition = psprintf("%s OPERATOR(%s.%s) ANY ($1)", quote_identifier(get_attname(rt_fetch(index, query->rtable)->relid, own->varattno, false)),
							   quote_identifier(get_namespace_name(form->oprnamespace)), NameStr(form->oprname));
	keys->key_type = form->oprright;
	keys->input = input->enrname;
	keys->input_column = other->varattno;
	return keys;
}

CopyKeys *
copy_keys_find(Query *query, int index)
{
	CopyKeys *keys = NULL;
	ListCell *cell;

	foreach(cell, conditions_on((Node *) query->jointree, index))
	{
		const OpExpr *equality = lfirst(cell);

		for (int side = 0; side < 2 && keys == NULL && IsA(equality, OpExpr) && list_length(equality->args) == 2; side++)
			keys = keys_of_equality(query, index, equality, side == 0);
	}
	return keys;
}

bool
copy_keys_collect(const CopyKeys *keys, QueryEnvironment *environment, Datum *array)
{
	EphemeralNamedRelation input = get_ENR(environment, keys->input);

	if (tuplestore_tuple_count(input->reldata) > MAX_KEYS)
		return false;

	TupleTableSlot *slot = MakeSingleTupleTableSlot(input->md.tupdesc, &TTSOpsMinimalTuple);
	ArrayBuildState *values = initArrayResult(keys->key_type, CurrentMemoryContext, true);
	bool fits = true;

	/* With a pointer of its own, as the executor's scans have. */
	tuplestore_select_read_pointer(input->reldata, tuplestore_alloc_read_pointer(input->reldata, EXEC_FLAG_REWIND));
	tuplestore_rescan(input->reldata);
	while (fits && tuplestore_gettupleslot(input->reldata, true, false, slot))
	{
		bool is_null;
		Datum value = slot_getattr(slot, keys->input_column, &is_null);

		if (!is_null)
			accumArrayResult(values, value, false, keys->key_type, CurrentMemoryContext);
		fits = MemoryContextMemAllocated(values->mcontext, false) <= MAX_KEY_BYTES;
	}
	ExecDropSingleTupleTableSlot(slot);
	*array = makeArrayResult(values, CurrentMemoryContext);
	return fits;
}
