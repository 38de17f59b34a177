/*
 * The groups that a batch touches, in bounded memory.
 *
 * A table that is full is closed to new keys.  Their input is spooled, in order, to
 * partitions chosen by hash, and each partition is later run through the table as
 * if it were the batch.  If the groups in a closed table keep growing, they go back
 * to the store, and their keys are spooled with no input, to be output later.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "operator/group_changes.h"
#include "operator/group_table.h"
#include "operator/stateful.h"
#include "vector/key_grid.h"
#include "vector/spool.h"
#include "vector/weights.h"

/* Each level takes the next bits of the hash from below; the key table uses the top ones. */
#define PARTITION_BITS 5
#define PARTITIONS (1 << PARTITION_BITS)
#define DEEPEST_LEVEL (32 / PARTITION_BITS)

/* A spooled row holds its key itself.  No real key has this length. */
#define KEY_OF_ROW ((Bytes){"", 1})

typedef enum SpooledKind
{
	SPOOLED_KEY,
	SPOOLED_STATE,
	SPOOLED_ROW
} SpooledKind;

struct GroupTable
{
	const AggregateSpec *spec;
	GroupOutput *output;
	GroupChanges *changes; /* for rows with weights, it stores and outputs the groups */
	OperatorState *state;
	RecordType *key_type;
	Scratch *scratch;
	const KeyTable *panes;
	KeyTable *groups;
	KeyGrid *grid;
	MemoryContext context;

	/* Of the pass that is under way. */
	int level; /* 0 for the batch's own input */
	bool is_closed;
	bool has_partitions;
	int64 closed_at_bytes;
	Spool *partitions[PARTITIONS];

	/* Made when rows are first spooled. */
	RecordType *row_type;
	Rows *unpacked;
	int64 *unpacked_weights;
	Carry admitted;
};

/* Which of a vector's keys have their groups in the table. */
typedef struct Admission
{
	int count;
	uint16 rows[VECTOR_ROWS]; /* not set if all have */
	char *live[VECTOR_ROWS];
	int nrefused;
	uint16 refused[VECTOR_ROWS];
} Admission;

GroupTable *
group_table_create(GroupOutput *output, OperatorState *state, RecordType *key_type, Scratch *scratch, const KeyTable *panes)
{
	GroupTable *table = palloc0(sizeof(GroupTable));

	table->spec = output->spec;
	table->output = output;
	table->state = state;
	table->key_type = key_type;
	table->scratch = scratch;
	table->panes = panes;
	table->changes = output->spec->weighted != NULL ? output->spec->weighted->changes : NULL;
	table->groups = scratch_key_table(scratch, key_type, output->live_size + (table->changes != NULL ? group_changes_size() : 0));
	table->grid = key_grid_create(table->groups, key_type, output->spec->key);
	table->context = CurrentMemoryContext;
	return table;
}

static int64
allowed_bytes(const GroupTable *table)
{
	return table->panes != NULL ? scratch_share() / 2 : scratch_share();
}

static int64
held_bytes(GroupTable *table)
{
	return scratch_measure(table->scratch) - (table->panes != NULL ? (int64) key_table_memory(table->panes) : 0);
}

static void
close_if_full(GroupTable *table, int more_keys)
{
	int64 held = held_bytes(table);

	table->closed_at_bytes = held;
	table->is_closed = held + key_table_growth(table->groups, more_keys) > allowed_bytes(table) &&
					   key_table_count(table->groups) > 0 && table->level < DEEPEST_LEVEL;
}

static pg_noinline void
load(AggregateSet *set, GroupChanges *changes, StateStore *store, const Records *keys, char **live, const uint16 *added, int count)
{
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Records new_keys = {.items = items, .hashes = hashes};
	Bytes stored[VECTOR_ROWS];
	char *new_live[VECTOR_ROWS];

	records_select(keys, added, count, &new_keys);
	for (int i = 0; i < count; i++)
		new_live[i] = live[added[i]];
	store->methods->get(store, &new_keys, stored);
	if (changes != NULL)
		group_changes_load(changes, new_live, stored, count);
	else
		aggregate_set_load(set, new_live, stored, count);
}

void
groups_load(AggregateSet *set, StateStore *store, const Records *keys, char **live, const uint16 *added, int count)
{
	load(set, NULL, store, keys, live, added, count);
}

