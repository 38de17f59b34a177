/*
 * SINK_REPLACE: sorts the batch's rows and the table's by a hash, and merges
 * the two to write their difference.
 *
 * If the table has a primary key among the query's columns, rows are told apart
 * by it, so that a changed row is updated and keeps its other columns and the
 * references to it.  Otherwise they are told apart by all columns.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "utils/memutils.h"

#include "sink/difference.h"
#include "sink/method.h"
#include "sink/sorter.h"
#include "sink/table_reader.h"

/* A result can hold any number of equal rows, and it does not matter which are paired. */
#define GROUP_MAX_ROWS 4096

/* Of the rows wanted, found and missing. */
#define SORTERS 3

typedef struct Replace
{
	SinkApplier base;
	SinkDifference difference;
	SinkOrder *order;
	SinkTableReader *reader;
	int nidentity;
	int *identity; /* NULL for all columns */

	/* During a batch. */
	SinkSorter *wanted;
	int64 nwanted;
	SinkSorter *found;
	MemoryContext scratch;
} Replace;

static bool
identities_equal(SinkDifference *difference, const SinkRow *a, const SinkRow *b)
{
	Replace *replace = (Replace *) ((char *) difference - offsetof(Replace, difference));

	return sink_row_image_equal(a, b, difference->desc, replace->identity, replace->nidentity);
}

static void
add_hashed(Replace *replace, SinkSorter *sorter, SinkRow *row)
{
	row->hash = sink_row_image_hash(row, replace->order->desc, replace->identity, replace->nidentity);
	sink_sorter_add(sorter, row);
}

static void
replace_begin(SinkApplier *self)
{
	Replace *replace = (Replace *) self;

	replace->wanted = sink_sorter_create(replace->order, SORTERS);
	replace->nwanted = 0;
	replace->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming sink group", ALLOCSET_DEFAULT_SIZES);
}

static void
replace_add(SinkApplier *self, SinkRow *row)
{
	Replace *replace = (Replace *) self;

	add_hashed(replace, replace->wanted, row);
	replace->nwanted++;
}

static void
receive_found_row(void *argument, SinkRow *row)
{
	Replace *replace = argument;

	add_hashed(replace, replace->found, row);
}

/* Reads rows with this hash, starting with "*next", which it moves past them. */
static SinkSlice
read_group(SinkSorter *sorter, SinkRow **next, int32 hash, SinkArena *arena)
{
	SinkRows rows = {0};

	sink_rows_grow(&rows);
	for (; *next != NULL && (*next)->hash == hash && rows.count < GROUP_MAX_ROWS; *next = sink_sorter_next(sorter))
		sink_rows_add(&rows, sink_sorter_keep(sorter, *next, arena));
	return (SinkSlice){rows.items, rows.count};
}

/* Updates and deletes, and collects what is to be inserted.  False if a row changed under us. */
static bool
merge(Replace *replace, SinkSorter *inserts)
{
	SinkRow *wanted = sink_sorter_next(replace->wanted);
	SinkRow *found = sink_sorter_next(replace->found);
	MemoryContext caller = MemoryContextSwitchTo(replace->scratch);
	bool applied = true;

	while (applied && (wanted != NULL || found != NULL))
	{
		int32 hash = Min(wanted ? wanted->hash : PG_INT32_MAX, found ? found->hash : PG_INT32_MAX);
		SinkArena arena = {.context = replace->scratch};
		SinkRows missing = {0};

		applied = sink_difference_apply(&replace->difference, read_group(replace->wanted, &wanted, hash, &arena),
										read_group(replace->found, &found, hash, &arena), &missing);
		for (int i = 0; i < missing.count; i++)
			sink_sorter_add(inserts, missing.items[i]);
		MemoryContextReset(replace->scratch);
	}
	MemoryContextSwitchTo(caller);
	return applied;
}

static bool
try_to_replace(Replace *replace)
{
	SinkWriter *writer = replace->difference.writer;
	SinkSorter *inserts = sink_sorter_create(replace->order, SORTERS);
	SinkRow *row;
	bool applied;

	replace->found = sink_sorter_create(replace->order, SORTERS);
	sink_table_reader_run(replace->reader, receive_found_row, replace);
	sink_sorter_rewind(replace->found);
	sink_sorter_rewind(replace->wanted);
	applied = merge(replace, inserts);
	sink_sorter_end(replace->found);

	/* Inserts wait for all deletes, which may make room under a unique constraint. */
	sink_sorter_rewind(inserts);
	while (applied && (row = sink_sorter_next(inserts)) != NULL)
		writer->insert(writer, row);
	sink_sorter_end(inserts);
	return applied;
}

static void
replace_finish(SinkApplier *self)
{
	Replace *replace = (Replace *) self;
	SinkWriter *writer = replace->difference.writer;

	while (!try_to_replace(replace))
		writer->flush(writer);
	sink_sorter_end(replace->wanted);
	sink_table_reader_expect(replace->reader, replace->nwanted);
}

static void
choose_identity(Replace *replace, const SinkTarget *target)
{
	Relation table = table_open(target->relid, NoLock);
	Bitmapset *primary_key = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	int *columns = palloc(target->desc->natts * sizeof(int));
	int count = 0;
	bool usable;

	for (int i = 0; i < target->desc->natts; i++)
		if (bms_is_member(target->attnums[i] - FirstLowInvalidHeapAttributeNumber, primary_key))
			columns[count++] = i;

	usable = count > 0 && count == bms_num_members(primary_key);
	replace->identity = usable ? columns : NULL;
	replace->nidentity = usable ? count : target->desc->natts;
	table_close(table, NoLock);
}

SinkApplier *
sink_replace_create(const SinkTarget *target, SinkWriter *writer)
{
	Replace *replace = palloc0(sizeof(Replace));

	replace->base = (SinkApplier){replace_begin, replace_add, replace_finish};
	replace->difference = (SinkDifference){.desc = target->desc, .writer = writer, .same_key = identities_equal, .deletes_other_keys = true};
	replace->order = sink_order_create(target->desc, NULL, 0);
	replace->reader = sink_table_reader_create(target);
	choose_identity(replace, target);
	return &replace->base;
}
