/*
 * The one relcache callback.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/memutils.h"

#include "runtime/relation_watch.h"

typedef struct Watcher
{
	slist_node node;
	RelcacheCallbackFunction function;
	Datum argument;
} Watcher;

static slist_head watchers = SLIST_STATIC_INIT(watchers);

static void
tell_watchers(Datum unused, Oid relid)
{
	slist_iter iter;

	slist_foreach(iter, &watchers)
	{
		const Watcher *watcher = slist_container(Watcher, node, iter.cur);

		watcher->function(watcher->argument, relid);
	}
}

void
relation_watch(RelcacheCallbackFunction function, Datum argument)
{
	Watcher *watcher = MemoryContextAlloc(TopMemoryContext, sizeof(Watcher));

	if (slist_is_empty(&watchers))
		CacheRegisterRelcacheCallback(tell_watchers, (Datum) 0);
	*watcher = (Watcher){.function = function, .argument = argument};
	slist_push_head(&watchers, &watcher->node);
}
