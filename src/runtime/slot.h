/*
 * Shared memory: a slot for each query that may have to run.
 *
 * A slot only tells the launcher to start a worker.  The tables say whether the
 * query should run, and a worker that finds it should not frees the slot.  So a
 * slot too many is harmless, and all are rebuilt after a restart.
 *
 * Fields change under slots_lock(), except where noted.
 */
#ifndef STREAMING_SLOT_H
#define STREAMING_SLOT_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

/* The query number of a worker that looks for a database's queries. */
#define SCOUT_QUERY 0

/* A query with more sources is woken by commits to any source in its database. */
#define SLOT_MAX_SOURCES 8

typedef enum WorkerStatus
{
	STATUS_NO_WORKER,
	STATUS_NO_PROCESS_FREE,
	STATUS_CONNECTING,
	STATUS_AWAITING_COMMIT,
	STATUS_INITIALIZING,
	STATUS_GETTING_OFFSETS,
	STATUS_WRITING_OFFSETS,
	STATUS_PROCESSING,
	STATUS_CLEANING_STATE,
	STATUS_AWAITING_DATA,
	STATUS_AWAITING_TRIGGER
} WorkerStatus;

typedef struct Slot
{
	Oid database; /* InvalidOid in a free slot */
	int32 query;

	/* Writers read these without the lock, and clear "listening". */
	volatile bool listening; /* the worker wants to hear of the next commit */
	int nsources;
	Oid sources[SLOT_MAX_SOURCES];
	Latch *volatile latch;

	uint64 generation; /* of the launch that may attach; 0 if none is under way */
	pid_t pid;
	TimestampTz launch_at; /* no launch before this */
	int failures;		   /* workers lost since one last made progress */
	volatile bool halted;  /* the worker must go, and none start while the query's lock is held */

	/* Callers of process_all_available draw rising tickets. */
	uint64 ticket_wanted;
	uint64 ticket_served;

	/* The worker sets these two without the lock. */
	volatile WorkerStatus status;
	volatile bool data_available;

	/* The last trigger that was reported as idle; idle_at is 0 if a batch has run since. */
	TimestampTz idle_at;
	double idle_ms;

	char name[NAMEDATALEN];
} Slot;

typedef struct Slots
{
	LWLock *lock;
	ConditionVariable changed; /* a worker came, went or served a ticket */
	Latch *volatile launcher;
	uint64 counter;	   /* for generations and tickets */
	bool scout_all;	   /* a request for a scout found no slot */
	volatile int used; /* no slot from here on was ever used */
	Slot slot[FLEXIBLE_ARRAY_MEMBER];
} Slots;

/* NULL unless the library was preloaded. */
extern Slots *slots;

extern void slots_install_hooks(void);

/* Raises an error unless the library was preloaded. */
extern void slots_require(void);

extern void slots_lock(LWLockMode mode);
extern void slots_unlock(void);

extern void slots_wake_launcher(void);

/* Wakes the launcher, and callers that wait for a worker. */
extern void slots_announce_change(void);

/* These three need the lock.  slot_claim() finds or adds one, and returns NULL if all are taken. */
extern Slot *slot_find(Oid database, int32 query);
extern Slot *slot_claim(Oid database, int32 query, const char *name);
extern void slot_free(Slot *slot);

/* Copies the slot of a query in this database; returns false, and zeroes, if it has none. */
extern bool slot_read(int32 query, Slot *copy);

/* Says which tables' commits wake the slot's worker. */
extern void slot_set_sources(Slot *slot, List *relids);

#endif
