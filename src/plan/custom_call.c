/*
 * Finding the call that keeps custom state in a SELECT, and checking its form.
 */
#include "postgres.h"

#include "access/transam.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "catalog/table.h"
#include "plan/custom_node.h"

#define FORM_HINT "Write SELECT key, (f(streaming.new_rows(t), streaming.state(NULL::type))).* FROM t GROUP BY key, where f returns a row with a field \"state\"."

/* NULL unless it is the extension's. */
static const char *
own_name(Oid function)
{
	return function >= FirstNormalObjectId && get_func_namespace(function) == catalog_schema() ? get_func_name(function) : NULL;
}

bool
is_new_rows(const Node *node)
{
	const char *name = IsA(node, Aggref) ? own_name(((const Aggref *) node)->aggfnoid) : NULL;

	return name != NULL && strcmp(name, "new_rows") == 0;
}

/* The name of a function that tells of the current call, or NULL. */
static const char *
call_reader_name(const Node *node)
{
	static const char *const names[] = {"state", "watermark", "fired_event_timer", "fired_processing_timer", "pending_event_timers", "pending_processing_timers"};
	const char *name = IsA(node, FuncExpr) ? own_name(((const FuncExpr *) node)->funcid) : NULL;

	for (size_t i = 0; name != NULL && i < lengthof(names); i++)
	{
		if (strcmp(name, names[i]) == 0)
			return name;
	}
	return NULL;
}

bool
is_call_reader(const Node *node)
{
	return call_reader_name(node) != NULL;
}

static bool
find_new_rows(Node *node, void *context)
{
	return node != NULL && (is_new_rows(node) || expression_tree_walker(node, find_new_rows, context));
}

bool
takes_new_rows(Node *expr)
{
	return find_new_rows(expr, NULL);
}

bool
keeps_custom_state(const Query *query)
{
	return query->hasAggs && (takes_new_rows((Node *) query->targetList) || takes_new_rows(query->havingQual));
}

/* The function's result, if it is a row with a state. */
static TupleDesc
result_with_state(Node *node)
{
	TupleDesc result = IsA(node, FuncExpr) && call_reader_name(node) == NULL ? get_expr_result_tupdesc(node, true) : NULL;

	return result != NULL && custom_field(result, "state") != NO_FIELD ? result : NULL;
}

/* The innermost, since what a call outputs may have a field "state" too. */
static bool
collect_calls(Node *node, void *context)
{
	List **calls = context;
	int before = list_length(*calls);

	if (node == NULL)
		return false;
	(void) expression_tree_walker(node, collect_calls, context);
	if (list_length(*calls) == before && result_with_state(node) != NULL && takes_new_rows(node))
		*calls = lappend(*calls, node);
	return false;
}

static List *
calls_of(Query *query)
{
	List *calls = NIL;

	if (query->hasAggs)
		(void) collect_calls((Node *) list_make2(query->targetList, query->havingQual), &calls);
	return calls;
}

typedef struct Placement
{
	const Planner *planner;
	List *calls;
} Placement;

static bool
check_placement(Node *node, void *context)
{
	const Placement *placement = context;

	if (node == NULL || IsA(node, Query))
		return false;

	if (list_member_ptr(placement->calls, node))
		return false;
	if (is_new_rows(node) || call_reader_name(node) != NULL)
		plan_refuse(placement->planner,
					psprintf("streaming.%s() is not in the arguments of a function that takes new rows and returns a state.",
							 is_new_rows(node) ? "new_rows" : call_reader_name(node)),
					FORM_HINT);
	return expression_tree_walker(node, check_placement, context);
}

void
check_custom_state(const Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, all_queries(query))
	{
		Query *level = lfirst(cell);
		Placement placement = {planner, calls_of(level)};

		(void) query_tree_walker(level, check_placement, &placement, QTW_IGNORE_JOINALIASES);
		if (placement.calls == NIL)
			continue;
		if (planner->maintains)
			plan_refuse(planner, "A function that keeps custom state cannot take a row back, and the query has a retract source.",
						"Use streaming.create_query() with sources that have changes => 'inserts'.");
		if (planner->request->mode == OUTPUT_COMPLETE)
			plan_refuse(planner, "Custom state has no complete result.", "Use update mode, which keeps the last result of each key.");
		if (stream_relids(level) == NULL)
			plan_refuse(planner, "streaming.new_rows() is in a SELECT that reads no stream.", "List its table in \"sources\".");
	}
}

/* What new_rows() takes is computed before any call. */
static bool
check_new_rows(Node *node, void *placement)
{
	if (node != NULL && is_new_rows(node))
		return expression_tree_walker(node, check_placement, placement);
	return node != NULL && expression_tree_walker(node, check_new_rows, placement);
}

static bool
check_call_readers(Node *node, void *spec)
{
	const char *name = node != NULL ? call_reader_name(node) : NULL;

	if (name != NULL && strcmp(name, "state") == 0)
		custom_check_state_type(spec, exprType(node));
	else if (name != NULL && strstr(name, "_timer") != NULL)
		custom_check_has_timers(spec, strstr(name, "_event_") != NULL ? EVENT_TIMER : PROCESSING_TIMER);
	return node != NULL && expression_tree_walker(node, check_call_readers, spec);
}

FuncExpr *
find_custom_call(const Planner *planner, Query *query, CustomSpec *spec)
{
	List *calls = calls_of(query);

	/* Turning a subquery into a join has moved the call out of the grouping. */
	if (calls == NIL)
		plan_refuse(planner, "A SELECT that keeps custom state has a subquery over a stream in its output.", "Move the subquery to a SELECT around this one.");

	FuncExpr *call = linitial(calls);
	const char *name = get_func_name(call->funcid);

	if (list_length(list_union(NIL, calls)) > 1)
		plan_refuse(planner, "One SELECT has different calls that keep custom state.", "Let one function call the others, or give each its own SELECT.");
	if (expression_returns_set((Node *) call))
		plan_refuse(planner, psprintf("The call of %s() returns a set, but a key has one state.", name),
					"Return one row, with the output in an array, and unnest() that.");
	if (func_strict(call->funcid))
		plan_refuse(planner, psprintf("Function %s() is STRICT, so it would not be called with a NULL key or state.", name), "Declare it CALLED ON NULL INPUT.");
	(void) check_new_rows((Node *) call, &(Placement){planner, NIL});
	spec->result = CreateTupleDescCopy(result_with_state((Node *) call));
	custom_find_fields(spec);
	(void) check_call_readers((Node *) call, spec);
	return call;
}
