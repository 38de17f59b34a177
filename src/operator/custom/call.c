/*
 * Calling the function for one key.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/custom/call.h"

/* For one key in one batch, since each timer can set another that is due. */
#define MAX_TIMER_CALLS 1000000

struct Caller
{
	const CustomSpec *spec;
	RowBuffer *output;
	MemoryContext batch_memory;
	ExprState *expression;
	ExprContext *context; /* its per-tuple memory is a call's */
	Timestamp clocks[TIMER_KINDS];
	int64 timers_fired;

	/* Of the call in progress. */
	CurrentCall shown;
	KeyState *key;
	const Rows *rows;
	RowSpan span;
	Timestamp last_event_timer; /* later ones are dropped */
	Datum *fields;
	bool *field_nulls;
	Timers returned[TIMER_KINDS];

	Datum *values; /* of an output row */
	bool *nulls;
	MemoryContext held_memory;
	bool holds_output; /* does that row wait for the key's last call? */
};

static const CurrentCall *running;

const CurrentCall *
current_call(void)
{
	return running;
}

Oid
timer_type(const CustomSpec *spec, TimerKind kind)
{
	return kind == EVENT_TIMER && spec->wall_time ? TIMESTAMPOID : TIMESTAMPTZOID;
}

int64
timer_expiry(const CustomSpec *spec, TimerKind kind, Timestamp time)
{
	return Max(Min(time_plus(time, kind == EVENT_TIMER ? spec->lateness.lag : 0), EXPIRES_LAST), STATE_ABSENT + 1);
}

Caller *
caller_begin(const CustomSpec *spec, const BatchInfo *batch, RowBuffer *output)
{
	Caller *caller = palloc(sizeof(Caller));

	*caller = (Caller){
		.spec = spec,
		.output = output,
		.batch_memory = CurrentMemoryContext,
		.expression = ExecInitExpr(expression_planner(spec->call), NULL),
		.context = CreateStandaloneExprContext(),
		.clocks = {[EVENT_TIMER] = batch->watermark, [PROCESSING_TIMER] = GetCurrentTransactionStartTimestamp()},
		.shown = {.spec = spec, .watermark = time_plus(batch->watermark, -spec->lateness.lag)},
		.fields = palloc(spec->result->natts * sizeof(Datum)),
		.field_nulls = palloc(spec->result->natts * sizeof(bool)),
		.values = palloc(spec->output->natts * sizeof(Datum)),
		.nulls = palloc(spec->output->natts * sizeof(bool)),
	};
	caller->held_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming last call", ALLOCSET_SMALL_SIZES);
	caller->context->ecxt_scantuple = MakeSingleTupleTableSlot(spec->arguments, &TTSOpsVirtual);
	return caller;
}

int64
caller_end(Caller *caller)
{
	ExecDropSingleTupleTableSlot(caller->context->ecxt_scantuple);
	FreeExprContext(caller->context, true);
	MemoryContextDelete(caller->held_memory);
	return caller->timers_fired;
}

static Datum
array_of_rows(const Caller *caller, const NewRows *columns)
{
	Form_pg_attribute type = TupleDescAttr(caller->spec->input, columns->value);
	RowSpan span = caller->span;
	Datum *elements = palloc(span.count * sizeof(Datum));
	bool *nulls = palloc(span.count * sizeof(bool));
	int lower_bound = 1;
	int count = 0;

	for (int row = span.first; row < span.first + span.count; row++)
	{
		const Vector *input = caller->rows->columns;

		/* The value of a NULL is false. */
		if (columns->filter >= 0 && !DatumGetBool(input[columns->filter].values[row]))
			continue;
		elements[count] = input[columns->value].values[row];
		nulls[count++] = input[columns->value].nulls[row];
	}
	return PointerGetDatum(construct_md_array(elements, nulls, 1, &count, &lower_bound, type->atttypid, type->attlen, type->attbyval, type->attalign));
}

static void
copy_keys(const Caller *caller, Datum *values, bool *nulls)
{
	const KeyState *key = caller->key;

	for (int i = 0; i < caller->spec->nkeys; i++)
	{
		values[i] = key->keys[i].values[key->row];
		nulls[i] = vector_is_null(&key->keys[i], key->row);
	}
}

