/*
 * LIMIT and OFFSET.  The state is one entry: how many rows have come.
 */
#include "postgres.h"

#include "operator/limit.h"
#include "operator/result_guard.h"
#include "operator/stateful.h"

typedef struct RowLimit
{
	Operator base;
	int64 first;
	int64 end;
	int64 seen;
	int64 seen_before;
	int64 seen_before_vector;
	RecordType *key_type;
	Carry carry;
	InputCheck check;
	int64 on_trial;
} RowLimit;

static const Rows *
admit_rows(Operator *self, const Rows *rows)
{
	RowLimit *limit = (RowLimit *) self;
	uint16 selected[VECTOR_ROWS];
	int count = 0;

	limit->seen_before_vector = limit->seen;
	for (int row = 0; row < rows->count && limit->seen < limit->end; row++)
	{
		if (limit->seen++ >= limit->first)
			selected[count++] = row;
	}
	return carry_selected(&limit->carry, rows, selected, count);
}

static void
retract_rows(Operator *self, const Rows *rows, const Rows *admitted)
{
	((RowLimit *) self)->seen = ((RowLimit *) self)->seen_before_vector;
}

static void
limit_push(RowConsumer *self, const Rows *rows)
{
	static const Retractable methods = {admit_rows, retract_rows};

	push_retractably((Operator *) self, &methods, rows);
}

static ErrorData *
check_try_rows(InputCheck *self, const Rows *rows)
{
	RowLimit *limit = (RowLimit *) ((char *) self - offsetof(RowLimit, check));
	int64 seen = limit->seen;

	limit->seen += limit->on_trial;
	rows_push(self->results, admit_rows(&limit->base, rows));
	limit->on_trial = limit->seen - seen;
	limit->seen = seen;
	return NULL;
}

static ErrorData *
check_end(InputCheck *self, bool passed)
{
	((RowLimit *) ((char *) self - offsetof(RowLimit, check)))->on_trial = 0;
	return NULL;
}

InputCheck *
limit_input_check(Operator *self)
{
	RowLimit *limit = (RowLimit *) self;

	limit->check = (InputCheck){check_try_rows, check_end};
	return &limit->check;
}

static void
limit_begin(Operator *self, const BatchInfo *batch)
{
	RowLimit *limit = (RowLimit *) self;
	StateStore *store = self->state->stores[0];
	Bytes value;

	store->methods->get(store, records_pack(limit->key_type, NULL, 1), &value);
	limit->seen = 0;
	if (value.data != NULL && value.length != sizeof(int64))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("the stored count of a LIMIT is damaged")));
	if (value.data != NULL)
		memcpy(&limit->seen, value.data, sizeof(int64));
	limit->seen_before = limit->seen;
}

static void
limit_finish(Operator *self, const BatchInfo *batch)
{
	RowLimit *limit = (RowLimit *) self;
	StateStore *store = self->state->stores[0];
	Bytes value = {(const char *) &limit->seen, sizeof(int64)};
	int64 expiry = STATE_NEVER_EXPIRES;

	if (limit->seen == limit->seen_before)
		return;

	instr_time start = stopwatch_start();

	store->methods->put(store, &(StateEntries){.keys = *records_pack(limit->key_type, NULL, 1), .values = &value, .expiries = &expiry});
	self->state->metrics.rows_updated = 1;
	self->state->metrics.updates_ms = stopwatch_ms(start);
}

Operator *
limit_create(int64 first, int64 end, int width, RowConsumer *output)
{
	RowLimit *limit = palloc0(sizeof(RowLimit));
	TupleDesc no_key = CreateTemplateTupleDesc(0);

	limit->base = (Operator){
		.input.push = limit_push,
		.output = output,
		.state = operator_state_create("globalLimit", (StateSchema){.key = no_key}),
		.begin = limit_begin,
		.finish = limit_finish,
	};
	limit->first = first;
	limit->end = end;
	limit->key_type = record_type_create(no_key, true);
	carry_init_all(&limit->carry, width);
	return &limit->base;
}
