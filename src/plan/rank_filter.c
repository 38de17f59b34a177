/*
 * Follows a condition on a column down through plain subqueries, to the ranking
 * function that gives the column.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/rank_filter.h"
#include "runtime/types.h"

typedef struct RankCondition
{
	Query *owner;
	Node **quals; /* that it is part of */
	Node *expr;
	RowRange range;
	bool is_exact; /* does it hold for all of the range? */
	const Query *select;
	AttrNumber column;
} RankCondition;

bool
is_ranking_call(const WindowFunc *call)
{
	return call->winfnoid == F_ROW_NUMBER || call->winfnoid == F_RANK_ || call->winfnoid == F_DENSE_RANK_;
}

static Node *
without_narrowing(Node *expr)
{
	return is_funcclause(expr) && ((FuncExpr *) expr)->funcid == F_INT4_INT8 ? linitial(((FuncExpr *) expr)->args) : expr;
}

/* No place is below 1, or as high as the largest bigint. */
static int64
clamped_number(Datum value, Oid type)
{
	int64 number = type == INT8OID ? DatumGetInt64(value) : (type == INT4OID ? DatumGetInt32(value) : DatumGetInt16(value));

	return Max(number, 0);
}

static bool
read_range(RankCondition *condition, Oid comparison, int64 number)
{
	const char *name = OidIsValid(comparison) && comparison < FirstGenbkiObjectId ? get_opname(comparison) : "";
	int64 before = Max(number - 1, 0);

	if (strcmp(name, "=") == 0)
		condition->range = (RowRange){before, number};
	else if (strcmp(name, "<") == 0 || strcmp(name, "<=") == 0)
		condition->range = (RowRange){0, name[1] == '=' ? number : before};
	else if (strcmp(name, ">") == 0 || strcmp(name, ">=") == 0)
		condition->range = (RowRange){name[1] == '=' ? before : number, PG_INT64_MAX};
	else
		return false;
	return true;
}

static const Const *
constant_of(Node *expr)
{
	Node *folded = own_vars(expr) == NIL && !contain_subplans(expr) ? eval_const_expressions(NULL, expr) : expr;

	return IsA(folded, Const) && !((Const *) folded)->constisnull ? (const Const *) folded : NULL;
}

/* For IN, of which only the highest number counts. */
static bool
read_list(RankCondition *condition, const ScalarArrayOpExpr *test)
{
	const Const *list = constant_of(lsecond(test->args));
	Oid type = list != NULL ? get_element_type(list->consttype) : InvalidOid;
	int64 highest = 0;
	Datum value;
	bool is_null;

	if (!test->useOr || !type_is_integer(type))
		return false;
	for (ArrayIterator items = array_create_iterator(DatumGetArrayTypeP(list->constvalue), 0, NULL); array_iterate(items, &value, &is_null);)
		highest = is_null ? highest : Max(highest, clamped_number(value, type));
	if (!read_range(condition, test->opno, highest))
		return false;
	condition->range.first = 0;
	return true;
}

static bool
read_comparison(RankCondition *condition, const OpExpr *test, bool is_reversed)
{
	const Const *bound = constant_of(is_reversed ? linitial(test->args) : lsecond(test->args));

	condition->is_exact = true;
	return bound != NULL && type_is_integer(bound->consttype) &&
		   read_range(condition, is_reversed ? get_commutator(test->opno) : test->opno, clamped_number(bound->constvalue, bound->consttype));
}

static bool
is_own_column(const Node *expr)
{
	return IsA(expr, Var) && ((const Var *) expr)->varlevelsup == 0 && ((const Var *) expr)->varattno > 0;
}

/* Is the FROM item under this one, where no outer join can make it NULL? */
static bool
is_preserved(const Node *item, int index)
{
	const JoinExpr *join = (const JoinExpr *) item;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
		return ((const RangeTblRef *) item)->rtindex == index;
	if (IsA(item, JoinExpr))
		return (join->jointype != JOIN_RIGHT && join->jointype != JOIN_FULL && is_preserved(join->larg, index)) ||
			   ((join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT) && is_preserved(join->rarg, index));
	foreach(cell, ((const FromExpr *) item)->fromlist)
	{
		if (is_preserved(lfirst(cell), index))
			return true;
	}
	return false;
}

static const WindowFunc *
call_in(const Query *select, AttrNumber column)
{
	Node *expr = without_narrowing((Node *) get_tle_by_resno(select->targetList, column)->expr);

	return IsA(expr, WindowFunc) && is_ranking_call((WindowFunc *) expr) ? (WindowFunc *) expr : NULL;
}

