/*
 * Cutting a query over final rows at its window functions (OVER).
 *
 * Each step takes the calls of one PARTITION BY and ORDER BY.  If they follow the
 * event time, an operator computes them.  If instead the partition closes, its
 * rows are held until then, and PostgreSQL computes them.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/frame_call.h"
#include "plan/frames_node.h"
#include "plan/query_build.h"
#include "plan/rank_cut.h"
#include "plan/rank_filter.h"

/* Steps are taken in this order, since the later ones leave less for the watermark to follow. */
typedef enum Timing
{
	BY_WATERMARK,
	BY_LATER_ROWS,
	BY_CLOSING
} Timing;

typedef struct Candidate
{
	WindowFunc *function;
	WindowClause *window;
	FrameCall call;
	Timing timing;
} Candidate;

typedef struct Step
{
	Query *query;
	List *members; /* Candidate pointers */
	List *exprs;   /* the input's columns, of which the keys are first */
	int nkeys;
	List *reused; /* keys and sort keys, which the query goes on to read as columns */
} Step;

static List *
clause_exprs(const Query *query, List *clauses)
{
	return get_sortgrouplist_exprs(clauses, query->targetList);
}

static TimeBound *
key_times(const Planner *planner, Query *query, List *keys)
{
	TimeBound *times = palloc(list_length(keys) * sizeof(TimeBound));

	for (int i = 0; i < list_length(keys); i++)
		times[i] = time_bound_of(planner, query, list_nth(keys, i));
	return times;
}

/* As the groups of an aggregate with these keys would. */
static Expiry
closing_of(const TimeBound *times, int nkeys)
{
	Expiry expiry = expiry_of_time_or_date(times, nkeys);

	if (expiry.column >= 0 && times[expiry.column].calendar != NULL)
	{
		expiry.calendar = times[expiry.column].calendar;
		expiry.lag -= calendar_longest(expiry.calendar);
	}
	return expiry;
}

/* NULL if the window's rows are in order of the event time, whose bound it then gives. */
static const char *
order_obstacle(const Planner *planner, Query *query, const Candidate *candidate, TimeBound *time)
{
	const char *name = get_func_name(candidate->function->winfnoid);

	if (candidate->window->orderClause == NIL)
		return psprintf("The window of %s() has no ORDER BY, so any later row could change its result.", name);

	SortGroupClause *first = linitial(candidate->window->orderClause);
	Node *expr = get_sortgroupclause_expr(first, query->targetList);

	*time = time_bound_of(planner, query, (Expr *) expr);
	if (!time->known && !time->of_date)
		return psprintf("The window of %s() is not ordered by a time that follows the watermark, so a later row could come before any other.", name);
	if (first->sortop != lookup_type_cache(getBaseType(exprType(expr)), TYPECACHE_LT_OPR)->lt_opr || first->nulls_first)
		return psprintf("The window of %s() is ordered by the event time with DESC or NULLS FIRST, so a later row could come before any other.", name);
	return NULL;
}

pg_noreturn static void
refuse_window(const Planner *planner, const WindowFunc *function, const char *obstacle, bool is_in_order)
{
	if (planner->request->mode == OUTPUT_COMPLETE)
		plan_refuse(planner, "In complete mode, a window function can only follow an aggregate.", "Use append mode.");
	if (!is_in_order && is_ranking_call(function))
		plan_refuse(planner, obstacle,
					"For the first N rows, rank in a subquery that has no other window function, and filter around it with a constant, as in WHERE place <= 10.  "
					"To number every row, start the window's ORDER BY with the source's event_time, or use streaming.materialize().");
	if (event_time_text(planner) == NULL)
		plan_refuse(planner, obstacle, "Give the source an event_time and a delay, and start the window's ORDER BY with that time.");
	if (is_in_order)
		plan_refuse(planner, obstacle, "Add a window of the event time to PARTITION BY, so that partitions close.");
	plan_refuse(planner, obstacle,
				psprintf("Start the window's ORDER BY with exactly the event time, %s, ascending, or add window_start of streaming.tumble() to PARTITION BY.  "
						 "After lead() or a frame of FOLLOWING rows, the time no longer follows the watermark.",
						 event_time_text(planner)));
}

static Candidate *
candidate_of(const Planner *planner, Query *query, WindowFunc *function)
{
	Candidate *candidate = palloc0(sizeof(Candidate));
	WindowClause *window = window_of(query, function);
	List *keys = clause_exprs(query, window->partitionClause);
	TimeBound *times = key_times(planner, query, keys);
	Expiry closing = closing_of(times, list_length(keys));
	TimeBound time = {0};
	Lookahead ahead = {0};

	*candidate = (Candidate){function, window};

	const char *obstacle = order_obstacle(planner, query, candidate, &time);
	bool is_in_order = obstacle == NULL;

	if (is_in_order)
		obstacle = frame_call_read(function, window, &candidate->call);
	if (obstacle != NULL && closing.column < 0)
		refuse_window(planner, function, obstacle, is_in_order);
	frame_call_look_ahead(&candidate->call, &ahead);
	if (closing.column >= 0 && (obstacle != NULL || !is_window_over(&times[closing.column], &time)))
		candidate->timing = BY_CLOSING;
	else
		candidate->timing = ahead.rows > 0 || ahead.groups > 0 ? BY_LATER_ROWS : BY_WATERMARK;
	return candidate;
}

