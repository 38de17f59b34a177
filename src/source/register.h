/*
 * The steps of registering a source that register_again.c repeats.
 */
#ifndef STREAMING_SOURCE_REGISTER_H
#define STREAMING_SOURCE_REGISTER_H

#include "source/table_state.h"

/* What the backlog lacks of the columns that are captured. */
typedef struct RecentColumns
{
	Bitmapset *attnums;
	int64 first_chunk; /* that has them */
} RecentColumns;

extern void check_partitions_and_use(Oid relid);
extern Bitmapset *columns_to_capture(Relation table, const Bitmapset *read, Expr *event_time);
extern Bitmapset *widened_columns(Oid relid, const Bitmapset *read, bool whole_rows);
extern SourceEntry register_entry(int32 query, int32 number, int32 capture, const SourceSpec *spec, const Bitmapset *read, const SourceEntry *replaced, RecentColumns recent);

#endif
