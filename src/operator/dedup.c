/*
 * DISTINCT and DISTINCT ON: passing on the first row of each key.
 */
#include "postgres.h"

#include "operator/dedup.h"
#include "operator/late.h"
#include "operator/result_guard.h"
#include "operator/seen_keys.h"
#include "operator/stateful.h"

typedef struct Dedup
{
	Operator base;
	DedupSpec spec;
	SeenKeys *seen;
	Timestamp late_watermark;
	LateRows late;
	Carry timely;
	Carry firsts;
	InputCheck check;
} Dedup;

static const Rows *
admit_firsts(Operator *self, const Rows *rows)
{
	Dedup *dedup = (Dedup *) self;
	OperatorState *state = self->state;
	instr_time start = stopwatch_start();
	uint16 selected[VECTOR_ROWS];
	int count = seen_keys_add(dedup->seen, state->stores[0], rows, selected);

	state->metrics.rows_updated += count;
	state->metrics.custom_value += rows->count - count;
	state->metrics.updates_ms += stopwatch_ms(start);
	return carry_selected(&dedup->firsts, rows, selected, count);
}

static void
retract_firsts(Operator *self, const Rows *rows, const Rows *firsts)
{
	seen_keys_remove(((Dedup *) self)->seen, self->state->stores[0], firsts);
	self->state->metrics.rows_updated -= firsts->count;
	self->state->metrics.custom_value -= rows->count - firsts->count;
}

static void
dedup_push(RowConsumer *self, const Rows *input)
{
	static const Retractable methods = {admit_firsts, retract_firsts};
	Dedup *dedup = (Dedup *) self;
	const Rows *rows = drop_late_rows(dedup->base.state, &dedup->spec.lateness, dedup->late_watermark, input, &dedup->timely);

	late_rows_report(&dedup->late, input);
	if (rows->count > 0)
		push_retractably(&dedup->base, &methods, rows);
}

static ErrorData *
check_try_rows(InputCheck *self, const Rows *input)
{
	Dedup *dedup = (Dedup *) ((char *) self - offsetof(Dedup, check));
	const Rows *rows = without_late_rows(&dedup->spec.lateness, dedup->late_watermark, input, &dedup->timely);
	uint16 selected[VECTOR_ROWS];

	if (rows->count > 0)
		rows_push(self->results, carry_selected(&dedup->firsts, rows, selected, seen_keys_try(dedup->seen, dedup->base.state->stores[0], rows, selected)));
	return NULL;
}

static ErrorData *
check_end(InputCheck *self, bool passed)
{
	seen_keys_end_trial(((Dedup *) ((char *) self - offsetof(Dedup, check)))->seen);
	return NULL;
}

InputCheck *
dedup_input_check(Operator *self)
{
	Dedup *dedup = (Dedup *) self;

	dedup->check = (InputCheck){check_try_rows, check_end};
	return &dedup->check;
}

static void
dedup_begin(Operator *self, const BatchInfo *batch)
{
	((Dedup *) self)->late_watermark = batch->late_watermark;
}

static void
dedup_finish(Operator *self, const BatchInfo *batch)
{
	if (((Dedup *) self)->spec.expiry.column >= 0)
		evict_expired(self->state, self->state->stores[0], batch->watermark, NULL, NULL);
}

Operator *
dedup_create(const DedupSpec *spec, RowConsumer *output)
{
	Dedup *dedup = palloc0(sizeof(Dedup));

	dedup->base = (Operator){
		.input.push = dedup_push,
		.output = output,
		.state = operator_state_create(spec->within_watermark ? "dedupeWithinWatermark" : "dedupe", (StateSchema){.key = spec->key}),
		.begin = dedup_begin,
		.finish = dedup_finish,
	};
	dedup->base.state->metrics.custom_name = "numDroppedDuplicateRows";
	dedup->spec = *spec;
	dedup->late = (LateRows){late_rows_select_expired, dedup, spec->input, &dedup->spec.lateness, &dedup->late_watermark};
	late_rows_declare(&dedup->late, dedup->base.state, NULL);
	dedup->seen = seen_keys_create(spec->key, spec->expiry);
	carry_init_all(&dedup->timely, spec->width);
	carry_init_all(&dedup->firsts, spec->width);
	return &dedup->base;
}
