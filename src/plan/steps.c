/*
 * The measured steps of a plan.
 *
 * A commit entry holds the figures by position, with a hash of the query and of
 * the steps' lines.  Whoever explains plans anew, and uses them only under the
 * same hash.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "operator/screen.h"
#include "plan/output.h"
#include "plan/placement.h"
#include "plan/steps.h"

PlanStep *
step_create(Planner *planner, const char *line)
{
	PlanStep *step = palloc0(sizeof(PlanStep));

	step->number = list_length(planner->steps);
	step->line = line;
	planner->steps = lappend(planner->steps, step);
	return step;
}

Meter *
node_measure_line(PlanNode *node, Planner *planner, int line)
{
	PlanStep *step = step_create(planner, list_nth(node->lines, line));

	node->steps = lappend(node->steps, step);
	return &step->meter;
}

Meter *
node_meter(PlanNode *node, Planner *planner)
{
	return node->steps != NIL ? &((PlanStep *) linitial(node->steps))->meter : node_measure_line(node, planner, 0);
}

void
node_build_gated(PlanNode *node, Planner *planner, Meter *receiver, RowConsumer *consumer)
{
	Screen *screen = planner->plan->screen;
	bool gated = screen != NULL && node->depth == 0;

	if (gated)
		consumer = screen_add_gate(screen, node->columns, node == planner->plan->root, receiver, consumer);
	node->methods->build(node, planner, consumer);
	if (gated && node->output_lasts)
		screen_let_borrow(consumer);
}

void
node_build_input(PlanNode *node, Planner *planner, PlanNode *input, RowConsumer *consumer)
{
	Meter *meter = node_meter(node, planner);

	if (node->state != NULL)
		consumer = exchange_to_holders(node, planner, input, input->columns->natts, consumer);
	if (node->depth > 0)
		node_build_gated(input, planner, meter, meter_input(meter, consumer));
	else
		input->methods->build(input, planner, meter_input(meter, consumer));
}

void
node_build_checked_input(PlanNode *node, Planner *planner, PlanNode *input, RowConsumer *consumer, InputCheck *check)
{
	Meter *meter = node_meter(node, planner);

	/* Rows from another operator can also arrive between the check at a gate and its release. */
	if (node->depth > 1)
		consumer = input_check_filter(check, input->columns, consumer);
	consumer = meter_input(meter, consumer);
	node_build_gated(input, planner, meter, consumer);
	if (input->depth == 0)
		screen_add_check(planner->plan->screen, consumer, check);
}

void
plan_enter_source(const QueryPlan *plan, int index)
{
	meter_switch(&plan->planner->source_steps[index]->meter);
}

void
plan_enter_operator(const QueryPlan *plan, const Operator *op)
{
	ListCell *other;
	ListCell *meter;

	forboth(other, plan->operators, meter, plan->planner->operator_meters)
	{
		if (lfirst(other) == op)
			meter_switch(lfirst(meter));
	}
}

static uint64
hash_text(const char *text, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) text, (int) strlen(text), seed);
}

/* The query counts too, as the line of a fragment that PostgreSQL runs does not say what it does. */
static int64
steps_hash(Planner *planner)
{
	ListCell *cell;

	if (planner->steps_hash == 0)
	{
		char *query = nodeToString(planner->request->query);
		uint64 hash = hash_text(query, 0);

		pfree(query);
		foreach(cell, planner->steps)
			hash = hash_text(((PlanStep *) lfirst(cell))->line, hash);
		planner->steps_hash = hash;
	}
	return (int64) planner->steps_hash;
}

int64
plan_rows_for_sink(const QueryPlan *plan)
{
	return plan->output->step->meter.rows_in;
}

void
plan_report_steps(QueryPlan *plan, BatchProgress *progress)
{
	ListCell *cell;

	progress->steps_hash = steps_hash(plan->planner);
	progress->nsteps = list_length(plan->planner->steps);
	progress->step_figures = palloc(sizeof(int64) * progress->nsteps * STEP_FIGURES);
	foreach(cell, plan->planner->steps)
	{
		const PlanStep *step = lfirst(cell);
		int64 *figures = &progress->step_figures[step->number * STEP_FIGURES];

		figures[FIGURE_ROWS_IN] = step->meter.rows_in;
		figures[FIGURE_ROWS_OUT] = step->meter.rows_out;
		figures[FIGURE_NANOSECONDS] = (int64) (meter_ms(&step->meter) * NANOSECONDS_PER_MS);
	}
}

bool
plan_fits_progress(QueryPlan *plan, const BatchProgress *progress)
{
	return progress->steps_hash == steps_hash(plan->planner) && progress->nsteps == list_length(plan->planner->steps) &&
		   progress->noperators == list_length(plan->states);
}