static void
set_arguments(const Caller *caller)
{
	TupleTableSlot *slot = ExecClearTuple(caller->context->ecxt_scantuple);
	int column = caller->spec->nkeys;
	ListCell *cell;

	copy_keys(caller, slot->tts_values, slot->tts_isnull);
	foreach(cell, caller->spec->new_rows)
	{
		slot->tts_values[column] = array_of_rows(caller, lfirst(cell));
		slot->tts_isnull[column++] = false;
	}
	ExecStoreVirtualTuple(slot);
}

static void
read_result(Caller *caller, Datum result, bool isnull)
{
	const CustomSpec *spec = caller->spec;

	memset(caller->field_nulls, true, spec->result->natts * sizeof(bool));
	if (!isnull)
	{
		HeapTupleHeader header = DatumGetHeapTupleHeader(result);
		HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};

		heap_deform_tuple(&tuple, spec->result, caller->fields, caller->field_nulls);
	}
	for (TimerKind kind = 0; kind < TIMER_KINDS; kind++)
	{
		int field = spec->timer_fields[kind];

		caller->returned[kind] = (Timers){0};
		if (field != NO_FIELD && !caller->field_nulls[field])
			caller->returned[kind] = timers_from_value(caller->fields[field], TupleDescAttr(spec->result, field)->atttypid, timer_type(spec, kind));
	}
}

