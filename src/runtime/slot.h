/*
 * Shared memory: a slot for each query that may have to run.
 *
 * A slot only tells the launcher to start a worker.  The tables say whether the
 * query should run, and a worker that finds it should not frees the slot.  So a
 * slot too many is harmless, and all are rebuilt after a restart.
 *
 * Fields change under slots_lock(), except where noted, and those that only the
 * slot's worker writes while it has one.
 */
#ifndef STREAMING_SLOT_H
#define STREAMING_SLOT_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

/* The query number of a worker that looks for a database's queries. */
#define SCOUT_QUERY 0

/* A listener's slot and lock go by its number, negated.  The macro converts both ways. */
#define LISTENER_QUERY(listener) (-(listener))
#define IS_LISTENER_QUERY(query) ((query) < 0)

/* In all databases. */
#define MAX_LISTENERS 64

/* A query with more sources is woken by commits to any source in its database. */
#define SLOT_MAX_SOURCES 8

#define SLOT_HANDOVER_BYTES 1024
#define SLOT_MESSAGE_BYTES 256
#define WAITER_MAX_BLOCKERS 4

/* In place of a process id. */
#define PREPARED_WRITER (-1)
#define SUBSCRIPTION_WRITER (-2)

typedef enum WorkerStatus
{
	/* These have no process. */
	STATUS_NO_WORKER,
	STATUS_NO_PROCESS_FREE, /* and no other query has one to give up */
	STATUS_AWAITING_TURN,
	STATUS_RESTING,
	STATUS_BACKING_OFF,
	STATUS_DATABASE_CLOSED,
	STATUS_DATABASE_RESERVED,

	STATUS_CONNECTING,
	STATUS_AWAITING_COMMIT,
	STATUS_AWAITING_CITUS,
	STATUS_INITIALIZING,
	STATUS_GETTING_OFFSETS,
	STATUS_WRITING_OFFSETS,
	STATUS_PROCESSING,
	STATUS_CLEANING_STATE,
	STATUS_AWAITING_DATA,
	STATUS_AWAITING_TRIGGER
} WorkerStatus;

/* A query that has given up its process rests until its trigger has something to do. */
typedef struct Rest
{
	bool resting;
	bool has_work;		 /* for the trigger at "due_at" */
	TimestampTz due_at;	 /* an interval trigger's next time */
	int64 interval;		 /* 0 for any other trigger */
	TimestampTz look_at; /* when state_ttl, idle_timeout or a timer next calls for a look; 0 for never */
} Rest;

/* What the launcher goes by when there are more queries than processes. */
typedef struct Turn
{
	TimestampTz waiting_since;		  /* for a process; 0 if it does not */
	TimestampTz started_at;			  /* of the process, and again once it has loaded its state */
	volatile TimestampTz asked_at;	  /* to leave between two batches; 0 if it may stay */
	volatile bool evicted;			  /* it must leave, and a cancel is no failure */
	volatile TimestampTz recalled_at; /* its partition workers are to leave between two batches; 0 if they may stay */
	TimestampTz blocked_since;		  /* on a lock, while it was asked to leave */
	bool lost_to_lock;				  /* it was evicted for that, and has not got further since */
	bool behind;					  /* it has more batches to run at once */
	int64 state_bytes;
} Turn;

typedef enum HistoryPhase
{
	HISTORY_UNKNOWN, /* no worker of this run has looked yet */
	HISTORY_COPYING,
	HISTORY_PROCESSING,
	HISTORY_DONE
} HistoryPhase;

/* How far a run is with the rows that its tables already had.  The worker sets the counts without the lock. */
typedef struct HistoryProgress
{
	HistoryPhase phase;
	volatile int64 done;	/* with those of a batch that has not committed */
	volatile int64 total;	/* an estimate while it copies */
	TimestampTz started_at; /* of the phase, in this run */
	int64 done_at_start;
} HistoryProgress;

