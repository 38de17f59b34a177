/*
 * The lock that a transaction holds on a query while it manages it.
 *
 * A new worker reads nothing about its query until the lock is free, and a
 * holder that starts, stops or drops the query first sees the old worker go.
 * So a worker never takes the lock for a batch.
 */
#ifndef STREAMING_QUERY_LOCK_H
#define STREAMING_QUERY_LOCK_H

#include "nodes/pg_list.h"

/* These hold it to the end of the transaction. */
extern void query_lock_acquire(int32 query);
extern bool query_lock_try(int32 query);

/* Keeps other transactions from creating a query of this name. */
extern void query_lock_name(const char *name);

extern bool query_lock_is_mine(int32 query);

/* Needs no transaction. */
extern bool query_lock_is_free(Oid database, int32 query);

/* Waits in the lock manager, where deadlocks are detected. */
extern void query_lock_wait_until_free(int32 query);

/* The numbers of this database's queries that prepared transactions have locked. */
extern List *query_locks_prepared(void);

/* No process is launched in a reserved database until the transaction ends.  The test needs no transaction. */
extern void database_reserve(Oid database);
extern bool database_is_reserved(Oid database);

#endif
