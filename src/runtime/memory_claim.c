/*
 * Sharing one limit of memory between the queries of all databases.
 *
 * Past the limit, the largest claim gives way.  Its worker may be idle, so whoever
 * notices wakes it.  Claims are read without the lock: they need not be exact.
 *
 * A partition worker tries its query's claim, but only the leader records it.
 */
#include "postgres.h"

#include "runtime/crew.h"
#include "runtime/memory_claim.h"

/* The claims are added up again when ours has moved by this part of the limit. */
#define STEPS_IN_LIMIT 4096

static Slot *my_slot;
static int64 last_claim;
static int64 last_limit;

void
memory_claim_attach(Slot *slot)
{
	my_slot = slot;
}

/* Returns the largest of the other claims' slots, or NULL. */
static Slot *
add_up_others(int64 *sum, int *count)
{
	Slot *largest = NULL;

	for (int i = 0; slots != NULL && i < slots->used; i++)
	{
		Slot *slot = &slots->slot[i];

		if (slot == my_slot || slot->claimed_bytes == 0)
			continue;
		*sum += slot->claimed_bytes;
		(*count)++;
		if (largest == NULL || slot->claimed_bytes > largest->claimed_bytes)
			largest = slot;
	}
	return largest;
}

static void
dispute(Slot *slot)
{
	Latch *latch = slot->latch;

	slot->claim_disputed = true;
	if (latch != NULL)
		SetLatch(latch);
}

bool
memory_claim(int64 bytes, int64 limit, int64 *others)
{
	bool records = my_slot != NULL && crew_member() == CREW_LEADER;
	bool disputed = records && my_slot->claim_disputed;
	bool grows = bytes > last_claim;
	int count = 1;
	Slot *largest;

	*others = 0;
	if (!disputed && limit == last_limit && bytes <= limit && Max(bytes - last_claim, last_claim - bytes) <= limit / STEPS_IN_LIMIT)
		return true;
	last_claim = bytes;
	last_limit = limit;
	if (records)
	{
		my_slot->claimed_bytes = bytes;
		my_slot->claim_disputed = false;
	}

	largest = add_up_others(others, &count);
	if (bytes == 0 || bytes + *others <= limit)
		return true;

	/* A user's session never ends a query.  The largest may be stuck on a lock, so the rest cannot grow for ever either. */
	if (my_slot == NULL || largest == NULL || bytes >= largest->claimed_bytes ||
		(grows && bytes + *others - limit > limit / 4 && bytes > limit / 4 / count))
	{
		last_limit = -1;
		return false;
	}
	dispute(largest);
	return true;
}
