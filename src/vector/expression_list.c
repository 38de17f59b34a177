/*
 * IN and NOT IN over a list of constants, as a search of the sorted list.
 *
 * Numbers are turned into keys that are equal when the numbers are.  Text is
 * sorted by length, then by its bytes.  ANY and ALL with another operator that has
 * a kernel become an OR or an AND of its calls, if the list is short.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "vector/kernel.h"

#define MAX_SPELLED_OUT 16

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

/* A Const for each element. */
static List *
list_elements(const Const *list)
{
	ArrayType *array = DatumGetArrayTypeP(list->constvalue);
	List *elements = NIL;
	int16 size;
	bool byval;
	char align;
	Datum *values;
	bool *nulls;
	int count;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &size, &byval, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), size, byval, align, &values, &nulls, &count);
	for (int i = 0; i < count; i++)
		elements = lappend(elements, makeConst(ARR_ELEMTYPE(array), -1, list->constcollid, size, values[i], nulls[i], byval));
	return elements;
}

static ExprNode *
compile_search(Compiler *compiler, ScalarArrayOpExpr *expr, List *elements)
{
	ListNode *node = expr_node_create(sizeof(ListNode), eval_list, BOOLOID);
	const Const *first = linitial(elements);
	Oid type = getBaseType(first->consttype);
	ListCell *cell;

	node->is_float = type == FLOAT4OID || type == FLOAT8OID;
	node->keys = palloc(list_length(elements) * sizeof(Datum));
	foreach(cell, elements)
	{
		const Const *element = lfirst(cell);

		if (element->constisnull)
			node->has_null = true;
		else if (element->constbyval)
			node->keys[node->count++] = number_key(element->constvalue, element->constlen, node->is_float);
		else
			node->keys[node->count++] = element->constvalue;
	}
	if (node->count == 0)
		return NULL;
	qsort(node->keys, node->count, sizeof(Datum), first->constbyval ? compare_numbers : compare_texts);
	node->negated = !expr->useOr;
	node->arg = expr_node_compile(compiler, linitial(expr->args));
	return &node->base;
}

typedef struct SpelledOutNode
{
	ExprNode base;
	ExprNode *arg;
	ExprNode *junction; /* reads the argument as the operand of a CASE */
} SpelledOutNode;

static void
eval_spelled_out(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	SpelledOutNode *node = (SpelledOutNode *) base;

	expr_node_eval(node->arg, evaluation, selection);
	base->result = *expr_node_eval(node->junction, evaluation, selection);
}

static ExprNode *
spell_out(Compiler *compiler, ScalarArrayOpExpr *expr, List *elements)
{
	ExprNode *outer_operand = compiler->case_operand;
	CaseTestExpr *operand = makeNode(CaseTestExpr);
	SpelledOutNode *node;
	List *calls = NIL;
	ListCell *cell;

	operand->typeId = exprType(linitial(expr->args));
	operand->typeMod = -1;
	foreach(cell, elements)
	{
		List *args = list_make2(operand, lfirst(cell));

		if (kernel_find(expr->opfuncid, args, expr->inputcollid) == NULL)
			return NULL;
		calls = lappend(calls, makeFuncExpr(expr->opfuncid, BOOLOID, args, InvalidOid, expr->inputcollid, COERCE_EXPLICIT_CALL));
	}

	node = expr_node_create(sizeof(SpelledOutNode), eval_spelled_out, BOOLOID);
	node->arg = compiler->case_operand = expr_node_compile(compiler, linitial(expr->args));
	node->junction = expr_node_bool(compiler, (BoolExpr *) makeBoolExpr(expr->useOr ? OR_EXPR : AND_EXPR, calls, -1));
	compiler->case_operand = outer_operand;
	return &node->base;
}

ExprNode *
expr_node_in_list(Compiler *compiler, ScalarArrayOpExpr *expr)
{
	const Kernel *kernel = kernel_of_function(expr->opfuncid);
	Const *list = lsecond(expr->args);
	List *elements;

	if (kernel == NULL || !IsA(list, Const) || list->constisnull || !expr_may_call(expr->opfuncid))
		return NULL;
	elements = list_elements(list);
	if (elements == NIL)
		return NULL;
	if (kernel->flags & (expr->useOr ? KERNEL_EQUAL : KERNEL_UNEQUAL))
		return kernel_find(expr->opfuncid, expr->args, expr->inputcollid) != NULL ? compile_search(compiler, expr, elements) : NULL;
	return list_length(elements) <= MAX_SPELLED_OUT ? spell_out(compiler, expr, elements) : NULL;
}
