/*
 * Computing a fragment's output columns.
 */
#include "postgres.h"

#include "operator/steps.h"

typedef struct Project
{
	RowConsumer input;
	RowConsumer *output;
	List *exprs;
	Rows rows;
} Project;

static void
project_push(RowConsumer *self, const Rows *rows)
{
	Project *project = (Project *) self;

	for (int i = 0; i < project->rows.ncolumns; i++)
		project->rows.columns[i] = vector_expr_eval(list_nth(project->exprs, i), rows);
	project->rows.count = rows->count;
	project->rows.weights = rows->weights;
	rows_push(project->output, &project->rows);
}

RowConsumer *
project_create(List *exprs, RowConsumer *output)
{
	Project *project = palloc0(sizeof(Project));

	project->input.push = project_push;
	project->output = output;
	project->exprs = exprs;
	project->rows.ncolumns = list_length(exprs);
	project->rows.columns = palloc0(list_length(exprs) * sizeof(Vector));
	return &project->input;
}
