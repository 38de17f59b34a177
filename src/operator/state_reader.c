/*
 * What each operator's entries mean, as columns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "operator/join.h"
#include "operator/state_reader.h"
#include "runtime/damage.h"

typedef struct Reader
{
	StateReader base;
	RecordType *key_type;
	Datum label; /* a text that is the same in all rows */

	AggregateSet *set;
	Size live_size;
	char *live_states;

	RecordType *row_type;
	bool knows_matches;
} Reader;

static Reader *
reader_create(const OperatorState *state, int store, TupleDesc key, TupleDesc value,
			  void (*read)(StateReader *, const StateEntries *, int))
{
	Reader *reader = palloc0(sizeof(Reader));

	reader->base = (StateReader){
		.store_name = state->store_names[store],
		.schema = state->schemas[store],
		.key = CreateTupleDescCopy(key),
		.value = value,
		.rows = rows_create(key->natts + value->natts),
		.read = read,
	};
	reader->key_type = record_type_create(state->schemas[store].key, true);
	return reader;
}

static TupleDesc
one_column(const char *name, Oid type)
{
	TupleDesc columns = CreateTemplateTupleDesc(1);

	TupleDescInitBuiltinEntry(columns, 1, name, type, -1, 0);
	return columns;
}

/* Returns the value's columns. */
static Vector *
read_keys(StateReader *self, const StateEntries *entries)
{
	self->rows->count = entries->keys.count;
	records_unpack(((Reader *) self)->key_type, entries->keys.items, entries->keys.count, self->rows->columns);
	return self->rows->columns + self->key->natts;
}

static void
set_cell(Vector *column, int row, Datum value, bool isnull)
{
	column->values[row] = isnull ? (Datum) 0 : value;
	column->nulls[row] = isnull;
}

static void
read_groups(StateReader *self, const StateEntries *entries, int column)
{
	Reader *reader = (Reader *) self;
	Vector *results = read_keys(self, entries);
	int count = entries->keys.count;
	int aggregate = column - self->key->natts;
	char *live[VECTOR_ROWS];

	/* A session's position is its end, then its start, which are its last two keys. */
	for (int row = 0; row < count && self->schema.ordered; row++)
	{
		set_cell(results - 2, row, TimestampGetDatum(entries->positions[row].minor), false);
		set_cell(results - 1, row, TimestampGetDatum(entries->positions[row].major), false);
	}
	if (column != ALL_COLUMNS && aggregate < 0)
		return;

	memset(reader->live_states, 0, count * reader->live_size);
	for (int row = 0; row < count; row++)
		live[row] = reader->live_states + row * reader->live_size;
	aggregate_set_load(reader->set, live, entries->values, count);
	if (column == ALL_COLUMNS)
		aggregate_set_finalize(reader->set, live, count, results);
	else
		aggregate_set_finalize_range(reader->set, aggregate, aggregate + 1, live, count, results);
}

static void
release_groups(StateReader *self)
{
	aggregate_set_reset(((Reader *) self)->set);
}

StateReader *
group_reader_create(const OperatorState *state, const AggregateSpec *spec, TupleDesc columns)
{
	Reader *reader = reader_create(state, 0, spec->key, column_range(columns, spec->key->natts, spec->naggregates), read_groups);

	reader->base.release = release_groups;
	reader->set = spec->set;
	reader->live_size = MAXALIGN(aggregate_set_live_size(spec->set));
	reader->live_states = palloc(VECTOR_ROWS * reader->live_size);
	return &reader->base;
}

static void
read_seen_keys(StateReader *self, const StateEntries *entries, int column)
{
	Vector *values = read_keys(self, entries);

	for (int row = 0; row < entries->keys.count && self->value->natts > 0; row++)
		set_cell(values, row, ((Reader *) self)->label, false);
}