static bool
share_a_step(const Candidate *a, const Candidate *b)
{
	return (a->timing == BY_CLOSING) == (b->timing == BY_CLOSING) && equal(a->window->partitionClause, b->window->partitionClause) &&
		   (a->timing == BY_CLOSING || equal(a->window->orderClause, b->window->orderClause));
}

/* NIL if no window function is left. */
static List *
next_members(const Planner *planner, Query *query)
{
	List *functions = NIL;
	List *candidates = NIL;
	List *best = NIL;
	Timing best_timing = BY_CLOSING;
	ListCell *cell;

	foreach(cell, window_calls_of(query))
		position_or_append(&functions, lfirst(cell));
	foreach(cell, functions)
		candidates = lappend(candidates, candidate_of(planner, query, lfirst(cell)));
	while (candidates != NIL)
	{
		const Candidate *first = linitial(candidates);
		List *members = NIL;
		Timing timing = BY_WATERMARK;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, candidates)
		{
			if (!share_a_step(first, lfirst(cell)))
				continue;
			members = lappend(members, lfirst(cell));
			timing = Max(timing, ((Candidate *) lfirst(cell))->timing);
			candidates = foreach_delete_current(candidates, cell);
		}
		if (best == NIL || timing < best_timing)
		{
			best = members;
			best_timing = timing;
		}
	}
	return best;
}

static int
sorted_column(Step *step, SortGroupClause *clause)
{
	Node *expr = get_sortgroupclause_expr(clause, step->query->targetList);

	if (!IsA(expr, Const))
		position_or_append(&step->reused, expr);
	return position_or_append(&step->exprs, expr);
}

/* A column's reference is its number. */
static List *
bind_clauses(Step *step, List *clauses)
{
	List *bound = copyObject(clauses);
	ListCell *cell;

	foreach(cell, bound)
		lfirst_node(SortGroupClause, cell)->tleSortGroupRef = sorted_column(step, lfirst(cell)) + 1;
	return bound;
}

/* A copy of the call that reads the step's input, and whose window is added to "windows". */
static WindowFunc *
bind_function(Step *step, const Candidate *member, List **windows)
{
	WindowFunc *function = copyObject(member->function);
	WindowClause *window = copyObject(member->window);
	ListCell *cell;

	window->name = window->refname = NULL;
	window->copiedOrder = false;
	window->winref = 0;
	window->partitionClause = bind_clauses(step, window->partitionClause);
	window->orderClause = bind_clauses(step, window->orderClause);
	function->winref = position_or_append(windows, window) + 1;
	foreach(cell, function->args)
	{
		if (!function->winagg && foreach_current_index(cell) == 0)
			lfirst(cell) = var_holding(lfirst(cell), position_or_append(&step->exprs, lfirst(cell)));
		else
			lfirst(cell) = aggregate_input_column(&step->exprs, 0, lfirst(cell), function->aggfilter);
	}
	if (function->aggfilter != NULL)
		function->aggfilter = aggregate_input_column(&step->exprs, 0, function->aggfilter, NULL);
	return function;
}

static bool
is_same_value(Node *a, Node *b)
{
	return a == b || (equal(a, b) && !contain_volatile_functions(a));
}

/* The parser makes no parameter of this kind.  A negative number is a result's. */
static Node *
mark_of(Node *expr, int number)
{
	Param *mark = makeNode(Param);

	*mark = (Param){.xpr = mark->xpr, .paramkind = PARAM_EXEC, .paramid = number, .paramtype = exprType(expr), .paramtypmod = exprTypmod(expr), .paramcollid = exprCollation(expr), .location = -1};
	return (Node *) mark;
}

/* Hides what the step gives, so that the columns that it is made from need not be carried. */
static Node *
mark_results(Node *node, void *context)
{
	Step *step = context;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	foreach(cell, IsA(node, WindowFunc) ? step->members : NIL)
	{
		if (is_same_value(node, (Node *) ((Candidate *) lfirst(cell))->function))
			return mark_of(node, -1 - foreach_current_index(cell));
	}
	foreach(cell, step->reused)
	{
		if (is_same_value(node, lfirst(cell)))
			return mark_of(node, position_or_append(&step->exprs, lfirst(cell)));
	}
	return expression_tree_mutator(node, mark_results, context);
}

static Node *
read_marks(Node *node, void *context)
{
	const Param *mark = (const Param *) node;

	if (node != NULL && IsA(node, Param) && mark->paramkind == PARAM_EXEC)
		return (Node *) var_holding(node, mark->paramid >= 0 ? mark->paramid : list_length(((Step *) context)->exprs) - 1 - mark->paramid);
	return expression_tree_mutator(node, read_marks, context);
}

