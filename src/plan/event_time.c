/*
 * Following the watermark from a source's event time to the expressions that
 * it bounds.
 *
 * There is one watermark for the whole query.  An operator that holds rows back
 * does not lower it for those that follow, but adds to its columns' lags.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "operator/window_calendar.h"
#include "plan/date_time.h"
#include "plan/planner.h"
#include "plan/window_call.h"
#include "vector/expression.h"

/* Subqueries that each use the last one's column twice would otherwise double an expression without end. */
#define MAX_TIME_NODES 1000

static const TimeBound unbounded = {.known = false};

static Node *
without_relabeling(Node *node, void *context)
{
	while (node != NULL && IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return expression_tree_mutator(node, without_relabeling, context);
}

/* A copy in a form that is the same however the constants and casts were written. */
static Node *
comparable(Node *expr)
{
	return without_relabeling(eval_const_expressions(NULL, expr), NULL);
}

/* A time with no source of its own, as after a union, is told from others by this column. */
static TimeBound
column_bound(const PlanNode *node, int column)
{
	TimeBound bound = node->times[column];

	if (bound.window == NULL && bound.origin == NULL)
		bound.origin = &node->times[column];
	return bound;
}

static TimeBound
operator_bound(const PlanNode *node, Node *expr)
{
	if (IsA(expr, Var) && ((Var *) expr)->varattno > 0 && node->times[((Var *) expr)->varattno - 1].known)
		return column_bound(node, ((Var *) expr)->varattno - 1);

	const Var *date = is_funcclause(expr) && ((FuncExpr *) expr)->funcid == F_TIMESTAMP_DATE ? linitial(((FuncExpr *) expr)->args) : NULL;

	if (date != NULL && IsA(date, Var) && date->varattno > 0 && node->times[date->varattno - 1].of_date)
		return (TimeBound){.known = true, .lag = node->times[date->varattno - 1].lag};
	for (int i = 0; i < node->columns->natts; i++)
	{
		if (node->times[i].known && node->formulas != NULL && equal(expr, comparable(node->formulas[i])))
			return column_bound(node, i);
	}
	return unbounded;
}

static TimeBound
placeholder_bound(const Planner *planner, const RangeTblEntry *rte, int index, Node *expr)
{
	const PlanNode *node = placeholder_node(planner, rte);

	expr = comparable(expr);
	ChangeVarNodes(expr, index, 1, 0);
	if (node->kind != NODE_SOURCE)
		return operator_bound(node, expr);

	/* These drop and evict nothing. */
	if (planner->request->mode == OUTPUT_COMPLETE || planner->maintains)
		return unbounded;

	Node *event_time = (Node *) planner->request->sources[((const SourceNode *) node)->index].event_time;

	return (TimeBound){.known = equal(expr, comparable(event_time)), .origin = node};
}

static TimeBound
calendar_bound(TimeBound bound, const TimeBound *time, const WindowCall *window, bool is_start)
{
	bound.step = UNEVEN_STEP;
	bound.phase = 0;
	if (time->calendar != NULL && window->zone == NULL && calendar_nests(time->calendar, &window->shape))
		bound.lag -= calendar_longest(time->calendar);
	if (is_start)
	{
		bound.lag = time_plus(bound.lag, calendar_longest(&window->shape));
		bound.excess = calendar_longest(&window->shape) - calendar_shortest(&window->shape);
	}
	if (is_start && window->zone == NULL)
	{
		WindowShape *calendar = palloc(sizeof(WindowShape));

		*calendar = window->shape;
		bound.calendar = calendar;
	}
	return bound;
}

static TimeBound
window_bound(const Planner *planner, Query *query, const RangeTblEntry *rte, Node *expr)
{
	WindowCall window = window_call_of(rte);

	if (window.kind != WINDOW_FIXED || !IsA(expr, Var) || ((Var *) expr)->varattno <= 0)
		return unbounded;

	const WindowShape *shape = &window.shape;
	TimeBound time = time_bound_of(planner, query, window.time);
	TimeBound bound = {.known = time.known, .lag = time.lag, .step = shape->slide, .phase = shape->phase, .window = rte};
	TimeBound *over = palloc(sizeof(TimeBound));

	*over = time;
	bound.over = over;
	if (is_calendar(shape))
		return calendar_bound(bound, &time, &window, ((Var *) expr)->varattno == WINDOW_START_COLUMN);

	/* Where the ends are on the input's grid, the last value inside a window is a step before its end. */
	if (time.step > 0 && shape->size % time.step == 0 && shape->slide % time.step == 0 && shape->phase % time.step == time.phase)
		bound.lag = Max(time.lag - time.step, 0);

	if (((Var *) expr)->varattno == WINDOW_START_COLUMN)
		bound.lag = time_plus(bound.lag, shape->size);
	else
		bound.phase = (bound.phase + shape->size) % shape->slide;
	return bound;
}

/* For a value that is either of two. */
TimeBound
weaker_bound(TimeBound a, TimeBound b)
{
	a.origin = NULL;
	a.over = NULL;
	a.calendar = NULL;
	a.excess = Max(a.excess, b.excess);
	if (a.known && b.known && a.lag == b.lag && a.step == b.step && a.phase == b.phase)
		return a;
	return (TimeBound){.known = a.known && b.known, .of_date = a.of_date && b.of_date, .lag = Max(a.lag, b.lag)};
}

/* A short calendar window's rows are held past its real end, so what follows that end must wait as well. */
TimeBound
held_bound(TimeBound time, const TimeBound *leader, int64 delay)
{
	bool is_same_start = is_other_bound(&time, leader) && time.excess > 0;

	time.lag = time_plus(time_plus(time.lag, delay), is_same_start || time.window == NULL ? 0 : leader->excess);
	time.calendar = NULL;
	return time;
}

/* As after a full join, whose USING columns are of this form. */
static TimeBound
coalesced_bound(const Planner *planner, Query *query, const CoalesceExpr *coalesce)
{
	TimeBound bound = time_bound_of(planner, query, linitial(coalesce->args));
	ListCell *cell;

	for_each_from(cell, coalesce->args, 1)
	{
		if (bound.known)
			bound = weaker_bound(bound, time_bound_of(planner, query, lfirst(cell)));
	}
	bound.window = NULL;
	bound.origin = NULL;
	bound.over = NULL;
	bound.padded = false;
	return bound;
}

bool
is_time_type(Oid type)
{
	type = getBaseType(type);
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID;
}

TimeBound
time_bound_of(const Planner *planner, Query *query, Expr *expr)
{
	Node *node = (Node *) expr;
	int index;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (is_date(node))
	{
		TimeBound midnight = time_bound_of(planner, query, (Expr *) date_as_time(node));

		return midnight.known ? (TimeBound){.of_date = true, .lag = midnight.lag} : unbounded;
	}
	if (!is_time_type(exprType(node)) || expression_size(node, MAX_TIME_NODES) > MAX_TIME_NODES)
		return unbounded;

	RangeTblEntry *rte = bms_get_singleton_member(own_relids(node), &index) ? rt_fetch(index, query->rtable) : NULL;

	/* A source's event time may itself be a COALESCE, so failing this is not the end.  One over a subquery is split there. */
	if (IsA(node, CoalesceExpr) && (rte == NULL || rte->rtekind != RTE_SUBQUERY))
	{
		TimeBound bound = coalesced_bound(planner, query, (CoalesceExpr *) node);

		if (bound.known)
			return bound;
	}
	if (checkExprHasSubLink(node) || contain_volatile_functions(node) || rte == NULL)
		return unbounded;
	if (rte->rtekind == RTE_NAMEDTUPLESTORE)
		return placeholder_bound(planner, rte, index, node);
	if (rte->rtekind == RTE_FUNCTION)
		return window_bound(planner, query, rte, node);
	if (rte->rtekind != RTE_SUBQUERY || !reads_stream(rte) || is_correlated(rte->subquery) || rte->subquery->setOperations != NULL)
		return unbounded;

	bool has_sublinks = false;
	Node *inner = ReplaceVarsFromTargetList(node, index, 0, rte, rte->subquery->targetList, 0, REPLACEVARS_REPORT_ERROR, 0, &has_sublinks);

	return time_bound_of(planner, rte->subquery, (Expr *) inner);
}

/* Names a window of the query that is over a source's columns, but not its event time.  NULL if there is none. */
const char *
stray_window_text(const Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		WindowCall window = window_call_of(lfirst(cell));
		Node *time = copyObject((Node *) window.time);
		int index;

		if (window.kind == WINDOW_NONE || checkExprHasSubLink(time) || !bms_get_singleton_member(own_relids(time), &index) ||
			rt_fetch(index, query->rtable)->rtekind != RTE_NAMEDTUPLESTORE || time_bound_of(planner, query, window.time).known)
			continue;

		const PlanNode *node = placeholder_node(planner, rt_fetch(index, query->rtable));
		const SourceSpec *source = node->kind == NODE_SOURCE ? &planner->request->sources[((const SourceNode *) node)->index] : NULL;

		if (source == NULL || source->event_time == NULL || contain_vars_of_level(time, 1))
			continue;
		ChangeVarNodes(time, index, 1, 0);
		return psprintf("The window is over %s, but the event_time of source \"%s\" is %s.", expr_text(time, column_names(node->columns)),
						get_rel_name(source->relid), expr_text((Node *) source->event_time, column_names(node->columns)));
	}
	return NULL;
}

/* A NULL never expires.  Beyond that, as in Spark, a window's bound beats a bare time, and its end its start. */
static bool
is_better_bound(const TimeBound *a, const TimeBound *b)
{
	if (a->padded != b->padded)
		return b->padded;
	if ((a->step != 0) != (b->step != 0))
		return a->step != 0;
	return a->lag < b->lag;
}

Expiry
expiry_among(const TimeBound *times, int ncolumns)
{
	Expiry expiry = NO_EXPIRY;

	for (int i = 0; i < ncolumns; i++)
	{
		if (times[i].known && (expiry.column < 0 || is_better_bound(&times[i], &times[expiry.column])))
			expiry = (Expiry){.column = i, .lag = times[i].lag};
	}
	return expiry;
}
