/*
 * Deleting, between batches, what a query no longer needs.
 */
#ifndef STREAMING_CLEANUP_H
#define STREAMING_CLEANUP_H

#include "worker/worker.h"

/* What becomes of the rows that have been consumed. */
typedef enum Release
{
	RELEASE_NOTHING,
	RELEASE_AND_TRIM,
	RELEASE_TO_SCOUT
} Release;

/* Deletes old log entries and state versions. */
extern void worker_clean_up(Worker *worker, Release release);

/* Does so if it is due, and returns whether it was. */
extern bool cleanup_after_trigger(Worker *worker);

/* Does what a caller can wait for.  "ending" says that the run ends with this goal. */
extern void cleanup_at_goal(Worker *worker, bool ending);

#endif
