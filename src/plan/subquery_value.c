/*
 * What each kind of subquery in an expression becomes.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "plan/equality.h"
#include "plan/subquery.h"
#include "plan/subquery_order.h"

/* "x op ANY (SELECT y ...)", where the test is one strict operator. */
typedef struct Comparison
{
	OpExpr *test;
	Node *x;
	Node *y; /* over the Params that stand for the subquery's columns */
} Comparison;

static Node *
count_of(Node *value)
{
	return (Node *) make_aggregate(value != NULL ? F_COUNT_ANY : F_COUNT_, INT8OID, value);
}

static Node *
exceeds(Node *count, Node *other)
{
	OpExpr *test = (OpExpr *) make_opclause(lookup_type_cache(INT8OID, TYPECACHE_GT_OPR)->gt_opr, BOOLOID, false, (Expr *) count, (Expr *) other, InvalidOid, InvalidOid);

	set_opfuncid(test);
	return (Node *) test;
}

static Node *
exceeds_number(Node *count, int64 number)
{
	return exceeds(count, (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(number), false, FLOAT8PASSBYVAL));
}

static Node *
read_column(Node *node, int depth, void *columns)
{
	if (depth == 0 && IsA(node, SubLink))
		return copyObject(node);
	if (!IsA(node, Param) || ((Param *) node)->paramkind != PARAM_SUBLINK)
		return NULL;
	return copyObject(list_nth(columns, ((Param *) node)->paramid - 1));
}

/* The test of a SubLink, with these in place of the subquery's columns. */
static Node *
test_on(Node *test, List *columns)
{
	return map_nodes(test, read_column, columns);
}

/* For a SELECT of which only the set of rows matters: one with the same columns that can take further conditions. */
static Query *
as_plain_select(Query *select)
{
	ListCell *cell;

	select = copyObject(select);
	drop_idle_clauses(select);
	if (!select->hasDistinctOn && select->limitCount == NULL && select->limitOffset == NULL)
		select->distinctClause = NIL;
	if (is_plain_select(select) && !select->hasTargetSRFs)
		return select;

	Query *around = select_around(select);

	foreach(cell, column_vars(select, 1))
		add_column(around, lfirst(cell));
	return around;
}

/* Takes the test into a plain SELECT, which loses its columns. */
static Node *
take_test(Query *select, Node *test)
{
	List *columns = get_tlist_exprs(select->targetList, false);

	select->targetList = NIL;
	return test_on(moved_inwards(test, 1), columns);
}

static Query *
rows_that_pass(Query *select, Node *test)
{
	select = as_plain_select(select);
	select->jointree->quals = make_and_qual(select->jointree->quals, take_test(select, test));
	update_query_flags(select);
	return select;
}

/* As a join's key, such a column would be computed also for the rows that no outer row asks for. */
static bool
has_failing_column(Query *select)
{
	return is_correlated(select) && may_fail((Node *) as_plain_select(select)->targetList);
}

/* One that has a row just when this one has. */
static Query *
for_existence(Query *select)
{
	if (plain_limit(select) > 0)
		select->limitCount = NULL;
	drop_idle_clauses(select);
	if (select->limitCount == NULL && select->limitOffset == NULL)
	{
		select->distinctClause = select->sortClause = NIL;
		select->hasDistinctOn = false;
	}
	if (is_plain_select(select) && !select->hasTargetSRFs)
		select->targetList = NIL;
	return select;
}

static Node *
exists_value(OuterRows *outer, Query *select)
{
	return linitial(join_summary(outer, for_existence(select), list_make1(exceeds_number(count_of(NULL), 0))));
}

static bool
has_param(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return false;
	return IsA(node, Param) || expression_tree_walker(node, has_param, context);
}

static bool
read_comparison(Node *test, Comparison *comparison)
{
	if (!is_opclause(test) || list_length(((OpExpr *) test)->args) != 2)
		return false;
	*comparison = (Comparison){(OpExpr *) test, get_leftop(test), get_rightop(test)};
	return !has_param(comparison->x, NULL) && op_strict(comparison->test->opno);
}

/* Such an operator gives NULL only for a NULL. */
static bool
is_equality(const Comparison *comparison)
{
	return op_hashjoinable(comparison->test->opno, exprType(comparison->x));
}

