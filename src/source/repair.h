/*
 * What a gap in a table's capture means for its queries.
 */
#ifndef STREAMING_SOURCE_REPAIR_H
#define STREAMING_SOURCE_REPAIR_H

#include "catalog/capture.h"

/* If one of a query's sources has a gap, gives up the query and returns true. */
extern bool table_sources_find_gap(int32 query, List *sources);

/*
 * If a capture has a gap, gives up all its queries and puts its triggers and
 * its log right.  Likewise if its shards have moved, for the queries that
 * cannot follow them.  The caller has locked out the table's writers.
 */
extern void table_source_repair_capture(CapturedTable *table);

#endif
