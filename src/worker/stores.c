/*
 * The stores of a worker's query: opening them, and their part in state_ttl.
 *
 * A commit entry says whether its version has companions.  Where the option says
 * otherwise, the next batch makes or deletes them.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/expiry.h"
#include "state/open.h"
#include "state/routed.h"
#include "worker/stores.h"

static CommitEntry
last_commit(const Definition *definition)
{
	CommitEntry last = {.batch_id = -1};

	(void) commit_log_read_last(definition->query, list_length(definition->sources), &last);
	return last;
}

List *
stores_committed(const Definition *definition, const QueryPlan *plan)
{
	return plan_list_stores(plan, definition->query, last_commit(definition).has_companions);
}

/* Batch N wrote version N + 1. */
int64
stores_committed_version(const Execution *execution)
{
	return last_commit(execution->definition).batch_id + 1;
}

bool
execution_keeps_companions(const Execution *execution)
{
	return execution->options.state_ttl > 0 && execution->plan->agings != NIL;
}

static StateStore *
open_part(const Execution *execution, const PlanStore *store, int partition, ProviderMode mode, int64 version)
{
	StateRequest request = {.id = store->id, .schema = store->schema, .provider = execution->options.provider, .mode = mode, .version = version};

	request.id.partition = partition;
	return state_store_open(&request);
}

static StateStore *
add_layer(const Execution *execution, const PlanStore *planned, StateStore *store, StateStore *companion, int64 version)
{
	TtlRequest request = {planned->ttl, planned->schema, execution->options.provider->table, version, store, companion};

	return planned->ttl.rule == TTL_WITH_GROUP ? members_open(&request) : touches_open(&request);
}

/* Stacks the layers above the partitions, of which it opens none. */
static void
stack_stores(Execution *execution, List *planned, int64 version)
{
	for (int i = 0; i < list_length(planned); i++)
	{
		const PlanStore *next = list_nth(planned, i);
		StateStore *store = routed_store_create(next->schema.key, next->route, execution->options.partitions, execution->options.provider->table);

		execution->routed = lappend(execution->routed, store);
		if (next->is_companion)
			llast(execution->stores) = add_layer(execution, list_nth(planned, i - 1), llast(execution->stores), store, version);
		else
			execution->stores = lappend(execution->stores, store);
	}
}

static void
open_partition(Execution *execution, List *planned, int partition, bool has_companions, int64 version)
{
	for (int i = 0; i < list_length(planned); i++)
	{
		const PlanStore *store = list_nth(planned, i);
		ProviderMode mode = store->is_companion && !has_companions ? PROVIDER_CREATE : PROVIDER_WRITE;

		if (partition < route_partitions(store->route, execution->options.partitions))
			routed_store_set_part(list_nth(execution->routed, i), partition, open_part(execution, store, partition, mode, version));
	}
}

void
execution_open_stores(Execution *execution, int64 version)
{
	bool keeps = execution_keeps_companions(execution);
	bool has_companions = version > 0 ? last_commit(execution->definition).has_companions : keeps;
	List *planned = plan_list_stores(execution->plan, execution->definition->query, keeps);
	MemoryContext outer = MemoryContextSwitchTo(MemoryContextGetParent(execution->plan_context));

	stack_stores(execution, planned, version);
	for (int partition = 0; partition < execution->options.partitions; partition++)
		open_partition(execution, planned, partition, has_companions, version);
	MemoryContextSwitchTo(outer);
	stores_attach(execution, false);

	execution->companions_change = keeps != has_companions;
	if (keeps)
		execution->oldest_touch = has_companions ? plan_oldest_touch(execution->plan) : execution->definition->altered_at;
}

static void
close_stores(Execution *execution)
{
	ListCell *cell;

	foreach(cell, execution->stores)
		((StateStore *) lfirst(cell))->methods->close(lfirst(cell));
	list_free(execution->stores);
	list_free(execution->routed);
	execution->stores = execution->routed = NIL;
}

void
stores_attach(Execution *execution, bool reload)
{
	int next = 0;
	ListCell *cell;

	if (execution->stores == NIL)
		return;
	if (reload)
	{
		close_stores(execution);
		execution_open_stores(execution, stores_committed_version(execution));
	}
	foreach(cell, execution->plan->states)
	{
		OperatorState *state = lfirst(cell);

		for (int i = 0; i < state->nstores; i++)
			state->stores[i] = list_nth(execution->stores, next++);
	}
}

List *
stores_expiring(const Execution *execution, bool by_clock)
{
	List *stores = NIL;
	ListCell *cell;

	foreach(cell, execution->plan->states)
	{
		const OperatorState *state = lfirst(cell);

		for (int i = 0; i < state->nstores; i++)
		{
			if (state->expires_by_clock[i] == by_clock)
				stores = lappend(stores, state->stores[i]);
		}
	}
	return stores;
}

/* A provider drops only whole queries, so each gets an empty version with none before it. */
static void
delete_companions(const Execution *execution, int64 version)
{
	ListCell *cell;

	foreach(cell, plan_list_stores(execution->plan, execution->definition->query, true))
	{
		const PlanStore *planned = lfirst(cell);

		for (int partition = 0; planned->is_companion && partition < route_partitions(planned->route, execution->options.partitions); partition++)
		{
			StateStore *store = open_part(execution, planned, partition, PROVIDER_CREATE, version);

			store->methods->commit(store, state_new_mark(version + 1));
			store->methods->close(store);
		}
	}
}

void
execution_age_state(Execution *execution, const BatchInfo *batch, TimestampTz time)
{
	bool keeps = execution_keeps_companions(execution);

	if (execution->companions_change && keeps)
		plan_start_aging(execution->plan, execution->definition->altered_at);
	else if (execution->companions_change)
		delete_companions(execution, batch->id);
	execution->companions_change = false;

	if (keeps)
	{
		plan_drop_untouched(execution->plan, batch, time, execution->options.state_ttl);
		execution->oldest_touch = Min(execution->oldest_touch, time);
	}
}

TimestampTz
stores_earliest_drop(const Execution *execution)
{
	return execution_keeps_companions(execution) ? time_plus(execution->oldest_touch, execution->options.state_ttl) : DT_NOEND;
}

TimestampTz
stores_next_drop(Execution *execution, TimestampTz now)
{
	if (execution->companions_change)
		return DT_NOBEGIN;
	if (stores_earliest_drop(execution) <= now)
		execution->oldest_touch = plan_oldest_touch(execution->plan);
	return stores_earliest_drop(execution);
}
