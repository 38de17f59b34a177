/*
 * Groups of weighted rows, and their changes.
 *
 * A group's old row is not stored, but computed again from its old state.  So a
 * live group remembers the bytes that it had when the batch began, and takes them
 * along if it must go back to the store before the batch ends.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "operator/aggregates/subtracting.h"
#include "operator/aggregates/tally.h"
#include "operator/group_changes.h"
#include "operator/stateful.h"
#include "runtime/stored_format.h"

/* The count of rows, the key's spellings if it can have several, and the set's stored state. */
#define FORMAT_WEIGHTED 32

/* The length of the group's bytes before the batch, those bytes, and then its bytes now.  Never committed. */
#define FORMAT_PUT_ASIDE 33

typedef struct GroupHead
{
	int64 nrows;
	Bytes before; /* NULL data for a new group */
	bool is_stored;
	Tally spellings;
} GroupHead;

/* The rows that a vector of groups had before the batch, or has after it. */
typedef struct Version
{
	AggregateSet *set;
	bool exists[VECTOR_ROWS];
	char *live[VECTOR_ROWS];
	Bytes keys[VECTOR_ROWS];
	Vector *results; /* the set's, then those of the kept aggregates */
	Rows rows;
	int64 weights[VECTOR_ROWS];
} Version;

struct GroupChanges
{
	const AggregateSpec *spec;
	OperatorState *state;
	RowConsumer *output;
	RecordType *key_type;
	bool has_spellings;
	Size head_offset;
	MemoryContext vector_memory;
	Version before;
	Version after;
	Vector *key_columns;
	Carry changed;
};

static inline GroupHead *
head_of(const GroupChanges *changes, char *live)
{
	return (GroupHead *) (live + changes->head_offset);
}

Size
group_changes_size(void)
{
	return MAXALIGN(sizeof(GroupHead));
}

static void
version_init(Version *version, const AggregateSpec *spec, AggregateSet *set, int64 weight)
{
	int nkeys = spec->key->natts;

	version->set = set;
	version->results = rows_create(spec->naggregates)->columns;
	version->rows = (Rows){.ncolumns = nkeys + spec->naggregates, .columns = palloc((nkeys + spec->naggregates) * sizeof(Vector))};
	for (int key = 0; key < nkeys; key++)
		version->rows.columns[key] = vector_create();
	for (int row = 0; row < VECTOR_ROWS; row++)
		version->weights[row] = weight;
	version->rows.weights = weight != 1 ? version->weights : NULL;
}

void
group_changes_init(const AggregateSpec *spec, OperatorState *state, RowConsumer *output)
{
	GroupChanges *changes = palloc0(sizeof(GroupChanges));
	WeightedAggregates *weighted = spec->weighted;

	changes->spec = spec;
	changes->state = state;
	changes->output = output;
	changes->key_type = record_type_create(spec->key, true);
	changes->has_spellings = !record_type_is_bytewise(changes->key_type);
	changes->head_offset = MAXALIGN(aggregate_set_live_size(spec->set));
	changes->vector_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming group changes", ALLOCSET_DEFAULT_SIZES);
	version_init(&changes->before, spec, aggregate_set_create_weighted(weighted->in_set), -1);
	version_init(&changes->after, spec, spec->set, 1);
	changes->key_columns = rows_create(spec->key->natts)->columns;
	carry_init_all(&changes->changed, spec->key->natts + spec->naggregates);
	weighted->changes = changes;
	if (weighted->others != NIL)
		weighted->kept = kept_create(weighted->others, spec->input, spec->key->natts, weighted->use_native, state);
}

/* Returns the set's stored state. */
static Bytes
read_head(GroupChanges *changes, GroupHead *head, Bytes stored, MemoryContext memory)
{
	StringInfoData in = reader_of(stored.data, stored.length);

	stored_format_check("the state of a maintained group", get_count(&in), FORMAT_WEIGHTED);
	head->nrows = get_count(&in);
	if (changes->has_spellings)
		tally_read(&head->spellings, changes->key_type, &in, memory);
	return (Bytes){in.data + in.cursor, in.len - in.cursor};
}

/* Returns the group's bytes now. */
static Bytes
remember_before(GroupHead *head, Bytes stored, MemoryContext memory)
{
	StringInfoData in = reader_of(stored.data, stored.length);
	Bytes before = stored;

	if (get_count(&in) == FORMAT_PUT_ASIDE)
	{
		int64 length = get_count(&in);

		before = (Bytes){get_bytes(&in, length), (uint32) length};
		stored = (Bytes){in.data + in.cursor, in.len - in.cursor};
	}
	if (before.length > 0)
		head->before = (Bytes){memcpy(MemoryContextAlloc(memory, before.length), before.data, before.length), before.length};
	head->is_stored = true;
	return stored;
}

static MemoryContext
begin_vector(GroupChanges *changes)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(changes->vector_memory);
	return MemoryContextSwitchTo(changes->vector_memory);
}

