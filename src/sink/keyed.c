/*
 * SINK_BY_KEY: sorts a batch's rows and removals into the order of the table's
 * index, which brings together all that the batch says about a key.  Then, a
 * run of keys at a time, it finds the table's rows and writes the difference.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "runtime/wal.h"
#include "sink/difference.h"
#include "sink/finder.h"
#include "sink/method.h"

#define RUN_GROUPS 1024
#define RUN_BYTES (1024 * 1024)

typedef struct Keyed
{
	SinkApplier base;
	SinkDifference difference;
	const SinkTarget *target;
	FmgrInfo *equals; /* for each key column */
	SinkKeyIndex *index;
	SinkFinder *finder;
	SinkGroup groups[RUN_GROUPS];

	/* During a batch. */
	SinkSorter *sorter;
	bool has_long_key;
} Keyed;

static bool
keys_equal(SinkDifference *difference, const SinkRow *a, const SinkRow *b)
{
	Keyed *keyed = (Keyed *) ((char *) difference - offsetof(Keyed, difference));
	const SinkSpec *spec = keyed->target->spec;
	TupleDesc desc = difference->desc;

	for (int i = 0; i < spec->nkeys; i++)
	{
		int column = spec->keys[i];
		bool is_null = sink_row_nulls(a, desc)[column];

		if (is_null != sink_row_nulls(b, desc)[column])
			return false;
		if (!is_null && !DatumGetBool(FunctionCall2Coll(&keyed->equals[i], TupleDescAttr(desc, column)->attcollation,
														a->values[column], b->values[column])))
			return false;
	}
	return true;
}

static void
choose_index(Keyed *keyed)
{
	const SinkTarget *target = keyed->target;
	MemoryContext caller = MemoryContextSwitchTo(target->context);
	SinkKeyIndex *index = sink_key_index_require(target);

	keyed->index = index;
	keyed->difference.same_key = index->is_exact ? NULL : keys_equal;
	if (target->spec->nkeys == 0)
		keyed->finder = sink_whole_finder_create(target);
	else if (target->direct_reads && OidIsValid(index->oid))
		keyed->finder = sink_index_finder_create(target, index);
	else
		keyed->finder = sink_planned_finder_create(target, index);
	MemoryContextSwitchTo(caller);
}

static void
keyed_begin(SinkApplier *self)
{
	Keyed *keyed = (Keyed *) self;

	keyed->sorter = sink_sorter_create(keyed->index->order, 1);
	keyed->has_long_key = false;
}

static void
keyed_add(SinkApplier *self, SinkRow *row)
{
	Keyed *keyed = (Keyed *) self;
	SinkKeyIndex *index = keyed->index;

	row->hash = index->is_hashed ? sink_key_index_hash(index, row) : 0;
	if (index->is_replaceable && !row->is_removal && sink_key_index_overflows(index, row))
		keyed->has_long_key = true;
	sink_sorter_add(keyed->sorter, row);
}

/* Replaces the index, and sorts the batch anew for the one that takes its place. */
static void
admit_long_keys(Keyed *keyed, MemoryContext scratch)
{
	SinkSorter *old = keyed->sorter;
	MemoryContext caller;
	SinkRow *row;

	sink_key_index_replace(keyed->target, keyed->index);
	choose_index(keyed);
	keyed_begin(&keyed->base);

	sink_sorter_rewind(old);
	caller = MemoryContextSwitchTo(scratch);
	while ((row = sink_sorter_next(old)) != NULL)
	{
		keyed_add(&keyed->base, row);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	sink_sorter_end(old);
}

/* Fills a run with whole groups, starting with "row"; returns the first row of the next. */
static SinkRow *
read_run(Keyed *keyed, SinkRun *run, SinkRow *row)
{
	SinkGroup *group = NULL;

	for (; row != NULL; row = sink_sorter_next(keyed->sorter))
	{
		bool starts_group = group == NULL || !sink_order_ties(keyed->index->order, group->probe, row);

		if (starts_group && (run->ngroups == RUN_GROUPS || run->arena.used >= RUN_BYTES))
			break;

		row = sink_sorter_keep(keyed->sorter, row, &run->arena);
		if (starts_group)
		{
			group = &run->groups[run->ngroups++];
			*group = (SinkGroup){.probe = row, .first_wanted = run->wanted.count};
		}
		group->nwanted++;
		sink_rows_add(&run->wanted, row);
	}
	return row;
}

/* Leaves in the run only the groups whose rows another transaction changed under us. */
static void
apply_run(Keyed *keyed, SinkRun *run)
{
	SinkWriter *writer = keyed->difference.writer;
	SinkRows missing = {0};
	int nleft = 0;

	keyed->finder->find(keyed->finder, run);
	for (int i = 0; i < run->ngroups; i++)
	{
		SinkGroup *group = &run->groups[i];
		SinkSlice wanted = {run->wanted.items + group->first_wanted, group->nwanted};
		SinkSlice found = {run->found.items + group->first_found, group->nfound};
		int nmissing = missing.count;

		if (!sink_difference_apply(&keyed->difference, wanted, found, &missing))
		{
			missing.count = nmissing;
			group->nfound = 0;
			run->groups[nleft++] = *group;
		}
	}
	run->ngroups = nleft;

	for (int i = 0; i < missing.count; i++)
		writer->insert(writer, missing.items[i]);
}

static void
keyed_finish(SinkApplier *self)
{
	Keyed *keyed = (Keyed *) self;
	SinkWriter *writer = keyed->difference.writer;
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming sink run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = CurrentMemoryContext;
	SinkRow *row;

	while (keyed->has_long_key)
		admit_long_keys(keyed, scratch);

	sink_sorter_rewind(keyed->sorter);
	row = sink_sorter_next(keyed->sorter);
	MemoryContextSwitchTo(scratch);
	while (row != NULL)
	{
		SinkRun run = {.groups = keyed->groups, .arena.context = scratch};

		/* Neither array is then ever a null pointer. */
		sink_rows_grow(&run.wanted);
		sink_rows_grow(&run.found);

		row = read_run(keyed, &run, row);
		for (apply_run(keyed, &run); run.ngroups > 0; apply_run(keyed, &run))
			writer->flush(writer);
		MemoryContextReset(scratch);
		wal_write_behind();
	}
	MemoryContextSwitchTo(caller);
	sink_sorter_end(keyed->sorter);
}

SinkApplier *
sink_keyed_create(const SinkTarget *target, SinkWriter *writer)
{
	Keyed *keyed = palloc0(sizeof(Keyed));
	const SinkSpec *spec = target->spec;

	keyed->base = (SinkApplier){keyed_begin, keyed_add, keyed_finish};
	keyed->difference = (SinkDifference){.desc = target->desc, .writer = writer};
	keyed->target = target;
	keyed->equals = palloc(spec->nkeys * sizeof(FmgrInfo));
	for (int i = 0; i < spec->nkeys; i++)
	{
		Oid type = TupleDescAttr(target->desc, spec->keys[i])->atttypid;

		fmgr_info(get_opcode(lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr), &keyed->equals[i]);
	}
	choose_index(keyed);
	return &keyed->base;
}
