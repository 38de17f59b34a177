/*
 * Partial aggregation.
 *
 * The table is kept small enough for the cache, and is sent on whenever it is full.
 * If it has not halved the rows by then, they pass as they are for some batches.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "exchange/exchange.h"
#include "exchange/partial.h"
#include "operator/scratch.h"
#include "operator/stateful.h"
#include "runtime/compat.h"
#include "runtime/crew.h"
#include "vector/key_grid.h"

#define MAX_GROUPS 65536
#define MAX_BYTES ((int64) 8 * 1024 * 1024)
#define LEAST_ROWS_PER_GROUP 2
#define BATCHES_BETWEEN_TRIES 16

typedef struct Partial
{
	Operator base;
	PartialSpec spec;
	RecordType *key_type;
	KeyTable *groups; /* the payload is a live state, then a count of rows */
	KeyGrid *grid;
	Size live_size;
	Rows *output;
	MemoryContext state_memory;

	bool gathers;
	int64 rows; /* in the table */
	int batches_to_wait;
} Partial;

TupleDesc
partial_columns(TupleDesc key)
{
	TupleDesc columns = with_bigint_column(with_bigint_column(key, "state"), "rows");

	TupleDescInitEntry(columns, (AttrNumber) (key->natts + 1), "state", BYTEAOID, -1, 0);
	return columns;
}

static int64 *
row_count(const Partial *partial, char *group)
{
	return (int64 *) (group + partial->live_size);
}

static void
send_some(Partial *partial, const Records *keys, char **live)
{
	Vector *states = &partial->output->columns[partial->spec.key->natts];
	Vector *counts = states + 1;
	Bytes stored[VECTOR_ROWS];

	records_unpack(partial->key_type, keys->items, keys->count, partial->output->columns);
	aggregate_set_store(partial->spec.set, live, keys->count, stored);
	for (int i = 0; i < keys->count; i++)
	{
		bytea *state = MemoryContextAlloc(partial->state_memory, VARHDRSZ + stored[i].length);

		SET_VARSIZE(state, VARHDRSZ + stored[i].length);
		bytes_copy(VARDATA(state), stored[i]);
		states->values[i] = PointerGetDatum(state);
		counts->values[i] = Int64GetDatum(*row_count(partial, live[i]));
	}
	partial->output->count = keys->count;
	rows_push(partial->spec.states, partial->output);
	MemoryContextReset(partial->state_memory);
}

static pg_noinline void
send_groups(Partial *partial)
{
	char *live[VECTOR_ROWS];

	for (int64 first = 0; first < key_table_count(partial->groups); first += VECTOR_ROWS)
		send_some(partial, key_table_read(partial->groups, first, live), live);
	key_table_reset(partial->groups);
	aggregate_set_reset(partial->spec.set);
	partial->rows = 0;
}

static bool
is_full(const Partial *partial)
{
	Size bytes = key_table_memory(partial->groups) + MemoryContextMemAllocated(aggregate_set_batch_memory(partial->spec.set), true);

	return key_table_count(partial->groups) >= MAX_GROUPS || (int64) bytes > Min(MAX_BYTES, scratch_share());
}

static pg_noinline void
gather(Partial *partial, const Rows *rows)
{
	instr_time start = stopwatch_start();
	char *live[VECTOR_ROWS];

	key_grid_add(partial->grid, rows->columns, rows->count, live, key_table_add);
	for (int row = 0; row < rows->count; row++)
		(*row_count(partial, live[row]))++;
	aggregate_set_accumulate(partial->spec.set, live, rows);
	partial->rows += rows->count;
	partial->spec.aggregate->state->metrics.updates_ms += stopwatch_ms(start);
}

static void
partial_push(RowConsumer *self, const Rows *rows)
{
	Partial *partial = (Partial *) self;

	if (!partial->gathers)
	{
		rows_push(partial->spec.rows, rows);
		return;
	}
	(void) crew_poll();
	gather(partial, rows);
	if (!is_full(partial))
		return;
	if (partial->rows < key_table_count(partial->groups) * LEAST_ROWS_PER_GROUP)
	{
		partial->gathers = false;
		partial->batches_to_wait = BATCHES_BETWEEN_TRIES;
	}
	send_groups(partial);
}

static void
partial_begin(Operator *self, const BatchInfo *batch)
{
	Partial *partial = (Partial *) self;
	bool holds_all = crew_member() == CREW_LEADER && holders_of(partial->spec.aggregate->state) == 1;

	partial->gathers = *partial->spec.traffic != NULL && !holds_all && partial->batches_to_wait == 0;
	if (partial->batches_to_wait > 0)
		partial->batches_to_wait--;
}

static void
partial_finish(Operator *self, const BatchInfo *batch)
{
	if (((Partial *) self)->rows > 0)
		send_groups((Partial *) self);
}

Operator *
partial_create(const PartialSpec *spec)
{
	Partial *partial = palloc0(sizeof(Partial));

	partial->base = (Operator){.input.push = partial_push, .begin = partial_begin, .finish = partial_finish};
	partial->spec = *spec;
	partial->key_type = record_type_create(spec->key, true);
	partial->live_size = MAXALIGN(aggregate_set_live_size(spec->set));
	partial->groups = key_table_create(partial->key_type, partial->live_size + sizeof(int64));
	partial->grid = key_grid_create(partial->groups, partial->key_type, spec->key);
	partial->output = rows_create(spec->key->natts + 2);
	partial->state_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming partial states", ALLOCSET_DEFAULT_SIZES);
	return &partial->base;
}