/* The input's columns, and then the calls. */
static Query *
select_functions(Planner *planner, PlanNode *input, List *functions, List *windows)
{
	Query *select = empty_select();
	ListCell *cell;

	replace_from_clause(select, node_placeholder(planner, input), NULL);
	for (int i = 0; i < input->columns->natts; i++)
	{
		TargetEntry *column = add_column(select, (Node *) column_var(input->columns, i));

		column->resname = NameStr(TupleDescAttr(input->columns, i)->attname);
		column->ressortgroupref = i + 1;
	}
	foreach(cell, functions)
		add_column(select, lfirst(cell))->resname = get_func_name(lfirst_node(WindowFunc, cell)->winfnoid);
	foreach(cell, windows)
		lfirst_node(WindowClause, cell)->winref = foreach_current_index(cell) + 1;
	select->hasWindowFuncs = true;
	select->windowClause = windows;
	update_query_flags(select);
	return select;
}

static PlanNode *
closed_step(Planner *planner, const Step *step, PlanNode *input, List *functions, List *windows)
{
	FramesSpec spec = {.input = input->columns, .nkeys = step->nkeys, .due = closing_of(input->times, step->nkeys), .closing = NO_EXPIRY};

	if (spec.due.column < 0)
		elog(ERROR, "the partition of a window function no longer closes");

	PlanNode *held = frames_node_create(input, &spec, NULL);
	PlanNode *node = fragment_node_create(planner, select_functions(planner, held, functions, windows), true);

	memcpy(node->times, held->times, held->columns->natts * sizeof(TimeBound));
	return node;
}

static PlanNode *
ordered_step(Planner *planner, const Step *step, PlanNode *input, List *functions, List *windows)
{
	List *order = linitial_node(WindowClause, windows)->orderClause;
	FramesSpec spec = {
		.input = input->columns,
		.nkeys = step->nkeys,
		.closing = closing_of(input->times, step->nkeys),
		.nsorts = list_length(order),
		.sorts = palloc(list_length(order) * sizeof(SortColumn)),
		.ncalls = list_length(functions),
		.calls = palloc(list_length(functions) * sizeof(FrameCall)),
		.native_aggregates = planner->request->native_aggregates,
	};

	for (int i = 0; i < spec.nsorts; i++)
	{
		const SortGroupClause *clause = list_nth(order, i);

		spec.sorts[i] = (SortColumn){(int) clause->tleSortGroupRef - 1, clause->sortop, clause->nulls_first};
	}
	spec.due = expiry_of_time_or_date(&input->times[spec.sorts[0].column], 1);
	spec.due.column = spec.sorts[0].column;
	if (spec.closing.column >= 0)
		spec.closing.lag = time_plus(spec.closing.lag, spec.due.lag);
	for (int i = 0; i < spec.ncalls; i++)
	{
		FrameCall *call = &spec.calls[i];

		*call = ((Candidate *) list_nth(step->members, i))->call;
		frame_call_bind(list_nth(functions, i), call);
		frame_call_look_ahead(call, &spec.ahead);

		int64 look_back = frame_call_look_back(call);

		spec.look_back = look_back == NEEDS_ALL_HISTORY || spec.look_back == NEEDS_ALL_HISTORY ? NEEDS_ALL_HISTORY : Max(spec.look_back, look_back);
	}
	return frames_node_create(input, &spec, select_functions(planner, input, functions, windows));
}

static void
cut_step(Planner *planner, Query *query, List *members)
{
	const Candidate *first = linitial(members);
	Step step = {query, members};
	List *functions = NIL;
	List *windows = NIL;
	ListCell *cell;

	foreach(cell, first->window->partitionClause)
	{
		check_sortable_key(planner, lfirst(cell), get_sortgroupclause_expr(lfirst(cell), query->targetList), "PARTITION BY");
		(void) sorted_column(&step, lfirst(cell));
	}
	step.nkeys = list_length(step.exprs);
	foreach(cell, members)
		functions = lappend(functions, bind_function(&step, lfirst(cell), &windows));
	if (expression_returns_set((Node *) step.exprs))
		plan_refuse(planner, "A window is partitioned or sorted by a set-returning function.", "Move the function to FROM.");

	Node *targets = mark_results((Node *) query->targetList, &step);

	foreach(cell, distinct_vars(targets, own_relids(targets)))
		position_or_append(&step.exprs, lfirst(cell));

	PlanNode *input = fragment_node_create(planner, extract_rows(query, step.exprs), false);
	PlanNode *node = (first->timing == BY_CLOSING ? closed_step : ordered_step)(planner, &step, input, functions, windows);

	query->targetList = (List *) read_marks(replace_vars(targets, step.exprs, 1), &step);
	replace_from_clause(query, node_placeholder(planner, node), NULL);
}

void
cut_frames(Planner *planner, Query *query)
{
	List *members;

	while ((members = next_members(planner, query)) != NIL)
	{
		require_final_input(planner, query, "a window function");
		cut_step(planner, query, members);
	}
	query->hasWindowFuncs = false;
	query->windowClause = NIL;
}