/* The aggregate whose result passes the test if any value does, or InvalidOid. */
static Oid
extreme_for(const Comparison *comparison)
{
	Oid type = exprType(comparison->y);
	int strategy = get_op_opfamily_strategy(comparison->test->opno, lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);

	if (strategy == InvalidStrategy || strategy == BTEqualStrategyNumber)
		return InvalidOid;
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(strategy < BTEqualStrategyNumber ? "max" : "min"),
						   PointerGetDatum(buildoidvector(&type, 1)), ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
}

/* A plain SELECT of one expression over the columns of another. */
static Query *
select_of(Query *select, Node *expr)
{
	select = as_plain_select(select);
	add_column(select, take_test(select, expr));
	update_query_flags(select);
	return select;
}

/*
 * For an outer row that no value passes the test with: is the test NULL for some?
 * The summary has only booleans, so few changes of the subquery reach the outer rows.
 */
static Node *
meets_null(OuterRows *outer, Query *select, const Comparison *comparison)
{
	Node *y = (Node *) var_holding(comparison->y, 0);
	List *facts = join_summary(outer, select_of(select, comparison->y), list_make2(exceeds(count_of(NULL), count_of(y)), exceeds_number(count_of(NULL), 0)));

	return (Node *) make_orclause(list_make2(linitial(facts), make_andclause(list_make2(lsecond(facts), make_null_test(comparison->x, IS_NULL)))));
}

static Node *
passes_extreme(OuterRows *outer, Query *select, const Comparison *comparison)
{
	Var *y = var_holding(comparison->y, 0);
	Aggref *extreme = make_aggregate(extreme_for(comparison), y->vartype, (Node *) y);
	OpExpr *test = copyObject(comparison->test);

	extreme->inputcollid = test->inputcollid;
	lsecond(test->args) = linitial(join_summary(outer, select_of(select, comparison->y), list_make1(extreme)));
	return (Node *) test;
}

static Node *
three_valued(Node *is_true, Node *is_null)
{
	return make_case(is_true, makeBoolConst(true, false), make_case(is_null, makeBoolConst(false, true), makeBoolConst(false, false)));
}

static Node *
any_value(OuterRows *outer, Query *select, Node *test, bool truth_only)
{
	Comparison comparison;
	bool compares = read_comparison(test, &comparison);
	bool by_extreme = compares && OidIsValid(extreme_for(&comparison));

	if (by_extreme || ((truth_only || (compares && is_equality(&comparison))) && !has_failing_column(select)))
	{
		Node *passes = by_extreme ? passes_extreme(outer, select, &comparison) : exists_value(outer, rows_that_pass(select, test));

		return truth_only ? passes : three_valued(passes, meets_null(outer, select, &comparison));
	}

	Node *result = (Node *) var_holding(test, 0);
	List *facts = join_summary(outer, select_of(select, test),
							   list_make2(exceeds_number(count_of(make_case(result, result, NULL)), 0), exceeds(count_of(NULL), count_of(result))));

	return three_valued(linitial(facts), lsecond(facts));
}