/* Finds the call whose rows the condition may as well filter.  "item" is the part of the join tree that it filters. */
static bool
find_call(RankCondition *condition, Query *query, const Node *item, const Node *expr)
{
	const Var *var = (const Var *) expr;

	check_stack_depth();
	if (!is_own_column(expr) || !is_preserved(item, var->varno))
		return false;

	Query *select = rt_fetch(var->varno, query->rtable)->subquery;

	if (select == NULL || select->limitCount != NULL || select->limitOffset != NULL || select->hasDistinctOn || select->setOperations != NULL)
		return false;
	condition->select = select;
	condition->column = var->varattno;
	if (select->hasWindowFuncs || is_grouped(select))
		return call_in(select, var->varattno) != NULL;
	return find_call(condition, select, (Node *) select->jointree, (Node *) get_tle_by_resno(select->targetList, var->varattno)->expr);
}

static bool
read_condition(RankCondition *condition, const Node *item)
{
	const OpExpr *test = (const OpExpr *) condition->expr;
	const ScalarArrayOpExpr *list_test = (const ScalarArrayOpExpr *) condition->expr;

	if (IsA(list_test, ScalarArrayOpExpr))
		return find_call(condition, condition->owner, item, linitial(list_test->args)) && read_list(condition, list_test);
	for (int side = 0; IsA(test, OpExpr) && list_length(test->args) == 2 && side < 2; side++)
	{
		if (find_call(condition, condition->owner, item, list_nth(test->args, side)))
			return read_comparison(condition, test, side == 1);
	}
	return false;
}

static void
note_conditions(Planner *planner, Query *query, Node **quals, const Node *item)
{
	ListCell *cell;

	foreach(cell, conjuncts_of(*quals))
	{
		RankCondition condition = {query, quals, lfirst(cell)};

		if (read_condition(&condition, item))
			planner->rank_conditions = lappend(planner->rank_conditions, memcpy(palloc(sizeof(condition)), &condition, sizeof(condition)));
	}
}

static void
note_item(Planner *planner, Query *query, Node *item)
{
	JoinExpr *join = (JoinExpr *) item;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, FromExpr))
	{
		note_conditions(planner, query, &((FromExpr *) item)->quals, item);
		foreach(cell, ((FromExpr *) item)->fromlist)
			note_item(planner, query, lfirst(cell));
	}
	if (!IsA(item, JoinExpr))
		return;
	if (join->jointype != JOIN_FULL)
		note_conditions(planner, query, &join->quals, join->jointype == JOIN_INNER ? item : (join->jointype == JOIN_RIGHT ? join->larg : join->rarg));
	note_item(planner, query, join->larg);
	note_item(planner, query, join->rarg);
}

void
note_rank_filters(Planner *planner, Query *query)
{
	note_item(planner, query, (Node *) query->jointree);
}

static RankFilter
filter_of_call(const Planner *planner, const Query *query, const WindowFunc *call)
{
	RankFilter filter = {copyObjectImpl(call), {0, PG_INT64_MAX}};
	ListCell *cell;

	foreach(cell, planner->rank_conditions)
	{
		const RankCondition *condition = lfirst(cell);

		if (condition->select != query || !equal(call_in(query, condition->column), call))
			continue;
		filter.range = (RowRange){Max(filter.range.first, condition->range.first), Min(filter.range.end, condition->range.end)};
		filter.conditions = lappend(filter.conditions, lfirst(cell));
	}
	filter.range.first = Min(filter.range.first, filter.range.end);
	return filter;
}

RankFilter
rank_filter_of(const Planner *planner, const Query *query)
{
	RankFilter best = {.range.end = PG_INT64_MAX};
	ListCell *cell;

	foreach(cell, planner->rank_conditions)
	{
		const RankCondition *condition = lfirst(cell);
		const WindowFunc *call = condition->select == query ? call_in(query, condition->column) : NULL;

		if (call != NULL && condition->range.end < best.range.end)
			best = filter_of_call(planner, query, call);
	}
	return best;
}

void
rank_filter_apply(const Planner *planner, const RankFilter *filter, RowRange kept)
{
	ListCell *cell;

	foreach(cell, filter->conditions)
	{
		const RankCondition *condition = lfirst(cell);

		if (condition->is_exact && condition->range.first <= kept.first && condition->range.end >= kept.end)
			*condition->quals = conjunction_of(list_delete_ptr(conjuncts_of(*condition->quals), condition->expr));
	}

	/* The outermost was noted first. */
	prune_subqueries(planner, ((const RankCondition *) linitial(filter->conditions))->owner);
}
