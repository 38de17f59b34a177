/*
 * Aggregates that share a bag of their input rows for each group.
 *
 * A small group is read whole whenever it is touched, and has nothing but its bag.
 * A large one has a head in a second store, which counts its entries, and may have
 * a tree there.  A batch notes the changes only of groups with a head, so its
 * notes are far smaller than the state.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "operator/aggregates/encoding.h"
#include "operator/kept_inputs.h"
#include "operator/kept_readers.h"
#include "operator/kept_sorter.h"
#include "operator/kept_tree.h"
#include "runtime/stored_format.h"
#include "vector/netting.h"

#define HEAD_POSITION (-1)
#define HEAD_FORMAT 1

/* From so many rows on, a batch changes the bag in its own order, which spares each row a search of cold memory. */
#define SORTED_BATCH_ROWS ((int64) 16 * VECTOR_ROWS)
#define LEAST_SORT_BYTES ((int64) 1024 * 1024)

struct KeptInputs
{
	RowConsumer net_rows; /* first, so that push() can cast it */
	RowConsumer unsorted_rows;
	KeptInputsSpec spec;
	OperatorState *state;
	int first_store;
	List *columns;	/* the input's that the bag holds */
	Rows projected; /* the keys, then those */
	RecordType *key_type;
	Bag *bag;
	Fold *fold;
	Rows *finals;

	Scratch *scratch;
	Netting *netting;
	int64 batch_rows;
	KeptSorter *sorter;
	KeyTable *changed; /* the payload is a BagChanges */
	MemoryContext notes;
	bool had_heads; /* before this batch */
};

/* Some of a vector's groups. */
typedef struct Chosen
{
	Records keys;
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	uint16 rows[VECTOR_ROWS];
} Chosen;

static void
choose_none(Chosen *chosen)
{
	chosen->keys = (Records){0, chosen->items, chosen->hashes};
}

static void
choose(Chosen *chosen, const Records *keys, int row)
{
	chosen->items[chosen->keys.count] = keys->items[row];
	chosen->hashes[chosen->keys.count] = keys->hashes[row];
	chosen->rows[chosen->keys.count++] = row;
}

static StateStore *
outline_store(const KeptInputs *inputs)
{
	return inputs->state->stores[inputs->first_store + 1];
}

static int64
decode_head(Bytes head)
{
	StringInfoData in = reader_of(head.data, head.length);

	stored_format_check("the inputs of an aggregate", get_count(&in), HEAD_FORMAT);
	return get_count(&in);
}

static bool
take_head(void *arg, int index, StatePosition position, Bytes value)
{
	((int64 *) arg)[index] = decode_head(value);
	return false;
}

/* Gives the entries that each group had before the batch, or 0 if it was small. */
static void
read_heads(KeptInputs *inputs, const Records *keys, int64 *entries)
{
	StateStore *store = outline_store(inputs);
	int64 positions[VECTOR_ROWS];

	for (int i = 0; i < keys->count; i++)
	{
		entries[i] = 0;
		positions[i] = HEAD_POSITION;
	}
	if (inputs->had_heads && keys->count > 0)
		store->methods->prefix_scan(store, keys, positions, positions, take_head, entries);
}

static void
write_head(KeptInputs *inputs, const Records *key, int64 entries)
{
	StateStore *store = outline_store(inputs);
	StatePosition position = {.major = HEAD_POSITION};
	StringInfoData head;

	if (entries < LARGE_GROUP_ENTRIES)
	{
		store->methods->remove(store, key, &position);
		return;
	}
	initStringInfo(&head);
	put_unsigned(&head, HEAD_FORMAT);
	put_unsigned(&head, entries);
	store->methods->put(store, &(StateEntries){*key, &position, &(Bytes){head.data, head.len}, &(int64){STATE_NEVER_EXPIRES}});
	pfree(head.data);
}

