/*
 * Opens and closes providers' stores, and keeps what the public header promises
 * about their calls.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "runtime/crew.h"
#include "state/cache/backing.h"
#include "state/directory.h"
#include "state/remote/proxy.h"

typedef struct Opening
{
	ProviderRequest request;
	const StateRequest *origin;
} Opening;

dlist_head open_backings = DLIST_STATIC_INIT(open_backings);
dlist_head hosted_backings = DLIST_STATIC_INIT(hosted_backings);

static void
close_store(Backing *backing)
{
	ProviderStore *store = backing->store;

	if (store == NULL)
		return;
	backing->store = NULL;
	dlist_delete(&backing->link);
	backing->provider->close(store);
}

static void
close_on_delete(void *arg)
{
	Backing *backing = arg;

	close_store(backing);
	MemoryContextDelete(backing->memory);
}

static void
close_on_exit(int code, Datum arg)
{
	/* The process may be ending in the middle of a call, in a context that close() deletes. */
	MemoryContextSwitchTo(TopMemoryContext);
	while (!dlist_is_empty(&open_backings))
		close_store(dlist_head_element(Backing, link, &open_backings));
	while (!dlist_is_empty(&hosted_backings))
		close_store(dlist_head_element(Backing, link, &hosted_backings));
}

static bool
can_resume(const ProviderRequest *request, StateMark mark)
{
	const StateRequest *origin = ((const Opening *) request)->origin;

	return origin->can_resume != NULL && origin->can_resume(origin, mark);
}

int64
backing_open(Backing *backing, dlist_head *list, const StateRequest *request, StateMark *mark)
{
	static bool closes_on_exit = false;
	Opening opening = {.origin = request};
	int64 entries = 0;

	if (!closes_on_exit)
		before_shmem_exit(close_on_exit, 0);
	closes_on_exit = true;

	backing->name = request->provider->name;
	backing->provider = request->provider->table;
	if (backing->provider->durable && crew_member() != CREW_LEADER)
		backing->provider = proxy_provider_create(backing->provider);
	backing->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming state provider call", ALLOCSET_DEFAULT_SIZES);

	/* Not a child of the current context, whose children are gone by the time of its callback. */
	backing->memory = AllocSetContextCreate(TopMemoryContext, "streaming state provider", ALLOCSET_DEFAULT_SIZES);
	backing->on_delete = (MemoryContextCallback){.func = close_on_delete, .arg = backing};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &backing->on_delete);
	backing->outside = state_memory_track(backing->memory);

	backing_enter(backing);
	opening.request = (ProviderRequest){
		.query = request->id.query,
		.operator_id = request->id.operator_id,
		.partition = request->id.partition,
		.store_name = request->id.name,
		.ordered = request->schema.ordered,
		.mode = request->mode,
		.version = request->version,
		.memory_bytes = state_allowance.provider,
		.context = backing->memory,
		.directory = backing->provider->durable ? NULL : state_directory(&request->id, request->provider),
		.can_resume = can_resume,
	};
	*mark = (StateMark){0};
	backing->store = backing->provider->open(&opening.request, mark, &entries);
	if (backing->store == NULL)
		elog(ERROR, "state provider \"%s\" opened no store", backing->name);
	dlist_push_tail(list, &backing->link);
	backing_leave(backing);
	return entries;
}

void
backing_enter(Backing *backing)
{
	backing->pushed_snapshot = !ActiveSnapshotSet();
	if (backing->pushed_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	backing->caller = MemoryContextSwitchTo(backing->scratch);
}

void
backing_leave(Backing *backing)
{
	MemoryContextSwitchTo(backing->caller);
	MemoryContextReset(backing->scratch);
	if (backing->pushed_snapshot)
		PopActiveSnapshot();
}

bool
backing_maintain(Backing *backing, int64 oldest)
{
	bool more;

	if (backing->provider->maintain == NULL)
		return false;
	backing_enter(backing);
	more = backing->provider->maintain(backing->store, oldest);
	backing_leave(backing);
	return more;
}

void
backing_add_metrics(Backing *backing, StateMetrics *metrics)
{
	ProviderMetrics measured = {.log = metrics->log};

	if (backing->provider->get_metrics != NULL)
	{
		backing_enter(backing);
		backing->provider->get_metrics(backing->store, &measured);
		backing_leave(backing);
	}
	*backing->outside = (OutsideMemory){measured.memory_bytes, measured.shared_memory_bytes};
	state_memory_check();

	metrics->memory_bytes += measured.memory_bytes + (int64) MemoryContextMemAllocated(backing->memory, true);
	metrics->shared_memory_bytes = measured.shared_memory_bytes;
	memcpy(metrics->custom, measured.custom, backing->provider->nmetrics * sizeof(int64));
}