/* What ended the last worker, which may not have been able to write it down. */
typedef struct LastError
{
	int sqlstate; /* 0 for none */
	char message[SLOT_MESSAGE_BYTES];
} LastError;

typedef struct Slot
{
	Oid database; /* InvalidOid in a free slot */
	int32 query;

	/* Writers read these without the lock, and clear "listening". */
	volatile bool listening; /* the query wants to hear of the next commit */
	volatile bool wake_owed; /* a writer has left it to the launcher to set the latch */
	int nsources;
	Oid sources[SLOT_MAX_SOURCES];
	Latch *volatile latch;

	uint64 generation; /* of the launch that may attach; 0 if none is under way */
	pid_t pid;
	int partition_workers; /* that the worker has, or is starting */

	/* How many of them have run all their exit callbacks.  They count themselves, with no lock. */
	pg_atomic_uint32 exited_workers;

	TimestampTz launch_at; /* no launch before this */
	int failures;		   /* workers lost since one last got through a trigger */
	int backoff_level;	   /* workers lost since one last did all it had to */
	volatile bool halted;  /* the worker must go, and none start while the query's lock is held */
	bool admitted;		   /* it has had a process since its start, or is in line for one */
	bool run_begun;		   /* the next process goes on with the same run */
	bool run_announced;	   /* listeners have yet to be told of the run's end */

	Rest rest;
	Turn turn;

	/* Callers of process_all_available draw rising tickets. */
	uint64 ticket_wanted;
	uint64 ticket_served;

	/* The worker sets these five without the lock. */
	volatile WorkerStatus status;
	volatile Oid source; /* whose offsets it gets */
	volatile bool data_available;
	volatile pid_t clock_holder; /* whose transaction keeps idle_timeout from evicting; 0 for none */
	volatile Oid awaited_copy;	 /* the table whose initial copy keeps batches from running */

	HistoryProgress history;
	TimestampTz future_warned_at; /* only the worker uses it: see worker/future.c */

	/* No lock is needed for these: see memory_claim.c. */
	volatile int64 claimed_bytes; /* 0 without a process */
	volatile bool claim_disputed;

	/* The last trigger that was reported as idle; idle_at is 0 if a batch has run since. */
	TimestampTz idle_at;
	double idle_ms;

	char name[NAMEDATALEN];
	LastError error;

	/* Only the query's own workers use these: see worker/handover.c. */
	int handover_size;
	char handover[SLOT_HANDOVER_BYTES];
} Slot;

/* A session that waits for a query: see worker/deadlock.c. */
typedef struct Waiter
{
	volatile uint64 id; /* of this wait; 0 for none */
	pid_t pid;
	bool stands_alone; /* its transaction does nothing but wait */
	int nblockers;
	uint64 blockers[WAITER_MAX_BLOCKERS]; /* the waits of sessions that hold up its query */
} Waiter;

/* What a session last said of itself, without the lock: see worker/read_only.c. */
typedef struct ReadOnlyMark
{
	pg_atomic_uint64 transaction; /* that can no longer write */
	pg_atomic_uint64 statement;	  /* when one came that had no other in its string */
} ReadOnlyMark;

typedef struct Slots
{
	LWLock *lock;
	ConditionVariable changed; /* a worker came, went or served a ticket */
	Latch *volatile launcher;
	uint64 counter;			 /* for generations, tickets and waits */
	bool scout_all;			 /* a request for a scout found no slot */
	volatile bool contended; /* the launcher wants to hear of workers that fall idle */
	Waiter *waiters;		 /* one for each of MaxBackends */
	ReadOnlyMark *read_only; /* likewise */
	volatile int used;		 /* the slots from here on are free */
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

/* Has the query look at its sources, whether it has a worker or rests.  Needs no lock. */
extern void slot_wake(Slot *slot);

/* Copies the slot of a query in this database; returns false, and zeroes, if it has none. */
extern bool slot_read(int32 query, Slot *copy);

/* Says which tables' commits wake the slot's worker. */
extern void slot_set_sources(Slot *slot, List *relids);

#endif
