/*
 * The sources of each query: what they capture, and how far they have got.
 */
#ifndef STREAMING_CATALOG_SOURCE_H
#define STREAMING_CATALOG_SOURCE_H

#include "datatype/timestamp.h"
#include "nodes/primnodes.h"
#include "utils/snapshot.h"

typedef struct SourceEntry
{
	int32 query;
	int32 source; /* its place among the query's sources, from 0 */
	int32 capture;
	Oid view;
	int ncolumns;
	int16 *column_ids; /* of the view's first columns */
	Interval *delay;
	Interval *max_future;
	Interval *idle_timeout;
	bool with_history;
	bool retracts;
	int64 max_rows_per_batch;
	TimestampTz registered_at;
	Bitmapset *recent_ids; /* the columns that the history lacks, and the log ... */
	int64 recent_from;	   /* ... before this chunk */
} SourceEntry;

/*
 * Lists of SourceEntry pointers, ordered by query and source.  They show all
 * that has committed, whatever the isolation level, and take no predicate lock.
 */
extern List *source_entries_of_query(int32 query);
extern List *source_entries_of_capture(int32 capture);
extern List *source_entries(void);

/* Those of a capture whose query has not given up: the ones that writers serve. */
extern List *source_entries_served(int32 capture);

extern void source_entry_insert(const SourceEntry *entry);

/* Leaves its positions. */
extern void source_entry_delete(const SourceEntry *entry);

/* Deletes a query's entries and positions. */
extern void source_entries_delete(int32 query);

/* What a source's view says.  Vars have varno 1. */
typedef struct SourceDefinition
{
	Var **columns; /* in the order of the entry's column_ids */
	Expr *event_time;
} SourceDefinition;

/* Takes no lock, so that writers never wait for it.  False if the view is gone. */
extern bool source_definition_read(const SourceEntry *entry, SourceDefinition *definition);

#define HISTORY_PENDING (-1)

typedef struct SourcePositions
{
	int64 history_rows; /* or HISTORY_PENDING */
	char *initial;
	char *released;
} SourcePositions;

/* A NULL snapshot means the latest.  False if it does not show the source. */
extern bool source_positions_read(const SourceEntry *entry, Snapshot snapshot, SourcePositions *positions);

/* Inserts or replaces them. */
extern void source_positions_write(const SourceEntry *entry, const SourcePositions *positions);

#endif
