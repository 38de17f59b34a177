/*
 * Compiling a line of steps into operators, from the last to the first.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "operator/lookup.h"
#include "plan/nulling.h"
#include "plan/pipeline.h"

typedef struct Compiled
{
	List *exprs;
	const char *text;
	const char *how;
} Compiled;

/* Also adds the columns that the expressions read to "live". */
static Compiled
compile(const Pipeline *pipeline, List *exprs, Bitmapset **live)
{
	Compiled compiled = {0};
	bool is_native = true;
	ListCell *cell;

	foreach(cell, exprs)
	{
		VectorExpr *expr = vector_expr_compile(expression_planner(lfirst(cell)), true);

		is_native &= vector_expr_is_native(expr);
		compiled.exprs = lappend(compiled.exprs, expr);
	}
	foreach(cell, own_vars((Node *) exprs))
		*live = bms_add_member(*live, lfirst_node(Var, cell)->varattno - 1);
	compiled.how = evaluation_text(is_native);
	compiled.text = exprs == NIL ? "no columns" : expr_text((Node *) exprs, pipeline->names);
	return compiled;
}

static const char *
table_names(Query *query)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_RESULT && rte->rtekind != RTE_JOIN)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
							 quote_identifier(rte->rtekind == RTE_RELATION ? get_rel_name(rte->relid) : rte->eref->aliasname));
	}
	return names.data;
}

static RowConsumer *
build_lookup(const Step *step, List *probes, const StepLayout *layout, FragmentSpec *fragment)
{
	TupleDesc columns = ExecTypeFromTL(step->table->targetList);
	LookupSpec spec = {
		.table = with_nulling_joins(step->table),
		.columns = columns,
		.key = leading_columns(columns, list_length(probes)),
		.probes = probes,
		.outer = step->outer,
	};
	Lookup *lookup = lookup_create(&spec, layout);

	fragment->lookups = lappend(fragment->lookups, lookup);
	return lookup_input(lookup);
}

void
pipeline_build(const Pipeline *pipeline, PlanNode *node, FragmentSpec *spec, RowConsumer *output)
{
	Bitmapset *live = NULL;
	Compiled compiled = compile(pipeline, pipeline->outputs, &live);

	spec->steps = project_create(compiled.exprs, output);
	node_add_line(node, "Project: %s (%s)", compiled.text, compiled.how);

	for (int i = list_length(pipeline->steps) - 1; i >= 0; i--)
	{
		const Step *step = list_nth(pipeline->steps, i);

		live = bms_int_members(live, bms_add_range(NULL, 0, step->input_width - 1));

		StepLayout layout = {.input_width = step->input_width, .carried = bms_copy(live), .output = spec->steps};

		compiled = compile(pipeline, step->exprs, &live);
		switch (step->kind)
		{
			case STEP_FILTER:
				spec->steps = filter_create(linitial(compiled.exprs), &layout);
				node_add_line(node, "Filter: %s (%s)", compiled.text, compiled.how);
				break;
			case STEP_WINDOW:
				spec->steps = window_create(linitial(compiled.exprs), &step->shape, &layout);
				node_add_line(node, "Window: '%s' every '%s' over %s (%s)", length_text(step->shape.size),
							  length_text(step->shape.slide), compiled.text, compiled.how);
				break;
			case STEP_LOOKUP:
				spec->steps = build_lookup(step, compiled.exprs, &layout, spec);
				node_add_line(node, "%s: %s by %s (%s; PostgreSQL joins a small batch to a large table)",
							  step->outer ? "Outer lookup" : "Lookup", table_names(step->table), compiled.text, compiled.how);
				break;
		}
	}
}
