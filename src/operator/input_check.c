/*
 * Checking the input that a stateful operator gets from another.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/input_check.h"
#include "operator/late.h"
#include "reject/result.h"

typedef struct CheckFilter
{
	RowConsumer input;
	InputCheck *check;
	TupleDesc columns;
	RowConsumer *output;
	MemoryContext scratch;
	const Rows *rows; /* during a push */
} CheckFilter;

static ErrorData *
pass_span(void *argument, RowSpan span)
{
	CheckFilter *filter = argument;
	const Rows *part = rows_in_span(filter->rows, span);

	filter->check->is_one_row = span.count == 1;

	ErrorData *error = filter->check->try_rows(filter->check, part);
	ErrorData *last_error = filter->check->end(filter->check, error == NULL);

	if (error == NULL && last_error == NULL)
		late_rows_push_part(filter->output, filter->rows, part);
	return error != NULL ? error : last_error;
}

static void
refuse_input(void *argument, int row, ErrorData *error)
{
	const CheckFilter *filter = argument;

	result_set_aside(filter->columns, filter->rows, row, error);
}

static void
filter_push(RowConsumer *self, const Rows *rows)
{
	static const Halving halving = {pass_span, refuse_input};
	CheckFilter *filter = (CheckFilter *) self;
	MemoryContext caller = MemoryContextSwitchTo(filter->scratch);

	filter->rows = rows;
	halve_until_done(&halving, filter, (RowSpan){0, rows->count});
	MemoryContextSwitchTo(caller);
	MemoryContextReset(filter->scratch);
}

RowConsumer *
input_check_filter(InputCheck *check, TupleDesc columns, RowConsumer *output)
{
	CheckFilter *filter = palloc(sizeof(CheckFilter));

	*filter = (CheckFilter){.input.push = filter_push, .check = check, .columns = columns, .output = output};
	filter->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming input check", ALLOCSET_DEFAULT_SIZES);
	return &filter->input;
}
