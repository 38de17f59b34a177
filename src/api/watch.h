/*
 * What a query has still to do.
 */
#ifndef STREAMING_WATCH_H
#define STREAMING_WATCH_H

#include "catalog/definition.h"
#include "source/source.h"

typedef struct Remainder
{
	SourceBacklog backlog;
	bool watermark_due; /* a batch with no data has yet to run */
} Remainder;

/* Under the active snapshot.  Returns false if the query has been dropped. */
extern bool query_remainder(const Definition *definition, Remainder *remainder);

#endif
