/*
 * Planning a query, and running a batch through it.
 */
#include "postgres.h"

#include "operator/screen.h"
#include "plan/custom_node.h"
#include "plan/output.h"
#include "plan/join_tree.h"
#include "plan/marks.h"
#include "plan/placement.h"
#include "plan/retraction.h"
#include "plan/subquery.h"
#include "plan/subquery_order.h"

static void
output_write(RowConsumer *self, const Rows *rows)
{
	rows_push(&((PlanOutput *) self)->sink->write, rows);
}

static void
remove_from_sink(RowConsumer *self, const Rows *rows)
{
	rows_push(&((PlanOutput *) ((char *) self - offsetof(PlanOutput, to_sink_removals)))->sink->remove, rows);
}

static void
output_remove(RowConsumer *self, const Rows *rows)
{
	PlanOutput *output = (PlanOutput *) ((char *) self - offsetof(PlanOutput, remove));
	Meter *sender = meter_switch(&output->step->meter);

	rows_push(output->removals, rows);
	meter_switch(sender);
}

static Planner *
planner_create(const PlanRequest *request)
{
	Planner *planner = palloc0(sizeof(Planner));
	QueryPlan *plan = palloc0(sizeof(QueryPlan));
	PlanRequest *copy = palloc(sizeof(PlanRequest));
	SourceSpec *sources = palloc(request->nsources * sizeof(SourceSpec));

	memcpy(sources, request->sources, request->nsources * sizeof(SourceSpec));
	*copy = *request;
	copy->sources = sources;
	planner->request = copy;
	planner->plan = plan;
	for (int i = 0; i < request->nsources; i++)
		planner->maintains |= sources[i].retracts;
	planner->source_consumers = palloc0(request->nsources * sizeof(List *));
	planner->source_steps = palloc0(request->nsources * sizeof(PlanStep *));
	plan->planner = planner;
	plan->source_columns = palloc0(request->nsources * sizeof(Bitmapset *));
	plan->source_inputs = palloc0(request->nsources * sizeof(RowConsumer *));
	plan->output = palloc(sizeof(PlanOutput));
	*plan->output = (PlanOutput){.write.push = output_write, .remove.push = output_remove, .to_sink_removals.push = remove_from_sink};
	return planner;
}

static TupleDesc
key_columns(const SinkSpec *sink)
{
	TupleDesc key = CreateTemplateTupleDesc(sink->nkeys);

	for (int i = 0; i < sink->nkeys; i++)
		TupleDescCopyEntry(key, (AttrNumber) (i + 1), sink->columns, (AttrNumber) (sink->keys[i] + 1));
	return key;
}

static RowConsumer *
metered_output(Planner *planner)
{
	static const char *const lines[] = {
		[SINK_APPEND] = "Sink: appends the rows",
		[SINK_BY_KEY] = "Sink: replaces rows by key",
		[SINK_REPLACE] = "Sink: replaces the whole result",
		[SINK_WEIGHTED] = "Sink: inserts and deletes the rows that change",
	};
	PlanOutput *output = planner->plan->output;
	const SinkSpec *sink = &planner->plan->sink;

	output->step = step_create(planner, lines[sink->method]);
	output->step->meter.works_in_bursts = true;
	if (sink->method == SINK_BY_KEY)
		output->removals = exchange_to_sink(planner, key_columns(sink), &output->to_sink_removals);
	return meter_input(&output->step->meter, exchange_to_sink(planner, sink->columns, &output->write));
}

/* Returns the query as it is left by cutting. */
static Query *
cut_select(Planner *planner)
{
	Query *query = normalize_query(planner);

	check_custom_state(planner, query);
	if (planner->maintains)
		check_maintainable(planner, query);
	if (planner->maintains || (may_retract(planner) && needs_subquery_joins(query)))
	{
		require_update_mode(planner);
		subqueries_to_joins(planner, query);
	}
	else if (planner->request->mode != OUTPUT_COMPLETE)
		take_subquery_orders(query);
	cut_query(planner, query);
	return query;
}

