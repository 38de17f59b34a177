/*
 * The node for a GROUP BY.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "operator/distinct_inputs.h"
#include "operator/result_check.h"
#include "plan/output.h"
#include "plan/placement.h"
#include "plan/weighted_aggregate.h"
#include "plan/window_call.h"

/* The keys that are a window's bounds, if nothing else in the fragment reads those. */
static bool
find_window_keys(Query *query, int index, AggregateSpec *spec)
{
	int uses = 0;
	ListCell *cell;

	spec->window_start_key = -1;
	spec->window_end_key = -1;
	for (int key = 0; key < spec->key->natts; key++)
	{
		Var *var = (Var *) list_nth_node(TargetEntry, query->targetList, key)->expr;

		if (IsA(var, Var) && var->varno == index && var->varattno > 0)
			*(var->varattno == WINDOW_START_COLUMN ? &spec->window_start_key : &spec->window_end_key) = key;
	}
	foreach(cell, own_vars((Node *) query))
		uses += lfirst_node(Var, cell)->varno == index;
	return uses > 0 && uses == (spec->window_start_key >= 0) + (spec->window_end_key >= 0);
}

/* Can rows be gathered apart, in any order, and their states merged? */
static bool
merges_states(const AggregateSpec *spec)
{
	return spec->grouping_sets == NIL && spec->distinct_inputs == NIL && aggregate_set_suits_panes(spec->set);
}

static void
build_partial_input(PlanNode *node, Planner *planner, Operator *op, AggregateSet *set)
{
	Meter *meter = node_meter(node, planner);

	node_build_gated(linitial(node->inputs), planner, meter, meter_input(meter, exchange_partial_states(node, planner, op, set)));
}

/* Has the input give each row its pane, where a hop would give it all its windows. */
static void
try_panes(FragmentNode *input, AggregateSpec *spec)
{
	ListCell *cell;

	if (!merges_states(spec))
		return;
	foreach(cell, inner_items((Node *) input->query->jointree, NULL))
	{
		if (!IsA(lfirst(cell), RangeTblRef))
			continue;

		int index = lfirst_node(RangeTblRef, cell)->rtindex;
		WindowCall window = window_call_of(rt_fetch(index, input->query->rtable));

		if (window.kind == WINDOW_FIXED && !is_calendar(&window.shape) && window.shape.size > window.shape.slide && find_window_keys(input->query, index, spec))
		{
			WindowShape *folded = palloc(sizeof(WindowShape));
			WindowShape panes = window_panes(&window.shape);

			*folded = window.shape;
			spec->folded = folded;
			input->variant = copyObject(input->query);
			window_call_make_tumble(rt_fetch(index, input->variant->rtable), &panes);
			return;
		}
	}
}

/* These skip NULLs, and do not depend on the sorted order that DISTINCT gives its values. */
static bool
takes_values_in_any_order(const Aggref *aggref)
{
	static const Oid functions[] = {F_COUNT_ANY, F_SUM_INT2, F_SUM_INT4, F_SUM_INT8, F_SUM_NUMERIC,
									F_AVG_INT2, F_AVG_INT4, F_AVG_INT8, F_AVG_NUMERIC};

	for (size_t i = 0; i < lengthof(functions); i++)
	{
		if (aggref->aggfnoid == functions[i])
			return true;
	}
	return false;
}

