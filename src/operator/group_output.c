/*
 * Turning groups into output rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/group_output.h"
#include "operator/stateful.h"
#include "reject/result.h"

/* Stored groups, of which some are being output. */
typedef struct Closing
{
	GroupOutput *output;
	const Bytes *stored;
	RowSpan span;
} Closing;

void
group_output_init(GroupOutput *output, const AggregateSpec *spec, RowConsumer *consumer)
{
	output->spec = spec;
	output->consumer = consumer;
	output->live_size = MAXALIGN(aggregate_set_live_size(spec->set));
	output->rows = rows_create(spec->key->natts + spec->naggregates);
	output->scratch_states = palloc(VECTOR_ROWS * output->live_size);
}

void
group_output_live(GroupOutput *output, char **live, int count)
{
	aggregate_set_finalize(output->spec->set, live, count, output->rows->columns + output->spec->key->natts);
	output->rows->count = count;
	rows_push(output->consumer, output->rows);
}

void
group_output_replay(GroupOutput *output, char **live, int count)
{
	const AggregateSpec *spec = output->spec;

	for (int i = 0; i < spec->naggregates; i++)
	{
		if (aggregate_set_replay_can_fail(spec->set, i))
			aggregate_set_finalize_range(spec->set, i, i + 1, live, count, output->rows->columns + spec->key->natts);
	}
}

void
group_output_load(GroupOutput *output, const Bytes *stored, int count, char **live)
{
	CHECK_FOR_INTERRUPTS();
	memset(output->scratch_states, 0, count * output->live_size);
	for (int i = 0; i < count; i++)
		live[i] = output->scratch_states + i * output->live_size;
	aggregate_set_load(output->spec->set, live, stored, count);
}

static void
finalize_span(void *argument)
{
	const Closing *closing = argument;
	GroupOutput *output = closing->output;
	char *live[VECTOR_ROWS];

	group_output_load(output, closing->stored + closing->span.first, closing->span.count, live);
	aggregate_set_finalize(output->spec->set, live, closing->span.count, output->rows->columns + output->spec->key->natts);
}

static ErrorData *
output_span(void *argument, RowSpan span)
{
	Closing *closing = argument;
	GroupOutput *output = closing->output;
	int nkeys = output->spec->key->natts;

	closing->span = span;

	ErrorData *error = attempt_on_rows(finalize_span, closing);

	if (error == NULL)
	{
		const Rows *part = rows_in_span(output->rows, span);

		memcpy(part->columns + nkeys, output->rows->columns + nkeys, output->spec->naggregates * sizeof(Vector));
		rows_push(output->consumer, part);
	}
	aggregate_set_reset(output->spec->set);
	return error;
}

static void
refuse_group(void *argument, int row, ErrorData *error)
{
	const GroupOutput *output = ((const Closing *) argument)->output;

	result_set_aside(output->spec->key, output->rows, row, error);
}

/* A group that closes with no result is set aside itself, since its source rows are gone. */
static void
output_or_set_aside(GroupOutput *output, const Bytes *stored, int count)
{
	static const Halving halving = {output_span, refuse_group};
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming closing groups", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	output->rows->count = count;
	halve_until_done(&halving, &(Closing){output, stored}, (RowSpan){0, count});
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
group_output_stored(GroupOutput *output, const Bytes *stored, int count)
{
	char *live[VECTOR_ROWS];

	if (output->spec->is_checked && output->spec->emission == EMIT_FINAL)
	{
		output_or_set_aside(output, stored, count);
		return;
	}
	group_output_load(output, stored, count, live);
	group_output_live(output, live, count);
	aggregate_set_reset(output->spec->set);
}

void
group_output_supersede(GroupOutput *output, int count)
{
	if (output->spec->superseded != NULL)
		rows_push(output->spec->superseded, &(Rows){count, output->spec->key->natts, output->rows->columns});
}

void
group_output_finish(GroupOutput *output, OperatorState *state, const BatchInfo *batch, StateVisitor emit, void *arg)
{
	const AggregateSpec *spec = output->spec;
	StateStore *store = state->stores[0];

	if (spec->emission == EMIT_ALL)
		store->methods->scan(store, emit, arg);
	for (int i = 0; i < state->nstores && spec->expiry.column >= 0; i++)
		evict_expired(state, state->stores[i], batch->watermark, i == 0 && spec->emission == EMIT_FINAL ? emit : NULL, arg);
}
