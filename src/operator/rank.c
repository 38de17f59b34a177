/*
 * The ranking operator.  It sorts a batch's changes, and then takes each key in
 * turn: it applies them to the key's tree, and settles which rows are shown.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/change_sorter.h"
#include "operator/rank_tree.h"
#include "operator/stateful.h"
#include "vector/row_buffer.h"
#include "vector/weights.h"

/* New roots, or keys that have none left, on their way to the store. */
typedef struct RootWrites
{
	int count;
	Bytes keys[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
} RootWrites;

typedef struct Rank
{
	Operator base;
	RankSpec spec;
	Scratch *scratch;
	ChangeSorter *sorter;
	RankTree *tree;
	RecordType *row_type;

	/* The key whose tree is open, with NULL data if none is.  Its changes may span vectors. */
	Bytes open_key;
	uint32 open_hash;
	MemoryContext key_memory;

	MemoryContext write_memory;
	RootWrites puts;
	RootWrites removals;
	int64 expiries[VECTOR_ROWS];

	RowBuffer *output;
	Rows *unpacked;
	Datum *values;
	bool *nulls;
} Rank;

static void
output_row(void *arg, Bytes row, int64 weight)
{
	Rank *rank = arg;

	records_unpack(rank->row_type, &row, 1, rank->unpacked->columns);
	for (int i = 0; i < rank->unpacked->ncolumns; i++)
	{
		rank->values[i] = rank->unpacked->columns[i].values[0];
		rank->nulls[i] = rank->unpacked->columns[i].nulls[0];
	}
	rank->values[rank->unpacked->ncolumns] = Int64GetDatum(weight);
	row_buffer_add(rank->output, rank->values, rank->nulls);
}

/* How many rows the first "places" sets of ties have. */
static int64
dense_end(Rank *rank, int64 places, int64 total)
{
	RankPoint before;
	RankPoint after = {0};

	for (int64 place = 0; place < places && after.count < total; place++)
		rank_tree_find_ties(rank->tree, after.count, &before, &after);
	return after.count;
}

/*
 * The rows that tie with the first in the range, and those that tie with the last,
 * cut a key's rows into five stretches.  Only the number shown in each is fixed.
 */
static void
settle_output(Rank *rank)
{
	RankPoint total = rank_tree_total(rank->tree);
	int64 first = rank->spec.first;
	int64 end = rank->spec.is_dense ? dense_end(rank, rank->spec.end, total.count) : Min(rank->spec.end, total.count);
	RankPoint points[] = {{0}, {0}, {0}, total, total, total};

	if (first < end && first > 0)
		rank_tree_find_ties(rank->tree, first, &points[1], &points[2]);
	if (first < end && end < total.count)
		rank_tree_find_ties(rank->tree, end - 1, &points[3], &points[4]);
	if (first < end && rank->spec.with_ties)
		end = points[4].count;
	if (points[3].count < points[2].count)
		points[3] = points[2];

	/* From the last, so that the points before it still hold. */
	for (int i = lengthof(points) - 1; i > 0; i--)
	{
		int64 overlap = Min(points[i].count, end) - Max(points[i - 1].count, first);

		rank_tree_show(rank->tree, points[i - 1], points[i], Max(overlap, 0));
	}
}

static void
close_key(Rank *rank)
{
	if (rank->open_key.data == NULL)
		return;
	settle_output(rank);

	Bytes root = rank_tree_close(rank->tree);
	RootWrites *writes = root.data != NULL ? &rank->puts : &rank->removals;
	int at = writes->count++;

	writes->keys[at] = bytes_copy_into(rank->write_memory, rank->open_key);
	writes->hashes[at] = rank->open_hash;
	if (root.data != NULL)
		writes->values[at] = bytes_copy_into(rank->write_memory, root);
	rank->open_key.data = NULL;
}

static void
write_roots(Rank *rank)
{
	StateStore *store = rank->base.state->stores[RANK_ROOTS];
	RootWrites *puts = &rank->puts;
	RootWrites *removals = &rank->removals;

	if (puts->count > 0)
		store->methods->put(store, &(StateEntries){.keys = {puts->count, puts->keys, puts->hashes}, .values = puts->values, .expiries = rank->expiries});
	if (removals->count > 0)
		store->methods->remove(store, &(Records){removals->count, removals->keys, removals->hashes}, NULL);
	puts->count = removals->count = 0;
	MemoryContextReset(rank->write_memory);
}

static void
apply_sorted(void *arg, const SortedChanges *changes)
{
	Rank *rank = arg;
	OperatorState *state = rank->base.state;
	const Records *keys = &changes->new_keys;
	const Records *records = records_pack(rank->row_type, changes->rows.columns, changes->rows.count);
	Bytes roots[VECTOR_ROWS];
	int next = 0;

	if (keys->count > 0)
		state->stores[RANK_ROOTS]->methods->get(state->stores[RANK_ROOTS], keys, roots);
	for (int row = 0; row < records->count; row++)
	{
		int64 weight = row_weight(&changes->rows, row);

		if (next < keys->count && row == changes->starts[next])
		{
			close_key(rank);
			MemoryContextReset(rank->key_memory);
			rank->open_key = bytes_copy_into(rank->key_memory, keys->items[next]);
			rank->open_hash = keys->hashes[next];
			rank_tree_open(rank->tree, rank->open_key, roots[next++]);
		}
		rank_tree_add(rank->tree, records->items[row], changes->hashes[row], weight);
		state->metrics.rows_updated += weight > 0;
		state->metrics.rows_removed += weight < 0;
	}
	scratch_measure(rank->scratch);
	write_roots(rank);
}

static void
rank_push(RowConsumer *self, const Rows *rows)
{
	Rank *rank = (Rank *) self;
	instr_time start = stopwatch_start();

	change_sorter_add(rank->sorter, rows);
	rank->base.state->metrics.updates_ms += stopwatch_ms(start);
}

static void
rank_begin(Operator *self, const BatchInfo *batch)
{
	Rank *rank = (Rank *) self;

	change_sorter_reset(rank->sorter);
	row_buffer_clear(rank->output);
	rank->open_key.data = NULL;
	rank->puts.count = rank->removals.count = 0;
}

static void
rank_finish(Operator *self, const BatchInfo *batch)
{
	Rank *rank = (Rank *) self;
	instr_time start = stopwatch_start();

	rank_tree_begin(rank->tree);
	change_sorter_drain(rank->sorter);
	close_key(rank);
	write_roots(rank);
	rank_tree_end(rank->tree);
	scratch_measure_anew(rank->scratch);
	row_buffer_flush(rank->output);
	self->state->metrics.updates_ms += stopwatch_ms(start);
}

static OperatorState *
state_create(const RankSpec *spec)
{
	OperatorState *state = operator_state_create("rank", (StateSchema){.key = leading_columns(spec->columns, spec->nkeys)});

	state->nstores = RANK_STORES;
	state->store_names[RANK_PAGES] = "pages";
	state->schemas[RANK_PAGES] = (StateSchema){.key = with_bigint_column(state->schemas[RANK_ROOTS].key, "page")};
	return state;
}

Operator *
rank_create(const RankSpec *spec, RowConsumer *output)
{
	Rank *rank = palloc0(sizeof(Rank));
	RankOrder *order = rank_order_create(spec);
	int width = spec->columns->natts;

	rank->base = (Operator){.input.push = rank_push, .output = output, .state = state_create(spec), .begin = rank_begin, .finish = rank_finish};
	rank->spec = *spec;
	rank->scratch = scratch_create();
	rank->sorter = change_sorter_create(spec, order, rank->scratch, apply_sorted, rank);
	rank->tree = rank_tree_create(order, rank->base.state, scratch_context(rank->scratch), output_row, rank);
	rank->row_type = record_type_create(spec->columns, false);
	rank->key_memory = scratch_context(rank->scratch);
	rank->write_memory = scratch_context(rank->scratch);
	for (int i = 0; i < VECTOR_ROWS; i++)
		rank->expiries[i] = STATE_NEVER_EXPIRES;
	rank->output = row_buffer_create(with_bigint_column(spec->columns, "weight"), weights_from_last_column(output));
	rank->unpacked = rows_create(width);
	rank->values = palloc((width + 1) * sizeof(Datum));
	rank->nulls = palloc0((width + 1) * sizeof(bool));
	return &rank->base;
}
