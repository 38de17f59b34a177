/*
 * Starting a crew, calling it to batches, and dismissing it.  See crew.h.
 */
#ifndef STREAMING_CREW_CONTROL_H
#define STREAMING_CREW_CONTROL_H

#include "runtime/crew.h"
#include "runtime/slot.h"

/*
 * For the leader, in a transaction.  Unless it has a crew, it starts up to "wanted"
 * workers from the processes that no query needs.  Returns whether it has one now.
 * It calls "meanwhile" as they connect, when the crew has its size and its area.
 */
extern bool crew_gather(Slot *slot, int wanted, void (*meanwhile)(void));

/* Before that: dismisses a crew of fewer than "wanted" workers if another process has come free. */
extern void crew_make_way_for_larger(int wanted);

/* Between batches: dismisses a crew that has lost a worker, or whose processes the launcher wants. */
extern void crew_tend(void);

/* Between these, crew_shares_batch() is true.  The last waits until all workers have left the batch. */
extern void crew_begin_batch(void);
extern void crew_send_order(const StringInfoData *order);
extern void crew_end_batch(void);

/* After an error in the leader: was it a worker's? */
extern bool crew_raised_error(void);
extern void crew_forget_error(void);

/* For a partition worker: connects, and takes on the leader's settings.  Returns the query's number. */
extern int32 crew_join(Datum arg);

/* Tells the leader, which waits for it, that the worker can take orders. */
extern void crew_report_ready(void);

/* Runs handlers until there is an order, which it returns, or NULL after "timeout_ms" unless that is -1. */
extern StringInfo crew_await_order(long timeout_ms);

extern void crew_leave_batch(void);

/* Passes an error to the leader.  Returns false if the leader will not raise it. */
extern bool crew_relay_error(const ErrorData *error);

#endif
