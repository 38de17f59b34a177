/*
 * Shared memory: a slot for each query that may have to run.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "runtime/listener_queue.h"
#include "runtime/settings.h"
#include "runtime/slot.h"

#define SHARED_NAME "streaming"

/* Those that run, wait for a process, or wait to be retried. */
#define MAX_SCOUTS 64

Slots *slots = NULL;

static shmem_request_hook_type previous_request_hook;
static shmem_startup_hook_type previous_startup_hook;

static int
slot_count(void)
{
	return setting_max_running_queries + MAX_SCOUTS + MAX_LISTENERS;
}

static Size
waiters_offset(void)
{
	return MAXALIGN(offsetof(Slots, slot) + sizeof(Slot) * slot_count());
}

static Size
read_only_offset(void)
{
	return MAXALIGN(waiters_offset() + sizeof(Waiter) * MaxBackends);
}

static Size
shared_size(void)
{
	return read_only_offset() + sizeof(ReadOnlyMark) * MaxBackends;
}

static void
request_shared_memory(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();
	RequestAddinShmemSpace(shared_size());
	RequestAddinShmemSpace(listener_queues_size(slot_count()));
	RequestNamedLWLockTranche(SHARED_NAME, 1);
}

static void
attach_shared_memory(void)
{
	bool found;

	if (previous_startup_hook != NULL)
		previous_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	slots = ShmemInitStruct(SHARED_NAME, shared_size(), &found);
	if (!found)
	{
		memset(slots, 0, shared_size());
		slots->lock = &GetNamedLWLockTranche(SHARED_NAME)->lock;
		slots->waiters = (Waiter *) ((char *) slots + waiters_offset());
		slots->read_only = (ReadOnlyMark *) ((char *) slots + read_only_offset());
		for (int i = 0; i < MaxBackends; i++)
		{
			pg_atomic_init_u64(&slots->read_only[i].transaction, 0);
			pg_atomic_init_u64(&slots->read_only[i].statement, 0);
		}
		ConditionVariableInit(&slots->changed);
	}
	listener_queues_attach(slot_count());
	LWLockRelease(AddinShmemInitLock);
}

void
slots_install_hooks(void)
{
	previous_request_hook = shmem_request_hook;
	shmem_request_hook = request_shared_memory;
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_shared_memory;
}

void
slots_require(void)
{
	if (slots == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streaming must be loaded via shared_preload_libraries"),
				errhint("Add \"streaming\" to shared_preload_libraries in postgresql.conf, and restart the server."));
}

void
slots_lock(LWLockMode mode)
{
	LWLockAcquire(slots->lock, mode);
}

void
slots_unlock(void)
{
	LWLockRelease(slots->lock);
}

void
slots_wake_launcher(void)
{
	Latch *launcher = slots->launcher;

	if (launcher != NULL)
		SetLatch(launcher);
}

void
slots_announce_change(void)
{
	slots_wake_launcher();
	ConditionVariableBroadcast(&slots->changed);
}

Slot *
slot_find(Oid database, int32 query)
{
	for (int i = 0; i < slots->used; i++)
	{
		if (slots->slot[i].database == database && slots->slot[i].query == query)
			return &slots->slot[i];
	}
	return NULL;
}

static bool
is_same_kind(int32 a, int32 b)
{
	return (a == SCOUT_QUERY) == (b == SCOUT_QUERY) && IS_LISTENER_QUERY(a) == IS_LISTENER_QUERY(b);
}

/* Queries, scouts and listeners each have a limit of their own. */
static bool
has_room_for(int32 query)
{
	int count = 0;

	for (int i = 0; i < slots->used; i++)
		count += OidIsValid(slots->slot[i].database) && is_same_kind(slots->slot[i].query, query);
	if (query == SCOUT_QUERY)
		return count < MAX_SCOUTS;
	return count < (IS_LISTENER_QUERY(query) ? MAX_LISTENERS : setting_max_running_queries);
}

Slot *
slot_claim(Oid database, int32 query, const char *name)
{
	Slot *slot = slot_find(database, query);

	if (slot != NULL)
		return slot;
	if (!has_room_for(query))
		return NULL;

	slot = slot_find(InvalidOid, 0);
	if (slot == NULL)
		slot = &slots->slot[slots->used++];
	memset(slot, 0, sizeof(Slot));
	slot->database = database;
	slot->query = query;
	memcpy(slot->name, name, pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1));
	return slot;
}

void
slot_free(Slot *slot)
{
	if (IS_LISTENER_QUERY(slot->query))
		*listener_queue_of(slot) = (ListenerQueue){0};
	slot->database = InvalidOid;
	slot->query = 0;
	slot->generation = 0;
	while (slots->used > 0 && !OidIsValid(slots->slot[slots->used - 1].database))
		slots->used--;
}

/* A worker that is just leaving wakes the launcher itself, after it has cleared "latch". */
void
slot_wake(Slot *slot)
{
	Latch *latch;

	slot->listening = false;
	pg_memory_barrier();
	latch = slot->latch;
	if (latch != NULL)
		SetLatch(latch);
	else
		slots_wake_launcher();
}

bool
slot_read(int32 query, Slot *copy)
{
	Slot *slot;

	memset(copy, 0, sizeof(Slot));
	if (slots == NULL)
		return false;

	slots_lock(LW_SHARED);
	slot = slot_find(MyDatabaseId, query);
	if (slot != NULL)
		*copy = *slot;
	slots_unlock();
	return slot != NULL;
}

void
slot_set_sources(Slot *slot, List *relids)
{
	slots_lock(LW_EXCLUSIVE);
	for (int i = 0; i < Min(list_length(relids), SLOT_MAX_SOURCES); i++)
		slot->sources[i] = list_nth_oid(relids, i);
	slot->nsources = list_length(relids);
	slots_unlock();
}