void
group_changes_load(GroupChanges *changes, char **live, const Bytes *stored, int count)
{
	MemoryContext memory = aggregate_set_batch_memory(changes->spec->set);
	MemoryContext caller = begin_vector(changes);
	Bytes states[VECTOR_ROWS];

	for (int i = 0; i < count; i++)
	{
		GroupHead *head = head_of(changes, live[i]);

		states[i] = stored[i].data == NULL ? stored[i] : read_head(changes, head, remember_before(head, stored[i], memory), memory);
	}
	MemoryContextSwitchTo(caller);
	aggregate_set_load(changes->spec->set, live, states, count);
}

void
group_changes_add(GroupChanges *changes, char **live, const Bytes *keys, const Rows *rows)
{
	MemoryContext memory = aggregate_set_batch_memory(changes->spec->set);

	for (int row = 0; row < rows->count; row++)
	{
		GroupHead *head = head_of(changes, live[row]);

		head->nrows = weight_sum(head->nrows, row_weight(rows, row));
	}
	for (int row = 0; changes->has_spellings && row < rows->count; row++)
		tally_add(&head_of(changes, live[row])->spellings, keys[row], row_weight(rows, row), memory);
	aggregate_set_accumulate(changes->spec->set, live, rows);
}

/* Gives the entries' values, in the current context. */
static void
write_groups(GroupChanges *changes, char **live, int count, bool puts_aside, Bytes *values)
{
	StringInfoData out;

	aggregate_set_store(changes->spec->set, live, count, values);
	initStringInfo(&out);
	for (int i = 0; i < count; i++)
	{
		const GroupHead *head = head_of(changes, live[i]);

		resetStringInfo(&out);
		if (puts_aside)
		{
			put_unsigned(&out, FORMAT_PUT_ASIDE);
			put_unsigned(&out, head->before.length);
			if (head->before.data != NULL)
				appendBinaryStringInfo(&out, head->before.data, (int) head->before.length);
		}
		put_unsigned(&out, FORMAT_WEIGHTED);
		put_remaining(&out, head->nrows);
		if (changes->has_spellings)
			tally_write(&head->spellings, changes->key_type, &out);

		char *value = palloc((Size) out.len + values[i].length);

		bytes_copy(value, (Bytes){out.data, out.len});
		bytes_copy(value + out.len, values[i]);
		values[i] = (Bytes){value, out.len + values[i].length};
	}
}

static void
put_groups(GroupChanges *changes, const Records *keys, Bytes *values, bool are_new)
{
	StateStore *store = changes->state->stores[0];
	int64 expiries[VECTOR_ROWS];

	for (int i = 0; i < keys->count; i++)
		expiries[i] = STATE_NEVER_EXPIRES;
	if (keys->count > 0)
		store->methods->put(store, &(StateEntries){.keys = *keys, .values = values, .expiries = expiries, .are_new = are_new});
}

void
group_changes_put_aside(GroupChanges *changes, const Records *keys, char **live)
{
	MemoryContext caller = begin_vector(changes);
	Bytes values[VECTOR_ROWS];

	write_groups(changes, live, keys->count, true, values);
	MemoryContextSwitchTo(caller);
	put_groups(changes, keys, values, false);
}

/* A grouping by nothing has its row even when it has no input. */
static bool
always_exists(const GroupChanges *changes, int row)
{
	const AggregateSpec *spec = changes->spec;

	if (spec->grouping_sets == NIL)
		return spec->key->natts == 0;
	return bms_is_empty(list_nth(spec->grouping_sets, DatumGetInt32(changes->key_columns[spec->key->natts - 1].values[row])));
}

static pg_noinline void
save_groups(GroupChanges *changes, const Records *keys, char **live, Bytes *values)
{
	StateStore *store = changes->state->stores[0];
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Records subset = {.items = items, .hashes = hashes};
	uint16 staying[VECTOR_ROWS] = {0};
	uint16 leaving[VECTOR_ROWS] = {0};
	int nstaying = 0;
	int nleaving = 0;
	bool are_new = true;

	for (int row = 0; row < keys->count; row++)
	{
		bool is_stored = head_of(changes, live[row])->is_stored;

		if (changes->after.exists[row])
		{
			values[nstaying] = values[row];
			staying[nstaying++] = row;
			are_new &= !is_stored;
		}
		else if (is_stored)
			leaving[nleaving++] = row;
	}
	records_select(keys, staying, nstaying, &subset);
	put_groups(changes, &subset, values, are_new);
	records_select(keys, leaving, nleaving, &subset);
	if (nleaving > 0)
		store->methods->remove(store, &subset, NULL);
	changes->state->metrics.rows_updated += nstaying;
	changes->state->metrics.rows_removed += nleaving;
}

/* Makes "before" the groups that these values hold, in the current context. */
static void
load_before(GroupChanges *changes, const Bytes *stored, int count)
{
	Version *before = &changes->before;
	Size size = changes->head_offset + group_changes_size();
	char *groups = palloc0(count * size);
	Bytes states[VECTOR_ROWS];

	aggregate_set_reset(before->set);
	for (int row = 0; row < count; row++)
	{
		before->live[row] = groups + row * size;
		before->exists[row] = stored[row].data != NULL;
		states[row] = before->exists[row] ? read_head(changes, head_of(changes, before->live[row]), stored[row], CurrentMemoryContext) : stored[row];
	}
	aggregate_set_load(before->set, before->live, states, count);
}

