/*
 * Moving the partitions of a query's state between the leader and its partition
 * workers.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "exchange/exchange.h"
#include "runtime/allocator.h"
#include "runtime/crew.h"
#include "runtime/settings.h"
#include "state/allowance.h"
#include "state/remote/holders.h"
#include "worker/holding.h"
#include "worker/stores.h"

/* Costs are counted in rows that pass through a stateful operator. */
#define HAND_OVER_ROWS 1000
#define MOVE_ROWS 10000
#define LOADED_BYTES_PER_ROW 128

/* A lull must last this long for each row of the price, which is a few times what the loading takes. */
#define LULL_USECS_PER_ROW 1
#define SHORTEST_LULL USECS_PER_SEC

/* Beside a lull of so many times that, moving the state back and out again is cheap. */
#define LONG_LULL_FACTOR 60

/* What the leader posts for a batch. */
typedef struct HoldingOrder
{
	int holders;
	int64 oldest_version; /* that is retained */
	bool watches_watermark;
} HoldingOrder;

/* What the batches would have gained with the state in the other place, and how much of that makes it move. */
static int64 regret;
static int64 price;

/* The operators of which workers hold partitions. */
static Bitmapset *spread_operators;

/* A lull is the time since a batch that gained by the crew.  */
static TimestampTz lull_start;
static bool returned_in_lull;
static int64 misleading_lull; /* the length of the last that took the state back, unless it was long */

static int64
gain_from_workers(int64 rows, int members)
{
	return rows - rows / members - HAND_OVER_ROWS;
}

static int64
regret_after(int64 rows, int members)
{
	int64 gain = gain_from_workers(rows, members);

	return Max(regret + (state_holders > 1 ? -gain : gain), 0);
}

/* It does not rise with the regret, or a state that grows with its input would never move. */
static int64
current_price(void)
{
	return regret > 0 ? price : MOVE_ROWS + state_reload_bytes() / LOADED_BYTES_PER_ROW;
}

bool
holding_needs_crew(int64 rows)
{
	return holders_are_workers() && regret_after(rows, state_holders) < current_price();
}

static Bitmapset *
movable_operators(const Execution *execution)
{
	Bitmapset *movable = NULL;
	ListCell *cell;

	foreach(cell, execution->plan->states)
	{
		if (state_is_spread(lfirst(cell)))
			movable = bms_add_member(movable, foreach_current_index(cell));
	}
	return movable;
}

/* State that a lost crew held must be loaded anyway, so it goes straight to the new one. */
static int
choose_holders(bool may_spread, int64 rows)
{
	if (state_holders > 1 && !may_spread)
		return 1;
	price = current_price();
	regret = regret_after(rows, may_spread ? crew_size() : 1);
	return may_spread && (state_holders > 1 || regret >= price || debug_partition_workers) ? crew_size() : 1;
}

static void
move_state(Execution *execution, int holders, const Bitmapset *operators, int64 version)
{
	holders_recall();
	stores_divide(execution, holders, version);
	regret = 0;

	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);

	bms_free(spread_operators);
	spread_operators = bms_copy(operators);
	MemoryContextSwitchTo(outer);
}

void
holding_arrange(Worker *worker, const BatchInfo *batch)
{
	Execution *execution = worker->execution;

	if (execution->options.partitions == 1)
		return;

	Bitmapset *movable = crew_shares_batch() && !execution->companions_change ? movable_operators(execution) : NULL;
	int holders = choose_holders(!bms_is_empty(movable), batch->input_rows);

	if (holders != state_holders || (holders > 1 && (!holders_are_workers() || !bms_equal(movable, spread_operators))))
		move_state(execution, holders, movable, batch->id);
	if (crew_shares_batch())
		*(HoldingOrder *) crew_post(CREW_STATE, sizeof(HoldingOrder)) = (HoldingOrder){holders, worker->oldest_batch + 1, worker->idleness != NULL};
}

static int64
least_lull(void)
{
	return Max(SHORTEST_LULL, current_price() * LULL_USECS_PER_ROW);
}

void
holding_end_batch(const BatchInfo *batch)
{
	if (!crew_shares_batch() || gain_from_workers(batch->input_rows, crew_size()) <= 0)
		return;

	TimestampTz now = GetCurrentTimestamp();

	if (returned_in_lull)
		misleading_lull = now - lull_start < LONG_LULL_FACTOR * least_lull() ? now - lull_start : 0;
	returned_in_lull = false;
	lull_start = now;
}

/* Only on_commit is in such a hurry that the hand-over matters.  A stale plan is left for a batch to renew. */
TimestampTz
holding_return_time(const Worker *worker)
{
	if (!holders_are_workers() || worker->trigger.kind != BATCH_ON_COMMIT || worker->execution->stale || debug_partition_workers)
		return DT_NOEND;
	return lull_start + Max(least_lull(), 2 * misleading_lull);
}

void
holding_return(Worker *worker)
{
	OwnerScope scope = worker_begin(worker, TASK_BATCH);

	if (!worker->execution->stale)
	{
		move_state(worker->execution, 1, NULL, worker->checkpoint.commit.batch_id + 1);
		returned_in_lull = true;
	}
	worker_commit(worker, TASK_BATCH, &scope);
}

void
holding_report_idle(void)
{
	pgstat_report_activity(STATE_IDLE, state_holders > 1 ? "Holding state for the next batch" : "Waiting for a large batch");
}

static void
give_up_state(void *execution, int sender, const char *data, Size size)
{
	stores_close(execution);
	allocator_release_freed_memory();
	holding_report_idle();
	crew_reply(sender, NULL, 0);
}

/* While a worker holds state it has a part in every batch, so its stores are at the batch's version. */
void
holding_follow(Execution *execution, const BatchInfo *batch)
{
	const HoldingOrder *order = crew_posted(CREW_STATE);
	ListCell *cell;

	if (execution->plan->states == NIL || (execution->stores != NIL && order->holders == state_holders))
	{
		foreach(cell, execution->stores)
			(void) ((StateStore *) lfirst(cell))->methods->maintain(lfirst(cell), order->oldest_version);
		return;
	}
	stores_close(execution);
	holders_set(order->holders);
	execution_open_stores(execution, batch->id);
	crew_set_handler(CREW_STATE, give_up_state, execution);
}

void
holding_commit(Execution *execution, const BatchInfo *batch)
{
	const HoldingOrder *order = crew_posted(CREW_STATE);

	if (state_holders > 1)
		stores_commit_for_leader(execution, batch->id + 1, order->watches_watermark);
}
