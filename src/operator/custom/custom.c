/*
 * The operator for custom state: moving keys between the stores and the calls.
 *
 * Keys that have rows come first, each with its due timers.  None is left with a
 * due timer, so those that then expire are the keys without rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/custom/call.h"
#include "operator/custom/key_rows.h"
#include "operator/late.h"
#include "operator/stateful.h"
#include "vector/row_buffer.h"
#include "vector/spool.h"

#define STATE_STORE 0
#define NO_STORE (-1)

typedef struct Custom
{
	Operator base;
	const CustomSpec *spec;
	Timestamp late_watermark;
	LateRows late;
	Carry timely;
	KeyRows *gathered;
	RowBuffer *output;
	RowConsumer results; /* what that pushes to */
	int timer_stores[TIMER_KINDS];
	RecordType *key_type;
	RecordType *value_types[1 + TIMER_KINDS];

	/* While a batch finishes. */
	MemoryContext batch_memory;
	Caller *caller;
	Spool *expired; /* NULL until there are any */

	/* For a vector of keys. */
	MemoryContext key_memory;
	Rows *expired_keys;
	Vector values;
	Records subset;
	KeyState keys[VECTOR_ROWS];
	bool had_state[VECTOR_ROWS];
	Timers stored_timers[TIMER_KINDS][VECTOR_ROWS];
} Custom;

