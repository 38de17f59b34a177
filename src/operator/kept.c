/*
 * The aggregates of a weighted GROUP BY that cannot subtract: chooses how each is
 * kept, and stores each group's last results.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "operator/kept.h"
#include "operator/kept_distinct.h"
#include "operator/kept_inputs.h"
#include "operator/kept_readers.h"
#include "operator/kept_writes.h"

typedef enum Method
{
	METHOD_MERGED,
	METHOD_REPLAYED,
	METHOD_COUNTED
} Method;

#define BAG_METHODS METHOD_COUNTED

struct KeptAggregates
{
	OperatorState *state;
	int results_store;
	Method *methods;
	List *inputs;			/* KeptInputs */
	KeptDistinct *distinct; /* or NULL */
	RecordType *key_type;
	RecordType *results_type;
	TupleDesc results;
	Bytes null_results;
	MemoryContext results_memory;
};

/* True of min and max, and of whatever else says that it picks the first value in some order. */
static bool
picks_an_extreme(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);

	bool picks = OidIsValid(((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop);

	ReleaseSysCache(tuple);
	return picks;
}

static bool
ignores_repeats(Oid function)
{
	switch (function)
	{
		case F_BIT_AND_BIT:
		case F_BIT_AND_INT2:
		case F_BIT_AND_INT4:
		case F_BIT_AND_INT8:
		case F_BIT_OR_BIT:
		case F_BIT_OR_INT2:
		case F_BIT_OR_INT4:
		case F_BIT_OR_INT8:
			return true;
		default:
			return picks_an_extreme(function);
	}
}

static bool
merges_in_any_order(Aggref *aggref, bool use_native)
{
	MemoryContext trial = AllocSetContextCreate(CurrentMemoryContext, "streaming aggregate trial", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(trial);
	AggregateSet *set = aggregate_set_create(list_make1(aggref), use_native);
	bool merges = aggregate_set_can_merge(set) && strcmp(aggregate_set_tier(set, 0), "input values") != 0;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(trial);
	return merges;
}

static void
assign_to_bag(KeptAggregates *kept, KeptInputsSpec *bags, Aggref *original, int place)
{
	Aggref *aggref = copyObject(original);
	bool is_idempotent = aggref->aggkind == AGGKIND_NORMAL && ignores_repeats(aggref->aggfnoid);

	if (is_idempotent && aggref->aggorder == NIL)
		aggref->aggdistinct = NIL;
	kept->methods[place] = merges_in_any_order(aggref, bags->use_native) ? METHOD_MERGED : METHOD_REPLAYED;

	KeptInputsSpec *bag = &bags[kept->methods[place]];

	bag->aggrefs = lappend(bag->aggrefs, aggref);
	bag->places = lappend_int(bag->places, place);
	bag->ignores_copies &= is_idempotent || aggref->aggdistinct != NIL;
}

static TupleDesc
result_columns(List *aggrefs)
{
	TupleDesc columns = CreateTemplateTupleDesc(list_length(aggrefs));

	for (int number = 1; number <= columns->natts; number++)
	{
		const Aggref *aggref = list_nth(aggrefs, number - 1);

		TupleDescInitEntry(columns, (AttrNumber) number, get_func_name(aggref->aggfnoid), aggref->aggtype, -1, 0);
		TupleDescInitEntryCollation(columns, (AttrNumber) number, aggref->aggcollid);
	}
	return columns;
}

static Bytes
null_record(TupleDesc columns)
{
	return records_pack(record_type_create(columns, false), palloc0(columns->natts * sizeof(Vector)), 1)->items[0];
}

KeptAggregates *
kept_create(List *aggrefs, TupleDesc input, int nkeys, bool use_native, OperatorState *state)
{
	KeptAggregates *kept = palloc0(sizeof(KeptAggregates));
	TupleDesc key = leading_columns(input, nkeys);
	KeptInputsSpec bags[BAG_METHODS];

	kept->state = state;
	kept->methods = palloc(list_length(aggrefs) * sizeof(Method));
	kept->key_type = record_type_create(key, true);
	kept->results = result_columns(aggrefs);
	kept->results_type = record_type_create(kept->results, false);
	kept->null_results = null_record(kept->results);
	kept->results_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming kept results", ALLOCSET_DEFAULT_SIZES);
	kept->results_store = state->nstores++;
	state->store_names[kept->results_store] = "results";
	state->schemas[kept->results_store] = (StateSchema){.key = key, .value = kept->results};

	for (int i = 0; i < BAG_METHODS; i++)
		bags[i] = (KeptInputsSpec){.input = input, .nkeys = nkeys, .use_native = use_native, .has_trees = i == METHOD_MERGED, .ignores_copies = true};
	kept->distinct = kept_distinct_begin(input, nkeys, OPERATOR_MAX_STORES - state->nstores - BAG_METHODS * KEPT_INPUTS_STORES);
	for (int i = 0; i < list_length(aggrefs); i++)
	{
		if (kept_distinct_offer(kept->distinct, list_nth(aggrefs, i), i))
			kept->methods[i] = METHOD_COUNTED;
		else
			assign_to_bag(kept, bags, list_nth(aggrefs, i), i);
	}
	kept->distinct = kept_distinct_complete(kept->distinct, state);
	for (int i = 0; i < BAG_METHODS; i++)
	{
		if (bags[i].aggrefs != NIL)
			kept->inputs = lappend(kept->inputs, kept_inputs_create(&bags[i], state));
	}
	return kept;
}

void
kept_add(KeptAggregates *kept, const Rows *rows)
{
	for (int i = 0; i < list_length(kept->inputs); i++)
		kept_inputs_add(list_nth(kept->inputs, i), rows);
	if (kept->distinct != NULL)
		kept_distinct_add(kept->distinct, rows);
}

void
kept_settle(KeptAggregates *kept)
{
	for (int i = 0; i < list_length(kept->inputs); i++)
		kept_inputs_settle(list_nth(kept->inputs, i));
}

/* Gives copies of the stored results, with NULL data for a new group, and unpacks them. */
static void
read_results(KeptAggregates *kept, const Records *keys, Bytes *stored, Vector *before)
{
	Bytes records[VECTOR_ROWS];

	kept_read_copies(kept->state->stores[kept->results_store], keys, stored);
	for (int i = 0; i < keys->count; i++)
		records[i] = stored[i].data != NULL ? stored[i] : kept->null_results;
	records_unpack(kept->results_type, records, keys->count, before);
}

static void
write_results(KeptAggregates *kept, const KeptResults *results, const Bytes *stored)
{
	const Records *packed = records_pack(kept->results_type, results->vectors, results->keys.count);
	Bytes records[VECTOR_ROWS];

	for (int i = 0; i < packed->count; i++)
		records[i] = results->is_gone[i] ? (Bytes){0} : packed->items[i];
	kept_write_changes(kept->state->stores[kept->results_store], &results->keys, stored, records);
}

void
kept_update(KeptAggregates *kept, const Vector *keys, int count, const bool *is_gone, Vector *before, Vector *after)
{
	KeptResults results = {keys, *records_pack(kept->key_type, keys, count), is_gone, kept->results, after, kept->results_memory};
	Bytes stored[VECTOR_ROWS];

	MemoryContextReset(kept->results_memory);

	MemoryContext caller = MemoryContextSwitchTo(kept->results_memory);

	read_results(kept, &results.keys, stored, before);
	for (int i = 0; i < kept->results->natts; i++)
	{
		memcpy(after[i].values, before[i].values, count * sizeof(Datum));
		memcpy(after[i].nulls, before[i].nulls, count * sizeof(bool));
	}
	for (int i = 0; i < list_length(kept->inputs); i++)
		kept_inputs_update(list_nth(kept->inputs, i), &results);
	if (kept->distinct != NULL)
		kept_distinct_update(kept->distinct, &results);
	write_results(kept, &results, stored);
	MemoryContextSwitchTo(caller);
}

void
kept_end_batch(KeptAggregates *kept)
{
	for (int i = 0; i < list_length(kept->inputs); i++)
		kept_inputs_end_batch(list_nth(kept->inputs, i));
	if (kept->distinct != NULL)
		kept_distinct_end_batch(kept->distinct);
	MemoryContextReset(kept->results_memory);
}

const char *
kept_method(const KeptAggregates *kept, int index)
{
	static const char *const descriptions[] = {
		[METHOD_MERGED] = "input values, with partial results",
		[METHOD_REPLAYED] = "input values, all read when the group changes",
		[METHOD_COUNTED] = "a count for each value",
	};

	return descriptions[kept->methods[index]];
}

List *
kept_readers(const KeptAggregates *kept)
{
	List *readers = list_make1(kept_reader_create(kept->state, kept->results_store, NULL, NULL));

	for (int i = 0; i < list_length(kept->inputs); i++)
		readers = list_concat(readers, kept_inputs_readers(list_nth(kept->inputs, i)));
	return kept->distinct != NULL ? list_concat(readers, kept_distinct_readers(kept->distinct)) : readers;
}