QueryPlan *
plan_query(const PlanRequest *request)
{
	Planner *planner = planner_create(request);
	QueryPlan *plan = planner->plan;
	Query *query = cut_select(planner);

	if (request->mode == OUTPUT_DEFAULT && !planner->maintains && result_updates(planner, query))
	{
		PlanRequest updating = *request;

		updating.mode = OUTPUT_UPDATE;
		return plan_query(&updating);
	}
	update_by_custom_keys(planner, query);
	plan_output(planner, query);
	marks_plan(plan);
	if (request->screened)
		plan->screen = screen_create();
	placement_begin(planner);
	node_build_gated(plan->root, planner, NULL, metered_output(planner));
	placement_end(planner);
	connect_sources(planner);
	for (int i = 0; plan->screen != NULL && i < list_length(planner->steps); i++)
		screen_add_meter(plan->screen, &((PlanStep *) list_nth(planner->steps, i))->meter);
	if (request->dedup_within_watermark && !planner->dedups_within_watermark)
		plan_warn(planner, "option \"dedup_within_watermark\" has no effect", NULL, "It applies to a DISTINCT or DISTINCT ON over a stream.");
	if (request->state_ttl > 0 && plan->agings == NIL)
		plan_warn(planner, "option \"state_ttl\" has no effect",
				  plan->states == NIL ? "The query has no state." : "The count of a LIMIT is kept, and state whose output is still to come waits for the watermark.",
				  "It applies to deduplication, to joins of streams, and to aggregates in update or complete mode.");
	return plan;
}

/* NULL unless it has state. */
static const Operator *
failed_operator(const QueryPlan *plan)
{
	ListCell *cell;
	ListCell *meter;

	forboth(cell, plan->operators, meter, plan->planner->operator_meters)
	{
		if (((Operator *) lfirst(cell))->state != NULL && lfirst(meter) == meter_current())
			return lfirst(cell);
	}
	return NULL;
}

bool
plan_failed_in_state(const QueryPlan *plan)
{
	return failed_operator(plan) != NULL;
}

bool
plan_failed_beyond_skipping(const QueryPlan *plan)
{
	const Operator *op = failed_operator(plan);

	return op != NULL && (plan->retracts || op->blames_no_row);
}

void
plan_begin_batch(QueryPlan *plan, const BatchInfo *batch, Sink *sink)
{
	ListCell *cell;
	ListCell *meter;
	ListCell *node;

	meter_begin_batch();
	foreach(cell, plan->planner->steps)
		meter_reset(&((PlanStep *) lfirst(cell))->meter);
	plan->output->sink = sink;
	meter_switch(&plan->output->step->meter);
	if (sink != NULL)
		sink->begin(sink);
	sharing_begin_batch(plan);
	forthree(cell, plan->operators, meter, plan->planner->operator_meters, node, plan->planner->operator_nodes)
	{
		Operator *op = lfirst(cell);

		meter_switch(lfirst(meter));
		if (op->state != NULL)
			op->state->metrics = (OperatorMetrics){.custom_name = op->state->metrics.custom_name};
		if (op->begin != NULL && node_runs_here(lfirst(node), plan->planner))
			op->begin(op, batch);
	}
}

int64
plan_finish_batch(QueryPlan *plan, const BatchInfo *batch)
{
	ListCell *cell;
	ListCell *meter;
	ListCell *node;

	forthree(cell, plan->operators, meter, plan->planner->operator_meters, node, plan->planner->operator_nodes)
	{
		Operator *op = lfirst(cell);

		meter_switch(lfirst(meter));
		if (op->finish != NULL && node_runs_here(lfirst(node), plan->planner))
			op->finish(op, batch);
	}
	meter_switch(&plan->output->step->meter);
	sharing_end_batch(plan);

	Sink *sink = plan->output->sink;

	if (sink != NULL && plan->mark_column >= 0)
		marks_write(plan, batch, sink);

	int64 output_rows = sink != NULL ? sink->finish(sink) : 0;

	meter_switch(NULL);
	return output_rows;
}
