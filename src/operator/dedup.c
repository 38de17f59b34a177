/*
 * DISTINCT and DISTINCT ON: passing on the first row of each key.
 */
#include "postgres.h"

#include "operator/dedup.h"
#include "operator/stateful.h"
#include "vector/key_table.h"

typedef struct Dedup
{
	Operator base;
	DedupSpec spec;
	RecordType *key_type;
	KeyTable *vector_keys; /* finds the repeats within one vector */
	Timestamp late_watermark;
	Carry timely;
	Carry firsts;
} Dedup;

/* Lists the rows whose keys are new, and stores those keys. */
static int
remember_new_keys(Dedup *dedup, const Rows *rows, uint16 *selected)
{
	StateStore *store = dedup->base.state->stores[0];
	const Records *keys = records_pack(dedup->key_type, rows->columns, rows->count);
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Records subset = {.items = items, .hashes = hashes};
	char *payloads[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	int count = 0;

	key_table_reset(dedup->vector_keys);
	records_select(keys, selected, key_table_add(dedup->vector_keys, keys, payloads, selected), &subset);
	store->provider->get(store, &subset, values);
	for (int i = 0; i < subset.count; i++)
	{
		selected[count] = selected[i];
		count += values[i].data == NULL;
	}

	records_select(keys, selected, count, &subset);
	for (int i = 0; i < count; i++)
	{
		values[i] = (Bytes){"", 0};
		expiries[i] = expiry_of(&dedup->spec.expiry, rows->columns, selected[i]);
	}
	store->provider->put(store, &(StateEntries){.keys = subset, .values = values, .expiries = expiries});
	return count;
}

static void
dedup_push(RowConsumer *self, const Rows *input)
{
	Dedup *dedup = (Dedup *) self;
	OperatorState *state = dedup->base.state;
	instr_time start = stopwatch_start();
	const Rows *rows = drop_late_rows(state, &dedup->spec.lateness, dedup->late_watermark, input, &dedup->timely);
	uint16 selected[VECTOR_ROWS];

	if (rows->count == 0)
		return;

	int count = remember_new_keys(dedup, rows, selected);

	state->metrics.rows_updated += count;
	state->metrics.custom_value += rows->count - count;
	state->metrics.updates_ms += stopwatch_ms(start);
	rows_push(dedup->base.output, carry_selected(&dedup->firsts, rows, selected, count));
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
	dedup->key_type = record_type_create(spec->key, true);
	dedup->vector_keys = key_table_create(dedup->key_type, 0);
	carry_init_all(&dedup->timely, spec->width);
	carry_init_all(&dedup->firsts, spec->width);
	return &dedup->base;
}
