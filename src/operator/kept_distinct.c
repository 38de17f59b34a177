/*
 * DISTINCT inside aggregates that subtract.
 *
 * Each group and value has an entry that counts its rows.  The aggregates see a
 * value when its entry is made, and lose it when that is removed.  Where equal
 * values can give different results (1.0 and 1.00 in a sum), the entry counts each
 * spelling, and the aggregates see the oldest that is left.
 *
 * Arguments of one type and collation share a store, in which a number tells them apart.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "operator/aggregates/encoding.h"
#include "operator/aggregates/tally.h"
#include "operator/kept_distinct.h"
#include "operator/kept_readers.h"
#include "operator/kept_writes.h"
#include "operator/stateful.h"
#include "runtime/stored_format.h"
#include "vector/key_table.h"
#include "vector/weights.h"

#define ENTRY_FORMAT 1

/* The store for one type and collation. */
typedef struct Values
{
	Oid type;
	Oid collation;
	int store;
	RecordType *key_type;
	KeyTable *touched; /* by one vector; the payload is a Tally */
} Values;

typedef struct Argument
{
	int column;
	int filter; /* -1 for none */
	Values *values;
	bool keeps_spellings;
	RecordType *spelling_type; /* the value, or else no columns */
} Argument;

struct KeptDistinct
{
	TupleDesc input;
	int nkeys;
	int max_stores;
	List *values;
	List *arguments;
	List *aggrefs; /* without DISTINCT; they read one column for each argument */
	List *places;

	OperatorState *state;
	int totals_store;
	AggregateSet *set;
	Size live_size;
	char *live_states;
	RecordType *key_type;
	KeyTable *groups; /* of one vector; the payload is a live state */
	MemoryContext vector_memory;

	/* For each input row, the values that its group gains and loses by it. */
	Rows *gained;
	Rows *lost;
	bool is_changed[VECTOR_ROWS];
	int64 minus_ones[VECTOR_ROWS];

	Rows keyed; /* the group's keys, the argument's number, and its value */
	Carry taken;
	Datum numbers[VECTOR_ROWS];
	Vector spelling;
	Rows *finals;
};

KeptDistinct *
kept_distinct_begin(TupleDesc input, int nkeys, int max_stores)
{
	KeptDistinct *distinct = palloc0(sizeof(KeptDistinct));

	distinct->input = input;
	distinct->nkeys = nkeys;
	distinct->max_stores = max_stores;
	return distinct;
}

/* NULL if no store is left. */
static Values *
values_for(KeptDistinct *distinct, Form_pg_attribute column)
{
	Values *values;

	for (int i = 0; i < list_length(distinct->values); i++)
	{
		values = list_nth(distinct->values, i);
		if (values->type == column->atttypid && values->collation == column->attcollation)
			return values;
	}
	if (list_length(distinct->values) + 1 >= distinct->max_stores)
		return NULL;
	values = palloc(sizeof(Values));
	*values = (Values){.type = column->atttypid, .collation = column->attcollation};
	distinct->values = lappend(distinct->values, values);
	return values;
}

static int
argument_number(KeptDistinct *distinct, Argument wanted)
{
	for (int i = 0; i < list_length(distinct->arguments); i++)
	{
		Argument *argument = list_nth(distinct->arguments, i);

		if (argument->column == wanted.column && argument->filter == wanted.filter)
		{
			argument->keeps_spellings |= wanted.keeps_spellings;
			return i;
		}
	}
	distinct->arguments = lappend(distinct->arguments, memcpy(palloc(sizeof(Argument)), &wanted, sizeof(Argument)));
	return list_length(distinct->arguments) - 1;
}

bool
kept_distinct_offer(KeptDistinct *distinct, Aggref *aggref, int place)
{
	if (aggref->aggdistinct == NIL || list_length(aggref->args) != 1)
		return false;

	Aggref *plain = copyObject(aggref);
	Var *value = (Var *) linitial_node(TargetEntry, plain->args)->expr;
	const Var *filter = (const Var *) plain->aggfilter;

	plain->aggdistinct = plain->aggorder = NIL;
	plain->aggfilter = NULL;
	if (!IsA(value, Var) || value->vartype == RECORDOID || value->vartype == RECORDARRAYOID || (filter != NULL && !IsA(filter, Var)) ||
		!aggregate_set_takes_weights(plain, false))
		return false;

	Argument argument = {
		.column = value->varattno - 1,
		.filter = filter != NULL ? filter->varattno - 1 : -1,
		.values = values_for(distinct, TupleDescAttr(distinct->input, value->varattno - 1)),
		.keeps_spellings = aggref->aggfnoid != F_COUNT_ANY,
	};

	if (argument.values == NULL)
		return false;
	value->varattno = (AttrNumber) (argument_number(distinct, argument) + 1);
	distinct->aggrefs = lappend(distinct->aggrefs, plain);
	distinct->places = lappend_int(distinct->places, place);
	return true;
}

