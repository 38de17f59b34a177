/*
 * Waking queries when a writer commits.
 */
#include "postgres.h"

#include "access/xact.h"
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

/* Each signal costs the writer some microseconds, so it sends one, and the launcher sends the rest. */
static void
ask_for_relay(Slot *slot)
{
	slot->listening = false;
	pg_write_barrier();
	slot->wake_owed = true;
}

/*
 * A worker sets "listening" before it takes a snapshot, so it either sees this
 * commit or is woken.  Without the lock we may wake the wrong process, which
 * does no harm.
 */
void
wake_source_readers(Oid relid)
{
	Slot *first = NULL;
	bool relayed = false;

	if (slots == NULL)
		return;

	pg_memory_barrier();
	for (int i = 0; i < slots->used; i++)
	{
		Slot *slot = &slots->slot[i];

		if (!slot->listening || slot->database != MyDatabaseId || !slot_reads(slot, relid))
			continue;
		if (first == NULL)
			first = slot;
		else if (slots->launcher == NULL)
			slot_wake(slot);
		else
		{
			ask_for_relay(slot);
			relayed = true;
		}
	}
	if (relayed)
	{
		ask_for_relay(first);
		slots_wake_launcher();
	}
	else if (first != NULL)
		slot_wake(first);
}

void
wake_relay(void)
{
	for (int i = 0; i < slots->used; i++)
	{
		Slot *slot = &slots->slot[i];
		Latch *latch;

		if (!slot->wake_owed)
			continue;
		slot->wake_owed = false;
		pg_memory_barrier();
		latch = slot->latch;
		if (latch != NULL)
			SetLatch(latch);
	}
}

static bool
shares_source(const Slot *slot, const Slot *other)
{
	for (int i = 0; i < Min(slot->nsources, SLOT_MAX_SOURCES); i++)
	{
		if (slot_reads(other, slot->sources[i]))
			return true;
	}
	return false;
}

Readers
wake_count_readers(const Slot *slot)
{
	Readers readers = {0};

	for (int i = 0; i < slots->used; i++)
	{
		const Slot *other = &slots->slot[i];

		if (other == slot)
			readers.place = readers.count++;
		else
			readers.count += other->database == slot->database && other->pid != 0 && other->rest.interval == 0 && shares_source(slot, other);
	}
	return readers;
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

static bool scout_wanted;

static void
request_wanted_scout(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && scout_wanted)
		slots_request_scout();
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		scout_wanted = false;
}

void
slots_request_scout_at_commit(void)
{
	static bool registered = false;

	if (!registered)
		RegisterXactCallback(request_wanted_scout, NULL);
	registered = true;
	scout_wanted = true;
}
