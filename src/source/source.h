/*
 * Sources: reading a stream by offsets.
 *
 * An offset stands for all the rows consumed so far.  Reading between two
 * offsets gives the same rows in the same order every time, until the earlier
 * one is released.  All calls need a transaction with an active snapshot, and
 * return their results in the current context.
 */
#ifndef STREAMING_SOURCE_H
#define STREAMING_SOURCE_H

#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/primnodes.h"

#include "vector/vector.h"

typedef struct SourceOffset
{
	char *position; /* one line of text, with a version, that only the source reads */
	int64 rows;		/* how many rows that is */
} SourceOffset;

/* Which rows of a table of Citus a query reads: its option "shards". */
typedef enum ShardScope
{
	SHARDS_ALL,	   /* all, which must be on this node */
	SHARDS_FIXED,  /* those of this node's shards, which must stay the same */
	SHARDS_MOVABLE /* those that are written on this node */
} ShardScope;

/* What the user asked of a source. */
typedef struct SourceSpec
{
	Oid relid;
	Expr *event_time;		/* timestamptz or timestamp, over Vars with varno 1; or NULL */
	Interval *delay;		/* NULL without an event time */
	Interval *max_future;	/* NULL for no bound */
	Interval *idle_timeout; /* NULL if the watermark never follows the clock */
	bool with_history;
	bool retracts;			  /* do its rows have weights, for updates and deletes? */
	int64 max_rows_per_batch; /* 0 for no limit */
} SourceSpec;

/*
 * Event times are in the source's own type.  Those that are NULL, infinite or
 * too far in the future are left out.
 */
typedef struct SourceStats
{
	int64 rows;
	int64 future_rows;
	int64 timed_rows; /* how many the next three cover */
	Timestamp least_time;
	Timestamp greatest_time;
	Timestamp mean_time;
} SourceStats;

#define NO_SOURCE_STATS ((SourceStats){.least_time = DT_NOEND, .greatest_time = DT_NOBEGIN})

extern void source_stats_add(SourceStats *into, const SourceStats *from);

/* Parts [first, end) of a batch's rows, when those are cut into "count" of about one size. */
typedef struct SourcePart
{
	int first;
	int end;
	int count;
} SourcePart;

typedef struct SourceBacklog
{
	int64 rows;
	int64 bytes;
	TimestampTz oldest; /* when the oldest of them was written, if there are any */

	int64 history_rows;	 /* the size of the whole history */
	int64 history_done;	 /* how much of it is no longer in the backlog */
	bool awaits_copy;	 /* the history is still in the table ... */
	int64 uncopied_rows; /* ... and this estimate of it is part of "rows" and "history_rows" */
} SourceBacklog;

typedef struct Source Source;
typedef struct RowGuard RowGuard;

typedef struct SourceMethods
{
	/* The offset before the first batch.  Valid once the history is there. */
	SourceOffset (*initial_offset)(Source *source);

	/*
	 * The offset of all that the active snapshot shows.  It writes nothing, and
	 * its cost follows what is new since the last call, not the backlog.  With
	 * no new rows, the position may still differ from that of "start".
	 */
	SourceOffset (*latest_offset)(Source *source, SourceOffset start);

	/* Where the next batch ends: within "bound", an earlier latest_offset(), and "max_rows", unless that is 0. */
	SourceOffset (*next_offset)(Source *source, SourceOffset start, SourceOffset bound, int64 max_rows);

	/* Has "offset" consumed every row that "goal" has? */
	bool (*covers)(Source *source, SourceOffset offset, SourceOffset goal);

	/*
	 * Pushes the rows between two offsets.  Column i is the table's attribute
	 * i + 1, and only captured ones are filled.  Rows that are missing raise
	 * ERRCODE_DATA_CORRUPTED.
	 */
	void (*read)(Source *source, SourceOffset start, SourceOffset end, RowConsumer *consumer, SourceStats *stats);

	/*
	 * The same in parts, which any processes with this snapshot may read.  In order,
	 * they are the rows of read().  There may be more than one only if can_split().
	 * The query's worker then gives end_parts() the number of rows in all of them.
	 */
	bool (*can_split)(Source *source, SourceOffset start, SourceOffset end);
	void (*read_part)(Source *source, SourceOffset start, SourceOffset end, SourcePart part, RowConsumer *consumer, SourceStats *stats);
	void (*end_parts)(Source *source, SourceOffset start, SourceOffset end, int64 rows);

	/* At most the least event time of the history after "offset", or with backlog_is_history of all rows; DT_NOEND if none is left. */
	Timestamp (*unread_history_time)(Source *source, SourceOffset offset);

	/* Says that nothing before a committed offset will be read again.  Writes nothing if the offset is as before. */
	void (*release)(Source *source, SourceOffset committed);

	/* Deletes what all queries have released.  Waits for none of them, and returns false if it left that for a later call. */
	bool (*trim)(Source *source);

	/* What the active snapshot shows after an offset, or with NULL, all there is to read. */
	SourceBacklog (*backlog)(Source *source, const SourceOffset *committed);
} SourceMethods;

struct Source
{
	const SourceMethods *methods;
	SourceSpec spec;
	Bitmapset *columns; /* attribute numbers of the captured columns */
	int16 *column_ids;	/* by attribute number - 1: an identity that renames and restores keep */
	RowGuard *guard;	/* NULL, unless its reader sets rows aside: see sieve.h */

	/* A subscription feeds it, so the rows that wait may be those of an initial copy. */
	bool backlog_is_history;
};

#endif