/* Is there room for so many more keys? */
static bool
stays_open(GroupTable *table, int more_keys)
{
	if (!table->is_closed)
		close_if_full(table, more_keys);

	/* A check could not see rows that were put off. */
	if (unlikely(table->is_closed) && table->spec->is_checked && table->level == 0)
	{
		group_table_write_back(table);
		table->is_closed = false;
	}
	return !table->is_closed;
}

static void
find_or_load(GroupTable *table, const Records *keys, char **live)
{
	uint16 added[VECTOR_ROWS];
	int nadded = scratch_add_keys(table->groups, keys, live, added);

	if (nadded > 0)
		load(table->spec->set, table->changes, table->state->stores[0], keys, live, added, nadded);
}

/* Returns false, and does nothing, unless the table is open. */
static pg_noinline bool
admit_all(GroupTable *table, const Vector *key_columns, int count, char **live)
{
	char *found[VECTOR_ROWS];
	const Records *unknown;

	if (!stays_open(table, count))
		return false;
	unknown = key_grid_find(table->grid, key_columns, count, live);
	if (unknown != NULL)
	{
		find_or_load(table, unknown, found);
		key_grid_learn(table->grid, found, live);
	}
	return true;
}

static void
admit(GroupTable *table, const Records *keys, Admission *admission)
{
	admission->count = admission->nrefused = 0;
	if (stays_open(table, keys->count))
	{
		find_or_load(table, keys, admission->live);
		admission->count = keys->count;
		return;
	}

	key_table_find(table->groups, keys, admission->live);
	for (int row = 0; row < keys->count; row++)
	{
		char *live = admission->live[row];

		admission->rows[admission->count] = admission->refused[admission->nrefused] = row;
		admission->live[admission->count] = live;
		admission->count += live != NULL;
		admission->nrefused += live == NULL;
	}
}

static void
spool_input(GroupTable *table, uint32 hash, Bytes key, Bytes input)
{
	Spool **partition = &table->partitions[(hash >> (table->level * PARTITION_BITS)) % PARTITIONS];

	table->has_partitions = true;
	if (*partition == NULL)
		*partition = spool_create(table->context);
	spool_write(*partition, hash, key, input);
}

/* "state" is a stored one, or has NULL data. */
static void
put_off(GroupTable *table, const Records *keys, int row, Bytes state)
{
	spool_input(table, keys->hashes[row], keys->items[row], state);
}

/* The columns after the input's are the marks of DISTINCT inputs, or the weight. */
static void
prepare_for_rows(GroupTable *table, int ncolumns)
{
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	int width = ncolumns + (table->changes != NULL);
	TupleDesc columns = CreateTemplateTupleDesc(width);

	for (int number = 1; number <= width; number++)
	{
		if (number <= table->spec->input->natts)
			TupleDescCopyEntry(columns, (AttrNumber) number, table->spec->input, (AttrNumber) number);
		else if (table->changes != NULL)
			TupleDescInitBuiltinEntry(columns, (AttrNumber) number, "weight", INT8OID, -1, 0);
		else
			TupleDescInitBuiltinEntry(columns, (AttrNumber) number, "is_first", BOOLOID, -1, 0);
	}
	table->row_type = record_type_create(columns, false);
	table->unpacked = rows_create(width);
	table->unpacked->ncolumns = ncolumns;
	carry_init(&table->admitted, bms_add_range(NULL, 0, ncolumns - 1), width);
	table->admitted.rows.ncolumns = ncolumns;
	if (table->changes != NULL)
	{
		table->admitted.rows.columns[ncolumns] = (Vector){palloc(VECTOR_ROWS * sizeof(Datum)), NULL};
		table->unpacked->weights = table->unpacked_weights = palloc(VECTOR_ROWS * sizeof(int64));
	}
	MemoryContextSwitchTo(caller);
}

/* Returns the rows that were admitted. */
static const Rows *
put_off_rows(GroupTable *table, const Records *keys, const Rows *rows, const Admission *admission)
{
	const Records *packed;

	if (table->row_type == NULL)
		prepare_for_rows(table, rows->ncolumns);
	for (int i = 0; table->changes != NULL && i < admission->nrefused; i++)
		table->admitted.rows.columns[rows->ncolumns].values[i] = Int64GetDatum(row_weight(rows, admission->refused[i]));
	packed = records_pack(table->row_type, carry_selected(&table->admitted, rows, admission->refused, admission->nrefused)->columns,
						  admission->nrefused);
	for (int i = 0; i < admission->nrefused; i++)
		spool_input(table, keys->hashes[admission->refused[i]], KEY_OF_ROW, packed->items[i]);
	return carry_rows(&table->admitted, rows, admission->rows, admission->count);
}