/* Turns DISTINCT into a filter where that gives the same result, and returns the aggregates as they then are. */
static List *
filter_distinct_inputs(List *aggrefs, AggregateSpec *spec)
{
	ListCell *cell;

	aggrefs = copyObject(aggrefs);
	foreach(cell, aggrefs)
	{
		Aggref *aggref = lfirst(cell);
		int count = list_length(spec->distinct_inputs);

		if (aggref->aggdistinct == NIL || aggref->aggorder != NIL || !takes_values_in_any_order(aggref) || count == MAX_DISTINCT_INPUTS)
			continue;

		const Var *value = (const Var *) linitial_node(TargetEntry, aggref->args)->expr;
		const Var *filter = (const Var *) aggref->aggfilter;

		if (!IsA(value, Var) || value->vartype == RECORDOID || value->vartype == RECORDARRAYOID || (filter != NULL && !IsA(filter, Var)))
			continue;

		DistinctInput *input = palloc(sizeof(DistinctInput));

		*input = (DistinctInput){value->varattno - 1, filter != NULL ? filter->varattno - 1 : -1};
		spec->distinct_inputs = lappend(spec->distinct_inputs, input);
		aggref->aggdistinct = NIL;
		aggref->aggfilter = (Expr *) makeVar(1, (AttrNumber) (spec->input->natts + count + 1), BOOLOID, -1, InvalidOid, 0);
	}
	return aggrefs;
}

/* Returns how state_ttl treats the groups.  Those that are output only as they close must get that far. */
static TtlSpec
plan_aging(Planner *planner, const AggregateSpec *spec, Operator *op)
{
	QueryPlan *plan = planner->plan;

	if (spec->emission == EMIT_FINAL)
		return (TtlSpec){.rule = TTL_EXEMPT};

	Aging *aging = node_add_aging(planner, op);

	for (int i = 0; i < op->state->nstores; i++)
		aging->stores[i].rule = i == 0 ? TTL_TOUCHED_BY_PUT : TTL_WITH_GROUP;
	if (plan->mode == OUTPUT_COMPLETE && planner->request->state_ttl > 0)
	{
		aging->key_type = record_type_create(op->state->schemas[0].key, true);
		aging->keys = rows_create(spec->key->natts);
		aging->dropped = plan->sink.method == SINK_BY_KEY ? &plan->output->remove : NULL;
		aging->grouping_sets = spec->grouping_sets;
	}
	return aging->stores[0];
}

static void
aggregate_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	static const char *const emissions[] = {
		[EMIT_FINAL] = "each group once, when it is evicted",
		[EMIT_CHANGED] = "the groups that change",
		[EMIT_ALL] = "all groups, in each batch",
	};
	const AggregateNode *aggregate = (const AggregateNode *) node;
	PlanNode *input = linitial(node->inputs);
	AggregateSpec spec = {
		.key = leading_columns(node->columns, aggregate->nkeys),
		.input = input->columns,
		.naggregates = list_length(aggregate->aggrefs),
		.emission = aggregate->emission,
		.expiry = aggregate->expiry,
		.superseded = aggregate->superseded,
		.grouping_sets = aggregate->grouping_sets,
		.is_checked = planner->request->checks_inputs || node->judge != NULL,
		.replays_early = planner->request->skip_errors && !planner->request->checks_inputs && aggregate->emission == EMIT_FINAL,
	};
	bool native = planner->request->native_aggregates;
	List *aggrefs = native && !aggregate->by_session ? filter_distinct_inputs(aggregate->aggrefs, &spec) : aggregate->aggrefs;

	spec.set = aggregate_set_create(aggrefs, native);
	if (planner->request->partial_groups)
		aggregate_set_allow_absence(spec.set);
	if (aggregate->by_session)
		aggregate_set_need_merge(spec.set);
	else if (planner->request->vectorize && !spec.is_checked)
		try_panes((FragmentNode *) input, &spec);

	Operator *op = aggregate->by_session ? session_create(&spec, output) : aggregate_create(&spec, output);

	((AggregateNode *) node)->built = spec;
	node_add_line(node, "%s by %s", aggregate->by_session ? "Sessions" : "Aggregate", columns_text(spec.key));
	node_add_obstacles(node, key_obstacles(spec.key));
	for (int i = 0; i < spec.naggregates; i++)
	{
		Node *aggref = list_nth(aggregate->aggrefs, i);

		node_add_line(node, "%s: %s%s", expr_text(aggref, column_names(input->columns)), aggregate_set_tier(spec.set, i),
					  equal(aggref, list_nth(aggrefs, i)) ? "" : ", and an entry for each value");
		node_add_obstacles(node, aggregate_obstacles(planner, (const Aggref *) aggref, aggregate_set_tier(spec.set, i)));
	}
	if (spec.folded != NULL)
		node_add_line(node, "Panes: folded into windows of '%s' every '%s'", length_text(spec.folded->size), length_text(spec.folded->slide));
	node_add_line(node, "Output: %s", emissions[aggregate->emission]);
	node_add_operator(node, planner, op);
	node_add_line(node, "Eviction: %s", eviction_text(planner, node->columns, &aggregate->expiry, plan_aging(planner, &spec, op)));

	if (aggregate->expiry.column >= 0)
		planner->plan->evicts = true;
	else if (aggregate->nkeys > 0 && planner->request->mode != OUTPUT_COMPLETE)
		plan_warn_unbounded(planner, aggregate->stray_window != NULL ? aggregate->stray_window : "The aggregate keeps every group that it has seen, which is fine while their number is bounded.",
							psprintf("To evict groups, %s.", window_advice(planner)));
	if (planner->placement != NULL && node->leader_only == NULL && !aggregate->by_session && merges_states(&spec))
		build_partial_input(node, planner, op, aggregate_set_create(aggrefs, native));
	else if (!spec.is_checked)
		node_build_input(node, planner, input, &op->input);
	else if (aggregate->by_session)
		node_build_checked_input(node, planner, input, &op->input, session_input_check(op, aggregate_set_create(aggrefs, native)));
	else if (node->judge != NULL)
		node_build_checked_input(node, planner, input, &op->input,
								 result_check_of_groups(aggregate_input_check(op), node->judge, node->columns, &spec, planner->request->checks_inputs));
	else
		node_build_checked_input(node, planner, input, &op->input, aggregate_input_check(op));
}