/* The values of all its columns. */
static List *
row_values(OuterRows *outer, Query *select)
{
	List *exprs = list_make1(exceeds_number(count_of(NULL), 1));
	ListCell *cell;

	drop_idle_clauses(select);
	if (is_one_aggregate_row(select))
		return join_aggregate_row(outer, select);
	if (plain_limit(select) == 1)
		return join_first_row(outer, select);
	foreach(cell, column_vars(select, 1))
		exprs = lappend(exprs, make_any_value(lfirst(cell)));

	List *values = join_summary(outer, select, exprs);
	Node *is_single = (Node *) makeFuncExpr(own_function("require_single_row", BOOLOID), BOOLOID, list_make1(linitial(values)),
											InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	values = list_delete_first(values);
	foreach(cell, values)
		lfirst(cell) = make_case(copyObject(is_single), lfirst(cell), NULL);
	return values;
}

static Node *
array_value(OuterRows *outer, Query *select, Oid type)
{
	pass_order_on(select);

	Node *element = linitial(column_vars(select, 1));
	Aggref *array = make_aggregate(type == exprType(element) ? F_ARRAY_AGG_ANYARRAY : F_ARRAY_AGG_ANYNONARRAY, type, element);
	ListCell *cell;

	foreach(cell, select->sortClause)
	{
		SortGroupClause *order = copyObject(lfirst_node(SortGroupClause, cell));
		TargetEntry *column = column_for(select, get_sortgroupclause_expr(order, select->targetList));
		TargetEntry *key = makeTargetEntry((Expr *) makeVarFromTargetEntry(1, column), (AttrNumber) (list_length(array->args) + 1), NULL, true);

		order->tleSortGroupRef = key->ressortgroupref = key->resno;
		array->args = lappend(array->args, key);
		array->aggorder = lappend(array->aggorder, order);
	}

	Datum empty = PointerGetDatum(construct_empty_array(get_element_type(type)));

	return make_coalesce(linitial(join_summary(outer, select, list_make1(array))), (Node *) makeConst(type, -1, array->aggcollid, -1, empty, false, false));
}

static Node *
typed_like(Node *value, Node *model)
{
	return applyRelabelType(value, exprType(model), exprTypmod(model), exprCollation(model), COERCE_IMPLICIT_CAST, -1, false);
}

Node *
subquery_value(OuterRows *outer, SubLink *link, bool truth_only)
{
	Query *select = copyObject((Query *) link->subselect);

	switch (link->subLinkType)
	{
		case EXISTS_SUBLINK:
			return exists_value(outer, select);
		case ANY_SUBLINK:
			return any_value(outer, select, link->testexpr, truth_only);
		case ALL_SUBLINK:
			return (Node *) make_notclause((Expr *) any_value(outer, select, negate_clause(link->testexpr), false));
		case ROWCOMPARE_SUBLINK:
			return test_on(link->testexpr, row_values(outer, select));
		case EXPR_SUBLINK:
			return typed_like(linitial(row_values(outer, select)), (Node *) link);
		case ARRAY_SUBLINK:
			return typed_like(array_value(outer, select, exprType((Node *) link)), (Node *) link);
		default:
			elog(ERROR, "unexpected kind of subquery %d", (int) link->subLinkType);
	}
}

static void
join_filter(OuterRows *outer, JoinType type, Query *select)
{
	List *conditions = decorrelate(outer, select, list_length(outer->query->rtable) + 1, USE_ROWS);

	outer->tree = make_join(outer->query, type, outer->tree, (Node *) add_subquery(outer->query, select), conditions);
}

/* "NOT (x op ANY ...)" */
static void
join_none_passes(OuterRows *outer, Query *select, Node *test)
{
	Comparison comparison;

	if (!read_comparison(test, &comparison) || !is_equality(&comparison) || reads_stream(test))
	{
		join_filter(outer, JOIN_ANTI, rows_that_pass(select, make_boolean_test(test, IS_NOT_FALSE)));
		return;
	}
	join_filter(outer, JOIN_ANTI, rows_that_pass(select, test));

	Node *unknown = meets_null(outer, select, &comparison);

	outer->tree = (Node *) makeFromExpr(list_make1(outer->tree), (Node *) make_notclause((Expr *) unknown));
}

bool
join_as_filter(OuterRows *outer, Node *condition)
{
	bool negated = is_notclause(condition);
	SubLink *link = (SubLink *) (negated ? (Node *) get_notclausearg(condition) : condition);
	Comparison comparison;

	if (!IsA(link, SubLink) || !reads_stream(link->subselect))
		return false;

	Query *select = copyObject((Query *) link->subselect);

	if (link->subLinkType == EXISTS_SUBLINK && is_correlated(for_existence(select)))
	{
		join_filter(outer, negated ? JOIN_ANTI : JOIN_SEMI, select);
		return true;
	}
	if ((link->subLinkType != ANY_SUBLINK && link->subLinkType != ALL_SUBLINK) || has_failing_column(select))
		return false;

	Node *test = link->subLinkType == ALL_SUBLINK ? negate_clause(link->testexpr) : link->testexpr;

	if (read_comparison(test, &comparison) && OidIsValid(extreme_for(&comparison)))
		return false;
	if (negated == (link->subLinkType == ALL_SUBLINK))
		join_filter(outer, JOIN_SEMI, rows_that_pass(select, test));
	else
		join_none_passes(outer, select, test);
	return true;
}
