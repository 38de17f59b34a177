/*
 * Keeping the rows for which a condition is true.
 */
#include "postgres.h"

#include "operator/carry.h"
#include "operator/steps.h"

typedef struct Filter
{
	RowConsumer input;
	RowConsumer *output;
	VectorExpr *condition;
	Carry carry;
} Filter;

static void
filter_push(RowConsumer *self, const Rows *rows)
{
	Filter *filter = (Filter *) self;
	uint16 selected[VECTOR_ROWS];
	int count = vector_expr_select(filter->condition, rows, selected);

	rows_push(filter->output, carry_selected(&filter->carry, rows, selected, count));
}

RowConsumer *
filter_create(VectorExpr *condition, const StepLayout *layout)
{
	Filter *filter = palloc0(sizeof(Filter));

	filter->input.push = filter_push;
	filter->output = layout->output;
	filter->condition = condition;
	carry_init(&filter->carry, layout->carried, layout->input_width);
	return &filter->input;
}
