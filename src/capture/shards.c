/*
 * The list of a capture's shards.
 *
 * Citus alters a table and its shards in several transactions, so a writer may see
 * one changed and the other not.  It therefore goes by OIDs and attribute numbers,
 * never by names, and does not read Citus's catalogs.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/partitions.h"
#include "capture/shards.h"
#include "catalog/citus.h"

static bool
still_exists(const CapturedShard *shard)
{
	if (get_rel_relkind(shard->relid) == '\0')
		AcceptInvalidationMessages();
	return get_rel_relkind(shard->relid) != '\0';
}

List *
capture_roots(const CapturedTable *table, Oid under)
{
	List *roots = NIL;
	ListCell *cell;

	if (under != table->relid || !citus_manages(under))
		return list_make1_oid(under);
	foreach(cell, captured_shards_of_capture(table->capture))
	{
		if (still_exists(lfirst(cell)))
			roots = lappend_oid(roots, ((CapturedShard *) lfirst(cell))->relid);
	}
	return roots;
}

List *
capture_leaves(const CapturedTable *table, Oid under, LOCKMODE lockmode)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, capture_roots(table, under))
		leaves = list_concat(leaves, partition_leaves(lfirst_oid(cell), lockmode));
	return leaves;
}

CapturedShard *
capture_shard_above(const CapturedTable *table, Oid relid)
{
	for (;;)
	{
		ListCell *cell;

		foreach(cell, captured_shards_of_relation(relid))
		{
			if (((CapturedShard *) lfirst(cell))->capture == table->capture)
				return lfirst(cell);
		}
		if (!get_rel_relispartition(relid))
			return NULL;
		relid = get_partition_parent(relid, true);
	}
}

/* Columns that were added since have gone to the end of both. */
char *
shard_attribute_name(const CapturedShard *shard, AttrNumber attnum)
{
	int known = Min(attnum, shard->nattnums);

	return get_attname(shard->relid, (AttrNumber) (shard->attnums[known - 1] + attnum - known), true);
}

List *
shard_captured_tables(Oid relid)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, citus_is_loaded() ? captured_shards_of_relation(relid) : NIL)
	{
		const CapturedTable *table = captured_table_by_number(((CapturedShard *) lfirst(cell))->capture);

		if (table != NULL)
			tables = list_append_unique_oid(tables, table->relid);
	}
	return tables;
}

static int
compare_numbers(const ListCell *a, const ListCell *b)
{
	int64 left = ((const CapturedShard *) lfirst(a))->shard;
	int64 right = ((const CapturedShard *) lfirst(b))->shard;

	return (left > right) - (left < right);
}

/* A shard that has left and come back is another relation. */
int64
capture_missing_shard(const CapturedTable *table, List *placements)
{
	List *shards = captured_shards_of_capture(table->capture);
	int next = 0;
	ListCell *cell;

	list_sort(shards, compare_numbers);
	foreach(cell, citus_local_placements(placements))
	{
		int64 number = ((Placement *) lfirst(cell))->shard;
		const CapturedShard *shard = NULL;

		while (next < list_length(shards) && (shard == NULL || shard->shard < number))
			shard = list_nth(shards, next++);
		if (shard == NULL || shard->shard != number || !still_exists(shard))
			return number;
	}
	return 0;
}

bool
capture_shards_differ(const CapturedTable *table)
{
	List *placements = citus_placements(table->relid);

	return placements != NIL &&
		   (capture_missing_shard(table, placements) != 0 ||
			list_length(citus_local_placements(placements)) != list_length(captured_shards_of_capture(table->capture)));
}

static int
count_attributes(Oid relid)
{
	Relation relation = table_open(relid, AccessShareLock);
	int count = RelationGetNumberOfAttributes(relation);

	table_close(relation, AccessShareLock);
	return count;
}

void
capture_list_shard(const CapturedTable *table, int64 number, Oid relid)
{
	int natts = count_attributes(table->relid);
	CapturedShard shard = {table->capture, number, relid, natts + 1, palloc((natts + 1) * sizeof(int64))};

	for (int i = 0; i < natts; i++)
		shard.attnums[i] = get_attnum(relid, get_attname(table->relid, (AttrNumber) (i + 1), false));
	shard.attnums[natts] = count_attributes(relid) + 1;
	captured_shard_store(&shard);
}

void
capture_list_placed_shards(const CapturedTable *table)
{
	ListCell *cell;

	if (!citus_manages(table->relid))
		return;
	captured_shards_delete(table->capture);
	foreach(cell, citus_tables_here(table->relid))
		capture_list_shard(table, citus_shard_number(lfirst_oid(cell)), lfirst_oid(cell));
}