static void
aggregate_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	const AggregateNode *aggregate = (const AggregateNode *) node;
	ListCell *cell;

	fingerprint_add(fingerprint, "%s of %d keys expiring by %d " INT64_FORMAT, aggregate->by_session ? "sessions" : "aggregate",
					aggregate->nkeys, aggregate->expiry.column, aggregate->expiry.lag);
	foreach(cell, aggregate->grouping_sets)
	{
		int key = -1;

		fingerprint_add(fingerprint, "set");
		while ((key = bms_next_member(lfirst(cell), key)) >= 0)
			fingerprint_add(fingerprint, "%d", key);
	}
	foreach(cell, aggregate->aggrefs)
		fingerprint_add_expr(fingerprint, NULL, lfirst(cell));
}

/* Whether rows can leave decides how min and max are kept. */
static void
weighted_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	fingerprint_add(fingerprint, "weighted%s", ((const PlanNode *) linitial(node->inputs))->only_inserts ? " inserts" : "");
	aggregate_fingerprint(node, fingerprint);
}

static const PlanNodeMethods aggregate_methods = {aggregate_build, aggregate_fingerprint};
static const PlanNodeMethods weighted_methods = {weighted_aggregate_build, weighted_fingerprint};

/* Failing a time, a date will do.  Its groups stay open for the whole day, as those of a window would. */
Expiry
expiry_of_time_or_date(const TimeBound *times, int nkeys)
{
	Expiry expiry = expiry_among(times, nkeys);

	for (int key = 0; key < nkeys && expiry.column < 0; key++)
	{
		if (times[key].of_date)
			expiry = (Expiry){.column = key, .lag = time_plus(times[key].lag, USECS_PER_DAY), .of_date = true};
	}
	return expiry;
}

/* Only a key that is in every grouping set closes all groups. */
static Expiry
expiry_of_keys(const AggregateNode *aggregate, const PlanNode *input)
{
	TimeBound *shared = palloc(aggregate->nkeys * sizeof(TimeBound));
	ListCell *cell;

	for (int key = 0; key < aggregate->nkeys; key++)
	{
		shared[key] = input->times[key];
		foreach(cell, aggregate->grouping_sets)
		{
			if (!bms_is_member(key, lfirst(cell)))
				shared[key] = (TimeBound){.known = false};
		}
	}

	Expiry expiry = expiry_of_time_or_date(shared, aggregate->nkeys);

	return expiry.column >= 0 ? expiry : expiry_of_time_or_date(input->times, aggregate->nkeys);
}

