/*
 * Eviction by key: a layer on each of an operator's stores gives the entries that
 * are put their expiry.
 */
#include "postgres.h"

#include "operator/key_eviction.h"
#include "operator/late.h"
#include "operator/stateful.h"

typedef struct DatingStore
{
	StateStore base;
	StateStore *inner;
	const Expiry *expiry;
	RecordType *key_type;
	Rows *keys;
	int64 expiries[VECTOR_ROWS];
} DatingStore;

typedef struct KeyEviction
{
	Operator base;
	OperatorState *state;
	Expiry expiry;
	Timestamp late_watermark;
	DatingStore *layers;
} KeyEviction;

typedef struct TimelyInput
{
	RowConsumer input;
	KeyEviction *eviction;
	Expiry expiry;
	LateRows late;
	Carry timely;
	RowConsumer *output;
} TimelyInput;

static inline StateStore *
inner_of(StateStore *store)
{
	return ((DatingStore *) store)->inner;
}

static void
dating_put(StateStore *store, const StateEntries *entries)
{
	DatingStore *layer = (DatingStore *) store;
	StateEntries dated = *entries;

	records_unpack(layer->key_type, entries->keys.items, entries->keys.count, layer->keys->columns);
	for (int i = 0; i < entries->keys.count; i++)
		layer->expiries[i] = expiry_of(layer->expiry, layer->keys->columns, i);
	dated.expiries = layer->expiries;
	layer->inner->methods->put(layer->inner, &dated);
}

static void
dating_get(StateStore *store, const Records *keys, Bytes *values)
{
	inner_of(store)->methods->get(inner_of(store), keys, values);
}

static void
dating_remove(StateStore *store, const Records *keys, const StatePosition *positions)
{
	inner_of(store)->methods->remove(inner_of(store), keys, positions);
}

static void
dating_prefix_scan(StateStore *store, const Records *prefixes, const int64 *low, const int64 *high, StateScanVisitor visitor, void *arg)
{
	inner_of(store)->methods->prefix_scan(inner_of(store), prefixes, low, high, visitor, arg);
}

static void
dating_scan(StateStore *store, StateVisitor visitor, void *arg)
{
	inner_of(store)->methods->scan(inner_of(store), visitor, arg);
}

static int64
dating_count(StateStore *store)
{
	return inner_of(store)->methods->count(inner_of(store));
}

/* The layer is there only while the operator works, so it has only the methods that one calls. */
static const StateStoreMethods dating_methods = {
	.get = dating_get,
	.put = dating_put,
	.remove = dating_remove,
	.prefix_scan = dating_prefix_scan,
	.scan = dating_scan,
	.count = dating_count,
};

static void
eviction_begin(Operator *self, const BatchInfo *batch)
{
	KeyEviction *eviction = (KeyEviction *) self;
	OperatorState *state = eviction->state;

	eviction->late_watermark = batch->late_watermark;
	for (int i = 0; i < state->nstores; i++)
	{
		/* A batch that failed has left its layers on. */
		if (state->stores[i] != &eviction->layers[i].base)
			eviction->layers[i].inner = state->stores[i];
		state->stores[i] = &eviction->layers[i].base;
	}
}

static void
eviction_finish(Operator *self, const BatchInfo *batch)
{
	KeyEviction *eviction = (KeyEviction *) self;
	OperatorState *state = eviction->state;

	for (int i = 0; i < state->nstores; i++)
	{
		state->stores[i] = eviction->layers[i].inner;
		evict_expired(state, state->stores[i], batch->watermark, NULL, NULL);
	}
}

Operator *
key_eviction_create(OperatorState *state, Expiry expiry)
{
	KeyEviction *eviction = palloc0(sizeof(KeyEviction));

	eviction->base = (Operator){.begin = eviction_begin, .finish = eviction_finish};
	eviction->state = state;
	eviction->expiry = expiry;
	eviction->layers = palloc0(state->nstores * sizeof(DatingStore));
	for (int i = 0; i < state->nstores; i++)
	{
		DatingStore *layer = &eviction->layers[i];
		TupleDesc key = state->schemas[i].key;

		layer->base.methods = &dating_methods;
		layer->expiry = &eviction->expiry;
		layer->key_type = record_type_create(key, true);
		layer->keys = rows_create(key->natts);
	}
	return &eviction->base;
}

static void
pass_timely_rows(RowConsumer *self, const Rows *rows)
{
	TimelyInput *input = (TimelyInput *) self;

	late_rows_report(&input->late, rows);
	rows_push(input->output, drop_late_rows(input->eviction->state, &input->expiry, input->eviction->late_watermark, rows, &input->timely));
}

RowConsumer *
key_eviction_input(Operator *self, TupleDesc columns, int first_key, RowConsumer *output)
{
	TimelyInput *input = palloc0(sizeof(TimelyInput));

	input->input.push = pass_timely_rows;
	input->eviction = (KeyEviction *) self;
	input->expiry = input->eviction->expiry;
	input->expiry.column += first_key;
	input->late = (LateRows){late_rows_select_expired, input, columns, &input->expiry, &input->eviction->late_watermark};
	late_rows_declare(&input->late, input->eviction->state, &input->input);
	input->output = output;
	carry_init_all(&input->timely, columns->natts);
	return &input->input;
}
