/*
 * The open transactions that may yet commit rows to a query's sources.
 */
#ifndef STREAMING_WRITERS_H
#define STREAMING_WRITERS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct OldestWriter
{
	TimestampTz began_at; /* DT_NOBEGIN if that cannot be known */
	pid_t pid;			  /* 0 for none, PREPARED_WRITER or SUBSCRIPTION_WRITER */
} OldestWriter;

/*
 * The one that began first, or "now" if none did before.  A transaction that
 * began earlier still has ended for any snapshot that is taken after the call.
 */
extern OldestWriter writers_find_oldest(List *sources, TimestampTz now);

#endif