static int
add_store(OperatorState *state, const char *name, TupleDesc key)
{
	state->store_names[state->nstores] = name;
	state->schemas[state->nstores] = (StateSchema){.key = key};
	return state->nstores++;
}

static void
complete_values(KeptDistinct *distinct, Values *values, int number)
{
	AttrNumber last = (AttrNumber) (distinct->nkeys + 2);
	TupleDesc key = CreateTemplateTupleDesc(last);

	for (int column = 1; column <= distinct->nkeys; column++)
		TupleDescCopyEntry(key, (AttrNumber) column, distinct->input, (AttrNumber) column);
	TupleDescInitEntry(key, (AttrNumber) (last - 1), "argument", INT4OID, -1, 0);
	TupleDescInitEntry(key, last, "value", values->type, -1, 0);
	TupleDescInitEntryCollation(key, last, values->collation);
	values->store = add_store(distinct->state, psprintf("distinct_%d", number), key);
	values->key_type = record_type_create(key, true);
	values->touched = key_table_create(values->key_type, sizeof(Tally));
}

KeptDistinct *
kept_distinct_complete(KeptDistinct *distinct, OperatorState *state)
{
	TupleDesc key = leading_columns(distinct->input, distinct->nkeys);

	if (distinct->aggrefs == NIL)
		return NULL;
	distinct->state = state;
	distinct->totals_store = add_store(state, "distinct_totals", key);
	for (int i = 0; i < list_length(distinct->values); i++)
		complete_values(distinct, list_nth(distinct->values, i), i);
	for (int i = 0; i < list_length(distinct->arguments); i++)
	{
		Argument *argument = list_nth(distinct->arguments, i);

		if (argument->keeps_spellings && record_type_is_bytewise(record_type_create(column_range(distinct->input, argument->column, 1), true)))
			argument->keeps_spellings = false;
		argument->spelling_type = record_type_create(column_range(distinct->input, argument->column, argument->keeps_spellings), false);
	}
	distinct->set = aggregate_set_create_weighted(distinct->aggrefs);
	distinct->live_size = MAXALIGN(aggregate_set_live_size(distinct->set));
	distinct->live_states = palloc(VECTOR_ROWS * distinct->live_size);
	distinct->key_type = record_type_create(key, true);
	distinct->groups = key_table_create(distinct->key_type, distinct->live_size);
	distinct->vector_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming distinct values", ALLOCSET_DEFAULT_SIZES);
	distinct->gained = rows_create(list_length(distinct->arguments));
	distinct->lost = rows_create(list_length(distinct->arguments));
	distinct->lost->weights = distinct->minus_ones;
	for (int row = 0; row < VECTOR_ROWS; row++)
		distinct->minus_ones[row] = -1;
	distinct->keyed = (Rows){.ncolumns = key->natts + 2, .columns = palloc((key->natts + 2) * sizeof(Vector))};
	distinct->keyed.columns[key->natts] = (Vector){distinct->numbers, NULL};
	carry_init_all(&distinct->taken, distinct->keyed.ncolumns);
	distinct->spelling = vector_create();
	distinct->finals = rows_create(list_length(distinct->aggrefs));
	return distinct;
}

/* Opens an entry, which is its format and then a tally. */
static StringInfoData
entry_reader(Bytes entry)
{
	StringInfoData in = reader_of(entry.data, entry.length);

	stored_format_check("the distinct values of an aggregate", get_count(&in), ENTRY_FORMAT);
	return in;
}