/* Gives each row's BagChanges, or NULL if its group is small. */
static void
find_large_groups(KeptInputs *inputs, const Records *keys, char **changes)
{
	Chosen unknown;
	Chosen large;
	int64 entries[VECTOR_ROWS];
	char *payloads[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	key_table_find(inputs->changed, keys, changes);
	choose_none(&unknown);
	for (int row = 0; row < keys->count; row++)
	{
		if (changes[row] == NULL)
			choose(&unknown, keys, row);
	}
	read_heads(inputs, &unknown.keys, entries);
	choose_none(&large);
	for (int i = 0; i < unknown.keys.count; i++)
	{
		if (entries[i] > 0)
			choose(&large, &unknown.keys, i);
	}

	int nadded = scratch_add_keys(inputs->changed, &large.keys, payloads, added);

	for (int i = 0; i < nadded; i++)
	{
		BagChanges *group = (BagChanges *) payloads[added[i]];

		group->entries = group->old_entries = entries[large.rows[added[i]]];
		group->is_everywhere = !inputs->spec.has_trees;
	}
	for (int i = 0; i < large.keys.count; i++)
		changes[unknown.rows[large.rows[i]]] = payloads[i];
}

static Rows
without_keys(const KeptInputs *inputs, const Rows *rows)
{
	return (Rows){rows->count, rows->ncolumns - inputs->spec.nkeys, rows->columns + inputs->spec.nkeys, rows->weights};
}

static void
change_bag(RowConsumer *self, const Rows *rows)
{
	KeptInputs *inputs = (KeptInputs *) self;
	const Records *keys = records_pack(inputs->key_type, rows->columns, rows->count);
	Rows values = without_keys(inputs, rows);
	int64 places[VECTOR_ROWS];
	char *changes[VECTOR_ROWS];

	if (!inputs->had_heads)
	{
		bag_change(inputs->bag, keys, &values, NULL, NULL);
		return;
	}
	bag_hash_rows(inputs->bag, &values, places);
	bag_change(inputs->bag, keys, &values, NULL, places);
	find_large_groups(inputs, keys, changes);

	const int8 *growth = bag_growth(inputs->bag);

	for (int row = 0; row < rows->count; row++)
	{
		BagChanges *group = (BagChanges *) changes[row];

		if (group == NULL)
			continue;
		group->entries += growth[row];
		if (growth[row] != 0 || !inputs->spec.ignores_copies)
			bag_changes_note(group, places[row], inputs->notes);
	}
	(void) scratch_measure(inputs->scratch);
}

static void
sort_by_place(RowConsumer *self, const Rows *rows)
{
	KeptInputs *inputs = (KeptInputs *) ((char *) self - offsetof(KeptInputs, unsorted_rows));
	const Records *keys = records_pack(inputs->key_type, rows->columns, rows->count);
	Rows values = without_keys(inputs, rows);
	int64 places[VECTOR_ROWS];

	bag_hash_rows(inputs->bag, &values, places);
	for (int row = 0; row < rows->count; row++)
		places[row] = (int64) ((uint64) keys->hashes[row] << 32 | (uint64) ((places[row] >> 32) - PG_INT32_MIN));
	kept_sorter_add(inputs->sorter, rows, places);
	(void) scratch_measure(inputs->scratch);
}

void
kept_inputs_add(KeptInputs *inputs, const Rows *rows)
{
	Rows *projected = &inputs->projected;
	int nkeys = inputs->spec.nkeys;

	memcpy(projected->columns, rows->columns, nkeys * sizeof(Vector));
	for (int i = 0; i < list_length(inputs->columns); i++)
		projected->columns[nkeys + i] = rows->columns[list_nth_int(inputs->columns, i)];
	projected->count = rows->count;
	projected->weights = rows->weights;
	inputs->batch_rows += rows->count;
	netting_set_limit(inputs->netting, scratch_share() / 2);
	netting_add(inputs->netting, projected);
	(void) scratch_measure(inputs->scratch);
}

void
kept_inputs_settle(KeptInputs *inputs)
{
	StateStore *store = outline_store(inputs);

	inputs->had_heads = store->methods->count(store) > 0;
	if (inputs->batch_rows < SORTED_BATCH_ROWS)
	{
		netting_drain(inputs->netting, &inputs->net_rows);
		return;
	}
	kept_sorter_begin(inputs->sorter, Max(scratch_share() / 2, LEAST_SORT_BYTES));
	netting_drain(inputs->netting, &inputs->unsorted_rows);
	kept_sorter_drain(inputs->sorter, &inputs->net_rows);
}

static void
set_results(KeptInputs *inputs, KeptResults *results, char **live, const uint16 *groups, int count)
{
	aggregate_set_finalize(fold_set(inputs->fold), live, count, inputs->finals->columns);
	for (int i = 0; i < count; i++)
		kept_results_set(results, groups[i], inputs->spec.places, inputs->finals->columns, i);
}

static char **
fold_groups(KeptInputs *inputs, const Records *keys, int64 limit, int64 *entries)
{
	char **live = fold_begin(inputs->fold, keys->count);
	int64 low[VECTOR_ROWS];
	int64 high[VECTOR_ROWS];

	for (int i = 0; i < keys->count; i++)
	{
		low[i] = PG_INT64_MIN;
		high[i] = PG_INT64_MAX;
	}
	fold_ranges(inputs->fold, keys, low, high, limit, entries);
	return live;
}

static void
count_entries(void *arg, const BagEntries *entries)
{
	*(int64 *) arg += entries->rows.count;
}

/* For a group that was large, or has become so.  Returns false if it is small now, and so has no results yet. */
static bool
update_large_group(KeptInputs *inputs, KeptResults *results, uint16 group, BagChanges *changes)
{
	Records key = {1, &results->keys.items[group], &results->keys.hashes[group]};
	bool is_counted = changes->old_entries > 0;
	char *live = NULL;

	if (inputs->spec.has_trees)
	{
		if (!is_counted)
			bag_scan(inputs->bag, &key, count_entries, &changes->entries);
		live = kept_tree_refresh(&(TreeGroup){outline_store(inputs), inputs->fold, key.items[0], key.hashes[0]}, changes);
	}
	else if (!is_counted || changes->entries >= LARGE_GROUP_ENTRIES)
		live = fold_groups(inputs, &key, PG_INT64_MAX, &changes->entries)[0];
	if (live != NULL)
		set_results(inputs, results, &live, &group, 1);
	if (changes->entries != changes->old_entries)
		write_head(inputs, &key, changes->entries);
	return changes->entries >= LARGE_GROUP_ENTRIES;
}

static void
update_small_groups(KeptInputs *inputs, KeptResults *results, const Chosen *groups)
{
	int64 entries[VECTOR_ROWS];
	char **live = fold_groups(inputs, &groups->keys, LARGE_GROUP_ENTRIES, entries);
	char *whole[VECTOR_ROWS];
	uint16 rows[VECTOR_ROWS];
	int count = 0;

	for (int i = 0; i < groups->keys.count; i++)
	{
		whole[count] = live[i];
		rows[count] = groups->rows[i];
		count += entries[i] < LARGE_GROUP_ENTRIES;
	}
	set_results(inputs, results, whole, rows, count);
	for (int i = 0; i < groups->keys.count; i++)
	{
		if (entries[i] == LARGE_GROUP_ENTRIES)
			(void) update_large_group(inputs, results, groups->rows[i], &(BagChanges){.is_everywhere = true});
	}
}

void
kept_inputs_update(KeptInputs *inputs, KeptResults *results)
{
	const Records *keys = &results->keys;
	char *changes[VECTOR_ROWS];
	int64 old_entries[VECTOR_ROWS];
	Chosen small;

	key_table_find(inputs->changed, keys, changes);
	read_heads(inputs, keys, old_entries);
	choose_none(&small);
	for (int group = 0; group < keys->count; group++)
	{
		bool is_large = old_entries[group] > 0;

		if (changes[group] != NULL)
			is_large = update_large_group(inputs, results, group, (BagChanges *) changes[group]);
		if (!is_large && !results->is_gone[group])
			choose(&small, keys, group);
	}
	if (small.keys.count > 0)
		update_small_groups(inputs, results, &small);
}

void
kept_inputs_end_batch(KeptInputs *inputs)
{
	aggregate_set_reset(fold_set(inputs->fold));
	netting_reset(inputs->netting);
	inputs->batch_rows = 0;
	key_table_reset(inputs->changed);
	MemoryContextReset(inputs->notes);
	(void) scratch_measure_anew(inputs->scratch);
}

/* A tree's partial results mean nothing to a reader, and show as NULL. */
static NullableDatum
entries_in_head(const StatePosition *position, Bytes value)
{
	if (position->major != HEAD_POSITION)
		return (NullableDatum){.isnull = true};
	return (NullableDatum){.value = Int64GetDatum(decode_head(value))};
}

List *
kept_inputs_readers(const KeptInputs *inputs)
{
	return list_make2(kept_reader_create(inputs->state, inputs->first_store, NULL, NULL),
					  kept_reader_create(inputs->state, inputs->first_store + 1, "entries", entries_in_head));
}

/* Has the Vars read the bag's columns, which it lists as they come. */
static bool
renumber_columns(Node *node, void *arg)
{
	List **columns = arg;

	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, renumber_columns, columns);

	Var *var = (Var *) node;
	int column = var->varattno - 1;

	*columns = list_append_unique_int(*columns, column);
	for (var->varattno = 1; list_nth_int(*columns, var->varattno - 1) != column;)
		var->varattno++;
	return false;
}