static pg_noinline void
add_weighted(GroupTable *table, const Records *keys, const Rows *rows, Admission *admission)
{
	Bytes admitted[VECTOR_ROWS];

	for (int i = 0; admission->nrefused > 0 && i < admission->count; i++)
		admitted[i] = keys->items[admission->rows[i]];
	group_changes_add(table->changes, admission->live, admission->nrefused > 0 ? admitted : keys->items, rows);
}

void
group_table_add_rows(GroupTable *table, const Rows *rows)
{
	const Records *keys;
	Admission admission;

	if (table->changes == NULL && admit_all(table, rows->columns, rows->count, admission.live))
	{
		aggregate_set_accumulate(table->spec->set, admission.live, rows);
		return;
	}
	keys = records_pack(table->key_type, rows->columns, rows->count);
	admit(table, keys, &admission);
	if (admission.nrefused > 0)
		rows = put_off_rows(table, keys, rows, &admission);
	if (admission.count > 0 && table->changes != NULL)
		add_weighted(table, keys, rows, &admission);
	else if (admission.count > 0)
		aggregate_set_accumulate(table->spec->set, admission.live, rows);
	if (table->is_closed)
		group_table_shed(table);
}

static void
add_states(GroupTable *table, const Records *keys, char **states)
{
	Admission admission;
	char *selected[VECTOR_ROWS];

	admit(table, keys, &admission);
	if (admission.nrefused > 0)
	{
		Bytes stored[VECTOR_ROWS];

		for (int i = 0; i < admission.nrefused; i++)
			selected[i] = states[admission.refused[i]];
		aggregate_set_store(table->spec->set, selected, admission.nrefused, stored);
		for (int i = 0; i < admission.nrefused; i++)
			put_off(table, keys, admission.refused[i], stored[i]);
		for (int i = 0; i < admission.count; i++)
			selected[i] = states[admission.rows[i]];
		states = selected;
	}
	aggregate_set_merge(table->spec->set, admission.live, states, admission.count);
}

void
group_table_add_states(GroupTable *table, const Vector *key_columns, char **states, int count)
{
	char *live[VECTOR_ROWS];

	if (admit_all(table, key_columns, count, live))
		aggregate_set_merge(table->spec->set, live, states, count);
	else
		add_states(table, records_pack(table->key_type, key_columns, count), states);
}

static void
touch(GroupTable *table, const Records *keys)
{
	Admission admission;

	admit(table, keys, &admission);
	for (int i = 0; i < admission.nrefused; i++)
		put_off(table, keys, admission.refused[i], (Bytes){0});
}

void
group_table_touch(GroupTable *table, const Vector *key_columns)
{
	touch(table, records_pack(table->key_type, key_columns, 1));
}

/* Leaves their keys in the output's rows. */
static pg_noinline void
save_groups(GroupTable *table, const Records *keys, char **live)
{
	StateStore *store = table->state->stores[0];
	Vector *key_columns = table->output->rows->columns;
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];

	CHECK_FOR_INTERRUPTS();
	records_unpack(table->key_type, keys->items, keys->count, key_columns);
	for (int row = 0; row < keys->count; row++)
		expiries[row] = expiry_of(&table->spec->expiry, key_columns, row);
	aggregate_set_store(table->spec->set, live, keys->count, values);
	store->methods->put(store, &(StateEntries){.keys = *keys, .values = values, .expiries = expiries});
}

static void
forget_groups(GroupTable *table)
{
	key_table_reset(table->groups);
	aggregate_set_reset(table->spec->set);
	table->closed_at_bytes = scratch_measure_anew(table->scratch);
}

void
group_table_write_back(GroupTable *table)
{
	int64 count = key_table_count(table->groups);
	char *live[VECTOR_ROWS];

	for (int64 first = 0; first < count; first += VECTOR_ROWS)
	{
		const Records *keys = key_table_read(table->groups, first, live);

		if (table->changes != NULL)
			group_changes_put_aside(table->changes, keys, live);
		else
			save_groups(table, keys, live);
		for (int row = 0; row < keys->count; row++)
			put_off(table, keys, row, (Bytes){0});
	}
	if (count > 0)
		forget_groups(table);
}

