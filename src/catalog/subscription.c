/*
 * Reading pg_subscription_rel.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_subscription_rel.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"

#include "catalog/subscription.h"

List *
feeds_of_relation(Oid relid)
{
	Relation catalog = table_open(SubscriptionRelRelationId, AccessShareLock);
	List *feeds = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_subscription_rel_srrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, SubscriptionRelSrrelidSrsubidIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_subscription_rel row = (Form_pg_subscription_rel) GETSTRUCT(tuple);
		Feed *feed = palloc(sizeof(Feed));

		feed->subscription = row->srsubid;
		feed->relid = relid;
		feed->awaits_copy = row->srsubstate == SUBREL_STATE_INIT || row->srsubstate == SUBREL_STATE_DATASYNC;
		feed->unready = row->srsubstate != SUBREL_STATE_READY;
		feeds = lappend(feeds, feed);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return feeds;
}

static bool
database_has_had_feeds(void)
{
	Relation catalog = table_open(SubscriptionRelRelationId, AccessShareLock);
	bool any = RelationGetNumberOfBlocks(catalog) > 0;

	table_close(catalog, AccessShareLock);
	return any;
}

List *
feeds_of_table(Oid relid)
{
	List *feeds = NIL;
	ListCell *cell;

	if (!database_has_had_feeds())
		return NIL;
	foreach(cell, list_concat(find_all_inheritors(relid, NoLock, NULL), get_partition_ancestors(relid)))
		feeds = list_concat(feeds, feeds_of_relation(lfirst_oid(cell)));
	return feeds;
}

const Feed *
feeds_first_unready(List *feeds)
{
	ListCell *cell;

	foreach(cell, feeds)
	{
		if (((const Feed *) lfirst(cell))->unready)
			return lfirst(cell);
	}
	return NULL;
}