/* Writes the entries to one buffer.  Those without rows have NULL data. */
static void
write_entries(const Argument *argument, char **tallies, int count, Bytes *entries)
{
	StringInfoData out;

	initStringInfo(&out);
	for (int i = 0; i < count; i++)
	{
		int start = out.len;

		put_unsigned(&out, ENTRY_FORMAT);
		tally_write((Tally *) tallies[i], argument->spelling_type, &out);
		entries[i].length = out.len - start;
	}
	for (int i = 0; i < count; i++)
	{
		entries[i].data = tally_first((Tally *) tallies[i]).data != NULL ? out.data + out.cursor : NULL;
		out.cursor += (int) entries[i].length;
	}
}

/* Shows the aggregates, at an input row, one spelling of that row's value. */
static void
note_value(KeptDistinct *distinct, int number, Rows *changes, int row, Bytes spelling)
{
	const Argument *argument = list_nth(distinct->arguments, number);

	if (spelling.data == NULL)
		return;
	if (argument->keeps_spellings)
		records_unpack(argument->spelling_type, &spelling, 1, &distinct->spelling);
	changes->columns[number].values[row] = argument->keeps_spellings ? distinct->spelling.values[0] : distinct->keyed.columns[distinct->nkeys + 1].values[row];
	changes->columns[number].nulls[row] = false;
	distinct->is_changed[row] = true;
}

/* "rows" are some of the input's, at "origins", as the store's keys. */
static void
count_values(KeptDistinct *distinct, int number, const Rows *rows, const uint16 *origins)
{
	const Argument *argument = list_nth(distinct->arguments, number);
	Values *values = argument->values;
	StateStore *store = distinct->state->stores[values->store];
	const Records *spellings = records_pack(argument->spelling_type, &rows->columns[distinct->nkeys + 1], rows->count);
	char *row_tallies[VECTOR_ROWS];
	uint16 firsts[VECTOR_ROWS];
	char *tallies[VECTOR_ROWS];
	Bytes old_entries[VECTOR_ROWS];
	Bytes new_entries[VECTOR_ROWS];
	Bytes shown[VECTOR_ROWS];

	key_table_reset(values->touched);
	(void) key_table_add(values->touched, records_pack(values->key_type, rows->columns, rows->count), row_tallies, firsts);

	const Records *keys = key_table_read(values->touched, 0, tallies);

	kept_read_copies(store, keys, old_entries);
	for (int i = 0; i < keys->count; i++)
	{
		if (old_entries[i].data != NULL)
		{
			StringInfoData in = entry_reader(old_entries[i]);

			tally_read((Tally *) tallies[i], argument->spelling_type, &in, CurrentMemoryContext);
		}
		shown[i] = tally_first((Tally *) tallies[i]);
	}
	for (int row = 0; row < rows->count; row++)
		tally_add((Tally *) row_tallies[row], spellings->items[row], row_weight(rows, row), CurrentMemoryContext);
	write_entries(argument, tallies, keys->count, new_entries);
	kept_write_changes(store, keys, old_entries, new_entries);
	for (int i = 0; i < keys->count; i++)
	{
		Bytes first = tally_first((Tally *) tallies[i]);

		*(first.data != NULL ? &distinct->state->metrics.rows_updated : &distinct->state->metrics.rows_removed) += 1;
		if (first.data == shown[i].data)
			continue;
		note_value(distinct, number, distinct->lost, origins[firsts[i]], shown[i]);
		note_value(distinct, number, distinct->gained, origins[firsts[i]], first);
	}
}

static void
clear_column(Vector *column, int count)
{
	memset(column->values, 0, count * sizeof(Datum));
	memset(column->nulls, true, count);
}

static void
count_argument(KeptDistinct *distinct, int number, const Rows *rows)
{
	const Argument *argument = list_nth(distinct->arguments, number);
	const Vector *values = &rows->columns[argument->column];
	uint16 taken[VECTOR_ROWS];
	int count = 0;

	clear_column(&distinct->gained->columns[number], rows->count);
	clear_column(&distinct->lost->columns[number], rows->count);
	for (int row = 0; row < rows->count; row++)
	{
		distinct->numbers[row] = Int32GetDatum(number);
		taken[count] = row;
		count += !vector_is_null(values, row) && (argument->filter < 0 || DatumGetBool(rows->columns[argument->filter].values[row]));
	}
	distinct->keyed.columns[distinct->nkeys + 1] = *values;
	if (count > 0)
		count_values(distinct, number, carry_selected(&distinct->taken, &distinct->keyed, taken, count), taken);
}

