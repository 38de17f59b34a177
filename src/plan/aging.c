/*
 * A plan's stores, and what state_ttl does to each.
 */
#include "postgres.h"

#include "operator/aggregate.h"
#include "operator/stateful.h"
#include "plan/aging.h"
#include "plan/steps.h"

/* The dropping of one store's entries. */
typedef struct Drop
{
	const Aging *aging;
	bool lost_empty_groups;
} Drop;

static TtlSpec
ttl_of(const QueryPlan *plan, const OperatorState *state, int store)
{
	ListCell *cell;

	foreach(cell, plan->agings)
	{
		const Aging *aging = lfirst(cell);

		if (aging->op->state == state)
			return aging->stores[store];
	}
	return (TtlSpec){.rule = TTL_EXEMPT};
}

static PlanStore *
companion_of(const PlanStore *store)
{
	PlanStore *companion = palloc(sizeof(PlanStore));
	bool lists_members = store->ttl.rule == TTL_WITH_GROUP;

	*companion = *store;
	companion->id.name = psprintf("%s_%s", store->id.name, lists_members ? "members" : "touches");
	companion->schema = lists_members ? members_schema(&store->schema) : touches_schema(&store->schema);
	companion->is_companion = true;
	return companion;
}

List *
plan_list_stores(const QueryPlan *plan, int32 query, bool with_companions)
{
	List *stores = NIL;
	ListCell *cell;

	foreach(cell, plan->states)
	{
		const OperatorState *state = lfirst(cell);

		for (int i = 0; i < state->nstores; i++)
		{
			PlanStore *store = palloc(sizeof(PlanStore));

			*store = (PlanStore){.id = {query, foreach_current_index(cell), 0, state->store_names[i]},
								 .schema = state->schemas[i],
								 .route = state->route,
								 .expires_by_clock = state->expires_by_clock[i],
								 .ttl = ttl_of(plan, state, i)};
			stores = lappend(stores, store);
			if (with_companions && store->ttl.rule != TTL_EXEMPT)
				stores = lappend(stores, companion_of(store));
		}
	}
	return stores;
}

static bool
has_touches(const Aging *aging, int store)
{
	return aging->stores[store].rule == TTL_TOUCHED_BY_PUT || aging->stores[store].rule == TTL_TOUCHED_BY_USE;
}

void
plan_start_aging(QueryPlan *plan, TimestampTz time)
{
	ListCell *cell;

	foreach(cell, plan->agings)
	{
		const Aging *aging = lfirst(cell);
		const OperatorState *state = aging->op->state;

		for (int i = 0; i < state->nstores; i++)
		{
			if (has_touches(aging, i))
				touches_start(state->stores[i], time);
			else if (aging->stores[i].rule == TTL_WITH_GROUP)
				members_start(state->stores[i]);
		}
	}
}

TimestampTz
plan_oldest_touch(const QueryPlan *plan)
{
	TimestampTz oldest = DT_NOEND;
	ListCell *cell;

	foreach(cell, plan->agings)
	{
		const Aging *aging = lfirst(cell);

		for (int i = 0; i < aging->op->state->nstores; i++)
		{
			TimestampTz touch = has_touches(aging, i) ? touches_oldest(aging->op->state->stores[i]) : DT_NOEND;

			oldest = Min(oldest, touch);
		}
	}
	return oldest;
}

static bool
has_empty_group(const Aging *aging)
{
	const Rows *keys = aging->keys;

	for (int row = 0; aging->grouping_sets != NIL && row < keys->count; row++)
	{
		if (bms_is_empty(list_nth(aging->grouping_sets, DatumGetInt32(keys->columns[keys->ncolumns - 1].values[row]))))
			return true;
	}
	return keys->ncolumns == 0;
}

static void
retract_groups(Drop *drop, const StateEntries *entries)
{
	const Aging *aging = drop->aging;
	Rows *keys = aging->keys;

	keys->count = entries->keys.count;
	records_unpack(aging->key_type, entries->keys.items, keys->count, keys->columns);

	/* A session's last two keys are its position. */
	for (int row = 0; aging->op->state->schemas[0].ordered && row < keys->count; row++)
	{
		keys->columns[keys->ncolumns - 2].values[row] = TimestampGetDatum(entries->positions[row].minor);
		keys->columns[keys->ncolumns - 1].values[row] = TimestampGetDatum(entries->positions[row].major);
	}
	drop->lost_empty_groups |= has_empty_group(aging);
	if (aging->dropped != NULL)
		rows_push(aging->dropped, keys);
}

static void
follow_drop(void *arg, const StateEntries *entries)
{
	Drop *drop = arg;
	OperatorState *state = drop->aging->op->state;

	for (int i = 0; i < state->nstores; i++)
	{
		if (drop->aging->stores[i].rule == TTL_WITH_GROUP)
			state->metrics.rows_removed += members_drop(state->stores[i], &entries->keys);
	}
	if (drop->aging->forget != NULL)
		drop->aging->forget(drop->aging->op, &entries->keys);
	if (drop->aging->keys != NULL)
		retract_groups(drop, entries);
}

static void
drop_untouched(const Aging *aging, const BatchInfo *batch, TimestampTz time, int64 ttl)
{
	OperatorState *state = aging->op->state;
	instr_time start = stopwatch_start();
	Drop drop = {.aging = aging};

	/* With no input, a complete result only gets back its empty groups, which would call for a batch after each ttl. */
	bool is_touching = aging->keys == NULL || batch->input_rows > 0;

	for (int i = 0; i < state->nstores; i++)
	{
		if (!has_touches(aging, i))
			continue;

		int64 removed = touches_drop(state->stores[i], time_plus(time, -ttl), follow_drop, &drop);

		state->metrics.rows_removed += removed;
		touches_set_time(state->stores[i], is_touching ? time : NO_TOUCH);
	}
	if (drop.lost_empty_groups)
		aggregate_add_empty_groups(aging->op);
	state->metrics.removals_ms += stopwatch_ms(start);
}

void
plan_drop_untouched(QueryPlan *plan, const BatchInfo *batch, TimestampTz time, int64 ttl)
{
	ListCell *cell;

	foreach(cell, plan->agings)
	{
		plan_enter_operator(plan, ((Aging *) lfirst(cell))->op);
		drop_untouched(lfirst(cell), batch, time, ttl);
	}
}
