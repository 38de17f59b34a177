/*
 * The branches of a set operation are grouped by all their columns, with a count
 * for each side.  Those decide whether a row is in the result, and with ALL, its weight.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "plan/retraction.h"
#include "plan/set_count.h"
#include "vector/weights.h"

typedef struct Repeater
{
	RowConsumer input;
	RowConsumer *output;
} Repeater;

static void
repeat_rows(RowConsumer *self, const Rows *rows)
{
	const Datum *copies = rows->columns[rows->ncolumns - 1].values;
	int64 weights[VECTOR_ROWS];

	for (int row = 0; row < rows->count; row++)
		weights[row] = weight_product(row_weight(rows, row), DatumGetInt64(copies[row]));
	rows_push(((Repeater *) self)->output, &(Rows){rows->count, rows->ncolumns - 1, rows->columns, weights});
}

static void
repeat_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	Repeater *repeater = palloc(sizeof(Repeater));

	*repeater = (Repeater){{repeat_rows}, output};
	node_add_line(node, "Repeat each row by its count");
	node_build_input(node, planner, linitial(node->inputs), &repeater->input);
}

static void
repeat_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	fingerprint_add(fingerprint, "repeat");
}

static const PlanNodeMethods repeat_methods = {repeat_build, repeat_fingerprint};

static void
append_target(Query *query, Expr *expr, const char *name)
{
	query->targetList = lappend(query->targetList, makeTargetEntry(expr, (AttrNumber) (list_length(query->targetList) + 1), pstrdup(name), false));
}

void
add_side_marks(Query *branch, bool is_left)
{
	append_target(branch, (Expr *) makeBoolConst(is_left, !is_left), "in_left");
	append_target(branch, (Expr *) makeBoolConst(!is_left, is_left), "in_right");
}

static Expr *
count_of_mark(int column)
{
	Aggref *aggref = makeNode(Aggref);

	aggref->aggfnoid = F_COUNT_ANY;
	aggref->aggtype = INT8OID;
	aggref->aggargtypes = list_make1_oid(BOOLOID);
	aggref->args = list_make1(makeTargetEntry((Expr *) makeVar(1, (AttrNumber) (column + 1), BOOLOID, -1, InvalidOid, 0), 1, NULL, false));
	aggref->aggkind = AGGKIND_NORMAL;
	aggref->aggsplit = AGGSPLIT_SIMPLE;
	aggref->aggno = -1;
	aggref->aggtransno = -1;
	aggref->location = -1;
	return (Expr *) aggref;
}

static Expr *
bigint_constant(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false, FLOAT8PASSBYVAL);
}

static Expr *
is_less(Expr *a, Expr *b)
{
	OpExpr *test = (OpExpr *) make_opclause(Int8LessOperator, BOOLOID, false, copyObject(a), copyObject(b), InvalidOid, InvalidOid);

	test->opfuncid = F_INT8LT;
	return (Expr *) test;
}

static Expr *
is_in_result(const SetOperationStmt *operation, Expr *left, Expr *right)
{
	Expr *zero = bigint_constant(0);

	if (operation->op == SETOP_UNION)
		return make_orclause(list_make2(is_less(zero, left), is_less(zero, right)));
	if (operation->op == SETOP_EXCEPT && operation->all)
		return is_less(right, left);
	return make_andclause(list_make2(is_less(zero, left), operation->op == SETOP_INTERSECT ? is_less(zero, right) : is_less(right, bigint_constant(1))));
}

static Expr *
copies_in_result(const SetOperationStmt *operation, Expr *left, Expr *right)
{
	if (operation->op == SETOP_EXCEPT)
		return (Expr *) makeFuncExpr(F_INT8MI, INT8OID, list_make2(left, right), InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	CaseExpr *least = makeNode(CaseExpr);
	CaseWhen *branch = makeNode(CaseWhen);

	branch->expr = is_less(left, right);
	branch->result = left;
	least->casetype = INT8OID;
	least->args = list_make1(branch);
	least->defresult = right;
	return (Expr *) least;
}

void
cut_set_counts(Planner *planner, Query *select, const SetOperationStmt *operation)
{
	int width = list_length(select->targetList);
	Expr *left = count_of_mark(width);
	Expr *right = count_of_mark(width + 1);
	ListCell *cell;

	foreach(cell, select->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		SortGroupClause *clause = copyObject(list_nth_node(SortGroupClause, operation->groupClauses, foreach_current_index(cell)));

		clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
		select->groupClause = lappend(select->groupClause, clause);
	}
	select->hasAggs = true;
	select->havingQual = (Node *) is_in_result(operation, left, right);
	if (operation->all)
		append_target(select, copies_in_result(operation, left, right), "copies");
	cut_aggregate(planner, select);
	if (!operation->all)
		return;
	ask_for_retractions(planner, select);

	PlanNode *counted = fragment_node_create(planner, copyObject(select), false);
	PlanNode *repeat = node_create(sizeof(PlanNode), NODE_REPEAT, &repeat_methods, leading_columns(counted->columns, width), list_make1(counted));

	repeat->times = counted->times;
	select->targetList = list_truncate(select->targetList, width);
	select_from_node(planner, select, repeat);
}
