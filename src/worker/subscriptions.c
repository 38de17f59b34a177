/*
 * What a worker knows of the subscriptions that write to its query's tables.
 *
 * Each table's initial copy commits by itself, in any order.  Rows that met a
 * static table before its copy would miss their partners for good, and a
 * watermark that one table or partition had moved would make another's rows late.
 * So such queries run no batch while a copy is under way.  Others lose nothing.
 */
#include "postgres.h"

#include "catalog/pg_subscription.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/resync.h"
#include "catalog/subscription.h"
#include "source/table_source.h"
#include "worker/subscriptions.h"

/* A process runs one query. */
static bool listening;
static bool changed;
static uint64 known_plan;
static List *feeding;

static void
on_subscription_change(Datum arg, int cache, uint32 hash)
{
	changed = true;
}

static void
remember_feeding(List *feeds, List *names)
{
	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	ListCell *cell;

	list_free(feeding);
	feeding = NIL;
	foreach(cell, feeds)
		feeding = list_append_unique_oid(feeding, ((const Feed *) lfirst(cell))->subscription);
	foreach(cell, names)
	{
		Oid subscription = get_subscription_oid(strVal(lfirst(cell)), true);

		if (OidIsValid(subscription))
			feeding = list_append_unique_oid(feeding, subscription);
	}
	MemoryContextSwitchTo(outer);
}

/* A copy may outlast its subscription, and a subscription that was restored or upgraded lists no tables until it is refreshed. */
static Oid
survey(const Execution *execution)
{
	List *feeds = NIL;
	List *names = NIL;
	ListCell *cell;

	foreach(cell, execution->sources)
	{
		Source *source = lfirst(cell);
		List *own = feeds_of_table(source->spec.relid);
		List *past = resync_past_subscriptions(execution->definition->query, source->spec.relid);

		source->backlog_is_history = (own != NIL || past != NIL) && !execution->plan->maintains;
		feeds = list_concat(feeds, own);
		names = list_concat(names, past);
	}
	remember_feeding(feeds, names);

	if (execution->plan->maintains || !table_sources_have_event_time(execution->sources))
		feeds = NIL;
	foreach(cell, list_difference_oid(execution->plan->relations, execution->definition->sources))
		feeds = list_concat(feeds, feeds_of_table(lfirst_oid(cell)));

	const Feed *unready = feeds_first_unready(feeds);

	return unready != NULL ? unready->relid : InvalidOid;
}

Oid
subscriptions_look(Execution *execution)
{
	if (!listening)
	{
		CacheRegisterSyscacheCallback(SUBSCRIPTIONRELMAP, on_subscription_change, (Datum) 0);
		CacheRegisterSyscacheCallback(SUBSCRIPTIONOID, on_subscription_change, (Datum) 0);
	}
	listening = true;

	/* The snapshot must show each copy that the survey found to be over, and none that it has not met. */
	for (AcceptInvalidationMessages(); changed || known_plan != execution->plan_number; AcceptInvalidationMessages())
	{
		changed = false;
		known_plan = 0;

		Oid awaited = survey(execution);

		if (OidIsValid(awaited))
			return awaited;
		known_plan = execution->plan_number;
		PopActiveSnapshot();
		PushActiveSnapshot(GetTransactionSnapshot());
	}
	return InvalidOid;
}

List *
subscriptions_of_sources(void)
{
	return feeding;
}
