/*
 * A scout's errands.
 */
#ifndef STREAMING_ERRAND_H
#define STREAMING_ERRAND_H

#include "nodes/pg_list.h"

/* Other databases wait for the scout. */
#define ERRAND_LOCK_TIMEOUT_MS 100

/* Calls "list" in a transaction.  Returns NIL if the extension is missing or being restored. */
extern List *errand_list(List *(*list)(void) );

/* A lock timeout asks for another scout.  Any other error becomes the warning "could not <purpose>". */
extern void errand_run(void (*errand)(void *), void *argument, const char *purpose);

#endif