/* Rows that change nothing are all NULL, and may go to any group. */
static void
change_totals(KeptDistinct *distinct, const Rows *rows, const uint16 *changed, int count)
{
	StateStore *store = distinct->state->stores[distinct->totals_store];
	const Rows *keyed = carry_selected(&distinct->taken, &distinct->keyed, changed, count);
	char *changed_live[VECTOR_ROWS];
	char *row_live[VECTOR_ROWS];
	char *live[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];
	Bytes old_states[VECTOR_ROWS];
	Bytes new_states[VECTOR_ROWS];

	aggregate_set_reset(distinct->set);
	key_table_reset(distinct->groups);
	(void) key_table_add(distinct->groups, records_pack(distinct->key_type, keyed->columns, count), changed_live, added);
	for (int row = 0; row < rows->count; row++)
		row_live[row] = changed_live[0];
	for (int i = 0; i < count; i++)
		row_live[changed[i]] = changed_live[i];

	const Records *keys = key_table_read(distinct->groups, 0, live);

	kept_read_copies(store, keys, old_states);
	aggregate_set_load(distinct->set, live, old_states, keys->count);
	distinct->gained->count = distinct->lost->count = rows->count;
	aggregate_set_accumulate(distinct->set, row_live, distinct->gained);
	aggregate_set_accumulate(distinct->set, row_live, distinct->lost);
	aggregate_set_store(distinct->set, live, keys->count, new_states);
	kept_write_changes(store, keys, old_states, new_states);
}

void
kept_distinct_add(KeptDistinct *distinct, const Rows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(distinct->vector_memory);
	uint16 changed[VECTOR_ROWS];
	int count = 0;

	MemoryContextReset(distinct->vector_memory);
	memcpy(distinct->keyed.columns, rows->columns, distinct->nkeys * sizeof(Vector));
	distinct->keyed.count = rows->count;
	distinct->keyed.weights = rows->weights;
	memset(distinct->is_changed, false, rows->count);
	for (int i = 0; i < list_length(distinct->arguments); i++)
		count_argument(distinct, i, rows);
	for (int row = 0; row < rows->count; row++)
	{
		changed[count] = row;
		count += distinct->is_changed[row];
	}
	if (count > 0)
		change_totals(distinct, rows, changed, count);
	MemoryContextSwitchTo(caller);
}

void
kept_distinct_update(KeptDistinct *distinct, KeptResults *results)
{
	StateStore *store = distinct->state->stores[distinct->totals_store];
	int count = results->keys.count;
	char *live[VECTOR_ROWS];
	Bytes old_states[VECTOR_ROWS];
	Bytes new_states[VECTOR_ROWS];

	aggregate_set_reset(distinct->set);
	memset(distinct->live_states, 0, count * distinct->live_size);
	kept_read_copies(store, &results->keys, old_states);
	for (int group = 0; group < count; group++)
	{
		live[group] = distinct->live_states + group * distinct->live_size;
		new_states[group] = results->is_gone[group] ? (Bytes){0} : old_states[group];
	}
	kept_write_changes(store, &results->keys, old_states, new_states);
	aggregate_set_load(distinct->set, live, new_states, count);
	aggregate_set_finalize(distinct->set, live, count, distinct->finals->columns);
	for (int group = 0; group < count; group++)
		kept_results_set(results, group, distinct->places, distinct->finals->columns, group);
}

void
kept_distinct_end_batch(KeptDistinct *distinct)
{
	aggregate_set_reset(distinct->set);
	MemoryContextReset(distinct->vector_memory);
}

static NullableDatum
bytes_of_state(const StatePosition *position, Bytes state)
{
	return (NullableDatum){.value = Int64GetDatum(state.length)};
}

static NullableDatum
rows_of_entry(const StatePosition *position, Bytes entry)
{
	StringInfoData in = entry_reader(entry);

	return (NullableDatum){.value = Int64GetDatum(tally_stored_total(&in))};
}

List *
kept_distinct_readers(const KeptDistinct *distinct)
{
	List *readers = list_make1(kept_reader_create(distinct->state, distinct->totals_store, "state_bytes", bytes_of_state));

	for (int i = 0; i < list_length(distinct->values); i++)
		readers = lappend(readers, kept_reader_create(distinct->state, ((Values *) list_nth(distinct->values, i))->store, "copies", rows_of_entry));
	return readers;
}
