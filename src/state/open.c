/*
 * Stacks the layers that make a store.
 */
#include "postgres.h"

#include "common/pg_prng.h"

#include "runtime/fault.h"
#include "state/cache/cache.h"
#include "state/journal/journal.h"
#include "state/memory.h"
#include "state/open.h"
#include "state/portable/portable.h"

StateStore *
state_store_open(const StateRequest *request)
{
	const StateProvider *provider = request->provider->table;
	StateStore *store;
	StateMark mark;

	if (provider->durable)
		store = portable_store_open(request, &mark);
	else
		store = journal_store_open(request, provider == &memory_state_provider ? memory_store_open : portable_store_open);
	if (request->mode == PROVIDER_WRITE && request->version > 0)
		FAULT_POINT(FAULT_RECOVERY_STATE, request->id.query);
	return store;
}

static void
read_partition(const StateRequest *request, StateVisitor visitor, void *arg)
{
	StateRequest reading = *request;
	StateStore *store;

	if (!request->provider->table->durable)
	{
		journal_read(request, visitor, arg);
		return;
	}
	reading.mode = PROVIDER_READ;
	store = state_store_open(&reading);
	store->methods->scan(store, visitor, arg);
	store->methods->close(store);
}

void
state_store_read(const StateRequest *request, StateVisitor visitor, void *arg)
{
	StateRequest part = *request;

	for (int i = 0; i < route_partitions(request->route, request->partitions); i++, part.id.partition++)
		read_partition(&part, visitor, arg);
}

int
state_metric_count(const StateProvider *provider)
{
	return provider->nmetrics + (provider == &memory_state_provider ? 0 : CACHE_METRICS);
}

const StateMetric *
state_metric(const StateProvider *provider, int index)
{
	return index < provider->nmetrics ? &provider->metrics[index] : &cache_metrics[index - provider->nmetrics];
}

void
state_metrics_add(StateMetrics *total, const StateMetrics *more, const StateProvider *provider)
{
	total->entries += more->entries;
	total->memory_bytes += more->memory_bytes;
	total->shared_memory_bytes = more->shared_memory_bytes;
	for (int i = 0; i < state_metric_count(provider); i++)
		total->custom[i] = more->custom[i] + (state_metric(provider, i)->kind == METRIC_SUMMED ? total->custom[i] : 0);
}

StateMark
state_new_mark(int64 version)
{
	return (StateMark){version, pg_prng_uint64(&pg_global_prng_state)};
}
