/*
 * Turning rows that replace each other by key into weighted ones.
 *
 * A key that can be lost can come and go within a batch, so the changes are then
 * netted: no later step may meet a row that was in no result.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "operator/retractor.h"
#include "operator/scratch.h"
#include "operator/stateful.h"
#include "vector/netting.h"

typedef struct Retractor
{
	Operator base;
	RetractorSpec spec;
	RowConsumer removals;
	RecordType *key_type;
	RecordType *value_type;
	int first_stored; /* a value holds the key too, if equal keys can be spelled apart */
	Netting *netting;
	RowConsumer *changes;
	Rows *old_rows;
	Carry new_rows;

	/* For the vector at work. */
	Bytes stored[VECTOR_ROWS];
	uint16 changed[VECTOR_ROWS];
	Bytes keys[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	int64 minus_ones[VECTOR_ROWS];
} Retractor;

/* Takes back the stored rows of the first "count" changed keys; returns how many had one. */
static int
take_back(Retractor *retractor, const Records *keys, int count)
{
	Rows *old_rows = retractor->old_rows;

	old_rows->count = 0;
	for (int i = 0; i < count; i++)
	{
		int row = retractor->changed[i];

		retractor->keys[old_rows->count] = keys->items[row];
		retractor->values[old_rows->count] = retractor->stored[row];
		old_rows->count += retractor->stored[row].data != NULL;
	}
	if (old_rows->count == 0)
		return 0;
	if (retractor->first_stored > 0)
		records_unpack(retractor->key_type, retractor->keys, old_rows->count, old_rows->columns);
	records_unpack(retractor->value_type, retractor->values, old_rows->count, old_rows->columns + retractor->first_stored);
	rows_push(retractor->changes, old_rows);
	return old_rows->count;
}

static void
replace_rows(RowConsumer *self, const Rows *rows)
{
	Retractor *retractor = (Retractor *) self;
	OperatorState *state = retractor->base.state;
	StateStore *store = state->stores[0];
	instr_time start = stopwatch_start();
	const Records *keys = records_pack(retractor->key_type, rows->columns, rows->count);
	const Records *values = records_pack(retractor->value_type, rows->columns + retractor->first_stored, rows->count);
	StateEntries entries = {{0, retractor->keys, retractor->hashes}, NULL, retractor->values, retractor->expiries};
	int count = 0;

	store->methods->get(store, keys, retractor->stored);
	for (int row = 0; row < rows->count; row++)
	{
		retractor->changed[count] = row;
		count += retractor->stored[row].data == NULL || !record_identical(retractor->stored[row], values->items[row]);
	}
	entries.are_new = take_back(retractor, keys, count) == 0;
	records_select(keys, retractor->changed, count, &entries.keys);
	for (int i = 0; i < count; i++)
	{
		entries.values[i] = values->items[retractor->changed[i]];
		entries.expiries[i] = expiry_of(&retractor->spec.expiry, rows->columns, retractor->changed[i]);
	}
	if (count > 0)
	{
		store->methods->put(store, &entries);
		rows_push(retractor->changes, carry_selected(&retractor->new_rows, rows, retractor->changed, count));
	}
	state->metrics.rows_updated += count;
	state->metrics.updates_ms += stopwatch_ms(start);
}

static void
remove_keys(RowConsumer *self, const Rows *rows)
{
	Retractor *retractor = (Retractor *) ((char *) self - offsetof(Retractor, removals));
	OperatorState *state = retractor->base.state;
	StateStore *store = state->stores[0];
	const Records *keys = records_pack(retractor->key_type, rows->columns, rows->count);

	store->methods->get(store, keys, retractor->stored);
	for (int row = 0; row < rows->count; row++)
		retractor->changed[row] = row;
	state->metrics.rows_removed += take_back(retractor, keys, rows->count);
	store->methods->remove(store, keys, NULL);
}

static void
retractor_begin(Operator *self, const BatchInfo *batch)
{
	Netting *netting = ((Retractor *) self)->netting;

	if (netting == NULL)
		return;
	netting_reset(netting);
	netting_set_limit(netting, scratch_share());
}

static void
retractor_finish(Operator *self, const BatchInfo *batch)
{
	Retractor *retractor = (Retractor *) self;

	if (retractor->netting != NULL)
		netting_drain(retractor->netting, self->output);
	if (retractor->spec.expiry.column >= 0)
		evict_expired(self->state, self->state->stores[0], batch->watermark, NULL, NULL);
}

Operator *
retractor_create(const RetractorSpec *spec, RowConsumer *output)
{
	Retractor *retractor = palloc0(sizeof(Retractor));
	StateSchema schema = {.key = leading_columns(spec->columns, spec->nkeys)};
	int width = spec->columns->natts;

	retractor->spec = *spec;
	retractor->key_type = record_type_create(schema.key, true);
	retractor->first_stored = record_type_is_bytewise(retractor->key_type) ? spec->nkeys : 0;
	schema.value = column_range(spec->columns, retractor->first_stored, width - retractor->first_stored);
	retractor->value_type = record_type_create(schema.value, false);
	retractor->base = (Operator){
		.input.push = replace_rows,
		.output = output,
		.state = operator_state_create("lastRows", schema),
		.begin = retractor_begin,
		.finish = retractor_finish,
	};
	retractor->removals.push = remove_keys;
	retractor->netting = spec->loses_keys ? netting_create(spec->columns) : NULL;
	retractor->changes = spec->loses_keys ? netting_input(retractor->netting) : output;
	retractor->old_rows = rows_create(width);
	retractor->old_rows->weights = retractor->minus_ones;
	for (int row = 0; row < VECTOR_ROWS; row++)
		retractor->minus_ones[row] = -1;
	carry_init_all(&retractor->new_rows, width);
	return &retractor->base;
}

RowConsumer *
retractor_removals(Operator *self)
{
	return &((Retractor *) self)->removals;
}
