/*
 * The node for a stateless SELECT over placeholders.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "operator/result_guard.h"
#include "operator/screen.h"
#include "plan/join_node.h"
#include "plan/nulling.h"
#include "plan/output.h"
#include "plan/pipeline.h"
#include "plan/placement.h"
#include "plan/row_wise.h"
#include "plan/session_cut.h"
#include "plan/window_call.h"

/* The columns of a placeholder that the query reads, from 0. */
static Bitmapset *
columns_used(Query *query, const RangeTblEntry *placeholder)
{
	Bitmapset *used = NULL;
	ListCell *level;
	ListCell *cell;

	foreach(level, all_queries(query))
	{
		foreach(cell, own_vars(lfirst(level)))
		{
			const Var *var = lfirst(cell);

			if (list_nth(lfirst_node(Query, level)->rtable, var->varno - 1) != placeholder)
				continue;
			used = var->varattno > 0 ? bms_add_member(used, var->varattno - 1) : bms_add_range(used, 0, list_length(placeholder->coltypes) - 1);
		}
	}
	return used;
}

static void
note_source_columns(Planner *planner, const SourceNode *source, const Bitmapset *used)
{
	Bitmapset **columns = &planner->plan->source_columns[source->index];
	int column = -1;

	while ((column = bms_next_member(used, column)) >= 0)
		*columns = bms_add_member(*columns, column + 1);
}

static Pipeline *
pipeline_of(const Planner *planner, const FragmentNode *fragment, Query *query)
{
	Pipeline *none = palloc0(sizeof(Pipeline));

	if (!planner->request->vectorize)
		none->obstacle = setting_obstacle(planner);
	else if (fragment->whole)
		none->obstacle = "it is computed from the whole state in each batch";
	return none->obstacle != NULL ? none : pipeline_from_query(query);
}

static bool
needs_guard(const PlanNode *node, const Planner *planner)
{
	return planner->request->careful && node->depth > 0 && list_length(node->inputs) == 1;
}

/* Does it take gated rows, as a first operator has picked them, to one that may find them late? */
static bool
traces_late_rows(const FragmentNode *fragment, const Planner *planner)
{
	const PlanNode *node = &fragment->node;

	if (!planner->request->keeps_rejects || fragment->whole || node->depth != 1 || node == planner->plan->root)
		return false;

	const PlanNode *input = linitial(node->inputs);

	/* A row is known again by its values, which one that an OFFSET has passed over may share. */
	return input->kind == NODE_DEDUP || (input->kind == NODE_LIMIT && limit_node_range(input).first == 0);
}

/* For a fragment that can take its input in parts; else NULL. */
static ResultGuard *
guard_of(const FragmentNode *fragment, Planner *planner, RowConsumer *output)
{
	const PlanNode *node = &fragment->node;
	QueryPlan *plan = planner->plan;

	if (traces_late_rows(fragment, planner))
	{
		ResultGuard *guard = result_guard_create(node->columns, output, NULL);

		result_guard_trace_late_rows(guard, !needs_guard(node, planner));
		planner->traces_late_rows = true;
		return guard;
	}
	if (!needs_guard(node, planner) || fragment->whole)
		return NULL;
	return result_guard_create(node->columns, output, node == plan->root && planner->request->skip_errors ? &plan->output->sink : NULL);
}

static bool
is_row_wise_before_sort(const Query *query)
{
	Query unsorted = *query;

	unsorted.sortClause = NIL;
	unsorted.limitCount = unsorted.limitOffset = NULL;
	return is_row_wise(&unsorted);
}

/* The dry run of a semi or anti join does not give its rows, and a session's key changes with its rows. */
static bool
can_be_judged(const PlanNode *node)
{
	if (node->kind == NODE_AGGREGATE)
		return !((const AggregateNode *) node)->by_session;
	if (node->kind == NODE_JOIN)
		return join_node_type(node) != JOIN_SEMI && join_node_type(node) != JOIN_ANTI;

	/* These can undo a row by themselves, but not the other rows that were made of its source row. */
	return (node->kind == NODE_DEDUP || node->kind == NODE_LIMIT) && node->depth == 1;
}

static void
judge_input(const PlanNode *node, Planner *planner, ResultGuard *guard)
{
	PlanNode *input = linitial(node->inputs);
	SinkSpec *sink = &planner->plan->sink;

	if (node != planner->plan->root || !planner->request->skip_errors || !can_be_judged(input))
		return;
	if (input->kind == NODE_AGGREGATE)
	{
		AggregateNode *aggregate = (AggregateNode *) input;

		result_guard_take_groups(guard, leading_columns(input->columns, aggregate->nkeys), sink);
		aggregate->superseded = NULL;
		sink->in_parts = sink->method == SINK_BY_KEY;
	}
	result_guard_write_ahead(guard);
	input->judge = guard;
}

/* A fragment that needs its whole input gets only the rows on which a copy of it has not failed. */
static RowConsumer *
filter_by_trial(PlanNode *node, Planner *planner, FragmentSpec spec, RowConsumer *input)
{
	ResultGuard *guard = result_guard_create(node->columns, input, NULL);

	spec.runs_without_rows = false;

	Operator *copy = fragment_create(&spec, result_guard_holder(guard));

	node_add_operator(node, planner, copy);
	result_guard_only_filter(guard);
	judge_input(node, planner, guard);
	return result_guard_input(guard, copy, spec.inputs[0].columns);
}