/* Groups come out as the watermark passes the evicting key, and its window's other bound with it. */
Expiry
follow_expiry(PlanNode *node, const PlanNode *input, int ncolumns, Expiry expiry)
{
	if (expiry.column < 0)
		return expiry;

	const TimeBound *leader = &input->times[expiry.column];

	for (int i = 0; i < ncolumns; i++)
	{
		if (i == expiry.column || is_other_bound(&input->times[i], leader))
			node->times[i] = leader->calendar != NULL ? input->times[i] : held_bound(input->times[i], leader, 0);
	}
	if (expiry.of_date)
		node->times[expiry.column].lag = expiry.lag;
	expiry.calendar = leader->calendar;
	if (expiry.calendar != NULL)
		expiry.lag -= calendar_longest(expiry.calendar);
	return expiry;
}

/* A session can be any length, so the watermark says nothing of its start. */
static void
follow_session_end(AggregateNode *aggregate, const PlanNode *input)
{
	const TimeBound *time = &input->times[aggregate->nkeys - 2];

	aggregate->expiry = time->known ? (Expiry){aggregate->nkeys - 1, time->lag} : NO_EXPIRY;
	aggregate->node.times[aggregate->nkeys - 1] = (TimeBound){.known = time->known, .lag = time->lag};
}

AggregateNode *
aggregate_node_create(Planner *planner, PlanNode *input, int nkeys, List *aggrefs, List *grouping_sets, bool by_session)
{
	TupleDesc columns = CreateTemplateTupleDesc(nkeys + list_length(aggrefs));
	ListCell *cell;

	for (int number = 1; number <= nkeys; number++)
		TupleDescCopyEntry(columns, (AttrNumber) number, input->columns, (AttrNumber) number);
	foreach(cell, aggrefs)
	{
		const Aggref *aggref = lfirst(cell);
		AttrNumber number = (AttrNumber) (nkeys + foreach_current_index(cell) + 1);

		TupleDescInitEntry(columns, number, get_func_name(aggref->aggfnoid), aggref->aggtype, -1, 0);
		TupleDescInitEntryCollation(columns, number, aggref->aggcollid);
	}

	AggregateNode *aggregate = (AggregateNode *) node_create(sizeof(AggregateNode), NODE_AGGREGATE, input->weighted ? &weighted_methods : &aggregate_methods,
															 columns, list_make1(input));

	aggregate->nkeys = nkeys;
	aggregate->aggrefs = aggrefs;
	aggregate->grouping_sets = grouping_sets;
	aggregate->emission = EMIT_CHANGED;
	aggregate->by_session = by_session;
	if (planner->maintains || (input->weighted && by_session))
		aggregate->expiry = NO_EXPIRY;
	else if (by_session)
		follow_session_end(aggregate, input);
	else
		aggregate->expiry = follow_expiry(&aggregate->node, input, nkeys, expiry_of_keys(aggregate, input));
	aggregate->all_groups_close = aggregate->expiry.column >= 0;
	foreach(cell, grouping_sets)
	{
		if (aggregate->all_groups_close && !bms_is_member(aggregate->expiry.column, lfirst(cell)))
			aggregate->all_groups_close = false;
		planner->plan->has_initial_rows |= bms_is_empty(lfirst(cell));
	}
	planner->plan->has_initial_rows |= nkeys == 0;

	/* Evicting a total would bring it back empty, beside its last row. */
	if (input->weighted && !aggregate->all_groups_close)
	{
		aggregate->expiry = NO_EXPIRY;
		memset(aggregate->node.times, 0, nkeys * sizeof(TimeBound));
	}
	return aggregate;
}