StateReader *
key_reader_create(const OperatorState *state, int store, const char *aggregate)
{
	TupleDesc value = aggregate != NULL ? one_column("distinct_input_of", TEXTOID) : CreateTemplateTupleDesc(0);
	Reader *reader = reader_create(state, store, state->schemas[store].key, value, read_seen_keys);

	if (aggregate != NULL)
		reader->label = CStringGetTextDatum(aggregate);
	return &reader->base;
}

enum
{
	JOIN_COLUMN_SIDE,
	JOIN_COLUMN_MATCHED,
	JOIN_COLUMN_ROW
};

static void
read_join_rows(StateReader *self, const StateEntries *entries, int column)
{
	Reader *reader = (Reader *) self;
	Vector *values = read_keys(self, entries);

	records_unpack(reader->row_type, entries->values, entries->keys.count, values + JOIN_COLUMN_ROW);
	for (int row = 0; row < entries->keys.count; row++)
	{
		set_cell(&values[JOIN_COLUMN_SIDE], row, reader->label, false);
		set_cell(&values[JOIN_COLUMN_MATCHED], row, BoolGetDatum(entries->positions[row].minor & HAS_MATCHED), !reader->knows_matches);
	}
}

StateReader *
join_reader_create(const OperatorState *state, int side, JoinType type)
{
	TupleDesc row = state->schemas[side].value;
	TupleDesc value = CreateTemplateTupleDesc(JOIN_COLUMN_ROW + row->natts);

	TupleDescInitBuiltinEntry(value, JOIN_COLUMN_SIDE + 1, "join_side", TEXTOID, -1, 0);
	TupleDescInitBuiltinEntry(value, JOIN_COLUMN_MATCHED + 1, "matched", BOOLOID, -1, 0);
	for (int number = 1; number <= row->natts; number++)
		TupleDescCopyEntry(value, (AttrNumber) (JOIN_COLUMN_ROW + number), row, (AttrNumber) number);

	Reader *reader = reader_create(state, side, state->schemas[side].key, value, read_join_rows);

	reader->label = CStringGetTextDatum(side == LEFT_SIDE ? "left" : "right");
	reader->row_type = record_type_create(row, false);
	reader->knows_matches = join_preserves(type, side) || (type == JOIN_SEMI && side == LEFT_SIDE);
	return &reader->base;
}

static void
read_bag_rows(StateReader *self, const StateEntries *entries, int column)
{
	Reader *reader = (Reader *) self;
	Vector *values = read_keys(self, entries);

	records_unpack(reader->row_type, entries->values, entries->keys.count, values + JOIN_COLUMN_SIDE + 1);
	for (int row = 0; row < entries->keys.count; row++)
		set_cell(&values[JOIN_COLUMN_SIDE], row, reader->label, false);
}

StateReader *
weighted_join_reader_create(const OperatorState *state, int side)
{
	TupleDesc stored = state->schemas[side].value;
	TupleDesc value = CreateTemplateTupleDesc(1 + stored->natts);

	TupleDescInitBuiltinEntry(value, JOIN_COLUMN_SIDE + 1, "join_side", TEXTOID, -1, 0);
	for (int number = 1; number <= stored->natts; number++)
		TupleDescCopyEntry(value, (AttrNumber) (1 + number), stored, (AttrNumber) number);

	Reader *reader = reader_create(state, side, state->schemas[side].key, value, read_bag_rows);

	reader->label = CStringGetTextDatum(state->store_names[side]);
	reader->row_type = record_type_create(stored, false);
	return &reader->base;
}

static void
read_limit(StateReader *self, const StateEntries *entries, int column)
{
	Vector *values = read_keys(self, entries);

	for (int row = 0; row < entries->keys.count; row++)
	{
		if (entries->values[row].length != sizeof(int64))
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the stored count of a LIMIT is damaged"), errhint_damage());
		set_cell(values, row, Int64GetDatum((int64) record_word(entries->values[row], 0)), false);
	}
}

StateReader *
limit_reader_create(const OperatorState *state)
{
	return &reader_create(state, 0, state->schemas[0].key, one_column("rows_seen", INT8OID), read_limit)->base;
}