static void
fragment_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	const FragmentNode *fragment = (const FragmentNode *) node;
	Query *query = fragment->variant != NULL ? fragment->variant : fragment->query;
	List *placeholders = placeholders_in((Node *) query);
	Pipeline *pipeline = pipeline_of(planner, fragment, query);
	ResultGuard *guard = guard_of(fragment, planner, output);
	FragmentSpec spec = {
		.query = query,
		.columns = node->columns,
		.ninputs = list_length(placeholders),
		.inputs = palloc(list_length(placeholders) * sizeof(FragmentInput)),
		.runs_without_rows = fragment->whole,
	};

	for (int i = 0; i < spec.ninputs; i++)
	{
		const RangeTblEntry *placeholder = list_nth(placeholders, i);
		const PlanNode *input = placeholder_node(planner, placeholder);

		spec.inputs[i] = (FragmentInput){placeholder->enrname, input->columns, columns_used(query, placeholder)};
		if (input->kind == NODE_SOURCE)
			note_source_columns(planner, (const SourceNode *) input, spec.inputs[i].used);
	}

	if (node->weighted)
	{
		spec.query = copyObject(query);
		spec.weighted = true;
		spec.inputs[0].weight_column = spec.inputs[0].columns->natts;
		spec.inputs[0].columns = select_added_column(spec.query, spec.inputs[0].columns, "weight");
	}

	/* PostgreSQL's joins give their rows in any order. */
	if (planner->keeps_order && !fragment->whole && !node->weighted)
	{
		spec.query = copyObject(spec.query);
		spec.inputs[0].columns = sort_by_arrival(spec.query, spec.inputs[0].columns);
		spec.inputs[0].numbered = true;
	}
	spec.query = with_nulling_joins(spec.query);
	if (pipeline->obstacle != NULL)
		node_add_line(node, "Fragment run by PostgreSQL: %s", pipeline->obstacle);
	else
		node_add_line(node, "Fragment");
	spec.meter = node_meter(node, planner);
	if (guard != NULL)
	{
		output = result_guard_holder(guard);
		judge_input(node, planner, guard);
	}
	if (pipeline->obstacle == NULL)
		pipeline_build(pipeline, node, planner, &spec, output);

	Operator *op = fragment_create(&spec, output);

	node_add_operator(node, planner, op);
	if (planner->plan->screen != NULL && node->depth == 0)
	{
		screen_add_fragment(planner->plan->screen, op, reads_tables(query));
		node->output_lasts = pipeline->obstacle == NULL && !pipeline_repeats_rows(pipeline) &&
							 ((PlanNode *) linitial(node->inputs))->kind == NODE_SOURCE;
	}
	for (int i = 0; i < spec.ninputs; i++)
	{
		PlanNode *input = placeholder_node(planner, list_nth(placeholders, i));

		if (guard != NULL)
			node_build_gated(input, planner, NULL, exchange_to_fragment(node, planner, input, spec.inputs[i].used, result_guard_input(guard, op, input->columns)));
		else if (needs_guard(node, planner) && is_row_wise_before_sort(query))
			node_build_gated(input, planner, NULL, filter_by_trial(node, planner, spec, fragment_input(op, i)));
		else if (node->depth > 0)
			node_build_gated(input, planner, NULL, exchange_to_fragment(node, planner, input, spec.inputs[i].used, fragment_input(op, i)));
		else
			input->methods->build(input, planner, fragment_input(op, i));
	}
}

static void
fragment_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	Query *query = ((const FragmentNode *) node)->query;
	ListCell *cell;

	foreach(cell, query->targetList)
		fingerprint_add_expr(fingerprint, query, (Node *) lfirst_node(TargetEntry, cell)->expr);
}

static const PlanNodeMethods fragment_methods = {fragment_build, fragment_fingerprint};

static void
check_windows(Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, all_range_entries((Node *) query))
	{
		WindowCall window = window_call_of(lfirst(cell));

		if (window.kind == WINDOW_SESSION)
			plan_refuse(planner, "streaming.session() needs a stream to join to, and a GROUP BY in the same SELECT.", SESSION_HINT);
		if (window.kind == WINDOW_FIXED && window.shape.slide > window.shape.size)
			plan_warn(planner, psprintf("the windows of streaming query \"%s\" leave gaps", planner->request->name),
					  "The slide is longer than the size, so rows between two windows are in neither.",
					  "streaming.hop() takes the size first, then the slide.");
	}
}

PlanNode *
fragment_node_create(Planner *planner, Query *query, bool whole)
{
	List *inputs = NIL;
	ListCell *cell;

	check_windows(planner, query);

	/* A whole fragment may have a stream on the nullable side of a join, where a row of NULLs is not NULL. */
	if (!whole)
		expand_whole_rows(query);
	foreach(cell, placeholders_in((Node *) query))
		inputs = lappend(inputs, placeholder_node(planner, lfirst(cell)));

	PlanNode *node = node_create(sizeof(FragmentNode), NODE_FRAGMENT, &fragment_methods, ExecCleanTypeFromTL(query->targetList), inputs);

	if (node->weighted)
		check_repeatable(planner, (Node *) query);
	((FragmentNode *) node)->query = query;
	((FragmentNode *) node)->whole = whole;
	for (int i = 0; i < node->columns->natts && !whole; i++)
		node->times[i] = time_bound_of(planner, query, list_nth_node(TargetEntry, query->targetList, i)->expr);
	return node;
}
