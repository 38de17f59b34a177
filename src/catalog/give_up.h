/*
 * The queries that have given up their rows and need a reset.
 *
 * Writers read them, so reads use no index and take no predicate lock.
 */
#ifndef STREAMING_GIVE_UP_H
#define STREAMING_GIVE_UP_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* Waits for no other transaction that marks the same query.  Keeps SQLSTATE, message, detail and hint. */
extern void give_up_insert(int32 query, const ErrorData *error);

/* Why a query has given up, or NULL if it has not.  A NULL snapshot means all that has committed. */
extern ErrorData *give_up_read(int32 query, Snapshot snapshot);

/* Raises that error, if there is one. */
extern void give_up_check(int32 query);

/* The queries that have given up, as an integer list. */
extern List *give_up_list(void);

extern void give_up_delete(int32 query);

#endif