void
group_table_shed(GroupTable *table)
{
	int64 count = key_table_count(table->groups);
	int64 allowed = allowed_bytes(table);
	int64 held = held_bytes(table);

	/* A group that is alone in its partition must fit. */
	if (held <= Max(table->closed_at_bytes, allowed) + allowed / 4 || (count > 0 && !table->is_closed) ||
		(count == 1 && table->level > 0))
		return;
	if (count > 0)
		group_table_write_back(table);
	else
		forget_groups(table);
}

static inline SpooledKind
spooled_kind(const SpoolItems *items, int index)
{
	if (items->values[index].data == NULL)
		return SPOOLED_KEY;
	return items->keys.items[index].length == KEY_OF_ROW.length ? SPOOLED_ROW : SPOOLED_STATE;
}

/* Takes spooled items from "first" on, while they are of one kind, and returns where it stopped. */
static pg_noinline int
take_spooled(GroupTable *table, const SpoolItems *items, int first)
{
	const Bytes *inputs = items->values + first;
	Records keys = {0, items->keys.items + first, items->keys.hashes + first};
	SpooledKind kind = spooled_kind(items, first);
	char *states[VECTOR_ROWS];

	while (first + keys.count < items->keys.count && spooled_kind(items, first + keys.count) == kind)
		keys.count++;

	if (kind == SPOOLED_KEY)
		touch(table, &keys);
	else if (kind == SPOOLED_STATE)
	{
		group_output_load(table->output, inputs, keys.count, states);
		add_states(table, &keys, states);
	}
	else
	{
		records_unpack(table->row_type, inputs, keys.count, table->unpacked->columns);
		table->unpacked->count = keys.count;
		for (int i = 0; table->changes != NULL && i < keys.count; i++)
			table->unpacked_weights[i] = DatumGetInt64(table->unpacked->columns[table->unpacked->ncolumns].values[i]);
		group_table_add_rows(table, table->unpacked);
	}
	group_table_shed(table);
	return first + keys.count;
}

static void
take_partition(GroupTable *table, Spool *partition)
{
	instr_time start = stopwatch_start();
	const SpoolItems *items;

	while ((items = spool_read(partition)) != NULL)
	{
		for (int next = 0; next < items->keys.count;)
			next = take_spooled(table, items, next);
	}
	table->state->metrics.updates_ms += stopwatch_ms(start);
}

static pg_noinline void
output_changes(GroupTable *table)
{
	char *live[VECTOR_ROWS];

	(void) scratch_measure(table->scratch);
	for (int64 first = 0; first < key_table_count(table->groups); first += VECTOR_ROWS)
		group_changes_output(table->changes, key_table_read(table->groups, first, live), live);
	forget_groups(table);
}

static pg_noinline void
output_groups(GroupTable *table)
{
	OperatorMetrics *metrics = &table->state->metrics;
	char *live[VECTOR_ROWS];

	(void) scratch_measure(table->scratch);
	metrics->rows_updated += key_table_count(table->groups);
	for (int64 first = 0; first < key_table_count(table->groups); first += VECTOR_ROWS)
	{
		const Records *keys = key_table_read(table->groups, first, live);
		instr_time start = stopwatch_start();

		save_groups(table, keys, live);
		metrics->updates_ms += stopwatch_ms(start);
		group_output_supersede(table->output, keys->count);
		if (table->spec->emission == EMIT_CHANGED)
			group_output_live(table->output, live, keys->count);
		else if (table->spec->replays_early)
			group_output_replay(table->output, live, keys->count);
	}
	forget_groups(table);
}

void
group_table_finish(GroupTable *table)
{
	Spool *partitions[PARTITIONS];

	/* A table that is still open may have taken keys back that also wait in a partition. */
	if (table->has_partitions && !table->is_closed)
		group_table_write_back(table);
	if (table->changes != NULL)
		output_changes(table);
	else
		output_groups(table);
	table->is_closed = false;
	if (!table->has_partitions)
		return;

	memcpy(partitions, table->partitions, sizeof(partitions));
	memset(table->partitions, 0, sizeof(partitions));
	table->has_partitions = false;
	table->level++;
	for (int i = 0; i < PARTITIONS; i++)
	{
		if (partitions[i] == NULL)
			continue;
		take_partition(table, partitions[i]);
		group_table_finish(table);
	}
	table->level--;
}