/* The entries of one store that a vector of keys changes.  Their values are in Custom.values. */
typedef struct Changes
{
	int nputs;
	int nremovals;
	uint16 puts[VECTOR_ROWS];
	uint16 removals[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
} Changes;

static void
custom_push(RowConsumer *self, const Rows *input)
{
	Custom *custom = (Custom *) self;
	OperatorState *state = custom->base.state;
	instr_time start = stopwatch_start();
	const Rows *rows = drop_late_rows(state, &custom->spec->lateness, custom->late_watermark, input, &custom->timely);

	late_rows_report(&custom->late, input);
	if (rows->count > 0)
		key_rows_add(custom->gathered, rows);
	state->metrics.updates_ms += stopwatch_ms(start);
}

static void
push_results(RowConsumer *self, const Rows *rows)
{
	Custom *custom = (Custom *) ((char *) self - offsetof(Custom, results));

	if (custom->spec->superseded != NULL)
		rows_push(custom->spec->superseded, &(Rows){rows->count, custom->spec->nkeys, rows->columns});
	rows_push(custom->base.output, rows);
}

/* It points into the record. */
static NullableDatum
unpack_value(Custom *custom, int store, const Bytes *record)
{
	if (record->data == NULL)
		return (NullableDatum){.isnull = true};
	records_unpack(custom->value_types[store], record, 1, &custom->values);
	return (NullableDatum){custom->values.values[0], vector_is_null(&custom->values, 0)};
}

/* "expired" are their values, if the store has just given them up. */
static void
load_timers(Custom *custom, const Records *keys, TimerKind kind, const Bytes *expired)
{
	int number = custom->timer_stores[kind];
	StateStore *store = custom->base.state->stores[number];
	Oid array_type = TupleDescAttr(custom->base.state->schemas[number].value, 0)->atttypid;
	Bytes found[VECTOR_ROWS];

	if (expired == NULL)
		store->methods->get(store, keys, found);

	MemoryContext outer = MemoryContextSwitchTo(custom->key_memory);

	for (int i = 0; i < keys->count; i++)
	{
		NullableDatum value = unpack_value(custom, number, expired != NULL ? &expired[i] : &found[i]);

		if (!value.isnull)
			custom->keys[i].timers[kind] = timers_from_value(value.value, array_type, timer_type(custom->spec, kind));
		custom->stored_timers[kind][i] = expired != NULL ? (Timers){0} : custom->keys[i].timers[kind];
	}
	MemoryContextSwitchTo(outer);
}

static void
load_keys(Custom *custom, const Records *keys, const Vector *columns, TimerKind expired_kind, const Bytes *expired)
{
	StateStore *store = custom->base.state->stores[STATE_STORE];
	Bytes found[VECTOR_ROWS];

	store->methods->get(store, keys, found);
	for (int i = 0; i < keys->count; i++)
	{
		custom->keys[i] = (KeyState){.keys = columns, .row = i, .state = unpack_value(custom, STATE_STORE, &found[i]), .memory = custom->key_memory};
		custom->had_state[i] = found[i].data != NULL;
	}
	for (TimerKind kind = 0; kind < TIMER_KINDS; kind++)
	{
		if (custom->timer_stores[kind] != NO_STORE)
			load_timers(custom, keys, kind, kind == expired_kind ? expired : NULL);
	}
}

static void
note_put(Custom *custom, Changes *changes, int key, Datum value, int64 expiry)
{
	custom->values.values[changes->nputs] = value;
	custom->values.nulls[changes->nputs] = false;
	changes->expiries[changes->nputs] = expiry;
	changes->puts[changes->nputs++] = key;
}

static void
write_changes(Custom *custom, int number, const Records *keys, Changes *changes)
{
	OperatorState *state = custom->base.state;
	StateStore *store = state->stores[number];

	if (changes->nputs > 0)
	{
		const Records *values = records_pack(custom->value_types[number], &custom->values, changes->nputs);

		records_select(keys, changes->puts, changes->nputs, &custom->subset);
		store->methods->put(store, &(StateEntries){.keys = custom->subset, .values = values->items, .expiries = changes->expiries});
	}
	if (changes->nremovals > 0)
	{
		records_select(keys, changes->removals, changes->nremovals, &custom->subset);
		store->methods->remove(store, &custom->subset, NULL);
	}
	state->metrics.rows_updated += changes->nputs;
	state->metrics.rows_removed += changes->nremovals;
	changes->nputs = changes->nremovals = 0;
}

static void
note_timers(Custom *custom, Changes *changes, TimerKind kind, int count)
{
	MemoryContext outer = MemoryContextSwitchTo(custom->key_memory);
	Oid type = timer_type(custom->spec, kind);

	for (int i = 0; i < count; i++)
	{
		Timers timers = custom->keys[i].timers[kind];

		if (timers_equal(timers, custom->stored_timers[kind][i]))
			continue;
		if (timers.count > 0)
			note_put(custom, changes, i, timers_to_array(timers, type, type), timer_expiry(custom->spec, kind, timers.times[0]));
		else
			changes->removals[changes->nremovals++] = i;
	}
	MemoryContextSwitchTo(outer);
}

static void
save_keys(Custom *custom, const Records *keys)
{
	Changes changes;

	changes.nputs = changes.nremovals = 0;
	for (int i = 0; i < keys->count; i++)
	{
		if (!custom->keys[i].state.isnull)
			note_put(custom, &changes, i, custom->keys[i].state.value, STATE_NEVER_EXPIRES);
		else if (custom->had_state[i])
			changes.removals[changes.nremovals++] = i;
	}
	write_changes(custom, STATE_STORE, keys, &changes);
	for (TimerKind kind = 0; kind < TIMER_KINDS; kind++)
	{
		if (custom->timer_stores[kind] == NO_STORE)
			continue;
		note_timers(custom, &changes, kind, keys->count);
		write_changes(custom, custom->timer_stores[kind], keys, &changes);
	}
	MemoryContextReset(custom->key_memory);
}

static void
call_for_rows(void *arg, const KeyBlock *block)
{
	Custom *custom = arg;
	const Records *keys = records_pack(custom->key_type, block->keys->columns, block->keys->count);

	load_keys(custom, keys, block->keys->columns, TIMER_KINDS, NULL);
	for (int i = 0; i < keys->count; i++)
	{
		caller_give_rows(custom->caller, &custom->keys[i], &block->rows, block->spans[i]);
		if (i < keys->count - 1 || !block->last_continues)
			caller_finish_key(custom->caller, &custom->keys[i]);
	}
	save_keys(custom, keys);
}

/* A visitor must not write to its store, so the keys wait. */
static void
spool_expired(void *arg, const StateEntries *entries)
{
	Custom *custom = arg;

	if (custom->expired == NULL)
		custom->expired = spool_create(custom->batch_memory);
	for (int i = 0; i < entries->keys.count; i++)
		spool_write(custom->expired, record_hash(custom->key_type, entries->keys.items[i]), entries->keys.items[i], entries->values[i]);
}

static void
call_for_timers(Custom *custom, TimerKind kind, Timestamp clock)
{
	OperatorState *state = custom->base.state;
	const SpoolItems *items;

	if (custom->timer_stores[kind] == NO_STORE)
		return;
	custom->expired = NULL;
	evict_expired(state, state->stores[custom->timer_stores[kind]], clock, spool_expired, custom);

	instr_time start = stopwatch_start();

	while (custom->expired != NULL && (items = spool_read(custom->expired)) != NULL)
	{
		records_unpack(custom->key_type, items->keys.items, items->keys.count, custom->expired_keys->columns);
		load_keys(custom, &items->keys, custom->expired_keys->columns, kind, items->values);
		for (int i = 0; i < items->keys.count; i++)
			caller_finish_key(custom->caller, &custom->keys[i]);
		save_keys(custom, &items->keys);
	}
	state->metrics.removals_ms += stopwatch_ms(start);
}

static void
custom_begin(Operator *self, const BatchInfo *batch)
{
	Custom *custom = (Custom *) self;

	custom->late_watermark = batch->late_watermark;
	key_rows_reset(custom->gathered);
	row_buffer_clear(custom->output);
}

static void
custom_finish(Operator *self, const BatchInfo *batch)
{
	Custom *custom = (Custom *) self;
	instr_time start = stopwatch_start();

	custom->batch_memory = CurrentMemoryContext;
	custom->caller = caller_begin(custom->spec, batch, custom->output);
	key_rows_drain(custom->gathered, call_for_rows, custom);
	self->state->metrics.updates_ms += stopwatch_ms(start);
	call_for_timers(custom, EVENT_TIMER, batch->watermark);
	call_for_timers(custom, PROCESSING_TIMER, GetCurrentTransactionStartTimestamp());
	self->state->metrics.custom_value = caller_end(custom->caller);
	row_buffer_flush(custom->output);
}

static int
add_timer_store(OperatorState *state, const CustomSpec *spec, TimerKind kind)
{
	int number = state->nstores++;
	TupleDesc value = CreateTemplateTupleDesc(1);

	state->store_names[number] = kind == EVENT_TIMER ? "event_timers" : "processing_timers";
	TupleDescInitEntry(value, 1, state->store_names[number], get_array_type(timer_type(spec, kind)), -1, 0);
	state->schemas[number] = (StateSchema){.key = state->schemas[STATE_STORE].key, .value = value};
	state->expires_by_clock[number] = kind == PROCESSING_TIMER;
	return number;
}

Operator *
custom_create(const CustomSpec *spec, RowConsumer *output)
{
	Custom *custom = palloc0(sizeof(Custom));
	StateSchema schema = {.key = leading_columns(spec->input, spec->nkeys), .value = column_range(spec->result, spec->state_field, 1)};
	OperatorState *state = operator_state_create("flatMapGroupsWithState", schema);

	custom->base = (Operator){.input.push = custom_push, .output = output, .state = state, .begin = custom_begin, .finish = custom_finish};
	state->metrics.custom_name = "numExpiredTimers";
	for (TimerKind kind = 0; kind < TIMER_KINDS; kind++)
		custom->timer_stores[kind] = custom_has_timers(spec, kind) ? add_timer_store(state, spec, kind) : NO_STORE;
	for (int i = 0; i < state->nstores; i++)
		custom->value_types[i] = record_type_create(state->schemas[i].value, false);
	custom->spec = spec;
	custom->late = (LateRows){late_rows_select_expired, custom, spec->input, &spec->lateness, &custom->late_watermark};
	late_rows_declare(&custom->late, state, NULL);
	carry_init_all(&custom->timely, spec->input->natts);
	custom->gathered = key_rows_create(spec);
	custom->results.push = push_results;
	custom->output = row_buffer_create(spec->output, &custom->results);
	custom->key_type = record_type_create(schema.key, true);
	custom->key_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming custom state", ALLOCSET_DEFAULT_SIZES);
	custom->expired_keys = rows_create(spec->nkeys);
	custom->values = vector_create();
	custom->subset = (Records){0, palloc(VECTOR_ROWS * sizeof(Bytes)), palloc(VECTOR_ROWS * sizeof(uint32))};
	return &custom->base;
}