KeptInputs *
kept_inputs_create(const KeptInputsSpec *spec, OperatorState *state)
{
	KeptInputs *inputs = palloc0(sizeof(KeptInputs));
	List *aggrefs = copyObject(spec->aggrefs);

	(void) renumber_columns((Node *) aggrefs, &inputs->columns);

	int ncolumns = list_length(inputs->columns);
	TupleDesc key = leading_columns(spec->input, spec->nkeys);
	TupleDesc projected = CreateTemplateTupleDesc(spec->nkeys + ncolumns);
	AggregateSet *set = aggregate_set_create(aggrefs, spec->use_native);
	Copies copies = spec->has_trees ? COPIES_DOUBLED : COPIES_REPEATED;

	for (int i = 0; i < projected->natts; i++)
		TupleDescCopyEntry(projected, (AttrNumber) (i + 1), spec->input, (AttrNumber) (1 + (i < spec->nkeys ? i : list_nth_int(inputs->columns, i - spec->nkeys))));
	inputs->net_rows.push = change_bag;
	inputs->unsorted_rows.push = sort_by_place;
	inputs->spec = *spec;
	inputs->state = state;
	inputs->first_store = state->nstores;
	inputs->projected = (Rows){.ncolumns = projected->natts, .columns = palloc(projected->natts * sizeof(Vector))};
	inputs->key_type = record_type_create(key, true);
	inputs->bag = bag_create(state, spec->has_trees ? "merged_inputs" : "replayed_inputs", key, column_range(projected, spec->nkeys, ncolumns), NULL);
	state->store_names[state->nstores] = spec->has_trees ? "merged_outline" : "replayed_outline";
	state->schemas[state->nstores++] = (StateSchema){.key = key, .ordered = true};
	inputs->fold = fold_create(set, inputs->bag, ncolumns, spec->ignores_copies ? COPIES_IGNORED : copies);
	inputs->finals = rows_create(list_length(aggrefs));

	inputs->scratch = scratch_create();
	inputs->netting = netting_create(projected);
	inputs->sorter = kept_sorter_create(projected, scratch_context(inputs->scratch));
	inputs->changed = scratch_key_table(inputs->scratch, inputs->key_type, sizeof(BagChanges));
	inputs->notes = scratch_context(inputs->scratch);
	scratch_adopt(inputs->scratch, netting_context(inputs->netting));
	scratch_adopt(inputs->scratch, aggregate_set_batch_memory(set));
	return inputs;
}
