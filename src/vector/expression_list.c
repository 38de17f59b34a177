/*
 * IN and NOT IN over a list of constants, as a search of the sorted list.
 *
 * Numbers are turned into keys that are equal when the numbers are.  Text is
 * sorted by length, then by its bytes.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "vector/kernel.h"

typedef struct ListNode
{
	ExprNode base;
	ExprNode *arg;
	bool is_float;
	bool negated;
	bool has_null; /* then a value that is not listed gives NULL */
	int count;	   /* at least 1 */
	Datum *keys;
} ListNode;

static inline Datum
number_key(Datum value, int size, bool is_float)
{
	float8 number;

	if (!is_float)
		return (Datum) integer_value(value, integer_width(size));
	number = size == sizeof(float4) ? DatumGetFloat4(value) : DatumGetFloat8(value);
	if (isnan(number))
		return Float8GetDatum(get_float8_nan());
	return Float8GetDatum(number == 0 ? 0 : number);
}

static int
compare_numbers(const void *a, const void *b)
{
	Datum left = *(const Datum *) a;
	Datum right = *(const Datum *) b;

	return (left > right) - (left < right);
}

static int
compare_texts(const void *a, const void *b)
{
	Pointer left = DatumGetPointer(*(const Datum *) a);
	Pointer right = DatumGetPointer(*(const Datum *) b);
	int length = VARSIZE_ANY_EXHDR(left);
	int difference = length - (int) VARSIZE_ANY_EXHDR(right);

	return difference != 0 ? difference : memcmp(VARDATA_ANY(left), VARDATA_ANY(right), length);
}

/* A binary search whose branches depend only on the length of the list. */
static inline bool
has_number(const Datum *keys, int count, Datum key)
{
	while (count > 1)
	{
		int half = count / 2;

		keys += keys[half] <= key ? half : 0;
		count -= half;
	}
	return *keys == key;
}

static void
eval_list(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	ListNode *node = (ListNode *) base;
	Vector in = *expr_node_eval(node->arg, evaluation, selection);
	Vector out = base->room;
	const ListNode list = *node;
	int size = node->arg->typlen;

	for (int i = 0; i < selection.count; i++)
	{
		uint16 row = selection.rows[i];
		bool isnull = vector_is_null(&in, row);
		bool found;

		if (size > 0)
			found = has_number(list.keys, list.count, number_key(in.values[row], size, list.is_float));
		else
			found = !isnull && bsearch(&in.values[row], list.keys, list.count, sizeof(Datum), compare_texts) != NULL;

		isnull |= list.has_null & !found;
		out.nulls[row] = isnull;
		out.values[row] = (found != list.negated) & !isnull;
	}
	base->result.nulls = in.nulls != NULL || list.has_null ? out.nulls : NULL;
}

static void
load_keys(ListNode *node, ArrayType *array)
{
	Oid type = getBaseType(ARR_ELEMTYPE(array));
	int16 size;
	bool byval;
	char align;
	bool *nulls;
	int count;

	get_typlenbyvalalign(type, &size, &byval, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), size, byval, align, &node->keys, &nulls, &count);
	node->is_float = type == FLOAT4OID || type == FLOAT8OID;
	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			node->has_null = true;
		else
			node->keys[node->count++] = byval ? number_key(node->keys[i], size, node->is_float) : node->keys[i];
	}
	qsort(node->keys, node->count, sizeof(Datum), byval ? compare_numbers : compare_texts);
}

ExprNode *
expr_node_in_list(Compiler *compiler, ScalarArrayOpExpr *expr)
{
	const Kernel *kernel = kernel_find(expr->opfuncid, expr->args, expr->inputcollid);
	Const *list = lsecond(expr->args);
	ListNode *node;

	if (kernel == NULL || !(kernel->flags & (expr->useOr ? KERNEL_EQUAL : KERNEL_UNEQUAL)) ||
		!IsA(list, Const) || list->constisnull || !expr_may_call(expr->opfuncid))
		return NULL;

	node = expr_node_create(sizeof(ListNode), eval_list, BOOLOID);
	load_keys(node, DatumGetArrayTypeP(list->constvalue));
	if (node->count == 0)
		return NULL;
	node->negated = !expr->useOr;
	node->arg = expr_node_compile(compiler, linitial(expr->args));
	return &node->base;
}
