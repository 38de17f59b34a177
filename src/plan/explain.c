/*
 * A plan as text, with or without the figures of a batch.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "plan/output.h"
#include "plan/placement.h"
#include "plan/steps.h"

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
