/*
 * The stores of a worker's query: opening them, and their part in state_ttl.
 *
 * A commit entry says whether its version has companions.  Where the option says
 * otherwise, the next batch makes or deletes them.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/expiry.h"
#include "runtime/allocator.h"
#include "runtime/crew.h"
#include "state/open.h"
#include "state/remote/holders.h"
#include "state/remote/stand_in.h"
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

static StateRequest
part_request(const Execution *execution, const PlanStore *store, int partition, ProviderMode mode, int64 version)
{
	StateRequest request = {.id = store->id, .schema = store->schema, .provider = execution->options.provider, .mode = mode, .version = version};

	request.id.partition = partition;
	return request;
}

static List *
open_list(const Execution *execution)
{
	return plan_list_stores(execution->plan, execution->definition->query, execution_keeps_companions(execution));
}

static int
count_parts(const Execution *execution, const PlanStore *store)
{
	return route_partitions(store->route, execution->options.partitions);
}

static const OperatorState *
operator_of(const Execution *execution, const PlanStore *store)
{
	return list_nth(execution->plan->states, store->id.operator_id);
}

static bool
is_held_here(const Execution *execution, const PlanStore *store, int partition)
{
	return (operator_of(execution, store)->stays_with_leader ? CREW_LEADER : partition_holder(partition)) == crew_member();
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

/* Those of a store that this process is to hold and lacks; the leader gets stand-ins for the others. */
static void
open_parts(const Execution *execution, const PlanStore *store, StateStore *routed, ProviderMode mode, int64 version)
{
	for (int partition = 0; partition < count_parts(execution, store); partition++)
	{
		StateRequest request = part_request(execution, store, partition, mode, version);

		if (is_held_here(execution, store, partition) && routed_store_part(routed, partition) == NULL)
			routed_store_set_part(routed, partition, state_store_open(&request));
	}
	for (int partition = 0; crew_member() == CREW_LEADER && partition < count_parts(execution, store); partition++)
	{
		StateRequest request = part_request(execution, store, partition, mode, version);

		if (!is_held_here(execution, store, partition))
			routed_store_add_stand_in(routed, stand_in_store_open(&request));
	}
}

static void
close_parts_held_elsewhere(const Execution *execution, const PlanStore *store, StateStore *routed)
{
	routed_store_drop_stand_ins(routed);
	for (int partition = 0; partition < count_parts(execution, store); partition++)
	{
		StateStore *part = routed_store_part(routed, partition);

		if (part != NULL && !is_held_here(execution, store, partition))
		{
			routed_store_set_part(routed, partition, NULL);
			part->methods->close(part);
		}
	}
}

void
stores_divide(Execution *execution, int holders, int64 version)
{
	List *planned = open_list(execution);
	MemoryContext outer = MemoryContextSwitchTo(MemoryContextGetParent(execution->plan_context));
	ListCell *store;
	ListCell *routed;

	holders_set(holders);
	forboth(store, planned, routed, execution->routed)
		close_parts_held_elsewhere(execution, lfirst(store), lfirst(routed));
	forboth(store, planned, routed, execution->routed)
		open_parts(execution, lfirst(store), lfirst(routed), PROVIDER_WRITE, version);
	MemoryContextSwitchTo(outer);

	/* The workers are about to take as much again. */
	allocator_release_freed_memory();
}

void
execution_open_stores(Execution *execution, int64 version)
{
	bool keeps = execution_keeps_companions(execution);
	bool has_companions = version > 0 ? last_commit(execution->definition).has_companions : keeps;
	List *planned = open_list(execution);
	MemoryContext outer = MemoryContextSwitchTo(MemoryContextGetParent(execution->plan_context));

	stack_stores(execution, planned, version);
	for (int i = 0; i < list_length(planned); i++)
	{
		const PlanStore *store = list_nth(planned, i);

		open_parts(execution, store, list_nth(execution->routed, i), store->is_companion && !has_companions ? PROVIDER_CREATE : PROVIDER_WRITE, version);
	}
	MemoryContextSwitchTo(outer);
	stores_attach(execution, false);

	if (crew_member() != CREW_LEADER)
		return;
	execution->companions_change = keeps != has_companions;
	if (keeps)
		execution->oldest_touch = has_companions ? plan_oldest_touch(execution->plan) : execution->definition->altered_at;
}

void
stores_close(Execution *execution)
{
	ListCell *cell;

	holders_recall();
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
		stores_close(execution);
		execution_open_stores(execution, stores_committed_version(execution));
	}
	foreach(cell, execution->plan->states)
	{
		OperatorState *state = lfirst(cell);

		for (int i = 0; i < state->nstores; i++)
			state->stores[i] = list_nth(execution->stores, next++);
	}
}

static bool
leader_asks_expiry(const PlanStore *store, bool watches_watermark)
{
	if (store->is_companion)
		return store->ttl.rule != TTL_WITH_GROUP;
	return watches_watermark || store->expires_by_clock;
}

static void
report_parts(const Execution *execution, const PlanStore *store, StateStore *routed, int64 version, bool watches_watermark)
{
	StateStoreId id = store->id;

	for (id.partition = 0; id.partition < count_parts(execution, store); id.partition++)
	{
		StateStore *part = routed_store_part(routed, id.partition);

		if (part != NULL)
			stand_in_store_update(&id, part, version, leader_asks_expiry(store, watches_watermark));
	}
}

void
stores_commit_for_leader(const Execution *execution, int64 version, bool watches_watermark)
{
	ListCell *next = list_head(execution->stores);
	ListCell *store;
	ListCell *routed;

	forboth(store, open_list(execution), routed, execution->routed)
	{
		/* A companion is committed with its store. */
		if (!((const PlanStore *) lfirst(store))->is_companion)
		{
			((StateStore *) lfirst(next))->methods->commit(lfirst(next), state_new_mark(version));
			next = lnext(execution->stores, next);
		}
		report_parts(execution, lfirst(store), lfirst(routed), version, watches_watermark);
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

		for (int partition = 0; planned->is_companion && partition < count_parts(execution, planned); partition++)
		{
			StateRequest request = part_request(execution, planned, partition, PROVIDER_CREATE, version);
			StateStore *store = state_store_open(&request);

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
