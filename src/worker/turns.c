/*
 * Choosing the workers that give up their processes to queries that wait.
 *
 * A change of process costs a fork, a plan and a load of the state.  So a worker
 * has a turn that outweighs them, and one with a large state stays as long as
 * those with small ones keep the line moving.
 */
#include "postgres.h"

#include <signal.h>

#include "utils/timestamp.h"

#include "runtime/status.h"
#include "worker/turns.h"

/* Of a worker with a backlog.  Those that keep up share this much time between them. */
#define TURN_MS 200

/* However long the line, or changes of process would take all of a small server. */
#define SHORTEST_TURN_MS 40

/* A rough rate of loading state. */
#define STATE_BYTES_PER_MS (200 * 1024)

/* In multiples of the time to load: how long a turn is at least, and how long the line waits for a cheaper worker. */
#define TURN_PER_LOAD 2
#define PATIENCE_PER_LOAD 10
#define MAX_PATIENCE_MS 10000

/* If a worker is still in its batch after this, another is asked as well. */
#define ANSWER_MS 100

/* A worker that waits this long for a lock loses its process and its batch, and tries again after a pause. */
#define BLOCKED_MS 500
#define BLOCKED_PAUSE_MS 1000

static int64
load_ms(const Slot *slot)
{
	return slot->turn.state_bytes / STATE_BYTES_PER_MS;
}

static bool
is_idle(const Slot *slot)
{
	return slot->status == STATUS_AWAITING_COMMIT || slot->status == STATUS_AWAITING_TRIGGER ||
		   slot->status == STATUS_AWAITING_DATA;
}

static TimestampTz
end_of_turn(const Slot *slot, const Demand *demand, int nrunning, int64 cheapest_ms)
{
	TimestampTz start = slot->turn.started_at;
	int64 patience_ms = Min((load_ms(slot) - cheapest_ms) * PATIENCE_PER_LOAD, MAX_PATIENCE_MS);
	int64 turn_ms = TURN_MS;

	if (slot->status == STATUS_AWAITING_COMMIT)
		return start;
	if (!slot->turn.behind)
		turn_ms = demand->urgent ? 0 : Max(TURN_MS * nrunning / (nrunning + demand->wanted), SHORTEST_TURN_MS);
	return Max(TimestampTzPlusMilliseconds(start, turn_ms + load_ms(slot) * TURN_PER_LOAD),
			   TimestampTzPlusMilliseconds(Max(start, demand->since), patience_ms));
}

/* Those that were asked already, then the idle, then the cheap, then the oldest. */
static int
compare_candidates(const ListCell *left, const ListCell *right)
{
	const Slot *a = lfirst(left);
	const Slot *b = lfirst(right);

	if ((a->turn.asked_at != 0) != (b->turn.asked_at != 0))
		return a->turn.asked_at != 0 ? -1 : 1;
	if (is_idle(a) != is_idle(b))
		return is_idle(a) ? -1 : 1;
	if (load_ms(a) != load_ms(b))
		return load_ms(a) < load_ms(b) ? -1 : 1;
	return timestamptz_cmp_internal(a->turn.started_at, b->turn.started_at);
}

/* Returns whether the worker can be counted on to go soon. */
static bool
ask_to_leave(Slot *slot, TimestampTz now)
{
	Turn *turn = &slot->turn;

	if (turn->asked_at == 0)
	{
		turn->asked_at = now;
		SetLatch(slot->latch);
	}

	if (status_lock_waiter(slot) == 0)
		turn->blocked_since = 0;
	else if (turn->blocked_since == 0)
		turn->blocked_since = now;
	else if (TimestampDifferenceExceeds(turn->blocked_since, now, BLOCKED_MS))
	{
		turn->evicted = turn->lost_to_lock = true;
		turn->blocked_since = 0;
		turn->asked_at = now;
		slot->launch_at = TimestampTzPlusMilliseconds(now, BLOCKED_PAUSE_MS);
		kill(slot->pid, SIGINT);
	}
	return !TimestampDifferenceExceeds(turn->asked_at, now, ANSWER_MS);
}

int
turns_recall_crews(List *running, int missing, TimestampTz now)
{
	int coming = 0;
	ListCell *cell;

	foreach(cell, running)
	{
		Slot *slot = lfirst(cell);

		if (slot->partition_workers == 0)
			continue;
		if (coming >= missing)
			slot->turn.recalled_at = 0;
		else if (slot->turn.recalled_at == 0)
		{
			slot->turn.recalled_at = now;
			SetLatch(slot->latch);
		}
		if (slot->turn.recalled_at != 0 && !TimestampDifferenceExceeds(slot->turn.recalled_at, now, ANSWER_MS))
			coming += slot->partition_workers;
	}
	return coming;
}

TimestampTz
turns_arrange(List *running, const Demand *demand, TimestampTz now)
{
	int64 cheapest_ms = demand->leaving > 0 ? 0 : PG_INT64_MAX;
	int missing = demand->wanted - demand->leaving;
	TimestampTz next = DT_NOEND;
	List *candidates = NIL;
	ListCell *cell;

	/* Workers change their status as we look, and a sort needs values that hold still. */
	foreach(cell, running)
	{
		cheapest_ms = Min(cheapest_ms, load_ms(lfirst(cell)));
		candidates = lappend(candidates, memcpy(palloc(sizeof(Slot)), lfirst(cell), offsetof(Slot, name)));
	}
	list_sort(candidates, compare_candidates);

	foreach(cell, candidates)
	{
		const Slot *seen = lfirst(cell);
		Slot *slot = slot_find(seen->database, seen->query);
		TimestampTz end = missing > 0 ? end_of_turn(seen, demand, list_length(running), cheapest_ms) : DT_NOEND;

		if (slot->pid == 0)
			continue;
		if (missing > 0 && (now >= end || seen->turn.asked_at != 0))
			missing -= ask_to_leave(slot, now);
		else
		{
			slot->turn.asked_at = slot->turn.blocked_since = 0;
			next = Min(next, end);
		}
	}
	return next;
}
