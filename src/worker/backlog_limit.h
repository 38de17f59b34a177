/*
 * Enforcing max_backlog_bytes.  Call these outside a transaction.
 */
#ifndef STREAMING_BACKLOG_LIMIT_H
#define STREAMING_BACKLOG_LIMIT_H

/*
 * For a scout: fails this database's queries that are past their limit, and
 * deletes the rows of all that have given up.  Asks for another scout if a lock
 * is in the way.
 */
extern void backlog_enforce_limits(void);

/* For a worker, before it chooses a batch: raises an error if its query is past this limit. */
extern void backlog_enforce_own_limit(int32 query, int64 bytes);

#endif
