/*
 * Waking queries when a writer commits.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "runtime/slot.h"
#include "runtime/wake.h"

static bool
slot_reads(const Slot *slot, Oid relid)
{
	int count = slot->nsources;

	if (count > SLOT_MAX_SOURCES)
		return true;
	for (int i = 0; i < count; i++)
	{
		if (slot->sources[i] == relid)
			return true;
	}
	return false;
}

/*
 * A worker sets "listening" before it takes a snapshot, so it either sees this
 * commit or is woken.  Without the lock we may wake the wrong process, which
 * does no harm.
 */
void
wake_source_readers(Oid relid)
{
	if (slots == NULL)
		return;

	pg_memory_barrier();
	for (int i = 0; i < slots->used; i++)
	{
		Slot *slot = &slots->slot[i];

		if (slot->listening && slot->database == MyDatabaseId && slot_reads(slot, relid))
			slot_wake(slot);
	}
}

void
wake_database(void)
{
	if (slots == NULL)
		return;

	pg_memory_barrier();
	for (int i = 0; i < slots->used; i++)
	{
		Slot *slot = &slots->slot[i];

		if (slot->database == MyDatabaseId && slot->query != SCOUT_QUERY)
			slot_wake(slot);
	}
}

/* A scout sets "listening" before it looks, and runs again if that has been cleared. */
void
slots_request_scout(void)
{
	bool requested;
	Slot *slot;

	if (slots == NULL)
		return;

	slots_lock(LW_SHARED);
	slot = slot_find(MyDatabaseId, SCOUT_QUERY);
	requested = slot != NULL && !slot->listening;
	slots_unlock();
	if (requested)
		return;

	slots_lock(LW_EXCLUSIVE);
	slot = slot_claim(MyDatabaseId, SCOUT_QUERY, "");
	if (slot != NULL)
		slot->listening = false;
	else
		slots->scout_all = true;
	slots_unlock();
	slots_wake_launcher();
}
