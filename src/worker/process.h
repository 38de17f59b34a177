/*
 * The life of the launcher and of the processes that it starts.
 */
#ifndef STREAMING_PROCESS_H
#define STREAMING_PROCESS_H

#include "runtime/compat.h"
#include "runtime/slot.h"

/* What the launcher passes in bgw_extra; bgw_main_arg is the slot's index. */
typedef struct Launch
{
	uint64 generation;
} Launch;

extern void launcher_register(void);

extern PGDLLEXPORT void streaming_launcher_main(Datum arg);
extern PGDLLEXPORT void streaming_scout_main(Datum arg);
extern PGDLLEXPORT void streaming_worker_main(Datum arg);
extern PGDLLEXPORT void streaming_partition_worker_main(Datum arg);

/* Overrides the settings that are meant for sessions. */
extern void worker_fix_settings(void);

/* Takes the slot and connects to its database.  Exits if the launch was called off. */
extern Slot *worker_attach(Datum arg);

/* Exits for good.  After any other exit, the launcher starts a new worker. */
pg_noreturn extern void worker_retire(void);

/* Exits, but not as a failure: the query waits for another turn, or rests if its slot says so. */
pg_noreturn extern void worker_yield(void);

/* Ends the run, and puts off the next launch.  Needs the slots' lock. */
extern void worker_count_failure(Slot *slot, TimestampTz now);

/* Handles interrupts and reloads, and exits if a caller has asked for that. */
extern void worker_check_signals(void);

/* Returns early when the latch is set. */
extern void worker_sleep_until(TimestampTz time);

#endif
