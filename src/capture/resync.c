/*
 * Noticing that a subscription copies rows which a query has had before.
 *
 * A table is resynchronised by emptying it and copying it again.  A source that
 * retracts follows both steps; any other would count the rows twice.  So each
 * query has a receipt for each leaf and subscription that has brought it rows.
 * A copy is a second one if the leaf has a receipt that no other subscription of
 * it accounts for.  The query then gives up, in the transaction of the copy.
 *
 * Receipts are only inserted, each with a key of its own, so no writer waits.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_subscription_rel.h"
#include "replication/worker_internal.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "capture/partitions.h"
#include "capture/resync.h"
#include "catalog/give_up.h"
#include "catalog/row.h"
#include "catalog/run.h"
#include "catalog/source.h"
#include "catalog/subscription.h"
#include "runtime/wake.h"

#define RECEIPTS "subscription_receipts"

enum
{
	RECEIPT_QUERY,
	RECEIPT_RELATION,
	RECEIPT_ID,
	RECEIPT_SUBSCRIPTION,
	RECEIPT_COLUMNS
};

/* Subscriptions go by name, which outlasts a dump and an upgrade. */
typedef struct Receipts
{
	List *earlier; /* String nodes */
	bool noted_now;
} Receipts;

static Receipts
read_receipts(int32 query, Oid leaf)
{
	Relation relation = catalog_open(RECEIPTS, AccessShareLock);
	CatalogKeys keys = row_keys(relation, query);
	Receipts receipts = {0};
	CatalogScan scan;
	HeapTuple tuple;

	ScanKeyInit(&keys.keys[keys.count++], RECEIPT_RELATION + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(leaf));
	scan = catalog_scan_begin(relation, &keys, SnapshotSelf);
	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		bool isnull;
		Datum name = heap_getattr(tuple, RECEIPT_SUBSCRIPTION + 1, RelationGetDescr(relation), &isnull);

		if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
			receipts.noted_now = true;
		else
			receipts.earlier = lappend(receipts.earlier, makeString(TextDatumGetCString(name)));
	}
	catalog_scan_end(&scan);
	table_close(relation, AccessShareLock);
	return receipts;
}

static void
add_receipt(int32 query, Oid leaf, const char *subscription)
{
	pg_uuid_t id = uuid_random();
	Datum values[RECEIPT_COLUMNS] = {
		[RECEIPT_QUERY] = Int32GetDatum(query),
		[RECEIPT_RELATION] = ObjectIdGetDatum(leaf),
		[RECEIPT_ID] = UUIDPGetDatum(&id),
		[RECEIPT_SUBSCRIPTION] = CStringGetTextDatum(subscription)};

	row_insert(RECEIPTS, values, NULL);
}

/* The names of the subscriptions whose copy of a leaf has committed, or that made none. */
static List *
subscriptions_past_copy(Oid leaf)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, feeds_of_table(leaf))
	{
		const Feed *feed = lfirst(cell);
		char *name = feed->awaits_copy ? NULL : get_subscription_name(feed->subscription, true);

		if (name != NULL)
			names = lappend(names, makeString(name));
	}
	return names;
}

static void
give_up_for_second_copy(const CapturedTable *table, int32 query, Oid leaf)
{
	ErrorData error = {
		.sqlerrcode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
		.message = psprintf("table \"%s\" was copied again by subscription \"%s\"", get_rel_name(leaf), MySubscription->name),
		.detail = "The streaming query has had rows of it from a subscription before, and would count them twice.",
		.hint = "Start the query over with streaming.alter_query(name, reset => true), which empties its sink."};

	give_up_insert(query, &error);
	CacheInvalidateRelcacheByRelid(table->relid);
	slots_request_scout_at_commit();
}

/* A trigger of one of its tables may write to any other. */
static bool
is_mine(Oid leaf)
{
	ListCell *cell;

	if (am_tablesync_worker())
		return capture_covers(MyLogicalRepWorker->relid, leaf);
	foreach(cell, feeds_of_table(leaf))
	{
		if (((const Feed *) lfirst(cell))->subscription == MySubscription->oid)
			return true;
	}
	return false;
}

void
resync_note_rows(const CapturedTable *table, Oid leaf)
{
	bool copies = am_tablesync_worker() && MyLogicalRepWorker->relstate == SUBREL_STATE_DATASYNC;
	ListCell *cell;

	if (table->retracts || MySubscription == NULL || !capture_covers(table->relid, leaf) || !is_mine(leaf))
		return;
	foreach(cell, source_entries_served(table->capture))
	{
		int32 query = ((SourceEntry *) lfirst(cell))->query;
		Receipts receipts = read_receipts(query, leaf);

		if (receipts.noted_now)
			continue;
		if (copies && list_difference(receipts.earlier, subscriptions_past_copy(leaf)) != NIL)
			give_up_for_second_copy(table, query, leaf);
		else if (!list_member(receipts.earlier, makeString(MySubscription->name)))
			add_receipt(query, leaf, MySubscription->name);
	}
}

static bool
has_pages(Oid leaf)
{
	Relation relation = table_open(leaf, AccessShareLock);
	bool any = RelationGetNumberOfBlocks(relation) > 0;

	table_close(relation, NoLock);
	return any;
}

void
resync_note_past(const CapturedTable *table, int32 query)
{
	ListCell *leaf;
	ListCell *name;

	if (table->retracts || feeds_of_table(table->relid) == NIL)
		return;
	foreach(leaf, partition_leaves(table->relid, AccessShareLock))
	{
		foreach(name, has_pages(lfirst_oid(leaf)) ? subscriptions_past_copy(lfirst_oid(leaf)) : NIL)
			add_receipt(query, lfirst_oid(leaf), strVal(lfirst(name)));
	}
}

/* The leaf is not locked, and may be gone. */
static bool
is_under(Oid table, Oid leaf)
{
	return leaf == table || list_member_oid(get_partition_ancestors(leaf), table);
}

List *
resync_past_subscriptions(int32 query, Oid table)
{
	Relation relation = catalog_open(RECEIPTS, AccessShareLock);
	CatalogKeys keys = row_keys(relation, query);
	CatalogScan scan = catalog_scan_begin(relation, &keys, SnapshotSelf);
	List *names = NIL;
	HeapTuple tuple;

	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		Datum values[RECEIPT_COLUMNS];
		bool nulls[RECEIPT_COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		if (is_under(table, DatumGetObjectId(values[RECEIPT_RELATION])))
			names = list_append_unique(names, makeString(TextDatumGetCString(values[RECEIPT_SUBSCRIPTION])));
	}
	catalog_scan_end(&scan);
	table_close(relation, AccessShareLock);
	return names;
}

void
resync_forget(int32 query)
{
	rows_delete(RECEIPTS, query);
}
