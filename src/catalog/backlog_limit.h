/*
 * The limits on backlog past which queries give up their rows.
 *
 * Writers read them, so reads use no index and take no predicate lock.
 */
#ifndef STREAMING_CATALOG_BACKLOG_LIMIT_H
#define STREAMING_CATALOG_BACKLOG_LIMIT_H

#include "nodes/pg_list.h"

#define NO_BACKLOG_LIMIT 0

typedef struct BacklogLimit
{
	int32 query;
	int64 bytes;
} BacklogLimit;

/* BacklogLimit pointers, for the queries that have one. */
extern List *backlog_limits(void);

extern int64 backlog_limit_read(int32 query);

/* The caller holds the query's lock. */
extern void backlog_limit_write(int32 query, int64 bytes);

#endif
