/*
 * The measured steps of a plan, and the plan as text with their figures.
 *
 * A commit entry holds the figures by position, with a hash of the query and of
 * the steps' lines.  Whoever explains plans anew, and uses them only under the
 * same hash.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "operator/screen.h"
#include "plan/output.h"
#include "plan/placement.h"
#include "plan/steps.h"

#define NANOSECONDS_PER_MS 1e6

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

typedef struct Explanation
{
	const QueryPlan *plan;
	const BatchProgress *progress; /* or NULL */
	bool brief;
	Bitmapset *shown_sources;
	List *lines;
} Explanation;

static const int64 *
figures_of(const Explanation *explanation, const PlanStep *step)
{
	return &explanation->progress->step_figures[step->number * STEP_FIGURES];
}

static char *
time_text(const int64 *figures)
{
	return psprintf("time=%.3f ms", (double) figures[FIGURE_NANOSECONDS] / NANOSECONDS_PER_MS);
}

static int
operator_id(const Explanation *explanation, const PlanNode *node)
{
	int id = 0;

	while (list_nth(explanation->plan->states, id) != node->state)
		id++;
	return id;
}

static char *
state_figures(const Explanation *explanation, const PlanNode *node)
{
	int id = operator_id(explanation, node);
	const int64 *counts = &explanation->progress->operator_counts[id * OPERATOR_COUNTS];

	return psprintf("rows=" INT64_FORMAT " updated=" INT64_FORMAT " removed=" INT64_FORMAT ", memory=" INT64_FORMAT " bytes, commit=%.3f ms",
					counts[COUNT_TOTAL], counts[COUNT_UPDATED], counts[COUNT_REMOVED], counts[COUNT_MEMORY_BYTES],
					explanation->progress->operator_ms[id * OPERATOR_TIMES + TIME_COMMIT]);
}

static char *
source_figures(Explanation *explanation, const SourceNode *source)
{
	const int64 *figures = figures_of(explanation, explanation->plan->planner->source_steps[source->index]);
	bool is_repeat = bms_is_member(source->index, explanation->shown_sources);

	explanation->shown_sources = bms_add_member(explanation->shown_sources, source->index);
	return psprintf("rows=" INT64_FORMAT ", %s", figures[FIGURE_ROWS_IN], is_repeat ? "read once, above" : time_text(figures));
}

static char *
step_figures(const Explanation *explanation, const PlanNode *node, const PlanStep *step)
{
	const int64 *figures = figures_of(explanation, step);
	const PlanStep *heading = linitial(node->steps);
	const char *route = "";
	const char *late = "";

	/* A fragment with vector steps does work of its own only in place of theirs. */
	if (node->kind == NODE_FRAGMENT && list_length(node->steps) > 1)
	{
		bool by_executor = figures_of(explanation, heading)[FIGURE_ROWS_IN] > 0;

		if (step == heading && !by_executor)
			return NULL;
		if (step != heading && by_executor)
			return figures[FIGURE_NANOSECONDS] > 0 ? psprintf("not used, %s", time_text(figures)) : "not used";
		if (by_executor)
			route = "run by PostgreSQL, as a table is too large to load for this batch: ";
	}
	if (node->state != NULL)
		late = psprintf(" late=" INT64_FORMAT, explanation->progress->operator_counts[operator_id(explanation, node) * OPERATOR_COUNTS + COUNT_DROPPED]);
	return psprintf("%srows in=" INT64_FORMAT "%s out=" INT64_FORMAT ", %s", route, figures[FIGURE_ROWS_IN], late, figures[FIGURE_ROWS_OUT], time_text(figures));
}

/* NULL for a line that has none. */
static char *
line_figures(Explanation *explanation, const PlanNode *node, const char *line)
{
	ListCell *cell;

	if (node->kind == NODE_SOURCE && line == linitial(node->lines))
		return source_figures(explanation, (const SourceNode *) node);
	if (line == node->state_line)
		return state_figures(explanation, node);
	foreach(cell, node->steps)
	{
		if (((PlanStep *) lfirst(cell))->line == line)
			return step_figures(explanation, node, lfirst(cell));
	}
	return NULL;
}

static void
explain_node(Explanation *explanation, const PlanNode *node, int indent)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, node->lines)
	{
		bool is_heading = foreach_current_index(cell) == 0;
		char *figures = explanation->progress != NULL ? line_figures(explanation, node, lfirst(cell)) : NULL;
		char *line = psprintf("%*s%s%s", indent, "", is_heading ? "-> " : "     ", (char *) lfirst(cell));

		if (figures != NULL)
			explanation->lines = lappend(explanation->lines, psprintf("%s  [%s]", line, figures));
		else if (is_heading || !explanation->brief)
			explanation->lines = lappend(explanation->lines, line);
	}
	foreach(cell, node->inputs)
		explain_node(explanation, lfirst(cell), indent + 3);
}

static List *
explain_root(Explanation *explanation)
{
	const char *placement = placement_text(explanation->plan->planner);

	explain_node(explanation, explanation->plan->root, 0);
	return placement != NULL && !explanation->brief ? lappend(explanation->lines, pstrdup(placement)) : explanation->lines;
}

List *
plan_explain(const QueryPlan *plan)
{
	Explanation explanation = {.plan = plan};

	return explain_root(&explanation);
}

List *
plan_explain_batch(const QueryPlan *plan, const BatchProgress *progress, bool to_table, bool brief)
{
	Explanation explanation = {.plan = plan, .progress = progress, .brief = brief};
	const PlanStep *sink = plan->output->step;
	const int64 *figures = figures_of(&explanation, sink);

	explanation.lines = list_make1(psprintf("%s  [rows=" INT64_FORMAT ", %s]", to_table ? sink->line : "Sink: runs foreach_batch",
											figures[FIGURE_ROWS_IN], time_text(figures)));
	return explain_root(&explanation);
}