static void
evaluate(void *argument)
{
	Caller *caller = argument;
	MemoryContext outer = MemoryContextSwitchTo(caller->context->ecxt_per_tuple_memory);

	set_arguments(caller);
	running = &caller->shown;
	PG_TRY();
	{
		bool isnull;
		Datum result = ExecEvalExpr(caller->expression, caller->context, &isnull);

		read_result(caller, result, isnull);
	}
	PG_FINALLY();
	{
		running = NULL;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(outer);
}

static void
replace_key_state(Caller *caller, NullableDatum state, const Timers *timers)
{
	Form_pg_attribute type = TupleDescAttr(caller->spec->result, caller->spec->state_field);
	KeyState *key = caller->key;
	KeyState old = *key;
	MemoryContext outer = MemoryContextSwitchTo(caller->context->ecxt_per_tuple_memory);
	Datum flat = state.isnull ? (Datum) 0 : vector_flatten(state.value, type->attlen);

	MemoryContextSwitchTo(key->memory);
	key->state = (NullableDatum){state.isnull ? (Datum) 0 : datumCopy(flat, type->attbyval, type->attlen), state.isnull};
	for (TimerKind kind = 0; kind < TIMER_KINDS; kind++)
	{
		key->timers[kind] = timers_between(timers[kind], kind == caller->shown.fired_kind ? &caller->shown.fired : NULL,
										   kind == EVENT_TIMER ? caller->last_event_timer : DT_NOEND);
		if (old.is_replaced && old.timers[kind].times != NULL)
			pfree(old.timers[kind].times);
	}
	if (old.is_replaced && !old.state.isnull && !type->attbyval)
		pfree(DatumGetPointer(old.state.value));
	key->is_replaced = true;
	MemoryContextSwitchTo(outer);
}

static void
output_row(Caller *caller)
{
	MemoryContext outer = MemoryContextSwitchTo(caller->batch_memory);

	copy_keys(caller, caller->values, caller->nulls);
	row_buffer_add(caller->output, caller->values, caller->nulls);
	caller->holds_output = false;
	MemoryContextSwitchTo(outer);
}

static void
output_result(Caller *caller)
{
	const CustomSpec *spec = caller->spec;
	MemoryContext outer = MemoryContextSwitchTo(caller->held_memory);
	ListCell *cell;

	MemoryContextReset(caller->held_memory);
	foreach(cell, spec->output_fields)
	{
		int column = spec->nkeys + foreach_current_index(cell);
		Form_pg_attribute type = TupleDescAttr(spec->output, column);

		caller->values[column] = caller->fields[lfirst_int(cell)];
		caller->nulls[column] = caller->field_nulls[lfirst_int(cell)];
		if (spec->last_call_only && !caller->nulls[column])
			caller->values[column] = datumCopy(caller->values[column], type->attbyval, type->attlen);
	}
	MemoryContextSwitchTo(outer);
	caller->holds_output = true;
	if (!spec->last_call_only)
		output_row(caller);
}

/* In a careful batch it returns a data error, and changes nothing.  The error lasts until the next call. */
static ErrorData *
call_function(void *argument, RowSpan span)
{
	Caller *caller = argument;
	CurrentCall *shown = &caller->shown;
	int state_field = caller->spec->state_field;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(caller->context);
	caller->span = span;
	shown->state = caller->key->state;
	for (TimerKind kind = 0; kind < TIMER_KINDS; kind++)
	{
		Timers timers = caller->key->timers[kind];

		shown->pending[kind] = kind == shown->fired_kind ? (Timers){timers.count - 1, timers.times + 1} : timers;
	}
	if (caller->spec->is_careful)
	{
		MemoryContext outer = MemoryContextSwitchTo(caller->context->ecxt_per_tuple_memory);
		ErrorData *error = attempt_on_rows(evaluate, caller);

		MemoryContextSwitchTo(outer);
		if (error != NULL)
			return error;
	}
	else
		evaluate(caller);
	output_result(caller);
	replace_key_state(caller, (NullableDatum){caller->fields[state_field], caller->field_nulls[state_field]}, caller->returned);
	return NULL;
}

static void
set_row_aside(void *argument, int row, ErrorData *error)
{
	const Caller *caller = argument;
	MemoryContext outer = MemoryContextSwitchTo(caller->context->ecxt_per_tuple_memory);

	result_set_aside(caller->spec->input, rows_in_span(caller->rows, (RowSpan){row, 1}), 0, error);
	MemoryContextSwitchTo(outer);
}

void
caller_give_rows(Caller *caller, KeyState *key, const Rows *rows, RowSpan span)
{
	static const Halving halving = {call_function, set_row_aside};

	caller->key = key;
	caller->rows = rows;
	caller->shown.fired_kind = TIMER_KINDS;
	caller->last_event_timer = DT_NOEND;
	halve_until_done(&halving, caller, span);
}

/* The key stands for the row, and keeps its state and its other timers. */
static void
set_timer_aside(Caller *caller, ErrorData *error)
{
	const CustomSpec *spec = caller->spec;
	KeyState *key = caller->key;
	Rows keys = {key->row + 1, spec->nkeys, unconstify(Vector *, key->keys)};
	MemoryContext outer = MemoryContextSwitchTo(caller->context->ecxt_per_tuple_memory);

	result_set_aside(leading_columns(spec->input, spec->nkeys), &keys, key->row, error);
	MemoryContextSwitchTo(outer);
	replace_key_state(caller, key->state, caller->shown.pending);
}

/* TIMER_KINDS if none is due. */
static TimerKind
due_kind(const Caller *caller, const KeyState *key)
{
	TimerKind kind = 0;

	while (kind < TIMER_KINDS &&
		   (key->timers[kind].count == 0 || !is_expired(timer_expiry(caller->spec, kind, key->timers[kind].times[0]), caller->clocks[kind])))
		kind++;
	return kind;
}

void
caller_finish_key(Caller *caller, KeyState *key)
{
	Timers events = key->timers[EVENT_TIMER];
	int calls = 0;

	caller->key = key;
	caller->last_event_timer = DT_NOEND;

	/* A timer that sets the next would never be done with an infinite watermark. */
	if (caller->clocks[EVENT_TIMER] == DT_NOEND)
		caller->last_event_timer = events.count > 0 ? events.times[events.count - 1] : DT_NOBEGIN;
	for (TimerKind kind = due_kind(caller, key); kind != TIMER_KINDS; kind = due_kind(caller, key))
	{
		if (++calls > MAX_TIMER_CALLS)
			ereport(ERROR,
					errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("a key cannot fire more than %d timers in one batch", MAX_TIMER_CALLS),
					errdetail("Each call for a timer sets another that is already due."),
					errhint("Set the next timer from streaming.watermark() or now()."));
		caller->shown.fired_kind = kind;
		caller->shown.fired = key->timers[kind].times[0];

		ErrorData *error = call_function(caller, (RowSpan){0, 0});

		if (error != NULL)
			set_timer_aside(caller, error);
	}
	caller->timers_fired += calls;
	if (caller->holds_output)
		output_row(caller);
}