/* The key is spelled as the oldest spelling that some row still has. */
static void
finalize_version(GroupChanges *changes, Version *version, const Records *keys)
{
	for (int row = 0; row < keys->count; row++)
	{
		Bytes spelling = changes->has_spellings ? tally_first(&head_of(changes, version->live[row])->spellings) : (Bytes){0};

		version->keys[row] = spelling.data != NULL ? spelling : keys->items[row];
	}
	records_unpack(changes->key_type, version->keys, keys->count, version->rows.columns);
	aggregate_set_finalize(version->set, version->live, keys->count, version->results);
	version->rows.count = keys->count;
}

static void
add_kept_results(GroupChanges *changes, int count)
{
	const WeightedAggregates *weighted = changes->spec->weighted;
	int first = list_length(weighted->in_set);
	int nkeys = changes->spec->key->natts;

	if (weighted->kept != NULL)
	{
		bool is_gone[VECTOR_ROWS];

		for (int row = 0; row < count; row++)
			is_gone[row] = !changes->after.exists[row];
		kept_update(weighted->kept, changes->key_columns, count, is_gone, changes->before.results + first, changes->after.results + first);
	}
	for (int i = 0; i < changes->spec->naggregates; i++)
	{
		changes->before.rows.columns[nkeys + i] = changes->before.results[weighted->places[i]];
		changes->after.rows.columns[nkeys + i] = changes->after.results[weighted->places[i]];
	}
}

static bool
is_unchanged(const GroupChanges *changes, int row)
{
	const AggregateSpec *spec = changes->spec;

	if (!changes->before.exists[row] || !changes->after.exists[row] || !record_identical(changes->before.keys[row], changes->after.keys[row]))
		return false;
	for (int column = spec->key->natts; column < changes->after.rows.ncolumns; column++)
	{
		const Vector *before = &changes->before.rows.columns[column];
		const Vector *after = &changes->after.rows.columns[column];
		Form_pg_attribute type = TupleDescAttr(spec->weighted->output, column);

		if (vector_is_null(before, row) != vector_is_null(after, row) ||
			(!vector_is_null(after, row) && !datum_image_eq(before->values[row], after->values[row], type->attbyval, type->attlen)))
			return false;
	}
	return true;
}

static void
output_version(GroupChanges *changes, const Version *version, const bool *unchanged)
{
	uint16 selected[VECTOR_ROWS];
	int count = 0;

	for (int row = 0; row < version->rows.count; row++)
	{
		selected[count] = row;
		count += version->exists[row] && !unchanged[row];
	}
	if (count > 0)
		rows_push(changes->output, carry_selected(&changes->changed, &version->rows, selected, count));
}

void
group_changes_output(GroupChanges *changes, const Records *keys, char **live)
{
	instr_time start = stopwatch_start();
	MemoryContext caller = begin_vector(changes);
	Bytes *values = palloc(keys->count * sizeof(Bytes));
	bool unchanged[VECTOR_ROWS] = {false};

	records_unpack(changes->key_type, keys->items, keys->count, changes->key_columns);
	for (int row = 0; row < keys->count; row++)
	{
		const GroupHead *head = head_of(changes, live[row]);

		changes->after.live[row] = live[row];
		changes->after.exists[row] = head->nrows != 0 || always_exists(changes, row);
		values[row] = head->before;
	}
	load_before(changes, values, keys->count);
	write_groups(changes, live, keys->count, false, values);
	MemoryContextSwitchTo(caller);

	save_groups(changes, keys, live, values);
	finalize_version(changes, &changes->before, keys);
	finalize_version(changes, &changes->after, keys);
	add_kept_results(changes, keys->count);
	for (int row = 0; row < keys->count; row++)
		unchanged[row] = is_unchanged(changes, row);
	changes->state->metrics.updates_ms += stopwatch_ms(start);

	output_version(changes, &changes->before, unchanged);
	output_version(changes, &changes->after, unchanged);
	aggregate_set_reset(changes->before.set);
	MemoryContextReset(changes->vector_memory);
}

void
group_changes_show(GroupChanges *changes, const StateEntries *entries, Vector *columns)
{
	Version *shown = &changes->before;
	MemoryContext caller = begin_vector(changes);
	int nkeys = changes->spec->key->natts;

	load_before(changes, entries->values, entries->keys.count);
	MemoryContextSwitchTo(caller);
	finalize_version(changes, shown, &entries->keys);
	memcpy(columns, shown->rows.columns, nkeys * sizeof(Vector));
	for (int row = 0; row < entries->keys.count; row++)
	{
		columns[nkeys].values[row] = Int64GetDatum(head_of(changes, shown->live[row])->nrows);
		columns[nkeys].nulls[row] = false;
	}
	memcpy(columns + nkeys + 1, shown->results, list_length(changes->spec->weighted->in_set) * sizeof(Vector));
}
