/*
 * What a worker is doing, for the view "queries" and for pg_stat_activity.
 */
#ifndef STREAMING_STATUS_H
#define STREAMING_STATUS_H

#include "runtime/slot.h"

/* For a query's worker, once it is connected.  In any other process, the calls that report do nothing. */
extern void status_attach(Slot *slot);

extern void status_report(WorkerStatus status);
extern void status_report_batch(WorkerStatus status, int64 batch_id);

/* Names the source for STATUS_GETTING_OFFSETS.  Needs a transaction. */
extern void status_set_source(Oid relid);

/* Cleanup has no status of its own, and shows only in pg_stat_activity. */
extern void status_begin_cleanup(void);
extern void status_end_cleanup(void);

/* The wait event of this process while it sleeps. */
extern uint32 status_wait_event(void);

/* Says where a phase stands.  If that is the phase under way, its pace is remembered. */
extern void status_set_history(HistoryPhase phase, int64 done, int64 total);

/* For each chunk.  "total" is the new estimate. */
extern void status_history_copied(int64 done, int64 total);
extern void status_history_read(int64 rows);

/* Microseconds, at the pace so far; -1 if there is none yet. */
extern int64 history_time_left(const HistoryProgress *history, TimestampTz now);

/* The process id of the slot's worker, or of one of its partition workers, that waits for a lock; 0 if none does. */
extern pid_t status_lock_waiter(const Slot *slot);

/* For a copy of a slot.  Needs a transaction. */
extern char *status_message(const Slot *slot);

#endif
