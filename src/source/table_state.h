/*
 * An open table source, and the parts that its files share.
 */
#ifndef STREAMING_TABLE_STATE_H
#define STREAMING_TABLE_STATE_H

#include "catalog/capture.h"
#include "catalog/source.h"
#include "source/chunk_scan.h"
#include "source/position.h"
#include "source/source.h"
#include "vector/chunk.h"
#include "vector/expression.h"

/* All that the change log has shown so far, so that only what is new is scanned. */
typedef struct Frontier
{
	bool known;
	IdSet chunks;
	IdSet full;			   /* long runs of unread ones that have VECTOR_ROWS rows each */
	int64 rows;			   /* the offset that they make, with the history */
	int64 closing_end;	   /* holes below this id, if it is not 0, are dead ... */
	TransactionId horizon; /* ... once all transactions before this one have ended */
} Frontier;

/* The least event time in a history chunk and all that follow it. */
typedef struct HistoryTime
{
	int64 id;
	Timestamp least;
} HistoryTime;

/* The least event time in the history from a row on. */
typedef struct UnreadTime
{
	bool known;
	int64 row;
	Timestamp least;
} UnreadTime;

typedef struct TableSource
{
	Source source;
	MemoryContext context;
	SourceEntry entry;
	CapturedTable table;
	ChunkColumn *columns; /* entry.ncolumns of them, placed by attribute number */
	int width;
	bool use_kernels;

	/* These are filled when first needed. */
	int64 history_rows; /* HISTORY_PENDING until then */
	uint64 shards_checked_at;
	Frontier frontier;
	IdSet trimmed; /* chunks that are known to be gone */
	ChunkReader *reader;
	ChunkReader *time_reader; /* of just the event time's columns */
	ChunkReader *weight_reader;
	VectorExpr *event_time;
	HistoryTime *history_times;
	int64 nhistory_times;
	UnreadTime unread_times[2]; /* the last found: a source that waits is asked for the same two in each batch */
	struct BacklogTimes *backlog_times;
} TableSource;

/* table_source.c.  Raises an error if the table or the view is gone. */
extern TableSource *table_source_open(const SourceEntry *entry, bool use_kernels);
extern SourcePositions table_source_positions(TableSource *source);
extern SourcePositions table_source_positions_at(TableSource *source, Snapshot snapshot);

/* The size of the history, which must have been copied. */
extern int64 table_source_history_rows(TableSource *source);

/* offsets.c */
extern SourceOffset table_initial_offset(Source *self);
extern SourceOffset table_latest_offset(Source *self, SourceOffset start);
extern SourceOffset table_next_offset(Source *self, SourceOffset start, SourceOffset bound, int64 max_rows);
extern bool table_covers(Source *self, SourceOffset offset, SourceOffset goal);

/* backlog.c */
extern SourceBacklog table_measure_backlog(Source *self, const SourceOffset *committed);

/* read.c */
extern void table_read(Source *self, SourceOffset start, SourceOffset end, RowConsumer *consumer, SourceStats *stats);
extern bool table_can_split(Source *self, SourceOffset start, SourceOffset end);
extern void table_read_part(Source *self, SourceOffset start, SourceOffset end, SourcePart part, RowConsumer *consumer, SourceStats *stats);
extern void table_end_parts(Source *self, SourceOffset start, SourceOffset end, int64 rows);
extern ChunkScan table_scan_history_from(const TableSource *source, int64 row);

/* The least event time of the scan's current chunk, from one of its rows on. */
extern Timestamp table_least_time(TableSource *source, const ChunkScan *chunk, int first_row);

/* history_time.c */
extern Timestamp table_unread_history_time(Source *self, SourceOffset offset);

/* trim.c.  The third deletes the chunks that all queries have released, or returns false if another process is at it. */
extern void table_release(Source *self, SourceOffset committed);
extern bool table_trim(Source *self);
extern bool trim_change_log(const CapturedTable *table, IdSet *trimmed);

/* The same, for a query that gives up its rows in this transaction or has done so. */
extern bool trim_change_log_without(const CapturedTable *table, int32 query);

/* Waits for whoever trims the log, and lets nobody else until the transaction ends. */
extern void trim_keep_out(const CapturedTable *table);

/* history.c.  "leaves" are the OIDs of the locked tables that hold the rows. */
extern List *history_lock_leaves(Oid relid, bool retracts);
extern bool history_is_small(List *leaves);
extern void history_copy(TableSource *source, List *leaves, bool parallel); /* under the active snapshot */
extern int64 history_estimate_rows(Oid relid);

#endif
